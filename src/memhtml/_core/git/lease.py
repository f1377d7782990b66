"""Run the git children that change the index, the working tree or a ref, and clear up after killed ones.

Such a child inherits the checkout's ``flock``, so if we are killed, the next writer waits for the child to end.
git's own lock files name no owner, so those that a child may create are first claimed in the recovery note.
"""

import os
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import NamedTuple

from memhtml._core.git.layout import layout_of
from memhtml._core.git.process import TIME_LIMIT, GitFx, Output, is_repository, lock_in_the_way, run_git
from memhtml._core.os.clock import epoch_seconds
from memhtml._core.os.flock import KernelLock
from memhtml.effect.events import note

_PATIENCE = 2.0
"""How long a file must stand still to count as idle. The waits for git's lock files are multiples of it."""
_ABANDONED = 15.0
"""The age at which a lock file in a bare store is taken for that of a killed push. No editor holds one there.

A push that was only stalled then fails, since git installs a ref by renaming that file.
"""


class Lease(NamedTuple):
    """A held checkout lock, which the git children in its repository inherit."""

    root: Path
    lock: KernelLock
    run_claiming: Callable[[Sequence[str], str, Callable[[], Output]], Output]
    """Runs a child, given its lock files and its commit, so that the next holder can clear up after it."""


LEASES: ContextVar[tuple[Lease, ...]] = ContextVar("memhtml.leases", default=())
"""The checkout locks that the calling code holds."""

STALLED: ContextVar[tuple[int | None, tuple[Lease, ...]]] = ContextVar("memhtml.stalled", default=(None, ()))
"""The id of the task that runs a test's callback, and the locks whose holder is waiting for that task to end."""


def leases_in(fx: GitFx, root: Path) -> list[Lease]:
    """The checkout locks that the calling code holds in this repository."""
    common = layout_of(fx, root).common_dir
    held = (lease for lease in LEASES.get() if lease.lock.fd >= 0 and is_repository(lease.root))
    return [lease for lease in held if layout_of(fx, lease.root).common_dir == common]


def run_claimed(
    leases: Iterable[Lease], locks: Sequence[str], commit: str, child: Callable[[], Output]
) -> Output:
    """Run a child that may make these lock files, which are given as for `matching_locks`."""
    for lease in leases if locks else ():
        child = partial(lease.run_claiming, locks, commit, child)
    return child()


def run_writer(
    fx: GitFx,
    root: Path,
    *arguments: str,
    locks: Sequence[Path],
    commit: str = "",
    stdin: bytes = b"",
    env: Mapping[str, str] | None = None,
) -> Output:
    """Run a child that takes these lock files, waiting while another program has one.

    The caller checks the exit status. ``commit`` is the id that the child will write into a ref's lock file.
    """
    layout = layout_of(fx, root)
    leases, wait = leases_in(fx, root), LockWait(fx, arguments[0], bare=layout.bare)
    names = [os.path.relpath(lock, layout.common_dir) for lock in locks]
    inherit = [lease.lock.fd for lease in leases]
    child = partial(run_git, fx, root, *arguments, stdin=stdin, accept=None, inherit=inherit, env=env)
    while True:
        if taken := next((lock for lock in locks if os.path.lexists(lock)), None):
            wait.pause(taken)
            continue
        output = run_claimed(leases, names, commit, child)
        # The second is reftable's wording. No exit status tells a lock in the way from other failures.
        blocked = ".lock': File exists" in output.stderr or "cannot lock references" in output.stderr
        if output.code <= 0 or not blocked or wait.seconds > 5 * _PATIENCE:
            return output
        wait.pause(None)


class LockWait:
    """The wait of one git command for other programs' lock files."""

    def __init__(self, fx: GitFx, command: str, *, bare: bool) -> None:
        self._fx, self._command, self._started = fx, command, time.monotonic()
        self._bare, self._noted = bare, False

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    def pause(self, lock: Path | None) -> None:
        """Sleep briefly. Fails if new locks have kept coming for long or, with a checkout, if ``lock`` is old."""
        if not self._noted:
            self._noted = True
            note("retry", f"another program holds a lock that git {self._command} needs", tag="git-locked")
        if lock:
            with suppress(FileNotFoundError):
                is_old = not self._bare and epoch_seconds() - lock.lstat().st_mtime > 5 * _PATIENCE
                if self._bare and is_left_by_a_push(lock):
                    remove_if_idle(lock)
                elif self.seconds > (_PATIENCE if is_old else 15 * _PATIENCE):
                    self._fx.fail(lock_in_the_way(self._command, lock, 128))
        time.sleep(min(0.001 + self.seconds / 100, 0.05))


def is_left_by_a_push(lock: Path) -> bool:
    """Whether a bare store has this lock file, from so long ago that its push must have been killed."""
    with suppress(FileNotFoundError):
        return abs(epoch_seconds() - lock.lstat().st_mtime) > _ABANDONED  # the clock may have been set back
    return False


def matching_locks(fx: GitFx, root: Path, patterns: Iterable[str]) -> list[Path]:
    """The lock files that exist among these paths or glob patterns under the common git directory."""
    common = layout_of(fx, root).common_dir
    found: list[Path] = []
    for pattern in patterns:
        if pattern.endswith(".lock") and not {"", ".."} & {*pattern.split("/")}:
            with suppress(ValueError):
                found += common.glob(pattern)
    return found


def remove_locks(locks: Iterable[Path], claimed_at: float, commit: str = "") -> None:
    """Remove those of the lock files that a child started at ``claimed_at`` could have made, if they are idle."""
    for lock in locks:
        with suppress(FileNotFoundError, NotADirectoryError):  # with reftable, refs/heads is a file
            if claimed_at <= lock.lstat().st_mtime <= claimed_at + TIME_LIMIT:
                # A loose ref's lock file holds the id that it is to get, which tells ours from another program's.
                tells = commit and lock.parent.name != "reftable"
                if not tells or lock.read_bytes().strip(b"\0\n") in (b"", commit.encode()):
                    remove_if_idle(lock)


def remove_if_idle(lock: Path) -> None:
    """Remove a lock file that no program is using."""
    if is_idle(lock):
        lock.unlink(missing_ok=True)
        note("repair", f"removed {lock}, which a killed writer left", what="git-lock")


def is_idle(file: Path) -> bool:
    """Whether a file exists and stays unchanged for a short wait, which shows that no program is writing it."""
    with suppress(FileNotFoundError):
        seen = file.lstat()
        time.sleep(min(max(seen.st_mtime + _PATIENCE - time.time(), 0), _PATIENCE))
        now = file.lstat()
        return (now.st_ino, now.st_mtime_ns, now.st_size) == (seen.st_ino, seen.st_mtime_ns, seen.st_size)
    return False
