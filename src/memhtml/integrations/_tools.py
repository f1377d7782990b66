"""The memory tools, as each framework's adapter offers them. They are those of the MCP server."""

import json
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, Final, TypeAlias

from memhtml._api.operation import Tool
from memhtml._api.tools.registry import TOOLS, call
from memhtml._api.tools.setting import Setting
from memhtml.store import Store

OFFERED: Final = [TOOLS[name] for name in ("memory_search", "memory_write", "memory_correct")]

Answering: TypeAlias = Callable[[Tool[..., Any], object], Awaitable[tuple[str, bool]]]
"""Gives the text for the model, and whether the tool did its job. Otherwise the text says what to do about it."""


def answering(store: Store, workspace: str | Iterable[str] | None) -> Answering:
    """How calls are answered from the store or, with a ``workspace``, from `Store.confined_to` that."""
    reach = store if workspace is None else store.confined_to(workspace)
    # In a confined store, ``auto`` leaves the choice to the store, and does not mean the application's own folder.
    setting = Setting(remote=workspace is not None)

    async def answer(tool: Tool[..., Any], arguments: object) -> tuple[str, bool]:
        result = await call(tool, reach, arguments, setting)
        return json.dumps(result.data, ensure_ascii=False), result.problem is None

    return answer
