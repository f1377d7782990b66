"""The user of a LangGraph run, and the marks that say whose a thread is."""

import hashlib
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from typing import Any, Final, NamedTuple

from langchain_core.runnables import RunnableConfig, ensure_config
from returns.io import IOResult

from memhtml import durable
from memhtml.durable import ConversationId, StateStore, Tx
from memhtml.effect import unwrap
from memhtml.integrations._users import UserOption, required, user_in
from memhtml.integrations.langgraph._thread import Saved

RUNTIME: Final = "__pregel_runtime"

# A mark is a value of the thread's conversation, so it goes when that does.
_MARKS: Final = durable.conversation_family(
    "langgraph.user", version=1, schema=list[bool], initial=lambda _: [], history="latest", fork="initial"
)


def _user_in(user: UserOption, config: RunnableConfig) -> str | None:
    configurable = config.get("configurable", {})
    return user_in(user, config, configurable, getattr(configurable.get(RUNTIME), "context", None))


def user_of_this_run(user: UserOption) -> str:
    """The user of the running node or tool. Raises ``TypeError`` if there is none."""
    return required(
        _user_in(user, ensure_config()), user, "in its config's `configurable`, or in its context"
    )


def user_of_call(user: UserOption, config: RunnableConfig) -> str | None:
    """The user, if any. ``get_state`` and ``update_state`` may name only the thread."""
    with suppress(LookupError):
        return _user_in(user, config)
    return None


def user_in_metadata(user: UserOption, thread: str, metadata: Mapping[str, Any]) -> str | None:
    """The user that a checkpoint names. LangGraph copies each plain value of a run's config to its metadata."""
    config: RunnableConfig = {"configurable": {**metadata, "thread_id": thread}, "metadata": dict(metadata)}
    with suppress(LookupError, AttributeError, TypeError):  # the function wants what the metadata lacks
        found = user(config) if callable(user) else config["configurable"].get(user)
        return None if found is None else str(found)
    return None


def mark_of(user_id: str) -> str:
    return hashlib.sha256(user_id.encode(errors="surrogatepass")).hexdigest()


class Caller(NamedTuple):
    """Who asks for a thread: a user, or a run that has none. ``user_of`` gives the user that a checkpoint names."""

    user: str | None
    is_run: bool
    may_share: bool
    user_of: Callable[[str, Saved], str | None]

    def marks_in(self, thread: str, checkpoints: Iterable[Saved]) -> set[str]:
        """The marks that a thread lacks because it ran before the saver had users, or under another saver."""
        return {mark_of(user) for saved in checkpoints if (user := self.user_of(thread, saved))}

    def is_among(self, marks: Collection[str]) -> bool:
        return self.user is not None and mark_of(self.user) in marks

    def check(self, thread: str, marks: Collection[str]) -> None:
        """Raises ``PermissionError`` if the thread that has these marks is someone else's."""
        if marks and not (self.may_share or self.is_among(marks)):
            whose = "another user" if self.user else "a user, and this run names none"
            raise PermissionError(
                f"the thread {thread!r} belongs to {whose}. Give each user's threads ids of their own, or for"
                " a group chat, open the saver with `shared_threads=True`"
            )


def marks_of(tx: Tx, conversation: ConversationId) -> list[str]:
    return list(tx.keys(_MARKS, conversation).unwrap())


def add_mark(tx: Tx, key: str, conversation: ConversationId) -> bool:
    """Whether it is new. One that is there is read from the cache, which spares each step a trip to the server."""
    if is_new := not tx.get(_MARKS.of(conversation, key)).unwrap():
        add_marks(tx, [key], conversation)
    return is_new


def add_marks(tx: Tx, marks: Iterable[str], conversation: ConversationId) -> None:
    for key in sorted(marks):
        tx.update(_MARKS.of(conversation, key), lambda _: [True])


async def read_marks(state: StateStore, conversation: ConversationId) -> IOResult[Collection[str], object]:
    """Fails with `ConversationNotFound` if the thread has been rewritten, and its marks have moved."""
    marks = unwrap(await state.keys(_MARKS, conversation))
    return (await state.entries(conversation, limit=1)).map(lambda _: marks)
