"""A text index in memory, which ranks some texts at a cost that owes nothing to the rest of a store. It blocks."""

import functools
import os
import sqlite3
import threading
import weakref
from collections.abc import Callable, Hashable, Mapping
from pathlib import Path

import attrs

from memhtml._core.format.html.markdown import VERBATIM
from memhtml._core.format.markup import escape_text
from memhtml._core.format.text import collapse, trim
from memhtml._core.os.forks import no_fork
from memhtml.head import HeadView
from memhtml.record import Record
from memhtml.search._answer import Searched, Searcher, corpus_of, rank
from memhtml.search._text.building import Writer
from memhtml.search._text.index import INDEXES, TABLES, Snapshot, rows_of
from memhtml.search._text.query import MAX_QUERY_LENGTH, scrub, spells

_KEPT = 16
_SPARE_IDS = 1000
_CHUNK = 250


class ScratchIndex:
    """Ranks texts as a search ranks records by their words. Between calls it indexes only what has changed."""

    def __init__(self, root: Path) -> None:
        self._searcher, self._turn = Searcher(root), threading.Lock()
        self._db: sqlite3.Connection | None = None
        self._versions: Mapping[str, str] = {}

    def scores(
        self,
        view: HeadView,
        query: str,
        versions: Mapping[str, str],
        read: Callable[[str], tuple[Record, str]],
    ) -> dict[str, float]:
        """The score of each name whose text matches, best first. Only the start of an overlong query counts.

        ``versions`` has for each name a string that changes whenever its text does. ``read`` gives that text, and
        the record of ``view`` that has it.
        """
        with no_fork, self._turn:
            text = self._snapshot_of(versions, read)
            query, searched = (
                scrub(query[:MAX_QUERY_LENGTH]),
                [Searched(self._searcher, view, (), None, None)],
            )
            ranking = rank(
                query, max(text.size, 1), searched, "it has no vectors", corpus_of(searched, [text])
            )
            return {found.path: found.score for found in ranking.ranked}

    def _snapshot_of(
        self, versions: Mapping[str, str], read: Callable[[str], tuple[Record, str]]
    ) -> Snapshot:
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
                    writer.add(
                        rows_of(_with_text(name, *read(name)) for name in added[start : start + _CHUNK])
                    )
                writer.flush()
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
        db.execute("INSERT INTO tip VALUES ('', ?, 0, 0, 0)", (os.urandom(8).hex(),))
        return db


@functools.lru_cache(_KEPT)
def scratch_index(root: Path, purpose: Hashable) -> ScratchIndex:
    """The index for one purpose in one store. A process keeps the few that it used last."""
    return ScratchIndex(root)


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
