"""Memories that commits have queued, as the file keeps them."""

from __future__ import annotations

from typing import TYPE_CHECKING, final

import attrs

from memhtml.durable._json import Damage, load
from memhtml.durable._model import DeliveryStatus, Json
from memhtml.durable._sql import Queued

if TYPE_CHECKING:
    from memhtml.record import Draft


@final
@attrs.frozen(kw_only=True)
class Delivery:
    """A memory that the commit ``seq`` queued, and what has become of it.

    Once delivered it has the ``path`` at which it landed, or that of the active record that already said the
    same. ``reason`` says why the store refused it, or why the last attempt left it pending.
    """

    id: str
    seq: int
    draft: Draft
    status: DeliveryStatus
    path: str | None = None
    reason: str | None = None


def draft_json(draft: Draft) -> Json:
    """The fields that were given. Whether they make a record is for the store to say."""
    from memhtml.record import Draft

    if not isinstance(draft, Draft):
        raise TypeError(f"expected a memhtml.record.Draft, got {type(draft).__name__}")
    return attrs.asdict(draft, filter=lambda field, value: value != field.default)


def delivery_of(row: Queued) -> Delivery:
    """Raises `Damage`."""
    from memhtml.record import Draft, Edge

    fields = load(row.draft)
    try:
        draft = Draft(**fields | {"links": [Edge(**link) for link in fields.get("links", ())]})
    except (TypeError, AttributeError):
        raise Damage(f"the queued memory {row.id} is malformed") from None
    return Delivery(id=row.id, seq=row.seq, draft=draft, status=row.status, path=row.path, reason=row.reason)
