"""`SearchIndex`, which keeps the caches at the commit of a ref and runs searches on them."""

from __future__ import annotations

import copy
import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, final

import attrs
from returns.io import IOFailure, IOResult, IOSuccess

from memhtml._core.format.paths import normalize_path
from memhtml._core.head.conditions import ACTIVE, NOT_A_TASK, Conditions, unexpired
from memhtml._core.head.filter import Filter, amended, checked_limit, conditions_of
from memhtml._core.os.arguments import (
    flag,
    instance_of,
    string,
    strings,
    whole_number,
)
from memhtml._core.os.clock import instant
from memhtml._core.os.files import storage_failure
from memhtml._core.os.threads import in_abandonable_thread, in_thread
from memhtml.effect import Do, Raise
from memhtml.effect.causes import fails_by_cause
from memhtml.effect.events import observed, observed_methods
from memhtml.failures import InvalidQuery, StorageFailure
from memhtml.head import HeadFailure, HeadView
from memhtml.search._answer import Meaning, Ranking, Searched, answer, corpus_of, rank
from memhtml.search._caches import Caches, Requests, at_tips, explained, read_all
from memhtml.search._failures import EmbedderUnavailable, EmbedFailure, SearchFailure
from memhtml.search._models.minilm import ModelName
from memhtml.search._models.reranker import POOL, Reranker, readings_of, reranked
from memhtml.search._results import IndexStatus, NearDuplicate, SearchAnswer
from memhtml.search._text.index import (
    Snapshot,
    embedded_texts,
)
from memhtml.search._text.query import MAX_QUERY_LENGTH, scrub
from memhtml.search._vectors.embedding import Embedder

if TYPE_CHECKING:
    from memhtml._core.head.cache import Progress


@final
@observed_methods("index.")
class SearchIndex(Caches):
    """Searches the records committed on ``ref``. Keep one for many searches: it holds the model and the vectors.

    Its files, under ``.memhtml/cache``, follow the ref and repair themselves. No method waits for a writer.
    Without an ``embedder``, vectors come from `MiniLM` once `embed` has been run on this store. Without a
    ``reranker``, `CrossEncoder` reranks once ``embed(rerank=True)`` has been run.

    During long work a method calls ``progress(done, total)``, perhaps from a worker thread, and starts again from
    zero for each stage.
    """

    def __init__(
        self,
        root: Path,
        *,
        ref: str = "HEAD",
        embedder: Embedder | None = None,
        reranker: Reranker | None = None,
    ) -> None:
        super().__init__(root, ref, embedder, reranker)
        self._pool: Mapping[str | None, SearchIndex] = {}

    def __repr__(self) -> str:
        return f"SearchIndex({self._root!r}, ref={self._ref!r})"

    @property
    def root(self) -> Path:
        """The store's directory, absolute."""
        return self._root

    def confined_to(self, workspaces: str | Iterable[str]) -> SearchIndex:
        """The index of `Store.confined_to`, which has only `search` and `near_duplicates`. The models are shared."""
        from memhtml._core.head.confinement import (  # late, since it imports the editors
            Confinement,
            refuse_all_but,
        )

        index = copy.copy(self)
        index._inside = Confinement.of(workspaces, self._inside)
        index._pool = {name: member.confined_to(index._inside.names) for name, member in self._pool.items()}
        refuse_all_but(index, ("search", "near_duplicates", "confined_to"))
        return index

    @staticmethod
    def pooled(indexes: Mapping[str, SearchIndex]) -> SearchIndex:
        """The index of a `StoreGroup`, whose `search` ranks the records of all these as if they were one store's.

        Each hit's ``store`` is its name here. The first embedder and reranker that are on serve for all. `status`,
        `rebuild` and `embed` cover them all too, and `embed` turns the models on in the first.
        """
        index = copy.copy(next(iter(indexes.values())))
        index._pool = dict(indexes.items())
        return index

    @property
    def _members(self) -> Sequence[SearchIndex]:
        return [*self._pool.values()] or [self]

    def _narrowed(self, scope: Conditions) -> Conditions:
        return (*scope, self._inside.condition) if self._inside else scope

    @observed("search")
    @fails_by_cause
    async def search(
        self,
        query: str,
        where: Filter | None = None,
        *,
        limit: int = 10,
        memory_types: Iterable[str] = (),
        workspace: str | None = None,
        include_unfiled: bool = False,
        tags: Iterable[str] = (),
        entity: str | None = None,
        facets: Mapping[str, str | Iterable[str]] | None = None,
        include_archived: bool = False,
        include_expired: bool = False,
        as_of: str | datetime | None = None,
        rerank: bool = True,
        progress: Progress | None = None,
    ) -> IOResult[SearchAnswer, SearchFailure]:
        """The records that best match ``query``. Double quotes make a phrase, and nothing else is syntax.

        ``where`` says which records are searched. A criterion of `Filter` that is given as a keyword replaces the one
        in ``where``. Tasks are left out unless ``memory_types`` or ``task_status`` asks for them.

        With vectors on, up to two seconds go to embedding new records. A model that fails does not fail the
        search: its arm is dropped, and the answer says why. An argument of the wrong type raises ``TypeError``.
        ``rerank=False`` skips the reranker, if one is on.
        """
        query, limit = string("query", query), whole_number("limit", limit)
        rerank = flag("rerank", rerank)
        keywords = Filter(
            memory_types=memory_types,
            workspace=workspace,
            include_unfiled=include_unfiled,
            tags=tags,
            entity=entity,
            facets=facets,
            include_archived=include_archived,
            include_expired=include_expired,
            as_of=as_of,
        )
        where = amended(where, keywords)
        with Do[SearchFailure]() as fx:
            if len(query) > MAX_QUERY_LENGTH:
                reason = f"the query has {len(query):,} characters, and the limit is {MAX_QUERY_LENGTH:,}"
                fx.fail(InvalidQuery(reason=reason))
            scope, limit, query = _scope_of(fx, where), checked_limit(fx, limit), scrub(query)
            pool = self._pool or {None: self}

            async def search(requests: Requests) -> SearchAnswer:
                stores = [
                    Searched(index._searcher, request.head, index._narrowed(scope), index._inside, name)
                    for (name, index), (_, request) in zip(pool.items(), requests, strict=True)
                ]
                while True:
                    was_complete = all(
                        (matrix := index._matrix.value) and matrix.complete_at == request.head.sha
                        for index, request in requests
                    )
                    meanings = await _meanings_or_reason(requests, stores, query)
                    found = await _answer(requests, stores, query, limit, meanings, rerank=rerank)
                    # If vectors are missing that the last search had, the caches were deleted: embed them again.
                    if not (was_complete and not isinstance(meanings, str) and found.vector_coverage < 1):
                        return found

            return IOSuccess(await at_tips(fx, self._members, search, progress))
        return IOFailure(fx.failure)

    async def near_duplicates(
        self, paths: str | Iterable[str], *, progress: Progress | None = None
    ) -> IOResult[Mapping[str, tuple[NearDuplicate, ...]], EmbedFailure]:
        """For the record at each path, up to three other live records that say nearly the same, nearest first.

        A near duplicate has a cosine similarity of 0.9 or more. A path that holds no record is left out of the
        result. Fails with `EmbedderUnavailable` if vectors are off, the model fails, or under 95% of the records
        have a vector.
        """
        from memhtml._core.lineage.ids import record_named  # late, since no search needs it

        wanted = strings("paths", paths)
        with Do[EmbedFailure]() as fx:

            async def compare(requests: Requests) -> dict[str, tuple[NearDuplicate, ...]]:
                [(_, request)] = requests
                near, scope = {}, self._narrowed((ACTIVE, unexpired(instant())))
                visible = self._inside.view(request.head) if self._inside else request.head
                for path in wanted:
                    if record := record_named(visible, normalize_path(path)):
                        meaning = await self._meaning(fx, request, embedded_texts(record))
                        nearest = partial(
                            self._searcher.near_duplicates, record.path, scope, self._inside, meaning
                        )
                        found = await self._read(request, nearest)
                        near[path] = fx.fail(found) if isinstance(found, EmbedderUnavailable) else found
                return near

            return IOSuccess(await at_tips(fx, [self], compare, progress))
        return IOFailure(fx.failure)

    async def status(self, *, progress: Progress | None = None) -> IOResult[IndexStatus, HeadFailure]:
        """Bring the text index up to the ref, and count what it holds. Nothing is embedded."""
        with Do[HeadFailure]() as fx:
            return IOSuccess(await at_tips(fx, self._members, _status_of, progress))
        return IOFailure(fx.failure)

    async def rebuild(self, *, progress: Progress | None = None) -> IOResult[IndexStatus, HeadFailure]:
        """Build the head cache and the text index afresh from git. Vectors are kept."""
        with Do[HeadFailure]() as fx:
            return IOSuccess(await at_tips(fx, self._members, _status_of, progress, rebuild=True))
        return IOFailure(fx.failure)

    async def embed(
        self, *, model: ModelName | None = None, rerank: bool | None = None, progress: Progress | None = None
    ) -> IOResult[IndexStatus, EmbedFailure]:
        """Give every record a vector. If it is interrupted, the next call carries on.

        `MiniLM` is downloaded first if need be, and then serves every search of this store that is given no
        embedder, the command line's too. ``model`` says which one, and ``rerank`` turns `CrossEncoder` on or off in the
        same way. Left out, each stays as it was: at first, English and no reranker.
        """
        with Do[EmbedFailure]() as fx:

            async def embed(requests: Requests) -> IndexStatus:
                embedder, size = await self._models.turn_on_vectors(fx, model)
                if rerank is not None:
                    await self._models.turn_reranker(fx, on=flag("rerank", rerank))
                reranker = await in_thread(self._models.reranker)
                each = [
                    await index._embed_all(
                        fx, request._replace(embedder=embedder, reranker=reranker), embedder, size
                    )
                    for index, request in requests
                ]
                return _summed(each)

            return IOSuccess(await at_tips(fx, self._members, embed, progress))
        return IOFailure(fx.failure)

    async def verify(self, head: HeadView) -> IOResult[bool, StorageFailure]:
        """Whether the text index holds just what one built afresh from ``head`` would. If not, `rebuild` it.

        It takes as long as a first build.
        """
        from memhtml.search._text.audit import audit_text  # late, since no search needs it

        instance_of("head", head, HeadView)
        try:
            return IOSuccess(await in_abandonable_thread(audit_text, self._root, head))
        except (OSError, sqlite3.Error) as error:
            return IOFailure(storage_failure("search.index", error))


async def _status_of(requests: Requests) -> IndexStatus:
    return _summed([(await index._survey(request))[0] for index, request in requests])


def _summed(each: Sequence[IndexStatus]) -> IndexStatus:
    """The first status, with the counts of all."""
    return attrs.evolve(
        each[0],
        records=sum(status.records for status in each),
        embedded=sum(status.embedded for status in each),
        newly_embedded=sum(status.newly_embedded for status in each),
    )


async def _meanings_or_reason(
    requests: Requests, stores: Sequence[Searched], query: str
) -> Sequence[Meaning] | str:
    if not isinstance(requests[0][1].embedder, EmbedderUnavailable):
        query = await _without_speakers(requests, stores, query)
    with Do[EmbedderUnavailable | StorageFailure]() as fx:
        meanings: list[Meaning] = []
        for index, request in requests:
            meanings.append(await index._meaning(fx, request, [query], next(iter(meanings), None)))
        return meanings
    return explained(fx.failure)


async def _without_speakers(requests: Requests, stores: Sequence[Searched], query: str) -> str:
    from memhtml.search._text.speakers import names_in, speakers_among, without  # late: only vectors need it

    def unnamed(texts: Sequence[Snapshot]) -> str:
        each = zip(stores, texts, strict=True)
        scopes = [(text, store.searcher.in_scope(store.scope, text)) for store, text in each]
        return without(query, speakers_among(names, scopes))

    return await read_all(requests, unnamed) if (names := names_in(query)) else query


async def _answer(
    requests: Requests,
    stores: Sequence[Searched],
    query: str,
    limit: int,
    meanings: Sequence[Meaning] | str,
    *,
    rerank: bool,
) -> SearchAnswer:
    reranker = requests[0][1].reranker if rerank else None
    ranking_of = partial(rank, query, max(limit, POOL) if reranker else limit, stores, meanings)
    answered = partial(answer, limit, stores)
    if reranker is None:
        return await read_all(requests, lambda texts: answered(ranking_of(corpus_of(stores, texts)), texts))

    def first_stage(texts: Sequence[Snapshot]) -> tuple[Ranking, list[list[str]]]:
        ranking = ranking_of(corpus := corpus_of(stores, texts))
        return ranking, readings_of([store.head for store in stores], corpus, ranking)

    ranking, readings = await read_all(requests, first_stage)
    with Do[EmbedderUnavailable]() as fx:
        if isinstance(reranker, EmbedderUnavailable):
            fx.fail(reranker)
        ranked = await reranked(fx, reranker, query, ranking.ranked, readings)
        blended = ranking._replace(ranked=ranked, arms=(*ranking.arms, "reranker"))
        return await read_all(requests, partial(answered, blended))
    ranking.dropped["reranker"] = explained(fx.failure)
    return await read_all(requests, partial(answered, ranking))


def _scope_of(fx: Raise[InvalidQuery], where: Filter) -> Conditions:
    conditions = conditions_of(fx, where)
    return conditions if where.memory_types or where.task_status else (*conditions, NOT_A_TASK)
