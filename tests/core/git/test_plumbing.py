import os
import subprocess

import pytest

from memhtml._core.git.process import attempt, run_git
from memhtml._core.git.refs import is_ref_name
from memhtml.git import GIT_REPO_SELECTION_ENV, IndexEntry, RefEntry, git_path_of, make_plumbing
from tests.session.kit import MAIN, A, B, H, P, backdate, commit_by_hand, shim_git, status, tip, write
from tests.support import assert_clean, failed, git, ok


@pytest.fixture
def plumbing(root):
    return make_plumbing(root)


async def test_a_commit_is_built_in_a_private_index_then_checked_out_and_swapped_in(root, tmp_path):
    staging, base, odd = make_plumbing(root, tmp_path / "index"), tip(root), 'areas/"é"\n.html'
    blob = ok(await staging.hash_object_write(b"a\r\n\xff"))
    ok(await staging.read_tree(base))
    ok(await staging.update_index_remove([B, "absent"]))
    ok(await staging.update_index_add([IndexEntry(path=odd, sha=blob)]))
    sha = ok(await staging.commit_tree(ok(await staging.write_tree()), [base], "subject\n\nbody é\n"))
    assert (tip(root), status(root)) == (base, [])
    assert ok(await staging.diff_tree_paths(base, sha)) == (odd, B)

    write(root, {H: "edited"})
    backdate(root / B, 1000)
    ok(await staging.read_tree_into_worktree(base, sha))
    assert ok(await staging.update_ref(MAIN, sha, base)) == "updated"
    assert git(root, "log", "-1", "--format=%P %B") == f"{base} subject\n\nbody é\n"
    assert ((root / odd).read_bytes(), status(root)) == (b"a\r\n\xff", [f" M {H}"])


async def test_without_an_index_file_nothing_is_staged(root, plumbing):
    entry = IndexEntry(path=P, sha=tip(root, f"HEAD:{A}"))
    for staging in (
        plumbing.read_tree("HEAD^"),
        plumbing.update_index_add([entry]),
        plumbing.update_index_remove([A]),
        plumbing.write_tree(),
    ):
        assert failed(await staging).exit_code is None
    assert status(root) == []


async def test_a_path_that_git_would_skip_in_silence_is_a_failure(root, tmp_path):
    entry = IndexEntry(path="areas/.git/x.html", sha=tip(root, f"HEAD:{A}"))
    assert (
        failed(await make_plumbing(root, tmp_path / "index").update_index_add([entry])).command
        == "update-index"
    )


async def test_the_checkout_is_not_moved_over_an_edit_and_the_failure_names_no_path(root, plumbing):
    write(root, {A: "edited"})
    failure = failed(await plumbing.read_tree_into_worktree("HEAD", "HEAD^"))
    assert (failure.tag, failure.command, failure.exit_code) == ("GitFailure", "read-tree", 128)
    assert A not in repr(failure) and (root / A).read_text() == "edited"


async def test_a_briefly_held_index_lock_is_waited_for(root, plumbing, monkeypatch):
    lock = root / ".git/index.lock"
    lock.touch()
    monkeypatch.setattr("time.sleep", lambda _: lock.unlink(missing_ok=True))
    ok(await plumbing.read_tree_into_worktree("HEAD", "HEAD^"))
    assert not (root / A).exists()


@pytest.mark.parametrize("packed", [False, True])
async def test_names_resolve_to_commits_or_to_nothing(root, plumbing, packed):
    git(root, "tag", "-am", "a tag", "v1")
    if packed:
        git(root, "pack-refs", "--all")
    for name in ("HEAD", MAIN, "main", "v1", tip(root), tip(root)[:8]):
        assert ok(await plumbing.rev_parse(name)) == tip(root)
    for name in ("refs/heads/absent", "f" * 40, "", "--all", "HEAD^{tree}"):
        assert ok(await plumbing.rev_parse(name)) is None
    assert ok(await plumbing.head_ref()) == MAIN


async def test_head_may_be_detached_or_unborn(root, plumbing):
    git(root, "switch", "-q", "--detach")
    assert (ok(await plumbing.head_ref()), ok(await plumbing.rev_parse("HEAD"))) == (None, tip(root))
    git(root, "switch", "-q", "--orphan", "new")
    assert (ok(await plumbing.head_ref()), ok(await plumbing.rev_parse("HEAD"))) == ("refs/heads/new", None)


async def test_ancestry_includes_the_commit_itself(root, plumbing):
    answers = [
        await plumbing.is_ancestor(*ends) for ends in (("HEAD^", MAIN), ("HEAD", MAIN), (MAIN, "HEAD^"))
    ]
    assert list(map(ok, answers)) == [True, True, False]
    assert failed(await plumbing.is_ancestor("HEAD", "refs/heads/absent")).exit_code == 128


async def test_a_ref_moves_only_from_what_was_expected(root, plumbing):
    ref, new, old = "refs/heads/a/b", tip(root), tip(root, "HEAD^")
    swaps = [(new, old), (old, None), (new, None), (new, new), (new, old)]
    answers = [ok(await plumbing.update_ref(ref, *swap)) for swap in swaps]
    assert (answers, tip(root, ref)) == (["raced", "updated", "raced", "raced", "updated"], new)
    assert failed(await plumbing.update_ref(ref, "f" * 40, new)).command == "update-ref"
    assert failed(await plumbing.update_ref("refs/heads/a", new, None)).command == "update-ref"


async def test_refs_are_listed_by_prefix_and_deleted_all_or_none(root, plumbing):
    commit, tree = tip(root), tip(root, "HEAD^{tree}")
    git(root, "update-ref", "refs/x/a", commit)
    git(root, "update-ref", "refs/x/b", tree)
    listed = (
        RefEntry(ref="refs/x/a", sha=commit, committed_at=int(git(root, "log", "-1", "--format=%ct"))),
        RefEntry(ref="refs/x/b", sha=tree, committed_at=None),
    )
    ok(await plumbing.delete_refs([]))
    failed(await plumbing.delete_refs(["refs/x/a", "refs/x/bad name"]))
    assert ok(await plumbing.for_each_ref("refs/x/")) == listed
    ok(await plumbing.delete_refs(["refs/x/a", "refs/x/b"]))
    assert ok(await plumbing.for_each_ref("refs/x/")) == ()


async def test_dirty_paths_are_those_named_that_are_staged_modified_or_untracked(root, plumbing):
    write(root, {A: "edited", B: "staged", P: "untracked", "unnamed": ""})
    git(root, "add", B)
    many = [f"absent/{number}" for number in range(300)]
    assert ok(await plumbing.dirty_paths([P, H, *many, B, A])) == (A, B, P)
    assert ok(await plumbing.dirty_paths([])) == ok(await plumbing.dirty_paths(["*", ":/"])) == ()
    assert failed(await plumbing.dirty_paths([A, ""])).exit_code is None


async def test_the_environment_cannot_choose_another_repository(root, plumbing, tmp_path, monkeypatch):
    parent = tip(root, "HEAD^")
    for name in GIT_REPO_SELECTION_ENV:
        monkeypatch.setenv(name, str(tmp_path / "elsewhere"))
    assert ok(await plumbing.rev_parse("HEAD^")) == parent
    assert ok(await plumbing.dirty_paths([A])) == ()
    assert ok(await git_path_of(root, "info/exclude")) == root / ".git/info/exclude"


async def test_an_identity_that_git_has_is_used(root, plumbing, monkeypatch):
    monkeypatch.setenv("GIT_AUTHOR_NAME", "Author")
    sha = ok(await plumbing.commit_tree(tip(root, "HEAD^{tree}"), [], "m"))
    assert git(root, "log", "--format=%an %cn %ce", sha) == "Author Test test@example.com"


def test_a_git_that_hangs_is_stopped(root, tmp_path, monkeypatch):
    shim_git(monkeypatch, tmp_path, "exec sleep 600")
    failure = failed(attempt("status", run_git, root, "status", time_limit=0.05))
    assert (failure.exit_code, failure.reason) == (None, "no answer within 0.05 s")


def test_output_is_not_capped(root, tmp_path, monkeypatch):
    shim_git(monkeypatch, tmp_path, "exec head -c 70000000 /dev/zero")
    assert (
        len(ok(attempt("cat-file", run_git, root, "cat-file", stdin=b"unread" * 10**5)).stdout) == 70_000_000
    )


def test_ref_names_are_judged_as_git_judges_them():
    names = "a é a/b a.b a@b -a a..b a. a/ a//b .a a/.b a.lock a.lock/b a@{b a~ a^ a: a? a* a[ a\\"
    for name in names.split():
        accepted = subprocess.run(["git", "check-ref-format", f"refs/heads/{name}"]).returncode == 0
        assert is_ref_name(f"refs/heads/{name}") == accepted, name


async def test_a_repository_that_takes_anothers_place_is_read_afresh(root, plumbing):
    ok(await plumbing.head_ref())
    os.rename(root / ".git", root.with_name("old"))
    git(root, "init", "-q", "-b", "main", "--object-format=sha256")
    sha = commit_by_hand(root, {"x": "x"})
    git(root, "clean", "-qfdx")
    assert len(ok(await plumbing.write_tree_with(sha, {"y": b"y"}))) == 64
    assert_clean(root)


async def test_a_ref_is_not_read_before_it_is_locked(root, tmp_path, monkeypatch):
    """git would keep that `packed-refs`, and can miss two rewrites of it. It reads it to look ids up as names."""
    base = tip(root)
    sha = git(root, "commit-tree", "-p", base, "-m", "Next", "HEAD^{tree}")
    git(root, "branch", "aside")
    git(root, "pack-refs", "--all")
    monkeypatch.setenv("GIT_TRACE_REFS", str(trace := tmp_path / "trace"))
    assert ok(await make_plumbing(root).update_ref("refs/heads/aside", sha, base)) == "updated"
    assert "transaction" in trace.read_text() and f"refs/heads/{sha}" not in trace.read_text()
