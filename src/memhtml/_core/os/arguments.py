"""Checks of the arguments of public functions.

Each returns the value in its plain form, or raises ``TypeError`` with a message that names the argument.
"""

import math
import re
import reprlib
from collections.abc import Iterable
from datetime import timedelta
from numbers import Integral, Real
from typing import TypeVar

T = TypeVar("T")
Choice = TypeVar("Choice", bound=str)


def wrong_argument(name: str, expected: str, value: object) -> TypeError:
    """The error for an argument that is not what ``expected`` describes, such as "a string"."""
    return TypeError(f"{name} must be {expected}, not {reprlib.repr(value)}")


def whole_number(name: str, value: object) -> int:
    """An integer. ``2.0`` is 2; ``2.5``, ``True`` and ``"2"`` are refused."""
    if not isinstance(value, bool):
        if isinstance(value, Integral):
            return int(value)
        if isinstance(value, Real) and float(value).is_integer():
            return int(float(value))
    raise wrong_argument(name, "a whole number", value)


def number(name: str, value: object) -> float:
    """A real number, which may be infinite. ``True``, ``"2"`` and NaN are refused."""
    if isinstance(value, Real) and not isinstance(value, bool) and not math.isnan(value):
        return float(value)
    raise wrong_argument(name, "a number", value)


def one_of(name: str, value: object, choices: Iterable[Choice]) -> Choice:
    """The member of ``choices`` that ``value`` spells, in any letter case."""
    spellings = {choice.lower(): choice for choice in choices}
    if isinstance(value, str) and value.lower() in spellings:
        return spellings[value.lower()]
    raise wrong_argument(name, "one of " + ", ".join(map(repr, spellings.values())), value)


def string(name: str, value: object) -> str:
    """A string."""
    if isinstance(value, str):
        return value
    raise wrong_argument(name, "a string", value)


def matching(name: str, value: object, pattern: str, expected: str) -> str:
    """A string that matches ``pattern`` whole. ``expected`` says that in words."""
    if isinstance(value, str) and re.fullmatch(pattern, value):
        return value
    raise wrong_argument(name, expected, value)


def flag(name: str, value: object) -> bool:
    """A truth value. A string is refused, because ``"no"`` and ``"false"`` would count as true."""
    if isinstance(value, str | bytes):
        raise wrong_argument(name, "True or False", value)
    return bool(value)


def optional_string(name: str, value: object) -> str | None:
    """A string or ``None``."""
    return None if value is None else string(name, value)


def strings(name: str, value: object) -> tuple[str, ...]:
    """Any iterable of strings, as a tuple. A bare string counts as one string and not as its letters."""
    if isinstance(value, str):
        return (value,)
    if isinstance(value, bytes | bytearray) or not isinstance(value, Iterable):
        raise wrong_argument(name, "a string or an iterable of strings", value)
    return tuple(string(f"each item of {name}", item) for item in value)


def optional_callable(name: str, value: T) -> T:
    """A function, or ``None``."""
    if value is None or callable(value):
        return value
    raise wrong_argument(name, "callable", value)


def duration(name: str, value: object) -> timedelta:
    """A ``timedelta``. A bare number is refused, because it has no unit."""
    return instance_of(name, value, timedelta)


def instance_of(name: str, value: object, kind: type[T]) -> T:
    """An instance of the class ``kind``."""
    if isinstance(value, kind):
        return value
    raise wrong_argument(name, f"of type {kind.__name__}", value)


def known_keywords(function: str, given: Iterable[str], known: Iterable[str]) -> None:
    """Refuse a keyword that ``function`` does not take, as Python does for a function without ``**kwargs``."""
    allowed = sorted(known)
    for keyword in given:
        if keyword not in allowed:
            raise TypeError(
                f"{function}() got an unexpected keyword argument {keyword!r}; it takes {', '.join(allowed)}"
            )


def user_id_of(name: str, given: object) -> str:
    """The argument, if it is a user's id. The ``TypeError`` does not quote it."""
    if not (isinstance(given, str) and given):
        kind = "an empty one" if isinstance(given, str) else type(given).__name__
        raise TypeError(f"{name} must be a string that is not empty, not {kind}")
    return given
