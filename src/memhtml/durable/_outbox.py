"""Delivers the memories that commits have queued to a memory store, each exactly once.

The outbox row saves the store's tip before the first attempt. The store commits the memory with its id in a
trailer, unless a commit since that tip already has the trailer. A delivery can therefore be repeated, after a crash
or by another process. Processes that deliver at once take turns for each memory, so that each is offered once.

A memory for one user has their id and its time in its JSON, under ``for``, which goes with its text. That time tells
whether the user has been forgotten since.

The record format is imported inside the functions, since it would add a quarter to the time to import this package.
"""

from __future__ import annotations

from datetime import UTC, datetime
from typing import TYPE_CHECKING, final

import attrs
from returns.result import Failure

from memhtml._core.os.arguments import instance_of, user_id_of
from memhtml._core.os.clock import ordered_now
from memhtml._core.os.points import reach
from memhtml.durable._backends.sql import DISCARDED, Database, Queued
from memhtml.durable._backends.storage import Storage
from memhtml.durable._failures import DeliveryFailure, FileFailure
from memhtml.durable._model import DeliveryStatus, Json
from memhtml.durable._old_paths import OldPaths
from memhtml.durable._values.strict_json import Damage, load
from memhtml.effect import Do, Raise, retry, split
from memhtml.failures import (
    CheckoutLocked,
    DirtyTree,
    GitFailure,
    StorageFailure,
    StoreConfigInvalid,
    UserNotFound,
)

if TYPE_CHECKING:
    from memhtml.record import Draft
    from memhtml.store import Store, Stores


@final
@attrs.frozen(kw_only=True)
class Delivery:
    """A memory that the commit ``seq`` queued, and what has become of it.

    Once delivered it has the ``path`` at which it landed, or that of the active record that already said the
    same. ``reason`` says why the store refused it, or why the last attempt left it pending.

    The database keeps no text of a delivered memory, and so no title. Except in the result of `deliver`,
    its ``draft`` is blank and its ``path`` is ``id:ID``, which a `Store` takes wherever it takes a path. One that
    release 1.0 or 1.1 delivered keeps its path while its record has no id, and has none once that record is purged.

    A memory for one of the users of `Stores` has ``user_id`` and ``queued_at`` for as long as it has its text.
    """

    id: str
    seq: int
    draft: Draft
    status: DeliveryStatus
    path: str | None = None
    reason: str | None = None
    user_id: str | None = None
    queued_at: datetime | None = None

    @property
    def warnings(self) -> tuple[str, ...]:
        """Each place in the draft that seems to hold a credential."""
        from memhtml._core.format.secrets import findings
        from memhtml._core.planning.screening import texts_of

        return findings(texts_of(self.draft))


def draft_json(draft: Draft, user: str | None = None, at: datetime | None = None) -> Json:
    """The JSON of the fields that differ from their defaults. The store validates them at delivery."""
    from memhtml.record import Draft

    if not isinstance(draft, Draft):
        raise TypeError(f"expected a memhtml.record.Draft, got {type(draft).__name__}")
    fields = attrs.asdict(draft, filter=lambda field, value: value != field.default)
    if user is None:
        return fields
    queued_at = ordered_now() if at is None else instance_of("at", at, datetime).astimezone(UTC)
    encoded = (
        user_id_of("user_id", user).encode(errors="surrogatepass").hex()
    )  # JSON cannot hold every string
    return fields | {"for": [encoded, queued_at.isoformat()]}


def draft_problem(draft: Draft) -> str | None:
    """Why every store would refuse this draft, if it would."""
    from memhtml._core.format.html.checks import block_tag_as_text
    from memhtml._core.format.paths import filing_problem
    from memhtml.record import render_record

    rendered = split(render_record(_as_delivered(draft)))
    if isinstance(rendered, Failure):
        return str(rendered.failure())
    return filing_problem(draft) or block_tag_as_text(rendered.unwrap().html)


def _as_delivered(draft: Draft) -> Draft:
    if isinstance(draft.importance, int | float) and 1 < draft.importance < 10:
        # Release 1.0 took a fraction and wrote its whole part, so what it queued must not be refused now.
        return attrs.evolve(draft, importance=int(draft.importance))
    return draft


def delivery_of(row: Queued) -> Delivery:
    """Decodes a row of the outbox. Raises `Damage`."""
    from memhtml.record import Draft, Edge

    fields = load(row.draft)
    user = queued_at = None
    try:
        if recipient := fields.pop("for", None):
            encoded, at = recipient
            user = bytes.fromhex(encoded).decode(errors="surrogatepass")
            queued_at = datetime.fromisoformat(at).astimezone(UTC)
        draft = Draft(**fields | {"links": [Edge(**link) for link in fields.get("links", ())]})
    except (TypeError, AttributeError, ValueError):
        raise Damage(f"the queued memory {row.id} is malformed") from None
    return Delivery(
        id=row.id,
        seq=row.seq,
        draft=draft,
        status=row.status,
        path=row.path,
        reason=row.reason,
        user_id=user,
        queued_at=queued_at,
    )


# These say nothing about the memory, so they leave it pending.
_OF_THE_STORE = (CheckoutLocked, GitFailure, StorageFailure)


async def deliver(
    fx: Raise[DeliveryFailure], storage: Storage, old: OldPaths, store: Store | Stores, *, retry_refused: bool
) -> tuple[Delivery, ...]:
    """Offers each memory that is queued now to the store, oldest first."""
    from memhtml.store import Stores

    def due(db: Database) -> list[tuple[Queued, Delivery]]:
        rows = db.outbox("pending") + (db.outbox("refused") if retry_refused else [])
        return [(row, delivery_of(row)) for row in sorted(rows) if row.reason != DISCARDED]

    outcomes: list[Delivery] = []
    obstacles: dict[str, str] = {}
    for row, queued in await storage.read(fx, due):
        if isinstance(store, Stores) and queued.user_id is not None:
            own = store.of(queued.user_id, unless_forgotten_since=queued.queued_at)
            outcomes.append(await _to_user(fx, storage, own, row, queued, obstacles))
        elif isinstance(store, Stores):
            outcomes.append(attrs.evolve(queued, reason="it is for no user, so deliver it to a Store"))
        elif queued.user_id is not None:
            outcomes.append(attrs.evolve(queued, reason="it is for one user, so deliver it to Stores"))
        else:
            outcomes.append(await _in_turn(fx, storage, store, row, queued))
    if any(outcome.status == "delivered" or outcome.reason == DISCARDED for outcome in outcomes):
        await storage.erase_log(fx)
    if not isinstance(store, Stores):
        await old.erase(fx, store)
    return tuple(outcomes)


async def _to_user(
    fx: Raise[DeliveryFailure],
    storage: Storage,
    store: Store,
    row: Queued,
    queued: Delivery,
    obstacles: dict[str, str],
) -> Delivery:
    """Offers a memory to its user's store. A failure there is noted in ``obstacles``, and holds up only that user."""
    user = queued.user_id or ""
    if user not in obstacles:
        with Do[DeliveryFailure]() as offering:
            if isinstance(tip := split(await store.tip()), Failure) and isinstance(
                tip.failure(), UserNotFound
            ):
                offering.fail(tip.failure())
            return await _in_turn(offering, storage, store, row, queued)
        if isinstance(offering.failure, UserNotFound):
            return delivery_of(await storage.write(fx, lambda db: _erase(db, row)))
        obstacles[user] = str(offering.failure)
    # If it was the database that failed, this fails too.
    row = await storage.write(fx, lambda db: _held_up(db, row.number, obstacles[user]))
    return attrs.evolve(queued, status=row.status, path=row.path, reason=row.reason)


def _held_up(db: Database, number: int, reason: str) -> Queued:
    row = db.queued(number)
    return db.settle(number, "pending", None, reason) if row.status == "pending" else row


def _erase(db: Database, row: Queued) -> Queued:
    db.settle(row.number, "refused", None, DISCARDED)
    db.discard(row.id)
    return db.queued(row.number)


async def discard_all(fx: Raise[FileFailure], storage: Storage, user: str) -> int:
    """Erases each memory for this user that has not been delivered, and gives their number."""

    def erase(db: Database) -> int:
        rows = [
            row for row in db.outbox("pending") + db.outbox("refused") if delivery_of(row).user_id == user
        ]
        return len([_erase(db, row) for row in rows])

    async with storage.delivering(fx):
        erased = await storage.write(fx, erase)
    await storage.erase_log(fx)
    return erased


async def _in_turn(
    fx: Raise[DeliveryFailure], storage: Storage, store: Store, listed: Queued, queued: Delivery
) -> Delivery:
    """Offers one memory, unless another process has dealt with it since it was listed."""
    row = await storage.read(fx, lambda db: db.queued(listed.number))
    if not (since := row.since):
        # The first tip that is saved stays, so it precedes every attempt, including another process's.
        tip = await fx(retry(store.tip, on=_OF_THE_STORE))
        since = await storage.write(fx, lambda db: db.claim(listed.number, tip))
    if row.status == listed.status:
        async with storage.delivering(fx):
            row = await storage.read(fx, lambda db: db.queued(listed.number))
            if row.status == listed.status and row.reason != DISCARDED:
                row = await _offer(fx, storage, store, row, queued, since)
    path = row.path
    if path and path.startswith("id:"):  # another process delivered it
        path = split(await store.resolve(path)).map(lambda record: record.path).value_or(path)
    return attrs.evolve(queued, status=row.status, path=path, reason=row.reason)


async def _offer(
    fx: Raise[DeliveryFailure], storage: Storage, store: Store, row: Queued, queued: Delivery, since: str
) -> Queued:
    async def settle(status: DeliveryStatus, path: str | None, reason: str | None) -> Queued:
        return await storage.write(fx, lambda db: db.settle(row.number, status, path, reason))

    draft = _as_delivered(queued.draft)
    await reach(fx, "before", "delivery")
    result = split(
        await retry(lambda: store.deliver(draft, delivery_id=row.id, since=since), on=_OF_THE_STORE)
    )
    if not isinstance(result, Failure):
        await reach(fx, "after", "delivery")
        # A path is made of the title, and a purge of the record does not reach this database.
        landed = result.unwrap()
        row = await settle("delivered", f"id:{landed.id}" if landed.id else landed.path, None)
        return row._replace(path=landed.path)
    failure = result.failure()
    if isinstance(failure, (*_OF_THE_STORE, StoreConfigInvalid)):
        fx.fail(failure)
    # An uncommitted file at the record's path is a temporary obstacle, so the record stays pending.
    status: DeliveryStatus = "pending" if isinstance(failure, DirtyTree) else "refused"
    return await settle(status, None, str(failure))
