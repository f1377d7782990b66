"""Start a session, append ops to its log, and rebase it, as the TypeScript API does."""

import os
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple, TypeAlias, final

import attrs
from returns.io import IOFailure, IOResult, IOSuccess
from returns.result import Success

from memhtml._core.git.exclude import ensure_excluded_quietly
from memhtml._core.git.plumbing import plumbing_for
from memhtml._core.git.refs import DEFAULT_REF
from memhtml._core.head.cache import no_commit
from memhtml._core.landing.checkout import LandingFailure, require_ref
from memhtml._core.landing.locks import CHECKOUT_WAIT
from memhtml._core.os.arguments import flag, instance_of, wrong_argument
from memhtml._core.planning.ops import (
    OverlayOp,
)
from memhtml.effect import Do, Raise, split
from memhtml.effect.events import observed
from memhtml.failures import (
    CheckoutLocked,
    GitFailure,
    StorageFailure,
)
from memhtml.git import PlumbingFactory, make_plumbing
from memhtml.head import HeadView
from memhtml.session._failures import SessionExists, SessionLocked, SessionPending
from memhtml.session._lock import SESSIONS_DIR, hold_session, require_session_id
from memhtml.session._log import (
    LogFailure,
    OpenLog,
    Session,
    open_unmoved,
    resume_session,
    session_state_file,
)

StartFailure: TypeAlias = SessionExists | SessionLocked | CheckoutLocked | GitFailure | StorageFailure
"""How `start_session` can fail."""
AppendFailure: TypeAlias = LogFailure | CheckoutLocked
"""How `append_ops` can fail."""


@final
class SessionBase(NamedTuple):
    """A commit to start on, for a caller that has loaded no head."""

    sha: str


def _sha_of(base: HeadView | SessionBase | str) -> str | None:
    if not (isinstance(base, str) or hasattr(base, "sha")):
        raise wrong_argument("the base", "a head, a SessionBase or a commit id", base)
    return base if isinstance(base, str) else base.sha


def _checked_ops(fx: Raise[StorageFailure], ops: Sequence[OverlayOp]) -> tuple[OverlayOp, ...]:
    """The ops as a tuple, checked because one field that is not a string would make the log unreadable."""
    if isinstance(ops, OverlayOp):
        raise wrong_argument("ops", "a list of ops", ops)
    ops = tuple(ops)
    for op in ops:
        if not isinstance(op, OverlayOp):
            raise wrong_argument("each item of ops", "an op, such as a Put", op)
        for name, value in attrs.asdict(op, recurse=False).items():
            if not isinstance(value, str):
                reason = f"the {name} of a {op.kind} op must be a str, not {type(value).__name__}"
                advice = "Correct the op. Nothing was written."
                fx.fail(StorageFailure(operation="session.write", reason=reason, advice=advice))
    return ops


@observed("start_session")
async def start_session(
    root: Path, id: str, base: HeadView | SessionBase | str, *, ref: str = DEFAULT_REF, force: bool = False
) -> IOResult[Session, StartFailure]:
    """Start a session with an empty log, in the store whose folder is ``root``. It will land on the branch ``ref``.

    ``base`` is the commit to start from: a head, or any name that git knows. A branch stands for the commit that it
    names now, and an unknown name is a `GitFailure`.

    An id that already has a log fails with `SessionExists`. With ``force``, that log is discarded instead, after
    finding out whether an interrupted commit of it landed.
    """
    force = flag("force", force)
    with Do[StartFailure]() as fx:
        require_session_id(fx, id)
        require_ref(fx, ref)
        git, name = make_plumbing(root), _sha_of(base) or ""

        def refuse_existing_log() -> None:
            if os.path.lexists(session_state_file(root, id)) and not force:
                fx.fail(SessionExists(id=id))

        # Checked before the lock is taken, so that a bad base or a wrong root creates no directory.
        if not (sha := await fx(git.rev_parse(name))):
            refuse_existing_log()
            fx.fail(no_commit(name))
        async with hold_session(fx, root, id) as hold:
            refuse_existing_log()
            await ensure_excluded_quietly(root, [f"{SESSIONS_DIR}/"])
            if force and isinstance(old := split(await resume_session(root, id)), Success):
                await OpenLog(hold, old.unwrap()).settle(fx, git, CHECKOUT_WAIT)
            session = Session(root=root, id=id, base_sha=sha, ref=ref, ops=())
            await OpenLog(hold, session).save(fx, session)
            return IOSuccess(session)
    return IOFailure(fx.failure)


async def settle_before_append(
    fx: Raise[SessionLocked | CheckoutLocked | StorageFailure],
    log: OpenLog,
    plumbing: PlumbingFactory | None = None,
    wait: timedelta = CHECKOUT_WAIT,
) -> None:
    """Settle a pending commit. `AppendFailure` has no `GitFailure`, so one is reported as ``session.settle``."""
    with Do[LandingFailure | SessionLocked]() as settling:
        if log.session.pending is not None:
            await log.settle(settling, plumbing_for(log.session.root, plumbing), wait)
        return
    if isinstance(failure := settling.failure, GitFailure):
        fx.fail(StorageFailure(operation="session.settle", reason=str(failure), advice=failure.advice))
    fx.fail(failure)


@observed("append_ops")
async def append_ops(
    session: Session,
    ops: Sequence[OverlayOp],
    *,
    wait: timedelta = CHECKOUT_WAIT,
    plumbing: PlumbingFactory | None = None,
) -> IOResult[Session, AppendFailure]:
    """Add ops to the log without validating them, sync it to disk, and return the session to go on with.

    If a commit of this log was interrupted, it first finds out whether that commit landed. If so, the commit becomes
    the session's base, and the log holds only the new ops. Only this check needs the checkout lock, and ``wait``
    limits the wait for it.
    """
    with Do[AppendFailure]() as fx:
        ops = _checked_ops(fx, ops)
        async with open_unmoved(fx, session) as log:
            await settle_before_append(fx, log, plumbing, wait)
            await log.save(fx, attrs.evolve(log.session, ops=(*log.session.ops, *ops)))
            return IOSuccess(log.session)
    return IOFailure(fx.failure)


@observed("replace_ops")
async def replace_ops(
    session: Session, ops: Sequence[OverlayOp]
) -> IOResult[Session, LogFailure | SessionPending]:
    """Replace all the log's ops. Fails with `SessionPending` while an interrupted commit may hold the old ones."""
    with Do[LogFailure | SessionPending]() as fx:
        async with open_unmoved(fx, session) as log:
            if log.session.pending is not None:
                fx.fail(SessionPending(id=session.id, pending=log.session.pending))
            await log.save(fx, attrs.evolve(log.session, ops=_checked_ops(fx, ops)))
            return IOSuccess(log.session)
    return IOFailure(fx.failure)


def rebase_session(session: Session, onto: HeadView | SessionBase | str) -> Session:
    """Return a copy of the session with a new base. Nothing is written until it is saved, added to or committed."""
    instance_of("session", session, Session)
    return attrs.evolve(session, base_sha=_sha_of(onto) or session.base_sha)


@observed("save_session")
async def save_session(session: Session) -> IOResult[None, LogFailure]:
    """Write a session's new base or ref to its log. While the log names a pending commit, the old ref is kept."""
    with Do[LogFailure]() as fx:
        async with open_unmoved(fx, session) as log:
            await log.save(fx, log.session)
            return IOSuccess(None)
    return IOFailure(fx.failure)
