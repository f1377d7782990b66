"""Many users in one process, under a limit of 256 descriptors.

A crowd of new users writes and searches at once. Then single first writes take turns with `git init` + `git add` +
`git commit` of the same file, which by default syncs nothing. Last, each of some users who have long been idle
searches once, and then again while warm. Their stores have 20 records.
"""

import argparse
import asyncio
import contextlib
import random
import resource
import subprocess
import sys
import tempfile
import threading
import time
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


def _processor_seconds():
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


class _Cost:
    """The elapsed time and the processor time of each ``with`` block."""

    def __init__(self, name):
        self.name, self.elapsed, self.processor = name, [], []

    @contextlib.contextmanager
    def measuring(self):
        started = _processor_seconds()
        with timing(self.elapsed):
            yield
        self.processor.append(_processor_seconds() - started)

    def beside(self, other):
        ours, theirs = median_ms(self.elapsed), median_ms(other.elapsed)
        processor = median_ms(self.processor) / median_ms(other.processor)
        return (
            self.name,
            f"{ours:.1f}",
            other.name,
            f"{theirs:.1f}",
            f"{ours / theirs:.2f}",
            f"{processor:.2f}",
        )


def _git(folder, html, *options):
    subprocess.run(["git", *options, "init", "--quiet", folder], check=True)
    (folder / "note.html").write_text(html)
    for command in (["add", "note.html"], ["commit", "--quiet", "-m", "bench"]):
        subprocess.run(["git", *options, "-C", folder, *command], check=True)


def _kilobytes(folder):
    return sum(path.lstat().st_blocks for path in (folder, *folder.rglob("*"))) * 512 / 1000


async def _measure(scratch, count):
    stores, users = Stores(scratch / "users"), [f"user{number}@example.com" for number in range(count)]
    idlers = [f"idle{number}" for number in range(_SAMPLES)]
    for user in idlers:
        ok(await stores.of(user).apply([_note(user, number) for number in range(_RECORDS)]))
        ok(await stores.of(user).search("warm up"))
    descriptors, threads = await _crowd(stores, users)

    first, sizes = _Cost("A first write"), []
    git, synced_git = _Cost("`git init` + `git commit`"), _Cost("The same, with `core.fsync=all`")
    for number in range(_SAMPLES):
        store, note = stores.of(f"new{number}"), _note(number)
        with first.measuring():
            ok(await store.write(note))
        html = ok(render_record(note)).html
        with git.measuring():
            _git(scratch / f"git{number}", html)
        with synced_git.measuring():
            _git(scratch / f"synced{number}", html, "-c", "core.fsync=all")
        sizes.append(_kilobytes(store.root.parent))

    idle, warm = _Cost("An idle user's search"), _Cost("A warm one")
    for user in idlers:
        for cost, number in ((idle, 0), (_Cost("Warming"), 1), (warm, 0)):
            query = _note(user, number).title
            with cost.measuring():
                assert ok(await stores.of(user).search(query)).hits
    assert len(ok(await stores.ids())) == count + 2 * _SAMPLES

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print_table(
        ("Users", "Most descriptors", "Most threads", "Peak memory, MB", "Disk after a first write, KB"),
        [(f"{count:,}", descriptors, threads, f"{peak / 1e6:.0f}", f"{max(sizes):.0f}")],
    )
    print_table(
        ("Work", "ms", "Beside", "ms", "Ratio", "Ratio of processor time"),
        [first.beside(git), first.beside(synced_git), idle.beside(warm)],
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
