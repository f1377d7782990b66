"""Finds the note that a link means."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Generic, TypeVar

from memhtml._core.format.paths import fold_path
from memhtml._core.os.scratch import Scratch, as_key, from_key
from memhtml._notes.model import Source

T = TypeVar("T")

_AT_ONCE = 500
_FEW = 8
_TABLES = """
CREATE TABLE paths (number INTEGER PRIMARY KEY, backwards BLOB UNIQUE);
CREATE TABLE names (name BLOB, number INTEGER, PRIMARY KEY (name, number)) WITHOUT ROWID
"""


def backwards(path: str) -> bytes:
    """A key by which paths with one ending sort together."""
    return as_key(path[::-1])


def ending_in(name: str) -> tuple[bytes, bytes]:
    """The range, without its end, of the `backwards` keys of the paths that end in a slash and ``name``."""
    return backwards(f"/{name}"), backwards(f"0{name}")


def _key(path: str) -> str:
    return re.sub(r"\.(?:md|markdown)$", "", fold_path(path))


def _slug(name: str) -> str:
    return re.sub(r"[\s_-]+", "-", fold_path(name).removeprefix("memory://"))


class Targets(Generic[T]):
    """Notes by path, then by stem, then by their other names. Letter case and Unicode form make no difference.

    Paths are absolute, and of several notes with one the first counts. It raises ``OSError``.
    """

    def __init__(self) -> None:
        self._notes: list[T] = []
        self._db = Scratch(_TABLES)
        self._new_paths: list[tuple[int, bytes]] = []
        self._new_names: list[tuple[bytes, int]] = []
        self._nearest: dict[str, dict[str, int]] = {}

    def add(self, path: str, names: Iterable[str], note: T) -> None:
        number = len(self._notes)
        self._notes.append(note)
        self._new_paths.append((number, backwards(_key(path))))
        self._new_names += ((as_key(_slug(name)), number) for name in names)
        if len(self._new_paths) >= _AT_ONCE:
            self._store()

    def _store(self) -> None:
        self._db.for_each("INSERT OR IGNORE INTO paths VALUES (?, ?)", self._new_paths)
        self._db.for_each("INSERT OR IGNORE INTO names VALUES (?, ?)", self._new_names)
        self._new_paths, self._new_names, self._nearest = [], [], {}

    def find(self, source: Source, target: str) -> T | None:
        """The note that ``target`` means in this file, which is the file itself if ``target`` is empty."""
        if self._new_paths:
            self._store()
        own, name = _key(source.path), _key(target)
        if not target:
            return self._first_of([own])
        folders = dict.fromkeys((own.rpartition("/")[0], fold_path(source.root)))
        if (note := self._first_of(os.path.normpath(f"{folder}/{name}") for folder in folders)) is not None:
            return note
        if (nearest := self._nearest.get(name)) is None:
            nearest = _by_folder(candidates := self._candidates(name, target))
            if len(candidates) > _FEW:
                self._nearest[name] = nearest
        # Among several, take the nearest.
        return next((self._notes[nearest[folder]] for folder in _upwards(own) if folder in nearest), None)

    def _first_of(self, paths: Iterable[str]) -> T | None:
        for path in paths:
            for (number,) in self._db.all("SELECT number FROM paths WHERE backwards = ?", backwards(path)):
                return self._notes[int(number)]
        return None

    def _candidates(self, name: str, target: str) -> list[tuple[int, str]]:
        query = "SELECT number, backwards FROM paths"
        rows = self._db.all(f"{query} WHERE backwards >= ? AND backwards < ?", *ending_in(name))
        rows = rows or self._db.all(
            f"{query} JOIN names USING (number) WHERE name = ?", as_key(_slug(target))
        )
        return [(number, from_key(key)[::-1]) for number, key in sorted(rows)]


def _upwards(path: str) -> Iterator[str]:
    """The path and each folder above it, down to the empty string for the root."""
    yield path
    while path:
        yield (path := path.rpartition("/")[0])


def _by_folder(notes: Sequence[tuple[int, str]]) -> dict[str, int]:
    """For each folder that holds any of these numbered paths, the number of the first of the shortest there."""
    shortest: dict[str, int] = {}
    for number, path in sorted(notes, key=lambda note: note[1].count("/")):
        for folder in _upwards(path):
            shortest.setdefault(folder, number)
    return shortest
