"""Work that reads all of history holds little for each commit. Here every record has a commit of its own."""

import gc
import shutil
import subprocess
import tracemalloc

import pytest

from memhtml import Store
from memhtml._core.lineage.authors import Authors
from memhtml.effect import run
from tests.benchmarks import large
from tests.store.test_memory import BATCHES
from tests.support import git, ok

SIZES = (100, 400)
MORE_BATCHES = {
    "_core.git.objects.KEPT_CHANGES": 10,
    "_core.git.listing.KEPT_CHANGES": 10,
    "_core.lineage.authors._AT_ONCE": 20,
    "_core.lineage.hashes._BATCH": 20,
    "_core.lineage.purges.inventory._BATCH": 20,
    "_core.lineage.purges.inventory._CHUNK": 20,
    "sync._merge.bystanders._FEW": 20,
    "sync._pull.PART_SIZE": 50,
}
TRAILERS = "Memhtml-Client: agent\nMemhtml-Device: 0123456789abcdef\nMemhtml-Session: " + "5e" * 16


def store_of(root, size):
    ok(run(Store(root).init(bare=True)))
    branch, stream = git(root, "symbolic-ref", "HEAD"), []
    for path, html in large.files(range(size)):
        message = f"memhtml(write): {path}\n\n{TRAILERS}\n"
        stream.append(
            f"commit {branch}\ncommitter Ada <ada@example.com> now\ndata {len(message)}\n{message}"
            f"M 644 inline {path}\ndata {len(html)}\n{html}"
        )
    start = f"reset {branch}\nfrom {branch}^0\n"
    git(root, "fast-import", "--quiet", "--date-format=now", input=start + "".join(stream))
    ok(run(Store(root).index.rebuild()))
    return root


@pytest.fixture(scope="module")
def roots(tmp_path_factory):
    return [store_of(tmp_path_factory.mktemp("s") / "store", size) for size in (30, *SIZES)]


def purge(root):
    first = git(root, "log", "--format=%s", "--reverse").split("\n")[1].split()[-1]
    return lambda: ok(run(Store(root).purge(first)))


def first_sync(root):
    ok(run((store := Store(root.with_suffix(".new"))).init(bare=True)))
    git(store.root, "remote", "add", "origin", str(root))
    return lambda: ok(run(store.sync()))


def sync_after_a_purge(root):
    purge(root)()
    shutil.copytree(root, remote := root.with_suffix(".remote"))
    large.add_records(remote, range(10**6, 10**6 + 1))
    git(root, "remote", "add", "origin", str(remote))
    ok(run(Store(root).head()))
    return lambda: ok(run(Store(root).sync()))


def authors(root):
    head = ok(run(Store(root).head()))
    return lambda: Authors(root).people(head.sha, [next(head.records())])


def changes(root):
    return lambda: ok(run(Store(root).changes(limit=5)))


def names(root):
    return lambda: ok(run(Store(root).names_like("author", "ada")))


def peak_of(prepare, root, copy):
    """The most that is held when a child has ended. The true peak is the HTML parser's, which would hide the rest."""
    work, held, wait = prepare(shutil.copytree(root, copy)), [0], subprocess.Popen.wait

    def waiting(child, timeout=None):
        held[0] = max(held[0], tracemalloc.get_traced_memory()[0])
        return wait(child, timeout)

    gc.collect()
    tracemalloc.start()
    try:
        with pytest.MonkeyPatch.context() as patched:
            patched.setattr(subprocess.Popen, "wait", waiting)
            assert work() and held[0]
        return held[0]
    finally:
        tracemalloc.stop()


@pytest.mark.long
@pytest.mark.parametrize(
    ("prepare", "most"),
    [
        (purge, 800),
        (sync_after_a_purge, 500),
        (first_sync, 500),
        (authors, 200),
        (changes, 200),
        (names, 200),
    ],
)
def test_each_commit_costs_few_bytes(roots, tmp_path, monkeypatch, prepare, most):
    for name, size in (BATCHES | MORE_BATCHES).items():
        monkeypatch.setattr(f"memhtml.{name}", size)
    _, small, big = (peak_of(prepare, root, tmp_path / str(at)) for at, root in enumerate(roots))
    # Now and then Python makes its table of interned strings anew, which is larger than all that we hold.
    allowed = small + most * (SIZES[1] - SIZES[0])
    assert big < allowed or peak_of(prepare, roots[-1], tmp_path / "again") < allowed


def test_the_first_history_and_a_purge_show_their_progress(tmp_path, monkeypatch):
    for name in ("log_index._BATCH", "purges.survey._FEW", "purges.inventory._BATCH"):
        monkeypatch.setattr(f"memhtml._core.lineage.{name}", 4)
    told = []
    store = Store(store_of(tmp_path / "store", 9), progress=lambda *counts: told.append(counts))
    path = ok(run(store.list(limit=1))).records[0].path
    ok(run(store.history(path)))
    assert told == [(0, 10), (4, 10), (8, 10), (10, 10)]
    told.clear()
    ok(run(store.purge(path, dry_run=True)))
    # The commits, their files with the README, and the plan for each commit.
    assert told == [(0, 10), (4, 10), (8, 10), (10, 10), (0, 10), (10, 10), (0, 10), (10, 10)]
