"""Keep the rest of each client's long results apart, within one bound on memory."""

from collections import Counter

from memhtml._api.problems import Json
from memhtml._api.tools.pages import Pages, as_text

_MOST_CHARACTERS = 32 << 20


class Shelf:
    """What is left of long results, by owner and cursor. When it is full, whoever holds most loses their oldest."""

    def __init__(self, room: int = _MOST_CHARACTERS) -> None:
        self._room = room
        self._rests: dict[str, dict[str, tuple[Json, int]]] = {}
        self._held = Counter[str]()

    def keep(self, owner: str, cursor: str, rest: Json) -> None:
        size = len(as_text(rest))
        self._room -= size
        while self._room < 0 and self._held:
            self._drop_oldest(self._held.most_common(1)[0][0])
        self._rests.setdefault(owner, {})[cursor] = rest, size
        self._held[owner] += size

    def kept(self, owner: str, cursor: str) -> Json | None:
        found = self._rests.get(owner, {}).get(cursor)
        return found[0] if found else None

    def _drop_oldest(self, owner: str) -> None:
        rests = self._rests[owner]
        _, size = rests.pop(next(iter(rests)))
        self._room += size
        self._held[owner] -= size
        if not rests:
            del self._rests[owner], self._held[owner]


class OwnPages(Pages):
    """The pages of one token. To any other, its cursors are unknown."""

    def __init__(self, size: int, shelf: Shelf, owner: str) -> None:
        super().__init__(size)
        self._shelf, self._owner = shelf, owner

    def keep(self, cursor: str, rest: Json) -> None:
        self._shelf.keep(self._owner, cursor, rest)

    def kept(self, cursor: str) -> Json | None:
        return self._shelf.kept(self._owner, cursor)
