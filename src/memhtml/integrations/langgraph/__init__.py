"""A checkpointer, a store and memory tools for LangGraph. It needs the ``langgraph`` extra."""

import copy
from collections.abc import Callable, Iterable
from typing import Any

from memhtml._api.operation import Tool
from memhtml.failures.advice import install_extra
from memhtml.integrations._loop import blocking
from memhtml.integrations._tools import OFFERED, Answering, answering
from memhtml.store import Store, Stores

try:
    from langchain_core.runnables import RunnableConfig
    from langchain_core.tools import BaseTool, StructuredTool, ToolException

    from memhtml.integrations.langgraph._memories import MemoryState, remember
    from memhtml.integrations.langgraph._saver import MemhtmlSaver
    from memhtml.integrations.langgraph._store import MemhtmlStore
    from memhtml.integrations.langgraph._users import user_of_this_run
except ImportError as error:
    raise ImportError(f"{error}. {install_extra('langgraph')}") from error

__all__ = ["MemhtmlSaver", "MemhtmlStore", "MemoryState", "memory_tools", "remember"]


def memory_tools(
    store: Store | Stores,
    *,
    workspace: str | Iterable[str] | None = None,
    user: str | Callable[[RunnableConfig], str | None] | None = None,
) -> list[BaseTool]:
    """``memory_search``, ``memory_write`` and ``memory_correct``, for a ``ToolNode`` or a model's ``bind_tools``.

    A call that fails gives the model a tool message with the status ``error``, the cause and what to do.
    With a ``workspace``, or several, the model reaches nothing else in the store: see `Store.confined_to`.

    With `Stores`, each call reaches only the store of the run's user. ``user`` is the name of that id in the config's
    ``configurable`` or in the run's context, by default ``user_id``, or a function that finds it in the config. A run
    with no user raises ``TypeError``.
    """
    answer = answering(store, workspace, user)
    return [_wrapped(tool, answer) for tool in OFFERED]


def _wrapped(tool: Tool[..., Any], answer: Answering) -> BaseTool:
    async def run(**arguments: Any) -> str:
        text, done = await answer(tool, arguments, user_of_this_run)
        if not done:
            raise ToolException(text)
        return text

    def run_blocking(**arguments: Any) -> str:
        return blocking(run(**arguments))

    return StructuredTool(
        name=tool.name,
        description=tool.description,
        args_schema=copy.deepcopy(tool.schema),
        func=run_blocking,
        coroutine=run,
        handle_tool_error=True,
    )
