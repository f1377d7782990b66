"""Connect to a state file, changing no file that is not one, and tell SQLite's errors apart."""

import random
import sqlite3
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Final, TypeVar

from memhtml._core.os.files import storage_failure
from memhtml.durable._failures import NewerFormat, NotAStateFile, Refusal, StateCorrupt, StateLocked
from memhtml.durable._json import Damage
from memhtml.durable._model import Durability
from memhtml.durable._sql import APPLICATION_ID, FORMAT, Database
from memhtml.failures import StorageFailure

T = TypeVar("T")

# The sqlite3 module raises UnicodeDecodeError for a damaged name in the schema.
FAULTS: Final = (sqlite3.Error, OSError, Damage, UnicodeDecodeError)
MAX_PAUSE: Final = 0.008
"""The longest that a waiter sleeps between two tries for SQLite's lock, in seconds."""

_SMALLEST_DATABASE = 512


def is_busy(error: BaseException) -> bool:
    """Whether the statement needed a lock that another connection holds."""
    return _code(error) in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_PROTOCOL)


def is_damage(error: BaseException) -> bool:
    """Whether the error is in the file itself, as a missing table or a bad page is."""
    codes = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CONSTRAINT)
    # Text that is not UTF-8 is reported by the module, with no code from SQLite.
    undecodable = isinstance(error, sqlite3.OperationalError) and _code(error) == sqlite3.SQLITE_OK
    return isinstance(error, Damage | UnicodeDecodeError) or undecodable or _code(error) in codes


def is_unwritable(error: BaseException) -> bool:
    """Whether SQLite could not make the side files that it reads through."""
    return _code(error) in (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN)


def is_not_sqlite(error: BaseException) -> bool:
    return _code(error) == sqlite3.SQLITE_NOTADB


def _code(error: BaseException) -> int:
    return (getattr(error, "sqlite_errorcode", None) or 0) & 0xFF


def fault(path: Path, operation: str, error: Exception) -> StorageFailure | StateCorrupt:
    """The failure for one of `FAULTS`."""
    if is_damage(error):
        return StateCorrupt(path=path, reason=str(error))
    if isinstance(error, OSError) and error.filename:
        return storage_failure(operation, error)
    return StorageFailure(operation=operation, reason=f"{error}: {path}")


def pause() -> float:
    return random.uniform(MAX_PAUSE / 8, MAX_PAUSE)


def patiently(attempt: Callable[[], T], path: Path, timeout: float) -> T:
    """Block, and repeat ``attempt`` while the file is busy. SQLite's own busy handler skips some waits."""
    started = time.monotonic()
    while True:
        try:
            return attempt()
        except sqlite3.OperationalError as error:
            if not is_busy(error):
                raise
        if (waited := time.monotonic() - started) >= timeout:
            raise Refusal(StateLocked(path=path, waited=waited))
        time.sleep(pause())


def connect(path: Path, durability: Durability, timeout: float) -> tuple[Database, Database]:
    """A writer and a reader, on a file that is created if need be. Raises `Refusal` or one of `FAULTS`."""

    def attempt() -> tuple[Database, Database]:
        with ExitStack() as opened:
            path.parent.mkdir(parents=True, exist_ok=True)
            ready = False
            if path.exists():
                probe, ready = _look(path)
                probe.close()
            writer = opened.enter_context(closing(Database(path, "mode=rwc")))
            writer.prepare_to_write(durability)
            if not ready:
                writer.create_if_empty()
            reader = opened.enter_context(closing(Database(path, "mode=rw")))
            reader.prepare_to_read()
            _recognise(path, reader)
            opened.pop_all()
            return writer, reader

    return patiently(attempt, path, timeout)


def connect_to_read(path: Path, timeout: float) -> Database:
    """A connection that cannot write, to a file that must exist. Raises as `connect` does."""
    db, ready = patiently(lambda: _look(path), path, timeout)
    if not ready:
        db.close()
        raise Refusal(NotAStateFile(path=path, reason="it is empty"))
    return db


def _look(path: Path) -> tuple[Database, bool]:
    """A connection that leaves the file as it is, and whether the file has been set up."""
    # The header is not read here: closing any descriptor of the file would drop this process's locks on it.
    size = path.stat().st_size
    if not path.is_file():
        raise Refusal(NotAStateFile(path=path, reason="it is not a regular file"))
    # SQLite takes a file of one byte for an empty database.
    if 0 < size < _SMALLEST_DATABASE:
        raise Refusal(NotAStateFile(path=path, reason="it is too short to be a SQLite database"))
    # A writable connection would move a log into the file as it closed; a read-only one would leave behind
    # the side files that it made.
    logged = path.with_name(f"{path.name}-wal").exists()
    try:
        return _look_through(path, Database(path, "mode=ro" if logged else "mode=rw"))
    except sqlite3.OperationalError as error:
        if logged or not is_unwritable(error):
            raise
    return _look_through(path, Database(path, "immutable=1"))


def _look_through(path: Path, db: Database) -> tuple[Database, bool]:
    try:
        db.prepare_to_read()
        return db, _recognise(path, db)
    except BaseException as error:
        db.close()
        if is_not_sqlite(error):
            raise Refusal(NotAStateFile(path=path, reason="it is not a SQLite database")) from None
        raise


def _recognise(path: Path, db: Database) -> bool:
    application, version, objects = db.identify()
    if (application, version, objects) == (0, 0, 0):
        return False
    if application != APPLICATION_ID:
        raise Refusal(NotAStateFile(path=path, reason="it is another program's SQLite database"))
    if version > FORMAT:
        raise Refusal(NewerFormat(path=path, found=version, supported=FORMAT))
    if version != FORMAT:
        raise Damage(f"it claims format {version}")
    db.clock()
    return True
