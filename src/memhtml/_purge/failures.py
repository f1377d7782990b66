"""How a purge, or the adoption of one, can fail."""

from typing import ClassVar, TypeAlias, final

from memhtml.failures import Explained, InvalidQuery, MissingExtra, PathNotFound, PurgeBlocked
from memhtml.session import SessionLocked
from memhtml.sync import SyncFailure


@final
class PurgeIncomplete(Explained):
    """History was rewritten, but git still keeps a version of the record, as in a tag."""

    __slots__ = ()
    tag: ClassVar[str] = "purge.incomplete"
    code: ClassVar[str] = "ERR_PURGE_INCOMPLETE"


@final
class PurgedRecordRestored(Explained):
    """This clone has restored a record that was purged elsewhere, so adopting the purge would lose it."""

    __slots__ = ()
    tag: ClassVar[str] = "sync.restored"
    code: ClassVar[str] = "ERR_PURGED_RECORD_RESTORED"


@final
class PurgedCredentialRepeated(Explained):
    """A record that is not synced yet repeats a credential that was purged. Nothing was pushed."""

    __slots__ = ()
    tag: ClassVar[str] = "sync.credential"
    code: ClassVar[str] = "ERR_PURGED_CREDENTIAL_REPEATED"


AdoptFailure: TypeAlias = (
    PurgeBlocked
    | PurgeIncomplete
    | PurgedRecordRestored
    | PurgedCredentialRepeated
    | MissingExtra
    | SessionLocked
    | SyncFailure
)
"""How `Store.adopt` can fail."""
PurgeFailure: TypeAlias = PathNotFound | InvalidQuery | AdoptFailure
"""How `Store.purge` can fail."""
