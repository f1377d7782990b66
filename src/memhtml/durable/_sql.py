"""The SQLite schema, and one method for each SQL statement. Only this module and `_file` use ``sqlite3``.

Methods block, never wait for another writer, and raise ``sqlite3.Error`` or `Damage`. Placeholders are never
numbered, because early releases of Python 3.12 warn about those.
"""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, Final, Literal, NamedTuple

from memhtml.durable._json import Damage, load
from memhtml.durable._model import (
    NO_LIMIT,
    Address,
    Conversation,
    DeliveryStatus,
    Durability,
    Entry,
    Incarnation,
    Revision,
    Scope,
    Task,
)

APPLICATION_ID: Final = int.from_bytes(b"mhds")
FORMAT: Final = 1

_SCHEMA = f"""
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT};
CREATE TABLE meta (seq INTEGER NOT NULL, last_id INTEGER NOT NULL);
CREATE TABLE conversations (id INTEGER PRIMARY KEY, parent INTEGER, at INTEGER);
CREATE TABLE entries (
    id INTEGER PRIMARY KEY, conversation INTEGER NOT NULL, seq INTEGER NOT NULL, kind TEXT NOT NULL,
    data TEXT NOT NULL);
CREATE INDEX entries_by_conversation ON entries (conversation);
CREATE TABLE tasks (
    id INTEGER PRIMARY KEY, conversation INTEGER NOT NULL, kind TEXT NOT NULL, status TEXT NOT NULL,
    outcome TEXT, input TEXT NOT NULL, checkpoint TEXT NOT NULL, result TEXT NOT NULL);
CREATE INDEX tasks_by_conversation ON tasks (conversation);
CREATE INDEX open_tasks ON tasks (conversation) WHERE status != 'terminal';
CREATE TABLE incarnations (
    id INTEGER PRIMARY KEY, kind TEXT NOT NULL, scope TEXT NOT NULL, owner INTEGER NOT NULL, key TEXT,
    history TEXT NOT NULL, fork TEXT, created_at INTEGER NOT NULL, retired_at INTEGER);
CREATE INDEX incarnations_by_address ON incarnations (owner, scope, kind, key, created_at);
CREATE INDEX live_incarnations ON incarnations (owner, scope, kind, key) WHERE retired_at IS NULL;
CREATE TABLE bases (
    incarnation INTEGER NOT NULL, seq INTEGER NOT NULL, number INTEGER NOT NULL, version INTEGER NOT NULL,
    value TEXT NOT NULL, PRIMARY KEY (incarnation, seq));
CREATE TABLE deltas (
    incarnation INTEGER NOT NULL, seq INTEGER NOT NULL, number INTEGER NOT NULL, patch TEXT NOT NULL,
    PRIMARY KEY (incarnation, seq)) WITHOUT ROWID;
CREATE TABLE outbox (
    number INTEGER PRIMARY KEY, id TEXT NOT NULL, seq INTEGER NOT NULL, since TEXT, status TEXT NOT NULL,
    path TEXT, reason TEXT, draft TEXT NOT NULL);
CREATE INDEX outbox_by_status ON outbox (status);
INSERT INTO meta VALUES (0, 1);
INSERT INTO conversations VALUES (1, NULL, NULL)
"""
_TASK = "SELECT id, conversation, kind, status, outcome, input, checkpoint, result FROM tasks"
_ENTRY = "SELECT id, conversation, seq, kind, data FROM entries"
_INCARNATION = "SELECT id, kind, scope, owner, key, history, fork, created_at, retired_at FROM incarnations"
_AT_ADDRESS = "kind = ? AND scope = ? AND owner = ? AND key IS ?"


class Queued(NamedTuple):
    """A row of the outbox table. ``since`` is the tip of the memory store before the first attempt to deliver it."""

    number: int
    id: str
    seq: int
    since: str | None
    status: DeliveryStatus
    path: str | None
    reason: str | None
    draft: str


class Database:
    """One SQLite connection. Any thread may use it, but only one at a time."""

    def __init__(self, path: Path, access: Literal["mode=rwc", "mode=rw", "mode=ro", "immutable=1"]) -> None:
        self._connection = sqlite3.connect(
            f"{path.as_uri()}?{access}", uri=True, timeout=0, isolation_level=None, check_same_thread=False
        )
        self._cursor = self._connection.cursor()
        self._run = self._cursor.execute

    def close(self) -> None:
        # The cursor keeps a statement that failed, which would keep the file open.
        self._cursor.close()
        self._connection.close()

    def _rows(self, sql: str, *parameters: object) -> list[Any]:
        try:
            rows = self._run(sql, parameters).fetchall()
        except (OverflowError, UnicodeEncodeError):
            # No row can match an integer beyond 64 bits, or a string that is not valid Unicode.
            return []
        if bytes in map(type, chain.from_iterable(rows)):
            raise Damage("a row holds bytes where text belongs")
        return rows

    # The file

    def identify(self) -> tuple[int, int, int]:
        """The application id, the format and the number of tables and indexes."""
        with self.reading():
            pragmas = [self._rows(f"PRAGMA {name}")[0][0] for name in ("application_id", "user_version")]
            return pragmas[0], pragmas[1], self._rows("SELECT count(*) FROM sqlite_master")[0][0]

    def prepare_to_read(self) -> None:
        self._run("PRAGMA query_only = ON")

    def prepare_to_write(self, durability: Durability) -> None:
        """Turns WAL mode on and automatic checkpoints off, so that the caller picks the thread that runs them."""
        self.sync_commits(durability == "full")
        self._run("PRAGMA fullfsync = ON")
        # Even a small commit writes three whole pages to the log, so a new file gets half the usual page size.
        self._run("PRAGMA page_size = 2048")
        self._rows("PRAGMA wal_autocheckpoint = 0")
        self._rows(f"PRAGMA journal_size_limit = {16 * 2**20}")
        if self._rows("PRAGMA journal_mode = WAL") != [("wal",)]:
            raise OSError("this file system does not support SQLite's write-ahead log")

    def sync_commits(self, sync: bool) -> None:
        self._run(f"PRAGMA synchronous = {'FULL' if sync else 'NORMAL'}")

    def create_if_empty(self) -> None:
        self.begin()
        try:
            if not self._rows("SELECT 1 FROM sqlite_master"):
                for statement in _SCHEMA.split(";"):
                    self._run(statement)
                self.commit()
        finally:
            self.rollback()

    def checkpoint(self) -> None:
        """Copies the write-ahead log into the database file, as far as open readers allow."""
        self._rows("PRAGMA wal_checkpoint(FULL)")

    # Transactions

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Runs the block in a read transaction, so that all its statements see one snapshot."""
        self._run("BEGIN")
        try:
            yield
        finally:
            self.rollback()

    def begin(self) -> None:
        self._run("BEGIN IMMEDIATE")

    def commit(self) -> None:
        self._run("COMMIT")

    def rollback(self) -> None:
        if self._connection.in_transaction:
            self._run("ROLLBACK")

    def data_version(self) -> int:
        """A number that changes when any other connection commits."""
        version: int = self._run("PRAGMA data_version").fetchall()[0][0]
        return version

    def clock(self) -> tuple[int, int]:
        """The last seq and the last id in use.

        The newest entry counts as well as the meta row, so a commit whose last id is an entry's may skip
        `set_clock`.
        """
        rows = self._rows("SELECT seq, last_id FROM meta")
        if len(rows) != 1:
            raise Damage("the meta row is missing")
        rows += self._rows("SELECT seq, id FROM entries ORDER BY id DESC LIMIT 1")
        return max(_integer(seq) for seq, _ in rows), max(_integer(last) for _, last in rows)

    def set_clock(self, seq: int, last_id: int) -> None:
        self._run("UPDATE meta SET seq = ?, last_id = ?", (seq, last_id))

    # Conversations, entries and tasks

    def conversation(self, id: int) -> Conversation | None:
        rows = self._rows("SELECT id, parent, at FROM conversations WHERE id = ?", id)
        return _conversation(*rows[0]) if rows else None

    def conversations(self) -> list[Conversation]:
        return [_conversation(*row) for row in self._rows("SELECT id, parent, at FROM conversations")]

    def add_conversation(self, made: Conversation) -> None:
        self._run("INSERT INTO conversations VALUES (?, ?, ?)", (made.id, made.parent, made.at))

    def entry_origin(self, id: int) -> tuple[int, int] | None:
        """The conversation that wrote an entry, and the seq of its commit."""
        rows = self._rows("SELECT conversation, seq FROM entries WHERE id = ?", id)
        return (rows[0][0], _integer(rows[0][1])) if rows else None

    def entries(self, conversation: int, after: int, last: int, limit: int, *, reverse: bool) -> list[Entry]:
        """The conversation's own entries with ``after < id <= last``."""
        order = "DESC" if reverse else "ASC"
        sql = f"{_ENTRY} WHERE conversation = ? AND id > ? AND id <= ? ORDER BY id {order} LIMIT ?"
        return [
            Entry(id=id, conversation_id=owner, seq=seq, kind=kind, data=load(data))
            for id, owner, seq, kind, data in self._rows(sql, conversation, after, last, limit)
        ]

    def entry_counts(self) -> dict[int, int]:
        return dict(self._rows("SELECT conversation, count(*) FROM entries GROUP BY conversation"))

    def add_entry(self, id: int, conversation: int, seq: int, kind: str, data: str) -> None:
        self._run("INSERT INTO entries VALUES (?, ?, ?, ?, ?)", (id, conversation, seq, kind, data))

    def task(self, id: int) -> Task | None:
        rows = self._rows(f"{_TASK} WHERE id = ?", id)
        return _task(*rows[0]) if rows else None

    def task_status(self, id: int) -> str | None:
        rows = self._rows("SELECT status FROM tasks WHERE id = ?", id)
        return rows[0][0] if rows else None

    def tasks(self, conversation: int | None, *, ended: bool) -> list[Task]:
        source = f"{_TASK} WHERE 1" if ended else f"{_TASK} INDEXED BY open_tasks WHERE status != 'terminal'"
        where, owner = ("", []) if conversation is None else ("AND conversation = ?", [conversation])
        rows = self._rows(f"{source} {where} ORDER BY id", *owner)
        return [_task(*row) for row in rows]

    def add_task(self, made: Task, input: str) -> None:
        self._run(
            "INSERT INTO tasks VALUES (?, ?, ?, ?, NULL, ?, 'null', 'null')",
            (made.id, made.conversation_id, made.kind, made.status, input),
        )

    def set_task(self, id: int, status: str, outcome: str | None, checkpoint: str, result: str) -> None:
        self._run(
            "UPDATE tasks SET status = ?, outcome = ?, checkpoint = ?, result = ? WHERE id = ?",
            (status, outcome, checkpoint, result, id),
        )

    # Incarnations

    def _incarnations(self, where: str, *parameters: object) -> list[Incarnation]:
        return [
            Incarnation(id, Address(kind, scope, owner, key), history, fork, _integer(born), died)
            for id, kind, scope, owner, key, history, fork, born, died in self._rows(
                f"{_INCARNATION} WHERE {where}", *parameters
            )
        ]

    def incarnation(self, id: int) -> Incarnation | None:
        return next(iter(self._incarnations("id = ?", id)), None)

    def incarnations(self, kind: str | None = None) -> list[Incarnation]:
        return self._incarnations("kind = coalesce(?, kind) ORDER BY id", kind)

    def alive(self, address: Address, seq: int = NO_LIMIT) -> Incarnation | None:
        """The incarnation that an address had at the end of commit ``seq``; by default, its current one."""
        where = f"{_AT_ADDRESS} AND created_at <= ? ORDER BY created_at DESC, id DESC LIMIT 1"
        for found in self._incarnations(where, *address, seq):
            if found.retired_at is None or _integer(found.retired_at) > seq:
                return found
        return None

    def all_alive(self, scope: Scope, owner: int, seq: int = NO_LIMIT) -> list[Incarnation]:
        where = "owner = ? AND scope = ? AND created_at <= ? AND (retired_at IS NULL OR retired_at > ?)"
        return self._incarnations(f"{where} ORDER BY id", owner, scope, seq, seq)

    def keys(self, kind: str, scope: Scope, owner: int) -> list[str]:
        where = "kind = ? AND scope = ? AND owner = ? AND key IS NOT NULL AND retired_at IS NULL"
        sql = f"SELECT key FROM incarnations INDEXED BY live_incarnations WHERE {where} ORDER BY key"
        rows = self._rows(sql, kind, scope, owner)
        return [key for (key,) in rows]

    def add_incarnation(self, made: Incarnation) -> None:
        self._run(
            "INSERT INTO incarnations VALUES (?, ?, ?, ?, ?, ?, ?, ?, NULL)",
            (made.id, *made.address, made.history, made.fork, made.created_at),
        )

    def retire(self, incarnation: int, seq: int) -> None:
        self._run("UPDATE incarnations SET retired_at = ? WHERE id = ?", (seq, incarnation))

    # Revisions

    def base_seq(self, incarnation: int, upto: int) -> int | None:
        """The seq of the newest base at or before ``upto``."""
        sql = "SELECT max(seq) FROM bases WHERE incarnation = ? AND seq <= ?"
        seq = self._rows(sql, incarnation, upto)[0][0]
        return None if seq is None else _integer(seq)

    def revisions(
        self, incarnation: int, after: int, upto: int, limit: int = NO_LIMIT, *, reverse: bool = False
    ) -> list[Revision]:
        """The first ``limit`` revisions with ``after < seq <= upto``; with ``reverse``, the last, newest first."""
        where, order = "WHERE incarnation = ? AND seq > ? AND seq <= ?", "DESC" if reverse else "ASC"
        sql = (
            f"SELECT number, seq, version, value FROM bases {where} UNION ALL "
            f"SELECT number, seq, NULL, patch FROM deltas {where} ORDER BY seq {order} LIMIT ?"
        )
        return _revisions(self._rows(sql, *(incarnation, after, upto) * 2, limit))

    def add_base(self, incarnation: int, seq: int, number: int, version: int, value: str) -> None:
        self._run("INSERT INTO bases VALUES (?, ?, ?, ?, ?)", (incarnation, seq, number, version, value))

    def add_delta(self, incarnation: int, seq: int, number: int, patch: str) -> None:
        self._run("INSERT INTO deltas VALUES (?, ?, ?, ?)", (incarnation, seq, number, patch))

    def discard_revisions(self, incarnation: int) -> None:
        self._run("DELETE FROM bases WHERE incarnation = ?", (incarnation,))
        self._run("DELETE FROM deltas WHERE incarnation = ?", (incarnation,))

    # The outbox

    def enqueue(self, id: str, seq: int, draft: str) -> None:
        self._run("INSERT INTO outbox VALUES (NULL, ?, ?, NULL, 'pending', NULL, NULL, ?)", (id, seq, draft))

    def outbox(self, status: DeliveryStatus | None) -> list[Queued]:
        where, wanted = ("WHERE status = ?", [status]) if status else ("", [])
        return [Queued(*row) for row in self._rows(f"SELECT * FROM outbox {where} ORDER BY number", *wanted)]

    def claim(self, number: int, since: str) -> str:
        """Sets the ``since`` of an outbox row unless it is already set, and returns the value that it then has."""
        self._run("UPDATE outbox SET since = ? WHERE number = ? AND since IS NULL", (since, number))
        return self._queued(number).since or since

    def settle(self, number: int, status: DeliveryStatus, path: str | None, reason: str | None) -> Queued:
        """Records the outcome of a delivery and returns the row. A delivered row never changes again."""
        sql = "UPDATE outbox SET status = ?, path = ?, reason = ? WHERE number = ? AND status != 'delivered'"
        self._run(sql, (status, path, reason, number))
        return self._queued(number)

    def _queued(self, number: int) -> Queued:
        for row in self._rows("SELECT * FROM outbox WHERE number = ?", number):
            return Queued(*row)
        raise Damage("a queued memory is missing")


def _integer(value: object) -> int:
    if type(value) is not int:
        raise Damage("a row holds something else where a number belongs")
    return value


def _revisions(rows: Sequence[Any]) -> list[Revision]:
    for number, seq, version, content in rows:
        if not (
            type(number) is type(seq) is int and type(content) is str and isinstance(version, int | None)
        ):
            raise Damage("a revision is malformed")
    return list(map(Revision._make, rows))


def _conversation(id: Any, parent: Any, at: Any) -> Conversation:
    if parent is not None and max(_integer(parent), _integer(at)) >= id:
        raise Damage(f"conversation {id} is forked from a later one")
    return Conversation(id=id, parent=parent, at=at)


def _task(id: Any, conversation: Any, kind: str, status: Any, outcome: Any, *texts: str) -> Task:
    input, checkpoint, result = map(load, texts)
    return Task(
        id=id,
        conversation_id=conversation,
        kind=kind,
        input=input,
        status=status,
        checkpoint=checkpoint,
        outcome=outcome,
        result=result,
    )
