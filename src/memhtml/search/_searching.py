"""One search of one snapshot. It blocks."""

from __future__ import annotations

import math
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from memhtml.head import HeadView
from memhtml.search._failures import EmbedderUnavailable
from memhtml.search._hits import hits_of, record_at
from memhtml.search._query import terms_of
from memhtml.search._ranking import relevance, reorder
from memhtml.search._scope import Scope
from memhtml.search._text import Snapshot
from memhtml.search.results import COVERAGE_FLOOR, Arm, NearDuplicate, SearchAnswer

if TYPE_CHECKING:
    from memhtml.search._matrix import Matrix, Vectors

_NEAR_SIMILARITY = 0.9
_MAX_NEAR_DUPLICATES = 3
_RUN_EMBED = "Run `memhtml index embed`."
_ACTIVE = Scope("1", (), live_only=True)


class Meaning(NamedTuple):
    """What the vector arm needs."""

    matrix: Matrix
    query: Vectors
    floor: float


class Searcher:
    """Remembers the last scope, which most searches share."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._last: tuple[object, bytearray] = (None, bytearray())

    def search(
        self, head: HeadView, text: Snapshot, query: str, scope: Scope, limit: int, meaning: Meaning | str
    ) -> SearchAnswer:
        """``meaning`` may be the reason why there are no vectors."""
        terms, in_scope = terms_of(query), self._mask(text, scope)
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
        relevant = relevance(text, terms, in_scope, None if "vector" in dropped else cosines, floor, limit)
        ranked, has_salience = reorder(self._root, text, relevant, limit)
        if not has_salience:
            dropped["salience"] = "no reads are on record"
        scope_empty = 1 not in in_scope
        hidden = f"SELECT path FROM docs WHERE {scope.condition} ORDER BY path"
        archived = text.db.execute(hidden, scope.values).fetchall() if scope_empty and scope.live_only else []
        arms: tuple[Arm, ...] = ("fts", "vector", "recency", "salience")
        return SearchAnswer(
            hits=hits_of(head, text, ranked, terms),
            head_sha=text.sha,
            arms=tuple(arm for arm in arms if arm not in dropped),
            dropped=dropped,
            vector_coverage=coverage,
            scope_empty=scope_empty,
            archived_matches=len(archived),
            archived=tuple(record_at(head, path) for (path,) in archived[:limit]),
        )

    def near_duplicates(
        self, path: str, meaning: Meaning, text: Snapshot
    ) -> tuple[NearDuplicate, ...] | EmbedderUnavailable:
        """The active records nearest to the one at ``path``, whose vector is the query of ``meaning``."""
        cosines = meaning.matrix.cosines(text, meaning.query, self._mask(text, _ACTIVE))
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

    def _mask(self, text: Snapshot, scope: Scope) -> bytearray:
        """1 at the id of each record in scope."""
        key, mask = self._last
        if key != (text.state, scope):
            mask = bytearray(text.span)
            for (id,) in text.db.execute(f"SELECT id FROM docs WHERE {scope.sql}", scope.values):
                mask[id] = 1
            self._last = (text.state, scope), mask
        return mask
