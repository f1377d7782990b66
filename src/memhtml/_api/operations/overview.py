"""The operations by which the pages look through a store. No command has them, so they give no envelope.

None of them counts as a use of a record.
"""

from collections import Counter
from collections.abc import Mapping
from datetime import date, timedelta
from typing import Literal

from memhtml._api.problems import Fx
from memhtml._core.head.conditions import fold
from memhtml._core.os.clock import utc_now
from memhtml._core.os.threads import in_thread
from memhtml._notes.model import Source
from memhtml._notes.stamps import stamp_of
from memhtml._notes.targets import Targets
from memhtml.record import Record, href_to_path
from memhtml.store import (
    Counts,
    LoggedChange,
    NotUndoable,
    RecordCheck,
    Revision,
    Store,
    Surroundings,
    SyncState,
)


async def counts(fx: Fx, store: Store, most: int) -> Counts:
    return await fx(store.counts(most=most))


async def surroundings(fx: Fx, store: Store, path: str, since: str | None = None) -> Surroundings:
    return await fx(store.surroundings(path, since=since))


async def state_of(fx: Fx, store: Store, record: Record) -> RecordCheck | None:
    return (await fx(store.states([record]))).get(record.path)


async def names_like(
    fx: Fx, store: Store, given: Mapping[str, str], *kinds: Literal["workspace", "tag", "entity", "author"]
) -> list[tuple[str, str]]:
    """Pairs of kind and name: what may have been meant by those of the ``given`` filters that name nothing."""
    found: list[tuple[str, str]] = []
    for kind in kinds:
        names = await fx(store.names_like(kind, given[kind])) if kind in given else ()
        if names and fold(names[0]) != fold(given[kind]):
            found += [(kind, name) for name in names]
    return found


async def linked_record(fx: Fx, store: Store, path: str, name: str) -> Record | None:
    """The record that a link in the text of the one at ``path`` means by a note's name, if an edge joins them."""
    record, head = (await surroundings(fx, store, path)).record, await fx(store.head())

    def note_path(note: Record) -> str:
        stamp = stamp_of(note)
        return "/" + (stamp.path if stamp and stamp.path else note.path.removesuffix(".html"))

    def find() -> Record | None:
        targets: Targets[Record] = Targets()
        paths = [*(href_to_path(edge.href) for edge in record.links), *head.inbound(f"/{record.path}")]
        for note in sorted(filter(None, [*map(head.get, paths), record]), key=lambda note: note.archived):
            targets.add(note_path(note), [note.title, *note.aliases], note)
        return targets.find(Source(note_path(record), "/"), name)

    return await in_thread(find)


async def latest(fx: Fx, store: Store, path: str) -> Record:
    """What the record that was at ``path`` has become."""
    return await fx(store.resolve(path))


async def revisions(fx: Fx, store: Store, path: str) -> tuple[Revision, ...]:
    return await fx(store.revisions(path))


async def change(fx: Fx, store: Store, commit: str, *, whole: bool = False) -> LoggedChange:
    """The change that an undo of ``commit`` would take back. It fails as the undo would if there is none."""
    found = await fx(store.logged_change(commit, whole=whole))
    return found or fx.fail(NotUndoable(commit=commit, reason="it is no change to the records of this store"))


async def activity(fx: Fx, store: Store, days: int) -> tuple[Mapping[str, Counter[date]], date]:
    """Each author's commits on each of the last few local days, and the first of those days."""
    first = utc_now().astimezone().date() - timedelta(days=days - 1)
    return await fx(store.activity(first)), first


async def sync_state(fx: Fx, store: Store) -> SyncState:
    return await fx(store.sync_state())
