"""The six reasons for which a batch is refused, and the scopes that it is judged under."""

from typing import ClassVar, Final, Literal, TypeAlias, final, get_args

import attrs

from memhtml._core.engine.config import CONFIG_FILE
from memhtml._core.format.paths import normalize_path
from memhtml._core.os.arguments import one_of

BATCH_CAP: Final = 200
"""The most ops in one session commit."""

CommitScope: TypeAlias = Literal["session", "curate"]
"""Who is writing. Only ``curate`` may write under ``areas/arcs/`` and ``resources/people/``."""


_SCOPES: Final[tuple[CommitScope, ...]] = get_args(CommitScope)


def checked_scope(scope: CommitScope | None) -> CommitScope:
    """A ``scope`` argument, which is ``session`` if empty. An unknown one raises ``TypeError``."""
    return scope if scope in _SCOPES else one_of("scope", scope or "session", _SCOPES)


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
@attrs.frozen(kw_only=True)
class FormatViolation:
    """The op or its record is malformed, or cannot be applied to this head."""

    kind: ClassVar[Literal["format"]] = "format"
    path: str
    reasons: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.path}: {'; '.join(self.reasons)}"


@final
@attrs.frozen(kw_only=True)
class DuplicateViolation:
    """The article of this put is already active at ``existing``, or was put there earlier."""

    kind: ClassVar[Literal["duplicate"]] = "duplicate"
    path: str
    existing: str

    def __str__(self) -> str:
        return f"{self.path}: the same article is already at {self.existing}"


@final
@attrs.frozen(kw_only=True)
class ClaimEditViolation:
    """A put would replace another article. A claim is corrected by a new record, never in place."""

    kind: ClassVar[Literal["claim-edit"]] = "claim-edit"
    path: str

    def __str__(self) -> str:
        return f"{self.path}: another article holds this path, and a claim is never edited in place"


@final
@attrs.frozen(kw_only=True)
class ReservedPathViolation:
    """This scope may not write the path; see `is_reserved_path`."""

    kind: ClassVar[Literal["reserved-path"]] = "reserved-path"
    path: str

    def __str__(self) -> str:
        return f"{self.path}: the path is reserved"


@final
@attrs.frozen(kw_only=True)
class BatchCapViolation:
    """The batch has more ops than the cap allows."""

    kind: ClassVar[Literal["batch-cap"]] = "batch-cap"
    count: int
    cap: int

    def __str__(self) -> str:
        return f"{self.count} ops are more than the {self.cap} that one commit takes"


@final
@attrs.frozen(kw_only=True)
class WriteBarViolation:
    """The record falls below the store's write bar."""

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
