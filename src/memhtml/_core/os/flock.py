"""Kernel locks: waiters queue without polling, and a dead holder's lock is free at once."""

import fcntl
import os
import threading
import time
from collections import deque
from contextlib import suppress
from pathlib import Path

import anyio

from memhtml._core.os.forks import no_fork, not_inherited
from memhtml._core.os.tasks import from_any_thread
from memhtml._core.os.threads import stop_if_abandoned


class KernelLock:
    """An exclusive ``flock`` on a file, which is created if absent. Methods raise ``OSError``.

    Each instance is one acquisition, so tasks and threads of one process exclude each other too. A forked process
    holds none of its parent's locks, and waits for none that its parent awaits.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._file: _OpenFile | None = None

    @property
    def fd(self) -> int:
        """The locked descriptor, or -1 if this process does not hold the lock."""
        file = self._file
        return file.fd if file and file.pid == os.getpid() else -1

    def try_acquire(self) -> bool:
        """Take the lock if it is free, and no task of this process is waiting for it."""
        line = _lines.get(self.path)
        return not (line and line.waiters) and self._acquire(fcntl.LOCK_EX | fcntl.LOCK_NB)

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

    async def acquire(self, timeout: float, *, renewed: bool = False) -> bool:
        """Take the lock within ``timeout`` seconds, after the tasks of this process that asked first.

        With ``renewed``, the time starts again whenever one of those gets the lock. The wait can be cancelled, but
        nothing awaits after it.
        """
        if self.try_acquire():
            return True
        waiter, started = _Waiter(self), time.monotonic()
        line = _Line.join(waiter)
        try:
            while not waiter.served.is_set():
                since = max(started, line.moved_at) if renewed else started
                if (left := since + timeout - time.monotonic()) <= 0:
                    break
                with anyio.move_on_after(left):
                    await waiter.served.wait()
        except BaseException:
            line.leave(waiter)
            self.release()
            raise
        line.leave(waiter)
        if waiter.error:
            raise waiter.error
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


class _Waiter:
    """A task in a `_Line`. It costs no thread and no descriptor."""

    def __init__(self, lock: KernelLock) -> None:
        self.lock = lock
        self.error: OSError | None = None
        self.served = anyio.Event()
        self.wake = from_any_thread(self.served.set)


class _Line:
    """The tasks of this process, on any event loop, that wait for one lock. ``_mutex`` guards every line.

    One thread blocks on the lock for them all, and hands it to the first. If they all give up, it stays for the
    next to come, and ends when the lock is free.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.waiters: deque[_Waiter] = deque()
        self.moved_at = float("-inf")

    @staticmethod
    def join(waiter: _Waiter) -> "_Line":
        path = waiter.lock.path
        with _mutex:
            if not (line := _lines.get(path)):
                line = _Line(path)
                threading.Thread(target=line._serve, name="memhtml lock waiter", daemon=True).start()
                _lines[path] = line
            line.waiters.append(waiter)
            return line

    def leave(self, waiter: _Waiter) -> None:
        """Stop waiting. The waiter's lock is held only if it had already been handed over."""
        with _mutex, suppress(ValueError):
            self.waiters.remove(waiter)

    def _serve(self) -> None:
        while True:
            won, error = KernelLock(self.path), None
            try:
                won.acquire_blocking()
            except OSError as raised:
                error = raised
            with _mutex:
                if self.waiters:
                    first = self.waiters.popleft()
                    first.lock._file, first.error, won._file = won._file, error, None
                    self.moved_at = time.monotonic()
                    try:
                        first.wake()
                    except RuntimeError:
                        won._file, first.lock._file = first.lock._file, None  # its event loop has ended
                if last := not self.waiters:
                    del _lines[self.path]
            won.release()
            if last:
                return


_lines: dict[Path, _Line] = {}
_mutex = threading.Lock()


def _forget_lines() -> None:
    global _mutex
    _mutex = threading.Lock()
    _lines.clear()


os.register_at_fork(after_in_child=_forget_lines)
