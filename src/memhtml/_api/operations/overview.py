"""The operations by which the pages look through a store. No command has them, so they give no envelope.

None of them counts as a use of a record.
"""

from collections import Counter
from collections.abc import Mapping
from datetime import date, timedelta

from memhtml._api.problems import Fx
from memhtml._core.os.clock import utc_now
from memhtml.record import Record
from memhtml.store import Counts, LoggedChange, NotUndoable, Revision, Store, Surroundings, SyncState


async def counts(fx: Fx, store: Store, most: int) -> Counts:
    return await fx(store.counts(most=most))


async def surroundings(fx: Fx, store: Store, path: str) -> Surroundings:
    return await fx(store.surroundings(path))


async def latest(fx: Fx, store: Store, path: str) -> Record:
    """What the record that was at ``path`` has become."""
    return await fx(store.resolve(path))


async def revisions(fx: Fx, store: Store, path: str) -> tuple[Revision, ...]:
    return await fx(store.revisions(path))


async def change(fx: Fx, store: Store, commit: str) -> LoggedChange:
    """The change that an undo of ``commit`` would take back. It fails as the undo would if there is none."""
    found = await fx(store.logged_change(commit))
    return found or fx.fail(NotUndoable(commit=commit, reason="it is no change to the records of this store"))


async def activity(fx: Fx, store: Store, days: int) -> tuple[Mapping[str, Counter[date]], date]:
    """Each author's commits on each of the last few local days, and the first of those days."""
    first = utc_now().astimezone().date() - timedelta(days=days - 1)
    return await fx(store.activity(first)), first


async def sync_state(fx: Fx, store: Store) -> SyncState:
    return await fx(store.sync_state())
