"""Land a session's log as one commit."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import ClassVar, Literal, TypeAlias, Unpack, final

import attrs
from returns.io import IOFailure, IOResult, IOSuccess

from memhtml._core.engine.commits import build_commit, commit_message, tidy_packs
from memhtml._core.engine.landing import (
    Landed,
    Landing,
    LandingFailure,
    Raced,
    RefMove,
    WorktreeDirty,
    land,
    require_ref,
)
from memhtml._core.engine.locks import CHECKOUT_WAIT, hold_checkout
from memhtml._core.engine.ops import OverlayOp, touched_paths
from memhtml._core.engine.rivals import Contradiction, Restatement
from memhtml._core.engine.staging import Staged, stage
from memhtml._core.engine.validation import Judgement, ValidateOptions
from memhtml._core.engine.violations import Violation
from memhtml._core.format.text import utf16_key
from memhtml._core.git.plumbing import plumbing_for
from memhtml._core.head.cache import consult, no_commit
from memhtml._core.os.clock import instant
from memhtml.effect import Do, Raise, uninterruptible
from memhtml.failures import CheckoutLocked, GitFailure, StorageFailure
from memhtml.git import Plumbing, PlumbingFactory
from memhtml.head import HeadView
from memhtml.session._failures import SessionLocked, SessionMoved
from memhtml.session._log import OpenLog, Session, open_unmoved

CommitFailure: TypeAlias = SessionLocked | SessionMoved | CheckoutLocked | GitFailure | StorageFailure
"""How `commit_session` can fail. The log still holds every op, and committing again finishes the job."""


@final
@attrs.frozen(kw_only=True)
class Committed:
    """The log landed as ``sha``, which writes or removes ``paths``, and is on the disk.

    ``recovered`` says that an earlier call had landed it and died; the two lists of rivals are then empty.
    ``worktree_synced`` says that the ref is checked out here, so the working tree shows the commit.
    """

    kind: ClassVar[Literal["committed"]] = "committed"
    sha: str
    paths: tuple[str, ...]
    contradictions: tuple[Contradiction, ...] = ()
    restatements: tuple[Restatement, ...] = ()
    recovered: bool = False
    worktree_synced: bool


@final
@attrs.frozen(kw_only=True)
class RebaseNeeded:
    """The ref is at ``main_sha``, not at the head that was validated. ``overlapping`` changed on both sides."""

    kind: ClassVar[Literal["rebase-needed"]] = "rebase-needed"
    main_sha: str
    overlapping: tuple[str, ...]


@final
@attrs.frozen(kw_only=True)
class Refused:
    """The batch breaks the store's rules. Nothing was written, and the log keeps its ops."""

    kind: ClassVar[Literal["refused"]] = "refused"
    violations: tuple[Violation, ...]


CommitOutcome: TypeAlias = Committed | RebaseNeeded | Refused | WorktreeDirty
"""What a commit came to. All four are successes: each is an answer that the caller can act on."""


async def commit_session(
    session: Session,
    head: HeadView,
    message: str,
    *,
    archived_at: str | datetime | None = None,
    wait: timedelta = CHECKOUT_WAIT,
    plumbing: PlumbingFactory | None = None,
    **options: Unpack[ValidateOptions],
) -> IOResult[CommitOutcome, CommitFailure]:
    """Validate the log against ``head`` and land it as one commit on top of that head, whole or not at all.

    It first settles a commit that a killed call left pending. It never rebases; `land_session` does. ``options``
    are those of `validate_ops`, ``archived_at`` is the instant that archives are stamped with, and ``wait``
    bounds the wait for the checkout lock, which is the only part that can be cancelled.
    """
    with Do[CommitFailure]() as fx:
        root = session.root.absolute()
        git = plumbing_for(root, plumbing)
        at = archived_at if isinstance(archived_at, str) else instant(archived_at)
        async with open_unmoved(fx, session) as log:
            if recovered := await settle(fx, log, git, wait):
                return IOSuccess(recovered)
            ops = log.session.ops
            staged = await consult(
                fx, root, head, lambda view: stage(view, ops, Judgement(view, ops, **options), at)
            )
            text = commit_message(message, session.id, options.get("scope", "session"))
            outcome = await land_staged(fx, log, git, head, ops, staged, text, wait)
        await tidy_packs(root)
        return IOSuccess(outcome)
    return IOFailure(fx.failure)


async def settle(
    fx: Raise[LandingFailure | SessionLocked], log: OpenLog, git: Plumbing, wait: timedelta
) -> Committed | None:
    """The outcome of a pending commit that turns out to have landed."""
    pending = log.session.pending
    commit = None if pending is None else await fx(git.rev_parse(pending))
    paths: Iterable[str] = ()
    here = False
    # Asked before the log is cleared, after which a failure could not be put right by a retry.
    if commit is not None:
        changes = await fx(git.diff_trees(await fx(git.rev_parse(f"{commit}^")), commit))
        paths, here = [change.path for change in changes], await fx(git.head_ref()) == log.session.ref
    if sha := await log.settle(fx, git, wait):
        return Committed(sha=sha, paths=_sorted(paths), recovered=True, worktree_synced=here)
    return None


async def land_staged(
    fx: Raise[LandingFailure | SessionLocked],
    log: OpenLog,
    git: Plumbing,
    head: HeadView,
    ops: Sequence[OverlayOp],
    staged: Staged,
    text: str,
    wait: timedelta,
) -> CommitOutcome:
    """Land what ``ops``, the log's and any that complete them, make of ``head``."""
    if staged.findings:
        return Refused(violations=staged.violations)
    session, base = log.session, head.sha
    require_ref(fx, session.ref)
    if base is None:
        fx.fail(no_commit("a head without a sha"))
    tip = await fx(git.rev_parse(session.ref))
    if tip is not None and tip != base:
        return await _rebase_needed(fx, git, ops, base, tip)
    sha = await build_commit(fx, git, [base], staged.files, text)

    await fx(git.mark("before", "pending"))
    await log.save(fx, attrs.evolve(session, pending=sha))
    await fx(git.mark("after", "pending"))
    move = RefMove(ref=session.ref, expected=tip, from_sha=base, to_sha=sha)
    landing = await _land_or_withdraw(fx, log, git, move, wait)
    if isinstance(landing, WorktreeDirty):
        return landing
    if isinstance(landing, Raced):
        return await _rebase_needed(fx, git, ops, base, landing.tip or base)

    await fx(git.mark("before", "cleared"))
    await log.save(fx, attrs.evolve(session, base_sha=sha, ops=(), pending=None))
    await fx(git.mark("after", "cleared"))
    return Committed(
        sha=sha,
        paths=_sorted(staged.files),
        contradictions=staged.contradictions,
        restatements=staged.restatements,
        worktree_synced=landing.worktree_synced,
    )


async def _land_or_withdraw(
    fx: Raise[LandingFailure | SessionLocked], log: OpenLog, git: Plumbing, move: RefMove, wait: timedelta
) -> Landing:
    """Clears ``pending`` when it is certain that the commit did not land, and leaves it when it may have."""
    root, may_have_landed = log.session.root.absolute(), False
    try:
        async with hold_checkout(fx, root, wait, log.hold.guard):
            may_have_landed = True
            landing = await land(fx, root, git, move, wait)
            may_have_landed = isinstance(landing, Landed)
            return landing
    finally:
        if not may_have_landed:
            # Should this fail, the next call settles it.
            with uninterruptible(), Do[StorageFailure | SessionLocked]() as withdrawing:
                await log.save(withdrawing, attrs.evolve(log.session, pending=None))


async def _rebase_needed(
    fx: Raise[GitFailure], git: Plumbing, ops: Sequence[OverlayOp], base: str, tip: str
) -> RebaseNeeded:
    touched = {path for op in ops for path in touched_paths(op)}
    changed = await fx(git.diff_tree_paths(base, tip))
    return RebaseNeeded(main_sha=tip, overlapping=_sorted(touched.intersection(changed)))


def _sorted(paths: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(paths, key=utf16_key))
