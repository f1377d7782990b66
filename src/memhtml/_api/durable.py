"""The JSON of what a `memhtml.durable.Inspector` reads."""

from typing import Any, TypeAlias

from memhtml.durable import Conversation, Delivery, Entry, StoredRevision, StoredValue

Row: TypeAlias = dict[str, Any]


def conversation_data(found: Conversation, entries: int) -> Row:
    return {"id": found.id, "parent": found.parent, "at": found.at, "entries": entries}


def entry_data(entry: Entry) -> Row:
    return {
        "id": entry.id,
        "conversation": entry.conversation_id,
        "seq": entry.seq,
        "kind": entry.kind,
        "data": entry.data,
    }


def state_data(found: StoredValue) -> Row:
    return {
        "incarnation": found.incarnation,
        **found.address._asdict(),
        "owner": found.address.owner or None,
        "history": found.history,
        "fork": found.fork,
        "createdAt": found.created_at,
        "retiredAt": found.retired_at,
        "changedAt": found.changed_at,
        "version": found.version,
        "value": found.value,
    }


def history_data(found: StoredValue) -> Row:
    return state_data(found) | {"revisions": list(map(_revision_data, found.revisions))}


def _revision_data(revision: StoredRevision) -> Row:
    content = {"version": revision.version, "base": revision.content}
    if revision.version is None:
        content = {"patch": revision.content}
    return {"number": revision.number, "seq": revision.seq} | content


def delivery_data(delivery: Delivery) -> Row:
    return {
        "id": delivery.id,
        "seq": delivery.seq,
        "title": delivery.draft.title,
        "status": delivery.status,
        "path": delivery.path,
        "reason": delivery.reason,
    }
