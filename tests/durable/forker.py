"""``python -m tests.durable.forker PLACE WHEN CHILD``: commit in a parent and its forked child.

It prints how many commits were acknowledged in all, how many in the child, and why the child was refused, if it was.
"""

import os
import sys
import threading

from returns.result import Success

from memhtml.durable import StateStore
from memhtml.effect import run, split
from tests.durable.kit import A, opened


def main(place, when, child):
    state, told, stop = run(opened(place)), [], threading.Event()
    parent_closed, closing = os.pipe()
    answers, answering = os.pipe()

    def add(store, body=lambda tx: tx.append(A, "note")):
        told.append(split(run(store.commit(body))))

    def start_child():
        if process := os.fork():
            return process
        os.close(closing)
        told.clear()
        # A thread of its own, since the fork may have happened inside the parent's event loop.
        worker = threading.Thread(target=work)
        worker.start()
        worker.join()
        os.write(
            answering, f"{acknowledged()} {'' if all(map(landed, told)) else told[0].failure()}".encode()
        )
        os._exit(0)

    def work():
        found = Success(state) if child == "inherits" else split(run(attempt_to_open(place)))
        os.read(parent_closed, 1)
        for _ in range(10):
            add(found.unwrap()) if landed(found) else told.append(found)

    def acknowledged():
        return sum(map(landed, told))

    def keep_adding():
        while not stop.is_set():
            add(state)

    add(state)
    if when == "in a commit":
        add(state, lambda tx: [tx.append(A, "note"), start_child()][0])
    else:
        busy = threading.Thread(target=keep_adding if when == "beside a thread" else None)
        busy.start()
        add(state)
        start_child()
        stop.set()
        busy.join()
    add(state)
    assert all(map(landed, told)), told
    run(state.close())
    os.close(closing)
    count, _, refusal = os.read(answers, 4096).decode().partition(" ")
    print(acknowledged() + int(count), count, refusal)


def landed(result):
    return isinstance(result, Success)


def attempt_to_open(place):
    url, _, schema = place.partition("#")
    return StateStore.connect(url, schema=schema) if schema else StateStore.open(place)


if __name__ == "__main__":
    main(*sys.argv[1:])
