"""The operations that agents may call, and how to run one from JSON arguments. It does not import the MCP SDK."""

from functools import partial
from typing import Any, NamedTuple

import attrs
from returns.result import Failure, Result, Success

from memhtml._api.decoding import decode_arguments
from memhtml._api.encoding import in_snake_case
from memhtml._api.memory import Memory, own
from memhtml._api.operation import Tool
from memhtml._api.operations import (
    brief,
    changes,
    citations,
    exchange,
    journal,
    records,
    review,
    search,
    tidying,
    upkeep,
    writes,
)
from memhtml._api.operations.workspaces import is_auto
from memhtml._api.problems import Json, Problem
from memhtml._api.tools.pages import more
from memhtml._api.tools.setting import Setting
from memhtml._core.format.paths import (
    early_folders,
    explicit_path,
    normalize_path,
    workspace_of,
)
from memhtml._core.head.filter import outside_workspaces
from memhtml.effect import Do
from memhtml.failures import TaggedFailure
from memhtml.failures.advice import Mention, worded
from memhtml.journal import RepositoryNotFound, open_journal
from memhtml.record import Draft

TOOLS: dict[str, Tool[..., Any]] = {
    member.name: member
    for module in (
        brief,
        writes,
        changes,
        citations,
        search,
        records,
        review,
        tidying,
        upkeep,
        exchange,
        journal,
    )
    for member in vars(module).values()
    if isinstance(member, Tool)
}
DAILY = (
    *("memory_search", "memory_write", "memory_correct", "memory_read", "memory_brief"),
    *(
        "memory_edit",
        "memory_update",
        "memory_archive",
        "memory_reinforce",
        "memory_confirm",
        "journal_put",
        "journal_get",
    ),
)
"""What an agent needs every day. A model pays for these in every conversation, so a test limits their size."""
_NEED_THE_DISK = ("memory_check", "memory_confirm", *(name for name in TOOLS if name.startswith("journal_")))
_RARE_ARGUMENTS = ("session_id", "prompt_id", "turn_uuid", "strict_path", "article_html")
_ADDED_BY_CLIENTS = ("wait_for_previous", "_meta")


class ToolResult(NamedTuple):
    """A tool's data. With a ``problem``, the data also holds its ``code``, ``error`` and ``suggestions``."""

    data: Json
    problem: Problem | None = None


_PLAIN = Setting()


def offered(setting: Setting) -> dict[str, Tool[..., Any]]:
    """The tools of a server with this setting."""
    tools = {name: TOOLS[name] for name in DAILY} if setting.daily else TOOLS
    if setting.remote:
        tools = {name: tool for name, tool in tools.items() if name not in _NEED_THE_DISK}
    return tools | ({more.name: more} if setting.pages else {})


def schema_of(tool: Tool[..., Any], setting: Setting) -> Json:
    """The schema that such a server lists. Among the daily tools it lacks the rare arguments, which still work."""
    if not setting.daily:
        return tool.schema
    usual = {name: rules for name, rules in tool.schema["properties"].items() if name not in _RARE_ARGUMENTS}
    return tool.schema | {"properties": usual}


def can_be_undone(tool: Tool[..., Any]) -> bool:
    """Whether nothing is lost or sent by a call. The store keeps what is replaced, and the journal does not."""
    return tool.effect in ("reads", "adds") or (tool.effect == "replaces" and tool.name.startswith("memory_"))


def decoded(tool: Tool[..., Any], arguments: object) -> Result[object, Problem]:
    """The tool's request, which is ``None`` if it takes none, or what is wrong with the arguments."""
    if isinstance(arguments, dict):  # a framework passes on whatever JSON the model wrote
        arguments = {name: value for name, value in arguments.items() if name not in _ADDED_BY_CLIENTS}
    with Do[TaggedFailure | Problem]() as fx:
        values = decode_arguments(fx, tool.arguments, arguments, tool.name)
        return Success(tool.shape.build(fx, values) if tool.shape else None)
    return Failure(Problem.of(fx.failure))


def _in_workspace(request: object, setting: Setting) -> object:
    """The request, with the server's workspace where it names none."""

    def named(workspace: str | None, default: str | None = setting.workspace) -> str | None:
        # A model may repeat the word ``auto`` with which the server was started.
        if (setting.scoped or setting.remote) and is_auto(workspace):
            return setting.workspace
        return default if workspace is None else workspace

    def filed(draft: Draft) -> Draft:
        default = (
            None if draft.memory_type == "user_preference" or explicit_path(draft) else setting.workspace
        )
        return attrs.evolve(draft, workspace=named(draft.workspace, default))

    match request:
        case writes.Write(draft=draft):
            return request._replace(draft=filed(draft), similar=not setting.busy)
        case writes.Apply(ops=drafts):
            return request._replace(ops=tuple(map(filed, drafts)))
        case search.Search(where=where) | tidying.Tidy(where=where) | records.List(where=where) if (
            setting.scoped or setting.remote
        ):
            if not setting.scoped:
                return request._replace(where=attrs.evolve(where, workspace=named(where.workspace)))
            if (name := named(where.workspace)) is None:
                return request._replace(where=outside_workspaces(where))
            return request._replace(where=attrs.evolve(where, workspace=name, include_unfiled=True))
        case changes.Correct(target_path=path, draft=draft) if name := setting.workspace:
            # In the folder where release 1.0 filed this name, the correction would be another workspace's record.
            if workspace_of(normalize_path(path)) in early_folders(name):
                return request._replace(draft=attrs.evolve(draft, workspace=name))
        case brief.Brief() | journal.Promote():
            return request._replace(workspace=named(request.workspace))
    return request


async def call(
    tool: Tool[..., Any], memory: Memory, arguments: object, setting: Setting = _PLAIN
) -> ToolResult:
    """Run a tool with the JSON that an agent sent. The journal is that of the current directory."""
    takes, store = tool.takes, own(memory)
    with Do[TaggedFailure | Problem]() as fx:
        request = _in_workspace(fx.bind(decoded(tool, arguments)), setting)
        known: Json = {"request": request, "store": store, "store_root": store.root, "pages": setting.pages}
        known["memory"] = memory
        if "index" in takes:
            known |= {"index": store.index if memory is store else memory, "project": store.project}
        if "book" in takes:
            known["book"] = await fx(open_journal())
        answer = await tool(fx, **{name: known[name] for name in known.keys() & takes})
        data = in_snake_case(answer.data)
        if isinstance(request, writes.Write) and not request.similar:
            data["similar_skipped"] = True
        # A read that reports faults has still done its job.
        if answer.problem and tool.effect != "reads":
            return _failed(answer.problem, data, setting)
        return ToolResult(data)
    problem = Problem.of(fx.failure)
    if isinstance(fx.failure, RepositoryNotFound):  # no tool takes the directory that its own advice offers
        problem = problem._replace(
            suggestions=("The client must start this server inside a git repository.",)
        )
    return _failed(problem, {}, setting)


def _failed(problem: Problem, data: Json, setting: Setting) -> ToolResult:
    advice = [worded(suggestion, partial(_spelled, setting)) for suggestion in problem.suggestions]
    data = data | {"code": problem.code, "error": problem.error, "suggestions": advice}
    return ToolResult(data, problem._replace(suggestions=tuple(advice)))


def _spelled(setting: Setting, mention: Mention) -> str:
    """The parameter or tool that advice means. An operation that has no tool keeps the name of its command."""
    if mention.kind == "option":
        return "_".join(mention.name.split("-"))
    name = "journal_list" if mention.name == "journal ls" else "_".join(mention.name.split())
    return next((known for known in (name, f"memory_{name}") if known in offered(setting)), str(mention))
