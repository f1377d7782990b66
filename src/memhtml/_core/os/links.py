"""Reach the files of a store without following a symbolic link, since a clone may have committed one."""

import errno
import os
import stat
from contextlib import suppress
from pathlib import Path


class UntrustedFile(OSError):
    """A file of the store that must not be used. ``advice`` gives the way out."""

    def __init__(self, path: Path, reason: str, advice: str) -> None:
        super().__init__(errno.EPERM, reason, str(path))
        self.advice = advice


class NewerFile(UntrustedFile):
    """A file that a later release of memhtml wrote."""


def _link(path: Path) -> UntrustedFile:
    advice = "Delete the link. If it is committed, remove it with `git rm` and commit that."
    return UntrustedFile(path, "memhtml follows no symbolic link in a store", advice)


def unlinked_path(root: Path, relative: str) -> Path:
    """``root / relative``, which need not exist. Raises `UntrustedFile` if any part below ``root`` is a link."""
    path = Path(root)
    for name in relative.split("/"):
        path /= name
        if os.path.islink(path):
            raise _link(path)
    return path


def unlinked_folder(root: Path, relative: str) -> Path:
    """`unlinked_path` for a folder in which no entry may be a link either, so that any name in it is safe."""
    folder = unlinked_path(root, relative)
    with suppress(FileNotFoundError, NotADirectoryError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_symlink():
                raise _link(Path(entry))
    return folder


def read_file(root: Path, relative: str, limit: int) -> bytes:
    """The content of a regular file of at most ``limit`` bytes. Raises `UntrustedFile`, or another ``OSError``."""
    path = unlinked_path(root, relative)
    found = path.stat()
    if not stat.S_ISREG(found.st_mode):
        raise UntrustedFile(path, "not a regular file", "Move it away.")
    if found.st_size > limit:
        reason = f"the file is {found.st_size:,} bytes long, and the limit is {limit:,}"
        raise UntrustedFile(path, reason, "Shorten it, or move it away.")
    return path.read_bytes()
