"""Change one value of a JSON file that may have comments and trailing commas, and leave every other character as it is.

A path is a sequence of keys and list positions. Text that is not JSON raises ``ValueError``.
"""

import json
import re
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple, TypeAlias

Keys: TypeAlias = Sequence[str | int]

_STRING_OR_COMMENT = re.compile(r'"(?:[^"\\]|\\.)*"|//[^\n]*|/\*.*?\*/', re.DOTALL)
_STRING_OR_TRAILING_COMMA = re.compile(r'"(?:[^"\\]|\\.)*"|,(?=\s*[}\]])')
_GAP = re.compile(r"[\s,:]*")
_decode = json.JSONDecoder().raw_decode


class _Member(NamedTuple):
    """Where a member of an object or a list starts, where its value starts, and where it ends."""

    key: str | int
    start: int
    value: int
    end: int


def load(text: str, *, trailing_commas: bool = False) -> Any:
    return json.loads(_bare(text) if trailing_commas else _without_comments(text))


def put(text: str, path: Keys, value: object) -> str:
    """Set the value at ``path``, creating the containers that are missing. A new member goes last."""
    bare = _bare(text)
    at = _skip(bare, 0)
    unit = found[1] if (found := re.search(r'\n([ \t]+)"', bare)) else "  "
    for depth, key in enumerate(path, 1):
        members, close = _members(bare, at)
        if (member := _last(members, key)) is None:
            for inner in reversed(path[depth:]):
                value = {inner: value} if isinstance(inner, str) else [value]
            label = f"{json.dumps(key)}: " if isinstance(key, str) else ""
            if members and "\n" not in text[at:close]:  # what is on one line stays so
                end = members[-1].end
                return f"{text[:end]}, {label}{json.dumps(value, ensure_ascii=False)}{text[end:]}"
            end = len(text[:close].rstrip())  # after any comment
            before, comma = text[:end], ""
            if members and _comma_after(text, members[-1].end) is not None:
                comma = ","
            elif members:
                before = f"{text[: members[-1].end]},{text[members[-1].end : end]}"
            after = text[end:] if "\n" in text[end:close] else f"\n{unit * (depth - 1)}{text[close:]}"
            return f"{before}\n{unit * depth}{label}{_written(value, unit, depth)}{comma}{after}"
        at = member.value
    return text[:at] + _written(value, unit, len(path)) + text[_decode(bare, at)[1] :]


def remove(text: str, path: Keys, kept: Collection[Keys] = ()) -> str:
    """Remove the value at ``path``, which must exist, and each container that this empties, unless it is ``kept``."""
    bare = _bare(text)
    at = _skip(bare, 0)
    for key in path:
        opening, (members, close) = at, _members(bare, at)
        member = _last(members, key)
        assert member
        at, start, end = member.value, member.start, member.end
    if (text[opening + 1 : start] + text[end:close]).strip() in ("", ","):
        stays = not path[1:] or path[:-1] in kept
        return text[: opening + 1] + text[close:] if stays else remove(text, path[:-1], kept)
    if (comma := _comma_after(text, end)) is not None:
        text = text[:comma] + text[comma + 1 :]
    elif members[1:]:
        comma = bare.index(",", members[-2].end)
        text, start, end = text[:comma] + text[comma + 1 :], start - 1, end - 1
    # The line goes too, unless what follows would then join a comment.
    return text[:start].rstrip(None if text[end] == "\n" else " ") + text[end:]


def _without_comments(text: str) -> str:
    """The text with spaces for its comments, so that every position stays."""
    return _STRING_OR_COMMENT.sub(_blank_unless_string, text)


def _bare(text: str) -> str:
    """The same, with spaces for its trailing commas too."""
    return _STRING_OR_TRAILING_COMMA.sub(_blank_unless_string, _without_comments(text))


def _blank_unless_string(found: re.Match[str]) -> str:
    return found[0] if found[0][0] == '"' else re.sub(".", " ", found[0])


def _comma_after(text: str, end: int) -> int | None:
    """The position of the comma that follows the value which ends here, if one does."""
    found = re.match(r"\s*,", _without_comments(text)[end:])
    return end + found.end() - 1 if found else None


def _skip(bare: str, at: int) -> int:
    gap = _GAP.match(bare, at)
    return gap.end() if gap else at


def _members(bare: str, opening: int) -> tuple[list[_Member], int]:
    """The members of the object or list that opens at this position, and the position of its closing bracket."""
    members: list[_Member] = []
    at = _skip(bare, opening + 1)
    while bare[at] not in "}]":
        key, after = _decode(bare, at) if bare[opening] == "{" else (len(members), at)
        value = _skip(bare, after)
        members.append(_Member(key, at, value, _decode(bare, value)[1]))
        at = _skip(bare, members[-1].end)
    return members, at


def _last(members: Sequence[_Member], key: str | int) -> _Member | None:
    """Of members with one key, the last is the one that a client reads."""
    return next((member for member in reversed(members) if member.key == key), None)


def _written(value: object, unit: str, depth: int) -> str:
    return json.dumps(value, indent=unit, ensure_ascii=False).replace("\n", f"\n{unit * depth}")
