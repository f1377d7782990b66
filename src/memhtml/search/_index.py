"""`SearchIndex`, which keeps the caches at the commit of a ref and runs searches on them."""

from __future__ import annotations

import copy
import sqlite3
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeAlias, TypeVar, final

import attrs
from returns.io import IOFailure, IOResult, IOSuccess

from memhtml._core.git.objects import resolve_commit
from memhtml._core.git.process import GitFx, attempt
from memhtml._core.head.cache import load_commit, no_commit
from memhtml._core.head.conditions import ACTIVE, Condition, Conditions, unexpired
from memhtml._core.head.confinement import Confinement, refuse_all_but
from memhtml._core.head.filter import Filter, amended, checked_limit, conditions_of
from memhtml._core.lineage.ids import record_named
from memhtml._core.os.arguments import (
    flag,
    instance_of,
    number,
    optional_callable,
    string,
    strings,
    whole_number,
)
from memhtml._core.os.clock import instant
from memhtml._core.os.files import failing_as, storage_failure
from memhtml._core.os.kept import Kept
from memhtml._core.os.threads import in_abandonable_thread, in_thread
from memhtml.effect import Do, Raise
from memhtml.effect.causes import fails_by_cause
from memhtml.effect.events import observed, observed_methods
from memhtml.failures import InvalidQuery, StorageFailure, TaggedFailure
from memhtml.head import HeadCacheError, HeadFailure, HeadView
from memhtml.record import Record, is_usable_path, normalize_path
from memhtml.search._answer import Meaning, Ranking, Searched, Searcher, answer, corpus_of, rank
from memhtml.search._failures import EmbedderUnavailable, EmbedFailure, SearchFailure
from memhtml.search._models.choice import Models, first_on
from memhtml.search._models.minilm import ModelName
from memhtml.search._models.reranker import POOL, Reranker, readings_of, reranked
from memhtml.search._results import IndexStatus, NearDuplicate, SearchAnswer
from memhtml.search._text.building import BothCaches, IdleConnection, IndexUnusable, TextIndex
from memhtml.search._text.index import (
    Snapshot,
    embedded_texts,
)
from memhtml.search._text.query import MAX_QUERY_LENGTH, scrub
from memhtml.search._vectors.cache import VectorFile, forget_vectors
from memhtml.search._vectors.embedding import NEWEST, Embedder, backlog, fill, vectors_of

if TYPE_CHECKING:
    from memhtml._core.head.cache import Progress
    from memhtml.search._vectors.matrix import Matrix

T = TypeVar("T")

_CATCH_UP_SECONDS = 2.0
_NOT_A_TASK = Condition("type", "NOT IN", ("task",))


class _Request(NamedTuple):
    """What one call works with: the records at the ref, and each model or the reason why there is none."""

    head: HeadView
    embedder: Embedder | EmbedderUnavailable
    reranker: Reranker | EmbedderUnavailable | None
    progress: Progress | None


@final
@observed_methods("index.")
class SearchIndex:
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
        self._root, self._ref = Path(root).absolute(), string("ref", ref)
        self._models = Models(self._root, embedder, reranker)
        self._searcher = Searcher(self._root)
        self._head, self._idle = Kept[HeadView](), Kept[IdleConnection]()
        self._matrix: Kept[Matrix] = Kept()
        self._inside: Confinement | None = None
        self._pool: Mapping[str | None, SearchIndex] = {}

    def __repr__(self) -> str:
        return f"SearchIndex({self._root!r}, ref={self._ref!r})"

    @property
    def root(self) -> Path:
        """The store's directory, absolute."""
        return self._root

    def confined_to(self, workspaces: str | Iterable[str]) -> SearchIndex:
        """The index of `Store.confined_to`, which has only `search` and `near_duplicates`. The models are shared."""
        index = copy.copy(self)
        index._inside = Confinement.of(workspaces, self._inside)
        index._pool = {name: member.confined_to(index._inside.names) for name, member in self._pool.items()}
        refuse_all_but(index, ("search", "near_duplicates", "confined_to"))
        return index

    @staticmethod
    def pooled(indexes: Mapping[str, SearchIndex]) -> SearchIndex:
        """The index of a `StoreGroup`, whose `search` ranks the records of all these as if they were one store's.

        Each hit's ``store`` is its name here. The first embedder and reranker that are on serve for all. Its other
        methods are those of the first index.
        """
        index = copy.copy(next(iter(indexes.values())))
        index._pool = dict(indexes.items())
        return index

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

            async def search(requests: _Requests) -> SearchAnswer:
                stores = [
                    Searched(index._searcher, request.head, index._narrowed(scope), index._inside, name)
                    for name, (index, request) in zip(pool, requests, strict=True)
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

            return IOSuccess(await _at_tips(fx, list(pool.values()), search, progress))
        return IOFailure(fx.failure)

    async def near_duplicates(
        self, paths: str | Iterable[str], *, progress: Progress | None = None
    ) -> IOResult[Mapping[str, tuple[NearDuplicate, ...]], EmbedFailure]:
        """For the record at each path, up to three other live records that say nearly the same, nearest first.

        A near duplicate has a cosine similarity of 0.9 or more. A path that holds no record is left out of the
        result. Fails with `EmbedderUnavailable` if vectors are off, the model fails, or under 95% of the records
        have a vector.
        """
        wanted = strings("paths", paths)
        with Do[EmbedFailure]() as fx:

            async def compare(request: _Request) -> dict[str, tuple[NearDuplicate, ...]]:
                near, scope = {}, self._narrowed((ACTIVE, unexpired(instant())))
                visible = self._inside.view(request.head) if self._inside else request.head
                for path in wanted:
                    if record := record_named(visible, normalize_path(path)):
                        meaning = await self._meaning(fx, request, embedded_texts(record))
                        nearest = partial(self._searcher.near_duplicates, record.path, scope, meaning)
                        found = await self._read(request, nearest)
                        near[path] = fx.fail(found) if isinstance(found, EmbedderUnavailable) else found
                return near

            return IOSuccess(await self._at_tip(fx, compare, progress))
        return IOFailure(fx.failure)

    async def status(self, *, progress: Progress | None = None) -> IOResult[IndexStatus, HeadFailure]:
        """Bring the text index up to the ref, and count what it holds. Nothing is embedded."""
        with Do[HeadFailure]() as fx:
            status, _ = await self._at_tip(fx, self._survey, progress)
            return IOSuccess(status)
        return IOFailure(fx.failure)

    async def rebuild(self, *, progress: Progress | None = None) -> IOResult[IndexStatus, HeadFailure]:
        """Build the head cache and the text index afresh from git. Vectors are kept."""
        with Do[HeadFailure]() as fx:
            status, _ = await self._at_tip(fx, self._survey, progress, rebuild=True)
            return IOSuccess(status)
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

            async def embed(request: _Request) -> IndexStatus:
                embedder, size = await self._models.turn_on_vectors(fx, model)
                if rerank is not None:
                    await self._models.turn_reranker(fx, on=flag("rerank", rerank))
                reranker = await in_thread(self._models.reranker)
                before, total = await self._survey(
                    request._replace(embedder=embedder, reranker=reranker), size
                )
                file = VectorFile(self._root, str(before.model))
                done, start = 0, NEWEST if total else None

                def report(more: int) -> None:
                    if progress:
                        progress(done + more, total)

                while start:
                    _, missing, start = await self._read(request, partial(backlog, file, size, start))
                    await fill(fx, embedder, file, request.head, missing, report)
                    done += len(missing)
                if progress and done:
                    progress(done, done)
                return attrs.evolve(
                    before, embedded=before.records, newly_embedded=before.records - before.embedded
                )

            return IOSuccess(await self._at_tip(fx, embed, progress))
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

    async def forget(self, records: Iterable[Record]) -> IOResult[None, StorageFailure]:
        """Erase these records' vectors from the files of every model, as a purge does. All others stay."""
        records = [instance_of("each record", record, Record) for record in records]
        try:
            await in_thread(forget_vectors, self._root, records)
        except OSError as error:
            return IOFailure(storage_failure("search.vectors", error))
        return IOSuccess(None)

    async def _at_tip(
        self,
        fx: Raise[HeadFailure],
        work: Callable[[_Request], Awaitable[T]],
        progress: Progress | None,
        *,
        rebuild: bool = False,
    ) -> T:
        return await _at_tips(fx, [self], lambda requests: work(requests[0][1]), progress, rebuild=rebuild)

    async def _meaning(
        self,
        fx: Raise[EmbedderUnavailable | StorageFailure],
        request: _Request,
        query: Sequence[str],
        like: Meaning | None = None,
    ) -> Meaning:
        """Embed the passages of the query, and as many of those that lack a vector as two seconds allow.

        ``like`` is another store's for the same query, whose vector is used again.
        """
        head, embedder, *_ = request
        if isinstance(embedder, EmbedderUnavailable):
            fx.fail(embedder)
        vectors = like.query[None] if like else await vectors_of(fx, embedder, query, is_query=True)
        from memhtml.search._vectors.matrix import Matrix, centre_of

        vector = centre_of(vectors) if len(vectors) > 1 else vectors[0]
        matrix, model = self._matrix.value, embedder.name
        if matrix is None or matrix.kind != (model, len(vector)):
            matrix = Matrix(VectorFile(self._root, model), model, len(vector))
        if self._matrix.keep(matrix).complete_at != head.sha:
            missing = await self._read(request, matrix.missing)
            await fill(fx, embedder, matrix.file, head, missing, None, _CATCH_UP_SECONDS)
        return Meaning(matrix, vector, number("embedder.floor", embedder.floor))

    async def _survey(self, request: _Request, size: int | None = None) -> tuple[IndexStatus, int]:
        """The index's status, and about how many texts lack a vector of ``size`` bytes."""
        head, embedder, reranker, _ = request

        def survey(text: Snapshot) -> IndexStatus:
            skipped = {path: why for path, why in head.skipped_files().items() if is_usable_path(path)}
            reranks = not isinstance(reranker, EmbedderUnavailable | None)
            return IndexStatus(head_sha=text.sha, records=text.size, skipped=skipped, reranks=reranks)

        status = await self._read(request, survey)
        if isinstance(embedder, EmbedderUnavailable):
            return attrs.evolve(status, why_no_model=_explained(embedder)), 0
        file, embedded, texts = VectorFile(self._root, embedder.name), status.records, 0
        start: tuple[float, int] | None = NEWEST
        while start:
            lacking, missing, start = await self._read(request, partial(backlog, file, size, start))
            embedded, texts = embedded - lacking, texts + len(missing)
        return attrs.evolve(status, model=embedder.name, embedded=embedded), texts

    async def _read(self, request: _Request, work: Callable[[Snapshot], T]) -> T:
        return await in_abandonable_thread(self._text(request).read, work)

    def _text(self, request: _Request) -> TextIndex:
        idle = self._idle.keep(self._idle.value or IdleConnection())
        return TextIndex(self._root, request.head, idle, request.progress)


_Requests: TypeAlias = Sequence[tuple[SearchIndex, _Request]]


async def _at_tips(
    fx: Raise[HeadFailure],
    indexes: Sequence[SearchIndex],
    work: Callable[[_Requests], Awaitable[T]],
    progress: Progress | None,
    *,
    rebuild: bool = False,
) -> T:
    """Run ``work`` on the commit of each index's ref. If a cache is damaged, rebuild them all and run it again."""
    optional_callable("progress", progress)
    heads = [index._head.value for index in indexes]
    tips, (embedder, reranker) = await in_thread(
        lambda: (
            [
                attempt("rev-parse", _tip_of, index._root, index._ref, head.sha if head else None)
                for index, head in zip(indexes, heads, strict=True)
            ],
            first_on([index._models for index in indexes]),
        )
    )
    try:
        requests = []
        for index, head, sha in zip(indexes, heads, map(fx.bind, tips), strict=True):
            if rebuild:
                both = BothCaches(fx, index._root, sha, index._idle.keep(IdleConnection()), progress)
                with failing_as(fx, "search.index"):
                    head = await in_abandonable_thread(both.rebuild)
            elif head is None or sha != head.sha:
                head = await fx(load_commit(index._root, sha, progress))
            requests.append((index, _Request(index._head.keep(head), embedder, reranker, progress)))
        return await work(requests)
    except (HeadCacheError, IndexUnusable) as error:
        if rebuild:
            fx.fail(storage_failure("search.index", error, "Delete .memhtml/cache and check the disk."))
        return await _at_tips(fx, indexes, work, progress, rebuild=True)


async def _read_all(requests: _Requests, work: Callable[[Sequence[Snapshot]], T]) -> T:
    """Run ``work`` in a thread, with a snapshot of each text index."""
    indexes = [index._text(request) for index, request in requests]

    def read(*texts: Snapshot) -> T:
        if len(texts) == len(indexes):
            return work(texts)
        return indexes[len(texts)].read(lambda text: read(*texts, text))

    return await in_abandonable_thread(read)


async def _meanings_or_reason(
    requests: _Requests, stores: Sequence[Searched], query: str
) -> Sequence[Meaning] | str:
    if not isinstance(requests[0][1].embedder, EmbedderUnavailable):
        query = await _without_speakers(requests, stores, query)
    with Do[EmbedderUnavailable | StorageFailure]() as fx:
        meanings: list[Meaning] = []
        for index, request in requests:
            meanings.append(await index._meaning(fx, request, [query], next(iter(meanings), None)))
        return meanings
    return _explained(fx.failure)


async def _without_speakers(requests: _Requests, stores: Sequence[Searched], query: str) -> str:
    from memhtml.search._text.speakers import names_in, speakers_among, without  # late: only vectors need it

    def unnamed(texts: Sequence[Snapshot]) -> str:
        each = zip(stores, texts, strict=True)
        scopes = [(text, store.searcher.in_scope(store.scope, text)) for store, text in each]
        return without(query, speakers_among(names, scopes))

    return await _read_all(requests, unnamed) if (names := names_in(query)) else query


async def _answer(
    requests: _Requests,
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
        return await _read_all(requests, lambda texts: answered(ranking_of(corpus_of(stores, texts)), texts))

    def first_stage(texts: Sequence[Snapshot]) -> tuple[Ranking, list[list[str]]]:
        ranking = ranking_of(corpus := corpus_of(stores, texts))
        return ranking, readings_of([store.head for store in stores], corpus, ranking)

    ranking, readings = await _read_all(requests, first_stage)
    with Do[EmbedderUnavailable]() as fx:
        if isinstance(reranker, EmbedderUnavailable):
            fx.fail(reranker)
        ranked = await reranked(fx, reranker, query, ranking.ranked, readings)
        blended = ranking._replace(ranked=ranked, arms=(*ranking.arms, "reranker"))
        return await _read_all(requests, partial(answered, blended))
    ranking.dropped["reranker"] = _explained(fx.failure)
    return await _read_all(requests, partial(answered, ranking))


def _scope_of(fx: Raise[InvalidQuery], where: Filter) -> Conditions:
    conditions = conditions_of(fx, where)
    return conditions if where.memory_types or where.task_status else (*conditions, _NOT_A_TASK)


def _explained(failure: TaggedFailure) -> str:
    return ". ".join((str(failure).removesuffix("."), *failure.suggestions))


def _tip_of(fx: GitFx, root: Path, ref: str, last: str | None) -> str:
    """The commit that ``ref`` names. git, which is slow to start, is not run if the loose ref holds ``last``."""
    if last and (ref == "HEAD" or ref.startswith("refs/")):
        with suppress(OSError, ValueError):
            named = (root / ".git" / ref).read_text().strip()
            if named.startswith("ref: refs/"):
                named = (root / ".git" / named.removeprefix("ref: ")).read_text().strip()
            if named == last:
                return last
    return resolve_commit(fx, root, ref) or fx.fail(no_commit(ref))
