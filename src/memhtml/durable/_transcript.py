"""Finds the entries that a conversation sees: its own, and those that it inherited through forks."""

from collections.abc import Iterator

from memhtml._core.os.arguments import flag
from memhtml.durable._failures import ConversationNotFound, EntryNotVisible
from memhtml.durable._json import Damage
from memhtml.durable._model import NO_LIMIT, Entry, as_id, as_limit
from memhtml.durable._sql import Database
from memhtml.effect import Raise


def _lineage(
    fx: Raise[ConversationNotFound], db: Database, conversation_id: int
) -> Iterator[tuple[int, int]]:
    """Yields the id of the conversation and of each ancestor, with the highest id of its entries that is visible."""
    found, last = db.conversation(conversation_id), NO_LIMIT
    if found is None:
        fx.fail(ConversationNotFound(id=conversation_id))
    while found:
        yield found.id, last
        if found.parent is None or found.at is None:
            return
        last = min(last, found.at)
        found = db.conversation(found.parent)
    raise Damage(f"an ancestor of conversation {conversation_id} is missing")


def origin(
    fx: Raise[ConversationNotFound | EntryNotVisible],
    db: Database,
    conversation_id: int,
    entry_id: int,
    *,
    before: int = NO_LIMIT,
) -> tuple[int, int]:
    """The conversation that wrote a visible entry, and the seq of its commit, which must be below ``before``."""
    found = db.entry_origin(entry_id)
    for ancestor, last in _lineage(fx, db, as_id(conversation_id)):
        if found and found[0] == ancestor and entry_id <= last and found[1] < before:
            return found
    fx.fail(EntryNotVisible(conversation_id=conversation_id, entry_id=entry_id))


def page(
    fx: Raise[ConversationNotFound],
    db: Database,
    conversation_id: int,
    after: int | None,
    before: int | None,
    limit: int | None,
    reverse: bool,
) -> tuple[Entry, ...]:
    """The visible entries between two ids. Inherited entries always have lower ids than a fork's own."""
    wanted, reverse = as_limit(limit), flag("reverse", reverse)
    after = 0 if after is None else max(as_id(after), 0)
    newest = NO_LIMIT if before is None else as_id(before) - 1
    lineage = list(_lineage(fx, db, as_id(conversation_id)))
    found: list[Entry] = []
    for ancestor, last in lineage if reverse else reversed(lineage):
        found += db.entries(ancestor, after, min(last, newest), wanted - len(found), reverse=reverse)
    return tuple(found)
