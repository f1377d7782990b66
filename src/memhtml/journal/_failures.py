"""The failures of journal operations, and the union that each operation can fail with."""

from pathlib import Path
from typing import ClassVar, Literal, TypeAlias, final

import attrs

from memhtml._core.format.secrets import redacted
from memhtml.failures import CredentialRefused, Explained, StorageFailure, TaggedFailure
from memhtml.failures.advice import Advice, operation


def quoted(value: object) -> str:
    """A caller's value for a message: escaped, without credentials, and cut short if it is long."""
    shown = redacted(repr(value))
    return shown if len(shown) <= 80 else shown[:79] + "…"


@final
@attrs.frozen(kw_only=True)
class InvalidEntry(TaggedFailure):
    """An entry, a name, a mask or a ref that the caller gave breaks a rule. Nothing was written."""

    tag: ClassVar[Literal["journal.invalid"]] = "journal.invalid"
    code: ClassVar[str] = "ERR_INVALID_MEMORY"
    reason: str
    advice: str = ""

    @property
    def suggestions(self) -> tuple[str, ...]:
        return (self.advice or "Correct what is named and try again.",)

    def __str__(self) -> str:
        return self.reason


@final
@attrs.frozen(kw_only=True)
class UnknownEntryType(TaggedFailure):
    """The type is missing or not one of the four. ``path`` is set when a stored file has it."""

    tag: ClassVar[Literal["journal.unknown-type"]] = "journal.unknown-type"
    code: ClassVar[str] = "ERR_INVALID_MEMORY"
    type: str
    path: Path | None = None

    @property
    def reason(self) -> str:
        """What is wrong, without the path."""
        return f"the entry has the unknown type {quoted(self.type)}" if self.type else "the entry has no type"

    @property
    def suggestions(self) -> tuple[str, ...]:
        types = "The types are pointer, decision, plan and elimination, in lower case."
        newer = "If a newer program wrote the file, leave it; if not, correct it or delete the entry."
        return (types, newer) if self.path else (types,)

    def __str__(self) -> str:
        return (f"{self.path}: " if self.path else "") + self.reason


@final
@attrs.frozen(kw_only=True)
class UnreadableEntry(TaggedFailure):
    """The file at ``path`` is not a valid entry. It was left as it is."""

    tag: ClassVar[Literal["journal.unreadable"]] = "journal.unreadable"
    code: ClassVar[str] = "ERR_ENTRY_UNREADABLE"
    path: Path
    reason: str

    @property
    def suggestions(self) -> tuple[str, ...]:
        return (
            Advice("Correct the file in an editor, or remove it with ", operation("journal delete"), "."),
        )

    def __str__(self) -> str:
        return f"{self.path}: {self.reason}"


@final
@attrs.frozen(kw_only=True)
class EntryNotFound(TaggedFailure):
    """The journal has no entry of that name."""

    tag: ClassVar[Literal["journal.not-found"]] = "journal.not-found"
    code: ClassVar[str] = "ERR_PATH_NOT_FOUND"
    name: str

    @property
    def suggestions(self) -> tuple[str, ...]:
        return (Advice("See the names with ", operation("journal ls"), "."),)

    def __str__(self) -> str:
        return f"the journal has no entry {quoted(self.name)}"


@final
@attrs.frozen(kw_only=True)
class EntryChanged(TaggedFailure):
    """The entry is at revision ``found``, not ``expected``; ``""`` is no entry. Nothing was written."""

    tag: ClassVar[Literal["journal.changed"]] = "journal.changed"
    code: ClassVar[str] = "ERR_ENTRY_CHANGED"
    name: str
    expected: str
    found: str

    @property
    def suggestions(self) -> tuple[str, ...]:
        return ("Read the entry again, and base the change on what it says now.",)

    def __str__(self) -> str:
        if not self.expected:
            return f"entry {quoted(self.name)} already exists"
        now = f"it is at {self.found}" if self.found else "it is gone"
        return f"entry {quoted(self.name)} is not at revision {quoted(self.expected)}: {now}"


@final
@attrs.frozen(kw_only=True)
class JournalLocked(TaggedFailure):
    """Another writer held the journal for the whole wait, ``waited`` seconds. Nothing was written."""

    tag: ClassVar[Literal["journal.locked"]] = "journal.locked"
    code: ClassVar[str] = "ERR_JOURNAL_LOCKED"
    waited: float

    @property
    def suggestions(self) -> tuple[str, ...]:
        return ("Try again. The lock frees itself when its holder ends.",)

    def __str__(self) -> str:
        return f"another writer held the journal for {self.waited:.1f} s"


@final
@attrs.frozen(kw_only=True)
class RepositoryNotFound(TaggedFailure):
    """Neither ``path`` nor a directory above it is a git repository."""

    tag: ClassVar[Literal["journal.no-repository"]] = "journal.no-repository"
    code: ClassVar[str] = "ERR_REPO_REQUIRED"
    path: Path

    @property
    def suggestions(self) -> tuple[str, ...]:
        return ("Work inside a git repository, or name a journal's directory with --dir.",)

    def __str__(self) -> str:
        return f"a journal belongs to a git repository, and {self.path} is not in one"


@final
@attrs.frozen(kw_only=True)
class MemoryCorrected(TaggedFailure):
    """Both the entry and its memory at ``path`` have changed, so promoting would lose the memory's change."""

    tag: ClassVar[Literal["journal.memory-corrected"]] = "journal.memory-corrected"
    code: ClassVar[str] = "ERR_MEMORY_CORRECTED"
    name: str
    path: str

    @property
    def suggestions(self) -> tuple[str, ...]:
        return (
            Advice("To keep both changes, use ", operation("correct"), " on the memory."),
            Advice("To let the entry win, use ", operation("archive"), " on the memory and promote again."),
        )

    def __str__(self) -> str:
        return f"since {self.name} was promoted, both it and its memory {self.path} have changed"


@final
class NotAJournal(Explained):
    """The directory is the ``records`` folder of a journal, and not the journal."""

    __slots__ = ()
    tag: ClassVar[str] = "journal.not-a-journal"
    code: ClassVar[str] = "ERR_NOT_A_JOURNAL"


OpenFailure: TypeAlias = RepositoryNotFound | NotAJournal | StorageFailure
GetFailure: TypeAlias = InvalidEntry | EntryNotFound | UnreadableEntry | UnknownEntryType | StorageFailure
UpdateFailure: TypeAlias = GetFailure | CredentialRefused | EntryChanged | JournalLocked
DeleteFailure: TypeAlias = InvalidEntry | EntryNotFound | EntryChanged | JournalLocked | StorageFailure
