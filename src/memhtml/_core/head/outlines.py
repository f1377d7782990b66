"""The few fields by which records are ranked, read from the head cache without decoding any record."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from memhtml._core.head.conditions import Conditions, operands_of, sql_of
from memhtml._core.head.rows import OUTLINE_JSON
from memhtml._core.head.view import HeadCacheError, HeadView


class Outline(NamedTuple):
    """Part of an active record. ``disputes`` says that it has a ``contradicts`` edge.

    The fields after it are those that `rows` stores first, in the same order.
    """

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


_PAGE = 20_000
_DISPUTES = "id IN (SELECT id FROM terms WHERE kind = 'rel' AND term = 'contradicts')"
_SOURCE = f"path, hash, type, {_DISPUTES}, {OUTLINE_JSON} FROM files CROSS JOIN records USING (id)"


def outlines(view: HeadView, conditions: Conditions) -> Iterator[list[Outline]]:
    """The active records for which the conditions hold, in pages. Raises `HeadCacheError` if a row is damaged."""
    tests, operands = f"{sql_of(conditions)} AND +hash IS NOT NULL", operands_of(conditions)
    if len(rows := view._select(_SOURCE, f"{tests} LIMIT {_PAGE}", *operands)) < _PAGE:
        yield _decoded(rows)
        return
    [(last,)] = view._query("SELECT max(id) FROM files")
    for start in range(0, last, _PAGE):
        within = f"id > {start} AND id <= {start + _PAGE} AND {tests}"
        yield _decoded(
            view._select(_SOURCE.replace("FROM files", "FROM files NOT INDEXED"), within, *operands)
        )


def _decoded(rows: list[Any]) -> list[Outline]:
    try:
        # One call of the JSON parser is much quicker than one for each row.
        fields = json.loads(f"[{','.join(row[4] for row in rows)}]")
        return [Outline._make((*row[:4], *more)) for row, more in zip(rows, fields, strict=True)]
    except (ValueError, TypeError) as error:
        raise HeadCacheError(f"a cached record cannot be read: {error}") from error
