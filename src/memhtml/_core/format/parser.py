"""Parses the text of a file into a record, or gives every reason why it is not one.

Building the HTML tree is most of the cost of a parse. Most files are still exactly as they were rendered, so `lift`
first reads what it can with regular expressions. They match no character that an HTML parser would change or act
on, so both ways give the same result.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from returns.result import Failure, Result, Success

from memhtml._core.format.claims.frames import frame_key
from memhtml._core.format.fields import DATA_FIELDS, META_FIELDS
from memhtml._core.format.fields.kinds import TEXT, Kind
from memhtml._core.format.html.checks import Survey
from memhtml._core.format.html.dom import (
    Text,
    collapsed_text,
    digest,
    is_deeper_than,
    parse_document,
    read_text,
)
from memhtml._core.format.html.limits import MAX_DEPTH, MAX_RECORD_BYTES, TOO_DEEP, cost_problem, too_large
from memhtml._core.format.html.plain import Plain, plain_article, plain_attributes
from memhtml._core.format.model import Edge, Facet, Record
from memhtml._core.format.paths import is_root_relative
from memhtml._core.format.text import BOM, collapse, is_blank, quoted, trim
from memhtml._core.format.vocabulary import RELS, token_rel
from memhtml.failures import InvalidMemory

if TYPE_CHECKING:
    from selectolax.lexbor import LexborNode

# A class of one character is matched several times as quickly, so the head is cut at the first of the others.
_UNPLAIN = "&\r\0"
_TEXT = r"[^<]*+"
_VALUE = r'[^"]*+'
_META = re.compile(rf'<meta name="(memhtml-[a-z-]++)" content="({_VALUE})">\n')
_LINK = re.compile(rf'<link rel="(memhtml-[a-z-]++)" href="(/{_VALUE})">\n')
_HEAD = re.compile(
    rf'<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n<title>(?P<title>{_TEXT})</title>\n'
    rf"(?P<metas>(?:{_META.pattern})*+)(?P<links>(?:{_LINK.pattern})*+)"
)
_BODY = "</head>\n<body>\n"


@functools.cache
def _reader(kind: Kind) -> Callable[[str], Any]:
    """Does what ``kind.read`` does. Choices and numbers recur, and a record's dates are mostly the same."""
    return str if kind == TEXT else functools.lru_cache(16)(kind.read)


# What the table says of each meta, unpacked once, since reading metas is much of the cost of a parse.
_READERS = {name: (field.name, field.is_list, _reader(field.kind)) for name, field in META_FIELDS.items()}
_UNKNOWN = ("", False, str)
_REQUIRED = tuple(name for name, field in META_FIELDS.items() if field.required)

# A tag adds at most three levels (<td> implies <tbody> and <tr>), so fewer tags cannot reach the limit.
_SHALLOW_TAGS = MAX_DEPTH // 3 - 1
_BLANK_TITLE = "the <title> is blank"
_BLANK_CLAIM = "the claim is blank: the <mark> needs text outside <code> and <pre>"

_Pair = tuple[str, str]


class Prose(NamedTuple):
    """The texts of a file that holds only paragraphs and code, with their whitespace as written."""

    title: str
    article: Plain


class Lifted(NamedTuple):
    """The leading metas and links of a head, and the rest of the file as either markup or plain prose."""

    metas: list[_Pair]
    links: list[_Pair]
    rest: str | Prose


def lift(html: str) -> Lifted:
    """Read the parts of a file that are exactly as the renderer writes them, without building a tree."""
    end = len(html)
    for character in _UNPLAIN:
        end = found if (found := html.find(character, 0, end)) >= 0 else end
    head = _HEAD.match(html, 0, end)
    if head is None:
        return Lifted([], [], html)
    metas, links = _META.findall(head["metas"]), _LINK.findall(head["links"])
    if html.startswith(_BODY, head.end()) and (article := plain_article(html, head.end() + len(_BODY))):
        return Lifted(metas, links, Prose(head["title"], article))
    return Lifted(metas, links, html[: head.start("metas")] + html[head.end() :])


def article_attributes(html: str) -> Mapping[str, str | None]:
    """The attributes of the file's ``<article>``."""
    head = _HEAD.match(html)
    if head and html.startswith(_BODY, head.end()):
        plain = plain_attributes(html, head.end() + len(_BODY))
        if plain is not None:
            return plain
    article = parse_document(html).css_first("article")
    return {} if article is None else article.attributes


def _read_metas(metas: list[_Pair], violations: list[str]) -> dict[str, Any]:
    """The fields of `Record` that ``metas`` state. What is wrong with them is added to ``violations``."""
    fields: dict[str, Any] = {}
    repeated: dict[str, list[str]] = {}
    seen: set[str] = set()
    for name, text in metas:
        attribute, is_list, read = _READERS.get(name, _UNKNOWN)
        if is_list:
            if text:
                repeated.setdefault(attribute, []).append(text)
            continue
        if name in seen:
            violations.append(f"the meta {quoted(name)} is given more than once")
        elif not attribute:
            violations.append(f"the meta {quoted(name)} is unknown")
        else:
            value = fields[attribute] = read(text)
            # Only these two make a record invalid. A number that is malformed or out of range is read as absent.
            if value is None and (kind := META_FIELDS[name].kind).shape in ("time", "choice"):
                violations.append(f"{name} is {quoted(text)}, not {kind.expected}")
        seen.add(name)
    if not seen.issuperset(_REQUIRED):
        missing = (name for name in _REQUIRED if name not in seen)
        violations += (f"the meta {name} is missing from the <head>" for name in missing)
    if fields.get("memory_type") == "task":
        if "task_status" not in fields:
            violations.append("a task needs the meta memhtml-task-status")
    elif "task_status" in fields:
        violations.append("only a task may have a task status (memhtml-task-status)")
    fields.update(repeated)
    return fields


def _read_data(attributes: Mapping[str, str | None], fields: dict[str, Any]) -> None:
    """Add the fields that the article's attributes state. Other programs ignore them, so none is a violation."""
    for name, text in attributes.items():
        if field := DATA_FIELDS.get(name):
            fields[field.name] = field.read_attribute(text or "")


def _read_links(links: list[_Pair], violations: list[str]) -> tuple[Edge, ...]:
    """The edges that ``links`` state. What is wrong with them is added to ``violations``."""
    edges = []
    for token, href in links:
        rel = token_rel(token)
        if rel not in RELS:
            violations.append(f"the link rel {quoted(token)} is unknown")
        elif not is_root_relative(href):
            violations.append(f"the href of a {rel} link is {quoted(href)}, not a path such as /areas/x.html")
        edges.append(Edge(rel, href))
    return tuple(edges)


def parse_record(html: str | bytes) -> Result[Record, InvalidMemory]:
    """Read a memory file as a browser would. Bytes are UTF-8, and a BOM is accepted.

    Fails with every rule of the format that the file breaks, or with the first limit that it exceeds.
    """
    fields = read_fields(html)
    return Failure(fields) if isinstance(fields, InvalidMemory) else Success(Record(**fields))


def read_fields(html: str | bytes) -> dict[str, Any] | InvalidMemory:
    """Parse a file into the keyword arguments of `Record`, which the caller can still change."""
    try:
        encoded = html.encode() if isinstance(html, str) else html
        if len(encoded) > MAX_RECORD_BYTES:
            return invalid(too_large(len(encoded)))
        text = html if isinstance(html, str) else html.decode()
    except UnicodeEncodeError as error:
        return invalid(f"the text has a lone surrogate at character {error.start}, which UTF-8 cannot carry")
    except UnicodeDecodeError as error:
        return invalid(f"the file is not UTF-8 ({error.reason} at byte {error.start}); save it as UTF-8")
    if is_blank(text):
        return invalid("the file is empty")
    if problem := cost_problem(text):
        return invalid(problem)
    metas, links, rest = lift(text.removeprefix(BOM))
    fields = _read_prose(rest, metas, links) if isinstance(rest, Prose) else _read_markup(rest, metas, links)
    if not isinstance(fields, InvalidMemory):
        fields["html"] = text
        fields["frame_key"] = frame_key(fields["claim"])
    return fields


def _read_prose(prose: Prose, metas: list[_Pair], links: list[_Pair]) -> dict[str, Any] | InvalidMemory:
    violations: list[str] = []
    fields = _read_metas(metas, violations)
    fields["title"] = _require(trim(collapse(prose.title)), _BLANK_TITLE, violations)
    fields["links"] = _read_links(links, violations)
    fields["claim"] = _require(trim(collapse(prose.article.claim)), _BLANK_CLAIM, violations)
    _read_content(prose.article.text(), fields)
    if prose.article.data:
        _read_data(prose.article.attributes(), fields)
    return invalid(*dict.fromkeys(violations)) if violations else fields


def _read_content(content: Text, fields: dict[str, Any]) -> None:
    canonical = content.canonical()
    fields["body_text"] = content.collapsed() if content.verbatim else trim(canonical)
    fields["content_hash"] = digest(canonical)


def _read_markup(text: str, metas: list[_Pair], links: list[_Pair]) -> dict[str, Any] | InvalidMemory:
    root = parse_document(text.encode())
    if text.count("<") > _SHALLOW_TAGS and is_deeper_than(root, MAX_DEPTH):
        return invalid(TOO_DEEP)

    survey = Survey(root)
    violations = survey.violations
    title = _only(survey.found["title"], "<title>", violations)
    fields = _read_metas(metas + survey.metas, violations)
    if title is not None:
        fields["title"] = _require(collapsed_text(title), _BLANK_TITLE, violations)
    fields["links"] = _read_links(links + survey.links, violations)
    article = _only(survey.found["article"], "<article>", violations)
    claim = "" if article is None else _read_claim(article, violations)
    if violations or article is None:
        return invalid(*dict.fromkeys(violations))

    fields["claim"] = claim
    _read_content(read_text(article), fields)
    _read_data(article.attributes, fields)
    if survey.found["time"] and (time := _first(article, ("time",))) is not None:
        fields["event_at"] = time.attributes["datetime"]
    if survey.found["dl"]:
        fields["facets"] = _read_facets(article)
    if survey.warnings:
        fields["warnings"] = tuple(dict.fromkeys(survey.warnings))
    return fields


def invalid(*reasons: str) -> InvalidMemory:
    return InvalidMemory(reasons=reasons)


def _require(text: str, complaint: str, violations: list[str]) -> str:
    if not text:
        violations.append(complaint)
    return text


def _only(nodes: list[LexborNode], what: str, violations: list[str]) -> LexborNode | None:
    if len(nodes) == 1:
        return nodes[0]
    violations.append(f"a record needs exactly one {what}, and this has {len(nodes)}")
    return None


def _first(article: LexborNode, tags: tuple[str, ...]) -> LexborNode | None:
    return next((node for node in article.traverse() if node.tag in tags), None)


def _read_claim(article: LexborNode, violations: list[str]) -> str:
    marks = [node for node in article.traverse() if node.tag == "mark"]
    mark = _only(marks, "<mark> in its <article>, around the claim", violations)
    if mark is None:
        return ""
    lead = _first(article, ("p", "li"))
    is_in_lead = False
    parent = mark.parent
    while parent is not None:
        if parent.tag in ("aside", "details"):
            violations.append(f"the <mark> is inside <{parent.tag}>")
        is_in_lead = is_in_lead or (lead is not None and parent.mem_id == lead.mem_id)
        parent = parent.parent
    if not is_in_lead:
        violations.append("the <mark> is not inside the article's first <p> or <li>")
    return _require(collapsed_text(mark, leaving_out=("code", "pre")), _BLANK_CLAIM, violations)


def _read_facets(article: LexborNode) -> tuple[Facet, ...]:
    lists = [list(node.iter()) for node in article.traverse() if node.tag == "dl"]
    # Inner lists are read first, so that none is walked again for every list around it.
    texts: dict[int, str] = {}
    for children in reversed(lists):
        for child in children:
            if child.tag in ("dt", "dd"):
                texts[child.mem_id] = collapse("".join(read_text(child, known=texts).pieces))
    facets = []
    for children in lists:
        name = None
        for child in children:
            if child.tag == "dt":
                name = trim(texts[child.mem_id])
            elif child.tag == "dd" and name is not None:
                facets.append(Facet(name, trim(texts[child.mem_id])))
    return tuple(facets)
