"""`KeptMemory`: `memory_of` for a server."""

from pathlib import Path

import anyio

from memhtml._api.memory import Memory, team_of, together
from memhtml.store import Store


class KeptMemory:
    """Notices a join or a leave while a server runs, and otherwise keeps the stores' caches and models open."""

    def __init__(self, store: Store, *, agent: bool) -> None:
        self._store, self._agent = store, agent
        self._joined: tuple[Path, str, str] | None = None
        self._memory: Memory = store
        self._turn = anyio.Lock(fast_acquire=True)  # so that calls go on in the order in which they came

    async def now(self) -> Memory:
        async with self._turn:
            team = await team_of(self._store)
            joined = (team.store.root, team.workspace, team.write) if team and team.store else None
            if joined != self._joined:
                self._joined, self._memory = joined, together(self._store, team, self._agent)
            return self._memory
