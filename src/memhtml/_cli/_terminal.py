"""What a command shows to a person. Users' text is printed inert, so that it cannot act on the terminal."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, TypeAlias

from memhtml._api.problems import Problem

if TYPE_CHECKING:
    from rich.console import Console, RenderableType
    from rich.table import Table
    from rich.text import Text

    from memhtml.record import Record

CONTROL = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"

Lines: TypeAlias = "Iterable[RenderableType]"
"""What a command shows on a terminal. Give a generator if it needs rich, which a pipe then never imports."""


def console(*, stderr: bool = False) -> Console:
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def show(lines: Lines, problem: Problem | None = None) -> None:
    """Print lines for a person. Only a command that asks a question calls this itself."""
    from rich.text import Text

    from memhtml._core.format.times import with_local_times

    out, err = console(), console(stderr=True)
    for item in lines:
        # Lines are left to the terminal to wrap, so that a path stays whole when it is copied.
        out.print(text(item) if isinstance(item, str) else item, soft_wrap=isinstance(item, str | Text))
    if problem:
        error = text_block(with_local_times(problem.error), "    ")
        err.print(text("error: ", "bold red") + error[4:], soft_wrap=True)
        for suggestion in problem.suggestions:
            err.print(text(f"  {suggestion}", "yellow"), soft_wrap=True)


def text(value: object, style: str = "") -> Text:
    """Anything as one line of terminal text. Line breaks and control characters are spelled out, and cannot act."""
    from rich.text import Text

    return Text(re.sub(CONTROL, lambda found: ascii(found[0])[1:-1], str(value)).replace("\n", "\\n"), style)


def text_block(value: str, indent: str = "  ") -> Text:
    """A text that keeps its lines. Each is indented, so that none can pose as a line of ours."""
    return stacked(indent + line if line else "" for line in value.split("\n"))


def stacked(lines: Iterable[object]) -> Text:
    """Each value on a line of its own, as for one cell of a table."""
    from rich.text import Text

    return Text("\n").join(map(text, lines))


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> Table:
    """A plain table of inert cells; with no headings, a list of names and values."""
    from rich.table import Table
    from rich.text import Text

    grid = Table(box=None, show_header=bool(headings), pad_edge=False, header_style="bold")
    for heading in headings or ("", ""):
        grid.add_column(heading, overflow="fold")
    for row in rows:
        grid.add_row(
            *(cell if isinstance(cell, Text) else text("" if cell is None else cell) for cell in row)
        )
    return grid


def details(rows: Iterable[tuple[str, object]]) -> Table:
    """A list of names and values, without the values that are None or empty text."""
    return table((), ((text(name, "dim"), value) for name, value in rows if value not in (None, "")))


def warned(lines: Lines, warnings: Iterable[str], style: str = "yellow") -> Lines:
    """The lines, and then the warnings in this style."""
    yield from lines
    yield from (text(warning, style) for warning in warnings)


def cautioned(lines: Lines, warnings: Iterable[str]) -> Lines:
    """The lines, and then the warnings of a change. One about a credential says what to do."""
    worded = (
        f"Warning: {warning}." + (" If it is real, rotate it." if " seems to hold " in warning else "")
        for warning in warnings
    )
    return warned(lines, worded)


def origin(record: Record) -> str:
    """What to add to a list of a record's details where there are several stores."""
    person = f", by {record.person}" if record.person else ""
    return f", {record.store}{person}" if record.store else ""


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def short(sha: str | None) -> str:
    return (sha or "")[:10]
