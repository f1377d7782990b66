"""End a conflict between the records of two stores, which no edge may join."""

from collections.abc import Collection, Mapping

from memhtml.effect import Raise
from memhtml.record import Record
from memhtml.store._failures import FilterFailure, RecordChanged, SettleFailure
from memhtml.store._reading.crossings import both_hold_mark
from memhtml.store._review.conflicts import Settled
from memhtml.store._store import Store


async def settle_across(
    fx: Raise[SettleFailure | FilterFailure],
    stores: Mapping[str, Store],
    shared: Collection[str],
    records: tuple[Record, Record],
    *,
    keep_both: bool,
    reason: str,
    seen: tuple[str, str] | None,
) -> Settled:
    """Archive the second record, or note in the one that is not ``shared`` that both hold."""
    kept, other = records
    for record, blob_sha in zip(records, seen or (), strict=False):
        if blob_sha != record.blob_sha:
            fx.fail(RecordChanged(path=record.name, blob_sha=record.blob_sha))
    if keep_both:
        noting = other if kept.store in shared else kept
        noted = await fx(stores[str(noting.store)].keep(noting.path, both_hold_mark(kept, other)))
        names = kept.name, other.name
        return Settled(kept=names, archived_path=None, commit_sha=noted.commit_sha, warnings=noted.warnings)
    archiving = stores[str(other.store)].archive(other.path, reason=reason, if_unchanged=other.blob_sha)
    done = await fx(archiving)
    return Settled(
        kept=(kept.name,), archived_path=done.to, commit_sha=done.commit_sha, warnings=done.warnings
    )
