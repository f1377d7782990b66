"""The operations that agents may call, and how to run one from JSON arguments. It does not import the MCP SDK."""

import inspect
from typing import Any, NamedTuple

from returns.result import Failure, Result, Success

from memhtml._api import changes, journal, search
from memhtml._api import store as upkeep
from memhtml._api.encoding import in_snake_case
from memhtml._api.operation import Json, Problem, Tool
from memhtml.effect import Do
from memhtml.failures import TaggedFailure
from memhtml.failures.advice import Mention, worded
from memhtml.journal import RepositoryNotFound, open_journal
from memhtml.store import Store

TOOLS: dict[str, Tool[..., Any]] = {
    it.name: it
    for module in (changes, search, upkeep, journal)
    for it in vars(module).values()
    if isinstance(it, Tool)
}


class ToolResult(NamedTuple):
    """A tool's data. With a ``problem``, the data also holds its ``code``, ``error`` and ``suggestions``."""

    data: Json
    problem: Problem | None = None


def checked(tool: Tool[..., Any], arguments: Json) -> Result[Json, str]:
    """The arguments for `call`, or what is wrong with them. It needs the jsonschema package."""
    from jsonschema import Draft202012Validator
    from jsonschema.exceptions import best_match

    arguments = _as_meant(arguments, tool.schema)
    if error := best_match(Draft202012Validator(tool.schema).iter_errors(arguments)):
        where = ".".join(map(str, (tool.name, *error.absolute_path)))
        known = error.schema.get("properties", ()) if isinstance(error.schema, dict) else ()
        takes = f". It takes {', '.join(known)}" * (error.validator == "additionalProperties")
        return Failure(f"{where}: {error.message[-400:]}{takes}")
    return Success(arguments)


def _as_meant(value: Any, schema: Json) -> Any:
    """Read ``null`` as a parameter left out, 5.0 as 5, and a choice in any letter case."""
    if isinstance(value, dict):
        rules = schema.get("properties", {})
        return {key: _as_meant(item, rules.get(key, {})) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_as_meant(item, schema.get("items", {})) for item in value]
    if isinstance(value, str) and value.lower() in schema.get("enum", ()):
        return value.lower()
    return int(value) if isinstance(value, float) and value.is_integer() else value


async def call(tool: Tool[..., Any], store: Store, arguments: Json) -> ToolResult:
    """Run a tool with arguments that passed `checked`. The journal is that of the current directory."""
    takes = inspect.signature(tool.run).parameters
    with Do[TaggedFailure | Problem]() as fx:
        subjects: Json = {"store": store} if "store" in takes else {}
        if "index" in takes:
            subjects["index"] = store.index
        if "book" in takes:
            subjects["book"] = await fx(open_journal())
        answer = await tool(fx, **subjects, **arguments)
        data = in_snake_case(answer.tool_data or answer.data)
        # A read that reports faults has still done its job.
        return (
            _failed(answer.problem, data) if answer.problem and tool.effect != "reads" else ToolResult(data)
        )
    problem = Problem.of(fx.failure)
    if isinstance(fx.failure, RepositoryNotFound):  # no tool takes the directory that its own advice offers
        problem = problem._replace(
            suggestions=("The client must start this server inside a git repository.",)
        )
    return _failed(problem, {})


def _failed(problem: Problem, data: Json) -> ToolResult:
    advice = [worded(suggestion, _spelled) for suggestion in problem.suggestions]
    data = data | {"code": problem.code, "error": problem.error, "suggestions": advice}
    return ToolResult(data, problem._replace(suggestions=tuple(advice)))


def _spelled(mention: Mention) -> str:
    """The parameter or tool that advice means. An operation that has no tool keeps the name of its command."""
    if mention.kind == "option":
        return "_".join(mention.name.split("-"))
    name = "journal_list" if mention.name == "journal ls" else "_".join(mention.name.split())
    return next((it for it in (name, f"memory_{name}") if it in TOOLS), str(mention))
