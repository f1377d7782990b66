from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Literal, final

import attrs

from memhtml._values import frozen
from memhtml.failures.advice import Advice, operation


class TaggedFailure:
    """The base of every failure. ``str()`` says what happened, and ``suggestions`` what to do next.

    ``tag`` names the kind of failure. ``code`` is what the command line and the MCP server report for it.
    A subclass of your own sets both as class attributes.
    """

    __slots__ = ()

    tag: ClassVar[str]
    code: ClassVar[str] = "ERR_STORAGE"

    @property
    def suggestions(self) -> tuple[str, ...]:
        """What to do next."""
        return ()


@frozen(kw_only=True)
class Explained(TaggedFailure):
    """The base of the failures whose only fields are a ``reason`` and one piece of ``advice``."""

    reason: str
    advice: str = ""

    @property
    def suggestions(self) -> tuple[str, ...]:
        return (self.advice,) if self.advice else ()

    def __str__(self) -> str:
        return f"{self.tag}: {self.reason}"


@final
class MissingExtra(Explained):
    """The operation needs an extra that is not installed. ``advice`` has the command that installs it."""

    __slots__ = ()
    tag: ClassVar[str] = "extra.missing"
    code: ClassVar[str] = "ERR_MISSING_EXTRA"


@final
class PurgeBlocked(Explained):
    """The repository keeps old history where a purge would miss it, or work that a purge would destroy."""

    __slots__ = ()
    tag: ClassVar[str] = "purge.blocked"
    code: ClassVar[str] = "ERR_PURGE_BLOCKED"


@frozen(kw_only=True)
class StorageFailure(TaggedFailure):
    """Plain I/O or decoding failed. Its tag is ``operation``, such as ``session.write``."""

    operation: str
    reason: str = ""
    advice: str = ""

    if not TYPE_CHECKING:  # checkers let no property stand in for a class attribute

        @property
        def tag(self) -> str:
            return self.operation

    @property
    def suggestions(self) -> tuple[str, ...]:
        return (self.advice or "Check the file named, its permissions and the free space, then try again.",)

    def __str__(self) -> str:
        return f"{self.operation}: {self.reason or 'failed'}"


@final
class FormatTooNew(StorageFailure):
    """A file cannot be decoded because a later release of memhtml wrote it."""

    __slots__ = ()
    tag: ClassVar[str] = "format.too-new"
    code: ClassVar[str] = "ERR_FORMAT_TOO_NEW"


@final
class StoreConfined(StorageFailure):
    """The operation reaches beyond the workspaces to which this `Store` is confined, or it may only read."""

    __slots__ = ()
    tag: ClassVar[str] = "store.confined"
    code: ClassVar[str] = "ERR_STORE_CONFINED"


@final
class UserNotFound(StorageFailure):
    """The user has no store and the call may not make one, or has been forgotten since the work was queued."""

    __slots__ = ()
    tag: ClassVar[str] = "users.not-found"
    code: ClassVar[str] = "ERR_USER_NOT_FOUND"


@final
class UserLocked(StorageFailure):
    """Another call kept a user's store from being erased or made, for the whole wait. Try again."""

    __slots__ = ()
    tag: ClassVar[str] = "users.locked"
    code: ClassVar[str] = "ERR_USER_LOCKED"


@final
class CountersLocked(StorageFailure):
    """Another program held the database of counters for the whole wait. Try again."""

    __slots__ = ()
    tag: ClassVar[str] = "state.locked"
    code: ClassVar[str] = "ERR_COUNTERS_LOCKED"


@final
@frozen(kw_only=True)
class CheckoutLocked(TaggedFailure):
    """Another writer held the store's checkout lock for the whole wait of ``waited`` seconds. Nothing changed.

    If they are known, ``pid`` is that writer's process and ``since`` is when it took the lock. ``nested`` is true if
    the holder is the task that started this one.
    """

    tag: ClassVar[Literal["checkout.locked"]] = "checkout.locked"
    waited: float
    pid: int | None = attrs.field(default=None, eq=False)
    since: datetime | None = attrs.field(default=None, eq=False)
    nested: bool = attrs.field(default=False, eq=False)

    @property
    def suggestions(self) -> tuple[str, ...]:
        if self.nested:
            return ("Await the write in the task that holds the lock, with `asyncio.timeout` if need be.",)
        return ("Try again. The lock frees itself when its holder ends, so do not remove it.",)

    def __str__(self) -> str:
        if self.nested:
            return "checkout.locked: the task that started this one holds .memhtml/checkout.lock"
        holder = f" (process {self.pid}, since {self.since:%Y-%m-%d %H:%M:%S %Z})" if self.since else ""
        return f"checkout.locked: another writer{holder} held .memhtml/checkout.lock for {self.waited:.1f} s"


@final
@frozen(kw_only=True)
class InvalidMemory(TaggedFailure):
    """A record, or a request to make or change one, breaks the rules. ``reasons`` lists each break."""

    tag: ClassVar[Literal["memory.invalid"]] = "memory.invalid"
    code: ClassVar[str] = "ERR_INVALID_MEMORY"
    reasons: tuple[str, ...]
    path: str | None = None

    @property
    def suggestions(self) -> tuple[str, ...]:
        return ("Correct what is named and try again. Nothing was written.",)

    def __str__(self) -> str:
        return (f"{self.path}: " if self.path else "") + "; ".join(self.reasons)


@final
@frozen(kw_only=True)
class CredentialRefused(TaggedFailure):
    """The text holds a credential, and was refused. ``findings`` say where, and never quote one."""

    tag: ClassVar[Literal["credential.refused"]] = "credential.refused"
    code: ClassVar[str] = "ERR_CREDENTIAL_REFUSED"
    findings: tuple[str, ...]

    @property
    def suggestions(self) -> tuple[str, ...]:
        return ("Take the credential out of the text. Nothing was written.",)

    def __str__(self) -> str:
        return "; ".join((*self.findings, "credentials are refused here, so say only where one is kept"))


@final
@frozen(kw_only=True)
class PathNotFound(TaggedFailure):
    """The store holds no record at ``path``. ``moved_to`` is where it went, when that is known.

    ``path`` may be ``id:ID``. If copies that were made by hand share that id, ``shared_by`` has their paths.
    If several stores of a `StoreGroup` have the path or id, it has their names.
    If a file is there but is no valid record, ``damage`` says why. ``archived`` says that a change needs an active
    record, and the one at ``path`` is archived.
    """

    tag: ClassVar[Literal["path.not-found"]] = "path.not-found"
    code: ClassVar[str] = "ERR_PATH_NOT_FOUND"
    path: str
    moved_to: str | None = None
    shared_by: tuple[str, ...] = ()
    damage: str | None = None
    archived: bool = False

    @property
    def suggestions(self) -> tuple[str, ...]:
        if self.shared_by and ":" in self.shared_by[0].partition("/")[0]:
            return ("Give one of those names, which says the store too.",)
        if self.shared_by:
            return ("Give one of those paths, or run `memhtml doctor --fix` to give each copy its own id.",)
        if self.damage:
            return ("Repair or remove the file, and commit that with git.",)
        if self.archived and self.moved_to in (None, self.path):
            return (Advice("To change it, first bring it back with ", operation("restore"), "."),)
        if self.moved_to:
            return (f"The record is now at {self.moved_to}.",)
        return (Advice("Find the path with ", operation("list"), " or ", operation("search"), "."),)

    def __str__(self) -> str:
        if self.shared_by:
            return f"{self.path} names no single record, since it is in {', '.join(self.shared_by[:10])}"
        if self.archived:
            return f"{self.path}: it is archived, and the archive is never changed"
        return f"no record at {self.path}" + (
            f", since the file is damaged: {self.damage}" if self.damage else ""
        )


@final
@frozen(kw_only=True)
class DirtyTree(TaggedFailure):
    """The checkout holds uncommitted work at ``paths``, which the commit would overwrite. Nothing changed."""

    tag: ClassVar[Literal["checkout.dirty"]] = "checkout.dirty"
    code: ClassVar[str] = "ERR_DIRTY_TREE"
    paths: tuple[str, ...]

    @property
    def suggestions(self) -> tuple[str, ...]:
        return ("Commit, stash or move those files, then try again.",)

    def __str__(self) -> str:
        more = f" and {len(self.paths) - 10} more" if len(self.paths) > 10 else ""
        return f"uncommitted changes are in the way: {', '.join(self.paths[:10])}{more}"


@final
@frozen(kw_only=True)
class InvalidQuery(TaggedFailure):
    """A filter has a value that no record could have, or a query or a limit is out of range."""

    tag: ClassVar[Literal["search.invalid"]] = "search.invalid"
    code: ClassVar[str] = "ERR_INVALID_FLAG"
    reason: str

    @property
    def suggestions(self) -> tuple[str, ...]:
        return ("Correct what is named and ask again.",)

    def __str__(self) -> str:
        return self.reason


@final
@frozen(kw_only=True)
class StoreConfigInvalid(TaggedFailure):
    """``memhtml.config.json`` cannot be read, or breaks its schema."""

    tag: ClassVar[Literal["StoreConfigInvalid"]] = "StoreConfigInvalid"
    code: ClassVar[str] = "ERR_STORE_CONFIG"
    path: Path
    reason: str

    @property
    def suggestions(self) -> tuple[str, ...]:
        return ("Correct the file, or remove it to use the defaults.",)

    def __str__(self) -> str:
        return f"{self.path}: {self.reason}"
