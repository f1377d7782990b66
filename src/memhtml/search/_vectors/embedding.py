"""The `Embedder` protocol, and the code that fills the cache with its vectors."""

from __future__ import annotations

import functools
import itertools
import math
import sqlite3
import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Protocol

from returns.io import IOResult

from memhtml._core.head.cache import Progress
from memhtml._core.os.files import storage_failure
from memhtml._core.os.threads import in_thread
from memhtml.effect import Raise
from memhtml.failures import StorageFailure
from memhtml.head import HeadCacheError, HeadView
from memhtml.search._failures import EmbedderUnavailable, extra_missing
from memhtml.search._text.index import embedded_texts, key_of, record_at
from memhtml.search._vectors.cache import VectorFile

if TYPE_CHECKING:
    from memhtml.search._vectors.matrix import Vectors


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
    missing: Mapping[bytes, str],
    progress: Progress | None,
    seconds: float = math.inf,
) -> None:
    """Embed the texts in ``missing``, which maps their keys to their records' paths, in order.

    No batch starts after ``seconds``. Each batch is stored as it is made, so an interruption loses little.
    Raises `HeadCacheError`.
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

    while batch := dict(itertools.islice(waiting, _TEXTS_PER_CALL)):
        if progress:
            progress(done, len(missing))
        texts = await in_thread(passages, batch)
        vectors = await vectors_of(fx, embedder, texts, is_query=False)
        try:
            await in_thread(file.store, zip(batch, (vector.tobytes() for vector in vectors), strict=True))
        except (OSError, sqlite3.Error) as error:
            fx.fail(storage_failure("search.vectors", error))
        done += len(batch)
        if time.monotonic() > deadline:
            break
    if progress and done:
        progress(done, done)
