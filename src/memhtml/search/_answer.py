"""Answer one query from one snapshot of the text index: rank, then build hits and snippets. All of it blocks."""

from __future__ import annotations

import itertools
import math
import re
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from memhtml._core.format.text import utf16_key, utf16_len
from memhtml._core.head.view import map_over
from memhtml._core.os.threads import stop_if_abandoned
from memhtml.head import HeadView
from memhtml.record import Record, href_to_path
from memhtml.search._failures import EmbedderUnavailable
from memhtml.search._query import Term, any_of, prepare, spells, terms_of
from memhtml.search._ranking import Ranked, relevance, reorder
from memhtml.search._scope import Scope
from memhtml.search._text_index import TOKENIZER, Snapshot, record_at
from memhtml.search.results import COVERAGE_FLOOR, Arm, Hit, NearDuplicate, SearchAnswer

if TYPE_CHECKING:
    from memhtml.search._matrix import Matrix, Vectors

_NEAR_SIMILARITY = 0.9
_MAX_NEAR_DUPLICATES = 3
_RUN_EMBED = "Run `memhtml index embed`."
_ACTIVE = Scope("1", (), live_only=True)


class Meaning(NamedTuple):
    """The inputs of the vector arm: the records' vectors, the query's vector and the embedder's floor."""

    matrix: Matrix
    query: Vectors
    floor: float


class Searcher:
    """Runs searches. It caches the ids in the last scope, because most searches use the same filters."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._last: tuple[object, bytearray] = (None, bytearray())

    def search(
        self, head: HeadView, query: str, scope: Scope, limit: int, meaning: Meaning | str, text: Snapshot
    ) -> SearchAnswer:
        """Rank the records in scope. If there are no vectors, ``meaning`` is a string that gives the reason."""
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
            hits=_hits(head, text, ranked, terms),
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
        """One byte for each id of the index: 1 if the record is in scope, and 0 otherwise."""
        key, mask = self._last
        if key != (text.state, scope):
            mask = bytearray(text.span)
            for (id,) in text.db.execute(f"SELECT id FROM docs WHERE {scope.sql}", scope.values):
                mask[id] = 1
            self._last = (text.state, scope), mask
        return mask


def _hits(head: HeadView, text: Snapshot, ranked: Sequence[Ranked], terms: Sequence[Term]) -> tuple[Hit, ...]:
    records = map_over(head, lambda found: record_at(head, found.path), ranked)
    return tuple(
        Hit(
            record=record,
            score=found.score,
            shares={arm: round(share, 6) for arm, share in found.shares.items()},
            snippet=snippet,
            contradicted_by=_contradicted_by(text, record),
        )
        for found, record, snippet in zip(ranked, records, _snippets(records, terms), strict=True)
    )


def _contradicted_by(text: Snapshot, record: Record) -> tuple[str, ...]:
    inbound = "SELECT path FROM labels JOIN docs USING (id) WHERE kind = 'contradicts' AND value = ? AND NOT archived"
    rivals = text.db.execute(inbound, (record.path,)).fetchall()
    for edge in record.links:
        if edge.rel == "contradicts":
            rivals += text.db.execute(
                "SELECT path FROM docs WHERE path = ? AND NOT archived", (href_to_path(edge.href),)
            )
    return tuple(sorted({path for (path,) in rivals} - {record.path}))


_UNITS = 700
# A piece is about 120 characters, extended to the end of a word if that is near.
_PIECE = re.compile(r".{1,120}\S{0,40}\s?", re.DOTALL)
_MOST_TERMS = 32


def _snippets(records: Sequence[Record], terms: Sequence[Term]) -> list[str]:
    """A snippet for each record: the whole article if it is short, or else the part around its first match."""
    bodies = [record.body_text for record in records]
    if all(utf16_len(body) <= _UNITS for body in bodies):
        return bodies
    # Matches are found with the index's tokenizer, in a scratch table. FTS5's highlight() takes quadratic time.
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute(f'CREATE VIRTUAL TABLE pieces USING fts5(text, content = "", tokenize = "{TOKENIZER}")')
        return [
            body if utf16_len(body) <= _UNITS else _cut(_from_first_match(db, body, terms[:_MOST_TERMS]))
            for body in bodies
        ]


def _from_first_match(db: sqlite3.Connection, body: str, terms: Sequence[Term]) -> str:
    stop_if_abandoned()
    pieces = _PIECE.findall(body)
    # Pieces are searched in overlapping pairs, so that no phrase is cut, and a match has some text before it.
    pairs = list(map("".join, itertools.pairwise(map(prepare, pieces))))
    first = _first_holder(db, pairs, terms)
    if utf16_len("".join(pieces[: first + 2])) < _UNITS:
        return body
    return "…" + "".join(pieces[first:])


def _first_holder(db: sqlite3.Connection, texts: Sequence[str], terms: Sequence[Term]) -> int:
    """The index of the first text with an exact spelling, else with a term, else with a part of one, else 0."""
    literals = [term.literal for term in terms if term.literal]
    for place, text in enumerate(texts if literals else ()):
        if any(literal in text and spells(text, literal) for literal in literals):
            return place
    db.execute("INSERT INTO pieces (pieces) VALUES ('delete-all')")
    db.executemany("INSERT INTO pieces (rowid, text) VALUES (?, ?)", enumerate(texts))
    query = "SELECT rowid FROM pieces WHERE pieces MATCH ? ORDER BY rowid LIMIT 1"
    for phrases in ([term.forms for term in terms], [term.parts for term in terms]):
        if any(phrases) and (row := db.execute(query, (any_of(itertools.chain(*phrases)),)).fetchone()):
            return int(row[0])
    return 0


def _cut(text: str) -> str:
    if utf16_len(text) <= _UNITS:
        return text
    return utf16_key(text[:_UNITS])[: 2 * (_UNITS - 1)].decode("utf-16-be", "ignore") + "…"
