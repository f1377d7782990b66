"""The lengths that FTS5 keeps of its rows, with which its ranks can be restated for another mean length.

Their layout is in the section "FTS5 Data Structures" of SQLite's documentation.
"""

import itertools
import json
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from memhtml.search._text.index import Snapshot

_KEPT_TOTALS = 8


class Totals(NamedTuple):
    """A number of rows, and the number of tokens in them."""

    rows: int = 0
    tokens: int = 0

    @property
    def mean(self) -> float:
        return self.tokens / self.rows if self.tokens else 1.0


class _Known(NamedTuple):
    """What was read from the file with this token. It never uses an id twice, so none of it goes stale."""

    token: str
    by_row: dict[int, int]
    by_record: dict[int, Totals]


class Lengths:
    """Of one FTS5 table of one index, whose rowid is a record's id followed by ``bits`` bits. Threads share it."""

    def __init__(self, table: str, bits: int = 0) -> None:
        self._table, self.bits = table, bits
        self._known = _Known("", {}, {})
        self._totals: list[tuple[tuple[str, int], bytearray | None, Totals]] = []

    def of(self, text: Snapshot, ids: Collection[int]) -> Mapping[int, int]:
        """The tokens in each row, by rowid. It has at least the rows of these records."""
        return self._loaded(text, ids).by_row

    def totals(self, text: Snapshot, mask: bytearray | None = None) -> Totals:
        """For the rows of the records in ``mask``, or for all, which is what FTS5 itself reckons with."""
        for state, kept_for, totals in self._totals:
            if state == text.state and kept_for is mask:
                return totals
        if mask is None:
            stored = text.db.execute(f"SELECT block FROM {self._table}_data WHERE id = 1").fetchone()
            rows, *by_column = [*_varints(stored[0] if stored else b"")] or [0]
            totals = Totals(rows, sum(by_column))
        else:
            ids = list(itertools.compress(itertools.count(), mask))
            each = map(self._loaded(text, ids).by_record.__getitem__, ids)
            totals = Totals(*map(sum, zip(*each, strict=True)))
        self._totals = [(text.state, mask, totals), *self._totals[: _KEPT_TOTALS - 1]]
        return totals

    def _loaded(self, text: Snapshot, ids: Collection[int]) -> _Known:
        if (known := self._known).token != text.state[0]:
            known = self._known = _Known(text.state[0], {}, {})
        if missing := list(itertools.filterfalse(known.by_record.__contains__, ids)):
            rows = (
                f"SELECT value, sizes.id, sz FROM json_each(?) CROSS JOIN {self._table}_docsize AS sizes "
                f"ON sizes.id >= value << {self.bits} AND sizes.id < (value + 1) << {self.bits}"
            )
            found = dict.fromkeys(missing, Totals())
            for id, rowid, sizes in text.db.execute(rows, (json.dumps(missing),)):
                length = known.by_row[rowid] = sum(sizes if sizes.isascii() else _varints(sizes))
                found[id] = Totals(found[id].rows + 1, found[id].tokens + length)
            known.by_record.update(found)
        return known


def _varints(blob: bytes) -> Iterator[int]:
    value = 0
    for byte in blob:
        value = value << 7 | byte & 0x7F
        if byte < 0x80:
            yield value
            value = 0
