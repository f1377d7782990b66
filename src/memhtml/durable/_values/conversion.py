"""Converts values with cattrs, and checks that each reads back as it was written.

cattrs coerces (``"5"`` to ``5``, a string to a list of letters) and checks nothing on the way out, so each
direction is verified by making the return trip.
"""

from __future__ import annotations

import dataclasses
import functools
import itertools
import reprlib
from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterable, Mapping, Set
from contextlib import suppress
from datetime import datetime, time
from decimal import Decimal
from typing import TYPE_CHECKING, Any

import attrs

from memhtml.durable._model import Json
from memhtml.durable._values.hooks import is_model, register
from memhtml.durable._values.strict_json import MAX_DEPTH, Misfit, clone, same, strict

if TYPE_CHECKING:
    from cattrs import BaseConverter


@functools.cache
def default_converter(*, forbid_extra_keys: bool = True, ordered: bool = True) -> BaseConverter:
    """cattrs' JSON converter, with sets in one order in every process, and with the hooks of `register`."""
    from cattrs.preconf.json import make_converter  # adds a tenth to the time to import this package

    def in_order(items: Iterable[object]) -> list[object]:
        return sorted(items, key=repr)

    converter = make_converter(
        forbid_extra_keys=forbid_extra_keys, unstruct_collection_overrides={Set: in_order}
    )
    register(converter, ordered=ordered)
    return converter


def structure(converter: BaseConverter, tree: Json, schema: Any) -> Any:
    """A new value, which shares nothing that can change with ``tree``. Raises `Misfit`."""
    try:
        return converter.structure(clone(tree), schema)
    except Exception as error:
        raise _misfit(error) from None


def unstructure(converter: BaseConverter, value: object, schema: Any, depth: int = 0) -> Json:
    """The strict JSON of a value, unverified. Raises `Misfit`."""
    try:
        tree = converter.unstructure(value, schema)
        with suppress(Misfit):
            return strict(tree, depth=depth)
        # Few values have numbers as keys, so the others are spared this pass.
        return strict(_with_text_keys(tree), depth=depth)
    except Misfit:
        raise
    except AttributeError as error:
        raise Misfit(f"expected {name_of(schema)}, but {error}") from None
    except Exception as error:
        raise _misfit(error) from None


def name_of(schema: object) -> str:
    return schema.__name__ if isinstance(schema, type) else str(schema)


def _misfit(error: Exception) -> Misfit:
    from cattrs.v import format_exception, transform_error

    def describe(error: BaseException, kind: type | None) -> str:
        summary = format_exception(error, kind)
        return f"{summary} ({error})" if isinstance(error, ValueError | TypeError) else summary

    if isinstance(error, RecursionError):
        return Misfit(f"it contains itself or is nested too deeply (the limit is {MAX_DEPTH})")
    reasons = transform_error(error, format_exception=describe)
    return Misfit("; ".join(reason.removesuffix(" @ $")[:300] for reason in reasons[:3]))


def _with_text_keys(tree: object) -> object:
    if isinstance(tree, dict):
        return {
            str(key) if type(key) in (int, float) else key: _with_text_keys(item)
            for key, item in tree.items()
        }
    return list(map(_with_text_keys, tree)) if isinstance(tree, list | tuple) else tree


_PLAIN_KEYS = frozenset((str, int))


def check_written(given: Any, back: Any) -> None:
    """Raises `Misfit` unless ``back`` is the same as ``given``, also in what ``==`` ignores.

    A container, a string or a number may come back as the plain type that the schema names.
    """
    parts: Iterable[tuple[object, object, object]] = ()
    kind: Any = type(given)
    if (names := _significant_fields(kind)) is not None and kind is type(back):
        fits = True
        parts = [(name, getattr(given, name, None), getattr(back, name, None)) for name in names]
    elif isinstance(given, list | tuple | deque) and isinstance(back, list | tuple | deque):
        fits = len(given) == len(back) and getattr(given, "maxlen", None) == getattr(back, "maxlen", None)
        parts = zip(range(len(given)), given, back, strict=False)
    elif isinstance(given, Mapping) and isinstance(back, Mapping):
        fits = given.keys() == back.keys() and _behaves_alike(given, back)
        parts = ((key, item, back[key]) for key, item in given.items())
        if fits and not _PLAIN_KEYS.issuperset(map(type, given)):
            keys = {key: key for key in back}
            parts = itertools.chain(((key, key, keys[key]) for key in given), parts)
    elif type(given) is type(back) and isinstance(given, datetime | time):
        fits = _moment(given) == _moment(back)
    elif type(given) is type(back) and isinstance(given, float | Decimal):
        # The text has the sign of a zero, and a Decimal's exponent.
        fits = str(given) == str(back)
    elif type(given) is type(back):
        fits = _has_no_equality(type(given)) or (given == back) is not False
    else:
        related = isinstance(given, int | float | str | Set)
        fits = related and given == back and isinstance(given, bool) == isinstance(back, bool)
    if not fits:
        raise Misfit(f"{_shown(given)} would be read back as {_shown(back)}")
    for step, inner_given, inner_back in parts:
        # Most strings and numbers make the return trip as the very same object.
        if inner_given is inner_back:
            continue
        try:
            check_written(inner_given, inner_back)
        except Misfit as misfit:
            misfit.trail.append(step)
            raise


def _behaves_alike(given: Mapping[Any, Any], back: Mapping[Any, Any]) -> bool:
    """Whether two ordered dictionaries have one order, and two with defaults have one default."""
    if isinstance(given, OrderedDict) and isinstance(back, OrderedDict):
        return list(given) == list(back)
    if isinstance(given, defaultdict) and isinstance(back, defaultdict):
        ours, theirs = (mapping.default_factory and mapping.default_factory() for mapping in (given, back))
        return type(ours) is type(theirs) and (ours == theirs or _has_no_equality(type(ours)))
    return True


def _moment(value: datetime | time) -> tuple[object, ...]:
    """What tells two times apart. A zone with a fixed offset counts as that offset, whatever its class."""
    zone = value.tzinfo
    offset = zone.utcoffset(None) if zone else None
    return value.replace(tzinfo=None), value.fold, getattr(zone, "key", zone if offset is None else offset)


def check_read(stored: Json, again: Json) -> None:
    """Raise `Misfit` unless ``again``, the JSON of what was read, holds all that is ``stored``.

    It may hold more: the defaults of fields that the schema has gained.
    """
    steps: Iterable[Any] = ()
    if type(stored) is dict and type(again) is dict and stored.keys() <= again.keys():
        steps = stored
    elif type(stored) is list and type(again) is list and len(stored) == len(again):
        steps = range(len(stored))
    elif not same(stored, again):
        raise Misfit(f"the stored {_shown(stored)} would be read as {_shown(again)}")
    for step in steps:
        try:
            check_read(stored[step], again[step])
        except Misfit as misfit:
            misfit.trail.append(step)
            raise


def _has_no_equality(kind: type) -> bool:
    return not any("__eq__" in vars(base) for base in kind.__mro__[:-1])


@functools.lru_cache(maxsize=1024)
def _significant_fields(kind: Any) -> list[str] | None:
    """The fields of a record's class that must read back: all that ``__init__`` or ``==`` uses."""
    if issubclass(kind, list | tuple | deque | Mapping):
        return None
    if is_model(kind):
        return [*kind.model_fields, "__pydantic_extra__", "__pydantic_private__"]
    if attrs.has(kind):
        return [field.name for field in attrs.fields(kind) if field.init or field.eq]
    if dataclasses.is_dataclass(kind):
        return [field.name for field in dataclasses.fields(kind) if field.init or field.compare]
    return None


def _shown(value: object) -> str:
    return f"{type(value).__name__} {reprlib.repr(value)}"
