"""A large bare store against one of 10,000 records: what each operation costs, and the most memory that it takes.

Times are those of warm library calls, in turns. Memory is that of the largest process of a whole command, be it ours
or git's. `--also` adds the memory of work that reads every record, which takes minutes for each at a million.
Its `import` reads what `export` wrote into a new bare store.
"""

import os
import random
import re
import shutil
import sqlite3
import tempfile
from collections import defaultdict
from contextlib import closing
from pathlib import Path

import attrs

from memhtml import Store
from memhtml._core.git.formats.packs import wait_for_repack
from memhtml.effect import run
from memhtml.search._text.index import PAGE_CACHE
from memhtml.search._text.query import STOP_WORDS
from tests.benchmarks.large import TRACED, add_records, build_bare_store, first_path
from tests.benchmarks.measure import median_ms, parser, peak_mb, print_table, timing, workshop
from tests.benchmarks.synthetic import WORDS, draft
from tests.support import git, ok

SMALL = 10_000
ROUNDS = 45
BARE_QUERY = "SELECT rowid FROM words WHERE words MATCH ? ORDER BY bm25(words) LIMIT 40"
WHOLE = ("export", "import", "doctor", "tidy", "brief", "sync", "purge")


def copy_of(original, copy):
    """A copy that shares the packs, which git never changes."""

    def share(source, target):
        (
            os.link
            if "/objects/" in source and os.stat(source).st_dev == copy.parent.stat().st_dev
            else shutil.copy2
        )(source, target)

    shutil.copytree(original, copy, ignore=shutil.ignore_patterns("cache"), copy_function=share)
    return copy


def store_of(records, kept, scratch):
    original = (kept or scratch) / f"bare-{records}"
    if not original.exists():
        shutil.rmtree(unfinished := original.with_suffix(".part"), ignore_errors=True)
        build_bare_store(unfinished, records).rename(original)
    return copy_of(original, scratch / f"store-{len(list(scratch.iterdir()))}")


def command(root, *arguments):
    """The seconds and the megabytes of a whole command."""
    with timing(taken := []):
        peak = peak_mb(root, arguments)
    return taken[0], peak


def whole(name, measures):
    (small, low), (large, high) = measures
    return name, f"{small:.1f} s", f"{large:.1f} s", f"{large / small:.1f}", f"{low:.0f} MB", f"{high:.0f} MB"


async def samples_of(store):
    """Records from all over the store's largest folder."""
    pages = [ok(await store.list(entity=f"system:{word}", limit=ROUNDS)).records[-1:] for word in WORDS[:500]]
    return [record for page in pages for record in page][:ROUNDS]


async def everyday(roots):
    stores, rng, taken = [Store(root) for root in roots], random.Random(2), defaultdict(lambda: ([], []))
    samples = [await samples_of(store) for store in stores]
    for turn in range(ROUNDS):
        made, first = attrs.evolve(draft(rng, 10**8 + turn), path=None), first_path(turn % TRACED)
        for place, store in enumerate(stores):
            path, tag = samples[place][turn].path, WORDS[20 + turn]
            for name, call, arguments, options in (
                ("A write", store.write, [made], {}),
                ("A read", store.read, [path], {}),
                ("A list of one tag", store.list, [], {"tag": tag}),
                ("A list of ten of one workspace", store.list, [], {"workspace": f"p{turn}", "limit": 10}),
                ("A list of one type", store.list, [], {"memory_type": "procedural"}),
                ("A history of three commits", store.history, [first], {}),
                ("A history of an imported record", store.history, [path], {}),
                ("Resolving an old path", store.resolve, [first], {}),
            ):
                with timing(taken[name][place]):
                    assert ok(await call(*arguments, **options))
    path, first = (samples[place][0].path for place in (0, 1)), first_path(0)
    peaks = {
        "A write": [("write", "--type", "semantic", "--title", "A fact", "--body", "It holds.")] * 2,
        "A read": [("read", one) for one in path],
        "A list of one tag": [("list", "--tag", WORDS[20])] * 2,
        "A history of three commits": [("history", first)] * 2,
    }
    rows = []
    for name, times in taken.items():
        small, large = map(median_ms, times)
        memory = (
            [f"{peak_mb(*asked):.0f} MB" for asked in zip(roots, peaks[name], strict=True)]
            if name in peaks
            else ["", ""]
        )
        rows.append((name, f"{small:.2f} ms", f"{large:.2f} ms", f"{large / small:.2f}", *memory))
    return rows, samples[1]


async def searches(root, records):
    """Each query has that many words of a record's title and claim, so common words are as common as there."""
    index, rows = Store(root).index, []
    ok(await index.search("warm"))
    [file] = root.glob(".memhtml/cache/text-*.db")
    texts = [re.findall("[a-z]+", f"{record.title} {record.claim}".lower()) for record in records]
    with closing(sqlite3.connect(file)) as db:
        db.execute(PAGE_CACHE)
        for count in (1, 3, 8):
            ours, bare = [], []
            for words in [[word for word in text if word not in STOP_WORDS][:count] for text in texts]:
                with timing(ours):
                    assert ok(await index.search(" ".join(words))).hits
                with timing(bare):
                    db.execute(BARE_QUERY, (" OR ".join(f'"{word}"' for word in words),)).fetchall()
            ours, bare = median_ms(ours), median_ms(bare)
            peak = peak_mb(root, ["search", " ".join(words)])
            rows.append((count, f"{ours:.1f} ms", f"{bare:.1f} ms", f"{ours / bare:.2f}", f"{peak:.0f} MB"))
    return rows


def arguments_for(work, root):
    if work == "export":
        return "export", str(root.with_suffix(".notes"))
    if work == "import":
        if not (notes := root.with_suffix(".notes")).exists():
            command(root, *arguments_for("export", root))
        ok(run(Store(empty := root.with_suffix(".imported")).init(bare=True)))
        return "import", str(notes), "--repo", str(empty)
    if work == "purge":
        return "purge", ok(run(Store(root).list(workspace="p1", limit=1))).records[0].path, "--yes"
    if work == "sync":  # a merge: the remote has a thousand new records, and this store has one
        git(root, "remote", "add", "origin", str(remote := copy_of(root, root.with_suffix(".remote"))))
        add_records(remote, range(10**7, 10**7 + 1000))
        ok(run(Store(root).write(draft(random.Random(3), 10**9))))
    return (work,)


def main(records, also, kept, scratch):
    roots = [store_of(size, kept, scratch) for size in (SMALL, records)]
    os.sync()
    headings = ("", f"{SMALL:,} records", f"{records:,}", "Ratio", "Memory, small", "Memory, large")
    firsts = {"The cold build": ("index", "rebuild"), "The first history": ("history", first_path(0))}
    print_table(
        headings, (whole(name, [command(root, *line) for root in roots]) for name, line in firsts.items())
    )
    rows, samples = run(everyday(roots))
    print_table(headings, rows)
    print_table(("Words", "A text search", "FTS5 alone", "Ratio", "Memory"), run(searches(roots[1], samples)))
    if chosen := [work for work in WHOLE if work in also]:
        measured = ((work, [command(root, *arguments_for(work, root)) for root in roots]) for work in chosen)
        print_table(headings, (whole(f"`{work}`", measures) for work, measures in measured))
    for root in roots:
        wait_for_repack(root)
        wait_for_repack(root.with_suffix(".imported"))


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--records", type=int, default=1_000_000)
    options.add_argument("--also", nargs="+", choices=WHOLE, default=[])
    given = options.parse_args()
    with workshop(), tempfile.TemporaryDirectory(prefix="memhtml-million-") as folder:
        main(given.records, given.also, given.stores and given.stores.absolute(), Path(folder))
