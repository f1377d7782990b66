"""Faults beyond git's plumbing, the clock, and the pytest plugin."""

import errno
import math
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import anyio
import pytest
from hypothesis import given, settings
from returns.result import Success

from memhtml.durable import ROOT_CONVERSATION, StateStore
from memhtml.effect import run, split
from memhtml.failures import GitFailure, StorageFailure
from memhtml.journal import Journal
from memhtml.record import Draft
from memhtml.session import prune_sessions, start_session
from memhtml.testing import POINTS, Call, Clock, Fail, Injector, fault_plans, inject, temporary_store
from tests.journal.entries import entry
from tests.support import failed, git, ok

DRAFT = Draft(title="Shelves", body="Wash the shelves.")


@pytest.fixture
def store():
    with temporary_store() as made:
        yield made


def learn(tx):
    tx.remember(DRAFT)
    return tx.append(ROOT_CONVERSATION, "note")


@pytest.mark.parametrize("point", ["durable.lock", "durable.commit"])
@pytest.mark.parametrize("when", ["before", "after"])
async def test_a_durable_commit_fails_at_its_points_and_the_store_goes_on(tmp_path, when, point):
    async with ok(await StateStore.open(tmp_path / "state.db")) as state:
        with inject(Fail(**{when: point})):
            assert failed(await state.commit(learn)).tag == point
            ok(await state.commit(learn))
        stored = (when, point) == ("after", "durable.commit")
        assert len(ok(await state.entries(ROOT_CONVERSATION))) == 1 + stored


@pytest.mark.parametrize("when", ["before", "after"])
async def test_a_delivery_that_fails_lands_once_on_the_next_call(tmp_path, store, when):
    async with ok(await StateStore.open(tmp_path / "state.db")) as state:
        ok(await state.commit(learn))
        with inject(Fail(**{when: "delivery"})):
            assert failed(await state.deliver(store)).tag == "delivery"
            assert ok(await store.head()).size == (when == "after")
            assert [it.status for it in ok(await state.deliver(store))] == ["delivered"]
    assert git(store.root, "log", "--format=%B").count("Memhtml-Delivery") == 1


@pytest.mark.parametrize(
    ("fault", "says", "stored"),
    [
        (Fail(before="journal.write"), "injected", False),
        (Fail(after="journal.write", failure=StorageFailure(operation="mine")), "mine", True),
        (Fail(before="file.write"), "No space left", False),
        (Fail(before="file.sync"), "Input/output error", False),
        (Fail(after="file.write", failure=OSError(errno.EDQUOT, "Over quota")), "Over quota", False),
    ],
)
async def test_the_journal_meets_its_faults(tmp_path, fault, says, stored):
    book, first = Journal(tmp_path), entry("first")
    ok(await book.update(entry("other"), allow_missing=True))
    with inject(fault):
        assert says in str(failed(await book.update(first, allow_missing=True)))
    assert len(ok(await book.list())) == 1 + stored


@pytest.mark.parametrize("point", ["file.write", "file.sync"])
async def test_a_write_survives_a_fault_at_each_of_its_files(store, point):
    ok(await store.write(Draft(title="Warm", body="The caches exist.")))
    failures = 0
    for skip in range(30):
        draft = Draft(title=f"Fact {skip}", body=f"Fact number {skip} holds.")
        with inject(Fail(before=point, skip=skip)) as injector:
            first = split(await store.write(draft))
        failures += not isinstance(first, Success)
        assert ok(await store.write(draft)).deduped or not isinstance(first, Success)
        assert ok(await store.head()).size == skip + 2 and git(store.root, "status", "--porcelain") == ""
        if injector.unfired:
            break
    assert failures >= 2 and injector.unfired


async def test_a_block_reaches_commits_and_its_own_tasks_and_nothing_else(store):
    calls, outside_may_go = [], anyio.Event()

    async def outside():
        await outside_may_go.wait()
        ok(await store.write(Draft(title="Outside", body="It is not reached.")))

    async def note():
        calls.append("sync")

    async with anyio.create_task_group() as group:
        group.start_soon(outside)
        with inject(Fail(before="swap", times=math.inf)) as outer, inject(Call(note, after="file.sync")):
            outside_may_go.set()
            assert isinstance(failed(await store.write(DRAFT)), GitFailure)
    assert (calls, outer.unfired) == (["sync"], ()) and "built" in outer.phases
    assert not ok(await store.write(DRAFT)).deduped


def test_a_fault_that_cannot_work_is_refused(store):
    with pytest.raises(TypeError, match="StorageFailure"):
        Fail(before="durable.commit", failure=GitFailure(command="push"))
    for failure in (OSError(errno.ENOSPC, "Full"), GitFailure):
        with pytest.raises(TypeError, match="instance of TaggedFailure"):
            Fail(before="swap", failure=failure)
    with pytest.raises(ValueError, match="inject"):
        Injector(store.root, Fail(before="push"))(None)
    for wrong in (store, Fail(before="swap")):
        with pytest.raises(TypeError, match="a store's root"):
            Injector(wrong)


@pytest.mark.parametrize("place", [{"after": "built"}, {"before": "file.sync"}])
async def test_a_rival_that_needs_the_paused_commits_lock_fails_at_once_and_says_why(store, place):
    ok(await store.write(Draft(title="Warm", body="The caches exist.")))
    rival = Call(lambda: store.write(Draft(title="Rival", body="It comes between.")), **place)
    with inject(rival), pytest.warns(RuntimeWarning, match=r"lock for \d\.\d s; .* must use plain git"):
        ok(await store.write(DRAFT))
    assert ok(await store.head()).size == 2


async def test_a_rival_may_write_to_another_store(store):
    with temporary_store() as other, inject(Call(lambda: other.write(DRAFT), before="swap")):
        ok(await store.write(DRAFT))
        assert ok(await other.head()).size == 1


@settings(max_examples=12)
@given(plan=fault_plans(points=sorted(set(POINTS) - {"fetch", "push", "journal.write"})))
def test_under_any_plan_a_retried_delivery_lands_once(plan):
    async def scenario(store):
        async with ok(await StateStore.open(store.root.parent / "state.db")) as state:
            with inject(*plan):
                for _ in range(4):
                    if not ok(await state.deliveries()):
                        await state.commit(learn)
                    await state.deliver(store)
            assert [it.status for it in ok(await state.deliveries())] == ["delivered"]

    with temporary_store() as store:
        run(scenario(store))
        assert git(store.root, "log", "--format=%B").count("Memhtml-Delivery") == 1


async def test_a_clock_dates_records_and_ages_sessions_without_a_sleep(store):
    ok(await start_session(store.root, "idle", ok(await store.head())))
    with Clock() as clock:
        assert ok(await prune_sessions(store.root, timedelta(days=7))).logs.count == 0
        clock.advance(timedelta(days=30))
        assert ok(await prune_sessions(store.root, timedelta(days=7))).logs.count == 1
    with Clock(datetime(2031, 3, 1, tzinfo=UTC)):
        assert ok(await store.read(ok(await store.write(DRAFT)).path)).created_at == "2031-03-01T00:00:00Z"
    later = ok(await store.write(Draft(title="Later", body="The real clock is back.")))
    assert not ok(await store.read(later.path)).created_at.startswith("2031")


_THEIR_TESTS = """
import sys


def test_nothing_is_imported():
    assert [name for name in sys.modules if name.startswith("memhtml")] == []


def write(store):
    from memhtml.effect import run, split
    from memhtml.record import Draft

    return split(run(store.write(Draft(title="T", body="It holds."))))


def test_a_fault_fires(memhtml_store, memhtml_inject):
    from memhtml.testing import Fail

    memhtml_inject(Fail(before="swap", times=9))
    assert write(memhtml_store).failure().reason == "injected before swap"


def test_it_has_ended(memhtml_store):
    assert write(memhtml_store).unwrap().commit_sha


def test_a_kill_is_refused(memhtml_inject):
    import pytest
    from memhtml.testing import Kill

    with pytest.raises(ValueError, match="child process"):
        memhtml_inject(Kill(after="swap"))


def test_a_fault_never_fires(memhtml_store, memhtml_inject):
    from memhtml.testing import Fail

    memhtml_inject(Fail(before="push"))
    write(memhtml_store).unwrap()
"""


def test_the_plugin_gives_fixtures_and_fails_a_test_whose_fault_never_fired(tmp_path):
    (tmp_path / "test_theirs.py").write_text(_THEIR_TESTS)
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q"], cwd=tmp_path, capture_output=True, text=True
    )
    assert "1 failed, 4 passed" in done.stdout, done.stdout
    assert "test_a_fault_never_fires" in done.stdout and "these faults never fired" in done.stdout
    assert "[Fail(before='push')]" in done.stdout
