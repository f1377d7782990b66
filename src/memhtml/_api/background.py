"""Keep a store, and the team's beside it, in step with their remotes while a server runs."""

import math

import anyio
from returns.result import Failure

from memhtml._api.memory import team_of
from memhtml._api.syncing import detached_sync, has_remote
from memhtml._core.git.detached import Detached
from memhtml._core.git.process import is_repository
from memhtml._core.os.files import ignored_directory
from memhtml._core.os.flock import KernelLock
from memhtml._core.os.threads import in_thread
from memhtml.effect import split
from memhtml.effect.events import logger
from memhtml.store import Store


class BackgroundSync:
    """Syncs at once, ``delay`` seconds after a change, and otherwise every ``interval`` seconds."""

    def __init__(self, store: Store, *, delay: float = 2, interval: float = 300) -> None:
        self._store, self._delay, self._interval = store, delay, interval
        self._changed = anyio.Event()
        self._unsent, self._has_remote = False, True
        self._last: Detached | None = None

    def expect_change(self) -> None:
        """Call before a change. From then on, a last sync follows the end of this process, however that comes."""
        if self._has_remote:
            self._last = self._last or detached_sync(self._store.root)

    def note_change(self) -> None:
        self._unsent = True
        self._changed.set()

    async def run(self) -> None:
        """Sync until cancelled. A failure is kept for `Store.status`, and the next round tries again."""
        while True:
            await self._sync()
            with anyio.move_on_after(self._interval):
                await self._changed.wait()
                await anyio.sleep(self._delay)  # so that a burst of changes is sent together

    async def finish(self, patience: float = 5) -> None:
        """After `run` is cancelled, send the changes that it had not, and wait up to ``patience`` seconds for that."""
        last, self._last = self._last, None
        if last and self._unsent:
            last.start()
            await in_thread(last.wait, patience)
        elif last:
            last.dismiss()

    async def _sync(self) -> None:
        self._changed = anyio.Event()
        self._has_remote = await in_thread(has_remote, self._store.root)
        if not self._has_remote:
            return  # a personal store needs none
        try:
            # Servers queue here without a time limit, so that none reports another's turn as a failure.
            turn = await in_thread(self._lock)
            await turn.acquire(math.inf)
        except OSError as error:
            logger().info("the background sync cannot start: %s", error)
            return
        try:
            result = split(await self._store.sync())
        finally:
            turn.release()
        if isinstance(result, Failure):
            logger().info("the background sync failed: %s", result.failure())
        else:
            self._unsent = self._changed.is_set()

    def _lock(self) -> KernelLock:
        if not is_repository(self._store.root):  # nothing may be created in a folder that is no store
            raise FileNotFoundError(f"there is no store at {self._store.root}")
        return KernelLock(ignored_directory(self._store.root, "run") / "background-sync.lock")


class TeamSync(BackgroundSync):
    """Syncs the team's store of the project, while there is one that is joined. To join is to ask for that."""

    def __init__(self, personal: Store, *, delay: float = 2, interval: float = 300) -> None:
        super().__init__(personal, delay=delay, interval=interval)
        self._personal, self._turn = personal, anyio.Lock(fast_acquire=True)

    async def follow(self) -> None:
        """Notice that the person has joined or left, or that the project's file has changed."""
        async with self._turn:  # so that calls which were sent in order stay so
            team = await team_of(self._personal)
        store = (team and team.store) or self._personal
        if store.root != self._store.root:
            if self._last:
                self._last.dismiss()
            self._store, self._last, self._unsent = store, None, False
            self._changed.set()

    def expect_change(self) -> None:
        if self._store is not self._personal:
            super().expect_change()

    async def finish(self, patience: float = 5) -> None:
        await self.follow()
        await super().finish(patience)

    async def _sync(self) -> None:
        await self.follow()
        if self._store is self._personal:
            self._changed = anyio.Event()
        else:
            await super()._sync()
