"""The records that one commit changes, and the session ops that have the same net effect.

A record is known by its origin: its path in the head, or the first that the plan gave it. Edges name origins
until `Plan.ops` is called, so they follow their targets through any number of moves and corrections.
"""

import os
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

import attrs

from memhtml._core.engine.config import WriteBarPolicy
from memhtml._core.engine.ops import Archive, Link, Move, OverlayOp, Put, Unlink
from memhtml._core.engine.places import Places
from memhtml._core.engine.staging import archive_body
from memhtml._core.format.editors import add_links, remove_links
from memhtml._core.format.paths import is_archived_path
from memhtml._core.format.vocabulary import passes_to_correction
from memhtml._core.os.clock import instant
from memhtml.effect import Raise
from memhtml.failures import InvalidMemory, PathNotFound
from memhtml.head import HeadView
from memhtml.record import Draft, Edge, Record, normalize_path, parse_record, set_meta

MAX_OPS = 10_000


@attrs.define(eq=False)
class Item:
    """A record in a plan. ``path`` is where it is now, and ``live_path`` where it last was while active."""

    record: Record
    origin: str
    path: str
    live_path: str
    edges: dict[Edge, None]
    new: bool
    successor: "Item | None" = None
    predecessors: "list[Item]" = attrs.Factory(list)

    @property
    def archived(self) -> bool:
        return is_archived_path(self.path)

    def edge_to(self, rel: str) -> Edge:
        """An edge with this item as its target. One that is made once it is archived follows nothing."""
        return Edge(rel, f"/{self.path if self.archived else self.origin}")

    def passes_on(self, rel: str, heir: "Item") -> bool:
        """Whether an edge of or to this record passes to its correction. Tasks join only tasks."""
        return passes_to_correction(rel, self.record.memory_type, heir.record.memory_type)


class Plan:
    """Changes over one head, made at the instant ``now``. ``root`` is the working tree."""

    def __init__(self, root: Path, view: HeadView, now: datetime, bar: WriteBarPolicy) -> None:
        self._root, self.view, self.now, self.bar = root, view, now, bar
        self.places = Places(view)
        self.items: dict[str, Item] = {}
        self._at: dict[str, Item] = {}
        self._articles: dict[str, Item] = {}

    def get(self, path: str) -> Item | None:
        """The record that is at ``path`` at this point of the plan."""
        if path not in self._at and path not in self.items and (record := self.view.get(path)):
            self._enter(record, path, new=False)
        return self._at.get(path)

    def find(self, fx: Raise[PathNotFound], target: str | Item) -> Item:
        if isinstance(target, Item):
            return target
        path = normalize_path(target)
        if item := self.get(path):
            return item
        fx.fail(PathNotFound(path=path, moved_to=self.items[path].path if path in self.items else None))

    def find_live(self, fx: Raise[PathNotFound | InvalidMemory], target: str | Item) -> Item:
        item = self.find(fx, target)
        if item.archived:
            fx.fail(
                InvalidMemory(path=item.path, reasons=("it is archived, and the archive is never changed",))
            )
        return item

    def with_article(self, content_hash: str) -> Item | None:
        """The record that has this article and was active in the head, or was written by the plan."""
        path = self.view.by_content_hash(content_hash)
        return (self.items.get(path) or self.get(path)) if path else self._articles.get(content_hash)

    def free_path(self, draft: Draft, record: Record, folder: str | None) -> str | None:
        """A path for a new record that is free in the head, the plan and the working tree."""
        # A title's numbered suffixes run out; its article's hash does not.
        return self._first_free(draft, folder) or self._first_free(
            attrs.evolve(draft, title=f"{record.content_hash[-12:]} {draft.title}"), folder
        )

    def _first_free(self, draft: Draft, folder: str | None) -> str | None:
        while path := self.places.free_path(draft, self.now, folder):
            if not os.path.lexists(f"{self._root}/{path}"):
                return path
        return None

    def add(self, record: Record, path: str) -> Item:
        self.places.take(path)
        item = self._articles[record.content_hash] = self._enter(record, path, new=True)
        return item

    def move(self, item: Item, to: str) -> None:
        if item.path != item.origin and not is_archived_path(to):
            self.places.free(item.path)  # the commit never names it
        self.places.take(to)
        del self._at[item.path]
        self._at[to], item.path = item, to
        if not item.archived:
            item.live_path = to

    def archive(self, item: Item, successor: Item | None = None) -> None:
        self.move(item, self.places.free_slot(self._source(item), self.now.year))
        if successor:
            item.successor = successor
            successor.predecessors.append(item)
            successor.edges[item.edge_to("supersedes")] = None

    def _enter(self, record: Record, path: str, *, new: bool) -> Item:
        item = self.items[path] = self._at[path] = Item(
            record, path, path, path, dict.fromkeys(record.links), new
        )
        return item

    def _source(self, item: Item) -> str:
        """The path from which the commit's one move or archive of this item starts."""
        return item.live_path if item.new else item.origin

    def final_edge(self, holder: Item, edge: Edge) -> Edge:
        """An edge of ``holder`` as it would be written now."""
        target = self.items.get(edge.href[1:])
        while (
            target and (heir := target.successor) and heir is not holder and target.passes_on(edge.rel, heir)
        ):
            target = heir
        return Edge(edge.rel, f"/{target.path}") if target else edge

    def unlink(self, holder: Item, unwanted: Edge) -> None:
        """Remove each edge of ``holder`` that would be written as ``unwanted``."""
        targets = list(filter(None, [self._at.get(unwanted.href[1:])]))
        for target in targets:
            targets += target.predecessors
        for edge in (unwanted, *(Edge(unwanted.rel, f"/{target.origin}") for target in targets)):
            if edge in holder.edges and self.final_edge(holder, edge) == unwanted:
                del holder.edges[edge]

    def _edge_changes(self, item: Item) -> tuple[list[Edge], list[Edge]]:
        """Edges to remove from the item's file, and edges to add."""
        before = dict.fromkeys(item.record.links)
        frozen = is_archived_path(item.origin)
        after = before if frozen else dict.fromkeys(self.final_edge(item, edge) for edge in item.edges)
        return [edge for edge in before if edge not in after], [edge for edge in after if edge not in before]

    def _html(self, item: Item) -> str:
        html, (removed, added) = item.record.html, self._edge_changes(item)
        if removed:
            html = remove_links(html, ((edge.rel, edge.href) for edge in removed))
        return add_links(html, ((edge.rel, edge.href) for edge in added)) if added else html

    def _stamps(self, item: Item) -> dict[str, str]:
        stamps = {"memhtml-updated": instant(self.now)}
        if item.successor:
            ended = min(item.record.valid_until or "~", item.successor.record.valid_from or instant(self.now))
            stamps |= {"memhtml-valid-until": ended, "memhtml-superseded-by": f"/{item.successor.path}"}
        return stamps

    def stamps(self) -> dict[str, dict[str, str]]:
        """The metas that each newly archived record gets beyond a session's, by slot."""
        return {item.path: self._stamps(item) for item in self._vacating() if item.archived}

    def _vacating(self) -> Iterator[Item]:
        return (item for item in list(self.items.values()) if item.path != self._source(item))

    def gather_holders(self) -> None:
        """Bring in each record whose edges must follow one that left its path."""
        for item in self._vacating():
            for path in self.view.inbound(f"/{item.origin}"):
                self.get(path)

    def ops(self) -> list[OverlayOp]:
        self.gather_holders()
        ops: list[OverlayOp] = []
        for item in self.items.values():
            if item.new:
                ops.append(Put(item.live_path, self._html(item)))
            else:
                removed, added = self._edge_changes(item)
                ops += [Unlink(item.origin, edge.rel, edge.href) for edge in removed]
                ops += [Link(item.origin, edge.rel, edge.href) for edge in added]
        for item in self._vacating():
            ops.append((Archive if item.archived else Move)(self._source(item), item.path, item.record.html))
        return ops

    def preview(self, fx: Raise[InvalidMemory], item: Item) -> Record:
        """The item as a reader would find it, were the plan to land now."""
        html = self._html(item)
        if item.archived and not is_archived_path(item.origin):
            html = archive_body(html, instant(self.now))
            for name, value in self._stamps(item).items():
                html = set_meta(html, name, value)
        record = item.record if html == item.record.html else fx.bind(parse_record(html))
        return attrs.evolve(record, path=item.path)
