"""Finish the requests of a client that has closed its end. The SDK would cancel them."""

from collections.abc import AsyncIterable, AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, Protocol, TypeAlias

import anyio
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp import types
from mcp.shared.message import SessionMessage

_Incoming: TypeAlias = SessionMessage | Exception


class _Outgoing(Protocol):
    async def send(self, item: SessionMessage, /) -> None: ...

    async def aclose(self) -> None: ...


@asynccontextmanager
async def until_answered(
    incoming: AsyncIterable[_Incoming], outgoing: _Outgoing
) -> AsyncIterator[tuple[MemoryObjectReceiveStream[_Incoming], MemoryObjectSendStream[SessionMessage]]]:
    """The same two streams, except that the incoming one ends only once no request is open."""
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
