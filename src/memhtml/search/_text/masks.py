"""Which records of the text index are in a scope, kept from one snapshot to the next."""

from memhtml._core.head.conditions import Conditions, operands_of, sql_of
from memhtml.search._text.index import Snapshot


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
        mask = known + bytes(text.span - len(known))
        for (id,) in text.db.execute("SELECT id FROM removed WHERE revision >= ?", (revision,)):
            mask[id] = 0
        added = f"SELECT id FROM docs WHERE id >= {len(known)} AND {sql_of(self._scope)}"
        for (id,) in text.db.execute(added, operands_of(self._scope)):
            mask[id] = 1
        self._last = text.state, mask
        return mask
