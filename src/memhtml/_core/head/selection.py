"""Find the records of a view for which some conditions hold, without decoding any other."""

from collections.abc import Iterator

from memhtml._core.format.model import Record
from memhtml._core.head.conditions import TERMS, Conditions, operands_of, sql_of
from memhtml._core.head.view import HeadView

_LARGEST_PAGE = 500
# Up to this many records that have a term are fetched and sorted. With more, a walk in the order of paths is quicker.
_RARE = 1000


def selected_paths(view: HeadView, conditions: Conditions) -> list[str]:
    """The paths of the records, in order."""
    clause = f"type IS NOT NULL AND {sql_of(conditions)} ORDER BY path"
    return [path for (path,) in view._select("path FROM files", clause, *operands_of(conditions))]


def selected_records(
    view: HeadView, conditions: Conditions, after: str = "", wanted: int = _LARGEST_PAGE
) -> Iterator[Record]:
    """The records after the path ``after``, lazily, in the order of their paths. ``wanted`` are read at a time."""
    # A "+" before a column keeps SQLite from looking rows up by that column.
    tests, path, prefix = ["type IS NOT NULL"], "path", ""
    for condition in conditions:
        if condition.key not in TERMS:
            tests.append(condition.sql)
        elif view._query(f"{condition.holders} LIMIT 1 OFFSET {_RARE}", *condition.operands):
            tests.append(f"+{condition.sql}")
        else:
            tests.append(condition.sql)
            path = "+path"
        match condition:
            case ("para", "IN", (folder,)):
                prefix = f"{folder}/"
    size = min(wanted, _LARGEST_PAGE)
    clause = f"{path} >= ? AND {path} < ? AND {' AND '.join(tests)} ORDER BY {path} LIMIT {size}"
    start, end = max(after + "\0", prefix), prefix + "\U0010ffff"
    while True:
        page = view._records(clause, start, end, *operands_of(conditions))
        yield from page
        if len(page) < size:
            return
        start = page[-1].path + "\0"
