"""What a call of `MemhtmlStore` costs in a namespace of 100 items, as the other namespaces of a bare store grow."""

import itertools
import random
import tempfile

from langgraph.store.base import PutOp

from memhtml import Store
from memhtml.effect import run
from memhtml.integrations.langgraph import MemhtmlStore
from tests.benchmarks.measure import median_ms, parser, print_table, timing, workshop
from tests.support import ok

WORDS = ["likes", "pizza", "tea", "cello", "oslo", "running", "dislikes", "meetings", "mornings", "cats"]
OWN = ("users", "ann")
_BATCH = 5000


def _rows(items, sizes):
    chance, numbers, held = random.Random(0), itertools.count(), 0

    def value():
        return {"text": " ".join(chance.choices(WORDS, k=8)), "n": next(numbers)}

    calls = (
        lambda: items.get(OWN, "7"),
        lambda: items.put(OWN, "7", value()),
        lambda: items.search(OWN, filter={"n": {"$gt": 50}}),
        lambda: items.search(OWN, query="likes pizza"),
    )
    items.batch(PutOp(OWN, str(number), value()) for number in range(100))
    for size in sizes:
        for start in range(held, size, _BATCH):
            others = range(start, min(start + _BATCH, size))
            items.batch(PutOp(("users", str(number // 10)), str(number), value()) for number in others)
        held, samples = size, [[] for _ in calls]
        for _ in range(15):
            for call, times in zip(calls, samples, strict=True):
                with timing(times):
                    call()
        yield [f"{size:,}", *(f"{median_ms(times):.1f} ms" for times in samples)]


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--others", type=int, nargs="+", default=[0, 10_000, 100_000])
    with workshop(), tempfile.TemporaryDirectory(prefix="memhtml-bench-") as folder:
        store = Store(f"{folder}/store")
        ok(run(store.init(bare=True)))
        headings = ["Other items", "Get", "Put", "Search by filter", "Search by query"]
        print_table(headings, _rows(MemhtmlStore(store), sorted(options.parse_args().others)))
