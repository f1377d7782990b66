"""Find free paths, given the files of a commit and the paths that a batch has taken so far."""

import functools
import itertools
from collections.abc import Callable, Iterator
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
    suffixed_paths,
)
from memhtml._core.format.secrets import findings, redacted
from memhtml._core.head.view import HeadView, count_within
from memhtml._core.planning.folders import CROWDED, Folders, home_folder

_MOST_GENERATIONS = 20
"""A name that was archived so often in one year is not given again, since each time adds a folder to ``archive/``."""


def is_active_path(path: str) -> bool:
    return is_usable_path(path) and not is_archived_path(normalize_path(path))


class Places:
    """The paths in use. Two collide if any filesystem confuses them: by case, Unicode form, or file and folder."""

    def __init__(self, view: HeadView) -> None:
        # A path is checked again just after it was chosen.
        self._occupant = functools.lru_cache(1)(view.occupant)
        self._view, self._fullness = view, Folders(view)
        self._topics: dict[str, str] = {}
        self._worn_years: dict[int, bool] = {}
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
        if fold not in self._files:
            self._fullness.add(path)
        self._files[fold] = path
        self._folders.update(dict.fromkeys(_with_parents(fold.rpartition("/")[0]), path))

    def free(self, path: str) -> None:
        """Undo `take`. A path of the head stays held, since a batch may not reuse one."""
        self._files.pop(fold_path(path), None)

    def free_path(self, draft: Draft, at: datetime) -> str | None:
        """A session's path for a new record: the first that is free, however large its folder. Take it next."""
        return self._first_free(candidate_paths(_fit_to_show(draft), at))

    def new_path(self, draft: Draft, at: datetime, home: str | None = None) -> str | None:
        """`free_path` for `Store`, by the rule of `Folders`. ``home`` replaces the draft's own folder."""
        paths = candidate_paths(_fit_to_show(draft), at)
        first = next(paths)
        folder = self._fullness.open_in(home or self._with_room(home_folder(first), at.year), at.year)
        moved = (f"{folder}/{path.rpartition('/')[2]}" for path in itertools.chain([first], paths))
        return self._first_free(moved, lambda path: self._is_worn(path, at.year))

    def uncrowded(self, wanted: str, year: int) -> str:
        """The path that a record brings with it or, if that folder is crowded, its name where a new record would go."""
        folder, _, name = wanted.rpartition("/")
        if self._fullness.entries(folder) < CROWDED:
            return wanted
        return f"{self.folder_for(home_folder(wanted), year)}/{name}"

    def paths_for(self, wanted: str, year: int) -> Iterator[str]:
        """Those that are free of the `uncrowded` path and its suffixes."""
        wanted = self.uncrowded(wanted, year)
        return (path for path in itertools.chain([wanted], suffixed_paths(wanted)) if not self.holder(path))

    def folder_for(self, home: str, year: int) -> str:
        """The folder that takes the next record of ``home``: itself, or one of its sub-folders."""
        return self._fullness.open_in(home, year)

    def _with_room(self, home: str, year: int) -> str:
        """``home``, or ``resources`` itself if that is too large to be given one more tag's folder."""
        if home.startswith("resources/") and home not in self._topics:
            is_new = not self.holder(home)
            self._topics[home] = "resources" if is_new and self._is_large("resources", year) else home
            if is_new and self._topics[home] == home:
                self._fullness.add(home)
        return self._topics.get(home, home)

    def _is_large(self, folder: str, year: int) -> bool:
        return self.folder_for(folder, year) != folder

    def _is_worn(self, path: str, year: int) -> bool:
        if year not in self._worn_years:  # seldom, so one question answers for a whole batch
            self._worn_years[year] = bool(
                count_within(self._view, archive_slot("", year, _MOST_GENERATIONS).rstrip("/"), 1)
            )
        return (
            self._worn_years[year]
            and self.holder(slot := archive_slot(path, year, _MOST_GENERATIONS)) == slot
        )

    def _first_free(
        self, paths: Iterator[str], avoided: Callable[[str], bool] = lambda _: False
    ) -> str | None:
        # Records with one title share an iterator, so that each does not try every earlier name again.
        # It must not refer to this object, since that cycle would keep the head cache open until a collection.
        if (first := next(paths, None)) is None:
            return None
        untried = self._untried.setdefault(first, itertools.chain([first], paths))
        return next((path for path in untried if not (avoided(path) or self.holder(path))), None)

    def free_slot(self, path: str, year: int) -> str:
        """The record's lowest free archive slot of that year."""
        for generation in itertools.count(1):
            slot = archive_slot(path, year, generation)
            # A file named "archive" is in the way of every generation; validation will say so.
            if fold_path(self.holder(slot) or "archive") == "archive":
                break
        return slot


def _fit_to_show(draft: Draft) -> Draft:
    """The draft with no credential in what its path is made of, since a path is shown in every answer."""
    if findings({"a name": (draft.title, *draft.tags)}):
        return attrs.evolve(draft, title=redacted(draft.title), tags=tuple(map(redacted, draft.tags)))
    return draft


@functools.lru_cache(1024)
def _with_parents(folder: str) -> tuple[str, ...]:
    return tuple(itertools.accumulate(folder.split("/"), "{}/{}".format)) if folder else ()
