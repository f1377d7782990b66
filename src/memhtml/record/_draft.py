"""What a caller gives to make a new record."""

from collections.abc import Iterable
from typing import final

import attrs

from memhtml.record._model import Edge
from memhtml.record._vocabulary import MemoryType, TaskStatus


def _strings(values: str | Iterable[str]) -> tuple[str, ...]:
    return (values,) if isinstance(values, str) else tuple(values)


def _edges(values: Iterable[Edge]) -> tuple[Edge, ...]:
    return tuple(values)


@final
@attrs.frozen(kw_only=True)
class Draft:
    """A record that is not yet written. It is checked when it is rendered, not when it is built.

    The content is ``article_html`` unless that is blank, and otherwise prose: ``claim`` followed by ``body``,
    or ``body`` alone, whose first sentence is then the claim. No ``memory_type`` means ``semantic`` for a new
    record, and the old type for a correction. An unusable ``path`` is ignored, or with ``strict_path``
    refused.
    """

    title: str
    memory_type: MemoryType | None = None
    body: str = ""
    claim: str | None = None
    article_html: str | None = None
    path: str | None = None
    strict_path: bool = False
    workspace: str | None = None
    tags: tuple[str, ...] = attrs.field(default=(), converter=_strings)
    entities: tuple[str, ...] = attrs.field(default=(), converter=_strings)
    links: tuple[Edge, ...] = attrs.field(default=(), converter=_edges)
    importance: int | None = None
    confidence: float | None = None
    author: str | None = None
    session_id: str | None = None
    prompt_id: str | None = None
    turn_uuid: str | None = None
    task_status: TaskStatus | None = None
    due_at: str | None = None
    valid_from: str | None = None
    valid_until: str | None = None
