"""One model's vectors on disk, keyed by a hash of the text embedded. All of it blocks."""

import hashlib
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from memhtml._core.head.cache import connect
from memhtml._core.os.files import ignored_directory

_VERSION = 1
_BATCH = 500
# The sqlite3 module raises the second for a damaged name in the schema.
_FAULTS = (sqlite3.DatabaseError, UnicodeDecodeError)


class VectorFile:
    """A file that is missing or damaged reads as holding less, and the next `store` replaces a damaged one."""

    def __init__(self, root: Path, model: str) -> None:
        self._root = root
        digest = hashlib.sha256(model.encode(errors="replace")).hexdigest()[:16]
        self._path = root / ".memhtml" / "cache" / f"vectors-{_VERSION}-{digest}.db"

    def passages(self, size: int | None = None) -> set[bytes]:
        """The keys that have a vector, of ``size`` bytes if that is given."""
        sized = "" if size is None else f" WHERE length(vector) = {size:d}"
        return {
            key for rows in self._select([(f"SELECT passage FROM vectors{sized}", ())]) for (key,) in rows
        }

    def load(self, passages: Sequence[bytes]) -> Iterator[list[tuple[bytes, bytes]]]:
        """Those of the keys that have a vector, with it, in batches."""
        batches = (passages[start : start + _BATCH] for start in range(0, len(passages), _BATCH))
        query = "SELECT passage, vector FROM vectors WHERE passage IN ({})"
        return self._select((query.format(",".join("?" * len(batch))), batch) for batch in batches)

    def store(self, vectors: Iterable[tuple[bytes, bytes]]) -> None:
        """Raises ``OSError`` and ``sqlite3.Error``."""
        ignored_directory(self._root, "cache")
        rows = list(vectors)
        try:
            self._insert(rows)
        except _FAULTS as error:
            self._discard_if_damaged(error)
            self._insert(rows)

    def _insert(self, rows: list[tuple[bytes, bytes]]) -> None:
        with closing(connect(self._path.as_uri())) as db:
            db.executescript(
                "PRAGMA page_size = 16384; PRAGMA synchronous = NORMAL; BEGIN IMMEDIATE;"
                "CREATE TABLE IF NOT EXISTS vectors (passage BLOB PRIMARY KEY, vector BLOB NOT NULL)"
            )
            db.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", rows)
            db.execute("COMMIT")

    def _select(self, queries: Iterable[tuple[str, Sequence[bytes]]]) -> Iterator[list[Any]]:
        try:
            with closing(connect(f"{self._path.as_uri()}?mode=rw")) as db:
                for query, values in queries:
                    yield db.execute(query, values).fetchall()
        except _FAULTS as error:
            with suppress(OSError):
                self._discard_if_damaged(error)

    def _discard_if_damaged(self, error: Exception) -> None:
        # Busy, full and read-only are all subclasses.
        if type(error) in _FAULTS or "no such column" in str(error):
            self._path.unlink(missing_ok=True)
