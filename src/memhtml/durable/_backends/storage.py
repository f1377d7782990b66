"""What the rules of durable state need of a database. `file` gives it for SQLite, and `server` for PostgreSQL."""

from __future__ import annotations

import sqlite3
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Final, NoReturn, Protocol, TypeVar

from memhtml._core.os.files import storage_failure
from memhtml._core.os.queue import Signal
from memhtml.durable._backends.revisions import Cache
from memhtml.durable._backends.sql import Database
from memhtml.durable._failures import (
    FileFailure,
    StateCorrupt,
    StateLocked,
    StateStoreClosed,
    StateStoreFailed,
)
from memhtml.durable._values.strict_json import Damage
from memhtml.effect import Raise
from memhtml.effect.events import note_lock_wait
from memhtml.failures import StorageFailure

T = TypeVar("T")

DEFAULT_SCHEMA: Final = "memhtml"

# The sqlite3 module raises UnicodeDecodeError for a damaged name in the schema.
FAULTS: Final = (sqlite3.Error, OSError, Damage, UnicodeDecodeError)
"""What a `Database` may raise."""


class Unavailable(OSError):
    """The database cannot do this now, and has come to no harm. The store is not failed by it."""

    def __init__(self, reason: str, advice: str = "") -> None:
        super().__init__(reason)
        self.advice = advice


def sqlite_code(error: BaseException) -> int:
    return (getattr(error, "sqlite_errorcode", None) or 0) & 0xFF


def fault(path: Path, operation: str, error: Exception) -> StorageFailure | StateCorrupt:
    """Turns one of the exceptions in `FAULTS` into a failure."""
    damaged = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CONSTRAINT)
    # Text that is not UTF-8 is reported by the module, with no code from SQLite.
    undecodable = isinstance(error, sqlite3.OperationalError) and sqlite_code(error) == sqlite3.SQLITE_OK
    if isinstance(error, Damage | UnicodeDecodeError) or undecodable or sqlite_code(error) in damaged:
        return StateCorrupt(path=path, reason=str(error))
    if isinstance(error, OSError) and error.filename:
        return storage_failure(operation, error)
    advice = error.advice if isinstance(error, Unavailable) else ""
    return StorageFailure(operation=operation, reason=f"{error}: {path}", advice=advice)


class Writer(Protocol):
    """A write transaction that holds its lock. Always `end` it."""

    @property
    def db(self) -> Database: ...

    @property
    def seq(self) -> int:
        """The seq that it gets if it is committed."""

    @property
    def epoch(self) -> object:
        """The same object as in an earlier transaction only if no one else has since changed what the lock covers."""

    def new_id(self) -> int: ...

    async def commit(self, fx: Raise[FileFailure], size: int, publish: Callable[[], None]) -> None:
        """Commits what was written, about ``size`` bytes, and then calls ``publish``, even if cancelled."""

    async def end(self) -> None:
        """Rolls back whatever was not committed, and releases the lock."""


class Storage(ABC):
    """An open database. After an I/O error or corruption, ``cause`` is set and all further work is refused."""

    def __init__(self, path: Path, timeout: float) -> None:
        self.path = path
        self.timeout = timeout
        self.closed = False
        self.generation = 0
        """How often the `Database.life` has been seen to change."""
        self.cause: StorageFailure | StateCorrupt | None = None
        self.forget_other_threads()

    def forget_other_threads(self) -> None:
        """Makes anew what the threads of a process share, as the child of a fork must."""
        self.cache = Cache()
        self.signals: set[Signal] = set()
        """The watchers to wake when the store closes or fails."""
        self._polled: tuple[float, object] = (0.0, None)

    def check(self, fx: Raise[FileFailure]) -> None:
        if self.closed:
            fx.fail(StateStoreClosed())
        if self.cause:
            fx.fail(StateStoreFailed(cause=self.cause))

    def fail(self, operation: str, error: Exception) -> StorageFailure | StateCorrupt:
        """Returns the failure for one of `FAULTS`. Unless that is `Unavailable`, the store is failed from now on."""
        cause = fault(self.path, operation, error)
        if not isinstance(error, Unavailable):
            self.cause = self.cause or cause
            self.wake()
        return cause

    def give_up_waiting(self, fx: Raise[StateLocked], started: float) -> NoReturn:
        note_lock_wait("durable", started, acquired=False)
        fx.fail(StateLocked(path=self.path, waited=time.monotonic() - started))

    def wake(self) -> None:
        for signal in list(self.signals):
            signal.set()

    async def recent_mark(self, fx: Raise[FileFailure], age: float) -> object:
        """The `Database.change_mark` as of at most ``age`` seconds ago, so that many watchers share one query."""
        at, mark = self._polled
        if (now := time.monotonic()) - at >= age:
            self._polled = now, mark
            mark = await self.read(fx, lambda db: db.change_mark())
            self._polled = now, mark
        return mark

    @abstractmethod
    async def read(self, fx: Raise[FileFailure], query: Callable[[Database], T]) -> T:
        """Runs ``query`` on one snapshot, in a worker thread. It may be run more than once."""

    @abstractmethod
    async def begin(self, fx: Raise[FileFailure], conversation: int | None) -> Writer:
        """Takes a lock that covers one conversation, or all. It can be cancelled, and holds nothing if it fails."""

    @abstractmethod
    async def write(self, fx: Raise[FileFailure], statements: Callable[[Database], T]) -> T:
        """Commits changes to the outbox that are safe to repeat. They take no seq, and survive power loss."""

    @abstractmethod
    async def erase_log(self, fx: Raise[FileFailure]) -> None:
        """Removes the copies of overwritten rows from the database's log, as far as a client can."""

    @abstractmethod
    def delivering(self, fx: Raise[FileFailure]) -> AbstractAsyncContextManager[None]:
        """Makes the caller the only one that is delivering a memory."""

    @abstractmethod
    async def close(self, *, wait: bool) -> None:
        """Refuses new work, and disconnects once the commits that were already accepted have finished."""
