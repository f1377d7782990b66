"""Read the totals of records, and keep the counts in step when records change or are purged."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import final

from memhtml._core.counters.ledger import FILE, Counts, Database, read_rows, totals, with_database
from memhtml._core.os.threads import in_thread
from memhtml._values import frozen
from memhtml.effect import Do, Raise
from memhtml.effect.events import logger
from memhtml.failures import GitFailure, StorageFailure


@final
@frozen(kw_only=True)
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


def as_usage(counts: Counts) -> Usage:
    return Usage(
        access_count=counts.accesses,
        reinforcement_count=counts.reinforcements,
        outcome_score=counts.score,
        last_accessed_at=counts.accessed_at or None,
        last_reinforced_at=counts.reinforced_at or None,
    )


def usage_of(root: Path, records: Iterable[tuple[str, str]]) -> dict[str, Usage] | None:
    """The totals, by path, of each ``(path, content_hash)`` that has been used. It blocks, and creates nothing.

    Returns ``None`` if there is no state database, or if it cannot be read.
    """
    hashes = dict(records)
    with Do[StorageFailure]() as fx:
        rows = read_rows(fx, Path(root).absolute(), list(set(hashes.values())))
        if rows is None:
            return None
        found = totals(rows)
        return {path: as_usage(found[digest]) for path, digest in hashes.items() if digest in found}
    logger().info("%s", fx.failure)
    return None


async def carry_counts(root: Path, new_hashes: Mapping[str, str]) -> None:
    """Give each new content hash the counts of the old one that maps to it. A failure is only logged.

    The rows are copied and merged, so doing it twice, or on two devices, counts nothing twice.
    """

    def copy(db: Database) -> None:
        rows = db.rows(list(new_hashes))
        db.absorb({key._replace(record=new_hashes[key.record]): row for key, row in rows.items()})

    with Do[GitFailure | StorageFailure]() as fx:
        if await in_thread((root / FILE).exists):
            await with_database(fx, root, copy)
        return
    logger().warning("the counts did not follow a record: %s", fx.failure)


async def forget_counts(
    fx: Raise[GitFailure | StorageFailure], root: Path, hashes: Iterable[str], paths: Iterable[str]
) -> None:
    """Delete the counts of purged records, which the next export would otherwise commit again."""
    if await in_thread((root / FILE).exists):
        await with_database(fx, root, lambda db: db.forget(hashes, paths))
