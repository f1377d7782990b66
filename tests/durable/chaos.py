"""``python -m tests.durable.chaos``: writers on PostgreSQL are killed, cut off at COMMIT and left without a server.

Each commit adds 1 to a counter and appends an entry with a name of its own, and some queue a memory. A writer notes
in a ledger how each commit was answered. At the end the database and the memory store are checked against the ledgers.
"""

import argparse
import itertools
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from returns.result import Success

from memhtml import Store
from memhtml.durable import StateStore
from memhtml.effect import run, split
from memhtml.record import Draft
from tests.durable.kit import COUNTER, PROJECT, opened, plus, read
from tests.durable.postgres import Proxy, running_server
from tests.support import git, ok


async def write(place, conversation, folder):
    url, _, schema = place.partition("#")
    while not isinstance(found := split(await StateStore.connect(url, schema=schema)), Success):
        time.sleep(0.1)
    state, chance = found.unwrap(), random.Random(os.getpid())
    ledger = os.open(Path(folder, "ledger"), os.O_WRONLY | os.O_APPEND)
    for number in itertools.count():
        name, remembers = f"{os.getpid()}-{time.time_ns()}", number % 25 == 3

        def body(tx, name=name, remembers=remembers):
            if remembers:
                tx.remember(Draft(title=name, body=f"Commit {name} happened."))
            total = tx.update(COUNTER.of(conversation), plus(1))
            return total.bind(lambda total: tx.append(conversation, name, [total.n, remembers]))

        answer = split(await state.commit(body, conversation=chance.choice([conversation] * 4 + [None])))
        unknown = not isinstance(answer, Success) and "may or may not" in str(answer.failure())
        os.write(
            ledger,
            f"{'stored' if isinstance(answer, Success) else 'unknown' if unknown else 'failed'} {name}\n".encode(),
        )
        if remembers:
            await state.deliver(Store(Path(folder, "memory")))
        time.sleep(0.01)


def run_chaos(writers, kills, crashes):
    chance, cuts = random.Random(1), []

    def cut():
        if chance.random() < 0.1:
            cuts.append(how := chance.choice(["before", "after", "silently"]))
            return how

    with tempfile.TemporaryDirectory() as folder, running_server() as server, Proxy(server, cut) as proxy:
        place, store, ledger = server.schema(), Store(Path(folder, "memory")), Path(folder, "ledger")
        ledger.touch()
        ok(run(store.init()))
        state = run(opened(place))
        # Two writers share each conversation.
        ids = [
            ok(run(state.commit(lambda tx: tx.create_conversation()))).id for _ in range((writers + 1) // 2)
        ]

        def start(number):
            arguments = ["--write", place.replace(server.url, proxy.url), str(ids[number // 2]), folder]
            return subprocess.Popen([sys.executable, "-m", "tests.durable.chaos", *arguments], cwd=PROJECT)

        def wait_for_commits(count):
            target, deadline = ledger.read_text().count("stored") + count, time.monotonic() + 120
            while ledger.read_text().count("stored") < target:
                assert time.monotonic() < deadline, "the writers have stopped"
                time.sleep(0.02)

        running, events = [start(number) for number in range(writers)], ["kill"] * kills + ["crash"] * crashes
        chance.shuffle(events)
        try:
            for event in events:
                wait_for_commits(12)
                if event == "crash":
                    server.crash()
                    server.start()
                else:
                    victim = chance.randrange(writers)
                    assert running[victim].poll() is None, "a writer died by itself"
                    running[victim].kill()
                    running[victim].wait()
                    running[victim] = start(victim)
            wait_for_commits(12)
        finally:
            for process in running:
                process.kill()
                process.wait()
        return run(check(state, ids, store, ledger)) | {"cut": len(cuts)}


async def check(state, ids, store, ledger):
    async with state:
        ok(await state.deliver(store))
        entries = []
        for conversation in ids:
            own = ok(await state.entries(conversation))
            assert [it.data[0] for it in own] == list(range(1, len(own) + 1)), "an update was lost or doubled"
            assert (await read(state, COUNTER.of(conversation)) or 0) == len(own)
            entries += own
        deliveries = ok(await state.deliveries())
    answers = {"stored": set(), "failed": set(), "unknown": set()}
    for answer, name in map(str.split, ledger.read_text().splitlines()):
        answers[answer].add(name)
    names = {it.kind for it in entries}
    assert len(names) == len(entries), "a commit was stored twice"
    assert answers["stored"] <= names, "an acknowledged commit was lost"
    assert not answers["failed"] & names, "a commit that failed was stored"
    assert sorted(delivery.seq for delivery in deliveries) == sorted(
        entry.seq for entry in entries if entry.data[1]
    )
    assert {it.status for it in deliveries} == {"delivered"}
    landed = git(store.root, "log", "--format=%(trailers:key=Memhtml-Delivery,valueonly)").split()
    assert sorted(landed) == sorted(it.id for it in deliveries), "a memory was not delivered exactly once"
    counts = {name: len(found) for name, found in answers.items()}
    return {"acknowledged": counts.pop("stored"), **counts, "delivered": len(landed)}


if __name__ == "__main__":
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--write", nargs=3, help=argparse.SUPPRESS)
    for name, default in (("writers", 8), ("kills", 200), ("crashes", 20)):
        options.add_argument(f"--{name}", type=int, default=default)
    given = options.parse_args()
    if given.write:
        run(write(given.write[0], int(given.write[1]), given.write[2]))
    print(run_chaos(given.writers, given.kills, given.crashes))
