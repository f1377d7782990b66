"""What a person who looks through a store is shown: its counts, and a record among its neighbours."""

from collections.abc import Mapping
from typing import final

import attrs

from memhtml._core.format.paths import linked_path
from memhtml._core.head.view import counts_by, holders_of
from memhtml.head import HeadView
from memhtml.record import Record

_MOST_NEIGHBOURS = 50


@final
@attrs.frozen(kw_only=True)
class Counts:
    """Numbers of active records, largest first, and the number of archived ones. Tags are in lower case."""

    types: Mapping[str, int] = attrs.field(hash=False)
    workspaces: Mapping[str, int] = attrs.field(hash=False)
    tags: Mapping[str, int] = attrs.field(hash=False)
    tasks: Mapping[str, int] = attrs.field(hash=False)
    active: int
    archived: int


def counts_in(view: HeadView, most: int) -> Counts:
    types = counts_by(view, "type")
    active = sum(types.values())
    return Counts(
        types=types,
        workspaces=counts_by(view, "workspace", most),
        tags=counts_by(view, "tag", most),
        tasks=counts_by(view, "task"),
        active=active,
        archived=view.size - active,
    )


@final
@attrs.frozen(kw_only=True)
class Neighbour:
    """The far end of an edge. ``record`` is ``None`` if no record is at ``path``."""

    rel: str
    path: str
    record: Record | None


@final
@attrs.frozen(kw_only=True)
class Surroundings:
    """A record with up to 50 neighbours in each direction. ``omitted`` counts the others."""

    record: Record
    incoming: tuple[Neighbour, ...]
    outgoing: tuple[Neighbour, ...]
    omitted: int


def surroundings_in(view: HeadView, path: str) -> Surroundings | None:
    if not (record := view.get(path)):
        return None
    holders, more = holders_of(view, record.path, _MOST_NEIGHBOURS)
    incoming = tuple(
        Neighbour(rel=edge.rel, path=holder.path, record=holder)
        for holder in holders
        for edge in holder.links
        if linked_path(edge.href) == record.path
    )
    targets = [(edge.rel, linked_path(edge.href)) for edge in record.links[:_MOST_NEIGHBOURS]]
    outgoing = tuple(Neighbour(rel=rel, path=target, record=view.get(target)) for rel, target in targets)
    omitted = more + len(record.links) - len(outgoing)
    return Surroundings(record=record, incoming=incoming, outgoing=outgoing, omitted=omitted)
