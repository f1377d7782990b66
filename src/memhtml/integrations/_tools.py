"""The memory tools, as each framework's adapter offers them. They are those of the MCP server."""

import json
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, Final, TypeAlias

from memhtml._api.operation import Tool
from memhtml._api.tools.registry import TOOLS, call
from memhtml._api.tools.setting import Setting
from memhtml._core.head.confinement import Confinement
from memhtml.integrations._users import UserOption, checked_option
from memhtml.store import Store, Stores

OFFERED: Final = [TOOLS[name] for name in ("memory_search", "memory_write", "memory_correct")]

Answering: TypeAlias = Callable[
    [Tool[..., Any], object, Callable[[UserOption], str]], Awaitable[tuple[str, bool]]
]
"""Gives the text for the model, and whether the tool did its job. Otherwise the text says what to do about it.

Its last argument gives the id of the run's user, or raises.
"""


def answering(
    store: Store | Stores, workspace: str | Iterable[str] | None, user: UserOption | None
) -> Answering:
    """How calls are answered from the store or, with a ``workspace``, from `Store.confined_to` that."""
    if isinstance(store, Store) and user is not None:
        raise TypeError("to keep users apart, give `Stores` in place of the `Store`")
    option, names = checked_option(user), None if workspace is None else Confinement.of(workspace).names

    def confined(whole: Store) -> Store:
        return whole if names is None else whole.confined_to(names)

    reach = store if isinstance(store, Stores) else confined(store)
    # In a confined store or a user's, ``auto`` does not mean the application's own folder.
    setting = Setting(remote=workspace is not None or isinstance(store, Stores))

    async def answer(
        tool: Tool[..., Any], arguments: object, find_user: Callable[[UserOption], str]
    ) -> tuple[str, bool]:
        own = confined(reach.of(find_user(option))) if isinstance(reach, Stores) else reach
        result = await call(tool, own, arguments, setting)
        return json.dumps(result.data, ensure_ascii=False), result.problem is None

    return answer
