"""The versions of one fact: the records that corrections, settled conflicts and ``last-wins`` have chained together."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from memhtml._core.format.model import Edge, Record
from memhtml._core.head.view import HeadView, by_prefix
from memhtml._core.lineage.deeds import superseded_paths
from memhtml._core.lineage.ids import holders, ids_of
from memhtml._core.lineage.tracer import Tracer
from memhtml._core.lineage.trails import spread


class Return(NamedTuple):
    """What it means for an archived record to be active again.

    ``winners`` have a ``supersedes`` edge that stands for its retirement, and so no longer holds. It is in conflict
    with each of ``rivals`` that is active.
    """

    winners: list[Record]
    rivals: list[Record]


def are_joined(one: Record, other: Record) -> bool:
    """Whether either of two records of one commit contradicts the other."""
    return (
        Edge("contradicts", f"/{other.path}") in one.links
        or Edge("contradicts", f"/{one.path}") in other.links
    )


def is_plainly_aimed(holder: Record, target: Record) -> bool:
    """Whether ``target`` is in the archive, and already was when ``holder``'s edges were last kept up to date."""
    return target.archived and (
        not holder.archived or (target.archived_at or "") <= (holder.archived_at or "")
    )


class Versions:
    """Finds the versions of a fact among the records of ``view``. It may run git, so use it in a worker thread."""

    def __init__(self, view: HeadView, tracer: Tracer) -> None:
        self._view, self._tracer = view, tracer
        self._superseded: dict[str, list[Record]] = {}
        self._holders: dict[str, tuple[Record | None, set[str]]] = {}

    def superseded(self, record: Record) -> list[Record]:
        """The records that were retired in favour of this one, as its edges tell."""
        if record.path not in self._superseded:
            targets = [self._view.get(path) for path in superseded_paths(record)]
            found = [target for target in targets if target and is_plainly_aimed(record, target)]
            # An archived record's edges are not kept up to date, so only history can tell what the others meant.
            if record.archived and len(found) < len(targets):
                aims = self._tracer.aims(record)
                found = [aim.now for aim in aims if aim.retired and aim.now]
            self._superseded[record.path] = found
        return self._superseded[record.path]

    def superseders(self, record: Record) -> list[Record]:
        return [holder for holder in self._linking(record) if record.path in _paths(self.superseded(holder))]

    def earlier(self, record: Record) -> list[Record]:
        """The records that this one superseded or corrected, even if they have been restored since."""
        corrected = (
            old for known in self._tracer.corrected_ids(record) for old in holders(self._view, known)
        )
        return [*self.superseded(record), *corrected]

    def later(self, record: Record) -> list[Record]:
        return [*self.superseders(record), *self._corrections(record)]

    def naming(self, record: Record) -> list[Record]:
        """The records that may have this one among their `earlier`. It may be as another commit had it."""
        return [*self._linking(record), *self._corrections(record)]

    def _linking(self, record: Record) -> list[Record]:
        paths = self._view.inbound(f"/{record.path}")
        for path in paths:
            if path not in self._holders:  # one record may link to thousands, so it is read once
                holder = self._view.get(path)
                self._holders[path] = holder, set(superseded_paths(holder) if holder else ())
        linking = map(self._holders.__getitem__, paths)
        return [holder for holder, targets in linking if holder and record.path in targets]

    def _corrections(self, record: Record) -> list[Record]:
        paths = (
            path for known in sorted(ids_of(record)) for path in by_prefix(self._view, "replaces", known)
        )
        return list(filter(None, map(self._view.get, paths)))

    def of(self, *records: Record) -> list[Record]:
        """These records, and every other version of their facts."""
        return spread(records, lambda record: (*self.earlier(record), *self.later(record)))

    def on_return(self, record: Record, left: tuple[Record, str] | None, opposed: Sequence[Record]) -> Return:
        """Judge an archived record that comes back. ``left`` is its last active form, with the commit that had it.

        Its rivals are the other versions of its fact, and the ``opposed`` records, whose claims contradict its own.
        One that it last stood beside with no conflict is no rival, since someone has chosen to keep both.
        """
        heirs = [
            self._tracer.latest(aim.now.path) for aim in self._tracer.aims(record, "contradicts") if aim.now
        ]
        family = self.of(record)
        # Without ids, only the later versions may show that they come from this one.
        family += (heir for heir in heirs if heir and record.path in _paths(self.of(heir)))
        others = [other for other in (*family, *opposed) if other.path != record.path]
        superseders = self.superseders(record)
        if not (others and left):
            return Return(superseders, others)
        before, sha = left
        then = self._tracer.as_of(others, sha)
        winners = [
            holder
            for holder in superseders
            if holder.path not in then or before.path not in superseded_paths(then[holder.path])
        ]
        beside = [
            other
            for other in others
            if (was := then.get(other.path)) and not was.archived and not are_joined(before, was)
        ]
        kin = _paths(family)
        accepted = _paths(beside) | self._onward([other for other in beside if other.path in kin], record)
        accepted -= self._onward(winners, record)
        return Return(winners, [other for other in others if other.path not in accepted])

    def _onward(self, records: Sequence[Record], barred: Record) -> set[str]:
        def following(record: Record) -> Iterable[Record]:
            return (heir for heir in self.superseders(record) if heir.path != barred.path)

        return _paths(spread(records, following))

    def crossed(self, archived: Collection[Record]) -> list[list[Record]]:
        """The groups of these records that were all retired in favour of each other, and have left no active version.

        A sync by release 1.1 or earlier did that when two clones had chosen differently.
        """
        by_path = {record.path: record for record in archived}
        ring = _rings({path: set(superseded_paths(record)) for path, record in by_path.items()})
        # A slot that was vacated and filled again can close a ring too, so each edge must mean this very archiving.
        ring = _rings(
            {
                path: {
                    aim.now.path
                    for aim in self._tracer.aims(by_path[path], "supersedes")
                    if aim.was
                    and aim.now
                    and aim.retired
                    and not self._tracer.has_returned(aim.was, by_path[path])
                }
                for path in ring
            }
        )
        groups = []
        for path in sorted(ring):
            if path in ring:
                family = self.of(by_path[path])
                if all(record.archived for record in family):
                    groups.append([by_path[member] for member in sorted(ring & _paths(family))])
                ring -= _paths(family)
        return groups


def _rings(targets: dict[str, set[str]]) -> set[str]:
    """The nodes that are left once each that leads nowhere, or that nothing leads to, has been taken away."""
    targets = {node: {target for target in ends if target in targets} for node, ends in targets.items()}
    sources: dict[str, set[str]] = {node: set() for node in targets}
    for node, ends in targets.items():
        for target in ends:
            sources[target].add(node)
    left, waiting = set(targets), list(targets)
    for node in waiting:
        if node in left and not (targets[node] and sources[node]):
            left.remove(node)
            for target in targets[node]:
                sources[target].discard(node)
            for source in sources[node]:
                targets[source].discard(node)
            waiting += (*targets[node], *sources[node])
    return left


def _paths(records: Iterable[Record]) -> set[str]:
    return {record.path for record in records}
