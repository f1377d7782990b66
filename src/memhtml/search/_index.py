"""`SearchIndex`, which keeps the caches at the commit of a ref and runs searches on them."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar, final

import attrs
from returns.io import IOFailure, IOResult, IOSuccess

from memhtml._core.git.objects import resolve_commit
from memhtml._core.git.process import GitFx, attempt
from memhtml._core.head.cache import load_commit, no_commit
from memhtml._core.os.arguments import (
    number,
    optional_callable,
    string,
    strings,
    whole_number,
    wrong_argument,
)
from memhtml._core.os.files import storage_failure
from memhtml._core.os.threads import in_abandonable_thread, in_thread
from memhtml.effect import Do, Raise
from memhtml.effect.events import observed, observed_methods
from memhtml.failures import StorageFailure, TaggedFailure
from memhtml.head import HeadCacheError, HeadFailure, HeadView, load_head
from memhtml.record import is_usable_path, normalize_path
from memhtml.search._answer import Meaning, Searcher
from memhtml.search._failures import EmbedderUnavailable, EmbedFailure, InvalidQuery, SearchFailure
from memhtml.search._minilm import MiniLM, choose_folder, chosen_folder
from memhtml.search._query import MAX_QUERY_LENGTH, scrub
from memhtml.search._scope import scope_of
from memhtml.search._text_index import IdleConnection, IndexUnusable, Snapshot, TextIndex, passage_of
from memhtml.search._vectors import Embedder, VectorFile, fill, vectors_of
from memhtml.search.results import IndexStatus, NearDuplicate, SearchAnswer

if TYPE_CHECKING:
    from memhtml._core.head.cache import Progress
    from memhtml.search._matrix import Matrix

T = TypeVar("T")

_CATCH_UP_SECONDS = 2.0


class _Request(NamedTuple):
    """What one call works with: the records at the ref, and the embedder or the reason why there is none."""

    head: HeadView
    embedder: Embedder | EmbedderUnavailable
    progress: Progress | None


@final
@observed_methods("index.")
class SearchIndex:
    """Searches the records committed on ``ref``. Keep one for many searches: it holds the model and the vectors.

    Its files, under ``.memhtml/cache``, follow the ref and repair themselves. No method waits for a writer.
    Without an ``embedder``, vectors come from `MiniLM` once `embed` has been run on this store.

    During long work a method calls ``progress(done, total)``, perhaps from a worker thread, and starts again from
    zero for each stage.
    """

    def __init__(self, root: Path, *, ref: str = "HEAD", embedder: Embedder | None = None) -> None:
        if embedder is not None and (isinstance(embedder, type) or not hasattr(embedder, "embed")):
            raise wrong_argument("embedder", "an instance of an Embedder", embedder)
        self._root, self._ref, self._given = Path(root).absolute(), string("ref", ref), embedder
        self._searcher = Searcher(self._root)
        self._head: HeadView | None = None
        self._idle = IdleConnection()
        self._chosen: tuple[Path, MiniLM] | None = None
        self._matrix: Matrix | None = None

    def __repr__(self) -> str:
        return f"SearchIndex({self._root!r}, ref={self._ref!r})"

    @observed("search")
    async def search(
        self,
        query: str,
        *,
        limit: int = 10,
        memory_types: Iterable[str] = (),
        workspace: str | None = None,
        include_unfiled: bool = False,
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
        takes instead the records that were valid then, archived or not. ``include_unfiled`` adds to a ``workspace``
        the records that have none.

        With vectors on, up to two seconds go to embedding new records. A model that fails does not fail the
        search: its arm is dropped, and the answer says why. An argument of the wrong type raises ``TypeError``.
        """
        query, limit = string("query", query), whole_number("limit", limit)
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
                include_unfiled=include_unfiled,
                tags=tags,
                entity=entity,
                facets=facets,
                include_archived=include_archived,
                as_of=as_of,
            )
            query = scrub(query)

            async def search(request: _Request) -> SearchAnswer:
                head = request.head
                was_complete = self._matrix is not None and self._matrix.complete_at == head.sha
                meaning = await self._meaning_or_reason(request, query)
                answer = await self._read(
                    request, partial(self._searcher.search, head, query, scope, limit, meaning)
                )
                # Vectors are missing that the last search had, so the caches were deleted: embed them again.
                lost = was_complete and isinstance(meaning, Meaning) and answer.vector_coverage < 1
                return await search(request) if lost else answer

            return IOSuccess(await self._at_tip(fx, search, progress))
        return IOFailure(fx.failure)

    async def near_duplicates(
        self, paths: str | Iterable[str], *, progress: Progress | None = None
    ) -> IOResult[Mapping[str, tuple[NearDuplicate, ...]], EmbedFailure]:
        """For the record at each path, up to three other active records that say nearly the same, nearest first.

        A near duplicate has a cosine similarity of 0.9 or more. A path that holds no record is left out of the
        result. Fails with `EmbedderUnavailable` if vectors are off, the model fails, or under 95% of the records
        have a vector.
        """
        wanted = strings("paths", paths)
        with Do[EmbedFailure]() as fx:

            async def compare(request: _Request) -> dict[str, tuple[NearDuplicate, ...]]:
                near = {}
                for path in wanted:
                    if record := request.head.get(normalize_path(path)):
                        meaning = await self._meaning(fx, request, passage_of(record))
                        nearest = partial(self._searcher.near_duplicates, record.path, meaning)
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

    async def embed(self, *, progress: Progress | None = None) -> IOResult[IndexStatus, EmbedFailure]:
        """Give every record a vector. If it is interrupted, the next call carries on.

        `MiniLM` is downloaded first if need be, and then serves every search of this store that is given no
        embedder, the command line's too.
        """
        with Do[EmbedFailure]() as fx:

            async def embed(request: _Request) -> IndexStatus:
                embedder, size = await self._prepare(fx, request.embedder)
                before, missing = await self._survey(request._replace(embedder=embedder), size)
                file = VectorFile(self._root, str(before.model))
                await fill(fx, embedder, file, request.head, missing, progress)
                return attrs.evolve(
                    before, embedded=before.records, newly_embedded=before.records - before.embedded
                )

            return IOSuccess(await self._at_tip(fx, embed, progress))
        return IOFailure(fx.failure)

    async def _prepare(
        self, fx: Raise[EmbedderUnavailable | StorageFailure], embedder: Embedder | EmbedderUnavailable
    ) -> tuple[Embedder, int]:
        """Download the model if need be and try it once. Returns it with the size of one vector in bytes."""
        folder = await fx(embedder._fetch()) if isinstance(embedder, MiniLM) else None
        was_removed = embedder is not self._given and folder and not await in_thread(folder.is_dir)
        if isinstance(embedder, EmbedderUnavailable) or was_removed:
            embedder = MiniLM()
            folder = await fx(embedder._fetch())
        [probe] = await vectors_of(fx, embedder, ["probe"], is_query=True)
        if folder:
            await fx(in_thread(choose_folder, self._root, folder))
        return embedder, probe.nbytes

    async def _at_tip(
        self,
        fx: Raise[HeadFailure],
        work: Callable[[_Request], Awaitable[T]],
        progress: Progress | None,
        *,
        rebuild: bool = False,
    ) -> T:
        """Run ``work`` on the ref's commit. If a cache is damaged, rebuild both caches and run it again."""
        optional_callable("progress", progress)
        head = self._head
        last = head.sha if head else None
        tip, embedder = await in_thread(
            lambda: (attempt("rev-parse", _tip_of, self._root, self._ref, last), self._embedder())
        )
        sha = fx.bind(tip)
        try:
            if rebuild:
                head = await fx(load_head(self._root, sha, rebuild=True, progress=progress))
                await self._read(_Request(head, embedder, progress), id, rebuild=True)
            elif head is None or sha != last:
                head = await fx(load_commit(self._root, sha, progress))
            self._head = head
            return await work(_Request(head, embedder, progress))
        except (HeadCacheError, IndexUnusable) as error:
            if rebuild:
                fx.fail(storage_failure("search.index", error, "Delete .memhtml/cache and check the disk."))
            return await self._at_tip(fx, work, progress, rebuild=True)

    def _embedder(self) -> Embedder | EmbedderUnavailable:
        if self._given is not None:
            return self._given
        folder = chosen_folder(self._root)
        if not isinstance(folder, Path):
            return folder
        if self._chosen is None or self._chosen[0] != folder:
            self._chosen = folder, MiniLM(folder)
        return self._chosen[1]

    async def _meaning(
        self, fx: Raise[EmbedderUnavailable | StorageFailure], request: _Request, query: str
    ) -> Meaning:
        """Embed the query, and as many of the records that lack a vector as two seconds allow."""
        head, embedder, _ = request
        if isinstance(embedder, EmbedderUnavailable):
            fx.fail(embedder)
        [vector] = await vectors_of(fx, embedder, [query], is_query=True)
        from memhtml.search._matrix import Matrix

        matrix, model = self._matrix, embedder.name
        if matrix is None or matrix.kind != (model, len(vector)):
            matrix = self._matrix = Matrix(VectorFile(self._root, model), model, len(vector))
        if matrix.complete_at != head.sha:
            missing = await self._read(request, matrix.missing)
            await fill(fx, embedder, matrix.file, head, missing, None, _CATCH_UP_SECONDS)
        return Meaning(matrix, vector, number("embedder.floor", embedder.floor))

    async def _meaning_or_reason(self, request: _Request, query: str) -> Meaning | str:
        with Do[EmbedderUnavailable | StorageFailure]() as fx:
            return await self._meaning(fx, request, query)
        return _explained(fx.failure)

    async def _survey(
        self, request: _Request, size: int | None = None
    ) -> tuple[IndexStatus, dict[bytes, str]]:
        """The index's status, and the records that lack a vector of ``size`` bytes, as paths by passage key."""
        head, embedder, _ = request

        def survey(text: Snapshot) -> tuple[IndexStatus, dict[bytes, str]]:
            skipped = {path: why for path, why in head.skipped_files().items() if is_usable_path(path)}
            status = IndexStatus(head_sha=text.sha, records=text.size, skipped=skipped)
            if isinstance(embedder, EmbedderUnavailable):
                return attrs.evolve(status, why_no_model=_explained(embedder)), {}
            held = VectorFile(self._root, embedder.name).passages(size)
            rows = text.db.execute("SELECT passage, path FROM docs ORDER BY updated DESC")
            lacking = [row for row in rows if row[0] not in held]
            return attrs.evolve(status, model=embedder.name, embedded=text.size - len(lacking)), dict(lacking)

        return await self._read(request, survey)

    async def _read(self, request: _Request, work: Callable[[Snapshot], T], *, rebuild: bool = False) -> T:
        index = TextIndex(self._root, request.head, self._idle, request.progress)
        return await in_abandonable_thread(index.read, work, rebuild=rebuild)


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
