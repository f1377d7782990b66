"""A journal and its operations."""

from __future__ import annotations

from collections.abc import Collection
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, final

import anyio.lowlevel
import attrs
from returns.io import IOFailure, IOResult, IOSuccess
from returns.result import Failure

from memhtml._core.os.files import storage_failure
from memhtml._core.os.threads import in_thread
from memhtml.effect import Do, split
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
    Delete,
    Update,
    directory_name,
    entry_path,
    identity,
    journals_home,
    read_file,
    top_level,
    understand,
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
from memhtml.journal.entry import EntryField, JournalEntry, Promotion, bad_name

if TYPE_CHECKING:
    from memhtml.journal._promotion import PromoteFailure
    from memhtml.record import MemoryType
    from memhtml.store import Store


async def open_journal(
    inside: Path = Path(), *, directory: Path | None = None
) -> IOResult[Journal, OpenFailure]:
    """The journal of the git repository around ``inside``, which all its worktrees share. Creates nothing.

    With ``directory`` it is the journal kept there, and the repository, if there is one, serves only to
    resolve refs.
    """

    def locate() -> IOResult[Journal, OpenFailure]:
        top = top_level(inside)
        if directory is not None:
            named = Journal(Path(directory).expanduser(), repository=top)
            # It would pass for an empty journal, and a write would start a second one inside the first.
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
    except (OSError, RuntimeError) as error:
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

    async def get(self, name: str) -> IOResult[JournalEntry, GetFailure]:
        """The entry of that name."""
        with Do[GetFailure]() as fx:
            if bad := bad_name(name):
                fx.fail(bad)
            path = entry_path(self.directory, name)
            data = await fx(_read(path))
            if data is None:
                fx.fail(EntryNotFound(name=name))
            return IOSuccess(fx.bind(await in_thread(understand, path, data)).entry)
        return IOFailure(fx.failure)

    async def update(
        self,
        entry: JournalEntry,
        *,
        mask: Collection[EntryField] = (),
        allow_missing: bool = False,
        if_revision: str | None = None,
    ) -> IOResult[JournalEntry, UpdateFailure]:
        """Write fields of ``entry`` over the stored one and answer the result, which is then on the disk.

        ``mask`` names the fields to write, empty ones too; if it names none, they are those that are not
        empty. Lists are replaced whole, and the type cannot change. ``allow_missing`` creates an absent
        entry. With ``if_revision`` the stored entry must still have that revision, or be absent if that is
        ``""``. Only a mask of all six fields overwrites a file that is not a valid entry.
        """
        return await Update(self.directory, entry, mask, allow_missing, if_revision).run(self.wait)

    async def delete(
        self, name: str, *, allow_missing: bool = False, if_revision: str | None = None
    ) -> IOResult[bool, DeleteFailure]:
        """Remove an entry for good, readable or not, and answer whether there was one."""
        return await Delete(self.directory, name, allow_missing, if_revision).run(self.wait)

    async def list(self, *, grep: str = "") -> IOResult[tuple[JournalEntry, ...], StorageFailure]:
        """The readable entries in name order; with ``grep``, those that hold that text in any case."""
        return (await self.inspect(grep=grep)).map(lambda found: found.entries)

    async def inspect(self, *, grep: str = "") -> IOResult[Inspection, StorageFailure]:
        """What `list` gives, with every issue that the journal's files show. A bad file is only an issue."""
        try:
            return IOSuccess(await in_thread(inspect_files, self.directory, grep))
        except OSError as error:
            return IOFailure(storage_failure("journal.read", error))

    async def verify(
        self, *, store: Store | None = None, resolve: RefResolver | None = None
    ) -> IOResult[Verification, StorageFailure]:
        """The issues of `inspect`, then a warning for each ref that ``resolve`` rejects.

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
        """The resolver that `verify` uses by default, for one of your own to fall back on.

        It looks for ``doc`` and ``file:`` targets in the repository and ``memory:`` targets in ``store``,
        following moves and corrections. It accepts every other ref unseen, so it never runs a command.
        """
        return default_resolver(self.repository, store)

    async def read_cursor(self) -> IOResult[str, StorageFailure]:
        """The text of ``cursor.md``, where older programs noted their place, or ``""``. Nothing writes it."""
        path = self.directory / "cursor.md"
        try:
            return (await _read(path)).map(lambda data: decode(data or b""))
        except Malformed as error:
            return IOFailure(StorageFailure(operation="journal.read", reason=f"{path}: {error}"))

    async def brief(self, *, budget: int = DEFAULT_BUDGET) -> IOResult[Brief, StorageFailure]:
        """Open plans, decisions and eliminations as Markdown that ends by saying what it left out.

        It is at most ``budget`` bytes of UTF-8. Raises ``ValueError`` for a budget under 500.
        """
        if budget < MIN_BUDGET:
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
        `MemoryCorrected`. ``memory_type`` is for the memory that this call writes, if it writes one.
        """
        from memhtml.journal._promotion import PromoteFailure, promote

        with Do[PromoteFailure]() as fx:
            return IOSuccess(await promote(fx, self.directory, await fx(self.get(name)), store, memory_type))
        return IOFailure(fx.failure)


async def _read(path: Path) -> IOResult[bytes | None, StorageFailure]:
    try:
        return IOSuccess(await in_thread(read_file, path))
    except OSError as error:
        return IOFailure(storage_failure("journal.read", error))
