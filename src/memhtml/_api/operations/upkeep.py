"""The operations that create a store, look after it, and purge it."""

from __future__ import annotations

from datetime import timedelta
from typing import TYPE_CHECKING, Annotated, NamedTuple

from memhtml._api.encoding import answer, plain
from memhtml._api.memory import PERSONAL, Memory, StoreName, chosen, home_of, own, stores_of
from memhtml._api.operation import Answer, tool
from memhtml._api.operations.filters import FILTER, resolved
from memhtml._api.problems import Fx, Json, Problem, refuse
from memhtml._api.requests import Argument, Between, Flag, Operand
from memhtml.effect import split
from memhtml.head import Filter

if TYPE_CHECKING:
    from memhtml.access import Exported, Imported
    from memhtml.store import DoctorReport, Initialized, Purged, Status, Store

_PURGE_ADVICE = (
    "If it is real, rotate it. Then remove the record from all of history with `memhtml purge PATH`."
)
_CROWDED, _CROWDED_WITH_TASKS = 20, 10


class Init(NamedTuple):
    bare: Annotated[bool, Flag("Make a store with no working tree, as for a server.")] = False


async def init(fx: Fx, store: Store, request: Init) -> Answer[Initialized]:
    return answer("repo.init", await fx(store.init(bare=request.bare)))


@tool("memory_status", "reads")
async def status(fx: Fx, memory: Memory) -> Answer[dict[str | None, Status]]:
    """Counts of what the store holds, and how its last sync went."""
    found, reports = dict[str | None, "Status"](), dict[str, Json]()
    for name, store in stores_of(memory).items():
        found[name] = held = await fx(store.status())
        more = {"dirty": bool(held.dirty_paths), "hasState": (held.root / ".memhtml" / "state.db").exists()}
        reports[name or PERSONAL] = plain(held) | more | await _index(store)
    return Answer(
        "status.health", found, reports[PERSONAL] | ({"stores": reports} if len(reports) > 1 else {})
    )


async def _index(store: Store) -> Json:
    """Bring the search index up to date and describe it. If that fails, the report says that it is not fresh."""
    from memhtml.search import COVERAGE_FLOOR

    index = split(await store.index.status(progress=store.progress)).value_or(None)
    return {
        "indexFresh": index is not None,
        "indexHeadSha": index and index.head_sha,
        "embedModel": index and index.model,
        "embeddings": index and index.embedded,
        "vectorCoverage": index and index.vector_coverage,
        "vectorCoverageFloor": COVERAGE_FLOOR,
    }


class Doctor(NamedTuple):
    fix: Annotated[bool, Flag("Aim each dangling edge at where its target went, or else remove it.")] = False
    only: Annotated[
        StoreName | None, Flag("In a team's project, the store to check. [default: personal]")
    ] = None


async def doctor(fx: Fx, memory: Memory, request: Doctor) -> Answer[DoctorReport]:
    """Check the store. A damaged file or a dangling edge is the answer's problem."""
    _, store = chosen(fx, memory, request.only)
    report = await fx(store.doctor(fix=request.fix))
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
        "taskRings": plain(report.task_rings),
        "untypedEntities": [
            {"entity": name, "files": count} for name, count in report.untyped_entities.items()
        ],
        "untypedEntityTotal": len(report.untyped_entities),
        "warnings": [{"path": path, "warnings": list(said)} for path, said in report.warnings.items()],
        "unparseable": list(report.unparseable),
        "unparseableReasons": dict(report.unparseable),
        "sharedIds": [{"id": shared, "paths": list(paths)} for shared, paths in report.shared_ids.items()],
        "dropped": plain(report.dropped),
        "crossed": [list(paths) for paths in report.crossed],
        "damagedCaches": list(report.damaged_caches),
        "secrets": [plain(found) | {"advice": _PURGE_ADVICE} for found in report.secrets],
        "headSha": report.head_sha,
        **await _index(store),
        "dirty": list(report.dirty_paths),
        **({"repaired": plain(report.repaired)} if report.repaired else {}),
    }
    return Answer("doctor.report", report, data, None if report.healthy else _unhealthy(report))


def _unhealthy(report: DoctorReport) -> Problem:
    faults = {
        "damaged files": (
            report.unparseable,
            "Repair or remove each damaged file, and commit that with git.",
        ),
        "dangling edges": (report.dangling, "Run `memhtml doctor --fix` to mend the edges."),
        "shared ids": (report.shared_ids, "Run `memhtml doctor --fix` to give each copy its own id."),
        "facts with no active record": (
            report.crossed,
            "Run `memhtml doctor --fix` to reopen their conflicts.",
        ),
        "damaged caches": (report.damaged_caches, "Run `memhtml doctor --fix` to rebuild the caches."),
    }
    counts = ", ".join(f"{name}: {len(found)}" for name, (found, _) in faults.items() if found)
    return Problem("ERR_INVALID_MEMORY", counts, tuple(advice for found, advice in faults.values() if found))


async def export_state(fx: Fx, store: Store) -> Answer[Exported]:
    return answer("state.export", await fx(store.export_state()))


async def import_state(fx: Fx, store: Store) -> Answer[Imported]:
    done = await fx(store.import_state())
    # An import creates the database, so one that succeeds always has it.
    return Answer("state.import", done, plain(done) | {"hasState": True})


RemoteName = Annotated[
    str | None,
    Flag("The git remote. [default: the branch's upstream, or origin]", "NAME"),
    Argument("The name of a git remote."),
]
Seconds = Annotated[int, Between(1, 86_400), Flag("The limit on each call to the remote.", "SECONDS")]


class Purge(NamedTuple):
    where: Annotated[Filter, FILTER]
    path: Annotated[str | None, Operand(completes="records")] = None
    yes: Annotated[bool, Flag("Do it. Without this, it only shows what it would do.")] = False
    push: Annotated[bool, Flag("Also sync, and replace the remote's branch with the new history.")] = False
    remote: RemoteName = None
    timeout: Seconds = 120
    only: Annotated[
        StoreName | None,
        Flag("In a team's project, the store to purge. [default: that of PATH, or personal]"),
    ] = None


async def purge(fx: Fx, memory: Memory, request: Purge) -> Answer[Purged]:
    timeout = timedelta(seconds=request.timeout)
    target: str | Filter | None = request.path
    name, store = chosen(fx, memory, request.only)
    if name and request.path is not None:
        is_bare = request.only and not request.path.startswith(f"{request.only}:")
        name, store, target = await home_of(fx, memory, f"{name}:{request.path}" if is_bare else request.path)
    if request.where != Filter():
        if request.path is not None:
            refuse(fx, "give a PATH or the flags of a filter, but not both")
        target = await resolved(fx, own(memory).root, request.where)
        if target.include_unfiled:
            refuse(fx, "this folder is in no project, so auto names no workspace; give a name")
    copies = await _copies(memory, name, target)
    purged = store.purge(
        target, dry_run=not request.yes, push=request.push, remote=request.remote, timeout=timeout
    )
    done = await fx(purged)
    return Answer("memory.purged", done, plain(done) | ({"store": name, "copies": copies} if name else {}))


async def _copies(memory: Memory, name: str | None, target: object) -> list[str]:
    """The names of the other store's records with the id of the one to be purged, as sharing leaves them."""
    stores = stores_of(memory)
    around = (
        split(await stores[name].surroundings(target)).value_or(None)
        if name and isinstance(target, str)
        else None
    )
    ids = filter(None, (around.record.id, around.record.replaces) if around else ())
    found = [
        (other, split(await stores[other].surroundings(f"id:{record_id}")).value_or(None))
        for record_id in ids
        for other in stores
        if other != name
    ]
    return [f"{other}:{copy.record.path}" for other, copy in found if copy]
