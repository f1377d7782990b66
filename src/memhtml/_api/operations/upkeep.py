"""The operations that create a store, look after it, and purge it."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated, NamedTuple

import attrs

from memhtml._api.encoding import answer, plain
from memhtml._api.memory import Memory, StoreName, chosen, home_of, own, stores_of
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
    found, reports = dict[str | None, "Status"](), dict[str | None, Json]()
    for name, store in stores_of(memory).items():
        found[name] = held = await fx(store.status())
        more = {"dirty": bool(held.dirty_paths), "hasState": (held.root / ".memhtml" / "state.db").exists()}
        reports[name] = plain(held) | more | await _index(store)
    return Answer("status.health", found, _with_each(reports))


def _with_each(reports: Mapping[str | None, Json]) -> Json:
    """The report of the first store, with that of each under ``stores`` if there are several."""
    first, *others = reports.values()
    return first | {"stores": dict(reports)} if others else first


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


class _Fault(NamedTuple):
    field: str
    name: str
    advice: str


_FAULTS = (
    _Fault("unparseable", "damaged files", "Repair or remove each damaged file, and commit that with git."),
    _Fault("dangling", "dangling edges", "Run `memhtml doctor --fix` to mend the edges."),
    _Fault("shared_ids", "shared ids", "Run `memhtml doctor --fix` to give each copy its own id."),
    _Fault("crossed", "facts with no active record", "Run `memhtml doctor --fix` to reopen their conflicts."),
    _Fault("damaged_caches", "damaged caches", "Run `memhtml doctor --fix` to rebuild the caches."),
)


class Doctor(NamedTuple):
    fix: Annotated[bool, Flag("Aim each dangling edge at where its target went, or else remove it.")] = False
    only: Annotated[StoreName | None, Flag("In a team's project, the store to check. [default: both]")] = None


async def doctor(fx: Fx, memory: Memory, request: Doctor) -> Answer[dict[str | None, DoctorReport]]:
    """Check each store. A damaged file or a dangling edge is the answer's problem."""
    stores = dict([chosen(fx, memory, request.only)]) if request.only else stores_of(memory)
    reports = {name: await fx(store.doctor(fix=request.fix)) for name, store in stores.items()}
    problem = _unhealthy(reports.values())
    data = _with_each({name: await _findings(stores[name], report) for name, report in reports.items()})
    return Answer("doctor.report", reports, data | {"healthy": not problem}, problem)


async def _findings(store: Store, report: DoctorReport) -> Json:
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


def _unhealthy(reports: Collection[DoctorReport]) -> Problem | None:
    if all(report.healthy for report in reports):
        return None
    counts = {fault: sum(len(getattr(report, fault.field)) for report in reports) for fault in _FAULTS}
    found = {fault: count for fault, count in counts.items() if count}
    error = ", ".join(f"{fault.name}: {count}" for fault, count in found.items())
    return Problem("ERR_INVALID_MEMORY", error, tuple(fault.advice for fault in found))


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
    if isinstance(target, Filter):
        done = attrs.evolve(done, warnings=(*await _matches_elsewhere(memory, name, target), *done.warnings))
    return Answer("memory.purged", done, plain(done) | ({"store": name, "copies": copies} if name else {}))


async def _matches_elsewhere(memory: Memory, name: str | None, where: Filter) -> list[str]:
    """A warning if the filter also means records of the other store, whose history is not rewritten unasked."""
    where = attrs.evolve(where, include_archived=True, include_expired=True)
    return [
        f"the {other} store also has records that the filter means; purge those with --only {other}"
        for other, store in stores_of(memory).items()
        if other != name and (page := split(await store.list(where, limit=1)).value_or(None)) and page.records
    ]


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
