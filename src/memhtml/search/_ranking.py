"""Fuse the arms. Text and vector say what is relevant; recency and salience only reorder it."""

from __future__ import annotations

import heapq
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from memhtml._core.format.text import is_datetime
from memhtml._core.os.clock import instant
from memhtml.search._bm25 import Matches, Scores, in_context
from memhtml.search._query import Term
from memhtml.search._text_index import Snapshot, seconds
from memhtml.search.results import Arm

if TYPE_CHECKING:
    from memhtml.access.usage import Usage
    from memhtml.search._matrix import Cosines

_POOL = 50
_MAX_POOL_TIES = 500
# It is under 0.5, so that no record without the query's words beats the best one with them.
_VECTOR_WEIGHT = 0.45
# The most that each of these adds to a record's relevance, as a fraction of it.
_RECENCY_LIFT, _SALIENCE_LIFT = 0.04, 0.08
_HALF_RECENT_SECONDS = 30 * 86_400


class Ranked(NamedTuple):
    """A hit, before its record is read."""

    score: float
    moment: int
    path: str
    shares: dict[Arm, float]


def relevance(
    text: Snapshot,
    terms: Sequence[Term],
    in_scope: bytearray,
    cosines: Cosines | None,
    floor: float,
    limit: int,
) -> dict[int, dict[Arm, float]]:
    """Score the best records of either arm with both arms. Each arm's scores are divided by its highest."""
    size = max(_POOL, 2 * min(limit, text.size))
    nearest = {} if cosines is None else cosines.best(size)
    seeds = _best(text, nearest, size)
    matches = Matches(text, terms, in_scope, size, also=seeds)
    if not matches.own and max(nearest.values(), default=-math.inf) < floor:
        return {}
    seeds |= _best(text, matches.own, size)
    scores = in_context(matches.neighbours, matches.own, matches.by_term, seeds)
    top = max(scores.values(), default=1.0)
    if cosines is None:
        return {id: {"fts": score / top} for id, score in scores.items()}
    near = cosines.of(seeds | scores.keys())
    # If even the nearest record is under the floor, the cosines are noise and must not be scaled up.
    top_cosine = max(floor, 1e-6, *near.values())
    fused: dict[int, dict[Arm, float]] = {}
    for id in seeds | scores.keys():
        by_text = scores.get(id, 0.0) / top
        by_vector = max(near[id], 0.0) / top_cosine if id in near else by_text
        if by_text or by_vector:
            fused[id] = {"fts": (1 - _VECTOR_WEIGHT) * by_text, "vector": _VECTOR_WEIGHT * by_vector}
    return fused


def _best(text: Snapshot, scores: Scores, count: int) -> set[int]:
    """The ``count`` best ids and those tied with the last. Ids change on a rebuild, so they never break a tie."""
    if len(scores) <= count:
        return set(scores)
    least = heapq.nlargest(count, scores.values())[-1]
    best = {id for id, score in scores.items() if score >= least}
    if len(best) > count + _MAX_POOL_TIES:
        tied = {id for id in best if scores[id] == least}
        newest = text.rows("id", tied, f"ORDER BY moment DESC, path LIMIT {count + _MAX_POOL_TIES}")
        return best - tied | {id for (id,) in newest}
    return best


def reorder(
    root: Path, text: Snapshot, relevant: Mapping[int, dict[Arm, float]], limit: int
) -> tuple[list[Ranked], bool]:
    """Add recency and salience, and return the best ``limit`` records and whether salience took part."""
    from memhtml.access.usage import usage_of

    totals = {id: sum(shares.values()) for id, shares in relevant.items()}
    last = min(heapq.nlargest(limit, totals.values()), default=0.0)
    contenders = [id for id, total in totals.items() if total * (1 + _RECENCY_LIFT + _SALIENCE_LIFT) >= last]
    rows: Sequence[tuple[int, str, str, int, int]] = text.rows("id, path, hash, moment, archived", contenders)
    usage = usage_of(root, [(path, content_hash) for _, path, content_hash, _, _ in rows])
    # Age counts from the store's last change, so that one commit gives the same answer on any day.
    [latest] = text.db.execute("SELECT max(updated) FROM docs").fetchone()
    now, scale = seconds(instant()), 1 / (1 + _RECENCY_LIFT + _SALIENCE_LIFT)
    ranked = []
    for id, path, _, moment, archived in rows:
        shares = {arm: share * scale for arm, share in relevant[id].items()}
        # Archiving sets the update time, which would make a record look as recent as its own correction.
        recency = 0 if archived else 1 / (1 + max(latest - moment, 0) / _HALF_RECENT_SECONDS)
        shares["recency"] = totals[id] * scale * _RECENCY_LIFT * recency
        if usage is not None:
            shares["salience"] = totals[id] * scale * _SALIENCE_LIFT * _salience(usage.get(path), now)
        score = round(sum(shares.values()), 6)
        ranked.append(Ranked(score, moment, path, shares))
    ranked.sort(key=lambda hit: (-hit.score, -hit.moment, hit.path))
    return ranked[:limit], usage is not None


def _salience(usage: Usage | None, now: int) -> float:
    """A score from 0 to 1 for how much a record is read. Good ratings double its reads, and bad ones cancel them."""
    if usage is None:
        return 0.0
    use = math.log1p(usage.access_count)
    if (when := usage.last_accessed_at) and is_datetime(when):
        use += math.exp(-0.01 * (max(now - seconds(when), 0) // 3600))
    use *= 1 + usage.outcome_score
    return use / (use + 2)
