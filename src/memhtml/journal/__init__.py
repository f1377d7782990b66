"""A private notebook for each code repository: where work stopped, what was decided, what was ruled out."""

from memhtml.journal._brief import Brief
from memhtml.journal._entry import (
    EntryField,
    EntryRef,
    EntryType,
    JournalEntry,
    RefKind,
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
    OpenFailure,
    RepositoryNotFound,
    UnknownEntryType,
    UnreadableEntry,
    UpdateFailure,
)
from memhtml.journal._inspection import Inspection, Issue, Verification
from memhtml.journal._journal import Journal, open_journal
from memhtml.journal._resolving import RefResolver

__all__ = [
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
    "OpenFailure",
    "RefKind",
    "RefResolver",
    "RepositoryNotFound",
    "UnknownEntryType",
    "UnreadableEntry",
    "UpdateFailure",
    "Verification",
    "open_journal",
    "parse_refs",
    "validate_entry",
]
