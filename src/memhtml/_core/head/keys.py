"""Find the active records that hold values, by the text of their keys. No lookup reads the rows of another key."""

from collections.abc import Iterator
from typing import NamedTuple

from memhtml._core.format.model import Record
from memhtml._core.head.view import HeadView

_FIRST_PAGE, _LARGEST_PAGE = 16, 2048
_HOLDERS = "term, path, blob, expires FROM terms CROSS JOIN files USING (id)"


class Holder(NamedTuple):
    """An active record with this ``key``. ``expires`` is its ``valid_until``, or sorts after every date."""

    key: str
    path: str
    blob_sha: str
    expires: str


def holders_of_key(view: HeadView, key: str) -> list[Record]:
    """The active records with this key. There are several only if a file was copied by hand."""
    rows = view._select(_HOLDERS, "kind = 'key' AND term = ? AND hash IS NOT NULL", key)
    return list(filter(None, (view.get(Holder._make(row).path) for row in rows)))


def holders_between(view: HeadView, start: str, end: str) -> Iterator[Holder]:
    """One holder of each key from ``start`` to just before ``end``, lazily, in the order of the keys."""
    size = _FIRST_PAGE
    while True:
        within = f"kind = 'key' AND term >= ? AND term < ? AND hash IS NOT NULL ORDER BY term LIMIT {size}"
        rows = view._select(_HOLDERS, within, start, end)
        yield from {row[0]: Holder._make(row) for row in rows}.values()
        if len(rows) < size:
            return
        start, size = rows[-1][0] + "\1", min(4 * size, _LARGEST_PAGE)
