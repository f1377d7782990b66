"""The operations on a session's stored log."""

from __future__ import annotations

import difflib
import re
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

from memhtml._api.encoding import plain
from memhtml._api.operation import Answer
from memhtml._api.operations.drafts import filed
from memhtml._api.problems import Fx, Json, Problem, refuse
from memhtml._api.requests import Flag
from memhtml._core.git.refs import full_ref, is_ref_name
from memhtml._core.os.clock import utc_now
from memhtml.effect import split
from memhtml.failures import DirtyTree, StorageFailure
from memhtml.head import HeadView
from memhtml.record import Draft, parse_record
from memhtml.session import (
    Appended,
    CommitOutcome,
    Committed,
    FileChange,
    Label,
    LandReport,
    ListedSession,
    OverlayOp,
    PruneReport,
    Put,
    RebaseNeeded,
    Session,
    SessionPreview,
    Unlabel,
    WorktreeDirty,
    append_requests,
    land_session,
    list_sessions,
    make_plumbing,
    preview_session,
    prune_sessions,
    rebase_to_tip,
    resume_session,
    start_at_tip,
    touched_paths,
)

if TYPE_CHECKING:
    from memhtml.store import Store

_NEIGHBORS = 3
_PER_KIND = ("put", "archive", "link", "unlink", "label", "unlabel", "move")
_DAY = 86_400
_SECONDS = {
    "ms msec msecs millisecond milliseconds": 0.001,
    "s sec secs second seconds": 1,
    "m min mins minute minutes": 60,
    "h hr hrs hour hours": 3600,
    "d day days": _DAY,
    "w week weeks": 7 * _DAY,
    "y yr yrs year years": 365.25 * _DAY,
}


class Named(NamedTuple):
    """A request that only names its session. The command line has its own ``--id``, which the environment may imply."""

    id: str


class Start(NamedTuple):
    id: str
    ref: Annotated[str | None, Flag("Where it lands. [default: main, if the store has one]", "BRANCH")] = None
    force: Annotated[bool, Flag("Discard the log that this id already has.")] = False


async def start(fx: Fx, root: Path, request: Start, progress: Callable[[int, int], None]) -> Answer[Session]:
    ref = None if request.ref is None else full_ref(request.ref)
    if ref is not None and not is_ref_name(ref):
        refuse(fx, f"{request.ref!r} is not a name that git allows a branch")
    begun, head = await fx(start_at_tip(root, request.id, ref=ref, force=request.force, progress=progress))
    data = {"id": begun.id, "baseSha": begun.base_sha, "ref": begun.ref, "ops": 0, "head": _about(head)}
    return Answer("session.started", begun, data)


class Append(NamedTuple):
    """The last three fields are as for `append_requests`."""

    id: str
    ops: tuple[Draft | OverlayOp, ...] = ()
    start: bool = False
    strict: bool = False
    allow_secrets: bool = False


async def put(
    fx: Fx, store: Store, request: Append, progress: Callable[[int, int], None]
) -> Answer[Appended]:
    drafts = iter(await filed(fx, store, [op for op in request.ops if isinstance(op, Draft)], commits=False))
    ops = [next(drafts) if isinstance(op, Draft) else op for op in request.ops]
    done = await fx(
        append_requests(
            store.root,
            request.id,
            ops,
            start=request.start,
            strict=request.strict,
            progress=progress,
            allow_secrets=request.allow_secrets,
        )
    )
    puts = [op for op in done.ops if isinstance(op, Put)]
    data = {
        "id": request.id,
        "started": done.started,
        "baseSha": done.session.base_sha,
        "appended": len(done.ops),
        "ops": len(done.session.ops),
        "paths": [op.path for op in puts],
        **await _neighbors(store, {op.path: parse_record(op.html).unwrap().claim for op in puts}),
        "labels": plain([op for op in done.ops if isinstance(op, Label | Unlabel)]),
        "violations": plain(done.violations),
        "warnings": list(done.warnings),
        "head": _about(done.head),
    }
    return Answer("session.appended", done, data)


async def _neighbors(store: Store, claims: dict[str, str]) -> Json:
    """Search the store for each new record's claim, which is keyed by its path. A failed search finds nothing."""
    from memhtml.search import MAX_QUERY_LENGTH  # the other commands of a session start without search

    found, unused = [], "there was nothing to look for"
    for path, claim in claims.items():
        searched = split(await store.search(claim[:MAX_QUERY_LENGTH], limit=_NEIGHBORS))
        answer = searched.value_or(None)
        unused = answer.dropped.get("vector", "") if answer else str(searched.failure())
        hits = [
            {"path": hit.record.path, "score": hit.score, "arms": list(hit.shares), "claim": hit.record.claim}
            for hit in (answer.hits if answer else ())
        ]
        found.append({"path": path, "hits": hits})
    return {"neighbors": found, "vector": {"used": not unused, "reason": unused or None}}


def _about(head: HeadView) -> Json:
    return {"sha": head.sha, "records": head.size, "skipped": head.skipped}


async def status(fx: Fx, root: Path, request: Named) -> Answer[Session]:
    log = await fx(resume_session(root, request.id))
    tip = await fx(make_plumbing(root).rev_parse(log.ref))
    data = {
        "id": log.id,
        "ref": log.ref,
        "baseSha": log.base_sha,
        "refSha": tip,
        "behind": tip not in (None, log.base_sha),
        "ops": len(log.ops),
        **{f"{kind}s": sum(op.kind == kind for op in log.ops) for kind in _PER_KIND},
        "paths": sorted({path for op in log.ops for path in touched_paths(op)}),
        "pending": log.pending,
    }
    return Answer("session.status", log, data)


async def diff(fx: Fx, root: Path, request: Named) -> Answer[SessionPreview]:
    preview = await fx(preview_session(root, request.id))
    data = {
        "id": request.id,
        "ref": preview.session.ref,
        "baseSha": preview.onto,
        "changes": [
            {"path": change.path, "from": change.source, "diff": _unified(change)}
            for change in preview.changes
        ],
        "contradictions": plain(preview.contradictions),
        "violations": plain(preview.violations),
    }
    return Answer("session.diff", preview, data)


def _unified(change: FileChange) -> str:
    names = (f"a/{change.source}" if change.source else "/dev/null", f"b/{change.path}")
    lines = difflib.unified_diff(
        change.before.splitlines(), change.after.splitlines(), *names, n=1, lineterm=""
    )
    return "\n".join(lines) or f"--- {names[0]}\n+++ {names[1]}"


async def rebase(fx: Fx, root: Path, request: Named) -> Answer[Session]:
    done = await fx(rebase_to_tip(root, request.id))
    old, new = done.old_base_sha, done.session
    data = {"id": new.id, "ref": new.ref, "from": old, "baseSha": new.base_sha, "moved": old != new.base_sha}
    return Answer("session.rebased", new, {**data, "ops": len(new.ops), "head": _about(done.head)})


class Commit(NamedTuple):
    id: str
    message: Annotated[str, Flag("What the commit does.", short="m")]
    drop_refused: Annotated[bool, Flag("Save refused ops to <id>.dropped.jsonl, and land the rest.")] = False
    no_rebase: Annotated[bool, Flag("Answer rebase-needed if the branch has moved on.")] = False
    allow_secrets: bool = False


async def commit(fx: Fx, root: Path, request: Commit) -> Answer[LandReport]:
    """Land the log. Any outcome but `Committed` is the answer's problem."""
    id, rebase = request.id, not request.no_rebase
    report = await fx(
        land_session(
            root,
            id,
            request.message,
            rebase=rebase,
            drop_refused=request.drop_refused,
            allow_secrets=request.allow_secrets,
        )
    )
    dropped = [
        {"kind": drop.op.kind, "path": drop.op.path, "reasons": drop.reasons} for drop in report.dropped
    ]
    data = {"id": id, "ref": report.ref, "baseSha": report.base_sha, **plain(report.outcome)}
    data |= {"dropped": dropped, "rebased": report.rebased}
    return Answer("session.committed", report, data, _problem(report.outcome, id, bool(dropped)))


def _problem(outcome: CommitOutcome, id: str, dropped: bool) -> Problem | None:
    if isinstance(outcome, Committed):
        return None
    if isinstance(outcome, WorktreeDirty):
        return Problem.of(DirtyTree(paths=outcome.paths))
    if isinstance(outcome, RebaseNeeded):
        advice = f"Run `memhtml session rebase --id {id}`, then commit again."
        return Problem(
            "ERR_WRITE_CONFLICT", f"the branch has moved on from the base of session {id}", (advice,)
        )
    if not outcome.violations:
        advice = f"Add some with `memhtml session put --id {id}`."
        return Problem("ERR_INVALID_MEMORY", f"session {id} has no ops to commit", (advice,))
    more = f", and {len(outcome.violations) - 1} more" if outcome.violations[1:] else ""
    advice = "The log keeps its ops. Add --drop-refused to set the refused ones aside and land the rest."
    advice = f"The dropped ops are kept in .memhtml/sessions/{id}.dropped.jsonl." if dropped else advice
    return Problem("ERR_INVALID_MEMORY", f"refused: {outcome.violations[0]}{more}", (advice,))


async def list_logs(fx: Fx, root: Path) -> Answer[tuple[ListedSession, ...]]:
    listed, now = await fx(list_sessions(root)), utc_now()
    rows = [
        {
            "id": entry.id,
            "modifiedAt": plain(entry.modified_at),
            "ageMs": _milliseconds(now - entry.modified_at),
        }
        | _summary(entry.log)
        for entry in listed
    ]
    return Answer("session.list", listed, {"sessions": rows})


def _summary(log: Session | StorageFailure) -> Json:
    if isinstance(log, StorageFailure):
        return {"ref": None, "baseSha": None, "ops": None, "pending": None, "error": str(log)}
    return {
        "ref": log.ref,
        "baseSha": log.base_sha,
        "ops": len(log.ops),
        "pending": log.pending,
        "error": None,
    }


class Prune(NamedTuple):
    older_than: Annotated[str, Flag("Such as 12h, or 2 weeks.", "AGE")]
    dry_run: Annotated[bool, Flag("Only say what would go.")] = False


def _duration(fx: Fx, typed: str) -> timedelta:
    found = re.fullmatch(r" *([0-9]*\.?[0-9]+) *([a-z]+) *", typed.lower())
    for names, seconds in _SECONDS.items():
        if found and found[2] in names.split():
            return timedelta(seconds=min(float(found[1]) * seconds, 999_999 * _DAY))
    refuse(fx, "--older-than takes a number and a unit, such as 90m, 12h or 2 weeks")


async def prune(fx: Fx, root: Path, request: Prune) -> Answer[PruneReport]:
    report = await fx(prune_sessions(root, _duration(fx, request.older_than), dry_run=request.dry_run))
    data = plain(report) | {"olderThanMs": _milliseconds(report.older_than), "olderThan": request.older_than}
    data |= {kind: {"count": data[kind]["count"]} for kind in ("logs", "locks", "refs")}
    for log in data["unlanded"]:
        log["ageMs"] = _milliseconds(log.pop("age"))
    return Answer("session.pruned", report, data)


def _milliseconds(span: timedelta) -> int:
    return span // timedelta(milliseconds=1)
