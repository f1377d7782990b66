"""Wake a task from another thread, and tell whether one task is waiting for another."""

from collections.abc import Callable
from functools import partial
from typing import Any

from memhtml.effect.asyncio_insides import woken_by
from memhtml.effect.guard import asyncio_task


def from_any_thread(function: Callable[[], object]) -> Callable[[], object]:
    """A function that schedules ``function`` on this task's event loop, or raises ``RuntimeError`` if it has ended."""
    if task := asyncio_task():
        return partial(task.get_loop().call_soon_threadsafe, function)
    from anyio.lowlevel import current_token  # only trio needs it

    token: Any = current_token()
    return partial(getattr(token, "native_token", token).run_sync_soon, function)


async def stop_if_cancelled() -> None:
    """anyio's ``checkpoint_if_cancelled``, whose module a command without a loop need not import."""
    from anyio.lowlevel import checkpoint_if_cancelled

    await checkpoint_if_cancelled()


def is_awaited_by(waiter: object) -> bool:
    """Whether the asyncio task ``waiter`` awaits this one: directly, or through ``wait_for``, ``gather`` or the like.

    asyncio has no public way to ask, so this follows the callbacks that the task's end would run. Where it cannot,
    as through a task group or on trio, the answer is no.
    """
    futures: list[object] = [asyncio_task()]
    for future in futures:
        futures += [woken for woken in woken_by(future) if woken not in futures]
    return waiter in futures[1:]
