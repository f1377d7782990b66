"""A journal's files. The functions here block, and raise ``OSError``."""

import errno
import os
import stat
from contextlib import suppress
from pathlib import Path

from memhtml._core.git.project.journals import JOURNAL_NAME, directory_name
from memhtml._core.os.files import sync_directory
from memhtml.journal._format import MAX_BYTES

_NO_SUCH_FILE = (errno.ENOENT, errno.ENAMETOOLONG)
_SLACK = 4096  # a file may grow while it is read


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
            files = [item.name for item in found if item.name.endswith(".md") and not _is_folder(item)]
    except FileNotFoundError:
        return []
    return [file.removesuffix(".md") for file in sorted(files, key=os.fsencode)]


def _is_folder(item: os.DirEntry[str]) -> bool:
    # The listing tells a plain file without a further call of the kernel.
    return not item.is_file(follow_symlinks=False) and os.path.isdir(item)


def read_file(path: Path | str) -> bytes | None:
    """The file's bytes, or ``None`` if it does not exist. Reading stops one byte past the size limit."""
    try:
        # Without O_NONBLOCK, opening a named pipe would wait for ever.
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            status = os.fstat(descriptor)
            if not stat.S_ISREG(status.st_mode):
                raise OSError(errno.EINVAL, "Not a regular file", path)
            data = b""
            while more := os.read(descriptor, min(status.st_size + _SLACK, MAX_BYTES + 1 - len(data))):
                data += more
            return data
        finally:
            os.close(descriptor)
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
