"""The session lock and the checkout lock: waiting can be cancelled, holding cannot."""

import os
import re
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager, nullcontext
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Final, TypeAlias, TypedDict, TypeVar, Unpack

import anyio
import anyio.lowlevel
from returns.io import IOFailure, IOResult

from memhtml._os.files import storage_failure
from memhtml.effect import Do, Raise
from memhtml.effect._guard import Guard, guarded, sheltered
from memhtml.failures import CheckoutLocked, StorageFailure
from memhtml.git._lease import LEASES, Lease
from memhtml.session._directory_lock import DirectoryLock
from memhtml.session._failures import SessionLocked

T = TypeVar("T")
E = TypeVar("E")
F = TypeVar("F")

SESSIONS_DIR: Final = ".memhtml/sessions"
"""Where logs and their locks live, under a store's root."""
SESSION_ID: Final = re.compile(r"\A[A-Za-z0-9][A-Za-z0-9._-]{0,127}\Z")
"""What an id must match. It is one path segment, so a log cannot leave `SESSIONS_DIR`."""
SESSION_LOCK_STALE_MS: Final = 30_000
"""How long a session lock may go unrefreshed before another writer takes it."""
CHECKOUT_WAIT = timedelta(seconds=15)

SessionLockFailure: TypeAlias = SessionLocked | StorageFailure
"""How taking the session lock can fail."""
CheckoutLockFailure: TypeAlias = CheckoutLocked | StorageFailure
"""How taking the checkout lock can fail."""


class SessionLockOptions(TypedDict, total=False):
    """``update`` is how often the holder refreshes the lock: 15 s by default, and never under 1 s."""

    update: timedelta


def is_session_id(id: str) -> bool:
    """Whether this matches `SESSION_ID`."""
    return SESSION_ID.match(id) is not None


def require_session_id(fx: Raise[StorageFailure], id: str) -> None:
    if not is_session_id(id):
        advice = (
            "Use up to 128 letters, digits, dots, hyphens and underscores, starting with a letter or digit."
        )
        fx.fail(
            StorageFailure(operation="session.id", reason=f"{id[:140]!r} is not a session id", advice=advice)
        )


def checkout_lock_target(root: Path) -> Path:
    """``<root>/.memhtml/checkout``. It is never created; the lock is the directory of that name plus ``.lock``."""
    return Path(os.path.abspath(root)) / ".memhtml" / "checkout"


def session_directory_lock(root: Path, id: str, update: timedelta = timedelta(seconds=15)) -> DirectoryLock:
    stale = SESSION_LOCK_STALE_MS / 1000
    refresh = min(max(update.total_seconds(), 1), stale / 2)
    directory = root / SESSIONS_DIR / f"{id}.lock"
    return DirectoryLock(root, directory, f"session-{id}.lock", stale=stale, refresh=refresh, keep_file=False)


async def _acquire(lock: DirectoryLock, wait: float, outer: Guard | None = None) -> bool:
    """Nothing suspends between taking the lock and returning."""
    if lock.try_acquire():
        return True
    deadline, pause = time.monotonic() + wait, 0.01
    with outer.lifted() if outer else nullcontext():
        if wait <= 0 or (lock.kernel.fd < 0 and not await lock.kernel.acquire(wait)):
            return False
        # Only a holder without the kernel lock, such as the TypeScript tool, is left to poll for.
        while not lock.try_acquire():
            if time.monotonic() >= deadline:
                return False
            await anyio.sleep(min(pause, deadline - time.monotonic()))
            pause = min(pause * 2, 0.25)
    return True


class SessionHold:
    """A held session lock."""

    def __init__(self, id: str, lock: DirectoryLock, guard: Guard) -> None:
        self._id, self._lock, self.guard = id, lock, guard

    def confirm(self, fx: Raise[SessionLocked]) -> None:
        """Fail rather than write beside a writer that judged our lock stale and took it."""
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
        try:
            if not await _acquire(lock, wait):
                fx.fail(SessionLocked(id=id))
        except OSError as error:
            fx.fail(storage_failure("session.mkdir", error))
        with guarded() as guard:
            yield SessionHold(id, lock, guard)
    finally:
        lock.release()


def session_lock(
    fx: Raise[SessionLockFailure], root: Path, id: str, **options: Unpack[SessionLockOptions]
) -> AbstractAsyncContextManager[object]:
    """``async with`` this to be a session's only writer. It does not wait, and is not re-entrant.

    The body cannot be cancelled. If the lock is lost meanwhile, the body finishes and a warning is logged.
    """
    return hold_session(fx, root, id, wait=0, **options)


# By real path and task. A context variable would let the holder's child tasks in.
_checkouts: dict[tuple[str, int], DirectoryLock] = {}
os.register_at_fork(after_in_child=_checkouts.clear)


@asynccontextmanager
async def hold_checkout(
    fx: Raise[CheckoutLockFailure], root: Path, wait: timedelta, session: SessionHold | None = None
) -> AsyncIterator[DirectoryLock]:
    """With ``session``, the wait can be cancelled even though that lock is held."""
    root = Path(root).absolute()
    key = (os.path.realpath(root), anyio.get_current_task().id)
    if key in _checkouts:
        yield _checkouts[key]
        return
    await anyio.lowlevel.checkpoint_if_cancelled()
    lock = DirectoryLock(root, root / ".memhtml" / "checkout.lock", "checkout.lock", stale=10, refresh=2)
    started = time.monotonic()
    try:
        try:
            if not await _acquire(lock, wait.total_seconds(), session.guard if session else None):
                fx.fail(CheckoutLocked(waited=time.monotonic() - started))
        except OSError as error:
            fx.fail(storage_failure("checkout.lock", error))
        with guarded(), _registered(key, Lease(root, lock.kernel), lock):
            yield lock
    finally:
        lock.release()


@contextmanager
def _registered(key: tuple[str, int], lease: Lease, lock: DirectoryLock) -> Iterator[None]:
    _checkouts[key] = lock
    token = LEASES.set((*LEASES.get(), lease))
    try:
        yield
    finally:
        _checkouts.pop(key, None)
        LEASES.reset(token)


def checkout_lock(
    fx: Raise[CheckoutLockFailure], root: Path, *, wait: timedelta = CHECKOUT_WAIT
) -> AbstractAsyncContextManager[object]:
    """``async with`` this to be the only writer of the checkout. Re-entrant within one task.

    The wait can be cancelled; the body cannot. Take any session lock first.
    """
    return hold_checkout(fx, root, wait)


async def _inside(
    lock: Callable[[Raise[F]], AbstractAsyncContextManager[object]],
    effect: Awaitable[IOResult[T, E]] | Callable[[], Awaitable[IOResult[T, E]]],
) -> IOResult[T, E | F]:
    try:
        with Do[F]() as fx:
            async with lock(fx):
                return await sheltered(effect() if callable(effect) else effect)
        return IOFailure(fx.failure)
    finally:
        if isinstance(effect, Coroutine):
            effect.close()  # or one that never got its turn warns that nobody awaited it


async def with_session_lock(
    root: Path,
    id: str,
    effect: Awaitable[IOResult[T, E]] | Callable[[], Awaitable[IOResult[T, E]]],
    **options: Unpack[SessionLockOptions],
) -> IOResult[T, E | SessionLockFailure]:
    """Run ``effect``, a coroutine or a function that gives one, inside `session_lock`."""
    return await _inside(partial(session_lock, root=root, id=id, **options), effect)


async def with_checkout_lock(
    root: Path,
    effect: Awaitable[IOResult[T, E]] | Callable[[], Awaitable[IOResult[T, E]]],
    *,
    wait: timedelta = CHECKOUT_WAIT,
) -> IOResult[T, E | CheckoutLockFailure]:
    """Run ``effect``, a coroutine or a function that gives one, inside `checkout_lock`."""
    return await _inside(partial(checkout_lock, root=root, wait=wait), effect)
