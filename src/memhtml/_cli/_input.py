"""The JSON Lines that a command reads from ``--file``, or from standard input."""

from __future__ import annotations

import io
import json
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any, TypeVar

import click

from memhtml._api.problems import Fx, Json, Problem, refuse
from memhtml.effect import Do
from memhtml.failures import TaggedFailure
from memhtml.record import MAX_RECORD_BYTES

T = TypeVar("T")
# A record at its limit, with every character escaped.
_LONGEST_LINE = 7 * MAX_RECORD_BYTES


def input_options(body: Callable[..., T]) -> Callable[..., T]:
    """``--file``, and the bare ``-`` that also means standard input."""
    file = click.option("--file", metavar="FILE", help="The ops, as JSON Lines. [default: standard input]")
    return file(
        click.argument("dash", required=False, metavar="[-]", expose_value=False, callback=_only_a_dash)(body)
    )


def _only_a_dash(ctx: click.Context, argument: click.Parameter, value: str | None) -> None:
    if value not in (None, "-"):
        raise click.UsageError(f"Got unexpected extra argument ({value}); name a file with --file.", ctx)


def read_ops(fx: Fx, file: str | None, decode: Callable[[Fx, Json], T], cap: int) -> list[T]:
    """Decode each line of the file, or of standard input. Fail at the first bad line, or past ``cap`` lines."""
    advice = (f"`{click.get_current_context().command_path} --help` shows the form. Nothing was written.",)
    ops: list[T] = []
    for number, line in _lines(fx, file):
        if len(ops) == cap:
            too_many = f"the input holds more than the {cap:,} ops that one commit takes"
            fx.fail(Problem("ERR_INVALID_MEMORY", too_many, ("Split it. Nothing was written.",)))
        with Do[TaggedFailure | Problem]() as on_line:
            ops.append(decode(on_line, _object(on_line, line)))
            continue
        bad = Problem.of(on_line.failure)
        fx.fail(Problem(bad.code, f"line {number}: {bad.error}", advice, 2))
    if not ops:
        fx.fail(Problem("ERR_MISSING_ARGUMENT", "the input holds no ops", advice, 2))
    return ops


def _lines(fx: Fx, file: str | None) -> Iterator[tuple[int, str]]:
    if file is None and sys.stdin.isatty():
        advice = "Pipe the ops in, or pass --file FILE."
        fx.fail(Problem("ERR_MISSING_ARGUMENT", "there is no input", (advice,), 2))
    try:
        with ExitStack() as stack:
            source = (
                stack.enter_context(open(file, "rb"))
                if file is not None and file != "-"
                else sys.stdin.buffer
            )
            text = io.TextIOWrapper(source, "utf-8-sig")
            stack.callback(text.detach)
            lines = iter(lambda: text.readline(_LONGEST_LINE + 1), "")
            yield from ((number, line) for number, line in enumerate(lines, 1) if line.strip())
    except UnicodeDecodeError as error:
        advice = "Save it as UTF-8."
        fx.fail(Problem("ERR_INVALID_FLAG", f"the input is not UTF-8: {error.reason}", (advice,), 2))
    except OSError as error:
        advice = "Check the path given to --file."
        fx.fail(Problem("ERR_PATH_NOT_FOUND", f"{file}: {error.strerror}", (advice,), 2))


def _object(fx: Fx, line: str) -> Json:
    """The JSON object on a line, without its nulls."""

    def without_repeats(pairs: list[tuple[str, Any]]) -> Json:
        if len(fields := dict(pairs)) < len(pairs):
            refuse(fx, "a key is given twice")
        return {key: value for key, value in fields.items() if value is not None}

    if len(line) > _LONGEST_LINE:
        refuse(fx, f"it is too long for a record of at most {MAX_RECORD_BYTES:,} bytes")
    try:
        value = json.loads(line, object_pairs_hook=without_repeats)
    except (ValueError, RecursionError) as error:
        said = f"{error.msg} at column {error.colno}" if isinstance(error, json.JSONDecodeError) else error
        refuse(fx, f"not JSON ({said}); each op takes exactly one line")
    if not isinstance(value, dict):
        refuse(fx, "expected a JSON object")
    return value
