"""Read a state file without its definitions, and without changing it. Answers are the command line's data."""

import os
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from returns.io import IOFailure, IOResult, IOSuccess

from memhtml._core.os.threads import in_thread
from memhtml.durable._failures import Refusal
from memhtml.durable._json import load
from memhtml.durable._model import Address, Incarnation
from memhtml.durable._opening import FAULTS, connect_to_read, fault, patiently
from memhtml.durable._outbox import delivery_of
from memhtml.durable._sql import NO_LIMIT, Database
from memhtml.durable._transcript import page
from memhtml.durable._values import rebuild
from memhtml.failures import TaggedFailure

T = TypeVar("T")
Row: TypeAlias = dict[str, Any]

_TIMEOUT = 10


async def inspect(file: str, query: Callable[[Database], T]) -> IOResult[T, TaggedFailure]:
    """Run ``query`` on one committed state of a file, which must exist."""
    path = Path(os.path.realpath(os.path.expanduser(file)))

    def read() -> T:
        with closing(connect_to_read(path, _TIMEOUT)) as db, db.reading():
            return query(db)

    try:
        return IOSuccess(await in_thread(patiently, read, path, _TIMEOUT))
    except Refusal as refusal:
        return IOFailure(refusal.failure)
    except FAULTS as error:
        return IOFailure(fault(path, "durable.read", error))


def conversations(db: Database) -> list[Row]:
    """Each conversation, with the number of entries that it wrote itself."""
    counts = db.entry_counts()
    return [
        {"id": found.id, "parent": found.parent, "at": found.at, "entries": counts.get(found.id, 0)}
        for found in db.conversations()
    ]


def entries(db: Database, conversation: int, before: int | None, limit: int) -> list[Row]:
    """The last entries that a conversation sees, oldest first."""
    return [
        {"id": it.id, "conversation": it.conversation_id, "seq": it.seq, "kind": it.kind, "data": it.data}
        for it in reversed(page(db, conversation, None, before, limit, True))
    ]


def states(db: Database, kind: str | None, *, retired: bool) -> list[Row]:
    """Each current incarnation with its value, and with ``retired`` the others too."""
    return [_state(db, found) for found in db.incarnations(kind) if retired or found.retired_at is None]


def addresses(db: Database, kind: str) -> list[Address]:
    """Everywhere that a kind has had a value."""
    return list(dict.fromkeys(found.address for found in db.incarnations(kind)))


def history(db: Database, address: Address, limit: int) -> list[Row]:
    """Each incarnation of an address, oldest first. Between them they list the newest ``limit`` revisions."""
    lives: list[Row] = []
    for found in reversed(db.incarnations(address.kind)):
        if found.address == address:
            kept = db.revisions(found.id, 0, NO_LIMIT, min(limit, NO_LIMIT), reverse=True)
            limit -= len(kept)
            revisions = [
                {"number": number, "seq": seq}
                | ({"version": version, "base": load(content)} if version else {"patch": load(content)})
                for number, seq, version, content in reversed(kept)
            ]
            lives.append(_state(db, found) | {"revisions": revisions})
    return lives[::-1]


def _state(db: Database, found: Incarnation) -> Row:
    stored = rebuild(db, found) if found.retired_at is None else None
    return {
        "incarnation": found.id,
        **found.address._asdict(),
        "owner": found.address.owner or None,
        "history": found.history,
        "fork": found.fork,
        "createdAt": found.created_at,
        "retiredAt": found.retired_at,
        "changedAt": stored and stored.seq,
        "version": stored and stored.version,
        "value": stored and stored.tree,
    }


def deliveries(db: Database) -> list[Row]:
    """Every memory that was ever queued."""
    return [
        {"id": it.id, "seq": it.seq, "title": it.draft.title}
        | {"status": it.status, "path": it.path, "reason": it.reason}
        for it in map(delivery_of, db.outbox(None))
    ]
