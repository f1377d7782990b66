"""The rules of each everyday change, applied to a plan. A change that fails leaves the plan as it was."""

from collections.abc import Iterable
from typing import NamedTuple

import attrs

from memhtml._core.engine.config import reasons_below_bar
from memhtml._core.engine.places import is_active_path
from memhtml._core.engine.violations import is_reserved_path
from memhtml._core.format.checks import block_tag_as_text
from memhtml._core.format.frames import agree
from memhtml._core.format.paths import explicit_path, is_archived_path, path_problem, workspace_of
from memhtml._core.format.vocabulary import MEMORY_RELS, TASK_RELS
from memhtml._core.os.clock import instant
from memhtml.effect import Raise
from memhtml.failures import InvalidMemory, PathNotFound
from memhtml.record import RELS, Draft, Edge, Record, normalize_path, render_record
from memhtml.store._failures import DraftFailure, DuplicateContent, WriteConflict
from memhtml.store.plan import Item, Plan

Target = str | Item


class Placed(NamedTuple):
    item: Item
    deduped: bool


def write(fx: Raise[DraftFailure], plan: Plan, draft: Draft) -> Placed:
    record = _render(fx, plan, draft)
    if same := plan.with_article(record.content_hash):
        if same.archived:
            reason = "one commit cannot archive an article and write it again"
            fx.fail(InvalidMemory(path=same.live_path, reasons=(reason,)))
        return Placed(same, True)
    return Placed(_add(fx, plan, draft, record), False)


def correct(fx: Raise[DraftFailure | DuplicateContent], plan: Plan, target: Target, draft: Draft) -> Placed:
    old = plan.find_live(fx, target)
    was, kind = old.record, draft.memory_type or old.record.memory_type
    stays_put = not draft.workspace and (kind == "task") == (was.memory_type == "task")
    draft = attrs.evolve(
        draft,
        memory_type=kind,
        workspace=draft.workspace or workspace_of(old.path),
        tags=tuple(dict.fromkeys((*was.tags, *draft.tags))),
        entities=tuple(dict.fromkeys((*was.entities, *draft.entities))),
        importance=was.importance if draft.importance is None else draft.importance,
        task_status=draft.task_status or (was.task_status if kind == "task" else None),
        due_at=draft.due_at or was.due_at,
        valid_from=draft.valid_from or instant(plan.now),
    )
    record = _render(fx, plan, draft)
    if same := plan.with_article(record.content_hash):
        fx.fail(DuplicateContent(existing=same.live_path))
    new = _add(fx, plan, draft, record, old.path.rpartition("/")[0] if stays_put else None)
    new.edges.update(dict.fromkeys(edge for edge in old.edges if old.passes_on(edge.rel, new)))
    plan.archive(old, new)
    return Placed(new, False)


def _render(fx: Raise[InvalidMemory], plan: Plan, draft: Draft) -> Record:
    record = fx.bind(render_record(draft, at=plan.now))
    if stray := block_tag_as_text(record.html):
        fx.fail(InvalidMemory(reasons=(stray,)))
    return record


def _add(
    fx: Raise[DraftFailure], plan: Plan, draft: Draft, record: Record, folder: str | None = None
) -> Item:
    edges = [_edge(fx, plan, record, edge.rel, edge.href) for edge in draft.links]
    path = explicit_path(draft) or plan.free_path(draft, record, folder)
    if path is None:
        fx.fail(InvalidMemory(reasons=("a file stands where this record's folder should be",)))
    # A correction may stay in a reserved folder: it is that record, not a new subject there.
    _require_free(fx, plan, path, curating=path.rpartition("/")[0] == folder)
    if below := reasons_below_bar(path, record, plan.bar):
        fx.fail(InvalidMemory(path=path, reasons=below))
    item = plan.add(record, path)
    item.edges = dict.fromkeys(edges)
    return item


def _require_free(
    fx: Raise[InvalidMemory | WriteConflict], plan: Plan, path: str, *, curating: bool = False
) -> None:
    if problem := path_problem(path):
        fx.fail(InvalidMemory(path=path, reasons=(problem,)))
    if is_archived_path(path):
        fx.fail(InvalidMemory(path=path, reasons=("only archiving a record puts it under archive/",)))
    if is_reserved_path(path, "curate"):
        fx.fail(InvalidMemory(path=path, reasons=("the name is reserved for listings",)))
    if is_reserved_path(path) and not curating:
        reason = "the folder is reserved for curation, in a session on a refs/heads/curate/ branch"
        fx.fail(InvalidMemory(path=path, reasons=(reason,)))
    if holder := plan.places.holder(path):
        fx.fail(WriteConflict(path=path, held_by=holder))


def _require_rel(fx: Raise[InvalidMemory], rel: str) -> None:
    if rel not in RELS:
        fx.fail(InvalidMemory(reasons=(f"the rel {rel!r} is not one of {', '.join(RELS)}",)))


def _edge(fx: Raise[InvalidMemory | PathNotFound], plan: Plan, source: Record, rel: str, dst: Target) -> Edge:
    _require_rel(fx, rel)
    target = plan.find(fx, dst)
    tasks = [record.memory_type == "task" for record in (source, target.record)]
    if rel in TASK_RELS and not all(tasks):
        fx.fail(InvalidMemory(reasons=(f"{rel} joins two tasks",)))
    if rel in MEMORY_RELS and any(tasks):
        fx.fail(InvalidMemory(reasons=(f"{rel} joins two memories; tasks take {' and '.join(TASK_RELS)}",)))
    return target.edge_to(rel)


def link(fx: Raise[InvalidMemory | PathNotFound], plan: Plan, src: Target, rel: str, dst: Target) -> None:
    source = plan.find_live(fx, src)
    edge = _edge(fx, plan, source.record, rel, dst)
    if edge == source.edge_to(rel):
        fx.fail(InvalidMemory(path=source.path, reasons=("a record cannot link to itself",)))
    source.edges[edge] = None


def unlink(fx: Raise[InvalidMemory | PathNotFound], plan: Plan, src: Target, rel: str, dst: Target) -> None:
    source = plan.find_live(fx, src)
    _require_rel(fx, rel)
    plan.unlink(source, Edge(rel, f"/{dst.path if isinstance(dst, Item) else normalize_path(dst)}"))


def move(fx: Raise[DraftFailure], plan: Plan, target: Target, to: str) -> Item:
    item = plan.find_live(fx, target)
    to = normalize_path(to + item.path.rpartition("/")[2] if to.endswith("/") else to)
    if to not in (item.path, item.origin):
        _require_free(fx, plan, to)
    plan.move(item, to)
    return item


def archive(fx: Raise[InvalidMemory | PathNotFound], plan: Plan, target: Target) -> Item:
    item = plan.find_live(fx, target)
    plan.archive(item)
    return item


def let_the_last_win(plan: Plan, written: Iterable[Item]) -> None:
    """The last claim written in each frame supersedes every live record that disagrees with it."""
    frames: dict[str, list[Item]] = {}
    for item in written:
        if item.record.frame_key:
            frames.setdefault(item.record.frame_key, []).append(item)
    for frame, items in frames.items():
        for rival in (*map(plan.get, plan.view.by_frame_key(frame)), *items):
            if rival and is_active_path(rival.path) and not agree(rival.record, items[-1].record):
                plan.archive(rival, items[-1])
