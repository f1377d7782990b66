"""What a `SearchIndex` keeps of one store, and how the caches of one or several follow their refs."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeAlias, TypeVar

import attrs

from memhtml._core.format.paths import is_usable_path
from memhtml._core.git.objects import resolve_commit
from memhtml._core.git.process import GitFx, attempt
from memhtml._core.head.cache import load_commit, no_commit
from memhtml._core.os.arguments import (
    number,
    optional_callable,
    string,
)
from memhtml._core.os.files import failing_as, storage_failure
from memhtml._core.os.kept import Kept
from memhtml._core.os.threads import in_abandonable_thread, in_thread
from memhtml.effect import Raise, split
from memhtml.failures import StorageFailure, TaggedFailure
from memhtml.head import HeadCacheError, HeadFailure, HeadView
from memhtml.search._answer import Meaning, Searcher
from memhtml.search._failures import EmbedderUnavailable, EmbedFailure
from memhtml.search._models.choice import Models, first_on
from memhtml.search._models.reranker import Reranker
from memhtml.search._results import IndexStatus
from memhtml.search._text.building import BothCaches, IdleConnection, IndexUnusable, TextIndex
from memhtml.search._text.index import (
    Snapshot,
)
from memhtml.search._vectors.cache import VectorFile
from memhtml.search._vectors.embedding import NEWEST, Embedder, backlog, fill, vectors_of

if TYPE_CHECKING:
    from memhtml._core.head.cache import Progress
    from memhtml._core.head.confinement import Confinement
    from memhtml.search._vectors.matrix import Matrix

T = TypeVar("T")

_CATCH_UP_SECONDS = 2.0


class Request(NamedTuple):
    """What one call works with: the records at the ref, and each model or the reason why there is none."""

    head: HeadView
    embedder: Embedder | EmbedderUnavailable
    reranker: Reranker | EmbedderUnavailable | None
    progress: Progress | None


class Caches:
    """The head, the text index, the vectors and the models of one store."""

    def __init__(self, root: Path, ref: str, embedder: Embedder | None, reranker: Reranker | None) -> None:
        self._root, self._ref = Path(root).absolute(), string("ref", ref)
        self._models = Models(self._root, embedder, reranker)
        self._searcher = Searcher(self._root)
        self._head, self._idle = Kept[HeadView](), Kept[IdleConnection]()
        self._matrix: Kept[Matrix] = Kept()
        self._inside: Confinement | None = None

    async def _meaning(
        self,
        fx: Raise[EmbedderUnavailable | StorageFailure],
        request: Request,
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
            counted = partial(self._searcher.counted, self._inside)
            missing = await self._read(request, lambda text: matrix.missing(text, counted(text)))
            await fill(fx, embedder, matrix.file, head, self._is_replaced, missing, None, _CATCH_UP_SECONDS)
        return Meaning(matrix, vector, number("embedder.floor", embedder.floor))

    async def _embed_all(
        self, fx: Raise[EmbedFailure], request: Request, embedder: Embedder, size: int
    ) -> IndexStatus:
        before, total = await self._survey(request, size)
        file, progress = VectorFile(self._root, str(before.model)), request.progress
        done, start = 0, NEWEST if total else None

        def report(more: int) -> None:
            if progress:
                progress(done + more, total)

        while start:
            _, missing, start = await self._read(request, partial(backlog, file, size, start))
            await fill(fx, embedder, file, request.head, self._is_replaced, missing, report)
            done += len(missing)
        if progress and done:
            progress(done, done)
        return attrs.evolve(before, embedded=before.records, newly_embedded=before.records - before.embedded)

    def _is_replaced(self, head: HeadView) -> bool:
        """Whether the ref no longer reaches the view's commit. It blocks."""
        from memhtml._core.git.history.reflog import reaches  # late, since only new vectors need it

        def is_kept(fx: GitFx) -> bool:
            return reaches(fx, self._root, _tip_of(fx, self._root, self._ref), str(head.sha))

        return not split(attempt("merge-base", is_kept)).value_or(True)

    async def _survey(self, request: Request, size: int | None = None) -> tuple[IndexStatus, int]:
        """The index's status, and about how many texts lack a vector of ``size`` bytes."""
        head, embedder, reranker, _ = request

        def survey(text: Snapshot) -> IndexStatus:
            skipped = {path: why for path, why in head.skipped_files().items() if is_usable_path(path)}
            reranks = not isinstance(reranker, EmbedderUnavailable | None)
            return IndexStatus(head_sha=text.sha, records=text.size, skipped=skipped, reranks=reranks)

        status = await self._read(request, survey)
        if isinstance(embedder, EmbedderUnavailable):
            return attrs.evolve(status, why_no_model=explained(embedder)), 0
        file, embedded, texts = VectorFile(self._root, embedder.name), status.records, 0
        start: tuple[float, int] | None = NEWEST
        while start:
            lacking, missing, start = await self._read(request, partial(backlog, file, size, start))
            embedded, texts = embedded - lacking, texts + len(missing)
        return attrs.evolve(status, model=embedder.name, embedded=embedded), texts

    async def _read(self, request: Request, work: Callable[[Snapshot], T]) -> T:
        return await in_abandonable_thread(self._text(request).read, work)

    def _text(self, request: Request) -> TextIndex:
        idle = self._idle.keep(self._idle.value or IdleConnection())
        return TextIndex(self._root, request.head, idle, request.progress)


Requests: TypeAlias = Sequence[tuple[Caches, Request]]


async def at_tips(
    fx: Raise[HeadFailure],
    indexes: Sequence[Caches],
    work: Callable[[Requests], Awaitable[T]],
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
                attempt("rev-parse", _tip_of, index._root, index._ref)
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
            requests.append((index, Request(index._head.keep(head), embedder, reranker, progress)))
        return await work(requests)
    except (HeadCacheError, IndexUnusable) as error:
        if rebuild:
            fx.fail(storage_failure("search.index", error, "Delete .memhtml/cache and check the disk."))
        return await at_tips(fx, indexes, work, progress, rebuild=True)


async def read_all(requests: Requests, work: Callable[[Sequence[Snapshot]], T]) -> T:
    """Run ``work`` in a thread, with a snapshot of each text index."""
    indexes = [index._text(request) for index, request in requests]
    return await in_abandonable_thread(_read_each, indexes, work)


def _read_each(indexes: Sequence[TextIndex], work: Callable[[Sequence[Snapshot]], T], *texts: Snapshot) -> T:
    # A closure that called itself would be a cycle, and keep the connections open until a garbage collection.
    if len(texts) == len(indexes):
        return work(texts)
    return indexes[len(texts)].read(lambda text: _read_each(indexes, work, *texts, text))


def explained(failure: TaggedFailure) -> str:
    return ". ".join((str(failure).removesuffix("."), *failure.suggestions))


def _tip_of(fx: GitFx, root: Path, ref: str) -> str:
    return resolve_commit(fx, root, ref) or fx.fail(no_commit(ref))
