"""The guard relies on these private names of anyio and asyncio. If a test here fails, adapt effect/guard.py."""

import asyncio
import signal
import sys

import anyio
import pytest

from memhtml.effect import guard


def frames_that_cancel(strike):
    """The name of each function that calls ``Task.cancel`` during ``strike``, and if its ``task`` is ours."""
    callers = []

    async def main():
        task = asyncio.current_task()

        def cancel(msg=None):
            frame = sys._getframe(1)
            callers.append((frame.f_code.co_name, frame.f_locals.get("task") is task))
            return type(task).cancel(task, msg)

        task.cancel = cancel
        await strike()

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        asyncio.run(main())
    finally:
        signal.signal(signal.SIGINT, previous)
    return callers


def test_anyio_cancels_from_the_frame_that_the_guard_looks_for():
    async def strike():
        with anyio.move_on_after(0):
            await anyio.sleep(30)

    assert frames_that_cancel(strike) == [(guard._ANYIO_CANCELLER, True)]


def test_ctrl_c_cancels_from_the_frame_that_the_guard_looks_for():
    async def strike():
        signal.raise_signal(signal.SIGINT)
        with pytest.raises(asyncio.CancelledError):
            await asyncio.sleep(30)

    assert [name for name, _ in frames_that_cancel(strike)] == [guard._SIGINT_CANCELLER]


async def test_a_task_shows_a_cancellation_that_it_has_not_yet_seen():
    task = asyncio.create_task(asyncio.sleep(0))
    assert task._must_cancel is False
    task.cancel()
    assert task._must_cancel is True
    await asyncio.wait([task])


async def test_a_future_is_marked_as_blocking_while_it_is_yielded():
    future = asyncio.get_running_loop().create_future()
    assert next(future.__await__())._asyncio_future_blocking is True
