"""Records written one after another are each other's context: an answer seldom repeats its question."""

import math
from collections.abc import Collection, Iterable, Sequence
from typing import TypeAlias

from memhtml.search._text import Snapshot

Scores: TypeAlias = dict[int, float]

# What a record borrows from the two before it and the two after it, nearest first.
_LENT = (0.6, 0.45, 0.4, 0.3)
_BELOW_LENDER = 0.98
_PAUSE_SECONDS = 3600
_NEIGHBOURS = ", ".join(
    f"""(
        SELECT near.id FROM docs AS near WHERE near.thread = docs.thread AND near.place {side} docs.place
        AND near.place {far} printf('%012d', substr(docs.place, 1, 12) + {pause})
        ORDER BY near.place {order} LIMIT 1 OFFSET {step}
    )"""
    for side, far, pause, order in (
        ("<", ">", -_PAUSE_SECONDS, "DESC"),
        (">", "<", _PAUSE_SECONDS + 1, "ASC"),
    )
    for step in (0, 1)
)


class Neighbours:
    """Looked up as they are needed, and never stored, so that no change to the index can leave them stale."""

    def __init__(self, text: Snapshot) -> None:
        self._text = text
        self._known: dict[int, Scores] = {}

    def of(self, ids: Collection[int]) -> dict[int, Scores]:
        """Each record's neighbours, with the share that each lends to it."""
        unknown = [id for id in ids if id not in self._known]
        for id, *near in self._text.rows(f"id, {_NEIGHBOURS}", unknown, "AND thread IS NOT NULL"):
            self._known[id] = {other: share for other, share in zip(near, _LENT, strict=True) if other}
        return {id: self._known.setdefault(id, {}) for id in ids}


def in_context(
    neighbours: Neighbours, own: Scores, by_term: Sequence[Scores], seeds: Iterable[int]
) -> Scores:
    """The scores of the ``seeds`` that match, and of their neighbours that do.

    A record borrows the terms that it lacks from its neighbours. That never makes a match of a record with no
    term, and never lifts one past a better match from which it borrowed.
    """
    scores = {id: own[id] for id in seeds if id in own}
    if len(by_term) < 2:
        return scores
    around = neighbours.of(scores)
    around |= neighbours.of({other for near in around.values() for other in near if other in own})
    for id in sorted(around, key=own.__getitem__, reverse=True):
        score, ceiling = own[id], math.inf
        for held in by_term:
            offers = {other: share * held[other] for other, share in around[id].items() if other in held}
            if offers and id not in held:
                lender = max(offers, key=offers.__getitem__)
                score += offers[lender]
                if own[lender] > own[id]:
                    ceiling = min(ceiling, scores.get(lender, own[lender]) * _BELOW_LENDER)
        scores[id] = max(own[id], min(score, ceiling))
    return scores
