"""Where a journal is on disk, and how its files are read and changed.

The plain functions block. A function that touches the disk raises ``OSError`` when the disk fails it.
"""

import errno
import hashlib
import os
import re
import stat
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import TypeVar

import attrs
from returns.result import Failure, Result, Success

from memhtml._core.os.files import sync_directory, write_atomically
from memhtml._core.os.flock import KernelLock
from memhtml._core.os.threads import in_thread
from memhtml.effect import Raise, split, uninterruptible
from memhtml.journal._failures import (
    DeleteFailure,
    EntryChanged,
    EntryNotFound,
    InvalidEntry,
    JournalLocked,
    UnknownEntryType,
    UnreadableEntry,
    UpdateFailure,
)
from memhtml.journal._format import MAX_BYTES, Document, Malformed, parse, render, revision_of
from memhtml.journal.entry import (
    FIELDS,
    EntryField,
    JournalEntry,
    bad_name,
    fields_given,
    merge,
    validate_entry,
)

NO_SUCH_FILE = (errno.ENOENT, errno.ENAMETOOLONG)

T = TypeVar("T")


def top_level(inside: Path) -> Path | None:
    """The real path of the checkout or bare repository that holds ``inside``, or ``None``."""
    start = Path(os.path.realpath(inside, strict=True))
    return next(filter(_is_top_level, (start, *start.parents)), None)


def _is_top_level(directory: Path) -> bool:
    if os.path.exists(directory / ".git"):
        return True
    is_git_directory = all(os.path.exists(directory / name) for name in ("HEAD", "objects", "refs"))
    return is_git_directory and directory.name != ".git"


def identity(top: Path) -> Path:
    """The path that names a repository from any of its worktrees: its main checkout or its git directory."""
    pointed = _pointer(top, top / ".git", "gitdir:")
    if pointed is None:
        return top
    main, linked, _ = pointed.partition("/.git/worktrees/")
    if not linked:
        # The worktrees of a bare repository or a submodule lie outside any `.git/worktrees`.
        main = _pointer(Path(pointed), Path(pointed, "commondir")) or pointed
    return Path(os.path.realpath(main or "/"))


def _pointer(base: Path, file: Path, label: str = "") -> str | None:
    """The path written in a ``.git`` or ``commondir`` file, resolved against ``base``, or ``None``."""
    try:
        text = os.fsdecode(file.read_bytes()).strip().removeprefix(label).strip() if file.is_file() else ""
    except OSError:
        return None
    return os.path.normpath(base / text) if text and "\0" not in text else None


def directory_name(repository: Path) -> str:
    """The name of a repository's journal: the last segment of its path, and 12 digits of the path's hash."""
    return f"{repository.name}-{hashlib.sha256(os.fsencode(repository)).hexdigest()[:12]}"


def journal_key(directory: Path) -> tuple[str, str]:
    """The two parts of the journal's `directory_name`. For a name of another form, its path is hashed."""
    real = Path(os.path.realpath(directory))
    name = directory.name if re.fullmatch(".*-[0-9a-f]{12}", directory.name) else directory_name(real)
    base, _, digest = name.rpartition("-")
    return base, digest


def journals_home() -> Path:
    """The directory that holds all of the user's journals."""
    state = Path(os.environ.get("XDG_STATE_HOME", ""))
    return (state if state.is_absolute() else expand_home(Path("~/.local/state"))) / "memhtml" / "journal"


def expand_home(path: Path) -> Path:
    try:
        return path.expanduser()
    except RuntimeError as error:  # The user is unknown, or has no home directory.
        raise OSError(str(error)) from error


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
        if error.errno in NO_SUCH_FILE and not os.path.islink(path):
            return None
        raise


def read_document(path: Path, data: bytes) -> Result[Document, UnreadableEntry | UnknownEntryType]:
    """Parse and validate ``data``, which is the content of the entry file at ``path``."""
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


def _create(directory: Path) -> None:
    """Make the journal's directories, and sync them so that they survive a power cut."""
    (directory / "records").mkdir(0o755, parents=True, exist_ok=True)
    for made in (directory, *directory.parents):
        with suppress(OSError):  # An old ancestor may be unreadable, or on a filesystem that cannot sync.
            sync_directory(made)


async def update_entry(
    fx: Raise[UpdateFailure],
    directory: Path,
    change: JournalEntry,
    mask: Collection[EntryField],
    allow_missing: bool,
    if_revision: str | None,
    wait: timedelta,
) -> JournalEntry:
    """Do the work of `Journal.update`, whose arguments have been checked."""
    path = entry_path(directory, change.name)

    def updated(found: bytes | None) -> tuple[JournalEntry, bytes]:
        """The new entry and the bytes of its file, given the bytes that the file has now."""
        _check_revision(fx, change.name, if_revision, found)
        stored: Document | None = None
        if found is not None:
            read = read_document(path, found)
            if isinstance(split(read), Success) or set(mask) != set(FIELDS):
                stored = fx.bind(read)
        elif not allow_missing:
            fx.fail(EntryNotFound(name=change.name))
        fields = mask or fields_given(change)
        merged = fx.bind(merge(stored.entry if stored else None, change, fields, int(time.time())))
        data = render(attrs.evolve(stored, entry=merged) if stored else Document(merged))
        if len(data) > MAX_BYTES:
            advice = "Keep the lines that matter, and point at the rest with a ref."
            fx.fail(InvalidEntry(reason="the entry is larger than the limit of 1 MiB", advice=advice))
        # Parsing the new bytes keeps an unreadable file off the disk, and gives the entry that `get` will.
        return fx.bind(read_document(path, data)).entry, data

    def prepare() -> None:
        if not os.path.isdir(path.parent):
            updated(None)  # An update that is going to be refused must not create the journal.
            _create(directory)

    def write() -> JournalEntry:
        entry, data = updated(read_file(path))
        write_atomically(path, data)
        return entry

    await in_thread(prepare)
    return await _exclusively(fx, directory, wait, write)


async def delete_entry(
    fx: Raise[DeleteFailure], directory: Path, name: str, if_revision: str | None, wait: timedelta
) -> bool:
    """Remove an entry's file, and return whether there was one."""
    path = entry_path(directory, name)

    def remove() -> bool:
        if if_revision is not None:
            _check_revision(fx, name, if_revision, read_file(path))
        try:
            path.unlink()
        except OSError as error:
            if error.errno not in NO_SUCH_FILE:
                raise
            return False
        sync_directory(path.parent)
        return True

    # An invalid name is accepted if a file has it, so that such a file can be deleted too.
    if (bad := bad_name(name)) and name not in await in_thread(entry_names, directory):
        fx.fail(bad)
    if await in_thread(os.path.lexists, directory) and await _exclusively(fx, directory, wait, remove):
        return True
    _check_revision(fx, name, if_revision, None)
    return False


def _check_revision(fx: Raise[EntryChanged], name: str, expected: str | None, data: bytes | None) -> None:
    if expected is not None and expected != (found := "" if data is None else revision_of(data)):
        fx.fail(EntryChanged(name=name, expected=expected, found=found))


async def _exclusively(
    fx: Raise[JournalLocked], directory: Path, wait: timedelta, work: Callable[[], T]
) -> T:
    """Run ``work`` in a thread while holding the journal's lock. Only the wait can be cancelled."""
    lock = KernelLock(directory / "write.lock")
    if not await lock.acquire(wait.total_seconds()):
        fx.fail(JournalLocked(waited=wait.total_seconds()))
    try:
        with uninterruptible():
            return await in_thread(work)
    finally:
        lock.release(remove=True)
