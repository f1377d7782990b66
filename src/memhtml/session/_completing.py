"""Complete a log against the head that it is about to land on, and find what to drop from it. Pure."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple, final

import attrs
from returns.result import Success

from memhtml.effect import split
from memhtml.head import HeadView
from memhtml.record import parse_record
from memhtml.session._config import WriteBarPolicy
from memhtml.session._dropped import after_dropped_vacates, own_pairs
from memhtml.session._ops import HeadOp, Link, Move, OverlayOp, Put, Vacate
from memhtml.session._repoints import missing_repoints
from memhtml.session._staging import Staged, stage
from memhtml.session._validate import Finding, Judgement
from memhtml.session._violations import (
    BatchCapViolation,
    CommitScope,
    DuplicateViolation,
    FormatViolation,
    Violation,
)


@final
@attrs.frozen(kw_only=True)
class DroppedOp:
    """An op that was taken out of a log, whole, and why."""

    op: OverlayOp
    reasons: tuple[str, ...]


class Completed(NamedTuple):
    """A log's ops followed by the repoints that they lack, and what those make of the head."""

    ops: Sequence[OverlayOp]
    staged: Staged


def complete(
    view: HeadView, ops: Sequence[OverlayOp], scope: CommitScope, bar: WriteBarPolicy, archived_at: str
) -> Completed:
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


def without_culprits(
    view: HeadView, ops: Sequence[OverlayOp], findings: Sequence[Finding]
) -> tuple[Sequence[OverlayOp], list[DroppedOp]]:
    """The log less the ops that were refused and those that depend on them; and those ops."""
    reasons: dict[int, list[str]] = defaultdict(list)
    for violation, culprits in findings:
        for at in culprits:
            if at < len(ops):  # beyond the log lie repoints, which are worked out afresh
                reasons[at].append(str(violation))
                if isinstance(op := ops[at], Put) and not _is_already_there(violation):
                    _blame_followers(view, ops, at, reasons)
                elif isinstance(op, Move) and _meets_a_stranger(view, op):
                    for later, edit in enumerate(ops[at:], at):
                        if isinstance(edit, HeadOp) and edit.path == op.to:
                            reasons[later].append(f"it was meant for {op.path}, whose move was dropped")
    dropped = [DroppedOp(op=ops[at], reasons=tuple(dict.fromkeys(reasons[at]))) for at in sorted(reasons)]
    keep = [op for at, op in enumerate(ops) if at not in reasons]
    pairs = own_pairs(keep, [item.op for item in dropped if isinstance(item.op, Vacate)])
    kept = after_dropped_vacates(view, keep, [item.op for item in dropped]).keep
    for op, vacate in pairs.items():
        dropped.append(
            DroppedOp(op=op, reasons=(f"it served the {vacate.kind} of {vacate.path}, now dropped",))
        )
    return kept, dropped


def _is_already_there(violation: Violation) -> bool:
    return isinstance(violation, DuplicateViolation) and violation.existing == violation.path


def _meets_a_stranger(view: HeadView, move: Move) -> bool:
    """Whether another record holds the destination, on which the edits meant for the moved one would fall."""
    holder, moved = view.get(move.to), split(parse_record(move.html))
    if holder is None:
        return False
    return not (isinstance(moved, Success) and moved.unwrap().content_hash == holder.content_hash)


def _blame_followers(
    view: HeadView, ops: Sequence[OverlayOp], put_at: int, reasons: dict[int, list[str]]
) -> None:
    """Ops that were meant for a refused put must not fall on another record that holds its path."""
    path = ops[put_at].path
    if view.get(path) or any(isinstance(op, Put) and op.path == path for op in ops[:put_at]):
        for at, op in enumerate(ops[put_at + 1 :], put_at + 1):
            if not isinstance(op, Put) and (
                op.path == path or (isinstance(op, Link) and op.href == f"/{path}")
            ):
                reasons[at].append(f"it was meant for the put at {path}, now dropped")


def path_of(violation: Violation) -> str | None:
    return None if isinstance(violation, BatchCapViolation) else violation.path
