"""Where a journal is on disk, and how its files are read and changed."""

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
from returns.io import IOFailure, IOResult, IOSuccess
from returns.result import Failure, Result, Success

from memhtml._core.os.files import storage_failure, sync_directory, write_atomically
from memhtml._core.os.flock import KernelLock
from memhtml._core.os.threads import in_thread
from memhtml.effect import Do, Raise, split, uninterruptible
from memhtml.journal._failures import (
    DeleteFailure,
    EntryChanged,
    EntryNotFound,
    InvalidEntry,
    JournalLocked,
    UnknownEntryType,
    UnreadableEntry,
    UpdateFailure,
    quoted,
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


def top_level(inside: Path) -> Path | None:
    """The real path of the checkout, or bare repository, that holds ``inside``. Raises ``OSError``."""
    start = Path(os.path.realpath(inside, strict=True))
    return next(filter(_is_top_level, (start, *start.parents)), None)


def _is_top_level(directory: Path) -> bool:
    if os.path.exists(directory / ".git"):
        return True
    is_git_directory = all(os.path.exists(directory / name) for name in ("HEAD", "objects", "refs"))
    return is_git_directory and directory.name != ".git"


def identity(top: Path) -> Path:
    """The path that every worktree of the repository has in common."""
    pointed = _pointer(top, top / ".git", "gitdir:")
    if pointed is None:
        return top
    main, linked, _ = pointed.partition("/.git/worktrees/")
    if not linked:
        # The worktrees of a bare repository or a submodule lie outside any `.git/worktrees`.
        main = _pointer(Path(pointed), Path(pointed, "commondir")) or pointed
    return Path(os.path.realpath(main or "/"))


def _pointer(base: Path, file: Path, label: str = "") -> str | None:
    """The path that one of git's one-line files holds."""
    try:
        text = os.fsdecode(file.read_bytes()).strip().removeprefix(label).strip() if file.is_file() else ""
    except OSError:
        return None
    return os.path.normpath(base / text) if text and "\0" not in text else None


def directory_name(repository: Path) -> str:
    """``<base>-<hash12>`` for an identity."""
    return f"{repository.name}-{hashlib.sha256(os.fsencode(repository)).hexdigest()[:12]}"


def journal_key(directory: Path) -> tuple[str, str]:
    """The base and the hash that tell a journal from others: those in its name, or else those of its path."""
    real = Path(os.path.realpath(directory))
    name = directory.name if re.fullmatch(".*-[0-9a-f]{12}", directory.name) else directory_name(real)
    base, _, digest = name.rpartition("-")
    return base, digest


def journals_home() -> Path:
    """The directory of all journals. Raises ``RuntimeError`` if the user has no home."""
    state = Path(os.environ.get("XDG_STATE_HOME", ""))
    return (state if state.is_absolute() else Path.home() / ".local" / "state") / "memhtml" / "journal"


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


T = TypeVar("T")


@attrs.frozen
class Update:
    """One call of ``Journal.update``."""

    directory: Path
    change: JournalEntry
    mask: Collection[EntryField]
    allow_missing: bool
    if_revision: str | None

    async def run(self, wait: timedelta) -> IOResult[JournalEntry, UpdateFailure]:
        with Do[UpdateFailure]() as fx:
            if mistake := self._mistake():
                fx.fail(mistake)
            try:
                fx.bind(await in_thread(self._prepare))
                return IOSuccess(fx.bind(await _exclusively(fx, self.directory, wait, self._write)))
            except OSError as error:
                fx.fail(storage_failure("journal.write", error))
        return IOFailure(fx.failure)

    def _mistake(self) -> InvalidEntry | None:
        for field in self.mask:
            if field not in FIELDS:
                return InvalidEntry(reason=f"a mask may name {', '.join(FIELDS)}, but not {quoted(field)}")
        if len(self.change.name) > MAX_NAME:
            return InvalidEntry(reason=f"the name is longer than the limit of {MAX_NAME} characters")
        return bad_name(self.change.name)

    def _prepare(self) -> Result[None, UpdateFailure]:
        """Create the journal, unless the update is going to be refused."""
        with Do[UpdateFailure]() as fx:
            if not os.path.isdir(self.directory / "records"):
                self._outcome(fx, None)
                create(self.directory)
            return Success(None)
        return Failure(fx.failure)

    def _write(self) -> Result[JournalEntry, UpdateFailure]:
        with Do[UpdateFailure]() as fx:
            entry, data = self._outcome(fx, read_file(self._path))
            write_atomically(self._path, data)
            return Success(entry)
        return Failure(fx.failure)

    @property
    def _path(self) -> Path:
        return entry_path(self.directory, self.change.name)

    def _outcome(self, fx: Raise[UpdateFailure], found: bytes | None) -> tuple[JournalEntry, bytes]:
        """The entry and the file that replace the file ``found``."""
        _check_revision(fx, self.change.name, self.if_revision, found)
        mask = self.mask or fields_given(self.change)
        stored: Document | None = None
        if found is not None:
            read = understand(self._path, found)
            if isinstance(split(read), Success) or set(self.mask) != set(FIELDS):
                stored = fx.bind(read)
        elif not self.allow_missing:
            fx.fail(EntryNotFound(name=self.change.name))
        merged = fx.bind(merge(stored.entry if stored else None, self.change, mask, int(time.time())))
        data = render(attrs.evolve(stored, entry=merged) if stored else Document(merged))
        if len(data) > MAX_BYTES:
            advice = "Keep the lines that matter, and point at the rest with a ref."
            fx.fail(InvalidEntry(reason="the entry is larger than the limit of 1 MiB", advice=advice))
        # Read back before it is written: the answer is what `get` will give, and no unreadable file lands.
        return fx.bind(understand(self._path, data)).entry, data


@attrs.frozen
class Delete:
    """One call of ``Journal.delete``."""

    directory: Path
    name: str
    allow_missing: bool
    if_revision: str | None

    async def run(self, wait: timedelta) -> IOResult[bool, DeleteFailure]:
        with Do[DeleteFailure]() as fx:
            try:
                # A file with a bad name is a corrupt entry like any other, so it too can be deleted.
                bad = bad_name(self.name)
                if bad and self.name not in await in_thread(entry_names, self.directory):
                    fx.fail(bad)
                if not await in_thread(os.path.lexists, self.directory):
                    return IOSuccess(self._absent(fx))
                return IOSuccess(fx.bind(await _exclusively(fx, self.directory, wait, self._remove)))
            except OSError as error:
                fx.fail(storage_failure("journal.delete", error))
        return IOFailure(fx.failure)

    def _remove(self) -> Result[bool, DeleteFailure]:
        path = entry_path(self.directory, self.name)
        with Do[DeleteFailure]() as fx:
            if self.if_revision is not None:
                _check_revision(fx, self.name, self.if_revision, read_file(path))
            try:
                path.unlink()
            except OSError as error:
                if error.errno not in NO_SUCH_FILE:
                    raise
                return Success(self._absent(fx))
            sync_directory(path.parent)
            return Success(True)
        return Failure(fx.failure)

    def _absent(self, fx: Raise[DeleteFailure]) -> bool:
        _check_revision(fx, self.name, self.if_revision, None)
        if not self.allow_missing:
            fx.fail(EntryNotFound(name=self.name))
        return False


def _check_revision(fx: Raise[EntryChanged], name: str, expected: str | None, data: bytes | None) -> None:
    if expected is not None and expected != (found := "" if data is None else revision_of(data)):
        fx.fail(EntryChanged(name=name, expected=expected, found=found))


async def _exclusively(
    fx: Raise[JournalLocked], directory: Path, wait: timedelta, work: Callable[[], T]
) -> T:
    """Do blocking work under the journal's lock. Only the wait can be cancelled. Raises ``OSError``."""
    lock = KernelLock(directory / "write.lock")
    if not await lock.acquire(wait.total_seconds()):
        fx.fail(JournalLocked(waited=wait.total_seconds()))
    try:
        with uninterruptible():
            return await in_thread(work)
    finally:
        lock.release(remove=True)
