"""Writers in separate conversations on PostgreSQL, with a lock for each conversation and with the global lock.

Each writer is a process, and each commit appends an entry and adds 1 to a counter. The server is one of our own on
loopback, with its default settings, so every commit is synced. ``--delay`` adds a wait to each commit's function, in
place of the round trips to a server on another machine. The two ways take turns.
"""

import argparse
import multiprocessing
import statistics
import time

import anyio

from memhtml.effect import run
from tests.benchmarks.measure import print_table
from tests.durable.kit import COUNTER, opened, plus
from tests.durable.postgres import running_server
from tests.support import ok


async def write(place, barrier, rounds, commits, delay):
    async with await opened(place) as state:
        own = ok(await state.commit(lambda tx: tx.create_conversation())).id

        async def body(tx):
            tx.append(own, "message", {"text": "Finished one more step of the plan."})
            tx.update(COUNTER.of(own), plus(1))
            if delay:
                await anyio.sleep(delay)

        for scope in (own, None) * rounds:
            barrier.wait()
            for _ in range(commits):
                ok(await state.commit(body, conversation=scope))
            barrier.wait()


def writer(*arguments):
    run(write(*arguments))


def compare(server, writers, rounds, commits, delay):
    context = multiprocessing.get_context("spawn")
    barrier, rates = context.Barrier(writers + 1, timeout=300), []
    arguments = server.schema(), barrier, rounds, commits, delay / 1000
    processes = [context.Process(target=writer, args=arguments) for _ in range(writers)]
    for process in processes:
        process.start()
    for _ in range(2 * rounds):
        barrier.wait()
        started = time.perf_counter()
        barrier.wait()
        rates.append(writers * commits / (time.perf_counter() - started))
    for process in processes:
        process.join()
    scoped, locked = rates[::2], rates[1::2]
    ratio = statistics.median(one / other for one, other in zip(scoped, locked, strict=True))
    return f"{delay:g} ms", *(f"{statistics.median(it):,.0f}" for it in (scoped, locked)), f"{ratio:.1f}x"


if __name__ == "__main__":
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--writers", type=int, default=8)
    options.add_argument("--rounds", type=int, default=5)
    options.add_argument("--commits", type=int, default=100, help="for each writer, in each round")
    options.add_argument("--delay", type=float, nargs="+", default=[0, 1], help="in milliseconds")
    given = options.parse_args()
    with running_server() as server:
        headings = ("Wait in each commit", "Commits a second, scoped", "Under the global lock", "Ratio")
        print_table(
            headings, (compare(server, given.writers, given.rounds, given.commits, it) for it in given.delay)
        )
