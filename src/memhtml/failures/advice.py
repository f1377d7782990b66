"""Suggestions that name an operation or an option, which each front end spells in its own way."""

from collections.abc import Callable
from typing import Literal, NamedTuple, Self


class Mention(NamedTuple):
    """An operation or an option, by its name on the command line, such as ``journal ls``."""

    kind: Literal["operation", "option"]
    name: str

    def __str__(self) -> str:
        return f"`memhtml {self.name}`" if self.kind == "operation" else f"--{self.name}"


def operation(name: str) -> Mention:
    return Mention("operation", name)


def option(name: str) -> Mention:
    return Mention("option", name)


class Advice(str):
    """A suggestion that keeps its mentions apart from its prose. As a string it is worded for the command line."""

    parts: tuple[str | Mention, ...]

    def __new__(cls, *parts: str | Mention) -> Self:
        advice = super().__new__(cls, "".join(map(str, parts)))
        advice.parts = parts
        return advice


def worded(suggestion: str, spell: Callable[[Mention], str]) -> str:
    """The suggestion with each mention as ``spell`` gives it. A plain string has none, and stays as it is."""
    parts = suggestion.parts if isinstance(suggestion, Advice) else (suggestion,)
    return "".join(spell(part) if isinstance(part, Mention) else part for part in parts)
