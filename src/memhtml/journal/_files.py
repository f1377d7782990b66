"""Where a journal is on disk, and its files. The functions here block, and raise ``OSError``."""

import errno
import hashlib
import json
import os
import re
import stat
from contextlib import suppress
from pathlib import Path

from memhtml._core.git.project import main_folder
from memhtml._core.os.files import sync_directory, write_atomically
from memhtml._core.os.home import state_folder
from memhtml.journal._format import MAX_BYTES

_NO_SUCH_FILE = (errno.ENOENT, errno.ENAMETOOLONG)
_OWNER = "repository"  # the file in which a journal notes where its repository has moved
_NAME = re.compile("[^/\0]*-[0-9a-f]{12}")


def directory_name(repository: Path) -> str:
    """The name of a repository's journal: the last segment of its path, and 12 digits of the path's hash."""
    return f"{repository.name}-{hashlib.sha256(os.fsencode(repository)).hexdigest()[:12]}"


def journal_key(directory: Path) -> tuple[str, str]:
    """The two parts of the journal's `directory_name`. For a name of another form, its path is hashed."""
    real = Path(os.path.realpath(directory))
    name = directory.name if _NAME.fullmatch(directory.name) else directory_name(real)
    base, _, digest = name.rpartition("-")
    return base, digest


def journal_directory(top: Path) -> Path:
    """The directory of the journal of the repository whose top level is ``top``."""
    journals, repository = state_folder() / "journal", main_folder(top)
    if (note := _read_note(repository)) and os.path.isdir(journals / note[0]):
        name, was, _ = note
        # If the same note is still where it was written, this repository is a copy, and gets its own journal.
        if os.path.realpath(was) == str(repository) or _read_note(Path(was)) != note:
            return journals / name
    directory = journals / directory_name(repository)
    while _has_moved_away(directory, repository):
        directory = journals / directory_name(Path(directory, repository.name))
    return directory


def _has_moved_away(directory: Path, repository: Path) -> bool:
    """Whether the journal belongs to another repository, which was once at this one's path."""
    with suppress(OSError, ValueError):
        if (owner := read_file(directory / _OWNER)) and (path := Path(os.fsdecode(owner))) != repository:
            return (_read_note(path) or ("",))[0] == directory.name
    return False


def note_journal(top: Path, directory: Path) -> None:
    """If ``directory`` is the repository's journal and exists, name it in the git directory, which moves with it.

    A repository that cannot be written to keeps finding its journal by its path.
    """
    with suppress(OSError):
        repository = main_folder(top)
        note = directory.name, str(repository)
        noted = (_read_note(repository) or ())[:2]
        if noted != note and directory == journal_directory(top) and directory.is_dir():
            write_atomically(_note_file(repository), json.dumps([*note, os.urandom(8).hex()]).encode())
            if directory.name != directory_name(repository):
                write_atomically(directory / _OWNER, os.fsencode(repository))


def _note_file(repository: Path) -> Path:
    git_directory = repository / ".git" if os.path.isdir(repository / ".git") else repository
    return git_directory / "memhtml-journal.json"


def _read_note(repository: Path) -> tuple[str, str, object] | None:
    """The name of the repository's journal, where the repository was when that was noted, and a random mark.

    The mark tells a copy of this note from the one that a new repository at that place has written.
    """
    with suppress(OSError, ValueError):
        match json.loads(read_file(_note_file(repository)) or b"null"):
            case [str(name), str(was), *mark] if _NAME.fullmatch(name) and "\0" not in was:
                return name, was, mark
    return None


def entry_path(directory: Path, name: str) -> Path:
    return directory / "records" / f"{name}.md"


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
