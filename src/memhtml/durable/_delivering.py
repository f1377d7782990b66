"""Carry queued memories to a store, each exactly once.

The store lands a memory with its id in a commit trailer, having looked for that id since a tip that the outbox
row holds. So a delivery may be repeated, after a kill or by a rival, and nothing here needs a lock.
"""

import attrs
from returns.result import Failure

from memhtml._core.engine.config import StoreConfigInvalid
from memhtml.durable._failures import Refusal
from memhtml.durable._file import StateFile
from memhtml.durable._model import DeliveryStatus
from memhtml.durable._outbox import Delivery, delivery_of
from memhtml.durable._sql import Database, Queued
from memhtml.effect import retry, split
from memhtml.failures import CheckoutLocked, DirtyTree, GitFailure, StorageFailure
from memhtml.store import Store
from memhtml.store import delivery as _delivery

_PASSING = (CheckoutLocked, GitFailure, StorageFailure)


async def deliver(file: StateFile, store: Store, *, retry_refused: bool) -> tuple[Delivery, ...]:
    """Offer what is queued now, oldest first. Raises `Refusal`."""

    def due(db: Database) -> list[tuple[Queued, Delivery]]:
        rows = db.outbox("pending") + (db.outbox("refused") if retry_refused else [])
        return [(row, delivery_of(row)) for row in sorted(rows)]

    return tuple([await _offer(file, store, row, queued) for row, queued in await file.read(due)])


async def _offer(file: StateFile, store: Store, row: Queued, queued: Delivery) -> Delivery:
    since = row.since or await _claim(file, store, row)
    result = split(
        await retry(
            lambda: _delivery.deliver(store, queued.draft, delivery_id=row.id, since=since), on=_PASSING
        )
    )
    if not isinstance(result, Failure):
        return await _settle(file, row, queued, "delivered", result.unwrap().path, None)
    failure = result.failure()
    if isinstance(failure, _PASSING):
        raise Refusal(failure)
    if isinstance(failure, StoreConfigInvalid):
        advice = " ".join(failure.suggestions)
        raise Refusal(StorageFailure(operation="durable.deliver", reason=str(failure), advice=advice))
    # Someone's uncommitted file is in this record's way. That will pass, and says nothing against the record.
    status: DeliveryStatus = "pending" if isinstance(failure, DirtyTree) else "refused"
    return await _settle(file, row, queued, status, None, str(failure))


async def _claim(file: StateFile, store: Store, row: Queued) -> str:
    """A commit of the store that precedes every attempt at this row, a rival's included."""
    result = split(await retry(store.tip, on=_PASSING))
    if isinstance(result, Failure):
        raise Refusal(result.failure())
    return await file.write(lambda db: db.claim(row.number, result.unwrap()))


async def _settle(
    file: StateFile,
    row: Queued,
    queued: Delivery,
    status: DeliveryStatus,
    path: str | None,
    reason: str | None,
) -> Delivery:
    settled = await file.write(lambda db: db.settle(row.number, status, path, reason))
    return attrs.evolve(queued, status=settled.status, path=settled.path, reason=settled.reason)
