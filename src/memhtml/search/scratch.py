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
from memhtml.record import Record
from memhtml.search._answer import Searcher
from memhtml.search._text.index import Snapshot, TextIndex, _add, _remove
from memhtml.search._text.query import MAX_QUERY_LENGTH, scrub, spells

_KEPT = 16
_SPARE_IDS = 1000


class ScratchIndex:
    """Ranks texts as a search ranks records by their words. Between calls it indexes only what has changed."""

    def __init__(self, root: Path) -> None:
        self._searcher, self._turn = Searcher(root), threading.Lock()
        self._db: sqlite3.Connection | None = None
        self._versions: Mapping[str, str] = {}

    def scores(
        self, query: str, versions: Mapping[str, str], read: Callable[[str], tuple[Record, str]]
    ) -> dict[str, float]:
        """The score of each name whose text matches, best first. Only the start of an overlong query counts.

        ``versions`` has for each name a string that changes whenever its text does. ``read`` gives that text, and
        the record that has it.
        """
        with no_fork, self._turn:
            text = self._snapshot_of(versions, read)
            query = scrub(query[:MAX_QUERY_LENGTH])
            ranking = self._searcher.rank(query, (), (), max(text.size, 1), "it has no vectors", text)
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
                _remove(
                    db, (name for name, version in self._versions.items() if versions.get(name) != version)
                )
                _add(db, (_with_text(name, *read(name)) for name in added), len(added), None)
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
        db.executescript(TextIndex.tables + TextIndex.indexes)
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
