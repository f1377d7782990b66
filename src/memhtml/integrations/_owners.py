"""Whose a framework's conversation is, and how all that a user has is erased."""

import hashlib
from collections.abc import Awaitable, Callable, Collection, Iterable
from functools import partial
from typing import Final, final

from returns.io import IOFailure, IOResult, IOSuccess

from memhtml import durable
from memhtml.durable import ConversationId, StateStore, Tx
from memhtml.durable.pages import newest_with_keys
from memhtml.effect import Do, unwrap
from memhtml.integrations._conversations import Conversations
from memhtml.store import Stores


def mark_of(user_id: str) -> str:
    return hashlib.sha256(user_id.encode(errors="surrogatepass")).hexdigest()


def check_owner(user_id: str | None, marks: Collection[str], subject: str, advice: str) -> None:
    """Raises ``PermissionError`` if the ``subject``, which has these marks, is someone else's."""
    if marks and (user_id is None or mark_of(user_id) not in marks):
        whose = "another user" if user_id else "a user, and this call names none"
        raise PermissionError(f"{subject} belongs to {whose}. {advice}")


@final
class Marks:
    """A conversation has a mark for each user who has taken part. The marks are its values, so they go with it.

    ``of`` is the kind of the `Conversations` that have these marks.
    """

    def __init__(self, kind: str, *, of: str) -> None:
        self.of = of
        self.family = durable.conversation_family(
            kind, version=1, schema=list[bool], initial=lambda _: [], history="latest", fork="initial"
        )

    def on(self, tx: Tx, conversation: ConversationId) -> list[str]:
        return list(tx.keys(self.family, conversation).unwrap())

    def add(self, tx: Tx, conversation: ConversationId, marks: Iterable[str]) -> None:
        for mark in sorted(marks):
            tx.update(self.family.of(conversation, mark), lambda _: [True])

    def add_user(self, tx: Tx, conversation: ConversationId, user_id: str) -> set[str] | None:
        """Marks it as this user's. Gives the marks of the others, or ``None`` if it had this user's already."""
        own = mark_of(user_id)
        # A mark that is there is read from the cache, which spares each step a trip to the server.
        if tx.get(self.family.of(conversation, own)).unwrap():
            return None
        self.add(tx, conversation, [own])
        return set(self.on(tx, conversation)) - {own}

    async def read(
        self, state: StateStore, conversation: ConversationId
    ) -> IOResult[Collection[str], object]:
        """Fails with `ConversationNotFound` if the conversation has been deleted or rewritten, with its marks."""
        with Do[object]() as fx:
            _, marks = await newest_with_keys(fx, state, self.family, conversation, None, 0)
            return IOSuccess(marks)
        return IOFailure(fx.failure)


THREAD_MARKS: Final = Marks("langgraph.user", of="langgraph.thread")
SESSION_MARKS: Final = Marks("openai-agents.user", of="openai-agents.session")


async def erase_user(
    user_id: str,
    state: StateStore,
    stores: Stores | None,
    unmarked_thread: Callable[[str], Awaitable[Collection[str]]] | None = None,
) -> None:
    """Erases the user's queued memories, their store, and each chat of either framework that has their mark.

    ``unmarked_thread`` gives the marks that a LangGraph thread should have, if it has none.
    """
    # The queue goes first, so that no delivery has to tell by two machines' clocks what came before.
    unwrap(await state.discard_for(user_id))
    if stores is not None:
        unwrap(await stores.forget(user_id))
    for marks, unmarked in ((THREAD_MARKS, unmarked_thread), (SESSION_MARKS, None)):
        chats = Conversations(state, marks.of)
        for name in await chats.names():
            found = await chats.read(name, partial(marks.read, state))
            if not found and unmarked:
                found = await unmarked(name)
            if mark_of(user_id) in (found or ()):
                await chats.delete(name)
    unwrap(await state.discard_for(user_id))
