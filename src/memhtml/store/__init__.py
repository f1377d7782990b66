"""The everyday operations on a store, each one commit or one look at the last."""

from memhtml.store._failures import (
    ApplyFailure,
    BatchRejected,
    ChangeFailure,
    CorrectFailure,
    DraftFailure,
    DuplicateContent,
    EditFailure,
    InitFailure,
    ReadFailure,
    StoreFailure,
    WriteConflict,
    WriteFailure,
)
from memhtml.store._health import DanglingEdge, DoctorReport, Repair, StaleBlocker, Status
from memhtml.store._listing import ListOptions, Page
from memhtml.store._results import Applied, Corrected, Initialized, Linked, Moved, Written
from memhtml.store._store import Store
from memhtml.store._transaction import Handle, PreviewFailure, Transacted, Transaction
from memhtml.store.history import HistoryEvent

__all__ = [
    "Applied",
    "ApplyFailure",
    "BatchRejected",
    "ChangeFailure",
    "CorrectFailure",
    "Corrected",
    "DanglingEdge",
    "DoctorReport",
    "DraftFailure",
    "DuplicateContent",
    "EditFailure",
    "Handle",
    "HistoryEvent",
    "InitFailure",
    "Initialized",
    "Linked",
    "ListOptions",
    "Moved",
    "Page",
    "PreviewFailure",
    "ReadFailure",
    "Repair",
    "StaleBlocker",
    "Status",
    "Store",
    "StoreFailure",
    "Transacted",
    "Transaction",
    "WriteConflict",
    "WriteFailure",
    "Written",
]
