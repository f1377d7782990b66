"""The operations that read a store, look after it, and exchange it with other machines."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from memhtml._api.encoding import answer, camel_case, in_snake_case, plain
from memhtml._api.operation import Answer, Fx, Json, Problem, choice, string, strings, tool, typed
from memhtml._api.requests import FACETS, TYPE, parse_facets
from memhtml._core.format.html.dom import parse_document
from memhtml._core.format.markup import write_children
from memhtml._core.format.paths import BUCKETS, workspace_of
from memhtml._core.format.text import trim
from memhtml._core.os.threads import in_thread
from memhtml.effect import split
from memhtml.store.bridge import progress_of

if TYPE_CHECKING:
    from collections.abc import Sequence

    from memhtml.access import Exported, Imported, Reinforced, Signal
    from memhtml.record import Record
    from memhtml.store import DoctorReport, HistoryEvent, Initialized, Page, Status, Store
    from memhtml.sync import Synced

SIGNALS = ("positive", "negative", "neutral")
_MOST_LISTED = 500
_PURGE_ADVICE = (
    "If it is real, rotate it. Then remove the record from all of history with `memhtml purge PATH`."
)
_CROWDED, _CROWDED_WITH_TASKS = 20, 10
_METAS = (
    *("memory_type", "status", "created_at", "updated_at", "confidence", "importance", "content_hash"),
    *("author", "session_id", "prompt_id", "turn_uuid", "valid_from", "valid_until", "reprieves"),
    *("archived_at", "superseded_by", "needs_revision", "task_status", "due_at"),
)


async def init(fx: Fx, store: Store) -> Answer[Initialized]:
    return answer("repo.init", await fx(store.init()))


@tool("memory_read", "reads", "path", path=string(), session_id=string("Unused."))
async def read(fx: Fx, store: Store, path: str, session_id: str = "") -> Answer[Record]:
    """The whole text of one record, with its links."""
    record = await fx(store.read(path))
    head, href = await fx(store.head()), f"/{record.path}"
    holders = filter(None, map(head.get, head.inbound(href)))
    incoming = [
        {"rel": edge.rel, "path": it.path} for it in holders for edge in it.links if edge.href == href
    ]
    article = parse_document(record.html).css_first("article")
    data = {
        "path": record.path,
        "title": record.title,
        "metas": {camel_case(name): value for name in _METAS if (value := getattr(record, name)) is not None},
        "entities": list(record.entities),
        "tags": list(record.tags),
        "links": plain(record.links),
        "incoming": incoming,
        "gist": record.claim,
        "body": record.body_text,
        "text": record.text,
        "html": trim(write_children(article)) if article else "",
        "archived": record.archived,
        "warnings": list(record.warnings),
    }
    shared = {key: value for key, value in data.items() if key not in ("html", "metas")}
    for_tool = {"memoryType": record.memory_type, "meta": data["metas"]} | shared
    return Answer("memory.detail", record, data, tool_data=for_tool)


@tool(
    "memory_list",
    "reads",
    memory_type=TYPE,
    workspace=string(),
    tag=string(),
    entity=string(),
    facets=FACETS,
    para=choice(BUCKETS, "The top folder."),
    limit=typed("integer", "At most 500.", minimum=1),
    cursor=string("A next_cursor."),
)
async def list_records(
    fx: Fx, store: Store, limit: int = 50, facets: Sequence[str] = (), **filters: Any
) -> Answer[Page]:
    """Page through records in the order of their paths."""
    page = await fx(store.list(limit=min(limit, _MOST_LISTED), facets=parse_facets(fx, facets), **filters))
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
    return Answer("memory.list", page, {"files": files, "nextCursor": page.next_cursor})


@tool("memory_history", "reads", "path", path=string("Any path that the record has had."))
async def history(fx: Fx, store: Store, path: str) -> Answer[tuple[HistoryEvent, ...]]:
    """A record's life across moves and corrections, with the reasons, and where it is now."""
    events = await fx(store.history(path))
    return Answer("memory.history", events, {"path": events[-1].path, "events": plain(events)})


@tool("memory_status", "reads")
async def status(fx: Fx, store: Store) -> Answer[Status]:
    """Counts of what the store holds, and how its last sync went."""
    found = await fx(store.status())
    more = {"dirty": bool(found.dirty_paths), "hasState": (found.root / ".memhtml" / "state.db").exists()}
    data = plain(found) | more | await _index(store)
    last = data["lastSync"] and in_snake_case(data["lastSync"])
    return Answer("status.health", found, data, tool_data=data | {"lastSync": last})


async def _index(store: Store) -> Json:
    """Bring the search index up to date and describe it. If that fails, the report says that it is not fresh."""
    from memhtml.search.results import COVERAGE_FLOOR

    index = split(await store.index.status(progress=progress_of(store))).value_or(None)
    return {
        "indexFresh": index is not None,
        "indexHeadSha": index and index.head_sha,
        "embedModel": index and index.model,
        "embeddings": index and index.embedded,
        "vectorCoverage": index and index.vector_coverage,
        "vectorCoverageFloor": COVERAGE_FLOOR,
    }


async def doctor(fx: Fx, store: Store, fix: bool) -> Answer[DoctorReport]:
    """Check the store. A damaged file or a dangling edge is the answer's problem."""
    from memhtml._api.setup.registration import stale_registrations

    report = await fx(store.doctor(fix=fix))
    data = {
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
        "damagedCaches": list(report.damaged_caches),
        "secrets": [plain(found) | {"advice": _PURGE_ADVICE} for found in report.secrets],
        "staleRegistrations": plain(await in_thread(stale_registrations)),
        "headSha": report.head_sha,
        **await _index(store),
        "dirty": list(report.dirty_paths),
        **({"repaired": plain(report.repaired)} if report.repaired else {}),
    }
    advice = ["Run `memhtml doctor --fix` to mend the edges."] * bool(report.dangling)
    advice += ["Run `memhtml doctor --fix` to rebuild the caches."] * bool(report.damaged_caches)
    advice += ["Repair or remove each damaged file, and commit that with git."] * bool(report.unparseable)
    found = f"damaged files: {len(report.unparseable)}, dangling edges: {len(report.dangling)}"
    found += f", damaged caches: {len(report.damaged_caches)}" * bool(report.damaged_caches)
    problem = None if report.healthy else Problem("ERR_INVALID_MEMORY", found, tuple(advice))
    return Answer("doctor.report", report, data, problem)


@tool("memory_reinforce", "adds", "paths", "signal", paths=strings(), signal=choice(SIGNALS))
async def reinforce(fx: Fx, store: Store, paths: Sequence[str], signal: Signal) -> Answer[Reinforced]:
    """Say whether records helped. Helpful ones rank higher among equal matches."""
    return answer("memory.reinforced", await fx(store.reinforce(paths, signal)))


async def export_state(fx: Fx, store: Store) -> Answer[Exported]:
    return answer("state.export", await fx(store.export_state()))


async def import_state(fx: Fx, store: Store) -> Answer[Imported]:
    done = await fx(store.import_state())
    # An import creates the database, so one that succeeds always has it.
    return Answer("state.import", done, plain(done) | {"hasState": True})


@tool("memory_sync", "exchanges", remote=string("The name of a git remote."))
async def sync(fx: Fx, store: Store, **options: Any) -> Answer[Synced]:
    """Exchange records and usage counts with other machines, through the store's git remote."""
    return answer("sync.report", await fx(store.sync(**options)))
