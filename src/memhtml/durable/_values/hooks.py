"""The JSON of the types that cattrs lacks, or of which it would lose a part: a zone, a bound or an order.

Whatever release 1.0 could store whole has the same JSON here, apart from an ``OrderedDict``.
"""

from __future__ import annotations

import dataclasses
import json
import re
from collections import OrderedDict, deque
from collections.abc import Callable, Mapping, Set
from datetime import datetime, time, timedelta, timezone
from decimal import Decimal
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Annotated, Any, TypeVar, Union, get_args, get_origin
from uuid import UUID
from zoneinfo import ZoneInfo

from memhtml.durable._model import Json

if TYPE_CHECKING:
    from cattrs import BaseConverter

Moment = TypeVar("Moment", datetime, time)

_MOMENT = re.compile(r"([^\[]*)(\[fold])?(?:\[name=(.*)]|\[(.+)])?", re.DOTALL)
_DURATION = re.compile(r"(-?)PT(\d+)(?:\.(\d{1,6}))?S")


def register(converter: BaseConverter, *, ordered: bool) -> None:
    """Adds the hooks. Without ``ordered``, an ``OrderedDict`` is written as release 1.0 wrote it."""
    for kind in (UUID, Decimal):
        converter.register_unstructure_hook(kind, str)
        converter.register_structure_hook(kind, lambda text, kind: kind(text))
    converter.register_unstructure_hook(datetime, _write_moment)
    converter.register_unstructure_hook(time, _write_moment)
    converter.register_structure_hook(datetime, lambda text, _: _read_moment(text, datetime))
    converter.register_structure_hook(time, lambda text, _: _read_moment(text, time))
    converter.register_unstructure_hook(timedelta, _write_duration)
    converter.register_structure_hook(timedelta, lambda text, _: _read_duration(text))
    converter.register_unstructure_hook(ZoneInfo, _key_of)
    converter.register_structure_hook(ZoneInfo, lambda key, _: ZoneInfo(key))

    def write_deque(value: Any, schema: Any) -> Json:
        return _bounded(converter.unstructure(list(value), _like(list, schema)), value)

    def read_deque(tree: Json, schema: Any) -> deque[Any]:
        items, maxlen = (tree["items"], tree["maxlen"]) if isinstance(tree, dict) else (tree, None)
        return deque(converter.structure(items, _like(list, schema)), maxlen)

    def write_ordered(value: Any, schema: Any) -> Json:
        tree = converter.unstructure(value, _like(dict, schema))
        # A patch cannot change the order of an object's keys.
        return list(tree.items()) if ordered else tree

    def read_ordered(tree: Json, schema: Any) -> OrderedDict[Any, Any]:
        return OrderedDict(converter.structure(dict(tree), _like(dict, schema)))

    def add(
        applies: Callable[[Any], bool], write: Callable[[Any, Any], Json], read: Callable[[Json, Any], Any]
    ) -> None:
        converter.register_unstructure_hook_factory(applies, lambda kind: lambda value: write(value, kind))
        converter.register_structure_hook_func(applies, read)

    add(lambda schema: (get_origin(schema) or schema) is deque, write_deque, read_deque)
    add(lambda schema: (get_origin(schema) or schema) is OrderedDict, write_ordered, read_ordered)
    converter.register_unstructure_hook_factory(_is_for_pydantic, lambda schema: _Pydantic(schema).write)
    converter.register_structure_hook_factory(_is_for_pydantic, lambda schema: _Pydantic(schema).read)


def _like(kind: Any, schema: Any) -> Any:
    return kind[get_args(schema)] if get_args(schema) else kind


def _bounded(items: Json, value: object) -> Json:
    maxlen = getattr(value, "maxlen", None)
    return items if maxlen is None else {"maxlen": maxlen, "items": items}


def _key_of(zone: ZoneInfo) -> str:
    if zone.key is None:
        raise ValueError("a ZoneInfo that was read from a file has no key to store")
    return zone.key


def _write_moment(value: datetime | time) -> str:
    """ISO 8601, and then in brackets what that cannot say."""
    zone, fold = value.tzinfo, "[fold]" if value.fold else ""
    if isinstance(zone, ZoneInfo):
        # The offset is left out, since an update of the zone's rules may change it.
        return f"{value.replace(tzinfo=None).isoformat()}{fold}[{_key_of(zone)}]"
    if zone is not None and zone.utcoffset(None) is None:
        raise ValueError(f"the rules of the time zone {zone!r} cannot be stored: use zoneinfo.ZoneInfo")
    named = isinstance(zone, timezone) and zone.tzname(None) != timezone(zone.utcoffset(None)).tzname(None)
    return value.isoformat() + fold + (f"[name={value.tzname()}]" if named else "")


def _read_moment(text: str, kind: type[Moment]) -> Moment:
    if not (found := _MOMENT.fullmatch(text)):
        raise ValueError(f"{text!r} is not a {kind.__name__}")
    iso, fold, name, key = found.groups()
    value = kind.fromisoformat(iso)
    zone = ZoneInfo(key) if key else value.tzinfo
    if name is not None:
        zone = timezone(value.utcoffset() or timedelta(0), name)
    return value.replace(tzinfo=zone, fold=1 if fold else 0)


def _write_duration(value: timedelta) -> str:
    """An ISO 8601 duration in seconds. A float would lose the microseconds of a long one."""
    seconds, rest = divmod(abs(value), timedelta(seconds=1))
    fraction = f".{rest.microseconds:06}".rstrip(".0")
    sign = "-" if value.days < 0 else ""
    return f"{sign}PT{seconds}{fraction}S"


def _read_duration(text: str) -> timedelta:
    if not (found := _DURATION.fullmatch(text)):
        raise ValueError(f"{text!r} is not a duration in seconds, such as PT1.5S")
    sign, seconds, fraction = found.groups("")
    return timedelta(microseconds=int(sign + seconds + fraction.ljust(6, "0")))


def is_model(kind: object) -> bool:
    """Whether this is a pydantic model's class. It does not import pydantic."""
    return isinstance(kind, type) and hasattr(kind, "__pydantic_fields_set__")


def _is_for_pydantic(schema: Any) -> bool:
    """Whether it is a model, or a union of nothing but models and ``None``. Any part may be ``Annotated``."""
    if get_origin(schema) is Annotated:
        return _is_for_pydantic(get_args(schema)[0])
    if get_origin(schema) in (Union, UnionType):
        return all(member is NoneType or _is_for_pydantic(member) for member in get_args(schema))
    return is_model(schema)


class _Pydantic:
    """A model, or a union of them, as pydantic's own JSON. Fields go by their names, since aliases may be one-way."""

    def __init__(self, schema: Any) -> None:
        from pydantic import TypeAdapter  # not a dependency, but a program with a model has it

        self._adapter: TypeAdapter[Any] = TypeAdapter(schema)

    def write(self, value: object) -> Json:
        tree = self._adapter.dump_python(value, mode="json", by_alias=False, round_trip=True, warnings=False)
        return _completed(tree, value)

    def read(self, tree: Json, _: object) -> Any:
        revived = _revived(tree)
        if revived == tree:
            return self._adapter.validate_json(json.dumps(tree), by_alias=False, by_name=True)
        return self._adapter.validate_python(revived, strict=False, by_alias=False, by_name=True)


def _completed(tree: Json, value: Any) -> Json:
    """pydantic's JSON of ``value``, with its sets in one order, and a tagged object for each part that it cut short."""
    if getattr(value, "__pydantic_root_model__", False):
        return _completed(tree, value.root)
    if isinstance(value, datetime | time) and "[" in (text := _write_moment(value)):
        return {"$datetime" if isinstance(value, datetime) else "$time": text}
    if isinstance(tree, dict) and (is_model(type(value)) or dataclasses.is_dataclass(value)):
        return {name: _completed(part, getattr(value, name, None)) for name, part in tree.items()}
    if isinstance(tree, dict) and isinstance(value, Mapping) and len(tree) == len(value):
        pairs = list(zip(tree, map(_completed, tree.values(), value.values()), strict=True))
        return {"$ordered": pairs} if isinstance(value, OrderedDict) else dict(pairs)
    if isinstance(tree, list) and isinstance(value, list | tuple | deque | Set) and len(tree) == len(value):
        items = list(map(_completed, tree, value))
        if isinstance(value, deque) and value.maxlen is not None:
            return {"$deque": _bounded(items, value)}
        return sorted(items, key=repr) if isinstance(value, Set) else items
    return tree


def _revived(tree: Json) -> Any:
    match tree:
        case {"$datetime": text}:
            return _read_moment(text, datetime)
        case {"$time": text}:
            return _read_moment(text, time)
        case {"$ordered": pairs}:
            return OrderedDict(_revived(pairs))
        case {"$deque": {"items": items, "maxlen": maxlen}}:
            return deque(_revived(items), maxlen)
        case dict():
            return {key: _revived(part) for key, part in tree.items()}
        case list():
            return list(map(_revived, tree))
    return tree
