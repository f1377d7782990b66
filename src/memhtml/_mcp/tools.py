"""List and call the tools of `memhtml._api.tools.registry` in MCP's terms."""

from collections.abc import AsyncIterator, Container
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, get_args

import anyio
from mcp import MCPError, types
from mcp.server.context import ServerRequestContext

from memhtml._api.background import BackgroundSync, TeamSync
from memhtml._api.kept_memory import KeptMemory
from memhtml._api.operation import Effect, Tool
from memhtml._api.operations import journal, writes
from memhtml._api.operations.workspaces import is_auto
from memhtml._api.problems import Json
from memhtml._api.setup.activity import note_use
from memhtml._api.tools.following import ProjectFollower
from memhtml._api.tools.pages import Pages, as_text
from memhtml._api.tools.registry import ToolResult, call, offered, schema_of
from memhtml._api.tools.setting import Setting
from memhtml.store import Store, acting_as

_FILLING = (writes.write, writes.apply, journal.promote)


def hints(effect: Effect) -> dict[str, bool]:
    """The MCP annotations of a tool with this effect."""
    destroys = {} if effect == "reads" else {"destructiveHint": effect != "adds"}
    return {"readOnlyHint": effect == "reads", **destroys, "openWorldHint": effect == "exchanges"}


def listing(setting: Setting, effects: Container[Effect] = get_args(Effect)) -> types.ListToolsResult:
    """The tools that are offered, and have one of these effects."""
    return types.ListToolsResult(
        tools=[
            types.Tool(
                name=tool.name,
                description=tool.description,
                input_schema=schema_of(tool, setting),
                annotations=types.ToolAnnotations.model_validate(hints(tool.effect)),
            )
            for tool in offered(setting).values()
            if tool.effect in effects
        ]
    )


def tool_named(name: str, setting: Setting) -> Tool[..., Any]:
    """Raises `MCPError` if none is offered."""
    if (tool := offered(setting).get(name)) is None:
        raise MCPError(types.INVALID_PARAMS, f"there is no tool {name!r}")
    return tool


class Tools:
    """The tools of one server, on the store at ``root``."""

    def __init__(self, root: Path, setting: Setting) -> None:
        self.store, self._setting = Store(root), setting
        self._memory = KeptMemory(self.store, agent=True)
        self._team_sync = TeamSync(self.store)
        self.syncing = [self._team_sync, *([BackgroundSync(self.store)] if setting.sync else [])]
        self._project = ProjectFollower(self.store, setting.workspace) if setting.follows else None
        self._turn, self._called = anyio.Lock(), False
        self._writes: set[anyio.Event] = set()

    async def list(self) -> types.ListToolsResult:
        return listing(self._setting)

    async def call(
        self, context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        """Run one tool. Only an unknown name raises, as `MCPError`. Any other failure is in the result."""
        tool = tool_named(params.name, self._setting)
        hello, arguments = context.session.client_params, params.arguments or {}
        if not self._called:
            self._called = True
            note_use(self._setting.client, "server")
        if tool.effect != "reads":
            await self._team_sync.follow()
            for syncing in self.syncing:
                syncing.expect_change()
        with acting_as(hello.client_info.name if hello else "mcp"):
            setting = self._setting
            if self._project:
                setting = setting._replace(workspace=await self._project.workspace(adding=tool in _FILLING))
            memory = await self._memory.now()
            async with self._in_order(tool, arguments, alone=memory is not self.store):
                result = await call(tool, memory, arguments, setting)
        for syncing in self.syncing if result.data.get("commit_sha") else ():
            syncing.note_change()
        return presented(result, self._setting.pages)

    @asynccontextmanager
    async def _in_order(self, tool: Tool[..., Any], arguments: Json, *, alone: bool) -> AsyncIterator[None]:
        """Let pipelined changes land in the order sent, with none timing out on the store's lock.

        Writes that follow one another run together, since the store queues them and lands them in groups. Any other
        change waits for all before it, and holds up all after it. So does a write that must first look up its
        project, or go ``alone`` to find its store, since the next one would reach the store's queue before it.
        """
        if tool.effect not in ("adds", "replaces"):
            yield
        elif tool is writes.write and not alone and not is_auto(str(arguments.get("workspace"))):
            async with self._turn:
                self._writes.add(finished := anyio.Event())
            try:
                yield
            finally:
                self._writes.remove(finished)
                finished.set()
        else:
            async with self._turn:
                for finished in tuple(self._writes):
                    await finished.wait()
                yield


def presented(result: ToolResult, pages: Pages | None) -> types.CallToolResult:
    data = pages.first(result.data) if pages else result.data
    if problem := result.problem:
        text = "\n".join((f"{problem.code}: {problem.error}", *problem.suggestions))
        if pages and "more" in data:
            text = f"{text[: pages.size - len(data['more']) - 1]}\n{data['more']}"
    else:
        text = as_text(data)
    content = types.TextContent(type="text", text=text)
    return types.CallToolResult(content=[content], structured_content=data, is_error=bool(problem))
