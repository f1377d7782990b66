import subprocess
import sys

import pytest
from hypothesis import Phase, find, given, settings

from memhtml.record import parse_record
from memhtml.session import Put, validate_ops
from memhtml.testing import Call, Fail, Kill, fault_plans, memory_head, op_batches, records, temporary_store
from tests.session.kit import FILES, A, view
from tests.support import assert_clean, ok

QUICKLY = settings(phases=[Phase.generate], max_examples=500)


async def test_a_temporary_store_holds_the_files_given_and_is_removed():
    with pytest.raises(LookupError), temporary_store({A: FILES[A], "areas/bad.html": b"\xff"}) as store:
        assert ok(await store.read(A)).html == FILES[A]
        assert "areas/bad.html" in ok(await store.head()).skipped_files()
        assert_clean(store.root)
        raise LookupError
    assert not store.root.parent.exists()


def test_a_store_that_cannot_be_made_says_why():
    with pytest.raises(RuntimeError, match="git cannot hold"), temporary_store({"../x": ""}):
        pass


@settings(max_examples=60)
@given(records())
def test_a_generated_record_reads_back_and_can_be_put(record):
    assert ok(parse_record(record.html)).claim == record.claim
    assert validate_ops(memory_head({}), [Put(record.path, record.html)]) == ()


def test_batches_are_valid_unless_asked_not_to_be():
    head = view()

    @settings(max_examples=40)
    @given(op_batches(head))
    def check(ops):
        assert ops and validate_ops(head, ops) == ()

    check()
    assert find(op_batches(head, valid=False), lambda ops: validate_ops(head, ops), settings=QUICKLY)
    assert find(op_batches(max_size=1), bool, settings=QUICKLY)[0].kind == "put"


@settings(max_examples=30)
@given(fault_plans(max_size=2))
def test_a_plan_only_fails_steps_by_default(plan):
    assert 1 <= len(plan) <= 2 and {type(fault) for fault in plan} == {Fail}


def test_a_plan_may_call_a_rival_and_kill():
    plans = fault_plans(rival=print, kill=True)
    assert find(plans, lambda plan: {type(fault) for fault in plan} >= {Call, Kill}, settings=QUICKLY)


def test_without_hypothesis_the_strategies_say_how_to_get_it_and_the_rest_works():
    script = """
import sys
sys.modules["hypothesis"] = None
from memhtml import testing
with testing.temporary_store() as store:
    testing.Injector(store.root, testing.Fail(before="swap"))
for strategy in (testing.drafts, testing.records, testing.op_batches, testing.fault_plans):
    try:
        strategy()
    except ImportError as error:
        print(error)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.count(" 'hypothesis>=") == 4, done.stderr
