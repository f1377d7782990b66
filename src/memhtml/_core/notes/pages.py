"""Reads a file that is one note: plain Markdown, an Obsidian note, an ADR, or a topic of Claude Code's memory."""

import re
from collections.abc import Iterator, Mapping

from memhtml._core.format.prose import lay_out
from memhtml._core.format.times import utc_time
from memhtml._core.format.vocabulary import MEMORY_RELS, MEMORY_TYPES
from memhtml._core.notes import syntax
from memhtml._core.notes.frontmatter import Properties, first, listed, time_in
from memhtml._core.notes.model import Note, Ref, Source, UnreadableError, distinct, draft_of

_TOPIC_TYPES = ("user", "feedback", "project", "reference")
_DATE_KEYS = ("created", "date", "created_at", "date created", "date_created", "date-created")
_NOT_FACTS = ("title", "tags", "tag", "aliases", "alias", "permalink", "cssclasses")


def rel_named(label: str) -> str:
    """The rel that a label such as ``part-of`` spells, or else ``relates_to``."""
    rel = re.sub(r"[- ]", "_", label.lower().strip("\"': "))
    return rel if rel in MEMORY_RELS else "relates_to"


def tags_of(properties: Properties) -> list[str]:
    return [tag.lstrip("#") for value in listed(properties, "tags", "tag") for tag in value.split(" #")]


def _refs(properties: Properties, body: str) -> Iterator[Ref]:
    for key, values in properties.items():
        for value in values:
            yield from (Ref(rel_named(key), target) for target in syntax.link_targets(value))
    yield from (Ref("relates_to", target) for target in syntax.link_targets(body))


def _from_properties(title: str, properties: Properties, body: str) -> str:
    """The text of a note that has no prose. Its title keeps it apart from others with the same headings."""
    facts = "; ".join(f"{key}: {', '.join(it)}" for key, it in properties.items() if key not in _NOT_FACTS)
    if not (properties or body.strip()):
        raise UnreadableError("it is empty")
    return f"{title} ({facts})\n\n{body}" if facts else f"{title}\n\n{body}"


def read_page(source: Source, properties: Properties, body: str, title: str = "") -> Note:
    """Any Markdown file as one note."""
    title = title or (source.stem if source.in_vault else first(properties, "title"))
    title = title or syntax.first_heading(body) or source.stem
    kind, day = first(properties, "type").lower(), re.match(r"\d{4}-\d\d-\d\d", source.stem)
    aliases = distinct(properties.get("aliases", ()))
    aliases = aliases if len(aliases) > 1 else distinct(listed(properties, "aliases", "alias"))
    draft = draft_of(
        title,
        body if syntax.has_prose(body) else _from_properties(title, properties, body),
        memory_type=kind if kind in MEMORY_TYPES and kind not in ("task", "arc") else "semantic",
        tags=distinct([*tags_of(properties), *syntax.inline_tags(body)]),
        valid_from=time_in(source, first(properties, *_DATE_KEYS)) or (day and utc_time(day[0])),
    )
    names = (*aliases, draft.title, *properties.get("title", ()), *properties.get("permalink", ()))
    return Note(source, "", draft, tuple(_refs(properties, body)), names, aliases)


def is_topic(properties: Properties) -> bool:
    kind = first(properties, "type", "metadata.type").lower()
    return kind in _TOPIC_TYPES and ("name" in properties or "description" in properties)


def read_topic(source: Source, properties: Properties, body: str, labels: Mapping[str, str]) -> Note:
    """A topic file of Claude Code's memory. ``labels`` has the titles that its index gives, by file name."""
    name, description = first(properties, "name"), first(properties, "description")
    kind = first(properties, "type", "metadata.type").lower()
    title = labels.get(source.stem.casefold()) or name or syntax.first_heading(body) or source.stem
    draft = draft_of(
        title,
        body.strip() or description or _from_properties(title, properties, body),
        description,
        memory_type="user_preference" if kind in ("user", "feedback") else "semantic",
        tags=distinct([kind, *tags_of(properties)]),
        valid_from=time_in(source, first(properties, "modified", "metadata.modified")),
        session_id=first(properties, "originsessionid", "metadata.originsessionid") or None,
    )
    return Note(source, "", draft, tuple(_refs({}, body)), distinct([name, title]))


def is_adr(source: Source, properties: Properties, body: str) -> bool:
    if not re.search(r"(?mi)^#{2,3} +decision(?: outcome)?\W*$", body):
        return False
    is_numbered = re.match(r"(?i)(?:adr\W?)?\d++(?!-\d\d-\d\d)", source.stem)
    return bool(is_numbered or "status" in properties or re.search(r"(?mi)^\W*status\b", body))


def read_adr(source: Source, properties: Properties, body: str) -> Note:
    """An architecture decision record, in Nygard's style or MADR's."""
    parts = syntax.sections(body)
    status = first(properties, "status") or parts.get("status") or _labelled("status", body)
    decision = lay_out("", parts.get("decision outcome") or parts.get("decision", ""), None)
    claim = "" if isinstance(decision.claim, str) else decision.text[slice(*decision.claim)]
    refs = []
    for line in status.split("\n"):
        if said := re.search(r"(?i)super[sc]ede(?:(d by)|s)\W*+(?:adr\W?)?(\d*+)", line):
            targets = syntax.link_targets(line[said.start() :]) or [f"adr {int(said[2][:9] or 0)}"] * bool(
                said[2]
            )
            refs += [Ref("supersedes", target, backwards=bool(said[1])) for target in targets]
    ordered = {ref.target for ref in refs}
    refs += [ref for ref in _refs(properties, body) if ref.target not in ordered]
    state = "superseded" if any(ref.backwards for ref in refs) else "".join(re.findall(r"\w+", status)[:1])
    draft = draft_of(
        syntax.first_heading(body) or first(properties, "title") or source.stem,
        body,
        claim,
        memory_type="precedent",
        tags=distinct([state.lower(), *tags_of(properties)]),
        valid_from=time_in(source, first(properties, "date") or _labelled("date", body)),
    )
    number = re.search(r"\d{1,9}", source.stem)
    return Note(source, "", draft, tuple(refs), (f"adr {int(number[0])}",) if number else ())


def _labelled(label: str, body: str) -> str:
    found = re.search(rf"(?mi)^[-* ]*+{label}\**:[* ]*+(.*\S)", body)
    return found[1] if found else ""
