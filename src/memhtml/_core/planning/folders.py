"""The rule by which no folder grows without end: a large one passes its new records to numbered sub-folders.

The sub-folders are filled in order, so that records written together change few trees. ``_1/00`` to ``_1/99`` come
first, then ``_2/00/00`` to ``_2/99/99``, and so on: one more level holds a hundred times as many records.
"""

import functools
import re
from collections import Counter
from itertools import count
from typing import Final

from memhtml._core.format.paths import archive_slot, is_archived_path
from memhtml._core.head.view import HeadView, count_within, paths_between

LARGE: Final = 1000
"""The entries with which a folder takes no more new records itself."""
FULL: Final = 250
"""The same for one of its sub-folders. It is less, since each clone fills the last one until they sync."""
CROWDED: Final = 2500
"""The entries with which a folder also turns away a record that has a path there, as one from an export has."""

_SUBFOLDER = re.compile(r"(.+)/_([1-9])((?:/[0-9]{2})+)", re.DOTALL)


def subfolder(home: str, number: int) -> str:
    """The sub-folder of ``home`` that is filled in this place, counted from 0.

    >>> subfolder("areas/inbox", 7), subfolder("areas/inbox", 100)
    ('areas/inbox/_1/07', 'areas/inbox/_2/00/00')
    """
    levels = 1
    while number >= 100**levels:
        number, levels = number - 100**levels, levels + 1
    return "/".join([home, f"_{levels}", *re.findall("..", f"{number:0{2 * levels}d}")])


def split_folder(folder: str) -> tuple[str, int | None]:
    """The home and the number of a `subfolder`. Any other folder is its own home, and has no number."""
    found = _SUBFOLDER.fullmatch(folder)
    if not found or found[3].count("/") != int(found[2]):
        return folder, None
    return found[1], sum(100**level for level in range(1, int(found[2]))) + int(found[3].replace("/", ""))


def home_folder(path: str) -> str:
    """The folder in which the record at ``path`` was filed, whichever of its sub-folders holds it."""
    return split_folder(path.rpartition("/")[0])[0]


class Folders:
    """How full the folders of a commit are, with the files that a batch adds. No answer costs more in a large store."""

    def __init__(self, view: HeadView) -> None:
        self._view = view
        self._counted: dict[str, int] = {}
        self._at_most: dict[str, int] = {}
        self._added: Counter[str] = Counter()
        self._open: dict[str, int | None] = {}

    def add(self, path: str) -> None:
        """Count a new file or folder."""
        self._added[path.rpartition("/")[0]] += 1

    def entries(self, folder: str) -> int:
        """The number of files and folders directly in ``folder``. Past `CROWDED`, it may say too few."""
        if folder not in self._counted:
            self._counted[folder] = _count_entries(self._view, folder)
        return self._counted[folder] + self._added[folder]

    def load(self, folder: str, year: int) -> int:
        """`entries`, with those archived from there this year. A slot repeats a path, so this bounds both folders."""
        return sum(map(self.entries, _with_archive(folder, year)))

    def open_in(self, home: str, year: int) -> str:
        """The folder for the next record of ``home``. Once a later one is in use, an earlier one stays closed."""
        if home not in self._open:
            used = (_last_number(self._view, folder) for folder in _with_archive(home, year))
            self._open[home] = max((number for number in used if number is not None), default=None)
        if self._open[home] is None and not self._is_large(home, year):
            return home
        numbers = count(self._open[home] or 0)
        self._open[home] = number = next(n for n in numbers if self.load(subfolder(home, n), year) < FULL)
        return subfolder(home, number)

    def _is_large(self, home: str, year: int) -> bool:
        # The files at any depth are no fewer than the entries, and far quicker to count.
        if home not in self._at_most:
            self._at_most[home] = sum(
                count_within(self._view, folder, LARGE) for folder in _with_archive(home, year)
            )
        added = sum(self._added[folder] for folder in _with_archive(home, year))
        return self._at_most[home] + added >= LARGE and self.load(home, year) >= LARGE


@functools.lru_cache(256)
def _with_archive(folder: str, year: int) -> tuple[str, ...]:
    return (folder,) if is_archived_path(folder) else (folder, archive_slot(folder, year))


def _count_entries(view: HeadView, folder: str) -> int:
    if split_folder(folder)[1] is not None:  # it holds only files
        return count_within(view, folder, CROWDED)
    # "0" follows "/" in ASCII, so a name with "0" after it sorts just past all that is in the folder of that name.
    found, start, page = 0, f"{folder}/", FULL + 1
    while found < CROWDED:
        paths = paths_between(view, start, f"{folder}0", page)
        nested = next((at for at, path in enumerate(paths) if path.find("/", len(folder) + 1) > 0), None)
        if nested is not None:
            inner = paths[nested][: paths[nested].index("/", len(folder) + 1)]
            found, start, page = found + nested + 1, f"{inner}0", 1
        elif len(paths) == page:
            found, start, page = found + page, f"{paths[-1]}\1", page * 4
        else:
            return found + len(paths)
    return found


def _last_number(view: HeadView, home: str) -> int | None:
    """The number of the last sub-folder that has a file."""
    end = f"{home}/_:"  # ":" follows "9"
    while paths := paths_between(view, f"{home}/_1/", end, 1, backwards=True):
        [end] = paths
        its_home, number = split_folder(end.rpartition("/")[0])
        if its_home == home and number is not None:
            return number
    return None
