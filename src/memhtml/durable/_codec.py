"""Between a schema's values and their JSON."""

from __future__ import annotations

import dataclasses
import inspect
import typing
from datetime import date, datetime
from decimal import Decimal
from enum import Enum
from functools import cached_property
from pathlib import Path
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Union, get_args, get_origin
from uuid import UUID

import attrs
import typing_extensions

from memhtml.durable._convert import check_read, default_converter, structure, unstructure
from memhtml.durable._json import ABSENT, Misfit
from memhtml.durable._model import Json
from memhtml.durable._shapes import Array, Atom, Field, Record, Shape, Table, Untyped

if TYPE_CHECKING:
    from cattrs import BaseConverter

_ATOMS = (str, int, bool, NoneType)
_IMMUTABLE = (*_ATOMS, float, bytes, date, datetime, Decimal, UUID, Path)


class Held(NamedTuple):
    """A value in both forms. ``kept`` is private: readers get `Codec.copy`."""

    codec: Codec
    kept: Any
    tree: Json


class Codec:
    """Methods raise `Misfit`. The schema is examined at first use, when its forward references resolve."""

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
        check_read(tree, again)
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
    """``within`` holds the schemas that lead here, one for each level of the JSON."""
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
    """The shape of a class that is no more than its fields. Anything subtler is left to cattrs."""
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
