"""Keep edges pointing at a record when it leaves its path. Pure."""

from collections.abc import Iterator, Mapping, Sequence
from typing import final

import attrs
from returns.result import Success

from memhtml._core.engine.ops import Archive, Link, Move, OverlayOp, Put, Unlink, Vacate
from memhtml._core.engine.places import Places, is_active_path
from memhtml._core.engine.violations import (
    BATCH_CAP,
    CommitScope,
    FormatViolation,
    Violation,
    is_reserved_path,
)
from memhtml._core.format.editors import add_link, remove_link
from memhtml._core.format.model import Edge
from memhtml._core.format.parser import parse_record
from memhtml._core.format.paths import is_archived_path, parse_slot
from memhtml._core.head.view import HeadView
from memhtml.effect import split


@final
@attrs.frozen(kw_only=True)
class Repoints:
    """The ops to append to a log; or none, and in ``overflow`` the vacates whose ops would not fit."""

    ops: tuple[OverlayOp, ...] = ()
    overflow: tuple[Violation, ...] = ()


def with_repoints(
    view: HeadView, ops: Sequence[OverlayOp], scope: CommitScope = "session"
) -> tuple[OverlayOp, ...]:
    """The batch, with an unlink and a link for each live edge that its moves and archives would strand.

    They go before the first move or archive, so an edit travels with a holder that moves too.
    """
    pairs = [op for _, needed in _pairs(view, ops, scope, after_moves=False) for op in needed]
    first = next((at for at, op in enumerate(ops) if isinstance(op, Vacate)), 0)
    return (*ops[:first], *pairs, *ops[first:])


def missing_repoints(
    view: HeadView, ops: Sequence[OverlayOp], scope: CommitScope = "session", cap: float = BATCH_CAP
) -> Repoints:
    """The pairs of `with_repoints`, made to follow a log that is already written. Nothing for one over ``cap``."""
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
        for path in view.inbound(href):
            if is_archived_path(path) or path in archived or is_reserved_path(path, scope):
                continue
            record, later = view.get(path), moved.get(path, path)
            for edge in record.links if record else ():
                if (
                    edge.href == href
                    and not {Unlink(path, edge.rel, href), Unlink(later, edge.rel, href)} & unlinked
                ):
                    holder = later if after_moves else path
                    needed += Unlink(holder, edge.rel, href), Link(holder, edge.rel, f"/{vacate.to}")
                    unlinked.add(Unlink(holder, edge.rel, href))
        yield vacate, needed


def retarget(op: OverlayOp, paths: Mapping[str, str]) -> tuple[OverlayOp, list[Edge]]:
    """A link or put with its edges to any of ``paths`` aimed at what they map to, and those edges as they were."""
    hrefs = {f"/{old}": f"/{new}" for old, new in paths.items()}
    if isinstance(op, Link) and op.href in hrefs:
        return Link(op.path, op.rel, hrefs[op.href]), [Edge(op.rel, op.href)]
    if isinstance(op, Put) and hrefs and isinstance(parsed := split(parse_record(op.html)), Success):
        edges = [edge for edge in dict.fromkeys(parsed.unwrap().links) if edge.href in hrefs]
        html = op.html
        for edge in edges:
            html = add_link(remove_link(html, edge.rel, edge.href), edge.rel, hrefs[edge.href])
        return Put(op.path, html), edges
    return op, []


def with_free_slots(view: HeadView, ops: Sequence[OverlayOp]) -> tuple[OverlayOp, ...]:
    """The batch with each archive whose slot another writer has since taken aimed at the next free one."""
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
