"""A search's filters, checked and turned into SQL over the ``docs`` table."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import NamedTuple

from memhtml._core.format.paths import workspace_folders
from memhtml._core.format.text import is_encodable, quoted
from memhtml._core.format.times import TIME_FORMS, utc_time
from memhtml._core.os.arguments import flag, string, strings, wrong_argument
from memhtml._core.os.clock import instant
from memhtml.effect import Raise
from memhtml.record import MEMORY_TYPES
from memhtml.search._failures import InvalidQuery

MAX_FILTER_VALUES = 500


class Scope(NamedTuple):
    """An SQL condition with its parameters. ``live_only`` leaves out archived records as well."""

    condition: str
    values: tuple[str, ...]
    live_only: bool

    @property
    def sql(self) -> str:
        return self.condition + (" AND NOT archived" if self.live_only else "")


def _marks(values: tuple[str, ...]) -> str:
    return ",".join("?" * len(values))


def scope_of(
    fx: Raise[InvalidQuery],
    *,
    memory_types: str | Iterable[str],
    workspace: str | None,
    include_unfiled: bool,
    tags: str | Iterable[str],
    entity: str | None,
    facets: Mapping[str, str | Iterable[str]] | None,
    include_archived: bool,
    as_of: str | datetime | None,
) -> Scope:
    """Check the filters of `SearchIndex.search`. A wrong type raises ``TypeError``, and a wrong value fails."""
    include_archived = flag("include_archived", include_archived)
    unfiled = " OR workspace IS NULL" if flag("include_unfiled", include_unfiled) else ""
    if facets and not hasattr(facets, "items"):
        raise wrong_argument("facets", "a mapping from name to values", facets)
    types = strings("memory_types", memory_types)
    for name in types:
        if name.lower() not in MEMORY_TYPES:
            fx.fail(InvalidQuery(reason=f"the type {quoted(name)} is not one of {', '.join(MEMORY_TYPES)}"))
    conditions = [f"type IN ({_marks(types)})" if types else "type != 'task'"]
    values = [name.lower() for name in types]
    if workspace:
        folders = workspace_folders(string("workspace", workspace))
        conditions.append(f"(workspace IN ({_marks(folders)}){unfiled})")
        values += folders
    folded = tuple(tag.casefold() for tag in strings("tags", tags))
    labels = {"tag": folded, "entity": (string("entity", entity).lower(),) if entity else ()}
    for name, wanted in (facets or {}).items():
        labels[f"facet {name}"] = strings(f"facets[{name!r}]", wanted)
    for kind, allowed in labels.items():
        if allowed:
            conditions.append(
                f"id IN (SELECT id FROM labels WHERE kind = ? AND value IN ({_marks(allowed)}))"
            )
            values += kind, *allowed
    if as_of is not None:
        if not isinstance(as_of, str | datetime):
            raise wrong_argument("as_of", "a string or a datetime", as_of)
        given = instant(as_of) if isinstance(as_of, datetime) else as_of
        if (moment := utc_time(given)) is None:
            fx.fail(InvalidQuery(reason=f"as-of is {quoted(given)}, not a real date written {TIME_FORMS}"))
        # A date without a time stands for the first second of that day.
        moment += "T00:00:00Z" * (len(moment) == 10)
        conditions.append("valid_from <= ? AND (valid_until IS NULL OR valid_until > ?)")
        values += moment, moment
    if len(values) > MAX_FILTER_VALUES:
        fx.fail(InvalidQuery(reason=f"the filters have more values than the limit of {MAX_FILTER_VALUES}"))
    if not all(map(is_encodable, values)):
        fx.fail(InvalidQuery(reason="a filter holds bytes that are not UTF-8"))
    return Scope(" AND ".join(conditions), tuple(values), live_only=as_of is None and not include_archived)
