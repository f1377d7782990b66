import asyncio
import math
import threading

import anyio

from memhtml._core.os.queue import Queue


def forever():
    return math.inf


async def test_turns_come_in_order_and_skip_a_task_that_was_cancelled():
    queue, order = Queue(), []

    async def visit(number):
        assert await queue.take(forever)
        order.append(number)
        queue.release()

    assert queue.try_take()
    tasks = [asyncio.create_task(visit(number)) for number in range(4)]
    await asyncio.sleep(0)
    tasks[2].cancel()
    assert queue.release()
    tasks[0].cancel()  # it has been given the turn, and must pass that on
    await asyncio.wait(tasks)
    assert order == [1, 3] and queue.idle


async def test_a_wait_that_runs_out_takes_no_turn():
    queue = Queue(turns=2)
    assert [await queue.take(lambda: 0) for _ in range(3)] == [True, True, False]
    assert queue.waiting == 0 and not queue.release()


async def test_a_holder_calls_those_behind_it_and_keeps_its_turn():
    queue = Queue()
    waiters = [queue.join(name) for name in "abcd"]
    assert queue.call(2) == ["b", "c"] and not queue.try_take()
    assert [await waiter.wait(0) for waiter in waiters] == [True, True, True, False]
    assert [queue.leave(waiter) for waiter in waiters] == [True, True, True, False]


async def test_a_turn_passes_over_a_waiter_whose_event_loop_has_ended():
    queue = Queue()

    async def abandon():
        queue.join(None)

    assert queue.try_take()
    other = threading.Thread(target=anyio.run, args=[abandon])
    other.start()
    other.join()
    assert queue.waiting == 1 and not queue.release() and queue.idle
