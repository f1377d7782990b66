"""What a new record must pass beyond parsing: well-formed entity names, and no block tag written as text."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator
from typing import TYPE_CHECKING

from memhtml._core.format.dom import TEXT, parse_document
from memhtml._core.format.limits import cost_problem
from memhtml._core.format.text import BOM, WIDE_SPACE, flatten, quoted

if TYPE_CHECKING:
    from selectolax.lexbor import LexborNode


def is_well_formed_entity(value: str) -> bool:
    """Whether both sides of the first colon are non-empty, NFC, lower case and flattened."""
    kind, _, name = value.partition(":")
    return all(side and side == flatten(unicodedata.normalize("NFC", side).lower()) for side in (kind, name))


# Every way in which source can yield "<" or "&lt;" as text in a paragraph. Most records have none.
_REFERENCE = r"&(?!amp;(?:[^l<&\0]|&amp;)|nbsp;|quot;|gt;)"
_BARE = r"<(?:[^A-Za-z/!]|!\[|(?i:textarea|xmp|no[sef]|iframe|plaintext|title(?!>[^<]*+</title>)))"

_NAME = "(?:p|ul|ol|li|dl|dt|dd|figure|table|article|section|h[1-6])"
_BLOCK_TAG = rf"</{_NAME}[ \t]*+>|<{_NAME}(?:>|/[ \t]*+>|[{WIDE_SPACE}][^<>]*+>)"
_CODE = ("code", "pre", "kbd", "samp")


def block_tag_as_text(html: str) -> str | None:
    """Why ``html`` looks like markup that was given as prose, or ``None``. Tags in code or backticks pass."""
    if not (("&" in html and re.search(_REFERENCE, html)) or re.search(_BARE, html)) or cost_problem(html):
        return None
    article = parse_document(html.removeprefix(BOM)).css_first("article")
    for text in () if article is None else _paragraph_texts(article):
        for line in text.replace("&lt;", "<").replace("&gt;", ">").split("\n"):
            if "<" in line and (tag := _block_tag(_without_code_spans(line))):
                return (
                    f"the text holds the tag {quoted(tag)}, which would show as text: "
                    "give markup as article_html, or put the tag in backticks"
                )
    return None


def _paragraph_texts(article: LexborNode) -> Iterator[str]:
    """The text of each outermost ``<p>`` or ``<mark>``."""
    pending = [article]
    while pending:
        node = pending.pop()
        if node.tag in ("p", "mark"):
            yield _text_outside_code(node)
        else:
            pending += reversed(list(node.iter()))


def _text_outside_code(element: LexborNode) -> str:
    pieces = []
    pending = [element]
    while pending:
        node = pending.pop()
        if node.tag == TEXT:
            pieces.append(node.text_content or "")
        elif node.tag in _CODE:
            pieces.append(" ")
        else:
            pending += reversed(list(node.iter(include_text=True)))
    return "".join(pieces)


def _without_code_spans(line: str) -> str:
    """A run of backticks pairs with the next run of the same length; each such span becomes a space."""
    pieces = re.split("(`+)", line)
    partners: dict[int, int] = {}
    following: dict[str, int] = {}
    for index in range(len(pieces) - 2, 0, -2):
        if pieces[index] in following:
            partners[index] = following[pieces[index]]
        following[pieces[index]] = index
    kept = []
    index = 0
    while index < len(pieces):
        kept.append(" " if index in partners else pieces[index])
        index = partners.get(index, index) + 1
    return "".join(kept)


def _block_tag(line: str) -> str | None:
    for found in re.finditer(_BLOCK_TAG, line):
        before = line[found.start() - 1] if found.start() else " "
        # List<li> is a generic type, not a tag.
        if found[0].startswith("</") or not (before == "_" or unicodedata.category(before)[0] in "LMN"):
            return found[0]
    return None
