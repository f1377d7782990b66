"""The `Embedder` protocol, the cache of its vectors, and the code that fills the cache."""

from __future__ import annotations

import hashlib
import itertools
import math
import sqlite3
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from returns.io import IOResult

from memhtml._core.git.private import private_path
from memhtml._core.head.cache import Progress
from memhtml._core.os.cache import DIRECTORY, READ_ERRORS, connect
from memhtml._core.os.files import create_if_absent, ignored_directory, storage_failure
from memhtml._core.os.forks import no_fork
from memhtml._core.os.links import unlinked_folder
from memhtml._core.os.threads import in_thread
from memhtml.effect import Raise
from memhtml.failures import StorageFailure
from memhtml.head import HeadView
from memhtml.search._failures import EmbedderUnavailable, extra_missing
from memhtml.search._text.index import passage_of, record_at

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


_VERSION = 1
_KEYS_PER_QUERY = 500
_TEXTS_PER_CALL = 16


class VectorFile:
    """The cache of one model's vectors, keyed by a hash of the embedded text. Its methods block.

    It belongs to no commit, so it is only ever added to. A damaged file is deleted and reads as empty.
    """

    def __init__(self, root: Path, model: str) -> None:
        self._root = root
        digest = hashlib.sha256(model.encode(errors="replace")).hexdigest()[:16]
        self._path = root / DIRECTORY / f"vectors-{_VERSION}-{digest}.db"

    def passages(self, size: int | None = None) -> set[bytes]:
        """The keys that have a vector, of ``size`` bytes if that is given."""
        sized = "" if size is None else f" WHERE length(vector) = {size:d}"
        return {
            key for rows in self._select([(f"SELECT passage FROM vectors{sized}", ())]) for (key,) in rows
        }

    def load(self, passages: Sequence[bytes]) -> Iterator[list[tuple[bytes, bytes]]]:
        """Batches of ``(key, vector)`` pairs, for those of the keys that have a vector."""
        batches = (
            passages[start : start + _KEYS_PER_QUERY] for start in range(0, len(passages), _KEYS_PER_QUERY)
        )
        query = "SELECT passage, vector FROM vectors WHERE passage IN ({}) AND typeof(vector) = 'blob'"
        return self._select((query.format(",".join("?" * len(batch))), batch) for batch in batches)

    def store(self, vectors: Iterable[tuple[bytes, bytes]]) -> None:
        """Add ``(key, vector)`` pairs. Raises ``OSError`` and ``sqlite3.Error``."""
        private_path(self._root, DIRECTORY)
        ignored_directory(self._root, "cache")
        rows = list(vectors)
        try:
            self._insert(rows)
        except READ_ERRORS as error:
            self._discard_if_damaged(error)
            self._insert(rows)

    def _insert(self, rows: list[tuple[bytes, bytes]]) -> None:
        create_if_absent(self._path)
        with no_fork, closing(connect(self._path.as_uri())) as db:
            db.executescript(
                "PRAGMA page_size = 16384; PRAGMA synchronous = NORMAL; BEGIN IMMEDIATE;"
                "CREATE TABLE IF NOT EXISTS vectors (passage BLOB PRIMARY KEY, vector BLOB NOT NULL)"
            )
            db.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", rows)
            db.execute("COMMIT")

    def _select(self, queries: Iterable[tuple[str, Sequence[bytes]]]) -> Iterator[list[Any]]:
        try:
            private_path(self._root, DIRECTORY)
            unlinked_folder(self._root, DIRECTORY)
            with closing(connect(f"{self._path.as_uri()}?mode=rw")) as db:
                for query, values in queries:
                    with no_fork:
                        rows = db.execute(query, values).fetchall()
                    yield rows
        except (OSError, *READ_ERRORS) as error:
            with suppress(OSError):
                self._discard_if_damaged(error)

    def _discard_if_damaged(self, error: Exception) -> None:
        # A busy, full or read-only database raises a subclass of DatabaseError, and is not damaged.
        if type(error) in (sqlite3.DatabaseError, UnicodeDecodeError) or "no such column" in str(error):
            self._path.unlink(missing_ok=True)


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
    from memhtml.search._vectors.matrix import unit_vectors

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
    """Embed the records in ``missing``, which maps keys to paths, in order. No batch starts after ``seconds``.

    Each batch is stored as it is made, so an interruption loses little. Raises `HeadCacheError`.
    """
    deadline, waiting, done = time.monotonic() + seconds, iter(missing.items()), 0

    def passages(paths: list[str]) -> list[str]:
        return [passage_of(record_at(head, path)) for path in paths]

    while batch := dict(itertools.islice(waiting, _TEXTS_PER_CALL)):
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
