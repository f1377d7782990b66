"""The memory tools, as each framework's adapter offers them. They are those of the MCP server."""

import json
from typing import Any, Final

from returns.result import Failure

from memhtml._api.operation import Json, Tool
from memhtml._api.tools.arguments import checked
from memhtml._api.tools.registry import TOOLS, call
from memhtml.store import Store

OFFERED: Final = [TOOLS[name] for name in ("memory_search", "memory_write", "memory_correct")]


async def answer(tool: Tool[..., Any], store: Store, arguments: Json) -> tuple[str, bool]:
    """The text for the model, and whether the tool did its job. Otherwise the text says what to do about it."""
    valid = checked(tool, arguments)
    if isinstance(valid, Failure):
        return valid.failure(), False
    result = await call(tool, store, valid.unwrap())
    return json.dumps(result.data, ensure_ascii=False), result.problem is None
