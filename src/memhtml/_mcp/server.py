"""Serve the tools of `memhtml._api.tools` over standard input and output."""

import json
import sys
from collections.abc import AsyncIterable, AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from typing import Any, Protocol, TypeAlias

import anyio
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp import MCPError, types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.shared.message import SessionMessage
from returns.result import Failure

from memhtml import __version__
from memhtml._api.operation import Effect
from memhtml._api.tools import TOOLS, ToolResult, call, checked
from memhtml.store import Store

_Incoming: TypeAlias = SessionMessage | Exception


def hints(effect: Effect) -> dict[str, bool]:
    """The MCP annotations of a tool with this effect."""
    changes = {} if effect == "reads" else {"destructiveHint": effect != "adds"}
    return {"readOnlyHint": effect == "reads", **changes, "openWorldHint": effect == "exchanges"}


def listing() -> types.ListToolsResult:
    return types.ListToolsResult(
        tools=[
            types.Tool(
                name=tool.name,
                description=tool.description,
                input_schema=tool.schema,
                annotations=types.ToolAnnotations.model_validate(hints(tool.effect)),
            )
            for tool in TOOLS.values()
        ]
    )


async def serve(store: Store) -> None:
    """Answer requests until the input ends and each of them has been answered."""
    # Changes queue on this lock, so that pipelined ones land in the order sent and none times out on the store's.
    turn = anyio.Lock()

    async def list_tools(context: object, params: object) -> types.ListToolsResult:
        return listing()

    async def call_tool(context: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        if (tool := TOOLS.get(params.name)) is None:
            raise MCPError(types.INVALID_PARAMS, f"there is no tool {params.name!r}")
        if isinstance(arguments := checked(tool, params.arguments or {}), Failure):
            raise MCPError(types.INVALID_PARAMS, arguments.failure())
        queue: AbstractAsyncContextManager[object] = (
            turn if tool.effect in ("adds", "replaces") else nullcontext()
        )
        async with queue:
            return _result(await call(tool, store, arguments.unwrap()))

    server: Server[Any] = Server(
        "memhtml", version=__version__, on_list_tools=list_tools, on_call_tool=call_tool
    )
    async with (
        stdio_server() as wire,
        _until_answered(*wire) as streams,
        anyio.create_task_group() as background,
    ):
        # The SDK has pointed descriptor 1 at stderr, but text left in this buffer would outlast that.
        sys.stdout = sys.stderr
        background.start_soon(store.head)
        await server.run(*streams, server.create_initialization_options())
        background.cancel_scope.cancel()


def _result(result: ToolResult) -> types.CallToolResult:
    if problem := result.problem:
        text = "\n".join((f"{problem.code}: {problem.error}", *problem.suggestions))
    else:
        text = json.dumps(result.data, ensure_ascii=False, separators=(",", ":"))
    content = types.TextContent(type="text", text=text)
    return types.CallToolResult(content=[content], structured_content=result.data, is_error=bool(problem))


class _Outgoing(Protocol):
    async def send(self, item: SessionMessage, /) -> None: ...

    async def aclose(self) -> None: ...


@asynccontextmanager
async def _until_answered(
    incoming: AsyncIterable[_Incoming], outgoing: _Outgoing
) -> AsyncIterator[tuple[MemoryObjectReceiveStream[_Incoming], MemoryObjectSendStream[SessionMessage]]]:
    """Wrap the two streams so that the incoming one ends only once every request has been answered.

    The SDK would otherwise cancel the open requests of a client that has closed its end.
    """
    to_server, requests = anyio.create_memory_object_stream[_Incoming]()
    answers, from_server = anyio.create_memory_object_stream[SessionMessage]()
    unanswered: set[Any] = set()

    async def carry_in() -> None:
        with to_server:
            async for item in incoming:
                message = item.message if isinstance(item, SessionMessage) else None
                if isinstance(message, types.JSONRPCRequest):
                    unanswered.add(str(message.id))
                elif (
                    isinstance(message, types.JSONRPCNotification)
                    and message.method == "notifications/cancelled"
                ):
                    unanswered.discard(str((message.params or {}).get("requestId")))
                await to_server.send(item)
            while unanswered:
                await anyio.sleep(0.01)

    async def carry_out() -> None:
        with from_server:
            async for item in from_server:
                await outgoing.send(item)
                if isinstance(item.message, types.JSONRPCResponse | types.JSONRPCError):
                    unanswered.discard(str(item.message.id))
        await outgoing.aclose()

    async with anyio.create_task_group() as carriers:
        carriers.start_soon(carry_in)
        carriers.start_soon(carry_out)
        with requests, answers:
            yield requests, answers
