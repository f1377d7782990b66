"""The few fields by which records are ranked, read from the head cache without decoding any record."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from memhtml._core.head.rows import _FIELDS
from memhtml._core.head.view import HeadView

_UNFILED = "path NOT GLOB 'projects/*/*'"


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


# A row's JSON follows its checksum, and starts with the links and the facets.
_PLACES = ", ".join(f"'$[{_FIELDS.index(name) + 2}]'" for name in Outline._fields[4:])
_SOURCE = f"""path, hash, type, instr(fields, '["contradicts",'), json_extract(substr(fields, 9), {_PLACES})
    FROM files CROSS JOIN records USING (id)"""


def outlines(view: HeadView, folders: Sequence[str]) -> list[Outline]:
    """The active records in these folders of ``projects/``, and the preferences that are in no project.

    With no folders, they are all the active records that are in no project.
    """
    unfiled = f"{_UNFILED} AND type = 'user_preference'" if folders else _UNFILED
    rows = view._select(_SOURCE, f"{unfiled} AND +hash IS NOT NULL")
    for folder in folders:
        # "0" follows "/" in ASCII, so this range holds every path inside the folder.
        within = f"projects/{folder}/", f"projects/{folder}0"
        rows += view._select(_SOURCE, "path > ? AND path < ? AND +hash IS NOT NULL", *within)
    # One call of each JSON parser is much quicker than one for each field, or for each row.
    fields = json.loads(f"[{','.join(row[4] for row in rows)}]")
    return [Outline._make((*row[:4], *more)) for row, more in zip(rows, fields, strict=True)]
