"""The Markdown that ``export`` writes for a record, and the reader that gives the record back."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import attrs
import yaml

from memhtml._core.format.claims.prose import literal_text
from memhtml._core.format.editors import set_meta
from memhtml._core.format.fields import LISTS, SINGLES, Field
from memhtml._core.format.fields.kinds import as_text
from memhtml._core.format.html.dom import content_hash, parse_document
from memhtml._core.format.html.markdown import article_text
from memhtml._core.format.html.tokens import tokens
from memhtml._core.format.markup import render_record, write_children
from memhtml._core.format.model import Draft, Facet, Record
from memhtml._core.format.parser import parse_record
from memhtml._core.format.paths import fold_path, path_problem, workspace_of
from memhtml._core.format.text import flatten, trim
from memhtml._core.format.vocabulary import RELS
from memhtml._core.os.scratch import Spill
from memhtml._notes.model import (
    Note,
    Original,
    Ref,
    Source,
    UnreadableError,
    added_facets,
    draft_of,
    draft_with_facets,
)
from memhtml._notes.readers import syntax
from memhtml._notes.readers.frontmatter import Properties, first
from memhtml.effect import split

MARKER = "memhtml"
"""The property that holds the record's path, and by which an exported note is known."""

_DUMPER = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
_SINGLES = [field for field in SINGLES if field.transfer != "never" and field.name != "title"]
_LISTS = [field for field in LISTS if field.transfer != "never"]
# What Obsidian cannot link to, or Windows cannot create. Obsidian hides a name that starts with a dot.
_UNSAFE = r'[\x00-\x1f\x7f#^\[\]|\\:*?"<>%]|^[. ]|[. ]$|(?i:(?<=^con|^prn|^aux|^nul)$|(?<=^com\d|^lpt\d)$)'
_MAX_NAME_BYTES = 240
_OUR_KEYS = {
    *(MARKER, "title", "workspace", "claim", "article"),
    *(field.key for field in SINGLES),
    *(field.name for field in LISTS),
    *RELS,
}
_APART = "note-"
"""Put before the name of a facet if one of our own properties has that name."""


def note_names(paths: Iterable[str]) -> Mapping[str, str]:
    """For each record's path, a safe path without ``.md``. No two are the same on any file system."""
    names, taken, numbers = Spill[str](), Spill[None](), Counter[str]()
    for path in paths:
        parts = (re.sub(_UNSAFE, "_", part) or "_" for part in path.removesuffix(".html").split("/"))
        *folders, stem = (part.encode()[:_MAX_NAME_BYTES].decode(errors="ignore") for part in parts)
        name = base = "/".join([*(re.sub(r"(?i)\.(?=md$)", "_", folder) for folder in folders), stem])
        while fold_path(name) in taken:
            numbers[fold_path(base)] += 1
            name = f"{base} {numbers[fold_path(base)] + 1}"
        taken[fold_path(name)] = None
        names[path] = name
    return names


def write_notes(chunk: tuple[Sequence[Record], Mapping[str, str]]) -> list[tuple[str, str]]:
    """The name and the text of each record's note. It is pure, so another process can do it."""
    records, names = chunk
    return [(names[record.path], write_note(record, names)) for record in records]


def write_note(record: Record, names: Mapping[str, str]) -> str:
    """The record as Markdown under its properties. ``names`` is the result of `note_names`."""
    text = record.text
    properties: dict[str, Any] = {"title": record.title}
    properties |= {field.key: value for field in _SINGLES for value in field.stated_by(record)}
    properties |= {field.name: list(field.stated_by(record)) or None for field in _LISTS}
    for edge in record.links:
        name = names.get(edge.href[1:])
        properties.setdefault(edge.rel, []).append(f"[[{name}]]" if name else edge.href)
    facets: dict[str, list[str]] = {}
    for name, value in map(attrs.astuple, added_facets(record.html)):
        is_taken = name.lower() in _OUR_KEYS or name.lower().startswith(_APART)
        facets.setdefault(_APART + name if is_taken else name, []).append(value)
    properties |= {name: values if len(values) > 1 else values[0] for name, values in facets.items()}
    properties |= {"workspace": workspace_of(record.path), MARKER: record.path}
    properties |= _markup(record, text, _facets_in({name.lower(): values for name, values in facets.items()}))
    given = {key: value for key, value in properties.items() if value is not None}
    head = yaml.dump(given, Dumper=_DUMPER, allow_unicode=True, sort_keys=False, width=1 << 30)
    return f"---\n{head}---\n{text}\n"


def _facets_in(properties: Properties) -> tuple[Facet, ...]:
    return tuple(
        Facet(flatten(key.removeprefix(_APART)), value)
        for key, values in properties.items()
        if key not in _OUR_KEYS and flatten(key.removeprefix(_APART))
        for value in filter(None, map(flatten, values))
    )


def _markup(record: Record, text: str, facets: Sequence[Facet]) -> dict[str, str]:
    """The property that is needed, besides the text and the facets, to make the same article again."""
    for claim in (None, record.claim):
        draft = draft_with_facets(draft_of(record.title, text, claim), facets)
        if _renders_as(draft, record):
            return {"claim": claim} if claim else {}
    if "\r" in text:  # which markup that is written anew would lose
        return {"article": trim(record.html[_article_span(record.html)])}
    article = parse_document(record.html).css_first("article")
    return {"article": trim(write_children(article))} if article else {}


def _renders_as(draft: Draft, record: Record) -> bool:
    """Whether the draft gives the record's article. If it has the very markup, that saves rendering and parsing it."""
    if draft.article_html and "\r" not in record.html:
        before, found, _ = record.html.partition(f">\n{draft.article_html}\n</article>")
        if found and before.rpartition("<")[2].startswith("article"):
            return True
    again = split(render_record(draft)).value_or(None)
    return again is not None and _substance(again) == _substance(record)


def _article_span(html: str) -> slice:
    tags = [token for token in tokens(html) if token.name == "article"]
    return slice(tags[0].end, tags[-1].start if tags[-1].kind == "end" else None)


def with_exact_article(record: Record, article: str | None) -> Record:
    """The record that was rendered from an exported ``article``, with the carriage returns that rendering drops."""
    if not article or "\r" not in _text_of(article):
        return record
    span = _article_span(record.html)
    html = f"{record.html[: span.start]}\n{article}\n{record.html[span.stop :]}"
    return split(parse_record(set_meta(html, "memhtml-content-hash", content_hash(html)))).value_or(record)


def _text_of(article: str) -> str:
    return literal_text(article_text(f"<article>\n{article}\n</article>"))


def _is_same_text(exported: str, saved: str) -> bool:
    """Whether a note still has its text. Where that has a CR, the ends of its lines cannot be compared."""
    if "\r" not in exported:
        return exported == saved
    return re.split(r"[\r\n]++", exported) == re.split(r"[\r\n]++", saved)


def _substance(record: Record) -> tuple[object, ...]:
    return record.content_hash, record.claim, record.facets, record.event_at, record.text


def read_exported(source: Source, properties: Properties, body: str) -> Note:
    """The note for a file that `write_note` wrote. If its text has been edited since, the text wins."""
    path, article = first(properties, MARKER), first(properties, "article")
    if problem := path_problem(path):
        raise UnreadableError(f"its {MARKER} property is wrong: {problem}")
    lists = {field: tuple(properties.get(field.name, ())) for field in _LISTS}
    draft = draft_of(
        first(properties, "title") or source.stem,
        body,
        first(properties, "claim"),
        memory_type=first(properties, "type") or "semantic",
        task_status=first(properties, "task-status") or None,
        **{field.name: items for field, items in lists.items() if field.given},
    )
    draft = attrs.evolve(draft, title=first(properties, "title") or draft.title)  # with its blank space
    facets = _facets_in(properties)
    if article and _is_same_text(trim(text := _text_of(article)), trim(draft.body)):
        draft = attrs.evolve(draft, body=text, article_html=article)
    else:
        draft = draft_with_facets(draft, facets)
    refs = [
        Ref(rel, target)
        for rel in properties
        if rel in RELS
        for value in properties[rel]
        for target in ([value] if value.startswith("/") else syntax.link_targets(value))
    ]
    values = {field.key: text for field in _SINGLES if (text := _stated(field, first(properties, field.key)))}
    labels = tuple((field.key, item) for field, items in lists.items() if not field.given for item in items)
    return Note(source, "", draft, tuple(refs), draft.aliases, Original(path, values, labels), facets)


def _stated(field: Field, text: str) -> str:
    """A property as a record states it. An editor may write a flag as ``True`` or ``no``."""
    return as_text(field.kind.read(text)) if text and field.kind.shape == "flag" else text
