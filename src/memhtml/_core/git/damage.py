"""Mend the index and the working files after a power cut. Neither is synced, since commits hold all that they do."""

import logging
import math
import os
import stat
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from memhtml._core.git.checkout import is_sparse, is_truncated, set_entries, sync_files
from memhtml._core.git.index import index_is_damaged, index_locked, next_index
from memhtml._core.git.lease import is_idle
from memhtml._core.git.objects import (
    FILE_MODE,
    MAX_FILE_BYTES,
    Blob,
    Oversize,
    read_blobs,
    read_objects,
    resolve_commit,
)
from memhtml._core.git.process import GitFx, decode, nul_terminated, run_git
from memhtml._core.os.files import append_durably, ignored_directory
from memhtml.effect.events import note

ANY_TIME = (-math.inf, math.inf)

_SCAFFOLD = ("memhtml.config.json", ".gitignore", ".gitattributes")
_PAGE = 4096
# The paths that a repair is about to write. Its own steps erase the signs by which it knew them, and it may be killed.
_MENDING = ".memhtml/run/mending"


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
            tracked = run_git(fx, root, "ls-files", "-z", env={"GIT_INDEX_FILE": str(index.file)}).fields
            _begin_mending(root, blank := blank_files(fx, root, tracked, ANY_TIME))
        note("repair", f"rebuilt git's damaged index in {root}", level=logging.WARNING, what="index")
        mend_blank_files(fx, root, blank, cut=ANY_TIME)


def being_mended(root: Path) -> set[str]:
    """The paths of a repair that has not ended."""
    with suppress(FileNotFoundError):
        return set(decode((root / _MENDING).read_bytes()).split("\0"))
    return set()


def _begin_mending(root: Path, paths: Iterable[str]) -> None:
    if new := set(paths) - being_mended(root):
        ignored_directory(root, "run")
        append_durably(root / _MENDING, nul_terminated(new), end=b"\0")


def end_mending(root: Path) -> None:
    """Make what a repair wrote durable, and then forget its paths."""
    if paths := being_mended(root):
        sync_files(root, paths)
        (root / _MENDING).unlink()


def blank_files(fx: GitFx, root: Path, paths: Iterable[str] | None, cut: tuple[float, float]) -> list[str]:
    """The tracked files of ours, among ``paths`` or all, that a power cut blanked or that are `being_mended`.

    Nobody fills a page of a file with zeros, but a person may empty a file. So an empty one counts only if it was
    last written between the two times of ``cut``.
    """
    paths = run_git(fx, root, "ls-files", "-z").fields if paths is None else paths
    ours = (
        path for path in paths if path.endswith(".html") or path.startswith(".memhtml/") or path in _SCAFFOLD
    )
    begun = being_mended(root)
    return [path for path in ours if path in begun or _is_blank(root / path, cut)]


def mend_blank_files(
    fx: GitFx, root: Path, paths: Iterable[str], *, cut: tuple[float, float] = (0, 0)
) -> bool:
    """Write the `blank_files` again from the index, or from HEAD if they were staged blank. False if none was."""
    blank = blank_files(fx, root, paths, cut)
    staged = _with_content(fx, root, ":0", blank)
    committed = _with_content(fx, root, "HEAD", [path for path in blank if path not in staged])
    begun = being_mended(root)

    def needs(path: str, blob: Blob) -> bool:
        if not is_idle(file := root / path):
            return path in begun and not os.path.lexists(file)
        return _is_blank(file, cut) or (
            path in begun and file.is_file() and is_truncated(fx, root, path, [blob])
        )

    if files := {path: blob for path, blob in (staged | committed).items() if needs(path, blob)}:
        _begin_mending(root, files)
        # git leaves alone a file whose size and time are as the index has them, whatever it holds.
        for path in files:
            with suppress(FileNotFoundError):
                os.utime(root / path, (1, 1), follow_symlinks=False)
        set_entries(fx, root, {path: blob for path, blob in files.items() if path in committed}, files)
        text = f"restored {len(files)} empty or zeroed files in {root}"
        note("repair", text, level=logging.WARNING, what="files")
    end_mending(root)
    return bool(files)


def committed_blank(fx: GitFx, root: Path, blank: Sequence[str], since: str, tip: str) -> dict[str, Blob]:
    """What the ``blank`` files held before someone committed them blank, between ``since`` and ``tip``."""
    paths = set(blank) - set(_with_content(fx, root, tip, blank))
    if not paths:
        return {}
    asked = ("--first-parent", "--end-of-options", f"{since}..{tip}")
    files: dict[str, Blob] = {}
    for commit in run_git(fx, root, "rev-list", *asked, accept=None).line.split():
        files |= _with_content(fx, root, f"{commit}^", sorted(paths - set(files)))
    return files


def _with_content(fx: GitFx, root: Path, rev: str, paths: Sequence[str]) -> dict[str, Blob]:
    """The files of a commit, or of a stage of the index, that are not blank there."""
    found = zip(
        paths, read_objects(fx, root, [f"{rev}:{path}" for path in paths], content=False), strict=True
    )
    shas = {path: it.sha for path, it in found if it}
    contents = zip(shas.items(), read_blobs(fx, root, list(shas.values())), strict=True)
    return {
        path: Blob(FILE_MODE, sha)
        for (path, sha), content in contents
        if isinstance(content, Oversize) or (content and not _is_zeroed(content))
    }


def _is_blank(file: Path, cut: tuple[float, float]) -> bool:
    with suppress(OSError, ValueError):
        if stat.S_ISREG((found := file.lstat()).st_mode):
            if not found.st_size:
                return cut[0] < found.st_mtime_ns / 1e9 <= cut[1]
            with file.open("rb", buffering=0) as opened:
                return _is_zeroed(opened.read(min(found.st_size, MAX_FILE_BYTES)))
    return False


def _is_zeroed(content: bytes) -> bool:
    """Whether any page of a file holds nothing but zeros, since each reaches the disk by itself."""
    pages = (content[at : at + _PAGE] for at in range(0, len(content), _PAGE)) if b"\0" in content else ()
    return any(not page.strip(b"\0") for page in pages)
