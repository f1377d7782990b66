"""Total throughput of processes that all write to one store, as a share of a lone writer's."""

import asyncio
import itertools
import multiprocessing
import random
import statistics
import time

from memhtml import Store
from memhtml.effect import run
from tests.benchmarks.measure import made_bare, parser, print_table, workshop
from tests.benchmarks.synthetic import draft
from tests.support import ok


def _writer(root, numbers, gate):
    async def write_all():
        store, rng = Store(root), random.Random(numbers[0])
        ok(await store.head())
        gate.wait()
        for number in numbers:
            ok(await store.write(draft(rng, number)))

    run(write_all())
    gate.wait()


def _rate(root, writers, numbers):
    spawn = multiprocessing.get_context("spawn")
    gate = spawn.Barrier(writers + 1, timeout=600)
    processes = [
        spawn.Process(target=_writer, args=(root, numbers[at::writers], gate)) for at in range(writers)
    ]
    before = ok(run(Store(root).head())).size
    for process in processes:
        process.start()
    gate.wait()
    started = time.perf_counter()
    gate.wait()
    rate = len(numbers) / (time.perf_counter() - started)
    for process in processes:
        process.join()
    assert ok(run(Store(root).head())).size == before + len(numbers)
    return rate


async def _in_one_process(root, rounds=3, count=64):
    """The rates of the same kind of writes made one after another and all at once, taking turns."""
    store, rng, numbers, rates = Store(root), random.Random(5), itertools.count(5_000_000), ([], [])
    ok(await store.write(draft(rng, next(numbers))))
    for _ in range(rounds):
        for together, taken in enumerate(rates):
            writes = [store.write(draft(rng, next(numbers))) for _ in range(count)]
            started = time.perf_counter()
            results = await asyncio.gather(*writes) if together else [await write for write in writes]
            taken.append(count / (time.perf_counter() - started))
            assert len({ok(result).commit_sha for result in results}) == count
    alone, grouped = map(statistics.median, rates)
    return count, f"{alone:.1f}", f"{grouped:.1f}", f"{grouped / alone:.1f}x"


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--records", type=int, default=10_000)
    options.add_argument("--bare", action="store_true", help="write to a store with no checkout")
    given = options.parse_args()
    with workshop(given.stores) as copy_of:

        def fresh(records):
            return made_bare(copy_of(records)) if given.bare else copy_of(records)

        headings = ("Writes in one process", "A second, one after another", "All at once", "Ratio")
        print_table(headings, [run(_in_one_process(fresh(given.records)))])
        root, rates, first = fresh(given.records), {1: [], 8: [], 32: []}, 1_000_000
        for _ in range(3):
            for writers, taken in rates.items():
                taken.append(_rate(root, writers, range(first, first := first + 128)))
        medians = {writers: statistics.median(taken) for writers, taken in rates.items()}
        print_table(
            ("Writers", "Commits a second", "Share of a lone writer's"),
            ((writers, f"{rate:.1f}", f"{rate / medians[1]:.2f}") for writers, rate in medians.items()),
        )
