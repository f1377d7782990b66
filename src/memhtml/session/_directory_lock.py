"""A lock as the TypeScript tool takes it, an empty directory with a fresh mtime, behind a kernel lock.

The kernel lock admits one of our writers at a time, and its file records which directory that writer made. So
whoever gets the kernel lock and finds the recorded directory still there knows that its holder is dead. A
directory that is not recorded belongs to another program, and is respected until it goes stale.
"""

import logging
import os
import stat
import threading
import time
from contextlib import suppress
from pathlib import Path

from memhtml._os.files import ignored_directory
from memhtml._os.flock import KernelLock

_MAKING = "making"
_NOTE_SIZE = 128


def _identity(found: os.stat_result) -> str:
    return f"{found.st_ino}:{found.st_mtime_ns}"


class DirectoryLock:
    """One acquisition. Always call `release`, whether or not the lock was won."""

    def __init__(
        self, root: Path, directory: Path, name: str, *, stale: float, refresh: float, keep_file: bool = True
    ) -> None:
        self.directory = directory
        self.kernel = KernelLock(root / ".memhtml" / "run" / name)
        self._root, self._stale, self._refresh, self._keep_file = root, stale, refresh, keep_file
        self._ours: str | None = None
        self._turn = threading.Lock()
        self._released = threading.Event()

    def try_acquire(self) -> bool:
        """Raises ``OSError``. The kernel lock, once won, is kept for the next try."""
        if self.kernel.fd < 0:
            ignored_directory(self._root, "run")
            if not self.kernel.try_acquire():
                return False
        self.directory.parent.mkdir(exist_ok=True)
        with suppress(FileNotFoundError):
            found = self.directory.stat()
            if not (self._is_recorded(found) or found.st_mtime < time.time() - self._stale):
                return False
            self.directory.rmdir()
        # Until its identity is recorded, the sticky bit shows that the directory is ours.
        self._note(_MAKING)
        try:
            self.directory.mkdir(mode=0o777 | stat.S_ISVTX)
        except FileExistsError:
            self._note()
            return False
        self._ours = _identity(self.directory.stat())
        self._touch()
        threading.Thread(target=self._keep_fresh, name="memhtml lock refresher", daemon=True).start()
        return True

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
        """Whether another program's directory now stands in place of ours."""
        with self._turn:
            return self._standing() not in (None, self._ours)

    def release(self) -> None:
        """Synchronous, and never raises. It leaves alone a directory that is no longer ours."""
        with self._turn, suppress(OSError):
            self._released.set()
            if self._ours and self._standing() == self._ours:
                self.directory.rmdir()
                self._note()
            elif self._ours:
                logging.getLogger("memhtml").warning(
                    "%s was removed or taken while we held it", self.directory
                )
            self._ours = None
        self.kernel.release(remove=not self._keep_file)

    def _standing(self) -> str | None:
        try:
            return _identity(self.directory.stat())
        except OSError:
            return None

    def _is_recorded(self, found: os.stat_result) -> bool:
        noted = os.pread(self.kernel.fd, _NOTE_SIZE, 0).decode(errors="replace").split()
        marked = _MAKING in noted and bool(found.st_mode & stat.S_ISVTX)
        return noted[:1] == ["1"] and (marked or _identity(found) in noted)

    def _note(self, *words: str) -> None:
        """One fixed-size write, led by the format's version, so that a kill cannot leave half a note."""
        os.pwrite(self.kernel.fd, " ".join(("1", *words)).ljust(_NOTE_SIZE).encode(), 0)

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
            with self._turn:
                if self._released.is_set() or self._standing() != self._ours:
                    return
                try:
                    self._touch()
                    pause = self._refresh
                except OSError:
                    pause = 1
