"""Find the records of a view for which some conditions hold, without decoding any other."""

from collections.abc import Iterator

from memhtml._core.format.model import Record
from memhtml._core.head.conditions import (
    NEVER,
    TERMS,
    Condition,
    Conditions,
    conjunction,
    created_key,
    operands_of,
    sql_of,
)
from memhtml._core.head.view import HeadView

_LARGEST_PAGE = 500
_PATHS_PER_PAGE = 20_000
# Up to this many records that have a term are fetched and sorted. With more, a walk in the order of paths is quicker.
_RARE = 1000


def selected_paths(view: HeadView, conditions: Conditions) -> list[str]:
    """The paths of the records, in order."""
    clause = f"type IS NOT NULL AND {sql_of(conditions)} ORDER BY path"
    return [path for (path,) in view._select("path FROM files", clause, *operands_of(conditions))]


def each_path(view: HeadView, conditions: Conditions = ()) -> Iterator[str]:
    """`selected_paths`, lazily. It goes through every record, so it is for work that may want them all."""
    clause = f"path > ? AND type IS NOT NULL AND {sql_of(conditions)} ORDER BY path LIMIT {_PATHS_PER_PAGE}"
    after = ""
    while page := view._select(
        "path FROM files INDEXED BY files_path", clause, after, *operands_of(conditions)
    ):
        yield from (path for (path,) in page)
        [after] = page[-1]


def has_file(view: HeadView, path: str) -> bool:
    """Whether the commit has a file at exactly this path, be it a record or not."""
    return bool(view._select("1 FROM files", "path = ?", path))


def repeated_ids(view: HeadView) -> list[str]:
    """The ids that more than one record has or has had."""
    repeated = "kind = 'id' GROUP BY term HAVING count(*) > 1"
    return [term for (term,) in view._select("term FROM terms CROSS JOIN files USING (id)", repeated)]


def selected_records(
    view: HeadView, conditions: Conditions, after: str = "", wanted: int = _LARGEST_PAGE
) -> Iterator[Record]:
    """The records after the path ``after``, lazily, in the order of their paths. ``wanted`` are read at a time."""
    source, path, tests, operands = _plan(view, conditions)
    size, prefix = min(wanted, _LARGEST_PAGE), _prefix(conditions)
    where = conjunction([view._alive, f"{path} >= ? AND {path} < ?", "type IS NOT NULL", *tests])
    # The page is chosen first, so that no record's text is read only to be sorted out.
    chosen = f"SELECT {source} WHERE {where} ORDER BY {path} LIMIT {size}"
    start, end = max(after + "\0", prefix), prefix + "\U0010ffff"
    while True:
        page = view._records(f"id IN ({chosen}) ORDER BY +path", start, end, *operands)
        yield from page
        if len(page) < size:
            return
        start = page[-1].path + "\0"


def newest_records(
    view: HeadView, conditions: Conditions, before: tuple[str, str] | None, wanted: int
) -> Iterator[Record]:
    """The records that precede a `created_key` and a path, lazily, the last first. ``wanted`` are read at a time."""
    order, size = "ORDER BY created DESC, path DESC", min(wanted, _LARGEST_PAGE)
    tests = f"{view._alive} AND (created, path) < (?, ?) AND created IS NOT NULL AND {sql_of(conditions)}"
    chosen = f"id IN (SELECT id FROM files WHERE {tests} {order} LIMIT {size})"
    while True:
        page = view._records(chosen, *(before or (NEVER, "")), *operands_of(conditions))
        page.sort(key=lambda record: (created_key(record), record.path), reverse=True)
        yield from page
        if len(page) < size:
            return
        before = created_key(page[-1]), page[-1].path


def _plan(view: HeadView, conditions: Conditions) -> tuple[str, str, list[str], list[str]]:
    """How to start from the fewest rows: the source of the ids, what has their paths, the tests and their operands.

    A "+" before a column keeps SQLite from looking rows up by it.
    """
    rare = [condition for condition in conditions if _is_rare(view, condition)]
    single = [
        one
        for one in rare or conditions
        if one.key in TERMS and (one.operator, len(one.operands)) == ("IN", 1)
    ]
    if single and (rare or all(condition.key != "workspace" for condition in conditions)):
        others = tuple(condition for condition in conditions if condition != single[0])
        tests = ["kind = ? AND term = ?", *(f"+{condition.sql}" for condition in others)]
        source = "DISTINCT id FROM terms INDEXED BY terms_term CROSS JOIN files USING (id)"
        return source, "holder", tests, [single[0].key, *single[0].operands, *operands_of(others)]
    leading = rare or [condition for condition in conditions if condition.key not in TERMS]
    tests = [condition.sql if condition in leading else f"+{condition.sql}" for condition in conditions]
    return "id FROM files", "+path" if rare else "path", tests, operands_of(conditions)


def _is_rare(view: HeadView, condition: Condition) -> bool:
    beyond = f"{condition.holders} LIMIT 1 OFFSET {_RARE}"
    return condition.key in TERMS and not view._query(beyond, *condition.operands)


def _prefix(conditions: Conditions) -> str:
    """What the path of every selected record starts with."""
    for condition in conditions:
        match condition:
            case ("para", "IN", (folder,)):
                return f"{folder}/"
    return ""
