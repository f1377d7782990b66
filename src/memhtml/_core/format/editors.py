"""Edits to a record's head, and to the attributes of its article.

Each replaces only a span of the source text, so every other byte is kept. An element that has a line to itself
is added or removed together with its line.
"""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from memhtml._core.format.fields import META_FIELDS
from memhtml._core.format.html.dom import parse_document
from memhtml._core.format.html.tokens import Token, attribute_spans, tokens
from memhtml._core.format.markup import data_attribute, link_tag, meta_tag
from memhtml._core.format.text import BOM
from memhtml._core.format.vocabulary import PREFIX, names, rel_token, token_rel
from memhtml._core.os.arguments import string

_HEAD_CONTENT = names(
    "html head base basefont bgsound link meta title noframes noscript script style template"
)
_KEYS = {"meta": ("name", "content"), "link": ("rel", "href")}
_PLAIN_ATTRIBUTES = r' (\w+)="([^"&\r\0]*)" (\w+)="([^"&\r\0]*)"'
# Whitespace does not end the head, even when it is written as a character reference.
_SPACE = (
    r"(?:[\t\n\f\r ]++|&Tab;|&NewLine;"
    r"|&#0*(?:9|1[023]|32)(?![0-9]);?|&#[xX]0*(?:[9aAcCdD]|20)(?![0-9a-fA-F]);?)*+"
)
_REST_OF_LINE = r"(?:[\t\f\r ]|<!--(?!-?>)(?:(?!--!?>).)*+-->)*+\n"


class _Element(NamedTuple):
    """A ``memhtml-`` meta (name, content) or link (rel token, href), decoded, and where its tag lies."""

    key: str
    value: str
    start: int
    end: int


class _Head(NamedTuple):
    metas: list[_Element]
    links: list[_Element]
    end: int


def set_meta(html: str, name: str, value: str) -> str:
    """Give the first meta called ``name``, such as ``memhtml-status``, this value; add one if there is none.

    A name that the format does not know changes nothing.
    """
    if string("name", name) not in META_FIELDS:
        return html
    head = _read_head(html)
    for meta in head.metas:
        if meta.key == name:
            edited = html[: meta.start] + meta_tag(name, value) + html[meta.end :]
            return html if meta.value == value else edited
    return _insert_in_order(html, head, name, value)


def add_meta(html: str, name: str, value: str) -> str:
    """Add a meta after the last one called ``name``, unless the name is unknown or the value is there."""
    return add_metas(html, name, [value])


def add_metas(html: str, name: str, values: Iterable[str]) -> str:
    """Do `add_meta` for each value in order, reading the head only once."""
    if string("name", name) not in META_FIELDS:
        return html
    head = _read_head(html)
    same = [meta for meta in head.metas if meta.key == name]
    present = {meta.value for meta in same}
    fresh = [value for value in dict.fromkeys(values) if value not in present]
    if same:
        return _insert_after(html, same[-1], *(meta_tag(name, value) for value in fresh))
    return _insert_in_order(html, head, name, *fresh)


def remove_metas(html: str, metas: Iterable[tuple[str, str]]) -> str:
    """Do `remove_meta` for each ``(name, value)``, reading the head only once."""
    unwanted = set(metas)
    return _remove(html, (meta for meta in _read_head(html).metas if (meta.key, meta.value) in unwanted))


def remove_meta(html: str, name: str, value: str | None = None) -> str:
    """Remove every meta called ``name``, or only those with ``value``."""
    name, value = string("name", name), None if value is None else string("value", value)
    metas = _read_head(html).metas
    return _remove(html, (meta for meta in metas if meta.key == name and value in (None, meta.value)))


def add_link(html: str, rel: str, href: str) -> str:
    """Add an edge, such as ``part_of`` to ``/areas/x.html``, unless it is there. Neither is checked."""
    return add_links(html, [(rel, href)])


def add_links(html: str, edges: Iterable[tuple[str, str]]) -> str:
    """Do `add_link` for each ``(rel, href)`` in order, reading the head only once."""
    head = _read_head(html)
    present = {(token_rel(link.key), link.value) for link in head.links}
    wanted = dict.fromkeys((token_rel(rel_token(rel)), href) for rel, href in edges)
    tags = [link_tag(*edge) for edge in wanted if edge not in present]
    if earlier := head.links or head.metas:
        return _insert_after(html, earlier[-1], *tags)
    return _insert_before(html, head.end, *tags)


def remove_link(html: str, rel: str, href: str | None = None) -> str:
    """Remove every edge with ``rel``, or only those to ``href``."""
    rel, href = token_rel(rel_token(rel)), None if href is None else string("href", href)
    links = _read_head(html).links
    return _remove(
        html, (link for link in links if token_rel(link.key) == rel and href in (None, link.value))
    )


def remove_links(html: str, edges: Iterable[tuple[str, str]]) -> str:
    """Do `remove_link` for each ``(rel, href)``, reading the head only once."""
    unwanted = {(token_rel(rel_token(rel)), href) for rel, href in edges}
    links = _read_head(html).links
    return _remove(html, (link for link in links if (token_rel(link.key), link.value) in unwanted))


def set_data(html: str, values: Mapping[str, str | None]) -> str:
    """Set the article's ``data-`` attributes, which are named without that prefix. ``None`` removes one.

    An attribute that is there keeps its place, and a new one comes last. The content hash covers no attribute.
    """
    article = article_tag(html) if values else None
    if article is None:
        return html
    pending = {
        f"data-{name}": "" if value is None else data_attribute(name, value) for name, value in values.items()
    }
    kept: list[str] = []
    position = 0
    for name, start, end in attribute_spans(article):
        if name in pending:
            kept += html[position:start], pending[name]
            pending[name], position = "", end
    close = article.end - len(">")
    return "".join((*kept, html[position:close], *pending.values(), html[close:]))


def article_tag(html: str) -> Token | None:
    """The start tag of the record's article."""
    templates = 0
    for token in tokens(html):
        if token.name == "template":
            templates = max(0, templates + (1 if token.kind == "start" else -1))
        elif token.name == "article" and token.kind == "start" and not templates:
            return token
    return None


def _read_head(html: str) -> _Head:
    """Find the metas and links before the body. As in a browser, those just after ``</head>`` count too."""
    found: dict[str, list[_Element]] = {"meta": [], "link": []}
    position = len(BOM) if html.startswith(BOM) else 0
    closed_at = None
    templates = 0
    skip_space = re.compile(_SPACE).match
    for token in tokens(html):
        if not templates:
            space = skip_space(html, position)
            position = space.end() if space else position
            if position < token.start or _starts_body(token, after_head=closed_at is not None):
                break
            if token.kind == "end" and token.name == "head" and closed_at is None:
                closed_at = token.start
            elif token.kind == "start" and token.name in found:
                element = _decode(html, token)
                if element.key.startswith(PREFIX):
                    found[token.name].append(element)
        if token.name == "template":
            templates = max(0, templates + (1 if token.kind == "start" else -1))
        if not templates:
            position = token.end
    return _Head(found["meta"], found["link"], position if closed_at is None else closed_at)


def _starts_body(token: Token, *, after_head: bool) -> bool:
    if token.kind == "start":
        return token.name not in _HEAD_CONTENT or (after_head and token.name == "noscript")
    return token.kind == "unfinished" or token.name in ("body", "html", "br")


def _decode(html: str, token: Token) -> _Element:
    key, value = _KEYS[token.name]
    plain = re.fullmatch(_PLAIN_ATTRIBUTES, token.attributes)
    if plain and plain.group(1, 3) == (key, value):
        return _Element(plain[2], plain[4], token.start, token.end)
    if PREFIX not in token.attributes and "&" not in token.attributes:
        return _Element("", "", token.start, token.end)
    *_, node, _body = parse_document(html[token.start : token.end]).traverse()
    attributes = node.attributes
    return _Element(attributes.get(key) or "", attributes.get(value) or "", token.start, token.end)


def _insert_in_order(html: str, head: _Head, name: str, *values: str) -> str:
    tags = [meta_tag(name, value) for value in values]
    for meta in head.metas:
        if meta.key not in META_FIELDS or META_FIELDS[meta.key].place.rank > META_FIELDS[name].place.rank:
            return _insert_before(html, meta.start, *tags)
    return _insert_after(html, head.metas[-1], *tags) if head.metas else _insert_before(html, head.end, *tags)


def _insert_after(html: str, element: _Element, *tags: str) -> str:
    rest = re.compile(_REST_OF_LINE).match(html, element.end)
    position, end = (rest.end(), "\n") if rest else (element.end, "")
    return html[:position] + "".join(tag + end for tag in tags) + html[position:]


def _insert_before(html: str, start: int, *tags: str) -> str:
    line = _line_start(html, start)
    position, end = (start, "") if line is None else (line, "\n")
    return html[:position] + "".join(tag + end for tag in tags) + html[position:]


def _remove(html: str, elements: Iterable[_Element]) -> str:
    kept = []
    position = 0
    match_line_end = re.compile(r"[\t\f\r ]*+\n").match
    for _, _, start, end in elements:
        line, rest = _line_start(html, start), match_line_end(html, end)
        if line is not None and rest:
            start, end = line, rest.end()
        kept.append(html[position:start])
        position = end
    return "".join(kept) + html[position:]


def _line_start(html: str, position: int) -> int | None:
    """The start of the line, if only indentation lies between it and ``position``."""
    while position and html[position - 1] in " \t\f":
        position -= 1
    return position if not position or html[position - 1] == "\n" else None
