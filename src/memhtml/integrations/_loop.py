"""One event loop in a thread of its own, on which the adapters call a `Store`.

A framework may make a blocking call from a thread whose own loop is running. If the adapter's other calls ran on that
loop, the blocking one could wait for a lock that one of them holds and cannot release. Sharing a loop also lets the
changes of many threads land as a group.
"""

import asyncio
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

from memhtml._core.os.forks import in_forked_child, never_finalize
from memhtml._core.os.queue import Signal

T = TypeVar("T")

_starting = threading.Lock()
_loop: asyncio.AbstractEventLoop | None = None


@in_forked_child
def _forget() -> None:
    global _starting, _loop
    if _loop:
        never_finalize(_loop)  # closing it would take its descriptors out of the parent's selector
    _starting, _loop = threading.Lock(), None


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    # Not ``run_forever``, because anyio keeps its worker threads only for as long as a main task runs.
    loop.run_until_complete(asyncio.Event().wait())


def _submit(work: Coroutine[Any, Any, T]) -> Future[T]:
    """Start the work, with the caller's context variables."""
    global _loop
    with _starting:
        if _loop is None:
            _loop = asyncio.new_event_loop()
            threading.Thread(target=_serve, args=[_loop], name="memhtml-adapters", daemon=True).start()
        return asyncio.run_coroutine_threadsafe(work, _loop)


def blocking(work: Coroutine[Any, Any, T]) -> T:
    """The result of the work. Any thread may call this."""
    future = _submit(work)
    try:
        return future.result()
    finally:
        future.cancel()


async def awaited(work: Coroutine[Any, Any, T]) -> T:
    """The result of the work, on asyncio or trio. Cancelling this cancels the work."""
    done, future = Signal(), _submit(work)
    future.add_done_callback(lambda _: done.set())
    try:
        await done.wait()
        return future.result()
    finally:
        future.cancel()
