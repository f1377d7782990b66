"""Keep two active answers to one question in conflict, when a record comes back, moves or is superseded."""

import weakref
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from memhtml._core.format.claims.contradictions import subject_key
from memhtml._core.format.paths import workspace_of
from memhtml._core.git.process import GitFx, attempt
from memhtml._core.lineage.ids import REPLACES, is_unnoted_correction
from memhtml._core.planning.repoints import follow
from memhtml._core.planning.staging import MOST_RIVALS, can_conflict, opposed_to
from memhtml.effect import split
from memhtml.record import Edge, Record
from memhtml.store._changing.overlay import Item, Overlay

if TYPE_CHECKING:
    from memhtml._core.lineage.tracer import Tracer
    from memhtml._core.lineage.versions import Versions

T = TypeVar("T")


class _Comeback(NamedTuple):
    """A restored record's edges and its own end of validity, and the two lists of `Return`."""

    edges: list[Edge]
    valid_until: str | None
    winners: list[Record]
    rivals: list[Record]


class Rivalry:
    """The conflicts that the changes of one plan open. ``root`` is the working tree."""

    def __init__(self, root: Path, plan: Overlay) -> None:
        self._root = root
        # The plan holds this object. A cycle would keep its view's descriptor open until the next collection.
        self._plan: Overlay = weakref.proxy(plan)
        self._readers: tuple[Tracer, Versions] | None = None
        self._opened: dict[Item, list[Item]] = defaultdict(list)
        self._returned: dict[str, list[Record]] = defaultdict(list)  # by `subject_key`

    def trace(self, question: Callable[["Tracer", "Versions"], T]) -> T | None:
        """The answer, or ``None`` if git cannot read the history, which is no reason to refuse a change."""
        # These are imported late, since few changes read history.
        from memhtml._core.lineage.tracer import Tracer
        from memhtml._core.lineage.versions import Versions

        def ask(fx: GitFx) -> T:
            if not self._readers:
                tracer = Tracer(fx, self._root, self._plan.view)
                self._readers = tracer, Versions(self._plan.view, tracer)
            self._readers[0].fail_through(fx)
            return question(*self._readers)

        return split(attempt("log", ask)).value_or(None)

    def bring_back(self, item: Item) -> None:
        """Give a record that is restored its edges as they would be today, and a conflict with each of its rivals."""
        plan, record = self._plan, self._plan.view.get(item.origin)
        assert record
        returned = self._returned[subject_key(record.claim)]
        opposed = opposed_to(plan.view, record, returned[-MOST_RIVALS:])
        returned.append(record)

        def ask(tracer: "Tracer", versions: "Versions") -> _Comeback:
            is_alone = not (opposed or record.links or record.superseded_by) and versions.of(record) == [
                record
            ]
            left = None if is_alone else tracer.last_active(record)
            ends = left[0].valid_until if left else None
            return _Comeback(tracer.edges_now(record), ends, *versions.on_return(record, left, opposed))

        found = self.trace(ask) or self._without_history(record, opposed)
        item.edges = dict.fromkeys(found.edges)
        if record.superseded_by:
            item.values["valid-until"] = found.valid_until
        for winner in self._items(found.winners):
            winner.edges.pop(Edge("supersedes", f"/{record.path}"), None)
            # That edge was all that showed the two to be versions of one fact.
            if not winner.archived and is_unnoted_correction(winner.record, record):
                winner.values[REPLACES] = plan.lasting_id(item)
        for rival in self._items(found.rivals):
            if rival.restored:
                item.edges.pop(Edge("supersedes", f"/{rival.origin}"), None)
            self.oppose(item, follow(rival))

    def _without_history(self, record: Record, opposed: list[Record]) -> _Comeback:
        view, edge = self._plan.view, Edge("supersedes", f"/{record.path}")
        winners = [
            holder for holder in map(view.get, view.inbound(edge.href)) if holder and edge in holder.links
        ]
        return _Comeback(list(record.links), None, winners, [*winners, *opposed])

    def arrive(self, item: Item) -> None:
        """Put a record that has moved to another workspace in conflict with those there that it contradicts."""
        workspace = workspace_of(item.path)
        if item.new or workspace == workspace_of(item.origin):
            return
        for rival in self._items(opposed_to(self._plan.view, item.record, at=item.path)):
            if workspace_of(rival.path) == workspace:
                self.oppose(item, rival)

    def hand_over(self, old: Item, new: Item) -> None:
        """Have ``new``, which supersedes ``old``, take over its open conflicts with other versions of their fact."""
        if new.new:
            new.edges.pop(Edge("contradicts", f"/{old.origin}"), None)
        for rival in list(self._opened[old]):
            self.oppose(new, rival)
        if old.new or not (rivals := [rival for rival in self.in_conflict_with(old) if rival is not new]):
            return
        record = self._plan.view.get(old.origin)
        assert record
        kin = {version.path for version in self.trace(lambda _, versions: versions.of(record)) or ()}
        for rival in rivals:
            # Without ids, only the later version may show that it comes from the other.
            if rival.origin in kin or self._comes_from(rival, old):
                self.oppose(new, rival)

    def _comes_from(self, later: Item, earlier: Item) -> bool:
        record = self._plan.view.get(later.origin)
        if not record or not (record.replaces or any(edge.rel == "supersedes" for edge in record.links)):
            return False
        family = self.trace(lambda _, versions: versions.of(record)) or ()
        return any(version.path == earlier.origin for version in family)

    def oppose(self, item: Item, rival: Item) -> None:
        """Join two records by ``contradicts``, if both are active and no such edge joins them yet."""
        if item is rival or item.archived or rival.archived or not can_conflict(item.record, rival.record):
            return
        if item.edge_to("contradicts") not in rival.edges:
            item.edges[rival.edge_to("contradicts")] = None
        self._opened[item].append(rival)
        self._opened[rival].append(item)

    def in_conflict_with(self, item: Item) -> Iterator[Item]:
        """The active records that a ``contradicts`` edge joins to this one."""
        inbound = Edge("contradicts", f"/{item.origin}")
        paths = [edge.href[1:] for edge in item.edges if edge.rel == "contradicts"]
        paths += (
            path
            for path in self._plan.view.inbound(inbound.href)
            if (holder := self._item_at(path)) and inbound in holder.edges
        )
        return (rival for rival in map(self._item_at, paths) if rival and not rival.archived)

    def _items(self, records: list[Record]) -> Iterator[Item]:
        return filter(None, (self._item_at(record.path) for record in records))

    def _item_at(self, origin: str) -> Item | None:
        return self._plan.items.get(origin) or self._plan.get(origin)
