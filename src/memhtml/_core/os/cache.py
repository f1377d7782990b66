"""Disposable SQLite caches, which live in ``.memhtml/cache`` and can be rebuilt from git. All of it blocks."""

import logging
import os
import sqlite3
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import ClassVar, Final, Generic, TypeVar

from memhtml._core.os.files import create_if_absent, ignored_directory, sync_descriptor, write_atomically
from memhtml._core.os.flock import KernelLock
from memhtml._core.os.forks import no_fork
from memhtml._core.os.links import read_file, unlinked_folder

Reader = TypeVar("Reader")

DIRECTORY: Final = ".memhtml/cache"
READ_ERRORS: Final = (sqlite3.Error, UnicodeDecodeError)
"""What reading a damaged file raises. The sqlite3 module raises the second for a damaged name in the schema."""

_LOCK_SECONDS = 300.0
_PULSE_SECONDS = 0.2
_SILENT_SECONDS = 3.0
# After this wait for one of SQLite's locks, which a stopped process may hold, a new file is built.
_BUSY_SECONDS = 5.0
# Not WAL, which maps a file into memory: if that file were truncated, a long-lived reader would get SIGBUS.
# A late spill keeps the writer from taking the exclusive lock, which blocks readers, before it commits.
_ADVANCE_PRAGMAS = "PRAGMA synchronous = NORMAL; PRAGMA journal_mode = TRUNCATE; PRAGMA cache_spill = 16000;"
# Nobody reads a new file until it is complete and synced, so it needs no journal.
_BUILD_PRAGMAS = "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -32000;"


def connect(uri: str) -> sqlite3.Connection:
    """A connection in autocommit mode that any thread may use."""
    return sqlite3.connect(
        uri, uri=True, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
    )


@contextmanager
def _turn_to_write(path: Path) -> Iterator[None]:
    """Wait for the other writers of a cache, but only while they show signs of life.

    The lock merely saves doing the same work twice. So the file of a holder that has been stopped is deleted,
    and everybody else queues on a new one.
    """
    lock, started, pulse = KernelLock(path), time.monotonic(), _last_pulse(path)
    while not lock.acquire_by_polling(_SILENT_SECONDS):
        before, pulse = pulse, _last_pulse(path)
        if pulse == before or time.monotonic() - started > _LOCK_SECONDS:
            path.unlink(missing_ok=True)
    done = threading.Event()

    def show_life() -> None:
        with suppress(OSError):
            while not done.wait(_PULSE_SECONDS):
                os.utime(lock.fd)

    with ExitStack() as held:
        held.callback(lock.release)
        beating = threading.Thread(target=show_life, name="memhtml cache writer", daemon=True)
        beating.start()
        held.callback(beating.join)
        held.callback(done.set)
        yield


def _last_pulse(path: Path) -> tuple[int, int] | None:
    with suppress(FileNotFoundError):
        found = path.stat()
        return found.st_ino, found.st_mtime_ns
    return None


class CommitCache(ABC, Generic[Reader]):
    """One request for a cache of the commit ``sha``. A subclass says how its tables are filled and read.

    The data is in ``<name>-<token>.db``, and ``<name>.current`` holds the token. A rebuild writes a file with a
    new token, so connections to the old one keep working. Only writers take ``<name>.lock``.
    """

    name: ClassVar[str]
    version: ClassVar[int]
    """Stored as SQLite's ``user_version``. A file of another version is replaced."""
    tables: ClassVar[str]
    indexes: ClassVar[str]

    def __init__(self, root: Path, sha: str) -> None:
        self.root, self.sha = root, sha
        self._pointer = root / DIRECTORY / f"{self.name}.current"

    @abstractmethod
    def require_private(self) -> None:
        """Raise ``OSError`` if the files in `DIRECTORY` may have come from git."""

    @abstractmethod
    def reader(self, db: sqlite3.Connection) -> Reader | None:
        """A reader that takes over ``db``, which is in a read transaction, or ``None`` if it lacks the commit."""

    @abstractmethod
    def advance(self, db: sqlite3.Connection) -> bool:
        """Update the tables from another commit to this one, or return false to have a new file built."""

    @abstractmethod
    def fill(self, db: sqlite3.Connection, token: str) -> None:
        """Write the commit into empty tables. ``token`` tells this database from every other."""

    def connect(self, uri: str) -> sqlite3.Connection:
        """Open a connection. A subclass may register SQL functions on it."""
        return connect(uri)

    def idle_connection(self, token: str) -> sqlite3.Connection | None:
        """A connection to this database that a subclass kept from an earlier request."""
        return None

    def load(self, *, rebuild: bool) -> Reader:
        """A reader of the commit. A file that is missing or damaged is rebuilt, and ``rebuild`` forces that.

        If the store is read-only, the disk is full or the folder cannot be trusted, the cache is built in memory.
        Raises ``sqlite3.Error`` or ``OSError`` if that fails too.
        """
        try:
            self.require_private()
            unlinked_folder(self.root, DIRECTORY)
            with no_fork:
                return (None if rebuild else self._reuse(advance=False)) or self._load_under_lock(rebuild)
        except (OSError, sqlite3.Error) as error:
            warning = "the %s cache cannot be written, so it is not kept: %s"
            logging.getLogger("memhtml").warning(warning, self.name, error)
        token = f"memory {self.sha}"
        with no_fork:
            db = None if rebuild else self.idle_connection(token)
            if db is None:
                self._create(db := self.connect(":memory:"), token)
            return self._read_new(db)

    def load_afresh(self) -> Reader:
        """A reader of a temporary copy that is built from nothing, with which the cache can be compared."""
        with no_fork:
            self._create(db := self.connect(""), f"temporary {self.sha}")
            return self._read_new(db)

    def _load_under_lock(self, rebuild: bool) -> Reader:
        with _turn_to_write(ignored_directory(self.root, "cache") / f"{self.name}.lock"):
            # While this process was stopped, another may have built a file and deleted our unfinished one.
            with suppress(FileNotFoundError):
                return (None if rebuild else self._reuse(advance=True)) or self._build_file()
            return self._reuse(advance=True) or self._build_file()

    def _reuse(self, *, advance: bool) -> Reader | None:
        """A reader of the current file, or ``None`` if the file cannot be used for any reason."""
        with suppress(OSError, *READ_ERRORS), ExitStack() as unused:
            token = read_file(self._pointer.parent, self._pointer.name, 64).decode()
            if not token.isalnum():
                return None
            db = self.idle_connection(token) or self.connect(f"{self._file(token).as_uri()}?mode=rw")
            unused.callback(db.close)
            db.execute("BEGIN")
            if db.execute("PRAGMA user_version").fetchone()[0] != self.version:
                return None
            reader = self.reader(db)
            if reader is None and advance:
                db.rollback()
                db.executescript(f"{_ADVANCE_PRAGMAS} BEGIN IMMEDIATE")
                if self.advance(db):
                    db.commit()
                    reader = self._read_new(db)
            if reader is not None:
                unused.pop_all()
            return reader
        return None

    def _build_file(self) -> Reader:
        token = os.urandom(8).hex()
        file = self._file(token)
        try:
            create_if_absent(file)
            with closing(self.connect(file.as_uri())) as db:
                db.executescript(_BUILD_PRAGMAS)
                self._create(db, token)
            with file.open("rb") as built:
                sync_descriptor(built.fileno())
            write_atomically(self._pointer, token.encode(), sync=False)
        except BaseException:
            file.unlink(missing_ok=True)
            raise
        for old in file.parent.glob(f"{self.name}-*"):
            if not old.name.startswith(file.name):
                old.unlink(missing_ok=True)
        return self._read_new(self.connect(f"{file.as_uri()}?mode=rw"))

    def _create(self, db: sqlite3.Connection, token: str) -> None:
        db.executescript(f"{self.tables} PRAGMA user_version = {self.version}; BEGIN")
        self.fill(db, token)
        db.commit()
        db.executescript(self.indexes)

    def _read_new(self, db: sqlite3.Connection) -> Reader:
        db.execute("BEGIN")
        reader = self.reader(db)
        if reader is None:
            raise sqlite3.DatabaseError("the commit that was just written is missing")
        return reader

    def _file(self, token: str) -> Path:
        return self._pointer.with_name(f"{self.name}-{token}.db")
