import asyncio
from datetime import timedelta

import anyio
import pytest
from returns.io import IOFailure, IOSuccess
from returns.result import Failure, Success

from memhtml.effect import Do, and_then, catch, retry, run, split


async def good(value):
    return IOSuccess(value)


async def bad(failure):
    return IOFailure(failure)


def test_split_gives_the_plain_result_and_notices_a_missing_await():
    assert [split(result) for result in (IOSuccess(1), Success(1))] == [Success(1)] * 2
    assert [split(result) for result in (IOFailure(1), Failure(1))] == [Failure(1)] * 2
    step = good(1)
    with pytest.raises(TypeError, match="await"):
        split(step)
    step.close()


async def test_a_block_ends_at_its_first_failure_whatever_catches_exceptions_on_the_way():
    seen = []
    with Do() as fx:
        try:
            seen += [await fx(good(1)), fx.bind(Success(2))]
            seen.append(await fx(bad("no")))
        except Exception:
            seen.append("caught")
        finally:
            seen.append("cleaned up")
    assert (seen, fx.failure) == ([1, 2, "cleaned up"], "no")


def test_a_failure_passes_through_an_inner_block_to_its_own():
    with Do() as outer:
        with Do() as inner:
            outer.fail(None)
        pytest.fail("the inner block kept the failure")
    assert outer.failure is None
    with pytest.raises(RuntimeError, match="did not fail"):
        print(inner.failure)


def test_an_exception_is_not_a_failure():
    with pytest.raises(LookupError), Do():
        raise LookupError


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_a_step_may_fail_in_a_task_group_and_a_bug_beside_it_still_shows(backend):
    async def crash_when_cancelled():
        try:
            await anyio.sleep(60)
        finally:
            raise LookupError

    async def main(sibling):
        with Do() as fx:
            async with anyio.create_task_group() as group:
                group.start_soon(sibling)
                await anyio.wait_all_tasks_blocked()
                group.start_soon(fx, bad("no"))
        return fx.failure

    assert anyio.run(main, anyio.sleep_forever, backend=backend) == "no"
    with pytest.RaisesGroup(LookupError):
        anyio.run(main, crash_when_cancelled, backend=backend)


async def test_a_step_may_fail_in_asyncios_own_groups():
    with Do() as grouped:
        async with asyncio.TaskGroup() as group:
            group.create_task(grouped(bad("grouped")))
    with Do() as gathered:
        await asyncio.gather(gathered(good(1)), gathered(bad("gathered")))
    assert (grouped.failure, gathered.failure) == ("grouped", "gathered")


async def test_and_then_stops_at_either_failure():
    assert await and_then(good(1), lambda value: good(value + 1)) == IOSuccess(2)
    assert await and_then(good(1), bad) == IOFailure(1)
    assert await and_then(bad("first"), pytest.fail) == IOFailure("first")


async def test_catch_handles_one_kind_of_failure():
    recover = catch(str, lambda failure: good(failure.upper()))
    results = [await recover(step) for step in (bad("a"), bad(1), good("b"))]
    assert results == [IOSuccess("A"), IOFailure(1), IOSuccess("b")]


@pytest.mark.parametrize(
    ("answers", "pauses"),
    [
        ([IOSuccess("a")], []),
        ([IOFailure("a"), IOFailure(1)], [1]),
        ([IOFailure("a"), IOFailure(b"b"), IOSuccess(1)], [1, 2]),
        ([IOFailure(str(number)) for number in range(8)], [1, 2, 4, 8, 16, 32, 32]),
    ],
)
async def test_retry_backs_off_while_the_failure_is_of_the_kinds_named(monkeypatch, answers, pauses):
    left, slept = list(answers), []

    async def attempt():
        return left.pop(0)

    monkeypatch.setattr(anyio, "sleep", lambda seconds: good(slept.append(seconds)))
    assert await retry(attempt, on=(str, bytes), attempts=8, delay=timedelta(seconds=1)) == answers[-1]
    assert (left, slept) == ([], pauses)


def test_run_is_for_synchronous_code():
    async def inside():
        with pytest.raises(RuntimeError, match="running event loop"):
            run(good(1))
        return await good(2)

    assert run(inside()) == anyio.run(inside, backend="trio") == IOSuccess(2)


@pytest.mark.parametrize(
    ("name", "value"), [("on", "checkout.locked"), ("on", [str]), ("delay", 0.5), ("attempts", 2.5)]
)
async def test_retry_refuses_a_wrong_argument_even_if_the_step_would_succeed(name, value):
    with pytest.raises(TypeError, match=f"^{name} must be"):
        await retry(lambda: good(1), **{"on": str, name: value})


async def test_a_whole_float_counts_attempts():
    calls = []
    await retry(lambda: bad(calls.append(1) or "no"), on=str, attempts=2.0, delay=timedelta(0))
    assert calls == [1, 1]


def test_catch_refuses_a_tag_in_place_of_a_class():
    with pytest.raises(TypeError, match="class of failure"):
        catch("checkout.locked", good)
