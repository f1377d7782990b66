"""No failure vanishes, and one that becomes an exception says what happened."""

import asyncio
import pickle
import sys
import warnings

import pytest
from returns.io import IOFailure, IOSuccess
from returns.primitives.exceptions import UnwrapFailedError
from returns.result import Failure, Success

from memhtml.effect import Do, FailureError, for_each, split, unwrap
from memhtml.failures import DirtyTree
from tests.effect.test_composing import bad, good

DIRTY = DirtyTree(paths=("a.html",))


def test_a_failure_that_is_never_read_warns_at_the_line_of_its_block():
    def careless():
        with Do() as fx:
            fx.fail(DIRTY)

    with pytest.warns(RuntimeWarning, match=r"DirtyTree \(uncommitted.*a\.html\).*never read") as caught:
        careless()
    assert [(warning.filename, warning.lineno) for warning in caught] == [
        (__file__, careless.__code__.co_firstlineno + 1)
    ]


def test_a_success_and_a_failure_that_was_read_do_not_warn():
    def careful(result):
        with Do() as fx:
            return fx.bind(result)
        return fx.failure

    with warnings.catch_warnings(record=True, action="always") as caught:
        assert [careful(Success(1)), careful(Failure(2))] == [1, 2]
    assert not caught


def test_this_suite_treats_the_warning_as_an_error(monkeypatch):
    raised = []
    monkeypatch.setattr(sys, "unraisablehook", lambda unraisable: raised.append(unraisable.exc_type))
    with Do() as fx:
        fx.fail(DIRTY)
    del fx
    assert raised == [RuntimeWarning]


async def test_a_step_may_fail_in_a_task_that_the_block_awaits():
    with Do() as created:
        await asyncio.create_task(created(bad("created")))
    with Do() as waited:
        await asyncio.wait_for(waited(bad("waited")), 60)
    with Do() as gathered:
        assert await asyncio.gather(gathered(good(1)), gathered(good(2))) == [1, 2]
        await asyncio.gather(gathered(bad("first")), gathered(bad("second")))
    assert (created.failure, waited.failure, gathered.failure) == ("created", "waited", "first")


async def test_a_failure_that_cannot_reach_its_block_is_named():
    with pytest.raises(RuntimeError, match=r"DirtyTree.*return_exceptions"), Do() as fx:
        answers = await asyncio.gather(fx(good(1)), fx(bad(DIRTY)), return_exceptions=True)
    assert "DirtyTree" in repr(answers[1])
    with pytest.raises(RuntimeError, match=r"DirtyTree.*never reached"), Do() as fx:
        await asyncio.wait([asyncio.create_task(fx(bad(DIRTY)))])
    with Do() as fx:
        late = asyncio.gather(fx(bad(DIRTY)))
    with pytest.raises(RuntimeError, match=r"DirtyTree.*after its Do block had ended"):
        await late


def test_unwrap_gives_the_value_or_raises_with_the_failure():
    assert unwrap(IOSuccess(1)) == unwrap(Success(1)) == 1
    with pytest.raises(FailureError) as raised:
        unwrap(IOFailure(DIRTY))
    for error in (raised.value, pickle.loads(pickle.dumps(raised.value))):
        assert (error.failure, error.suggestions) == (DIRTY, DIRTY.suggestions)
        assert str(error) == f"{DIRTY}\n{DIRTY.suggestions[0]}"
    with pytest.raises(UnwrapFailedError, match=r"^any value$"):
        unwrap(Failure("any value"))


@pytest.mark.parametrize("result", [split(IOFailure(DIRTY)), IOFailure(DIRTY)])
def test_the_unwrap_method_describes_our_failures_and_no_others(result):
    with pytest.raises(UnwrapFailedError, match=r"in the way: a\.html\nCommit, stash"):
        result.unwrap()
    assert str(UnwrapFailedError(Failure("theirs"))) == ""


def test_a_block_that_is_entered_again_gives_its_new_failure():
    block = Do()
    for failure in ("first", "second"):
        with block as fx:
            fx.fail(failure)
        assert fx.failure == failure


async def test_an_exception_beside_a_failure_comes_out_of_for_each_bare():
    async def step(number):
        await asyncio.sleep(0)
        return IOFailure("refused") if number else int("bug")

    with pytest.raises(ValueError, match="bug"):
        await for_each(range(2), step, concurrency=2)
