"""Converts between the values of a schema and their JSON, encoding only the parts that changed.

Sending a whole value through cattrs and back costs several times as much as storing its change. A `Shape` therefore
follows a schema through its records, lists and dictionaries, skips each part that is still the same object as
before, and hands other types to cattrs. The JSON is the same as cattrs alone would give.
"""

from __future__ import annotations

import dataclasses
import inspect
import typing
from collections.abc import Callable, Iterable, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from itertools import repeat
from operator import attrgetter, itemgetter
from pathlib import Path
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Union, get_args, get_origin
from uuid import UUID

import attrs
import typing_extensions

from memhtml._values import cached_property
from memhtml.durable._model import Json
from memhtml.durable._values.conversion import (
    check_read,
    check_written,
    default_converter,
    name_of,
    structure,
    unstructure,
)
from memhtml.durable._values.strict_json import ABSENT, Misfit, clone, differing, differing_rows, strict

if TYPE_CHECKING:
    from cattrs import BaseConverter


class Shape:
    """Encodes a value of any schema as a whole, through cattrs. ``frozen`` says that such values are immutable."""

    def __init__(self, schema: Any, converter: BaseConverter, depth: int, *, frozen: bool = False) -> None:
        self.schema = schema
        self.converter = converter
        self.depth = depth
        self.frozen = frozen

    def encode(self, value: Any, kept: Any, tree: Json) -> tuple[Any, Json]:
        """Returns a private copy of ``value`` and its JSON. Raises `Misfit`.

        ``kept`` and ``tree`` are the previous result, whose unchanged parts are reused, or else both `ABSENT`.
        """
        tree = unstructure(self.converter, value, self.schema, self.depth)
        kept = structure(self.converter, tree, self.schema)
        check_written(value, kept)
        return kept, tree

    def copy(self, kept: Any, tree: Json) -> Any:
        """A copy of ``kept`` that a reader may change. Immutable parts are shared."""
        return kept if self.frozen else structure(self.converter, tree, self.schema)

    def copy_all(self, kept: Sequence[Any], trees: Sequence[Json]) -> Iterable[Any]:
        return kept if self.frozen else map(self.copy, kept, trees)

    def suspects(self, values: Sequence[Any], kept: Sequence[Any]) -> Iterable[int]:
        """The indexes at which two sequences may differ, as far as the shorter goes."""
        return differing(kept, values) if self.frozen else range(min(len(kept), len(values)))

    def _expected(self, value: object) -> Misfit:
        return Misfit(f"expected {name_of(self.schema)}, got {type(value).__name__}")


class Atom(Shape):
    """``str``, ``int``, ``bool``, ``None`` or a union of them: a value that is its own JSON."""

    def __init__(self, schema: Any, converter: BaseConverter, depth: int, kinds: Iterable[type]) -> None:
        super().__init__(schema, converter, depth, frozen=True)
        self._kinds = frozenset(kinds)

    def encode(self, value: Any, kept: Any, tree: Json) -> tuple[Any, Json]:
        if type(value) in self._kinds:
            return value, value
        if isinstance(value, bool) or not isinstance(value, tuple(self._kinds)):
            raise self._expected(value)
        return super().encode(value, kept, tree)


class Untyped(Shape):
    """``Any``, or a ``dict`` or ``list`` of it: JSON that is kept as it is."""

    def __init__(
        self, schema: Any, converter: BaseConverter, depth: int, accepts: tuple[type, ...] = (object,)
    ) -> None:
        super().__init__(schema, converter, depth)
        self._accepts = accepts

    def encode(self, value: Any, kept: Any, tree: Json) -> tuple[Any, Json]:
        if not isinstance(value, self._accepts):
            raise self._expected(value)
        tree = strict(value, tree, self.depth)
        return tree, tree

    def copy(self, kept: Any, tree: Json) -> Any:
        return clone(tree)

    def copy_all(self, kept: Sequence[Any], trees: Sequence[Json]) -> Iterable[Any]:
        return list(clone(trees))


class Array(Shape):
    """``list[T]`` or ``tuple[T, ...]``."""

    def __init__(self, schema: Any, item: Shape, make: Callable[[Iterable[Any]], Sequence[Any]]) -> None:
        super().__init__(schema, item.converter, item.depth - 1, frozen=item.frozen and make is tuple)
        self._item = item
        self._make = make

    def encode(self, value: Any, kept: Any, tree: Json) -> tuple[Any, Json]:
        if not isinstance(value, (list, tuple)):
            raise self._expected(value)
        old, old_trees = ((), []) if tree is ABSENT else (kept, tree)
        size = len(value)
        added = [ABSENT] * (size - len(old))
        items, trees = [*old[:size], *added], old_trees[:size] + added
        for index in (*self._item.suspects(value, old), *range(len(old), size)):
            try:
                items[index], trees[index] = self._item.encode(value[index], items[index], trees[index])
            except Misfit as misfit:
                misfit.trail.append(index)
                raise
        return self._make(items), trees

    def copy(self, kept: Any, tree: Json) -> Any:
        return kept if self.frozen else self._make(self._item.copy_all(kept, tree))


class Table(Shape):
    """``dict[str, T]``."""

    def __init__(self, schema: Any, item: Shape) -> None:
        super().__init__(schema, item.converter, item.depth - 1)
        self._item = item

    def encode(self, value: Any, kept: Any, tree: Json) -> tuple[Any, Json]:
        if not isinstance(value, dict):
            raise self._expected(value)
        if not set(map(type, value)) <= {str}:
            return super().encode(value, kept, tree)
        old, old_trees = ({}, {}) if tree is ABSENT else (kept, tree)
        keys, values = list(value), list(value.values())
        items = list(map(old.get, keys, repeat(ABSENT)))
        trees = list(map(old_trees.get, keys, repeat(ABSENT)))
        for index in self._item.suspects(values, items):
            try:
                items[index], trees[index] = self._item.encode(values[index], items[index], trees[index])
            except Misfit as misfit:
                misfit.trail.append(keys[index])
                raise
        return dict(zip(keys, items, strict=True)), dict(zip(keys, trees, strict=True))

    def copy(self, kept: Any, tree: Json) -> Any:
        items = self._item.copy_all(list(kept.values()), list(map(tree.__getitem__, kept)))
        return dict(zip(kept, items, strict=True))


class Field(NamedTuple):
    name: str
    argument: str
    shape: Shape


class Record(Shape):
    """An attrs class, a dataclass, or with ``make=dict`` a ``TypedDict`` whose keys are all required."""

    def __init__(
        self, whole: Shape, fields: Sequence[Field], make: type, *, sealed: bool, positional: bool
    ) -> None:
        self._flat = all(field.shape.frozen for field in fields)
        super().__init__(whole.schema, whole.converter, whole.depth, frozen=sealed and self._flat)
        self._make = make
        self._positional = positional
        getter: Callable[[str], Callable[[Any], Any]] = itemgetter if make is dict else attrgetter
        self._columns = [getter(field.name) for field in fields]
        self._fields = [(*field, get) for field, get in zip(fields, self._columns, strict=True)]
        self._names = {field.name for field in fields}

    def encode(self, value: Any, kept: Any, tree: Json) -> tuple[Any, Json]:
        if value is kept and self.frozen:
            return kept, tree
        if not (isinstance(value, dict) if self._make is dict else type(value) is self._make):
            raise self._expected(value)
        if self._make is dict and value.keys() != self._names:
            odd = min(map(str, value.keys() ^ self._names))
            raise Misfit(f"the key {odd!r} is {'missing' if odd in self._names else 'not in the schema'}")
        arguments, made = {}, {}
        for name, argument, shape, get in self._fields:
            part = get(value)
            old, old_tree = (ABSENT, ABSENT) if tree is ABSENT else (get(kept), tree[name])
            if part is old and shape.frozen:
                arguments[argument], made[name] = old, old_tree
                continue
            try:
                arguments[argument], made[name] = shape.encode(part, old, old_tree)
            except Misfit as misfit:
                misfit.trail.append(name)
                raise
        # Building it runs the class's validators, as reading it back will.
        return self._make(**arguments), made

    def copy(self, kept: Any, tree: Json) -> Any:
        if self.frozen:
            return kept
        return self._make(
            **{argument: shape.copy(get(kept), tree[name]) for name, argument, shape, get in self._fields}
        )

    def copy_all(self, kept: Sequence[Any], trees: Sequence[Json]) -> Iterable[Any]:
        if self._flat and self._make is dict:
            return map(dict.copy, kept)
        if self._flat and self._positional and not self.frozen:
            return map(self._make, *[map(get, kept) for get in self._columns])
        return super().copy_all(kept, trees)

    def suspects(self, values: Sequence[Any], kept: Sequence[Any]) -> Iterable[int]:
        by_column = self._flat and not self.frozen
        found = differing_rows(kept, values, self._make, self._columns) if by_column else None
        return super().suspects(values, kept) if found is None else found


_ATOMS = (str, int, bool, NoneType)
_IMMUTABLE = (*_ATOMS, float, bytes, date, datetime, time, timedelta, Decimal, UUID, Path)


class Held(NamedTuple):
    """A value together with its JSON ``tree``. ``kept`` is never handed out: readers get a `Codec.copy`."""

    codec: Codec
    kept: Any
    tree: Json


class Codec:
    """Converts between the values of one schema and JSON. Its methods raise `Misfit`.

    That includes any exception from a constructor or validator of the schema, since it means the value does not fit.
    The schema is examined at first use, because its forward references may not resolve before then.
    """

    def __init__(self, schema: Any, converter: BaseConverter | None) -> None:
        self._schema = schema
        self._custom = converter

    @cached_property
    def _shape(self) -> Shape:
        # A converter of the caller's may encode any type its own way, so it is always given the whole value.
        if self._custom:
            return Shape(self._schema, self._custom, 0)
        return _shape_of(self._schema, ())

    def encode(self, value: object, before: Held | None = None) -> Held:
        """Check and encode a value, reusing what it shares with the one ``before``."""
        _, kept, tree = before or (self, ABSENT, ABSENT)
        try:
            return Held(self, *self._shape.encode(value, kept, tree))
        except Misfit:
            raise
        except Exception as error:
            raise Misfit(f"{type(error).__name__}: {error}") from None

    def decode(self, tree: Json) -> Held:
        """Read stored JSON, all of which must fit the schema."""
        converter = self._shape.converter
        kept = structure(converter, tree, self._schema)
        if self._custom:
            return Held(self, kept, tree)
        again = unstructure(converter, kept, self._schema)
        try:
            check_read(tree, again)
        except Misfit:
            # Release 1.0 stored an OrderedDict as an object.
            check_read(tree, unstructure(default_converter(ordered=False), kept, self._schema))
        return Held(self, kept, again)

    def skim(self, tree: Json) -> Any:
        """Read as much of a later version's JSON as the schema knows."""
        return structure(self._custom or default_converter(forbid_extra_keys=False), tree, self._schema)

    def copy(self, held: Held) -> Any:
        """A value that the caller may change without changing ``held``."""
        try:
            return self._shape.copy(held.kept, held.tree)
        except Misfit:
            raise
        except Exception as error:
            raise Misfit(f"{type(error).__name__}: {error}") from None


def _shape_of(schema: Any, within: tuple[Any, ...]) -> Shape:
    """Builds the shape of a schema. ``within`` holds the enclosing schemas, one for each level of the JSON."""
    converter, depth, inside = default_converter(), len(within), (*within, schema)
    origin, arguments = get_origin(schema), get_args(schema)
    members = arguments if origin in (Union, UnionType) else (schema,)
    if all(member in _ATOMS for member in members):
        return Atom(schema, converter, depth, members)
    if schema is Any:
        return Untyped(schema, converter, depth)
    if schema is dict or (origin is dict and arguments == (str, Any)):
        return Untyped(schema, converter, depth, (dict,))
    if schema is list or (origin is list and arguments == (Any,)):
        return Untyped(schema, converter, depth, (list, tuple))
    if (origin is list and arguments) or (origin is tuple and arguments[1:] == (...,)):
        return Array(schema, _shape_of(arguments[0], inside), list if origin is list else tuple)
    if origin is dict and arguments[:1] == (str,):
        return Table(schema, _shape_of(arguments[1], inside))
    if len(members) > 1:
        frozen = all(_shape_of(member, within).frozen for member in members)
        return Shape(schema, converter, depth, frozen=frozen)
    frozen = (
        schema in _IMMUTABLE or origin is Literal or (isinstance(schema, type) and issubclass(schema, Enum))
    )
    whole = Shape(schema, converter, depth, frozen=frozen)
    if isinstance(schema, type) and schema not in within:
        return _record(whole, inside) or whole
    return whole


def _record(whole: Shape, inside: tuple[Any, ...]) -> Record | None:
    """The shape of a class that only holds its fields, or ``None`` for any class that must be left to cattrs."""
    schema = whole.schema
    typed_dict = typing_extensions.is_typeddict(schema)
    if not (typed_dict or attrs.has(schema) or dataclasses.is_dataclass(schema)):
        return None
    try:
        hints = typing.get_type_hints(schema, include_extras=True)
    except (NameError, TypeError):
        return None
    if typed_dict:
        arguments, sealed, positional = {name: name for name in hints}, False, False
        plain = not schema.__optional_keys__
    else:
        if attrs.has(schema):
            arguments = {field.name: field.alias for field in attrs.fields(schema)}
            # attrs has no public test for frozenness that covers every class.
            sealed = schema.__setattr__ is _Frozen.__setattr__
            plain = not any(field.converter for field in attrs.fields(schema))
        else:
            arguments = {field.name: field.name for field in dataclasses.fields(schema)}
            sealed, plain = schema.__dataclass_params__.frozen, True
        parameters = inspect.signature(schema).parameters
        positional = list(parameters) == list(arguments.values()) and all(
            parameter.kind is parameter.POSITIONAL_OR_KEYWORD for parameter in parameters.values()
        )
        plain = plain and parameters.keys() == set(arguments.values())
        plain = plain and not (hasattr(schema, "__post_init__") or hasattr(schema, "__attrs_post_init__"))
    plain = plain and arguments.keys() <= hints.keys() and not any(map(_is_qualified, hints.values()))
    if not plain or typing.Generic in schema.__mro__:
        return None
    fields = [Field(name, argument, _shape_of(hints[name], inside)) for name, argument in arguments.items()]
    make = dict if typed_dict else schema
    return Record(whole, fields, make, sealed=sealed, positional=positional and bool(fields))


def _is_qualified(hint: object) -> bool:
    """Whether a field's type carries something, such as a cattrs override, that its class's hook reads."""
    qualifiers = (
        typing.Annotated,
        typing.Final,
        typing.Required,
        typing.NotRequired,
        typing_extensions.ReadOnly,
    )
    return hint is typing.Final or get_origin(hint) in qualifiers


@attrs.frozen
class _Frozen:
    pass
