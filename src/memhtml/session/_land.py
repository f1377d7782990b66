"""Land a session on whatever the tip has become, so that a busy ref cannot starve it."""

import os
from collections.abc import Sequence
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import TypeAlias, final

import attrs
from returns.io import IOFailure, IOResult, IOSuccess

from memhtml._core.engine.commits import TIP_WAIT, commit_message, tidy_packs
from memhtml._core.engine.config import StoreConfigInvalid, WriteBarPolicy, load_write_bar
from memhtml._core.engine.locks import hold_checkout
from memhtml._core.engine.repoints import with_free_slots
from memhtml._core.engine.violations import scope_of
from memhtml._core.git.plumbing import plumbing_for
from memhtml._core.head.cache import consult
from memhtml._core.os.arguments import string
from memhtml._core.os.clock import instant, precise_instant
from memhtml._core.os.files import storage_failure, sync_descriptor, sync_directory
from memhtml._core.os.threads import in_thread
from memhtml.effect import Do, Raise
from memhtml.failures import CheckoutLocked, GitFailure, StorageFailure
from memhtml.git import Plumbing, PlumbingFactory
from memhtml.head import HeadView, load_head
from memhtml.session._commit import CommitOutcome, Committer, RebaseNeeded, Refused
from memhtml.session._completion import DroppedOp, complete, split_refused
from memhtml.session._failures import SessionLocked
from memhtml.session._log import (
    OverlayOpSchema,
    Session,
    json_bytes,
    open_log,
    resume_session,
    session_state_file,
)

LandSessionFailure: TypeAlias = (
    SessionLocked | CheckoutLocked | StoreConfigInvalid | GitFailure | StorageFailure
)
"""How `land_session` can fail. No op is lost, and calling it again finishes the job."""

_MOST_REBASES = 20


@final
@attrs.frozen(kw_only=True)
class LandReport:
    """The result of `land_session`. ``base_sha`` is the commit that the log was last validated against."""

    outcome: CommitOutcome
    ref: str
    base_sha: str
    rebased: int = 0
    dropped: tuple[DroppedOp, ...] = ()


async def land_session(
    root: Path,
    id: str,
    message: str,
    *,
    rebase: bool = True,
    drop_refused: bool = False,
    wait: timedelta = TIP_WAIT,
    plumbing: PlumbingFactory | None = None,
) -> IOResult[LandReport, LandSessionFailure]:
    """Commit a stored log as ``memhtml session commit`` does: at the tip, with the checkout lock held throughout.

    It applies the store's write bar, takes the scope from the ref, and repoints the edges that moves and
    archives would strand. An empty log is `Refused`, with no violations. With ``drop_refused``, refused ops are
    saved whole to ``<id>.dropped.jsonl`` beside the log, and the rest lands.
    """
    string("message", message)  # checked now, since ops may be dropped before it is used
    with Do[LandSessionFailure]() as fx:
        root = Path(root).absolute()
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


def dropped_file(root: Path, id: str) -> Path:
    return session_state_file(root, id).with_name(f"{id}.dropped.jsonl")


def _save_dropped(fx: Raise[StorageFailure], session: Session, dropped: Sequence[DroppedOp]) -> None:
    """Append the ops to the session's file of dropped ops, and sync it before they leave the log."""
    at, path = precise_instant(), dropped_file(session.root, session.id)
    lines = [
        {"at": at, "kind": item.op.kind, "path": item.op.path, "reasons": item.reasons}
        | {"op": OverlayOpSchema.encode(item.op)}
        for item in dropped
    ]
    try:
        with path.open("a+b") as file:
            truncated = file.tell() and os.pread(file.fileno(), 1, file.tell() - 1) != b"\n"
            file.write(b"\n" * bool(truncated) + b"".join(map(json_bytes, lines)))
            file.flush()
            sync_descriptor(file.fileno())
        sync_directory(path.parent)
    except OSError as error:
        fx.fail(storage_failure("session.write", error))
