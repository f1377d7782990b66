"""The few lines of a hit's snippet that a list has room for, with the matches marked."""

from bisect import bisect_left
from html import escape

from markupsafe import Markup

from memhtml.search import Hit

_BEFORE = 40
# About what a phone shows of a row, and what a desktop does.
_SURELY_SEEN = 100
_LONGEST = 320


def excerpt(hit: Hit) -> Markup:
    """The snippet as plain text, from just before the place where most of the query's words match."""
    text, matches = hit.snippet, hit.matches
    starts = [start for start, _ in matches]
    words = [text[start:end].casefold() for start, end in matches]

    def words_seen(number: int) -> int:
        return len(set(words[number : bisect_left(starts, starts[number] + _SURELY_SEEN)]))

    first = starts[max(range(len(starts)), key=words_seen)] if starts else 0
    position = text.rfind("\n", 0, first) + 1
    if first - position > _BEFORE:
        position = text.find(" ", first - _BEFORE, first) + 1 or first
    limit = position + _LONGEST
    parts = ["…"] if position else []
    for start, end in matches:
        if position <= start and end <= limit:
            parts += escape(text[position:start]), f"<mark>{escape(text[start:end])}</mark>"
            position = end
    return Markup("".join([*parts, escape(text[position:limit]), "…" if text[limit:] else ""]))
