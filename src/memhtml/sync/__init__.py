"""Exchange records and counters with a git remote, unattended. git moves the commits; the merge knows records."""

from memhtml.sync._failures import (
    NoRemote,
    PullInterrupted,
    PurgeUnfinished,
    PushOutrun,
    PushRejected,
    RemoteRewritten,
    RemoteUnreachable,
    RemoteUnrelated,
    SyncConflict,
    SyncFailure,
    SyncLocked,
)
from memhtml.sync._merge.records import Resolution
from memhtml.sync._sync import sync
from memhtml.sync.exchange import Synced

__all__ = [
    "NoRemote",
    "PullInterrupted",
    "PurgeUnfinished",
    "PushOutrun",
    "PushRejected",
    "RemoteRewritten",
    "RemoteUnreachable",
    "RemoteUnrelated",
    "Resolution",
    "SyncConflict",
    "SyncFailure",
    "SyncLocked",
    "Synced",
    "sync",
]
