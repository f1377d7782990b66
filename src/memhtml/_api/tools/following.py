"""Keep a server that was started with ``--workspace auto`` in its project's workspace."""

from contextlib import suppress
from pathlib import Path

import anyio

from memhtml._core.lineage.projects import FOLDER
from memhtml.effect import split
from memhtml.store import Store


class ProjectFollower:
    """The workspace of the current folder's project, which a rename or a sync may change while the server runs."""

    def __init__(self, store: Store, workspace: str | None) -> None:
        self._store, self._workspace = store, workspace
        self._seen: int | None = None
        self._has_added = False
        self._turn = anyio.Lock(fast_acquire=True)

    async def workspace(self, *, adding: bool) -> str | None:
        """The workspace now. It runs git only if the register has changed, or before the first new record.

        If the store cannot be asked, the last answer stands, and the tool reports what is wrong.
        """
        async with self._turn:
            stamp = self._stamp()
            if stamp != self._seen or (adding and not self._has_added):
                found = await self._store.workspace_for(Path(), remember="always" if adding else "if-used")
                if project := split(found).value_or(None):
                    self._workspace, self._seen, self._has_added = project.name, stamp, adding
            return self._workspace

    def _stamp(self) -> int:
        with suppress(OSError):
            return (self._store.root / FOLDER).stat().st_mtime_ns
        return 0
