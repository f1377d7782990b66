"""The entries that a conversation sees through its forks, and what of a deleted one they keep alive."""

from collections.abc import Iterable, Iterator
from itertools import takewhile

from memhtml._core.os.arguments import flag
from memhtml.durable._backends.sql import Database
from memhtml.durable._failures import ConversationNotFound, EntryNotVisible
from memhtml.durable._model import NO_LIMIT, Entry, as_id, as_limit
from memhtml.durable._values.strict_json import Damage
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
        found = db.conversation(found.parent, deleted_too=True)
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
    # The lineage is read lazily, so the newest entries cost the same however deep the chain of forks is.
    lineage: Iterable[tuple[int, int]] = takewhile(
        lambda segment: segment[1] > after, _lineage(fx, db, as_id(conversation_id))
    )
    found: list[Entry] = []
    for ancestor, last in lineage if reverse else reversed(list(lineage)):
        found += db.entries(ancestor, after, min(last, newest), wanted - len(found), reverse=reverse)
        if len(found) == wanted:
            break
    return tuple(found)


def delete(db: Database, conversation_id: int, marker_id: int, seq: int) -> None:
    """Deletes a conversation, apart from the entries that a live fork sees and its state as of those entries."""
    db.delete_tasks(conversation_id)
    db.mark_deleted(conversation_id, marker_id, seq)
    # An ancestor that was deleted earlier may have been kept only for this conversation.
    id: int | None = conversation_id
    while id and not db.conversation(id) and (found := db.conversation(id, deleted_too=True)):
        if last := _last_seen_by_forks(db, id):
            db.truncate(id, last, seq)
        else:
            db.delete_conversation(id)
        id = found.parent


def _last_seen_by_forks(db: Database, conversation_id: int) -> int:
    """The highest id of this conversation's entries that a live descendant can see, or 0 if there is none."""
    highest, unvisited = 0, [(conversation_id, NO_LIMIT)]
    while unvisited:
        parent, bound = unvisited.pop()
        for fork, deleted in db.forks(parent):
            last = min(bound, fork.at or 0)
            if deleted:
                unvisited.append((fork.id, last))
            else:
                highest = max(highest, last)
    return highest
