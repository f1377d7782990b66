"""Write files atomically and durably, and turn I/O errors into failures."""

import fcntl
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, TypeVar

from memhtml._core.os.links import NewerFile, UntrustedFile, read_file, unlinked_folder
from memhtml._core.os.points import reach_file
from memhtml.effect import Raise
from memhtml.failures import FormatTooNew, StorageFailure

T = TypeVar("T")


def storage_failure(operation: str, error: Exception, advice: str = "") -> StorageFailure:
    """The failure for an I/O, SQLite or decoding error, naming the cause and the file."""
    reason = str(error)
    if isinstance(error, OSError) and error.strerror:
        reason = error.strerror + (f": {os.fsdecode(error.filename)}" if error.filename else "")
    if isinstance(error, UntrustedFile):
        advice = error.advice
    kind = FormatTooNew if isinstance(error, NewerFile) else StorageFailure
    return kind(operation=operation, reason=reason, advice=advice)


@contextmanager
def failing_as(fx: Raise[StorageFailure], operation: str) -> Iterator[None]:
    """Turn an ``OSError`` in the block into a failure of ``operation``."""
    try:
        yield
    except OSError as error:
        fx.fail(storage_failure(operation, error))


def sync_descriptor(fd: int) -> None:
    """Force a file to the disk. On macOS plain ``fsync`` stops at the drive's cache."""
    reach_file("before", "file.sync")
    _force(fd)
    reach_file("after", "file.sync")


def _force(fd: int) -> None:
    if full := getattr(fcntl, "F_FULLFSYNC", None):
        with suppress(OSError):
            fcntl.fcntl(fd, full)
            return
    os.fsync(fd)


def sync_directory(directory: Path) -> None:
    """Make the creations, renames and removals in a directory durable. Raises ``OSError``."""
    fd = os.open(directory, os.O_RDONLY)
    try:
        sync_descriptor(fd)
    finally:
        os.close(fd)


def write_all(file: IO[bytes], *parts: bytes | memoryview) -> None:
    """Write to one of our own files, and hand the bytes to the kernel. Raises ``OSError``."""
    reach_file("before", "file.write")
    file.writelines(parts)
    file.flush()
    reach_file("after", "file.write")


class ChangedMeanwhile(OSError):
    """Another program has saved a file since it was read."""

    def __init__(self, path: Path) -> None:
        super().__init__(f"another program has just changed {path}, so it was left alone; try again")


def write_atomically(
    path: Path,
    data: bytes,
    *,
    sync: bool = True,
    mode: int = 0o666,
    only_if: Callable[[], bool] | None = None,
) -> None:
    """Replace ``path`` atomically, by renaming a file called ``<name>.<digits>``. Raises ``OSError``.

    ``only_if`` says whether the file is still as it was read. It is asked last, after the wait for the disk, and a no
    raises `ChangedMeanwhile`.
    """
    temporary = path.with_name(f"{path.name}.{int.from_bytes(os.urandom(6))}")
    try:
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            write_all(file, data)
            if sync:
                sync_descriptor(file.fileno())
        if only_if and not only_if():
            raise ChangedMeanwhile(path)
        temporary.replace(path)
    except BaseException:
        with suppress(OSError):
            temporary.unlink()
        raise
    if sync:
        sync_directory(path.parent)


def append_durably(path: Path, *entries: bytes, end: bytes) -> None:
    """Append entries that each finish with ``end``, after ending one that a kill cut short. Raises ``OSError``."""
    with path.open("a+b") as file:
        truncated = file.tell() and os.pread(file.fileno(), 1, file.tell() - 1) != end
        write_all(file, end if truncated else b"", *entries)
        sync_descriptor(file.fileno())
    sync_directory(path.parent)


def create_if_absent(path: Path) -> None:
    """Make an empty file that obeys the umask. One that SQLite makes is never writable by the group."""
    # An existing file is not opened: closing it would drop the locks that SQLite holds on it in this process.
    with suppress(FileExistsError):
        path.touch(exist_ok=False)


def in_fleeting_folder(folder: Path, create: Callable[[], T], *, parents: bool = False) -> T:
    """Call ``create``, which puts a file in a folder that git removes whenever it is empty. Raises ``OSError``."""

    def attempt() -> T:
        with suppress(FileExistsError):  # `exist_ok` raises if the folder is removed while it looks
            folder.mkdir(parents=parents)
        return create()

    for _ in range(3):
        with suppress(FileNotFoundError):
            return attempt()
    return attempt()


def is_or_becomes_bare(root: Path) -> bool:
    """Whether ``root`` is a bare repository, or one that is being made: its ``objects`` comes before its lock."""
    return not os.path.lexists(f"{root}/.git") and os.path.isdir(f"{root}/objects")


def ignored_directory(root: Path, name: str) -> Path:
    """``.memhtml/<name>`` of an existing root, created if need be. Raises ``OSError``.

    In a checkout it has its own ``.gitignore``, so ``git status`` stays clean whatever the store's ignore files say.
    Neither it nor any entry of it is a symbolic link.
    """
    directory = unlinked_folder(root, f".memhtml/{name}")
    is_bare = is_or_becomes_bare(root)
    with suppress(FileNotFoundError, UntrustedFile):
        if directory.is_dir() if is_bare else read_file(directory, ".gitignore", 2) == b"*\n":
            return directory
    directory.parent.mkdir(exist_ok=True)
    directory.mkdir(exist_ok=True)
    if not is_bare:
        # Synced, or after a power cut a person's `git add -A` would commit the folder.
        write_atomically(directory / ".gitignore", b"*\n")
    return directory
