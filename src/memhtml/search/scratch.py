"""A text index in memory, which ranks some texts at a cost that owes nothing to the rest of a store. It blocks."""

from __future__ import annotations

import functools
import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Callable, Hashable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import attrs
from anyio import from_thread
from returns.io import IOFailure, IOResult, IOSuccess

from memhtml._core.format.html.markdown import VERBATIM
from memhtml._core.format.markup import escape_text
from memhtml._core.format.text import collapse, trim
from memhtml._core.git.listing import batched
from memhtml._core.os.forks import no_fork
from memhtml.effect import Do, FailureError, unwrap
from memhtml.effect.events import logger
from memhtml.head import HeadView
from memhtml.record import Record
from memhtml.search._answer import Meaning, Searched, Searcher, corpus_of, rank
from memhtml.search._failures import EmbedderUnavailable
from memhtml.search._index import SearchIndex
from memhtml.search._text.building import Writer
from memhtml.search._text.index import INDEXES, TABLES, Snapshot, embedded_texts, key_of, rows_of
from memhtml.search._text.query import MAX_QUERY_LENGTH, scrub, spells
from memhtml.search._vectors.cache import VectorFile
from memhtml.search._vectors.embedding import Embedder, vectors_of

if TYPE_CHECKING:
    from memhtml.search._vectors.matrix import Matrix
    from memhtml.search._vectors.table import Vectors

_KEPT = 16
_SPARE_IDS = 1000
_CHUNK = 250
_TEXTS_PER_CALL = 32
_CATCH_UP_SECONDS = 2.0


class ScratchIndex:
    """Ranks texts as a search ranks records. Between calls it indexes only what has changed."""

    def __init__(self, root: Path) -> None:
        self._searcher, self._turn = Searcher(root), threading.Lock()
        self._db: sqlite3.Connection | None = None
        self._versions: Mapping[str, str] = {}
        self._blank: set[str] = set()
        self._root = root
        self._matrix: Matrix | None = None

    def scores(
        self,
        view: HeadView,
        query: str,
        versions: Mapping[str, str],
        read: Callable[[str], tuple[Record, str]],
        embedder: Embedder | None,
    ) -> dict[str, float]:
        """The score of each name whose text matches, best first. Only the start of an overlong query counts.

        ``versions`` has for each name a string that changes whenever its text does. ``read`` gives that text, and
        the record of ``view`` that has it. With an ``embedder``, this must run in a worker thread of an event loop.
        """

        def stand_in(name: str) -> Record:
            record = _with_text(name, *read(name))
            (self._blank.discard if record.body_text else self._blank.add)(name)
            return record

        query, searched = scrub(query[:MAX_QUERY_LENGTH]), [Searched(self._searcher, view, (), None, None)]
        with no_fork, self._turn:
            text = self._snapshot_of(versions, stand_in)
            meanings = self._meaning(embedder, query, text, stand_in) if embedder else "vectors are off"
            ranking = rank(query, max(text.size, 1), searched, meanings, corpus_of(searched, [text]))
            return {found.path: found.score for found in ranking.ranked if found.path not in self._blank}

    def _meaning(
        self, embedder: Embedder, query: str, text: Snapshot, stand_in: Callable[[str], Record]
    ) -> list[Meaning] | str:
        """Embed the query, and as many texts that lack a vector as two seconds allow. A failure is only logged."""
        try:
            [vector] = _embedded(embedder, [query], is_query=True)
            from memhtml.search._vectors.matrix import Matrix  # needs the embed extra

            if self._matrix is None or self._matrix.kind != (embedder.name, len(vector)):
                file = VectorFile(self._root, embedder.name, of_values=True)
                self._matrix = Matrix(file, embedder.name, len(vector))
            deadline, missing = time.monotonic() + _CATCH_UP_SECONDS, self._matrix.missing(text)
            passages = (
                part for name in dict.fromkeys(missing.values()) for part in embedded_texts(stand_in(name))
            )
            for batch in batched((part for part in passages if key_of(part) in missing), _TEXTS_PER_CALL):
                vectors = _embedded(embedder, batch, is_query=False)
                self._matrix.file.store(
                    zip(map(key_of, batch), (row.tobytes() for row in vectors), strict=True)
                )
                if time.monotonic() > deadline:
                    break
        except (FailureError, OSError, sqlite3.Error) as error:
            logger().warning("values are ranked by their words alone: %s", error)
            return str(error)
        return [Meaning(self._matrix, vector, embedder.floor)]

    def _snapshot_of(self, versions: Mapping[str, str], stand_in: Callable[[str], Record]) -> Snapshot:
        db, self._db = self._db, None  # an update that fails must not be built on
        if db is None or db.execute("SELECT last_id > 2 * size + ? FROM tip", (_SPARE_IDS,)).fetchone()[0]:
            db, self._versions = self._new_database(db), {}
        if versions != self._versions:
            added = [name for name, version in versions.items() if self._versions.get(name) != version]
            with db:
                writer = Writer(db)
                writer.remove(
                    name for name, version in self._versions.items() if versions.get(name) != version
                )
                for start in range(0, len(added), _CHUNK):
                    writer.add(rows_of(map(stand_in, added[start : start + _CHUNK])))
                writer.flush()
                self._blank &= versions.keys()
                db.execute("UPDATE tip SET revision = revision + 1")
        self._db, self._versions = db, versions
        token, revision, span, size = db.execute(
            "SELECT file, revision, last_id + 1, size FROM tip"
        ).fetchone()
        return Snapshot(db, (token, revision), "", span, size)

    def _new_database(self, old: sqlite3.Connection | None) -> sqlite3.Connection:
        if old:
            old.close()
        db = sqlite3.connect(":memory:", check_same_thread=False)
        weakref.finalize(self, db.close).atexit = False
        db.create_function("spells", 2, spells, deterministic=True)
        db.executescript(TABLES + INDEXES)
        # With a space in the token, the vectors are not mapped from a file, as those of a store's own index are.
        db.execute("INSERT INTO tip VALUES ('', ?, 0, 0, 0)", (f"memory {os.urandom(8).hex()}",))
        return db


@functools.lru_cache(_KEPT)
def scratch_index(root: Path, purpose: Hashable) -> ScratchIndex:
    """The index for one purpose in one store. A process keeps the few that it used last."""
    return ScratchIndex(root)


def embedder_of(index: SearchIndex) -> Embedder | None:
    """The embedder that the index was given, or that its store has turned on."""
    found = index._models.embedder()
    return None if isinstance(found, EmbedderUnavailable) else found


def _embedded(embedder: Embedder, texts: Sequence[str], *, is_query: bool) -> Vectors:
    """`vectors_of`, on the event loop whose worker thread this is. Raises `FailureError`."""

    async def embed() -> IOResult[Vectors, EmbedderUnavailable]:
        with Do[EmbedderUnavailable]() as fx:
            return IOSuccess(await vectors_of(fx, embedder, texts, is_query=is_query))
        return IOFailure(fx.failure)

    return unwrap(from_thread.run(embed))


def _with_text(name: str, record: Record, text: str) -> Record:
    """A stand-in for the record, which has no words but those of ``text``."""
    text = text.encode(errors="replace").decode().replace("\0", " ")
    return attrs.evolve(
        record,
        path=name,
        title="",
        tags=(),
        aliases=(),
        entities=(),
        links=(),
        body_text=trim(collapse(text)),
        html=f"<article><pre {VERBATIM}>{escape_text(text)}</pre></article>",
    )
