"""Ask an embedder for the vectors that the cache lacks."""

from __future__ import annotations

import itertools
import math
import sqlite3
import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from memhtml._core.head.cache import Progress
from memhtml._core.os.files import storage_failure
from memhtml._core.os.threads import in_thread
from memhtml.effect import Raise
from memhtml.failures import StorageFailure
from memhtml.head import HeadView
from memhtml.search._embedder import Embedder
from memhtml.search._failures import EmbedderUnavailable, extra_missing
from memhtml.search._hits import record_at
from memhtml.search._tables import passage_of
from memhtml.search._vector_file import VectorFile

if TYPE_CHECKING:
    from memhtml.search._matrix import Vectors

_BATCH = 16


async def vectors_of(
    fx: Raise[EmbedderUnavailable], embedder: Embedder, texts: Sequence[str], *, is_query: bool
) -> Vectors:
    given = await fx(embedder.embed(texts, is_query=is_query))
    try:
        vectors = await in_thread(_checked, given, len(texts))
    except ImportError as error:
        fx.fail(extra_missing(error))
    if vectors is None:
        fx.fail(
            EmbedderUnavailable(
                reason="the embedder did not give one finite vector of one length for each text"
            )
        )
    return vectors


def _checked(given: Sequence[Sequence[float]], count: int) -> Vectors | None:
    from memhtml.search._matrix import unit_vectors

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
    """Embed the record named for each passage, in order, starting no batch after ``seconds``.

    Each batch is stored as it is made, so an interruption loses little. Raises `HeadCacheError`.
    """
    deadline, waiting, done = time.monotonic() + seconds, iter(missing.items()), 0

    def passages(paths: list[str]) -> list[str]:
        return [passage_of(record_at(head, path)) for path in paths]

    while batch := dict(itertools.islice(waiting, _BATCH)):
        if progress:
            progress(done, len(missing))
        texts = await in_thread(passages, list(batch.values()))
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
