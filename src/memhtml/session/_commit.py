"""Land a session's log as one commit."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import ClassVar, Literal, TypeAlias, Unpack, final

import attrs
from returns.io import IOFailure, IOResult, IOSuccess

from memhtml._core.format.text import utf16_key
from memhtml._core.git.plumbing import Phase, plumbing_for
from memhtml._core.head.cache import consult, no_commit
from memhtml._core.landing.checkout import (
    Landed,
    Landing,
    LandingFailure,
    Raced,
    RefMove,
    WorktreeDirty,
    checked_out_ref,
    open_checkout,
    require_ref,
)
from memhtml._core.landing.commits import commit_message, tidy_packs
from memhtml._core.landing.locks import CHECKOUT_WAIT
from memhtml._core.landing.phases import build_commit, phase
from memhtml._core.os.arguments import instance_of
from memhtml._core.os.clock import instant
from memhtml._core.planning.ops import OverlayOp, Violation, touched_paths
from memhtml._core.planning.staging import Contradiction, Restatement, Staged, stage
from memhtml._core.planning.validation import Judgement, ValidateOptions, checked_options
from memhtml.effect import Do, Raise, uninterruptible
from memhtml.effect.events import logger, observed
from memhtml.failures import CheckoutLocked, GitFailure, StorageFailure
from memhtml.git import Plumbing, PlumbingFactory, make_plumbing
from memhtml.head import HeadView
from memhtml.session._failures import SessionLocked, SessionMoved
from memhtml.session._log import OpenLog, Session, open_unmoved

CommitFailure: TypeAlias = SessionLocked | SessionMoved | CheckoutLocked | GitFailure | StorageFailure
"""How `commit_session` can fail. The log still holds every op, and committing again finishes the job."""


@final
@attrs.frozen(kw_only=True)
class Committed:
    """The log landed as the commit ``sha``, which writes or removes ``paths`` and is synced to disk.

    ``recovered`` says that an earlier call had landed it and died; ``contradictions`` and ``restatements`` are then
    empty. ``worktree_synced`` says that the ref is checked out here, so the working tree shows the commit.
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
    """Nothing was committed, because the branch has moved on to ``main_sha``. Load that head, and commit again.

    ``overlapping`` are the paths that both this session and the newer commits change.
    """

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
"""The outcome of a commit. All four are successes: each is an answer that the caller can act on."""


@observed("commit_session")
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

    If an earlier call was interrupted, it first finds out whether that commit landed. If the branch has moved past
    ``head``, the outcome is `RebaseNeeded`; `land_session` handles that for you.

    ``options`` are those of `validate_ops`, and ``archived_at`` is the time that archived records are given. ``wait``
    limits the wait for the checkout lock, which is the only part that can be cancelled.
    """
    instance_of("session", session, Session)
    options = checked_options("commit_session", options)
    at, text = _archive_instant(archived_at), commit_message(message, session.id, options["scope"])
    with Do[CommitFailure]() as fx:
        root = session.root.absolute()
        git = plumbing_for(root, plumbing)
        async with open_unmoved(fx, session) as log:
            committer = Committer(fx, log, git, wait)
            if recovered := await committer.settle():
                return IOSuccess(recovered)
            ops = log.session.ops
            staged = await consult(
                fx, root, head, lambda view: stage(view, ops, Judgement(view, ops, **options), at)
            )
            outcome = await committer.commit(head, ops, staged, text)
        await tidy_packs(root)
        return IOSuccess(outcome)
    return IOFailure(fx.failure)


@attrs.frozen
class Committer:
    """The steps of a commit that `commit_session` and `land_session` share, on a log whose lock is held."""

    fx: Raise[LandingFailure | SessionLocked]
    log: OpenLog
    git: Plumbing
    wait: timedelta

    async def commit(
        self, head: HeadView, ops: Sequence[OverlayOp], staged: Staged, text: str
    ) -> CommitOutcome:
        """Build the commit that ``ops`` were staged as, note it as pending, land it, and clear the log."""
        fx, session = self.fx, self.log.session
        if staged.findings:
            return Refused(violations=staged.violations)
        require_ref(fx, session.ref)
        base = head.sha or fx.fail(no_commit("a head without a sha"))
        if (tip := await fx(self.git.rev_parse(session.ref))) and tip != base:
            return await self._rebase_needed(ops, base, tip)

        sha = await build_commit(fx, self.git, [base], staged.files, text)
        await self._save("pending", attrs.evolve(session, pending=sha))
        landing = await self._land(RefMove(ref=session.ref, expected=tip, from_sha=base, to_sha=sha))
        if isinstance(landing, WorktreeDirty):
            return landing
        if isinstance(landing, Raced):
            return await self._rebase_needed(ops, base, landing.tip or base)
        await self._save("cleared", attrs.evolve(session, base_sha=sha, ops=(), pending=None))
        return Committed(
            sha=sha,
            paths=_sorted(staged.files),
            contradictions=staged.contradictions,
            restatements=staged.restatements,
            worktree_synced=landing.worktree_synced,
        )

    async def settle(self) -> Committed | None:
        """Resolve a commit that an earlier call left pending, and give its outcome if it had landed."""
        fx, git, session = self.fx, self.git, self.log.session
        paths, here = [], False
        # git is asked before the log is cleared, because a retry after that could not report the commit.
        if session.pending is not None and (commit := await fx(git.rev_parse(session.pending))):
            changes = await fx(git.diff_trees(await fx(git.rev_parse(f"{commit}^")), commit))
            paths = [change.path for change in changes]
            here = await checked_out_ref(fx, session.root, git) == session.ref
        if sha := await self.log.settle(fx, git, self.wait):
            return Committed(sha=sha, paths=_sorted(paths), recovered=True, worktree_synced=here)
        return None

    async def _save(self, name: Phase, session: Session) -> None:
        async with phase(self.fx, self.git, name):
            await self.log.save(self.fx, session)

    async def _land(self, move: RefMove) -> Landing:
        """Land the pending commit. ``pending`` is cleared if it certainly did not land, and kept if it may have."""
        root, may_have_landed = self.log.session.root.absolute(), False
        try:
            async with open_checkout(self.fx, root, self.git, self.wait, self.log.hold.guard) as checkout:
                may_have_landed = True
                landing = await checkout.land(self.fx, move)
                may_have_landed = isinstance(landing, Landed)
                return landing
        finally:
            if not may_have_landed:
                with uninterruptible():
                    await self._withdraw()

    async def _withdraw(self) -> None:
        with Do[StorageFailure | SessionLocked]() as fx:
            return await self.log.save(fx, attrs.evolve(self.log.session, pending=None))
        logger().info("the next call will settle the pending commit; now, %s", fx.failure)

    async def _rebase_needed(self, ops: Sequence[OverlayOp], base: str, tip: str) -> RebaseNeeded:
        touched = {path for op in ops for path in touched_paths(op)}
        # After a purge the base is gone, and any path may have changed.
        exists = await self.fx(make_plumbing(self.log.session.root).rev_parse(base))
        changed = await self.fx(self.git.diff_tree_paths(base, tip)) if exists else tuple(touched)
        return RebaseNeeded(main_sha=tip, overlapping=_sorted(touched.intersection(changed)))


def _archive_instant(at: str | datetime | None) -> str:
    if isinstance(at, str):
        return at  # staging refuses text that is not an instant
    return instant(None if at is None else instance_of("archived_at", at, datetime))


def _sorted(paths: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(paths, key=utf16_key))
