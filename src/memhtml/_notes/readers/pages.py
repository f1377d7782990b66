"""Reads a file that is one note: plain Markdown, an Obsidian note, or a topic of Claude Code's memory."""

import re
from collections.abc import Iterable, Iterator, Mapping

import attrs

from memhtml._core.format.claims.sentences import shortened
from memhtml._core.format.model import Draft, Facet
from memhtml._core.format.text import flatten
from memhtml._core.format.times import utc_time
from memhtml._core.format.vocabulary import MEMORY_RELS, MEMORY_TYPES
from memhtml._notes.model import Note, Ref, Source, UnreadableError, distinct, draft_of, draft_with_facets
from memhtml._notes.readers import syntax
from memhtml._notes.readers.frontmatter import Properties, first, listed, time_in

_TOPIC_TYPES = ("user", "feedback", "project", "reference")
_TOPIC_KEYS = (
    *("name", "description", "type", "originsessionid"),
    *("metadata.type", "metadata.node_type", "metadata.originsessionid"),
)
DATE_KEYS = ("created", "date", "created_at", "date created", "date_created", "date-created")
_TAG_KEYS = ("tags", "tag", "taxonomies.tags")
_NOT_FACTS = ("title", *_TAG_KEYS, "aliases", "alias", "permalink", "cssclasses")
_TIME_KEYS = ("modified", "metadata.modified", *DATE_KEYS)


def rel_named(label: str) -> str:
    """The rel that a label such as ``part-of`` spells, or else ``relates_to``."""
    rel = re.sub(r"[- ]", "_", label.lower().strip("\"': "))
    return rel if rel in MEMORY_RELS else "relates_to"


def tags_of(properties: Properties) -> list[str]:
    # A list may have been saved as one string, and a tag as a link.
    values = (tag for value in listed(properties, *_TAG_KEYS) for tag in value.split(" #"))
    return [tag.strip("[]\"' ").lstrip("#") for tag in values]


def refs_in(properties: Properties, body: str) -> Iterator[Ref]:
    for key, values in properties.items():
        for value in values:
            yield from (Ref(rel_named(key), target) for target in syntax.link_targets(value))
    yield from (Ref("relates_to", target) for target in syntax.link_targets(body))


def _from_properties(title: str, properties: Properties, body: str) -> str:
    """The text of a note that has no prose. Its title keeps it apart from others with the same headings."""
    facts = "; ".join(
        f"{key}: {', '.join(values)}" for key, values in properties.items() if key not in _NOT_FACTS
    )
    if not (properties or body.strip()):
        raise UnreadableError("it is empty")
    return f"{title} ({facts})\n\n{body}" if facts else f"{title}\n\n{body}"


def read_page(source: Source, properties: Properties, body: str, title: str = "") -> Note:
    """Any Markdown file as one note."""
    title = title or (source.stem if source.in_vault else first(properties, "title"))
    title = title or syntax.first_heading(body) or source.stem
    kind, day = first(properties, "type").lower(), re.match(r"\d{4}-\d\d-\d\d", source.stem)
    draft = draft_of(
        title,
        body if syntax.has_prose(body) else _from_properties(title, properties, body),
        memory_type=kind if kind in MEMORY_TYPES and kind not in ("task", "arc") else "semantic",
        tags=distinct([*tags_of(properties), *syntax.inline_tags(body)]),
        valid_from=time_in(source, first(properties, *DATE_KEYS)) or (day and utc_time(day[0])),
    )
    return whole_file(source, properties, draft, refs_in(properties, body))


def whole_file(
    source: Source, properties: Properties, draft: Draft, refs: Iterable[Ref], *names: str
) -> Note:
    """The note of a file that is one record. Links find it by ``names``, and by those that its properties give."""
    given = distinct(properties.get("aliases", ()))
    # A lone value may be one name with a comma in it, or an old note's list.
    aliases = given if len(given) > 1 else distinct(listed(properties, "aliases", "alias"))
    named = (*aliases, *given, draft.title, *properties.get("title", ()), *properties.get("permalink", ()))
    facets = tuple(dict.fromkeys(_own_properties(source, properties, draft)))
    draft = draft_with_facets(attrs.evolve(draft, aliases=aliases) if aliases else draft, facets)
    return Note(source, "", draft, tuple(refs), distinct([*names, *named]), facets=facets)


def _own_properties(source: Source, properties: Properties, draft: Draft) -> Iterator[Facet]:
    """The properties that no field of the draft states."""
    unwarned = Source(source.path, source.root)
    stated = {"title": draft.title, "name": draft.title, "type": draft.memory_type}
    for key, values in properties.items():
        for value in filter(None, map(flatten, values)):
            is_stated = value.casefold() == (stated.get(key) or "").casefold() or (
                key in _TIME_KEYS and draft.valid_from and time_in(unwarned, value) == draft.valid_from
            )
            if flatten(key) and not is_stated and (key == "title" or key not in _NOT_FACTS):
                yield Facet(flatten(key), value)


def is_topic(source: Source, properties: Properties, labels: Mapping[str, str] | None) -> bool:
    """Whether Claude Code wrote the file. ``labels`` is ``None`` unless a MEMORY.md is beside it."""
    has = {"name", "description"} & properties.keys()
    if labels is not None and (source.stem.casefold() in labels or (has and not source.in_vault)):
        return True
    # Obsidian and basic-memory users also write "type: project" above a description.
    is_typed = first(properties, "type", "metadata.type").lower() in _TOPIC_TYPES
    return is_typed and len(has) >= (2 if source.in_vault else 1) and "permalink" not in properties


def read_topic(source: Source, properties: Properties, body: str, labels: Mapping[str, str]) -> Note:
    """A topic file of Claude Code's memory. ``labels`` has the titles that its index gives, by file name."""
    name, description = first(properties, "name"), first(properties, "description")
    kind = first(properties, "type", "metadata.type").lower()
    title = labels.get(source.stem.casefold()) or name or syntax.first_heading(body) or source.stem
    draft = draft_of(
        title,
        body if body.strip() else description or _from_properties(title, properties, body),
        description,
        memory_type="user_preference" if kind in ("user", "feedback") else "semantic",
        tags=distinct([kind, *tags_of(properties), *(syntax.inline_tags(body) if source.in_vault else ())]),
        valid_from=time_in(source, first(properties, *_TIME_KEYS)),
        session_id=first(properties, "originsessionid", "metadata.originsessionid") or None,
    )
    others = {key: values for key, values in properties.items() if key not in _TOPIC_KEYS}
    if shortened(flatten(description)) != flatten(description):
        others["description"] = [description]  # the claim holds only its start
    return whole_file(source, others, draft, refs_in(properties if source.in_vault else {}, body), name)
