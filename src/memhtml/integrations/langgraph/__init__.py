"""A checkpointer, a store and memory tools for LangGraph. It needs the ``langgraph`` extra."""

import copy
from collections.abc import Iterable
from typing import Any

from anyio.from_thread import start_blocking_portal

from memhtml._api.operation import Tool
from memhtml.failures.advice import install_extra
from memhtml.integrations._tools import OFFERED, Answering, answering
from memhtml.store import Store

try:
    from langchain_core.tools import BaseTool, StructuredTool, ToolException

    from memhtml.integrations.langgraph._memories import MemoryState, remember
    from memhtml.integrations.langgraph._saver import MemhtmlSaver
    from memhtml.integrations.langgraph._store import MemhtmlStore
except ImportError as error:
    raise ImportError(f"{error}. {install_extra('langgraph')}") from error

__all__ = ["MemhtmlSaver", "MemhtmlStore", "MemoryState", "memory_tools", "remember"]


def memory_tools(store: Store, *, workspace: str | Iterable[str] | None = None) -> list[BaseTool]:
    """``memory_search``, ``memory_write`` and ``memory_correct``, for a ``ToolNode`` or a model's ``bind_tools``.

    A call that fails gives the model a tool message with the status ``error``, the cause and what to do.
    With a ``workspace``, or several, the model reaches nothing else in the store: see `Store.confined_to`.
    """
    answer = answering(store, workspace)
    return [_wrapped(tool, answer) for tool in OFFERED]


def _wrapped(tool: Tool[..., Any], answer: Answering) -> BaseTool:
    async def run(**arguments: Any) -> str:
        text, done = await answer(tool, arguments)
        if not done:
            raise ToolException(text)
        return text

    def run_blocking(**arguments: Any) -> str:
        # This thread may already be running an event loop.
        with start_blocking_portal() as portal:
            return portal.call(lambda: run(**arguments))

    return StructuredTool(
        name=tool.name,
        description=tool.description,
        args_schema=copy.deepcopy(tool.schema),
        func=run_blocking,
        coroutine=run,
        handle_tool_error=True,
    )
