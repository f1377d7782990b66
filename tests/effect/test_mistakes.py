"""A newcomer's mistake in a pipeline raises an error that says what to write instead."""

from datetime import timedelta

import pytest
from returns.io import IOFailure, IOSuccess

from memhtml.effect import Do, and_then, catch, for_each, map_failure, retry, run, timeout


async def good(value=1):
    return IOSuccess(value)


async def bad():
    return IOFailure("no")


async def bare(value):
    return value


async def awaited_twice():
    with Do() as fx:
        await fx(await good())


@pytest.mark.parametrize(
    ("mistake", "says"),
    [
        (lambda: retry(good(), on=str), "put `lambda:` before it"),
        (lambda: retry(lambda: IOSuccess(1), on=str), "what thunk returns must be .* not a result"),
        (lambda: timeout(good, timedelta(1)), "not a function; call it"),
        (lambda: for_each([], 4), "function must be a function, not int"),
        (lambda: for_each([1], str), "what function returns must be .* not str"),
        (lambda: for_each([1], bare), r"got int; a step returns IOSuccess\(value\)"),
        (lambda: and_then(good(), IOSuccess), "what then returns must be .* not a result"),
        (lambda: catch(str, IOSuccess)(bad()), "what the handler returns must be .* not a result"),
        (lambda: and_then(good(), bare), r"got int; a step returns IOSuccess\(value\)"),
        (lambda: and_then(good(None), bare), r"got NoneType; a step returns IOSuccess\(value\)"),
        (lambda: catch(str, bare)(bad()), r"got str; a step returns IOSuccess\(value\)"),
        (awaited_twice, "the argument of fx must be .* not a result"),
        (lambda: good, "operation must be .* not a function; call it"),
        (lambda: run(good()), "operation must be .* not a result"),
    ],
)
def test_the_error_names_the_mistake(mistake, says):
    with pytest.raises(TypeError, match=says):
        run(mistake())


def test_an_async_function_cannot_map_a_failure_to_a_coroutine():
    step = bad()
    with pytest.raises(TypeError, match="use catch"):
        run(map_failure(step, bare))
    step.close()


def test_retry_takes_a_union_of_failures():
    calls = []
    run(retry(lambda: calls.append(1) or bad(), on=bytes | str, attempts=3, delay=timedelta(0)))
    assert len(calls) == 3
