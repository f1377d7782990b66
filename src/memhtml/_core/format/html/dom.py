"""The parsed tree of a record, the text that is read from it, and the content hash of that text."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Mapping
from functools import cache
from typing import TYPE_CHECKING, Final, NamedTuple

from memhtml._core.format.html.limits import cost_problem
from memhtml._core.format.text import BOM, WIDE_SPACE, collapse, utf16_key, with_lf
from memhtml._core.format.vocabulary import names

if TYPE_CHECKING:
    from selectolax.lexbor import LexborHTMLParser, LexborNode

TEXT: Final = "-text"

# When text is read, every element but these counts as a space where it starts and where it ends.
_INLINE = names("a abbr cite code data dfn em kbd mark q samp span strong time var")
# This parser option turns off mutation events, which would copy an <option> into <selectedcontent>.
_NO_EVENTS = 1


class Text(NamedTuple):
    """An element's text in pieces. ``verbatim`` has the indices of those beneath a ``<pre>``."""

    pieces: list[str]
    verbatim: list[int]

    def collapsed(self) -> str:
        return collapse("".join(self.pieces)).strip(WIDE_SPACE)

    def canonical(self) -> str:
        """The text that is hashed. Whitespace is collapsed and trimmed, except inside a ``<pre>``."""
        stretches: list[str] = []
        start = 0
        for index in self.verbatim:
            # A CR can only come from &#13;, and does not outlive writing the tree out and reading it again.
            kept = with_lf(self.pieces[index])
            stretches += collapse("".join(self.pieces[start:index])), kept
            start = index + 1
        stretches.append(collapse("".join(self.pieces[start:])).removesuffix(" "))
        stretches[0] = stretches[0].removeprefix(" ")
        return "".join(stretches)


def parse_document(html: str | bytes) -> LexborNode:
    """Parse a document and return its ``<html>``. The caller must check `cost_problem` and remove a BOM."""
    root = _parser()(html, options=_NO_EVENTS, scripting=True).root
    assert root is not None
    return root


def parse_article_content(html: str) -> LexborNode:
    """Parse ``html`` as the content of an ``<article>``, which an end tag in it cannot close."""
    article = parse_document("<!doctype html><article>").css_first("article", strict=True)
    assert article is not None
    article.inner_html = html
    return article


def read_text(
    element: LexborNode, *, known: Mapping[int, str] | None = None, leaving_out: tuple[str, ...] = ()
) -> Text:
    """Read the text in ``element``. ``known`` maps the ``mem_id`` of a block already read to its text."""
    pieces: list[str] = []
    verbatim: list[int] = []
    above: list[tuple[Iterator[LexborNode], str, bool]] = []
    children, edge, in_pre = element.iter(include_text=True), "", False
    while True:
        for node in children:
            tag = node.tag
            if tag == TEXT:
                if in_pre:
                    verbatim.append(len(pieces))
                pieces.append(node.text_content or "")
            elif known and node.mem_id in known:
                pieces += " ", known[node.mem_id], " "
            elif node.is_element_node and tag not in leaving_out:
                above.append((children, edge, in_pre))
                children, edge = node.iter(include_text=True), "" if tag in _INLINE else " "
                in_pre = in_pre or tag == "pre"
                pieces.append(edge)
                break
        else:
            if not above:
                return Text(pieces, verbatim)
            pieces.append(edge)
            children, edge, in_pre = above.pop()


def collapsed_text(element: LexborNode, *, leaving_out: tuple[str, ...] = ()) -> str:
    only = element.first_child
    if only is not None and only.next is None and only.tag == TEXT:
        return collapse(only.text_content or "").strip(WIDE_SPACE)
    return read_text(element, leaving_out=leaving_out).collapsed()


def is_deeper_than(root: LexborNode, limit: int) -> bool:
    """Whether some element lies more than ``limit`` deep, where ``root`` is at 1."""
    level = [root]
    for _ in range(limit):
        level = [child for node in level for child in node.iter() if child.is_element_node]
    return bool(level)


@cache
def _parser() -> type[LexborHTMLParser]:
    """Import the parser on first use, because a command that only reads the cache never needs it."""
    from selectolax.lexbor import LexborHTMLParser

    return LexborHTMLParser


def content_hash(html: str) -> str:
    """``sha256:`` and the digest of the first ``<article>``'s text, or of all the text if there is none.

    Markup that would take too long to parse cannot be a valid record, so its source is hashed instead.
    """
    # A lone surrogate becomes U+FFFD.
    html = utf16_key(html.removeprefix(BOM)).decode("utf-16-be", "replace")
    if cost_problem(html):
        return digest(html)
    article = parse_document(html).css_first("article") or parse_article_content(html)
    return digest(read_text(article).canonical())


def digest(canonical_text: str) -> str:
    return "sha256:" + hashlib.sha256(canonical_text.encode()).hexdigest()
