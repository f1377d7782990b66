"""Cut the records that a filter means into pages."""

import heapq
import itertools
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal, TypedDict, final

from memhtml._core.head.conditions import all_hold, created_key
from memhtml._core.head.filter import Filter, amended, checked_limit, conditions_of
from memhtml._core.head.selection import newest_records, selected_records
from memhtml._core.os.arguments import known_keywords, one_of, optional_string, whole_number
from memhtml._values import frozen
from memhtml.effect import Raise
from memhtml.failures import InvalidQuery
from memhtml.head import HeadView
from memhtml.record import MemoryType, Record, TaskStatus


class ListOptions(TypedDict, total=False):
    """The keyword arguments of `Store.list`.

    ``order`` is ``path`` by default, and ``newest`` gives first the record that was written last. ``limit`` is 50 by
    default, and ``cursor`` is the ``next_cursor`` of the page before, in the same order. The others are criteria of
    `Filter`, and replace those in ``where``: ``memory_type`` stands for ``memory_types``, and ``tag`` for ``tags``.
    """

    memory_type: MemoryType | None
    workspace: str | None
    tag: str | None
    entity: str | None
    facets: Mapping[str, str | Sequence[str]] | None
    para: Literal["projects", "areas", "resources", "archive"] | None
    task_status: TaskStatus | None
    include_archived: bool
    include_expired: bool
    order: Literal["path", "newest"]
    limit: int
    cursor: str | None


@final
@frozen(kw_only=True)
class Page:
    """Records in the order that was asked for. ``next_cursor`` is ``None`` on the last page."""

    records: tuple[Record, ...]
    next_cursor: str | None


class Listing:
    """The checked arguments of one call to ``function``, which is `Store.list` or `Transaction.list`."""

    def __init__(
        self, fx: Raise[InvalidQuery], function: str, where: Filter | None, options: ListOptions
    ) -> None:
        known_keywords(function, options, ListOptions.__annotations__)
        memory_type, tag = (optional_string(name, options.get(name)) for name in ("memory_type", "tag"))
        keywords = Filter(
            memory_types=memory_type or (),
            workspace=options.get("workspace"),
            tags=() if tag is None else tag,
            entity=options.get("entity"),
            facets=options.get("facets"),
            para=options.get("para"),
            task_status=options.get("task_status"),
            include_archived=options.get("include_archived", False),
            include_expired=options.get("include_expired", False),
        )
        self._after = optional_string("cursor", options.get("cursor")) or ""
        self.newest = one_of("order", options.get("order", "path"), ["path", "newest"]) == "newest"
        if self._after and self.newest != bool(re.match(r"\d{4}-\S*,\S* ", self._after)):
            fx.fail(InvalidQuery(reason="the cursor is not that of a page in this order"))
        self._limit = min(checked_limit(fx, whole_number("limit", options.get("limit", 50))), sys.maxsize - 1)
        self._conditions = conditions_of(fx, amended(where, keywords))

    def committed(self, view: HeadView) -> Iterator[Record]:
        """The view's matching records after the cursor, in order."""
        if self.newest:
            before = self._after.partition(" ")[::2] if self._after else None
            return newest_records(view, self._conditions, before, self._limit + 1)
        return selected_records(view, self._conditions, self._after, self._limit + 1)

    def page(self, records: Iterable[Record]) -> Page:
        """The first page of ``records``, which all match and come in order."""
        found = tuple(itertools.islice(records, self._limit + 1))
        more = len(found) > self._limit
        return Page(records=found[: self._limit], next_cursor=self.place(found[-2]) if more else None)

    def merged(self, others: Iterable[Record], committed: Iterable[Record]) -> Iterable[Record]:
        """Records of `committed`, with those ``others`` that it would give if the view held them."""
        matching = filter(self.means, others)
        due = [record for record in matching if not self._after or self.follows(record, self._after)]
        due.sort(key=self.place, reverse=self.newest)
        return heapq.merge(due, committed, key=self.place, reverse=self.newest)

    def follows(self, record: Record, cursor: str) -> bool:
        """Whether the record belongs after the page that ended with this cursor."""
        return self.place(record) < cursor if self.newest else self.place(record) > cursor

    def means(self, record: Record) -> bool:
        """Whether the record meets the filter."""
        return all_hold(self._conditions, record)

    def place(self, record: Record) -> str:
        """The record's key in this order, which is also the cursor that follows it."""
        return f"{created_key(record)} {record.path}" if self.newest else record.path
