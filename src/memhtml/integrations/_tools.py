"""The memory tools, as each framework's adapter offers them. They are those of the MCP server."""

import json
from typing import Any, Final

from memhtml._api.operation import Tool
from memhtml._api.tools.registry import TOOLS, call
from memhtml.store import Store

OFFERED: Final = [TOOLS[name] for name in ("memory_search", "memory_write", "memory_correct")]


async def answer(tool: Tool[..., Any], store: Store, arguments: object) -> tuple[str, bool]:
    """The text for the model, and whether the tool did its job. Otherwise the text says what to do about it."""
    result = await call(tool, store, arguments)
    return json.dumps(result.data, ensure_ascii=False), result.problem is None
