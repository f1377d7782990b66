"""How the everyday operations can fail."""

from collections.abc import Mapping
from typing import ClassVar, Literal, TypeAlias, final

import attrs

from memhtml._values import frozen
from memhtml.failures import (
    CheckoutLocked,
    CredentialRefused,
    DirtyTree,
    Explained,
    GitFailure,
    InvalidMemory,
    InvalidQuery,
    PathNotFound,
    StorageFailure,
    StoreConfigInvalid,
    TaggedFailure,
)
from memhtml.failures.advice import Advice, operation, option


@final
@frozen(kw_only=True)
class WriteConflict(TaggedFailure):
    """``path`` was asked for, but the file ``held_by`` has that name, or one that some filesystem takes for it."""

    tag: ClassVar[Literal["write.conflict"]] = "write.conflict"
    code: ClassVar[str] = "ERR_WRITE_CONFLICT"
    path: str
    held_by: str

    @property
    def suggestions(self) -> tuple[str, ...]:
        return (
            Advice("Choose another path. To replace what a record says, use ", operation("correct"), "."),
        )

    def __str__(self) -> str:
        return f"{self.path} is already held" + (f", by {self.held_by}" if self.held_by != self.path else "")


@final
@frozen(kw_only=True)
class DuplicateContent(TaggedFailure):
    """A correction, an edit or, with ``restoring``, an archived record repeats the record at ``existing``."""

    tag: ClassVar[Literal["content.duplicate"]] = "content.duplicate"
    code: ClassVar[str] = "ERR_DUPLICATE_CONTENT"
    existing: str
    restoring: bool = False

    @property
    def suggestions(self) -> tuple[str, ...]:
        if self.restoring:
            return ("The fact is active already. To have this record in its place, archive that one first.",)
        return ("Change the text. If another record has it right already, archive the wrong one.",)

    def __str__(self) -> str:
        return f"the {'archived record' if self.restoring else 'new text'} says exactly what {self.existing} says"


@final
@frozen(kw_only=True)
class RecordChanged(TaggedFailure):
    """The record at ``path`` is no longer the one that ``if_unchanged`` names, or that a transaction has read.

    ``blob_sha`` is its file's now, if there is one. ``in_transaction``, it may also be a record that a read missed.
    """

    tag: ClassVar[Literal["record.changed"]] = "record.changed"
    code: ClassVar[str] = "ERR_RECORD_CHANGED"
    path: str
    blob_sha: str | None
    in_transaction: bool = False

    @property
    def suggestions(self) -> tuple[str, ...]:
        if self.in_transaction:
            return ("Nothing was written. Try again: run the whole transaction, with its reads.",)
        return (Advice("Read it again with ", operation("read"), ", and decide anew. Nothing was written."),)

    def __str__(self) -> str:
        if self.in_transaction:
            return f"{self.path}: another writer added, changed or removed it after the transaction's read"
        return f"{self.path}: it has changed since it was read"


@final
@frozen(kw_only=True)
class NoConflict(TaggedFailure):
    """No open conflict joins the records at ``path`` and ``other``. Someone may have settled it already."""

    tag: ClassVar[Literal["conflict.not-open"]] = "conflict.not-open"
    code: ClassVar[str] = "ERR_NO_CONFLICT"
    path: str
    other: str

    @property
    def suggestions(self) -> tuple[str, ...]:
        return (Advice("See which are open now with ", operation("conflicts"), ". Nothing was written."),)

    def __str__(self) -> str:
        return f"{self.path}: it has no open conflict with {self.other}; that may have been settled already"


DraftFailure: TypeAlias = InvalidMemory | CredentialRefused | PathNotFound | WriteConflict
"""Why one draft is refused. `PathNotFound` is for the target of one of its links."""


@final
@frozen(kw_only=True)
class BatchRejected(TaggedFailure):
    """Some drafts of a batch were refused, so none was written. ``failures`` is keyed by position."""

    tag: ClassVar[Literal["batch.rejected"]] = "batch.rejected"
    code: ClassVar[str] = "ERR_INVALID_MEMORY"
    failures: Mapping[int, DraftFailure] = attrs.field(hash=False)

    @property
    def suggestions(self) -> tuple[str, ...]:
        return (Advice("Correct those ops, or write the others with ", option("continue-on-error"), "."),)

    def __str__(self) -> str:
        first = "; ".join(f"op {at}: {failure}" for at, failure in list(self.failures.items())[:3])
        more = f"; and {len(self.failures) - 3} more" if len(self.failures) > 3 else ""
        return f"nothing was written: {first}{more}"


@final
class BareRepository(Explained):
    """The folder is a bare git repository that holds no store, and `init` was not asked for a bare one."""

    __slots__ = ()
    tag: ClassVar[str] = "store.bare"
    code: ClassVar[str] = "ERR_BARE_REPOSITORY"


@final
class NotesNotFound(Explained):
    """None of the files and folders to import exists."""

    __slots__ = ()
    tag: ClassVar[str] = "import.not-found"
    code: ClassVar[str] = "ERR_NOTES_NOT_FOUND"


@final
class ExportRefused(Explained):
    """The export's folder is not empty, is inside the store or is in use, or a group's stores would overlap in it."""

    __slots__ = ()
    tag: ClassVar[str] = "export.refused"
    code: ClassVar[str] = "ERR_EXPORT_REFUSED"


StoreFailure: TypeAlias = GitFailure | StorageFailure
"""How any read of a store can fail."""
ReadFailure: TypeAlias = PathNotFound | StoreFailure
"""How finding one record can fail."""
FilterFailure: TypeAlias = InvalidQuery | StoreFailure
"""How an operation that reads the records of a `Filter` can fail."""
InitFailure: TypeAlias = BareRepository | CheckoutLocked | DirtyTree | StoreFailure
"""How `Store.init` can fail."""
ChangeFailure: TypeAlias = (
    InvalidMemory | CredentialRefused | StoreConfigInvalid | CheckoutLocked | DirtyTree | StoreFailure
)
"""How any change to records can fail."""
EditFailure: TypeAlias = PathNotFound | ChangeFailure
"""How `Store.link` and `Store.unlink` can fail."""
UpdateFailure: TypeAlias = RecordChanged | EditFailure
"""How `Store.update` and `Store.archive` can fail."""
SettleFailure: TypeAlias = NoConflict | UpdateFailure
"""How `Store.settle` can fail."""
WriteFailure: TypeAlias = WriteConflict | EditFailure
"""How `Store.write` and `Store.move` can fail."""
CorrectFailure: TypeAlias = DuplicateContent | RecordChanged | WriteFailure
"""How `Store.correct` and a transaction can fail."""
ApplyFailure: TypeAlias = BatchRejected | ChangeFailure
"""How `Store.apply` can fail."""
ImportFilesFailure: TypeAlias = NotesNotFound | ChangeFailure
"""How `Store.import_files` can fail."""
ExportFilesFailure: TypeAlias = ExportRefused | FilterFailure
"""How `Store.export_files` can fail."""
