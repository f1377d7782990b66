"""Count what a store holds, find what is wrong in it, and repair dangling edges."""

import itertools
import sqlite3
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Literal, final

import attrs

from memhtml._core.format.paths import parse_slot
from memhtml._core.format.secrets import redacted
from memhtml._core.format.times import is_overdue
from memhtml._core.format.vocabulary import follows_corrections
from memhtml._core.git.checkout import status_paths
from memhtml._core.git.process import off_loop
from memhtml._core.head.cache import audit_head
from memhtml._core.head.selection import each_path, has_file, repeated_ids
from memhtml._core.head.tasks import rings_among
from memhtml._core.head.view import count_records
from memhtml._core.landing.commits import message
from memhtml._core.landing.locks import checkout_holder
from memhtml._core.landing.recovery.doubts import DroppedWrite
from memhtml._core.landing.recovery.races import dropped_writes
from memhtml._core.lineage.tracer import Tracer
from memhtml._core.os.clock import utc_now
from memhtml._core.os.files import storage_failure
from memhtml._core.os.threads import in_abandonable_thread
from memhtml.effect import Raise
from memhtml.git import make_plumbing
from memhtml.head import HeadView
from memhtml.record import Edge, Record, is_usable_path
from memhtml.store._branch import Branch
from memhtml.store._changing.plan import Plan
from memhtml.store._failures import ChangeFailure, StoreFailure
from memhtml.store._last_sync import LastSync, last_sync
from memhtml.store._upkeep.copies import part_copies
from memhtml.store._upkeep.crossed import crossed_choices, reopen
from memhtml.store._upkeep.secrets import masked_path, stored_findings


@final
@attrs.frozen(kw_only=True)
class Status:
    """A store at a glance. ``counts_by_type`` counts active records; ``ref`` is ``None`` on a detached HEAD."""

    root: Path
    ref: str | None
    head_sha: str
    dirty_paths: tuple[str, ...]
    counts_by_type: Mapping[str, int] = attrs.field(hash=False)
    archived_count: int
    edges: int
    last_sync: LastSync | None = None
    lock_pid: int | None = None
    """The process that holds the checkout lock, if one of ours does."""
    lock_since: datetime | None = None


@final
@attrs.frozen(kw_only=True)
class DanglingEdge:
    """An edge of an active record to a path that holds nothing. ``rewrite_to`` is where its target went."""

    src_path: str
    rel: str
    dst_path: str
    rewrite_to: str | None


@final
@attrs.frozen(kw_only=True)
class StaleBlocker:
    """An open task that still waits for one that is finished or archived."""

    path: str
    blocker_path: str
    blocker_state: Literal["done", "archived"]


@final
@attrs.frozen(kw_only=True)
class StoredSecret:
    """A record, active or archived, that seems to hold a credential. Its ``path`` has ``*`` where it would show it."""

    path: str
    warnings: tuple[str, ...]


@final
@attrs.frozen(kw_only=True)
class Repair:
    """How many dangling edges were aimed at where their target went, and how many, with no target, removed."""

    rewritten: int
    dropped: int
    commit_sha: str | None
    rebuilt_caches: tuple[str, ...] = ()
    """The caches that disagreed with git, and were built again."""
    parted: tuple[str, ...] = ()
    """The copies that were given ids of their own."""
    reopened: tuple[str, ...] = ()
    """The records of `DoctorReport.crossed` that are active again, and in conflict."""


@final
@attrs.frozen(kw_only=True)
class DoctorReport:
    """What `Store.doctor` found, after any repair.

    ``unparseable`` gives the reason for each damaged file, and ``damaged_caches`` names the caches (``head``,
    ``text``) that disagree with git. ``shared_ids`` gives the paths of the files that share each id, as a copy
    made by hand does. ``crossed`` gives the paths of each group of archived records that all supersede each
    other, so that their fact has no active record. Only those four and ``dangling`` count against health.
    ``untyped_entities`` gives the number of records that name each entity with no ``type:`` before it.
    """

    root: Path
    head_sha: str
    dangling: tuple[DanglingEdge, ...]
    unparseable: Mapping[str, str] = attrs.field(hash=False)
    warnings: Mapping[str, tuple[str, ...]] = attrs.field(hash=False)
    inbox_depth: int
    inbox_task_depth: int
    overdue_tasks: tuple[Record, ...]
    stale_blockers: tuple[StaleBlocker, ...]
    untyped_entities: Mapping[str, int] = attrs.field(hash=False)
    dirty_paths: tuple[str, ...] = ()
    repaired: Repair | None = None
    damaged_caches: tuple[str, ...] = ()
    secrets: tuple[StoredSecret, ...] = ()
    shared_ids: Mapping[str, tuple[str, ...]] = attrs.field(factory=dict, hash=False)
    crossed: tuple[tuple[str, ...], ...] = ()
    dropped: tuple[DroppedWrite, ...] = ()
    """The writes that git took back in the last 30 days, where a race looks like a deliberate ``git rm``."""
    task_rings: tuple[tuple[str, ...], ...] = ()
    """The paths of tasks that block each other. Each blocks the next, and the last blocks the first."""

    @property
    def healthy(self) -> bool:
        """Whether every record can be read, every edge and id followed and every cache believed, with no fact lost."""
        return not (
            self.dangling or self.unparseable or self.damaged_caches or self.shared_ids or self.crossed
        )


async def status(fx: Raise[StoreFailure], branch: Branch) -> Status:
    sha = await branch.tip(fx)
    counts, archived, edges = await branch.look(fx, count_records, sha)
    holder = await in_abandonable_thread(checkout_holder, branch.root)
    return Status(
        root=branch.root,
        ref=branch.ref or await fx(make_plumbing(branch.root).head_ref()),
        head_sha=sha,
        dirty_paths=await _dirty_paths(fx, branch),
        counts_by_type=counts,
        archived_count=archived,
        edges=edges,
        last_sync=await in_abandonable_thread(last_sync, branch.root),
        lock_pid=holder.pid,
        lock_since=holder.since,
    )


async def _dirty_paths(fx: Raise[StoreFailure], branch: Branch) -> tuple[str, ...]:
    return tuple(await fx(off_loop("status", status_paths, branch.root, None)))


async def doctor(fx: Raise[ChangeFailure], branch: Branch, *, fix: bool) -> DoctorReport:
    """Examine the records as git has them, and the caches. ``fix`` mends all that it finds but damaged files."""
    report = await _audit(fx, branch.root, await branch.tip(fx))
    if fix:
        if report.damaged_caches:
            from memhtml.search import SearchIndex

            await fx(SearchIndex(branch.root, ref=report.head_sha).rebuild(progress=branch.progress))
            branch.forget()
        parted, sha = await part_copies(fx, branch, report.shared_ids) if report.shared_ids else ((), None)
        reopened, reopening = await reopen(fx, branch, report.crossed) if report.crossed else ((), None)
        repaired = await _repair(fx, branch, report.dangling)
        repaired = attrs.evolve(
            repaired,
            commit_sha=repaired.commit_sha or reopening or sha,
            rebuilt_caches=report.damaged_caches,
            parted=parted,
            reopened=reopened,
        )
        report = await branch.look(
            fx,
            lambda view: _examine(Tracer(fx, branch.root, view, progress=branch.progress), branch.root, view),
        )
        report = attrs.evolve(report, repaired=repaired)
    dropped = await fx(off_loop("diff-tree", dropped_writes, branch.root))
    return attrs.evolve(report, dirty_paths=await _dirty_paths(fx, branch), dropped=tuple(dropped))


async def _audit(fx: Raise[StoreFailure], root: Path, sha: str) -> DoctorReport:
    from memhtml.search import SearchIndex  # late, since `status` does not search

    try:
        head_agrees, view = await in_abandonable_thread(audit_head, fx, root, sha)
    except (OSError, sqlite3.Error) as error:
        fx.fail(storage_failure("head.cache", error))
    agrees = {"head": head_agrees, "text": await fx(SearchIndex(root).verify(view))}
    report = await in_abandonable_thread(lambda: _examine(Tracer(fx, root, view), root, view))
    return attrs.evolve(report, damaged_caches=tuple(name for name in agrees if not agrees[name]))


def _examine(tracer: Tracer, root: Path, view: HeadView) -> DoctorReport:
    unparseable = {path: why for path, why in view.skipped_files().items() if is_usable_path(path)}
    loose, blockers, overdue, warnings, secrets = [], {}, [], {}, []
    now, repeated = utc_now(), set(repeated_ids(view))
    inbox: Counter[str] = Counter()
    untyped: Counter[str] = Counter()
    by_id: dict[str, list[str]] = {}
    superseding = []
    for record in view.records():
        if record.id and record.id in repeated:
            by_id.setdefault(record.id, []).append(record.path)
        if record.content_hash != record.stated_hash and _is_cut_short(record.html):
            unparseable[record.path] = (
                "the file ends inside its <article>, so it seems to have been cut short"
            )
        if found := stored_findings(record):
            secrets.append(StoredSecret(path=masked_path(record), warnings=found))
        if record.memory_type == "task" and any(edge.rel == "blocks" for edge in record.links):
            blockers[record.path] = record
        if _is_open_task(record) and record.due_at and is_overdue(record.due_at, now):
            overdue.append(record)
        if record.archived:
            if any(edge.rel == "supersedes" for edge in record.links):
                superseding.append(record.path)
            continue
        if record.warnings:
            warnings[record.path] = record.warnings
        if record.path.startswith("areas/inbox/"):
            inbox["tasks" if record.memory_type == "task" else "memories"] += 1
        untyped.update(entity for entity in set(record.entities) if ":" not in entity)
        for edge in record.links:
            # A file's name may itself hold a "#" or a "?".
            if edge.rel != "from_session" and not any(
                has_file(view, path) for path in (edge.href[1:], _target(edge))
            ):
                loose.append((record.path, edge.rel, _target(edge)))
    return DoctorReport(
        root=root,
        head_sha=view.sha or "",
        dangling=tuple(_trace(tracer, view, loose)),
        unparseable=unparseable,
        warnings=warnings,
        inbox_depth=inbox["memories"],
        inbox_task_depth=inbox["tasks"],
        overdue_tasks=tuple(overdue),
        stale_blockers=tuple(
            StaleBlocker(
                path=_target(edge), blocker_path=path, blocker_state="archived" if task.archived else "done"
            )
            for path, task in blockers.items()
            for edge in task.links
            if edge.rel == "blocks" and not _is_open_task(task) and _is_open_task(view.get(_target(edge)))
        ),
        task_rings=tuple(rings_among({path: task for path, task in blockers.items() if not task.archived})),
        untyped_entities={redacted(name): count for name, count in untyped.most_common()},
        secrets=tuple(secrets),
        shared_ids={record_id: tuple(paths) for record_id, paths in by_id.items() if len(paths) > 1},
        crossed=crossed_choices(tracer, view, superseding),
    )


def _is_open_task(record: Record | None) -> bool:
    return bool(
        record and record.memory_type == "task" and not record.archived and record.task_status != "done"
    )


def _trace(tracer: Tracer, view: HeadView, loose: Sequence[tuple[str, str, str]]) -> Iterator[DanglingEdge]:
    """Find where the target of each ``(holder, rel, target)`` went."""
    targets = {path for _, _, path in loose}
    tracer.survey(targets)
    known = itertools.chain(each_path(view), view.skipped_files()) if loose else ()
    slots = sorted((slot, path) for path in known if (slot := parse_slot(path)) and slot.original in targets)
    archived = {slot.original: path for slot, path in slots}
    went = {}
    for path in targets:
        record = tracer.whereabouts(path)
        # Where the log was cut, as in a shallow clone, the archive still shows what was at a path.
        if record or (path in archived and not tracer.has_held(path)):
            went[path] = record.path if record else archived[path]
    became = {path: latest.path for path, to in went.items() if (latest := tracer.latest(to))}
    for holder, rel, path in loose:
        to = became.get(path) if follows_corrections(rel) and became.get(path) != holder else went.get(path)
        yield DanglingEdge(src_path=holder, rel=rel, dst_path=path, rewrite_to=to)


def _is_cut_short(html: str) -> bool:
    return not any(end in html.lower() for end in ("</article", "</body", "</html"))


def _target(edge: Edge) -> str:
    return edge.href[1:].partition("#")[0].partition("?")[0]


async def _repair(fx: Raise[ChangeFailure], branch: Branch, dangling: Sequence[DanglingEdge]) -> Repair:
    """Repoint or remove, in one commit, each of these edges that still dangles at the tip."""

    def planning(plan: Plan) -> Counter[str]:
        mended: Counter[str] = Counter()
        by_holder: dict[str, dict[tuple[str, str], str | None]] = {}
        for found in dangling:
            by_holder.setdefault(found.src_path, {})[found.rel, found.dst_path] = found.rewrite_to
        for path, fates in by_holder.items():
            if not (holder := plan.get(path)):
                continue
            for edge in [edge for edge in holder.edges if (edge.rel, _target(edge)) in fates]:
                to = fates[edge.rel, _target(edge)]
                target = plan.get(to) if to else None
                if (target or not to) and not any(
                    has_file(plan.view, name) for name in (edge.href[1:], _target(edge))
                ):
                    del holder.edges[edge]
                    if target:
                        fragment = edge.href[1:].removeprefix(_target(edge))
                        holder.edges[Edge(edge.rel, target.edge_to(edge.rel).href + fragment)] = None
                    mended["rewritten" if target else "dropped"] += 1
        return mended

    done = await branch.change(fx, planning, message("doctor", "mend dangling edges"))
    return Repair(
        rewritten=done.value["rewritten"], dropped=done.value["dropped"], commit_sha=done.commit_sha
    )
