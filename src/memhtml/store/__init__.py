"""The everyday operations on a store. Each makes one commit, or reads the last one."""

import importlib
from typing import TYPE_CHECKING

from memhtml._core.head.filter import Filter
from memhtml._core.landing.recovery.doubts import DroppedWrite
from memhtml._core.os.authorship import acting_as
from memhtml.store._changing.batches import Handle, PreviewFailure, Transacted, Transaction
from memhtml.store._changing.plan import MAX_OPS
from memhtml.store._changing.updates import UpdateOptions
from memhtml.store._failures import (
    ApplyFailure,
    BareRepository,
    BatchRejected,
    ChangeFailure,
    CorrectFailure,
    DraftFailure,
    DuplicateContent,
    EditFailure,
    ExportFilesFailure,
    ExportRefused,
    FilterFailure,
    ImportFilesFailure,
    InitFailure,
    NoConflict,
    NotesNotFound,
    ReadFailure,
    RecordChanged,
    SettleFailure,
    StoreFailure,
    UpdateFailure,
    WriteConflict,
    WriteFailure,
)
from memhtml.store._last_sync import LastSync
from memhtml.store._reading.brief import DEFAULT_BRIEF_BUDGET, MIN_BRIEF_BUDGET, Brief
from memhtml.store._reading.listing import ListOptions, Page
from memhtml.store._results import (
    Applied,
    Corrected,
    Delivered,
    Initialized,
    Linked,
    Moved,
    Similar,
    Updated,
    Written,
)
from memhtml.store._store import Store

if TYPE_CHECKING:
    from memhtml._purge.failures import (
        AdoptFailure,
        PurgedCredentialRepeated,
        PurgedRecordRestored,
        PurgeFailure,
        PurgeIncomplete,
    )
    from memhtml.store._note_results import FileRemark, FilesExported, FilesImported, GoneNote, UnresolvedLink
    from memhtml.store._reading.overview import Counts, Neighbour, Surroundings
    from memhtml.store._review.conflicts import Conflict, Settled
    from memhtml.store._review.history import HistoryEvent
    from memhtml.store._review.log import LogEvent, LoggedChange, LogOptions, LogPage
    from memhtml.store._review.revisions import Revision
    from memhtml.store._review.undo import NotUndoable, UndoBlocked, UndoFailure, Undone
    from memhtml.store._upkeep.health import (
        DanglingEdge,
        DoctorReport,
        Repair,
        StaleBlocker,
        Status,
        StoredSecret,
    )
    from memhtml.store._upkeep.projects import ProjectWorkspace
    from memhtml.store._upkeep.purge import Purged
    from memhtml.store._upkeep.remotes import SyncState
    from memhtml.store._upkeep.workspaces import (
        RenameFailure,
        Workspace,
        WorkspaceExists,
        WorkspaceNotFound,
        WorkspaceRenamed,
    )
else:

    def __getattr__(name: str) -> object:
        # Late, so that a write or a listing does not pay for making the classes of these rarer operations.
        late = (
            "_upkeep.health",
            "_review.conflicts",
            "_review.history",
            "_review.log",
            "_note_results",
            "_review.undo",
            "_upkeep.purge",
            "_reading.overview",
            "_review.revisions",
            "_upkeep.remotes",
            "_upkeep.projects",
            "_upkeep.workspaces",
        )
        for module in late if name in __all__ else ():
            if found := vars(importlib.import_module(f"memhtml.store.{module}")).get(name):
                return found
        raise AttributeError(f"module 'memhtml.store' has no attribute {name!r}")


__all__ = [
    "DEFAULT_BRIEF_BUDGET",
    "MAX_OPS",
    "MIN_BRIEF_BUDGET",
    "AdoptFailure",
    "Applied",
    "ApplyFailure",
    "BareRepository",
    "BatchRejected",
    "Brief",
    "ChangeFailure",
    "Conflict",
    "CorrectFailure",
    "Corrected",
    "Counts",
    "DanglingEdge",
    "Delivered",
    "DoctorReport",
    "DraftFailure",
    "DroppedWrite",
    "DuplicateContent",
    "EditFailure",
    "ExportFilesFailure",
    "ExportRefused",
    "FileRemark",
    "FilesExported",
    "FilesImported",
    "Filter",
    "FilterFailure",
    "GoneNote",
    "Handle",
    "HistoryEvent",
    "ImportFilesFailure",
    "InitFailure",
    "Initialized",
    "LastSync",
    "Linked",
    "ListOptions",
    "LogEvent",
    "LogOptions",
    "LogPage",
    "LoggedChange",
    "Moved",
    "Neighbour",
    "NoConflict",
    "NotUndoable",
    "NotesNotFound",
    "Page",
    "PreviewFailure",
    "ProjectWorkspace",
    "PurgeFailure",
    "PurgeIncomplete",
    "Purged",
    "PurgedCredentialRepeated",
    "PurgedRecordRestored",
    "ReadFailure",
    "RecordChanged",
    "RenameFailure",
    "Repair",
    "Revision",
    "SettleFailure",
    "Settled",
    "Similar",
    "StaleBlocker",
    "Status",
    "Store",
    "StoreFailure",
    "StoredSecret",
    "Surroundings",
    "SyncState",
    "Transacted",
    "Transaction",
    "UndoBlocked",
    "UndoFailure",
    "Undone",
    "UnresolvedLink",
    "UpdateFailure",
    "UpdateOptions",
    "Updated",
    "Workspace",
    "WorkspaceExists",
    "WorkspaceNotFound",
    "WorkspaceRenamed",
    "WriteConflict",
    "WriteFailure",
    "Written",
    "acting_as",
]
