"""Copying all of durable state, from each kind of database to the other."""

import os
import subprocess
import sys
import tracemalloc
from urllib.parse import urlsplit

import pytest

from memhtml import Store, durable
from memhtml.durable import CopyUnfinished, SourceChanged, StateStore, TargetInUse
from memhtml.durable._backends.tables import TABLES
from memhtml.effect import run
from memhtml.record import Draft
from tests.durable.kit import (
    COUNTER,
    FAMILY,
    PROJECT,
    A,
    dump,
    entry,
    fork,
    inspector,
    is_postgres,
    only_on,
    opened,
    put,
    read,
    sql,
)
from tests.support import cli, failed, ok

KILLED = """
import os, sys
from memhtml import durable
from memhtml.effect import run
source, source_schema, target, target_schema = sys.argv[1:]
die = lambda done, total: done > 5 and os._exit(9)
run(durable.copy(source, target, source_schema=source_schema, target_schema=target_schema, progress=die))
"""


@pytest.fixture
def target(path, postgres, tmp_path):
    """A place in the other kind of database than ``path``."""
    return tmp_path / "copy.db" if is_postgres(path) else postgres.schema()


def place(path):
    location, _, schema = str(path).partition("#")
    return location, schema or "memhtml"


def copy(source, target, **options):
    (source, source_schema), (target, target_schema) = place(source), place(target)
    return durable.copy(source, target, source_schema=source_schema, target_schema=target_schema, **options)


async def fill(state):
    first = await entry(state, 1)
    await put(state, 2, 3)
    await put(state, 4, ref=FAMILY.of("a\0\1%s" + "k" * 3000))
    deleted = await fork(state, A, first)
    await fork(state, deleted, await entry(state, 5, conversation=deleted, ref=COUNTER.of(deleted)))
    ok(await state.commit(lambda tx: tx.create_task(A, "job", {"text": "\0é"})))
    for name in ("one", "two"):
        ok(await state.commit(lambda tx, name=name: tx.remember(Draft(title=name, body=f"It is {name}."))))
    ok(await state.delete_conversation(deleted))
    return first


async def contents(path):
    look = inspector(path)
    conversations = ok(await look.conversations())
    states = ok(await look.states(retired=True))
    return (
        conversations,
        [ok(await look.entries(conversation.id)) for conversation in conversations],
        [ok(await look.history(value.address)) for value in states],
        ok(await look.deliveries()),
        sql(path, "SELECT * FROM tasks"),
    )


async def test_the_copy_holds_everything_and_goes_on_where_the_source_left_off(state, path, target):
    first = await fill(state)
    before = dump(path)
    done = ok(await copy(path, target))
    assert (done.resumed, done.undelivered) == (0, 2) and dump(path) == before
    assert await contents(target) == await contents(path)
    assert ok(await copy(path, target)).resumed == done.rows
    async with await opened(target) as copied:
        assert (await read(copied), await read(copied, at=first)) == (3, 1)
        for each in (state, copied):
            await entry(each, 6)
            ok(await each.commit(lambda tx: tx.remember(Draft(title="three", body="It is three."))))
        assert ok(await copied.entries(A)) == ok(await state.entries(A))
        assert [queued.draft.title for queued in ok(await copied.deliveries())] == ["one", "two", "three"]


@only_on("sqlite")
def test_no_table_or_column_is_left_out(state, path):
    names = [
        name
        for (name,) in sql(path, "SELECT name FROM sqlite_master WHERE type = 'table' AND name != 'meta'")
    ]
    stored = {name: {column[1] for column in sql(path, f"PRAGMA table_info({name})")} for name in names}
    assert stored == {table.name: set(table.columns.split(", ")) for table in TABLES}


async def test_a_memory_arrives_once_even_if_the_source_delivers_it_after_the_copy(
    state, path, target, tmp_path
):
    store = Store(tmp_path / "memory")
    ok(await store.init())
    await fill(state)
    ok(await copy(path, target))
    one, _ = ok(await state.deliver(store))
    ok(await store.archive(one.path))
    tip = ok(await store.tip())
    async with await opened(target) as copied:
        assert [delivery.status for delivery in ok(await copied.deliver(store))] == ["delivered"] * 2
    assert ok(await store.tip()) == tip


async def test_a_killed_copy_cannot_be_opened_and_is_resumed(state, path, target):
    await fill(state)
    killed = subprocess.run([sys.executable, "-c", KILLED, *place(path), *place(target)], cwd=PROJECT)
    assert killed.returncode == 9
    location, schema = place(target)
    opening = StateStore.connect(location, schema=schema) if is_postgres(target) else StateStore.open(target)
    assert isinstance(failed(await opening), CopyUnfinished)
    done = ok(await copy(path, target))
    assert 5 < done.resumed < done.rows and await contents(target) == await contents(path)


@pytest.mark.long
async def test_a_source_that_changes_meanwhile_is_noticed_and_copied_again(state, path, target):
    await fill(state)
    changes = [lambda tx: tx.retire(FAMILY.of("a\0\1%s" + "k" * 3000))]

    def change(done, total):
        if changes and done == total:
            ok(run(state.commit(changes.pop())))

    assert isinstance(failed(await copy(path, target, progress=change)), SourceChanged)
    assert ok(await copy(path, target)).resumed == 0 and await contents(target) == await contents(path)


async def test_a_target_with_other_state_is_left_as_it_was(state, path, target):
    await entry(state)
    async with await opened(target) as other:
        await entry(other)
        await entry(state)
        for _ in range(2):  # as a start of the source's rows, and then with rows of its own
            before = await contents(target)
            assert isinstance(failed(await copy(path, target)), TargetInUse)
            assert await contents(target) == before
            await put(other, 7)
    assert "both the source and the target" in str(failed(await copy(path, path)))


@pytest.mark.long
async def test_memory_does_not_grow_with_the_state(state, path, target):
    for _ in range(12):
        ok(await state.commit(lambda tx: [tx.append(A, "big", "x" * 2**20) for _ in range(5)][-1]))
    tracemalloc.start()
    try:
        assert ok(await copy(path, target)).rows == 61
        assert tracemalloc.get_traced_memory()[1] < 30 * 2**20
    finally:
        tracemalloc.stop()


def test_the_command_copies_there_and_back_and_never_shows_a_password(postgres, tmp_path, monkeypatch):
    async def make():
        async with await opened("first.db") as state:
            await fill(state)

    monkeypatch.chdir(tmp_path)
    run(make())
    url, schema = place(postgres.schema())
    password = urlsplit(url).password
    runs = [
        cli("durable", "copy", "first.db", url, "--target-schema", schema, terminal=True),
        cli("durable", "copy", url, "back.db", "--source-schema", schema),
        cli("durable", "copy", url, url, "--source-schema", schema, "--target-schema", schema),
        cli("durable", "copy", url, "none.db", "--source-schema", "missing"),
        cli("durable", "copy", "first.db", url.replace("postgresql", "mysql")),
        cli("durable", "copy", "first.db", f"postgresql://me:{password}@x@localhost/db"),
    ]
    assert [bool(ran.status) for ran in runs] == [False, False, True, True, True, True]
    assert runs[1].data["undelivered"] == 2 and password not in str(runs)
    assert sorted(os.listdir()) == ["back.db", "first.db"]
    assert run(contents("back.db")) == run(contents("first.db"))
