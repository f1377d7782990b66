"""Disposable SQLite caches, which live in ``.memhtml/cache`` and can be rebuilt from git. All of it blocks."""

import os
import sqlite3
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import ClassVar, Final, Generic, TypeVar

from memhtml._core.os.files import create_if_absent, ignored_directory, sync_descriptor, write_atomically
from memhtml._core.os.flock import KernelLock
from memhtml._core.os.forks import no_fork
from memhtml._core.os.links import read_file, unlinked_folder
from memhtml.effect.events import logger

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
# Nobody reads a new file until it is complete and synced, so it needs no journal unless it is to be taken up.
_BUILD_PRAGMAS = "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;"
# Until a build that appends proves to be long, it is quicker to write its pages out than to find memory for them.
_SMALL_PAGE_CACHE = "PRAGMA cache_size = -2000;"
_PAGE_CACHE = "PRAGMA cache_size = -32000;"
_KEEPING_PRAGMAS = "PRAGMA journal_mode = TRUNCATE; PRAGMA synchronous = FULL;"
_ITEMS_PER_SAVE = 20_000
_ROWS_PER_INSERT = 50


def connect(uri: str) -> sqlite3.Connection:
    """A connection in autocommit mode that any thread may use."""
    return sqlite3.connect(
        uri, uri=True, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
    )


def insert_rows(
    db: sqlite3.Connection, table: str, values: str, rows: Sequence[Sequence[object]], *, if_new: bool = False
) -> None:
    """Insert each row as ``values``, which has its parameters. A repeated key fails, or with ``if_new`` is left out.

    Many go in one statement, since to run a statement costs more than to store a short row.
    """
    # By default a statement that fails is undone. That needs a savepoint, at which FTS5 writes out all that it holds.
    insert = f"INSERT OR {'IGNORE' if if_new else 'FAIL'} INTO {table} VALUES ({values})"
    if whole := len(rows) - len(rows) % _ROWS_PER_INSERT:
        groups = (rows[start : start + _ROWS_PER_INSERT] for start in range(0, whole, _ROWS_PER_INSERT))
        more = f", ({values})" * (_ROWS_PER_INSERT - 1)
        db.executemany(insert + more, (list(chain.from_iterable(group)) for group in groups))
    db.executemany(insert, rows[whole:])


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


def discard(root: Path, name: str) -> None:
    """Have the next request for this cache build it anew."""
    with suppress(OSError):
        (unlinked_folder(root, DIRECTORY) / f"{name}.current").unlink()


class Build:
    """The filling of one database, which a later process takes up if this one is stopped.

    ``token`` tells the database from every other. In a build that was taken up, the tables hold the commit ``since``
    as far as the position ``after``.
    """

    def __init__(self, token: str, save: Callable[[bytes], None] | None = None) -> None:
        self.token, self._save, self._unsaved = token, save, 0
        self.since: str | None = None
        self.after = b""

    def reach(self, position: bytes, items: int, before_saving: Callable[[], object] = bool) -> None:
        """Note that ``items`` more have been added, up to ``position``. Now and then the tables are saved so."""
        self.after, self._unsaved = position, self._unsaved + items
        if self._save and self._unsaved >= _ITEMS_PER_SAVE:
            before_saving()
            self._save(position)
            self._unsaved = 0

    def end(self) -> None:
        """Drop ``save``, which refers back to this. The cycle would keep the cache's descriptors until a collection."""
        self._save = None


class CommitCache(ABC, Generic[Reader]):
    """One request for a cache of the commit ``sha``. A subclass says how its tables are filled and read.

    The data is in ``<name>-<token>.db``, and ``<name>.current`` holds the token. A rebuild writes a file with a
    new token, so connections to the old one keep working. Only writers take ``<name>.lock``. While a long
    build is unfinished, ``<name>.unfinished`` holds its token.
    """

    name: ClassVar[str]
    version: ClassVar[int]
    """Stored as SQLite's ``user_version``. A file of another version is replaced."""
    tables: ClassVar[str]
    indexes: ClassVar[str]
    """The statements that end a build, with a semicolon after each and in none."""
    appends: ClassVar[bool] = False
    """Whether `fill` adds most rows in the order of their keys."""

    def __init__(self, root: Path, sha: str) -> None:
        self.root, self.sha = root, sha
        self._pointer = root / DIRECTORY / f"{self.name}.current"
        self._unfinished = self._pointer.with_suffix(".unfinished")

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
    def fill(self, db: sqlite3.Connection, build: Build) -> None:
        """Write the commit into the tables. They are empty, unless an earlier call used `Build.reach`."""

    def page_size(self) -> int:
        """The size of the pages of a new file."""
        return 4096

    def connect(self, uri: str) -> sqlite3.Connection:
        """Open a connection. A subclass may register SQL functions on it."""
        return connect(uri)

    def idle_connection(self, token: str) -> sqlite3.Connection | None:
        """A connection to this database that a subclass kept from an earlier request."""
        return None

    def load(self, *, rebuild: bool, is_new: bool = False) -> Reader:
        """A reader of the commit. A file that is missing or damaged is rebuilt, and ``rebuild`` forces that.

        ``is_new`` says that the commit was just made, so it is not sought before the lock is taken.
        If the store is read-only, the disk is full or the folder cannot be trusted, the cache is a temporary one.
        Raises ``sqlite3.Error`` or ``OSError`` if that fails too.
        """
        try:
            self.require_private()
            unlinked_folder(self.root, DIRECTORY)
            with no_fork:
                held = None if rebuild or is_new else self._reuse(advance=False)
                return held or self._load_under_lock(rebuild)
        except (OSError, sqlite3.Error) as error:
            warning = "the %s cache cannot be written, so it is not kept: %s"
            logger().warning(warning, self.name, error)
        token = f"memory {self.sha}"
        with no_fork:
            db = None if rebuild else self.idle_connection(token)
            # SQLite moves a database with no name to a temporary file once it is large, if there is room for that.
            with suppress(sqlite3.OperationalError):
                db = db or self._temporary("", token)
            return self._read_new(db or self._temporary(":memory:", token))

    def load_afresh(self) -> Reader:
        """A reader of a temporary copy that is built from nothing, with which the cache can be compared."""
        with no_fork:
            return self._read_new(self._temporary("", f"temporary {self.sha}"))

    def _temporary(self, uri: str, token: str) -> sqlite3.Connection:
        with ExitStack() as on_error:
            db = on_error.enter_context(closing(self.connect(uri)))
            self._create_tables(db)
            self._complete(db, Build(token))
            on_error.pop_all()
        return db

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
        file = self._file(token := self._take_up() or self._begin())
        try:
            with file.open("rb") as built:
                sync_descriptor(built.fileno())
            write_atomically(self._pointer, token.encode(), sync=False)
        except BaseException:
            file.unlink(missing_ok=True)
            raise
        for old in (self._unfinished, *file.parent.glob(f"{self.name}-*")):
            if not old.name.startswith(file.name):
                old.unlink(missing_ok=True)
        return self._read_new(self.connect(f"{file.as_uri()}?mode=rw"))

    def _begin(self) -> str:
        token = os.urandom(8).hex()
        create_if_absent(self._file(token))
        with self._building(token) as (db, build):
            self._create_tables(db, _BUILD_PRAGMAS + (_SMALL_PAGE_CACHE if self.appends else ""))
            self._complete(db, build)
        return token

    def _take_up(self) -> str | None:
        """Finish a build that was stopped, and give its token, unless its file is in use or unusable."""
        with suppress(OSError, *READ_ERRORS):
            token = read_file(self._unfinished.parent, self._unfinished.name, 64).decode()
            if not token.isalnum():
                return None
            with self._building(token) as (db, build):
                db.executescript(f"{_PAGE_CACHE} {_KEEPING_PRAGMAS} BEGIN EXCLUSIVE")
                match db.execute("SELECT * FROM pragma_user_version, unfinished").fetchone():
                    case (self.version, str(since), bytes(after)):
                        build.since, build.after = since, after
                        self._complete(db, build)
                        return token
        return None

    @contextmanager
    def _building(self, token: str) -> Iterator[tuple[sqlite3.Connection, Build]]:
        """A connection to a file that nobody reads yet. If the block fails, the file stays only if it was saved."""
        file = self._file(token)

        def save(position: bytes) -> None:
            db.commit()
            # From the first save on there is a journal. The commit below also syncs what was written without one.
            db.executescript(f"{_PAGE_CACHE} {_KEEPING_PRAGMAS} BEGIN")
            db.execute("CREATE TABLE IF NOT EXISTS unfinished (sha, after)")
            db.execute("REPLACE INTO unfinished (rowid, sha, after) VALUES (1, ?, ?)", (self.sha, position))
            db.commit()
            db.execute("BEGIN")
            build.since = self.sha
            write_atomically(self._unfinished, token.encode(), sync=False)

        build = Build(token, save)
        with closing(self.connect(f"{file.as_uri()}?mode=rw")) as db:
            try:
                # The lock is kept between saves, so that nobody takes up the build of a process that is only slow.
                db.executescript("PRAGMA busy_timeout = 0; PRAGMA locking_mode = EXCLUSIVE")
                yield db, build
            except BaseException as error:
                if isinstance(error, sqlite3.Error) and not file.exists():
                    raise FileNotFoundError(f"{file.name} was deleted while it was built") from error
                is_in_use = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY
                if not is_in_use and (not build.since or isinstance(error, (OSError, *READ_ERRORS))):
                    file.unlink(missing_ok=True)
                raise
            finally:
                build.end()

    def _create_tables(self, db: sqlite3.Connection, pragmas: str = "") -> None:
        db.executescript(
            f"PRAGMA page_size = {self.page_size():d}; {_PAGE_CACHE} {pragmas} BEGIN; {self.tables}"
            f"PRAGMA user_version = {self.version};"
        )

    def _complete(self, db: sqlite3.Connection, build: Build) -> None:
        self.fill(db, build)
        for statement in (*self.indexes.split(";"), "DROP TABLE IF EXISTS unfinished"):
            db.execute(statement)
        db.commit()

    def _read_new(self, db: sqlite3.Connection) -> Reader:
        db.execute("BEGIN")
        reader = self.reader(db)
        if reader is None:
            raise sqlite3.DatabaseError("the commit that was just written is missing")
        return reader

    def _file(self, token: str) -> Path:
        return self._pointer.with_name(f"{self.name}-{token}.db")
