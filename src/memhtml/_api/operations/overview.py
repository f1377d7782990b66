"""The operations by which the pages look through a store, or two. No command has them, so they give no envelope.

None of them counts as a use of a record.
"""

from collections import Counter
from collections.abc import Mapping
from datetime import date, timedelta
from typing import Literal

import attrs

from memhtml._api.memory import Memory, StoreName, chosen, home_of, stores_of
from memhtml._api.operations.review import home_of_commit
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


async def counts(fx: Fx, memory: Memory, most: int) -> Counts:
    """For two stores, the sums. The team's has only its one workspace."""
    if isinstance(memory, Store):
        return await fx(memory.counts(limit=most))
    each = [
        await fx(
            (store.confined_to(memory.shared[name]) if name in memory.shared else store).counts(limit=most)
        )
        for name, store in memory.stores.items()
    ]

    def summed(kind: str, limit: int | None = None) -> dict[str, int]:
        return dict(sum((Counter(getattr(own, kind)) for own in each), Counter[str]()).most_common(limit))

    return Counts(
        types=summed("types"),
        workspaces=summed("workspaces", most),
        tags=summed("tags", most),
        tasks=summed("tasks"),
        active=sum(own.active for own in each),
        archived=sum(own.archived for own in each),
    )


async def surroundings(fx: Fx, memory: Memory, path: str, since: str | None = None) -> Surroundings:
    return await fx(memory.surroundings(path, since=since))


async def state_of(fx: Fx, memory: Memory, record: Record) -> RecordCheck | None:
    return (await fx(stores_of(memory)[record.store].states([record]))).get(record.path)


async def names_like(
    fx: Fx, memory: Memory, given: Mapping[str, str], *kinds: Literal["workspace", "tag", "entity", "author"]
) -> list[tuple[str, str]]:
    """Pairs of kind and name: what may have been meant by those of the ``given`` filters that name nothing."""
    found: list[tuple[str, str]] = []
    for kind in kinds:
        each = [
            await fx(store.names_like(kind, given[kind]))
            for store in stores_of(memory).values()
            if kind in given
        ]
        if not any(names and fold(names[0]) == fold(given[kind]) for names in each):
            found += dict.fromkeys((kind, name) for names in each for name in names)
    return found


async def linked_record(fx: Fx, memory: Memory, path: str, name: str) -> Record | None:
    """The record that a link in the text of the one at ``path`` means by a note's name, if an edge joins them."""
    record = (await surroundings(fx, memory, path)).record
    head = await fx(stores_of(memory)[record.store].head())

    def note_path(note: Record) -> str:
        stamp = stamp_of(note)
        return "/" + (stamp.path if stamp and stamp.path else note.path.removesuffix(".html"))

    def find() -> Record | None:
        targets: Targets[Record] = Targets()
        paths = [*(href_to_path(edge.href) for edge in record.links), *head.inbound(f"/{record.path}")]
        for note in sorted(filter(None, [*map(head.get, paths), record]), key=lambda note: note.archived):
            targets.add(note_path(note), [note.title, *note.aliases], note)
        return targets.find(Source(note_path(record), "/"), name)

    linked = await in_thread(find)
    return linked and attrs.evolve(linked, store=record.store)


async def latest(fx: Fx, memory: Memory, path: str) -> Record:
    """What the record that was at ``path`` has become."""
    name, store, path = await home_of(fx, memory, path)
    return attrs.evolve(await fx(store.resolve(path)), store=name)


async def revisions(fx: Fx, memory: Memory, path: str) -> tuple[str | None, tuple[Revision, ...]]:
    """The name of the record's store, and its revisions."""
    name, store, path = await home_of(fx, memory, path)
    return name, await fx(store.revisions(path))


async def change(fx: Fx, memory: Memory, commit: str, *, whole: bool = False) -> LoggedChange:
    """The change that an undo of ``commit`` would take back. It fails as the undo would if there is none."""
    name, store, commit = await home_of_commit(fx, memory, commit)
    if not (found := await fx(store.logged_change(commit, whole=whole))):
        fx.fail(NotUndoable(commit=commit, reason="it is no change to the records of this store"))
    return attrs.evolve(found, store=name)


async def activity(fx: Fx, memory: Memory, days: int) -> tuple[Mapping[str, Counter[date]], date]:
    """Each author's commits on each of the last few local days, and the first of those days."""
    first = utc_now().astimezone().date() - timedelta(days=days - 1)
    commits: dict[str, Counter[date]] = {}
    for store in stores_of(memory).values():
        for author, by_day in (await fx(store.activity(first))).items():
            commits.setdefault(author, Counter()).update(by_day)
    return commits, first


async def sync_state(fx: Fx, memory: Memory, only: StoreName | None) -> SyncState:
    return await fx(chosen(fx, memory, only)[1].sync_state())
