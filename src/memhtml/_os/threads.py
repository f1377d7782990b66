"""Keep blocking work off the event loop."""

from collections.abc import Callable
from functools import partial
from typing import ParamSpec, TypeVar

import anyio
import anyio.to_thread

P = ParamSpec("P")
T = TypeVar("T")


async def in_thread(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Run ``function`` in a worker thread.

    It stays off anyio's shared limiter, so a program that fills that cannot stall a held lock. Outside
    ``uninterruptible()``, asyncio's cancellation lets the caller leave while the thread finishes.
    """
    return await anyio.to_thread.run_sync(
        partial(function, *args, **kwargs), limiter=anyio.CapacityLimiter(1)
    )
