"""Compare two versions of a record, word by word."""

import difflib
import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from memhtml._core.format.fields import BY_NAME, UPDATABLE, Field
from memhtml._core.format.times import local_time
from memhtml.record import Record

# difflib takes quadratic time, so past this many words the middle of a text is shown as replaced whole.
_MOST_WORDS = 2000
_CONTEXT = 160


class Piece(NamedTuple):
    """Part of a diff. Its ``fate`` is the name of the element that shows it."""

    fate: Literal["span", "del", "ins"]
    text: str


def shown_values(field: Field, record: Record) -> Iterator[str]:
    """What the record states for a field, as text, with times in this machine's zone."""
    values = map(str, field.stated_by(record))
    return map(local_time, values) if field.kind.shape == "time" else values


def _fields(record: Record) -> dict[str, str]:
    shown = {"Title": record.title, "Text": record.text}
    for field in (BY_NAME["memory_type"], *UPDATABLE):
        label = re.sub("[-_]", " ", field.name if field.is_list else field.flag).capitalize()
        shown.setdefault(label, " ".join(shown_values(field, record)))
    return shown


def differences(before: Record, after: Record) -> dict[str, list[Piece]]:
    """The diff of each field that differs, by the field's label."""
    old, new = _fields(before), _fields(after)
    return {name: list(pieces(old[name], new[name])) for name in old if old[name] != new[name]}


def pieces(before: str, after: str) -> Iterator[Piece]:
    """What was kept, removed and added, in order. The middle of a long kept run is left out."""
    old, new = _words(before), _words(after)
    start = _shared(old, new)
    end = _shared(old[start:][::-1], new[start:][::-1])
    yield from _kept(old[:start])
    yield from _changes(old[start : len(old) - end], new[start : len(new) - end])
    yield from _kept(old[len(old) - end :])


def _words(text: str) -> list[str]:
    return re.findall(r"\w+(?:[.:-]\w+)*|\s+|.", text)


def _shared(old: Sequence[str], new: Sequence[str]) -> int:
    differing = (at for at, (one, other) in enumerate(zip(old, new, strict=False)) if one != other)
    return next(differing, min(len(old), len(new)))


def _changes(old: list[str], new: list[str]) -> Iterator[Piece]:
    matches = [difflib.Match(len(old), len(new), 0)]
    if max(len(old), len(new)) <= _MOST_WORDS:
        matches = difflib.SequenceMatcher(str.isspace, old, new, autojunk=False).get_matching_blocks()
    old_at = new_at = 0
    for old_start, new_start, size in matches:
        if old_at < old_start:
            yield Piece("del", "".join(old[old_at:old_start]))
        if new_at < new_start:
            yield Piece("ins", "".join(new[new_at:new_start]))
        old_at, new_at = old_start + size, new_start + size
        yield from _kept(old[old_start:old_at])


def _kept(words: Sequence[str]) -> Iterator[Piece]:
    if text := "".join(words):
        is_long = len(text) > 3 * _CONTEXT
        yield Piece("span", f"{text[:_CONTEXT]} […] {text[-_CONTEXT:]}" if is_long else text)
