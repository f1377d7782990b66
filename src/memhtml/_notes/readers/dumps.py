"""Reads the JSON that the reference MCP memory server keeps, and the JSON that mem0's ``get_all`` returns."""

import json
from collections.abc import Callable, Iterator
from typing import Any

from memhtml._core.format.claims.prose import literal_text
from memhtml._notes.model import (
    Note,
    Source,
    UnreadableError,
    distinct,
    draft_of,
    first_words,
    item_key,
    without_escapes,
)
from memhtml._notes.readers.frontmatter import time_in

_UNKNOWN = "it is JSON, but neither the MCP memory server's nor mem0's"


def read_json(source: Source, text: str) -> list[Note]:
    """The notes of either format. An entry that cannot be read is added to the source's ``problems``."""
    if not text.strip():
        raise UnreadableError("it is empty")
    try:
        document = json.loads(text, parse_int=str, parse_float=str)
        entries, unit = _entries(document), "item"
        if isinstance(document, dict):
            source.is_partial = bool(_text(document, "next") or _text(document, "previous"))
            if _text(document, "next"):
                source.warnings.append("it is one page of several; save the next page too, and import that")
    except (ValueError, RecursionError) as error:
        entries, unit = [_line(line) for line in text.split("\n")], "line"
        if not any(map(_kind, entries)):
            is_lines = any(isinstance(entry, dict) for entry in entries[:1])
            raise UnreadableError(_UNKNOWN if is_lines else f"it is not valid JSON: {error}") from error
    if not any(map(_kind, entries)) and not any(map(_lack, entries)):
        raise UnreadableError(_UNKNOWN if entries else "it holds no memories")
    entities = [entry for entry in reversed(entries) if _kind(entry) == "entity"]
    described = {_text(entity, "name") for entity in entities if _texts(entity, "observations")}
    types = {_text(entity, "name"): _text(entity, "entityType") for entity in entities}
    types = {name.casefold(): kind for name, kind in types.items()} | types
    notes: list[Note] = []
    for number, entry in enumerate(entries, 1):
        match _kind(entry):
            case "entity" if _text(entry, "name") in described and not _texts(entry, "observations"):
                pass
            case "entity":
                notes += _observations(source, entry, types)
            case "relation":
                notes.append(_relation(source, entry, types))
            case "memory":
                notes.append(_memory(source, entry))
            case _ if entry is not None:
                why = f"is not valid JSON: {entry}" if isinstance(entry, Exception) else _lack(entry)
                source.problems.append(f"{unit} {number} {why or 'is no entity, relation or memory'}")
    return notes


def _line(line: str) -> object:
    try:
        return json.loads(line, parse_int=str, parse_float=str) if line.strip() else None
    except (ValueError, RecursionError) as error:
        return error


def _entries(document: object) -> list[Any]:
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    for key in ("results", "memories"):
        if isinstance(document.get(key), list):
            return list(document[key])
    # What the server's read_graph tool answers.
    groups = [(kind, document.get(key)) for kind, key in (("entity", "entities"), ("relation", "relations"))]
    entries = [(kind, entry) for kind, group in groups if isinstance(group, list) for entry in group]
    typed = [{"type": kind} | entry if isinstance(entry, dict) else entry for kind, entry in entries]
    return typed or [document]


def _text(entry: dict[str, Any], key: str, trimmed: Callable[[str], str] = str.strip) -> str:
    value = entry.get(key)
    return trimmed(without_escapes(value)) if isinstance(value, str) else ""


def _texts(entry: dict[str, Any], key: str) -> list[str]:
    values = entry[key] if isinstance(entry.get(key), list) else [entry.get(key)]
    texts = (
        item if isinstance(item, str) else json.dumps(item, ensure_ascii=False) for item in values if item
    )
    return [text.strip() for text in map(without_escapes, texts) if text.strip()]


def _kind(entry: object) -> str | None:
    if not isinstance(entry, dict):
        return None
    kind = _text(entry, "type").lower()
    if kind == "entity" and _text(entry, "name"):
        return kind
    if kind == "relation" and all(_text(entry, key) for key in ("from", "to", "relationType")):
        return kind
    return "memory" if _text(entry, "memory") else None


def _lack(entry: object) -> str:
    """What an entry of no `_kind` is missing, if it shows which kind it was meant to be."""
    if not isinstance(entry, dict):
        return ""
    needed = {"entity": ["name"], "relation": ["from", "to", "relationType"]}.get(
        _text(entry, "type").lower()
    )
    is_memory = "memory" in entry or {"id", "user_id"} <= entry.keys()
    missing = [key for key in needed or (["memory"] if is_memory else []) if not _text(entry, key)]
    return f"has no text for {missing[0]!r}" if missing else ""


def _entity(name: str, types: dict[str, str]) -> str:
    kind = types.get(name) or types.get(name.casefold()) or "entity"
    return f"{kind}:{name}".lower()


def _observations(source: Source, entry: dict[str, Any], types: dict[str, str]) -> Iterator[Note]:
    name, kind = _text(entry, "name"), _text(entry, "entityType")
    when = time_in(source, _text(entry, "createdAt"))
    for observation in _texts(entry, "observations") or [kind or "an entity"]:
        text = f"{name}: {observation}"
        entities = distinct([_entity(name, types)])
        draft = draft_of(first_words(text), text, entities=entities, tags=distinct([kind]), valid_from=when)
        yield Note(source, item_key(name, observation), draft)


def _relation(source: Source, entry: dict[str, Any], types: dict[str, str]) -> Note:
    ends = _text(entry, "from"), _text(entry, "to")
    text = f"{ends[0]} {_text(entry, 'relationType').replace('_', ' ')} {ends[1]}."
    entities = distinct(_entity(name, types) for name in ends)
    draft = draft_of(
        first_words(text), text, entities=entities, valid_from=time_in(source, _text(entry, "createdAt"))
    )
    return Note(source, item_key(" to ".join(ends), text), draft)


def _memory(source: Source, entry: dict[str, Any]) -> Note:
    text, user = _text(entry, "memory", literal_text), _text(entry, "user_id")
    draft = draft_of(
        first_words(text),
        text,
        tags=distinct(_texts(entry, "categories")),
        entities=distinct([f"user:{user}".lower()] if user else []),
        valid_from=time_in(source, _text(entry, "created_at")),
        valid_until=time_in(source, _text(entry, "expiration_date")),
    )
    return Note(source, _text(entry, "id") or item_key(user, text), draft)
