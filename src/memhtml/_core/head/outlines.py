"""The few fields by which records are ranked, read from the head cache without decoding any record."""

import json
from typing import NamedTuple

from memhtml._core.head.conditions import Conditions, operands_of, sql_of
from memhtml._core.head.rows import _FIELDS
from memhtml._core.head.view import HeadView


class Outline(NamedTuple):
    """Part of an active record. ``disputes`` says that it may have a ``contradicts`` edge."""

    path: str
    content_hash: str
    memory_type: str
    disputes: bool
    importance: int | None
    updated_at: str
    valid_until: str | None
    task_status: str | None
    due_at: str | None
    pinned: bool | None
    needs_revision: bool | None
    kept: list[str]
    title: str
    tags: list[str]


# A row's JSON follows its checksum, and starts with the links and the facets.
_PLACES = ", ".join(f"'$[{_FIELDS.index(name) + 2}]'" for name in Outline._fields[4:])
_SOURCE = f"""path, hash, type, instr(fields, '["contradicts",'), json_extract(substr(fields, 9), {_PLACES})
    FROM files CROSS JOIN records USING (id)"""


def outlines(view: HeadView, conditions: Conditions) -> list[Outline]:
    """The active records for which the conditions hold."""
    rows = view._select(_SOURCE, f"{sql_of(conditions)} AND +hash IS NOT NULL", *operands_of(conditions))
    # One call of each JSON parser is much quicker than one for each field, or for each row.
    fields = json.loads(f"[{','.join(row[4] for row in rows)}]")
    return [Outline._make((*row[:4], *more)) for row, more in zip(rows, fields, strict=True)]
