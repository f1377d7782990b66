"""The one queue in which tasks wait their turn. It belongs to no event loop, so several loops and threads can share it.

A forked process has none of its parent's waiters, so a queue's owner replaces it there: see `in_forked_child`.
"""

import math
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Generic, TypeVar

import anyio

from memhtml._core.os.tasks import from_any_thread

T = TypeVar("T")


class Signal:
    """A one-time event that one task waits for and that any thread may set."""

    def __init__(self) -> None:
        self._event = anyio.Event()
        self._thread = threading.get_ident()
        self._set_soon = from_any_thread(self._event.set)

    def set(self) -> bool:
        """Wake the task. False if its event loop has ended."""
        try:
            if threading.get_ident() == self._thread:
                self._event.set()
            else:
                self._set_soon()
        except RuntimeError:
            return False
        return True

    async def wait(self, timeout: float = math.inf) -> bool:
        """Wait for at most ``timeout`` seconds, and return whether the signal was set. It can be cancelled."""
        with anyio.move_on_after(timeout):
            await self._event.wait()
        return self._event.is_set()


class Waiter(Signal, Generic[T]):
    """A task's place in a `Queue`, with the ``item`` that it brought. It is set when the task is called."""

    def __init__(self, item: T) -> None:
        super().__init__()
        self.item = item

    async def wait_while(self, time_left: Callable[[], float]) -> None:
        """Wait until the task is called, or ``time_left``, which may grow meanwhile, has run out."""
        while (timeout := time_left()) > 0 and not await self.wait(timeout):
            pass


class Queue(Generic[T]):
    """Gives a turn to ``turns`` tasks at once, in the order in which they came. Any thread may use it.

    `take` and `release` make it a fair lock. A holder that does the work of those behind it can `call` them out of
    the queue. ``moved_at`` is the ``time.monotonic()`` at which a turn last ended, or a waiter was called.
    """

    def __init__(self, turns: int = 1) -> None:
        self._mutex = threading.RLock()
        self._turns = self._free = turns
        self._waiters: deque[Waiter[T]] = deque()
        self.moved_at = -math.inf

    @property
    def waiting(self) -> int:
        """How many tasks wait to be called."""
        return len(self._waiters)

    @property
    def idle(self) -> bool:
        """Whether no task has a turn or waits for one."""
        with self._mutex:
            return self._free == self._turns and not self._waiters

    def try_take(self) -> bool:
        """Take a turn if one is free."""
        with self._mutex:
            if not self._free:
                return False
            self._free -= 1
            return True

    def join(self, item: T, *, first: bool = False) -> Waiter[T]:
        """Join the queue, last or ``first``, or be called at once if a turn is free. After the wait, always `leave`."""
        waiter = Waiter(item)
        with self._mutex:
            if self.try_take():
                waiter.set()
            else:
                self._waiters.insert(0 if first else len(self._waiters), waiter)
        return waiter

    def leave(self, waiter: Waiter[T]) -> bool:
        """Stop waiting, and return whether the waiter had been called. If it was given a turn, it still has that."""
        with self._mutex:
            try:
                self._waiters.remove(waiter)
            except ValueError:
                return True
            return False

    def call(self, most: int = 1) -> list[T]:
        """Wake the first waiters without giving them a turn, and return their items.

        One whose event loop has ended is passed over.
        """
        items: list[T] = []
        with self._mutex:
            self.moved_at = time.monotonic()
            while self._waiters and len(items) < most:
                waiter = self._waiters.popleft()
                if waiter.set():
                    items.append(waiter.item)
        return items

    def release(self) -> bool:
        """End a turn, and return whether it passed to a waiter."""
        with self._mutex:
            if self.call():
                return True
            self._free += 1
            return False

    async def take(self: "Queue[None]", time_left: Callable[[], float]) -> bool:
        """Wait for a turn while there is time left, and return whether it came. The wait can be cancelled."""
        if self.try_take():
            return True
        waiter = self.join(None)
        try:
            await waiter.wait_while(time_left)
        except BaseException:
            if self.leave(waiter):
                self.release()
            raise
        return self.leave(waiter)
