"""Decode the lines of JSON that ``apply`` and ``session put`` read."""

from __future__ import annotations

import unicodedata
from collections.abc import Collection
from functools import cache
from typing import TYPE_CHECKING, get_args

import attrs

from memhtml._api.decoding import decode
from memhtml._api.operations.drafts import NEW_RECORD, check_content, rel_of
from memhtml._api.problems import Fx, Json, refuse
from memhtml._api.requests import Parameter, Shape
from memhtml._core.format.text import quoted
from memhtml.record import Draft

if TYPE_CHECKING:
    from memhtml.session import OverlayOp

_FILLED_IN = {"archive": ("to", "html"), "move": ("html",)}


def write_line(fx: Fx, fields: Json) -> Draft:
    """Decode one line of the input of ``apply``."""
    _pop_kind(fx, fields, ["write"], "op")
    return _draft(fx, fields)


def session_line(fx: Fx, fields: Json) -> Draft | OverlayOp:
    """Decode one line of the input of ``session put``: a write, an op, or a line of a ``.dropped.jsonl`` file."""
    dropped = isinstance(fields.get("op"), dict)
    fields = fields["op"] if dropped else fields
    kind = _pop_kind(fx, fields, ["write", *_ops()], "kind" if dropped else "op")
    return _draft(fx, fields) if kind == "write" else decode(fx, _ops()[kind], fields)


@cache
def _ops() -> dict[str, Shape[OverlayOp]]:
    from memhtml.session import OverlayOp  # `apply` starts without sessions

    return {op.kind: _op_shape(op) for op in get_args(OverlayOp)}


def _op_shape(op: type[OverlayOp]) -> Shape[OverlayOp]:
    names, optional = list(attrs.fields_dict(op)), _FILLED_IN.get(op.kind, ())

    def build(fx: Fx, values: Json) -> OverlayOp:
        if op.kind == "label":  # an accent that was typed after its letter makes no other entity
            values = values | {"entity": unicodedata.normalize("NFC", values["entity"])}
        return op(*(rel_of(values[name]) if name == "rel" else values.get(name, "") for name in names))

    return Shape((Parameter(name, str, required=name not in optional) for name in names), build)


def _draft(fx: Fx, fields: Json) -> Draft:
    return check_content(fx, decode(fx, NEW_RECORD, fields))


def _pop_kind(fx: Fx, fields: Json, known: Collection[str], key: str) -> str:
    if key not in fields:
        if miscased := [name for name in fields if name.lower() == key]:
            refuse(fx, f"unknown field {miscased[0]!r}; expected {key}")
        refuse(fx, f'"{key}" is required', "ERR_MISSING_ARGUMENT")
    kind = str(fields.pop(key))
    if kind.strip().lower() not in known:
        refuse(fx, f"the op {quoted(kind)} is not one of {', '.join(known)}")
    return kind.strip().lower()
