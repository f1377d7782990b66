"""What we assume of the insides of asyncio and anyio. If a test here fails, adapt effect/asyncio_insides.py."""

import asyncio
import signal
import sys

import anyio
import pytest

from memhtml._core.os.tasks import is_awaited_by
from memhtml.effect import asyncio_insides as insides


def frames_that_cancel(strike):
    """For each call of ``Task.cancel`` during ``strike``, whether it is taken for anyio, and for Ctrl-C."""
    callers = []

    async def main():
        task = asyncio.current_task()

        def cancel(msg=None):
            frame = sys._getframe(1)
            callers.append((insides.is_anyio_cancelling(frame, task), insides.is_ctrl_c_cancelling(frame)))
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

    assert frames_that_cancel(strike) == [(True, False)]


def test_ctrl_c_cancels_from_the_frame_that_the_guard_looks_for():
    async def strike():
        signal.raise_signal(signal.SIGINT)
        with pytest.raises(asyncio.CancelledError):
            await asyncio.sleep(30)

    assert frames_that_cancel(strike) == [(False, True)]


async def test_a_task_shows_a_cancellation_that_it_has_not_yet_seen():
    task = asyncio.create_task(asyncio.sleep(0))
    assert not insides.has_unseen_cancellation(task)
    task.cancel()
    assert insides.has_unseen_cancellation(task)
    await asyncio.wait([task])


async def test_a_future_that_was_acknowledged_is_no_longer_marked_as_awaited():
    future = asyncio.get_running_loop().create_future()
    assert next(future.__await__())._asyncio_future_blocking is True
    insides.acknowledge(future)
    assert future._asyncio_future_blocking is False


async def test_asyncio_cancels_through_a_shadowed_method_until_it_is_restored():
    requests = []
    inner = asyncio.create_task(asyncio.sleep(30))
    insides.shadow_methods(inner, cancel=lambda msg=None: requests.append(msg) or True)

    async def await_inner():
        await inner

    outer = asyncio.create_task(await_inner())
    await asyncio.sleep(0)
    outer.cancel("stop")
    assert (requests, inner.cancelling()) == (["stop"], 0)
    insides.restore_methods(inner, "cancel")
    outer.cancel()
    await asyncio.wait([outer])
    assert inner.cancelled()


@pytest.mark.parametrize(
    "wait", [lambda task: task, lambda task: asyncio.wait_for(task, 30), asyncio.gather, asyncio.shield]
)
async def test_the_callbacks_of_a_task_lead_to_the_task_that_awaits_it(wait):
    bystander = asyncio.create_task(asyncio.sleep(0))

    async def ask(waiter):
        return is_awaited_by(waiter), is_awaited_by(bystander)

    asking = asyncio.create_task(ask(asyncio.current_task()))
    await wait(asking)
    assert asking.result() == (True, False)
