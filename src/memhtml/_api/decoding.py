"""Decode JSON, or the text of a form, into the values of a request.

A value is read as its sender meant it, and refused if it could be read in two ways. A command needs none of this,
because click has typed its flags. cattrs would only choose among the functions here, and is slow to import.
"""

import json
import math
import re
import reprlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from memhtml._api.encoding import snake_case
from memhtml._api.operation import arguments_of
from memhtml._api.problems import Fx, Json, refuse
from memhtml._api.requests import Parameter, Shape, choices_of, item_of
from memhtml._core.format.text import is_encodable, quoted

T = TypeVar("T")


def _not_a(value: object, json_type: str) -> ValueError:
    return ValueError(f"{reprlib.repr(value)} is not of type {json_type!r}")


def _from_json(value: object) -> object:
    """What a string of JSON stands for. Anything else stays as it is."""
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            meant = json.loads(value)
            if is_encodable(json.dumps(meant, ensure_ascii=False, allow_nan=False)):
                return meant
    return value


def _string(value: object, kind: object) -> str:
    if not isinstance(value, str):
        raise _not_a(value, "string")
    return value


def _string_or_digits(value: object, kind: object) -> str:
    return str(value) if type(value) is int else _string(value, kind)


def _boolean(value: object, kind: object) -> bool:
    meant = _from_json(value.lower()) if isinstance(value, str) else value
    if not isinstance(meant, bool):
        raise _not_a(value, "boolean")
    return meant


def _number(value: Any, kind: object) -> float:
    if type(value) is int:
        return value
    with suppress(TypeError, ValueError):
        if not isinstance(value, bool) and math.isfinite(number := float(value)):
            if number.is_integer():
                return int(number)
            if kind is float:
                return number
    raise _not_a(value, "number" if kind is float else "integer")


def _choice(value: object, kind: Any) -> str:
    """The choice that the text spells, or else the text."""
    text = _string(value, str)
    folded = re.sub("[- ]", "_", text.strip().lower())
    return next((choice for choice in choices_of(kind) if choice.replace("-", "_") == folded), text)


def _known_choice(value: object, kind: Any) -> str:
    if (choice := _choice(value, kind)) not in choices_of(kind):
        raise ValueError(f"{reprlib.repr(value)} is not one of {', '.join(choices_of(kind))}")
    return choice


def _list_or_item(value: object) -> list[object]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _list_as_meant(value: object) -> list[object]:
    """A list, its JSON as text, or its one item. ``"a,b"`` is refused, since it may be one item or two."""
    if isinstance(value, str) and "," not in value and not value.lstrip().startswith(("[", "{", '"')):
        return [value.strip()]
    if not isinstance(meant := _from_json(value), list | tuple | dict):
        raise _not_a(value, "array")
    return _list_or_item(meant)


class _Reader(NamedTuple):
    """How one kind of sender's texts, choices and lists are read. Each function raises ``ValueError`` to refuse."""

    string: Callable[[object, Any], str]
    choice: Callable[[object, Any], str]
    listed: Callable[[object], list[object]]

    def read(self, value: object, kind: Any) -> Any:
        plain = {str: self.string, bool: _boolean, int: _number, float: _number}
        if kind in plain:
            return plain[kind](value, kind)
        if choices_of(kind):
            return self.choice(value, kind)
        if item_kind := item_of(kind):
            return tuple(self.read(item, item_kind) for item in self.listed(value) if item not in (None, ""))
        raise TypeError(f"a parameter of the type {kind} cannot be decoded")


_FROM_AN_AGENT = _Reader(_string_or_digits, _known_choice, _list_as_meant)
_FROM_A_PERSON = _Reader(_string, _choice, _list_or_item)


def decode(fx: Fx, shape: Shape[T], given: Json) -> T:
    """The value that a line of input or a form gives. A field may have its flag's name, and ``None`` is left out.

    Only names and types are checked. The library judges the values, so that one op of many can be refused alone.
    """
    given = dict(given)
    for alias in shape.by_flag.keys() & given.keys():
        parameter, value = shape.by_flag[alias], given.pop(alias)
        if parameter.name in given:
            if not item_of(parameter.kind):
                refuse(fx, f"{alias} and {parameter.name} are the same field; give one")
            value = _list_or_item(value) + _list_or_item(given[parameter.name])
        given[parameter.name] = value
    _check_names(fx, shape.parameters, given, "")
    values: Json = {}
    for name, value in given.items():
        if value is not None:
            try:
                values[name] = _FROM_A_PERSON.read(value, shape.parameters[name].kind)
            except ValueError as error:
                refuse(fx, f"{name}: {error}")
    for name in shape.required:
        if not str(values.get(name, "")).strip():
            spelled = next((alias for alias, each in shape.by_flag.items() if each.name == name), name)
            refuse(fx, f'"{spelled}" is required', "ERR_MISSING_ARGUMENT")
    return shape.build(fx, values)


def decode_arguments(fx: Fx, parameters: Mapping[str, Parameter], given: object, where: str) -> Json:
    """The values of a tool's arguments, which must meet its schema. ``where`` names the tool in a refusal."""
    if not isinstance(fields := _from_json(given), dict):
        refuse(fx, f"{where}: {_not_a(given, 'object')}")
    fields = {name: value for name, value in fields.items() if not _is_left_out(parameters.get(name), value)}
    _check_names(fx, parameters, fields, f"{where}: ")
    values: Json = {}
    for name, parameter in parameters.items():
        if name in fields:
            try:
                value = _argument(fx, parameter, fields[name], f"{where}.{name}")
            except ValueError as error:
                refuse(fx, f"{where}.{name}: {error}")
            if value != () or parameter.required:
                values[name] = value
        elif parameter.required:
            refuse(fx, f"{where}: {name} is required")
    return values


def _is_left_out(parameter: Parameter | None, value: object) -> bool:
    """Some models fill in what they mean to leave out with null or with nothing."""
    if parameter and (parameter.required or (parameter.argument and parameter.argument.may_be_empty)):
        return value is None
    if parameter and parameter.kind is not str and isinstance(value, str):
        return value.strip() in ("", "null")
    return value in (None, "", [])


def _argument(fx: Fx, parameter: Parameter, given: object, where: str) -> object:
    if shape := parameter.argument and parameter.argument.items:
        fields, items = (
            arguments_of(shape),
            [item for item in _list_as_meant(given) if item not in (None, "")],
        )
        return tuple(
            shape.build(fx, decode_arguments(fx, fields, item, f"{where}.{at}"))
            for at, item in enumerate(items)
        )
    value, (minimum, maximum) = _FROM_AN_AGENT.read(given, parameter.kind), parameter.between
    if minimum is not None and value < minimum:
        raise ValueError(f"{reprlib.repr(value)} is less than the minimum of {minimum}")
    if maximum is not None and value > maximum:
        raise ValueError(f"{reprlib.repr(value)} is greater than the maximum of {maximum}")
    return value


def _check_names(fx: Fx, known: Mapping[str, Parameter], given: Json, prefix: str) -> None:
    """Refuse an unknown name: to ignore a ``dry_run`` or a ``project`` would do what nobody asked for."""
    for name in given:
        if name not in known:
            import difflib  # only a refusal needs it

            spelled = name.lower() if name.isupper() else snake_case(name).strip("_")
            near = difflib.get_close_matches(spelled[:80], known, 1)
            near = near or [other for other in known if spelled in other.split("_")]
            guess = f" Did you mean {near[0]}?" if near else ""
            refuse(
                fx,
                f"{prefix}there is no argument {quoted(name)}.{guess} It takes {', '.join(known) or 'none'}.",
            )
