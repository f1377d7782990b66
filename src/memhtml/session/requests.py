"""Take requests into a log: render and place new records, fill in what was left out, and judge early."""

import os
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeAlias

import attrs
from returns.io import IOFailure, IOResult, IOSuccess

from memhtml._core.engine.config import StoreConfigInvalid, load_write_bar
from memhtml._core.engine.exclude import ensure_excluded_quietly
from memhtml._core.engine.locks import CHECKOUT_WAIT
from memhtml._core.engine.ops import Archive, OverlayOp, Put, Vacate, touched_paths
from memhtml._core.engine.places import Places
from memhtml._core.engine.repoints import with_free_slots
from memhtml._core.engine.violations import (
    BATCH_CAP,
    BatchCapViolation,
    ClaimEditViolation,
    DuplicateViolation,
    Violation,
    scope_of,
)
from memhtml._core.format.paths import explicit_path
from memhtml._core.head.cache import Progress, consult
from memhtml._core.os.clock import instant
from memhtml.effect import Do, Raise
from memhtml.failures import CheckoutLocked, GitFailure, InvalidMemory, StorageFailure
from memhtml.git import make_plumbing
from memhtml.head import HeadView, load_head
from memhtml.record import Draft, render_record
from memhtml.session._failures import SessionLocked
from memhtml.session._landing import complete, path_of
from memhtml.session._lock import SESSIONS_DIR, hold_session, require_session_id
from memhtml.session._log import OpenLog, Session, open_log, resume_session, session_state_file
from memhtml.session._session import DEFAULT_REF, settle_before_append

Request: TypeAlias = Draft | OverlayOp
"""A vacate's ``html``, and an archive's ``to``, may be empty."""
PutFailure: TypeAlias = (
    SessionLocked | CheckoutLocked | StoreConfigInvalid | InvalidMemory | GitFailure | StorageFailure
)


class Appended(NamedTuple):
    session: Session
    started: bool
    ops: Sequence[OverlayOp]
    violations: Sequence[Violation]
    head: HeadView


async def default_ref(fx: Raise[GitFailure], root: Path) -> str:
    """``main``; but in a store that has none, the branch that is checked out, since nothing would read a new one."""
    git = make_plumbing(root)
    if await fx(git.rev_parse(DEFAULT_REF)):
        return DEFAULT_REF
    return await fx(git.head_ref()) or DEFAULT_REF


async def tip_to_start_on(fx: Raise[GitFailure | InvalidMemory], root: Path, ref: str) -> str:
    """The ref's tip, or ``HEAD`` for a ref that is not born yet."""
    git = make_plumbing(root)
    sha = await fx(git.rev_parse(ref))
    sha = sha or await fx(git.rev_parse("HEAD"))
    if sha is None:
        fx.fail(InvalidMemory(reasons=(f"{root} has no commit yet; run `memhtml init`",)))
    return sha


async def put_requests(
    root: Path,
    id: str,
    requests: Sequence[Request],
    *,
    start: bool = False,
    strict: bool = False,
    progress: Progress | None = None,
) -> IOResult[Appended, PutFailure]:
    """Append all of the requests or none, waiting for the session lock so that parallel calls all succeed.

    What could never land is refused now. With ``strict`` so are a duplicate and a claim edit, which a later op
    cannot mend either, but which the log's owner may prefer to drop at commit. ``start`` begins a missing log.
    """
    with Do[PutFailure]() as fx:
        require_session_id(fx, id)
        if len(requests) > BATCH_CAP:
            fx.fail(InvalidMemory(reasons=(str(BatchCapViolation(count=len(requests), cap=BATCH_CAP)),)))
        exists = partial(os.path.lexists, session_state_file(root, id))
        if start and not exists():
            ref = await default_ref(fx, root)
            session = Session(
                root=root, id=id, base_sha=await tip_to_start_on(fx, root, ref), ref=ref, ops=()
            )
            await ensure_excluded_quietly(root, [f"{SESSIONS_DIR}/"])
        else:
            session = await fx(resume_session(root, id))
        bar = await fx(load_write_bar(root))
        head = await fx(load_head(root, session.base_sha, progress=progress))
        async with hold_session(fx, root, id, wait=CHECKOUT_WAIT.total_seconds()) as hold:
            started = start and not exists()
            log = OpenLog(hold, session if started else await fx(resume_session(root, id)))
            await settle_before_append(fx, log)
            earlier, now = log.session.ops, datetime.now(UTC)
            if log.session.base_sha != head.sha:
                head = await fx(load_head(root, log.session.base_sha))
            ops = await consult(fx, root, head, partial(_as_ops, fx, earlier, requests, now))
            completing = partial(
                complete,
                ops=(*earlier, *ops),
                scope=scope_of(log.session.ref),
                bar=bar,
                archived_at=instant(now),
            )
            violations = (await consult(fx, root, head, completing)).staged.violations
            ours = {None, *(path for op in ops for path in touched_paths(op))}
            tolerated = () if strict else (DuplicateViolation, ClaimEditViolation)
            if blocking := [it for it in violations if path_of(it) in ours and not isinstance(it, tolerated)]:
                fx.fail(InvalidMemory(reasons=tuple(map(str, blocking))))
            await log.save(fx, attrs.evolve(log.session, ops=(*earlier, *ops)))
            return IOSuccess(Appended(log.session, started, ops, violations, head))
    return IOFailure(fx.failure)


async def move_to_tip(root: Path, id: str) -> IOResult[tuple[str, Session, HeadView], PutFailure]:
    """Rebase a stored log. Gives the old base, the session and its new head."""
    with Do[PutFailure]() as fx:
        session = await fx(resume_session(root, id))
        await fx(
            load_head(root, await tip_to_start_on(fx, root, session.ref))
        )  # the slow part, before the lock
        async with open_log(fx, root, id, CHECKOUT_WAIT.total_seconds()) as log:
            old = log.session.base_sha
            await settle_before_append(fx, log)
            tip = await tip_to_start_on(fx, root, log.session.ref)
            head = await fx(load_head(root, tip))
            ops = await consult(fx, root, head, partial(with_free_slots, ops=log.session.ops))
            await log.save(fx, attrs.evolve(log.session, base_sha=tip, ops=ops))
            return IOSuccess((old, log.session, head))
    return IOFailure(fx.failure)


def _as_ops(
    fx: Raise[InvalidMemory | StorageFailure],
    earlier: Sequence[OverlayOp],
    requests: Sequence[Request],
    now: datetime,
    view: HeadView,
) -> list[OverlayOp]:
    places = Places(view)
    articles: dict[str, str] = {}
    ops: list[OverlayOp] = []
    for at, request in enumerate((*earlier, *requests), 1 - len(earlier)):
        op = _as_put(fx, request, at, places, now) if isinstance(request, Draft) else request
        if isinstance(op, Vacate) and not op.html:
            record = view.get(op.path)
            if not (record or op.path in articles):
                fx.fail(
                    InvalidMemory(
                        path=op.path, reasons=("there is no record at this path in the session's base",)
                    )
                )
            op = attrs.evolve(op, html=record.html if record else articles[op.path])
        if isinstance(op, Archive) and not op.to:
            op = attrs.evolve(op, to=places.free_slot(op.path, now.year))
        if isinstance(op, Put):
            articles[op.path] = op.html
        if isinstance(op, Put | Vacate):
            places.take(touched_paths(op)[-1])
        ops.append(op)
    return ops[len(earlier) :]


def _as_put(
    fx: Raise[InvalidMemory | StorageFailure], draft: Draft, number: int, places: Places, now: datetime
) -> Put:
    rendered = render_record(draft, at=now)
    html = fx.bind(rendered.alt(lambda bad: attrs.evolve(bad, path=f"op {number}"))).html
    path = explicit_path(draft) or places.free_path(draft, now)
    if path is None:
        reason = f"every file name for the title of op {number} is taken"
        fx.fail(
            StorageFailure(operation="session.put.pathExhausted", reason=reason, advice="Vary the title.")
        )
    return Put(path, html)
