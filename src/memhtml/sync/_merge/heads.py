"""Merge the versions of one record, field by field. It does no I/O."""

from collections.abc import Callable, Collection, Iterable
from typing import TypeAlias, TypeVar

from memhtml._core.format.editors import set_data
from memhtml._core.format.fields import BY_KEY, DATA_FIELDS, META_FIELDS, UPDATABLE
from memhtml._core.lineage.ids import FORMER_ID, ID, REPLACES, former_ids, id_of
from memhtml._core.planning.corrections import keeps_edge
from memhtml._core.planning.edits import RecordEdit, with_value
from memhtml.record import RELS, Edge, Record, remove_link, remove_meta
from memhtml.sync._merge.lives import Life

T = TypeVar("T")
MergeLines: TypeAlias = Callable[[bytes, bytes, bytes], bytes | None]


def merge_items(base: Iterable[T], a: Collection[T], b: Collection[T]) -> list[T]:
    """Merge two ordered sets three ways: keep what either side added, and what neither removed."""
    removed = set(base) - (set(a) & set(b))
    return [item for item in dict.fromkeys((*a, *b)) if item not in removed]


def merge_heads(base: RecordEdit, a: RecordEdit, b: RecordEdit) -> RecordEdit:
    """Merge three ways. Where both sides set one field, the one updated last wins, and then the greater value."""
    was, sides = base.all_values(), (a.all_values(), b.all_values())
    merged = RecordEdit(a.record)
    for name in dict.fromkeys((*sides[0], *sides[1], *merged.all_values())):
        changed = [side for side in sides if side.get(name) != was.get(name)] or sides[:1]
        stated = [(side["updated"], side[name]) for side in changed if name in side]
        if BY_KEY[name].merge == "earliest":
            merged.values[name] = min((value for _, value in stated), default=None)
        else:
            merged.values[name] = max(stated)[1] if stated else None
    merged.labels = dict.fromkeys(merge_items(base.labels, a.labels, b.labels))
    merged.edges = dict.fromkeys(merge_items(base.edges, a.edges, b.edges))
    return merged


def _rest(record: Record) -> str:
    """The file without its fields and links, which are merged one by one."""
    html = with_value(record.html, "title", "").removeprefix("\ufeff").replace("\r\n", "\n")
    html = set_data(html, {field.key: None for field in DATA_FIELDS.values()})
    for name in META_FIELDS:
        html = remove_meta(html, name)
    for rel in RELS:
        html = remove_link(html, rel)
    return html


def merge_rest(base: Record, a: Record, b: Record, merge_lines: MergeLines) -> Record | str | None:
    """The version whose article and markup to keep, if at most one side changed them.

    Otherwise a text with an empty head that has both sides' edits, or ``None`` if those conflict.
    """
    was, first, second = map(_rest, (base, a, b))
    if second in (was, first):
        return a
    if first == was:
        return b
    merged = merge_lines(was.encode(), first.encode(), second.encode())
    return None if merged is None else merged.decode()


def identify(head: RecordEdit, life: Life, twin: Life | None = None) -> None:
    """Give an id to a record that the merge changes. Any other that it had, or that its twin had, still leads to it."""
    records = [version.record for version in life.versions]
    stated = head.all_values().get(ID) or min((record.id for record in records if record.id), default=None)
    head.values[ID] = kept = stated or id_of(life.base.record if life.base else head.record)
    known = [item for key, item in head.labels if key == FORMER_ID]
    known += (id_of(record) for record in records if record.id or not life.base)
    known += (id_of(version.record) for version in twin.versions) if twin else ()
    head.labels = {label: None for label in head.labels if label[0] != FORMER_ID}
    head.labels |= {(FORMER_ID, former): None for former in former_ids(kept, known)}
    # A record that takes in a correction is one too.
    copies = [*records, *(version.record for version in (twin.versions if twin else ()))]
    folded = {copy.replaces for copy in copies if copy.replaces and id_of(copy) != kept} - {kept, *known}
    if folded and not head.all_values().get(REPLACES):
        head.values[REPLACES] = min(folded)


def add_to(head: RecordEdit, labels: Iterable[tuple[str, str]], edges: Iterable[Edge], path: str) -> None:
    head.labels |= dict.fromkeys(labels)
    head.edges |= dict.fromkeys(edge for edge in edges if edge.href != f"/{path}")


def remove_edges(head: RecordEdit, edges: Iterable[Edge]) -> None:
    for edge in edges:
        head.edges.pop(edge, None)


def updatable_keys(*heads: RecordEdit) -> list[str]:
    """The keys of the fields, other than lists, that an update can set in all of these records."""
    keys = [field.key for field in UPDATABLE if not field.is_list]
    are_tasks = all(head.record.memory_type == "task" for head in heads)
    return [key for key in keys if are_tasks or key != "task-status"]


def in_common(head: RecordEdit, other: RecordEdit) -> RecordEdit:
    """``head`` without what ``other`` lacks. It stands in for the base that two copies of a fact never had."""
    common = head.with_edges(edge for edge in head.edges if edge in other.edges)
    common.labels = {label: None for label in head.labels if label in other.labels}
    common.values |= dict.fromkeys(head.all_values().keys() - other.all_values().keys())
    return common


def pass_changes(was: RecordEdit, now: RecordEdit, head: RecordEdit, heir: Life) -> None:
    """Repeat in the ``head`` of a correction what was changed meanwhile, unless it states a value of its own."""

    def passing(edges: Iterable[Edge]) -> list[Edge]:
        return [edge for edge in edges if keeps_edge(edge, now.record.memory_type, heir.memory_type)]

    labels = (label for label in now.labels if label not in was.labels and label[0] != FORMER_ID)
    add_to(head, labels, passing(edge for edge in now.edges if edge not in was.edges), heir.path)
    remove_edges(head, passing(edge for edge in was.edges if edge not in now.edges))
    before, after, held = was.all_values(), now.all_values(), head.all_values()
    for name in updatable_keys(now, head):
        if after.get(name) != before.get(name) and held.get(name) in (None, before.get(name)):
            head.values[name] = after.get(name)
    head.labels = {label: None for label in head.labels if label in now.labels or label not in was.labels}
