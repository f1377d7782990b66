"""The parsed tree of a record, the text that is read from it, and the content hash of that text."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Mapping
from functools import cache
from typing import TYPE_CHECKING, Final, NamedTuple

from memhtml._core.format.limits import cost_problem
from memhtml._core.format.text import BOM, WIDE_SPACE, collapse, utf16_key, with_lf
from memhtml._core.format.vocabulary import names

if TYPE_CHECKING:
    from selectolax.lexbor import LexborHTMLParser, LexborNode

TEXT: Final = "-text"

# Every other element puts a space at each of its edges.
_INLINE = names("a abbr cite code data dfn em kbd mark q samp span strong time var")
# Without mutation events, which would copy an <option> into <selectedcontent>.
_NO_EVENTS = 1


class Text(NamedTuple):
    """An element's text in pieces. ``verbatim`` has the indices of those beneath a ``<pre>``."""

    pieces: list[str]
    verbatim: list[int]

    def collapsed(self) -> str:
        return collapse("".join(self.pieces)).strip(WIDE_SPACE)

    def canonical(self) -> str:
        """What is hashed: whitespace is collapsed and trimmed, but not beneath a ``<pre>``."""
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
    """The ``<html>`` element. The caller has checked `cost_problem` and removed any BOM."""
    root = _parser()(html, options=_NO_EVENTS, scripting=True).root
    assert root is not None
    return root


def parse_article_content(html: str) -> LexborNode:
    """An ``<article>`` that holds ``html``, which cannot close it."""
    article = parse_document("<!doctype html><article>").css_first("article", strict=True)
    assert article is not None
    article.inner_html = html
    return article


def read_text(
    element: LexborNode, *, known: Mapping[int, str] | None = None, leaving_out: tuple[str, ...] = ()
) -> Text:
    """The text in ``element``, less the tags named. ``known`` has blocks read before, by ``mem_id``."""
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


def ancestors(node: LexborNode) -> Iterator[LexborNode]:
    parent = node.parent
    while parent is not None:
        yield parent
        parent = parent.parent


def is_deeper_than(root: LexborNode, limit: int) -> bool:
    """Whether some element lies more than ``limit`` deep, where ``root`` is at 1."""
    level = [root]
    for _ in range(limit):
        level = [child for node in level for child in node.iter() if child.is_element_node]
    return bool(level)


@cache
def _parser() -> type[LexborHTMLParser]:
    """Imported on first use: a command that only reads the cache never parses."""
    from selectolax.lexbor import LexborHTMLParser

    return LexborHTMLParser


def content_hash(html: str) -> str:
    """``sha256:`` and the digest of the first ``<article>``'s text, or of all the text if there is none.

    Markup too deep to parse in good time is in no record, and is hashed as it stands.
    """
    # A lone surrogate becomes U+FFFD.
    html = utf16_key(html.removeprefix(BOM)).decode("utf-16-be", "replace")
    if cost_problem(html):
        return digest(html)
    article = parse_document(html).css_first("article") or parse_article_content(html)
    return digest(read_text(article).canonical())


def digest(canonical_text: str) -> str:
    return "sha256:" + hashlib.sha256(canonical_text.encode()).hexdigest()
