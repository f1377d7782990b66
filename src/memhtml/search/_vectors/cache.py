"""The files that cache each model's vectors."""

import hashlib
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from memhtml._core.format.model import Record
from memhtml._core.git.listing import batched
from memhtml._core.git.private import private_path
from memhtml._core.os.cache import DIRECTORY, READ_ERRORS, connect
from memhtml._core.os.files import create_if_absent, ignored_directory
from memhtml._core.os.forks import no_fork
from memhtml._core.os.links import unlinked_folder
from memhtml.search._text.index import embedded_texts, key_of, passage_of

_VERSION = 1
_KEYS_PER_QUERY = 500
_MAPPED = "mapped"
_OF_VALUES = "values"


class VectorFile:
    """The cache of one model's vectors, keyed by a hash of the embedded text. Its methods block.

    It belongs to no commit, so it is only ever added to. A damaged file is deleted and reads as empty.
    ``of_values`` picks the file for the texts by which values are ranked, which a record alone does not tell.
    """

    def __init__(self, root: Path, model: str, *, of_values: bool = False) -> None:
        self._root = root
        self._digest = digest = hashlib.sha256(model.encode(errors="replace")).hexdigest()[:16]
        self._path = root / DIRECTORY / f"{_OF_VALUES if of_values else 'vectors'}-{_VERSION}-{digest}.db"

    def held(self, passages: Sequence[bytes], size: int | None = None) -> set[bytes]:
        """Those of the keys that have a vector, of ``size`` bytes if that is given."""
        sized = "1" if size is None else f"length(vector) = {size:d}"
        return {key for rows in self._among(passages, "passage", sized) for (key,) in rows}

    def load(self, passages: Sequence[bytes]) -> Iterator[list[tuple[bytes, bytes]]]:
        """Batches of ``(key, vector)`` pairs, for those of the keys that have a vector."""
        return self._among(passages, "passage, vector", "typeof(vector) = 'blob'")

    def _among(self, passages: Sequence[bytes], columns: str, condition: str) -> Iterator[list[Any]]:
        query = f"SELECT {columns} FROM vectors WHERE passage IN ({{}}) AND {condition}"
        if passages:
            batches = batched(passages, _KEYS_PER_QUERY)
            yield from self._select((query.format(",".join("?" * len(batch))), batch) for batch in batches)

    def mapped_stems(self, token: str) -> tuple[Path | None, Path | None]:
        """How the mapped files of the records and the passages of one text index start. Older ones are deleted.

        They are ``None`` if that index is temporary, or the folder cannot be used.
        """
        with suppress(OSError):
            private_path(self._root, DIRECTORY)
            folder = unlinked_folder(self._root, DIRECTORY)
            if token.isalnum():
                for old in folder.glob(f"{_MAPPED}-*"):
                    if not old.name.startswith(f"{_MAPPED}-{token}-"):
                        old.unlink(missing_ok=True)
                start = f"{_MAPPED}-{token}-{self._digest}"
                return folder / f"{start}-records", folder / f"{start}-passages"
        return None, None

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

    def forget(self, keys: Iterable[bytes]) -> None:
        """Delete the vectors of these keys, from free pages too. Raises ``OSError``."""
        _erase(self._path, keys)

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


def _erase(file: Path, keys: Iterable[bytes]) -> None:
    try:
        with no_fork, closing(connect(f"{file.as_uri()}?mode=rw")) as db:
            db.executemany("DELETE FROM vectors WHERE passage = ?", ((key,) for key in keys))
            db.execute("VACUUM")
    except READ_ERRORS:
        for part in file.parent.glob(f"{file.name}*"):
            part.unlink(missing_ok=True)


def forget_vectors(root: Path, records: Sequence[Record]) -> None:
    """Delete these records' vectors, from free pages too. It blocks, and raises ``OSError``.

    The others stay, since making them again can take hours. Those by which values are ranked go with any one value.
    """
    if any(record.key for record in records):
        for file in private_path(root, DIRECTORY).glob(f"{_OF_VALUES}-*"):
            file.unlink(missing_ok=True)
    # Release 1.1 embedded the start of a long record as one text, and that vector may still be there.
    keys = {key_of(text) for record in records for text in (passage_of(record), *embedded_texts(record))}
    for file in private_path(root, DIRECTORY).glob("vectors-*.db") if keys else ():
        _erase(file, keys)
    # Only now, or a search could copy the vectors into a new one.
    for file in (root / DIRECTORY).glob(f"{_MAPPED}-*") if keys else ():
        file.unlink(missing_ok=True)
