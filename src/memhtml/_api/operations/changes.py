"""The operations that change records. Each makes at most one commit."""

from collections.abc import Sequence
from typing import Any, Literal

import attrs
from returns.result import Failure

from memhtml._api.encoding import answer, plain
from memhtml._api.operation import Answer, Fx, Json, Problem, choice, fields, flag, string, tool, typed
from memhtml._api.requests import CONTENT, DRAFT, PROVENANCE, decode_draft, refuse, rel_of
from memhtml._core.format.vocabulary import MEMORY_RELS, TASK_RELS, TASK_STATUSES
from memhtml.effect import split
from memhtml.record import Draft
from memhtml.store import (
    Applied,
    BatchRejected,
    Corrected,
    DraftFailure,
    Linked,
    Moved,
    Store,
    Updated,
    Written,
)

_EMPTIED = {"tags": (), "entities": (), "due_at": None}
_UNDESCRIBED = {
    name: {key: rule[key] for key in rule if key != "description"} for name, rule in DRAFT.items()
}


@tool("memory_write", "adds", "title", "memory_type", **DRAFT)
async def write(fx: Fx, store: Store, similar: bool = True, **draft: Any) -> Answer[Written]:
    """Save one fact for later runs. Safe to retry: a fact that is already there comes back deduped. To change a
    fact, use memory_correct. Check similar for a record that this one outdates."""
    done = await fx(store.write(decode_draft(fx, draft), similar=similar))
    data = {
        "path": done.path,
        "created": not done.deduped,
        "deduped": done.deduped,
        **({"existingPath": done.path} if done.deduped else {}),
        "commitSha": done.commit_sha,
        "contentHash": done.content_hash,
        "contradicts": list(done.contradicts),
        "similar": plain(done.similar),
        "warnings": list(done.warnings),
    }
    return Answer("memory.written", done, data, tool_data={"existingPath": None} | data)


@tool(
    "memory_write_batch",
    "replaces",
    "ops",
    ops=typed("array", "Each as memory_write.", items=fields("title", "memory_type", **_UNDESCRIBED)),
    continue_on_error=flag("Skip refused ops."),
    detect_conflicts=flag(),
    detect_near_duplicates=flag(),
    consolidate=choice(["last-wins"], "Archive the claims that a later one rivals."),
    **PROVENANCE,
)
async def apply(
    fx: Fx,
    store: Store,
    ops: Sequence[Draft | Json],
    continue_on_error: bool = False,
    detect_conflicts: bool = False,
    detect_near_duplicates: bool = False,
    consolidate: Literal["last-wins"] | None = None,
    **provenance: Any,
) -> Answer[None]:
    """Save many facts in one commit, all or none."""
    drafts = [op if isinstance(op, Draft) else decode_draft(fx, op) for op in ops]
    if given := {name: value for name, value in provenance.items() if value}:
        drafts = [attrs.evolve(it, **{key: getattr(it, key) or given[key] for key in given}) for it in drafts]
    result = split(await store.apply(drafts, continue_on_error=continue_on_error, consolidate=consolidate))
    if isinstance(result, Failure) and isinstance(refusal := result.failure(), BatchRejected):
        rows = [_row(at, refusal.failures.get(at)) for at in range(len(drafts))]
        return Answer("batch.applied", None, _batch(rows, None), Problem.of(refusal))
    data = await _applied(store, fx.bind(result), conflicts=detect_conflicts, near=detect_near_duplicates)
    return Answer("batch.applied", None, data)


async def _applied(store: Store, result: Applied, *, conflicts: bool, near: bool) -> Json:
    """Report on a batch that has landed. If rivals or near duplicates cannot be looked up, the report lacks them."""
    sound = {at: it for at, it in enumerate(result.results) if isinstance(it, Written)}
    positions = {it.path: at for at, it in reversed(sound.items()) if not it.deduped}
    winners = {path: at for at, it in sound.items() for path in it.supersedes}
    head = split(await store.head()).value_or(None) if conflicts or near else None
    alike = split(await store.index.near_duplicates(positions)).value_or(None) if near else None

    def about(path: str) -> Json:
        record = head.get(path) if head else None
        return {"path": path, "batch_index": positions.get(path), "claim": record and record.claim}

    rows = [_row(at, None if isinstance(it, Written) else it) for at, it in enumerate(result.results)]
    for at, it in sound.items():
        rivals = (*it.contradicts, *it.supersedes) if conflicts else ()
        twins = [
            about(twin.path) | {"similarity": twin.similarity} for twin in (alike or {}).get(it.path, ())
        ]
        rows[at] |= {
            "ok": True,
            "skipped": False,
            "path": it.path,
            "deduped": it.deduped,
            "existing_path": it.path if it.deduped else None,
            "conflict": about(rivals[0]) if rivals else None,
            "near_duplicates": twins or None,
            "consolidated_into": winners.get(it.path),
            "superseded_path": next(iter(it.supersedes), None),
            "warnings": list(it.warnings),
        }
    return _batch(rows, result.commit_sha, degraded=near and alike is None)


def _row(index: int, failure: DraftFailure | None) -> Json:
    return {
        "index": index,
        "ok": False,
        "path": None,
        "deduped": False,
        "existing_path": None,
        "code": failure and failure.code,
        "error": failure and str(failure),
        "skipped": failure is None,
        "conflict": None,
        "near_duplicates": None,
        "consolidated_into": None,
        "superseded_path": None,
        "warnings": [],
    }


def _batch(rows: Sequence[Json], sha: str | None, *, degraded: bool = False) -> Json:
    summary = dict.fromkeys(("written", "deduped", "failed", "skipped", "consolidated"), 0)
    for row in rows:
        if not row["ok"]:
            summary["skipped" if row["skipped"] else "failed"] += 1
        elif row["consolidated_into"] is not None:
            summary["consolidated"] += 1
        else:
            summary["deduped" if row["deduped"] else "written"] += 1
    return {
        "results": rows,
        "summary": {"total": len(rows), **summary},
        "commit_sha": sha,
        "near_duplicates_degraded": degraded,
    }


@tool(
    "memory_correct",
    "replaces",
    *("target_path", "title", "reason"),
    target_path=string(),
    title=string(),
    reason=string(),
    **CONTENT,
    session_id=string(),
)
async def correct(
    fx: Fx, store: Store, target_path: str, reason: str, if_unchanged: str | None = None, **draft: Any
) -> Answer[Corrected]:
    """Replace a wrong or outdated fact. The old record is archived; its workspace, tags, entities and links pass
    to the new one."""
    done = await fx(
        store.correct(target_path, decode_draft(fx, draft), reason=reason, if_unchanged=if_unchanged)
    )
    old = {"superseded": [done.archived_path], "archived": [done.archived_path]}
    return Answer("memory.corrected", done, plain(done), tool_data=plain(done) | old)


@tool(
    "memory_link",
    "adds",
    *("src_path", "rel", "dst_path"),
    src_path=string(),
    rel=choice((*MEMORY_RELS, *TASK_RELS)),
    dst_path=string(),
    strength=typed("number", "Unused: edges have no weight."),
)
async def link(
    fx: Fx, store: Store, src_path: str, rel: str, dst_path: str, strength: float = 1
) -> Answer[Linked]:
    """Add an edge between two records. blocks and subtask_of join tasks; the others join memories."""
    done = await fx(store.link(src_path, rel_of(rel), dst_path))
    return Answer("memory.linked", done, plain(done), tool_data={"ok": True} | plain(done))


async def unlink(fx: Fx, store: Store, src_path: str, rel: str, dst_path: str) -> Answer[Linked]:
    return answer("memory.unlinked", await fx(store.unlink(src_path, rel_of(rel), dst_path)))


async def move(fx: Fx, store: Store, path: str, to: str) -> Answer[Moved]:
    return answer("memory.moved", await fx(store.move(path, to)))


@tool("memory_archive", "replaces", "path", "reason", path=string(), reason=string())
async def archive(
    fx: Fx, store: Store, path: str, reason: str, if_unchanged: str | None = None
) -> Answer[Moved]:
    """Retire a record that no longer holds. It leaves search, and stays readable."""
    done = await fx(store.archive(path, reason=reason, if_unchanged=if_unchanged))
    data = {
        "path": done.path,
        "archivePath": done.to,
        "commitSha": done.commit_sha,
        "warnings": list(done.warnings),
    }
    return Answer("memory.archived", done, data)


@tool(
    "memory_update",
    "replaces",
    "path",
    path=string(),
    **{name: _UNDESCRIBED[name] for name in ("title", "tags", "entities", "importance", "confidence")},
    task_status=choice(TASK_STATUSES),
    due_at=string(),
    clear=typed("array", "Fields to empty.", items=choice(_EMPTIED)),
)
async def update(
    fx: Fx, store: Store, path: str, clear: Sequence[str] = (), **changes: Any
) -> Answer[Updated]:
    """Change a record's metadata in place. A list replaces the old one."""
    for name in clear:
        if name in changes:
            refuse(fx, f"{name} is both given and cleared")
    changes |= {name: _EMPTIED[name] for name in clear}
    return answer("memory.updated", await fx(store.update(path, **changes)))


@tool("memory_restore", "adds", "path", path=string())
async def restore(fx: Fx, store: Store, path: str, if_unchanged: str | None = None) -> Answer[Moved]:
    """Bring back a record from its path under archive/."""
    return answer("memory.restored", await fx(store.restore(path, if_unchanged=if_unchanged)))
