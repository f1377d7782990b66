"""Join the SDK's server, the gate and uvicorn, and run them until the process is told to stop."""

import signal
from typing import Any

import anyio
import uvicorn
from mcp import types
from mcp.server import lowlevel
from mcp.server.context import ServerRequestContext
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

from memhtml import __version__
from memhtml._api.background import BackgroundSync
from memhtml._api.tools.registry import call
from memhtml._api.tools.setting import Setting
from memhtml._mcp.http.callers import Caller, Callers
from memhtml._mcp.http.connections import IDLE_SECONDS, Connection, room_for
from memhtml._mcp.http.gate import CALLER, LARGEST_BODY, Gate
from memhtml._mcp.http.listening import Listener
from memhtml._mcp.http.load import Load
from memhtml._mcp.http.served import OneStore, Served
from memhtml._mcp.instructions import instructions
from memhtml._mcp.tools import listing, presented, tool_named
from memhtml.store import acting_as

_FINISHING_SECONDS = 60


class Server:
    """It keeps no session, so a client carries on across a restart. Each answer is one piece of JSON.

    A call then runs to its end even if its client has left. The calls of all clients run together, and the store
    lands their changes in groups.
    """

    def __init__(self, served: Served, setting: Setting, listener: Listener) -> None:
        self._listener, options, self._load = listener, listener.options, Load()
        self._syncing = (
            BackgroundSync(served.store) if setting.sync and isinstance(served, OneStore) else None
        )
        tools: lowlevel.Server[Any] = lowlevel.Server(
            "memhtml",
            version=__version__,
            instructions=instructions(None, remote=True),
            on_list_tools=self._list,
            on_call_tool=self._call,
            # No argument is also a header. Without this, the SDK would list the tools for each call to find out.
            get_tool_input_schema=lambda name: None,
        )
        self._manager = StreamableHTTPSessionManager(
            tools, json_response=True, stateless=True, max_request_body_size=LARGEST_BODY
        )
        config = uvicorn.Config(
            Gate(self._manager.handle_request, served, Callers(served, setting), listener),
            http=Connection.limited_to(room_for(options.max_connections)),
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,  # it would show a token that someone has put in the URL
            proxy_headers=False,
            server_header=False,
            ssl_certfile=options.tls_cert,
            ssl_keyfile=options.tls_key,
            timeout_keep_alive=IDLE_SECONDS,
            timeout_graceful_shutdown=_FINISHING_SECONDS,
        )
        self._server = uvicorn.Server(config)
        # uvicorn raises its signal again once it has stopped. Being stopped is how this command succeeds.
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, self._server.handle_exit)

    async def run(self) -> None:
        """Answer requests until the process is interrupted or terminated, and then those that it has accepted."""
        async with self._manager.run(), anyio.create_task_group() as background:
            if self._syncing:
                background.start_soon(self._syncing.run)
            await self._server.serve([self._listener.socket])
            background.cancel_scope.cancel()
        if self._syncing:
            await self._syncing.finish()

    async def _list(
        self, context: ServerRequestContext[Any], params: types.PaginatedRequestParams | None
    ) -> types.ListToolsResult:
        caller = _caller_of(context)
        return listing(caller.setting, caller.effects)

    async def _call(
        self, context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        caller = _caller_of(context)
        tool = tool_named(params.name, caller.setting)
        if self._syncing and tool.effect != "reads":
            self._syncing.expect_change()
        async with self._load.turn(tool.effect) as is_busy:
            with acting_as(caller.name):
                setting = caller.setting._replace(busy=is_busy)
                result = await call(tool, caller.store, params.arguments or {}, setting)
        if self._syncing and result.data.get("commit_sha"):
            self._syncing.note_change()
        return presented(result, caller.setting.pages)


def _caller_of(context: ServerRequestContext[Any]) -> Caller:
    assert context.request
    caller: Caller = context.request.scope[CALLER]
    return caller
