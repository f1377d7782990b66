"""Serve the tools of `memhtml._api.tools.registry` over standard input and output."""

import sys
from collections.abc import AsyncIterable, AsyncIterator
from contextlib import asynccontextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

import anyio
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.shared.message import SessionMessage

from memhtml import __version__
from memhtml._api.tools.setting import Setting
from memhtml._core.git.project import project_with_team
from memhtml._mcp.instructions import instructions

if TYPE_CHECKING:
    from memhtml._mcp.tools import Tools

_Incoming: TypeAlias = SessionMessage | Exception


async def serve(root: Path, setting: Setting) -> None:
    """Answer requests until the input ends and each of them has been answered."""
    greeted = anyio.Event()

    @cache
    def tools() -> "Tools":
        """The handshake needs none of the store's code, so that is imported after it."""
        from memhtml._mcp.tools import Tools

        return Tools(root, setting)

    async def warm_and_sync() -> None:
        await greeted.wait()  # the load would otherwise compete with the handshake for the interpreter
        background.start_soon(tools().store.head)
        for syncing in tools().syncing:
            background.start_soon(syncing.run)

    # Whether or not it was joined, since the person may join, or share these records, later.
    has_team = project_with_team(Path()) is not None
    server: Server[Any] = Server(
        "memhtml",
        version=__version__,
        instructions=instructions(setting.workspace, scoped=setting.scoped, team=has_team),
        on_list_tools=lambda context, params: tools().list(),
        on_call_tool=lambda context, params: tools().call(context, params),
    )
    async with (
        stdio_server() as (incoming, outgoing),
        _until_answered(incoming, outgoing, greeted) as streams,
        anyio.create_task_group() as background,
    ):
        # The SDK has pointed descriptor 1 at stderr, but text left in this buffer would outlast that.
        sys.stdout = sys.stderr
        background.start_soon(warm_and_sync)
        await server.run(*streams, server.create_initialization_options())
        background.cancel_scope.cancel()
    async with anyio.create_task_group() as finishing:
        for syncing in tools().syncing if greeted.is_set() else ():
            finishing.start_soon(syncing.finish)


class _Outgoing(Protocol):
    async def send(self, item: SessionMessage, /) -> None: ...

    async def aclose(self) -> None: ...


@asynccontextmanager
async def _until_answered(
    incoming: AsyncIterable[_Incoming], outgoing: _Outgoing, first_answer: anyio.Event
) -> AsyncIterator[tuple[MemoryObjectReceiveStream[_Incoming], MemoryObjectSendStream[SessionMessage]]]:
    """Wrap the two streams so that the incoming one ends only once every request has been answered.

    The SDK would otherwise cancel the open requests of a client that has closed its end. ``first_answer`` is set once
    an answer has been sent.
    """
    to_server, requests = anyio.create_memory_object_stream[_Incoming]()
    answers, from_server = anyio.create_memory_object_stream[SessionMessage]()
    unanswered: set[str] = set()
    answered = anyio.Condition()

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
            async with answered:
                while unanswered:
                    await answered.wait()

    async def carry_out() -> None:
        with from_server:
            async for item in from_server:
                await outgoing.send(item)
                if isinstance(item.message, types.JSONRPCResponse | types.JSONRPCError):
                    first_answer.set()
                    async with answered:
                        unanswered.discard(str(item.message.id))
                        answered.notify()
        await outgoing.aclose()

    async with anyio.create_task_group() as carriers:
        carriers.start_soon(carry_in)
        carriers.start_soon(carry_out)
        with requests, answers:
            yield requests, answers
