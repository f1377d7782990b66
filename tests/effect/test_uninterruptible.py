import asyncio
import signal

import anyio
import anyio.to_thread
import pytest
from returns.io import IOSuccess

from memhtml.effect import Do, uninterruptible
from tests.effect.interrupts import CANCELLATIONS, interrupt, pause

WHOLE, TORN = ["end", "cancelled"], ["cancelled"]


async def section(strike, events):
    strike()
    await pause()
    events.append("end")


async def guarded(strike, events):
    with uninterruptible():
        await section(strike, events)


async def nested(strike, events):
    with uninterruptible():
        await guarded(strike, [])
        await section(lambda: None, events)


async def as_a_step(body):
    async def step():
        return IOSuccess(await body)

    with Do() as fx:
        await fx(step())


async def stepwise(strike, events):
    with uninterruptible():
        await as_a_step(section(strike, events))


async def shielded(strike, events):
    with anyio.CancelScope(shield=True):
        await section(strike, events)


async def in_a_child_task(strike, events):
    child, cancelled = asyncio.create_task(section(strike, events)), None
    with anyio.CancelScope(shield=True):
        while not child.done():
            try:
                await asyncio.shield(child)
            except asyncio.CancelledError as error:
                cancelled = error
    if cancelled:
        raise cancelled


@pytest.mark.parametrize("work", [guarded, nested, stepwise])
@pytest.mark.parametrize("how", CANCELLATIONS)
def test_a_section_runs_whole_and_is_cancelled_afterwards(how, work):
    out_of_reach = how == "bound Task.cancel" and work is not stepwise
    assert interrupt(how, work) == (TORN if out_of_reach else WHOLE)


@pytest.mark.parametrize(
    ("how", "with_a_shield", "with_a_child_task"),
    [
        ("anyio scope", WHOLE, WHOLE),
        ("Task.cancel", TORN, WHOLE),
        ("timeout", TORN, WHOLE),
        ("wait_for", TORN, WHOLE),
        ("Ctrl-C", TORN, WHOLE),
        ("second Ctrl-C", TORN, TORN),
        ("loop shutdown", TORN, TORN),
    ],
)
def test_the_plainer_guards_are_not_enough(how, with_a_shield, with_a_child_task):
    """This also shows that each interruption really strikes inside the section."""
    assert interrupt(how, shielded) == with_a_shield
    assert interrupt(how, in_a_child_task) == with_a_child_task


def test_ctrl_c_that_strikes_the_sections_own_code_is_held_too():
    def strike_here():
        signal.raise_signal(signal.SIGINT)

    assert interrupt("Ctrl-C", lambda strike, events: guarded(strike_here, events)) == WHOLE


def test_a_bound_cancel_that_strikes_the_sections_own_code_is_not_lost():
    def work(strike, events):
        return stepwise(asyncio.current_task().cancel, events)

    assert interrupt("Task.cancel", work) == WHOLE


async def test_an_outer_timeout_is_a_timeout_even_with_no_await_after_the_section():
    events = []
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(60), asyncio.timeout(0):
            await guarded(lambda: None, events)
    assert (events, asyncio.current_task().cancelling()) == (["end"], 0)
    await pause()


async def test_two_outer_timeouts_leave_the_task_as_it_was():
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(0), asyncio.timeout(0):
            await guarded(lambda: None, [])
    assert asyncio.current_task().cancelling() == 0
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(anyio.sleep(60), 0.001)


@pytest.mark.parametrize("through_fx", [False, True])
async def test_timeouts_and_task_groups_inside_a_section_work_while_a_cancellation_is_held(through_fx):
    async def crash():
        raise LookupError

    async def body():
        if through_fx:
            asyncio.get_running_loop().call_soon(bound_cancel)
        else:
            task.cancel()
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0):
                await asyncio.sleep(0)
                await anyio.sleep(60)
        with pytest.raises(TimeoutError), anyio.fail_after(0.001):
            await anyio.sleep(60)
        with pytest.raises(LookupError):
            await asyncio.create_task(crash())
        with pytest.raises(ExceptionGroup):
            async with asyncio.TaskGroup() as group:
                group.create_task(crash())
                await anyio.sleep(60)
        await section(lambda: None, events)

    async def work():
        with uninterruptible():
            await (as_a_step(body()) if through_fx else body())

    events, task = [], asyncio.create_task(work())
    bound_cancel = task.cancel
    with pytest.raises(asyncio.CancelledError):
        await task
    assert events == ["end"]


async def test_a_scope_inside_a_section_can_be_cancelled_from_outside():
    scope = anyio.CancelScope()
    asyncio.get_running_loop().call_later(0.001, scope.cancel)
    with uninterruptible(), scope:
        await anyio.sleep(30)
    assert scope.cancelled_caught


async def test_a_section_does_not_begin_once_its_task_is_cancelled():
    async def work():
        asyncio.current_task().cancel("stop")
        await guarded(lambda: events.append("start"), events)

    events = []
    task = asyncio.create_task(work())
    await asyncio.wait([task])
    assert task.cancelled() and events == []
