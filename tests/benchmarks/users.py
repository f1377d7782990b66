"""Many users in one process, under a limit of 256 descriptors.

A crowd of new users writes and searches at once. Then single first writes take turns with `git init` + `git add` +
`git commit` of the same file, which syncs nothing. Last, each of some users who have long been idle searches once, and
then again while warm. Their stores have 20 records.
"""

import argparse
import asyncio
import random
import resource
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import psutil

from memhtml.record import render_record
from memhtml.store import Stores
from tests.benchmarks.measure import median_ms, print_table, timing, workshop
from tests.benchmarks.synthetic import draft
from tests.support import ok

_CROWD, _SAMPLES, _RECORDS = 200, 40, 20


def _note(user, number=0):
    return draft(random.Random(f"{user} {number}"), number)


async def _crowd(stores, users):
    """Serves the users, and gives the most descriptors and threads that were seen."""
    process, descriptors, threads = psutil.Process(), [], []

    async def serve(user):
        note = _note(user)
        ok(await stores.of(user).write(note))
        descriptors.append(process.num_fds())
        threads.append(threading.active_count())
        assert [hit.record.title for hit in ok(await stores.of(user).search(note.title)).hits] == [note.title]

    for start in range(0, len(users), _CROWD):
        await asyncio.gather(*map(serve, users[start : start + _CROWD]))
    return max(descriptors), max(threads)


def _git(folder, note):
    html, samples = ok(render_record(note)).html, []
    with timing(samples):
        subprocess.run(["git", "init", "--quiet", folder], check=True)
        (folder / "note.html").write_text(html)
        for command in (["add", "note.html"], ["commit", "--quiet", "-m", "bench"]):
            subprocess.run(["git", "-C", folder, *command], check=True)
    return samples


def _kilobytes(folder):
    return sum(path.lstat().st_blocks for path in (folder, *folder.rglob("*"))) * 512 / 1000


async def _measure(scratch, count):
    stores, users = Stores(scratch / "users"), [f"user{number}@example.com" for number in range(count)]
    idlers = [f"idle{number}" for number in range(_SAMPLES)]
    for user in idlers:
        ok(await stores.of(user).apply([_note(user, number) for number in range(_RECORDS)]))
        ok(await stores.of(user).search("warm up"))
    descriptors, threads = await _crowd(stores, users)

    ours, gits, sizes = [], [], []
    for number in range(_SAMPLES):
        store, note = stores.of(f"new{number}"), _note(number)
        with timing(ours):
            ok(await store.write(note))
        gits += _git(scratch / f"git{number}", note)
        sizes.append(_kilobytes(store.root.parent))

    idle, warm = [], []
    for user in idlers:
        for samples, number in ((idle, 0), ([], 1), (warm, 0)):
            query = _note(user, number).title
            with timing(samples):
                assert ok(await stores.of(user).search(query)).hits
    assert len(ok(await stores.ids())) == count + 2 * _SAMPLES

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print_table(
        ("Users", "Most descriptors", "Most threads", "Peak memory, MB", "Disk after a first write, KB"),
        [(f"{count:,}", descriptors, threads, f"{peak / 1e6:.0f}", f"{max(sizes):.0f}")],
    )
    pairs = (
        ("A first write", ours, "`git init` + `git commit`", gits),
        ("An idle search", idle, "A warm one", warm),
    )
    print_table(
        ("Work", "ms", "Beside", "ms", "Ratio"),
        [
            (
                work,
                f"{median_ms(one):.1f}",
                beside,
                f"{median_ms(other):.1f}",
                f"{median_ms(one) / median_ms(other):.2f}",
            )
            for work, one, beside, other in pairs
        ],
    )


def main():
    options = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    options.add_argument("--users", type=int, default=10_000)
    count = options.parse_args().users
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    with workshop(), tempfile.TemporaryDirectory(prefix="memhtml-bench-") as scratch:
        asyncio.run(_measure(Path(scratch), count))


if __name__ == "__main__":
    main()
