"""Fuse the arms. Text and vector say what is relevant; recency and salience only reorder it."""

from __future__ import annotations

import heapq
import math
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from memhtml._core.counters.usage import Usage, usage_of
from memhtml._core.format.text import is_datetime
from memhtml._core.os.clock import instant
from memhtml.search._results import Arm
from memhtml.search._text.bm25 import Matches, rarity
from memhtml.search._text.context import Scores, in_context, previous_of
from memhtml.search._text.corpus import Corpus
from memhtml.search._text.gathering import by_passages, has_long_records, passage_leaders
from memhtml.search._text.index import seconds
from memhtml.search._text.periods import Period, periods_of
from memhtml.search._text.query import Term, fold, stop_words_of, terms_of, words_of

if TYPE_CHECKING:
    from memhtml.search._vectors.matrix import Cosines

_POOL = 50
_MAX_POOL_TIES = 500
# It is under 0.5, so that no record without the query's words beats the best one with them.
_VECTOR_WEIGHT = 0.4
# How far a record's cosine moves towards a higher one of the record before it, to which it may be the reply.
_VECTOR_LENT = 0.4
# What a record gains, as a fraction of its score, from a neighbour that is ahead of it by the whole top score.
# It is under 1, so that no record passes the neighbour that lifted it.
_NEIGHBOUR_LIFT = 0.6
# A period that the query names counts as this many terms, each held by the records of that time.
_PERIOD_TERMS = 2
# The most that each of these adds to a record's relevance, as a fraction of it.
_NAME_LIFT, _SUBJECT_LIFT = 0.4, 0.1
_RECENCY_LIFT, _SALIENCE_LIFT = 0.04, 0.08
_HALF_RECENT_SECONDS = 30 * 86_400
# A text score is convincing at this share of the query's weight, or at that of so many of the rarest possible words.
_CONVINCING_SHARE, _CONVINCING_WORDS = 0.3, 2


class Relevance(NamedTuple):
    """What each arm gives a record. It is ``weak`` if that is little, however it compares with other records."""

    shares: dict[Arm, float]
    weak: bool
    neighbours: Collection[int] = ()


class Ranked(NamedTuple):
    """A hit, before its record is read. Its ``id`` holds only in the corpus that was ranked.

    ``part`` is the place of its store among those that were searched.
    """

    id: int
    moment: int
    path: str
    shares: dict[Arm, float]
    weak: bool
    part: int = 0
    neighbours: Collection[int] = ()

    @property
    def score(self) -> float:
        return round(sum(self.shares.values()), 6)

    def order(self) -> tuple[float, int, str, int]:
        return -self.score, -self.moment, self.path, self.part


class Nearness(NamedTuple):
    """The query's cosines to the records of each part of a corpus."""

    text: Corpus
    by_part: Sequence[Cosines]

    def best(self, count: int) -> Scores:
        """At least the ``count`` nearest records in scope, with every record that ties with the last."""
        each = zip(self.text.parts, self.by_part, strict=True)
        return {part.start + id: cosine for part, own in each for id, cosine in own.best(count).items()}

    def of(self, ids: Collection[int]) -> Scores:
        """The cosines of those of these records that have a vector."""
        each = zip(self.text.parts, self.by_part, strict=True)
        return {part.start + id: cosine for part, own in each for id, cosine in own.of(part.own(ids)).items()}


def relevance(
    text: Corpus,
    query: str,
    terms: Sequence[Term],
    in_scope: bytearray,
    cosines: Nearness | None,
    floor: float,
    limit: int,
) -> tuple[dict[int, Relevance], list[Term]]:
    """Score the best records of either arm with both arms. Each arm's scores are divided by its highest.

    Also returns the terms, with the variants that were found for them.
    """
    size = max(_POOL, 2 * min(limit, text.size))
    nearest = {} if cosines is None else cosines.best(size)
    seeds = _best(text, nearest, size)
    periods, undated = periods_of(query)
    scores, by_words, matches = _by_text(text, periods, terms, in_scope, size, seeds)
    if not scores and max(nearest.values(), default=-math.inf) < floor:
        return {}, []
    ids = seeds | scores.keys()
    near = {} if cosines is None else _by_vector(text, cosines, ids)
    top = max(scores.values(), default=1.0)
    # If even the nearest record is under the floor, the cosines are noise and must not be scaled up.
    top_cosine = max(floor, 1e-6, *near.values())
    lifts = _name_lifts(text, query, ids)
    top_lift = max(lifts.values(), default=1.0)
    # One mention in a record of average length earns this share of a term's weight.
    usual = matches.holding + (1 - matches.holding) * 0.45
    # Being from the right time does not make a record an answer, unless the time is all that was asked.
    asked = {term.forms for term in terms_of(undated)} if periods else {term.forms for term in terms}
    weight = sum(weight for term, weight in matches.weights.items() if term.forms in asked)
    convincing = usual * min(_CONVINCING_SHARE * weight, _CONVINCING_WORDS * rarity(text, 0))
    fused = {}
    for id in ids:
        score, lift = scores.get(id, 0.0), lifts.get(id, 1.0) / top_lift
        by_text, strength = (
            score / top,
            by_words.get(id, 0.0) / convincing if convincing else float(score > 0),
        )
        shares: dict[Arm, float] = {"fts": lift * by_text}
        if cosines is not None:
            by_vector = max(near[id], 0.0) / top_cosine if id in near else by_text
            shares = {
                "fts": lift * (1 - _VECTOR_WEIGHT) * by_text,
                "vector": lift * _VECTOR_WEIGHT * by_vector,
            }
            if id in near:
                # A speaker's name is left out of the query's vector, so a low cosine says less of a named record.
                least = 0.0 if lifts.get(id, 1.0) == 1 + _NAME_LIFT else -math.inf
                strength += max(_conviction(near[id], floor), least)
        if any(shares.values()):
            fused[id] = Relevance(shares, weak=strength < 1)
    if cosines is not None:
        around = matches.neighbours.of(fused)
        lifted = beside_better({id: found.shares for id, found in fused.items()}, around)
        fused = {id: Relevance(lifted[id], found.weak, around[id]) for id, found in fused.items()}
    return fused, matches.terms


def beside_better(
    shares: Mapping[int, dict[Arm, float]], neighbours: Mapping[int, Collection[int]]
) -> dict[int, dict[Arm, float]]:
    """The shares, raised for each record that has a better neighbour, since a subject lasts for several turns."""
    lifted, totals = dict(shares), {id: sum(own.values()) for id, own in shares.items()}
    top = max(totals.values(), default=0.0)
    for id, around in neighbours.items():
        if around and (lead := max(totals.get(other, 0.0) for other in around) - totals[id]) > 0:
            factor = 1 + _NEIGHBOUR_LIFT * lead / top
            lifted[id] = {arm: share * factor for arm, share in shares[id].items()}
    return lifted


def _conviction(cosine: float, floor: float) -> float:
    """What a cosine adds to a record's strength: less than nothing under the floor, and 1 a third of the way up."""
    return (cosine - floor) / max((1 - floor) / 3, 1e-6)


def _by_text(
    text: Corpus,
    periods: Sequence[Period],
    terms: Sequence[Term],
    in_scope: bytearray,
    size: int,
    also: set[int],
) -> tuple[Scores, Scores, Matches]:
    """The text scores, in context, of the best records and of those ``also`` named: with their time, and without."""
    during, mask = [], None
    if periods:
        dated = text.ids_where(" OR ".join(period.sql for period in periods))
        during, mask = [id for id in dated if in_scope[id]], bytearray(text.span)
        for id in during:
            mask[id] = 1
    # One term cannot be scattered, so passages would say no more than the whole does.
    gathers = len(terms) > 1 and has_long_records(text)
    if gathers:
        also = also | passage_leaders(text, terms, in_scope, size)
    matches = Matches(text, terms, in_scope, size, also, mask if during else None)
    own = matches.own
    seeds = also | _best(text, own, size) | _best(text, {id: own[id] for id in during if id in own}, size)
    scores = by_words = in_context(matches.neighbours, own, matches.by_term, seeds)
    if gathers:
        scores.update(by_passages(text, matches, scores))
    if mask and during:
        # A lone year may be any number, so only a month or a day makes a hit of a record without the words.
        if len(scores) < size and not all(period.is_year for period in periods):
            scores = dict.fromkeys(text.newest(during, "valid_from", size), 0.0) | scores
        bonus = _PERIOD_TERMS * rarity(text, len(during))
        scores = {id: score + bonus * mask[id] for id, score in scores.items()}
    return scores, by_words, matches


def _by_vector(text: Corpus, cosines: Nearness, ids: Collection[int]) -> Scores:
    previous = previous_of(text, ids)
    near, before = cosines.of(ids), cosines.of(previous.values())
    for id, other in previous.items():
        if id in near and other in before:
            near[id] += _VECTOR_LENT * max(before[other] - near[id], 0.0)
    return near


def _name_lifts(text: Corpus, query: str, ids: Collection[int]) -> Scores:
    """A factor for each record whose speaker, entity or subject the query names. Part of a name earns part."""
    stop_words = stop_words_of(query)
    typed = [word for word in words_of(query) if fold(word) not in stop_words]
    words, capitalised = set(map(fold, typed)), {fold(word) for word in typed if word[0].isupper()}
    openings = text.rows("opening", ids)
    lifts = {id: 1 + _SUBJECT_LIFT for id, opening in openings if opening in capitalised}
    names = [(id, opening) for id, opening in openings if opening.endswith(":")]
    for part, own in text.spread(ids):
        # The unary plus keeps SQLite from going through every entity of the store.
        entities = (
            f"SELECT id, term FROM terms WHERE id IN ({','.join(map(str, own))}) AND +kind = 'folded entity'"
        )
        names += [
            (part.start + id, fold(entity).partition(":")[2]) for id, entity in part.text.db.execute(entities)
        ]
    every_name = " ".join([name for _, name in names])
    named = [word for word in words if word in every_name]
    for id, name in names if named else ():
        if any(map(name.__contains__, named)) and (found := words & (parts := set(words_of(name)))):
            lifts[id] = max(lifts.get(id, 1.0), 1 + _NAME_LIFT * len(found) / len(parts))
    return lifts


def _best(text: Corpus, scores: Scores, count: int) -> set[int]:
    """The ``count`` best ids and those tied with the last. Ids change on a rebuild, so they never break a tie."""
    if len(scores) <= count:
        return set(scores)
    least = heapq.nlargest(count, scores.values())[-1]
    best = {id for id, score in scores.items() if score >= least}
    if len(best) > count + _MAX_POOL_TIES:
        tied = {id for id in best if scores[id] == least}
        return best - tied | set(text.newest(tied, "moment", count + _MAX_POOL_TIES))
    return best


def reorder(
    text: Corpus, relevant: Mapping[int, Relevance], limit: int, *, confined: bool
) -> tuple[list[Ranked], bool]:
    """Add recency and salience, and return the best ``limit`` records and whether salience took part.

    It always does for a ``confined`` caller, who must not learn whether records outside have been read.
    """
    totals = {id: sum(found.shares.values()) for id, found in relevant.items()}
    last = min(heapq.nlargest(limit, totals.values()), default=0.0)
    contenders = [id for id, total in totals.items() if total * (1 + _RECENCY_LIFT + _SALIENCE_LIFT) >= last]
    rows, usages = [], []
    for place, part in enumerate(text.parts):
        own = part.text.rows(
            f"id + {part.start}, path, hash, moment, archived, {place}", part.own(contenders)
        )
        usages.append(usage_of(part.root, [(path, content_hash) for _, path, content_hash, *_ in own]))
        rows += own
    has_salience = confined or any(usage is not None for usage in usages)
    # Age counts from the store's last change, so that one commit gives the same answer on any day.
    latest = max(part.last_change() for part in text.parts)
    now, scale = seconds(instant()), 1 / (1 + _RECENCY_LIFT + _SALIENCE_LIFT)
    ranked = []
    for id, path, _, moment, archived, place in rows:
        shares = {arm: share * scale for arm, share in relevant[id].shares.items()}
        # Archiving sets the update time, which would make a record look as recent as its own correction.
        recency = 0 if archived else 1 / (1 + max(latest - moment, 0) / _HALF_RECENT_SECONDS)
        shares["recency"] = totals[id] * scale * _RECENCY_LIFT * recency
        if has_salience:
            usage = usages[place] or {}
            shares["salience"] = totals[id] * scale * _SALIENCE_LIFT * _salience(usage.get(path), now)
        ranked.append(Ranked(id, moment, path, shares, relevant[id].weak, place, relevant[id].neighbours))
    ranked.sort(key=Ranked.order)
    return ranked[:limit], has_salience


def _salience(usage: Usage | None, now: int) -> float:
    """A score from 0 to 1 for how much a record is read. Good ratings double its reads, and bad ones cancel them."""
    if usage is None:
        return 0.0
    use = math.log1p(usage.access_count)
    if (when := usage.last_accessed_at) and is_datetime(when):
        use += math.exp(-0.01 * (max(now - seconds(when), 0) // 3600))
    use *= 1 + usage.outcome_score
    return use / (use + 2)
