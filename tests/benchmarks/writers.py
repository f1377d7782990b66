"""Total throughput of processes that all write to one store, as a share of a lone writer's."""

import multiprocessing
import random
import statistics
import time

from memhtml import Store
from memhtml.effect import run
from tests.benchmarks.measure import parser, print_table, workshop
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


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--records", type=int, default=10_000)
    given = options.parse_args()
    with workshop(given.stores) as fresh:
        root, rates, first = fresh(given.records), {1: [], 8: [], 32: []}, 1_000_000
        for _ in range(3):
            for writers, taken in rates.items():
                taken.append(_rate(root, writers, range(first, first := first + 128)))
        medians = {writers: statistics.median(taken) for writers, taken in rates.items()}
        print_table(
            ("Writers", "Commits a second", "Share of a lone writer's"),
            ((writers, f"{rate:.1f}", f"{rate / medians[1]:.2f}") for writers, rate in medians.items()),
        )
