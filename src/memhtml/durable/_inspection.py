"""Reads a state file without its definitions, and without changing it."""

import os
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TypeVar, final

import attrs
from returns.io import IOFailure, IOResult, IOSuccess

from memhtml._core.os.arguments import flag, instance_of, string
from memhtml._core.os.threads import in_thread
from memhtml.durable._backends.choice import is_url, load_server
from memhtml.durable._backends.revisions import rebuild
from memhtml.durable._backends.sql import Database
from memhtml.durable._backends.sqlite import connect_to_read, retry_while_busy
from memhtml.durable._backends.storage import DEFAULT_SCHEMA, FAULTS, fault
from memhtml.durable._failures import ConversationNotFound, OpenFailure
from memhtml.durable._model import (
    NO_LIMIT,
    Address,
    Conversation,
    ConversationId,
    Entry,
    EntryId,
    ForkPolicy,
    History,
    Incarnation,
    Json,
    as_id,
    as_limit,
)
from memhtml.durable._outbox import Delivery, delivery_of
from memhtml.durable._transcript import page
from memhtml.durable._values.strict_json import load
from memhtml.effect import Do

T = TypeVar("T")

_TIMEOUT = 10


@final
@attrs.frozen(kw_only=True)
class StoredRevision:
    """One change to a value. A base has a ``version`` and the whole value as ``content``; a delta has a patch."""

    number: int
    seq: int
    version: int | None
    content: Json


@final
@attrs.frozen(kw_only=True)
class StoredValue:
    """A value from the commit that created it to the one that retired it. The ``_at`` fields are seqs.

    A retired value has no ``changed_at``, ``version`` or ``value``. Only `Inspector.history` gives ``revisions``.
    """

    incarnation: int
    address: Address
    history: History
    fork: ForkPolicy | None
    created_at: int
    retired_at: int | None
    changed_at: int | None
    version: int | None
    value: Json
    revisions: tuple[StoredRevision, ...] = ()


@final
class Inspector:
    """Reads an existing state file as JSON, with no definitions. It never changes the file or blocks a writer.

    Each call connects, reads one committed state and disconnects, so there is nothing to close. ``path`` may also
    be a ``postgresql://`` URL, with the ``schema`` to read.
    """

    def __init__(self, path: Path | str, *, schema: str = DEFAULT_SCHEMA) -> None:
        self._url, self._schema = str(path) if is_url(path) else None, string("schema", schema)
        self._path = Path(os.path.realpath(os.path.expanduser(path)))

    async def conversations(self) -> IOResult[dict[Conversation, int], OpenFailure]:
        """Each conversation, oldest first, with the number of entries that it wrote itself."""

        def query(db: Database) -> dict[Conversation, int]:
            counts = db.entry_counts()
            return {found: counts.get(found.id, 0) for found in db.conversations()}

        return await self._read(query)

    async def entries(
        self, conversation_id: ConversationId, *, before: EntryId | None = None, limit: int | None = None
    ) -> IOResult[tuple[Entry, ...], OpenFailure | ConversationNotFound]:
        """The last ``limit`` entries that a conversation sees, inherited ones included, oldest first."""
        as_id(conversation_id)
        with Do[OpenFailure | ConversationNotFound]() as fx:
            found = await fx(self._read(lambda db: page(fx, db, conversation_id, None, before, limit, True)))
            return IOSuccess(found[::-1])
        return IOFailure(fx.failure)

    async def states(
        self, kind: str | None = None, *, retired: bool = False
    ) -> IOResult[tuple[StoredValue, ...], OpenFailure]:
        """The current values of one kind or of all, oldest first. ``retired`` adds those that have ended."""
        kind, retired = None if kind is None else string("kind", kind), flag("retired", retired)
        return await self._read(
            lambda db: tuple(
                _value(db, row) for row in db.incarnations(kind) if retired or not row.retired_at
            )
        )

    async def addresses(self, kind: str) -> IOResult[tuple[Address, ...], OpenFailure]:
        """Every address at which a kind has or had a value."""
        string("kind", kind)
        return await self._read(lambda db: tuple(dict.fromkeys(row.address for row in db.incarnations(kind))))

    async def history(
        self, address: Address, *, limit: int | None = None
    ) -> IOResult[tuple[StoredValue, ...], OpenFailure]:
        """Every value that an address has held, oldest first, with the newest ``limit`` revisions among them."""
        address, wanted = instance_of("address", address, Address), as_limit(limit)
        return await self._read(lambda db: _history(db, address, wanted))

    async def deliveries(self) -> IOResult[tuple[Delivery, ...], OpenFailure]:
        """Every memory that was ever queued, oldest first."""
        return await self._read(lambda db: tuple(map(delivery_of, db.outbox(None))))

    async def _read(self, query: Callable[[Database], T]) -> IOResult[T, OpenFailure]:
        def read() -> T:
            with closing(connect_to_read(fx, self._path, _TIMEOUT)) as db, db.reading():
                return query(db)

        with Do[OpenFailure]() as fx:
            if url := self._url:
                return IOSuccess(
                    await in_thread(lambda: load_server(fx).inspect(fx, url, self._schema, query))
                )
            try:
                return IOSuccess(await in_thread(retry_while_busy, fx, read, self._path, _TIMEOUT))
            except FAULTS as error:
                fx.fail(fault(self._path, "durable.read", error))
        return IOFailure(fx.failure)


def _history(db: Database, address: Address, limit: int) -> tuple[StoredValue, ...]:
    values = []
    for found in reversed(db.incarnations(address.kind)):
        if found.address == address:
            revisions = tuple(
                StoredRevision(number=number, seq=seq, version=version, content=load(content))
                for number, seq, version, content in db.revisions(found.id, 0, NO_LIMIT, limit, reverse=True)
            )
            limit -= len(revisions)
            values.append(attrs.evolve(_value(db, found), revisions=revisions[::-1]))
    return tuple(reversed(values))


def _value(db: Database, found: Incarnation) -> StoredValue:
    stored = rebuild(db, found) if found.retired_at is None else None
    return StoredValue(
        incarnation=found.id,
        address=found.address,
        history=found.history,
        fork=found.fork,
        created_at=found.created_at,
        retired_at=found.retired_at,
        changed_at=stored.seq if stored else None,
        version=stored.version if stored else None,
        value=stored.tree if stored else None,
    )
