"""The operations that agents may call, and how to run one from JSON arguments. It does not import the MCP SDK."""

import inspect
from typing import Any, NamedTuple

from memhtml._api.encoding import in_snake_case
from memhtml._api.operation import Json, Problem, Tool
from memhtml._api.operations import brief, changes, journal, search
from memhtml._api.operations import store as upkeep
from memhtml._api.tools.pages import more
from memhtml._api.tools.setting import Setting
from memhtml.effect import Do
from memhtml.failures import TaggedFailure
from memhtml.failures.advice import Mention, worded
from memhtml.journal import RepositoryNotFound, open_journal
from memhtml.store import Store

TOOLS: dict[str, Tool[..., Any]] = {
    it.name: it
    for module in (brief, changes, search, upkeep, journal)
    for it in vars(module).values()
    if isinstance(it, Tool)
}


class ToolResult(NamedTuple):
    """A tool's data. With a ``problem``, the data also holds its ``code``, ``error`` and ``suggestions``."""

    data: Json
    problem: Problem | None = None


_PLAIN = Setting()


def offered(setting: Setting) -> dict[str, Tool[..., Any]]:
    """The tools of a server with this setting."""
    return TOOLS | ({more.name: more} if setting.pages else {})


def refused(complaint: str) -> ToolResult:
    """The result of a call whose arguments did not pass `checked`."""
    return _failed(Problem("ERR_INVALID_FLAG", complaint, ("Correct what is named and call again.",)), {})


def _in_workspace(name: str, arguments: Json, setting: Setting) -> Json:
    """The arguments of a tool, with the server's workspace where they name none."""
    home = {"workspace": setting.workspace} if setting.workspace else {}

    def resolved(given: Json) -> Json:
        """A model may repeat the word ``auto`` with which the server was started."""
        if setting.scoped and str(given.get("workspace")).strip().lower() == "auto":
            return {name: value for name, value in given.items() if name != "workspace"} | home
        return given

    def filed(draft: Json) -> Json:
        return resolved(draft if draft["memory_type"] == "user_preference" else home | draft)

    arguments = resolved(arguments)
    match name:
        case "memory_write":
            return filed(arguments)
        case "memory_write_batch":
            return arguments | {"ops": list(map(filed, arguments["ops"]))}
        case "memory_search" if setting.scoped:
            return home | arguments | {"include_unfiled": True}
        case "memory_brief" | "journal_promote":
            return {"workspace": setting.workspace} | arguments
    return arguments


async def call(tool: Tool[..., Any], store: Store, arguments: Json, setting: Setting = _PLAIN) -> ToolResult:
    """Run a tool with arguments that passed `checked`. The journal is that of the current directory."""
    arguments = _in_workspace(tool.name, arguments, setting)
    takes = inspect.signature(tool.run).parameters
    with Do[TaggedFailure | Problem]() as fx:
        subjects: Json = {"store": store} if "store" in takes else {}
        if "store_root" in takes:
            subjects["store_root"] = store.root
        if "index" in takes:
            subjects["index"] = store.index
        if "pages" in takes:
            subjects["pages"] = setting.pages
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
