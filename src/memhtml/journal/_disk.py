"""The files of one journal. Everything here blocks, and raises ``OSError``."""

import errno
import os
import stat
from contextlib import suppress
from pathlib import Path

from returns.result import Failure, Result, Success

from memhtml._core.os.files import sync_directory
from memhtml.effect import split
from memhtml.journal._failures import UnknownEntryType, UnreadableEntry
from memhtml.journal._format import MAX_BYTES, Document, parse
from memhtml.journal._yaml import Malformed
from memhtml.journal.entry import validate_entry

# A file name holds 255 bytes, and a temporary one adds to the entry's.
MAX_NAME = 230
NO_SUCH_FILE = (errno.ENOENT, errno.ENAMETOOLONG)


def entry_path(directory: Path, name: str) -> Path:
    return directory / "records" / f"{name}.md"


def entry_names(directory: Path) -> list[str]:
    """The name of every entry's file, less ``.md``, in the order of the file names."""
    try:
        with os.scandir(directory / "records") as found:
            files = [item.name for item in found if item.name.endswith(".md") and not os.path.isdir(item)]
    except FileNotFoundError:
        return []
    return [file.removesuffix(".md") for file in sorted(files, key=os.fsencode)]


def read_file(path: Path) -> bytes | None:
    """The file, cut just past the size limit, or ``None`` if there is none."""
    try:
        # Without O_NONBLOCK, opening a named pipe would wait for ever.
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
            status = os.fstat(file.fileno())
            if not stat.S_ISREG(status.st_mode):
                raise OSError(errno.EINVAL, "Not a regular file", path)
            return file.read() if status.st_size <= MAX_BYTES else file.read(MAX_BYTES + 1)
    except OSError as error:
        if error.errno in NO_SUCH_FILE and not os.path.islink(path):
            return None
        raise


def understand(path: Path, data: bytes) -> Result[Document, UnreadableEntry | UnknownEntryType]:
    """The valid entry in the bytes of the file at ``path``."""
    try:
        document = parse(path.name.removesuffix(".md"), data)
    except Malformed as error:
        return Failure(UnreadableEntry(path=path, reason=str(error)))
    verdict = split(validate_entry(document.entry))
    if isinstance(verdict, Success):
        return Success(document)
    if isinstance(verdict.failure(), UnknownEntryType):
        return Failure(UnknownEntryType(type=document.entry.type, path=path))
    return Failure(UnreadableEntry(path=path, reason=str(verdict.failure())))


def create(directory: Path) -> None:
    """Make the journal's directories, so that they outlast a power cut."""
    (directory / "records").mkdir(0o755, parents=True, exist_ok=True)
    for made in (directory, *directory.parents):
        with suppress(OSError):  # An old ancestor may be unreadable, or on a filesystem that cannot sync.
            sync_directory(made)
