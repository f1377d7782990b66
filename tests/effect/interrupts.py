"""Every way in which a task is told to stop, struck at a chosen moment. The signals are real."""

import asyncio
import contextvars
import signal
from contextlib import suppress

import anyio
import trio

ON_ASYNCIO = (
    *("anyio scope", "Task.cancel", "timeout", "wait_for", "Ctrl-C", "second Ctrl-C", "loop shutdown"),
    *("bound Task.cancel", "TaskGroup", "anyio scope around a task", "anyio scope around gather"),
)
CANCELLATIONS = (*ON_ASYNCIO, "anyio scope on trio")


async def pause():
    """Long enough, in turns of the loop, for any cancellation that is on its way to arrive."""
    for _ in range(10):
        await anyio.sleep(0.001)


def interrupt(how, work):
    """Run ``work(strike, events)``, which calls ``strike()``, from any thread on asyncio, to be interrupted.

    Gives ``events``, with "cancelled" added at the moment when the interruption reached ``work``'s caller.
    """
    events = []

    async def caller(strike):
        try:
            await work(strike, events)
            await pause()
        except (anyio.get_cancelled_exc_class(), KeyboardInterrupt):
            events.append("cancelled")
            raise

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt, TimeoutError, asyncio.CancelledError):
            if how in ON_ASYNCIO:
                asyncio.run(_on_asyncio(how, caller))
            else:
                trio.run(_on_trio, how, caller)
    finally:
        signal.signal(signal.SIGINT, previous)
    return events


def _ctrl_c():
    signal.raise_signal(signal.SIGINT)


async def _on_trio(how, caller):
    with anyio.CancelScope() as scope:
        await caller(_ctrl_c if how == "Ctrl-C on trio" else scope.cancel)


async def _on_asyncio(how, caller):
    loop, outside = asyncio.get_running_loop(), contextvars.copy_context()

    def struck_by(action):
        return caller(lambda: loop.call_soon_threadsafe(action, context=outside))

    if how.startswith("anyio scope"):
        with anyio.CancelScope() as scope:
            wrap = {"task": asyncio.create_task, "gather": asyncio.gather}.get(
                how.split()[-1], lambda step: step
            )
            await wrap(struck_by(scope.cancel))
    elif how == "Task.cancel":
        task = asyncio.current_task()
        await struck_by(lambda: task.cancel())
    elif how == "bound Task.cancel":
        await struck_by(asyncio.current_task().cancel)
    elif how == "timeout":
        async with asyncio.timeout(None) as timeout:
            await struck_by(lambda: timeout.reschedule(loop.time()))
    elif how == "wait_for":
        clock = loop.time
        await asyncio.wait_for(struck_by(lambda: setattr(loop, "time", lambda: clock() + 20)), 20)
    elif how == "TaskGroup":
        async with asyncio.TaskGroup() as group:
            group.create_task(struck_by(asyncio.current_task().cancel))
    elif how == "loop shutdown":
        struck = asyncio.Event()
        worker = asyncio.create_task(struck_by(struck.set))
        worker.add_done_callback(lambda _: struck.set())
        await struck.wait()
    elif how == "second Ctrl-C":
        await struck_by(lambda: (_ctrl_c(), _ctrl_c()))
    else:
        await struck_by(_ctrl_c)
