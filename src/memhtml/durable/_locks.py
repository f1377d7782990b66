"""A signal and a lock that belong to no event loop, so that one store can serve several loops and threads."""

import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

import anyio

from memhtml._core.os.tasks import from_any_thread


class Signal:
    """A one-time event that one task waits for and that any thread may set."""

    def __init__(self) -> None:
        self._event = anyio.Event()
        self._thread = threading.get_ident()
        self._set_soon = from_any_thread(self._event.set)

    def set(self) -> None:
        if threading.get_ident() == self._thread:
            self._event.set()
            return
        # The waiter's loop may have ended.
        with suppress(RuntimeError):
            self._set_soon()

    async def wait(self, timeout: float) -> bool:
        """Waits for at most ``timeout`` seconds, and returns whether the signal was set."""
        with anyio.move_on_after(timeout):
            await self._event.wait()
        return self._event.is_set()


class FairLock:
    """A lock for up to ``holders`` at once, which is handed to its waiters in the order in which they came."""

    def __init__(self, holders: int = 1) -> None:
        self._guard = threading.Lock()
        self._free = holders
        self.released_at = 0.0
        self._waiting: deque[Signal] = deque()

    def try_take(self) -> bool:
        with self._guard:
            free = self._free > 0
            self._free -= free
            return free

    async def take(self, time_left: Callable[[], float]) -> bool:
        """Waits for the lock while there is time left, and returns whether it was taken. It can be cancelled."""
        signal = Signal()
        with self._guard:
            if self._free:
                self._free -= 1
                return True
            self._waiting.append(signal)
        try:
            while (timeout := time_left()) > 0 and not await signal.wait(timeout):
                pass
        except BaseException:
            if self._was_handed(signal):
                self.release()
            raise
        return self._was_handed(signal)

    def _was_handed(self, signal: Signal) -> bool:
        with self._guard:
            if signal in self._waiting:
                self._waiting.remove(signal)
                return False
            return True

    def release(self) -> bool:
        """Releases the lock, and returns whether it passed to a waiter."""
        with self._guard:
            signal = self._waiting.popleft() if self._waiting else None
            self._free += signal is None
            self.released_at = time.monotonic()
        if signal:
            signal.set()
        return signal is not None
