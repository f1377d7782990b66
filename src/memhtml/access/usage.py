"""Read the totals."""

from __future__ import annotations

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, final

import attrs
from returns.io import IOFailure, IOResult, IOSuccess

from memhtml._core.os.threads import in_thread
from memhtml.access._counts import Counts, totals
from memhtml.access._database import look
from memhtml.effect import Do
from memhtml.failures import StorageFailure

if TYPE_CHECKING:
    from memhtml.record import Record


@final
@attrs.frozen(kw_only=True)
class Usage:
    """How a record has been used, on this device and on all whose counters were imported.

    ``access_count`` counts reads and ratings, and ``reinforcement_count`` ratings alone. ``outcome_score`` is
    their running average, from -1 to 1. Instants are written as in a record, in UTC.
    """

    access_count: int = 0
    reinforcement_count: int = 0
    outcome_score: float = 0.0
    last_accessed_at: str | None = None
    last_reinforced_at: str | None = None


def _usage(counts: Counts) -> Usage:
    return Usage(
        access_count=counts.accesses,
        reinforcement_count=counts.reinforcements,
        outcome_score=counts.score,
        last_accessed_at=counts.accessed_at or None,
        last_reinforced_at=counts.reinforced_at or None,
    )


async def load_usage(root: Path, record: Record) -> IOResult[Usage, StorageFailure]:
    """The totals of a record; all zero if it was never used. Looking is no use, and writes nothing."""
    with Do[StorageFailure]() as fx:
        rows = await in_thread(look, fx, Path(root).absolute(), [record.content_hash])
        return IOSuccess(_usage(totals(rows or {}).get(record.content_hash, Counts())))
    return IOFailure(fx.failure)


def usage_of(root: Path, records: Iterable[tuple[str, str]]) -> dict[str, Usage] | None:
    """By path, the totals of each ``(path, content_hash)`` that has any. It blocks, and creates nothing.

    ``None`` says that there is no state database, or that it cannot be read.
    """
    hashes = dict(records)
    with Do[StorageFailure]() as fx:
        rows = look(fx, Path(root).absolute(), list(set(hashes.values())))
        if rows is None:
            return None
        found = totals(rows)
        return {path: _usage(found[digest]) for path, digest in hashes.items() if digest in found}
    logging.getLogger("memhtml").info("%s", fx.failure)
    return None
