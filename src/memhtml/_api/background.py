"""Keep a store in step with its remote while a server runs."""

import logging
import math

import anyio
from returns.result import Failure

from memhtml._core.os.files import ignored_directory
from memhtml._core.os.flock import KernelLock
from memhtml._core.os.threads import in_thread
from memhtml.effect import split
from memhtml.store import Store

_log = logging.getLogger("memhtml")


class BackgroundSync:
    """Syncs at once, ``delay`` seconds after a change, and otherwise every ``interval`` seconds."""

    def __init__(self, store: Store, *, delay: float = 2, interval: float = 300) -> None:
        self._store, self._delay, self._interval = store, delay, interval
        self._changed = anyio.Event()
        self._unsent = False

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
        """After `run` is cancelled, send the changes that it had not reached, for at most ``patience`` seconds."""
        if self._unsent:
            with anyio.move_on_after(patience):
                await self._sync()

    async def _sync(self) -> None:
        self._changed = anyio.Event()
        try:
            # Servers queue here without a time limit, so that none reports another's turn as a failure.
            turn = await in_thread(self._lock)
            await turn.acquire(math.inf)
        except OSError as error:
            _log.info("the background sync cannot start: %s", error)
            return
        try:
            if isinstance(result := split(await self._store.sync()), Failure):
                _log.info("the background sync failed: %s", result.failure())
        finally:
            turn.release()
        self._unsent = self._changed.is_set()

    def _lock(self) -> KernelLock:
        (self._store.root / ".git").stat()  # nothing may be created in a folder that is no store
        return KernelLock(ignored_directory(self._store.root, "run") / "background-sync.lock")
