"""The public surface, one promise to a line. ``python -m tests.surface`` writes it to surface.txt."""

import functools
import importlib
import inspect
import json
import os
import pkgutil
import re
import tempfile
import types
import typing
from pathlib import Path

import anyio
import attrs
import click
from returns.future import FutureResult

import memhtml
from memhtml._cli._main import cli as top_command
from tests.surface_tour import envelopes, tool_results

PINNED = Path(__file__).with_name("surface.txt")
# Plumbing promises only the reference's methods.
_TUNED = "write_tree_with diff_trees other_checkout obstructions move_checkout restore_checkout mark"


def commands(command=top_command, name="memhtml"):
    found = {name: command}
    for below in command.list_commands(None) if isinstance(command, click.Group) else ():
        found |= commands(command.get_command(None, below), f"{name} {below}")
    return found


def _spelt(kind):
    """A type with every alias replaced by its members, so that a union cannot change behind its name."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if isinstance(kind, list):
        return f"[{', '.join(map(_spelt, kind))}]"
    if origin in (typing.Union, types.UnionType):
        return " | ".join(sorted(map(_spelt, arguments)))
    if origin:
        return f"{_spelt(origin)}[{', '.join(map(_spelt, arguments))}]"
    return {type(None): "None", ...: "..."}.get(kind) or getattr(kind, "__name__", repr(kind))


def _returns(name, function):
    """One line for what a function returns, and one for the failures that it raises through ``fx``."""
    for variant in typing.get_overloads(function) or [function]:
        variant = inspect.unwrap(variant)
        names = _public_names() | variant.__globals__
        for key, label in (("return", "->"), ("fx", "raises")):
            if key in variant.__annotations__:
                holder = types.SimpleNamespace(__annotations__={key: variant.__annotations__[key]})
                yield f"{name} {label} {_spelt(typing.get_type_hints(holder, names)[key])}"


@functools.cache
def _public_names():
    """For annotations whose names the source imports only under TYPE_CHECKING."""
    from hypothesis.strategies import SearchStrategy

    public = {name: getattr(module, name) for module in _public_modules() for name in module.__all__}
    return public | {"SearchStrategy": SearchStrategy, "FutureResult": FutureResult}


def _public_modules():
    names = (
        module.name for module in pkgutil.iter_modules(memhtml.__path__) if not module.name.startswith("_")
    )
    adapters = ("integrations.anthropic", "integrations.langgraph", "integrations.openai_agents")
    return [importlib.import_module(f"memhtml.{name}") for name in (*names, *adapters)]


def _parameters(name, function):
    yield f"{name}: {'async ' if inspect.iscoroutinefunction(function) else ''}callable"
    yield from _returns(name, function) if inspect.isfunction(function) else ()
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        is_positional = parameter.kind <= parameter.POSITIONAL_OR_KEYWORD
        where = f"#{place}" if is_positional else parameter.kind.name.lower()
        default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
        yield re.sub(r" at 0x\w+", "", f"{name}({parameter.name}{default}) {where}")


def _value(name, value):
    if inspect.isfunction(value):
        yield from _parameters(name, value)
    elif typing.get_origin(value) in (typing.Union, types.UnionType, typing.Literal):
        members = sorted(getattr(member, "__name__", repr(member)) for member in typing.get_args(value))
        yield f"{name} = {' | '.join(members)}"
    elif typing.is_typeddict(value):
        yield from (f"{name}[{key}]" for key in value.__annotations__)
    elif inspect.isclass(value) and not typing.get_origin(value):
        yield from _class(name, value)
    else:
        yield f"{name} = {value!r}" if isinstance(value, str | int | tuple) else name


def _class(name, kind):
    yield f"{name}: class"
    if inspect.isfunction(kind.__init__) and (attrs.has(kind) or name in _BUILT_BY_USERS):
        yield from _parameters(name, kind)
    for base in kind.__mro__:
        for member, value in vars(base).items() if base.__module__.startswith("memhtml") else ():
            if member.startswith("_") or (kind.__name__ == "Plumbing" and member in _TUNED.split()):
                continue
            value = getattr(kind, member)
            # The getter of a property or of a cached one, or the function of a class method.
            for inner in (getattr(value, part, None) for part in ("fget", "func", "__func__")):
                yield from _returns(f"{name}.{member}", inner) if inspect.isfunction(inner) else ()
            yield from (
                _value(f"{name}.{member}", value)
                if inspect.isfunction(value) or isinstance(value, str)
                else [f"{name}.{member}"]
            )


_BUILT_BY_USERS = {
    "memhtml.store.Store",
    "memhtml.search.SearchIndex",
    "memhtml.search.MiniLM",
    "memhtml.testing.Injector",
    "memhtml.integrations.openai_agents.MemhtmlSession",
}


def _library():
    yield from (f"memhtml.{name}" for name in memhtml.__all__)
    for module in _public_modules():
        for name in module.__all__:
            yield from _value(f"{module.__name__}.{name}", getattr(module, name))


def _command_line():
    for name, command in commands().items():
        yield f"$ {name}"
        arguments_first = sorted(command.params, key=lambda param: isinstance(param, click.Option))
        for place, param in enumerate(arguments_first):
            form = "flag" if getattr(param, "is_flag", False) else "values" if param.multiple else "value"
            for flag in param.opts if isinstance(param, click.Option) else [f"#{place}"]:
                yield f"$ {name} {flag} {form}{' required' if param.required else ''}"
                yield from (f"$ {name} {flag} {choice}" for choice in getattr(param.type, "choices", ()))


def _schema(name, schema):
    yield f"{name}: {schema['type']}"
    yield from (f"{name} = {choice}" for choice in schema.get("enum", ()))
    if "properties" in schema:
        yield f"{name} needs {sorted(schema.get('required', []))}"
    for key, rule in (
        schema.get("properties", {}) | ({"[]": schema["items"]} if "items" in schema else {})
    ).items():
        yield from _schema(f"{name}.{key}", rule)


def _fields(name, value):
    """Fields, but not the keys of a mapping that is keyed by data."""
    if isinstance(value, list):
        yield from (line for item in value for line in _fields(f"{name}[]", item))
    elif isinstance(value, dict) and not re.search(
        "(ByType|by_type|Reasons|Arms|_arms|value|counts|arguments)$", name
    ):
        for key, item in value.items():
            yield from (f"{name}.{key}", *_fields(f"{name}.{key}", item))


def surface(folder):
    from memhtml._api.tools.registry import TOOLS
    from memhtml._mcp.tools import hints

    lines = {*_library(), *_command_line()}
    for name, tool in TOOLS.items():
        lines |= {*_schema(f"tool {name}", tool.schema), f"tool {name} {json.dumps(hints(tool.effect))}"}
    for command, envelope in envelopes(folder / "shell"):
        lines |= {
            f"$ {command} answers {envelope['type']}",
            *_fields(f"envelope {envelope['type']}", envelope),
        }
    for name, result in anyio.run(tool_results, folder / "server"):
        lines |= {*_fields(f"result {name}", result)}
    return lines


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_STATE_HOME"] = scratch
        PINNED.write_text("".join(f"{line}\n" for line in sorted(surface(Path(scratch)))))
