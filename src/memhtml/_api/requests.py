"""Decode drafts, session ops and facets, whether they came as flags, tool arguments or lines of JSON."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NoReturn, get_args

import attrs

from memhtml._api.operation import Fx, Json, Problem, choice, flag, string, strings, typed
from memhtml._core.format.text import quoted
from memhtml.failures import InvalidMemory
from memhtml.record import MEMORY_TYPES, Draft

if TYPE_CHECKING:
    from memhtml.session import OverlayOp

TYPE = choice(kind for kind in MEMORY_TYPES if kind != "arc")
FACETS = strings("name=value")
PROVENANCE = {"session_id": string(), "prompt_id": string(), "turn_uuid": string()}
CONTENT = {
    "body": string("Prose. Its first sentence is the claim."),
    "article_html": string("Instead of body: HTML with one <mark>ed claim in the first <p>."),
}
DRAFT = {
    "title": string(),
    "memory_type": TYPE,
    **CONTENT,
    "path": string("Chosen for you if left out."),
    "strict_path": flag(),
    "workspace": string("The project."),
    "tags": strings(),
    "entities": strings("type:name, as in system:billing"),
    "importance": typed("integer", minimum=1, maximum=10),
    "confidence": typed("number", minimum=0, maximum=1),
    **PROVENANCE,
}
"""The schemas of the fields that a tool takes for a draft."""

_TEXTS = ("body", "article_html", "path", "workspace", *PROVENANCE)
_LISTS = ("tag", "tags", "entity", "entities")
_LINE_KEYS = ("title", "type", *_TEXTS, "strict_path", *_LISTS, "importance", "confidence", "status", "due")
_RENAMED = {"type": "memory_type", "status": "task_status", "due": "due_at"}
_FILLED_IN = {"archive": ("to", "html"), "move": ("html",)}


def decode_draft(fx: Fx, fields: Json) -> Draft:
    """The draft with these fields, which have the names of `Draft`'s own. None stands for a missing field.

    Only the JSON types are checked here. Rendering checks the values, and names whichever is wrong.
    """
    fields = {key: value for key, value in fields.items() if value is not None}
    for key in ("memory_type", "task_status"):
        fields[key] = _text(fx, fields, key).strip().lower() or None
    for key in ("importance", "confidence"):
        fields[key] = _number(fx, fields, key)
    fields["tags"] = _texts(fx, fields, "tag") + _texts(fx, fields, "tags")
    fields["entities"] = _texts(fx, fields, "entity") + _texts(fx, fields, "entities")
    if not isinstance(fields.get("strict_path", False), bool):
        refuse(fx, '"strict_path" must be true or false')
    if fields.get("body", "").strip() and fields.get("article_html", "").strip():
        fx.fail(InvalidMemory(reasons=(f"{fields['title']!r} has both body and article_html; give one",)))
    return Draft(**{key: value for key, value in fields.items() if key not in ("tag", "entity")})


def write_line(fx: Fx, fields: Json) -> Draft:
    """Decode one line of the input of ``apply``."""
    _pop_kind(fx, fields, ["write"], "op")
    return _line_draft(fx, fields)


def session_line(fx: Fx, fields: Json) -> Draft | OverlayOp:
    """Decode one line of the input of ``session put``: a write, an op, or a line of a ``.dropped.jsonl`` file."""
    from memhtml.session import OverlayOp

    ops: dict[str, type[OverlayOp]] = {op.kind: op for op in get_args(OverlayOp)}
    dropped = isinstance(fields.get("op"), dict)
    fields = fields["op"] if dropped else fields
    kind = _pop_kind(fx, fields, ["write", *ops], "kind" if dropped else "op")
    if kind == "write":
        return _line_draft(fx, fields)
    known = list(attrs.fields_dict(ops[kind]))
    _check_keys(fx, fields, known, [key for key in known if key not in _FILLED_IN.get(kind, ())])
    values = {key: _text(fx, fields, key) for key in known}
    return ops[kind](*(rel_of(value) if key == "rel" else value for key, value in values.items()))


def parse_facets(fx: Fx, pairs: Iterable[str]) -> dict[str, list[str]]:
    """Group ``name=value`` strings by name, for the ``facets`` of a search or a listing."""
    facets: dict[str, list[str]] = {}
    for pair in pairs:
        name, _, value = map(str.strip, pair.partition("="))
        if not (name and value):
            refuse(fx, f"the facet {quoted(pair)} is not written name=value")
        facets.setdefault(name, []).append(value)
    return facets


def rel_of(typed: str) -> Any:
    """A relation in its stored spelling. The library refuses an unknown one, and lists those that it knows."""
    return typed.lower().replace("-", "_")


def refuse(fx: Fx, complaint: str, code: str = "ERR_INVALID_FLAG") -> NoReturn:
    """Fail because the request is malformed."""
    fx.fail(Problem(code, complaint, ("Correct what is named and try again.",), 2))


def _line_draft(fx: Fx, fields: Json) -> Draft:
    _check_keys(fx, fields, _LINE_KEYS, ("title", "type"))
    texts = {key: _text(fx, fields, key) for key in _TEXTS if key in fields}
    renamed = {name: _text(fx, fields, key) or None for key, name in _RENAMED.items()}
    return decode_draft(fx, {key: fields[key] for key in fields if key not in _RENAMED} | texts | renamed)


def _pop_kind(fx: Fx, fields: Json, known: Collection[str], key: str) -> str:
    _check_keys(fx, {it: fields[it] for it in fields if it.lower() == key}, [key], [key])
    kind: str = fields.pop(key)
    if kind.strip().lower() not in known:
        refuse(fx, f"the op {kind[:40]!r} is not one of {', '.join(known)}")
    return kind.strip().lower()


def _check_keys(fx: Fx, fields: Json, known: Collection[str], required: Collection[str]) -> None:
    for key in fields:
        if key not in known:
            refuse(fx, f"unknown field {key[:40]!r}; expected {', '.join(known)}")
    for key in required:
        if not _text(fx, fields, key).strip():
            refuse(fx, f'"{key}" is required', "ERR_MISSING_ARGUMENT")


def _text(fx: Fx, fields: Json, key: str) -> str:
    value = fields.get(key, "")
    if not isinstance(value, str):
        refuse(fx, f'"{key}" must be a string')
    return value


def _texts(fx: Fx, fields: Json, key: str) -> tuple[str, ...]:
    value = fields.get(key, ())
    items = value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(item, str) for item in items):
        refuse(fx, f'"{key}" must be a string or a list of strings')
    return tuple(filter(None, items))


def _number(fx: Fx, fields: Json, key: str) -> float | None:
    value = fields.get(key)
    with suppress(TypeError, ValueError, OverflowError):
        if not isinstance(value, bool):
            return None if value is None else float(value)
    refuse(fx, f'"{key}" must be a number')
