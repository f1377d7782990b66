"""`Plan`: the changes of one commit, the rules that each must meet, and the engine's ops that make them.

A record is identified by its origin: its path at the tip, or the first that the plan gave it. Edges name origins
until `Plan.ops` is called, so they follow their targets through any number of moves and corrections.
"""

import os
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import NamedTuple, NoReturn, TypeAlias

import attrs

from memhtml._core.engine.config import WriteBarPolicy, reasons_below_bar
from memhtml._core.engine.edits import RecordEdit, labels_of
from memhtml._core.engine.ops import (
    Amend,
    Archive,
    EngineOp,
    Link,
    Move,
    Put,
    Restore,
    Rewrite,
    Unlink,
    is_reserved_path,
)
from memhtml._core.engine.places import Places, is_active_path
from memhtml._core.engine.repoints import follow
from memhtml._core.format.checks import block_tag_as_text
from memhtml._core.format.frames import agree
from memhtml._core.format.identity import is_legacy_copy, legacy_hash, qualified, qualifier_of, text_key
from memhtml._core.format.paths import (
    candidate_paths,
    explicit_path,
    is_archived_path,
    parse_slot,
    path_problem,
    suffixed_paths,
    workspace_of,
)
from memhtml._core.format.vocabulary import MEMORY_RELS, TASK_RELS, passes_to_correction
from memhtml._core.head.view import by_key
from memhtml._core.os.clock import instant
from memhtml.effect import Raise
from memhtml.failures import InvalidMemory, PathNotFound
from memhtml.head import HeadView
from memhtml.record import RELS, Draft, Edge, Record, normalize_path, parse_record, render_record
from memhtml.store._failures import DraftFailure, DuplicateContent, WriteConflict
from memhtml.store._updates import Changes

MAX_OPS = 10_000


class Item(RecordEdit):
    """A record in a plan. ``path`` is where it is now, and ``live_path`` where it last was while active."""

    def __init__(self, record: Record, path: str, *, new: bool) -> None:
        super().__init__(record)
        self.origin = self.path = self.live_path = path
        self.new, self.memory_type = new, record.memory_type
        self.rewritten = False
        self.successor: Item | None = None
        self.predecessors: list[Item] = []

    @property
    def source(self) -> str:
        """The path from which the commit moves or archives this record."""
        return self.live_path if self.new or self.restored else self.origin

    @property
    def restored(self) -> bool:
        return is_archived_path(self.origin) and not is_archived_path(self.live_path)

    def requalify(self, record: Record) -> None:
        """Put the same record with another ``workspace`` facet under this edit."""
        self.record, self._article, self._text, self.rewritten = record, record.content_hash, None, True

    def add_labels(self, labels: Iterable[tuple[str, str]]) -> None:
        """Add those of ``labels`` that the record has in no letter case."""
        held = {(name, value.casefold()) for name, value in self.labels}
        self.labels |= {(name, value): None for name, value in labels if (name, value.casefold()) not in held}

    @property
    def archived(self) -> bool:
        return is_archived_path(self.path)

    def edge_to(self, rel: str) -> Edge:
        """An edge to this record. If the record is already archived, the edge will not pass to its correction."""
        return Edge(rel, f"/{self.path if self.archived else self.origin}")


_Target: TypeAlias = str | Item
_EditFx: TypeAlias = Raise[InvalidMemory | PathNotFound]


class Placed(NamedTuple):
    """The record that holds a draft's fact. ``deduped`` says that it was there already."""

    item: Item
    deduped: bool


class Plan:
    """Changes to the records of ``view``, made at the instant ``now``. ``root`` is the working tree.

    The methods have the contracts of the `Store` methods with their names. One that fails changes nothing.
    """

    def __init__(self, root: Path, view: HeadView, now: datetime, bar: WriteBarPolicy) -> None:
        self._root, self.view, self.now, self.bar = root, view, now, bar
        self.places = Places(view)
        self.items: dict[str, Item] = {}
        self._at: dict[str, Item] = {}
        self._articles: dict[str, Item] = {}
        self._texts: dict[str, list[Item]] = {}  # records that the plan wrote, moved or restored, by text_key

    def get(self, path: str) -> Item | None:
        """The record that is at ``path`` at this point of the plan."""
        if path not in self._at and path not in self.items and (record := self.view.get(path)):
            self._enter(record, path, new=False)
        return self._at.get(path)

    def find(self, fx: Raise[PathNotFound], target: _Target) -> Item:
        if isinstance(target, Item):
            return target
        path = normalize_path(target)
        if item := self.get(path):
            return item
        fx.fail(PathNotFound(path=path, moved_to=self.items[path].path if path in self.items else None))

    def _find_active(self, fx: _EditFx, target: _Target) -> Item:
        item = self.find(fx, target)
        if item.archived:
            _refuse(fx, "it is archived, and the archive is never changed", item.path)
        return item

    def _with_article(self, content_hash: str) -> Item | None:
        """The record that has this article and was active at the tip, or was written by the plan."""
        path = self.view.by_content_hash(content_hash)
        return (self.items.get(path) or self.get(path)) if path else self._articles.get(content_hash)

    def _copy_in(self, workspace: str | None, record: Record, draft: Draft | None = None) -> Item | None:
        """The record of that workspace which says the same, and was active at the tip or in the plan."""
        key = text_key(record)
        paths = (path for path in by_key(self.view, "text", workspace, key) if not is_archived_path(path))
        copies = [*(self.items.get(path) or self.get(path) for path in paths), *self._texts.get(key, ())]
        copies.append(self._with_article(record.content_hash))
        if draft and (digest := legacy_hash(draft)) and (old := self._with_article(digest)):
            copies.append(old if is_legacy_copy(old.record, draft) else None)
        return next((it for it in copies if it and workspace_of(it.live_path) == workspace), None)

    def _distinct(
        self, fx: Raise[InvalidMemory], record: Record, path: str, own: Item | None = None
    ) -> Record:
        """The record as it must be at ``path``: with a true facet, if it has one or its article is held."""
        if qualifier_of(record) is None and self._with_article(record.content_hash) in (None, own):
            return record
        return fx.bind(qualified(record, workspace_of(path) or ""))

    def _resettle(self, fx: Raise[InvalidMemory], item: Item, to: str) -> None:
        """Move or restore a record, and keep its facet true."""
        record = self._distinct(fx, item.record, to, item)
        if record.content_hash != item.record.content_hash:
            self._articles.pop(item.record.content_hash, None)
            item.requalify(record)
        self._relocate(item, to)
        self._note_article(item)

    def _note_article(self, item: Item) -> None:
        self._articles[item.record.content_hash] = item
        self._texts.setdefault(text_key(item.record), []).append(item)

    def _free_path(self, draft: Draft, record: Record, folder: str | None) -> str | None:
        """A path for a new record that is free at the tip, in the plan and in the working tree."""
        # If every numbered suffix of the title is taken, the article's hash makes the name unique.
        return self._first_free(draft, folder) or self._first_free(
            attrs.evolve(draft, title=f"{record.content_hash[-12:]} {draft.title}"), folder
        )

    def _first_free(self, draft: Draft, folder: str | None) -> str | None:
        while path := self.places.free_path(draft, self.now, folder):
            if not os.path.lexists(f"{self._root}/{path}"):
                return path
        return None

    def write(self, fx: Raise[DraftFailure], draft: Draft) -> Placed:
        record = self._render(fx, draft)
        if same := self._copy_in(workspace_of(next(candidate_paths(draft, self.now))), record, draft):
            if same.archived:
                reason = "one commit cannot archive an article and write it again"
                _refuse(fx, reason, same.live_path)
            same.add_labels(labels_of(record))
            return Placed(same, True)
        return Placed(self._add(fx, draft, record), False)

    def correct(self, fx: Raise[DraftFailure | DuplicateContent], target: _Target, draft: Draft) -> Placed:
        old = self._find_active(fx, target)
        was, kind = self.preview(fx, old), draft.memory_type or old.record.memory_type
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
            valid_from=draft.valid_from or instant(self.now),
        )
        record = self._render(fx, draft)
        home = explicit_path(draft) or (old.path if stays_put else next(candidate_paths(draft, self.now)))
        if same := self._copy_in(workspace_of(home), record, draft):
            fx.fail(DuplicateContent(existing=same.live_path))
        new = self._add(fx, draft, record, old.path.rpartition("/")[0] if stays_put else None)
        for edge in old.edges:
            if passes_to_correction(edge.rel, old.memory_type, new.memory_type):
                new.edges[edge] = None
        self._retire(old, new)
        return Placed(new, False)

    def _render(self, fx: Raise[InvalidMemory], draft: Draft) -> Record:
        record = fx.bind(render_record(draft, at=self.now))
        if stray := block_tag_as_text(record.html):
            _refuse(fx, stray)
        return record

    def _add(self, fx: Raise[DraftFailure], draft: Draft, record: Record, folder: str | None = None) -> Item:
        edges = [self._edge(fx, record, edge.rel, edge.href) for edge in draft.links]
        path = explicit_path(draft) or self._free_path(draft, record, folder)
        if path is None:
            _refuse(fx, "a file stands where this record's folder should be")
        # A correction may stay in a folder that is reserved for curation, since it adds no new subject there.
        self._require_free(fx, path, curating=path.rpartition("/")[0] == folder)
        if below := reasons_below_bar(path, record, self.bar):
            fx.fail(InvalidMemory(path=path, reasons=below))
        item = self._enter(self._distinct(fx, record, path), path, new=True)
        self.places.take(path)
        self._note_article(item)
        item.edges = dict.fromkeys(edges)
        return item

    def _require_free(
        self, fx: Raise[InvalidMemory | WriteConflict], path: str, *, curating: bool = False
    ) -> None:
        if problem := path_problem(path):
            _refuse(fx, problem, path)
        if is_archived_path(path):
            _refuse(fx, "only archiving a record puts it under archive/", path)
        if is_reserved_path(path, "curate"):
            _refuse(fx, "the name is reserved for listings", path)
        if is_reserved_path(path) and not curating:
            reason = "the folder is reserved for curation, in a session on a refs/heads/curate/ branch"
            _refuse(fx, reason, path)
        if holder := self.places.holder(path):
            fx.fail(WriteConflict(path=path, held_by=holder))

    def _edge(self, fx: _EditFx, source: Record, rel: str, dst: _Target) -> Edge:
        _require_rel(fx, rel)
        target = self.find(fx, dst)
        tasks = [record.memory_type == "task" for record in (source, target.record)]
        if rel in TASK_RELS and not all(tasks):
            _refuse(fx, f"{rel} joins two tasks")
        if rel in MEMORY_RELS and any(tasks):
            _refuse(fx, f"{rel} joins two memories; tasks take {' and '.join(TASK_RELS)}")
        return target.edge_to(rel)

    def link(self, fx: _EditFx, src: _Target, rel: str, dst: _Target) -> None:
        source = self._find_active(fx, src)
        edge = self._edge(fx, source.record, rel, dst)
        if edge == source.edge_to(rel):
            _refuse(fx, "a record cannot link to itself", source.path)
        source.edges[edge] = None

    def unlink(self, fx: _EditFx, src: _Target, rel: str, dst: _Target) -> None:
        source = self._find_active(fx, src)
        _require_rel(fx, rel)
        self._drop_edge(source, Edge(rel, f"/{dst.path if isinstance(dst, Item) else normalize_path(dst)}"))

    def move(self, fx: Raise[DraftFailure], target: _Target, to: str) -> Item:
        item = self._find_active(fx, target)
        to = normalize_path(to + item.path.rpartition("/")[2] if to.endswith("/") else to)
        if to not in (item.path, item.origin):
            self._require_free(fx, to)
        if workspace_of(to) == workspace_of(item.path):
            self._relocate(item, to)
            return item
        if (same := self._copy_in(workspace_of(to), item.record)) and not same.archived:
            _refuse(fx, f"that workspace has the same fact at {same.path}", item.path)
        self._resettle(fx, item, to)
        return item

    def update(self, fx: _EditFx, target: _Target, changes: Changes) -> Item:
        item = self._find_active(fx, target)
        before = item.all_values(), set(item.labels)
        values, labels = changes.applied_to(fx, self.preview(fx, item), self.now)
        item.values |= {name: value for name, value in values.items() if value != before[0].get(name)}
        item.labels = labels
        if before != (item.all_values(), set(labels)):
            item.values["updated"] = instant(self.now)
        return item

    def restore(self, fx: Raise[InvalidMemory | PathNotFound | DuplicateContent], target: _Target) -> Item:
        item = self.find(fx, target)
        slot = parse_slot(item.path)
        if not slot:
            _refuse(fx, "it is not archived", item.path)
        if item.path != item.origin:
            _refuse(fx, "one commit cannot archive a record and restore it", item.path)
        if same := self._copy_in(workspace_of(item.path), item.record):
            fx.fail(DuplicateContent(existing=same.live_path))
        paths = (slot.original, *suffixed_paths(slot.original))
        free = (it for it in paths if not self.places.holder(it) and not os.path.lexists(self._root / it))
        self._resettle(fx, item, next(free, None) or _refuse(fx, "no path is free for it", item.path))
        item.values |= {"status": "active", "archived": None, "updated": instant(self.now)}
        if "superseded-by" in item.all_values():
            item.values |= {"superseded-by": None, "valid-until": None}
        for holder in filter(None, map(self.get, self.view.inbound(f"/{item.origin}"))):
            holder.edges.pop(Edge("supersedes", f"/{item.origin}"), None)
        return item

    def archive(self, fx: _EditFx, target: _Target) -> Item:
        item = self._find_active(fx, target)
        self._retire(item)
        return item

    def consolidate(self, written: Iterable[Item]) -> None:
        """The last claim written in each frame supersedes every live record of its workspace that disagrees with it."""
        frames: dict[tuple[str | None, str], list[Item]] = {}
        for item in written:
            if item.record.frame_key:
                frames.setdefault((workspace_of(item.path), item.record.frame_key), []).append(item)
        for (workspace, frame), items in frames.items():
            for rival in (*map(self.get, self.view.by_frame_key(frame)), *items):
                if (
                    rival
                    and is_active_path(rival.path)
                    and workspace_of(rival.path) == workspace
                    and not agree(rival.record, items[-1].record)
                ):
                    self._retire(rival, items[-1])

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
        return item

    def _final_edge(self, holder: Item, edge: Edge) -> Edge:
        """An edge of ``holder`` as it would be written now."""
        target = self.items.get(edge.href[1:])
        return Edge(edge.rel, f"/{follow(target, edge.rel, holder).path}") if target else edge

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
            for path in self.view.inbound(f"/{item.origin}"):
                self.get(path)

    def ops(self) -> list[EngineOp]:
        """The ops that have the net effect of the plan: puts and edits first, then moves and archives."""
        self.gather_holders()
        ops: list[EngineOp] = [Restore(it.origin, it.source) for it in self.items.values() if it.restored]
        ops += [
            Rewrite(it.source, it.record.html) for it in self.items.values() if it.rewritten and not it.new
        ]
        for item in self.items.values():
            edit = self._final_edit(item)
            ops += [Put(item.live_path, edit.text())] if item.new else _editing_ops(item.source, edit)
        for item in self._vacating():
            if item.archived:
                ops.append(Amend(item.source, self._stamps(item), tuple(item.labels)))
            ops.append((Archive if item.archived else Move)(item.source, item.path, item.record.html))
        return ops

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


def _require_rel(fx: Raise[InvalidMemory], rel: str) -> None:
    if rel not in RELS:
        _refuse(fx, f"the rel {rel!r} is not one of {', '.join(RELS)}")


def _refuse(fx: Raise[InvalidMemory], reason: str, path: str | None = None) -> NoReturn:
    fx.fail(InvalidMemory(path=path, reasons=(reason,)))
