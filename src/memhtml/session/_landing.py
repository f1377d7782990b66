"""Land a session at the tip of its ref: rebase it, add the repoints that it lacks, and drop refused ops.

A vacate is a move or an archive. A repoint pair is the unlink and link that make an edge follow a vacate.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias, final

import attrs
from returns.io import IOFailure, IOResult, IOSuccess
from returns.result import Success

from memhtml._core.format.paths import is_archived_path
from memhtml._core.git.plumbing import plumbing_for
from memhtml._core.head.cache import consult
from memhtml._core.landing.commits import TIP_WAIT, commit_message, tidy_packs
from memhtml._core.landing.locks import hold_checkout
from memhtml._core.os.arguments import flag, string
from memhtml._core.os.clock import instant, precise_instant
from memhtml._core.os.files import append_durably, failing_as
from memhtml._core.os.threads import in_thread
from memhtml._core.planning.config import WriteBarPolicy, load_write_bar
from memhtml._core.planning.ops import (
    BatchCapViolation,
    CommitScope,
    DuplicateViolation,
    FormatViolation,
    HeadOp,
    Link,
    Move,
    OverlayOp,
    Put,
    Unlink,
    Vacate,
    Violation,
    scope_of,
    touched_paths,
)
from memhtml._core.planning.repoints import missing_repoints, retarget, with_free_slots
from memhtml._core.planning.screening import Screen
from memhtml._core.planning.staging import Staged, stage
from memhtml._core.planning.validation import Finding, Judgement
from memhtml.effect import Do, Raise, split
from memhtml.effect.events import observed
from memhtml.failures import CheckoutLocked, CredentialRefused, GitFailure, StorageFailure, StoreConfigInvalid
from memhtml.git import Plumbing, PlumbingFactory
from memhtml.head import HeadView, load_head
from memhtml.record import parse_record
from memhtml.session._commit import CommitOutcome, Committer, RebaseNeeded, Refused
from memhtml.session._failures import SessionLocked
from memhtml.session._log import (
    OverlayOpSchema,
    Session,
    json_bytes,
    open_log,
    resume_session,
    session_state_file,
)


@final
@attrs.frozen(kw_only=True)
class VacateFollower:
    """An op that was removed or rewritten because the move or archive ``vacate`` was dropped from its log.

    ``kind`` and ``path`` are those that the op had in the log, and ``detail`` is its rel or its entity. ``home`` is
    the path at which the record stays, now that it will not move.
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
    """Mend the ops in ``keep``, now that the moves and archives in ``dropped`` will not happen.

    The unlinks and links that made edges follow such a record are removed. Edges to its planned destination, and
    edits at a move's destination, are aimed at the path that the record still has. That is done only where it is
    clear which record was meant: the destination is free, and the source is one record that is still active.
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


LandSessionFailure: TypeAlias = (
    SessionLocked | CheckoutLocked | CredentialRefused | StoreConfigInvalid | GitFailure | StorageFailure
)
"""How `land_session` can fail. No op is lost, and calling it again finishes the job."""

_MOST_REBASES = 20


@final
@attrs.frozen(kw_only=True)
class LandReport:
    """What `land_session` did. ``outcome`` says whether the log landed on ``ref``.

    ``base_sha`` is the commit that the log was last validated against, ``rebased`` counts the times that it was moved
    to a newer commit, and ``dropped`` are the ops that ``drop_refused`` took out.
    """

    outcome: CommitOutcome
    ref: str
    base_sha: str
    rebased: int = 0
    dropped: tuple[DroppedOp, ...] = ()


@observed("land_session")
async def land_session(
    root: Path,
    id: str,
    message: str,
    *,
    rebase: bool = True,
    drop_refused: bool = False,
    wait: timedelta = TIP_WAIT,
    plumbing: PlumbingFactory | None = None,
    allow_secrets: bool = False,
) -> IOResult[LandReport, LandSessionFailure]:
    """Commit a stored log on top of its branch's latest commit, as ``memhtml session commit`` does.

    It holds the checkout lock throughout, applies the store's write bar, and makes edges follow the records that are
    moved or archived. On a ref under ``refs/heads/curate/`` it uses the ``curate`` scope.

    Check the report's ``outcome``, because a `Refused` log is also a success. An empty log is `Refused`, with no
    violations. With ``drop_refused``, refused ops are saved to ``<id>.dropped.jsonl`` beside the log, and the rest
    lands. A credential in ``message`` is refused, as it is by `Store`, and the log stays as it was.
    """
    string("message", message)  # checked now, since ops may be dropped before it is used
    rebase, drop_refused = flag("rebase", rebase), flag("drop_refused", drop_refused)
    with Do[LandSessionFailure]() as fx:
        root = Path(root).absolute()
        screen = Screen(root, flag("allow_secrets", allow_secrets))
        await in_thread(screen.check, fx, {"the message": message})
        git = plumbing_for(root, plumbing)
        # The first load of a head is slow, so do it before taking the locks, where it can be cancelled.
        await fx(load_head(root, await base_for(fx, git, await fx(resume_session(root, id)), rebase)))
        async with open_log(fx, root, id) as log, hold_checkout(fx, root, wait, log.hold.guard):
            ref, base = log.session.ref, log.session.base_sha
            committer = Committer(fx, log, git, wait)
            recovered = await committer.settle()
            if recovered or not log.session.ops:
                return IOSuccess(
                    LandReport(outcome=recovered or Refused(violations=()), ref=ref, base_sha=base)
                )
            attempts = _LandingAttempts(committer, await fx(load_write_bar(root)), message, drop_refused)
            for _ in range(_MOST_REBASES):
                head = await fx(load_head(root, await base_for(fx, git, log.session, rebase)))
                outcome = await attempts.land_on(head)
                if not (rebase and isinstance(outcome, RebaseNeeded)):
                    break
        await tidy_packs(root)
        base, dropped = head.sha or base, tuple(attempts.dropped)
        return IOSuccess(
            LandReport(outcome=outcome, ref=ref, base_sha=base, rebased=attempts.rebased, dropped=dropped)
        )
    return IOFailure(fx.failure)


async def base_for(fx: Raise[GitFailure], git: Plumbing, session: Session, rebase: bool) -> str:
    """The commit that a session would land on."""
    tip = await fx(git.rev_parse(session.ref)) if rebase else None
    return tip or session.base_sha


@attrs.define
class _LandingAttempts:
    """Tries to land one log, and counts the rebases and dropped ops of all the tries."""

    committer: Committer
    bar: WriteBarPolicy
    message: str
    drop_refused: bool
    rebased: int = 0
    dropped: list[DroppedOp] = attrs.Factory(list)

    async def land_on(self, head: HeadView) -> CommitOutcome:
        fx, log, session = self.committer.fx, self.committer.log, self.committer.log.session
        root, scope = session.root, scope_of(session.ref)
        if head.sha and head.sha != session.base_sha:
            ops = await consult(fx, root, head, partial(with_free_slots, ops=session.ops))
            log.session = attrs.evolve(session, base_sha=head.sha, ops=ops)
            self.rebased += 1
        while True:
            ops = log.session.ops
            completing = partial(complete, ops=ops, scope=scope, bar=self.bar, archived_at=instant())
            whole, staged = await consult(fx, root, head, completing)
            if not (self.drop_refused and staged.findings):
                break
            kept, dropped = await consult(
                fx, root, head, partial(split_refused, ops=ops, findings=staged.findings)
            )
            if not dropped:
                break
            await in_thread(_save_dropped, fx, session, dropped)
            await log.save(fx, attrs.evolve(log.session, ops=tuple(kept)))
            self.dropped += dropped
            if not kept:
                break
        text = commit_message(self.message, session.id, scope)
        return await self.committer.commit(head, whole, staged, text)


def _save_dropped(fx: Raise[StorageFailure], session: Session, dropped: Sequence[DroppedOp]) -> None:
    """Append the ops to the session's file of dropped ops, and sync it before they leave the log."""
    at, path = precise_instant(), session_state_file(session.root, session.id).with_suffix(".dropped.jsonl")
    lines = [
        {"at": at, "kind": item.op.kind, "path": item.op.path, "reasons": item.reasons}
        | {"op": OverlayOpSchema.encode(item.op)}
        for item in dropped
    ]
    with failing_as(fx, "session.write"):
        append_durably(path, *map(json_bytes, lines), end=b"\n")
