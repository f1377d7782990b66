"""Work on a stored log by its id, as the commands do: start it at the tip, append drafts, and rebase it."""

import os
from collections.abc import Sequence
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TypeAlias

import attrs
from returns.io import IOFailure, IOResult, IOSuccess
from returns.result import Success

from memhtml._core.format.paths import explicit_path, filing_problem
from memhtml._core.git.exclude import ensure_excluded_quietly
from memhtml._core.git.refs import DEFAULT_REF, full_ref
from memhtml._core.head.cache import Progress, consult
from memhtml._core.landing.locks import CHECKOUT_WAIT
from memhtml._core.os.arguments import flag
from memhtml._core.os.clock import instant, utc_now
from memhtml._core.os.threads import in_thread
from memhtml._core.planning.config import load_write_bar
from memhtml._core.planning.ops import (
    BATCH_CAP,
    Archive,
    BatchCapViolation,
    ClaimEditViolation,
    DuplicateViolation,
    OverlayOp,
    Put,
    Vacate,
    Violation,
    scope_of,
    touched_paths,
)
from memhtml._core.planning.places import Places
from memhtml._core.planning.repoints import with_free_slots
from memhtml._core.planning.screening import Screen, findings_in_requests
from memhtml.effect import Do, Raise, split
from memhtml.effect.events import observed
from memhtml.failures import (
    CheckoutLocked,
    CredentialRefused,
    GitFailure,
    InvalidMemory,
    StorageFailure,
    StoreConfigInvalid,
)
from memhtml.git import make_plumbing
from memhtml.head import HeadView, load_head
from memhtml.record import Draft, render_record
from memhtml.session._failures import SessionLocked
from memhtml.session._landing import complete, path_of
from memhtml.session._lock import SESSIONS_DIR, hold_session, require_session_id
from memhtml.session._log import (
    OpenLog,
    Session,
    open_log,
    resume_session,
    session_state_file,
)
from memhtml.session._session import StartFailure, rebase_session, settle_before_append, start_session

RequestFailure: TypeAlias = (
    SessionLocked
    | CheckoutLocked
    | StoreConfigInvalid
    | InvalidMemory
    | CredentialRefused
    | GitFailure
    | StorageFailure
)
"""How `append_requests` and `rebase_to_tip` can fail."""


@attrs.frozen(kw_only=True)
class Appended:
    """What `append_requests` did. ``ops`` are the requests as they were logged, and ``head`` is the log's base.

    ``started`` says that the call began the log. ``violations`` are those that a commit of it would now report.
    """

    session: Session
    started: bool
    ops: tuple[OverlayOp, ...]
    violations: tuple[Violation, ...]
    head: HeadView
    warnings: tuple[str, ...] = ()


@attrs.frozen(kw_only=True)
class Rebased:
    """What `rebase_to_tip` did. ``head`` is the new base."""

    old_base_sha: str
    session: Session
    head: HeadView


@observed("start_at_tip")
async def start_at_tip(
    root: str | os.PathLike[str],
    id: str,
    *,
    ref: str | None = None,
    force: bool = False,
    progress: Progress | None = None,
) -> IOResult[tuple[Session, HeadView], StartFailure | InvalidMemory | GitFailure]:
    """Load the tip of ``ref`` and `start_session` on it. Returns a pair: the session, and the head of its base.

    ``ref`` defaults to ``main``, or in a store that has none to the branch that is checked out. A ref that does not
    exist yet starts from ``HEAD``. A store with no commit is an `InvalidMemory`.
    """
    root, force = Path(os.path.abspath(root)), flag("force", force)
    with Do[StartFailure | InvalidMemory | GitFailure]() as fx:
        ref = full_ref(ref) if ref else await _default_ref(fx, root)
        head = await fx(load_head(root, await _tip_to_start_on(fx, root, ref), progress=progress))
        return IOSuccess((await fx(start_session(root, id, head, ref=ref, force=force)), head))
    return IOFailure(fx.failure)


async def _default_ref(fx: Raise[GitFailure], root: Path) -> str:
    """``main``; but in a store that has none, the branch that is checked out, since nothing would read a new one."""
    git = make_plumbing(root)
    if await fx(git.rev_parse(DEFAULT_REF)):
        return DEFAULT_REF
    return await fx(git.head_ref()) or DEFAULT_REF


async def _tip_to_start_on(fx: Raise[GitFailure | InvalidMemory], root: Path, ref: str) -> str:
    """The ref's tip, or ``HEAD`` for a ref that is not born yet."""
    git = make_plumbing(root)
    sha = await fx(git.rev_parse(ref))
    sha = sha or await fx(git.rev_parse("HEAD"))
    if sha is None:
        fx.fail(InvalidMemory(reasons=(f"{root} has no commit yet; run `memhtml init`",)))
    return sha


async def _load_base(fx: Raise[RequestFailure], session: Session, progress: Progress | None) -> HeadView:
    """The session's base, or the tip if a purge has erased that since the caller read the log."""
    root, base = session.root, session.base_sha
    if isinstance(loaded := split(await load_head(root, base, progress=progress)), Success):
        return loaded.unwrap()
    if await fx(make_plumbing(root).rev_parse(base)):
        fx.fail(loaded.failure())
    return await fx(load_head(root, await _tip_to_start_on(fx, root, session.ref), progress=progress))


@observed("append_requests")
async def append_requests(
    root: str | os.PathLike[str],
    id: str,
    requests: Sequence[Draft | OverlayOp],
    *,
    start: bool = False,
    strict: bool = False,
    progress: Progress | None = None,
    allow_secrets: bool = False,
) -> IOResult[Appended, RequestFailure]:
    """Append drafts and ops to the stored log, all or none. Parallel calls wait for each other, and all succeed.

    A draft is rendered and given a free path. The ``html`` of a move or an archive, and an archive's ``to``, are
    filled in if empty. ``start`` begins the log if there is none.

    A request that could never land fails with `InvalidMemory`. One that duplicates a record, or would overwrite one,
    fails only with ``strict``. Otherwise it is appended and listed in ``violations``, and `land_session` can drop it.
    Text that looks like a credential gives a warning or is refused, as it is by `Store`.
    """
    root, start, strict = Path(os.path.abspath(root)), flag("start", start), flag("strict", strict)
    with Do[RequestFailure]() as fx:
        require_session_id(fx, id)
        if len(requests) > BATCH_CAP:
            fx.fail(InvalidMemory(reasons=(str(BatchCapViolation(count=len(requests), cap=BATCH_CAP)),)))
        screen = Screen(root, flag("allow_secrets", allow_secrets))
        await in_thread(lambda: screen.admit(fx, findings_in_requests(requests)))
        exists = partial(os.path.lexists, session_state_file(root, id))
        if start and not exists():
            ref = await _default_ref(fx, root)
            session = Session(
                root=root, id=id, base_sha=await _tip_to_start_on(fx, root, ref), ref=ref, ops=()
            )
            await ensure_excluded_quietly(root, [f"{SESSIONS_DIR}/"])
        else:
            session = await fx(resume_session(root, id))
        bar = await fx(load_write_bar(root))
        head = await _load_base(fx, session, progress)
        async with hold_session(fx, root, id, wait=CHECKOUT_WAIT.total_seconds()) as hold:
            started = start and not exists()
            log = OpenLog(hold, session if started else await fx(resume_session(root, id)))
            await settle_before_append(fx, log)
            earlier, now = log.session.ops, utc_now()
            if log.session.base_sha != head.sha:
                head = await _load_base(fx, log.session, None)
                log.session = rebase_session(log.session, head)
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
            if blocking := [
                found for found in violations if path_of(found) in ours and not isinstance(found, tolerated)
            ]:
                fx.fail(InvalidMemory(reasons=tuple(map(str, blocking))))
            await log.save(fx, attrs.evolve(log.session, ops=(*earlier, *ops)))
            return IOSuccess(
                Appended(
                    session=log.session,
                    started=started,
                    ops=tuple(ops),
                    violations=tuple(violations),
                    warnings=screen.warnings,
                    head=head,
                )
            )
    return IOFailure(fx.failure)


@observed("rebase_to_tip")
async def rebase_to_tip(root: str | os.PathLike[str], id: str) -> IOResult[Rebased, RequestFailure]:
    """Move the stored log's base to the tip of its ref. An archive whose slot is now taken gets a free one."""
    root = Path(os.path.abspath(root))
    with Do[RequestFailure]() as fx:
        session = await fx(resume_session(root, id))
        # Loading is the slow part, so the cache is filled before the lock is taken.
        await fx(load_head(root, await _tip_to_start_on(fx, root, session.ref)))
        async with open_log(fx, root, id, CHECKOUT_WAIT.total_seconds()) as log:
            old = log.session.base_sha
            await settle_before_append(fx, log)
            tip = await _tip_to_start_on(fx, root, log.session.ref)
            head = await fx(load_head(root, tip))
            ops = await consult(fx, root, head, partial(with_free_slots, ops=log.session.ops))
            await log.save(fx, attrs.evolve(log.session, base_sha=tip, ops=ops))
            return IOSuccess(Rebased(old_base_sha=old, session=log.session, head=head))
    return IOFailure(fx.failure)


def _as_ops(
    fx: Raise[InvalidMemory | StorageFailure],
    earlier: Sequence[OverlayOp],
    requests: Sequence[Draft | OverlayOp],
    now: datetime,
    view: HeadView,
) -> list[OverlayOp]:
    """The requests as complete ops, with paths that neither the base nor the ``earlier`` ops have taken."""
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
    if problem := filing_problem(draft):
        fx.fail(InvalidMemory(path=f"op {number}", reasons=(problem,)))
    rendered = render_record(draft, at=now)
    html = fx.bind(rendered.alt(lambda bad: attrs.evolve(bad, path=f"op {number}"))).html
    path = explicit_path(draft) or places.free_path(draft, now)
    if path is None:
        reason = f"every file name for the title of op {number} is taken"
        fx.fail(
            StorageFailure(operation="session.put.pathExhausted", reason=reason, advice="Vary the title.")
        )
    return Put(path, html)
