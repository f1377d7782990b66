"""How a commit treats the checkout, the ref, and the many ways in which git is set up."""

import os
import subprocess

import anyio
import pytest

from memhtml import Store
from memhtml.effect import Do
from memhtml.session import (
    CheckoutLocked,
    Label,
    Landed,
    Put,
    Raced,
    RebaseNeeded,
    WorktreeDirty,
    checkout_lock,
    land_on_ref,
    rebase_session,
)
from memhtml.testing import Call, Injector
from tests.session.kit import (
    BRIEFLY,
    FILES,
    MAIN,
    OTHER_PUT,
    PUT,
    B,
    H,
    P,
    Q,
    archive,
    backdate,
    begin,
    commit,
    commit_by_hand,
    commit_past_the_lock,
    landed,
    move,
    status,
    stored,
    tip,
    write,
)
from tests.support import assert_clean, failed, git, ok

CURATE = "refs/heads/curate/today"


async def test_an_unborn_ref_is_created_and_the_checkout_left_alone(root):
    base = tip(root)
    outcome = ok(await commit(await begin(root, PUT, ref=CURATE)))
    assert (outcome.worktree_synced, tip(root, CURATE), tip(root, f"{CURATE}^")) == (False, outcome.sha, base)
    assert tip(root) == base
    assert_clean(root)


async def test_a_detached_checkout_stays_where_it_is(root):
    git(root, "switch", "-q", "--detach")
    outcome = ok(await commit(await begin(root, PUT)))
    assert (outcome.worktree_synced, tip(root, MAIN), status(root)) == (False, outcome.sha, [])


async def test_unrelated_work_survives_and_stays_out_of_the_commit(root):
    write(root, {H: "edited", "staged.txt": "x", "loose.txt": "x"})
    git(root, "add", "staged.txt")
    before = status(root)
    ok(await commit(await begin(root, PUT)))
    assert status(root) == before == [f" M {H}", "A  staged.txt", "?? loose.txt"]
    assert git(root, "show", "--name-only", "--format=") == P


def staged_only(root):
    write(root, {B: "staged"})
    git(root, "add", B)
    write(root, {B: FILES[B]})


@pytest.mark.parametrize(
    ("spoil", "path"),
    [
        (lambda root: write(root, {P: "mine"}), P),
        (lambda root: write(root, {P: "mine", ".git/info/exclude": "p.html\n"}), P),
        (lambda root: write(root, {f"{P}/inner.txt": "mine"}), P),
        (lambda root: (root / P).symlink_to("nowhere"), P),
        (lambda root: write(root, {B: "edited"}), B),
        (lambda root: write(root, {B: None}), B),
        (lambda root: (root / B).chmod(0o755), B),
        (staged_only, B),
    ],
    ids=["untracked", "ignored", "directory", "symlink", "edited", "deleted", "mode", "staged"],
)
async def test_work_at_a_path_of_the_commit_stops_it(root, spoil, path, recipe, request):
    if recipe == "literal" and request.node.callspec.id.endswith(("ignored", "directory")):
        pytest.skip(
            "the recipe asks git status, which hides an ignored file and names what a directory holds"
        )
    session, base = await begin(root, PUT, Label(B, "a:b")), tip(root)
    spoil(root)
    before = status(root)
    assert ok(await commit(session)) == WorktreeDirty(paths=(path,))
    assert (await stored(root), tip(root), status(root)) == (session, base, before)


@pytest.mark.tuned_only("the recipe gives a GitFailure here")
async def test_a_commit_does_not_write_through_a_symlinked_folder(root, tmp_path):
    (tmp_path / "outside").mkdir()
    (root / "areas/link").symlink_to(tmp_path / "outside")
    outcome = ok(await commit(await begin(root, Put("areas/link/p.html", PUT.html))))
    assert outcome == WorktreeDirty(paths=("areas/link/p.html",))
    assert os.listdir(tmp_path / "outside") == []


@pytest.mark.parametrize("name", ["a*", ":(top)a", "-a", 'a "b"\\', "a\nb", "Отчёт"])
async def test_a_path_is_itself_and_never_a_pattern_or_an_option(root, name):
    write(root, {"areas/ab.html": "dirty"})
    path = f"areas/{name}.html"
    assert ok(await commit(await begin(root, Put(path, PUT.html)))).paths == (path,)
    assert ok(await commit(await begin(root, Label(path, "a:b"), id="t"))).paths == (path,)
    assert status(root) == ["?? areas/ab.html"]


async def test_a_file_that_was_only_touched_is_clean(root):
    backdate(root / B, 1000)
    assert ok(await commit(await begin(root, archive(B)))).kind == "committed"
    assert_clean(root)


async def test_a_commit_waits_for_the_locks_holder_and_finds_that_it_committed(root):
    session, waiting, results = await begin(root, PUT), anyio.Event(), []

    async def committing():
        results.append(await commit(session, plumbing=Injector(root, Call(waiting.set, after="pending"))))

    async with anyio.create_task_group() as group:
        with Do() as fx:
            async with checkout_lock(fx, root):
                group.start_soon(committing)
                await waiting.wait()
                sha = ok(await commit(await begin(root, OTHER_PUT, id="holder"))).sha
                assert not results
    assert ok(results[0]) == RebaseNeeded(main_sha=sha, overlapping=())
    assert await stored(root) == session
    assert not (root / P).exists()
    assert_clean(root)


async def test_a_lock_that_is_never_freed_fails_the_commit_and_leaves_nothing_pending(root):
    session = await begin(root, PUT)
    (root / ".memhtml/checkout.lock").mkdir()
    backdate(root / ".memhtml/checkout.lock", -600)
    assert isinstance(failed(await commit(session, wait=BRIEFLY)), CheckoutLocked)
    assert await stored(root) == session


async def test_a_lost_swap_leaves_the_checkout_at_the_winners_commit(root):
    session = await begin(root, PUT, archive(B))
    rival = Call(lambda: commit_past_the_lock(root, {Q: OTHER_PUT.html}), after="checkout")
    assert ok(await commit(session, plumbing=Injector(root, rival))) == RebaseNeeded(
        main_sha=tip(root), overlapping=()
    )
    assert await stored(root) == session
    assert [(root / path).exists() for path in (P, B, Q)] == [False, True, True]
    assert_clean(root)
    assert ok(await commit(rebase_session(session, tip(root)))).kind == "committed"


async def test_a_ref_that_vanishes_during_the_commit_is_a_race_at_the_parent(root):
    git(root, "branch", "side")
    session = await begin(root, PUT, ref="refs/heads/side")
    vanish = Injector(root, Call(lambda: git(root, "branch", "-D", "side"), before="swap"))
    assert ok(await commit(session, plumbing=vanish)) == RebaseNeeded(main_sha=tip(root), overlapping=())


@pytest.mark.parametrize("name", ["index.lock", "refs/heads/main.lock", "HEAD.lock"])
async def test_another_programs_lock_file_is_named_and_left(root, name, monkeypatch):
    monkeypatch.setattr("memhtml._core.git.lease._PATIENCE", 0.05)
    if name != "index.lock" and (root / ".git/reftable").is_dir():
        name = "reftable/tables.list.lock"  # which stands for every ref
    session, lock = await begin(root, PUT), root / ".git" / name
    lock.touch()
    for _ in range(2):
        failure = failed(await commit(session))
        assert name in str(failure) and name in failure.suggestions[0]
    assert lock.exists() and status(root) == []
    lock.unlink()
    assert ok(await commit(session)).kind == "committed"
    assert_clean(root)


@pytest.mark.tuned_only("the recipe knows of no other work tree")
async def test_another_worktree_that_has_the_ref_follows_and_can_stop_the_commit(root, tmp_path):
    linked = tmp_path / "linked"
    git(root, "worktree", "add", "-q", linked)
    session = await begin(linked, PUT)
    write(root, {P: "mine"})
    assert ok(await commit(session)) == WorktreeDirty(paths=(P,))
    write(root, {P: None})
    assert not ok(await commit(session)).worktree_synced
    assert (root / P).exists() and not (linked / P).exists()
    assert status(root) == status(linked) == []
    assert ok(await commit(await begin(linked, OTHER_PUT, id="t", ref="refs/heads/linked"))).worktree_synced
    assert (linked / Q).exists() and status(linked) == []


@pytest.mark.tuned_only("the recipe knows of no rebase")
async def test_a_branch_is_not_moved_while_it_is_being_rebased(root):
    session = await begin(root, PUT)
    subprocess.run(["git", "-C", root, "rebase", "-q", "--exec", "false", "HEAD^"], capture_output=True)
    assert "being rebased" in str(failed(await commit(session)))
    git(root, "rebase", "--abort")
    assert ok(await commit(session)).kind == "committed"


async def test_a_commit_lands_with_no_identity_and_every_obstacle_that_git_can_be_given(
    root, tmp_path, monkeypatch
):
    git(tmp_path, "init", "-q", "other")
    hooks = tmp_path / "hooks"
    for hook in ("pre-commit", "reference-transaction", "post-index-change"):
        write(hooks, {hook: f"#!/bin/sh\ntouch '{tmp_path}/ran'\nexit 1\n"})
        (hooks / hook).chmod(0o755)
    write(tmp_path, {"config": f"[commit]\ngpgsign=true\n[core]\nautocrlf=true\nhooksPath={hooks}\n"})
    session = await begin(root, PUT, Label(B, "a:b"))
    with monkeypatch.context() as patch:
        patch.delenv("EMAIL", raising=False)
        patch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "config"))
        patch.setenv("GIT_DIR", str(tmp_path / "other/.git"))
        patch.setenv("GIT_INDEX_FILE", str(tmp_path / "other/index"))
        ok(await commit(session))
    assert git(root, "log", "-1", "--format=%an <%ae>") == "memhtml <memhtml@localhost>"
    assert git(root, "show", f"HEAD:{P}") + "\n" == PUT.html
    assert b"\r\n" in (root / P).read_bytes()
    assert git(tmp_path / "other", "for-each-ref") == ""
    assert not (tmp_path / "ran").exists()

    git(root, "config", "core.autocrlf", "true")
    backdate(root / P, 1000)
    assert ok(await commit(await begin(root, Label(P, "a:b"), id="t"))).kind == "committed"
    assert_clean(root)


async def test_a_sha256_repository_works(tmp_path):
    git(tmp_path, "init", "-q", "-b", "main", "--object-format=sha256")
    ok(await Store(tmp_path).init())
    ok(await commit(await begin(tmp_path, PUT)))
    assert len(ok(await commit(await begin(tmp_path, move(P, Q, PUT.html), id="t"))).sha) == 64
    assert_clean(tmp_path)


async def test_packed_refs_and_a_sparse_checkout_work(root):
    git(root, "gc", "-q")
    git(root, "sparse-checkout", "set", "projects")
    outcome = ok(await commit(await begin(root, Put("projects/x/p.html", PUT.html), Label(B, "a:b"))))
    assert landed(root) == [outcome.sha]
    assert (root / "projects/x/p.html").exists() and not (root / B).exists()
    assert_clean(root)


async def test_any_commit_can_be_landed_on_a_ref(root):
    base = tip(root)
    git(root, "switch", "-qc", "side")
    side = commit_by_hand(root, {P: PUT.html, B: None})
    git(root, "switch", "-q", "main")
    ends = {"ref": MAIN, "from_sha": base, "to_sha": side}
    assert ok(await land_on_ref(root, expected=None, **ends)) == Raced(tip=base)
    write(root, {H: "edited"})
    assert ok(await land_on_ref(root, expected=base, paths=[H], **ends)) == WorktreeDirty(paths=(H,))
    assert ok(await land_on_ref(root, expected=base, paths=[P, B], **ends)) == Landed(worktree_synced=True)
    assert (tip(root), status(root)) == (side, [f" M {H}"])
