"""Writes that wait behind the holder of the lock land with it."""

import asyncio
import resource
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import timedelta

import anyio
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memhtml import Store
from memhtml._core.git.formats.chains import write_chain
from memhtml._core.git.formats.trees import write_tree_with
from memhtml._core.git.objects import NewCommit, diff_trees, recent_builds
from memhtml._core.git.process import attempt
from memhtml.effect import Do
from memhtml.failures import CheckoutLocked, DirtyTree, InvalidMemory
from memhtml.record import Draft
from memhtml.session import checkout_lock
from memhtml.testing import Injector, temporary_store
from tests.support import assert_clean, failed, git, ok


def fact(number, **fields):
    return Draft(title="One title", body=f"Thing{number} holds.", **fields)


def swaps(store):
    return len(git(store.root, "reflog", "main").splitlines())


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_each_has_its_own_commit_and_result_and_they_share_one_swap(backend):
    drafts = [*map(fact, range(8)), fact(3, tags=["again"]), Draft(title="Empty"), fact(5)]
    drafts += [Draft(title="Limit", body=f"The retry limit is {n}.") for n in (3, 5)]
    results = {}

    async def write(store, at):
        results[at] = await Store(store.root).write(drafts[at])

    async def main(store):
        async with anyio.create_task_group() as group:
            for at in range(len(drafts)):
                group.start_soon(write, store, at)
                await anyio.lowlevel.checkpoint()
        return ok(await store.head())

    with temporary_store() as store:
        before = swaps(store)
        head = anyio.run(main, store, backend=backend)
        assert isinstance(failed(results.pop(9)), InvalidMemory) and swaps(store) - before <= 2
        done = {at: ok(result) for at, result in results.items()}
        assert [at for at in sorted(done) if done[at].deduped] == [8, 10] and done[10].commit_sha is None
        assert head.size == 10 and head.get(done[3].path).tags == ("again",)
        assert done[12].contradicts == (done[11].path,)
        for it in done.values():
            assert (
                not it.commit_sha
                or git(store.root, "show", "--format=", "--name-only", it.commit_sha) == it.path
            )
        assert "Memhtml-Device" in git(store.root, "log", "-1", "--format=%(trailers)")
        assert_clean(store.root)


async def test_a_write_whose_file_is_being_edited_fails_alone(store):
    edited = ok(await store.write(fact(0))).path
    (store.root / edited).write_text("Someone's work.")
    results = await asyncio.gather(*map(store.write, (fact(1), fact(0, tags=["new"]), fact(2))))
    assert failed(results.pop(1)) == DirtyTree(paths=(edited,))
    assert [ok(it).deduped for it in results] == [False, False] and ok(await store.head()).size == 3


@pytest.mark.parametrize("cancelled", [0, 1])
async def test_a_waiting_write_that_is_cancelled_or_gives_up_touches_no_other(store, cancelled):
    entered, release = anyio.Event(), anyio.Event()

    async def hold():
        with Do() as fx:
            async with checkout_lock(fx, store.root):
                entered.set()
                await release.wait()

    holder = asyncio.create_task(hold())
    await entered.wait()
    writes = [asyncio.create_task(store.write(fact(n))) for n in range(4)]
    hasty = Store(store.root, wait=timedelta(milliseconds=50))
    for refused in await asyncio.gather(*(hasty.write(fact(n)) for n in (7, 8, 9))):
        assert isinstance(failed(refused), CheckoutLocked) and failed(refused).waited >= 0.05
    writes.pop(cancelled).cancel()
    await anyio.sleep(0.01)
    release.set()
    assert all(ok(it).commit_sha for it in await asyncio.gather(*writes))
    await holder
    assert ok(await store.head()).size == 3


async def test_a_write_that_is_cancelled_once_it_is_taken_lands_first(store, monkeypatch):
    loop, real = asyncio.get_running_loop(), write_chain

    def cancelling(*arguments):
        loop.call_soon_threadsafe(lambda: writes[1].cancel())
        return real(*arguments)

    monkeypatch.setattr("memhtml._core.git.formats.chains.write_chain", cancelling)
    writes = [asyncio.create_task(store.write(fact(n))) for n in range(3)]
    await asyncio.wait([writes[1]])
    assert (
        writes[1].cancelled()
        and len(git(store.root, "ls-tree", "HEAD", "areas/inbox/").split("one-title")) == 4
    )
    assert all(ok(it).commit_sha for it in await asyncio.gather(*writes[::2]))


async def test_a_write_with_its_own_plumbing_is_never_grouped(store):
    injector = Injector(store.root)
    await asyncio.gather(
        *(Store(store.root, plumbing=injector if n % 2 else None).write(fact(n)) for n in range(6))
    )
    assert injector.phases.count("swap") == 3 and ok(await store.head()).size == 6


_FILES = st.dictionaries(
    st.sampled_from(["a", "b/c", "b/d", "b/e/f", "é"]), st.sampled_from([None, b"1", b"2" * 300]), min_size=1
)


def _diff_and_next_tree(root, commit):
    changes = ok(attempt("diff", diff_trees, root, git(root, "rev-parse", "HEAD"), commit))
    return changes, ok(attempt("tree", write_tree_with, root, commit, {"b/e/g": b""}))


@settings(max_examples=20)
@given(st.lists(_FILES, min_size=1, max_size=8))
def test_git_reads_each_commit_of_a_chain_as_it_was_meant(changes):
    with temporary_store() as store:
        links = [NewCommit(files, f"step {at}\n") for at, files in enumerate(changes)]
        commits, expected = (
            ok(attempt("chain", write_chain, store.root, git(store.root, "rev-parse", "HEAD"), links)),
            {},
        )
        git(store.root, "fsck", "--strict", "--full", "--no-dangling", commits[-1])
        from_memory = _diff_and_next_tree(store.root, commits[-1])
        recent_builds.cache_clear()
        assert from_memory == _diff_and_next_tree(store.root, commits[-1])
        for commit, files in zip(commits, changes, strict=True):
            expected = {path: it for path, it in (expected | files).items() if it}
            listed = git(
                store.root, "ls-tree", "-r", "-z", "--format=%(path) %(objectsize)", commit, "a", "b", "é"
            )
            sizes = [entry.rpartition(" ")[2] for entry in listed.split("\0") if entry]
            assert sizes == [str(len(expected[path])) for path in sorted(expected)]


_THOUSAND = """
import asyncio, sys
from memhtml import Store
from memhtml.effect import unwrap
from memhtml.record import Draft

async def main():
    writes = (Store(sys.argv[1]).write(Draft(title=f"t{n}", body=f"Thing{n} holds.")) for n in range(1000))
    print(len({unwrap(result).commit_sha for result in await asyncio.gather(*writes)}))

asyncio.run(main())
"""


def test_a_thousand_writes_at_once_need_few_descriptors(store):
    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))

    assert (
        subprocess.check_output([sys.executable, "-c", _THOUSAND, store.root], preexec_fn=limit) == b"1000\n"
    )
    assert_clean(store.root)


async def test_planning_a_group_leaves_nothing_in_the_head_cache(store):
    """Left there, the previews would make the next reader build the whole cache again."""
    ok(await store.write(fact(0)))
    pointer = store.root / ".memhtml/cache/head.current"
    token = pointer.read_text()
    for result in await asyncio.gather(*(store.write(fact(number)) for number in range(1, 9))):
        ok(result)
    assert ok(await store.head()).size == 9
    assert pointer.read_text() == token


async def test_a_lone_write_leaves_its_commit_in_the_cache_for_the_next_writer(store):
    sha = ok(await store.write(fact(1))).commit_sha
    [cache] = store.root.glob(".memhtml/cache/head-*.db")
    with closing(sqlite3.connect(cache)) as db:
        assert db.execute("SELECT size FROM generations WHERE sha = ?", (sha,)).fetchall() == [(1,)]
