"""Commits that are limited to one conversation, and deleting a conversation."""

from datetime import timedelta

import anyio
import pytest

from memhtml import durable
from memhtml.durable import ConversationNotFound, Retired
from memhtml.durable._backends.sql import Database
from memhtml.record import Draft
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
    inspector,
    only_on,
    opened,
    plus,
    put,
    read,
    rest,
    revisions,
    sql,
    steps,
    take,
    to,
)
from tests.support import failed, ok

QUICK = {"poll": timedelta(milliseconds=2)}


async def conversation(state):
    return ok(await state.commit(lambda tx: tx.create_conversation())).id


async def test_a_scoped_commit_changes_its_conversation_its_tasks_and_the_outbox(state, rival):
    own = await conversation(state)

    def body(tx):
        task = tx.create_task(own, "job").unwrap().id
        tx.update(OF_TASK.of(task), to(7))
        tx.update(COUNTER.of(own), plus(1))
        tx.remember(Draft(title="Kept", body="It is queued."))
        return [tx.append(own, "message", n) for n in range(5)][-1]

    for store in (state, rival, state):
        ok(await store.commit(body, conversation=own))
    entries, tasks = ok(await rival.entries(own)), ok(await rival.tasks(own))
    assert [it.data for it in entries] == [0, 1, 2, 3, 4] * 3
    assert [it.seq for it in entries] == sorted(it.seq for it in entries) and len(
        {it.seq for it in entries}
    ) == 3
    assert [await read(rival, COUNTER.of(own), at=it.id) for it in entries[::5]] == [1, 2, 3]
    assert [await read(rival, OF_TASK.of(it.id)) for it in tasks] == [7] * 3
    assert len(ok(await rival.deliveries())) == 3


OUTSIDE = {
    "its state": lambda tx, task, at: tx.get(N),
    "retiring it": lambda tx, task, at: tx.retire(N),
    "session state": lambda tx, task, at: tx.get(FAMILY.of("k")),
    "session keys": lambda tx, task, at: tx.keys(FAMILY),
    "appending": lambda tx, task, at: tx.append(A, "message"),
    "its entries": lambda tx, task, at: tx.entries(A),
    "its record": lambda tx, task, at: tx.conversation(A),
    "a new task": lambda tx, task, at: tx.create_task(A, "job"),
    "its task": lambda tx, task, at: tx.task(task),
    "ending its task": lambda tx, task, at: tx.set_task(task, status="terminal", outcome="completed"),
    "its task's state": lambda tx, task, at: tx.get(OF_TASK.of(task)),
    "a new conversation": lambda tx, task, at: tx.create_conversation(),
    "a fork": lambda tx, task, at: tx.fork(A, at=at),
    "deleting": lambda tx, task, at: tx.delete_conversation(A),
}


async def test_a_scoped_commit_refuses_to_touch_anything_else(state):
    own, at = await conversation(state), await entry(state, 1)
    task = ok(await state.commit(lambda tx: tx.create_task(A, "job"))).id
    ok(await state.commit(steps(lambda tx: tx.get(OF_TASK.of(task)), lambda tx: tx.get(FAMILY.of("k")))))
    for name, touch in OUTSIDE.items():
        failure = failed(await state.commit(lambda tx, touch=touch: touch(tx, task, at), conversation=own))
        assert isinstance(failure, durable.InvalidValue), name
        assert f"limited to conversation {own}" in str(failure) and "conversation=" in failure.suggestions[0]
    for unknown in (999, 0, -1, 2**70):
        assert failed(
            await state.commit(lambda tx: None, conversation=unknown)
        ) == durable.ConversationNotFound(id=unknown)


async def test_scoped_and_unscoped_commits_lose_no_update(state, rival):
    ids = [await conversation(state) for _ in range(3)]

    async def add(store, own, scope):
        async def body(tx):
            n = tx.get(COUNTER.of(own)).unwrap().n
            await anyio.sleep(0)
            return tx.update(COUNTER.of(own), to(n + 1))

        for _ in range(5):
            ok(await store.commit(body, conversation=scope))

    async with anyio.create_task_group() as group:
        for own in ids:
            for store in (state, rival):
                group.start_soon(add, store, own, own)
                group.start_soon(add, store, own, None)
    assert [await read(state, COUNTER.of(own)) for own in ids] == [20] * 3


@only_on("postgres")
async def test_a_commit_that_becomes_visible_late_reaches_watchers_forks_and_the_outbox(state, rival):
    slow, quick = await conversation(state), await conversation(state)
    entered, release = anyio.Event(), anyio.Event()

    def change(own):
        draft = Draft(title=str(own), body="It is queued.")
        return steps(
            lambda tx: tx.remember(draft),
            lambda tx: tx.update(COUNTER.of(own), plus(1)),
            lambda tx: tx.append(own, "message"),
        )

    async def late(tx):
        entered.set()
        await release.wait()
        return change(slow)(tx)

    await put(state, 0, ref=COUNTER.of(slow))
    async with following(rival.watch, COUNTER.of(slow), **QUICK) as watch, anyio.create_task_group() as group:
        group.start_soon(lambda: state.commit(late, conversation=slow))
        await entered.wait()
        first = ok(await state.commit(change(quick), conversation=quick))
        with anyio.move_on_after(0.05):
            await anext(watch.changes)
        release.set()
        (frame,) = await take(watch, 1)
    assert frame.value == Count(1) and frame.seq < first.seq
    (written,) = ok(await rival.entries(slow))
    assert await read(rival, COUNTER.of(await fork(rival, slow, written.id))) == 1
    assert {it.draft.title for it in ok(await rival.deliveries(status="pending"))} == {str(slow), str(quick)}


SECRET = 313_373_133_731_337  # long, since a dump has random numbers


async def secret_conversation(state):
    own = await conversation(state)

    def body(tx):
        task = tx.create_task(own, "job", "hidden").unwrap().id
        tx.get(
            durable.task_family("notes", version=1, schema=Count, initial=lambda _: Count()).of(
                task, "hidden"
            )
        )
        tx.update(COUNTER.of(own), to(SECRET))
        tx.append(own, "message", "hidden")

    ok(await state.commit(body))
    return own


async def test_a_deleted_conversation_is_gone_for_every_store_and_its_ids_are_not_used_again(
    state, rival, path
):
    own = await secret_conversation(state)
    last = await entry(rival, SECRET, ref=COUNTER.of(own), conversation=own)
    async with (
        following(state.watch, COUNTER.of(own), **QUICK) as here,
        following(rival.watch, COUNTER.of(own), **QUICK) as there,
    ):
        ok(await state.delete_conversation(own))
        assert await rest(here) == await rest(there) == [Retired(seq=4)]
    assert "hidden" not in str(dump(path)) and str(SECRET) not in str(dump(path))
    for store in (state, rival):
        missing = durable.ConversationNotFound(id=own)
        assert failed(await store.entries(own)) == failed(await store.delete_conversation(own)) == missing
        assert failed(await store.commit(lambda tx: tx.append(own, "message"))) == missing
        assert failed(await store.commit(lambda tx: tx.get(COUNTER.of(own)))) == missing
        assert [it.id for it in ok(await store.conversations())] == [A] and ok(await store.tasks()) == ()
    assert await entry(rival) > last
    assert "root" in str(failed(await state.delete_conversation(A)))


@only_on("sqlite")
async def test_deleted_text_leaves_the_file(path):
    async with await opened(path) as state:
        ok(await state.delete_conversation(await secret_conversation(state)))
    assert [b"hidden" in file.read_bytes() for file in path.parent.iterdir()] == [False]


async def test_forks_of_a_deleted_conversation_stay_whole_until_they_go_too(state, path):
    parent = await conversation(state)
    first, second, _ = [
        await entry(state, n, ref=COUNTER.of(parent), conversation=parent) for n in (1111, 2222, 3333)
    ]
    await put(state, 4444, ref=counter("latest", history="latest", fork="initial").of(parent))
    early, middle = await fork(state, parent, first), await fork(state, parent, second)
    late = await fork(state, middle, await entry(state, conversation=middle))
    seen = ok(await state.entries(late))

    for gone in (parent, middle):
        ok(await state.delete_conversation(gone))
    assert ok(await state.entries(late)) == seen and [it.id for it in ok(await state.conversations())] == [
        A,
        early,
        late,
    ]
    assert [await read(state, COUNTER.of(late), at=at) for at in (first, second, None)] == [1111, 2222, 2222]
    assert await read(state, COUNTER.of(parent)) is None
    assert {it.address.owner for it in ok(await inspector(path).states())} == {early, late}
    assert "3333" not in values(path) and "4444" not in values(path)

    again = await fork(state, late, first)
    ok(await state.delete_conversation(late))
    assert await read(state, COUNTER.of(again), at=first) == 1111 and "2222" not in values(path)
    for gone in (again, early):
        ok(await state.delete_conversation(gone))
    assert values(path) == "[]" and sql(path, "SELECT id FROM conversations") == [(A,)]
    assert (
        sql(path, "SELECT count(*) FROM entries") == sql(path, "SELECT count(*) FROM incarnations") == [(0,)]
    )


def values(path):
    return str(revisions(path))


async def test_the_last_entries_of_a_deep_chain_of_forks_read_only_the_end_of_it(state, monkeypatch):
    def chain(tx, parent, at):
        return tx.fork(parent, at=at).bind(lambda child: tx.append(child.id, "message"))

    ids, last = [await entry(state)], A
    for _ in range(30):
        made = ok(await state.commit(lambda tx, last=last: chain(tx, last, ids[-1])))
        ids.append(made.id)
        last = made.conversation_id
    asked, real = [], Database.conversation
    monkeypatch.setattr(
        Database, "conversation", lambda db, id, **more: asked.append(id) or real(db, id, **more)
    )
    assert [it.id for it in ok(await state.entries(last, reverse=True, limit=2))] == ids[:-3:-1]
    assert [it.id for it in ok(await state.entries(last, after=ids[-3]))] == ids[-2:]
    assert len(asked) <= 5


@pytest.mark.parametrize(
    "keys", [["", "\0", "\0\1", "\1", "\1\2", "B", "a", "é"], ["k" * 9000 + end for end in "ab"]]
)
async def test_any_key_is_kept_apart_and_in_order(state, rival, keys):
    for n, key in enumerate(keys):
        await put(state, n, ref=FAMILY.of(key))
    assert list(ok(await rival.keys(FAMILY))) == keys
    assert [await read(rival, FAMILY.of(key)) for key in keys] == list(range(len(keys)))


@pytest.mark.parametrize("scoped", [True, False])
async def test_catching_up_asks_the_database_only_if_another_may_have_written(
    state, rival, scoped, monkeypatch
):
    own, queries, entries = await conversation(state), [], Database.entries
    scope = {"conversation": own} if scoped else {}
    monkeypatch.setattr(Database, "entries", lambda *it, **named: queries.append(it) or entries(*it, **named))

    async def append(store, data, **scope):
        return ok(await store.commit(lambda tx: tx.append(own, "message", data), **scope)).id

    async def since(last):
        return [it.data for it in ok(await state.commit(lambda tx: tx.entries(own, after=last), **scope))]

    first = await append(state, 1, **scope)
    assert await since(first) == [] and queries == []
    for store in (state, rival):
        for other in ({"conversation": own}, {}):
            last = await append(state, "ours", **scope)
            await append(store, "next", **other)
            assert await since(last) == ["next"]

    last = await append(state, "last", **scope)
    ok(await state.commit(lambda tx: (tx.append(own, "message"), tx.delete_conversation(own))[1]))
    assert failed(await state.commit(lambda tx: tx.entries(own, after=last + 9))) == ConversationNotFound(
        id=own
    )
