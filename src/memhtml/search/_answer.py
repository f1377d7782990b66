"""Answer one query from a snapshot of each store's text index: rank, then build the hits. All of it blocks."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import attrs

from memhtml._core.format.model import Record
from memhtml._core.format.paths import href_to_path, workspace_of
from memhtml._core.head.conditions import ACTIVE, NEVER, Condition, Conditions, operands_of, sql_of, unexpired
from memhtml._core.head.filter import live_at
from memhtml._core.head.view import map_over
from memhtml._values import cached_property
from memhtml.head import HeadView
from memhtml.search._failures import EmbedderUnavailable
from memhtml.search._ranking import Nearness, Ranked, relevance, reorder
from memhtml.search._results import COVERAGE_FLOOR, Arm, Hit, NearDuplicate, Passage, SearchAnswer
from memhtml.search._text.corpus import Corpus, Part, Table
from memhtml.search._text.index import PLACE_BITS, Snapshot, record_at
from memhtml.search._text.masks import Mask, size_of
from memhtml.search._text.query import Term, terms_of
from memhtml.search._text.snippets import UNITS, Excerpt, excerpt_of

if TYPE_CHECKING:
    from memhtml._core.head.confinement import Confinement
    from memhtml.search._text.lengths import Lengths
    from memhtml.search._vectors.matrix import Cosines, Matrix
    from memhtml.search._vectors.table import Vectors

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

    ``nearness`` has the cosines of the passages of the long ones, by part and path.
    """

    ranked: list[Ranked]
    terms: Sequence[Term]
    dropped: dict[Arm, str]
    coverage: float
    nearness: Mapping[tuple[int, str], Sequence[float]]
    arms: tuple[Arm, ...] = ("fts", "vector", "recency", "salience")

    def excerpt(self, hit: Ranked, record: Record, units: int = UNITS) -> Excerpt:
        """The passages of a record that best match the query."""
        return excerpt_of(record.text, self.terms, self.nearness.get((hit.part, hit.path), ()), units)


class Searcher:
    """What one index keeps between searches: above all the ids in the last few scopes, since filters seldom change."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._mask_of = functools.lru_cache(_KEPT_SCOPES)(Mask)
        self._threads: tuple[object, dict[str, Any]] = None, {}

    def in_scope(self, scope: Conditions, text: Snapshot) -> bytearray:
        return self._mask_of(tuple(_steady(condition, text) for condition in scope)).at(text)

    @cached_property
    def _lengths(self) -> Mapping[Table, Lengths]:
        from memhtml.search._text.lengths import Lengths  # late, since a whole store that is alone needs none

        return {"words": Lengths("words"), "passages": Lengths("passages", PLACE_BITS)}

    def counted(self, inside: Confinement | None, text: Snapshot) -> bytearray | None:
        """The mask of the records that a confined caller has, archived or not, or ``None`` for any other caller.

        Searching without one is quicker, but the difference would tell that the store has no other record.
        """
        if not inside:
            return None
        mask = self.in_scope((inside.condition,), text)
        return mask if inside.is_secret or size_of(mask) < text.size else None

    def part(self, store: Searched, text: Snapshot, start: int, *, alone: bool) -> Part:
        counted = self.counted(store.inside, text)
        lengths = {} if alone and counted is None else self._lengths
        return Part(self._root, store.head, text, start, counted, lengths)

    def threads_at(self, stores: Sequence[Searched], texts: Sequence[Snapshot]) -> dict[str, Any]:
        states = [(text.state, store.inside) for store, text in zip(stores, texts, strict=True)]
        kept = self._threads
        if kept[0] != states:
            kept = self._threads = states, {}
        return kept[1]

    def near_duplicates(
        self, path: str, scope: Conditions, inside: Confinement | None, meaning: Meaning, text: Snapshot
    ) -> tuple[NearDuplicate, ...] | EmbedderUnavailable:
        """The records in scope nearest to the one at ``path``, whose vector is the query of ``meaning``."""
        counted = self.counted(inside, text)
        cosines = meaning.matrix.cosines(
            text, meaning.query, self.in_scope(scope, text), counted, either=True
        )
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


class Searched(NamedTuple):
    """One store of a search. ``scope`` is already narrowed to ``inside``, and ``name`` is set if there are others."""

    searcher: Searcher
    head: HeadView
    scope: Conditions
    inside: Confinement | None
    name: str | None

    def shown(self, record: Record) -> Record:
        """The record with its store's name, and without the edges that lead out of the workspaces."""
        record = self.inside.shown(record) if self.inside else record
        return record if self.name is None else attrs.evolve(record, store=self.name)


def corpus_of(stores: Sequence[Searched], texts: Sequence[Snapshot]) -> Corpus:
    starts = itertools.accumulate((text.span for text in texts), initial=0)
    parts = [
        store.searcher.part(store, text, start, alone=len(stores) == 1)
        for store, text, start in zip(stores, texts, starts, strict=False)
    ]
    return Corpus(parts, stores[0].searcher.threads_at(stores, texts))


def rank(
    query: str, limit: int, stores: Sequence[Searched], meanings: Sequence[Meaning] | str, corpus: Corpus
) -> Ranking:
    """Rank the records in scope. If there are no vectors, ``meanings`` is a string that gives the reason."""
    terms, texts = terms_of(query), [part.text for part in corpus.parts]
    masks = [store.searcher.in_scope(store.scope, text) for store, text in zip(stores, texts, strict=True)]
    dropped: dict[Arm, str] = {} if terms else {"fts": "the query is blank"}
    cosines, floor, coverage = [], math.inf, 0.0
    if isinstance(meanings, str):
        dropped["vector"] = meanings
    else:
        each = zip(meanings, corpus.parts, masks, strict=True)
        cosines = [
            meaning.matrix.cosines(part.text, meaning.query, mask, part.counted)
            for meaning, part, mask in each
        ]
        floor, coverage = meanings[0].floor, _coverage(cosines, corpus)
        if coverage < COVERAGE_FLOOR:
            dropped["vector"] = f"only {int(coverage * 100)}% of the records have one. {_RUN_EMBED}"
        elif not any(term.forms for term in terms):
            dropped["vector"] = "the query has no words"
    near = None if "vector" in dropped else Nearness(corpus, cosines)
    in_scope = masks[0] if len(masks) == 1 else bytearray().join(masks)
    relevant, terms = relevance(corpus, query, terms, in_scope, near, floor, limit)
    ranked, has_salience = reorder(corpus, relevant, limit * len(stores), confined=corpus.is_confined)
    if len(stores) > 1:
        ranked = _each_fact_once(stores, corpus, ranked)[:limit]
    if not has_salience:
        dropped["salience"] = "no reads are on record"
    nearness = {}
    for hit in ranked if near else ():
        if passages := cosines[hit.part].of_passages(hit.id - corpus.parts[hit.part].start):
            nearness[hit.part, hit.path] = passages
    return Ranking(ranked, terms, dropped, coverage, nearness)


def _coverage(cosines: Sequence[Cosines], corpus: Corpus) -> float:
    if len(cosines) == 1:
        return cosines[0].coverage
    lacking = sum((1 - own.coverage) * part.size for own, part in zip(cosines, corpus.parts, strict=True))
    return 1 - lacking / max(corpus.size, 1)


def _each_fact_once(stores: Sequence[Searched], corpus: Corpus, ranked: Sequence[Ranked]) -> list[Ranked]:
    """The ranking with one copy of each fact that several stores have, at the place of the best."""
    from memhtml._core.head.copies import stays_own  # late, since one store needs none

    said = {id: key for id, *key in corpus.rows("passage, archived", (hit.id for hit in ranked))}
    kept: list[Ranked] = []
    places: dict[tuple[object, ...], list[int]] = {}
    for hit in ranked:
        alike = places.setdefault(tuple(said[hit.id]), [])
        at = next((at for at in alike if _are_copies(kept[at], hit)), None)
        if at is None:
            alike.append(len(kept))
            kept.append(hit)
        else:
            earlier, later = sorted((kept[at], hit), key=lambda copy: copy.part)
            shown = earlier if stays_own(record_at(stores[earlier.part].head, earlier.path)) else later
            kept[at] = kept[at]._replace(id=shown.id, path=shown.path, part=shown.part)
    return kept


def _are_copies(one: Ranked, other: Ranked) -> bool:
    """Whether two records with the same text are one fact. Those of two workspaces are not."""
    return one.part != other.part and len({workspace_of(one.path), workspace_of(other.path)} - {None}) < 2


def answer(
    limit: int, stores: Sequence[Searched], ranking: Ranking, texts: Sequence[Snapshot]
) -> SearchAnswer:
    """Read the best ``limit`` records of a ranking."""
    ranked, _, dropped, coverage, _, arms = ranking
    masks = [store.searcher.in_scope(store.scope, text) for store, text in zip(stores, texts, strict=True)]
    is_active = ACTIVE in stores[0].scope
    if not is_active:
        ranked = list(_successors_first(stores, texts, masks, ranked))
    scope_empty = not any(1 in mask for mask in masks)
    archived = [
        (store, path)
        for store, text in zip(stores, texts, strict=True)
        for path in (_archived_matches(text, store.scope) if scope_empty and is_active else ())
    ]
    hits: dict[int, Hit] = {}
    for part, (store, text) in enumerate(zip(stores, texts, strict=True)):
        own = {place: hit for place, hit in enumerate(ranked[:limit]) if hit.part == part}
        hits.update(zip(own, _hits(store, text, list(own.values()), ranking), strict=True))
    return SearchAnswer(
        hits=tuple(hits[place] for place in sorted(hits)),
        head_sha=texts[0].sha,
        arms=tuple(arm for arm in arms if arm not in dropped),
        dropped=dropped,
        vector_coverage=coverage,
        scope_empty=scope_empty,
        archived_matches=len(archived),
        archived=tuple(store.shown(record_at(store.head, path)) for store, path in archived[:limit]),
        head_shas={store.name: text.sha for store, text in zip(stores, texts, strict=True) if store.name},
    )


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
    stores: Sequence[Searched],
    texts: Sequence[Snapshot],
    masks: Sequence[bytearray],
    ranked: Sequence[Ranked],
) -> Iterator[Ranked]:
    """Put before each record those in scope that superseded it, latest first. They take its score."""
    placed: set[tuple[int, str]] = set()
    for hit in ranked:
        store, text, in_scope = stores[hit.part], texts[hit.part], masks[hit.part]
        line, waiting = [], [hit.path]
        while waiting:
            if (hit.part, path := waiting.pop()) not in placed:
                placed.add((hit.part, path))
                line.append(path)
                waiting += _successors(store, text, path)
        for path in reversed(line):
            row = text.db.execute("SELECT id FROM docs WHERE path = ?", (path,)).fetchone()
            if row and in_scope[row[0]]:
                yield hit._replace(path=path)


def _successors(store: Searched, text: Snapshot, path: str) -> list[str]:
    """The records that superseded this one. For a confined caller, a chain ends where it leaves the workspaces."""
    is_shown = store.inside.holds if store.inside else None
    # A successor's own link is the surer, because `superseded-by` is not rewritten when the successor moves.
    linked = (
        "SELECT path FROM terms JOIN docs USING (id) WHERE kind = 'supersedes' AND term = ? ORDER BY path"
    )
    if paths := list(filter(is_shown, (newer for (newer,) in text.db.execute(linked, (path,))))):
        return paths
    record = store.head.get(path)
    named = [href_to_path(record.superseded_by)] if record and record.superseded_by else []
    return list(filter(is_shown, named))


def _hits(store: Searched, text: Snapshot, ranked: Sequence[Ranked], ranking: Ranking) -> tuple[Hit, ...]:
    head, inside, now = store.head, store.inside, live_at(store.scope)
    records = map_over(head, lambda found: record_at(head, found.path), ranked)
    return tuple(
        Hit(
            record=store.shown(record),
            score=found.score,
            shares={arm: round(share, 6) for arm, share in found.shares.items()},
            snippet=excerpt.text,
            passages=tuple(
                Passage(first_line=first, last_line=last, headings=headings)
                for first, last, headings in excerpt.parts
            ),
            terms=ranking.terms,
            weak=found.weak,
            contradicted_by=tuple(
                filter(inside.holds if inside else None, _contradicted_by(text, record, now))
            ),
        )
        for found, record, excerpt in zip(ranked, records, map(ranking.excerpt, ranked, records), strict=True)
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
