"""Changing an entry's file, one writer at a time."""

import os
import time
from collections.abc import Callable, Collection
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
from memhtml.journal._disk import (
    MAX_NAME,
    NO_SUCH_FILE,
    create,
    entry_names,
    entry_path,
    read_file,
    understand,
)
from memhtml.journal._failures import (
    DeleteFailure,
    EntryChanged,
    EntryNotFound,
    InvalidEntry,
    JournalLocked,
    UpdateFailure,
    quoted,
)
from memhtml.journal._format import MAX_BYTES, Document, render, revision_of
from memhtml.journal.entry import FIELDS, EntryField, JournalEntry, bad_name, fields_given, merge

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
