"""Waiting that is tied to no one event loop, so that a store outlives ``effect.run`` and crosses threads."""

import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import anyio
import anyio.lowlevel


class Bell:
    """One task waits for it, and it rings once. Any thread may ring it."""

    def __init__(self) -> None:
        self._event = anyio.Event()
        self._thread = threading.get_ident()
        self._loop: Any = anyio.lowlevel.current_token().native_token

    def ring(self) -> None:
        if threading.get_ident() == self._thread:
            self._event.set()
            return
        schedule = getattr(self._loop, "call_soon_threadsafe", None) or self._loop.run_sync_soon
        # The waiter's loop may have ended.
        with suppress(RuntimeError):
            schedule(self._event.set)

    async def wait(self, timeout: float) -> bool:
        """Answers whether it has rung."""
        with anyio.move_on_after(timeout):
            await self._event.wait()
        return self._event.is_set()


class Turns:
    """A lock that is handed to its waiters in the order in which they came."""

    def __init__(self) -> None:
        self._guard = threading.Lock()
        self._taken = False
        self._waiting: deque[Bell] = deque()

    def try_take(self) -> bool:
        with self._guard:
            free, self._taken = not self._taken, True
            return free

    async def take(self, time_left: Callable[[], float]) -> bool:
        """Wait while there is time left. Cancellable, and nothing suspends once it is taken."""
        bell = Bell()
        with self._guard:
            if not self._taken:
                self._taken = True
                return True
            self._waiting.append(bell)
        try:
            while (timeout := time_left()) > 0 and not await bell.wait(timeout):
                pass
        except BaseException:
            if self._was_handed(bell):
                self.release()
            raise
        return self._was_handed(bell)

    def _was_handed(self, bell: Bell) -> bool:
        with self._guard:
            if bell in self._waiting:
                self._waiting.remove(bell)
                return False
            return True

    def release(self) -> bool:
        """Answers whether a waiter now has it."""
        with self._guard:
            bell = self._waiting.popleft() if self._waiting else None
            self._taken = bell is not None
        if bell:
            bell.ring()
        return bell is not None
