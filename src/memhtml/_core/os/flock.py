"""Kernel locks: waiters queue without polling, and a dead holder's lock is free at once."""

import fcntl
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

from memhtml._core.os.forks import in_forked_child, no_fork, not_inherited
from memhtml._core.os.queue import Queue
from memhtml._core.os.threads import stop_if_abandoned


class KernelLock:
    """An exclusive ``flock`` on a file, which is created if absent. Methods raise ``OSError``.

    Each instance is one acquisition, so tasks and threads of one process exclude each other too. A forked process
    holds none of its parent's locks, and waits for none that its parent awaits.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._file: _OpenFile | None = None
        self._error: OSError | None = None

    @property
    def fd(self) -> int:
        """The locked descriptor, or -1 if this process does not hold the lock."""
        file = self._file
        return file.fd if file and file.pid == os.getpid() else -1

    def try_acquire(self, *, shared: bool = False) -> bool:
        """Take the lock if it is free, and no task of this process is waiting for it. Many may hold it ``shared``."""
        kind = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
        queue = _queues.get(self.path)
        return not (queue and queue.waiting) and self._acquire(kind | fcntl.LOCK_NB)

    def acquire_blocking(self) -> None:
        """Take the lock, however long that takes. For worker threads."""
        self._acquire(fcntl.LOCK_EX)

    @contextmanager
    def held(self) -> Iterator[Self]:
        """Hold the lock for the block, after `acquire_blocking`."""
        self.acquire_blocking()
        try:
            yield self
        finally:
            self.release()

    def acquire_by_polling(self, timeout: float) -> bool:
        """Take the lock within ``timeout`` seconds, by polling. For worker threads that may be abandoned."""
        started = time.monotonic()
        while not self.try_acquire():
            waited = time.monotonic() - started
            if waited > timeout:
                return False
            stop_if_abandoned()
            time.sleep(min(0.001 + waited / 10, 0.1))
        return True

    async def acquire(self, timeout: float, *, renewed: bool = False) -> bool:
        """Take the lock within ``timeout`` seconds, after the tasks of this process that asked first.

        With ``renewed``, the time starts again whenever one of those gets the lock. The wait can be cancelled, but
        nothing awaits after it.
        """
        if self.try_acquire():
            return True
        started = time.monotonic()

        def time_left() -> float:
            since = max(started, queue.moved_at) if renewed else started
            return since + timeout - time.monotonic()

        with _mutex:
            queue = _queue_for(self.path)
            waiter = queue.join(self)
        try:
            try:
                await waiter.wait_while(time_left)
            finally:
                with _mutex:  # so that the lock is either handed over by now, or never
                    queue.leave(waiter)
        except BaseException:
            self.release()
            raise
        error, self._error = self._error, None
        if error:
            raise error
        return self.fd >= 0

    def release(self, *, remove: bool = False) -> None:
        """Free the lock if it is held, and with ``remove`` delete its file first. Never raises."""
        if self.fd >= 0:
            if remove:
                with suppress(OSError):
                    self.path.unlink()
            # Closing alone would leave it held by any child that inherited the descriptor.
            with suppress(OSError):
                fcntl.flock(self.fd, fcntl.LOCK_UN)
        self.leave_to_children()

    def leave_to_children(self) -> None:
        """Let go of the lock, which stays held until the children that were passed `fd` have ended."""
        file, self._file = self._file, None
        if file:
            file.close()

    def _acquire(self, flags: int) -> bool:
        while True:
            file = _OpenFile(self.path)
            try:
                fcntl.flock(file.fd, flags)
                # The last holder may have removed the file; a lock on an unlinked file excludes nobody.
                if os.fstat(file.fd).st_nlink:
                    self._file = file
                    return True
            except BlockingIOError:
                return False
            finally:
                if self._file is not file:
                    file.close()


class _OpenFile:
    """A lock's file, open in this process alone."""

    def __init__(self, path: Path) -> None:
        self.pid = os.getpid()
        with no_fork:
            self.fd = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
            not_inherited.add(self)

    def fileno(self) -> int:
        return self.fd

    def close(self) -> None:
        with no_fork:
            not_inherited.discard(self)
            os.close(self.fd)


_queues: dict[Path, Queue[KernelLock]] = {}
_mutex = threading.Lock()


def _queue_for(path: Path) -> Queue[KernelLock]:
    """The tasks of this process, on any event loop, that wait for one lock. The caller holds ``_mutex``."""
    if path not in _queues:
        threading.Thread(target=_serve, args=[path], name="memhtml lock waiter", daemon=True).start()
        _queues[path] = Queue(turns=0)
    return _queues[path]


def _serve(path: Path) -> None:
    """Block on the lock for all its waiters, and hand it to each in turn, so that they cost no thread or descriptor.

    If they all give up, this stays for the next to come, and ends when the lock is free.
    """
    last = False
    while not last:
        won, error = KernelLock(path), None
        try:
            won.acquire_blocking()
        except OSError as raised:
            error = raised
        with _mutex:
            for first in _queues[path].call():
                first._file, first._error, won._file = won._file, error, None
            if last := not _queues[path].waiting:
                del _queues[path]
        won.release()


@in_forked_child
def _forget_queues() -> None:
    global _mutex
    _mutex = threading.Lock()
    _queues.clear()
