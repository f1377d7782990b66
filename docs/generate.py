"""Write the reference pages of the modules, the commands and the fields from the source: ``nox -s docs``."""

import ast
import copy
import functools
import importlib.util
import inspect
import re
from pathlib import Path

import click

from memhtml._cli._main import cli
from memhtml._core.format.fields import FIELDS

PACKAGES = ("store", "record", "search", "access", "sync", "session", "head", "git")
PACKAGES += ("effect", "failures", "durable", "journal", "testing")
PACKAGES += ("integrations.anthropic", "integrations.langgraph", "integrations.openai_agents")
# The public module that shows each package of the core.
_FACES = {"format": "record", "git": "git", "head": "head"}
NOTICE = "Generated from the source by `nox -s docs`."


@functools.cache
def _tree(module):
    return ast.parse(Path(importlib.util.find_spec(module).origin).read_bytes())


def _name_of(node):
    if isinstance(node, ast.AnnAssign | ast.Assign):
        return ast.unparse(node.target if isinstance(node, ast.AnnAssign) else node.targets[0])
    return getattr(node, "name", None)


def _exports(module):
    """A module's ``__all__``, read without importing it, which for an adapter would import its framework."""
    return next(ast.literal_eval(node.value) for node in _tree(module).body if _name_of(node) == "__all__")


def _definition(module, name):
    """The module that defines a name, its node, and its docstring."""
    # Of a name that type checkers see differently, their definition is shown.
    body = [
        inner for node in _tree(module).body for inner in (node.body if isinstance(node, ast.If) else [node])
    ]
    for node, after in reversed(list(zip(body, [*body[1:], None], strict=True))):
        if _name_of(node) == name:
            if isinstance(node, ast.AnnAssign | ast.Assign):
                return (
                    module,
                    node,
                    inspect.cleandoc(after.value.value) if isinstance(after, ast.Expr) else "",
                )
            return module, node, ast.get_docstring(node) or ""
    for node in ast.walk(_tree(module)):
        if isinstance(node, ast.ImportFrom) and name in [alias.name for alias in node.names]:
            return _definition(node.module, name) if node.module.startswith("memhtml") else None
    return None


def _signature(function, name):
    arguments = copy.deepcopy(function.args)
    for group in (arguments.posonlyargs, arguments.args):
        group[:] = [it for it in group if it.arg not in ("self", "cls")]
    returns = "" if function.name == "__init__" else f" -> {ast.unparse(function.returns)}"
    if "property" in "".join(map(ast.unparse, function.decorator_list)):
        return f"{name}: {ast.unparse(function.returns)}"
    return f"{'async ' * isinstance(function, ast.AsyncFunctionDef)}{name}({ast.unparse(arguments)}){returns}"


def _members(module, node):
    """A class's own members, after those of any base of ours that is not public itself."""
    found = []
    for base in node.bases:
        name = ast.unparse(base).partition("[")[0]
        if name != "TaggedFailure" and (definition := _definition(module, name)):
            found += _members(*definition[:2]) if isinstance(definition[1], ast.ClassDef) else []
    return found + node.body


def _field(node):
    value, kind = node.value, ast.unparse(node.annotation)
    if isinstance(value, ast.Call) and ast.unparse(value.func) in ("attrs.field", "field"):
        value = next((it.value for it in value.keywords if it.arg in ("default", "factory")), None)
    if kind.startswith("ClassVar") and value:
        return f"{_name_of(node)} = {ast.unparse(value)}"
    return f"{_name_of(node)}: {kind}" + (f" = {ast.unparse(value)}" if value else "")


def _prose(docstring):
    """Lines rejoined into paragraphs, and doctests as blocks."""
    parts = docstring.replace("``", "`").split("\n\n")
    return "\n\n".join(
        f"```text\n{it}\n```" if it.lstrip().startswith(">>>") else " ".join(it.split()) for it in parts
    )


def _entry(name, module, node, docstring):
    yield f"## `{name}`"
    if not isinstance(node, ast.ClassDef):
        is_function = isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
        yield f"```text\n{_signature(node, name) if is_function else f'{name} = {ast.unparse(node.value)}'}\n```"
        yield _prose(docstring)
        return
    members = {_name_of(it): it for it in _members(module, node)}
    public = [it for key, it in members.items() if key and not key.startswith("_")]
    shape = [_field(it) for it in public if isinstance(it, ast.AnnAssign)]
    if "__init__" in members and not _takes_private_arguments(members["__init__"]):
        shape.insert(0, _signature(members["__init__"], name))
    yield "```text\n" + "\n".join(shape) + "\n```" if shape else ""
    yield _prose(docstring)
    methods = [
        it
        for it in public
        if isinstance(it, ast.FunctionDef | ast.AsyncFunctionDef) and ast.get_docstring(it)
    ]
    yield "\n".join(
        f"- `{_signature(it, it.name)}`  \n  {' '.join(_prose(ast.get_docstring(it)).split())}"
        for it in methods
    )


def _takes_private_arguments(constructor):
    """Such a class is handed out by the library, and never built by its user."""
    public = {name for package in PACKAGES for name in _exports(f"memhtml.{package}")}
    named = set(
        re.findall(
            r"\b_?[A-Z]\w+",
            " ".join(
                ast.unparse(it.annotation)
                for it in ast.walk(constructor.args)
                if isinstance(it, ast.arg) and it.annotation
            ),
        )
    )
    return bool(
        named
        - public
        - {
            "Path",
            "PathLike",
            "Callable",
            "None",
            "Iterable",
            "Sequence",
            "Mapping",
            "Literal",
            "SessionSettings",
        }
    )


def _modules():
    yield f"# The library\n\n{NOTICE} The names on these pages are public, and any other is private."
    summaries = {package: _prose(_about(f"memhtml.{package}")).split("\n")[0] for package in PACKAGES}
    yield _table(
        ("Module", "What it is for"),
        [(f"[`memhtml.{package}`]({package}.md)", summary) for package, summary in summaries.items()],
    )


def _about(module):
    return ast.get_docstring(_tree(module))


def _module(package):
    module = f"memhtml.{package}"
    yield from (f"# `{module}`", NOTICE, _prose(_about(module)))
    definitions = {name: _definition(module, name) for name in sorted(_exports(module), key=str.lower)}
    borrowed = [name for name, found in definitions.items() if _is_public_elsewhere(name, found[0], package)]
    if borrowed:
        yield "It also exports " + ", ".join(f"`{name}`" for name in borrowed) + "."
    for name, found in definitions.items():
        yield from () if name in borrowed else _entry(name, *found)


def _is_public_elsewhere(name, module, package):
    home = _FACES.get(module.split(".")[2] if "._core." in module else "", module.split(".")[1])
    return home != package and name in getattr(importlib.import_module(f"memhtml.{home}"), "__all__", ())


def _commands(command, context):
    shared = {"--help", *(("--repo", "--json", "--dense", "--verbose") if context.parent else ())}
    options = [
        it.get_help_record(context)
        for it in command.get_params(context)
        if isinstance(it, click.Option) and shared.isdisjoint(it.opts)
    ]
    usage = " ".join((context.command_path, *command.collect_usage_pieces(context)))
    yield (
        f"{'#' * min(context.command_path.count(' ') + 1, 3)} `{context.command_path}`"
        if context.parent
        else ""
    )
    yield f"`{usage}`"
    for part in inspect.cleandoc(command.help).split("\n\n"):
        yield (
            f"```text\n{part[2:]}\n```"
            if part.startswith("\b")
            else " ".join(part.split()).replace("<", "\\<")
        )
    yield "\n".join(f"- `{flags}`: {said}".replace(" <", " \\<") for flags, said in filter(None, options))
    for name in command.list_commands(context) if isinstance(command, click.Group) else ():
        below = command.get_command(context, name)
        yield from _commands(below, click.Context(below, context, name))


def _value_of(field):
    kind = field.kind
    words = {
        "text": kind.form or "text",
        "list": f"a list, each item {kind.form}" if kind.form else "a list of texts",
        "time": "a date",
        "choice": "one of " + ", ".join(f"`{choice}`" for choice in kind.choices),
        "integer": f"a whole number, {kind.low} " + (f"to {kind.high}" if kind.high < 2**31 else "or more"),
        "number": f"a number, {kind.low} to {kind.high}",
        "flag": "true or false",
    }[kind.shape]
    return words[0].upper() + words[1:] + (" (required)" if field.required else "")


def _table(headings, rows):
    lines = [f"| {' | '.join(cells)} |" for cells in (headings, *rows)]
    return "\n".join([lines[0], "|---" * len(headings) + "|", *lines[1:]])


def _fate_of(field):
    correction = "Stays behind" if field.correction == "left" else "Added to" if field.is_list else "Kept"
    return (
        f"`{field.name}`",
        "A draft, an update" if field.updatable else "A draft" if field.given else "The store",
        "Always given" if field.place.where == "title" else correction,
        "Both" if field.is_list else field.merge.capitalize(),
        field.transfer.capitalize(),
    )


def _fields():
    places = {"title": "`<{}>`", "meta": "`memhtml-{}`", "data": "`data-{}`"}
    yield f"# A record's fields\n\n{NOTICE} Each field is an attribute of `Record`."
    yield "## Where they are stored"
    yield (
        "A `memhtml-` name is a `<meta>` in the head, and a `data-` name is an attribute of the `<article>`. "
        "[The store format](store-format.md#fields) says how their values are written."
    )
    yield _table(
        ("Field", "In the file", "Meaning", "Value"),
        [
            (f"`{field.name}`", places[field.place.where].format(field.key), field.about, _value_of(field))
            for field in FIELDS
        ],
    )
    yield "## What becomes of them"
    yield _table(
        ("Field", "Set by", "In a correction", "In a merge", "Export and import"), map(_fate_of, FIELDS)
    )
    yield """\
- **In a correction,** a field is *kept* unless the draft gives another value, and the draft's items are *added to* a
  list. What was about the old wording *stays behind* with the old record.
  [Corrections](../products/store.md#corrections) has the rules for the claim, facets and edges.
- **In a merge,** a field that both machines changed gets the value of the one with the *latest* update, or the
  *earliest* of the two dates. A list has the additions and the removals of *both*.
- **Export and import** carry every field but one that is marked *never*. If you edit a field in an exported note and
  import the note again, the edit is *followed*, unless the field is read only *once*, when the record is made."""


def pages():
    commands = (
        f"# Commands\n\n{NOTICE} [The command line](command-line.md) has the conventions.",
        *_commands(cli, click.Context(cli, info_name="memhtml")),
    )
    parts = {"commands": commands, "fields": _fields(), "api/index": _modules()}
    parts |= {f"api/{package}": _module(package) for package in PACKAGES}
    return {f"reference/{name}.md": "\n\n".join(filter(None, own)) + "\n" for name, own in parts.items()}


if __name__ == "__main__":
    for name, text in pages().items():
        (Path(__file__).parent / name).write_text(text)
