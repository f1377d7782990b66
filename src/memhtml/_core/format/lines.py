"""Merges two edits of a record's text, line by line. Unlike git's merge, it joins edits of neighbouring lines."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import NamedTuple

from memhtml._core.format.text import trim


class Wordings(NamedTuple):
    """Texts with all the edits that fit together. They differ where both sides changed one line in different ways.

    There, ``first`` has the first side's lines, ``second`` the second's, and ``both`` one after the other.
    """

    first: str
    second: str
    both: str

    @property
    def clash(self) -> bool:
        return self.first != self.second


class _Hunk(NamedTuple):
    """A side puts ``lines`` in place of the base's from ``start`` to ``end``."""

    start: int
    end: int
    side: int
    lines: list[str]


def merged_lines(base: str, first: str, second: str) -> Wordings:
    """What both sides add at one place is all kept, the first side's first."""
    was = base.split("\n")
    hunks = sorted(
        hunk for side, text in enumerate((first, second)) for hunk in _hunks(was, text.split("\n"), side)
    )
    texts: tuple[list[str], ...] = ([], [], [])
    position = 0
    for group in _overlapping(hunks):
        start, end = group[0].start, max(hunk.end for hunk in group)
        ours, theirs = (
            _applied(was, start, end, [hunk for hunk in group if hunk.side == side]) for side in (0, 1)
        )
        if len(group) == 1:
            choices = [group[0].lines] * 3
        elif start == end:
            choices = [_together(ours, theirs)] * 3
        else:
            choices = [ours, theirs, _together(ours, theirs)]
        for text, lines in zip(texts, choices, strict=True):
            text += (*was[position:start], *lines)
        position = end
    return Wordings(*(trim("\n".join((*text, *was[position:]))) for text in texts))


def _hunks(was: list[str], now: list[str], side: int) -> Iterator[_Hunk]:
    for kind, start, end, now_start, now_end in SequenceMatcher(None, was, now).get_opcodes():
        if kind != "equal" and end - start == now_end - now_start:
            pairs = enumerate(now[now_start:now_end], start)
            yield from (_Hunk(at, at + 1, side, [line]) for at, line in pairs if line != was[at])
        elif kind != "equal":
            yield _Hunk(start, end, side, now[now_start:now_end])


def _overlapping(hunks: list[_Hunk]) -> Iterator[list[_Hunk]]:
    """The sorted hunks in groups that share a line of the base, or that add lines at the same place."""
    group: list[_Hunk] = []
    end = 0
    for hunk in hunks:
        if group and hunk.start >= end and hunk.end != group[0].start:
            yield group
            group = []
        group.append(hunk)
        end = max(end, hunk.end)
    if group:
        yield group


def _applied(was: list[str], start: int, end: int, hunks: list[_Hunk]) -> list[str]:
    lines: list[str] = []
    for hunk in hunks:
        lines += (*was[start : hunk.start], *hunk.lines)
        start = hunk.end
    return lines + was[start:end]


def _together(ours: list[str], theirs: list[str]) -> list[str]:
    """Both runs of lines, or only the longer if it holds the other."""
    shorter, longer = sorted((ours, theirs), key=len)
    inner, outer = ("\n".join(("", *lines, "")) for lines in (shorter, longer))
    return longer if inner in outer else ours + theirs
