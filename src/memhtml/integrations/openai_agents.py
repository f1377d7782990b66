"""A session and memory tools for the OpenAI Agents SDK. It needs the ``openai-agents`` extra."""

from __future__ import annotations

import copy
import json
from collections.abc import AsyncIterator, Callable, Collection, Iterable
from contextlib import asynccontextmanager
from typing import Any, Final, Unpack, final

from returns.io import IOFailure, IOResult, IOSuccess

from memhtml._api.operation import Tool
from memhtml._core.os.arguments import user_id_of
from memhtml.durable import ConversationId, Entry, EntryId, StateStore, Tx
from memhtml.durable.pages import newest_with_keys
from memhtml.effect import Do
from memhtml.failures.advice import install_extra
from memhtml.integrations._conversations import (
    ConnectionOptions,
    Conversations,
    Durability,
    Location,
    checked,
    open_state,
)
from memhtml.integrations._owners import SESSION_MARKS, check_owner, erase_user
from memhtml.integrations._tools import OFFERED, Answering, answering
from memhtml.integrations._users import UserOption, required, user_in
from memhtml.store import Store, Stores

try:
    from agents import FunctionTool, RunContextWrapper, SessionSettings, TResponseInputItem
    from agents import Tool as AgentTool
except ImportError as error:
    raise ImportError(f"{error}. {install_extra('openai-agents')}") from error

__all__ = ["MemhtmlSession", "forget", "memory_tools"]

_ITEM: Final = "openai-agents.item"
_POP: Final = "openai-agents.pop"
_PAGE: Final = 64


@final
class MemhtmlSession:
    """The SDK's ``Session`` on durable state. Any number of sessions may share one `StateStore`.

    A session belongs to the first ``user_id`` that writes to it. From then on, each method raises ``PermissionError``
    for another ``user_id`` or for none, and `forget` erases it. A failure of the database is raised as `FailureError`.
    """

    def __init__(
        self,
        session_id: str,
        state: StateStore,
        *,
        user_id: str | None = None,
        session_settings: SessionSettings | None = None,
    ) -> None:
        if not isinstance(state, StateStore):
            raise TypeError("state must be a StateStore; for a path or a URL, use `MemhtmlSession.open`")
        self.session_id = str(session_id)
        self.session_settings = session_settings
        self._state = state
        self._conversations = Conversations(state, SESSION_MARKS.of)
        self._user_id = None if user_id is None else user_id_of("user_id", user_id)

    @classmethod
    @asynccontextmanager
    async def open(
        cls,
        session_id: str,
        location: Location,
        *,
        user_id: str | None = None,
        schema: str = "memhtml",
        durability: Durability = "full",
        session_settings: SessionSettings | None = None,
        **options: Unpack[ConnectionOptions],
    ) -> AsyncIterator[MemhtmlSession]:
        """``async with`` gives a session with a `StateStore` of its own, on a SQLite file or a PostgreSQL URL.

        The ``options`` are its ``wait``, and for PostgreSQL its ``idle_timeout`` and ``connections``.
        """
        checked("MemhtmlSession.open", options)
        async with await open_state(location, schema, durability, options) as state:
            yield cls(session_id, state, user_id=user_id, session_settings=session_settings)

    def _check(self, marks: Collection[str]) -> None:
        check_owner(
            self._user_id, marks, f"the session {self.session_id!r}", "Give it the `user_id` of its own user"
        )

    def _take(self, tx: Tx, id: ConversationId) -> None:
        """Marks the session as this user's, or raises ``PermissionError``, which takes the mark back."""
        if self._user_id is None:
            self._check(SESSION_MARKS.on(tx, id))
        elif others := SESSION_MARKS.add_user(tx, id, self._user_id):
            self._check(others)

    async def get_items(self, limit: int | None = None) -> list[TResponseInputItem]:
        """The items, oldest first. With a ``limit``, here or in the settings, only that many of the newest."""
        if limit is None and self.session_settings:
            limit = self.session_settings.limit

        async def read(id: ConversationId) -> IOResult[list[TResponseInputItem], object]:
            newest = _Newest(limit)
            with Do[object]() as fx:
                while newest.wants_more():
                    entries, marks = await newest_with_keys(
                        fx, self._state, SESSION_MARKS.family, id, newest.before, newest.page
                    )
                    self._check(marks)
                    newest.take(entries)
                return IOSuccess(newest.items[::-1])
            return IOFailure(fx.failure)

        return await self._conversations.read(self.session_id, read) or []

    async def add_items(self, items: list[TResponseInputItem]) -> None:
        """Appends the items in one commit: all of them, or none."""

        def body(tx: Tx, id: ConversationId) -> None:
            self._take(tx, id)
            for item in items:
                tx.append(id, _ITEM, item)

        if items:
            await self._conversations.commit(self.session_id, body)

    async def pop_item(self) -> TResponseInputItem | None:
        """Takes the newest item out of the history and returns it. It stays in the database until `clear_session`."""

        def body(tx: Tx, id: ConversationId) -> TResponseInputItem | None:
            self._take(tx, id)
            newest = _Newest(1)
            while newest.wants_more():
                newest.take(tx.entries(id, before=newest.before, limit=newest.page, reverse=True).unwrap())
            if not newest.items:
                return None
            tx.append(id, _POP)
            return newest.items[0]

        return await self._conversations.commit(self.session_id, body)

    async def clear_session(self) -> None:
        """Deletes the session's conversation from the database."""
        await self._conversations.delete(
            self.session_id, lambda tx, id: self._check(SESSION_MARKS.on(tx, id))
        )


async def forget(user_id: str, state: StateStore, stores: Stores | None) -> None:
    """Erases a user: their sessions and queued memories in ``state``, and their store, as `Stores.forget` does.

    Their LangGraph threads in ``state`` go too, except those that last ran before the saver had users, which only
    `MemhtmlSaver.forget` can tell. It looks at every chat. End the user's runs first. If it is cut short, call it
    again. A failure is raised as `FailureError`.
    """
    user_id = user_id_of("user_id", user_id)
    if not (isinstance(state, StateStore) and isinstance(stores, Stores | None)):
        raise TypeError("forget takes a user's id, then a StateStore, then `Stores` or None")
    await erase_user(user_id, state, stores)


class _Newest:
    """Collects up to ``limit`` items from pages of entries, newest first, and skips those that were popped."""

    def __init__(self, limit: int | None) -> None:
        self.items: list[TResponseInputItem] = []
        self.before: EntryId | None = None
        self.page = None if limit is None else max(limit, _PAGE)
        self._limit = limit
        self._popped = 0
        self._ended = False

    def _full(self) -> bool:
        return self._limit is not None and len(self.items) >= self._limit

    def wants_more(self) -> bool:
        return not (self._ended or self._full())

    def take(self, entries: tuple[Entry, ...]) -> None:
        for entry in entries:
            self.before = entry.id
            if entry.kind == _POP:
                self._popped += 1
            elif entry.kind == _ITEM and self._popped:
                self._popped -= 1
            elif entry.kind == _ITEM and not self._full():
                self.items.append(entry.data)
        self._ended = len(entries) != self.page


def memory_tools(
    store: Store | Stores,
    *,
    workspace: str | Iterable[str] | None = None,
    user: str | Callable[[Any], str | None] | None = None,
) -> list[AgentTool]:
    """``memory_search``, ``memory_write`` and ``memory_correct``, for an ``Agent``.

    A call that fails does not end the run: the model is told the cause and what to do.
    With a ``workspace``, or several, the model reaches nothing else in the store: see `Store.confined_to`.

    With `Stores`, each call reaches only the store of the run's user. ``user`` is the name of that id in the run's
    ``context``, by default ``user_id``, or a function that finds it there. A run with no user fails.
    """
    answer = answering(store, workspace, user)
    return [_wrapped(tool, answer) for tool in OFFERED]


def _wrapped(tool: Tool[..., Any], answer: Answering) -> FunctionTool:
    async def run(wrapper: RunContextWrapper[Any], arguments: str) -> str:
        def find_user(user: UserOption) -> str:
            return required(user_in(user, wrapper.context, wrapper.context), user, "in its context")

        try:
            parsed = json.loads(arguments or "{}")
        except ValueError as error:
            return f"{tool.name}: the arguments are not JSON: {error}"
        return (await answer(tool, parsed, find_user))[0]

    # Strict mode would make the model spell out every optional parameter.
    return FunctionTool(
        tool.name, tool.description, copy.deepcopy(tool.schema), run, strict_json_schema=False
    )
