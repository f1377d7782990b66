"""Kernel locks: waiters queue without polling, and a dead holder's lock is free at once."""

import fcntl
import os
import socket
import threading
import time
from contextlib import suppress
from pathlib import Path

import anyio

from memhtml._core.os.threads import stop_if_abandoned


class KernelLock:
    """An exclusive ``flock`` on a file, which is created if absent. Methods raise ``OSError``.

    Each instance is one acquisition, so tasks and threads of one process exclude each other too.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.fd = -1

    def try_acquire(self) -> bool:
        """Take the lock if it is free."""
        return self._acquire(fcntl.LOCK_EX | fcntl.LOCK_NB)

    def acquire_blocking(self) -> None:
        """Take the lock, however long that takes. For worker threads."""
        self._acquire(fcntl.LOCK_EX)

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

    async def acquire(self, timeout: float) -> bool:
        """Take the lock within ``timeout`` seconds. The wait can be cancelled, but nothing awaits after it."""
        if self.try_acquire():
            return True
        waiter = _Waiter(self.path)
        try:
            with anyio.move_on_after(timeout):
                await anyio.wait_readable(waiter.ready)
        except BaseException:
            waiter.leave().release()
            raise
        self.fd = waiter.leave().fd
        if waiter.error:
            raise waiter.error
        return self.fd >= 0

    def release(self, *, remove: bool = False) -> None:
        """Free the lock if it is held, and with ``remove`` delete its file first. Never raises."""
        fd, self.fd = self.fd, -1
        if fd < 0:
            return
        if remove:
            with suppress(OSError):
                self.path.unlink()
        # Closing alone would leave it held by any child that inherited the descriptor.
        with suppress(OSError):
            fcntl.flock(fd, fcntl.LOCK_UN)
        os.close(fd)

    def _acquire(self, flags: int) -> bool:
        while True:
            fd = os.open(self.path, os.O_RDWR | os.O_CREAT, 0o666)
            try:
                fcntl.flock(fd, flags)
                # The last holder may have removed the file; a lock on an unlinked file excludes nobody.
                if os.fstat(fd).st_nlink:
                    self.fd, fd = fd, -1
                    return True
            except BlockingIOError:
                return False
            finally:
                if fd >= 0:
                    os.close(fd)


class _Waiter:
    """A thread that blocks on the lock, and makes the socket ``ready`` readable once it has it.

    If the waiting task has given up by then, the thread releases the lock.
    """

    def __init__(self, path: Path) -> None:
        self.ready, self._notifier = socket.socketpair()
        self.error: OSError | None = None
        self._path = path
        self._won = KernelLock(path)
        self._left = False
        self._handover = threading.Lock()
        threading.Thread(target=self._wait, name="memhtml lock waiter", daemon=True).start()

    def _wait(self) -> None:
        lock = KernelLock(self._path)
        try:
            lock.acquire_blocking()
        except OSError as error:
            self.error = error
        with self._handover:
            if self._left:
                lock.release()
            else:
                self._won = lock
                self._notifier.send(b"!")

    def leave(self) -> KernelLock:
        """Stop waiting. The returned lock is held only if the thread had already acquired it."""
        with self._handover:
            self._left = True
            self.ready.close()
            self._notifier.close()
            return self._won
