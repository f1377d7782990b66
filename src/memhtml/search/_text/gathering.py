"""Score long records by their best passages, so that terms count most where they stand together."""

import heapq
from collections.abc import Collection, Sequence
from typing import Any

from memhtml._core.os.threads import stop_if_abandoned
from memhtml.search._text.bm25 import Matches, rarity
from memhtml.search._text.context import SPEAKER_LIFT, Scores, with_loans
from memhtml.search._text.corpus import Corpus, Part
from memhtml.search._text.index import IS_LONG, KEY_BYTES, PLACE_BITS
from memhtml.search._text.marks import MOST_TERMS, VARIANT, phrases_of
from memhtml.search._text.query import Term, any_of

# The shares of a long record's score that come from its best passages, in order. The rest comes from its whole.
_BEST = (0.6, 0.1)
# What BM25 gives one mention in a title, as a share of the most that it can give.
_IN_TITLE = 0.6
_RECORD = f"(passages.rowid >> {PLACE_BITS})"
_HOLDERS = "FROM passages WHERE passages MATCH :phrase"
_IN_SCOPE = f"substr(:mask, {_RECORD} + 1, 1) = x'01'"
_RANK = "bm25(passages, 1.0, 1.0, 0.0)"


def has_long_records(text: Corpus) -> bool:
    return bool(text.ids_where(f"{IS_LONG} LIMIT 1"))


def passage_leaders(text: Corpus, terms: Sequence[Term], in_scope: bytearray, size: int) -> set[int]:
    """The records in scope whose passages FTS5 ranks highest. As a whole, each may be too long to rank well."""
    forms = [form for term in terms[:MOST_TERMS] for form in term.forms]
    if not forms:
        return set()
    if text.is_confined:
        return text.highest(_best_merits(text, forms, in_scope), size)
    best = f"{_RECORD}, {_RANK} {_HOLDERS} AND {_IN_SCOPE} ORDER BY 2 LIMIT {size:d}"
    leaders: set[int] = set()
    for part in text.parts:
        rows = _select(part, best, phrase=any_of(forms), mask=part.cut(in_scope))
        # Ids change on a rebuild, so they must not decide which of the passages tied for last place are cut.
        cut = rows[-1][1] if len(rows) == size else None
        leaders.update(part.start + id for id, rank in rows if rank != cut)
    return leaders


def _best_merits(text: Corpus, forms: Sequence[str], in_scope: bytearray) -> Scores:
    """The BM25 of each record's best passage, by the records in scope. FTS5 weighs a phrase by the whole store."""
    best: Scores = {}
    for part in text.parts:
        total, mask = part.lengths["passages"].totals(part.text).rows, part.cut(in_scope)
        merits: Scores = {}
        for phrase in (any_of([form]) for form in forms):
            ranks = dict(
                _select(part, f"rowid, {_RANK} {_HOLDERS} AND {_IN_SCOPE}", phrase=phrase, mask=mask)
            )
            [(holders,)] = _select(part, f"count(*) {_HOLDERS}", phrase=phrase)
            weight = rarity(text, len({key >> PLACE_BITS for key in ranks}))
            for key, share in text.saturations(part, "passages", ranks, holders, total).items():
                merits[key] = merits.get(key, 0.0) + weight * share
        for key, merit in merits.items():
            id = part.start + (key >> PLACE_BITS)
            best[id] = max(best.get(id, 0.0), merit)
    return best


def by_passages(text: Corpus, matches: Matches, ids: Collection[int]) -> Scores:
    """The text scores of those of these records that are long. Each must be among the ``matches``."""
    scores: Scores = {}
    for part, long in text.spread(id for (id,) in text.rows("", ids, f"AND {IS_LONG}")):
        scores |= _by_passages_in(text, part, matches, set(long))
    return scores


def _by_passages_in(text: Corpus, part: Part, matches: Matches, long: set[int]) -> Scores:
    if not long:
        return {}
    [(total,)] = _select(part, f"sum(length(passage)) / {KEY_BYTES} FROM docs WHERE {IS_LONG}")
    among, terms = f"{_RECORD} IN ({','.join(map(str, long))})", matches.terms[:MOST_TERMS]
    by_term, titled = [], dict.fromkeys(long, 0.0)
    for term in terms:
        held = _held(text, part, term, among, total, matches.holding)
        # A term of the title, or of the tags and names, counts for every passage.
        for id in _named(part, term, long):
            titled[id] += term.weight * (matches.holding + (1 - matches.holding) * _IN_TITLE)
            held = {key: score for key, score in held.items() if key >> PLACE_BITS != id}
        by_term.append(held)
    scores = with_loans(by_term)
    if forms := [form for term in terms for form in term.forms]:
        for (key,) in _select(part, f"rowid {_HOLDERS} AND {among}", phrase=f"speakers: ({any_of(forms)})"):
            if key in scores:
                scores[key] *= 1 + SPEAKER_LIFT
    found: dict[int, list[float]] = {id: [] for id in long}
    for key, score in scores.items():
        found[key >> PLACE_BITS].append(score)
    return {
        part.start + id: (1 - sum(_BEST)) * matches.own[part.start + id]
        + sum(_BEST) * titled[id]
        + sum(share * score for share, score in zip(_BEST, heapq.nlargest(len(_BEST), own), strict=False))
        for id, own in found.items()
    }


def _held(text: Corpus, part: Part, term: Term, among: str, total: int, holding: float) -> Scores:
    """The term's BM25+ score in each passage that holds it."""
    scores: Scores = {}
    spelled = "spells(body, :literal)" if term.literal else "1"
    for phrase, worth in phrases_of(term):
        named = {"phrase": any_of([phrase]), "literal": term.literal}
        [(holders,)] = _select(part, f"count(*) {_HOLDERS}", **named)
        if not holders:
            continue
        rows = _select(part, f"rowid, {_RANK}, {spelled} {_HOLDERS} AND {among}", **named)
        shares = text.saturations(part, "passages", {key: rank for key, rank, _ in rows}, holders, total)
        for key, _, is_exact in rows:
            weight = term.weight * (worth if is_exact else VARIANT)
            score = weight * (holding + (1 - holding) * shares[key])
            scores[key] = max(scores.get(key, 0.0), score)
    return scores


def _named(part: Part, term: Term, ids: Collection[int]) -> list[int]:
    if not term.forms:
        return []
    holders = f"rowid FROM words WHERE words MATCH :phrase AND +rowid IN ({','.join(map(str, ids))})"
    return [id for (id,) in _select(part, holders, phrase=f"{{title names}}: ({any_of(term.forms)})")]


def _select(part: Part, query: str, **named: object) -> list[Any]:
    stop_if_abandoned()
    return part.text.db.execute(f"SELECT {query}", named).fetchall()
