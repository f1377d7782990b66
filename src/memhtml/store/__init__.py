"""The everyday operations on a store. Each makes one commit, or reads the last one."""

import importlib
from typing import TYPE_CHECKING

from memhtml._core.head.filter import Filter
from memhtml._core.os.authorship import acting_as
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
from memhtml.store._methods.reading import DEFAULT_BRIEF_BUDGET, MIN_BRIEF_BUDGET
from memhtml.store._store import Store
from memhtml.store._update_options import UpdateOptions

if TYPE_CHECKING:
    from memhtml._citations.results import Checked, Confirmed
    from memhtml._core.format.staleness import CitationCheck, CitationState, RecordCheck
    from memhtml._core.landing.recovery.doubts import DroppedWrite
    from memhtml._purge.failures import (
        AdoptFailure,
        PurgedCredentialRepeated,
        PurgedRecordRestored,
        PurgeFailure,
        PurgeIncomplete,
    )
    from memhtml.store._changing.delivery import Delivered
    from memhtml.store._changing.editing import Edited, PieceNotFound, PieceRepeated, Place, TextEditFailure
    from memhtml.store._changing.plan import MAX_OPS
    from memhtml.store._changing.transactions import Handle, PreviewFailure, Transacted, Transaction
    from memhtml.store._edit_results import Corrected, Linked, Moved, Updated
    from memhtml.store._group.group import StoreGroup
    from memhtml.store._group.naming import Location
    from memhtml.store._last_sync import LastSync
    from memhtml.store._note_results import FileRemark, FilesExported, FilesImported, GoneNote, UnresolvedLink
    from memhtml.store._reading.brief import Brief
    from memhtml.store._reading.chores import TidyKind
    from memhtml.store._reading.listing import ListOptions, Page
    from memhtml.store._reading.overview import Counts, Neighbour, Surroundings
    from memhtml.store._results import Applied, Similar, Written
    from memhtml.store._review.conflicts import Conflict, Settled
    from memhtml.store._review.feed import ChangePage
    from memhtml.store._review.history import HistoryEvent
    from memhtml.store._review.log import LogEvent, LoggedChange, LogOptions, LogPage
    from memhtml.store._review.revisions import Revision
    from memhtml.store._review.tidy import TidyCall, Tidying, TidyItem
    from memhtml.store._review.undo import NotUndoable, UndoBlocked, UndoFailure, Undone
    from memhtml.store._team.failures import NoTeam, TeamRefused
    from memhtml.store._team.joining import Joined, JoinFailure, LeaveFailure, Left
    from memhtml.store._team.routing import Routed
    from memhtml.store._team.sharing import Shared, SharedRecord, ShareFailure
    from memhtml.store._team.status import TeamStatus, TeamStatusFailure
    from memhtml.store._team.team import Team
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
    from memhtml.store._upkeep.scaffold import Initialized
    from memhtml.store._upkeep.workspaces import (
        RenameFailure,
        Workspace,
        WorkspaceExists,
        WorkspaceNotFound,
        WorkspaceRenamed,
    )
    from memhtml.store._users.stores import Stores
    from memhtml.store._values.changing import ValueChanges
    from memhtml.store._values.reading import KeyedValue, Values
else:
    # The names above, by their modules. They are imported at their first use, so that a command makes only the classes
    # of its own operation.
    _LATE = {
        "_citations.results": "Checked Confirmed",
        "_core.format.staleness": "CitationCheck CitationState RecordCheck",
        "_core.landing.recovery.doubts": "DroppedWrite",
        "_purge.failures": "AdoptFailure PurgedCredentialRepeated PurgedRecordRestored PurgeFailure PurgeIncomplete",
        "store._changing.delivery": "Delivered",
        "store._changing.editing": "Edited PieceNotFound PieceRepeated Place TextEditFailure",
        "store._changing.plan": "MAX_OPS",
        "store._changing.transactions": "Handle PreviewFailure Transacted Transaction",
        "store._edit_results": "Corrected Linked Moved Updated",
        "store._group.group": "StoreGroup",
        "store._group.naming": "Location",
        "store._last_sync": "LastSync",
        "store._note_results": "FileRemark FilesExported FilesImported GoneNote UnresolvedLink",
        "store._reading.brief": "Brief",
        "store._reading.listing": "ListOptions Page",
        "store._reading.overview": "Counts Neighbour Surroundings",
        "store._results": "Applied Similar Written",
        "store._reading.chores": "TidyKind",
        "store._review.tidy": "TidyCall TidyItem Tidying",
        "store._review.conflicts": "Conflict Settled",
        "store._review.feed": "ChangePage",
        "store._review.history": "HistoryEvent",
        "store._review.log": "LogEvent LoggedChange LogOptions LogPage",
        "store._review.revisions": "Revision",
        "store._review.undo": "NotUndoable UndoBlocked UndoFailure Undone",
        "store._team.failures": "NoTeam TeamRefused",
        "store._team.joining": "Joined JoinFailure LeaveFailure Left",
        "store._team.routing": "Routed",
        "store._team.sharing": "Shared SharedRecord ShareFailure",
        "store._team.status": "TeamStatus TeamStatusFailure",
        "store._team.team": "Team",
        "store._upkeep.health": "DanglingEdge DoctorReport Repair StaleBlocker Status StoredSecret",
        "store._upkeep.projects": "ProjectWorkspace",
        "store._upkeep.purge": "Purged",
        "store._users.stores": "Stores",
        "store._upkeep.remotes": "SyncState",
        "store._upkeep.scaffold": "Initialized",
        "store._values.changing": "ValueChanges",
        "store._values.reading": "KeyedValue Values",
        "store._upkeep.workspaces": "RenameFailure Workspace WorkspaceExists WorkspaceNotFound WorkspaceRenamed",
    }

    def __getattr__(name: str) -> object:
        for module, names in _LATE.items():
            if name in names.split():
                return getattr(importlib.import_module(f"memhtml.{module}"), name)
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
    "ChangePage",
    "Checked",
    "CitationCheck",
    "CitationState",
    "Confirmed",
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
    "Edited",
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
    "JoinFailure",
    "Joined",
    "KeyedValue",
    "LastSync",
    "LeaveFailure",
    "Left",
    "Linked",
    "ListOptions",
    "Location",
    "LogEvent",
    "LogOptions",
    "LogPage",
    "LoggedChange",
    "Moved",
    "Neighbour",
    "NoConflict",
    "NoTeam",
    "NotUndoable",
    "NotesNotFound",
    "Page",
    "PieceNotFound",
    "PieceRepeated",
    "Place",
    "PreviewFailure",
    "ProjectWorkspace",
    "PurgeFailure",
    "PurgeIncomplete",
    "Purged",
    "PurgedCredentialRepeated",
    "PurgedRecordRestored",
    "ReadFailure",
    "RecordChanged",
    "RecordCheck",
    "RenameFailure",
    "Repair",
    "Revision",
    "Routed",
    "SettleFailure",
    "Settled",
    "ShareFailure",
    "Shared",
    "SharedRecord",
    "Similar",
    "StaleBlocker",
    "Status",
    "Store",
    "StoreFailure",
    "StoreGroup",
    "StoredSecret",
    "Stores",
    "Surroundings",
    "SyncState",
    "Team",
    "TeamRefused",
    "TeamStatus",
    "TeamStatusFailure",
    "TextEditFailure",
    "TidyCall",
    "TidyItem",
    "TidyKind",
    "Tidying",
    "Transacted",
    "Transaction",
    "UndoBlocked",
    "UndoFailure",
    "Undone",
    "UnresolvedLink",
    "UpdateFailure",
    "UpdateOptions",
    "Updated",
    "ValueChanges",
    "Values",
    "Workspace",
    "WorkspaceExists",
    "WorkspaceNotFound",
    "WorkspaceRenamed",
    "WriteConflict",
    "WriteFailure",
    "Written",
    "acting_as",
]
