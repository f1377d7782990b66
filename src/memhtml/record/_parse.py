"""From a file's text to a record, or to every reason why it is none."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from returns.result import Failure, Result, Success

from memhtml.failures import InvalidMemory
from memhtml.record._dom import ancestors, collapsed_text, is_deeper_than, parse_document, read_text
from memhtml.record._frames import frame_key
from memhtml.record._hash import digest
from memhtml.record._limits import MAX_DEPTH, MAX_RECORD_BYTES, TOO_DEEP, cost_problem, too_large
from memhtml.record._metas import read_links, read_metas
from memhtml.record._model import Facet, Record
from memhtml.record._survey import Survey
from memhtml.record._template import Prose, lift
from memhtml.record._text import BOM, collapse, is_blank, trim

if TYPE_CHECKING:
    from selectolax.lexbor import LexborNode

# A tag adds at most three levels (<td> implies <tbody> and <tr>), so fewer tags cannot reach the limit.
_SHALLOW_TAGS = MAX_DEPTH // 3 - 1
_BLANK_TITLE = "the <title> is blank"
_BLANK_CLAIM = "the claim is blank: the <mark> needs text outside <code> and <pre>"

_Pair = tuple[str, str]


def parse_record(html: str | bytes) -> Result[Record, InvalidMemory]:
    """Read a memory file as a browser would. Bytes are UTF-8, and a BOM is accepted.

    Fails with every rule of the format that the file breaks, or with the one limit that it passes.
    """
    fields = read_fields(html)
    return Failure(fields) if isinstance(fields, InvalidMemory) else Success(Record(**fields))


def read_fields(html: str | bytes) -> dict[str, Any] | InvalidMemory:
    """The arguments of `Record`."""
    try:
        encoded = html.encode() if isinstance(html, str) else html
        if len(encoded) > MAX_RECORD_BYTES:
            return _invalid(too_large(len(encoded)))
        text = html if isinstance(html, str) else html.decode()
    except UnicodeEncodeError as error:
        return _invalid(f"the text has a lone surrogate at character {error.start}, which UTF-8 cannot carry")
    except UnicodeDecodeError as error:
        return _invalid(f"the file is not UTF-8 ({error.reason} at byte {error.start}); save it as UTF-8")
    if is_blank(text):
        return _invalid("the file is empty")
    if problem := cost_problem(text):
        return _invalid(problem)
    metas, links, rest = lift(text.removeprefix(BOM))
    fields = _read_prose(rest, metas, links) if isinstance(rest, Prose) else _read_markup(rest, metas, links)
    if not isinstance(fields, InvalidMemory):
        fields["html"] = text
        fields["frame_key"] = frame_key(fields["claim"])
    return fields


def _read_prose(prose: Prose, metas: list[_Pair], links: list[_Pair]) -> dict[str, Any] | InvalidMemory:
    violations: list[str] = []
    fields = read_metas(metas, violations)
    fields["title"] = _require(trim(collapse(prose.title)), _BLANK_TITLE, violations)
    fields["links"] = read_links(links, violations)
    fields["claim"] = _require(trim(collapse(prose.claim)), _BLANK_CLAIM, violations)
    canonical = collapse(prose.article).strip(" ")
    fields["body_text"] = trim(canonical)
    fields["content_hash"] = digest(canonical)
    return _invalid(*dict.fromkeys(violations)) if violations else fields


def _read_markup(text: str, metas: list[_Pair], links: list[_Pair]) -> dict[str, Any] | InvalidMemory:
    root = parse_document(text.encode())
    if text.count("<") > _SHALLOW_TAGS and is_deeper_than(root, MAX_DEPTH):
        return _invalid(TOO_DEEP)

    survey = Survey(root)
    violations = survey.violations
    title = _only(survey.found["title"], "<title>", violations)
    fields = read_metas(metas + survey.metas, violations)
    if title is not None:
        fields["title"] = _require(collapsed_text(title), _BLANK_TITLE, violations)
    fields["links"] = read_links(links + survey.links, violations)
    article = _only(survey.found["article"], "<article>", violations)
    claim = "" if article is None else _read_claim(article, violations)
    if violations or article is None:
        return _invalid(*dict.fromkeys(violations))

    content = read_text(article)
    canonical = content.canonical()
    fields["claim"] = claim
    fields["body_text"] = content.collapsed() if content.verbatim else trim(canonical)
    fields["content_hash"] = digest(canonical)
    if survey.found["time"] and (time := _first(article, ("time",))) is not None:
        fields["event_at"] = time.attributes["datetime"]
    if survey.found["dl"]:
        fields["facets"] = _read_facets(article)
    if survey.warnings:
        fields["warnings"] = tuple(dict.fromkeys(survey.warnings))
    return fields


def _invalid(*reasons: str) -> InvalidMemory:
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
    for node in article.traverse():
        if node.tag in tags:
            return node
    return None


def _read_claim(article: LexborNode, violations: list[str]) -> str:
    marks = [node for node in article.traverse() if node.tag == "mark"]
    mark = _only(marks, "<mark> in its <article>, around the claim", violations)
    if mark is None:
        return ""
    lead = _first(article, ("p", "li"))
    is_in_lead = False
    for parent in ancestors(mark):
        if parent.tag in ("aside", "details"):
            violations.append(f"the <mark> is inside <{parent.tag}>")
        is_in_lead = is_in_lead or (lead is not None and parent.mem_id == lead.mem_id)
    if not is_in_lead:
        violations.append("the <mark> is not inside the article's first <p> or <li>")
    return _require(collapsed_text(mark, leaving_out=("code", "pre")), _BLANK_CLAIM, violations)


def _read_facets(article: LexborNode) -> tuple[Facet, ...]:
    lists = [list(node.iter()) for node in article.traverse() if node.tag == "dl"]
    # Inner lists first, or each would be walked again for every list around it.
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
