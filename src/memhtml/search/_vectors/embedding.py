"""The `Embedder` protocol, and the code that fills the cache with its vectors."""

from __future__ import annotations

import functools
import itertools
import math
import sqlite3
import time
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Final, NamedTuple, Protocol

from returns.io import IOResult

from memhtml._core.os.files import storage_failure
from memhtml._core.os.threads import in_thread
from memhtml.effect import Raise
from memhtml.failures import StorageFailure
from memhtml.head import HeadCacheError, HeadView
from memhtml.search._failures import EmbedderUnavailable, extra_missing
from memhtml.search._text.index import Snapshot, embedded_texts, key_of, keys_in, record_at
from memhtml.search._vectors.cache import VectorFile

if TYPE_CHECKING:
    from memhtml.search._vectors.table import Vectors


class Embedder(Protocol):
    """Turns text into vectors. Implement it to search with a model of your own."""

    @property
    def name(self) -> str:
        """The name under which vectors are cached. It must change whenever the vectors would."""
        ...

    @property
    def floor(self) -> float:
        """The least cosine that counts as a match for a query none of whose words is in the store."""
        ...

    async def embed(
        self, texts: Sequence[str], *, is_query: bool
    ) -> IOResult[Sequence[Sequence[float]], EmbedderUnavailable]:
        """One vector for each text, all of one length. They need not be normalised.

        ``is_query`` is for models that treat questions and passages differently.
        """
        ...


_TEXTS_PER_CALL = 16
_PAGE = 5000
NEWEST: Final = (math.inf, 0)


async def vectors_of(
    fx: Raise[EmbedderUnavailable], embedder: Embedder, texts: Sequence[str], *, is_query: bool
) -> Vectors:
    """Embed the texts and normalise the vectors. Fails if the embedder does, or if its answer is malformed."""
    given = await fx(embedder.embed(texts, is_query=is_query))
    try:
        vectors = await in_thread(_checked, given, len(texts))
    except ImportError as error:
        fx.fail(extra_missing(error))
    if vectors is None:
        reason = "the embedder did not give one finite vector of one length for each text"
        fx.fail(EmbedderUnavailable(reason=reason))
    return vectors


def _checked(given: Sequence[Sequence[float]], count: int) -> Vectors | None:
    from memhtml.search._vectors.matrix import unit_vectors  # needs the embed extra

    return unit_vectors(given, count)


async def fill(
    fx: Raise[EmbedderUnavailable | StorageFailure],
    embedder: Embedder,
    file: VectorFile,
    head: HeadView,
    is_replaced: Callable[[HeadView], bool],
    missing: Mapping[bytes, str],
    progress: Callable[[int], object] | None,
    seconds: float = math.inf,
) -> None:
    """Embed the texts in ``missing``, which maps their keys to their records' paths, in order.

    ``progress`` is told how many are done before each batch. No batch starts after ``seconds``. Each batch
    is stored as it is made, so an interruption loses little. Raises `HeadCacheError`, also once ``is_replaced``,
    which may block, says that the commit of ``head`` has left history.
    """
    deadline, waiting, done = time.monotonic() + seconds, iter(missing.items()), 0

    @functools.lru_cache(_TEXTS_PER_CALL)
    def texts_at(path: str) -> dict[bytes, str]:
        return {key_of(text): text for text in embedded_texts(record_at(head, path))}

    def passages(paths: Mapping[bytes, str]) -> list[str]:
        try:
            return [texts_at(path)[key] for key, path in paths.items()]
        except KeyError:
            raise HeadCacheError("the head cache and the text index disagree about a passage") from None

    def store(keys: Sequence[bytes], vectors: Vectors) -> None:
        file.store(zip(keys, (vector.tobytes() for vector in vectors), strict=True))
        # A purge moves the ref and then erases vectors, so it meets these unless the ref has moved by now.
        if is_replaced(head):
            file.forget(keys)
            raise HeadCacheError("history was replaced while its records were embedded")

    while batch := dict(itertools.islice(waiting, _TEXTS_PER_CALL)):
        if progress:
            progress(done)
        texts = await in_thread(passages, batch)
        vectors = await vectors_of(fx, embedder, texts, is_query=False)
        try:
            await in_thread(store, list(batch), vectors)
        except (OSError, sqlite3.Error) as error:
            fx.fail(storage_failure("search.vectors", error))
        done += len(batch)
        if time.monotonic() > deadline:
            break


class Backlog(NamedTuple):
    """Of one page of the records, newest first: how many lack a vector, and their texts as `fill` takes them.

    ``rest`` is where the next page starts, if there is one.
    """

    records: int
    missing: dict[bytes, str]
    rest: tuple[float, int] | None


def backlog(file: VectorFile, size: int | None, start: tuple[float, int], text: Snapshot) -> Backlog:
    """The page at ``start``, or the first for `NEWEST`. Only a vector of ``size`` bytes counts, if that is given."""
    page = "(updated, id) < (?, ?) ORDER BY updated DESC, id DESC LIMIT ?"
    rows = text.db.execute(
        f"SELECT passage, path, updated, id FROM docs WHERE {page}", (*start, _PAGE)
    ).fetchall()
    keys = {path: keys_in(passage) for passage, path, *_ in rows}
    held = file.held([key for own in keys.values() for key in own], size)
    missing = {key: path for path, own in keys.items() for key in own if key not in held}
    lacking = sum(not held.issuperset(own) for own in keys.values())
    return Backlog(lacking, missing, rows[-1][2:] if len(rows) == _PAGE else None)
