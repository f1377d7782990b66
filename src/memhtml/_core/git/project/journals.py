"""Where a repository's journal is. It is apart from the journal, so that a brief can tell cheaply if there is one.

The functions block.
"""

import hashlib
import json
import os
import re
from contextlib import suppress
from pathlib import Path

from memhtml._core.git.project import main_folder, origin_of, top_level
from memhtml._core.os.files import write_atomically
from memhtml._core.os.home import state_folder
from memhtml._core.os.links import read_file

_MAX_NOTE_BYTES = 64 * 1024
_OWNER = "repository"  # the file in which a journal notes where its repository has moved
_ORIGIN = "origin"  # and that in which it notes the mark of that repository's origin
JOURNAL_NAME = re.compile("[^/\0]*-[0-9a-f]{12}")


def directory_name(repository: Path) -> str:
    """The name of a repository's journal: the last segment of its path, and 12 digits of the path's hash."""
    return f"{repository.name}-{hashlib.sha256(os.fsencode(repository)).hexdigest()[:12]}"


def journal_directory(top: Path) -> Path:
    """The directory of the journal of the repository whose top level is ``top``."""
    journals, repository = state_folder() / "journal", main_folder(top)
    if (note := _read_note(repository)) and os.path.isdir(journals / note[0]):
        name, was, _ = note
        # If the same note is still where it was written, this repository is a copy, and gets its own journal.
        if os.path.realpath(was) == str(repository) or _read_note(Path(was)) != note:
            return journals / name
    directory = journals / directory_name(repository)
    while _has_moved_away(directory, repository) or _is_of_another_project(directory, top):
        directory = journals / directory_name(Path(directory, repository.name))
    return directory


def _has_moved_away(directory: Path, repository: Path) -> bool:
    """Whether the journal belongs to another repository, which was once at this one's path."""
    with suppress(OSError, ValueError):
        if (owner := read_file(directory, _OWNER, _MAX_NOTE_BYTES)) and (
            path := Path(os.fsdecode(owner))
        ) != repository:
            return (_read_note(path) or ("",))[0] == directory.name
    return False


def _is_of_another_project(directory: Path, top: Path) -> bool:
    """Whether an earlier repository at this path had the journal, and no origin shows this to be a clone of it."""
    try:
        origin = read_file(directory, _ORIGIN, _MAX_NOTE_BYTES).strip()
    except OSError:
        return False
    # The note is written first, so it is there if another process has just made the journal for this repository.
    is_noted = (_read_note(main_folder(top)) or ("",))[0] == directory.name
    return not is_noted and not (origin and origin == origin_of(top).encode())


def note_journal(top: Path, directory: Path) -> None:
    """If ``directory`` is the repository's journal and exists, name it in the git directory, which moves with it.

    A repository that cannot be written to keeps finding its journal by its path.
    """
    with suppress(OSError):
        repository = main_folder(top)
        note = directory.name, str(repository)
        noted = (_read_note(repository) or ())[:2]
        if (noted == note and _has_origin(directory, repository)) or directory != journal_directory(top):
            return
        if noted != note and directory.is_dir():
            write_atomically(_note_file(repository), json.dumps([*note, os.urandom(8).hex()]).encode())
            if directory.name != directory_name(repository):
                write_atomically(directory / _OWNER, os.fsencode(repository))
        if directory.is_dir():
            write_atomically(directory / _ORIGIN, origin_of(top).encode())


def _has_origin(directory: Path, repository: Path) -> bool:
    """Whether the journal has noted the origin since the repository's settings last changed."""
    with suppress(OSError):
        settings = _note_file(repository).with_name("config")
        return (directory / _ORIGIN).stat().st_mtime_ns > settings.stat().st_mtime_ns
    return False


def _note_file(repository: Path) -> Path:
    git_directory = repository / ".git" if os.path.isdir(repository / ".git") else repository
    return git_directory / "memhtml-journal.json"


def _read_note(repository: Path) -> tuple[str, str, object] | None:
    """The name of the repository's journal, where the repository was when that was noted, and a random mark.

    The mark tells a copy of this note from the one that a new repository at that place has written.
    """
    with suppress(OSError, ValueError):
        file = _note_file(repository)
        match json.loads(read_file(file.parent, file.name, _MAX_NOTE_BYTES)):
            case [str(name), str(was), *mark] if JOURNAL_NAME.fullmatch(name) and "\0" not in was:
                return name, was, mark
    return None


def may_have_journal(folder: Path) -> bool:
    """Whether the repository that holds ``folder`` has one. In doubt it is true, and opening it tells what is wrong."""
    try:
        return bool((top := top_level(folder)) and journal_directory(top).lstat())
    except OSError as error:
        return not isinstance(error, FileNotFoundError)


def claim_of_another(folder: Path) -> Path | None:
    """The file that alone keeps the repository that holds ``folder`` from the journal at its path, if there is one."""
    with suppress(OSError):
        if top := top_level(folder):
            directory = state_folder() / "journal" / directory_name(main_folder(top))
            if _is_of_another_project(directory, top) and not _has_moved_away(directory, main_folder(top)):
                return directory / _ORIGIN
    return None
