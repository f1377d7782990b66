"""The kinds of value that a field can have: how each is checked, written as text and read back."""

import re
from collections.abc import Iterator
from typing import Any, Final, Literal, NamedTuple, TypeAlias

from memhtml._core.format.html.limits import MAX_RECORD_BYTES, too_large
from memhtml._core.format.text import DATETIME_FORMS, is_datetime, is_encodable, quoted, trim
from memhtml._core.format.times import TIME_FORMS, utc_time

Shape: TypeAlias = Literal["text", "list", "time", "choice", "integer", "number", "flag"]

_DECIMAL = re.compile(r"[+-]?(?:\d++\.?\d*+|\.\d++)(?:[eE][+-]?\d++)?", re.ASCII)
_MAX_SAFE_INTEGER = 2**53 - 1


class Kind(NamedTuple):
    """A type of value, with its limits. The methods take a list one item at a time.

    ``choices`` limits a choice, and ``low`` and ``high`` a number. A text, or each item of a list, must match the
    whole of ``pattern`` if there is one; ``form`` then says in words what that means, as in "a URL".
    """

    shape: Shape
    choices: tuple[str, ...] = ()
    low: int = 0
    high: int = _MAX_SAFE_INTEGER
    pattern: str = ""
    form: str = ""

    def read(self, text: str) -> Any:
        """The value that ``text`` states in a file, or ``None`` if it states none of this kind."""
        shape = self.shape
        if shape in ("text", "list"):
            return None if self.pattern and not re.fullmatch(self.pattern, text) else text
        if shape == "time":
            return text if is_datetime(text) else None
        if shape == "choice":
            return text if text in self.choices else None
        if shape == "flag":
            return text.lower() in ("true", "1", "yes")
        if not _DECIMAL.fullmatch(text := trim(text)) or not self.low <= (number := float(text)) <= self.high:
            return None
        if shape == "integer":
            return int(number) if number.is_integer() else None
        return number

    def write(self, value: Any) -> str:
        """A caller's value, which has no `problem`, as a new record states it."""
        if self.shape == "time":
            return utc_time(value) or ""
        if self.shape == "number":
            return _two_decimals(value)
        return str(int(value)) if self.shape == "integer" else as_text(value)

    def problem(self, name: str, value: object) -> str | None:
        """Why a caller may not give ``value`` for the field called ``name``, or ``None``."""
        shape, is_text = self.shape, isinstance(value, str)
        if shape == "choice" and value not in self.choices:
            noun = name.removeprefix("memory_").replace("_", " ")
            return f"the {noun} {quoted(value)} is not {self.expected}"
        if shape == "time" and not (is_text and utc_time(str(value))):
            return f"{name} is {quoted(value)}, not a real date written {TIME_FORMS}"
        if shape == "flag" and not isinstance(value, bool):
            return f"{name} is {quoted(value)}, not True or False"
        if shape in ("integer", "number"):
            if (
                isinstance(value, bool)
                or not isinstance(value, int | float)
                or not self.low <= value <= self.high
            ):
                return f"{name} is {quoted(value)}, not a number from {self.low} to {self.high}"
            if shape == "integer" and value % 1:
                return f"{name} is {value}, not a whole number"
        if self.pattern and not (is_text and re.fullmatch(self.pattern, str(value))):
            return f"{name} has {quoted(value)}, which is not {self.form}"
        return None

    @property
    def expected(self) -> str:
        """What a file must state for a time or a choice, in words."""
        return DATETIME_FORMS if self.shape == "time" else f"one of {', '.join(self.choices)}"


TEXT: Final = Kind("text")
LIST: Final = Kind("list")
TIME: Final = Kind("time")
FLAG: Final = Kind("flag")
ID: Final = Kind("text", pattern="[0-9a-f]{16}(?:-[0-9a-f]{6})?", form="the id of a record")


def as_text(value: object) -> str:
    """A value that was read from a file, in a form that reads back as the same value."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def text_problems(name: str, *values: object) -> Iterator[str]:
    """Yield a reason for each value that is not a string, or that a file could not store unchanged."""
    for value in values:
        if not isinstance(value, str):
            yield f"{name} must be text, not {type(value).__name__}"
        elif "\0" in value:
            yield f"{name} holds a NUL character, which HTML cannot carry"
        elif not is_encodable(value):
            yield f"{name} holds a lone surrogate, which UTF-8 cannot carry"
        elif len(value) > MAX_RECORD_BYTES:
            yield too_large(len(value.encode()))


def _two_decimals(number: float) -> str:
    """Round to two decimals with ties going up, where Python goes to even. Only odd eighths are ties."""
    return f"{abs(number) + (0.001 if number * 8 % 2 == 1 else 0):.2f}"
