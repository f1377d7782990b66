"""Notes with one text share a record. This notes what each gave to it, and takes that back when they part."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from memhtml._core.format.fields import LISTS
from memhtml._core.planning.edits import labels_of
from memhtml._notes.jobs import Job
from memhtml._notes.matching import Matching
from memhtml._notes.model import Source
from memhtml._notes.stamps import Stamp, shared_of, sharers_of, stamp_of, with_shared
from memhtml.record import RELS, Edge
from memhtml.store._changing.overlay import Item
from memhtml.store._changing.plan import Plan

LABELS = tuple(field.key for field in LISTS)


class Shared:
    """What notes have given to a record that is not their own. Each thing is given once, so it can be removed.

    A thing is a line: a list's key and an item, or the label of a link. ``sharers`` has those of each note.
    """

    def __init__(self, item: Item) -> None:
        record = item.record
        stamp = stamp_of(record) or Stamp()
        self.lines, self.sharers = dict.fromkeys(shared_of(record)), sharers_of(record)
        self._before = list(self.lines), {name: list(lines) for name, lines in self.sharers.items()}
        self._own = {*stamp.fields.split("\n"), *stamp.linked}
        held = set(map(" ".join, labels_of(record)))
        self._kept = held - self.lines.keys()
        self.removed = set() if item.new else (self._own | self.lines.keys()) - held

    def was_given(self, line: str) -> bool:
        return line in self._own or line in self.lines

    def has_noted(self, sharer: str) -> bool:
        """Whether the record knew of this note before the plan."""
        return sharer in self._before[1]

    def add(self, sharer: str, lines: Iterable[str], *, is_ours: bool = True) -> None:
        """Note what ``sharer`` gives. Unless that ``is_ours``, the record had it before, and keeps it after."""
        lines = [line for line in lines if line not in self._own]
        self.lines |= dict.fromkeys(lines)
        if sharer:
            taken_back = (line for line in lines if is_ours and line not in self._kept)
            self.sharers[sharer] = list(dict.fromkeys([*self.sharers.get(sharer, ()), *taken_back]))

    def leave(self, sharers: Iterable[str]) -> list[tuple[str, str]]:
        """Forget these notes. Gives each with each line that only they gave."""
        left = {sharer: self.sharers.pop(sharer) for sharer in sharers if sharer in self.sharers}
        staying = self._own.union(*self.sharers.values())
        lost = [(sharer, line) for sharer, lines in left.items() for line in lines if line not in staying]
        for _, line in lost:
            self.lines.pop(line, None)
        return lost

    def save(self, item: Item) -> None:
        # A record of an earlier release is not rewritten only to say who shares it.
        if self._before[0] != list(self.lines) or (self._before[1] != self.sharers and item.id):
            item.requalify(with_shared(item.record, self.lines, self.sharers))


class Parting:
    """Moves edges in ``plan``. ``items`` has the records that it has planned for notes."""

    def __init__(self, plan: Plan, matching: Matching, items: Mapping[Job, Item | None]) -> None:
        self._plan, self._matching, self._items = plan, matching, items

    def _item_for(self, target: Job | str | None) -> Item | None:
        if isinstance(target, Job):
            return self._items.get(target) or self._item_for(target.path or target.former)
        return self._plan.latest(target) if target else None

    def _links(self, given: Iterable[tuple[Source | None, str]]) -> Iterator[tuple[str, Job | str]]:
        for source, label in given:
            rel, _, name = label.partition(" ")
            if source and rel in RELS and (target := self._matching.target_of(source, name)):
                yield rel, target

    def _links_of(self, item: Item, shared: Shared) -> Iterator[tuple[str, Job | str]]:
        """The rel and the target of each link from which the record has had an edge."""
        stamp, source_of = stamp_of(item.record) or Stamp(), self._matching.source_of
        given = [(source_of(stamp.name), label) for label in stamp.linked]
        given += [(source_of(sharer), line) for sharer, lines in shared.sharers.items() for line in lines]
        return self._links(given)

    def take_back(
        self, item: Item, shared: Shared, lost: Iterable[tuple[str, str]], own: Source | None
    ) -> None:
        """Remove the labels and edges that only notes which have left gave. ``lost`` is as `Shared.leave` gives it."""
        given = []
        for sharer, line in lost:
            key, _, value = line.partition(" ")
            item.labels.pop((key, value), None)
            given.append((self._matching.source_of(sharer) or own, line))
        wanted = {(rel, self._item_for(target)) for rel, target in self._links_of(item, shared)}
        for rel, target in self._links(given):
            found = self._item_for(target)
            if (rel, found) not in wanted:
                remove_edge(item, rel, found)
            former = self._item_for(target.former) if isinstance(target, Job) else None
            if (rel, former) not in wanted:
                remove_edge(item, rel, former)

    def repoint(self, homes: Mapping[Job, Item]) -> None:
        """Have each edge that was made for one of these notes leave its old home for its own record."""
        holders = {
            path for home in set(homes.values()) for path in self._plan.view.inbound(f"/{home.origin}")
        }
        for holder in filter(None, map(self._plan.get, sorted(holders))):
            if holder.archived:
                continue
            moved, wanted = defaultdict(list), set()
            for rel, target in self._links_of(holder, Shared(holder)):
                found = self._item_for(target)
                wanted.add((rel, found))
                if isinstance(target, Job) and target in homes and found and found is not holder:
                    moved[rel, homes[target]].append(found)
            for (rel, home), parted in moved.items():
                # An edge that someone has removed stays so.
                if home.edge_to(rel) in holder.edges:
                    holder.edges |= dict.fromkeys(item.edge_to(rel) for item in parted)
                    if (rel, home) not in wanted:
                        remove_edge(holder, rel, home)


def remove_edge(holder: Item, rel: str, target: Item | None) -> None:
    for version in (target, *target.predecessors) if target else ():
        holder.edges.pop(Edge(rel, f"/{version.origin}"), None)
