"""The operations on a session's stored log."""

from __future__ import annotations

import difflib
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

from memhtml._api.encoding import plain
from memhtml._api.operation import Answer, Fx, Json, Problem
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


async def start(fx: Fx, root: Path, id: str, **options: Any) -> Answer[Session]:
    begun, head = await fx(start_at_tip(root, id, **options))
    data = {"id": begun.id, "baseSha": begun.base_sha, "ref": begun.ref, "ops": 0, "head": _about(head)}
    return Answer("session.started", begun, data)


async def put(
    fx: Fx, store: Store, id: str, requests: Sequence[Draft | OverlayOp], **options: Any
) -> Answer[Appended]:
    done = await fx(append_requests(store.root, id, requests, **options))
    puts = [op for op in done.ops if isinstance(op, Put)]
    data = {
        "id": id,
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
    from memhtml.search import MAX_QUERY_LENGTH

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


async def status(fx: Fx, root: Path, id: str) -> Answer[Session]:
    log = await fx(resume_session(root, id))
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


async def diff(fx: Fx, root: Path, id: str) -> Answer[SessionPreview]:
    preview = await fx(preview_session(root, id))
    data = {
        "id": id,
        "ref": preview.session.ref,
        "baseSha": preview.onto,
        "changes": [{"path": it.path, "from": it.source, "diff": _unified(it)} for it in preview.changes],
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


async def rebase(fx: Fx, root: Path, id: str) -> Answer[Session]:
    done = await fx(rebase_to_tip(root, id))
    old, new = done.old_base_sha, done.session
    data = {"id": new.id, "ref": new.ref, "from": old, "baseSha": new.base_sha, "moved": old != new.base_sha}
    return Answer("session.rebased", new, {**data, "ops": len(new.ops), "head": _about(done.head)})


async def commit(fx: Fx, root: Path, id: str, message: str, **options: Any) -> Answer[LandReport]:
    """Land the log. Any outcome but `Committed` is the answer's problem."""
    report = await fx(land_session(root, id, message, **options))
    dropped = [{"kind": it.op.kind, "path": it.op.path, "reasons": it.reasons} for it in report.dropped]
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
        {"id": it.id, "modifiedAt": plain(it.modified_at), "ageMs": _milliseconds(now - it.modified_at)}
        | _summary(it.log)
        for it in listed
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


async def prune(fx: Fx, root: Path, typed: str, older_than: timedelta, dry_run: bool) -> Answer[PruneReport]:
    """``typed`` is the age as the user wrote it, which the data repeats."""
    report = await fx(prune_sessions(root, older_than, dry_run=dry_run))
    data = plain(report) | {"olderThanMs": _milliseconds(report.older_than), "olderThan": typed}
    data |= {kind: {"count": data[kind]["count"]} for kind in ("logs", "locks", "refs")}
    for log in data["unlanded"]:
        log["ageMs"] = _milliseconds(log.pop("age"))
    return Answer("session.pruned", report, data)


def _milliseconds(span: timedelta) -> int:
    return span // timedelta(milliseconds=1)
