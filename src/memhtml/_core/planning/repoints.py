"""Keep edges pointing at a record when it is moved, archived or corrected. It does no I/O.

A session repoints the `inbound_edges` of each record that it moves or archives. `Store` and sync also know of
corrections, and ask `follow` where an edge should now lead.
"""

from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Protocol, Self, TypeVar, final

import attrs
from returns.result import Success

from memhtml._core.format.model import Edge
from memhtml._core.format.parser import parse_record
from memhtml._core.format.paths import is_archived_path, parse_slot
from memhtml._core.format.vocabulary import passes_to_correction
from memhtml._core.head.view import HeadView
from memhtml._core.planning.edits import RecordEdit
from memhtml._core.planning.ops import (
    BATCH_CAP,
    Archive,
    CommitScope,
    FormatViolation,
    Link,
    Move,
    OverlayOp,
    Put,
    Unlink,
    Vacate,
    Violation,
    checked_scope,
    is_reserved_path,
)
from memhtml._core.planning.places import Places, is_active_path
from memhtml._values import frozen
from memhtml.effect import split


class Correctable(Protocol):
    """A record of a commit in the making. ``successor`` is the correction that replaces it, if there is one."""

    @property
    def memory_type(self) -> str: ...
    @property
    def successor(self) -> Self | None: ...


R = TypeVar("R", bound=Correctable)


def follow(target: R, rel: str | None = None, holder: R | None = None) -> R:
    """The record that an edge from ``holder`` to ``target`` leads to, after every correction that it passes to.

    An edge never comes to point at its own holder. With no ``rel``, the answer is the last correction.
    """
    seen = {target, holder}
    while (successor := target.successor) and successor not in seen:
        if rel and not passes_to_correction(rel, target.memory_type, successor.memory_type):
            break
        target = successor
        seen.add(target)
    return target


def inbound_edges(view: HeadView, path: str, *ignored: Container[str]) -> Iterator[tuple[str, str]]:
    """The holder's path and the rel of each edge from an active record to ``path``, but for ``ignored`` ones."""
    href = f"/{path}"
    for holder in view.inbound(href):
        is_wanted = not is_archived_path(holder) and not any(holder in paths for paths in ignored)
        if is_wanted and (record := view.get(holder)):
            yield from ((holder, edge.rel) for edge in dict.fromkeys(record.links) if edge.href == href)


@final
@frozen(kw_only=True)
class Repoints:
    """The ops to append to a log. If they would pass its cap there are none, and ``overflow`` says why."""

    ops: tuple[OverlayOp, ...] = ()
    overflow: tuple[Violation, ...] = ()


def with_repoints(
    view: HeadView, ops: Sequence[OverlayOp], scope: CommitScope = "session"
) -> tuple[OverlayOp, ...]:
    """Return the ops, with an `Unlink` and a `Link` added for each edge that a move or an archive would break.

    Only the edges of active records are changed. The added ops come before the first move or archive, so they also
    work for a record that is itself moved.
    """
    pairs = [op for _, needed in _pairs(view, ops, checked_scope(scope), after_moves=False) for op in needed]
    first = next((at for at, op in enumerate(ops) if isinstance(op, Vacate)), 0)
    return (*ops[:first], *pairs, *ops[first:])


def missing_repoints(
    view: HeadView, ops: Sequence[OverlayOp], scope: CommitScope = "session", cap: float = BATCH_CAP
) -> Repoints:
    """Return only the ops that `with_repoints` would add, for appending to a log that is already written.

    A log that has more than ``cap`` ops gets none.
    """
    scope = checked_scope(scope)
    if len(ops) > cap:
        return Repoints()
    pairs: list[OverlayOp] = []
    overflow = []
    for vacate, needed in _pairs(view, ops, scope, after_moves=True):
        if len(ops) + len(pairs) + len(needed) <= cap:
            pairs += needed
        else:
            reason = f"repointing its {len(needed) // 2} inbound edges would take the commit past {cap:g} ops"
            overflow.append(FormatViolation(path=vacate.path, reasons=(reason,)))
    return Repoints(overflow=tuple(overflow)) if overflow else Repoints(ops=tuple(pairs))


def _pairs(
    view: HeadView, ops: Sequence[OverlayOp], scope: CommitScope, *, after_moves: bool
) -> Iterator[tuple[Vacate, list[OverlayOp]]]:
    last_put = {op.path: at for at, op in enumerate(ops) if isinstance(op, Put)}
    archived = {op.path for op in ops if isinstance(op, Archive)}
    moved = {op.path: op.to for op in reversed(ops) if isinstance(op, Move)}
    unlinked = {op for op in ops if isinstance(op, Unlink)}
    for at, vacate in enumerate(ops):
        if not isinstance(vacate, Vacate) or not is_active_path(vacate.path):
            continue
        if last_put.get(vacate.path, -1) > (at if isinstance(vacate, Archive) else -1):
            continue
        href = f"/{vacate.path}"
        needed: list[OverlayOp] = []
        for path, rel in inbound_edges(view, vacate.path):
            if path in archived or is_reserved_path(path, scope):
                continue
            later = moved.get(path, path)
            if unlinked.isdisjoint((Unlink(path, rel, href), Unlink(later, rel, href))):
                holder = later if after_moves else path
                needed += Unlink(holder, rel, href), Link(holder, rel, f"/{vacate.to}")
                unlinked.add(Unlink(holder, rel, href))
        yield vacate, needed


def retarget(op: OverlayOp, paths: Mapping[str, str]) -> tuple[OverlayOp, list[Edge]]:
    """Repoint the edges of a link or put by ``paths`` (old to new). Returns the new op and the old edges."""
    hrefs = {f"/{old}": f"/{new}" for old, new in paths.items()}
    if isinstance(op, Link) and op.href in hrefs:
        return Link(op.path, op.rel, hrefs[op.href]), [Edge(op.rel, op.href)]
    if isinstance(op, Put) and hrefs and isinstance(parsed := split(parse_record(op.html)), Success):
        edit = RecordEdit(parsed.unwrap())
        edges = [edge for edge in edit.edges if edge.href in hrefs]
        for edge in edges:
            del edit.edges[edge]
            edit.edges[Edge(edge.rel, hrefs[edge.href])] = None
        return Put(op.path, edit.text()), edges
    return op, []


def with_free_slots(view: HeadView, ops: Sequence[OverlayOp]) -> tuple[OverlayOp, ...]:
    """The batch, with the next free slot for each archive op whose slot another writer has since taken."""
    places = Places(view)
    picked = {
        op.to: places.free_slot(op.path, slot.year)
        for op in ops
        if isinstance(op, Archive)
        and (slot := parse_slot(op.to))
        and slot.original == op.path
        and view.get(op.to)
    }
    return tuple(
        attrs.evolve(op, to=picked.get(op.to, op.to)) if isinstance(op, Archive) else retarget(op, picked)[0]
        for op in ops
    )
