"""The rules for markup: those that every record obeys, and the further ones for a new record."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator
from typing import TYPE_CHECKING, Final

from memhtml._core.format.html.dom import TEXT, parse_document
from memhtml._core.format.html.limits import MAX_ATTRIBUTES, TOO_MANY_ATTRIBUTES, cost_problem
from memhtml._core.format.text import BOM, DATETIME_FORMS, WIDE_SPACE, flatten, is_datetime, quoted, with_lf
from memhtml._core.format.vocabulary import PREFIX, names

if TYPE_CHECKING:
    from selectolax.lexbor import LexborNode

LANGUAGE: Final = "[A-Za-z0-9][A-Za-z0-9_+#.-]*"

_ORDINARY = names(
    "html head p mark li ul ol dt dd a strong em code pre kbd samp var data cite q dfn abbr figcaption "
    "details summary aside section table caption thead tbody tr th td address"
)
_FORBIDDEN = names("script style iframe object embed applet frame frameset")
_FORBIDDEN_SCHEMES = names("javascript vbscript data")
_DOCUMENT_SCHEMES = names("http https mailto tel urn doi ftp")
_CONTROLS_AND_SPACE = "".join(map(chr, range(0x21)))

# These match every way to get "<" or "&lt;" into a paragraph's text. Without a match, no parse is needed.
_REFERENCE = r"&(?!amp;(?:[^l<&\0]|&amp;)|nbsp;|quot;|gt;|#10;)"
_BARE = r"<(?:[^A-Za-z/!]|!\[|(?i:textarea|xmp|no[sef]|iframe|plaintext|title(?!>[^<]*+</title>)))"

_NAME = "(?:p|ul|ol|li|dl|dt|dd|figure|table|article|section|h[1-6])"
_BLOCK_TAG = rf"</{_NAME}[ \t]*+>|<{_NAME}(?:>|/[ \t]*+>|[{WIDE_SPACE}][^<>]*+>)"
_CODE = ("code", "pre", "kbd", "samp")


class Survey:
    """One pass over a document, which checks every element and collects those that a record is read from.

    ``metas`` and ``links`` are the ``memhtml-`` ones in the head. ``found`` has other elements by tag name.
    """

    def __init__(self, root: LexborNode) -> None:
        self.violations: list[str] = []
        self.warnings: list[str] = []
        self.metas: list[tuple[str, str]] = []
        self.links: list[tuple[str, str]] = []
        self.found: dict[str, list[LexborNode]] = {"title": [], "article": [], "time": [], "dl": []}
        self._in_figure: set[int] = set()
        in_head = True
        for node in root.traverse():
            tag, attributes = node.tag, node.attributes
            if tag == "meta":
                name = attributes.get("name")
                if in_head and name and name.startswith(PREFIX):
                    self.metas.append((name, attributes.get("content") or ""))
                    if len(attributes) == 2 and "content" in attributes:
                        continue
                if "http-equiv" in attributes:
                    self.violations.append("<meta http-equiv> is not allowed")
            elif tag in _ORDINARY:
                pass
            elif tag in self.found:
                self.found[tag].append(node)
                if tag == "time" and not is_datetime(when := attributes.get("datetime") or ""):
                    self.violations.append(f"<time datetime> is {quoted(when)}, not {DATETIME_FORMS}")
            elif tag == "link":
                rel = attributes.get("rel")
                if in_head and rel and rel.startswith(PREFIX):
                    self.links.append((rel, attributes.get("href") or ""))
            elif tag == "body":
                in_head = False
            elif node.is_element_node:
                self._check_element(node, tag or "")
            if attributes:
                self._check_attributes(attributes)

    def _check_element(self, node: LexborNode, tag: str) -> None:
        if tag in _FORBIDDEN:
            self.violations.append(f"<{tag}> is not allowed")
        elif tag not in ("figure", "div", "span"):
            self.warnings.append(f"the element {quoted(tag)} is outside the format's vocabulary")
        elif node.mem_id not in self._in_figure:
            if tag == "figure":
                self._in_figure.update(inner.mem_id for inner in node.traverse())
            else:
                self.warnings.append(f"<{tag}> is outside a <figure>")

    def _check_attributes(self, attributes: dict[str, str | None]) -> None:
        if len(attributes) > MAX_ATTRIBUTES:
            self.violations.append(TOO_MANY_ATTRIBUTES)
        for name, value in attributes.items():
            if name in ("class", "style") or (name[:2] == "on" and name != "on"):
                self.violations.append(f"the attribute {quoted(name)} is not allowed")
            elif name in ("href", "cite", "xlink:href"):
                if value and ":" in value:
                    self._check_scheme(name, value)
            elif name == "data-lang" and not re.fullmatch(LANGUAGE, value or ""):
                self.warnings.append(f"data-lang {quoted(value or '')} is not the name of a language")

    def _check_scheme(self, name: str, url: str) -> None:
        as_a_browser_reads = re.sub("[\t\n\r]", "", url.strip(_CONTROLS_AND_SPACE))
        found = re.match("([A-Za-z][A-Za-z0-9+.-]*+):", as_a_browser_reads)
        scheme = found[1].lower() if found else None
        if scheme in _FORBIDDEN_SCHEMES:
            self.violations.append(f"a {scheme}: URL is not allowed in {name}")
        elif scheme and scheme not in _DOCUMENT_SCHEMES:
            self.warnings.append(f"the scheme {quoted(scheme)} does not name a document")


def is_well_formed_entity(value: str) -> bool:
    """Whether both sides of the first colon are non-empty, NFC, lower case and singly spaced."""
    kind, _, name = value.partition(":")
    return all(side and side == flatten(unicodedata.normalize("NFC", side).lower()) for side in (kind, name))


def block_tag_as_text(html: str) -> str | None:
    """Why ``html`` looks like markup that was given as prose, or ``None``. Tags in code or backticks pass."""
    if not (("&" in html and re.search(_REFERENCE, html)) or re.search(_BARE, html)) or cost_problem(html):
        return None
    article = parse_document(html.removeprefix(BOM)).css_first("article")
    for text in () if article is None else _paragraph_texts(article):
        if tag := shown_block_tag(text):
            return (
                f"the text holds the tag {quoted(tag)}, which would show as text: "
                "give markup as article_html, or put the tag in backticks"
            )
    return None


def shown_block_tag(text: str) -> str | None:
    """The first block tag that ``text`` spells out, outside backticks."""
    for line in with_lf(text).replace("&lt;", "<").replace("&gt;", ">").split("\n"):
        if "<" in line and (tag := _block_tag(_without_code_spans(line))):
            return tag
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
    """Replace each code span with a space. A run of backticks is closed by the next run of equal length."""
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
