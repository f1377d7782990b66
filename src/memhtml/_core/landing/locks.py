"""The checkout lock, and the `DirectoryLock` on which it and the session lock are built.

A lock is a directory, as in the TypeScript tool. Our writers first take a ``flock``, whose file records which
directory its holder made. A writer that gets the ``flock`` and finds that directory still there knows that its
holder is dead. A directory that is not recorded belongs to another program, and is respected until it goes stale.
"""

import os
import stat
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from contextvars import ContextVar
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeAlias, TypeVar

import anyio
from returns.io import IOFailure, IOResult

from memhtml._core.git.lease import LEASES, STALLED, Lease
from memhtml._core.landing.recovery.note import run_claiming
from memhtml._core.landing.waits import QUEUE_WAIT
from memhtml._core.os.arguments import duration
from memhtml._core.os.clock import epoch_seconds
from memhtml._core.os.files import failing_as, ignored_directory
from memhtml._core.os.flock import KernelLock
from memhtml._core.os.forks import in_forked_child
from memhtml._core.os.links import UntrustedFile
from memhtml._core.os.tasks import is_awaited_by, stop_if_cancelled
from memhtml._core.os.threads import ctrl_c_held, has_loop
from memhtml.effect import Do, Raise
from memhtml.effect.events import logger, note, note_lock_wait
from memhtml.effect.guard import Guard, asyncio_task, guarded, sheltered
from memhtml.failures import CheckoutLocked, StorageFailure

_MAKING = "making"
_NOTE_SIZE = 128
_HOLDER_SIZE = 64


class Holder(NamedTuple):
    """The process that holds a lock, and when it took it. Both are ``None`` if no process of ours is known to."""

    pid: int | None = None
    since: datetime | None = None


def _identity(found: os.stat_result) -> str:
    return f"{found.st_ino}:{found.st_mtime_ns}"


class DirectoryLock:
    """One attempt to hold a lock directory. Always call `release`, whether or not it was acquired."""

    def __init__(
        self, root: Path, directory: Path, name: str, *, stale: float, refresh: float, keep_file: bool = True
    ) -> None:
        self.directory = directory
        self.kernel = KernelLock(root / ".memhtml" / "run" / name)
        self._root, self._stale, self._refresh, self._keep_file = root, stale, refresh, keep_file
        self._ours: str | None = None
        self.task: object = None
        self._pid = os.getpid()
        self._mutex = threading.Lock()
        self._released = threading.Event()

    def try_acquire(self) -> bool:
        """Take the lock if it is free. The ``flock``, once taken, is kept for the next try. Raises ``OSError``."""
        if self.kernel.fd < 0:
            ignored_directory(self._root, "run")
            if not self.kernel.try_acquire():
                return False
        self.directory.parent.mkdir(exist_ok=True)
        with suppress(FileNotFoundError):
            found = self.directory.lstat()
            if not stat.S_ISDIR(found.st_mode) or (
                os.access(self.directory, os.R_OK) and os.listdir(self.directory)
            ):
                advice = "Delete it. If it is committed, remove it with `git rm -r` and commit that."
                raise UntrustedFile(self.directory, "something that is no lock is in a lock's place", advice)
            if not (self._is_recorded(found) or found.st_mtime < epoch_seconds() - self._stale):
                return False
            self.directory.rmdir()
            note("repair", f"took over {self.directory}, whose holder is gone", what="lock")
        # Until its identity is recorded, the sticky bit shows that the directory is ours.
        self._note(_MAKING)
        try:
            self.directory.mkdir(mode=0o777 | stat.S_ISVTX)
        except FileExistsError:
            self._note()
            return False
        self._ours = _identity(self.directory.stat())
        self._touch()
        self._sign(f"{self._pid} {epoch_seconds()}")
        threading.Thread(target=self._keep_fresh, name="memhtml lock refresher", daemon=True).start()
        return True

    def holder(self) -> Holder:
        """Who holds the lock now. It takes no lock and changes nothing."""
        with suppress(OSError, ValueError, OverflowError):
            fd = os.open(self.kernel.path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
            with open(fd, "rb"):
                pid, since = os.pread(fd, _HOLDER_SIZE, _NOTE_SIZE).split()
            with suppress(PermissionError):  # it is alive, and another user's
                os.kill(int(pid), 0)
            return Holder(int(pid), datetime.fromtimestamp(float(since), UTC))
        return Holder()

    def holder_is_dead(self) -> bool:
        """Whether the directory was left by a killed writer of ours. Changes nothing."""
        try:
            with suppress(OSError):
                return (
                    self.kernel.path.exists()
                    and self.kernel.try_acquire()
                    and self._is_recorded(self.directory.stat())
                )
            return False
        finally:
            self.kernel.release()

    def taken_over(self) -> bool:
        """Whether another program's directory now stands in place of ours, or we are a fork of the holder."""
        if self._pid != os.getpid():
            return True
        with self._mutex:
            return self._identity_on_disk() not in (None, self._ours)

    def release(self) -> None:
        """Release the lock without suspending or raising. A directory that is no longer ours is left alone."""
        if self._pid != os.getpid():
            return self.kernel.release()  # the directory is the parent's, and the mutex may be held for ever
        with self._mutex, suppress(OSError):
            self._released.set()
            if self._ours and self._identity_on_disk() == self._ours:
                self.directory.rmdir()
                self._note()
                self._sign("")
            elif self._ours:
                logger().warning("%s was removed or taken while we held it", self.directory)
            self._ours = None
        self.kernel.release(remove=not self._keep_file)

    def _identity_on_disk(self) -> str | None:
        try:
            return _identity(self.directory.stat())
        except OSError:
            return None

    def _is_recorded(self, found: os.stat_result) -> bool:
        noted = os.pread(self.kernel.fd, _NOTE_SIZE, 0).decode(errors="replace").split()
        marked = _MAKING in noted and bool(found.st_mode & stat.S_ISVTX)
        return noted[:1] == ["1"] and (marked or _identity(found) in noted)

    def _note(self, *words: str) -> None:
        """Write the format's version and these words to the ``flock`` file, in one write that a kill cannot split."""
        os.pwrite(self.kernel.fd, " ".join(("1", *words)).ljust(_NOTE_SIZE).encode(), 0)

    def _sign(self, holder: str) -> None:
        os.pwrite(self.kernel.fd, holder.ljust(_HOLDER_SIZE).encode(), _NOTE_SIZE)

    def _touch(self) -> None:
        assert self._ours
        now = time.time_ns()
        self._note(self._ours, f"{self._ours.partition(':')[0]}:{now}")
        os.utime(self.directory, ns=(now, now))
        self._ours = _identity(self.directory.stat())  # the filesystem may have rounded it
        self._note(self._ours)

    def _keep_fresh(self) -> None:
        pause = self._refresh
        while not self._released.wait(pause):
            with self._mutex:
                if self._released.is_set() or self._identity_on_disk() != self._ours:
                    return
                try:
                    self._touch()
                    pause = self._refresh
                except OSError:
                    pause = 1


T = TypeVar("T")
E = TypeVar("E")
F = TypeVar("F")

CHECKOUT_WAIT = timedelta(seconds=15)

QUEUED: ContextVar[float] = ContextVar("memhtml.queued", default=0)
"""For how many seconds the caller stood behind other writes before it asked for the checkout lock."""

CheckoutLockFailure: TypeAlias = CheckoutLocked | StorageFailure
"""How taking the checkout lock can fail."""


def checkout_lock_target(root: Path) -> Path:
    """``<root>/.memhtml/checkout``. It is never created; the lock is the directory of that name plus ``.lock``."""
    return Path(os.path.abspath(root)) / ".memhtml" / "checkout"


def _checkout_lock(root: Path) -> DirectoryLock:
    return DirectoryLock(root, root / ".memhtml" / "checkout.lock", "checkout.lock", stale=10, refresh=2)


def checkout_holder(root: Path) -> Holder:
    """Which process holds a store's checkout lock, and since when."""
    return _checkout_lock(root).holder()


async def acquire(
    lock: DirectoryLock, wait: float, outer: Guard | None = None, *, renewed: bool = False, queued: float = 0
) -> bool:
    """Wait up to ``wait`` seconds for the lock. ``renewed`` is as in `KernelLock.acquire`.

    The log counts the ``queued`` seconds that the caller has already waited. Cancellation cannot strike between taking
    the lock and returning.
    """
    if lock.try_acquire():
        return True
    from memhtml.effect import run  # most commands find the lock free

    started, acquired = time.monotonic() - queued, False
    waiting = _wait_for(lock, wait, outer, renewed=renewed)
    try:
        acquired = await waiting if has_loop() else run(waiting)
    finally:
        note_lock_wait(lock.kernel.path.stem.partition("-")[0], started, acquired=acquired)
    return acquired


async def _wait_for(lock: DirectoryLock, wait: float, outer: Guard | None, *, renewed: bool) -> bool:
    started, pause = time.monotonic(), 0.01
    with outer.lifted() if outer else nullcontext():
        if wait <= 0 or (lock.kernel.fd < 0 and not await lock.kernel.acquire(wait, renewed=renewed)):
            return False
        deadline = (time.monotonic() if renewed else started) + wait
        # Only a holder without the kernel lock, such as the TypeScript tool, is left to poll for.
        while not lock.try_acquire():
            if time.monotonic() >= deadline:
                return False
            await anyio.sleep(min(pause, deadline - time.monotonic()))
            pause = min(pause * 2, 0.25)
    return True


# The held locks, by real path and task. A context variable would also admit the holder's child tasks.
_checkouts: dict[tuple[str, int], DirectoryLock] = {}
in_forked_child(_checkouts.clear)


def _held_by_a_parent(real_root: str) -> DirectoryLock | None:
    """The store's lock, if this task was started inside it and it is still held."""
    return _held_among(LEASES.get(), real_root)


def _held_among(leases: tuple[Lease, ...], real_root: str) -> DirectoryLock | None:
    inherited = [lease.lock for lease in leases]
    held = (lock for (path, _), lock in _checkouts.copy().items() if path == real_root)
    return next((lock for lock in held if lock.kernel in inherited), None)


@asynccontextmanager
async def hold_checkout(
    fx: Raise[CheckoutLockFailure], root: Path, wait: timedelta, outer: Guard | None = None
) -> AsyncIterator[DirectoryLock]:
    """Hold the checkout lock. Pass the guard of a held session lock as ``outer`` to keep the wait cancellable."""
    root = Path(root).absolute()
    key = (os.path.realpath(root), anyio.get_current_task().id if has_loop() else threading.get_ident())
    if key in _checkouts:
        yield _checkouts[key]
        return
    if has_loop():
        await stop_if_cancelled()
    lock, started = _checkout_lock(root), time.monotonic() - QUEUED.get()
    patience = duration("wait", wait).total_seconds()
    if (enclosing := _held_by_a_parent(key[0])) and is_awaited_by(enclosing.task):
        patience = 0
    callback_task, stalled = STALLED.get()
    if callback_task == key[1] and _held_among(stalled, key[0]):
        patience = 0
    try:
        with failing_as(fx, "checkout.lock"):
            acquired = await acquire(lock, patience, outer, renewed=wait is QUEUE_WAIT, queued=QUEUED.get())
        if not acquired:
            (pid, since), nested = lock.holder(), bool(_held_by_a_parent(key[0]))
            fx.fail(CheckoutLocked(waited=time.monotonic() - started, pid=pid, since=since, nested=nested))
        lock.task = asyncio_task()
        _checkouts[key] = lock
        token = LEASES.set((*LEASES.get(), Lease(root, lock.kernel, partial(run_claiming, root))))
        try:
            with guarded() if has_loop() else ctrl_c_held():
                yield lock
        finally:
            _checkouts.pop(key, None)
            LEASES.reset(token)
    finally:
        lock.release()


def checkout_lock(
    fx: Raise[CheckoutLockFailure], root: Path, *, wait: timedelta = CHECKOUT_WAIT
) -> AbstractAsyncContextManager[object]:
    """``async with`` this to be the only writer of the checkout. Re-entrant within one task.

    The wait can be cancelled; the body cannot. Take any session lock first. A task that the body starts does not
    hold the lock, so the body must not wait for one that writes; that write fails with ``nested`` set.
    """
    return hold_checkout(fx, root, wait)


async def run_locked(
    lock: Callable[[Raise[F]], AbstractAsyncContextManager[object]],
    effect: Awaitable[IOResult[T, E]] | Callable[[], Awaitable[IOResult[T, E]]],
) -> IOResult[T, E | F]:
    """Await ``effect`` while holding ``lock``. If the lock cannot be taken, give that failure instead."""
    try:
        with Do[F]() as fx:
            async with lock(fx):
                return await sheltered(effect() if callable(effect) else effect)
        return IOFailure(fx.failure)
    finally:
        if isinstance(effect, Coroutine):
            effect.close()  # avoids the warning about a coroutine that was never awaited


async def with_checkout_lock(
    root: Path,
    effect: Awaitable[IOResult[T, E]] | Callable[[], Awaitable[IOResult[T, E]]],
    *,
    wait: timedelta = CHECKOUT_WAIT,
) -> IOResult[T, E | CheckoutLockFailure]:
    """Run ``effect``, a coroutine or a function that gives one, inside `checkout_lock`."""
    return await run_locked(partial(checkout_lock, root=root, wait=wait), effect)
