"""Whatever goes wrong at whichever step, a batch lands whole and once or not at all, and a retry finishes."""

import itertools
import os
import shutil
import tempfile
from functools import partial
from pathlib import Path

import pytest
from hypothesis import given, settings

from memhtml.effect import run
from memhtml.session import rebase_session
from memhtml.testing import PHASES, Call, Fail, Injector, fault_plans, op_batches
from tests.literal import METHODS
from tests.session.kit import PUT, begin, commit, commit_past_the_lock, landed, status, stored, tip, view
from tests.support import assert_clean, git, ok

AT = "2026-06-01T00:00:00Z"
BATCHES = op_batches(view())


def files(root):
    """The tip's tree, less what the rival writes."""
    return [
        line for line in git(root, "ls-tree", "-r", "HEAD").splitlines() if not line.endswith("rival.txt")
    ]


def rival(root):
    commit_past_the_lock(root, {"rival.txt": os.urandom(8).hex()})


async def undisturbed(root, ops):
    """The tree that the batch makes, and the steps that it takes."""
    watcher = Injector(root)
    assert ok(await commit(await begin(root, *ops), archived_at=AT, plumbing=watcher)).kind == "committed"
    return files(root), watcher.steps


async def survive(root, ops, injector, whole):
    untouched = files(root)
    session = await begin(root, *ops)
    for _ in range(5):  # more tries than there are faults
        await commit(rebase_session(session, tip(root)), archived_at=AT, plumbing=injector)
        session, commits = await stored(root), landed(root)
        assert (len(commits), files(root)) in ((0, untouched), (1, whole))
        assert session.ops == ops or (commits and not session.ops)
        if not session.ops:
            break
    assert (session.ops, session.pending, [session.base_sha]) == ((), None, commits)


@pytest.fixture(scope="module")
def cases(template, tmp_path_factory, recipe):
    """Generated batches with the tree that each makes, and every point of a commit."""
    drawn = []

    @settings(max_examples=100)
    @given(BATCHES)
    def draw(ops):
        drawn.append(ops)

    draw()
    batches = sorted(dict.fromkeys(drawn), key=lambda ops: -len({op.kind for op in ops}))[:12]
    assert len({op.kind for ops in batches for op in ops}) == 7
    roots = (shutil.copytree(template, tmp_path_factory.mktemp("whole") / "store") for _ in batches)
    wholes, steps = zip(*(run(undisturbed(*case)) for case in zip(roots, batches, strict=True)), strict=True)
    if recipe == "literal":  # its steps vary with the batch, so they go by name
        common = set.intersection(*({step.method for step in taken} for taken in steps))
        points = sorted(common.intersection(METHODS))
        assert "write_tree" in points
    else:
        assert len({len(taken) for taken in steps}) == 1
        points = [*PHASES, *(step.number for step in steps[0])]
    return itertools.cycle(zip(batches, wholes, strict=True)), points


@pytest.mark.long
@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize("kind", ["failure", "rival"])
async def test_one_fault_at_every_step(template, tmp_path, cases, kind, when):
    batches, points = cases
    for point, (ops, whole) in zip(points, batches, strict=False):
        root = shutil.copytree(template, tmp_path / str(point))
        fault = Fail(**{when: point}) if kind == "failure" else Call(partial(rival, root), **{when: point})
        injector = Injector(root, fault)
        print(fault, ops)
        await survive(root, ops, injector, whole)
        assert not injector.unfired
        assert (root / "rival.txt").exists() == (kind == "rival")
        assert_clean(root)


@pytest.mark.long
def test_several_faults_in_a_commit_and_in_its_recovery(template, tmp_path, recipe):
    root = tmp_path / "store"

    @settings(max_examples=30 if recipe == "tuned" else 10)
    @given(BATCHES, fault_plans(rival=partial(rival, root)))
    def check(ops, plan):
        clean = shutil.copytree(template, Path(tempfile.mkdtemp(dir=tmp_path)) / "store")
        whole, _ = run(undisturbed(clean, ops))
        shutil.rmtree(root, ignore_errors=True)
        shutil.copytree(template, root)
        run(survive(root, ops, Injector(root, *plan), whole))
        assert_clean(root)

    check()


async def test_a_rollback_that_fails_is_a_warning_and_is_finished_by_the_next_call(root, caplog):
    session = await begin(root, PUT)
    injector = Injector(root, Fail(before="swap"), Fail(before="restore_checkout"))
    await commit(session, plumbing=injector)
    assert status(root) and "repair" in caplog.text
    assert ok(await commit(session)).kind == "committed"
    assert_clean(root)
