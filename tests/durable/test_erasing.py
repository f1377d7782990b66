"""The text of a memory leaves the database once it is delivered or discarded."""

import json
import sqlite3
from contextlib import closing

import pytest

from memhtml.durable import InvalidLocation, StateStore
from memhtml.record import Draft, Edge, render_record
from memhtml.testing import temporary_store
from tests.durable.kit import dump, is_postgres, opened, put, read, sql
from tests.support import failed, git, ok


@pytest.fixture
def store():
    with temporary_store() as store:
        yield store


def holds_text(path):
    """Whether any row has it, or for SQLite any byte of its files."""
    if is_postgres(path):
        return "zebrapox" in repr(dump(path))
    return any(b"zebrapox" in file.read_bytes() for file in path.parent.glob(f"{path.name}*"))


async def queue(state, draft):
    return ok(await state.commit(lambda tx: tx.remember(draft)))


async def test_a_delivered_memory_is_nowhere_in_the_open_database(state, rival, path, store):
    for number, length in enumerate([1, 400, 30, 2, 60, 45, 1, 70, 20, 55]):
        await queue(state, Draft(title=f"Health {number}", body=f"Patient {number} has zebrapox. " * length))
        await put(rival, number)
    assert holds_text(path)
    assert {delivery.status for delivery in ok(await state.deliver(store))} == {"delivered"}
    assert not holds_text(path)
    await put(rival, 10)
    assert await read(state) == 10 and ok(await state.deliver(store)) == ()


async def test_a_delivered_row_names_its_record_without_the_title(state, path, store):
    await queue(state, Draft(title="Alice has zebrapox", body="She is ill."))
    (delivered,) = ok(await state.deliver(store))
    (kept,) = ok(await state.deliveries())
    assert ok(await store.read(kept.path)).path == delivered.path == "areas/inbox/alice-has-zebrapox.html"
    assert not holds_text(path)


async def test_what_earlier_releases_kept_is_erased_on_opening(path):
    await (await opened(path)).close()
    draft = json.dumps({"title": "Health", "body": "Alice has zebrapox. " * 500})
    add = "INSERT INTO outbox (id, seq, status, path, draft) VALUES (?, 1, 'delivered', 'a.html', ?)"
    sql(path, add, "kept", draft)
    if not is_postgres(path):
        with closing(sqlite3.connect(path, isolation_level=None)) as old:
            old.execute("PRAGMA secure_delete = OFF")
            old.execute(add, ("freed", draft))
            old.execute("DELETE FROM outbox WHERE id = 'freed'")
    async with await opened(path) as state:
        assert not holds_text(path)
        assert [(row.id, row.path) for row in ok(await state.deliveries())] == [("kept", "a.html")]


async def test_the_path_that_an_earlier_release_kept_goes_with_its_record(path, store):
    await (await opened(path)).close()
    paths = {
        name: f"areas/inbox/{name}.html" for name in ("zebrapox", "zebrapox-moved", "stays", "elsewhere")
    }
    add = "INSERT INTO outbox (id, seq, status, path, draft) VALUES (?, 1, 'delivered', ?, ?)"
    for name, record in paths.items():
        sql(path, add, name[::-1], record, '{"title":""}')
        if name != "elsewhere":
            (store.root / record).write_text(ok(render_record(Draft(title=name, claim=f"{name}."))).html)
            git(store.root, "add", "-A")
            git(store.root, "commit", "-qm", f"Write\n\nMemhtml-Delivery: {name[::-1]}")
    moved = ok(await store.move(paths["zebrapox-moved"], "areas/inbox/other.html"))
    async with await opened(path) as state:
        ok(await state.deliver(store))
        expected = [paths["zebrapox"], f"id:{moved.id}", paths["stays"], paths["elsewhere"]]
        assert [row.path for row in ok(await state.deliveries())] == expected
        ok(await store.purge(paths["zebrapox"]))
        ok(await state.deliver(store))
        assert [row.path for row in ok(await state.deliveries())] == [None, *expected[1:]]
        assert not holds_text(path)


async def test_a_refused_memory_can_be_discarded_and_no_other(state, path, store):
    links = [Edge("relates_to", "/areas/inbox/absent.html")]
    id = await queue(state, Draft(title="Health", body="Alice has zebrapox.", links=links))
    assert ok(await state.discard(id)) is False
    assert [delivery.status for delivery in ok(await state.deliver(store))] == ["refused"] and holds_text(
        path
    )
    assert ok(await state.discard(id)) is True and not holds_text(path)
    assert ok(await state.deliver(store, retry_refused=True)) == ()


@pytest.mark.parametrize("name", [":memory:", "", "file::memory:?cache=shared", "sqlite:///:memory:"])
async def test_a_name_for_a_database_in_memory_makes_no_file(tmp_path, monkeypatch, name):
    (folder := tmp_path / "work").mkdir()
    monkeypatch.chdir(folder)
    failure = failed(await StateStore.open(name))
    assert isinstance(failure, InvalidLocation) and "in-memory" in str(failure)
    assert list(folder.iterdir()) == []
