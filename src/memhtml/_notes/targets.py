"""Finds the note that a link means."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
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

    def add(self, path: str, names: Iterable[str], note: T) -> None:
        if (key := _key(path)) not in self._paths:
            self._paths[key] = note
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
        paths = [path for path in self._stems.get(name.rpartition("/")[2], ()) if path.endswith(f"/{name}")]
        # Among several, take the nearest, and then the one with the shortest path.
        nearest = min(
            paths or self._names.get(_slug(target), []),
            key=lambda path: (-len(os.path.commonpath([own, path])), path.count("/")),
            default=None,
        )
        return self._paths[nearest] if nearest else None
