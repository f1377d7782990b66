"""Files that are foreign, newer or damaged, a disk that fills, and the stored format."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from memhtml import durable
from memhtml.durable import StateStore
from memhtml.failures import StorageFailure
from memhtml.record import Draft, Edge
from tests.durable.kit import (
    COUNTER,
    FAMILY,
    LATEST,
    OF_TASK,
    A,
    Count,
    N,
    counter,
    dump,
    entry,
    only_on,
    opened,
    put,
    read,
    sql,
    to,
)
from tests.support import cli, failed, ok

pytestmark = only_on("sqlite")
FIXTURE = Path(__file__).with_name("fixtures") / "format-1.db"


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.is_file()}


def ours(change):
    def make(path):
        shutil.copy(FIXTURE, path)
        change(path)

    return make


def foreign_in_wal_mode(path):
    sql(path, "PRAGMA journal_mode = WAL")
    sql(path, "CREATE TABLE notes (text)")


def overwritten(start, end):
    def change(path):
        data = path.read_bytes()
        path.write_bytes(data[:start] + b"\xa5" * len(data[start:end]) + data[end:])

    return change


def misspelt(path):
    path.write_bytes(path.read_bytes().replace(b"outbox_by", b"outbo\x94_by", 1))


BAD_FILES = {
    "one byte": (lambda path: path.write_text("\n"), "durable.not-a-state-file"),
    "text": (lambda path: path.write_text("notes\n" * 999), "durable.not-a-state-file"),
    "folder": (Path.mkdir, "durable.not-a-state-file"),
    "foreign": (lambda path: sql(path, "CREATE TABLE meta (seq)"), "durable.not-a-state-file"),
    "foreign, with a log": (foreign_in_wal_mode, "durable.not-a-state-file"),
    "newer": (ours(lambda path: sql(path, "PRAGMA user_version = 2")), "durable.newer-format"),
    "truncated": (ours(lambda path: path.write_bytes(path.read_bytes()[:9000])), "durable.corrupt"),
    "bad schema page": (ours(overwritten(100, 4096)), "durable.corrupt"),
    "bad pages": (ours(overwritten(4096, 10**6)), "durable.corrupt"),
    "bad name": (ours(misspelt), "durable.corrupt"),
    "no clock": (ours(lambda path: sql(path, "DELETE FROM meta")), "durable.corrupt"),
    "no table": (ours(lambda path: sql(path, "DROP TABLE entries")), "durable.corrupt"),
}


@pytest.mark.parametrize(("make", "tag"), BAD_FILES.values(), ids=BAD_FILES)
async def test_a_bad_file_is_refused_by_name_and_left_as_it_was(path, make, tag):
    make(path)
    before = contents(path.parent)
    failure = failed(await StateStore.open(path))
    assert failure.tag == tag and str(path) in str(failure) and failure.suggestions
    ran = cli("durable", "states", path)
    assert (ran.status, ran.envelope["error"]) == (1, str(failure))
    assert contents(path.parent) == before


@pytest.mark.parametrize(
    "damage",
    [
        "DELETE FROM bases",
        "DELETE FROM deltas WHERE number = 2",
        "UPDATE bases SET value = '{'",
        "UPDATE bases SET value = '{\"n\": NaN}'",
        "UPDATE bases SET value = x'00'",
        "UPDATE bases SET value = CAST(x'ff' AS TEXT)",
        "UPDATE bases SET version = ''",
        """UPDATE deltas SET patch = '[{"op": "remove", "path": "/x/y"}]'""",
        "UPDATE deltas SET patch = '7'",
        "DROP TABLE deltas",
    ],
)
async def test_damage_fails_the_call_that_meets_it_and_then_the_store(state, rival, path, damage):
    await put(state, 1, 2, 3)
    sql(path, damage)
    before = contents(path.parent)["state.db-wal"]

    def body(tx):
        tx.append(A, "message")
        tx.update(N, to(4))

    cause = failed(await rival.commit(body))
    assert isinstance(cause, durable.StateCorrupt)
    assert (
        failed(await rival.entries(A))
        == failed(await rival.commit(body))
        == durable.StateStoreFailed(cause=cause)
    )
    assert contents(path.parent)["state.db-wal"] == before
    async with await opened(path) as again:
        assert isinstance(failed(await again.snapshot(N)), durable.StateCorrupt)


async def test_a_full_disk_fails_the_store_and_loses_nothing(state, path):
    await entry(state, 1)
    before = dump(path)
    state._storage.db._rows("PRAGMA max_page_count = 1")
    cause = failed(await state.commit(lambda tx: tx.append(A, "message", "x" * 100_000)))
    assert isinstance(cause, StorageFailure) and "full" in str(cause)
    assert failed(await state.snapshot(N)) == durable.StateStoreFailed(cause=cause)
    await state.close()
    assert dump(path) == before


async def test_a_place_that_cannot_hold_a_file_is_a_failure(path):
    path.write_text("")
    assert failed(await StateStore.open(path / "below" / "state.db")).tag == "durable.open"


async def test_an_empty_file_or_any_new_path_becomes_a_state_file(path):
    path.touch()
    for place in (path, path.parent / "new folder" / "a?b#c%20 記憶.db"):
        async with await opened(str(place)) as state:
            await put(state, 1)
        assert sql(place, "SELECT count(*) FROM bases") == [(1,)]


async def test_a_copy_made_with_sqlites_backup_opens(state, path):
    await put(state, 1, 2)
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("VACUUM INTO ?", (str(path.with_name("copy.db")),))
    async with await opened(path.with_name("copy.db")) as copy:
        assert await read(copy) == 2


async def test_format_1_opens_whole(path):
    shutil.copy(FIXTURE, path)
    async with await opened(path) as state:
        assert ok(await state.conversations()) == (
            durable.Conversation(id=1),
            durable.Conversation(id=5, parent=1, at=3),
        )
        assert [(it.id, it.seq, it.kind, it.data) for it in ok(await state.entries(A))] == [
            (3, 1, "user", {"text": "héllo"}),
            (4, 2, "assistant", None),
        ]
        assert [await read(state, at=at) for at in (3, 4)] == [1, 2]
        assert await read(state, counter(version=2).of(A)) == 102
        assert (await read(state, COUNTER.of(5)), await read(state, LATEST)) == (1, None)
        assert (ok(await state.keys(FAMILY)), await read(state, FAMILY.of("k"))) == (("k",), 4)
        task = durable.Task(
            id=7, conversation_id=1, kind="job", input=[1], status="running", checkpoint={"at": 2}
        )
        assert (ok(await state.tasks()), await read(state, OF_TASK.of(7))) == ((task,), 7)
        assert [(it.draft, it.status, it.path, it.reason) for it in ok(await state.deliveries())] == [
            (Draft(title=""), "delivered", "areas/inbox/kept.html", None),
            (Draft(title=" ", body="No title."), "refused", None, "the title is blank"),
            (
                Draft(title="Next", body="It waits.", tags="a", links=[Edge("relates_to", "/a.html")]),
                "pending",
                None,
                None,
            ),
        ]
        assert ok(await state.commit(lambda tx: tx.update(FAMILY.of("k"), to(5)))) == Count(5)
        made = ok(await state.commit(lambda tx: tx.append(5, "user")))
        assert (made.id, made.seq) == (11, 9)


async def test_a_new_file_has_the_tables_of_format_1(state, path):
    shutil.copy(FIXTURE, path.with_name("old.db"))
    tables = "SELECT sql FROM sqlite_master ORDER BY name"
    assert sql(path, tables) == sql(path.with_name("old.db"), tables)


async def test_a_deleted_conversation_is_in_no_file_of_a_database_that_stays_open(path):
    def is_on_disk():
        return any(b"zanzibar" in file.read_bytes() for file in path.parent.iterdir())

    async with await opened(path) as state:
        chat = ok(await state.commit(lambda tx: tx.create_conversation()))
        ok(await state.commit(lambda tx: tx.append(chat.id, "user", "I am in zanzibar.")))
        assert is_on_disk()
        ok(await state.delete_conversation(chat.id))
        assert not is_on_disk()
