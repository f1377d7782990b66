"""`literal` reaches git through the reference's methods, so a fault in any of them fires."""

import pytest

from memhtml import Store
from memhtml.git import literal
from memhtml.record import Draft
from memhtml.testing import PHASES, Fail, Injector
from tests.literal import METHODS, literal_recipe, reference_only
from tests.session.kit import A, B, root, template, tip
from tests.support import assert_clean, failed, git, ok

__all__ = ["root", "template"]

DRAFT = Draft(title="Pears", body="Pears ripen.")
RECIPE = [
    *(
        "read_tree",
        "hash_object_write",
        "update_index_remove",
        "update_index_add",
        "write_tree",
        "commit_tree",
    ),
    *("diff_tree_paths", "dirty_paths", "read_tree_into_worktree", "update_ref"),
]


def injector_inside(root, *faults):
    injector = Injector(reference_only(root), *faults)
    return injector, literal(injector)


def injector_outside(root, *faults):
    injector = Injector(literal_recipe(root), *faults)
    return injector, injector


both_ways = pytest.mark.parametrize("compose", [injector_inside, injector_outside])


@both_ways
async def test_a_store_commits_by_the_recipe(root, compose):
    injector, plumbing = compose(root)
    ok(await Store(root, plumbing=plumbing).archive(B))
    assert len(METHODS) == 15
    assert [step.method for step in injector.steps if step.method in RECIPE] == RECIPE
    assert injector.phases == PHASES
    assert not (root / B).exists()
    assert_clean(root)


@both_ways
async def test_a_fault_in_any_step_fails_the_commit_and_changes_nothing(root, compose):
    before = tip(root)
    for point in (*RECIPE, "swap"):
        _, plumbing = compose(root, Fail(before=point))
        assert failed(await Store(root, plumbing=plumbing).archive(B)).reason == f"injected before {point}"
        assert (tip(root), git(root, "status", "--porcelain")) == (before, "")


async def test_a_failed_swap_is_undone_by_the_reverse_merge(root):
    injector, plumbing = injector_inside(root, Fail(before="update_ref"))
    failed(await Store(root, plumbing=plumbing).archive(A))
    forth, back = (step.args for step in injector.steps if step.method == "read_tree_into_worktree")
    assert back == forth[::-1]


@pytest.mark.parametrize("hash", ["sha1", "sha256"])
async def test_it_can_make_a_store(tmp_path, hash):
    git(tmp_path, "init", "-q", "-b", "main", f"--object-format={hash}")
    store = Store(tmp_path, plumbing=literal_recipe(tmp_path))
    ok(await store.init())
    assert ok(await store.write(DRAFT)).commit_sha == tip(tmp_path)
    assert_clean(tmp_path)


def test_a_root_is_not_a_factory(tmp_path):
    with pytest.raises(TypeError, match="factory must be"):
        literal(tmp_path)
