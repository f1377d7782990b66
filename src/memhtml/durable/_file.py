"""Opens a SQLite state file, runs its transactions and classifies its errors.

Reads, syncs and waits for the lock run off the event loop. The statements of a write transaction run on it, because
handing them to a thread takes several times as long as running them.
"""

import logging
import random
import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Final, TypeVar

import anyio
import anyio.lowlevel

from memhtml._core.os.files import storage_failure
from memhtml._core.os.threads import in_thread
from memhtml.durable._failures import (
    FileFailure,
    NewerFormat,
    NotAStateFile,
    OpenFailure,
    StateCorrupt,
    StateLocked,
    StateStoreClosed,
    StateStoreFailed,
)
from memhtml.durable._json import Damage
from memhtml.durable._locks import FairLock, Signal
from memhtml.durable._model import Durability
from memhtml.durable._sql import APPLICATION_ID, FORMAT, Database
from memhtml.durable._values import Cache
from memhtml.effect import Raise, uninterruptible
from memhtml.failures import StorageFailure

T = TypeVar("T")

# The sqlite3 module raises UnicodeDecodeError for a damaged name in the schema.
FAULTS: Final = (sqlite3.Error, OSError, Damage, UnicodeDecodeError)
_MAX_PAUSE: Final = 0.008
"""The longest that a waiter sleeps between two tries for SQLite's lock, in seconds."""

_SMALLEST_DATABASE = 512


def _is_busy(error: BaseException) -> bool:
    """Whether the statement needed a lock that another connection holds."""
    return _code(error) in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_PROTOCOL)


def _is_damage(error: BaseException) -> bool:
    """Whether the error means that the file's content is damaged, such as a missing table or a bad page."""
    codes = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CONSTRAINT)
    # Text that is not UTF-8 is reported by the module, with no code from SQLite.
    undecodable = isinstance(error, sqlite3.OperationalError) and _code(error) == sqlite3.SQLITE_OK
    return isinstance(error, Damage | UnicodeDecodeError) or undecodable or _code(error) in codes


def _is_unwritable(error: BaseException) -> bool:
    """Whether SQLite could not create the ``-wal`` and ``-shm`` files, which even a reader needs."""
    return _code(error) in (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN)


def _code(error: BaseException) -> int:
    return (getattr(error, "sqlite_errorcode", None) or 0) & 0xFF


def fault(path: Path, operation: str, error: Exception) -> StorageFailure | StateCorrupt:
    """Turns one of the exceptions in `FAULTS` into a failure."""
    if _is_damage(error):
        return StateCorrupt(path=path, reason=str(error))
    if isinstance(error, OSError) and error.filename:
        return storage_failure(operation, error)
    return StorageFailure(operation=operation, reason=f"{error}: {path}")


def _pause() -> float:
    return random.uniform(_MAX_PAUSE / 8, _MAX_PAUSE)


def retry_while_busy(fx: Raise[StateLocked], attempt: Callable[[], T], path: Path, timeout: float) -> T:
    """Repeats ``attempt`` while SQLite is busy, and blocks meanwhile. SQLite's busy handler skips some waits."""
    started = time.monotonic()
    while True:
        try:
            return attempt()
        except sqlite3.OperationalError as error:
            if not _is_busy(error):
                raise
        if (waited := time.monotonic() - started) >= timeout:
            fx.fail(StateLocked(path=path, waited=waited))
        time.sleep(_pause())


def _connect(
    fx: Raise[OpenFailure], path: Path, durability: Durability, timeout: float
) -> tuple[Database, Database]:
    """Opens a writing and a reading connection, and creates the file if it is missing. Raises one of `FAULTS`."""

    def attempt() -> tuple[Database, Database]:
        with ExitStack() as opened:
            path.parent.mkdir(parents=True, exist_ok=True)
            ready = False
            if path.exists():
                probe, ready = _probe(fx, path)
                probe.close()
            writer = opened.enter_context(closing(Database(path, "mode=rwc")))
            writer.prepare_to_write(durability)
            if not ready:
                writer.create_if_empty()
            reader = opened.enter_context(closing(Database(path, "mode=rw")))
            reader.prepare_to_read()
            _recognise(fx, path, reader)
            opened.pop_all()
            return writer, reader

    return retry_while_busy(fx, attempt, path, timeout)


def connect_to_read(fx: Raise[OpenFailure], path: Path, timeout: float) -> Database:
    """Opens a read-only connection to a file that must exist. Raises one of `FAULTS`."""
    db, ready = retry_while_busy(fx, lambda: _probe(fx, path), path, timeout)
    if not ready:
        db.close()
        fx.fail(NotAStateFile(path=path, reason="it is empty"))
    return db


def _probe(fx: Raise[OpenFailure], path: Path) -> tuple[Database, bool]:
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
        return _probe_with(fx, path, Database(path, "mode=ro" if logged else "mode=rw"))
    except sqlite3.OperationalError as error:
        if logged or not _is_unwritable(error):
            raise
    return _probe_with(fx, path, Database(path, "immutable=1"))


def _probe_with(fx: Raise[OpenFailure], path: Path, db: Database) -> tuple[Database, bool]:
    try:
        db.prepare_to_read()
        return db, _recognise(fx, path, db)
    except BaseException as error:
        db.close()
        if _code(error) == sqlite3.SQLITE_NOTADB:
            fx.fail(NotAStateFile(path=path, reason="it is not a SQLite database"))
        raise


def _recognise(fx: Raise[OpenFailure], path: Path, db: Database) -> bool:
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


_CHECKPOINT_EVERY = 512
_CHECKPOINT_BYTES = 4 * 2**20
_SMALL_COMMIT = _CHECKPOINT_BYTES // _CHECKPOINT_EVERY
_INLINE_BYTES = 64 * 2**10
# SQLite's lock has no queue, so after this many seconds of commits a writer pauses to let other processes in.
_STREAK = 0.5
# A series of commits that never has to wait yields to the event loop this often, in seconds.
_SLICE = 0.001


class StateFile:
    """An open state file with a writing and a reading connection. Construct it in a worker thread.

    ``writer`` is in a transaction between `begin` and `end`. After an I/O error or corruption, ``cause`` is set and
    all further work is refused.
    """

    def __init__(self, fx: Raise[OpenFailure], path: Path, durability: Durability, timeout: float) -> None:
        self.path = path
        self.writer, self._reader = _connect(fx, path, durability, timeout)
        self.cache = Cache()
        self.seq = self.last_id = 0
        self.closed = False
        self.cause: StorageFailure | StateCorrupt | None = None
        self.timeout = timeout
        self.signals: set[Signal] = set()
        """The watchers to wake when the file closes or fails."""
        self._always_syncs = self._syncs = durability == "full"
        self._write_lock = FairLock()
        self._reading = threading.Lock()
        self._disconnected = self._close_at_end = False
        self._data_version: int | None = None
        self._log_may_restart = True
        self._log_bytes = 0
        self._streak_began = self._began = self._ended = self._yielded = 0.0
        self._polled = (0.0, 0)

    def check(self, fx: Raise[FileFailure]) -> None:
        if self.closed:
            fx.fail(StateStoreClosed())
        if self.cause:
            fx.fail(StateStoreFailed(cause=self.cause))

    def fail(self, operation: str, error: Exception) -> StorageFailure | StateCorrupt:
        """Marks the file as failed because of one of `FAULTS`, and returns the failure for that error."""
        cause = fault(self.path, operation, error)
        self.cause = self.cause or cause
        self._wake()
        return cause

    def _wake(self) -> None:
        for signal in list(self.signals):
            signal.set()

    async def read(self, fx: Raise[FileFailure], query: Callable[[Database], T]) -> T:
        """Runs ``query`` in a read transaction, in a worker thread."""
        self.check(fx)
        try:
            return await in_thread(
                retry_while_busy, fx, lambda: self._read(fx, query), self.path, self.timeout
            )
        except FAULTS as error:
            fx.fail(self.fail("durable.read", error))

    def _read(self, fx: Raise[FileFailure], query: Callable[[Database], T]) -> T:
        with self._reading:
            if self._disconnected:
                fx.fail(StateStoreClosed())
            with self._reader.reading():
                return query(self._reader)

    async def recent_seq(self, fx: Raise[FileFailure], age: float) -> int:
        """The last seq as of at most ``age`` seconds ago. It is cached so that many watchers share one query."""
        at, seq = self._polled
        if (now := time.monotonic()) - at >= age:
            self._polled = now, seq
            seq, _ = await self.read(fx, Database.clock)
            self._polled = now, seq
        return seq

    async def begin(self, fx: Raise[FileFailure], *, sync: bool = False) -> None:
        """Takes the write lock and begins a transaction. It can be cancelled, and holds nothing if it fails.

        With ``sync`` the transaction survives power loss whatever the file's durability.
        """
        self.check(fx)
        started = time.monotonic()
        if not (self._write_lock.try_take() or await self._write_lock.take(lambda: self._time_left(started))):
            fx.fail(StateLocked(path=self.path, waited=time.monotonic() - started))
        try:
            now = time.monotonic()
            if now - self._yielded > _SLICE:
                await anyio.lowlevel.checkpoint()
                self._yielded = time.monotonic()
            else:
                await anyio.lowlevel.checkpoint_if_cancelled()
            if now - self._ended > _MAX_PAUSE:
                self._streak_began = now
            elif now - self._streak_began > _STREAK:
                await anyio.sleep(1.25 * _MAX_PAUSE)
                self._streak_began = time.monotonic()
            while not self._try_to_begin(fx, sync or self._always_syncs):
                if self._time_left(started) <= 0:
                    fx.fail(StateLocked(path=self.path, waited=time.monotonic() - started))
                await anyio.sleep(_pause())
        except BaseException:
            self.end()
            raise

    def _time_left(self, started: float) -> float:
        # The timeout restarts whenever one of this store's commits begins, because its queue is then moving.
        return max(started, self._began) + self.timeout - time.monotonic()

    def _try_to_begin(self, fx: Raise[FileFailure], sync: bool) -> bool:
        if self.cause:
            fx.fail(StateStoreFailed(cause=self.cause))
        try:
            if sync != self._syncs:
                self.writer.sync_commits(sync)
                self._syncs = sync
            self.writer.begin()
            if (version := self.writer.data_version()) != self._data_version:
                self.seq, self.last_id = self.writer.clock()
                self.cache.epoch += 1
                self._data_version, self._log_may_restart = version, True
        except FAULTS as error:
            if _is_busy(error):
                self.writer.rollback()
                return False
            fx.fail(self.fail("durable.commit", error))
        self._began = time.monotonic()
        return True

    async def commit(self, fx: Raise[FileFailure], seq: int, size: int, publish: Callable[[], None]) -> None:
        """Commits the transaction, which wrote about ``size`` bytes, and calls ``publish``, even if cancelled."""
        self._log_bytes += size
        checkpoint = (seq > self.seq and seq % _CHECKPOINT_EVERY == 0) or self._log_bytes > _CHECKPOINT_BYTES
        # If this is interrupted, by Ctrl-C for example, the next transaction must not trust the cached state.
        version, self._data_version = self._data_version, None
        try:
            # At synchronous=NORMAL SQLite syncs only to checkpoint, and to restart the log after that.
            if self._syncs or checkpoint or self._log_may_restart or size > _INLINE_BYTES:
                with uninterruptible():
                    await in_thread(self._commit_and_sync, checkpoint)
                    publish()
            else:
                self.writer.commit()
                publish()
        except FAULTS as error:
            fx.fail(self.fail("durable.commit", error))
        self._data_version = version

    def _commit_and_sync(self, checkpoint: bool) -> None:
        self.writer.commit()
        self._log_may_restart = checkpoint
        if checkpoint:
            self._log_bytes = 0
            try:
                self.writer.checkpoint()
            except sqlite3.Error as error:
                # The commit is already in the write-ahead log, so it has still succeeded.
                logging.getLogger("memhtml").warning("could not checkpoint %s: %s", self.path, error)

    def end(self) -> None:
        """Rolls back whatever was not committed, and releases the write lock."""
        try:
            self.writer.rollback()
        except sqlite3.Error as error:
            self.fail("durable.commit", error)
        finally:
            self._ended = time.monotonic()
            if not self._write_lock.release() and self._close_at_end:
                self._disconnect()

    async def write(self, fx: Raise[FileFailure], statements: Callable[[Database], T]) -> T:
        """Runs ``statements`` in a transaction that takes no seq, changes no value and survives power loss."""
        await self.begin(fx, sync=True)
        try:
            answer = statements(self.writer)
            await self.commit(fx, self.seq, _SMALL_COMMIT, lambda: None)
            return answer
        except FAULTS as error:
            fx.fail(self.fail("durable.commit", error))
        finally:
            self.end()

    async def close(self, *, wait: bool) -> None:
        """Refuses new work, and disconnects once the commits that were already accepted have finished."""
        self.closed = True
        started = time.monotonic()
        with uninterruptible():
            if await self._write_lock.take(lambda: self._time_left(started) if wait else 0):
                try:
                    await in_thread(self._disconnect)
                finally:
                    self._write_lock.release()
            else:
                self._close_at_end = True
            self._wake()

    def _disconnect(self) -> None:
        with self._reading:
            self._disconnected = True
            for db in (self._reader, self.writer):
                with suppress(sqlite3.Error):
                    db.close()
