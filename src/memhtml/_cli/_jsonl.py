"""Read the ops of ``apply`` and ``session put``: one JSON object to a line."""

import io
import json
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack
from typing import Any, NoReturn, TypeAlias, TypeVar

import attrs
import click

from memhtml._cli._frame import Fx, Problem
from memhtml.record import MAX_RECORD_BYTES, Draft
from memhtml.session import Archive, Label, Link, Move, OverlayOp, Put, Unlabel, Unlink

T = TypeVar("T")
Fields: TypeAlias = dict[str, Any]

# A record at its limit, with every character escaped.
_LONGEST_LINE = 7 * MAX_RECORD_BYTES
_TEXTS = ("body", "article_html", "path", "workspace", "session_id", "prompt_id", "turn_uuid")
_WRITE = (
    "title",
    "type",
    *_TEXTS,
    "strict_path",
    "tag",
    "tags",
    "entity",
    "entities",
    "importance",
    "confidence",
    "status",
    "due",
)
_OPS: dict[str, type[OverlayOp]] = {op.kind: op for op in (Put, Archive, Move, Link, Unlink, Label, Unlabel)}
_FILLED_IN = {"archive": ("to", "html"), "move": ("html",)}


class _BadLine(Exception):
    def __init__(self, complaint: str, code: str = "ERR_INVALID_FLAG") -> None:
        super().__init__(complaint)
        self.code = code


def input_options(body: Callable[..., T]) -> Callable[..., T]:
    """``--file``, and the bare ``-`` that also means standard input."""
    file = click.option("--file", metavar="FILE", help="The ops, as JSON Lines. [default: standard input]")
    return file(
        click.argument("dash", required=False, metavar="[-]", expose_value=False, callback=_only_a_dash)(body)
    )


def _only_a_dash(ctx: click.Context, argument: click.Parameter, value: str | None) -> None:
    if value not in (None, "-"):
        raise click.UsageError(f"Got unexpected extra argument ({value}); name a file with --file.", ctx)


def read_ops(fx: Fx, file: str | None, decode: Callable[[Fields], T], cap: int) -> list[T]:
    """All of the input, decoded, or a problem that names its first bad line."""
    advice = (f"`{click.get_current_context().command_path} --help` shows the form. Nothing was written.",)
    ops: list[T] = []
    for number, line in _lines(fx, file):
        if len(ops) == cap:
            too_many = f"the input holds more than the {cap:,} ops that one commit takes"
            fx.fail(Problem("ERR_INVALID_MEMORY", too_many, ("Split it. Nothing was written.",)))
        try:
            ops.append(decode(_object(line)))
        except _BadLine as bad:
            fx.fail(Problem(bad.code, f"line {number}: {bad}", advice, 2))
    if not ops:
        fx.fail(Problem("ERR_MISSING_ARGUMENT", "the input holds no ops", advice, 2))
    return ops


def _lines(fx: Fx, file: str | None) -> Iterator[tuple[int, str]]:
    if file is None and sys.stdin.isatty():
        fx.fail(
            Problem(
                "ERR_MISSING_ARGUMENT", "there is no input", ("Pipe the ops in, or pass --file FILE.",), 2
            )
        )
    try:
        with ExitStack() as stack:
            source = (
                sys.stdin.buffer if file is None or file == "-" else stack.enter_context(open(file, "rb"))
            )
            text = io.TextIOWrapper(source, "utf-8-sig")
            stack.callback(text.detach)
            lines = iter(lambda: text.readline(_LONGEST_LINE + 1), "")
            yield from ((number, line) for number, line in enumerate(lines, 1) if line.strip())
    except UnicodeDecodeError as error:
        fx.fail(
            Problem("ERR_INVALID_FLAG", f"the input is not UTF-8: {error.reason}", ("Save it as UTF-8.",), 2)
        )
    except OSError as error:
        fx.fail(
            Problem(
                "ERR_PATH_NOT_FOUND", f"{file}: {error.strerror}", ("Check the path given to --file.",), 2
            )
        )


def _object(line: str) -> Fields:
    if len(line) > _LONGEST_LINE:
        raise _BadLine(f"it is too long for a record of at most {MAX_RECORD_BYTES:,} bytes")
    try:
        value = json.loads(line, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        said = f"{error.msg} at column {error.colno}" if isinstance(error, json.JSONDecodeError) else error
        raise _BadLine(f"not JSON ({said}); each op takes exactly one line") from None
    if not isinstance(value, dict):
        raise _BadLine("expected a JSON object")
    return value


def _without_repeats(pairs: list[tuple[str, Any]]) -> Fields:
    if len(fields := dict(pairs)) < len(pairs):
        raise _BadLine("a key is given twice")
    return {key: value for key, value in fields.items() if value is not None}


def _kind(fields: Fields, known: Collection[str], key: str = "op") -> str:
    if key not in fields and key not in map(str.lower, fields):
        _missing(key)
    kind = (
        _text(fields, key)
        if key in fields
        else _unknown(next(it for it in fields if it.lower() == key), [key])
    )
    if kind.strip().lower() not in known:
        raise _BadLine(f"the op {kind[:40]!r} is not one of {', '.join(known)}")
    del fields[key]
    return kind.strip().lower()


def _missing(key: str) -> NoReturn:
    raise _BadLine(f'"{key}" is required', "ERR_MISSING_ARGUMENT")


def _unknown(key: str, known: Collection[str]) -> NoReturn:
    raise _BadLine(f"unknown field {key[:40]!r}; expected {', '.join(known)}")


def _check_keys(fields: Fields, known: Collection[str], required: Collection[str]) -> None:
    for key in fields:
        if key not in known:
            _unknown(key, known)
    for key in required:
        if not _text(fields, key).strip():
            _missing(key)


def _text(fields: Fields, key: str) -> str:
    value = fields.get(key, "")
    if not isinstance(value, str):
        raise _BadLine(f'"{key}" must be a string')
    return value


def _texts(fields: Fields, *keys: str) -> tuple[str, ...]:
    found: list[str] = []
    for key in keys:
        value = fields.get(key, [])
        items = value if isinstance(value, list) else [value]
        if not all(isinstance(item, str) for item in items):
            raise _BadLine(f'"{key}" must be a string or a list of strings')
        found += filter(None, items)
    return tuple(found)


def _number(fields: Fields, key: str) -> float | None:
    value = fields.get(key)
    try:
        if not isinstance(value, bool):
            return None if value is None else float(value)
    except (TypeError, ValueError, OverflowError):
        pass
    raise _BadLine(f'"{key}" must be a number')


def _draft(fields: Fields) -> Draft:
    _check_keys(fields, _WRITE, ("title", "type"))
    if not isinstance(strict := fields.get("strict_path", False), bool):
        raise _BadLine('"strict_path" must be true or false')
    # Rendering checks the values, and names whichever is wrong.
    values: Fields = {key: _text(fields, key) for key in _TEXTS if key in fields} | {
        "memory_type": fields["type"].strip().lower(),
        "task_status": _text(fields, "status").strip().lower() or None,
        "due_at": _text(fields, "due") or None,
        "importance": _number(fields, "importance"),
        "confidence": _number(fields, "confidence"),
    }
    tags, entities = _texts(fields, "tag", "tags"), _texts(fields, "entity", "entities")
    return Draft(title=fields["title"], strict_path=strict, tags=tags, entities=entities, **values)


def write_op(fields: Fields) -> Draft:
    _kind(fields, ["write"])
    return _draft(fields)


def session_op(fields: Fields) -> Draft | OverlayOp:
    """A ``write``, one of the log's seven, or a line of a ``.dropped.jsonl`` file."""
    dropped = isinstance(fields.get("op"), dict)
    fields = fields["op"] if dropped else fields
    kind = _kind(fields, ["write", *_OPS], "kind" if dropped else "op")
    if kind == "write":
        return _draft(fields)
    known = list(attrs.fields_dict(_OPS[kind]))
    _check_keys(fields, known, [key for key in known if key not in _FILLED_IN.get(kind, ())])
    return _OPS[kind](*(_text(fields, key) for key in known))
