"""An open state file: its two connections, who may write, and whether it has failed.

Methods raise `Refusal`. Reads, syncs and every wait happen off the event loop. A transaction's own statements
run on it, since handing them to a thread takes several times as long as they do.
"""

import logging
import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import anyio
import anyio.lowlevel

from memhtml._core.os.threads import in_thread
from memhtml.durable._failures import Refusal, StateCorrupt, StateLocked, StateStoreClosed, StateStoreFailed
from memhtml.durable._model import Durability
from memhtml.durable._opening import FAULTS, MAX_PAUSE, connect, fault, is_busy, patiently, pause
from memhtml.durable._sql import Database
from memhtml.durable._values import Cache
from memhtml.durable._waiting import Bell, Turns
from memhtml.effect import uninterruptible
from memhtml.failures import StorageFailure

T = TypeVar("T")

_CHECKPOINT_EVERY = 512
_CHECKPOINT_BYTES = 4 * 2**20
_SMALL_COMMIT = _CHECKPOINT_BYTES // _CHECKPOINT_EVERY
_INLINE_BYTES = 64 * 2**10
# SQLite's lock has no queue. A writer that has been at it this long stands back, so that others get a turn.
_STREAK = 0.5
# A run of commits that never waits lets other tasks run this often.
_SLICE = 0.001


class StateFile:
    """Construct it in a worker thread. Between `begin` and `end`, ``writer`` is in a transaction."""

    def __init__(self, path: Path, durability: Durability, timeout: float) -> None:
        self.path = path
        self.writer, self._reader = connect(path, durability, timeout)
        self.cache = Cache()
        self.seq = self.last_id = 0
        self.closed = False
        self.cause: StorageFailure | StateCorrupt | None = None
        self.timeout = timeout
        self.bells: set[Bell] = set()
        """Rung when the file closes or fails."""
        self._always_syncs = self._syncs = durability == "full"
        self._turns = Turns()
        self._reading = threading.Lock()
        self._disconnected = self._close_at_end = False
        self._data_version: int | None = None
        self._log_may_restart = True
        self._unmoved = 0
        self._streak_began = self._began = self._ended = self._yielded = 0.0
        self._polled = (0.0, 0)

    def check(self) -> None:
        if self.closed:
            raise Refusal(StateStoreClosed())
        if self.cause:
            raise Refusal(StateStoreFailed(cause=self.cause))

    def fail(self, operation: str, error: Exception) -> StorageFailure | StateCorrupt:
        """Refuse all further work because of one of `FAULTS`, and give its failure."""
        cause = fault(self.path, operation, error)
        self.cause = self.cause or cause
        self._wake()
        return cause

    def _wake(self) -> None:
        for bell in list(self.bells):
            bell.ring()

    async def read(self, query: Callable[[Database], T]) -> T:
        """Run ``query`` on one committed state of the file, in a worker thread."""
        self.check()
        try:
            return await in_thread(patiently, lambda: self._read(query), self.path, self.timeout)
        except FAULTS as error:
            raise Refusal(self.fail("durable.read", error)) from None

    def _read(self, query: Callable[[Database], T]) -> T:
        with self._reading:
            if self._disconnected:
                raise Refusal(StateStoreClosed())
            with self._reader.reading():
                return query(self._reader)

    async def recent_seq(self, age: float) -> int:
        """The last seq as of at most ``age`` seconds ago, so that many watchers share one look."""
        at, seq = self._polled
        if (now := time.monotonic()) - at >= age:
            self._polled = now, seq
            seq, _ = await self.read(Database.clock)
            self._polled = now, seq
        return seq

    async def begin(self, *, sync: bool = False) -> None:
        """Take the write lock. Cancellable, and nothing is held if it raises.

        With ``sync`` the transaction survives power loss whatever the file's durability.
        """
        self.check()
        started = time.monotonic()
        if not (self._turns.try_take() or await self._turns.take(lambda: self._time_left(started))):
            raise Refusal(StateLocked(path=self.path, waited=time.monotonic() - started))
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
            while not self._try_to_begin(sync or self._always_syncs):
                if self._time_left(started) <= 0:
                    raise Refusal(StateLocked(path=self.path, waited=time.monotonic() - started))
                await anyio.sleep(pause())
        except BaseException:
            self.end()
            raise

    def _time_left(self, started: float) -> float:
        # A queue of our own commits that is moving is not a lock that is stuck.
        return max(started, self._began) + self.timeout - time.monotonic()

    def _try_to_begin(self, sync: bool) -> bool:
        if self.cause:
            raise Refusal(StateStoreFailed(cause=self.cause))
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
            if is_busy(error):
                self.writer.rollback()
                return False
            raise Refusal(self.fail("durable.commit", error)) from None
        self._began = time.monotonic()
        return True

    async def commit(self, seq: int, size: int, publish: Callable[[], None]) -> None:
        """Store the transaction, which wrote about ``size`` bytes, then ``publish``, even if cancelled."""
        self._unmoved += size
        checkpoint = (seq > self.seq and seq % _CHECKPOINT_EVERY == 0) or self._unmoved > _CHECKPOINT_BYTES
        # If this is torn, by Ctrl-C say, the next transaction reads the clock and the values afresh.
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
            raise Refusal(self.fail("durable.commit", error)) from None
        self._data_version = version

    def _commit_and_sync(self, checkpoint: bool) -> None:
        self.writer.commit()
        self._log_may_restart = checkpoint
        if checkpoint:
            self._unmoved = 0
            try:
                self.writer.checkpoint()
            except sqlite3.Error as error:
                # The commit is in the log, so it stands.
                logging.getLogger("memhtml").warning("could not checkpoint %s: %s", self.path, error)

    def end(self) -> None:
        """Drop whatever was not committed, and give up the write lock."""
        try:
            self.writer.rollback()
        except sqlite3.Error as error:
            self.fail("durable.commit", error)
        finally:
            self._ended = time.monotonic()
            if not self._turns.release() and self._close_at_end:
                self._disconnect()

    async def write(self, statements: Callable[[Database], T]) -> T:
        """A transaction that takes no seq, changes no state and always survives power loss."""
        await self.begin(sync=True)
        try:
            answer = statements(self.writer)
            await self.commit(self.seq, _SMALL_COMMIT, lambda: None)
            return answer
        except FAULTS as error:
            raise Refusal(self.fail("durable.commit", error)) from None
        finally:
            self.end()

    async def close(self, *, wait: bool) -> None:
        """Refuse new work, and disconnect once the accepted commits are over."""
        self.closed = True
        started = time.monotonic()
        with uninterruptible():
            if await self._turns.take(lambda: self._time_left(started) if wait else 0):
                try:
                    await in_thread(self._disconnect)
                finally:
                    self._turns.release()
            else:
                self._close_at_end = True
            self._wake()

    def _disconnect(self) -> None:
        with self._reading:
            self._disconnected = True
            for db in (self._reader, self.writer):
                with suppress(sqlite3.Error):
                    db.close()
