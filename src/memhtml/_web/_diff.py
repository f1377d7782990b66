"""Compare two versions of a record, word by word."""

import difflib
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from memhtml._core.format.fields import FIELDS, Field
from memhtml._core.format.times import local_time
from memhtml._web._advice import label_of
from memhtml.record import Record

_UNCOMPARED = ("updated_at", "stated_hash", "id", "former_ids", "evidence", "value_options")
_COMPARED = [field for field in FIELDS if field.name not in _UNCOMPARED]
# difflib takes quadratic time. So the texts are cut wherever they share a run of this many words and spaces, and it
# compares only what lies between. A stretch that is longer still is shown as replaced whole.
_RUN = 8
_MOST_WORDS = 600
_CONTEXT = 160


class Piece(NamedTuple):
    """Part of a diff. Its ``fate`` is the name of the element that shows it."""

    fate: Literal["span", "del", "ins"]
    text: str


def shown_values(field: Field, record: Record) -> Iterator[str]:
    """What the record states for a field, as text, with times in this machine's zone."""
    values = map(str, field.stated_by(record))
    return map(local_time, values) if field.kind.shape == "time" else values


def _fields(record: Record, fields: Sequence[Field]) -> dict[str, str]:
    shown = {"Title": record.title, "Text": record.text}
    for field in fields:
        shown.setdefault(label_of(field), ", ".join(shown_values(field, record)))
    return shown | {"Facets": "\n".join(f"{facet.name}: {facet.value}" for facet in record.facets)}


def differences(before: Record, after: Record) -> dict[str, list[Piece]]:
    """The diff of each field that differs, and of the edges, by label. ``after`` may be a correction."""
    is_correction = before.path != after.path
    fields = [field for field in _COMPARED if not (is_correction and field.correction == "left")]
    old, new = _fields(before, fields), _fields(after, fields)
    found = {name: list(pieces(old[name], new[name])) for name in old if old[name] != new[name]}
    if "Text" not in found and before.claim != after.claim:
        found["Claim"] = list(pieces(before.claim, after.claim))
    # That a correction supersedes what it corrects, and leaves the earlier ones to that, is no news.
    was, now = (_edges(record, is_correction) for record in (before, after))
    edges = [Piece("del", edge) for edge in was if edge not in now]
    edges += [Piece("ins", edge) for edge in now if edge not in was]
    return found | ({"Edges": edges} if edges else {})


def _edges(record: Record, without_lineage: bool) -> dict[str, None]:
    shown = (
        edge
        for edge in record.links
        if not (without_lineage and edge.href.startswith("/archive/") and edge.rel == "supersedes")
    )
    return dict.fromkeys(f"{edge.rel.replace('_', ' ')} {edge.href.removeprefix('/')}\n" for edge in shown)


def pieces(before: str, after: str) -> Iterator[Piece]:
    """What was kept, removed and added, in order. The middle of a long kept run is left out."""
    old, new = _words(before), _words(after)
    end = _shared(old[::-1], new[::-1], 0, 0)
    old, new, ending = old[: len(old) - end], new[: len(new) - end], old[len(old) - end :]
    places: dict[int, list[int]] = defaultdict(list)
    for place in range(len(new) - _RUN + 1):
        places[_run_at(new, place)].append(place)
    old_at = new_at = 0
    while old_at < len(old) or new_at < len(new):
        size = _shared(old, new, old_at, new_at)
        yield from _kept(old[old_at : old_at + size])
        old_start, new_start = old_at + size, new_at + size
        old_at, new_at = _next_run(old, new, places, old_start, new_start)
        yield from _changes(old[old_start:old_at], new[new_start:new_at])
    yield from _kept(ending)


def _run_at(words: list[str], place: int) -> int:
    return hash(tuple(words[place : place + _RUN]))


def _next_run(
    old: list[str], new: list[str], places: Mapping[int, list[int]], old_start: int, new_start: int
) -> tuple[int, int]:
    """The nearest places from which both texts agree again for a run of words, or else their ends."""
    best = len(old), len(new)
    for old_at in range(old_start, len(old) - _RUN + 1):
        if old_at + new_start >= sum(best):
            break
        found = places.get(_run_at(old, old_at), [])
        if (index := bisect_left(found, new_start)) < len(found) and old_at + found[index] < sum(best):
            best = old_at, found[index]
    return best


def _words(text: str) -> list[str]:
    return re.findall(r"\w+(?:[.:-]\w+)*|\s+|.", text)


def _shared(old: Sequence[str], new: Sequence[str], old_start: int, new_start: int) -> int:
    """How many words are the same in both, from these places on."""
    most = min(len(old) - old_start, len(new) - new_start)
    return next((at for at in range(most) if old[old_start + at] != new[new_start + at]), most)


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
