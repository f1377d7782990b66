"""Transactions, transcripts, tasks and families; and locks, cancellation and closing on both event loops."""

import asyncio
import contextvars
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import anyio
import attrs
import pytest
from returns.io import IOSuccess
from returns.maybe import Nothing

from memhtml import durable
from memhtml.durable._backends.postgres import PostgresDatabase
from memhtml.durable._backends.sqlite import SqliteDatabase
from memhtml.effect import Do, run
from memhtml.failures import TaggedFailure
from tests.durable.kit import (
    COUNTER,
    FAMILY,
    OF_TASK,
    A,
    Count,
    N,
    counter,
    dump,
    entry,
    following,
    fork,
    is_postgres,
    only_on,
    opened,
    plus,
    put,
    raising,
    read,
    rest,
    steps,
    take,
    to,
)
from tests.support import failed, ok


@pytest.mark.parametrize(
    ("callback", "action"),
    [
        ("commit", raising),
        ("initial", lambda tx: tx.get(counter("new", initial=raising).of(A))),
        ("migrate", lambda tx: tx.get(counter(version=2, migrate=raising).of(A))),
        ("update", lambda tx: tx.update(N, raising)),
        ("checkpoint_when", lambda tx: tx.update(counter(checkpoint_when=raising).of(A), to(2))),
    ],
)
async def test_a_callback_that_raises_writes_nothing(state, path, callback, action):
    await put(state, 1)
    before = dump(path)
    failure = failed(await state.commit(steps(lambda tx: tx.append(A, "message"), action)))
    assert (failure.tag, failure.callback) == ("durable.callback-failed", callback)
    assert isinstance(failure.error, ZeroDivisionError) and "on purpose" in str(failure)
    assert dump(path) == before
    await put(state, 2)


@pytest.mark.parametrize("treat", [lambda result: None, lambda result: result.unwrap()])
async def test_a_failed_step_dooms_the_commit_whether_ignored_or_unwrapped(state, treat):
    def body(tx):
        tx.update(N, to(1))
        treat(tx.append(99, "message"))

    assert failed(await state.commit(body)) == durable.ConversationNotFound(id=99)
    assert await read(state) is None


def test_each_failure_has_its_own_tag_and_says_what_happened_and_what_to_do():
    kinds = [getattr(durable, name) for name in durable.__all__]
    kinds = [kind for kind in kinds if isinstance(kind, type) and issubclass(kind, TaggedFailure)]
    failures = [kind(**{field.name: 7 for field in attrs.fields(kind)}) for kind in kinds]
    assert len({failure.tag for failure in failures}) == len(failures) > 0
    for failure in failures:
        assert failure.suggestions and str(failure) != repr(failure)


async def test_leaving_an_outer_do_block_rolls_back(state):
    with Do() as fx:
        await state.commit(steps(lambda tx: tx.update(N, to(1)), lambda tx: fx.fail("stop")))
    assert (fx.failure, await read(state)) == ("stop", None)
    await put(state, 2)


async def test_a_conversation_that_was_rolled_back_does_not_exist(state):
    body = steps(lambda tx: tx.append(tx.create_conversation().unwrap().id, "message"), raising)
    failed(await state.commit(body))
    assert failed(await state.commit(lambda tx: tx.append(2, "message"))) == durable.ConversationNotFound(
        id=2
    )


async def test_entries_come_in_order_and_in_pages_through_forks(state):
    first = [await entry(state) for _ in range(4)]
    b = await fork(state, A, first[2])
    second = [await entry(state, conversation=b) for _ in range(3)]
    await entry(state)
    c = await fork(state, b, second[1])
    seen = [*first[:3], *second[:2], await entry(state, conversation=c)]

    async def ids(**options):
        return [found.id for found in ok(await state.entries(c, **options))]

    assert await ids() == seen
    assert await ids(limit=4) + await ids(after=seen[3], limit=4) == seen
    assert await ids(reverse=True, limit=2) + await ids(reverse=True, before=seen[-2]) == seen[::-1]
    assert await ids(after=seen[1], before=seen[4]) == seen[2:4]
    assert await ids(limit=0) == []
    assert ok(await state.conversation(c)).unwrap() == durable.Conversation(id=c, parent=b, at=second[1])
    assert failed(await state.entries(2**70)) == durable.ConversationNotFound(id=2**70)


async def test_passing_a_record_for_its_id_does_not_harm_the_store(state):
    made = ok(await state.commit(lambda tx: tx.create_conversation()))
    with pytest.raises(TypeError, match="expected an id"):
        await state.entries(made)
    with pytest.raises(TypeError, match="id"):
        COUNTER.of(made)
    with pytest.raises(TypeError, match="limit must be a whole number"):
        await state.entries(made.id, limit=1.5)
    assert isinstance(failed(await state.commit(lambda tx: tx.entries(made))).error, TypeError)
    assert ok(await state.entries(made.id)) == ()


async def test_a_task_keeps_its_input_checkpoint_and_outcome(state, rival):
    made = ok(await state.commit(lambda tx: tx.create_task(A, "job", {"url": "x"})))
    running = ok(await state.commit(lambda tx: tx.set_task(made.id, status="running", checkpoint=[1])))
    assert (made.status, running.input, running.checkpoint) == ("pending", {"url": "x"}, [1])
    assert ok(await rival.tasks(A, ended=False)) == (running,)
    assert "outcome" in str(failed(await state.commit(lambda tx: tx.set_task(made.id, status="terminal"))))
    ended = ok(
        await state.commit(lambda tx: tx.set_task(made.id, status="terminal", outcome="failed", result=3))
    )
    assert ok(await rival.task(made.id)).unwrap() == ended and (ended.outcome, ended.result) == ("failed", 3)
    assert (ok(await rival.tasks(ended=False)), ok(await rival.task(99))) == ((), Nothing)


async def test_a_task_that_another_store_ended_takes_no_more_state(state, rival):
    task = ok(await state.commit(lambda tx: tx.create_task(A, "job"))).id
    await put(state, 1, ref=OF_TASK.of(task))
    ok(await rival.commit(lambda tx: tx.set_task(task, status="terminal", outcome="aborted")))
    assert failed(await state.commit(lambda tx: tx.get(OF_TASK.of(task)))) == durable.TaskTerminal(id=task)


async def test_a_familys_keys_can_be_listed(state):
    keys = ("", "'; DROP TABLE meta; --", "a", "a\x00b", "記憶")
    for key in reversed(keys):
        await put(state, 1, ref=FAMILY.of(key))
    assert ok(await state.keys(FAMILY)) == keys
    body = steps(
        lambda tx: tx.retire(FAMILY.of("a")), lambda tx: tx.get(FAMILY.of("b")), lambda tx: tx.keys(FAMILY)
    )
    assert ok(await state.commit(body)) == ok(await state.keys(FAMILY)) == (*keys[:2], keys[3], "b", keys[4])
    assert isinstance(
        failed(await state.commit(lambda tx: tx.get(FAMILY.of("\ud800")))), durable.InvalidValue
    )
    assert await read(state, FAMILY.of("\ud800")) is None


async def test_two_sources_for_one_address_are_a_fork_conflict(state):
    e1 = await entry(state, 1)
    ok(await state.commit(lambda tx: tx.retire(N)))
    await put(state, 2, ref=counter(fork="current").of(A))
    assert isinstance(failed(await state.commit(lambda tx: tx.fork(A, at=e1))), durable.ForkConflict)


async def nested_commits_fail_and_the_outer_one_goes_on(state, rival, path):
    inner = []

    async def attempt(store):
        inner.append(failed(await store.commit(lambda tx: tx.get(N))))

    async def body(tx):
        await attempt(state)
        await attempt(rival)
        async with anyio.create_task_group() as group:
            group.start_soon(attempt, state)
        tx.update(N, to(1))
        return IOSuccess(await read(state))

    assert ok(await state.commit(body)) is None
    assert (inner, await read(state)) == ([durable.NestedCommit()] * 3, 1)


async def concurrent_commits_run_one_at_a_time(state, rival, path):
    async def body(tx):
        n = tx.get(N).unwrap().n
        await anyio.sleep(0)
        return tx.update(N, to(n + 1))

    async with anyio.create_task_group() as group:
        for store in (state, rival) * 20:
            group.start_soon(store.commit, body)
    assert await read(state) == 40


async def cancelling_the_function_writes_nothing_and_frees_the_lock(state, rival, path):
    async def body(tx):
        tx.update(N, to(1))
        scope.cancel()
        await anyio.sleep_forever()

    with anyio.CancelScope() as scope:
        await state.commit(body)
    assert await read(state) is None
    await put(rival, 2)
    await put(state, 3)


async def cancelling_does_not_undo_a_commit_whose_function_returned(state, rival, path):
    with anyio.CancelScope() as scope:
        await state.commit(steps(lambda tx: tx.update(N, to(1)), lambda tx: scope.cancel()))
        await state.commit(lambda tx: tx.update(N, to(2)))
    assert scope.cancelled_caught and await read(rival) == 1


async def a_writer_that_waits_too_long_is_told_so(state, rival, path):
    entered, release = anyio.Event(), anyio.Event()

    async def hold(tx):
        entered.set()
        await release.wait()

    async with await opened(path, wait=timedelta(milliseconds=20)) as hasty:
        for holder in (state, hasty):
            async with anyio.create_task_group() as group:
                group.start_soon(holder.commit, hold)
                await entered.wait()
                assert isinstance(failed(await hasty.commit(lambda tx: tx.get(N))), durable.StateLocked)
                assert await read(hasty) is None
                release.set()
            entered, release = anyio.Event(), anyio.Event()
        await put(hasty, 1)


async def a_commit_that_is_cancelled_in_the_queue_holds_nobody_up(state, rival, path):
    async def impatient():
        with scope:
            await state.commit(lambda tx: tx.update(N, plus(100)))

    async def hold(tx):
        await release.wait()

    scope, release = anyio.CancelScope(), anyio.Event()
    async with anyio.create_task_group() as group:
        for task in (lambda: state.commit(hold), impatient, lambda: put(state, 1)):
            group.start_soon(task)
            await anyio.wait_all_tasks_blocked()
        scope.cancel()
        release.set()
    assert await read(state) == 1


async def closing_lets_accepted_commits_finish(state, rival, path):
    async def slow(tx):
        await anyio.sleep(0.02)
        return tx.update(N, plus(1))

    async with anyio.create_task_group() as group:
        for _ in range(3):
            group.start_soon(state.commit, slow)
        await anyio.wait_all_tasks_blocked()
        await state.close()
        assert await read(rival) == 3
    assert failed(await state.commit(slow)) == durable.StateStoreClosed()
    await state.close()


async def closing_inside_a_commit_does_not_hang(state, rival, path):
    async def body(tx):
        await rival.close()
        await state.close()
        return tx.update(N, to(1))

    ok(await state.commit(body))
    assert is_postgres(path) or [file.name for file in path.parent.iterdir()] == ["state.db"]
    async with await opened(path) as again:
        assert await read(again) == 1


async def a_waiting_watcher_is_woken_by_commits_and_by_closing(state, rival, path):
    async def write():
        await anyio.wait_all_tasks_blocked()
        await put(state, 1)
        await put(rival, 2)

    await put(state, 0)
    async with following(state.watch) as watch, anyio.create_task_group() as group:
        group.start_soon(write)
        assert [frame.value for frame in await take(watch, 2)] == [Count(1), Count(2)]
        group.start_soon(state.close)
        assert await rest(watch) == []


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
@pytest.mark.parametrize(
    "scenario",
    [
        nested_commits_fail_and_the_outer_one_goes_on,
        concurrent_commits_run_one_at_a_time,
        cancelling_the_function_writes_nothing_and_frees_the_lock,
        cancelling_does_not_undo_a_commit_whose_function_returned,
        a_writer_that_waits_too_long_is_told_so,
        a_commit_that_is_cancelled_in_the_queue_holds_nobody_up,
        closing_lets_accepted_commits_finish,
        closing_inside_a_commit_does_not_hang,
        a_waiting_watcher_is_woken_by_commits_and_by_closing,
    ],
)
def test_on_either_event_loop(path, scenario, backend):
    async def main():
        async with await opened(path, durability="full") as state, await opened(path) as rival:
            await scenario(state, rival, path)

    anyio.run(main, backend=backend)


async def test_asyncio_cancellation_during_the_sync_keeps_store_and_watchers_in_step(path, monkeypatch):
    Database = PostgresDatabase if is_postgres(path) else SqliteDatabase
    loop, real = asyncio.get_running_loop(), Database.commit

    def commit(db):
        asked = threading.Event()
        loop.call_soon_threadsafe(lambda: (task.cancel(), asked.set()), context=contextvars.Context())
        asked.wait()
        real(db)

    async with await opened(path, durability="full") as state:
        await put(state, 0)
        async with following(state.watch) as watch:
            with monkeypatch.context() as patch, pytest.raises(asyncio.CancelledError):
                patch.setattr(Database, "commit", commit)
                task = asyncio.create_task(state.commit(lambda tx: tx.update(N, plus(1))))
                await task
            ok(await state.commit(lambda tx: tx.update(N, plus(1))))
            assert [frame.value for frame in await take(watch, 2)] == [Count(1), Count(2)]


def test_synchronous_code_shares_one_store_between_threads(path):
    state = run(opened(path))
    with ThreadPoolExecutor(4) as pool:
        totals = pool.map(lambda _: ok(run(state.commit(lambda tx: tx.update(N, plus(1))))).n, range(60))
        assert sorted(totals) == list(range(1, 61))
    run(state.close())


@only_on("sqlite")
@pytest.mark.parametrize(("options", "level"), [({}, 2), ({"durability": "normal"}, 1)])
async def test_commits_are_synced_unless_told_otherwise(path, options, level):
    async with ok(await durable.StateStore.open(path, **options)) as state:
        levels = []
        await state._storage.write(Do(), lambda db: levels.append(db._rows("PRAGMA synchronous")))
        await state.commit(lambda tx: levels.append(tx._db._rows("PRAGMA synchronous")))
    assert levels == [[(2,)], [(level,)]], "the outbox's own writes are always synced"


@only_on("sqlite")
async def test_the_log_does_not_grow_with_the_history(state, path):
    for _ in range(40):
        ok(await state.commit(lambda tx: tx.append(A, "message", "x" * 500_000)))
    assert path.with_name("state.db-wal").stat().st_size < 6_000_000
