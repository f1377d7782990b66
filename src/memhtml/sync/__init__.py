"""Exchange records and counters with a git remote, unattended. git moves the commits; the merge knows records."""

from memhtml.sync._failures import (
    NoRemote,
    PushRejected,
    RemoteRewritten,
    RemoteUnreachable,
    SyncConflict,
    SyncFailure,
)
from memhtml.sync._merge.records import Resolution
from memhtml.sync._remote import Remote
from memhtml.sync._sync import Synced, exchange, one_at_a_time, sync

__all__ = [
    "NoRemote",
    "PushRejected",
    "Remote",
    "RemoteRewritten",
    "RemoteUnreachable",
    "Resolution",
    "SyncConflict",
    "SyncFailure",
    "Synced",
    "exchange",
    "one_at_a_time",
    "sync",
]
