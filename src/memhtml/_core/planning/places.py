"""Find free paths, given the files of a commit and the paths that a batch has taken so far."""

import functools
import itertools
from collections.abc import Iterator
from datetime import datetime

import attrs

from memhtml._core.format.model import Draft
from memhtml._core.format.paths import (
    archive_slot,
    candidate_paths,
    fold_path,
    is_archived_path,
    is_usable_path,
    normalize_path,
)
from memhtml._core.format.secrets import findings, redacted
from memhtml._core.head.view import HeadView


def is_active_path(path: str) -> bool:
    return is_usable_path(path) and not is_archived_path(normalize_path(path))


class Places:
    """The paths in use. Two collide if any filesystem confuses them: by case, Unicode form, or file and folder."""

    def __init__(self, view: HeadView) -> None:
        # A path is checked again just after it was chosen.
        self._occupant = functools.lru_cache(1)(view.occupant)
        self._files: dict[str, str] = {}
        self._folders: dict[str, str] = {}
        self._untried: dict[str, Iterator[str]] = {}

    def holder(self, path: str) -> str | None:
        """The path of the file that a new file at ``path`` would collide with, if there is one."""
        fold = fold_path(path)
        above = map(self._files.get, _with_parents(fold.rpartition("/")[0]))
        held = self._files.get(fold) or self._folders.get(fold) or next(filter(None, above), None)
        return held or self._occupant(path)

    def take(self, path: str) -> None:
        fold = fold_path(path)
        self._files[fold] = path
        self._folders.update(dict.fromkeys(_with_parents(fold.rpartition("/")[0]), path))

    def free(self, path: str) -> None:
        """Undo `take`. A path of the head stays held, since a batch may not reuse one."""
        self._files.pop(fold_path(path), None)

    def free_path(self, draft: Draft, at: datetime, folder: str | None = None) -> str | None:
        """The first free path for a new record, in ``folder`` if one is given. The caller must take it."""
        if findings({"a name": (draft.title, *draft.tags)}):  # a path is shown in every answer
            draft = attrs.evolve(draft, title=redacted(draft.title), tags=tuple(map(redacted, draft.tags)))
        paths = candidate_paths(draft, at)
        if folder:
            paths = (f"{folder}/{path.rpartition('/')[2]}" for path in paths)
        # Records with one title share an iterator, so that each does not try every earlier name again.
        first = next(paths)
        untried = self._untried.setdefault(first, itertools.chain([first], paths))
        return next((path for path in untried if not self.holder(path)), None)

    def free_slot(self, path: str, year: int) -> str:
        """The record's lowest free archive slot of that year."""
        for generation in itertools.count(1):
            slot = archive_slot(path, year, generation)
            # A file named "archive" is in the way of every generation; validation will say so.
            if fold_path(self.holder(slot) or "archive") == "archive":
                break
        return slot


@functools.lru_cache(1024)
def _with_parents(folder: str) -> tuple[str, ...]:
    return tuple(itertools.accumulate(folder.split("/"), "{}/{}".format)) if folder else ()
