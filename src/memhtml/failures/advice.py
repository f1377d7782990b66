"""Suggestions that name an operation or an option, which each front end spells in its own way."""

import sys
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


def install_extra(extra: str) -> str:
    """Advice with a command that installs an extra's packages beside this copy of memhtml.

    It names the packages themselves, because memhtml-py is not on PyPI and may have come from any path or URL.
    """
    import shlex
    from importlib.metadata import PackageNotFoundError, requires
    from importlib.util import find_spec

    try:
        declared = [line.partition(";") for line in requires("memhtml-py") or ()]
    except PackageNotFoundError:
        declared = []
    packages = [name.strip() for name, _, marker in declared if f"'{extra}'" in marker.replace('"', "'")]
    if not packages:
        return f"Install the {extra} extra: in a clone of memhtml, run `pip install '.[{extra}]'`."
    # An environment that uv made has no pip.
    pip, uv = [sys.executable, "-m", "pip", "install"], ["uv", "pip", "install", "--python", sys.executable]
    return f"Install the {extra} extra with `{shlex.join([*(pip if find_spec('pip') else uv), *packages])}`."
