"""Mend the index and the working files after a power cut. Neither is synced, since commits hold all that they do."""

import logging
import math
import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from memhtml._core.git.checkout import is_sparse, set_entries
from memhtml._core.git.index import index_is_damaged, index_locked, next_index
from memhtml._core.git.lease import is_idle
from memhtml._core.git.objects import FILE_MODE, Blob, read_objects, resolve_commit
from memhtml._core.git.process import GitFx, run_git
from memhtml.effect.events import note

ANY_TIME = (-math.inf, math.inf)


def mend_index(fx: GitFx, root: Path) -> None:
    """Rebuild a damaged index from HEAD, and mend blank files. What was staged stays in the working tree."""
    if not index_is_damaged(fx, root):
        return
    with index_locked(fx, root):
        with next_index(fx, root, empty=True) as index:
            index.run("read-tree", resolve_commit(fx, root, "HEAD") or "--empty")
            index.run("update-index", "-q", "--refresh", check=False)
            if is_sparse(fx, root):
                index.run("sparse-checkout", "reapply", check=False)
        note("repair", f"rebuilt git's damaged index in {root}", level=logging.WARNING, what="index")
        mend_blank_files(fx, root, cut=ANY_TIME)


def mend_blank_files(
    fx: GitFx, root: Path, paths: Iterable[str] | None = None, *, cut: tuple[float, float] = (0, 0)
) -> bool:
    """Write again the tracked files of ours, among ``paths`` or all, that a power cut blanked. False if none was.

    Nobody fills a file with zeros, but a person may empty one. So an empty file counts only if it was last written
    between the two times of ``cut``.
    """
    paths = run_git(fx, root, "ls-files", "-z").fields if paths is None else paths
    ours = (path for path in paths if path.endswith(".html") or path.startswith(".memhtml/"))
    blank = [path for path in ours if _is_blank(root / path, cut)]
    staged = read_objects(fx, root, [f":0:{path}" for path in blank])
    files = {
        path: Blob(FILE_MODE, blob.sha)
        for path, blob in zip(blank, staged, strict=True)
        if blob and blob.content.strip(b"\0") and is_idle(root / path) and _is_blank(root / path, cut)
    }
    if files:
        # git leaves alone a file whose size and time are as the index has them, whatever it holds.
        for path in files:
            os.utime(root / path, (1, 1), follow_symlinks=False)
        set_entries(fx, root, {}, files)
        text = f"restored {len(files)} empty or zeroed files in {root}"
        note("repair", text, level=logging.WARNING, what="files")
    return bool(files)


def _is_blank(file: Path, cut: tuple[float, float]) -> bool:
    with suppress(OSError, ValueError):
        if stat.S_ISREG((found := file.lstat()).st_mode):
            if not found.st_size:
                return cut[0] < found.st_mtime_ns / 1e9 <= cut[1]
            with file.open("rb", buffering=0) as opened:
                return opened.read(1) == b"\0" and not opened.readall().strip(b"\0")
    return False
