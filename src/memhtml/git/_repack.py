"""Fold the small packs that commits leave. Plumbing never starts ``git gc``, so nothing else would."""

import os
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path

from memhtml._os.files import ignored_directory
from memhtml._os.flock import KernelLock
from memhtml.git._keeping import OUR_PACKS
from memhtml.git._layout import layout_of
from memhtml.git._run import GitFx, command_line, environment, run_git

_EVERY = 32
_LOCK = "repack.lock"


def repack_if_due(fx: GitFx, root: Path) -> None:
    """Start a repack in the background once enough packs have arrived since the last one began.

    A geometric repack rewrites only small packs and drops no object, so it is safe beside any writer.
    """
    packs = layout_of(fx, root).packs
    if sum(name.endswith(".pack") for name in os.listdir(packs)) < _EVERY:
        return
    lock = KernelLock(ignored_directory(root, "run") / _LOCK)
    if not lock.try_acquire():
        return
    try:
        last = os.fstat(lock.fd)
        if _count_packs_since(packs, last.st_mtime if last.st_size else 0) < _EVERY:
            return
        os.pwrite(lock.fd, b"\n", 0)
        if run_git(fx, root, "config", "--type=bool", "memhtml.repack", accept=None).line == "false":
            return
        options = ("-d", "-q", "-n", "--geometric=2", "--no-write-bitmap-index", "--window=4", "--threads=1")
        child = subprocess.Popen(
            command_line(root, ("repack", *options)),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=environment(),
            pass_fds=[lock.fd],
            start_new_session=True,
        )
        threading.Thread(target=child.wait, name="memhtml repack", daemon=True).start()
    finally:
        os.close(lock.fd)  # not released: the child holds it until it ends


def _count_packs_since(packs: Path, moment: float) -> int:
    """Also removes what a killed writer left, once it is too old to be a live one's."""
    count = 0
    for entry in os.scandir(packs):
        with suppress(FileNotFoundError):
            modified = entry.stat().st_mtime
            count += entry.name.endswith(".pack") and modified > moment
            torn = entry.name.startswith(("tmp_pack_", "tmp_idx_", "tmp_rev_"))
            kept = entry.name.startswith(OUR_PACKS) and entry.name.endswith(".keep")
            if (torn or kept) and modified < time.time() - (86400 if torn else 600):
                os.unlink(entry)
    return count


def wait_for_repack(root: Path) -> None:
    """Block until no repack of ours runs in this store, so that it can be copied, measured or removed."""
    lock = KernelLock(root / ".memhtml" / "run" / _LOCK)
    with suppress(OSError):
        if lock.path.exists():
            lock.acquire_blocking()
            lock.release()
