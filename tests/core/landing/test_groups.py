"""Changes that wait behind the holder of the lock land with it."""

import asyncio
import resource
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime, timedelta

import anyio
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from returns.io import IOFailure

from memhtml import Store
from memhtml._core.git.formats.chains import write_chain
from memhtml._core.git.formats.trees import write_tree_with
from memhtml._core.git.objects import NewCommit, diff_trees, recent_builds
from memhtml._core.git.process import attempt
from memhtml.effect import Do
from memhtml.failures import CheckoutLocked, DirtyTree, InvalidMemory
from memhtml.record import Draft
from memhtml.session import checkout_lock
from memhtml.testing import Call, Clock, Fail, Injector, inject, temporary_store
from tests.literal import literal_recipe
from tests.support import assert_clean, failed, git, ok


@pytest.fixture
def store():
    with temporary_store() as made:
        yield made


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
        for written in done.values():
            if written.commit_sha:
                assert git(store.root, "show", "--format=", "--name-only", written.commit_sha) == written.path
        assert "Memhtml-Device" in git(store.root, "log", "-1", "--format=%(trailers)")
        assert_clean(store.root)


async def test_a_write_whose_file_is_being_edited_fails_alone(store):
    edited = ok(await store.write(fact(0))).path
    (store.root / edited).write_text("Someone's work.")
    results = await asyncio.gather(*map(store.write, (fact(1), fact(0, tags=["new"]), fact(2))))
    assert failed(results.pop(1)) == DirtyTree(paths=(edited,))
    assert [ok(result).deduped for result in results] == [False, False] and ok(await store.head()).size == 3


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
    assert all(ok(result).commit_sha for result in await asyncio.gather(*writes))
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
    assert all(ok(result).commit_sha for result in await asyncio.gather(*writes[::2]))


async def test_writes_group_only_with_those_that_have_the_same_plumbing(store):
    injector, before = Injector(store.root), swaps(store)
    await asyncio.gather(
        *(Store(store.root, plumbing=injector if n % 2 else None).write(fact(n)) for n in range(6))
    )
    [chain] = (step.args[1] for step in injector.steps if step.method == "write_chain")
    assert (len(chain), swaps(store) - before, ok(await store.head()).size) == (3, 2, 6)


def mixed(store):
    """Changes of every kind, many of which depend on an earlier one."""
    a, b, c, moved = (f"areas/{name}.html" for name in ("a", "b", "c", "moved"))
    yield from (store.write(fact(number, path=path)) for number, path in enumerate((a, b, c)))
    yield store.link(a, "supports", b)
    yield store.move(b, moved)
    yield store.update(moved, importance=9)
    yield store.archive(b)  # which has left
    yield store.archive(c)
    yield store.restore(f"archive/2031/{c}")  # it reads history, so it leads a second group
    yield store.correct(moved, Draft(title="Better", body="Something else holds."))
    yield store.apply([fact(7), fact(8)])
    yield store.unlink(a, "supports", "areas/better.html")


async def test_changes_of_every_kind_group_and_end_as_they_would_one_by_one(store):
    async def outcome(store, results):
        records = ok(await store.head()).records()
        held = {record.path: (record.claim, record.importance, record.links) for record in records}
        assert_clean(store.root)
        refused = [at for at, result in enumerate(results) if isinstance(result, IOFailure)]
        return held, refused, git(store.root, "log", "--format=%s")

    with temporary_store() as alone, Clock(datetime(2031, 3, 1, tzinfo=UTC)):
        expected, before = await outcome(alone, [await change for change in mixed(alone)]), swaps(store)
        assert await outcome(store, await asyncio.gather(*mixed(store))) == expected
    assert (expected[1], swaps(store) - before) == ([6], 2)


async def test_a_group_that_fails_before_it_lands_goes_again_one_by_one_in_order(store):
    with inject(Fail(before="swap", times=2)) as injector:
        first, *rest = await asyncio.gather(*(store.write(fact(n)) for n in range(4)))
    assert "injected" in str(failed(first)) and injector.phases.count("built") == 5
    assert [ok(result).commit_sha for result in rest] == git(store.root, "rev-list", "-3", "HEAD").split()[
        ::-1
    ]
    assert_clean(store.root)


async def test_a_group_that_fails_after_it_has_landed_is_not_made_again(store):
    paths = [ok(await store.write(fact(n))).path for n in range(3)]
    with inject(Fail(after="swap")) as injector:
        results = await asyncio.gather(*map(store.archive, paths))
    assert all("injected" in str(failed(result)) for result in results)
    assert injector.phases.count("built") == 1 and ok(await store.list()).records == ()
    assert_clean(store.root)


async def test_those_whose_leader_raises_in_the_landing_are_told_that_they_may_have_landed(store):
    with inject(Call(lambda: 1 / 0, after="swap")):
        leader, other = await asyncio.gather(*(store.write(fact(n)) for n in (0, 1)), return_exceptions=True)
    assert isinstance(leader, ZeroDivisionError) and "may have landed" in str(failed(other))


async def test_a_wait_runs_out_in_the_line_behind_a_change_that_holds_the_lock(store):
    hasty, inside, go = Store(store.root, wait=timedelta(milliseconds=50)), anyio.Event(), anyio.Event()
    with inject(Call(lambda: inside.set() or go.wait(), after="built")):
        holder = asyncio.create_task(hasty.write(fact(0)))
        await inside.wait()
        assert isinstance(failed(await hasty.write(fact(1))), CheckoutLocked)
        go.set()
        ok(await holder)


async def test_a_rival_on_the_same_store_is_refused_and_does_not_queue_behind_its_own_caller(store):
    results = []

    async def rival():
        results.append(await faulty.write(fact(1)))

    faulty = Store(store.root, plumbing=Injector(store.root, Call(rival, after="built")))
    ok(await faulty.write(fact(0)))
    assert isinstance(failed(results[0]), CheckoutLocked)


async def test_a_group_lands_by_the_typescript_recipe_too(store):
    by_recipe, before = Store(store.root, plumbing=literal_recipe(store.root)), swaps(store)
    results = await asyncio.gather(*(by_recipe.write(fact(n)) for n in range(3)))
    assert len({ok(result).commit_sha for result in results}) == 3 and swaps(store) - before == 1
    assert_clean(store.root)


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
            expected = {path: data for path, data in (expected | files).items() if data}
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
