"""Which records of the text index are in a scope, kept from one snapshot to the next."""

from memhtml._core.head.conditions import (
    ACTIVE,
    NEVER,
    NOT_A_TASK,
    Condition,
    Conditions,
    operands_of,
    sql_of,
)
from memhtml._values import cached_property
from memhtml.search._text.index import IS_UNUSUAL, Snapshot


class _Shared(bytearray):
    """A mask that no longer changes."""

    @cached_property
    def ones(self) -> int:
        return self.count(1)


def size_of(mask: bytearray) -> int:
    """How many records a mask holds. One that `Mask` gave is counted only once, however many searches use it."""
    return mask.ones if isinstance(mask, _Shared) else mask.count(1)


class Mask:
    """The records in one scope. For a later snapshot of the same file, it reads only the rows that came or went."""

    def __init__(self, scope: Conditions) -> None:
        self._scope = scope
        self._last = ("", 0), bytearray()

    def at(self, text: Snapshot) -> bytearray:
        """One byte for each id: 1 if the record is in scope, and 0 otherwise. Threads share it, so never change it."""
        (token, revision), known = self._last
        if (token, revision) == text.state:
            return known
        if token != text.state[0] or revision > text.state[1] or len(known) > text.span:
            revision, known = text.state[1], bytearray()
        if not known and all(map(_admits_usual_records, self._scope)):
            mask = self._all_but_a_few(text)
        else:
            mask = known + bytes(text.span - len(known))
            for (id,) in text.db.execute("SELECT id FROM removed WHERE revision >= ?", (revision,)):
                mask[id] = 0
            added = f"SELECT id FROM docs WHERE id >= {len(known)} AND {sql_of(self._scope)}"
            for (id,) in text.db.execute(added, operands_of(self._scope)):
                mask[id] = 1
        mask = _Shared(mask)
        self._last = text.state, mask
        return mask

    def _all_but_a_few(self, text: Snapshot) -> bytearray:
        """The mask, without reading every row. Each id from 1 is that of a record, or has been removed."""
        mask = bytearray([1]) * text.span
        mask[0] = 0
        left_out = f"SELECT id FROM docs WHERE {IS_UNUSUAL} AND NOT {sql_of(self._scope)}"
        # Only a damaged index has an id past the mask. It raises IndexError, as in a scan, and is then rebuilt.
        gone = f"SELECT id FROM removed UNION ALL SELECT id FROM docs WHERE id >= {text.span:d}"
        for (id,) in text.db.execute(f"{gone} UNION ALL {left_out}", operands_of(self._scope)):
            mask[id] = 0
        return mask


def _admits_usual_records(condition: Condition) -> bool:
    is_expiry = condition[:2] == ("expires", ">") and condition.operands[0] < NEVER
    return is_expiry or condition in (ACTIVE, NOT_A_TASK)
