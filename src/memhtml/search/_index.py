"""The public face of search."""

from __future__ import annotations

import sqlite3
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar, final

import attrs
from returns.io import IOFailure, IOResult, IOSuccess

from memhtml._os.files import storage_failure
from memhtml._os.threads import in_abandonable_thread, in_thread
from memhtml.effect import Do, Raise
from memhtml.failures import StorageFailure
from memhtml.git._run import attempt
from memhtml.head import HeadCacheError, HeadFailure, HeadView, load_head
from memhtml.head._load import load_commit
from memhtml.search import _choice
from memhtml.search._embedder import Embedder
from memhtml.search._embedding import fill, vectors_of
from memhtml.search._failures import EmbedderUnavailable, EmbedFailure, InvalidQuery, SearchFailure
from memhtml.search._minilm import MiniLM
from memhtml.search._model import IndexStatus, SearchAnswer
from memhtml.search._query import MAX_QUERY_LENGTH, scrub
from memhtml.search._scope import scope_of
from memhtml.search._searching import Meaning, Searcher
from memhtml.search._text import Snapshot, TextIndex
from memhtml.search._tip import tip_of
from memhtml.search._vector_file import VectorFile

if TYPE_CHECKING:
    from memhtml.head._cache import Progress
    from memhtml.search._matrix import Matrix

T = TypeVar("T")

_CATCH_UP_SECONDS = 2.0


@final
class SearchIndex:
    """Searches the records committed on ``ref``. Keep one for many searches: it holds the model and the vectors.

    Its files, under ``.memhtml/cache``, follow the ref and are repaired unasked. Nothing here waits for a writer.
    Without an ``embedder``, vectors come from `MiniLM` once `embed` has been run on this store.

    During long work a method calls ``progress(done, total)``, perhaps from a worker thread, and starts again from
    zero for each stage.
    """

    def __init__(self, root: Path, *, ref: str = "HEAD", embedder: Embedder | None = None) -> None:
        self._root, self._ref, self._given = Path(root).absolute(), ref, embedder
        self._searcher = Searcher(self._root)
        self._sha: str | None = None
        self._chosen: tuple[Path, MiniLM] | None = None
        self._matrix: Matrix | None = None

    def __repr__(self) -> str:
        return f"SearchIndex({self._root!r}, ref={self._ref!r})"

    async def search(
        self,
        query: str,
        *,
        limit: int = 10,
        memory_types: Iterable[str] = (),
        workspace: str | None = None,
        tags: Iterable[str] = (),
        entity: str | None = None,
        facets: Mapping[str, str | Iterable[str]] | None = None,
        include_archived: bool = False,
        as_of: str | datetime | None = None,
        progress: Progress | None = None,
    ) -> IOResult[SearchAnswer, SearchFailure]:
        """The records that best match ``query``. Double quotes make a phrase, and nothing else is syntax.

        A record must pass every filter given, and a filter with several values takes any of them. Tasks are left
        out unless ``memory_types`` names them, and archived records unless ``include_archived`` is set. ``as_of``
        takes instead the records that were valid then, archived or not.

        With vectors on, up to two seconds go to embedding new records. A model that fails does not fail the
        search: its arm is dropped, and the answer says why.
        """
        with Do[SearchFailure]() as fx:
            if len(query) > MAX_QUERY_LENGTH:
                reason = f"the query has {len(query):,} characters, and the limit is {MAX_QUERY_LENGTH:,}"
                fx.fail(InvalidQuery(reason=reason))
            if limit < 1:
                fx.fail(InvalidQuery(reason=f"the limit is {limit}, and must be at least 1"))
            scope = scope_of(
                fx,
                memory_types=memory_types,
                workspace=workspace,
                tags=tags,
                entity=entity,
                facets=facets,
                include_archived=include_archived,
                as_of=as_of,
            )
            query = scrub(query)
            head, embedder = await self._open(fx, progress)
            meaning = await self._meaning(fx, head, embedder, query, progress)

            def search(head: HeadView, text: Snapshot) -> SearchAnswer:
                return self._searcher.search(head, text, query, scope, limit, meaning)

            return IOSuccess(await self._read(fx, head, search, progress))
        return IOFailure(fx.failure)

    async def status(self, *, progress: Progress | None = None) -> IOResult[IndexStatus, HeadFailure]:
        """Bring the text index up to the ref, and count what it holds. Nothing is embedded."""
        with Do[HeadFailure]() as fx:
            head, embedder = await self._open(fx, progress)
            status, _ = await self._survey(fx, head, embedder, progress)
            return IOSuccess(status)
        return IOFailure(fx.failure)

    async def rebuild(self, *, progress: Progress | None = None) -> IOResult[IndexStatus, HeadFailure]:
        """Build the head cache and the text index afresh from git. Vectors are kept."""
        with Do[HeadFailure]() as fx:
            head = await fx(load_head(self._root, self._ref, rebuild=True, progress=progress))
            status, _ = await self._survey(fx, head, await in_thread(self._embedder), progress, rebuild=True)
            return IOSuccess(status)
        return IOFailure(fx.failure)

    async def embed(self, *, progress: Progress | None = None) -> IOResult[IndexStatus, EmbedFailure]:
        """Give every record a vector. If it is interrupted, the next call carries on.

        `MiniLM` is downloaded first if need be, and then serves every search of this store that is given no
        embedder, the command line's too.
        """
        with Do[EmbedFailure]() as fx:
            head, embedder = await self._open(fx, progress)
            if embedder is self._given and not isinstance(embedder, MiniLM):
                [probe] = await vectors_of(fx, embedder, ["probe"], is_query=True)
            else:
                embedder, folder = await self._obtain(fx, embedder)
                [probe] = await vectors_of(fx, embedder, ["probe"], is_query=True)
                await fx(in_thread(_choice.choose_folder, self._root, folder))
            before, missing = await self._survey(fx, head, embedder, progress, size=probe.nbytes)
            await fill(fx, embedder, VectorFile(self._root, str(before.model)), head, missing, progress)
            added = before.records - before.embedded
            return IOSuccess(attrs.evolve(before, embedded=before.records, newly_embedded=added))
        return IOFailure(fx.failure)

    async def _obtain(
        self, fx: Raise[EmbedderUnavailable], embedder: Embedder | EmbedderUnavailable
    ) -> tuple[MiniLM, Path]:
        """The model that was given, else the store's if its folder is still there, else the hub's."""
        if isinstance(embedder, MiniLM):
            folder = await fx(embedder._fetch())
            if embedder is self._given or await in_thread(folder.is_dir):
                return embedder, folder
        model = MiniLM()
        return model, await fx(model._fetch())

    async def _open(
        self, fx: Raise[HeadFailure], progress: Progress | None
    ) -> tuple[HeadView, Embedder | EmbedderUnavailable]:
        tip, embedder = await in_thread(
            lambda: (attempt("rev-parse", tip_of, self._root, self._ref, self._sha), self._embedder())
        )
        self._sha = sha = fx.bind(tip)
        return await fx(load_commit(self._root, sha, progress)), embedder

    def _embedder(self) -> Embedder | EmbedderUnavailable:
        if self._given is not None:
            return self._given
        folder = _choice.chosen_folder(self._root)
        if not isinstance(folder, Path):
            return folder
        if self._chosen is None or self._chosen[0] != folder:
            self._chosen = folder, MiniLM(folder)
        return self._chosen[1]

    async def _meaning(
        self,
        outer: Raise[HeadFailure],
        head: HeadView,
        embedder: Embedder | EmbedderUnavailable,
        query: str,
        progress: Progress | None,
    ) -> Meaning | str:
        """The query's vector and the records', or why there are none."""
        with Do[EmbedderUnavailable | StorageFailure]() as fx:
            if isinstance(embedder, EmbedderUnavailable):
                fx.fail(embedder)
            [vector] = await vectors_of(fx, embedder, [query], is_query=True)
            from memhtml.search._matrix import Matrix

            matrix, model = self._matrix, embedder.name
            if matrix is None or matrix.kind != (model, len(vector)):
                matrix = self._matrix = Matrix(VectorFile(self._root, model), model, len(vector))
            if matrix.complete_at != head.sha:
                head, missing = await self._read(
                    outer, head, lambda head, text: (head, matrix.missing(text)), progress
                )
                await fill(fx, embedder, matrix.file, head, missing, None, _CATCH_UP_SECONDS)
            return Meaning(matrix, vector, embedder.floor)
        return ". ".join((str(fx.failure).removesuffix("."), *fx.failure.suggestions))

    async def _survey(
        self,
        fx: Raise[HeadFailure],
        head: HeadView,
        embedder: Embedder | EmbedderUnavailable,
        progress: Progress | None,
        *,
        size: int | None = None,
        rebuild: bool = False,
    ) -> tuple[IndexStatus, dict[bytes, str]]:
        """The status, and a path for each passage that has no vector."""

        def survey(head: HeadView, text: Snapshot) -> tuple[IndexStatus, dict[bytes, str]]:
            status = IndexStatus(head_sha=text.sha, records=text.size, skipped=head.skipped_files())
            if isinstance(embedder, EmbedderUnavailable):
                return status, {}
            held = VectorFile(self._root, embedder.name).passages(size)
            rows = text.db.execute("SELECT passage, path FROM docs ORDER BY updated DESC")
            lacking = [row for row in rows if row[0] not in held]
            return attrs.evolve(status, model=embedder.name, embedded=text.size - len(lacking)), dict(lacking)

        return await self._read(fx, head, survey, progress, rebuild=rebuild)

    async def _read(
        self,
        fx: Raise[HeadFailure],
        head: HeadView,
        reader: Callable[[HeadView, Snapshot], T],
        progress: Progress | None,
        *,
        rebuild: bool = False,
    ) -> T:
        """Run a reader of both caches off the loop. If the head's is damaged, rebuild both and run it again."""

        def read(head: HeadView, rebuild: bool) -> T:
            return TextIndex(self._root, head, progress).read(
                lambda text: reader(head, text), rebuild=rebuild
            )

        try:
            try:
                return await in_abandonable_thread(read, head, rebuild)
            except HeadCacheError:
                head = await fx(load_head(self._root, str(head.sha), rebuild=True, progress=progress))
                return await in_abandonable_thread(read, head, True)
        except (HeadCacheError, OSError, sqlite3.Error) as error:
            fx.fail(storage_failure("search.index", error, "Delete .memhtml/cache and check the disk."))
