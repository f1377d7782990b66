"""Reads an article as text: the prose that was typed, or a Markdown rendering of any other markup.

A block counts as typed when it is exactly as `markup` writes it: at the start of a line, with nothing in it but text
and the ``<mark>``. Release 1.0 wrote paragraphs in that way too, so their lines are kept.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Final

from memhtml._core.format.html.dom import TEXT, collapsed_text, parse_document
from memhtml._core.format.html.plain import plain_article
from memhtml._core.format.text import BOM, collapse, trim
from memhtml._core.format.vocabulary import names

if TYPE_CHECKING:
    from selectolax.lexbor import LexborNode

GAP: Final = "\n\n"
"""What lies between two blocks, unless the second has a ``data-before``."""
OMITTED: Final = 'data-text="omit"'
"""Marks a block that the store added, and that is no part of the text."""
VERBATIM: Final = 'data-text="lines"'
"""Marks a ``<pre>`` that is the text as it stands, with no fence to add."""

_EMPHASIS = {"strong": "**", "b": "**", "em": "*", "i": "*", "del": "~~", "s": "~~", "strike": "~~", "q": '"'}
_HEADINGS = names("h1 h2 h3 h4 h5 h6")
_BLOCKS = _HEADINGS | names(
    "address aside blockquote caption dd details div dl dt figcaption figure footer header hr li main menu nav "
    "ol p pre section summary table tbody td tfoot th thead tr ul"
)
# Markup that is nested deeper is read as plain text, which bounds both the recursion and the indentation.
_DEEPEST = 32


# A write asks twice for the text of its record.
@functools.lru_cache(1)
def article_text(html: str) -> str:
    """The text of the article in a valid record."""
    if "<!--" not in html and (plain := plain_article(html, max(html.find("<article"), 0))):
        blocks = [block if language is None else fenced(block, language) for language, block in plain.blocks]
        return trim(GAP.join(blocks))
    article = parse_document(html.removeprefix(BOM)).css_first("article")
    if article is None:
        return ""
    pieces: list[str] = []
    others: list[LexborNode] = []
    indent = ""
    for node in article.iter(include_text=True):
        attributes = node.attributes if node.is_element_node else {}
        if attributes.get("data-text") == "omit":
            continue
        if (typed := _typed(node)) is None:
            others.append(node)
            continue
        pieces += (GAP + block for block in _blocks(others, 0))
        if not pieces and node.tag == "pre":
            indent = typed[: len(typed) - len(typed.lstrip(" \t"))]
        pieces += attributes.get("data-before") or GAP, typed
        others = []
    return indent + trim("".join((*pieces, *(GAP + block for block in _blocks(others, 0)))))


def fenced(code: str, language: str) -> str:
    """``code`` between fences that nothing in it can close."""
    fence = "`" * (max(map(len, re.findall(r"(?m)^[ \t]*+(`{3,})", code)), default=2) + 1)
    return f"{fence}{language}\n{code}\n{fence}"


def _typed(node: LexborNode) -> str | None:
    """The text of a block that is as `markup` writes it."""
    if node.tag == "pre" and node.attributes.get("data-text") == "lines":
        return node.text()
    before = node.prev
    if node.tag not in ("p", "figure") or before is None or not (before.text_content or "").endswith("\n"):
        return None
    inner = [child.tag for child in node.traverse()][1:]
    if node.tag == "figure":
        pre = node.first_child
        is_code = inner == ["pre", "code"] and pre is not None and pre.tag == "pre" and pre.next is None
        return fenced(node.text(), _language(node)) if is_code else None
    text = node.text()
    return text if inner in ([], ["mark"]) and text[:1] not in " \t\n" else None


def _language(block: LexborNode) -> str:
    tagged = block.css_first("[data-lang]")
    return "" if tagged is None else tagged.attributes.get("data-lang") or ""


def _children(node: LexborNode) -> Iterator[LexborNode]:
    return node.iter(include_text=True)


def _blocks(nodes: Iterable[LexborNode], depth: int) -> list[str]:
    """The Markdown blocks that ``nodes`` make. Each run of text and inline elements is one."""
    blocks: list[str] = []
    run: list[str] = []
    for node in nodes:
        if node.tag in _BLOCKS:
            blocks += _tidied(run), _block(node, depth + 1)
            run = []
        else:
            run.append(_inline(node, depth + 1))
    return [block for block in (*blocks, _tidied(run)) if block]


def _tidied(run: list[str]) -> str:
    """Join inline pieces, with one space where two meet and none at the ends of a line."""
    kept: list[str] = []
    for piece in run:
        if piece := piece.lstrip(" ") if not kept or kept[-1].endswith((" ", "\n")) else piece:
            kept.append(piece)
    return "".join(kept).replace(" \n", "\n").strip(" \n")


def _block(node: LexborNode, depth: int) -> str:
    tag = node.tag or ""
    if depth > _DEEPEST:
        return collapsed_text(node)
    if tag == "pre":
        lines = ("\n" if part.tag == "br" else part.text_content or "" for part in node.traverse(True))
        return fenced("".join(lines).removesuffix("\n"), _language(node))
    if tag == "hr":
        return "---"
    if tag in ("ul", "ol", "menu"):
        return _list(node, depth)
    if tag == "table":
        return _table(node, depth)
    if tag == "dl":
        return _definitions(node, depth)
    inner = GAP.join(_blocks(_children(node), depth))
    if tag in _HEADINGS and inner:
        return f"{'#' * int(tag[1])} {inner}"
    if tag in ("blockquote", "aside") and inner:
        return "\n".join(f"> {line}" if line else ">" for line in inner.split("\n"))
    return inner


def _item(marker: str, blocks: list[str]) -> str:
    first, *rest = "\n".join(blocks).split("\n")
    return "\n".join((marker + first, *(" " * len(marker) + line if line else "" for line in rest)))


def _list(node: LexborNode, depth: int) -> str:
    start = node.attributes.get("start") or ""
    number = int(start) if re.fullmatch("[0-9]{1,9}", start) else 1
    items = []
    for child in _children(node):
        blocks = _blocks([child], depth) if child.tag != "li" else _blocks(_children(child), depth)
        if child.tag == "li":
            items.append(_item(f"{number}. " if node.tag == "ol" else "- ", blocks))
            number += 1
        elif blocks:
            items.append(_item("  ", blocks))
    return "\n".join(items)


def _definitions(node: LexborNode, depth: int) -> str:
    lines: list[str] = []
    term = ""
    for child in _children(node):
        text = "\n".join(_blocks([child], depth))
        if child.tag == "dt":
            lines.append(f"- {text}:")
            term = text
        elif child.tag == "dd" and term:
            if lines[-1] == f"- {term}:":
                lines.pop()
                text = f"{term}: {text}"
                lines.append(_item("- ", [text]))
            else:
                lines.append(_item("  ", [text]))
        elif text:
            lines.append(text)
    return "\n".join(lines)


def _table(node: LexborNode, depth: int) -> str:
    captions: list[str] = []
    rows: list[list[str]] = []
    for part in node.iter():
        if part.tag == "caption":
            captions += _blocks([part], depth)
            continue
        for row in part.iter():
            cells = (" ".join(_blocks([cell], depth)) for cell in row.iter() if cell.tag in ("td", "th"))
            rows.append([cell.replace("|", "\\|").replace("\n", " ") for cell in cells])
    if rows := [row for row in rows if row]:
        width = max(map(len, rows))
        rows[:1] = rows[0] + [""] * (width - len(rows[0])), ["---"] * width
    return GAP.join(filter(None, (*captions, "\n".join(f"| {' | '.join(row)} |" for row in rows))))


def _inline(node: LexborNode, depth: int) -> str:
    tag = node.tag or ""
    if tag == TEXT:
        return collapse(node.text_content or "")
    if not node.is_element_node:
        return ""
    if tag == "br":
        return "\n"
    if tag == "img":
        return f"![{node.attributes.get('alt') or ''}]({node.attributes.get('src') or ''})"
    if depth > _DEEPEST:
        return collapsed_text(node)
    inner = GAP.join(_blocks(_children(node), depth))
    whole = node.text()
    left, right = (" " if edge and edge in " \t\n\f\r" else "" for edge in (whole[:1], whole[-1:]))
    return left + _marked(node, inner) + right if inner else left


def _marked(node: LexborNode, inner: str) -> str:
    tag = node.tag or ""
    if tag in ("code", "kbd", "samp"):
        ticks = "`" * (max(map(len, re.findall("`+", inner)), default=0) + 1)
        padding = " " if len(ticks) > 1 else ""
        return f"{ticks}{padding}{inner}{padding}{ticks}"
    if tag == "a" and (href := node.attributes.get("href")) and href != inner:
        return f"[{inner}]({href.replace(' ', '%20')})"
    if tag in ("sub", "sup"):
        return f"<{tag}>{inner}</{tag}>"
    return _EMPHASIS.get(tag, "") + inner + _EMPHASIS.get(tag, "")
