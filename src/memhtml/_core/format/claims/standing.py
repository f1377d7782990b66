"""Finds whether a claim that someone chose still stands in a new text."""

import re
from collections.abc import Iterator

from memhtml._core.format.claims.prose import Layout, lay_out
from memhtml._core.format.model import Record
from memhtml._core.format.text import flatten

_LINE_START = r"(?:\A|\n)[ \t]*+(?:(?:[-*+>\u2022]|\d{1,3}[.)])[ \t]++)*+\Z"
_STOP = "[.!?\u2026\u3002\uff01\uff1f][\"')\u201d\u2019]*+"
# Enough of the text on each side of a claim to hold the word next to it.
_NEAR = 80


def is_chosen(record: Record) -> bool:
    """Whether the record's claim is not the one that its text would get by itself."""
    return flatten(_claim_of(lay_out(record.title, record.text, None))) != flatten(record.claim)


def keeping_claim(layout: Layout, old: Record) -> Layout:
    """``layout`` with the claim of ``old``, if that was chosen and the text still states it.

    The new text must have it outside code, and on each side of it either the edge of a sentence or the word that
    was there before.
    """
    if not is_chosen(old):
        return layout
    old_text, claim = old.text, old.claim
    was_at = _on_one_line(old_text).find(claim)
    was = _neighbours(old_text, was_at, was_at + len(claim)) if was_at >= 0 else (None, None)
    first_prose = next((block for block in layout.blocks if block.kind == "prose"), None)
    for block in layout.blocks:
        text = "" if block.kind == "code" else layout.text[block.start : block.end]
        for start, end in _places(text, claim):
            before, after = _neighbours(text, start, end)
            starts = _starts_sentence(text, start) or before == was[0]
            if starts and (_ends_sentence(text, start, end) or after == was[1]):
                # Only the first paragraph may hold the mark. Elsewhere, the claim stands apart from the text.
                span = block.start + start, block.start + end
                return layout._replace(claim=span if block is first_prose else claim)
    return layout


def _claim_of(layout: Layout) -> str:
    return layout.claim if isinstance(layout.claim, str) else layout.text[slice(*layout.claim)]


def _on_one_line(text: str) -> str:
    return text.replace("\n", " ")


def _places(text: str, claim: str) -> Iterator[tuple[int, int]]:
    line, end = _on_one_line(text), 0
    while (start := line.find(claim, end)) >= 0:
        end = start + len(claim)
        yield start, end


def _neighbours(text: str, start: int, end: int) -> tuple[str, str]:
    """The word before a span, backwards, and the word after it. Each starts with the space between, if any."""
    return _first_word(text[max(start - _NEAR, 0) : start][::-1]), _first_word(text[end : end + _NEAR])


def _first_word(text: str) -> str:
    return re.split(r"(?<=\S)\s", text, maxsplit=1)[0]


def _starts_sentence(text: str, start: int) -> bool:
    return bool(re.search(rf"{_LINE_START}|{_STOP}\s*+\Z", text[max(start - _NEAR, 0) : start]))


def _ends_sentence(text: str, start: int, end: int) -> bool:
    if re.match(rf"[ \t]*+(?:\n|\Z)|{_STOP}(?:\s|\Z)", text[end : end + _NEAR]):
        return True
    return bool(re.search(rf"{_STOP}\Z", text[start:end][-_NEAR:])) and not re.match("[0-9A-Za-z]", text[end])
