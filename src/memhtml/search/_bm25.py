"""The text arm: BM25+ scores for each term, and the terms that a record borrows from its neighbours."""

import itertools
import math
from collections.abc import Collection, Iterable, Sequence
from typing import Any, TypeAlias

from memhtml._core.os.threads import stop_if_abandoned
from memhtml.search._query import MAX_PHRASE_WORDS, Term, any_of
from memhtml.search._text_index import Snapshot

Scores: TypeAlias = dict[int, float]

# The share of a term's score that a record borrows from each of the two before it, then the two after it.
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
    """Finds the records written just before and after a record, which are its context.

    An answer seldom repeats its question, so the question's terms count for it too. Neighbours are looked up for
    each search and never stored, so no change to the index can leave them stale.
    """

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


# Holding a term at all earns this much of its weight, and BM25's count and length decide the rest. So a
# long record with more of the query's terms beats a short one that repeats a few.
_HOLDING = 0.5
# A looser spelling of a term earns at most what the exact spelling earns at least.
_LOOSE = _HOLDING
_FTS5_K1 = 1.2
_SPELLED = "({})".format(
    " OR ".join(
        f"instr({text}, :literal) AND spells({text}, :literal)" for text in ("title", "body", "names")
    )
)
_RANK = "bm25(words, 2.0, 1.0, 1.0)"  # a word of the title counts twice
_HOLDERS = "FROM words WHERE words MATCH :phrase"
_IN_SCOPE = "substr(:mask, words.rowid + 1, 1) = x'01'"

# Past this many matches, reading each into Python would take longer than FTS5 takes to rank them all.
_READ_ALL = 2000
# FTS5's memory grows with the words of all the phrases in one query.
_SHORTLIST_WORDS = 2 * MAX_PHRASE_WORDS


class Matches:
    """The text scores of the records in scope that could be among the best ``size``, and of those ``also`` named.

    ``by_term`` has the scores for each term, and ``own`` their sum for each record, without context.
    """

    def __init__(
        self, text: Snapshot, terms: Sequence[Term], in_scope: bytearray, size: int, also: Iterable[int]
    ) -> None:
        self._text, self._in_scope, self.neighbours = text, in_scope, Neighbours(text)
        self._counts: dict[str, int] = {
            phrase: self._select(f"count(*) {_HOLDERS}", phrase)[0][0]
            for term in terms
            for phrase in (*term.forms, *term.parts)
        }
        self._wanted: set[int] | None = None
        self._ranked: dict[tuple[str, ...], dict[int, float]] = {}
        # A single phrase's shortlist already holds its ranks, so it is worth making for fewer matches.
        if sum(self._counts.values()) > (_READ_ALL if len(self._counts) > 1 else _READ_ALL // 4):
            self._wanted = self._shortlist(terms, size).union(also)
            if len(terms) > 1:
                self._wanted.update(*self.neighbours.of(self._wanted).values())
        self.by_term = [scores for term in terms if (scores := self._term(term))]
        self.own: Scores = {}
        for scores in self.by_term:
            for id, score in scores.items():
                self.own[id] = self.own.get(id, 0.0) + score

    def _select(self, query: str, *phrases: str, literal: str = "") -> list[Any]:
        stop_if_abandoned()
        values = {"phrase": any_of(phrases), "literal": literal, "mask": self._in_scope}
        return self._text.db.execute(f"SELECT {query}", values).fetchall()

    def _shortlist(self, terms: Sequence[Term], size: int) -> set[int]:
        """FTS5's best records for the whole query, and for each exact spelling, which FTS5 cannot rank."""
        held = sorted(filter(self._counts.get, self._counts), key=self._counts.__getitem__)
        lengths = itertools.accumulate(len(phrase.split()) for phrase in held)
        rarest = held[: sum(length <= _SHORTLIST_WORDS for length in lengths)]
        spelled = (
            self._leaders(size, term.forms, term.literal) for term in terms if term.forms and term.literal
        )
        return self._leaders(size, rarest).union(*spelled)

    def _leaders(self, size: int, phrases: Sequence[str], literal: str = "") -> set[int]:
        """The records in scope that FTS5 ranks highest for the phrases: ``size`` or more, if there are as many."""
        most, holders = 4 * size, f"{_HOLDERS} AND {_SPELLED if literal else 1}"
        # Testing the scope in SQL adds a fifth to the time, so a scope of most records is applied afterwards.
        narrow = _IN_SCOPE if 2 * self._in_scope.count(1) < self._text.size else 1
        query = f"rowid, {_RANK} {holders} AND {narrow} ORDER BY 2 LIMIT {most:d}"
        rows = self._select(query, *phrases, literal=literal)
        # Ids change on a rebuild, so they must not decide which of the records tied for last place are cut.
        cut = rows[-1][1] if len(rows) == most else None
        clear = {id: rank for id, rank in rows if rank != cut and self._in_scope[id]}
        if cut is not None and len(clear) < size:
            ranked = (
                f"(SELECT rowid AS id, {_RANK} AS merit {holders} AND {_IN_SCOPE}) CROSS JOIN docs USING (id)"
            )
            query = f"id, merit FROM {ranked} ORDER BY merit, moment DESC, path LIMIT {most:d}"
            clear = dict(self._select(query, *phrases, literal=literal))
        self._ranked.setdefault(tuple(phrases), {}).update(clear)
        return set(clear)

    def _ranks(self, phrase: str) -> dict[int, float]:
        """FTS5's rank of each wanted record that holds the phrase."""
        known, among = self._ranked.get((phrase,), {}), ""
        if self._wanted is not None:
            if not (rest := self._wanted - known.keys()):
                return known
            # The unary plus hides the test from FTS5, which would otherwise run the query again for each id.
            among = f"AND +rowid IN ({','.join(map(str, rest))})"
        return known | dict(self._select(f"rowid, {_RANK} {_HOLDERS} {among} AND {_IN_SCOPE}", phrase))

    def _term(self, term: Term) -> Scores:
        if not term.forms:
            found = self._select(f"rowid FROM words WHERE {_IN_SCOPE} AND {_SPELLED}", literal=term.literal)
            return {id: 1.0 for (id,) in found}
        scores = self._any_of(term.forms)
        if term.literal and scores:
            found = self._select(f"rowid {_HOLDERS} AND {_SPELLED}", *term.forms, literal=term.literal)
            if spelled := scores.keys() & {id for (id,) in found}:
                rarer = self._rarity(len(found)) / self._rarity(self._counts[term.forms[0]])
                scores = {id: score * (rarer if id in spelled else _LOOSE) for id, score in scores.items()}
        loose: Scores = {}
        for part in term.parts:
            for id, score in self._any_of((part,)).items():
                loose[id] = loose.get(id, 0.0) + score
        if scores and loose:
            scale = min(1.0, _LOOSE * min(scores.values()) / max(loose.values()))
            loose = {id: score * scale for id, score in loose.items()}
        return loose | scores

    def _any_of(self, phrases: Sequence[str]) -> Scores:
        size = self._text.size
        weight = self._rarity(min(sum(self._counts[phrase] for phrase in phrases), size))
        scores: Scores = {}
        for phrase in filter(self._counts.get, phrases):
            # FTS5's IDF is divided out. It is zero for a term in half of the records, which small stores have.
            theirs = math.log((size - self._counts[phrase] + 0.5) / (self._counts[phrase] + 0.5))
            best_rank = -(theirs if theirs > 0 else 1e-6) * (_FTS5_K1 + 1)
            for id, rank in self._ranks(phrase).items():
                scores[id] = max(scores.get(id, 0.0), weight * (_HOLDING + (1 - _HOLDING) * rank / best_rank))
        return scores

    def _rarity(self, holders: int) -> float:
        """The inverse document frequency (IDF) of a term that this many records hold. It is always positive."""
        return math.log(1 + (self._text.size - holders + 0.5) / (holders + 0.5))
