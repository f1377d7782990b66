"""The ``data`` of each answer, for the command line and the MCP server."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from memhtml._api.encoding import camel_case, plain
from memhtml._core.format.dom import parse_document
from memhtml._core.format.markup import write_children
from memhtml._core.format.paths import workspace_of
from memhtml._core.format.text import trim
from memhtml.effect import split
from memhtml.record import Record
from memhtml.store import (
    Applied,
    BatchRejected,
    DoctorReport,
    DraftFailure,
    HistoryEvent,
    Moved,
    Page,
    Status,
    Store,
    Written,
)

Data: TypeAlias = dict[str, Any]

MOST_LISTED = 500
_NEIGHBORS = 3
_CROWDED, _CROWDED_WITH_TASKS = 20, 10
_METAS = (
    *(
        "memory_type",
        "status",
        "created_at",
        "updated_at",
        "confidence",
        "importance",
        "content_hash",
        "author",
    ),
    *("session_id", "prompt_id", "turn_uuid", "valid_from", "valid_until", "reprieves", "archived_at"),
    *("superseded_by", "needs_revision", "task_status", "due_at"),
)


def written(result: Written) -> Data:
    return {
        "path": result.path,
        "created": not result.deduped,
        "deduped": result.deduped,
        **({"existingPath": result.path} if result.deduped else {}),
        "commitSha": result.commit_sha,
        "contentHash": result.content_hash,
        "contradicts": list(result.contradicts),
    }


def archived(result: Moved) -> Data:
    return {"path": result.path, "archivePath": result.to, "commitSha": result.commit_sha}


async def applied(store: Store, result: Applied, *, conflicts: bool, near: bool) -> Data:
    """The flags ask for each op's first rival and for its near duplicates. The batch has landed, so neither fails."""
    sound = {at: it for at, it in enumerate(result.results) if isinstance(it, Written)}
    positions = {it.path: at for at, it in reversed(sound.items()) if not it.deduped}
    winners = {path: at for at, it in sound.items() for path in it.supersedes}
    head = split(await store.head()).value_or(None) if conflicts or near else None
    alike = split(await store.index.near_duplicates(positions)).value_or(None) if near else None

    def about(path: str) -> Data:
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
        }
    return _batch(rows, result.commit_sha, degraded=near and alike is None)


def rejected(failure: BatchRejected, total: int) -> Data:
    return _batch([_row(at, failure.failures.get(at)) for at in range(total)], None)


def _row(index: int, failure: DraftFailure | None) -> Data:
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
    }


def _batch(rows: Sequence[Data], sha: str | None, *, degraded: bool = False) -> Data:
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


def detail(record: Record) -> Data:
    article = parse_document(record.html).css_first("article")
    return {
        "path": record.path,
        "title": record.title,
        "metas": {camel_case(name): value for name in _METAS if (value := getattr(record, name)) is not None},
        "entities": list(record.entities),
        "tags": list(record.tags),
        "links": plain(record.links),
        "gist": record.claim,
        "body": record.body_text,
        "html": trim(write_children(article)) if article else "",
        "archived": record.archived,
        "warnings": list(record.warnings),
    }


def listed(page: Page) -> Data:
    files = [
        {
            "path": record.path,
            "title": record.title,
            "memoryType": record.memory_type,
            "gist": record.claim,
            "workspace": workspace_of(record.path),
            "para": record.path.partition("/")[0],
            "confidence": 1 if record.confidence is None else record.confidence,
            "importance": 5 if record.importance is None else record.importance,
            "archived": record.archived,
            "updatedAt": record.updated_at,
        }
        for record in page.records
    ]
    return {"files": files, "nextCursor": page.next_cursor}


def history(events: Sequence[HistoryEvent]) -> Data:
    return {"path": events[-1].path, "events": plain(events)}


async def status(store: Store, found: Status) -> Data:
    has_state = (found.root / ".memhtml" / "state.db").exists()
    return (
        dict(plain(found)) | {"dirty": bool(found.dirty_paths), "hasState": has_state} | await _index(store)
    )


async def _index(store: Store) -> Data:
    """How search stands, once it has caught up. If it cannot, the rest of a report is still worth having."""
    from memhtml.search.results import COVERAGE_FLOOR

    index = split(await store.index.status(progress=store._branch.progress)).value_or(None)
    return {
        "indexFresh": index is not None,
        "indexHeadSha": index and index.head_sha,
        "embedModel": index and index.model,
        "embeddings": index and index.embedded,
        "vectorCoverage": index and index.vector_coverage,
        "vectorCoverageFloor": COVERAGE_FLOOR,
    }


async def neighbors(store: Store, records: Mapping[str, Record]) -> Data:
    """What the store already holds on the subject of each new record, by its path. A failed search finds nothing."""
    from memhtml.search import MAX_QUERY_LENGTH

    found, unused = [], "there was nothing to look for"
    for path, record in records.items():
        searched = split(await store.search(record.claim[:MAX_QUERY_LENGTH], limit=_NEIGHBORS))
        answer = searched.value_or(None)
        unused = answer.dropped.get("vector", "") if answer else str(searched.failure())
        hits = [
            {"path": hit.record.path, "score": hit.score, "arms": list(hit.shares), "claim": hit.record.claim}
            for hit in (answer.hits if answer else ())
        ]
        found.append({"path": path, "hits": hits})
    return {"neighbors": found, "vector": {"used": not unused, "reason": unused or None}}


async def doctor(store: Store, report: DoctorReport) -> Data:
    return {
        "root": str(report.root),
        "healthy": report.healthy,
        "dangling": plain(report.dangling),
        "inboxDepth": report.inbox_depth,
        "inboxCrowded": report.inbox_depth > _CROWDED,
        "inboxTaskDepth": report.inbox_task_depth,
        "inboxTasksCrowded": report.inbox_task_depth > _CROWDED_WITH_TASKS,
        "overdueTasks": [
            {"path": task.path, "taskStatus": task.task_status, "dueAt": task.due_at}
            for task in report.overdue_tasks
        ],
        "staleBlockers": plain(report.stale_blockers),
        "untypedEntities": [
            {"entity": name, "files": count} for name, count in report.untyped_entities.items()
        ],
        "untypedEntityTotal": len(report.untyped_entities),
        "warnings": [{"path": path, "warnings": list(said)} for path, said in report.warnings.items()],
        "unparseable": list(report.unparseable),
        "unparseableReasons": dict(report.unparseable),
        "headSha": report.head_sha,
        **await _index(store),
        "dirty": list(report.dirty_paths),
        **({"repaired": plain(report.repaired)} if report.repaired else {}),
    }
