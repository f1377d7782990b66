"""Divides prose into the blocks of an article, and chooses its claim. No character is changed or dropped.

Markdown is read only far enough to tell paragraphs from code. Positions are found in a copy of the text in which
a lone CR is an LF, and the blocks are then cut from the text itself.
"""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from memhtml._core.format.claims.sentences import MAX_CLAIM, sentence_end, shortened
from memhtml._core.format.html.checks import shown_block_tag
from memhtml._core.format.text import WIDE_SPACE, flatten, is_blank, trim

_ITEM = r"(?:[-*+\u2022]|\d{1,3}[.)]|\(\w{1,3}\)|[a-z]\))[ \t]++(?:\[[ xX]\][ \t]++)?"
_HEADING = r"#{1,6}[ \t]++"
_MARKERS = rf"[ \t]*+(?:>[ \t]*+|{_ITEM}|{_HEADING})*+"
_FENCE = rf"[ \t]*+(?:>[ \t]*+|{_ITEM})*+(`{{3,}}+(?!.*`)|~{{3,}}+)"
_RULE = r"[-=*_:| \t]{3,}+$"
_STARTS_BLOCK = rf"(?m)[ \t]*+(?:{_ITEM}|{_HEADING}|[>|]|```|~~~|{_RULE})"
_INDENTED = r"(?m)^(?:>++ )?[ \t\f]"
_FRONT_MATTER = r"---[ \t]*+\n(?=[\w-]++:)(?:.*+\n)+?---[ \t]*+(?=\n|\Z)"
_PARAGRAPHS = r"[A-Z][a-z]*+ [^\n\r<`~]*+(?:\n\n[A-Za-z][^\n\r<`~]*+)*+"
# A table's row, a shell prompt, JSON, a comment, a callout's label, or nothing but an address, an image or code.
_NOT_PROSE = (
    r"\||\$ |#!|\{\s*+(?:\"|$)|\[\s*+[{\"]|\"[^\"]*+\":|<!--|\[!\w++\]\s*+$"
    r"|(?:\w++://\S++|!\[[^\]]*+\]\([^)]*+\)|!\[\[[^\]]*+\]\]|`++[^`]*+`++)\s*+$"
)


class Block(NamedTuple):
    """A span of the text. ``prose`` becomes a ``<p>``, ``lines`` a ``<pre>``, and ``code`` is fenced."""

    kind: Literal["prose", "lines", "code"]
    start: int
    end: int


class Layout(NamedTuple):
    """A text in blocks, with only blank space between them.

    ``claim`` is a span within the first ``prose`` block, or else a claim that stands apart from the text.
    """

    text: str
    claim: tuple[int, int] | str
    blocks: list[Block]


def lay_out(title: str, body: str, claim: str | None, *, literal: bool = False) -> Layout:
    """Lay out a draft's prose. With ``literal``, a paragraph that shows a block tag is kept as lines.

    So is the indentation of a first line that looks like code.
    """
    claim, body = trim((claim or "").replace("\r\n", "\n")), body.replace("\r\n", "\n")
    text = literal_text(body) if literal and not claim else _joined(claim, body)
    if not claim and _is_one_sentence(text):
        return Layout(text, (0, len(text)), [Block("prose", 0, len(text))])
    if usual := _as_paragraphs(text, claim):
        return usual
    shape = text.replace("\r", "\n")
    blocks = list(_blocks(shape, 0, len(shape), literal))
    span = (0, len(claim)) if claim else _first_sentence(shape, blocks)
    if span is None:
        return Layout(text, _as_claim(title), blocks)
    start = shape.rfind("\n", 0, span[0]) + 1
    end = _line_end(shape, span[1])
    lead = shape[start:end]
    # Indentation must count in the hash, and so be in a <pre>, where a claim cannot be.
    if re.search(_INDENTED, lead) or (literal and shown_block_tag(lead)):
        is_indented_markup = not literal and shown_block_tag(lead) and blocks[0].kind == "prose"
        if not is_indented_markup:
            return Layout(text, claim if claim and not literal else _as_claim(shape[slice(*span)]), blocks)
    before = list(_blocks(shape, 0, start, literal))
    if all(block.kind == "prose" for block in before):
        before, start = [], 0
    # The claim must be in the first <p>.
    before = [block._replace(kind="lines") if block.kind == "prose" else block for block in before]
    after = list(_blocks(shape, end + 1, len(shape), literal))
    if after and after[0].kind == "prose" and after[0].start == end + 1:
        end = after.pop(0).end
    return Layout(text, span, [*before, Block("prose", start, end), *after])


def literal_text(body: str) -> str:
    """``body`` without the blank space around it, apart from the indentation of a first line that looks like code."""
    indent = _code_indent(body)
    return trim(body) if indent.strip(" \t") else indent + trim(body)


def compacted(layout: Layout) -> Iterator[Layout]:
    """Yield layouts of the same text with ever less markup, for a record that would pass the size limit."""
    text, claim, blocks = layout
    if isinstance(claim, str):
        yield Layout(text, claim, [Block("lines", 0, len(text))])
        claim = (0, len(shortened(text[: MAX_CLAIM + 1])))
    elif len(blocks) > 1 and blocks[0].kind == "prose":
        yield Layout(text, claim, [blocks[0], Block("lines", blocks[1].start, len(text))])
    yield Layout(text, claim, [Block("prose", 0, len(text))])


def _is_one_sentence(text: str) -> bool:
    """A quick test for the commonest text, which needs none of the rules."""
    return len(text) <= MAX_CLAIM and bool(re.fullmatch(r"[A-Z][a-z]*+ [A-Za-z0-9 ,'-]*+\.?", text))


def _as_paragraphs(text: str, claim: str) -> Layout | None:
    """The layout of the next commonest text: unwrapped paragraphs without markup, which begin with their claim."""
    if not re.fullmatch(_PARAGRAPHS, text):
        return None
    blocks = [Block("prose", start, start + len(line)) for start, line in _lines(text, 0, len(text)) if line]
    end = len(claim) or sentence_end(text[: min(blocks[0].end, 2 * MAX_CLAIM)])
    return Layout(text, (0, end), blocks) if end and end <= min(MAX_CLAIM, blocks[0].end) else None


def _joined(claim: str, body: str) -> str:
    """The claim and then the body: on its line, unless the body begins with a list, code or the like."""
    trimmed = trim(body)
    if not claim or not trimmed:
        return claim or trimmed
    if indent := _code_indent(body):
        return f"{claim}\n\n{indent}{trimmed}"
    return claim + ("\n\n" if re.match(_STARTS_BLOCK, trimmed.replace("\r", "\n")) else " ") + trimmed


def _code_indent(body: str) -> str:
    """The blank space before the first line, if it is that of code or other lines may be aligned with it."""
    trimmed = trim(body)
    indent = body[: len(body) - len(body.lstrip(WIDE_SPACE))].rpartition("\n")[2]
    return indent if trimmed and ("\n" in trimmed or indent.startswith(("\t", "    "))) else ""


def _as_claim(text: str) -> str:
    claim = shortened(flatten(text))
    # A store refuses a claim that shows a block tag.
    return claim.replace("<", "\u2039").replace(">", "\u203a") if shown_block_tag(claim) else claim


def _line_end(shape: str, position: int) -> int:
    end = shape.find("\n", position)
    return len(shape) if end < 0 else end


def _lines(shape: str, start: int, end: int) -> Iterator[tuple[int, str]]:
    for line in shape[start:end].split("\n"):
        yield start, line
        start += len(line) + 1


def _blocks(shape: str, start: int, end: int, literal: bool) -> Iterator[Block]:
    """Split at blank lines and around fences. A fence that is never closed runs to the end."""
    first: int | None = None
    last, fence = start, ""
    for position, line in _lines(shape, start, end):
        if is_blank(line):
            if first is not None and not fence:
                yield _paragraph(shape, first, last, literal)
                first = None
            continue
        if fence:
            closing = trim(line).lstrip("> \t")
            if first is not None and closing.startswith(fence) and not closing.strip(fence[0]):
                yield Block("code", first, position + len(line))
                first, fence = None, ""
        elif ("```" in line or "~~~" in line) and (opening := re.match(_FENCE, line.lstrip(WIDE_SPACE))):
            if first is not None:
                yield _paragraph(shape, first, last, literal)
            first, fence = position, opening[1]
        elif first is None:
            first = position
        last = position + len(line)
    if first is not None:
        yield Block("code", first, last) if fence else _paragraph(shape, first, last, literal)


def _paragraph(shape: str, start: int, end: int, literal: bool) -> Block:
    lines = shape[start:end]
    if literal and shown_block_tag(lines):
        return Block("lines", start, end)
    # Markup that was passed as prose stays in a <p>, where a store looks for it, even if it is indented.
    is_kept = re.search(_INDENTED, lines) and not shown_block_tag(re.sub(r"(?m)^[ \t\f].*", "", lines))
    return Block("lines" if is_kept else "prose", start, end)


def _first_sentence(shape: str, blocks: list[Block]) -> tuple[int, int] | None:
    """The span of the first sentence that is outside code, tables and headings, without its list marker."""
    front_matter = re.match(_FRONT_MATTER, shape)
    for block in blocks:
        if block.kind == "code":
            continue
        lines = list(_lines(shape, block.start, block.end))
        for index, (position, line) in enumerate(lines):
            if front_matter and position < front_matter.end():
                continue
            below = lines[index + 1][1] if index + 1 < len(lines) else ""
            is_underlined = bool(re.match(_RULE, below))
            if is_underlined and "|" in below:
                break
            if span := _sentence_at(shape, position, line, block.end, is_underlined):
                return span
    return None


def _sentence_at(
    shape: str, position: int, line: str, limit: int, is_underlined: bool
) -> tuple[int, int] | None:
    """The sentence that starts on this line, if one does. It may wrap onto later lines, up to ``limit``."""
    words = re.sub(_MARKERS, "", line, count=1).lstrip(WIDE_SPACE)
    markers = line[: len(line) - len(words)]
    if line.startswith(("    ", "\t")) or re.match(_NOT_PROSE, words) or not any(map(str.isalpha, words)):
        return None
    start = position + len(markers)
    is_heading = is_underlined or "#" in markers
    # A callout's first line is its title.
    if ">" in markers and (callout := re.match(r"\[![\w-]++\][+-]?[ \t]*+", words)):
        start, is_heading = start + callout.end(), True
    # Twice a claim's length, so that a stop near the limit is judged by what follows it.
    window = shape[start : min(limit, start + 2 * MAX_CLAIM)].split("\n")
    wrapped = window[:1]
    for below in () if is_heading else window[1:]:
        is_code = below.startswith(("    ", "\t")) and not markers
        is_quoted = ">" in markers and below.startswith("> ") and not re.match(_STARTS_BLOCK, below[2:])
        is_block = re.match(_STARTS_BLOCK, below) and not is_quoted
        if is_code or is_block or wrapped[-1].rstrip(" *_").endswith((":", "\uff1a")):
            break
        wrapped.append(below)
    end = sentence_end("\n".join(wrapped))
    if end is None and (is_heading or (len(words) > MAX_CLAIM and words.isascii() and " " not in words)):
        return None
    sentence = shortened(window[0] if end is None else shape[start : start + end]).rstrip(WIDE_SPACE)
    return start, start + len(sentence)
