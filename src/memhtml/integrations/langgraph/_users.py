"""The user of a LangGraph run, and the marks by which a user's threads are found again."""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Final

from langchain_core.runnables import RunnableConfig, ensure_config
from returns.io import IOResult

from memhtml import durable
from memhtml.durable import ConversationId, StateStore, Tx
from memhtml.effect import unwrap
from memhtml.integrations._users import UserOption, required, user_in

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


def user_of_checkpoint(user: UserOption, config: RunnableConfig, metadata: Mapping[str, Any]) -> str | None:
    """The user, if any. ``update_state`` may name only the thread, and a copied checkpoint has only its metadata."""
    with suppress(LookupError):
        return _user_in(user, config) or (None if callable(user) else user_in(user, config, metadata))
    return None


def was_run_by(user: UserOption, user_id: str, thread: str, metadata: dict[str, Any]) -> bool:
    """Whether a checkpoint names this user. LangGraph copies each plain value of a run's config to its metadata."""
    config: RunnableConfig = {"configurable": {**metadata, "thread_id": thread}, "metadata": metadata}
    with suppress(LookupError, AttributeError, TypeError):  # the function wants what the metadata lacks
        found = user(config) if callable(user) else config["configurable"].get(user)
        return found is not None and str(found) == user_id
    return False


def _key(user_id: str) -> str:
    return hashlib.sha256(user_id.encode(errors="surrogatepass")).hexdigest()


def mark(tx: Tx, conversation: ConversationId, user_id: str) -> None:
    tx.update(_MARKS.of(conversation, _key(user_id)), lambda _: [True])


def marks_of(tx: Tx, conversation: ConversationId) -> list[str]:
    return list(tx.keys(_MARKS, conversation).unwrap())


def copy_marks(tx: Tx, marks: list[str], conversation: ConversationId) -> None:
    for key in marks:
        tx.update(_MARKS.of(conversation, key), lambda _: [True])


async def is_marked(
    state: StateStore, user_id: str, conversation: ConversationId
) -> IOResult[bool | None, object]:
    """Whether the thread has this user's mark, or ``None`` if it has nobody's.

    Fails with `ConversationNotFound` if the thread has been rewritten, and its marks have moved.
    """
    marks = unwrap(await state.keys(_MARKS, conversation))
    return (await state.entries(conversation, limit=1)).map(
        lambda _: _key(user_id) in marks if marks else None
    )
