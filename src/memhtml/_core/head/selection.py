"""Narrow a view's records by the head cache's indexes, so that few have to be decoded."""

import json
from collections.abc import Iterable, Iterator, Sequence

from memhtml._core.format.model import Record
from memhtml._core.format.paths import fold_path
from memhtml._core.head.rows import facet_term
from memhtml._core.head.view import HeadView

_LARGEST_PAGE = 500
# Up to this many records that have a term are fetched and sorted. With more, a walk in the order of paths is quicker.
_RARE = 1000


class Selection:
    """The records under ``folder`` that may meet each condition added. It can give a few that do not."""

    def __init__(self, view: HeadView, folder: str, *, archived: bool) -> None:
        self._view, self._prefix, self._archived = view, folder, archived
        self._conditions = ["type IS NOT NULL"] + ([] if archived else ["path NOT GLOB 'archive/*'"])
        self._values: list[str] = []
        self._has_rare_term = False

    def of_type(self, memory_type: str) -> None:
        self._conditions.append("type = ?")
        self._values.append(memory_type)

    def in_workspace(self, folders: Sequence[str]) -> None:
        homes = [f"projects/{folder}/" for folder in folders]
        # A name with a lone surrogate cannot be given to SQLite, and its slug may still be a folder.
        homes = [home.encode(errors="replace").decode() for home in homes]
        self._conditions.append(f"({' OR '.join(['instr(path, ?)'] * len(homes))})")
        self._values += homes
        if not self._archived and self._prefix in ("", "projects/"):
            self._prefix = homes[0] if len(homes) == 1 else "projects/"

    def with_tag(self, tag: str) -> None:
        self._with_term("'tag'", [fold_path(tag)])

    def with_entity(self, entity: str) -> None:
        self._with_term("'entity', 'lowered entity'", [entity.lower()])

    def with_task_status(self, status: str) -> None:
        self._with_term("'task'", [status])

    def with_facet(self, name: str, values: Iterable[str]) -> None:
        self._with_term("'facet'", [facet_term(name, value) for value in values])

    def _with_term(self, kinds: str, terms: Sequence[str]) -> None:
        holders = f"SELECT id FROM terms WHERE kind IN ({kinds}) AND term IN (SELECT value FROM json_each(?))"
        listed = json.dumps(terms)
        rare = not self._view._query(f"{holders} LIMIT 1 OFFSET {_RARE}", listed)
        self._has_rare_term |= rare
        # A "+" keeps SQLite from looking rows up by that column.
        self._conditions.append(f"{'id' if rare else '+id'} IN ({holders})")
        self._values.append(listed)

    def records(self, after: str, wanted: int) -> Iterator[Record]:
        """Those after the path ``after``, lazily, in the order of their paths. ``wanted`` are read at a time."""
        path, size = "+path" if self._has_rare_term else "path", min(wanted, _LARGEST_PAGE)
        conditions = " AND ".join((f"{path} >= ? AND {path} < ?", *self._conditions))
        start, end = max(after + "\0", self._prefix), self._prefix + "\U0010ffff"
        while True:
            page = self._view._records(
                f"{conditions} ORDER BY {path} LIMIT {size}", start, end, *self._values
            )
            yield from page
            if len(page) < size:
                return
            start = page[-1].path + "\0"
