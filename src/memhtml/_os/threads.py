"""Keep blocking work off the event loop."""

import threading
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from typing import ParamSpec, TypeVar

import anyio
import anyio.to_thread

from memhtml.effect._guard import sheltered

P = ParamSpec("P")
T = TypeVar("T")

_caller_left: ContextVar[threading.Event | None] = ContextVar("memhtml.caller_left", default=None)


class _Abandoned(BaseException):
    """Unwinds a worker thread whose answer nobody awaits."""


async def in_thread(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Run ``function`` in a worker thread.

    It stays off anyio's shared limiter, so a program that fills that cannot stall a held lock. Outside
    ``uninterruptible()``, asyncio's cancellation lets the caller leave while the thread finishes.
    """
    work = partial(function, *args, **kwargs)
    return await sheltered(anyio.to_thread.run_sync(work, limiter=anyio.CapacityLimiter(1)))


async def in_abandonable_thread(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """`in_thread` for long work that is safe to drop.

    Cancellation returns at once, and the thread unwinds at its next `stop_if_abandoned` or git call.
    """
    left = threading.Event()

    def work() -> T:
        _caller_left.set(left)
        return function(*args, **kwargs)

    try:
        return await sheltered(
            anyio.to_thread.run_sync(work, abandon_on_cancel=True, limiter=anyio.CapacityLimiter(1))
        )
    finally:
        left.set()


def stop_if_abandoned() -> None:
    """Unwind the current thread if it belongs to an `in_abandonable_thread` call that was cancelled."""
    left = _caller_left.get()
    if left is not None and left.is_set():
        raise _Abandoned
