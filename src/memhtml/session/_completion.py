"""Add the edge repoints that a log lacks, and work out which ops must be dropped with a refused one.

A vacate is a move or an archive. A repoint pair is the unlink and link that make an edge follow a vacate.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Literal, NamedTuple, final

import attrs
from returns.result import Success

from memhtml._core.engine.config import WriteBarPolicy
from memhtml._core.engine.ops import HeadOp, Link, Move, OverlayOp, Put, Unlink, Vacate, touched_paths
from memhtml._core.engine.repoints import missing_repoints, retarget
from memhtml._core.engine.staging import Staged, stage
from memhtml._core.engine.validation import Finding, Judgement
from memhtml._core.engine.violations import (
    BatchCapViolation,
    CommitScope,
    DuplicateViolation,
    FormatViolation,
    Violation,
)
from memhtml._core.format.paths import is_archived_path
from memhtml.effect import split
from memhtml.head import HeadView
from memhtml.record import parse_record


@final
@attrs.frozen(kw_only=True)
class VacateFollower:
    """An op that was taken or rewritten because ``vacate`` was dropped.

    ``path`` is the op's as the log held it, ``detail`` its rel or entity, and ``home`` the path that the
    record still has.
    """

    kind: Literal["put", "archive", "move", "link", "unlink", "label", "unlabel"]
    path: str
    detail: str
    vacate: OverlayOp
    home: str | None = None


@final
@attrs.frozen(kw_only=True)
class KeptOps:
    """The ops that remain after moves or archives were dropped, and what was changed in them.

    ``removed`` are the unlinks and links that repointed edges for a dropped op. ``retargeted`` are edges that now
    point at the record's old path, and ``returned`` are edits that are now made there. ``homes`` maps the
    destination of each dropped move to that old path.
    """

    keep: tuple[OverlayOp, ...]
    removed: tuple[VacateFollower, ...]
    retargeted: tuple[VacateFollower, ...]
    returned: tuple[VacateFollower, ...]
    homes: Mapping[str, str] = attrs.field(hash=False)


def after_dropped_vacates(view: HeadView, keep: Sequence[OverlayOp], dropped: Sequence[OverlayOp]) -> KeptOps:
    """Adjust the ops in ``keep`` for each archive and move in ``dropped``.

    The unlinks and links that repointed edges for it are removed. If its destination is free and its source is one
    record that is still active, then edges to the destination, and edits at a move's destination, go to that
    record.
    """
    vacates = [op for op in dropped if isinstance(op, Vacate)]
    pairs = _repoint_pairs(keep, vacates)
    ends = _homes(view, keep, dropped, vacates)
    aims = {to: home for to, (home, _) in ends.items()}
    homes = {to: home for to, (home, vacate) in ends.items() if isinstance(vacate, Move)}
    kept, removed, retargeted, returned = [], [], [], []
    for op in keep:
        follower = partial(VacateFollower, kind=op.kind, path=op.path)
        if op in pairs and isinstance(op, Link | Unlink):
            removed.append(follower(detail=op.rel, vacate=pairs[op]))
            continue
        rewritten, edges = retarget(op, aims)
        for edge in edges:
            home, vacate = ends[edge.href[1:]]
            retargeted.append(follower(detail=edge.rel, vacate=vacate, home=home))
        if isinstance(op, HeadOp) and op.path in homes:
            home, vacate = ends[op.path]
            detail = op.rel if isinstance(op, Link | Unlink) else op.entity
            returned.append(follower(detail=detail, vacate=vacate, home=home))
            rewritten = attrs.evolve(rewritten, path=home)
        kept.append(rewritten)
    return KeptOps(
        keep=tuple(kept),
        removed=tuple(removed),
        retargeted=tuple(retargeted),
        returned=tuple(returned),
        homes=homes,
    )


def _repoint_pairs(keep: Sequence[OverlayOp], vacates: Sequence[Vacate]) -> dict[OverlayOp, Vacate]:
    """The unlinks and links in ``keep`` that repoint an edge for one of the vacates, each with that vacate."""
    unlinks = {op for op in keep if isinstance(op, Unlink)}
    links = [op for op in keep if isinstance(op, Link)]
    pairs: dict[OverlayOp, Vacate] = {}
    for vacate in reversed(vacates):
        for link in links:
            unlink = Unlink(link.path, link.rel, f"/{vacate.path}") if link.href == f"/{vacate.to}" else None
            if unlink and unlink in unlinks:
                pairs[link] = pairs[unlink] = vacate
    return pairs


def _homes(
    view: HeadView, keep: Sequence[OverlayOp], dropped: Sequence[OverlayOp], vacates: Sequence[Vacate]
) -> dict[str, tuple[str, Vacate]]:
    """For each destination that is now never reached: the path that its record still has, and the vacate."""
    arriving: dict[str, list[Vacate]] = defaultdict(list)
    leaving: dict[str, list[Vacate]] = defaultdict(list)
    for vacate in {(op.kind, op.path, op.to): op for op in vacates}.values():
        arriving[vacate.to].append(vacate)
        leaving[vacate.path].append(vacate)
    put = {op.path for op in (*keep, *dropped) if isinstance(op, Put)}
    held = {touched_paths(op)[-1] for op in keep if isinstance(op, Put | Vacate)}

    def origin(path: str) -> str | None:
        for _ in vacates:  # bounds the walk, since the moves may form a cycle
            if len(leaving[path]) > 1 and (arriving[path] or path in put):
                break
            if not is_archived_path(path) and view.get(path):
                return path
            if len(arriving[path]) != 1 or path in held:
                break
            path = arriving[path][0].path
        return None

    return {
        op.to: (home, op)
        for op in vacates
        if len(arriving[op.to]) == 1
        and op.to not in held
        and not view.get(op.to)
        and (home := origin(op.path))
    }


@final
@attrs.frozen(kw_only=True)
class DroppedOp:
    """An op that was taken out of a log, whole, and why."""

    op: OverlayOp
    reasons: tuple[str, ...]


class Completed(NamedTuple):
    """A log's ops followed by the repoints that they lack, and the result of staging them all."""

    ops: Sequence[OverlayOp]
    staged: Staged


def complete(
    view: HeadView, ops: Sequence[OverlayOp], scope: CommitScope, bar: WriteBarPolicy, archived_at: str
) -> Completed:
    """Append the missing repoints, then validate and stage. A vacate whose repoints exceed the cap is refused."""
    repoints = missing_repoints(view, ops, scope)
    if repoints.overflow:
        vacates = {op.path: at for at, op in enumerate(ops) if isinstance(op, Vacate)}
        overflow = [
            Finding(found, (vacates[found.path],))
            for found in repoints.overflow
            if isinstance(found, FormatViolation)
        ]
        return Completed(ops, Staged(overflow))
    whole = (*ops, *repoints.ops)
    return Completed(
        whole, stage(view, whole, Judgement(view, whole, scope=scope, write_bar=bar), archived_at)
    )


def split_refused(
    view: HeadView, ops: Sequence[OverlayOp], findings: Sequence[Finding]
) -> tuple[Sequence[OverlayOp], list[DroppedOp]]:
    """Split a log into the ops to keep and the ops to drop: the refused ones, and those that depend on them."""
    reasons: dict[int, list[str]] = defaultdict(list)
    for violation, culprits in findings:
        for at in culprits:
            if at < len(ops):  # later positions are added repoints, which are computed again
                reasons[at].append(str(violation))
                if isinstance(op := ops[at], Put) and not _is_already_there(violation):
                    _drop_dependants(view, ops, at, reasons)
                elif isinstance(op, Move) and _destination_holds_another(view, op):
                    for later, edit in enumerate(ops[at:], at):
                        if isinstance(edit, HeadOp) and edit.path == op.to:
                            reasons[later].append(f"it was meant for {op.path}, whose move was dropped")
    dropped = [DroppedOp(op=ops[at], reasons=tuple(dict.fromkeys(reasons[at]))) for at in sorted(reasons)]
    keep = [op for at, op in enumerate(ops) if at not in reasons]
    pairs = _repoint_pairs(keep, [item.op for item in dropped if isinstance(item.op, Vacate)])
    kept = after_dropped_vacates(view, keep, [item.op for item in dropped]).keep
    for op, vacate in pairs.items():
        reason = f"it served the {vacate.kind} of {vacate.path}, now dropped"
        dropped.append(DroppedOp(op=op, reasons=(reason,)))
    return kept, dropped


def _is_already_there(violation: Violation) -> bool:
    return isinstance(violation, DuplicateViolation) and violation.existing == violation.path


def _destination_holds_another(view: HeadView, move: Move) -> bool:
    """Whether a different record holds the move's destination, and would get the edits meant for the moved one."""
    holder, moved = view.get(move.to), split(parse_record(move.html))
    if holder is None:
        return False
    return not (isinstance(moved, Success) and moved.unwrap().content_hash == holder.content_hash)


def _drop_dependants(
    view: HeadView, ops: Sequence[OverlayOp], put_at: int, reasons: dict[int, list[str]]
) -> None:
    """Add reasons to drop the later ops that were meant for a refused put, if another record holds its path."""
    path = ops[put_at].path
    if view.get(path) or any(isinstance(op, Put) and op.path == path for op in ops[:put_at]):
        for at, op in enumerate(ops[put_at + 1 :], put_at + 1):
            if not isinstance(op, Put) and (
                op.path == path or (isinstance(op, Link) and op.href == f"/{path}")
            ):
                reasons[at].append(f"it was meant for the put at {path}, now dropped")


def path_of(violation: Violation) -> str | None:
    return None if isinstance(violation, BatchCapViolation) else violation.path
