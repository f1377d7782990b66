"""The library's values as JSON data: keys are in camel case in an envelope, and in snake case for a tool."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import attrs

from memhtml._api.operation import Answer
from memhtml._api.problems import Json
from memhtml._core.os.clock import precise_instant

if TYPE_CHECKING:
    from memhtml._core.format.staleness import RecordCheck
    from memhtml.record import Record

T = TypeVar("T")


def camel_case(name: str) -> str:
    return re.sub("_(.)", lambda found: found[1].upper(), name)


def snake_case(name: str) -> str:
    return re.sub("[A-Z]", lambda found: f"_{found[0].lower()}", name)


def plain(value: Any) -> Any:
    """JSON data for a value. An attrs instance gives its ``kind``, if any, then its fields in camel case.

    A ``store`` is left out where there is only one.
    """
    if attrs.has(type(value)):
        kind = {"kind": value.kind} if hasattr(value, "kind") else {}
        return kind | {
            camel_case(name): plain(item)
            for name, item in attrs.asdict(value, recurse=False).items()
            if name != "store" or item is not None
        }
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, datetime):
        return precise_instant(value)
    return str(value) if isinstance(value, Path) else value


def answer(type: str, result: T) -> Answer[T]:
    """The answer whose data is the result's own fields."""
    return Answer(type, result, plain(result))


def in_snake_case(value: Any) -> Any:
    """JSON data with its keys in snake case. Those of a record's ``meta`` stay as the envelope has them."""
    if isinstance(value, dict):
        return {
            snake_case(key): item if key == "meta" else in_snake_case(item) for key, item in value.items()
        }
    return list(map(in_snake_case, value)) if isinstance(value, list) else value


def citation_state(check: RecordCheck | None) -> Json:
    """What is said of a record that has citations: their state and, if it is stale, where to look."""
    if not check:
        return {}
    return {"state": check.state} | ({"stale": True, "remark": check.remark} if check.stale else {})


def whose(record: Record) -> Json:
    """What is said of a record where there are several stores."""
    return {"store": record.store, "person": record.person} if record.store else {}


def task_state(record: Record, blockers: Iterable[Record] | None = None) -> Json:
    """What is said of a task beside what is said of any record."""
    if record.memory_type != "task":
        return {}
    state: Json = {"taskStatus": record.task_status, "dueAt": record.due_at}
    return state if blockers is None else state | {"blockers": [task.name for task in blockers]}
