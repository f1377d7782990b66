"""The format of a SQLite state file, and the connections to one."""

import random
import sqlite3
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, Final, Literal, TypeVar

from memhtml._core.os.forks import in_forked_child, never_finalize
from memhtml.durable._backends.sql import Database, integer
from memhtml.durable._backends.storage import Unavailable, sqlite_code
from memhtml.durable._failures import ConnectFailure, NewerFormat, NotAStateFile, StateLocked
from memhtml.durable._model import Durability
from memhtml.durable._values.strict_json import Damage
from memhtml.effect import Raise

T = TypeVar("T")

MAX_PAUSE: Final = 0.008
"""The longest that a waiter sleeps between two tries for SQLite's lock, in seconds."""

_SMALLEST_DATABASE = 512
_LOG_LIMIT = 16 * 2**20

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

_open: "weakref.WeakSet[SqliteDatabase]" = weakref.WeakSet()
# The files to which this process inherited an open connection. SQLite believes that the process holds the parent's
# locks on them, so a commit through any connection could be acknowledged and then lost.
_inherited: set[Path] = set()


class InheritedConnection(Unavailable):
    def __init__(self) -> None:
        advice = "Start processes outside commits, or with multiprocessing's spawn or forkserver method."
        super().__init__(
            "this process was forked while its parent was in the middle of using the file", advice
        )


@in_forked_child
def _abandon_inherited() -> None:
    for db in list(_open):
        _inherited.add(db.path)
        db.abandon()


class SqliteDatabase(Database):
    """A connection to a state file."""

    def __init__(self, path: Path, access: Literal["mode=rwc", "mode=rw", "mode=ro", "immutable=1"]) -> None:
        if path in _inherited:
            raise InheritedConnection
        self.path = path
        self.newest_entry = 0
        """The id of the entry that was added last, unless it has been deleted."""
        # Noted first, so that a fork in another thread cannot miss a connection that is being made.
        _open.add(self)
        try:
            self._connection = sqlite3.connect(
                f"{path.as_uri()}?{access}",
                uri=True,
                timeout=0,
                isolation_level=None,
                check_same_thread=False,
            )
        except BaseException:
            _open.discard(self)
            raise
        self._cursor = self._connection.cursor()
        self._execute: Callable[..., sqlite3.Cursor] = self._cursor.execute

    def close(self) -> None:
        if self in _open:
            # The cursor keeps a statement that failed, which would keep the file open.
            self._cursor.close()
            self._connection.close()
            _open.discard(self)

    def abandon(self) -> None:
        """In the child of a fork: never use or close this connection, since either could undo the parent's work."""

        def refuse(*_: object) -> sqlite3.Cursor:
            raise InheritedConnection

        never_finalize(self)
        self._execute = refuse
        _open.discard(self)

    def _run(self, sql: str, parameters: Sequence[object] = ()) -> sqlite3.Cursor:
        return self._execute(sql, parameters)

    def _using(self, index: str) -> str:
        return f"INDEXED BY {index}"

    def _rows(self, sql: str, *parameters: object) -> list[Any]:
        try:
            rows = self._execute(sql, parameters).fetchall()
        except (OverflowError, UnicodeEncodeError):
            # No row can match an integer beyond 64 bits, or a string that is not valid Unicode.
            return []
        if bytes in map(type, chain.from_iterable(rows)):
            raise Damage("a row holds bytes where text belongs")
        return rows

    def _has_table(self, name: str) -> bool:
        return bool(self._rows("SELECT 1 FROM sqlite_master WHERE name = ?", name))

    # The file

    def identify(self) -> tuple[int, int, int]:
        """The application id, the format and the number of tables and indexes."""
        with self.reading():
            pragmas = [self._rows(f"PRAGMA {name}")[0][0] for name in ("application_id", "user_version")]
            return pragmas[0], pragmas[1], self._rows("SELECT count(*) FROM sqlite_master")[0][0]

    def prepare_to_read(self) -> None:
        self._run("PRAGMA query_only = ON")
        self._run("PRAGMA fullfsync = ON")

    def prepare_to_write(self, durability: Durability) -> None:
        """Turns WAL mode on and automatic checkpoints off, so that the caller picks the thread that runs them."""
        self.sync_commits(durability == "full")
        self._run("PRAGMA fullfsync = ON")
        self._rows("PRAGMA secure_delete = ON")
        # Even a small commit writes three whole pages to the log, so a new file gets half the usual page size.
        self._run("PRAGMA page_size = 2048")
        self._rows("PRAGMA wal_autocheckpoint = 0")
        self._rows(f"PRAGMA journal_size_limit = {_LOG_LIMIT}")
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
        self._rows("PRAGMA wal_checkpoint(PASSIVE)")

    def restart_log(self) -> None:
        """After a complete checkpoint, makes a commit that starts the log afresh and cuts off all that it held.

        A TRUNCATE checkpoint is not used, because it goes on without the write lock if another connection has that.
        """
        self._rows("PRAGMA journal_size_limit = 0")
        try:
            self._run(f"PRAGMA user_version = {FORMAT}")
        finally:
            self._rows(f"PRAGMA journal_size_limit = {_LOG_LIMIT}")

    def vacuum(self) -> None:
        self._run("VACUUM")

    # Transactions

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Runs the block in a read transaction, so that all its statements see one snapshot."""
        self.begin_reading()
        try:
            yield
        finally:
            self.rollback()

    def begin_reading(self) -> None:
        self._run("BEGIN")

    def begin(self) -> None:
        self._run("BEGIN IMMEDIATE")

    def commit(self) -> None:
        self._run("COMMIT")

    def rollback(self) -> None:
        if self._connection.in_transaction and self in _open:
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
        return max(integer(seq) for seq, _ in rows), max(integer(last) for _, last in rows)

    def set_clock(self, seq: int, last_id: int) -> None:
        self._run("UPDATE meta SET seq = ?, last_id = ?", (seq, last_id))

    def last_seq(self) -> int:
        return self.clock()[0]

    def change_mark(self) -> object:
        return self.clock()[0]

    def add_entry(self, id: int, conversation: int, seq: int, kind: str, data: str) -> None:
        super().add_entry(id, conversation, seq, kind, data)
        self.newest_entry = id

    def delete_tasks(self, conversation: int) -> None:
        # Every deletion starts here. It may take the newest entry with it, on which `clock` would rely.
        self.newest_entry = 0
        super().delete_tasks(conversation)


def is_busy(error: BaseException) -> bool:
    """Whether the statement needed a lock that another connection holds."""
    return sqlite_code(error) in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_PROTOCOL)


def _is_unwritable(error: BaseException) -> bool:
    """Whether SQLite could not create the ``-wal`` and ``-shm`` files, which even a reader needs."""
    return sqlite_code(error) in (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN)


def pause() -> float:
    return random.uniform(MAX_PAUSE / 8, MAX_PAUSE)


def retry_while_busy(fx: Raise[StateLocked], attempt: Callable[[], T], path: Path, timeout: float) -> T:
    """Repeats ``attempt`` while SQLite is busy, and blocks meanwhile. SQLite's busy handler skips some waits."""
    started = time.monotonic()
    while True:
        try:
            return attempt()
        except sqlite3.OperationalError as error:
            if not is_busy(error):
                raise
        if (waited := time.monotonic() - started) >= timeout:
            fx.fail(StateLocked(path=path, waited=waited))
        time.sleep(pause())


def connect(
    fx: Raise[ConnectFailure], path: Path, durability: Durability, timeout: float, *, create: bool
) -> tuple[SqliteDatabase, SqliteDatabase]:
    """Opens a writing and a reading connection, and may create the file. Raises one of `FAULTS`."""

    def attempt() -> tuple[SqliteDatabase, SqliteDatabase]:
        with ExitStack() as opened:
            ready = False
            if create and not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
            else:
                probe, ready = _probe(fx, path)
                probe.close()
            writer = opened.enter_context(closing(SqliteDatabase(path, "mode=rwc")))
            writer.prepare_to_write(durability)
            if not ready:
                writer.create_if_empty()
            reader = opened.enter_context(closing(SqliteDatabase(path, "mode=rw")))
            reader.prepare_to_read()
            _recognise(fx, path, reader)
            opened.pop_all()
            return writer, reader

    return retry_while_busy(fx, attempt, path, timeout)


def connect_to_read(fx: Raise[ConnectFailure], path: Path, timeout: float) -> SqliteDatabase:
    """Opens a read-only connection to a file that must exist. Raises one of `FAULTS`."""
    db, ready = retry_while_busy(fx, lambda: _probe(fx, path), path, timeout)
    if not ready:
        db.close()
        fx.fail(NotAStateFile(path=path, reason="it is empty"))
    return db


def _probe(fx: Raise[ConnectFailure], path: Path) -> tuple[SqliteDatabase, bool]:
    """Opens a connection that leaves the file unchanged, and also returns whether the file has our schema."""
    # The header is not read here: closing any descriptor of the file would drop this process's locks on it.
    size = path.stat().st_size
    if not path.is_file():
        fx.fail(NotAStateFile(path=path, reason="it is not a regular file"))
    # SQLite takes a file of one byte for an empty database.
    if 0 < size < _SMALLEST_DATABASE:
        fx.fail(NotAStateFile(path=path, reason="it is too short to be a SQLite database"))
    # A writable connection would checkpoint an existing log when it closes. A read-only one would leave
    # behind any -wal and -shm files that it created.
    logged = path.with_name(f"{path.name}-wal").exists()
    try:
        return _probe_with(fx, path, SqliteDatabase(path, "mode=ro" if logged else "mode=rw"))
    except sqlite3.OperationalError as error:
        if logged or not _is_unwritable(error):
            raise
    return _probe_with(fx, path, SqliteDatabase(path, "immutable=1"))


def _probe_with(fx: Raise[ConnectFailure], path: Path, db: SqliteDatabase) -> tuple[SqliteDatabase, bool]:
    try:
        db.prepare_to_read()
        return db, _recognise(fx, path, db)
    except BaseException as error:
        db.close()
        if sqlite_code(error) == sqlite3.SQLITE_NOTADB:
            fx.fail(NotAStateFile(path=path, reason="it is not a SQLite database"))
        raise


def _recognise(fx: Raise[ConnectFailure], path: Path, db: SqliteDatabase) -> bool:
    """Returns true for a state file and false for an empty database, and fails for anything else."""
    application, version, objects = db.identify()
    if (application, version, objects) == (0, 0, 0):
        return False
    if application != APPLICATION_ID:
        fx.fail(NotAStateFile(path=path, reason="it is another program's SQLite database"))
    if version > FORMAT:
        fx.fail(NewerFormat(path=path, found=version, supported=FORMAT))
    if version != FORMAT:
        raise Damage(f"it claims format {version}")
    db.clock()
    return True
