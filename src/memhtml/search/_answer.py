"""Answer one query from one snapshot of the text index: rank, then build the hits. All of it blocks."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from memhtml._core.head.conditions import ACTIVE, NEVER, Condition, Conditions, operands_of, sql_of, unexpired
from memhtml._core.head.filter import live_at
from memhtml._core.head.view import map_over
from memhtml.head import HeadView
from memhtml.record import Record, href_to_path
from memhtml.search._failures import EmbedderUnavailable
from memhtml.search._ranking import Ranked, relevance, reorder
from memhtml.search._results import COVERAGE_FLOOR, Arm, Hit, NearDuplicate, Passage, SearchAnswer
from memhtml.search._text.index import Snapshot, record_at
from memhtml.search._text.masks import Mask
from memhtml.search._text.query import Term, terms_of
from memhtml.search._text.snippets import UNITS, Excerpt, excerpt_of

if TYPE_CHECKING:
    from memhtml.search._vectors.matrix import Matrix, Vectors

_NEAR_SIMILARITY = 0.9
_MAX_NEAR_DUPLICATES = 3
_KEPT_SCOPES = 8
_RUN_EMBED = "Run `memhtml index embed`."


class Meaning(NamedTuple):
    """The inputs of the vector arm: the records' vectors, the query's vector and the embedder's floor."""

    matrix: Matrix
    query: Vectors
    floor: float


class Ranking(NamedTuple):
    """The best records in order, with the terms that found them and the state of each arm.

    ``nearness`` has the cosines of the passages of the long ones, by path.
    """

    ranked: list[Ranked]
    terms: Sequence[Term]
    dropped: dict[Arm, str]
    coverage: float
    nearness: Mapping[str, Sequence[float]]
    arms: tuple[Arm, ...] = ("fts", "vector", "recency", "salience")

    def excerpt(self, record: Record, units: int = UNITS) -> Excerpt:
        """The passages of a record that best match the query."""
        return excerpt_of(record.text, self.terms, self.nearness.get(record.path, ()), units)


class Searcher:
    """Runs searches. It keeps the ids in the last few scopes, because most searches use the same filters."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._mask_of = functools.lru_cache(_KEPT_SCOPES)(Mask)

    def _in_scope(self, scope: Conditions, text: Snapshot) -> bytearray:
        return self._mask_of(tuple(_steady(condition, text) for condition in scope)).at(text)

    def rank(
        self,
        query: str,
        scope: Conditions,
        corpus: Conditions,
        limit: int,
        meaning: Meaning | str,
        text: Snapshot,
    ) -> Ranking:
        """Rank the records in scope. If there are no vectors, ``meaning`` is a string that gives the reason.

        A word's rarity is measured among the records for which ``corpus`` holds.
        """
        if corpus:
            text = text.among(self._in_scope(corpus, text))
        terms, in_scope = terms_of(query), self._in_scope(scope, text)
        dropped: dict[Arm, str] = {} if terms else {"fts": "the query is blank"}
        cosines, floor, coverage = None, math.inf, 0.0
        if isinstance(meaning, str):
            dropped["vector"] = meaning
        else:
            cosines, floor = meaning.matrix.cosines(text, meaning.query, in_scope), meaning.floor
            coverage = cosines.coverage
            if coverage < COVERAGE_FLOOR:
                dropped["vector"] = f"only {int(coverage * 100)}% of the records have one. {_RUN_EMBED}"
            elif not any(term.forms for term in terms):
                dropped["vector"] = "the query has no words"
        relevant, terms = relevance(
            text, query, terms, in_scope, None if "vector" in dropped else cosines, floor, limit
        )
        ranked, has_salience = reorder(self._root, text, relevant, limit)
        if not has_salience:
            dropped["salience"] = "no reads are on record"
        passages = {} if cosines is None or "vector" in dropped else cosines.passages
        nearness = {hit.path: passages[hit.id].round(4).tolist() for hit in ranked if hit.id in passages}
        return Ranking(ranked, terms, dropped, coverage, nearness)

    def answer(
        self, head: HeadView, scope: Conditions, limit: int, ranking: Ranking, text: Snapshot
    ) -> SearchAnswer:
        """Read the best ``limit`` records of a ranking."""
        ranked, _, dropped, coverage, _, arms = ranking
        in_scope = self._in_scope(scope, text)
        if ACTIVE not in scope:
            ranked = list(_successors_first(head, text, in_scope, ranked))
        scope_empty = 1 not in in_scope
        archived = _archived_matches(text, scope) if scope_empty and ACTIVE in scope else []
        return SearchAnswer(
            hits=_hits(head, text, ranked[:limit], ranking, live_at(scope)),
            head_sha=text.sha,
            arms=tuple(arm for arm in arms if arm not in dropped),
            dropped=dropped,
            vector_coverage=coverage,
            scope_empty=scope_empty,
            archived_matches=len(archived),
            archived=tuple(record_at(head, path) for path in archived[:limit]),
        )

    def near_duplicates(
        self, path: str, scope: Conditions, meaning: Meaning, text: Snapshot
    ) -> tuple[NearDuplicate, ...] | EmbedderUnavailable:
        """The records in scope nearest to the one at ``path``, whose vector is the query of ``meaning``."""
        cosines = meaning.matrix.cosines(text, meaning.query, self._in_scope(scope, text), either=True)
        if cosines.coverage < COVERAGE_FLOOR:
            reason = f"only {int(cosines.coverage * 100)}% of the records have a vector"
            return EmbedderUnavailable(reason=reason, advice=_RUN_EMBED)
        nearest = cosines.best(_MAX_NEAR_DUPLICATES + 1)
        found = [
            NearDuplicate(path=other, similarity=round(nearest[id], 4))
            for id, other in text.rows("id, path", nearest)
            if other != path and nearest[id] >= _NEAR_SIMILARITY
        ]
        found.sort(key=lambda near: (-near.similarity, near.path))
        return tuple(found[:_MAX_NEAR_DUPLICATES])


def _steady(condition: Condition, text: Snapshot) -> Condition:
    """The same condition, with the last expiry in place of the present. So a scope's mask outlasts the second."""
    if condition.key != "expires":
        return condition
    last = f"SELECT max(expires) FROM docs WHERE expires < '{NEVER}' AND expires <= ?"
    return unexpired(text.db.execute(last, condition.operands).fetchone()[0] or "")


def _archived_matches(text: Snapshot, scope: Conditions) -> list[str]:
    """The paths of the records that an empty scope would hold if it took archived ones too."""
    wider = tuple(condition for condition in scope if condition != ACTIVE)
    rows = text.db.execute(f"SELECT path FROM docs WHERE {sql_of(wider)} ORDER BY path", operands_of(wider))
    return [path for (path,) in rows]


def _successors_first(
    head: HeadView, text: Snapshot, in_scope: bytearray, ranked: Sequence[Ranked]
) -> Iterator[Ranked]:
    """Put before each record those in scope that superseded it, latest first. They take its score."""
    placed: set[str] = set()
    for hit in ranked:
        line, waiting = [], [hit.path]
        while waiting:
            if (path := waiting.pop()) not in placed:
                placed.add(path)
                line.append(path)
                waiting += _successors(head, text, path)
        for path in reversed(line):
            row = text.db.execute("SELECT id FROM docs WHERE path = ?", (path,)).fetchone()
            if row and in_scope[row[0]]:
                yield hit._replace(path=path)


def _successors(head: HeadView, text: Snapshot, path: str) -> list[str]:
    # A successor's own link is the surer, because `superseded-by` is not rewritten when the successor moves.
    linked = (
        "SELECT path FROM terms JOIN docs USING (id) WHERE kind = 'supersedes' AND term = ? ORDER BY path"
    )
    if paths := [newer for (newer,) in text.db.execute(linked, (path,))]:
        return paths
    record = head.get(path)
    return [href_to_path(record.superseded_by)] if record and record.superseded_by else []


def _hits(
    head: HeadView, text: Snapshot, ranked: Sequence[Ranked], ranking: Ranking, now: str
) -> tuple[Hit, ...]:
    records = map_over(head, lambda found: record_at(head, found.path), ranked)
    return tuple(
        Hit(
            record=record,
            score=found.score,
            shares={arm: round(share, 6) for arm, share in found.shares.items()},
            snippet=excerpt.text,
            passages=tuple(
                Passage(first_line=first, last_line=last, headings=headings)
                for first, last, headings in excerpt.parts
            ),
            terms=ranking.terms,
            weak=found.weak,
            contradicted_by=_contradicted_by(text, record, now),
        )
        for found, record, excerpt in zip(ranked, records, map(ranking.excerpt, records), strict=True)
    )


def _contradicted_by(text: Snapshot, record: Record, now: str) -> tuple[str, ...]:
    live = "NOT archived AND expires > ?"
    inbound = (
        f"SELECT path FROM terms JOIN docs USING (id) WHERE kind = 'contradicts' AND term = ? AND {live}"
    )
    rivals = text.db.execute(inbound, (record.path, now)).fetchall()
    for edge in record.links:
        if edge.rel == "contradicts":
            rivals += text.db.execute(
                f"SELECT path FROM docs WHERE path = ? AND {live}", (href_to_path(edge.href), now)
            )
    return tuple(sorted({path for (path,) in rivals} - {record.path}))
