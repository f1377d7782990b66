"""The ops of a batch, the scopes that it is judged under, and the six reasons for which it is refused."""

from collections.abc import Mapping
from typing import ClassVar, Final, Literal, TypeAlias, final, get_args

from memhtml._core.format.paths import normalize_path
from memhtml._core.os.arguments import one_of
from memhtml._core.planning.config import CONFIG_FILE
from memhtml._values import frozen


@final
@frozen
class Put:
    """Add the record ``html`` at ``path``."""

    kind: ClassVar[Literal["put"]] = "put"
    path: str
    html: str


@final
@frozen
class Archive:
    """Mark a record as archived, and move it to ``to``, the first of its `archive_slot` paths that is free.

    ``html`` is not written. It identifies the record that is meant, in case another has taken its path.
    """

    kind: ClassVar[Literal["archive"]] = "archive"
    path: str
    to: str
    html: str


@final
@frozen
class Move:
    """Move a record to the path ``to``.

    ``html`` is not written. It identifies the record that is meant, in case another has taken its path.
    """

    kind: ClassVar[Literal["move"]] = "move"
    path: str
    to: str
    html: str


@final
@frozen
class Link:
    """Add an edge to a record. ``href`` is the target's path with a leading slash."""

    kind: ClassVar[Literal["link"]] = "link"
    path: str
    rel: str
    href: str


@final
@frozen
class Unlink:
    """Remove an edge from a record."""

    kind: ClassVar[Literal["unlink"]] = "unlink"
    path: str
    rel: str
    href: str


@final
@frozen
class Label:
    """Add an entity, ``type:name``, to a record."""

    kind: ClassVar[Literal["label"]] = "label"
    path: str
    entity: str


@final
@frozen
class Unlabel:
    """Remove an entity from a record."""

    kind: ClassVar[Literal["unlabel"]] = "unlabel"
    path: str
    entity: str


@final
@frozen
class Amend:
    """Set a record's title and metas, as `RecordEdit` holds them: the changed ``values``, and all ``labels``."""

    path: str
    values: Mapping[str, str | None]
    labels: tuple[tuple[str, str], ...]


@final
@frozen
class Restore:
    """Move the archived record at ``path`` to the active path ``to``. A later `Amend` clears its stamps."""

    path: str
    to: str


@final
@frozen
class Rewrite:
    """Replace an active record's file with ``html``, as when its text is edited or its facet changes."""

    path: str
    html: str


Vacate: TypeAlias = Archive | Move
HeadOp: TypeAlias = Link | Unlink | Label | Unlabel
OverlayOp: TypeAlias = Put | Archive | Move | Link | Unlink | Label | Unlabel
"""One operation of a log."""
EngineOp: TypeAlias = OverlayOp | Amend | Restore | Rewrite
"""What `Store` may stage. A change that the seven ops cannot express is added here, never to `OverlayOp`."""

OP_TYPES: tuple[type[OverlayOp], ...] = (Put, Archive, Move, Link, Unlink, Label, Unlabel)


def touched_paths(op: EngineOp) -> tuple[str, ...]:
    """The paths that an op reads or writes. An edge's target is not one of them."""
    return (op.path, op.to) if isinstance(op, Vacate | Restore) else (op.path,)


BATCH_CAP: Final = 200
"""The most ops in one session commit."""

CommitScope: TypeAlias = Literal["session", "curate"]
"""Who is writing. Only ``curate`` may write under ``areas/arcs/`` and ``resources/people/``."""


SCOPES: Final[tuple[CommitScope, ...]] = get_args(CommitScope)


def checked_scope(scope: CommitScope | None) -> CommitScope:
    """A ``scope`` argument, which is ``session`` if empty. An unknown one raises ``TypeError``."""
    return scope if scope in SCOPES else one_of("scope", scope or "session", SCOPES)


def scope_of(ref: str) -> CommitScope:
    return "curate" if ref.startswith("refs/heads/curate/") else "session"


def is_reserved_path(path: str, scope: CommitScope = "session") -> bool:
    """Whether a writer under ``scope`` is barred from this path."""
    path, scope = normalize_path(path), checked_scope(scope)
    return (
        path.startswith(".memhtml/")
        or path == CONFIG_FILE
        or path.rpartition("/")[2] in ("index.html", "sitemap.xml")
        or (scope != "curate" and path.startswith(("areas/arcs/", "resources/people/")))
    )


@final
@frozen(kw_only=True)
class FormatViolation:
    """The op or its record is malformed, or cannot be applied to this head."""

    kind: ClassVar[Literal["format"]] = "format"
    path: str
    reasons: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.path}: {'; '.join(self.reasons)}"


@final
@frozen(kw_only=True)
class DuplicateViolation:
    """The record at ``existing``, which is active or was put earlier in the log, has the same content."""

    kind: ClassVar[Literal["duplicate"]] = "duplicate"
    path: str
    existing: str

    def __str__(self) -> str:
        return f"{self.path}: the same article is already at {self.existing}"


@final
@frozen(kw_only=True)
class ClaimEditViolation:
    """A put would overwrite a record that says something else. Put the correction at a new path instead."""

    kind: ClassVar[Literal["claim-edit"]] = "claim-edit"
    path: str

    def __str__(self) -> str:
        return f"{self.path}: another article holds this path, and a claim is never edited in place"


@final
@frozen(kw_only=True)
class ReservedPathViolation:
    """This scope may not write the path; see `is_reserved_path`."""

    kind: ClassVar[Literal["reserved-path"]] = "reserved-path"
    path: str

    def __str__(self) -> str:
        return f"{self.path}: the path is reserved"


@final
@frozen(kw_only=True)
class BatchCapViolation:
    """The batch has more ops than the cap allows."""

    kind: ClassVar[Literal["batch-cap"]] = "batch-cap"
    count: int
    cap: int

    def __str__(self) -> str:
        return f"{self.count} ops are more than the {self.cap} that one commit takes"


@final
@frozen(kw_only=True)
class WriteBarViolation:
    """The record breaks the store's own rules for new records, its `WriteBarPolicy`."""

    kind: ClassVar[Literal["write-bar"]] = "write-bar"
    path: str
    reasons: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.path}: {'; '.join(self.reasons)}"


Violation: TypeAlias = (
    FormatViolation
    | DuplicateViolation
    | ClaimEditViolation
    | ReservedPathViolation
    | BatchCapViolation
    | WriteBarViolation
)
"""One reason for a refusal."""
