"""Split a long text into passages, at its headings and paragraphs."""

import re
from collections.abc import Iterator
from typing import NamedTuple

# A passage under the first length is joined to the next. A paragraph over the second is cut, to fit in a snippet.
_SHORTEST, _LONGEST = 60, 500
_LONGEST_HEADING = 120
# These are compiled at their first use, since a search of an index that is up to date needs none.
_LINE = r"(?m)^[^\n]*\S"
_HEADING = r" {0,3}(#{1,6})[ \t]+\S"
_HEADING_MARKS = r"^#{1,6}[ \t]+|[ \t]#+$"
_UNDERLINE = r" {0,3}(?:={3,}|-{3,})$"
_FENCE = r"[ \t]*(`{3,}(?=[^`]*$)|~{3,})"
_SPEAKER = r"\w{1,30}(?:(?:\.? |[-'’])\w{1,30}){0,2}(?=: )"
_SPOKEN = f"(?m)^{_SPEAKER}"
# A line that is no continuation of the one before: an item of a list, a row of a table, or a turn of a chat.
_ITEM = rf"[ \t]*(?:[-*+] |\d+[.)] |\|)|{_SPEAKER}"
# The longest start of a text that ends with a sentence, else with a line, else with a word.
_ENDS = tuple(f"(?s).+{end}" for end in (r"(?:[.!?](?=\s)|[。！？])", r"\S(?=\n)", r"\S(?=\s)"))
_FILLED = re.compile(r"\S")


class Span(NamedTuple):
    """A passage, as offsets into its text. ``headings`` are the lines of those that it is under, outermost first."""

    start: int
    end: int
    headings: tuple[str, ...]

    @property
    def titles(self) -> tuple[str, ...]:
        """The headings without their marks."""
        return tuple(re.sub(_HEADING_MARKS, "", heading).rstrip() for heading in self.headings)


def split_text(text: str) -> list[Span]:
    """The passages of a Markdown or plain text, which hold all of it but the space between them.

    Where one ends depends only on the text near it, so an edit leaves the others as they were.
    """
    spans: list[Span] = []
    is_open = False
    for block, is_heading in _blocks(text):
        for span in _pieces(text, block):
            if is_open and not is_heading and span.end - spans[-1].start <= _LONGEST + _SHORTEST:
                spans[-1] = spans[-1]._replace(end=span.end)
            else:
                spans.append(span)
            is_open = is_heading or spans[-1].end - spans[-1].start < _SHORTEST
    return spans


def speakers_of(passage: str) -> str:
    """The names with which the passage's lines start, as in ``Maria: …``."""
    return " ".join(re.findall(_SPOKEN, passage))


def _blocks(text: str) -> Iterator[tuple[Span, bool]]:
    """Each paragraph, item or heading, and whether it is a heading."""
    above: dict[int, str] = {}
    block, fence = None, ""
    patterns = _HEADING, _UNDERLINE, _ITEM, _FENCE
    as_heading, as_underline, as_item, as_fence = (re.compile(pattern).match for pattern in patterns)
    for line in re.finditer(_LINE, text):
        start, title = line.start(), line[0]
        level = len(heading[1]) if not fence and (heading := as_heading(title)) else 0
        is_item = not fence and as_item(title)
        if block and (level or is_item or text.count("\n", block.end, start) > 1):
            yield block, False
            block = None
        if block and not fence and as_underline(title) and _can_be_title(text, block):
            level = 1 if "=" in title else 2
            start, title, block = block.start, text[block.start : block.end], None
        if marks := as_fence(line[0]):
            is_closing = line[0].strip() == marks[1] and marks[1].startswith(fence)
            fence = marks[1] if not fence else "" if is_closing else fence
        if level:
            above = {outer: named for outer, named in above.items() if outer < level}
            above[level] = title.strip()[:_LONGEST_HEADING]
            yield Span(start, line.end(), tuple(above.values())), True
        else:
            block = Span(block.start if block else start, line.end(), tuple(above.values()))
    if block:
        yield block, False


def _can_be_title(text: str, block: Span) -> bool:
    """Under anything but one short line that is no item, an underline is a rule or the end of front matter."""
    if block.end - block.start > _LONGEST_HEADING:
        return False
    over = text[block.start : block.end]
    return "\n" not in over and not re.match(_ITEM, over)


def _pieces(text: str, block: Span) -> Iterator[Span]:
    start = block.start
    while block.end - start > _LONGEST:
        ends = (re.compile(end).match(text, start + _SHORTEST, start + _LONGEST) for end in _ENDS)
        end = next((found.end() for found in ends if found), start + _LONGEST)
        yield block._replace(start=start, end=end)
        start = following.start() if (following := _FILLED.search(text, end)) else block.end
    yield block._replace(start=start)
