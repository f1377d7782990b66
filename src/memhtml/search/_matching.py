"""The text arm: BM25+, term by term, with a record's neighbours as context."""

import math
from collections.abc import Iterable, Sequence
from typing import TypeAlias

from memhtml._os.threads import stop_if_abandoned
from memhtml.search._query import Term
from memhtml.search._text import Snapshot

Scores: TypeAlias = dict[int, float]

# Holding a term at all earns this much of its weight, and BM25's count and length decide the rest. So a
# long record with more of the query's terms beats a short one that repeats a few.
_HOLDING = 0.5
# What a term's looser spellings can earn: no more than the least that the exact one does.
_LOOSE = _HOLDING
_COLUMN_WEIGHTS = "2.0, 1.0, 1.0"
_FTS5_K1 = 1.2
_SPELLED = "(instr(title, :literal) OR instr(body, :literal) OR instr(names, :literal))"

# What a record borrows from the two before it and the two after it, nearest first.
_LENT = (0.6, 0.45, 0.4, 0.3)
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


class Matches:
    """The records in scope that hold a term. ``own`` is each one's score without context."""

    def __init__(self, text: Snapshot, terms: Sequence[Term], in_scope: bytearray) -> None:
        self._text, self._in_scope = text, in_scope
        self._by_term = sorted(
            (scores for term in terms if (scores := self._term(term))), key=len, reverse=True
        )
        self.own = self._by_term[0].copy() if self._by_term else {}
        for scores in self._by_term[1:]:
            both = {id: self.own[id] + scores[id] for id in scores.keys() & self.own.keys()}
            self.own |= scores
            self.own |= both

    def in_context(self, seeds: Iterable[int]) -> Scores:
        """The scores of the ``seeds`` that match, and of their neighbours that do.

        A record borrows the terms that it lacks from its neighbours. That never makes a match of a record with
        no term, and never lifts one past a better match from which it borrowed.
        """
        scores = {id: self.own[id] for id in seeds if id in self.own}
        if len(self._by_term) < 2:
            return scores
        around = self._neighbours(scores)
        around |= self._neighbours({other for near in around.values() for other, _ in near} - scores.keys())
        for id in sorted(around, key=self.own.__getitem__, reverse=True):
            score, ceiling = self.own[id], math.inf
            for held in self._by_term:
                if id in held:
                    continue
                offers = [(weight * held[other], other) for other, weight in around[id] if other in held]
                if offers:
                    loan, lender = max(offers, key=lambda offer: offer[0])
                    score += loan
                    if self.own[lender] > self.own[id]:
                        ceiling = min(ceiling, scores.get(lender, self.own[lender]) * 0.98)
            scores[id] = max(self.own[id], min(score, ceiling))
        return scores

    def _neighbours(self, ids: Iterable[int]) -> dict[int, list[tuple[int, float]]]:
        rows = self._text.rows(f"id, {_NEIGHBOURS}", ids, "AND thread IS NOT NULL")
        return {
            id: [(other, weight) for other, weight in zip(near, _LENT, strict=True) if other in self.own]
            for id, *near in rows
        }

    def _term(self, term: Term) -> Scores:
        stop_if_abandoned()
        if not term.forms:
            found = self._text.db.execute(
                f"SELECT rowid FROM words WHERE {_SPELLED}", {"literal": term.literal}
            )
            return {id: 1.0 for (id,) in found if self._in_scope[id]}
        scores = self._any_of(term.forms)
        if term.literal and scores:
            exact = f"SELECT rowid FROM words WHERE words MATCH :phrase AND {_SPELLED}"
            found = self._text.db.execute(exact, {"phrase": f'"{term.forms[0]}"', "literal": term.literal})
            if spelled := {id for (id,) in found if id in scores}:
                rarer = self._rarity(len(spelled)) / self._rarity(len(scores))
                scores = {id: score * (rarer if id in spelled else _LOOSE) for id, score in scores.items()}
        loose: Scores = {}
        for part in term.parts:
            for id, score in self._any_of((part,)).items():
                loose[id] = loose.get(id, 0.0) + score
        if scores and loose:
            scale = min(1.0, _LOOSE * min(scores.values()) / max(loose.values()))
            loose = {id: score * scale for id, score in loose.items()}
        return loose | scores if loose else scores

    def _any_of(self, phrases: Sequence[str]) -> Scores:
        ranked = f"SELECT rowid, bm25(words, {_COLUMN_WEIGHTS}) FROM words WHERE words MATCH ?"
        found = [self._text.db.execute(ranked, (f'"{phrase}"',)).fetchall() for phrase in phrases]
        weight = self._rarity(min(sum(map(len, found)), self._text.size))
        held, in_scope = weight * _HOLDING, self._in_scope
        best: Scores = {}
        for rows in found:
            # FTS5's own rarity is divided out: it is nil for a term in half of the records, as in a small store.
            theirs = math.log((self._text.size - len(rows) + 0.5) / (len(rows) + 0.5))
            scale = (held - weight) / ((theirs if theirs > 0 else 1e-6) * (_FTS5_K1 + 1))
            scores = {id: held + scale * rank for id, rank in rows if in_scope[id]}
            best = (
                best | {id: max(score, best.get(id, 0.0)) for id, score in scores.items()} if best else scores
            )
        return best

    def _rarity(self, holders: int) -> float:
        return math.log(1 + (self._text.size - holders + 0.5) / (holders + 0.5))
