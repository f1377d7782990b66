"""The records or passages just before and after one, and the terms that it borrows from them."""

import math
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

from memhtml.search._text.corpus import Corpus

Scores: TypeAlias = dict[int, float]

SPEAKER_LIFT = 0.4
"""What a passage gains if the query names its speaker, as a fraction of its score."""

# The share of a term's score that a record borrows from each of the two before it, then the two after it.
_LENT = (0.7, 0.55, 0.5, 0.35)
_STEPS = (-1, -2, 1, 2)
_BELOW_LENDER = 0.98
_PAUSE_SECONDS = 3600
_NEIGHBOURS = tuple(
    f"""(
        SELECT near.id + {{start}} FROM docs AS near WHERE near.thread = docs.thread AND near.place {side} docs.place
        AND near.place {far} printf('%012d', substr(docs.place, 1, 12) + {pause}) {{counted}}
        ORDER BY near.place {order} LIMIT 1 OFFSET {step}
    )"""
    for side, far, pause, order in (
        ("<", ">", -_PAUSE_SECONDS, "DESC"),
        (">", "<", _PAUSE_SECONDS + 1, "ASC"),
    )
    for step in (0, 1)
)
_COUNTED = "AND substr(:counted, near.id + 1, 1) = x'01'"


class Neighbours:
    """Finds the records written just before and after a record, which are its context.

    An answer seldom repeats its question, so the question's terms count for it too. Neighbours are looked up for
    each search and never stored, so no change to the index can leave them stale.
    """

    def __init__(self, text: Corpus) -> None:
        self._text = text
        self._known: dict[int, Scores] = {}

    def of(self, ids: Collection[int]) -> dict[int, Scores]:
        """Each record's neighbours, with the share that each lends to it."""
        unknown = [id for id in ids if id not in self._known]
        for id, *near in _around(self._text, unknown, len(_STEPS)):
            self._known[id] = {other: share for other, share in zip(near, _LENT, strict=True) if other}
        return {id: self._known.setdefault(id, {}) for id in ids}


def previous_of(text: Corpus, ids: Iterable[int]) -> dict[int, int]:
    """The record just before each of these that has one."""
    return {id: before for id, before in _around(text, ids, 1) if before}


class _Thread(NamedTuple):
    """A thread that runs through several stores: its records in order, their times, and the place of each."""

    ids: list[int]
    seconds: list[int]
    places: dict[int, int]

    def near(self, id: int, step: int) -> int | None:
        here = self.places[id]
        is_near = (
            0 <= here + step < len(self.ids)
            and abs(self.seconds[here + step] - self.seconds[here]) <= _PAUSE_SECONDS
        )
        return self.ids[here + step] if is_near else None


def _around(text: Corpus, ids: Iterable[int], count: int) -> list[Any]:
    """For each of these that is in a thread, its id and its neighbour, or ``None``, at the first ``count`` steps."""
    found: list[Any] = []
    if len(text.parts) > 1:
        threaded, ids = text.rows("thread", ids, "AND thread IS NOT NULL"), []
        for id, name in threaded:
            if thread := _crossing(text, name):
                found.append((id, *[thread.near(id, step) for step in _STEPS[:count]]))
            else:
                ids.append(id)
    for part, own in text.spread(ids):
        columns = ", ".join(_NEIGHBOURS[:count]).format(
            start=part.start, counted="" if part.counted is None else _COUNTED
        )
        found += part.text.rows(
            f"id + {part.start}, {columns}", own, "AND thread IS NOT NULL", counted=part.counted
        )
    return found


def _crossing(text: Corpus, name: str) -> _Thread | None:
    """The thread, if more than one store has records of it."""
    if name not in text.threads:
        thread, held = None, "FROM docs WHERE thread = ?"
        parts = [
            part
            for part in text.parts
            if part.text.db.execute(f"SELECT 1 {held} LIMIT 1", (name,)).fetchone()
        ]
        if len(parts) > 1:
            rows = sorted(
                (place, part.start + id)
                for part in parts
                for place, id in part.text.db.execute(f"SELECT place, id {held}", (name,))
                if part.counted is None or part.counted[id]
            )
            ids = [id for _, id in rows]
            thread = _Thread(
                ids, [int(place[:12]) for place, _ in rows], {id: at for at, id in enumerate(ids)}
            )
        text.threads[name] = thread
    found: _Thread | None = text.threads[name]
    return found


def with_loans(by_term: Sequence[Scores]) -> Scores:
    """The score of each passage that holds a term, with the terms that it borrows. Neighbours have adjacent keys."""
    scores = {key: 0.0 for held in by_term for key in held}
    for held in by_term:
        offers: Scores = {}
        for step, share in zip(_STEPS, _LENT, strict=True):
            for lender, score in held.items():
                if (key := lender - step) in scores and share * score > offers.get(key, 0.0):
                    offers[key] = share * score
        for key, score in (offers | held).items():
            scores[key] += score
    return scores


def in_context(
    neighbours: Neighbours, own: Scores, by_term: Sequence[Scores], seeds: Iterable[int]
) -> Scores:
    """The text scores, with context, of the ``seeds`` and their neighbours that hold a term of the query.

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
