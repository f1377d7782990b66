"""Filter records, and cut them into pages."""

import itertools
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal, TypedDict, final

import attrs

from memhtml._core.format.paths import fold_path, workspace_folders, workspace_of
from memhtml._core.format.vocabulary import MEMORY_TYPES, TASK_STATUSES
from memhtml._core.head.selection import Selection
from memhtml._core.os.arguments import (
    flag,
    known_keywords,
    one_of,
    optional_string,
    string,
    strings,
    whole_number,
    wrong_argument,
)
from memhtml.head import HeadView
from memhtml.record import MemoryType, Record, TaskStatus


class ListOptions(TypedDict, total=False):
    """The keyword arguments of `Store.list`. A record must meet every filter that is given.

    ``memory_type``, ``tag`` and ``entity`` ignore letter case. ``facets`` maps a name to its accepted values.
    ``para`` is the top folder. ``limit`` is 50 by default, and ``cursor`` is the ``next_cursor`` of the page before.
    An unknown keyword, type, ``task_status`` or ``para``, or a ``limit`` below 1, raises ``TypeError``.
    """

    memory_type: MemoryType | None
    workspace: str | None
    tag: str | None
    entity: str | None
    facets: Mapping[str, str | Sequence[str]] | None
    para: Literal["projects", "areas", "resources", "archive"] | None
    task_status: TaskStatus | None
    include_archived: bool
    limit: int
    cursor: str | None


@final
@attrs.frozen(kw_only=True)
class Page:
    """Records in the order of their paths. ``next_cursor`` is ``None`` on the last page."""

    records: tuple[Record, ...]
    next_cursor: str | None


class Listing:
    """The checked `ListOptions` of one call to ``function``."""

    def __init__(self, function: str, options: ListOptions) -> None:
        known_keywords(function, options, ListOptions.__annotations__)
        kind, para, facets = options.get("memory_type"), options.get("para"), options.get("facets") or {}
        self._type = None if kind is None else one_of("memory_type", kind, MEMORY_TYPES)
        status = options.get("task_status")
        self._status = None if status is None else one_of("task_status", status, TASK_STATUSES)
        self._folder = (
            one_of("para", para, ("projects", "areas", "resources", "archive")) + "/" if para else ""
        )
        self._workspace, self._tag, self._entity, cursor = (
            optional_string(name, options.get(name)) for name in ("workspace", "tag", "entity", "cursor")
        )
        self._workspaces = workspace_folders(self._workspace) if self._workspace else ()
        self._after = cursor or ""
        self._archived = (
            flag("include_archived", options.get("include_archived")) or self._folder == "archive/"
        )
        if not isinstance(facets, Mapping):
            raise wrong_argument("facets", "a mapping from names to values", facets)
        self._facets = {string("a facet's name", name): strings("facets", it) for name, it in facets.items()}
        self._limit = min(whole_number("limit", options.get("limit", 50)), sys.maxsize - 1)
        if self._limit < 1:
            raise wrong_argument("limit", "at least 1", self._limit)

    def candidates(self, view: HeadView) -> Iterator[Record]:
        """The records after the cursor that the head cache cannot rule out, in the order of their paths."""
        selection = Selection(view, self._folder, archived=self._archived)
        if self._type:
            selection.of_type(self._type)
        if self._workspaces:
            selection.in_workspace(self._workspaces)
        if self._tag is not None:
            selection.with_tag(self._tag)
        if self._entity:
            selection.with_entity(self._entity)
        if self._status:
            selection.with_task_status(self._status)
        for name, values in self._facets.items():
            selection.with_facet(name, values)
        return selection.records(self._after, self._limit + 1)

    def page(self, records: Iterable[Record]) -> Page:
        """The first page of those ``records`` that match. They must come in the order of their paths."""
        found = tuple(itertools.islice(filter(self._matches, records), self._limit + 1))
        more = len(found) > self._limit
        return Page(records=found[: self._limit], next_cursor=found[-2].path if more else None)

    def _matches(self, record: Record) -> bool:
        tag, entity = self._tag, self._entity
        return (
            record.path > self._after
            and (self._archived or not record.archived)
            and record.path.startswith(self._folder)
            and self._type in (None, record.memory_type)
            and self._status in (None, record.task_status)
            and (tag is None or fold_path(tag) in map(fold_path, record.tags))
            and (not self._workspaces or workspace_of(record.path) in self._workspaces)
            and (not entity or entity.lower() in map(str.lower, record.entities))
            and all(
                any(facet.name == name and facet.value in values for facet in record.facets)
                for name, values in self._facets.items()
            )
        )
