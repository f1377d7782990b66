"""Cut a tool's result into pages, since clients truncate or discard one that is too long."""

import json
import os
from typing import Annotated, Any, NamedTuple

from memhtml._api.operation import Answer, tool
from memhtml._api.problems import Fx, Json, Problem
from memhtml._api.requests import Argument

MIN_PAGE_SIZE = 2000
_KEPT = 16
_NOTE_ROOM = 200


def as_text(data: object) -> str:
    """The JSON text of a result, whose length is what a page size limits."""
    return json.dumps(data, ensure_ascii=False, separators=(",", ":"))


class Pages:
    """Holds what is left of the last few long results, so that going on never repeats a change."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.remainders: dict[str, Json] = {}

    def first(self, data: Json) -> Json:
        """The data if it fits. Otherwise its start, with ``more`` and ``more_cursor`` saying how to go on."""
        if len(as_text(data)) <= self.size:
            return data
        # A record's body is its text again, on one line.
        data = {key: value for key, value in data.items() if key != "body" or "text" not in data}
        cut: tuple[Json, Json | None] = _cut(data, self.size - _NOTE_ROOM, self.size // 2)
        page, rest = cut
        if rest is None:
            return page
        self.keep(cursor := os.urandom(6).hex(), rest)
        note = f"This is one page. Call memory_more with cursor {cursor} for the rest."
        return page | {"more": note, "more_cursor": cursor}

    def keep(self, cursor: str, rest: Json) -> None:
        self.remainders[cursor] = rest
        if len(self.remainders) > _KEPT:
            del self.remainders[next(iter(self.remainders))]

    def kept(self, cursor: str) -> Json | None:
        return self.remainders.get(cursor)


class More(NamedTuple):
    cursor: Annotated[str, Argument("A more_cursor.")]


@tool("memory_more", "reads")
async def more(fx: Fx, pages: Pages, request: More) -> Answer[None]:
    """The next page of a long result. Its texts and lists continue those of the page before."""
    if (rest := pages.kept(request.cursor)) is None:
        fx.fail(Problem("ERR_INVALID_FLAG", "that cursor is unknown or too old", ("Repeat the first call.",)))
    return Answer("page", None, rest)


def _cut(value: Any, room: int, largest_whole: int) -> tuple[Any, Any]:
    """A start of ``value`` whose JSON fits in ``room``, and the rest. Either is ``None`` if it would be empty.

    A part that is no longer than ``largest_whole`` is never divided.
    """
    if isinstance(value, str):
        length = max(room - 2, 0)
        while length and (size := len(as_text(value[:length]))) > room:
            length = length * room // size
        return value[:length] or None, value[length:] or None
    if isinstance(value, dict):
        # Short fields come first, and a listing's own cursor last, or an agent would skip what lies between.
        keys = sorted(value, key=lambda key: (key == "next_cursor", len(as_text(value[key]))))
        parts = [(key, value[key]) for key in keys]
    else:
        parts = [(None, item) for item in value]
    taken, room = [], room - 2
    for at, (key, part) in enumerate(parts):
        room -= 1 if key is None else len(as_text(key)) + 2
        size = len(as_text(part))
        if size <= room:
            taken.append((key, part))
            room -= size
            continue
        left = parts[at:]
        if size > largest_whole:
            start, rest = _cut(part, room, largest_whole)
            taken += [(key, start)] if start else []
            left[0] = key, rest
        return _rebuilt(value, taken), _rebuilt(value, left)
    return value, None


def _rebuilt(like: object, parts: list[tuple[Any, Any]]) -> object:
    return (dict(parts) if isinstance(like, dict) else [part for _, part in parts]) or None
