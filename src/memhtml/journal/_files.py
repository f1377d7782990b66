"""A journal's files. The functions here block, and raise ``OSError``."""

import errno
import os
import stat
from contextlib import suppress
from pathlib import Path

from memhtml._core.git.journals import JOURNAL_NAME, directory_name
from memhtml._core.os.files import sync_directory
from memhtml.journal._format import MAX_BYTES

_NO_SUCH_FILE = (errno.ENOENT, errno.ENAMETOOLONG)


def journal_key(directory: Path) -> tuple[str, str]:
    """The two parts of the journal's `directory_name`. For a name of another form, its path is hashed."""
    real = Path(os.path.realpath(directory))
    name = directory.name if JOURNAL_NAME.fullmatch(directory.name) else directory_name(real)
    base, _, digest = name.rpartition("-")
    return base, digest


def entry_path(directory: Path, name: str) -> Path:
    return directory / "records" / f"{name}.md"


def evidence_path(directory: Path, name: str) -> Path:
    return directory / "evidence" / f"{name}.json"


def entry_names(directory: Path) -> list[str]:
    """The names of the entry files without their ``.md``, sorted by file name."""
    try:
        with os.scandir(directory / "records") as found:
            files = [item.name for item in found if item.name.endswith(".md") and not os.path.isdir(item)]
    except FileNotFoundError:
        return []
    return [file.removesuffix(".md") for file in sorted(files, key=os.fsencode)]


def read_file(path: Path) -> bytes | None:
    """The file's bytes, or ``None`` if it does not exist. Reading stops one byte past the size limit."""
    try:
        # Without O_NONBLOCK, opening a named pipe would wait for ever.
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
            status = os.fstat(file.fileno())
            if not stat.S_ISREG(status.st_mode):
                raise OSError(errno.EINVAL, "Not a regular file", path)
            return file.read() if status.st_size <= MAX_BYTES else file.read(MAX_BYTES + 1)
    except OSError as error:
        if error.errno in _NO_SUCH_FILE and not os.path.islink(path):
            return None
        raise


def remove_file(path: Path) -> bool:
    """Remove the file and sync its directory. Return whether it existed."""
    try:
        path.unlink()
    except OSError as error:
        if error.errno in _NO_SUCH_FILE:
            return False
        raise
    sync_directory(path.parent)
    return True


def create_journal(directory: Path) -> None:
    """Make the journal's directories, and sync them so that they survive a power cut."""
    (directory / "records").mkdir(0o755, parents=True, exist_ok=True)
    for made in (directory, *directory.parents):
        with suppress(OSError):  # An old ancestor may be unreadable, or on a filesystem that cannot sync.
            sync_directory(made)
