"""A private notebook for each code repository: where work stopped, what was decided, what was ruled out."""

from typing import TYPE_CHECKING

from memhtml.journal._brief import DEFAULT_BUDGET, MIN_BUDGET, Brief
from memhtml.journal._entry import (
    EntryField,
    EntryRef,
    EntryType,
    JournalEntry,
    Promotion,
    RefKind,
    fields_given,
    parse_refs,
    validate_entry,
)
from memhtml.journal._failures import (
    DeleteFailure,
    EntryChanged,
    EntryNotFound,
    GetFailure,
    InvalidEntry,
    JournalLocked,
    MemoryCorrected,
    NotAJournal,
    OpenFailure,
    RepositoryNotFound,
    UnknownEntryType,
    UnreadableEntry,
    UpdateFailure,
)
from memhtml.journal._inspection import Inspection, Issue, RefResolver, Verification
from memhtml.journal._journal import Journal, open_journal

if TYPE_CHECKING:
    from memhtml.journal._promotion import PromoteFailure
else:

    def __getattr__(name: str) -> object:
        # This union is imported late: it names the store's failures, and the store is slow to import.
        if name != "PromoteFailure":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from memhtml.journal._promotion import PromoteFailure

        return PromoteFailure


__all__ = [
    "DEFAULT_BUDGET",
    "MIN_BUDGET",
    "Brief",
    "DeleteFailure",
    "EntryChanged",
    "EntryField",
    "EntryNotFound",
    "EntryRef",
    "EntryType",
    "GetFailure",
    "Inspection",
    "InvalidEntry",
    "Issue",
    "Journal",
    "JournalEntry",
    "JournalLocked",
    "MemoryCorrected",
    "NotAJournal",
    "OpenFailure",
    "PromoteFailure",
    "Promotion",
    "RefKind",
    "RefResolver",
    "RepositoryNotFound",
    "UnknownEntryType",
    "UnreadableEntry",
    "UpdateFailure",
    "Verification",
    "fields_given",
    "open_journal",
    "parse_refs",
    "validate_entry",
]
