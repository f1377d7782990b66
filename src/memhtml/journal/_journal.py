"""`Journal`, which has the operations on a journal, and `open_journal`, which finds one."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, cast, final

import anyio.lowlevel
import attrs
from returns.io import IOFailure, IOResult, IOSuccess
from returns.result import Failure

from memhtml._core.os.arguments import duration, instance_of, number, string, strings, wrong_argument
from memhtml._core.os.files import storage_failure
from memhtml._core.os.threads import in_thread
from memhtml.effect import Do, Raise, split
from memhtml.failures import StorageFailure
from memhtml.journal._failures import (
    DeleteFailure,
    EntryNotFound,
    GetFailure,
    OpenFailure,
    RepositoryNotFound,
    UpdateFailure,
)
from memhtml.journal._files import (
    delete_entry,
    directory_name,
    entry_path,
    expand_home,
    identity,
    journals_home,
    read_document,
    read_file,
    top_level,
    update_entry,
)
from memhtml.journal._format import Malformed, decode
from memhtml.journal._inspection import (
    Inspection,
    RefResolver,
    Verification,
    default_resolver,
    inspect_files,
    unresolvable,
)
from memhtml.journal.brief import DEFAULT_BUDGET, MIN_BUDGET, Brief, write_brief
from memhtml.journal.entry import EntryField, JournalEntry, Promotion, bad_name, bad_update

if TYPE_CHECKING:
    from memhtml.journal._promotion import PromoteFailure
    from memhtml.record import MemoryType
    from memhtml.store import Store


async def open_journal(
    inside: Path = Path(), *, directory: Path | None = None
) -> IOResult[Journal, OpenFailure]:
    """Find the journal of the git repository that holds ``inside``. Nothing is created.

    All worktrees of a repository share one journal. With ``directory``, the journal kept there is opened
    instead, and the repository, if there is one, serves only to resolve refs.
    """

    def locate() -> IOResult[Journal, OpenFailure]:
        top = top_level(inside)
        if directory is not None:
            named = Journal(expand_home(Path(directory)), repository=top)
            # A journal's `records` folder looks like an empty journal, so a write would nest a new one in it.
            if named.directory.name == "records" and any(named.directory.glob("*.md")):
                reason = f"{named.directory} holds a journal's entries, and is not the journal"
                advice = f"Name the directory above it, {named.directory.parent}."
                return IOFailure(StorageFailure(operation="journal.open", reason=reason, advice=advice))
            return IOSuccess(named)
        if top is None:
            return IOFailure(RepositoryNotFound(path=Path(inside).absolute()))
        return IOSuccess(Journal(journals_home() / directory_name(identity(top)), repository=top))

    try:
        return await in_thread(locate)
    except OSError as error:
        return IOFailure(storage_failure("journal.open", error))


def _absolute(path: Path) -> Path:
    return Path(path).absolute()


@final
@attrs.frozen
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
        with Do[GetFailure]() as fx, _failing_as(fx, "journal.read"):
            if bad := bad_name(name):
                fx.fail(bad)
            path = entry_path(self.directory, name)
            data = await in_thread(read_file, path)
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
    ) -> IOResult[JournalEntry, UpdateFailure]:
        """Write fields of ``entry`` over the stored one and return the result once it is on the disk.

        ``mask`` names the fields to write, even if they are empty. Without it, the fields that are not empty
        are written. Lists are replaced whole. The type may be in any letter case, and cannot change.
        ``allow_missing`` creates an absent entry. With ``if_revision`` the stored entry must still have that
        revision, or be absent if that is ``""``. Only a mask of all six fields overwrites an invalid file.
        """
        _check_options(allow_missing, if_revision)
        change = instance_of("entry", entry, JournalEntry)
        fields = cast("tuple[EntryField, ...]", strings("mask", mask or ()))
        with Do[UpdateFailure]() as fx, _failing_as(fx, "journal.write"):
            if bad := bad_update(change.name, fields):
                fx.fail(bad)
            stored = await update_entry(
                fx, self.directory, change, fields, allow_missing, if_revision, self.wait
            )
            return IOSuccess(stored)
        return IOFailure(fx.failure)

    async def delete(
        self, name: str, *, allow_missing: bool = False, if_revision: str | None = None
    ) -> IOResult[bool, DeleteFailure]:
        """Remove an entry permanently, even an unreadable one, and return whether there was one."""
        _check_options(allow_missing, if_revision)
        with Do[DeleteFailure]() as fx, _failing_as(fx, "journal.delete"):
            deleted = await delete_entry(fx, self.directory, string("name", name), if_revision, self.wait)
            if not deleted and not allow_missing:
                fx.fail(EntryNotFound(name=name))
            return IOSuccess(deleted)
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

        ``resolve`` is asked about every ref, and is ``self.resolver(store=store)`` unless it is given.
        """
        resolve = resolve or self.resolver(store=store)
        with Do[StorageFailure]() as fx:
            found = await fx(self.inspect())
            issues = [*found.issues]
            for entry in found.entries:
                await anyio.lowlevel.checkpoint()
                for ref in entry.refs:
                    if isinstance(split(await resolve(ref)), Failure):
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
            data = await in_thread(read_file, path)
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
        self, name: str, *, store: Store, memory_type: MemoryType | None = None
    ) -> IOResult[Promotion, PromoteFailure]:
        """Copy an entry into ``store`` as a memory, with its refs as citations or links. The entry stays.

        Promoting the same text again adds no memory, even if the first was moved, corrected or archived.
        New text supersedes the old, unless that was corrected in the store: then it fails with
        `MemoryCorrected`. ``memory_type`` applies only if this call writes a memory.
        """
        # Imported late because it imports the store, which the other operations do not need.
        from memhtml.journal._promotion import PromoteFailure, promote

        with Do[PromoteFailure]() as fx:
            return IOSuccess(await promote(fx, self.directory, await fx(self.get(name)), store, memory_type))
        return IOFailure(fx.failure)


def _check_options(allow_missing: object, if_revision: object) -> None:
    if allow_missing not in (True, False, None):
        raise wrong_argument("allow_missing", "True or False", allow_missing)
    if if_revision is not None:
        string("if_revision", if_revision)


@contextmanager
def _failing_as(fx: Raise[StorageFailure], operation: str) -> Iterator[None]:
    """Turn an ``OSError`` in the block into a `StorageFailure` of that operation."""
    try:
        yield
    except OSError as error:
        fx.fail(storage_failure(operation, error))
