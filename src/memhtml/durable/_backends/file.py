"""`Storage` in a SQLite file: its transactions, its checkpoints, and what a fork of the process does to it.

Reads, syncs and waits for the lock run off the event loop. The statements of a write transaction run on it, because
handing them to a thread takes several times as long as running them.
"""

import sqlite3
import threading
import time
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import TypeVar

import anyio
import anyio.lowlevel

from memhtml._core.os.flock import KernelLock
from memhtml._core.os.forks import fork_aware
from memhtml._core.os.queue import Queue
from memhtml._core.os.threads import in_thread
from memhtml.durable._backends.sql import Database
from memhtml.durable._backends.sqlite import MAX_PAUSE, connect, is_busy, pause, retry_while_busy
from memhtml.durable._backends.storage import FAULTS, Storage
from memhtml.durable._failures import (
    ConnectFailure,
    CopyUnfinished,
    FileFailure,
    NewerFormat,
    NotAStateFile,
    OpenFailure,
    StateStoreClosed,
    StateStoreFailed,
)
from memhtml.durable._model import Durability
from memhtml.durable._values.strict_json import Damage
from memhtml.effect import Do, Raise, uninterruptible
from memhtml.effect.events import logger, note_lock_wait

T = TypeVar("T")

_CHECKPOINT_EVERY = 512
_CHECKPOINT_BYTES = 4 * 2**20
_SMALL_COMMIT = _CHECKPOINT_BYTES // _CHECKPOINT_EVERY
_INLINE_BYTES = 64 * 2**10
# SQLite's lock has no queue, so after this many seconds of commits a writer pauses to let other processes in.
_STREAK = 0.5
# A series of commits that never has to wait yields to the event loop this often, in seconds.
_SLICE = 0.001
# How long a fork waits for a transaction in another thread, in seconds.
_FORK_WAIT = 5
# The log is emptied only while no one reads from it, so that is tried this often. It then holds a single page.
_ERASE_ATTEMPTS = 5
_EMPTY_LOG_BYTES = 5000


class StateFile(Storage):
    """An open state file with a writing and a reading connection. Construct it in a worker thread.

    It runs one write transaction at a time, so it is its own `Writer`. Both connections are closed before the
    process forks, and each process opens them again when it next needs them.
    """

    def __init__(self, fx: Raise[OpenFailure], path: Path, durability: Durability, timeout: float) -> None:
        super().__init__(path, timeout)
        self.seq = self._last_id = 0
        self.epoch = object()
        self._durability: Durability = durability
        self._always_syncs = durability == "full"
        self._write_lock: Queue[None] = Queue()
        self._reading = threading.Lock()
        # Held for each write transaction, by the thread named. A fork waits for it.
        self._writing, self._writing_thread = threading.Lock(), 0
        self._in_transaction = self._forking = False
        self._held_for_fork: list[threading.Lock] = []
        self._disconnected = self._close_at_end = False
        self._data_version: int | None = None
        self._log_may_restart = True
        self._log_bytes = 0
        self._streak_began = self._began = self._ended = self._yielded = 0.0
        self._connect(fx, create=True)
        with ExitStack() as on_failure:
            on_failure.callback(self._close_connections)
            if source := retry_while_busy(fx, self._reader.unfinished_copy_of, path, timeout):
                fx.fail(CopyUnfinished(path=path, source=source))
            on_failure.pop_all()
        self._erase_old_drafts()
        fork_aware.add(self)

    def _connect(self, fx: Raise[ConnectFailure], *, create: bool) -> None:
        self.db, self._reader = connect(fx, self.path, self._durability, self.timeout, create=create)
        self._connected, self._data_version, self._syncs = True, None, self._always_syncs

    def _erase_old_drafts(self) -> None:
        """Erases what earlier releases kept of delivered memories. If it cannot now, the next opening does."""
        with suppress(*FAULTS):
            if self.db.keeps_delivered_drafts():
                # Release 1.0 left copies in free space. This comes first, since the rows mark the work as not done.
                self.db.vacuum()
                self.db.erase_delivered_drafts()
                self._erase_log()

    def _reconnect(self, fx: Raise[FileFailure]) -> None:
        """Connects again after a fork. The caller holds ``_reading``."""
        if self._disconnected:
            fx.fail(StateStoreClosed())
        with Do[ConnectFailure]() as opening:
            return None if self._connected else self._connect(opening, create=False)
        if isinstance(failure := opening.failure, NotAStateFile | NewerFormat):
            raise Damage(f"it was replaced while it was open: {failure}")
        fx.fail(failure)

    async def read(self, fx: Raise[FileFailure], query: Callable[[Database], T]) -> T:
        self.check(fx)
        try:
            return await in_thread(
                retry_while_busy, fx, lambda: self._read(fx, query), self.path, self.timeout
            )
        except FAULTS as error:
            fx.fail(self.fail("durable.read", error))

    def _read(self, fx: Raise[FileFailure], query: Callable[[Database], T]) -> T:
        with self._reading:
            self._reconnect(fx)
            with self._reader.reading():
                return query(self._reader)

    async def begin(
        self, fx: Raise[FileFailure], conversation: int | None, *, sync: bool = False
    ) -> "StateFile":
        """SQLite has one lock for all conversations. With ``sync`` the commit is synced whatever the durability."""
        self.check(fx)
        started = time.monotonic()
        if (waited := not self._write_lock.try_take()) and not await self._write_lock.take(
            lambda: self._time_left(started)
        ):
            self.give_up_waiting(fx, started)
        try:
            now = time.monotonic()
            if now - self._yielded > _SLICE:
                await anyio.lowlevel.checkpoint()
                self._yielded = time.monotonic()
            else:
                await anyio.lowlevel.checkpoint_if_cancelled()
            if now - self._ended > MAX_PAUSE:
                self._streak_began = now
            elif now - self._streak_began > _STREAK:
                await anyio.sleep(1.25 * MAX_PAUSE)
                self._streak_began = time.monotonic()
            while not self._try_to_begin(fx, sync or self._always_syncs):
                if self._time_left(started) <= 0:
                    self.give_up_waiting(fx, started)
                waited = True
                await (anyio.sleep(pause()) if self._connected else self.read(fx, lambda db: None))
        except BaseException:
            await self.end()
            raise
        if waited:
            note_lock_wait("durable", started, acquired=True)
        return self

    def _time_left(self, started: float) -> float:
        # The timeout restarts whenever one of this store's commits begins, because its queue is then moving.
        return max(started, self._began) + self.timeout - time.monotonic()

    def _try_to_begin(self, fx: Raise[FileFailure], sync: bool) -> bool:
        if self.cause:
            fx.fail(StateStoreFailed(cause=self.cause))
        if self._forking or not self._writing.acquire(blocking=False):
            return False
        self._in_transaction, self._writing_thread = True, threading.get_ident()
        try:
            if not self._connected:
                self._leave_transaction()
                return False
            if sync != self._syncs:
                self.db.sync_commits(sync)
                self._syncs = sync
            self.db.begin()
            if (version := self.db.data_version()) != self._data_version:
                self._clock, self.epoch = self.db.clock(), object()
                self._data_version, self._log_may_restart = version, True
        except FAULTS as error:
            if is_busy(error):
                self._leave_transaction()
                return False
            fx.fail(self.fail("durable.commit", error))
        self.seq, self._last_id = self._clock[0] + 1, self._clock[1]
        self._began = time.monotonic()
        return True

    def _leave_transaction(self) -> None:
        if self._in_transaction:
            self._in_transaction = False
            try:
                if self._connected:
                    self.db.rollback()
            finally:
                self._writing.release()

    def new_id(self) -> int:
        self._last_id += 1
        return self._last_id

    async def commit(self, fx: Raise[FileFailure], size: int, publish: Callable[[], None]) -> None:
        if self._last_id == self._clock[1] or self._last_id != self.db.newest_entry:
            self.db.set_clock(self.seq, self._last_id)
        self._clock = self.seq, self._last_id
        if self.seq % _CHECKPOINT_EVERY == 0:
            self._log_bytes += _CHECKPOINT_BYTES
        await self._commit(fx, size, publish)

    async def _commit(self, fx: Raise[FileFailure], size: int, publish: Callable[[], None]) -> None:
        self._log_bytes += size
        checkpoint = self._log_bytes >= _CHECKPOINT_BYTES
        # If this is interrupted, by Ctrl-C for example, the next transaction must not trust the cached state.
        version, self._data_version = self._data_version, None
        try:
            # At synchronous=NORMAL SQLite syncs only to checkpoint, and to restart the log after that.
            if self._syncs or checkpoint or self._log_may_restart or size > _INLINE_BYTES:
                with uninterruptible():
                    await in_thread(self._commit_and_sync, checkpoint)
                    publish()
            else:
                self.db.commit()
                publish()
        except FAULTS as error:
            fx.fail(self.fail("durable.commit", error))
        self._data_version = version

    def _commit_and_sync(self, checkpoint: bool) -> None:
        self.db.commit()
        self._log_may_restart = checkpoint
        if checkpoint:
            try:
                self._checkpoint()
            except sqlite3.Error as error:
                # The commit is already in the write-ahead log, so it has still succeeded. The next one tries again.
                if not is_busy(error):
                    logger().warning("could not checkpoint %s: %s", self.path, error)

    def _checkpoint(self) -> None:
        # Before 3.51.3, SQLite can corrupt a file if one connection restarts the log while another starts a
        # checkpoint. Holding the write lock rules that out; a connection cannot checkpoint inside its own transaction.
        with self._reading:
            self.db.begin()
            self._reader.checkpoint()
        self._log_bytes = 0

    async def erase_log(self, fx: Raise[FileFailure]) -> None:
        await self.begin(fx, None)
        try:
            with uninterruptible():
                await in_thread(self._erase_log)
        except FAULTS as error:
            fx.fail(self.fail("durable.commit", error))
        finally:
            await self.end()

    def _erase_log(self) -> None:
        log = self.path.with_name(f"{self.path.name}-wal")
        # The lock is let go in between, so another process may commit.
        self._data_version = None
        for _ in range(_ERASE_ATTEMPTS):
            try:
                self.db.rollback()
                self._checkpoint()
                self.db.rollback()
                self.db.restart_log()
            except sqlite3.Error as error:
                self.db.rollback()
                if not is_busy(error):
                    raise
            if log.stat().st_size <= _EMPTY_LOG_BYTES:
                return
            time.sleep(pause())

    async def end(self) -> None:
        try:
            self._leave_transaction()
        except sqlite3.Error as error:
            self.fail("durable.commit", error)
        finally:
            self._ended = time.monotonic()
            if not self._write_lock.release() and self._close_at_end:
                self._disconnect()

    async def write(self, fx: Raise[FileFailure], statements: Callable[[Database], T]) -> T:
        await self.begin(fx, None, sync=True)
        try:
            answer = statements(self.db)
            await self._commit(fx, _SMALL_COMMIT, lambda: None)
            return answer
        except FAULTS as error:
            fx.fail(self.fail("durable.commit", error))
        finally:
            await self.end()

    @asynccontextmanager
    async def delivering(self, fx: Raise[FileFailure]) -> AsyncIterator[None]:
        lock = KernelLock(self.path.with_name(f"{self.path.name}-delivery"))
        try:
            # On one machine the lock only saves work, so a holder that has stopped is not waited for beyond this.
            with suppress(OSError):
                await lock.acquire(self.timeout)
            yield
        finally:
            lock.release(remove=True)

    async def close(self, *, wait: bool) -> None:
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
            self.wake()

    def _disconnect(self) -> None:
        with self._reading:
            self._disconnected = True
            self._close_connections()

    def _close_connections(self) -> None:
        self._connected = False
        for db in (self._reader, self.db):
            with suppress(sqlite3.Error):
                db.close()

    def before_fork(self) -> None:
        """Closes the connections, once other threads have finished with them, and keeps them closed."""
        self._forking = True
        ours = self._in_transaction and self._writing_thread == threading.get_ident()
        for lock in (self._writing, self._reading):
            if ours or not lock.acquire(timeout=_FORK_WAIT):
                return
            self._held_for_fork.append(lock)
        self._close_connections()

    def after_fork(self, *, in_child: bool) -> None:
        self._forking = False
        while self._held_for_fork:
            self._held_for_fork.pop().release()
        if in_child:
            # The threads that held or awaited these are gone.
            self.forget_other_threads()
            self._write_lock, self._reading, self._writing = Queue(), threading.Lock(), threading.Lock()
            self._in_transaction = False
