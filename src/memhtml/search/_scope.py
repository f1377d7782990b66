"""A search's filters, checked and turned into SQL over the ``docs`` table."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import NamedTuple

from memhtml._core.format.paths import folder_name
from memhtml._core.format.text import DATETIME_FORMS, is_datetime, is_encodable, quoted
from memhtml._core.os.clock import instant
from memhtml.effect import Raise
from memhtml.record import MEMORY_TYPES
from memhtml.search._failures import InvalidQuery

MAX_FILTER_VALUES = 500


class Scope(NamedTuple):
    condition: str
    values: tuple[str, ...]
    live_only: bool

    @property
    def sql(self) -> str:
        return self.condition + (" AND NOT archived" if self.live_only else "")


def _strings(values: str | Iterable[str]) -> tuple[str, ...]:
    return (values,) if isinstance(values, str) else tuple(values)


def _marks(values: tuple[str, ...]) -> str:
    return ",".join("?" * len(values))


def scope_of(
    fx: Raise[InvalidQuery],
    *,
    memory_types: str | Iterable[str],
    workspace: str | None,
    tags: str | Iterable[str],
    entity: str | None,
    facets: Mapping[str, str | Iterable[str]] | None,
    include_archived: bool,
    as_of: str | datetime | None,
) -> Scope:
    types = _strings(memory_types)
    for name in types:
        if name not in MEMORY_TYPES:
            fx.fail(InvalidQuery(reason=f"the type {quoted(name)} is not one of {', '.join(MEMORY_TYPES)}"))
    conditions = [f"type IN ({_marks(types)})" if types else "type != 'task'"]
    values = list(types)
    if workspace:
        # As typed too, for a folder that was made by hand.
        conditions.append("workspace IN (?, ?)")
        values += folder_name(workspace), workspace
    labels = {"tag": _strings(tags), "entity": (entity.lower(),) if entity else ()}
    labels |= {f"facet {name}": _strings(allowed) for name, allowed in (facets or {}).items()}
    for kind, allowed in labels.items():
        if allowed:
            conditions.append(
                f"id IN (SELECT id FROM labels WHERE kind = ? AND value IN ({_marks(allowed)}))"
            )
            values += kind, *allowed
    if as_of is not None:
        moment = instant(as_of) if isinstance(as_of, datetime) else as_of
        if not is_datetime(moment):
            fx.fail(
                InvalidQuery(reason=f"as-of is {quoted(moment)}, not a real date written {DATETIME_FORMS}")
            )
        # Against dates alone and times alike, a day then stands for its first second.
        moment += "T00:00:00Z" * (len(moment) == 10)
        conditions.append("valid_from <= ? AND (valid_until IS NULL OR valid_until > ?)")
        values += moment, moment
    if len(values) > MAX_FILTER_VALUES:
        fx.fail(InvalidQuery(reason=f"the filters have more values than the limit of {MAX_FILTER_VALUES}"))
    if not all(map(is_encodable, values)):
        fx.fail(InvalidQuery(reason="a filter holds bytes that are not UTF-8"))
    return Scope(" AND ".join(conditions), tuple(values), live_only=as_of is None and not include_archived)
