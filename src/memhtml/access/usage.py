"""Count reads and ratings of records, and read their totals."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Final, Literal, TypeAlias, final

import attrs
from returns.io import IOFailure, IOResult, IOSuccess

from memhtml._core.os.clock import instant
from memhtml._core.os.threads import in_thread
from memhtml.access._ledger import Counts, Database, Key, clamp, look, totals, with_database
from memhtml.effect import Do
from memhtml.failures import GitFailure, PathNotFound, StorageFailure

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


Signal: TypeAlias = Literal["positive", "negative", "neutral"]
"""Whether a record helped, misled, or was only used. ``neutral`` counts as a read."""
ReinforceFailure: TypeAlias = PathNotFound | GitFailure | StorageFailure
"""How `reinforce` can fail. Nothing was counted."""

COOLDOWN: Final = timedelta(seconds=900)
"""A device counts one read and one rating of a record in this time, so that a loop cannot inflate it."""

_VALUES: Final[dict[Signal, float]] = {"positive": 1.0, "negative": -1.0, "neutral": 0.0}


@final
@attrs.frozen(kw_only=True)
class Reinforced:
    """The paths for which the signal counted, and those that were still in their cooldown."""

    bumped: tuple[str, ...]
    cooled_down: tuple[str, ...]
    signal: Signal


async def record_read(
    root: Path, record: Record, *, at: datetime | None = None
) -> IOResult[bool, GitFailure | StorageFailure]:
    """Count one read of a record, now or ``at`` that time. False if it fell in the `COOLDOWN` of the last."""
    with Do[GitFailure | StorageFailure]() as fx:
        hashes = [record.content_hash]
        return IOSuccess(
            bool(await with_database(fx, Path(root).absolute(), lambda db: _bump(db, hashes, 0, at)))
        )
    return IOFailure(fx.failure)


async def reinforce(
    root: Path,
    paths: str | Iterable[str],
    signal: Signal,
    *,
    ref: str | None = None,
    at: datetime | None = None,
) -> IOResult[Reinforced, ReinforceFailure]:
    """Rate records of the branch's last commit: all of them, or none if one is missing.

    Ratings have a `COOLDOWN` of their own, so one that follows a read counts. An unknown ``signal`` raises
    ``ValueError``.
    """
    from memhtml._core.head.cache import consult, load_head
    from memhtml.record import normalize_path

    if signal not in _VALUES:
        raise ValueError(f"the signal {signal!r} is not one of {', '.join(_VALUES)}")
    with Do[ReinforceFailure]() as fx:
        root = Path(root).absolute()
        named = dict.fromkeys(map(normalize_path, [paths] if isinstance(paths, str) else paths))
        head = await fx(load_head(root, ref or "HEAD"))
        found = await consult(fx, root, head, lambda view: {path: view.get(path) for path in named})
        hashes = {
            path: (record or fx.fail(PathNotFound(path=path))).content_hash for path, record in found.items()
        }
        distinct = list(set(hashes.values()))
        counted = await with_database(fx, root, lambda db: _bump(db, distinct, _VALUES[signal], at))
        bumped = tuple(path for path in named if hashes[path] in counted)
        cooled = tuple(path for path in named if hashes[path] not in counted)
        return IOSuccess(Reinforced(bumped=bumped, cooled_down=cooled, signal=signal))
    return IOFailure(fx.failure)


def _bump(db: Database, hashes: Sequence[str], value: float, at: datetime | None) -> set[str]:
    """The hashes for which the signal counted."""
    now, counted = instant(at or datetime.now(UTC)), set()
    with db.writing():
        device, rows = db.device(), db.rows(hashes)
        for key in (Key(device, digest) for digest in hashes):
            row = rows.get(key, Counts())
            if _cooling(row.reinforced_at if value else db.read_at(key), now):
                continue
            # Never earlier than before, or a row would not win the merge with its own older self.
            last = max(now, row.accessed_at)
            row = row._replace(accesses=row.accesses + 1, accessed_at=last, updated_at=last)
            if value:
                score = clamp(0.7 * row.score + 0.3 * value) if key in rows else value
                row = row._replace(reinforcements=row.reinforcements + 1, score=score, reinforced_at=now)
            db.store([(key, row)])
            if not value:
                db.set_read_at(key, now)
            counted.add(key.record)
    return counted


def _cooling(last: str, now: str) -> bool:
    # In both directions, so that a clock that once ran ahead cannot silence a record.
    return bool(last) and abs(datetime.fromisoformat(now) - datetime.fromisoformat(last)) < COOLDOWN
