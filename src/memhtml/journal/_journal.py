"""`Journal`, which has the operations on a journal, and `open_journal`, which finds one."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar, cast, final

import anyio.lowlevel
import attrs
from returns.io import IOFailure, IOResult, IOSuccess
from returns.result import Failure, Success

from memhtml._core.git.project import top_level
from memhtml._core.git.project.journals import journal_directory, note_journal
from memhtml._core.os.arguments import (
    duration,
    flag,
    instance_of,
    number,
    optional_string,
    string,
    strings,
    wrong_argument,
)
from memhtml._core.os.clock import epoch_seconds
from memhtml._core.os.files import ChangedMeanwhile, failing_as, storage_failure, write_atomically
from memhtml._core.os.flock import KernelLock
from memhtml._core.os.home import expand_home
from memhtml._core.os.points import reach
from memhtml._core.os.threads import in_thread
from memhtml._core.planning.screening import refuses_secrets
from memhtml.effect import Do, Raise, split, uninterruptible
from memhtml.effect.events import note_lock_wait, observed_methods
from memhtml.failures import CredentialRefused, StorageFailure
from memhtml.journal import _files
from memhtml.journal._brief import DEFAULT_BUDGET, MIN_BUDGET, Brief, write_brief
from memhtml.journal._entry import (
    FIELDS,
    EntryField,
    JournalEntry,
    Promotion,
    bad_name,
    bad_update,
    fields_given,
    merge,
    secrets_among,
)
from memhtml.journal._failures import (
    DeleteFailure,
    EntryChanged,
    EntryNotFound,
    GetFailure,
    InvalidEntry,
    JournalLocked,
    NotAJournal,
    OpenFailure,
    RepositoryNotFound,
    UpdateFailure,
)
from memhtml.journal._format import MAX_BYTES, Document, Malformed, decode, read_document, render, revision_of
from memhtml.journal._inspection import (
    Inspection,
    RefResolver,
    Verification,
    cited_lines,
    default_resolver,
    drifted,
    inspect_files,
    unresolvable,
)

if TYPE_CHECKING:
    from memhtml.journal._promotion import PromoteFailure
    from memhtml.record import MemoryType
    from memhtml.store import Store

T = TypeVar("T")
_MOST_RETRIES = 5


async def open_journal(
    inside: Path = Path(), *, directory: Path | None = None
) -> IOResult[Journal, OpenFailure]:
    """Find the journal of the git repository that holds ``inside``. No journal is created.

    All worktrees of a repository share one journal, which it keeps when it is moved. With ``directory``, the
    journal kept there is opened instead, and the repository, if there is one, serves only to resolve refs.
    """

    def locate() -> IOResult[Journal, OpenFailure]:
        top = top_level(inside)
        if directory is not None:
            named = Journal(expand_home(Path(directory)), repository=top)
            # A journal's `records` folder looks like an empty journal, so a write would nest a new one in it.
            if named.directory.name == "records" and any(named.directory.glob("*.md")):
                reason = f"{named.directory} holds a journal's entries, and is not the journal"
                advice = f"Name the directory above it, {named.directory.parent}."
                return IOFailure(NotAJournal(reason=reason, advice=advice))
            return IOSuccess(named)
        if top is None:
            return IOFailure(RepositoryNotFound(path=Path(inside).absolute()))
        found = journal_directory(top)
        note_journal(top, found)
        return IOSuccess(Journal(found, repository=top))

    try:
        return await in_thread(locate)
    except OSError as error:
        return IOFailure(storage_failure("journal.open", error))


def _absolute(path: Path) -> Path:
    return Path(path).absolute()


@final
@attrs.frozen
@observed_methods("journal.")
class Journal:
    """The journal in ``directory``, which need not exist until the first write. `open_journal` finds it.

    Files that refs name are looked for in ``repository``. A write waits ``wait`` for other writers;
    reads never wait.
    """

    directory: Path = attrs.field(converter=_absolute)
    repository: Path | None = attrs.field(default=None, kw_only=True)
    wait: timedelta = attrs.field(default=timedelta(seconds=30), kw_only=True)

    def __attrs_post_init__(self) -> None:
        duration("wait", self.wait)

    async def get(self, name: str) -> IOResult[JournalEntry, GetFailure]:
        """Read the entry that has this name."""
        with Do[GetFailure]() as fx, failing_as(fx, "journal.read"):
            if bad := bad_name(name):
                fx.fail(bad)
            path = _files.entry_path(self.directory, name)
            data = await in_thread(_files.read_file, path)
            if data is None:
                fx.fail(EntryNotFound(name=name))
            return IOSuccess(fx.bind(await in_thread(read_document, path, data)).entry)
        return IOFailure(fx.failure)

    async def update(
        self,
        entry: JournalEntry,
        *,
        mask: Collection[EntryField] = (),
        allow_missing: bool = False,
        if_revision: str | None = None,
        store_root: Path | None = None,
        allow_secrets: bool = False,
    ) -> IOResult[JournalEntry, UpdateFailure]:
        """Write fields of ``entry`` over the stored one and return the result once it is on the disk.

        ``mask`` names the fields to write, even if they are empty. Without it, the fields that are not empty
        are written. Lists are replaced whole. The type may be in any letter case, and cannot change.
        ``allow_missing`` creates an absent entry. With ``if_revision`` the stored entry must still have that
        revision, or be absent if that is ``""``. Only a mask of all six fields overwrites an invalid file.

        A credential in a written field is a `CredentialRefused`, unless ``allow_secrets`` is set, or
        ``git config memhtml.secrets`` is ``warn`` in the journal's repository or in the store at ``store_root``, and
        has no other value in either.
        """
        _check_options(allow_missing, if_revision)
        change = instance_of("entry", entry, JournalEntry)
        masked = cast("tuple[EntryField, ...]", strings("mask", mask or ()))
        fields, allow_secrets = masked or fields_given(change), flag("allow_secrets", allow_secrets)
        path = _files.entry_path(self.directory, change.name)

        def updated(found: bytes | None) -> tuple[JournalEntry, bytes]:
            """The new entry and the bytes of its file, given the bytes that the file has now."""
            _check_revision(fx, change.name, if_revision, found)
            stored: Document | None = None
            if found is not None:
                read = read_document(path, found)
                if isinstance(split(read), Success) or set(masked) != set(FIELDS):
                    stored = fx.bind(read)
            elif not allow_missing:
                fx.fail(EntryNotFound(name=change.name))
            merged = fx.bind(merge(stored.entry if stored else None, change, fields, int(epoch_seconds())))
            if found and stored and found != render(stored):
                from memhtml.journal._revising import revised  # few entries have been edited by hand

                data = revised(found, stored, merged)
            else:
                data = render(attrs.evolve(stored, entry=merged) if stored else Document(merged))
            if len(data) > MAX_BYTES:
                advice = "Keep the lines that matter, and point at the rest with a ref."
                fx.fail(InvalidEntry(reason="the entry is larger than the limit of 1 MiB", advice=advice))
            # Parsing the new bytes keeps an unreadable file off the disk, and gives the entry that `get` will.
            return fx.bind(read_document(path, data)).entry, data

        def prepare() -> None:
            roots = map(Path, filter(None, (self.repository, store_root)))
            if not allow_secrets and (found := secrets_among(change, fields)) and refuses_secrets(*roots):
                fx.fail(CredentialRefused(findings=tuple(found)))
            if not os.path.isdir(path.parent):
                updated(None)  # An update that is going to be refused must not create the journal.
                _files.create_journal(self.directory)
                if self.repository:
                    note_journal(Path(self.repository), self.directory)

        def write() -> JournalEntry:
            entry = _replace(path, updated)
            targets = cited_lines(entry).values()
            has_lines = targets or os.path.lexists(_files.evidence_path(self.directory, entry.name))
            if self.repository and "refs" in fields and has_lines:
                from memhtml.journal._drift import Drift  # few refs name lines

                Drift(self.directory, Path(self.repository)).note(entry.name, targets)
            return entry

        with Do[UpdateFailure]() as fx, failing_as(fx, "journal.write"):
            if bad := bad_update(change.name, masked):
                fx.fail(bad)
            await in_thread(prepare)
            return IOSuccess(await self._exclusively(fx, write))
        return IOFailure(fx.failure)

    async def delete(
        self, name: str, *, allow_missing: bool = False, if_revision: str | None = None
    ) -> IOResult[bool, DeleteFailure]:
        """Remove an entry permanently, even an unreadable one, and return whether there was one."""
        _check_options(allow_missing, if_revision)
        path = _files.entry_path(self.directory, string("name", name))

        def remove() -> bool:
            if if_revision is not None:
                _check_revision(fx, name, if_revision, _files.read_file(path))
            _files.remove_file(_files.evidence_path(self.directory, name))
            return _files.remove_file(path)

        with Do[DeleteFailure]() as fx, failing_as(fx, "journal.delete"):
            # An invalid name is accepted if a file has it, so that such a file can be deleted too.
            if (bad := bad_name(name)) and name not in await in_thread(_files.entry_names, self.directory):
                fx.fail(bad)
            if await in_thread(os.path.lexists, self.directory) and await self._exclusively(fx, remove):
                return IOSuccess(True)
            _check_revision(fx, name, if_revision, None)
            return IOSuccess(False) if allow_missing else IOFailure(EntryNotFound(name=name))
        return IOFailure(fx.failure)

    async def list(self, *, grep: str = "") -> IOResult[tuple[JournalEntry, ...], StorageFailure]:
        """List the readable entries by name. ``grep`` keeps those that hold that text, in any letter case."""
        return (await self.inspect(grep=grep)).map(lambda found: found.entries)

    async def inspect(self, *, grep: str = "") -> IOResult[Inspection, StorageFailure]:
        """List the entries as `list` does, with the journal's issues. A bad file does not fail the call."""
        try:
            return IOSuccess(await in_thread(inspect_files, self.directory, grep))
        except OSError as error:
            return IOFailure(storage_failure("journal.read", error))

    async def verify(
        self, *, store: Store | None = None, resolve: RefResolver | None = None
    ) -> IOResult[Verification, StorageFailure]:
        """Report the issues that `inspect` finds, and a warning for each ref that ``resolve`` rejects.

        ``resolve`` is asked about every ref, and is ``self.resolver(store=store)`` unless it is given. Without it,
        a ref to lines of a file is checked as a citation is: it holds if they moved, and is reported if they changed.
        """
        repository = None if resolve else self.repository
        resolve = resolve or self.resolver(store=store)
        with Do[StorageFailure]() as fx:
            found = await fx(self.inspect())
            issues = [*found.issues]
            judged = (
                await in_thread(drifted, self.directory, Path(repository), found.entries)
                if repository
                else {}
            )
            for entry in found.entries:
                await anyio.lowlevel.checkpoint()
                for ref in entry.refs:
                    if (entry.name, ref) in judged:
                        issues += filter(None, [judged[entry.name, ref]])
                    elif isinstance(split(await resolve(ref)), Failure):
                        issues.append(unresolvable(self.directory, entry, ref))
            return IOSuccess(Verification(entries=len(found.entries), issues=tuple(issues)))
        return IOFailure(fx.failure)

    def resolver(self, *, store: Store | None = None) -> RefResolver:
        """Return the resolver that `verify` uses by default. A resolver of your own can fall back on it.

        It looks for ``doc`` and ``file:`` targets in the repository and ``memory:`` targets in ``store``,
        following moves and corrections. It accepts every other ref unchecked, so it never runs a command.
        """
        return default_resolver(self.repository, store)

    async def read_cursor(self) -> IOResult[str, StorageFailure]:
        """Read ``cursor.md``, where older programs noted how far they got. It is ``""`` if absent."""
        path = self.directory / "cursor.md"
        try:
            data = await in_thread(_files.read_file, path)
            return IOSuccess(decode(data or b""))
        except OSError as error:
            return IOFailure(storage_failure("journal.read", error))
        except Malformed as error:
            return IOFailure(StorageFailure(operation="journal.read", reason=f"{path}: {error}"))

    async def brief(self, *, budget: int = DEFAULT_BUDGET) -> IOResult[Brief, StorageFailure]:
        """Sum up the open plans, decisions and eliminations in Markdown, and say what was left out.

        It is at most ``budget`` bytes of UTF-8. Raises ``ValueError`` for a budget under 500.
        """
        if number("budget", budget) < MIN_BUDGET:
            raise ValueError(f"a brief needs a budget of at least {MIN_BUDGET} bytes, not {budget}")
        with Do[StorageFailure]() as fx:
            return IOSuccess(await in_thread(write_brief, await fx(self.inspect()), budget))
        return IOFailure(fx.failure)

    async def promote(
        self, name: str, *, store: Store, memory_type: MemoryType | None = None, workspace: str | None = None
    ) -> IOResult[Promotion, PromoteFailure]:
        """Copy an entry into ``store`` as a memory, with its refs as citations or links. The entry stays.

        Promoting the same text again adds no memory, even if the first was moved, corrected or archived.
        New text supersedes the old, unless that was corrected in the store: then it fails with
        `MemoryCorrected`. ``memory_type`` applies only if this call writes a memory. ``workspace`` applies to
        the first, which is otherwise filed under the name of the repository's folder.
        """
        # Imported late because it imports the store, which the other operations do not need.
        from memhtml.journal._promotion import PromoteFailure, promote

        with Do[PromoteFailure]() as fx:
            entry, workspace = await fx(self.get(name)), optional_string("workspace", workspace)
            return IOSuccess(await promote(fx, self.directory, entry, store, memory_type, workspace))
        return IOFailure(fx.failure)

    async def _exclusively(self, fx: Raise[JournalLocked | StorageFailure], work: Callable[[], T]) -> T:
        """Run ``work`` in a thread while holding the journal's lock. Only the wait can be cancelled."""
        lock = KernelLock(self.directory / "write.lock")
        await reach(fx, "before", "journal.write")
        if not lock.try_acquire():
            started = time.monotonic()
            acquired = await lock.acquire(self.wait.total_seconds())
            note_lock_wait("journal", started, acquired=acquired)
            if not acquired:
                fx.fail(JournalLocked(waited=self.wait.total_seconds()))
        try:
            with uninterruptible():
                answer = await in_thread(work)
        finally:
            lock.release(remove=True)
        await reach(fx, "after", "journal.write")
        return answer


def _replace(path: Path, updated: Callable[[bytes | None], tuple[JournalEntry, bytes]]) -> JournalEntry:
    """Write an entry's file. Editors take no lock, so if one saves it meanwhile, the update is made again."""

    def write() -> JournalEntry:
        entry, data = updated(found := _files.read_file(path))
        write_atomically(path, data, only_if=lambda: _files.read_file(path) == found)
        return entry

    for _ in range(_MOST_RETRIES):
        with suppress(ChangedMeanwhile):
            return write()
    return write()


def _check_revision(fx: Raise[EntryChanged], name: str, expected: str | None, data: bytes | None) -> None:
    if expected is not None and expected != (found := "" if data is None else revision_of(data)):
        fx.fail(EntryChanged(name=name, expected=expected, found=found))


def _check_options(allow_missing: object, if_revision: object) -> None:
    if allow_missing not in (True, False, None):
        raise wrong_argument("allow_missing", "True or False", allow_missing)
    if if_revision is not None:
        string("if_revision", if_revision)
