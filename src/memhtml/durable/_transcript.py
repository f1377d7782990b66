"""Which entries a conversation sees. Functions raise `Refusal`."""

import operator
from collections.abc import Iterator

from memhtml.durable._failures import ConversationNotFound, EntryNotVisible, Refusal
from memhtml.durable._json import Damage
from memhtml.durable._model import Entry
from memhtml.durable._sql import NO_LIMIT, Database


def _lineage(db: Database, conversation_id: int) -> Iterator[tuple[int, int]]:
    """The conversation, then each ancestor, with the last of its entries that is seen."""
    found, last = db.conversation(conversation_id), NO_LIMIT
    if found is None:
        raise Refusal(ConversationNotFound(id=conversation_id))
    while found:
        yield found.id, last
        if found.parent is None or found.at is None:
            return
        last = min(last, found.at)
        found = db.conversation(found.parent)
    raise Damage(f"an ancestor of conversation {conversation_id} is missing")


def origin(db: Database, conversation_id: int, entry_id: int, *, before: int = NO_LIMIT) -> tuple[int, int]:
    """The conversation that wrote a visible entry, and its seq, which must be less than ``before``."""
    found = db.entry_origin(entry_id)
    for ancestor, last in _lineage(db, conversation_id):
        if found and found[0] == ancestor and entry_id <= last and found[1] < before:
            return found
    raise Refusal(EntryNotVisible(conversation_id=conversation_id, entry_id=entry_id))


def page(
    db: Database,
    conversation_id: int,
    after: int | None,
    before: int | None,
    limit: int | None,
    reverse: bool,
) -> tuple[Entry, ...]:
    """Visible entries between two ids. An ancestor's all precede its descendant's."""
    # SQLite's own complaint about a fraction would pass for a fault of the file.
    if limit is not None and operator.index(limit) < 0:
        raise ValueError(f"limit must not be negative, not {limit}")
    wanted = NO_LIMIT if limit is None else min(limit, NO_LIMIT)
    lineage = list(_lineage(db, conversation_id))
    found: list[Entry] = []
    for ancestor, last in lineage if reverse else reversed(lineage):
        last = last if before is None else min(last, before - 1)
        found += db.entries(ancestor, max(after or 0, 0), last, wanted - len(found), reverse=reverse)
    return tuple(found)
