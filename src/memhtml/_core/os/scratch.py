"""Tables for work that has more to remember than memory should hold. All of it blocks, and raises ``OSError``."""

import errno
import heapq
import pickle
import sqlite3
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from memhtml._core.os.cache import connect
from memhtml._core.os.forks import no_fork

V = TypeVar("V")

_CACHE_KIB = 32_000
_PAGE = 500
_IN_MEMORY = 20_000


def as_key(text: str) -> bytes:
    """Any string, in a form that SQLite can store and that sorts alike."""
    return text.encode(errors="surrogatepass")


def from_key(key: bytes) -> str:
    return key.decode(errors="surrogatepass")


class Scratch:
    """A private database. SQLite keeps it in memory while it is small, and then in a temporary file with no name."""

    def __init__(self, tables: str) -> None:
        self._db = connect("")
        weakref.finalize(self, self._db.close).atexit = False
        with self._in_use():
            self._db.executescript(
                f"PRAGMA journal_mode = OFF; PRAGMA cache_size = -{_CACHE_KIB}; {tables}; BEGIN"
            )

    @contextmanager
    def _in_use(self) -> Iterator[None]:
        try:
            with no_fork:
                yield
        except sqlite3.OperationalError as error:
            raise OSError(errno.ENOSPC, f"a temporary file cannot be used: {error}") from error

    def all(self, statement: str, *values: object) -> list[Any]:
        with self._in_use():
            return self._db.execute(statement, values).fetchall()

    def each(self, query: str, *values: object) -> Iterator[Any]:
        """The rows of a query, a few at a time."""
        with self._in_use():
            cursor = self._db.execute(query, values)
            rows = cursor.fetchmany(_PAGE)
        yield from rows
        while len(rows) == _PAGE:
            with self._in_use():
                rows = cursor.fetchmany(_PAGE)
            yield from rows

    def for_each(self, statement: str, rows: Iterable[Sequence[object]]) -> None:
        with self._in_use():
            self._db.executemany(statement, rows)


class Spill(Mapping[str, V]):
    """A mapping that holds only its first keys in memory. Values must be fit for `pickle`. Keys come in order."""

    def __init__(self) -> None:
        self._first: dict[str, V] = {}
        self._rest: Scratch | None = None

    def __setitem__(self, key: str, value: V) -> None:
        if len(self._first) < _IN_MEMORY or key in self._first:
            self._first[key] = value
            return
        self._rest = self._rest or Scratch("CREATE TABLE rest (key BLOB PRIMARY KEY, value BLOB)")
        self._rest.all("REPLACE INTO rest VALUES (?, ?)", as_key(key), pickle.dumps(value))

    def __getitem__(self, key: str) -> V:
        if key not in self._first and self._rest:
            for (stored,) in self._rest.all("SELECT value FROM rest WHERE key = ?", as_key(key)):
                value: V = pickle.loads(stored)
                return value
        return self._first[key]

    def __iter__(self) -> Iterator[str]:
        rest = self._rest.each("SELECT key FROM rest ORDER BY key") if self._rest else ()
        return heapq.merge(sorted(self._first), (from_key(key) for (key,) in rest))

    def __len__(self) -> int:
        return len(self._first) + (
            int(self._rest.all("SELECT count(*) FROM rest")[0][0]) if self._rest else 0
        )
