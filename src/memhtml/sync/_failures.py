"""How a sync can fail."""

import shlex
from collections.abc import Mapping
from typing import ClassVar, Literal, TypeAlias, final

import attrs

from memhtml.failures import CheckoutLocked, DirtyTree, Explained, GitFailure, StorageFailure, TaggedFailure


@final
@attrs.frozen(kw_only=True)
class NoRemote(TaggedFailure):
    """The store has no remote called ``remote``. ``known`` are those that it has."""

    tag: ClassVar[Literal["sync.no-remote"]] = "sync.no-remote"
    code: ClassVar[str] = "ERR_SYNC_NO_REMOTE"
    remote: str
    known: tuple[str, ...] = ()

    @property
    def suggestions(self) -> tuple[str, ...]:
        add = "Add one, in the store: `git remote add origin URL`. An empty repository will do."
        return (f"Name one with --remote: {', '.join(self.known)}.",) if self.known else (add,)

    def __str__(self) -> str:
        return f"{self.tag}: the store has no remote" + (f" called {self.remote}" if self.known else "")


@final
@attrs.frozen(kw_only=True)
class RemoteUnreachable(TaggedFailure):
    """The remote is not there, did not let us in, or did not answer in time. Nothing is lost."""

    tag: ClassVar[Literal["sync.unreachable"]] = "sync.unreachable"
    code: ClassVar[str] = "ERR_SYNC_UNREACHABLE"
    remote: str
    reason: str

    @property
    def suggestions(self) -> tuple[str, ...]:
        check = f"`git ls-remote {shlex.quote(self.remote)}`"
        return (f"Nothing is lost; sync again later. In the store, {check} must work and ask no question.",)

    def __str__(self) -> str:
        return f"{self.tag}: cannot reach {self.remote}: {self.reason}"


@final
@attrs.frozen(kw_only=True)
class RemoteRewritten(TaggedFailure):
    """The remote's branch has dropped commits that this store still has. Nothing changed, here or there.

    Someone may have purged a secret, which a push would bring back. ``synced_sha`` is what the branch last was.
    ``purged`` is ``there`` if ``memhtml purge`` is known to have done it, and ``here`` if it is the remote that
    still has what was purged.
    """

    tag: ClassVar[Literal["sync.rewritten"]] = "sync.rewritten"
    code: ClassVar[str] = "ERR_SYNC_REWRITTEN"
    remote: str
    branch: str
    synced_sha: str
    purged: Literal["here", "there"] | None = None

    @property
    def suggestions(self) -> tuple[str, ...]:
        remote = "" if self.remote == "origin" else f" --remote {shlex.quote(self.remote)}"
        if self.purged == "there":
            return (
                f"Run `memhtml sync --adopt{remote}`, which keeps your changes and drops the old history.",
            )
        if self.purged == "here":
            return (f"Run `memhtml purge --yes --push{remote}`, which keeps the remote's newer changes.",)
        tracking = shlex.quote(f"{self.remote}/{self.branch}")
        rebase = (
            f"git fetch {shlex.quote(self.remote)} && git rebase --onto {tracking} {self.synced_sha[:12]}"
        )
        return (
            "If that was an accident, or the remote is new, push them with `memhtml sync --republish`.",
            f"If they were purged, drop them here too, keeping your later work: `{rebase}`.",
        )

    def __str__(self) -> str:
        if self.purged == "there":
            return f"{self.tag}: a record was purged from {self.remote}/{self.branch}, and this store still has it"
        if self.purged == "here":
            return f"{self.tag}: a record was purged, and {self.remote}/{self.branch} still has it"
        return f"{self.tag}: {self.remote}/{self.branch} no longer contains {self.synced_sha[:12]}, as it once did"


@final
@attrs.frozen(kw_only=True)
class SyncConflict(TaggedFailure):
    """The two sides cannot be merged. ``conflicts`` gives the reason for each path. The merge did not land."""

    tag: ClassVar[Literal["sync.conflict"]] = "sync.conflict"
    code: ClassVar[str] = "ERR_SYNC_CONFLICT"
    remote: str
    branch: str
    conflicts: Mapping[str, str] = attrs.field(hash=False)

    @property
    def suggestions(self) -> tuple[str, ...]:
        tracking = shlex.quote(f"{self.remote}/{self.branch}")
        return (
            f"See the other side with `git diff HEAD {tracking} -- PATH`.",
            "Make those files the same here, commit them, and sync again.",
        )

    def __str__(self) -> str:
        first = "; ".join(f"{path} ({why})" for path, why in list(self.conflicts.items())[:10])
        more = f"; and {len(self.conflicts) - 10} more" if len(self.conflicts) > 10 else ""
        return f"{self.tag}: cannot merge {first}{more}"


@final
@attrs.frozen(kw_only=True)
class PushRejected(TaggedFailure):
    """The remote refused the push. What was pulled is merged here."""

    tag: ClassVar[Literal["sync.rejected"]] = "sync.rejected"
    code: ClassVar[str] = "ERR_SYNC_REJECTED"
    remote: str
    reason: str

    @property
    def suggestions(self) -> tuple[str, ...]:
        if self.reason == "non-fast-forward":  # only a purge forces a push
            return (
                "The remote allows no forced push. If it is a bare store, run the same `memhtml purge` there, "
                "and then `memhtml sync --adopt` here. Otherwise allow one, and run this again.",
            )
        return (
            "Nothing is lost. The remote must be a bare repository that lets you push to this branch.",
            "The log has what it said.",
        )

    def __str__(self) -> str:
        return f"{self.tag}: {self.remote} refused the push: {self.reason}"


@final
class PushOutrun(Explained):
    """Another clone pushed first, every time. What was pulled is merged here. Try again."""

    __slots__ = ()
    tag: ClassVar[str] = "sync.outrun"
    code: ClassVar[str] = "ERR_SYNC_OUTRUN"


@final
class RemoteUnrelated(Explained):
    """The remote's branch holds something other than a store. Nothing was exchanged."""

    __slots__ = ()
    tag: ClassVar[str] = "sync.unrelated"
    code: ClassVar[str] = "ERR_SYNC_UNRELATED"


@final
class SyncLocked(Explained):
    """Another sync or purge of this store ran for the whole wait. Try again."""

    __slots__ = ()
    tag: ClassVar[str] = "sync.locked"
    code: ClassVar[str] = "ERR_SYNC_LOCKED"


@final
class PurgeUnfinished(Explained):
    """A purge or an adoption was interrupted here, and must be finished before the next sync."""

    __slots__ = ()
    tag: ClassVar[str] = "sync.purging"
    code: ClassVar[str] = "ERR_PURGE_UNFINISHED"


@final
class PullInterrupted(Explained):
    """An interrupted sync brought records here from commits that the remote has dropped since."""

    __slots__ = ()
    tag: ClassVar[str] = "sync.interrupted"
    code: ClassVar[str] = "ERR_SYNC_INTERRUPTED"


SyncFailure: TypeAlias = (
    NoRemote
    | RemoteUnreachable
    | RemoteRewritten
    | SyncConflict
    | PushRejected
    | PushOutrun
    | RemoteUnrelated
    | SyncLocked
    | PurgeUnfinished
    | PullInterrupted
    | CheckoutLocked
    | DirtyTree
    | GitFailure
    | StorageFailure
)
"""How `sync` can fail."""
