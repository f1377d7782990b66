"""Finds the note that a link means."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Generic, TypeVar

from memhtml._core.format.paths import fold_path
from memhtml._notes.model import Source

T = TypeVar("T")


def _key(path: str) -> str:
    return re.sub(r"\.(?:md|markdown)$", "", fold_path(path))


def _slug(name: str) -> str:
    return re.sub(r"[\s_-]+", "-", fold_path(name).removeprefix("memory://"))


class Targets(Generic[T]):
    """Notes by path, then by stem, then by their other names. Letter case and Unicode form make no difference."""

    def __init__(self) -> None:
        self._paths: dict[str, T] = {}
        self._stems: dict[str, list[str]] = defaultdict(list)
        self._names: dict[str, list[str]] = defaultdict(list)
        self._endings: dict[str, dict[str, list[str]]] = {}
        self._nearest: dict[str, dict[str, str]] = {}

    def add(self, path: str, names: Iterable[str], note: T) -> None:
        if (key := _key(path)) not in self._paths:
            self._paths[key] = note
            self._endings.clear()
            self._nearest.clear()
            self._stems[key.rpartition("/")[2]].append(key)
            for name in set(map(_slug, names)):
                self._names[name].append(key)

    def find(self, source: Source, target: str) -> T | None:
        """The note that ``target`` means in this file, which is the file itself if ``target`` is empty."""
        own, name = _key(source.path), _key(target)
        if not target:
            return self._paths.get(own)
        for folder in (own.rpartition("/")[0], fold_path(source.root)):
            if (path := os.path.normpath(f"{folder}/{name}")) in self._paths:
                return self._paths[path]
        if name not in self._nearest:
            self._nearest[name] = _by_folder(self._ending_in(name) or self._names.get(_slug(target), []))
        # Among several, take the nearest.
        nearest = next(filter(None, map(self._nearest[name].get, _upwards(own))), None)
        return self._paths[nearest] if nearest else None

    def _ending_in(self, name: str) -> list[str]:
        stem = name.rpartition("/")[2]
        if stem not in self._endings:
            endings = self._endings[stem] = defaultdict(list)
            for path in self._stems.get(stem, ()):
                for folder in _upwards(path):
                    endings[path[len(folder) + 1 :]].append(path)
        return self._endings[stem].get(name, [])


def _upwards(path: str) -> Iterator[str]:
    """The path and each folder above it, down to the empty string for the root."""
    yield path
    while path:
        yield (path := path.rpartition("/")[0])


def _by_folder(paths: Iterable[str]) -> dict[str, str]:
    """For each folder that holds any of ``paths``, the first of the shortest there."""
    shortest: dict[str, str] = {}
    for path in sorted(paths, key=lambda path: path.count("/")):
        for folder in _upwards(path):
            shortest.setdefault(folder, path)
    return shortest
