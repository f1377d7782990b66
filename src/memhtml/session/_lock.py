"""The lock that makes a task the only writer of a session's log."""

import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Final, TypeAlias, TypedDict, TypeVar, Unpack

import anyio
import anyio.lowlevel
from returns.io import IOResult

from memhtml._core.git.private import private_path
from memhtml._core.landing.locks import DirectoryLock, acquire, run_locked
from memhtml._core.os.arguments import duration, known_keywords, string
from memhtml._core.os.files import failing_as
from memhtml._core.os.links import unlinked_folder
from memhtml._core.os.threads import in_thread
from memhtml.effect import Raise
from memhtml.effect.guard import Guard, guarded
from memhtml.failures import StorageFailure
from memhtml.session._failures import SessionLocked

T = TypeVar("T")
E = TypeVar("E")

SESSIONS_DIR: Final = ".memhtml/sessions"
"""Where logs and their locks live, under a store's root."""
SESSION_ID: Final = re.compile(r"\A[A-Za-z0-9][A-Za-z0-9._-]{0,127}\Z")
"""What an id must match. It is one path segment, so a log cannot leave `SESSIONS_DIR`."""
SESSION_LOCK_STALE_MS: Final = 30_000
"""How long a session lock may go unrefreshed before another writer takes it."""

SessionLockFailure: TypeAlias = SessionLocked | StorageFailure
"""How taking the session lock can fail."""


class SessionLockOptions(TypedDict, total=False):
    """``update`` is how often the holder refreshes the lock: 15 s by default, and never under 1 s."""

    update: timedelta


def is_session_id(id: str) -> bool:
    """Whether this matches `SESSION_ID`."""
    return SESSION_ID.match(id) is not None


def require_session_id(fx: Raise[StorageFailure], id: str) -> None:
    if not is_session_id(string("id", id)):
        advice = (
            "Use up to 128 letters, digits, dots, hyphens and underscores, starting with a letter or digit."
        )
        fx.fail(
            StorageFailure(operation="session.id", reason=f"{id[:140]!r} is not a session id", advice=advice)
        )


def sessions_folder(root: Path) -> Path:
    """The folder of the logs. Raises ``OSError`` if a link or a committed file may pose as one."""
    private_path(root, SESSIONS_DIR)
    return unlinked_folder(root, SESSIONS_DIR)


def session_directory_lock(root: Path, id: str, update: timedelta = timedelta(seconds=15)) -> DirectoryLock:
    stale = SESSION_LOCK_STALE_MS / 1000
    refresh = min(max(duration("update", update).total_seconds(), 1), stale / 2)
    directory = root / SESSIONS_DIR / f"{id}.lock"
    return DirectoryLock(root, directory, f"session-{id}.lock", stale=stale, refresh=refresh, keep_file=False)


class SessionHold:
    """A held session lock."""

    def __init__(self, id: str, lock: DirectoryLock, guard: Guard) -> None:
        self._id, self._lock, self.guard = id, lock, guard

    def confirm(self, fx: Raise[SessionLocked]) -> None:
        """Fail if another writer has judged our lock stale and taken it."""
        if self._lock.taken_over():
            fx.fail(SessionLocked(id=self._id))


@asynccontextmanager
async def hold_session(
    fx: Raise[SessionLockFailure],
    root: Path,
    id: str,
    *,
    wait: float = 0,
    **options: Unpack[SessionLockOptions],
) -> AsyncIterator[SessionHold]:
    require_session_id(fx, id)
    await anyio.lowlevel.checkpoint_if_cancelled()
    lock = session_directory_lock(Path(root).absolute(), id, **options)
    try:
        with failing_as(fx, "session.mkdir"):
            await in_thread(sessions_folder, root)
            if not await acquire(lock, wait):
                pid, since = lock.holder()
                fx.fail(SessionLocked(id=id, pid=pid, since=since))
        with guarded() as guard:
            yield SessionHold(id, lock, guard)
    finally:
        lock.release()


def session_lock(
    fx: Raise[SessionLockFailure], root: Path, id: str, **options: Unpack[SessionLockOptions]
) -> AbstractAsyncContextManager[object]:
    """``async with`` this to be a session's only writer. It fails at once if the lock is held, even by this task.

    The body cannot be cancelled. If the lock is lost meanwhile, the body finishes and a warning is logged.
    """
    known_keywords("session_lock", options, SessionLockOptions.__annotations__)
    return hold_session(fx, root, id, wait=0, **options)


async def with_session_lock(
    root: Path,
    id: str,
    effect: Awaitable[IOResult[T, E]] | Callable[[], Awaitable[IOResult[T, E]]],
    **options: Unpack[SessionLockOptions],
) -> IOResult[T, E | SessionLockFailure]:
    """Run ``effect``, a coroutine or a function that gives one, inside `session_lock`."""
    return await run_locked(partial(session_lock, root=root, id=id, **options), effect)
