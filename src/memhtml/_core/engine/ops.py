"""The ops that the engine validates and stages: the seven of a session's log, and its own."""

from collections.abc import Mapping
from typing import ClassVar, Literal, TypeAlias, final

import attrs


@final
@attrs.frozen
class Put:
    """Add the record ``html`` at ``path``."""

    kind: ClassVar[Literal["put"]] = "put"
    path: str
    html: str


@final
@attrs.frozen
class Archive:
    """Retire a record to the archive slot ``to``. ``html`` shows which article is meant, and is not written."""

    kind: ClassVar[Literal["archive"]] = "archive"
    path: str
    to: str
    html: str


@final
@attrs.frozen
class Move:
    """Give a record the path ``to``. ``html`` shows which article is meant, and is not written."""

    kind: ClassVar[Literal["move"]] = "move"
    path: str
    to: str
    html: str


@final
@attrs.frozen
class Link:
    """Add an edge to a record. ``href`` is the target's path with a leading slash."""

    kind: ClassVar[Literal["link"]] = "link"
    path: str
    rel: str
    href: str


@final
@attrs.frozen
class Unlink:
    """Remove an edge from a record."""

    kind: ClassVar[Literal["unlink"]] = "unlink"
    path: str
    rel: str
    href: str


@final
@attrs.frozen
class Label:
    """Add an entity, ``type:name``, to a record."""

    kind: ClassVar[Literal["label"]] = "label"
    path: str
    entity: str


@final
@attrs.frozen
class Unlabel:
    """Remove an entity from a record."""

    kind: ClassVar[Literal["unlabel"]] = "unlabel"
    path: str
    entity: str


@final
@attrs.frozen
class Amend:
    """Set a record's title and metas, as `RecordEdit` holds them: the changed ``values``, and all ``labels``."""

    path: str
    values: Mapping[str, str | None]
    labels: tuple[tuple[str, str], ...]


Vacate: TypeAlias = Archive | Move
HeadOp: TypeAlias = Link | Unlink | Label | Unlabel
OverlayOp: TypeAlias = Put | Archive | Move | Link | Unlink | Label | Unlabel
"""One operation of a log."""
EngineOp: TypeAlias = OverlayOp | Amend
"""What `Store` may stage. A change that the seven ops cannot express is added here, never to `OverlayOp`."""

OP_TYPES: tuple[type[OverlayOp], ...] = (Put, Archive, Move, Link, Unlink, Label, Unlabel)


def touched_paths(op: EngineOp) -> tuple[str, ...]:
    """The paths that an op reads or writes. An edge's target is not one of them."""
    return (op.path, op.to) if isinstance(op, Vacate) else (op.path,)
