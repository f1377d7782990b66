"""A session's log on disk: read it, write it under its lock, and settle a commit that it left pending."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta
from pathlib import Path
from typing import TypeAlias, final

import attrs
from returns.io import IOFailure, IOResult, IOSuccess

from memhtml._core.engine.landing import LandingFailure, recover
from memhtml._core.engine.locks import hold_checkout
from memhtml._core.os.files import storage_failure, write_atomically
from memhtml._core.os.threads import in_thread
from memhtml.effect import Do, Raise
from memhtml.failures import StorageFailure
from memhtml.git import Plumbing
from memhtml.session._failures import SessionLocked, SessionMoved
from memhtml.session._lock import (
    SESSIONS_DIR,
    SessionHold,
    SessionLockFailure,
    hold_session,
    require_session_id,
)
from memhtml.session._log_format import SessionLog, decode_log, encode_log

LogFailure: TypeAlias = SessionLocked | SessionMoved | StorageFailure
"""How a write to a log can fail."""


@final
@attrs.frozen(kw_only=True)
class Session(SessionLog):
    """A base commit, the ref to land on, and the ops so far, as last read from the store at ``root``."""

    root: Path = attrs.field(converter=Path)


def session_state_file(root: Path, id: str) -> Path:
    """Where the log of this session is kept."""
    return Path(root) / SESSIONS_DIR / f"{id}.json"


def read_log(root: Path, id: str) -> IOResult[Session, StorageFailure]:
    with Do[StorageFailure]() as fx:
        require_session_id(fx, id)
        file = session_state_file(root, id)
        try:
            raw = file.read_bytes()
        except OSError as error:
            absent = isinstance(error, FileNotFoundError)
            advice = (
                f"Start it with `memhtml session start --id {id}`; `memhtml session list` shows the others."
            )
            fx.fail(storage_failure("session.read", error, advice if absent else ""))
        advice = f"Repair the file, or discard it with `memhtml session start --id {id} --force`."
        log = fx.bind(
            decode_log(raw, id).alt(
                lambda bad: attrs.evolve(bad, reason=f"{file}: {bad.reason}", advice=advice)
            )
        )
        return IOSuccess(Session(root=root, **attrs.asdict(log, recurse=False)))
    return IOFailure(fx.failure)


async def resume_session(root: Path, id: str) -> IOResult[Session, StorageFailure]:
    """Reopen a session from its log. Fails with ``session.id``, ``session.read``, or as `decode_log` does."""
    return await in_thread(read_log, root, id)


@attrs.define
class OpenLog:
    """A log whose lock is held. ``session`` is what the file holds."""

    hold: SessionHold
    session: Session

    async def save(self, fx: Raise[SessionLockFailure], session: Session) -> None:
        self.hold.confirm(fx)
        file = session_state_file(session.root, session.id)
        try:
            await in_thread(lambda: write_atomically(file, encode_log(session)))
        except OSError as error:
            fx.fail(storage_failure("session.write", error))
        self.session = session

    async def settle(
        self, fx: Raise[LandingFailure | SessionLocked], git: Plumbing, wait: timedelta
    ) -> str | None:
        """Resolve ``pending``, and give that commit if it had landed. Its ops are then dropped; else they stay."""
        session = self.session
        if session.pending is None:
            return None
        root = session.root.absolute()
        async with hold_checkout(fx, root, wait, self.hold.guard):
            await recover(fx, root, git)
            commit, tip = await fx(git.rev_parse(session.pending)), await fx(git.rev_parse(session.ref))
            landed = await fx(git.is_ancestor(commit, tip)) if commit and tip else False
            if commit and landed:
                await self.save(fx, attrs.evolve(session, base_sha=commit, ops=(), pending=None))
                return commit
            if commit and await fx(git.head_ref()) == session.ref:
                # The TypeScript tool leaves no record of a moved checkout but this one.
                parent = await fx(git.rev_parse(f"{commit}^"))
                await fx(git.restore_checkout(root, parent, commit, torn=False))
            await self.save(fx, attrs.evolve(session, pending=None))
        return None


@asynccontextmanager
async def open_log(
    fx: Raise[SessionLockFailure], root: Path, id: str, wait: float = 0
) -> AsyncIterator[OpenLog]:
    """Lock a log, and read it under the lock."""
    require_session_id(fx, id)
    if not session_state_file(root, id).parent.is_dir():
        await fx(
            resume_session(root, id)
        )  # to fail before the lock makes directories in what may be no store
    async with hold_session(fx, root, id, wait=wait) as hold:
        yield OpenLog(hold, await fx(resume_session(root, id)))


@asynccontextmanager
async def open_unmoved(fx: Raise[LogFailure], session: Session) -> AsyncIterator[OpenLog]:
    """`open_log`, for a caller who read it earlier. The base and ref are the caller's; ``pending`` is the file's."""
    async with open_log(fx, session.root, session.id) as log:
        stored = log.session
        if stored.ops != session.ops:
            fx.fail(SessionMoved(id=session.id))
        # A pending commit can only be settled against the ref that it was meant for.
        log.session = attrs.evolve(
            session, pending=stored.pending, ref=(stored if stored.pending else session).ref
        )
        yield log
