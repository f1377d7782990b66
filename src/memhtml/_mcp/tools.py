"""List and call the tools of `memhtml._api.tools.registry` in MCP's terms."""

from contextlib import AbstractAsyncContextManager, nullcontext
from pathlib import Path
from typing import Any

import anyio
from mcp import MCPError, types
from mcp.server.context import ServerRequestContext
from returns.result import Failure

from memhtml._api.background import BackgroundSync
from memhtml._api.operation import Effect
from memhtml._api.tools.arguments import checked
from memhtml._api.tools.pages import Pages, as_text
from memhtml._api.tools.registry import ToolResult, call, offered, refused
from memhtml._api.tools.setting import Setting
from memhtml.store import Store, acting_as


def hints(effect: Effect) -> dict[str, bool]:
    """The MCP annotations of a tool with this effect."""
    changes = {} if effect == "reads" else {"destructiveHint": effect != "adds"}
    return {"readOnlyHint": effect == "reads", **changes, "openWorldHint": effect == "exchanges"}


def listing(setting: Setting) -> types.ListToolsResult:
    return types.ListToolsResult(
        tools=[
            types.Tool(
                name=tool.name,
                description=tool.description,
                input_schema=tool.schema,
                annotations=types.ToolAnnotations.model_validate(hints(tool.effect)),
            )
            for tool in offered(setting).values()
        ]
    )


class Tools:
    """The tools of one server, on the store at ``root``."""

    def __init__(self, root: Path, setting: Setting) -> None:
        self.store, self._setting = Store(root), setting
        self.syncing = BackgroundSync(self.store)
        # Changes queue on this lock, so that pipelined ones land in the order sent and none times out on the store's.
        self._turn = anyio.Lock()

    async def list(self) -> types.ListToolsResult:
        return listing(self._setting)

    async def call(
        self, context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        """Run one tool. Only an unknown name raises, as `MCPError`. Any other failure is in the result."""
        if (tool := offered(self._setting).get(params.name)) is None:
            raise MCPError(types.INVALID_PARAMS, f"there is no tool {params.name!r}")
        if isinstance(arguments := checked(tool, params.arguments or {}), Failure):
            return _result(refused(arguments.failure()), self._setting.pages)
        changes, hello = tool.effect in ("adds", "replaces"), context.session.client_params
        queue: AbstractAsyncContextManager[object] = self._turn if changes else nullcontext()
        async with queue:
            with acting_as(hello.client_info.name if hello else "mcp"):
                result = await call(tool, self.store, arguments.unwrap(), self._setting)
        if result.data.get("commit_sha"):
            self.syncing.note_change()
        return _result(result, self._setting.pages)


def _result(result: ToolResult, pages: Pages | None) -> types.CallToolResult:
    data = pages.first(result.data) if pages else result.data
    if problem := result.problem:
        text = "\n".join((f"{problem.code}: {problem.error}", *problem.suggestions))
        if pages and "more" in data:
            text = f"{text[: pages.size - len(data['more']) - 1]}\n{data['more']}"
    else:
        text = as_text(data)
    content = types.TextContent(type="text", text=text)
    return types.CallToolResult(content=[content], structured_content=data, is_error=bool(problem))
