"""Write the reference pages of the modules, the commands and the fields from the source: ``nox -s docs``."""

import ast
import copy
import functools
import importlib.util
import inspect
import re
from collections import Counter
from pathlib import Path

import click

from memhtml._cli._main import cli
from memhtml._core.format.fields import FIELDS

PACKAGES = ("store", "record", "search", "access", "sync", "session", "head", "git")
PACKAGES += ("effect", "failures", "durable", "journal", "testing")
PACKAGES += ("integrations.anthropic", "integrations.langgraph", "integrations.openai_agents")
# The public module that shows each package of the core.
_FACES = {"format": "record", "git": "git", "head": "head"}
_FOREIGN = {"Path", "PathLike", "Callable", "None", "Iterable", "Sequence", "Mapping", "Literal"}
_FOREIGN |= {"SessionSettings"}
_FUNCTION = ast.FunctionDef | ast.AsyncFunctionDef
_WIDTH = 76  # of a line of code that the site shows without scrolling
_FEW = 8  # methods, above which a class lists them first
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


def _is_property(function):
    return "property" in "".join(map(ast.unparse, function.decorator_list))


def _signature(function, name):
    """A function's parameters and result, or a property's type. A long one has a line for each parameter."""
    if _is_property(function):
        return f"{name}: {ast.unparse(function.returns)}"
    arguments = copy.deepcopy(function.args)
    for group in (arguments.posonlyargs, arguments.args):
        group[:] = [argument for argument in group if argument.arg not in ("self", "cls")]
    start = f"async {name}" if isinstance(function, ast.AsyncFunctionDef) else name
    returns = "" if function.name == "__init__" else f" -> {ast.unparse(function.returns)}"
    parameters = re.split(r", (?=\*|/|\w+: )", ast.unparse(arguments))
    parameters = [parameter.replace("=", " = ", 1) for parameter in parameters if parameter]
    line = f"{start}({', '.join(parameters)}){returns}"
    if len(line) <= _WIDTH or not parameters:
        return line
    return "\n".join((f"{start}(", *(f"    {parameter}," for parameter in parameters), f"){returns}"))


def _alias(name, node):
    """A constant or a type. A long union has a line for each member."""
    value = ast.unparse(node.value)
    if len(name + value) > _WIDTH and isinstance(node.value, ast.BinOp):
        value = "(\n    " + value.replace(" | ", "\n    | ") + "\n)"
    return f"{name} = {value}"


def _code(*lines):
    """It is marked ``py``, since the tests run each ``python`` block."""
    return "\n".join(("```py", *lines, "```")) if lines else ""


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
        value = next(
            (option.value for option in value.keywords if option.arg in ("default", "factory")), None
        )
    if kind.startswith("ClassVar") and value:
        return f"{_name_of(node)} = {ast.unparse(value)}"
    return f"{_name_of(node)}: {kind}" + (f" = {ast.unparse(value)}" if value else "")


def _prose(docstring):
    """Lines rejoined into paragraphs, and doctests as blocks."""
    parts = docstring.replace("``", "`").split("\n\n")
    return "\n\n".join(
        _code(part) if part.lstrip().startswith(">>>") else " ".join(part.split()) for part in parts
    )


def _methods(module, node):
    """The public methods and properties of a class, by their names."""
    members = _members(module, node) if isinstance(node, ast.ClassDef) else ()
    functions = {member.name: member for member in members if isinstance(member, _FUNCTION)}
    return {
        name: function
        for name, function in sorted(functions.items())
        if not name.startswith("_") and ast.get_docstring(function)
    }


def _entry(name, module, node, docstring):
    yield f"## `{name}`"
    if not isinstance(node, ast.ClassDef):
        yield _code(_signature(node, name) if isinstance(node, _FUNCTION) else _alias(name, node))
        yield _prose(docstring)
        return
    members = {_name_of(member): member for member in _members(module, node)}
    methods = _methods(module, node)
    shape = [
        _field(member)
        for key, member in members.items()
        if isinstance(member, ast.AnnAssign) and not key.startswith("_")
    ]
    if "__init__" in members and not _takes_private_arguments(members["__init__"]):
        shape.insert(0, _signature(members["__init__"], name))
    yield from (_code(*shape), _prose(docstring))
    if len(methods) > _FEW:
        yield " · ".join(f"[`{method}`](#{_anchor(name + method)})" for method in methods)
    for method, function in methods.items():
        yield f"### `{name}.{method}`"
        yield from (_code(_signature(function, method)), _prose(ast.get_docstring(function)))


def _anchor(heading):
    return heading.lower().replace(".", "")


def _linked(page):
    """Make a link of each name in the page's prose that has a heading there, unless two share an anchor."""
    names = re.findall(r"^###? `([\w.]+)`$", page, re.M)
    anchors = Counter(map(_anchor, names))
    known = {name for name in names if name[0].isupper() and anchors[_anchor(name)] == 1}

    def link(found):
        return f"[{found[0]}](#{_anchor(found[1])})" if found[1] in known else found[0]

    return re.sub(r"^```(?s:.*?)^```$|^#.*|\[`[\w.]+`\]|`([^`\n]+)`", link, page, flags=re.M)


def _takes_private_arguments(constructor):
    """Such a class is handed out by the library, and never built by its user."""
    public = {name for package in PACKAGES for name in _exports(f"memhtml.{package}")}
    arguments = [node for node in ast.walk(constructor.args) if isinstance(node, ast.arg) and node.annotation]
    types = " ".join(ast.unparse(argument.annotation) for argument in arguments)
    return not set(re.findall(r"\b_?[A-Z]\w+", types)) <= public | _FOREIGN


def _modules():
    yield f"# The library\n\n{NOTICE} The names on these pages are public, and any other is private."
    summaries = {package: _prose(_about(f"memhtml.{package}")).split("\n")[0] for package in PACKAGES}
    yield _table(
        ("Module", "What it is for"),
        [(f"[`memhtml.{package}`]({package}.md)", summary) for package, summary in summaries.items()],
    )
    yield "## `memhtml`"
    yield (
        f"The package itself exports {_links(dict.fromkeys(_exports('memhtml'), 'store'))}, and `memhtml.__version__` "
        "is its release. It also adds [two fixtures](../../products/fault-injection.md#pytest-fixtures) to pytest."
    )


def _links(packages):
    """Links to names, each on the page of its package."""
    return ", ".join(f"[`{name}`]({package}.md#{_anchor(name)})" for name, package in packages.items())


def _about(module):
    return ast.get_docstring(_tree(module))


def _module(package):
    module = f"memhtml.{package}"
    yield from (f"# `{module}`", NOTICE, _prose(_about(module)))
    definitions = {name: _definition(module, name) for name in sorted(_exports(module), key=str.lower)}
    borrowed = {
        name: home for name, found in definitions.items() if (home := _other_home(name, found[0], package))
    }
    if borrowed:
        yield f"It also exports {_links(borrowed)}."
    own = {name: found for name, found in definitions.items() if name not in borrowed}
    sizes = {name: len(_methods(module, node)) for name, (module, node, _) in own.items()}
    # The classes that most readers come for are first, and the rest are in the order of the alphabet.
    for name in sorted(own, key=lambda name: -sizes[name] if sizes[name] > _FEW else 0):
        yield from _entry(name, *own[name])


def _other_home(name, module, package):
    """The package on whose page the name is, if that is not ``package``."""
    home = _FACES.get(module.split(".")[2] if "._core." in module else "", module.split(".")[1])
    is_there = home != package and name in getattr(importlib.import_module(f"memhtml.{home}"), "__all__", ())
    return home if is_there else None


def _commands(command, context):
    shared = {"--help", *(("--repo", "--json", "--dense", "--verbose") if context.parent else ())}
    options = [
        option.get_help_record(context)
        for option in command.get_params(context)
        if isinstance(option, click.Option) and shared.isdisjoint(option.opts)
    ]
    usage = " ".join((context.command_path, *command.collect_usage_pieces(context)))
    usage = re.sub(r"\[(\[[^]]*\])\]", r"\1", usage)  # click 8.2 brackets an optional choice twice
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
            else " ".join(part.split()).replace("<", "&lt;")
        )
    yield "\n".join(f"- `{flags}`: {said}".replace(" <", " &lt;") for flags, said in filter(None, options))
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
    texts = {name: "\n\n".join(filter(None, own)) + "\n" for name, own in parts.items()}
    return {f"reference/{name}.md": _linked(text) for name, text in texts.items()}


if __name__ == "__main__":
    for name, text in pages().items():
        (Path(__file__).parent / name).write_text(text)
