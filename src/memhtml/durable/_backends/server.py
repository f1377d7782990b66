"""`Storage` in PostgreSQL: its pool, its locks, and what happens when a connection is lost. It needs psycopg.

A commit for one conversation shares the lock on everything, and holds that conversation's lock alone. Any other
commit holds the lock on everything alone. Tasks of this process queue for each lock first, so a waiter costs no thread
and no connection. Waits, reads and commits run in worker threads.
"""

from __future__ import annotations

import os
import secrets
import threading
import time
import weakref
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack, asynccontextmanager, closing, contextmanager, suppress
from typing import Final, TypeVar

import psycopg
from psycopg_pool import ConnectionPool

from memhtml._core.os.forks import fork_aware, not_inherited
from memhtml._core.os.queue import Queue, Signal
from memhtml._core.os.threads import in_abandonable_thread, in_thread, stop_if_abandoned
from memhtml.durable._backends.postgres import (
    Connection,
    ConnectionLost,
    Location,
    LockTimedOut,
    PostgresDatabase,
)
from memhtml.durable._backends.sql import Database
from memhtml.durable._backends.storage import FAULTS, Storage, Unavailable, fault
from memhtml.durable._failures import CopyUnfinished, FileFailure, NotAStateFile, OpenFailure
from memhtml.durable._model import NO_LIMIT
from memhtml.effect import Raise, uninterruptible
from memhtml.effect.events import note, note_lock_wait

T = TypeVar("T")

# All in seconds. Whatever ``wait`` is, a connection and the outcome of a commit are waited for at least this long.
_CONNECT_WAIT: Final = 2
_OUTCOME_WAIT: Final = 30
# The server gets this much longer than ``wait`` to answer, so that it can say that a wait for a lock ran out.
_GRACE: Final = 1
_RETRY_PAUSE: Final = 0.05
# The server does not say whether a lock was free, so anything slower than this is logged as a wait.
_NOTABLE_WAIT: Final = 0.02
# A delivery may wait a minute for the memory store's lock while its own connection is idle.
_DELIVERY_IDLE: Final = 120
_MOST_EPOCHS: Final = 4096
_DELIVERY: Final = "delivery"
# Kept so that a forked child never runs their finalizers, which wait for threads that it does not have.
_inherited_pools: list[object] = []


class StateServer(Storage):
    """A schema on a server, through a pool of connections. Construct it in a worker thread."""

    def __init__(
        self, fx: Raise[OpenFailure], url: str, schema: str, timeout: float, idle: float, connections: int
    ) -> None:
        wait = max(timeout, _CONNECT_WAIT)
        self.location = Location(fx, url, schema, wait=wait, writes=True)
        self.idle, self._size = idle, connections
        super().__init__(self.location.path, timeout)
        with _connected(fx, self.location, "durable.open", wait) as db:
            db.begin(max(timeout, _OUTCOME_WAIT), idle)
            self._life = db.life()
            db.prepare(fx)
            if source := db.unfinished_copy_of():
                fx.fail(CopyUnfinished(path=self.path, source=source))
            db.commit()
        fork_aware.add(self)

    @staticmethod
    def inspect(fx: Raise[OpenFailure], url: str, schema: str, query: Callable[[Database], T]) -> T:
        """Runs ``query`` on a connection of its own, in a schema that must exist. It blocks."""
        location = Location(fx, url, schema, wait=_OUTCOME_WAIT, writes=False)
        with _connected(fx, location, "durable.read", _OUTCOME_WAIT) as db:
            db.begin_reading()
            if not db.recognise(fx):
                fx.fail(NotAStateFile(path=location.path, reason="the schema is empty or does not exist"))
            return query(db)

    def forget_other_threads(self) -> None:
        super().forget_other_threads()
        self._guard = threading.Lock()
        self._pool: ConnectionPool[Connection] | None = None
        # Reads have places of their own, since a commit's function may await one while other commits wait for it.
        self._reads: Queue[None] = Queue(self._size)
        self._commits: Queue[None] = Queue(self._size)
        self._queues: weakref.WeakValueDictionary[object, Queue[None]] = weakref.WeakValueDictionary()
        self._accepted = 0
        self._when_idle: list[Signal] = []
        self.epochs: dict[int | None, tuple[object, object]] = {}
        """For each lock, the stamp that the server had when we last held it, and the epoch of that time."""
        self.idle_writers: list[int] = []

    def before_fork(self) -> None:
        """The parent keeps its connections, since their sockets are `not_inherited`."""

    def after_fork(self, *, in_child: bool) -> None:
        if in_child:
            _inherited_pools.append(self._pool)
            self.forget_other_threads()

    # Connections

    def _open_pool(self) -> ConnectionPool[Connection]:
        with self._guard:
            # The pool soon gives up reconnecting, so each call tries at once and not after a growing pause.
            self._pool = self._pool or ConnectionPool(
                connection_class=Connection,
                kwargs=self.location.options(),
                min_size=1,
                max_size=2 * self._size + 1,
                configure=not_inherited.add,
                reconnect_timeout=2 * _RETRY_PAUSE,
                num_workers=2,
                name="memhtml",
                open=True,
            )
            return self._pool

    def connected(self, work: Callable[[PostgresDatabase], T], wait: float) -> tuple[PostgresDatabase, T]:
        """Runs ``work``, again on another connection whenever one is lost. `give_back` the connection afterwards."""
        deadline = time.monotonic() + max(wait, _CONNECT_WAIT)
        while True:
            try:
                db = self._borrow(deadline)
                db.patience = max(deadline - time.monotonic(), 0) + _GRACE
                try:
                    return db, work(db)
                except BaseException:
                    self.give_back(db)
                    raise
            except ConnectionLost:
                if time.monotonic() >= deadline:
                    raise
            note("retry", "the connection to PostgreSQL was lost; trying again", tag="connection-lost")
            stop_if_abandoned()
            time.sleep(_RETRY_PAUSE / 10)

    def note_life(self, db: PostgresDatabase) -> object:
        """Returns the `Database.life` of a transaction's server, and starts a new generation if it is another."""
        life = db.life()
        with self._guard:
            if life != self._life:
                self._life, self.generation = life, self.generation + 1
        return life

    def _borrow(self, deadline: float) -> PostgresDatabase:
        try:
            return PostgresDatabase(self._open_pool().getconn(timeout=5 * _RETRY_PAUSE), self.location)
        except psycopg.Error:
            if time.monotonic() >= deadline:
                # The pool does not say why it has no connection.
                self.location.connect().connection.close()
            raise ConnectionLost("no connection could be made in time", "Try again.") from None

    def give_back(self, db: PostgresDatabase) -> None:
        db.rollback()
        with suppress(ValueError):  # it came from the pool of the process that we were forked from
            self._open_pool().putconn(db.connection)

    # Queues

    async def _queue(self, fx: Raise[FileFailure], leaving: ExitStack, *locks: Queue[None]) -> None:
        """Takes each of this process's ``locks``, to be released by ``leaving``."""
        self.check(fx)
        with self._guard:
            self._accepted += 1
        leaving.callback(self._leave, os.getpid())
        started = time.monotonic()
        for lock in locks:
            # The timeout restarts whenever the lock changes hands, because its queue is then moving.
            def time_left(lock: Queue[None] = lock) -> float:
                return max(started, lock.moved_at) + self.timeout - time.monotonic()

            if not await lock.take(time_left):
                self.give_up_waiting(fx, started)
            leaving.callback(lock.release)

    def _leave(self, process: int) -> None:
        with self._guard:
            if process == os.getpid():
                self._accepted -= 1
            if self._accepted or not self.closed:
                return
            waiting, pool = self._when_idle, self._pool
        for signal in waiting:
            signal.set()
        if pool and not waiting:
            pool.close(timeout=0)

    async def _hold(
        self, fx: Raise[FileFailure], name: object, lock: Callable[[PostgresDatabase], T], idle: float
    ) -> tuple[ExitStack, PostgresDatabase, T]:
        """Begins a transaction and calls ``lock`` in it. Closing the stack, which may block, ends it."""
        with self._guard:
            queue = self._queues.setdefault(name, Queue())
        held, started = ExitStack(), time.monotonic()
        # If the caller is cancelled, the thread goes on waiting. Whichever of the two is last lets go of everything.
        parties = ["caller", "thread"]

        def attempt(db: PostgresDatabase) -> T:
            db.begin(self.timeout, idle)
            return lock(db)

        def wait() -> tuple[PostgresDatabase, T] | None:
            if not _claim(turn, "thread"):
                return None
            try:
                db, answer = self.connected(attempt, self.timeout)
                held.callback(self.give_back, db)
                return db, answer
            finally:
                if parties.pop() == "caller":
                    held.close()

        turn: dict[str, str] = {}
        try:
            queues = [queue] if name == _DELIVERY else [queue, self._commits]
            await self._queue(fx, held, *queues)
            locked = await in_abandonable_thread(wait)
            assert locked
            if time.monotonic() - started > _NOTABLE_WAIT:
                note_lock_wait("durable", started, acquired=True)
            return held, *locked
        except BaseException as error:
            if _claim(turn, "caller") or parties.pop() == "caller":
                held.close()
            if isinstance(error, LockTimedOut):
                self.give_up_waiting(fx, started)
            if isinstance(error, FAULTS):
                fx.fail(self.fail("durable.commit", error))
            raise

    # Storage

    async def read(self, fx: Raise[FileFailure], query: Callable[[Database], T]) -> T:
        def attempt(db: PostgresDatabase) -> T:
            db.begin_reading()
            try:
                return query(db)
            finally:
                # Also when the query finds nothing and fails, since the caller may have asked for a stale id.
                if not db.connection.closed:
                    self.note_life(db)

        return await self._briefly(fx, "durable.read", attempt)

    async def write(self, fx: Raise[FileFailure], statements: Callable[[Database], T]) -> T:
        def attempt(db: PostgresDatabase) -> T:
            db.begin(self.timeout, self.idle)
            answer = statements(db)
            db.commit()
            return answer

        return await self._briefly(fx, "durable.commit", attempt)

    async def _briefly(
        self, fx: Raise[FileFailure], operation: str, work: Callable[[PostgresDatabase], T]
    ) -> T:
        def run() -> T:
            db, answer = self.connected(work, self.timeout)
            self.give_back(db)
            return answer

        with ExitStack() as leaving:
            await self._queue(fx, leaving, self._reads)
            try:
                return await in_abandonable_thread(run)
            except FAULTS as error:
                fx.fail(self.fail(operation, error))

    async def begin(self, fx: Raise[FileFailure], conversation: int | None) -> _Transaction:
        made = _Transaction(self, conversation)
        made.held, made.db, _ = await self._hold(fx, conversation, made.lock, self.idle)
        return made

    async def erase_log(self, fx: Raise[FileFailure]) -> None:
        """The server reuses its log and its dead rows in its own time."""

    @asynccontextmanager
    async def delivering(self, fx: Raise[FileFailure]) -> AsyncIterator[None]:
        key, idle = self.location.lock_for(_DELIVERY), max(self.idle, _DELIVERY_IDLE)
        held, _, _ = await self._hold(fx, _DELIVERY, lambda db: db.lock(key), idle)
        try:
            yield
        finally:
            with uninterruptible():
                await in_thread(held.close)

    async def close(self, *, wait: bool) -> None:
        with uninterruptible():
            signal = Signal()
            with self._guard:
                self.closed = True
                self._when_idle = [*self._when_idle, signal]
            if self._accepted and wait:
                await signal.wait(self.timeout)
            with self._guard:
                self._when_idle = [other for other in self._when_idle if other is not signal]
            # Otherwise the last call to finish closes the pool.
            if self._pool and not self._accepted:
                await in_thread(self._pool.close)
            self.wake()


def _claim(turn: dict[str, str], party: str) -> bool:
    """Whether ``party`` was the first to ask."""
    return turn.setdefault("first", party) == party


class _Transaction:
    """The `Writer` of one commit. ``_writer`` names it to the server, as a lock that it holds and in its receipt."""

    held: ExitStack
    db: PostgresDatabase

    def __init__(self, server: StateServer, conversation: int | None) -> None:
        self._server = server
        # An id that the database cannot hold names no conversation, as 0 does.
        self._conversation = conversation if conversation is None or 0 < conversation <= NO_LIMIT else 0
        self._writer = 0
        self._ids: list[int] = []
        self._last_id = self._drawn = 0
        self._committed = False
        self._stamp: tuple[object, ...] = ()

    def lock(self, db: PostgresDatabase) -> None:
        """Takes the lock, and finds out whether what is cached is still current."""
        server = self._server
        with suppress(IndexError):
            self._writer = self._writer or server.idle_writers.pop()
        self._writer = self._writer or secrets.randbits(63)
        if self._conversation is None:
            last_seq, self._last_id = db.lock_all(self._writer)
            self.seq, self._stamp = last_seq + 1, (last_seq,)
        else:
            self.seq, self._ids, self._stamp = db.lock_conversation(self._writer, self._conversation)
        # A pooler can hide a failover, after which the same numbers may stand for other commits.
        self._stamp = server.note_life(db), *self._stamp
        stamp, epoch = server.epochs.get(self._conversation, (None, None))
        self.epoch = epoch if stamp == self._stamp else object()
        if len(server.epochs) > _MOST_EPOCHS:
            server.epochs = {}
        server.epochs[self._conversation] = self._stamp, self.epoch

    def new_id(self) -> int:
        if self._conversation is None:
            # No one else can draw an id now, so the sequence is moved only if this commits, and none is skipped.
            self._last_id += 1
            return self._last_id
        self._drawn += 1
        self._ids = self._ids or self.db.next_ids(self._drawn)
        return self._ids.pop(0)

    async def commit(self, fx: Raise[FileFailure], size: int, publish: Callable[[], None]) -> None:
        with uninterruptible():
            await in_thread(self._commit)
            self._committed = True
            publish()
            self._server.epochs[self._conversation] = (*self._stamp[:-1], self.seq), self.epoch

    def _commit(self) -> None:
        token = secrets.randbits(63)
        self.db.note_commit(self._conversation, self.seq, self._last_id)
        self.db.leave_receipt(self._writer, token)
        try:
            self.db.commit()
        except ConnectionLost as lost:
            if not self._landed(token):
                advice = "Commit again. A commit's function must not take longer than `idle_timeout`."
                raise Unavailable(
                    f"the connection was lost, and nothing was stored ({lost})", advice
                ) from None

    def _landed(self, token: int) -> bool:
        """Asks the server, over another connection, whether the commit was stored before the first one was lost."""
        server, wait = self._server, max(self._server.timeout, _OUTCOME_WAIT)

        def ask(db: PostgresDatabase) -> bool:
            db.begin(1, server.idle)
            try:
                return db.has_receipt(self._writer, token)
            except LockTimedOut as busy:
                raise ConnectionLost(str(busy)) from None

        try:
            db, landed = server.connected(ask, wait)
        except Unavailable as error:
            # The old transaction may still hold the writer's lock.
            self._writer = 0
            reason = f"the connection was lost at COMMIT, so the commit may or may not be stored ({error})"
            raise Unavailable(
                reason, "Once the server is back, read the state before you repeat the commit."
            ) from None
        server.give_back(db)
        return landed

    async def end(self) -> None:
        if self._committed:
            self.held.close()  # with nothing to roll back, this does not block
        else:
            with uninterruptible():
                await in_thread(self.held.close)
        if self._writer:
            self._server.idle_writers.append(self._writer)


@contextmanager
def _connected(
    fx: Raise[OpenFailure], location: Location, operation: str, wait: float
) -> Iterator[PostgresDatabase]:
    """A connection outside the pool, which fails at once and with the cause, such as a wrong password."""
    try:
        db = location.connect()
        db.patience = wait + _GRACE
        with closing(db.connection):
            yield db
    except FAULTS as error:
        fx.fail(fault(location.path, operation, error))
