"""Move all the records of one workspace into another."""

from collections.abc import Mapping
from itertools import count
from typing import NamedTuple

from memhtml._core.format.fields import BY_NAME
from memhtml._core.format.identity import text_key
from memhtml._core.format.paths import archive_slot, followed, parse_slot, workspace_of
from memhtml._core.git.objects import Blob, Files
from memhtml._core.head.selection import each_path
from memhtml._core.head.view import by_key, linking_to
from memhtml._core.lineage.ids import ID
from memhtml._core.planning.corrections import keeps_edge
from memhtml._core.planning.edits import RecordEdit
from memhtml.effect import Raise
from memhtml.failures import InvalidMemory
from memhtml.head import HeadView
from memhtml.record import Edge, Record, parse_record
from memhtml.store._changing.overlay import Item
from memhtml.store._changing.plan import Plan
from memhtml.store._failures import DraftFailure


class Renaming(NamedTuple):
    """A planned move of the active records. The plan also holds the archived ones, which no op can move."""

    plan: Plan
    moved: int
    folded: int


def paths_in(view: HeadView, folder: str) -> list[str]:
    """The records of a workspace's folder, archived ones included."""
    return [path for path in each_path(view) if workspace_of(path) == folder]


def plan_renaming(fx: Raise[DraftFailure], plan: Plan, old: str, new: str) -> Renaming:
    """Move the active records of the folder ``old`` to ``new``. A fact that both have stays as the one of ``new``."""
    items = list(filter(None, map(plan.get, paths_in(plan.view, old)))) if old != new else []
    archived = [item for item in items if item.archived]
    active = [item for item in items if not item.archived]
    arrived: dict[str, Item] = {}
    for item in active:
        key = text_key(item.record)
        copies = filter(None, map(plan.get, by_key(plan.view, "text", new, key)))
        if kept := arrived.get(key) or next((copy for copy in copies if not copy.archived), None):
            _fold(fx, plan, item, kept)
            continue
        arrived[key] = item
        wanted = _in_folder(item.path, new)
        plan.move(fx, item, next(plan.places.paths_for(wanted, plan.now.year), wanted))
    for item in archived:
        for holder in linking_to(plan.view, item.path):
            plan.get(holder)
    return Renaming(plan, len(arrived), len(active) - len(arrived))


def _fold(fx: Raise[DraftFailure], plan: Plan, copy: Item, kept: Item) -> None:
    """Archive a duplicate. The record that stays gains its labels, its pin and its edges, in both directions."""
    kept.add_labels(copy.labels)
    if copy.record.pinned and kept.record.pinned is None:
        kept.values[BY_NAME["pinned"].key] = "true"
    for edge in copy.edges:
        if edge != kept.edge_to(edge.rel) and keeps_edge(edge, copy.memory_type, kept.memory_type):
            kept.edges[edge] = None
    plan.archive(fx, copy)
    copy.successor = kept
    kept.predecessors.append(copy)
    kept.edges[copy.edge_to("supersedes")] = None


def _in_folder(path: str, folder: str) -> str:
    return f"projects/{folder}/{path.split('/', 2)[2]}"


def with_the_archive(
    fx: Raise[InvalidMemory], renaming: Renaming, staged: Files, old: str, new: str
) -> Files:
    """The staged files, and the changes by which the workspace's archive moves too, with the edges to and from it."""
    plan, files = renaming.plan, dict(staged)
    retired = [item for item in plan.items.values() if item.archived and workspace_of(item.path) == old]
    slots = {f"/{item.path}": f"/{_free_slot(plan, item.path, new)}" for item in retired}
    hrefs = slots | {f"/{item.origin}": f"/{item.path}" for item in plan.items.values() if not item.archived}
    for item in plan.items.values() if slots else ():
        href = f"/{item.path}"
        if href not in slots and (item.archived or not item.edges):
            continue
        content = files.get(item.path)
        edit = _repointed(
            fx.bind(parse_record(content)) if isinstance(content, bytes) else item.record, hrefs
        )
        if href not in slots and edit.edges.keys() == set(edit.record.links):
            continue
        if not edit.record.id and (gained := plan.lasting_id(item)):
            edit.values[ID] = gained
        if reasons := edit.problems():
            fx.fail(InvalidMemory(path=item.origin, reasons=reasons))
        _move_file(files, item, slots.get(href, href)[1:], edit.text().encode())
    return files


def _move_file(files: dict[str, bytes | Blob | None], item: Item, to: str, content: bytes) -> None:
    files.pop(item.path, None)
    files[item.origin] = None
    files[to] = content


def _repointed(record: Record, hrefs: Mapping[str, str]) -> RecordEdit:
    edit = RecordEdit(record)
    edit.edges = {Edge(edge.rel, followed(edge.href, hrefs)): None for edge in record.links}
    if successor := hrefs.get(record.superseded_by or ""):
        edit.values["superseded-by"] = successor
    return edit


def _free_slot(plan: Plan, path: str, folder: str) -> str:
    slot = parse_slot(path)
    assert slot, "an archived record that has a workspace has a slot"
    original = _in_folder(slot.original, folder)
    slots = (
        plan.places.uncrowded(archive_slot(original, slot.year, n), slot.year) for n in count(slot.generation)
    )
    free = next(candidate for candidate in slots if not plan.places.holder(candidate))
    plan.places.take(free)
    return free
