"""Count reads and ratings of records, and read their totals."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import Final, Literal, TypeAlias, final

import attrs
from returns.io import IOFailure, IOResult, IOSuccess

from memhtml._core.counters.ledger import Counts, Database, Key, clamp, read_rows, totals, with_database
from memhtml._core.counters.usage import Usage, as_usage
from memhtml._core.format.model import Record
from memhtml._core.format.paths import normalize_path
from memhtml._core.head.cache import consult, load_head
from memhtml._core.head.view import HeadView
from memhtml._core.lineage.ids import path_of
from memhtml._core.os.arguments import instance_of, one_of, string, strings, wrong_argument
from memhtml._core.os.clock import instant
from memhtml._core.os.threads import in_thread
from memhtml.effect import Do
from memhtml.effect.causes import fails_by_cause
from memhtml.failures import GitFailure, PathNotFound, StorageFailure


def _hash_of(record: Record) -> str:
    if not hasattr(record, "content_hash"):
        raise wrong_argument("record", "a Record", record)
    return record.content_hash


def _time(at: datetime | None) -> datetime | None:
    return instance_of("at", at, datetime) if at else None


async def load_usage(root: Path, record: Record) -> IOResult[Usage, StorageFailure]:
    """The totals of a record, which are zero if it was never used. This is not counted as a read."""
    digest = _hash_of(record)
    with Do[StorageFailure]() as fx:
        rows = await in_thread(read_rows, fx, Path(root).absolute(), [digest])
        return IOSuccess(as_usage(totals(rows or {}).get(digest, Counts())))
    return IOFailure(fx.failure)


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
    root, hashes, at = Path(root).absolute(), [_hash_of(record)], _time(at)
    with Do[GitFailure | StorageFailure]() as fx:
        return IOSuccess(bool(await with_database(fx, root, lambda db: _bump(db, hashes, 0, at))))
    return IOFailure(fx.failure)


@fails_by_cause
async def reinforce(
    root: Path,
    paths: str | Iterable[str],
    signal: Signal,
    *,
    ref: str | None = None,
    at: datetime | None = None,
) -> IOResult[Reinforced, ReinforceFailure]:
    """Rate records of the branch's last commit: all of them, or none if one is missing.

    Ratings have a `COOLDOWN` of their own, so one that follows a read counts. ``signal`` may be in any letter
    case, and an unknown one raises ``ValueError``.
    """
    if not isinstance(signal, str) or signal.lower() not in _VALUES:
        raise ValueError(f"the signal {signal!r} is not one of {', '.join(_VALUES)}")
    signal, at = one_of("signal", signal, _VALUES), _time(at)
    with Do[ReinforceFailure]() as fx:
        root = Path(root).absolute()
        named = dict.fromkeys(map(normalize_path, strings("paths", paths)))
        head = await fx(load_head(root, string("ref", ref or "HEAD")))

        def look_up(view: HeadView) -> dict[str, Record | None]:
            return {path: view.get(path) for path in (path_of(fx, view, target) for target in named)}

        found = await consult(fx, root, head, look_up)
        hashes = {
            path: (record or fx.fail(PathNotFound(path=path))).content_hash for path, record in found.items()
        }
        distinct = list(set(hashes.values()))
        counted = await with_database(fx, root, lambda db: _bump(db, distinct, _VALUES[signal], at))
        bumped = tuple(path for path in hashes if hashes[path] in counted)
        cooled = tuple(path for path in hashes if hashes[path] not in counted)
        return IOSuccess(Reinforced(bumped=bumped, cooled_down=cooled, signal=signal))
    return IOFailure(fx.failure)


def _bump(db: Database, hashes: Sequence[str], value: float, at: datetime | None) -> set[str]:
    """Count a read (``value`` 0) or a rating of each record. Returns the hashes that were not in cooldown."""
    now, counted = instant(at), set()
    with db.writing():
        device, rows = db.device(), db.rows(hashes)
        for key in (Key(device, digest) for digest in hashes):
            row = rows.get(key, Counts())
            if _cooling(row.reinforced_at if value else db.read_at(key), now):
                continue
            # The time must not go back, or a merge would prefer the older version of this row.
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
    # The difference is absolute, so that a clock that once ran ahead cannot stop a record being counted.
    return bool(last) and abs(datetime.fromisoformat(now) - datetime.fromisoformat(last)) < COOLDOWN
