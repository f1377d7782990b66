"""Takes the paths that releases 1.0 and 1.1 kept out of the outbox, since a path is made of its record's title.

Their records have no id until they change, so a path has to stay for as long as it is all that names its record.
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from memhtml.durable._backends.storage import Storage
from memhtml.durable._failures import DeliveryFailure
from memhtml.effect import Raise, split

if TYPE_CHECKING:
    from memhtml._core.git.process import GitFx
    from memhtml.head import HeadView
    from memhtml.store import Store


class OldPaths:
    """Looks at the old rows of one open database on its first delivery to a store, and again after a purge there."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._are_left = True
        self._looked_at: dict[Path, str] = {}

    async def erase(self, fx: Raise[DeliveryFailure], store: Store) -> None:
        """Puts ``id:ID`` in place of each path whose record has an id now, and nothing if the record is gone.

        If the store cannot be read, the next call tries again.
        """
        if not self._are_left or await self._is_unpurged(store):
            return
        rows = await self._storage.read(fx, lambda db: db.delivered_paths())
        self._are_left = bool(rows)
        if not rows or (view := split(await store.head()).value_or(None)) is None or not view.sha:
            return
        from memhtml._core.git.process import off_loop

        names = split(await off_loop("log", _new_names, store.root, view, rows)).value_or(None)
        if names:
            await self._storage.write(fx, lambda db: db.rename_delivered(names))
            await self._storage.erase_log(fx)
        if names is not None:
            self._looked_at[store.root] = view.sha

    async def _is_unpurged(self, store: Store) -> bool:
        """Whether the store still has the commit that was last looked at. A purge of an older record erases that."""
        if not (sha := self._looked_at.get(store.root)):
            return False
        from memhtml._core.git.objects import resolve_commit
        from memhtml._core.git.process import off_loop

        return bool(split(await off_loop("rev-parse", resolve_commit, store.root, sha)).value_or(None))


def _new_names(
    fx: GitFx, root: Path, view: HeadView, rows: Sequence[tuple[str, str]]
) -> dict[str, str | None]:
    """What is to replace each path, by the id of its delivery. Rows that went to another store are left out."""
    from memhtml._core.git.history.log import commits_with
    from memhtml._core.lineage.ids import target_of
    from memhtml._core.lineage.tracer import Tracer

    changed = [(id, path) for id, path in rows if not (record := view.get(path)) or record.id]
    if not (changed and view.sha):
        return {}
    # A purge keeps these trailers.
    received = {commit.trailer("Delivery") for commit in commits_with(fx, root, [view.sha], "Delivery")}
    tracer = Tracer(fx, root, view)
    records = ((id, tracer.whereabouts(path)) for id, path in changed if id in received)
    return {id: target_of(record.path, record.id) if record else None for id, record in records}
