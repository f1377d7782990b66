"""Score long records by their best passages, so that terms count most where they stand together."""

import heapq
import math
from collections.abc import Collection, Sequence
from typing import Any

from memhtml._core.os.threads import stop_if_abandoned
from memhtml.search._text.bm25 import FTS5_K1, Matches
from memhtml.search._text.context import SPEAKER_LIFT, Scores, with_loans
from memhtml.search._text.index import IS_LONG, KEY_BYTES, PLACE_BITS, Snapshot
from memhtml.search._text.marks import MOST_TERMS, VARIANT, phrases_of
from memhtml.search._text.query import Term, any_of

# The shares of a long record's score that come from its best passages, in order. The rest comes from its whole.
_BEST = (0.6, 0.1)
# What BM25 gives one mention in a title, as a share of the most that it can give.
_IN_TITLE = 0.6
_RECORD = f"(passages.rowid >> {PLACE_BITS})"
_HOLDERS = "FROM passages WHERE passages MATCH :phrase"
_RANK = "bm25(passages, 1.0, 1.0, 0.0)"


def has_long_records(text: Snapshot) -> bool:
    return text.db.execute(f"SELECT 1 FROM docs WHERE {IS_LONG} LIMIT 1").fetchone() is not None


def passage_leaders(text: Snapshot, terms: Sequence[Term], in_scope: bytearray, size: int) -> set[int]:
    """The records in scope whose passages FTS5 ranks highest. As a whole, each may be too long to rank well."""
    forms = [form for term in terms[:MOST_TERMS] for form in term.forms]
    if not forms:
        return set()
    best = (
        f"{_RECORD}, {_RANK} {_HOLDERS} AND substr(:mask, {_RECORD} + 1, 1) = x'01' ORDER BY 2 LIMIT {size:d}"
    )
    rows = _select(text, best, phrase=any_of(forms), mask=in_scope)
    # Ids change on a rebuild, so they must not decide which of the passages tied for last place are cut.
    cut = rows[-1][1] if len(rows) == size else None
    return {id for id, rank in rows if rank != cut}


def by_passages(text: Snapshot, matches: Matches, ids: Collection[int]) -> Scores:
    """The text scores of those of these records that are long. Each must be among the ``matches``."""
    long = {id for (id,) in text.rows("id", ids, f"AND {IS_LONG}")}
    if not long:
        return {}
    [(total,)] = _select(text, f"sum(length(passage)) / {KEY_BYTES} FROM docs WHERE {IS_LONG}")
    among, terms = f"{_RECORD} IN ({','.join(map(str, long))})", matches.terms[:MOST_TERMS]
    by_term, titled = [], dict.fromkeys(long, 0.0)
    for term in terms:
        held = _held(text, term, among, total, matches.holding)
        # A term of the title, or of the tags and names, counts for every passage.
        for id in _named(text, term, long):
            titled[id] += term.weight * (matches.holding + (1 - matches.holding) * _IN_TITLE)
            held = {key: score for key, score in held.items() if key >> PLACE_BITS != id}
        by_term.append(held)
    scores = with_loans(by_term)
    if forms := [form for term in terms for form in term.forms]:
        for (key,) in _select(text, f"rowid {_HOLDERS} AND {among}", phrase=f"speakers: ({any_of(forms)})"):
            if key in scores:
                scores[key] *= 1 + SPEAKER_LIFT
    found: dict[int, list[float]] = {id: [] for id in long}
    for key, score in scores.items():
        found[key >> PLACE_BITS].append(score)
    return {
        id: (1 - sum(_BEST)) * matches.own[id]
        + sum(_BEST) * titled[id]
        + sum(share * score for share, score in zip(_BEST, heapq.nlargest(len(_BEST), own), strict=False))
        for id, own in found.items()
    }


def _held(text: Snapshot, term: Term, among: str, total: int, holding: float) -> Scores:
    """The term's BM25+ score in each passage that holds it."""
    scores: Scores = {}
    spelled = "spells(body, :literal)" if term.literal else "1"
    for phrase, worth in phrases_of(term):
        named = {"phrase": any_of([phrase]), "literal": term.literal}
        [(holders,)] = _select(text, f"count(*) {_HOLDERS}", **named)
        if not holders:
            continue
        # FTS5's IDF is divided out, as it is for whole records.
        theirs = math.log(max(total - holders + 0.5, 0.5) / (holders + 0.5))
        best_rank = -(theirs if theirs > 0 else 1e-6) * (FTS5_K1 + 1)
        for key, rank, is_exact in _select(
            text, f"rowid, {_RANK}, {spelled} {_HOLDERS} AND {among}", **named
        ):
            weight = term.weight * (worth if is_exact else VARIANT)
            score = weight * (holding + (1 - holding) * rank / best_rank)
            scores[key] = max(scores.get(key, 0.0), score)
    return scores


def _named(text: Snapshot, term: Term, ids: Collection[int]) -> list[int]:
    if not term.forms:
        return []
    holders = f"rowid FROM words WHERE words MATCH :phrase AND +rowid IN ({','.join(map(str, ids))})"
    return [id for (id,) in _select(text, holders, phrase=f"{{title names}}: ({any_of(term.forms)})")]


def _select(text: Snapshot, query: str, **named: object) -> list[Any]:
    stop_if_abandoned()
    return text.db.execute(f"SELECT {query}", named).fetchall()
