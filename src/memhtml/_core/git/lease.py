"""Run the git children that change the index, the working tree or a ref, and clear up after killed ones.

Such a child inherits the checkout's ``flock``, so if we are killed, the next writer waits for the child to end.
git's own lock files name no owner. So before we start a child we write a claim, which lists the lock files that it
may create and that do not exist yet. We delete the claim when git exits normally, since it has then removed them.
"""

import json
import logging
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

from memhtml._core.git.layout import layout_of
from memhtml._core.git.process import TIME_LIMIT, GitFx, Output, lock_in_the_way, run_git
from memhtml._core.os.arguments import string, strings
from memhtml._core.os.files import ignored_directory
from memhtml._core.os.flock import KernelLock
from memhtml.failures import GitFailure

_CLAIM = "git-child.json"
_VERSION = 1
_PATIENCE = 2.0


class Lease(NamedTuple):
    """A held checkout lock, which the git children in its repository inherit."""

    root: Path
    lock: KernelLock


LEASES: ContextVar[tuple[Lease, ...]] = ContextVar("memhtml.leases", default=())
"""The checkout locks that the calling code holds."""


def run_writer(
    fx: GitFx, root: Path, *arguments: str, locks: Sequence[Path], commit: str = "", stdin: bytes = b""
) -> Output:
    """Run a child that takes these lock files, waiting briefly while another program has one.

    The caller checks the exit status. ``commit`` is the id that the child will write into a ref's lock file.
    """
    common = layout_of(fx, root).common_dir
    leases = [lease for lease in LEASES.get() if lease.lock.fd >= 0]
    leases = [lease for lease in leases if _same_repository(fx, lease.root, common)]
    claims = [ignored_directory(lease.root, "run") / _CLAIM for lease in leases]
    claim = {
        "version": _VERSION,
        "locks": [os.path.relpath(lock, common) for lock in locks],
        "commit": commit,
    }
    deadline = time.monotonic() + _PATIENCE
    while True:
        if (taken := next((lock for lock in locks if os.path.lexists(lock)), None)) is None:
            for file in claims:
                file.write_text(json.dumps(claim))
            inherit = [lease.lock.fd for lease in leases]
            output = run_git(fx, root, *arguments, stdin=stdin, accept=None, inherit=inherit)
            if output.code >= 0:
                for file in claims:
                    file.unlink(missing_ok=True)
            if not output.code or ".lock': File exists" not in output.stderr or time.monotonic() > deadline:
                return output
        elif time.monotonic() > deadline:
            fx.fail(lock_in_the_way(arguments[0], taken, 128))
        time.sleep(0.05)


def _same_repository(fx: GitFx, root: Path, common: Path) -> bool:
    return os.path.lexists(root / ".git") and layout_of(fx, root).common_dir == common


def write_index(fx: GitFx, root: Path, *arguments: str, stdin: bytes = b"") -> None:
    """Run a child that rewrites the shared index, and must succeed."""
    output = run_writer(fx, root, *arguments, locks=[layout_of(fx, root).git_dir / "index.lock"], stdin=stdin)
    if output.code:
        fx.fail(output.failure())


def child_was_killed(root: Path) -> bool:
    return os.path.exists(root / ".memhtml" / "run" / _CLAIM)


def remove_abandoned_locks(fx: GitFx, root: Path) -> None:
    """Remove the lock files that a killed child of ours left, and no others. The caller holds the checkout lock."""
    file = root / ".memhtml" / "run" / _CLAIM
    try:
        claim, claimed_at = json.loads(file.read_bytes()), file.stat().st_mtime
        if claim["version"] > _VERSION:
            reason = f"{file} has format version {claim['version']}; this memhtml knows {_VERSION}"
            fx.fail(GitFailure(command="update-index", reason=reason, advice="Upgrade memhtml."))
        names, commit = strings("locks", claim["locks"]), string("commit", claim["commit"])
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        pass  # an incomplete claim was written by a process that never started its child
    else:
        for name in names:
            if name.endswith(".lock") and ".." not in name.split("/") and "\0" not in name:
                _remove_if_ours(layout_of(fx, root).common_dir / name, claimed_at, commit)
    file.unlink(missing_ok=True)


def _remove_if_ours(lock: Path, claimed_at: float, commit: str) -> None:
    with suppress(FileNotFoundError):
        seen = lock.stat()
        if not claimed_at <= seen.st_mtime <= claimed_at + TIME_LIMIT:
            return
        # A ref's lock file holds the id that it is to get, which tells ours from another program's.
        if lock.name in ("index.lock", "config.lock") or lock.read_bytes().strip() in (b"", commit.encode()):
            remove_if_idle(lock)


def remove_if_idle(lock: Path) -> None:
    """Remove a lock file if it stays unchanged for a short wait, which shows that no program is using it."""
    with suppress(FileNotFoundError):
        seen = lock.stat()
        time.sleep(min(max(seen.st_mtime + _PATIENCE - time.time(), 0), _PATIENCE))
        now = lock.stat()
        if (now.st_ino, now.st_mtime_ns, now.st_size) == (seen.st_ino, seen.st_mtime_ns, seen.st_size):
            lock.unlink()
            logging.getLogger("memhtml").info("removed %s, which a killed writer left", lock)
