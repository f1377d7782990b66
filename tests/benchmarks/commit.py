"""commit_session, with the head loaded, beside `git add` + `git commit` and the reference's literal recipe.

The three take turns, each in its own copy of one store, with the same files. Ours validates, writes its log
twice and syncs to disk inside the timed part; git's files are written before its clock starts, and it syncs none.
A second table has `Store.write`, which also renders the record and brings the head cache up to date, with a checkout
and in a bare store. Its mean includes the writes that start a repack, or run beside one.
"""

import asyncio
import itertools
import random
import statistics

import attrs

from memhtml import Store
from memhtml._core.format.paths import workspace_of
from memhtml.head import load_head
from memhtml.record import render_record
from memhtml.session import Committed, Put, append_ops, commit_session, start_session
from tests.benchmarks.measure import made_bare, median_ms, parser, print_table, timing, workshop
from tests.benchmarks.synthetic import draft
from tests.literal import literal_recipe
from tests.support import git, ok


async def _through_a_session(root, puts, samples, plumbing=None):
    head = ok(await load_head(root))
    session = ok(await append_ops(ok(await start_session(root, "bench", head, force=True)), puts))
    with timing(samples):
        outcome = ok(await commit_session(session, head, "bench", plumbing=plumbing))
    assert isinstance(outcome, Committed), outcome


def _with_git(root, puts, samples):
    for put in puts:
        (root / put.path).parent.mkdir(parents=True, exist_ok=True)
        (root / put.path).write_text(put.html)
    with timing(samples):
        git(root, "add", "--", *(put.path for put in puts))
        git(root, "commit", "--quiet", "-m", "bench")


def _rows(fresh, records, rounds):
    rng, numbers = random.Random(2), itertools.count(records)
    ours, plain, literal = fresh(records), fresh(records), fresh(records)

    async def compare(count):
        samples = [], [], []
        for _ in range(rounds + 1):
            drafts = [draft(rng, next(numbers)) for _ in range(count)]
            puts = [Put(made.path, ok(render_record(made)).html) for made in drafts]
            await _through_a_session(ours, puts, samples[0])
            _with_git(plain, puts, samples[1])
            await _through_a_session(literal, puts, samples[2], literal_recipe(literal))
        return [median_ms(taken[1:]) for taken in samples]

    for count in (1, 200):
        tuned, by_git, by_recipe = asyncio.run(compare(count))
        times = (f"{time:,.0f} ms" for time in (tuned, by_git, by_recipe))
        yield f"{records:,}", count, *times, f"{by_git / tuned:.2f}x", f"{by_recipe / tuned:.1f}x"


def _write_rows(fresh, records, rounds):
    rng, plain, samples = random.Random(5), fresh(records), ([], [], [])
    stores = Store(fresh(records)), Store(made_bare(fresh(records)))

    async def compare():
        for number in range(records, records + rounds + 1):
            made = draft(rng, number)
            workspace = workspace_of(
                made.path
            )  # it goes to the same folder, and the store finds its place there
            unplaced = attrs.evolve(made, path=None, workspace=workspace, memory_type="agent_insight")
            for store, taken in zip(stores, samples, strict=False):
                with timing(taken):
                    assert ok(await store.write(unplaced)).commit_sha
            _with_git(plain, [Put(made.path, ok(render_record(made)).html)], samples[2])

    asyncio.run(compare())
    by_git = median_ms(samples[2][1:])
    for kind, taken in zip(("With a checkout", "Bare"), samples, strict=False):
        ours, mean = median_ms(taken[1:]), 1000 * statistics.mean(taken[1:])
        yield (
            f"{records:,}",
            kind,
            f"{ours:,.1f} ms",
            f"{mean:,.1f} ms",
            f"{by_git:,.1f} ms",
            f"{by_git / ours:.2f}x",
        )


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--records", type=int, nargs="+", default=[10_000, 100_000])
    options.add_argument("--rounds", type=int, default=11)
    options.add_argument("--writes", type=int, default=99, help="the rounds of Store.write")
    options.add_argument("--only-write", action="store_true", help="print only the table of Store.write")
    given = options.parse_args()
    with workshop(given.stores) as fresh:
        if not given.only_write:
            headings = ("`commit_session`", "git", "Literal recipe", "Against git", "Against the recipe")
            rows = (row for records in given.records for row in _rows(fresh, records, given.rounds))
            print_table(("Records", "Puts", *headings), rows)
        writes = (row for records in given.records for row in _write_rows(fresh, records, given.writes))
        print_table(("Records", "Store", "`Store.write`", "Its mean", "git", "Against git"), writes)
