"""The head's metas and links, as a record's fields."""

import re
from collections.abc import Callable
from typing import Any

from memhtml.record._model import Edge
from memhtml.record._paths import is_root_relative
from memhtml.record._text import DATETIME_FORMS, is_datetime, quoted, trim
from memhtml.record._vocabulary import MEMORY_TYPES, RELS, TASK_STATUSES, token_rel

_DECIMAL = re.compile(r"[+-]?(?:\d++\.?\d*+|\.\d++)(?:[eE][+-]?\d++)?", re.ASCII)
_MAX_SAFE_INTEGER = 2**53 - 1


def _number(text: str, low: int, high: int) -> float | None:
    text = trim(text)
    return number if _DECIMAL.fullmatch(text) and low <= (number := float(text)) <= high else None


def _integer(text: str, low: int, high: int) -> int | None:
    number = _number(text, low, high)
    return int(number) if number is not None and number.is_integer() else None


_REQUIRED = ("memhtml-type", "memhtml-status", "memhtml-created", "memhtml-updated")
_REPEATED = {"memhtml-entity": "entities", "memhtml-tag": "tags", "memhtml-alias": "aliases"}
_CHOICES: dict[str, tuple[str, tuple[str, ...]]] = {
    "memhtml-type": ("memory_type", MEMORY_TYPES),
    "memhtml-status": ("status", ("active", "archived")),
    "memhtml-task-status": ("task_status", TASK_STATUSES),
}
_DATES = {
    "memhtml-created": "created_at",
    "memhtml-updated": "updated_at",
    "memhtml-valid-from": "valid_from",
    "memhtml-valid-until": "valid_until",
    "memhtml-archived": "archived_at",
    "memhtml-due": "due_at",
}
# No value of these is a violation.
_LENIENT: dict[str, tuple[str, Callable[[str], object]]] = {
    "memhtml-confidence": ("confidence", lambda text: _number(text, 0, 1)),
    "memhtml-importance": ("importance", lambda text: _integer(text, 1, 10)),
    "memhtml-reprieves": ("reprieves", lambda text: _integer(text, 0, _MAX_SAFE_INTEGER)),
    "memhtml-needs-revision": ("needs_revision", lambda text: text.lower() in ("true", "1", "yes")),
    "memhtml-content-hash": ("stated_hash", str),
    "memhtml-author": ("author", str),
    "memhtml-session": ("session_id", str),
    "memhtml-prompt": ("prompt_id", str),
    "memhtml-turn": ("turn_uuid", str),
    "memhtml-superseded-by": ("superseded_by", str),
}


def read_metas(metas: list[tuple[str, str]], violations: list[str]) -> dict[str, Any]:
    """The fields of `Record` that ``metas`` state. What is wrong with them is added to ``violations``."""
    fields: dict[str, Any] = {}
    repeated: dict[str, list[str]] = {}
    seen: set[str] = set()
    for name, value in metas:
        if name in _REPEATED:
            if value:
                repeated.setdefault(_REPEATED[name], []).append(value)
            continue
        if name in seen:
            violations.append(f"the meta {quoted(name)} is given more than once")
        elif name in _LENIENT:
            field, read = _LENIENT[name]
            fields[field] = read(value)
        elif name in _DATES:
            fields[_DATES[name]] = value
            if not is_datetime(value):
                violations.append(f"{name} is {quoted(value)}, not {DATETIME_FORMS}")
        elif name in _CHOICES:
            field, choices = _CHOICES[name]
            fields[field] = value
            if value not in choices:
                violations.append(f"{name} is {quoted(value)}, not one of {', '.join(choices)}")
        else:
            violations.append(f"the meta {quoted(name)} is unknown")
        seen.add(name)
    if not seen.issuperset(_REQUIRED):
        violations += (
            f"the meta {name} is missing from the <head>" for name in _REQUIRED if name not in seen
        )
    if fields.get("memory_type") == "task":
        if "task_status" not in fields:
            violations.append("a task needs the meta memhtml-task-status")
    elif "task_status" in fields:
        violations.append("only a task may have a task status (memhtml-task-status)")
    for field, values in repeated.items():
        fields[field] = tuple(values)
    return fields


def read_links(links: list[tuple[str, str]], violations: list[str]) -> tuple[Edge, ...]:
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
