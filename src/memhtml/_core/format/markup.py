"""Writes HTML: escaped text, the tags of a head, a parsed tree, and a draft as a new record."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from datetime import datetime
from itertools import chain, starmap
from typing import TYPE_CHECKING, Final, TypeAlias

import attrs
from returns.result import Failure, Result, Success

from memhtml._core.format.claims.prose import Layout, compacted, lay_out
from memhtml._core.format.claims.standing import keeping_claim
from memhtml._core.format.fields import DATA_FIELDS, GIVEN, META_FIELDS, Field
from memhtml._core.format.fields.kinds import text_problems
from memhtml._core.format.html.checks import LANGUAGE
from memhtml._core.format.html.dom import TEXT, parse_article_content
from memhtml._core.format.html.limits import MAX_RECORD_BYTES, cost_problem
from memhtml._core.format.html.markdown import GAP, OMITTED, VERBATIM, fenced
from memhtml._core.format.html.tokens import RAW_TEXT, VOID
from memhtml._core.format.model import Draft, Record
from memhtml._core.format.parser import invalid, read_fields
from memhtml._core.format.paths import USABLE_PATH_RULE, is_usable_path
from memhtml._core.format.text import is_blank, quoted, trim, utf16_key, with_lf
from memhtml._core.format.times import EXPIRY_FORMS, expiry_time, utc_time
from memhtml._core.format.vocabulary import RELS, TASK_STATUSES, rel_token
from memhtml._core.os.arguments import instance_of
from memhtml._core.os.clock import instant
from memhtml.failures import InvalidMemory

if TYPE_CHECKING:
    from selectolax.lexbor import LexborNode


DATA_NAME: Final = "[a-z][a-z0-9-]*"

_Stated: TypeAlias = list[tuple[Field, tuple[object, ...]]]
"""Each field that a draft states, with its value or its items."""


def escape_text(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;").replace("\xa0", "&nbsp;")


def escape_attribute(value: str) -> str:
    value = value.replace("&", "&amp;").replace('"', "&quot;").replace("\xa0", "&nbsp;")
    return value.replace("\r", "&#13;").replace("\n", "&#10;")


def meta_tag(name: str, value: str) -> str:
    return f'<meta name="{name}" content="{escape_attribute(value)}">'


def data_attribute(name: str, value: str) -> str:
    return f' data-{name}="{escape_attribute(value)}"'


def link_tag(rel: str, href: str) -> str:
    return f'<link rel="{escape_attribute(rel_token(rel))}" href="{escape_attribute(href)}">'


def write_children(element: LexborNode) -> str:
    """The content of ``element``, with attributes sorted and double-quoted."""
    written: list[str] = []
    stack = [("", element.iter(include_text=True))]
    while stack:
        parent, children = stack[-1]
        node = next(children, None)
        if node is None:
            stack.pop()
            written.append(f"</{parent}>" if parent else "")
        elif node.tag == TEXT:
            text = with_lf(node.text_content or "")
            written.append(text if parent in RAW_TEXT else escape_text(text))
        elif not node.is_element_node or node.tag == "template":
            written.append(node.html or "")
        else:
            written.append(_start_tag(node))
            if node.tag not in VOID or node.first_child is not None:
                stack.append((node.tag or "", node.iter(include_text=True)))
    return "".join(written)


def _start_tag(element: LexborNode) -> str:
    attributes = element.attributes
    if element.tag == "time" and (when := utc_time(attributes.get("datetime") or "")):
        attributes["datetime"] = when
    pairs = (
        f' {name}="{escape_attribute(attributes[name] or "")}"' for name in sorted(attributes, key=utf16_key)
    )
    first = element.first_child
    # A reader drops one LF after these tags, so text that starts with one needs another.
    drops_lf = element.tag in ("pre", "textarea", "listing")
    padding = "\n" if drops_lf and first is not None and (first.text_content or "").startswith("\n") else ""
    return f"<{element.tag}{''.join(pairs)}>{padding}"


# A placeholder for the content hash until the parse computes it. Its equal length keeps the size check exact.
_UNSTAMPED = "sha256:" + "0" * 64
_META_KEYS = [(name, field.key) for name, field in META_FIELDS.items()]
_END = "\n</article>\n</body>\n</html>\n"


def write_layout(layout: Layout) -> str:
    """The content of an article from which `article_text` reads back exactly ``layout.text``."""
    text, claim, blocks = layout
    written = [f"<p {OMITTED}><mark>{_typed(claim)}</mark></p>"] if isinstance(claim, str) else []
    position = 0
    for kind, start, end in blocks:
        gap, typed, position = text[position:start], text[start:end], end
        before = "" if gap in ("", GAP) else f' data-before="{escape_attribute(gap)}"'
        if kind == "code" and (code := _code(typed)):
            written.append(f"<figure{before}><pre>{code}</pre></figure>")
        elif kind != "prose":
            written.append(f"<pre{before} {VERBATIM}>{_typed(typed)}</pre>")
        elif not isinstance(claim, str) and start <= claim[0] < end:
            lead, marked, rest = text[start : claim[0]], text[claim[0] : claim[1]], text[claim[1] : end]
            written.append(f"<p{before}>{_typed(lead)}<mark>{_typed(marked)}</mark>{_typed(rest)}</p>")
        else:
            written.append(f"<p{before}>{_typed(typed)}</p>")
    return "\n".join(written)


def _typed(text: str) -> str:
    # A parser would read a bare CR as LF.
    return escape_text(text).replace("\r", "&#13;")


def _code(block: str) -> str | None:
    """A fenced block as ``<code>``, if its fences are the very ones that a reader would put back."""
    first, _, rest = block.partition("\n")
    code, language = rest.rpartition("\n")[0], first.lstrip("`")
    if not re.fullmatch(f"(?:{LANGUAGE})?", language) or fenced(code, language) != block:
        return None
    return (
        f'<code data-lang="{language}">{_typed(code)}</code>' if language else f"<code>{_typed(code)}</code>"
    )


def _prose_article(draft: Draft, room: int, old: Record | None) -> str:
    """The draft's prose as markup, with less structure if it would not otherwise fit in ``room`` bytes."""
    layout = lay_out(draft.title, draft.body, draft.claim, literal=draft.literal)
    if old and is_blank(draft.claim or ""):
        layout = keeping_claim(layout, old)
    for candidate in chain([layout], compacted(layout)):
        if len((article := write_layout(candidate)).encode()) <= room:
            break
    return article


def render_record(draft: Draft, *, at: datetime | None = None) -> Result[Record, InvalidMemory]:
    """The record that ``draft`` describes, created at ``at`` (now by default). Its ``html`` is the file.

    Fails with everything that is wrong with the draft, or else with the rules that its markup breaks.
    """
    return render_with(draft, instant(None if at is None else instance_of("at", at, datetime)), {})


def render_with(
    draft: Draft, now: str, stored: Mapping[str, str], correcting: Record | None = None
) -> Result[Record, InvalidMemory]:
    """Like `render_record`. ``stored`` has the text of fields, by key, for where the draft states none.

    Prose that is given no claim keeps the one that was chosen for the record it is ``correcting``, if that stands.
    """
    if draft.expires is not None:
        if draft.valid_until is not None:
            return Failure(invalid("expires sets valid_until, so give only one of them"))
        if not (until := isinstance(draft.expires, str) and expiry_time(draft.expires, now)):
            return Failure(invalid(f"expires is {quoted(draft.expires)}, not {EXPIRY_FORMS}"))
        draft = attrs.evolve(draft, valid_until=until, expires=None)
    stated = [(field, values) for field in GIVEN if (values := field.stated_by(draft))]
    if reasons := tuple(_text_problems(draft, stated)) or tuple(_value_problems(draft, stated)):
        return Failure(invalid(*reasons))
    # A parser reads a CR as LF anyway, and under a `text` attribute git would call a file with one modified.
    start = with_lf(_opening(draft, _field_texts(draft, stated, now, stored)))
    if draft.article_html and not is_blank(draft.article_html):
        if problem := cost_problem(draft.article_html):
            return Failure(invalid(problem))
        content = parse_article_content(draft.article_html)
        if content.css_first("plaintext") is not None:
            return Failure(invalid("<plaintext> cannot be closed, so the article would not end"))
        article = trim(write_children(content))
    else:
        article = _prose_article(draft, MAX_RECORD_BYTES - len(start.encode()) - len(_END), correcting)
    fields = read_fields(start + with_lf(article) + _END)
    if isinstance(fields, InvalidMemory):
        return Failure(fields)
    name, stamp = "memhtml-content-hash", fields["content_hash"]
    fields["html"] = fields["html"].replace(meta_tag(name, _UNSTAMPED), meta_tag(name, stamp), 1)
    fields["stated_hash"] = stamp
    return Success(Record(**fields))


def _text_problems(draft: Draft, stated: _Stated) -> Iterator[str]:
    """Yield a reason for each text that is not a string, or that a file could not store unchanged."""
    yield from text_problems("title", draft.title)
    for field, values in stated:
        if field.is_text and not field.required:
            yield from text_problems(field.name, *values)
    yield from text_problems("body", draft.body)
    for edge in draft.links:
        yield from text_problems("links", edge.href)
    for pair in draft.article_data:
        if isinstance(pair, str) or len(pair) != 2:
            yield "article_data takes pairs of a name and a value, such as the items of a dict"
        else:
            yield from text_problems("article_data", *pair)
    for name in ("claim", "article_html"):
        if (value := getattr(draft, name)) is not None:
            yield from text_problems(name, value)


def _value_problems(draft: Draft, stated: _Stated) -> Iterator[str]:
    if is_blank(draft.title):
        yield "the title is blank"
    if all(is_blank(text or "") for text in (draft.body, draft.claim, draft.article_html)):
        yield "there is no content: give a body, a claim or article_html"
    for field, values in stated:
        for value in values:
            if problem := field.problem(value):
                yield problem
    if draft.task_status in TASK_STATUSES and draft.memory_type != "task":
        yield "only a record of type task has a task status"
    for name in ("path", "workspace"):
        if not isinstance(place := getattr(draft, name), str | None):
            yield f"{name} must be text, not {type(place).__name__}"
    for edge in draft.links:
        if edge.rel not in RELS:
            yield f"the rel {quoted(edge.rel)} is not one of {', '.join(RELS)}"
    for name, _ in draft.article_data:
        if not re.fullmatch(DATA_NAME, name):
            yield f"article_data has the name {quoted(name)}, not lower-case letters, digits and hyphens"
        elif f"data-{name}" in DATA_FIELDS:
            yield f"article_data has the name {quoted(name)}, which is that of a field"
    if draft.strict_path not in (True, False, None):
        yield f"strict_path is {quoted(draft.strict_path)}, not True or False"
    elif draft.strict_path and isinstance(draft.path, str) and not is_usable_path(draft.path):
        yield f"the path {quoted(draft.path)} is not usable: {USABLE_PATH_RULE}"


def _field_texts(draft: Draft, stated: _Stated, now: str, stored: Mapping[str, str]) -> dict[str, list[str]]:
    """The texts that a new record states for each field, by its key."""
    texts = {field.key: [text for text in map(field.kind.write, values) if text] for field, values in stated}
    own = {"type": "semantic", "status": "active", "created": now, "updated": now, "content-hash": _UNSTAMPED}
    if draft.memory_type == "task":
        own["task-status"] = "todo"
    return {key: [text] for key, text in (*own.items(), *stored.items())} | texts


def _opening(draft: Draft, texts: Mapping[str, list[str]]) -> str:
    """A new record's file, up to the content of its article."""
    data = [
        (field.key, "\n".join(texts[field.key])) for field in DATA_FIELDS.values() if texts.get(field.key)
    ]
    lines = (
        '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
        f"<title>{escape_text(trim(draft.title))}</title>",
        *[meta_tag(name, text) for name, key in _META_KEYS if key in texts for text in texts[key]],
        *(link_tag(edge.rel, edge.href) for edge in draft.links),
        "</head>\n<body>",
        f"<article{''.join(starmap(data_attribute, (*draft.article_data, *data)))}>\n",
    )
    return "\n".join(lines)
