"""Plan copies of records in another store, with nothing in them that names what stays behind."""

import os
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from memhtml._core.format.editors import set_data
from memhtml._core.format.facets import qualified
from memhtml._core.format.fields import DATA_FIELDS, FIELDS
from memhtml._core.format.identity import article_data, qualifier_of, text_key
from memhtml._core.format.paths import workspace_folder, workspace_of
from memhtml._core.head.view import by_key
from memhtml._core.lineage.ids import ID, holders, id_of
from memhtml._core.os.clock import instant
from memhtml._core.planning.corrections import is_callers_data
from memhtml._core.planning.edits import RecordEdit, labels_of
from memhtml._core.planning.folders import home_folder
from memhtml.effect import Raise
from memhtml.head import HeadView
from memhtml.record import Draft, Edge, Record, parse_record
from memhtml.store._changing.overlay import Item
from memhtml.store._changing.plan import Plan
from memhtml.store._failures import DraftFailure, DuplicateContent

_LEFT_BEHIND = {field.key for field in FIELDS if field.sharing == "left"}
_OF_ITS_PROJECT = {field.key for field in FIELDS if field.sharing == "within_project"}


class Copy(NamedTuple):
    """Where the other store has a record's fact: in a record that is ``new``, ``known``, ``restored`` or ``retired``.

    ``dropped`` are the edges that the copy lacks.
    """

    path: str
    id: str | None
    state: Literal["new", "known", "restored", "retired"]
    dropped: tuple[Edge, ...] = ()


def copy_records(
    fx: Raise[DraftFailure | DuplicateContent],
    plan: Plan,
    records: Sequence[Record],
    workspace: str,
    earlier: Mapping[str, Record] = {},
    *,
    revive: bool,
) -> list[Copy]:
    """Add each record to the plan's ``workspace``, unless its text is there. Copying twice adds nothing.

    An edge is kept if its target is copied too, or is in ``earlier``, by its href, and was copied before. An
    earlier copy that has been archived stays so, unless ``revive`` is set and nothing has replaced it. Without
    ``revive``, a text that was archived there since the record was written is not added either.
    """
    folder, copies, items = workspace_folder(workspace), [], dict[str, Item]()
    for record in records:
        bare = _bare(fx, record, folder, instant(plan.now))
        plan.screen.check(fx, {record.path: (bare.title, bare.text, *(item for _, item in labels_of(bare)))})
        if item := plan._copy_in(folder, bare):
            item.add_labels(label for label in labels_of(bare) if label[0] not in _OF_ITS_PROJECT)
            plan._renew(item, bare)
            copies.append(Copy(item.path, item.id, "known"))
        elif (retired := copy_of(plan.view, record)) and retired.archived:
            if not revive or retired.superseded_by:
                copies.append(Copy(retired.path, retired.id, "retired"))
                continue
            item = plan.restore(fx, retired.path)
            copies.append(Copy(item.path, item.id, "restored"))
        elif not revive and (retired := _archived_since(plan.view, folder, bare)):
            copies.append(Copy(retired.path, retired.id, "retired"))
            continue
        else:
            item = _add(fx, plan, bare, record.path, folder)
            copies.append(Copy(item.path, item.id, "new"))
        items[f"/{record.path}"] = item
    for href, target in earlier.items():
        if href not in items and (copy := copy_of(plan.view, target)) and (item := plan.get(copy.path)):
            items[href] = item
    for at, record in enumerate(records):
        if source := items.get(f"/{record.path}"):
            dropped = [edge for edge in record.links if not _link(source, edge.rel, items.get(edge.href))]
            copies[at] = copies[at]._replace(dropped=tuple(dropped))
    return copies


def copy_of(view: HeadView, record: Record) -> Record | None:
    """The record of ``view`` that has this one's id and text."""
    return next((held for held in holders(view, id_of(record)) if text_key(held) == text_key(record)), None)


def _archived_since(view: HeadView, folder: str, record: Record) -> Record | None:
    same = filter(None, map(view.get, by_key(view, "text", folder, text_key(record))))
    return next((held for held in same if (held.archived_at or "") >= record.created_at), None)


def _bare(fx: Raise[DraftFailure], record: Record, folder: str, now: str) -> Record:
    """The record without its edges, and without what tells of its own store or of another project."""
    unwanted = _LEFT_BEHIND | (_OF_ITS_PROJECT if workspace_of(record.path) != folder else set())
    edit = RecordEdit(record if qualifier_of(record) is None else fx.bind(qualified(record, None)))
    edit.edges = {}
    edit.labels = {label: None for label in edit.labels if label[0] not in unwanted}
    # By this entity a journal knows the record to which it promoted an entry.
    edit.labels = {
        (key, item): None for key, item in edit.labels if key != "entity" or not item.startswith("journal:")
    }
    edit.values = {key: None for key in edit.all_values() if key in unwanted}
    edit.values |= {ID: id_of(record), "updated": now}
    ours = (name for name in article_data(record) if f"data-{name}" not in DATA_FIELDS)
    html = set_data(edit.text(), {name: None for name in ours if not is_callers_data(name)})
    return fx.bind(parse_record(html))


def _add(fx: Raise[DraftFailure], plan: Plan, record: Record, origin: str, folder: str) -> Item:
    if workspace_of(origin) != folder:  # its folders may name another project
        tasks = "tasks/" if record.memory_type == "task" else ""
        origin = f"projects/{folder}/{tasks}{origin.rpartition('/')[2]}"
    origin = f"{plan.places.folder_for(home_folder(origin), plan.now.year)}/{origin.rpartition('/')[2]}"
    free = (
        path
        for path in plan.places.paths_for(origin, plan.now.year)
        if not os.path.lexists(plan._root / path)
    )
    if record.id in plan._written or holders(plan.view, record.id or ""):
        record = fx.bind(parse_record(set_data(record.html, {ID: next(plan.new_ids)})))
    return plan._add(fx, Draft(title=record.title, path=next(free, origin)), record)


def _link(source: Item, rel: str, target: Item | None) -> bool:
    """Add the edge if it has a target, and can join the two, one of which may have been there with another type."""
    if target is None or target is source or (source.memory_type == "task") != (target.memory_type == "task"):
        return False
    source.edges[target.edge_to(rel)] = None
    return True
