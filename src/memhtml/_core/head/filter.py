"""`Filter`, which says which records are meant, and the one place where it is checked and interpreted."""

import posixpath
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from typing import Final, final

import attrs

from memhtml._core.format.citations import place_in
from memhtml._core.format.paths import BUCKETS, early_folders, workspace_folders, workspace_problem
from memhtml._core.format.text import is_encodable, quoted
from memhtml._core.format.times import TIME_FORMS, utc_time
from memhtml._core.format.vocabulary import MEMORY_TYPES, OPEN_STATUSES, TASK_FILTERS
from memhtml._core.head.conditions import (
    ACTIVE,
    CITING,
    Condition,
    Conditions,
    facet_term,
    fold,
    in_workspaces,
    unexpired,
)
from memhtml._core.os.arguments import flag, instance_of, optional_string, string, strings, wrong_argument
from memhtml._core.os.clock import instant
from memhtml._values import frozen
from memhtml.effect import Raise
from memhtml.failures import InvalidQuery

MAX_FILTER_VALUES: Final = 500


def _types(names: str | Iterable[str]) -> tuple[str, ...]:
    return strings("memory_types", names)


def _tags(names: str | Iterable[str]) -> tuple[str, ...]:
    return strings("tags", names)


def _facets(facets: Mapping[str, str | Iterable[str]] | None) -> Mapping[str, tuple[str, ...]]:
    if facets and not isinstance(facets, Mapping):
        raise wrong_argument("facets", "a mapping from names to values", facets)
    pairs = facets.items() if facets else ()
    return {string("a facet's name", name): strings("facets", values) for name, values in pairs}


def _time(value: str | datetime | None) -> str | None:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, datetime):
        return instant(value)
    raise wrong_argument("as_of", "a string or a datetime", value)


def _is_text(_: object, field: "attrs.Attribute[str | None]", value: object) -> None:
    optional_string(field.name, value)


def _is_flag(_: object, field: "attrs.Attribute[bool]", value: object) -> None:
    flag(field.name, value)


@final
@frozen(kw_only=True)
class Filter:
    """Which records are meant. A record must meet every criterion given, and any one of a criterion's values.

    Names match in any letter case and Unicode form. One string may stand for a list of one, and an empty
    entity or list is no criterion. ``facets`` maps each name to its accepted values, and ``para`` is the top folder.
    ``include_unfiled`` adds to a ``workspace`` the records that have none. Archived records are left out unless
    ``include_archived`` is set or ``para`` is ``archive``. Active ones whose ``valid_until`` has passed are left
    out unless ``include_expired`` is set. ``as_of`` takes instead the records that were valid at that time, archived
    or not.
    The ``task_status`` ``open`` is any but ``done``. ``about`` is a file or folder, from the root of a project, which
    the record cites or watches.

    An argument of the wrong Python type raises ``TypeError``. An unknown type, ``para`` or ``task_status``, a
    blank ``workspace``, a malformed time, or more than 500 values in all, is an `InvalidQuery` from the operation that
    is given the filter.
    """

    memory_types: tuple[str, ...] = attrs.field(default=(), converter=_types)
    workspace: str | None = attrs.field(default=None, validator=_is_text)
    include_unfiled: bool = attrs.field(default=False, validator=_is_flag)
    tags: tuple[str, ...] = attrs.field(default=(), converter=_tags)
    entity: str | None = attrs.field(default=None, validator=_is_text)
    facets: Mapping[str, tuple[str, ...]] = attrs.field(default=None, converter=_facets, hash=False)
    about: str | None = attrs.field(default=None, validator=_is_text)
    para: str | None = attrs.field(default=None, validator=_is_text)
    task_status: str | None = attrs.field(default=None, validator=_is_text)
    include_archived: bool = attrs.field(default=False, validator=_is_flag)
    include_expired: bool = attrs.field(default=False, validator=_is_flag)
    as_of: str | None = attrs.field(default=None, converter=_time)


EVERY_RECORD: Final = Filter(include_archived=True, include_expired=True)
_NO_CRITERIA = Filter()


def outside_workspaces(where: Filter = _NO_CRITERIA) -> Filter:
    """``where``, for just the records that have no workspace."""
    return attrs.evolve(where, workspace="memhtml has no such workspace", include_unfiled=True)


def amended(where: Filter | None, keywords: Filter = _NO_CRITERIA) -> Filter:
    """``where`` with the criteria that an operation was given as keywords, which replace its own of the same name."""
    if where is None:
        return keywords
    defaults = attrs.asdict(_NO_CRITERIA)
    given = {name: value for name, value in attrs.asdict(keywords).items() if value != defaults[name]}
    return attrs.evolve(instance_of("where", where, Filter), **given)


def conditions_of(fx: Raise[InvalidQuery], where: Filter, *, surely: bool = False) -> Conditions:
    """Check the filter's values, and give the conditions that hold for just the records that it means.

    ``surely`` leaves out the records of a workspace's `early_folders`, which may be another's.
    """
    values = [*where.memory_types, *where.tags, *filter(None, (where.workspace, where.entity, where.about))]
    values += [f"{name}={value}" for name, accepted in where.facets.items() for value in accepted]
    if len(values) > MAX_FILTER_VALUES:
        fx.fail(InvalidQuery(reason=f"the filters have more values than the limit of {MAX_FILTER_VALUES}"))
    if not all(map(is_encodable, values)):
        fx.fail(InvalidQuery(reason="a filter holds bytes that are not UTF-8"))
    return tuple(condition for condition in _conditions(fx, where, surely) if condition.operands)


def _conditions(fx: Raise[InvalidQuery], where: Filter, surely: bool) -> Iterator[Condition]:
    """What each criterion means. The caller drops a condition that has no operands."""
    yield _any_of("type", (_listed(fx, "type", name, MEMORY_TYPES) for name in where.memory_types))
    if (name := where.workspace) is not None:
        if problem := workspace_problem(name):
            fx.fail(InvalidQuery(reason=problem))
        yield in_workspaces(
            workspace_folders(name),
            early_in=() if surely else early_folders(name),
            unfiled=where.include_unfiled,
        )
    yield _any_of("tag", map(fold, where.tags))
    if where.entity:
        yield _any_of("folded entity", [fold(where.entity)])
    if where.about:
        path = posixpath.normpath(place_in(where.about.strip()).path)
        yield CITING if path == "." else _any_of("about", [fold(path)])
    for name, accepted in where.facets.items():
        yield _any_of("facet", (facet_term(name, value) for value in accepted))
    if where.task_status:
        status = _listed(fx, "task status", where.task_status, TASK_FILTERS)
        yield _any_of("task", OPEN_STATUSES if status == "open" else [status])
    if where.para:
        yield _any_of("para", [_listed(fx, "top folder", where.para, BUCKETS)])
    if where.as_of is not None:
        moment = _moment(fx, where.as_of)
        yield Condition("valid_from", "<=", (moment,))
        yield Condition("valid_until", ">", (moment,))
        return
    if not (where.include_archived or where.para):
        yield ACTIVE
    if not where.include_expired:
        yield unexpired(instant())


def live_at(conditions: Conditions) -> str:
    """The time by which a record counts as expired under a filter's conditions. It is empty if none does."""
    ends = (condition for condition in conditions if condition.key in ("expires", "valid_until"))
    return next((condition.operands[0] for condition in ends), "")


def _any_of(key: str, values: Iterable[str]) -> Condition:
    return Condition(key, "IN", tuple(dict.fromkeys(values)))


def _listed(fx: Raise[InvalidQuery], what: str, given: str, choices: tuple[str, ...]) -> str:
    if fold(given) not in choices:
        fx.fail(InvalidQuery(reason=f"the {what} {quoted(given)} is not one of {', '.join(choices)}"))
    return fold(given)


def _moment(fx: Raise[InvalidQuery], given: str) -> str:
    moment = utc_time(given)
    if moment is None:
        fx.fail(InvalidQuery(reason=f"as-of is {quoted(given)}, not a real date written {TIME_FORMS}"))
    # A date without a time stands for the first second of that day.
    return moment if "T" in moment else f"{moment}T00:00:00Z"


def checked_limit(fx: Raise[InvalidQuery], limit: int) -> int:
    """The most records that a listing or a search is asked for, which must be at least 1."""
    return (
        limit if limit >= 1 else fx.fail(InvalidQuery(reason=f"the limit is {limit}, and must be at least 1"))
    )
