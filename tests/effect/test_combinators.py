"""The combinators, on asyncio and on trio."""

import inspect
from datetime import timedelta

import anyio
import pytest
from returns.io import IOFailure, IOSuccess
from returns.result import Failure, Success

from memhtml import Store
from memhtml.effect import (
    FailedAttempt,
    TimedOut,
    _deadline,
    catch,
    for_each,
    map_failure,
    retry,
    timeout,
    to_future,
    uninterruptible,
)
from memhtml.record import Draft
from memhtml.session import with_checkout_lock
from memhtml.testing import Call, Injector
from tests.effect.test_composing import bad, good
from tests.session.kit import BRIEFLY, PUT, begin, commit, landed, root, stored, template, tip
from tests.support import ok

__all__ = ["root", "template"]

TIMED_OUT = IOFailure(TimedOut(limit=BRIEFLY))


def on_both(test):
    """Run an async test once on each backend."""

    @pytest.mark.parametrize("backend", ["asyncio", "trio"])
    def run(backend, request):
        fixtures = map(request.getfixturevalue, inspect.signature(test).parameters)
        anyio.run(test, *fixtures, backend=backend)

    return run


@on_both
async def test_timeout_gives_the_steps_result_or_cancels_it():
    assert [await timeout(step, BRIEFLY) for step in (good(1), bad(2))] == [IOSuccess(1), IOFailure(2)]
    assert await timeout(anyio.sleep_forever(), BRIEFLY) == TIMED_OUT
    assert await timeout(timeout(anyio.sleep_forever(), timedelta(days=1)), BRIEFLY) == TIMED_OUT
    with pytest.raises(TypeError, match="limit must be a timedelta"):
        await timeout(None, 5)


@on_both
async def test_a_write_that_lands_after_its_time_is_up_gives_its_result(root, monkeypatch):
    monkeypatch.setattr(_deadline, "_GRACE", 60)
    deadlines = []

    def run_out_of_time():
        (deadline,) = _deadline._deadlines.get()
        deadline._due = anyio.current_time() - 1
        deadlines.append(deadline._scope.deadline)

    store = Store(root, plumbing=Injector(root, Call(run_out_of_time, before="swap")))
    written = ok(await timeout(store.write(Draft(title="Late", body="It lands.")), timedelta(minutes=1)))
    assert (written.commit_sha, deadlines) == (tip(root), [float("inf")])


@on_both
async def test_a_section_outlasts_the_limit_and_what_follows_it_is_still_bounded(monkeypatch):
    async def section(then):
        with uninterruptible():
            await anyio.sleep(0.06)
        await then()
        return IOSuccess("whole")

    async def endless():
        while True:
            await section(anyio.lowlevel.checkpoint)

    monkeypatch.setattr(_deadline, "_GRACE", 60)
    assert await timeout(section(anyio.lowlevel.checkpoint), BRIEFLY) == IOSuccess("whole")
    monkeypatch.setattr(_deadline, "_GRACE", 0.02)
    assert await timeout(section(anyio.sleep_forever), BRIEFLY) == TIMED_OUT
    assert await timeout(endless(), BRIEFLY) == TIMED_OUT


@on_both
async def test_timeout_ends_a_wait_for_the_checkout_lock(root):
    session, results = await begin(root, PUT), []

    async def waiter():
        results.append(await timeout(commit(session), timedelta(seconds=0.3)))

    async def holder():
        async with anyio.create_task_group() as group:
            group.start_soon(waiter)
        return IOSuccess(None)

    ok(await with_checkout_lock(root, holder))
    assert results == [IOFailure(TimedOut(limit=timedelta(seconds=0.3)))]
    assert (landed(root), await stored(root)) == ([], session)


@on_both
async def test_for_each_keeps_the_order_and_the_bound():
    running, counts = set(), []

    async def step(item):
        running.add(item)
        counts.append(len(running))
        for _ in range(10 - item):
            await anyio.lowlevel.checkpoint()
        running.remove(item)
        return IOSuccess(-item)

    assert await for_each(iter(range(8)), step, concurrency=3) == IOSuccess(tuple(range(0, -8, -1)))
    assert max(counts) == 3
    assert await for_each([], step, concurrency=3) == IOSuccess(())


@on_both
async def test_for_each_stops_at_the_first_failure_or_gathers_all():
    started = []

    async def step(item):
        started.append(item)
        return await (anyio.sleep_forever() if item == "slow" else bad(item) if item == "bad" else good(item))

    assert await for_each(["slow", "bad", "never"], step, concurrency=2) == IOFailure("bad")
    assert await for_each(["bad", "never"], step) == IOFailure("bad")
    assert "never" not in started
    gathered = await for_each(["bad", "fine", "bad"], step, concurrency=2, on_failure="gather")
    assert gathered == IOSuccess((Failure("bad"), Success("fine"), Failure("bad")))


@on_both
async def test_for_each_raises_a_bug_bare_and_refuses_wrong_options():
    with pytest.raises(ZeroDivisionError):
        await for_each([1, 0], lambda item: good(1 / item), concurrency=2)
    for name, value in [("concurrency", 0), ("on_failure", "ignore")]:
        with pytest.raises(TypeError, match=f"^{name} must be"):
            await for_each([], good, **{name: value})


@on_both
async def test_map_failure_catch_and_to_future():
    assert [await map_failure(step, str) for step in (good(1), bad(2))] == [IOSuccess(1), IOFailure("2")]
    recover = catch((str, bytes), good)
    assert [await recover(bad(failure)) for failure in ("a", b"b", 3)] == [
        IOSuccess("a"),
        IOSuccess(b"b"),
        IOFailure(3),
    ]
    future = to_future(good(1))
    assert [await future.map(str), await future] == [IOSuccess("1"), IOSuccess(1)]
    assert await to_future(bad(1)).alt(str) == IOFailure("1")


@on_both
async def test_retry_tells_its_callback_and_stops_short_of_the_deadline(monkeypatch):
    slept, told, second = [], [], timedelta(seconds=1)
    monkeypatch.setattr(anyio, "sleep", lambda seconds: good(slept.append(seconds)))
    monkeypatch.setattr(anyio, "current_time", lambda: sum(slept))
    options = {"on": str, "attempts": 40, "delay": second}

    result = await retry(lambda: bad("no"), deadline=6 * second, on_retry=told.append, **options)
    assert (result, slept) == (IOFailure("no"), [1, 2])
    assert told == [FailedAttempt(number=n, failure="no", pause=n * second) for n in (1, 2)]

    pauses = []
    await retry(
        lambda: bad("no"), jitter=0.25, on_retry=lambda attempt: _append(pauses, attempt.pause), **options
    )
    capped = pauses[5:]
    assert len(pauses) == 39 and len(set(capped)) > 1
    assert all(24 * second <= pause <= 32 * second for pause in capped)
    for name, value in [("jitter", 2), ("deadline", 5), ("on_retry", "print")]:
        with pytest.raises(TypeError, match=f"^{name} must be"):
            await retry(lambda: good(1), on=str, **{name: value})


async def _append(items, item):
    items.append(item)
