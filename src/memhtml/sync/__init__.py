"""Exchange records and counters with a git remote, unattended. git moves the commits; the merge knows records.

Most programs need only `sync`. It is made of `Remote`, `sync_lock` and `exchange`, and so is a purge's push.
"""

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
from memhtml.sync._remote import Remote
from memhtml.sync._sync import Synced, exchange, sync, sync_lock

__all__ = [
    "NoRemote",
    "PullInterrupted",
    "PurgeUnfinished",
    "PushOutrun",
    "PushRejected",
    "Remote",
    "RemoteRewritten",
    "RemoteUnreachable",
    "RemoteUnrelated",
    "Resolution",
    "SyncConflict",
    "SyncFailure",
    "SyncLocked",
    "Synced",
    "exchange",
    "sync",
    "sync_lock",
]
