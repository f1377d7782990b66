"""Serve the tools over standard input and output."""

import json
import re
import sys
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Any

import anyio
from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match
from mcp import MCPError, types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from memhtml import __version__
from memhtml._core.format.text import flatten
from memhtml._mcp import _journal, _memory
from memhtml._mcp._draining import until_answered
from memhtml._mcp._tool import Json, Partly, Tool
from memhtml.effect import Do
from memhtml.failures import TaggedFailure
from memhtml.store import Store

TOOLS = {
    it.name: it for module in (_memory, _journal) for it in vars(module).values() if isinstance(it, Tool)
}


def listing() -> types.ListToolsResult:
    return types.ListToolsResult(
        tools=[
            types.Tool(
                name=tool.name,
                description=flatten(tool.handler.__doc__ or ""),
                input_schema=tool.schema,
                annotations=types.ToolAnnotations.model_validate(tool.hints),
            )
            for tool in TOOLS.values()
        ]
    )


async def serve(store: Store) -> None:
    """Answer requests until the input ends and each of them has been answered."""
    # Pipelined changes land in the order sent, and queue here, where no wait runs out.
    turn = anyio.Lock()

    async def list_tools(context: object, params: object) -> types.ListToolsResult:
        return listing()

    async def call_tool(context: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        if (tool := TOOLS.get(params.name)) is None:
            raise MCPError(types.INVALID_PARAMS, f"there is no tool {params.name!r}")
        arguments = _checked(tool, params.arguments or {})
        queue: AbstractAsyncContextManager[object] = (
            turn if tool.effect in ("adds", "replaces") else nullcontext()
        )
        async with queue:
            with Do[TaggedFailure]() as fx:
                return _result(await tool.handler(fx, store, **arguments))
        return _result(Partly(fx.failure, {}))

    server: Server[Any] = Server(
        "memhtml", version=__version__, on_list_tools=list_tools, on_call_tool=call_tool
    )
    async with (
        stdio_server() as wire,
        until_answered(*wire) as streams,
        anyio.create_task_group() as background,
    ):
        # The SDK has pointed descriptor 1 at stderr, but text left in this buffer would outlast that.
        sys.stdout = sys.stderr
        background.start_soon(store.head)
        await server.run(*streams, server.create_initialization_options())
        background.cancel_scope.cancel()


def _checked(tool: Tool, arguments: Json) -> Json:
    arguments = dict(_as_meant(arguments))
    if error := best_match(Draft202012Validator(tool.schema).iter_errors(arguments)):
        where = ".".join(map(str, (tool.name, *error.absolute_path)))
        known = error.schema.get("properties", ()) if isinstance(error.schema, dict) else ()
        takes = f". It takes {', '.join(known)}" * (error.validator == "additionalProperties")
        raise MCPError(types.INVALID_PARAMS, f"{where}: {error.message[-400:]}{takes}")
    return arguments


def _as_meant(value: Any) -> Any:
    """Models send ``null`` for a parameter that they leave out, and JSON Schema takes 5.0 for an integer."""
    if isinstance(value, dict):
        return {key: _as_meant(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_as_meant(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _result(answer: Json | Partly) -> types.CallToolResult:
    if isinstance(answer, Partly):
        failure, advice = answer.failure, [_in_tool_terms(line) for line in answer.failure.suggestions]
        data = answer.data | {"code": failure.code, "error": str(failure), "suggestions": advice}
        text = "\n".join((f"{failure.code}: {failure}", *advice))
    else:
        data, text = answer, json.dumps(answer, ensure_ascii=False, separators=(",", ":"))
    content = types.TextContent(type="text", text=text)
    return types.CallToolResult(
        content=[content], structured_content=data, is_error=isinstance(answer, Partly)
    )


def _in_tool_terms(advice: str) -> str:
    """Name the tool where advice names the command that does the same."""

    def tool_for(found: re.Match[str]) -> str:
        name = found[1].replace(" ls", " list").replace(" ", "_")
        return next((it for it in (name, f"memory_{name}") if it in TOOLS), found[0])

    advice = advice.replace(
        "Work inside a git repository, or name a journal's directory with --dir",
        "The client must start this server inside a git repository",
    )
    return re.sub("`memhtml ([a-z ]+)`", tool_for, advice).replace("--continue-on-error", "continue_on_error")
