"""Weigh what the two sides of a sync decided about the versions of each fact.

A side *chooses* when it retires one record in favour of another: by a correction, a settled conflict or ``last-wins``.
Every choice holds, unless the choices of the two sides cannot all hold. Versions that are then both active conflict.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from memhtml._core.lineage.trails import spread
from memhtml._core.lineage.versions import Versions, are_joined
from memhtml._core.planning.staging import MOST_RIVALS, can_conflict
from memhtml.record import Record
from memhtml.sync._merge.aims import Aims, Node, Surroundings
from memhtml.sync._merge.lives import BASE, Life


class Choice(NamedTuple):
    """``side`` has ``loser`` in the archive, and ``winner`` superseding it. It ``is_new`` if it came after the base."""

    side: int
    winner: Life
    loser: Life
    is_new: bool


def choices_in(supersessions: Iterable[tuple[int, Life, Node]]) -> Iterator[Choice]:
    """Those among changed records that still hold on their side."""
    for side, winner, loser in supersessions:
        if side != BASE and isinstance(loser, Life) and (lost := loser.sides[side]) and lost.archived:
            yield Choice(side, winner, loser, lost in loser.moved)


def crossed(choices: Iterable[Choice]) -> dict[Life, list[Life]]:
    """The records that one side retired and that must stay, each with those that were chosen over it.

    One stays if the other side has it active, and either the choices go round in a ring through it, or they would
    leave no version of a fact of which each side has one. One that lost to a record of a ring, and is no part of it,
    stays retired: that choice can hold.
    """
    losers, winners = defaultdict[Life, list[Life]](list), defaultdict[Life, list[Life]](list)
    beaten = defaultdict[Life, list[Life]](list)  # by each record, on a side that still has it active
    for choice in choices:
        if choice.is_new:
            if choice.side in choice.winner.active_on:
                beaten[choice.winner].append(choice.loser)
            losers[choice.winner].append(choice.loser)
            winners[choice.loser].append(choice.winner)
    staying, seen = list[Life](), set[Life]()
    for first in list(losers):
        if first in seen:
            continue
        group = spread([first], lambda life: (*losers[life], *winners[life]))
        seen.update(group)
        wanted = [life for life in group if life.archived and life.active_on]
        ring = [life for life in wanted if life in spread(beaten[life], losers.__getitem__)]
        if (
            all(life.archived for life in group)
            and len({side for life in wanted for side in life.active_on}) == 2
        ):
            settled = set(spread(ring, losers.__getitem__)) - set(spread(ring, winners.__getitem__))
            staying += (life for life in wanted if life not in settled)
        else:
            staying += ring
    return {life: spread(winners[life], winners.__getitem__) for life in staying}


class Families:
    """Which records are versions of one fact: in the merge, and as each side knew by itself or from the base."""

    def __init__(
        self,
        lives: Sequence[Life],
        twins: Mapping[Life, Life],
        supersessions: Sequence[tuple[int, Life, Node]],
        aims: Aims,
        around: Surroundings,
    ) -> None:
        self._twins, self._aims, self._around = twins, aims, around
        self._dropped = {life: twin for twin, life in twins.items()}
        self._kin: dict[Node, list[tuple[int, Node]]] = defaultdict(list)
        self._losers: dict[tuple[int, Node], list[Node]] = defaultdict(list)
        for side, winner, older in supersessions:
            self._relate(side, winner, older)
        for side, winner, loser, is_new in choices_in(supersessions):
            if is_new:
                self._losers[side, self._kept(winner)].append(self._kept(loser))
        for side in (0, 1, BASE):
            held = {life: version.record for life in lives for at, version in life.everywhere if at == side}
            for life, ids in zip(held, around.corrected_ids(side, list(held.values())), strict=True):
                for known in ids:
                    self._relate(side, life, aims.with_id(known))
        self._add_unchanged(lives)

    def _kept(self, node: Node) -> Node:
        return self._twins.get(node, node) if isinstance(node, Life) else node

    def _relate(self, side: int, one: Node, other: Node | None) -> None:
        if other:
            one, other = self._kept(one), self._kept(other)
            self._kin[one].append((side, other))
            self._kin[other].append((side, one))

    def _add_unchanged(self, lives: Sequence[Life]) -> None:
        versions, unchanged = Versions(self._around.view, self._around.tracer), self._around.unchanged

        def nearby(record: Record) -> list[Record]:
            earlier = versions.earlier(record) if unchanged(record.path) else []
            for older in earlier:
                self._relate(BASE, record, self._aims.known_as(older))
            return [other for other in (*earlier, *versions.naming(record)) if unchanged(other.path)]

        bases = (life.base for life in lives if life in self._kin or (life.base and life.base.archived))
        reached = (node for node in self._kin if isinstance(node, Record))
        spread([*reached, *(base.record for base in bases if base)], nearby)

    def _family(self, node: Node, without: int | None = None) -> list[Node]:
        return spread([node], lambda near: (other for side, other in self._kin[near] if side != without))

    def rivals(self) -> Iterator[tuple[Life, Node]]:
        """Each pair of versions that end up active and that nobody has chosen to keep together, the newer first."""
        seen: set[Node] = set()
        for first in list(self._kin):
            if first in seen:
                continue
            seen.update(family := self._family(first))
            active = sorted((node for node in family if not node.archived), key=_seniority)
            for at, newer in enumerate(active):
                for older in active[max(0, at - MOST_RIVALS) : at]:
                    if isinstance(newer, Life) and self._must_conflict(newer, older):
                        yield newer, older

    def _must_conflict(self, one: Node, other: Node) -> bool:
        if not can_conflict(_article(one), _article(other)):
            return False
        return not any(
            mine.path != yours.path
            and not are_joined(mine, yours)
            and second in self._family(first, without=1 - side)
            for side in (0, 1)
            for (first, mine), (second, yours) in itertools.product(
                self._standing_for(one, side), self._standing_for(other, side)
            )
        )

    def _standing_for(self, node: Node, side: int) -> list[tuple[Node, Record]]:
        """A record as one side has it active or, failing that, those which the other side replaced by it."""
        nodes = (
            [node]
            if self._active_on(node, side)
            else spread([node], lambda near: self._losers[1 - side, near])
        )
        return [(near, record) for near in nodes if (record := self._active_on(near, side))]

    def _active_on(self, node: Node, side: int) -> Record | None:
        if isinstance(node, Record):
            return None if node.archived else node
        lives = filter(None, (node, self._dropped.get(node)))
        copies = [version for life in lives if (version := life.sides[side])]
        # A side that retired the record and wrote its text again has not chosen to keep that record.
        return copies[0].record if copies and not any(copy.archived for copy in copies) else None


def _article(node: Node) -> Record:
    return node.article if isinstance(node, Life) else node


def _seniority(node: Node) -> tuple[bool, tuple[str, str, str]]:
    """An unchanged record comes first, so that the edge is written in one that the merge changes anyway."""
    return (True, node.seniority) if isinstance(node, Life) else (False, (node.created_at, node.path, ""))
