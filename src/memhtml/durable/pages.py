"""A read for the adapters, which must know whose entries they show. It is not public."""

from typing import Any

from memhtml.durable._backends.sql import Database
from memhtml.durable._definitions import ConversationFamily
from memhtml.durable._failures import ConversationNotFound, FileFailure
from memhtml.durable._model import ConversationId, Entry, EntryId
from memhtml.durable._store import StateStore
from memhtml.durable._transcript import page
from memhtml.effect import Raise


async def newest_with_keys(
    fx: Raise[FileFailure | ConversationNotFound],
    state: StateStore,
    family: ConversationFamily[Any, Any],
    conversation: ConversationId,
    before: EntryId | None,
    limit: int | None,
) -> tuple[tuple[Entry, ...], list[str]]:
    """`StateStore.entries` in reverse and `StateStore.keys`, from one snapshot and for the cost of one read."""

    def read(db: Database) -> tuple[tuple[Entry, ...], list[str]]:
        entries = page(fx, db, conversation, None, before, limit, True)
        return entries, db.keys(family.kind, family.scope, conversation)

    return await state._storage.read(fx, read)
