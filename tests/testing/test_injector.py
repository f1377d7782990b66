import math

import pytest

from memhtml import Store
from memhtml.failures import CheckoutLocked, GitFailure
from memhtml.record import Draft
from memhtml.session import with_checkout_lock
from memhtml.testing import PHASES, Call, Fail, Injector, Kill, Step
from tests.session.kit import BRIEFLY, MAIN, PUT, begin, commit, landed, tip
from tests.support import failed, ok


async def test_steps_are_numbered_across_calls_and_answer_as_the_real_ones(root):
    injector = Injector(root)
    assert ok(await injector(None).rev_parse("HEAD")) == tip(root)
    assert ok(await injector().head_ref()) == MAIN
    assert injector.steps == (
        Step(number=1, method="rev_parse", args=("HEAD",)),
        Step(number=2, method="head_ref", args=()),
    )


async def test_the_index_file_reaches_the_real_plumbing(root, tmp_path):
    ok(await Injector(root)(tmp_path / "index").read_tree("HEAD"))
    assert (tmp_path / "index").exists()


async def test_a_session_and_a_store_go_through_the_same_phases(root):
    by_session, by_store = Injector(root), Injector(str(root))
    ok(await commit(await begin(root, PUT), plumbing=by_session))
    ok(await Store(root, plumbing=by_store).write(Draft(title="T", body="B.")))
    assert (
        by_session.phases == by_store.phases == PHASES == ("built", "pending", "checkout", "swap", "cleared")
    )
    assert "mark" not in {step.method for step in by_session.steps}


@pytest.mark.parametrize("point", ["swap", "update_ref"])
@pytest.mark.parametrize(("when", "commits"), [("before", 0), ("after", 1)])
async def test_a_failure_before_a_step_prevents_it_and_one_after_hides_it(root, point, when, commits):
    injector = Injector(root, Fail(**{when: point}))
    assert f"injected {when} {point}" in str(failed(await commit(await begin(root, PUT), plumbing=injector)))
    assert (len(landed(root)), injector.unfired) == (commits, ())


@pytest.mark.parametrize(
    ("place", "pattern"),
    [
        ({"before": "head_ref"}, "x..."),
        ({"after": 3}, "..x."),
        ({"before": "head_ref", "skip": 1, "times": 2}, ".xx."),
        ({"before": "head_ref", "times": math.inf}, "xxxx"),
        ({"before": "head_ref", "skip": 4}, "...."),
        ({"before": "swap"}, "...."),
    ],
)
async def test_a_fault_fires_where_it_was_placed(root, place, pattern):
    fault = Fail(failure=GitFailure(command="mine"), **place)
    injector = Injector(root, fault)
    for mark in pattern:
        result = await injector().head_ref()
        assert failed(result) == fault.failure if mark == "x" else ok(result) == MAIN
    assert injector.unfired == (() if "x" in pattern else (fault,))


@pytest.mark.parametrize(
    "place",
    [
        {},
        {"before": 1, "after": 1},
        {"before": "updateRef"},
        {"after": 0},
        {"after": True},
        {"after": 1, "times": 0},
    ],
)
def test_a_place_that_cannot_exist_is_refused_at_once(place):
    with pytest.raises(ValueError):
        Kill(**place)


async def test_injectors_stack_and_faults_at_one_point_keep_their_order(root):
    seen = []
    inner = Injector(root, Call(lambda: seen.append("inner"), after="built"))
    outer = Injector(inner, *(Call(lambda name=name: seen.append(name), after="built") for name in "ab"))
    ok(await commit(await begin(root, PUT), plumbing=outer))
    assert (seen, outer.steps) == (["a", "b", "inner"], inner.steps)


async def test_a_callback_does_not_hold_the_commits_lock(root):
    results = []

    async def rival():
        results.append(await with_checkout_lock(root, pytest.fail, wait=BRIEFLY))

    ok(await commit(await begin(root, PUT), plumbing=Injector(root, Call(rival, after="checkout"))))
    assert isinstance(failed(results[0]), CheckoutLocked)


async def test_what_a_callback_raises_reaches_the_test_as_it_is(root):
    session = await begin(root, PUT)
    with pytest.raises(ZeroDivisionError):
        await commit(session, plumbing=Injector(root, Call(lambda: 1 / 0, after="checkout")))
    assert ok(await commit(session)).kind == "committed"


def test_a_plan_that_was_not_unpacked_is_refused_at_once(tmp_path):
    with pytest.raises(TypeError, match=r"\*plan"):
        Injector(tmp_path, [Fail(before="swap")])


@pytest.mark.parametrize(
    "make",
    [lambda: Fail(before=1, skip=0.5), lambda: Fail(before=1, times=1.5), lambda: Call("commit", before=1)],
)
def test_a_fault_with_a_wrong_argument_is_refused_when_it_is_made(make):
    with pytest.raises(TypeError):
        make()
