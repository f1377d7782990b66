"""`Overlay`: where a plan's records are and what they hold, and the engine's ops that put them so.

A record is identified by its origin: its path at the tip, or the first that the plan gave it. Edges name origins
until `Overlay.ops` is called, so they follow their targets through any number of moves and corrections.
"""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import TypeAlias

import attrs

from memhtml._core.format.paths import (
    aimed_at,
    fold_path,
    is_archived_path,
    linked_path,
)
from memhtml._core.head.view import linking_to
from memhtml._core.lineage.ids import ID, gained_id, has_room_for_id, id_in, new_ids, path_of
from memhtml._core.os.clock import instant
from memhtml._core.planning.edits import Labels, RecordEdit, labels_of
from memhtml._core.planning.ops import (
    Amend,
    Archive,
    EngineOp,
    Link,
    Move,
    Put,
    Restore,
    Rewrite,
    Unlink,
)
from memhtml._core.planning.places import Places
from memhtml._core.planning.repoints import follow
from memhtml.effect import Raise
from memhtml.failures import InvalidMemory, PathNotFound
from memhtml.head import HeadView
from memhtml.record import Edge, Record, normalize_path, parse_record


class Item(RecordEdit):
    """A record in a plan. ``path`` is where it is now, and ``live_path`` where it last was while active."""

    def __init__(self, record: Record, path: str, *, new: bool) -> None:
        super().__init__(record)
        self.origin = self.path = self.live_path = path
        self.new, self.memory_type = new, record.memory_type
        self.first_hash, self.rewritten = record.content_hash, False
        self.successor: Item | None = None
        self.predecessors: list[Item] = []
        # An index of the labels, kept between calls of `add_labels`, since many drafts may restate one record.
        self._folded: dict[tuple[str, str], tuple[str, str]] = {}
        self._folded_from: Labels | None = None
        self._folded_count = 0

    @property
    def source(self) -> str:
        """The path from which the commit moves or archives this record."""
        return self.live_path if self.new or self.restored else self.origin

    @property
    def id(self) -> str | None:
        """The id that the record has, or that the plan has given it so far."""
        return self.values.get(ID) or self.record.id

    @property
    def restored(self) -> bool:
        return is_archived_path(self.origin) and not is_archived_path(self.live_path)

    def requalify(self, record: Record) -> None:
        """Put the same record with another text or ``workspace`` facet under this edit."""
        self.record, self._article, self._text, self.rewritten = record, record.content_hash, None, True

    def add_labels(self, labels: Iterable[tuple[str, str]]) -> None:
        """Add those of ``labels`` that the record has in no letter case or Unicode form."""
        for name, value in labels:
            if self._folded_from is not self.labels or self._folded_count != len(self.labels):
                self._folded = {(key, fold_path(item)): (key, item) for key, item in self.labels}
            if self._folded.get((name, fold_path(value))) not in self.labels:
                self.labels[name, value] = None
                self._folded[name, fold_path(value)] = name, value
            self._folded_from, self._folded_count = self.labels, len(self.labels)

    @property
    def archived(self) -> bool:
        return is_archived_path(self.path)

    def edge_to(self, rel: str) -> Edge:
        """An edge to this record. If the record is already archived, the edge will not pass to its correction."""
        return Edge(rel, f"/{self.path if self.archived else self.origin}")


Target: TypeAlias = str | Item


class Overlay:
    """The records of ``view`` with changes made at the instant ``now``. `Plan` adds the rules for changing them."""

    def __init__(self, view: HeadView, now: datetime) -> None:
        self.view, self.now = view, now
        self.places = Places(view)
        self.items: dict[str, Item] = {}
        self.new_ids = new_ids(now.microsecond)
        self._at: dict[str, Item] = {}
        self._written: dict[str | None, Item] = {}  # the new records, by id

    def get(self, path: str) -> Item | None:
        """The record that is at ``path`` at this point of the plan."""
        if path not in self._at and path not in self.items and (record := self.view.get(path)):
            self._enter(record, path, new=False)
        return self._at.get(path)

    def path_of(self, fx: Raise[PathNotFound], target: Target) -> str:
        """The path that a target means at this point of the plan. Fails for an id that names no single record."""
        if isinstance(target, Item):
            return target.path
        path = normalize_path(target)
        if not (record_id := id_in(path)):
            return path
        if record_id in self._written:
            return self._written[record_id].path
        origin = path_of(fx, self.view, path)
        return (self.items.get(origin) or self.get(origin) or fx.fail(PathNotFound(path=path))).path

    def find(self, fx: Raise[PathNotFound], target: Target) -> Item:
        if isinstance(target, Item):
            return target
        path = self.path_of(fx, target)
        if item := self.get(path):
            return item
        moved_to = self.items[path].path if path in self.items else None
        fx.fail(
            PathNotFound(
                path=path,
                moved_to=moved_to,
                damage=self.view.skipped_files().get(path) if self.view.occupant(path) else None,
            )
        )

    def _relocate(self, item: Item, to: str) -> None:
        if item.path != item.origin and not is_archived_path(to):
            self.places.free(item.path)  # no op of the commit will name this intermediate path
        self.places.take(to)
        del self._at[item.path]
        self._at[to], item.path = item, to
        if not item.archived:
            item.live_path = to

    def _retire(self, item: Item, successor: Item | None = None) -> None:
        self._relocate(item, self.places.free_slot(item.source, self.now.year))
        if successor:
            item.successor = successor
            successor.predecessors.append(item)
            successor.edges[item.edge_to("supersedes")] = None

    def _enter(self, record: Record, path: str, *, new: bool) -> Item:
        item = self.items[path] = self._at[path] = Item(record, path, new=new)
        if new:
            self._written[record.id] = item
        return item

    def lasting_id(self, item: Item) -> str | None:
        """The id that a record will have if the plan changes it."""
        if not item.id and (record := self.view.get(item.origin)) and has_room_for_id(record):
            return gained_id(self.view, record)
        return item.id

    def _is_changed(self, item: Item) -> bool:
        is_edited = any(_editing_ops(item.source, self._final_edit(item)))
        return is_edited or item.rewritten or item.path != item.origin

    def _final_edge(self, holder: Item, edge: Edge) -> Edge:
        """An edge of ``holder`` as it would be written now."""
        target = self.items.get(linked_path(edge.href))
        return Edge(edge.rel, aimed_at(edge.href, follow(target, edge.rel, holder).path)) if target else edge

    def _drop_edge(self, holder: Item, unwanted: Edge) -> None:
        """Remove each edge of ``holder`` that would be written as ``unwanted``."""
        targets = list(filter(None, [self._at.get(unwanted.href[1:])]))
        for target in targets:
            targets += target.predecessors
        for edge in (unwanted, *(Edge(unwanted.rel, f"/{target.origin}") for target in targets)):
            if edge in holder.edges and self._final_edge(holder, edge) == unwanted:
                del holder.edges[edge]

    def _final_edit(self, item: Item) -> RecordEdit:
        """The item's edit with each edge aimed at where its target now is. An archived file is never edited."""
        if is_archived_path(item.live_path):
            return RecordEdit(item.record)
        return item.with_edges([self._final_edge(item, edge) for edge in item.edges])

    def _stamps(self, item: Item) -> dict[str, str]:
        """The metas that `Store` sets on a record that it archives, besides those that a session sets."""
        stamps = {"updated": instant(self.now)}
        if item.successor:
            ended = min(item.record.valid_until or "~", item.successor.record.valid_from or instant(self.now))
            stamps |= {"valid-until": ended, "superseded-by": f"/{item.successor.path}"}
        return stamps

    def _vacating(self) -> Iterator[Item]:
        return (item for item in list(self.items.values()) if item.path != item.source)

    def gather_holders(self) -> None:
        """Add to the plan each record with an edge to one that was moved or archived, so that it is repointed."""
        for item in [*self._vacating(), *(item for item in self.items.values() if item.restored)]:
            for path in linking_to(self.view, item.origin):
                self.get(path)

    def ops(self) -> list[EngineOp]:
        """The ops that have the net effect of the plan: puts and edits first, then moves and archives."""
        self.gather_holders()
        for item in self.items.values():
            if not item.id and self._is_changed(item) and (gained := self.lasting_id(item)):
                item.values[ID] = gained
        ops: list[EngineOp] = [
            Restore(item.origin, item.source) for item in self.items.values() if item.restored
        ]
        ops += [
            Rewrite(item.source, item.record.html)
            for item in self.items.values()
            if item.rewritten and not item.new
        ]
        for item in self.items.values():
            edit = self._final_edit(item)
            ops += [Put(item.live_path, edit.text())] if item.new else _editing_ops(item.source, edit)
        for item in self._vacating():
            if item.archived:
                ops.append(Amend(item.source, self._stamps(item), tuple(item.labels)))
            ops.append((Archive if item.archived else Move)(item.source, item.path, item.record.html))
        return ops

    def new_hashes(self) -> dict[str, str]:
        """The old content hash to the new, for each record of the tip that was rewritten."""
        changed = (item for item in self.items.values() if item.rewritten and not item.new)
        return {item.first_hash: item.record.content_hash for item in changed}

    def preview(self, fx: Raise[InvalidMemory], item: Item) -> Record:
        """The record as a reader would find it if the plan were committed now."""
        edit = self._final_edit(item)
        if item.archived and not is_archived_path(item.origin):
            edit.values |= self._stamps(item)
            edit.stamp_archived(instant(self.now))
        record = item.record if edit.text() == item.record.html else fx.bind(parse_record(edit.text()))
        return attrs.evolve(record, path=item.path)


def _editing_ops(path: str, edit: RecordEdit) -> Iterator[EngineOp]:
    before = dict.fromkeys(edit.record.links)
    yield from (Unlink(path, edge.rel, edge.href) for edge in before if edge not in edit.edges)
    yield from (Link(path, edge.rel, edge.href) for edge in edit.edges if edge not in before)
    if edit.values or edit.labels != labels_of(edit.record):
        yield Amend(path, edit.values, tuple(edit.labels))
