"""A process is killed in the middle of a commit, and the next call puts things right."""

import json
import os
import sys

import pytest

from memhtml import Store
from memhtml._core.landing.recovery import repairs
from memhtml.record import Draft
from memhtml.session import (
    CheckoutLocked,
    Committed,
    Label,
    RebaseNeeded,
    SessionPending,
    append_ops,
    land_session,
    rebase_session,
    replace_ops,
    save_session,
    session_state_file,
    start_session,
    with_checkout_lock,
)
from memhtml.testing import Call, Fail, Injector
from tests.session.kit import (
    BRIEFLY,
    FILES,
    OTHER_PUT,
    PUT,
    B,
    H,
    P,
    archive,
    begin,
    commit,
    commit_past_the_lock,
    die,
    landed,
    leave_it_to_git,
    python,
    shim_git,
    status,
    stored,
    tip,
    write,
)
from tests.support import assert_clean, failed, git, ok

OPS = (PUT, Label(H, "a:b"), archive(B))
PATHS = (f"archive/2026/{B}", B, H, P)


async def left_pending(root, **point):
    """A copy of the session from before a commit that failed at this point. It is quicker than a kill."""
    session = await begin(root, *OPS)
    failed(await commit(session, plumbing=Injector(root, Fail(**point))))
    assert (await stored(root)).pending
    return session


def die_inside(root, monkeypatch, tmp_path, command, script):
    """Commit in a process whose git runs ``script``, with the store as $2, when asked for ``command``."""
    with monkeypatch.context() as patch:
        leave_it_to_git(patch)
        shim_git(patch, tmp_path, f'case "$*" in *{command}*) {script};; esac')
        assert python("tests.session.dying", root, "s", "after", "cleared").returncode == -9


@pytest.mark.parametrize(
    ("point", "recovered"), [("built", False), ("pending", False), ("checkout", False), ("swap", True)]
)
async def test_a_retry_after_a_kill_lands_the_log_once_even_from_an_old_copy(root, point, recovered):
    session = await begin(root, *OPS)
    die(root, "after", point)
    assert (await stored(root)).ops == OPS
    outcome = ok(await commit(session, wait=BRIEFLY))
    assert outcome == Committed(sha=tip(root), paths=PATHS, recovered=recovered, worktree_synced=True)
    assert landed(root) == [outcome.sha]
    assert ((await stored(root)).ops, (await stored(root)).pending) == ((), None)
    assert_clean(root)


async def test_an_append_after_a_kill_past_the_swap_starts_from_that_commit(root):
    session = await begin(root, *OPS)
    die(root, "after", "swap")
    sha = tip(root)
    commit_past_the_lock(root, {"notes.txt": "x"})
    appended = ok(await append_ops(session, [OTHER_PUT]))
    assert (appended.base_sha, appended.ops, appended.pending) == (sha, (OTHER_PUT,), None)
    assert await stored(root) == appended


async def test_an_append_keeps_the_ops_of_a_commit_that_did_not_land(root):
    appended = ok(await append_ops(await left_pending(root, before="swap"), [OTHER_PUT]))
    assert (appended.ops, appended.pending) == ((*OPS, OTHER_PUT), None)


async def test_an_append_that_cannot_settle_adds_nothing(root):
    session = await left_pending(root, after="swap")
    broken = Injector(root, Fail(before="is_ancestor"))
    assert failed(await append_ops(session, [OTHER_PUT], plumbing=broken)).tag == "session.settle"
    assert (await stored(root)).ops == OPS


async def test_ops_cannot_be_replaced_under_a_pending_commit(root):
    session = await left_pending(root, after="swap")
    before = session_state_file(root, "s").read_bytes()
    failure = failed(await replace_ops(session, []))
    assert failure == SessionPending(id="s", pending=tip(root))
    assert str(failure).startswith("session.pending: ") and "memhtml session commit --id s" in str(failure)
    assert session_state_file(root, "s").read_bytes() == before


async def test_saving_an_old_copy_keeps_the_record_of_a_pending_commit(root):
    session = await left_pending(root, after="swap")
    ok(await save_session(rebase_session(session, tip(root))))
    assert (await stored(root)).pending == tip(root)
    assert ok(await land_session(root, "s", "m")).outcome.recovered


async def test_a_forced_start_first_undoes_what_the_old_log_left(root):
    await begin(root, *OPS)
    die(root, "after", "checkout")
    assert status(root)
    ok(await start_session(root, "s", tip(root), force=True))
    assert_clean(root)


async def test_a_file_that_another_writer_swept_into_its_commit_stays(root):
    session = await begin(root, PUT)
    die(root, "after", "checkout")
    (root / ".git/index.lock").unlink(missing_ok=True)  # as git tells them to
    git(root, "commit", "-qm", "everything that is staged")
    assert ok(await commit(await stored(root))) == RebaseNeeded(main_sha=tip(root), overlapping=(P,))
    assert (root / P).read_text() == PUT.html
    assert await stored(root) == session
    assert_clean(root)


async def test_any_writer_repairs_the_checkout_and_keeps_a_users_edit(root):
    await begin(root, *OPS)
    die(root, "after", "checkout")
    write(root, {H: "edited after the crash"})
    assert ok(await commit(await begin(root, OTHER_PUT, id="other"))).kind == "committed"
    assert status(root) == [f" M {H}"]
    assert ((root / H).read_text(), (root / B).read_text()) == ("edited after the crash", FILES[B])


async def test_a_checkout_that_the_typescript_tool_left_moved_is_put_back(root):
    session = await left_pending(root, after="pending")
    git(root, "update-index", "--refresh")
    git(root, "read-tree", "-m", "-u", "HEAD", (await stored(root)).pending)
    ok(await append_ops(session, []))
    assert_clean(root)


async def test_a_commit_pending_on_an_unborn_ref_did_not_land(root):
    session = await begin(root, PUT, ref="refs/heads/curate/today")
    failed(await commit(session, plumbing=Injector(root, Fail(after="pending"))))
    outcome = ok(await commit(await stored(root)))
    assert (outcome.recovered, outcome.sha) == (False, tip(root, session.ref))


@pytest.mark.parametrize("pending", ["f" * 40, "", "--all"])
async def test_a_pending_that_names_no_commit_is_dropped(root, pending):
    session, file = await begin(root, PUT), session_state_file(root, "s")
    file.write_text(json.dumps(json.loads(file.read_text()) | {"pending": pending}))
    assert not ok(await commit(session)).recovered


@pytest.mark.tuned_only("it kills git commands that the recipe does not run")
async def test_a_kill_while_files_are_written_leaves_nothing_for_the_user_to_do(root, monkeypatch, tmp_path):
    session = await begin(root, *OPS)
    half = f'printf "<!doctype ht" > "$2/{P}"; rm "$2/{H}"; touch "$2/.git/index.lock"; kill -9 $PPID $$'
    die_inside(root, monkeypatch, tmp_path, "checkout-index", half)
    monkeypatch.setattr("memhtml._core.git.lease._PATIENCE", 0.05)
    assert ok(await commit(session)).paths == PATHS
    assert (root / P).read_text() == PUT.html
    assert_clean(root)


@pytest.mark.parametrize(("content", "removed"), [("", True), ("f" * 40, False)])
async def test_a_ref_lock_is_removed_only_if_a_killed_child_could_have_left_it(
    root, monkeypatch, tmp_path, content, removed
):
    if (root / ".git/reftable").is_dir():
        pytest.skip("reftable's lock file holds no commit id")
    session, lock = await begin(root, PUT), root / ".git/refs/heads/main.lock"
    die_inside(root, monkeypatch, tmp_path, "update-ref", f'printf "{content}" > "{lock}"; kill -9 $PPID $$')
    monkeypatch.setattr("memhtml._core.git.lease._PATIENCE", 0.05)
    await commit(session)
    assert (lock.exists(), len(landed(root))) == (not removed, int(removed))


async def test_a_git_child_that_outlives_its_parent_keeps_the_next_writer_out(root, monkeypatch, tmp_path):
    session, gate = await begin(root, PUT), tmp_path / "gate"
    os.mkfifo(gate)
    die_inside(root, monkeypatch, tmp_path, "update-ref", f'kill -9 $PPID; read line < "{gate}"')
    try:
        assert isinstance(failed(await commit(session, wait=BRIEFLY)), CheckoutLocked)
    finally:
        gate.write_text("go\n")
    assert ok(await commit(session)).recovered
    assert len(landed(root)) == 1
    assert_clean(root)


async def test_a_recovery_record_of_this_version_is_followed_and_a_newer_one_refused(root):
    session = await left_pending(root, after="pending")
    pending, file = (await stored(root)).pending, root / ".memhtml/run/landing.json"
    record = {
        "torn": True,
        "ref": session.ref,
        "expected": tip(root),
        "from_sha": tip(root),
        "to_sha": pending,
    }
    write(root, {P: PUT.html[:40]})
    file.write_text(json.dumps(record | {"version": 2}))
    assert "version 2" in str(failed(await commit(session)))
    file.write_text(json.dumps(record | {"version": 1, "adopted": []}))
    assert ok(await commit(session)).kind == "committed"


@pytest.mark.skipif(sys.platform == "darwin", reason="macOS syncs through fcntl")
@pytest.mark.tuned_only("the recipe writes no pack")
async def test_objects_then_the_log_then_the_ref_are_on_the_disk_before_the_log_is_cleared(root, monkeypatch):
    session, synced, fsync = await begin(root, PUT), [], os.fsync
    watched = (".git/objects/pack", ".git/objects", ".memhtml/sessions", ".git/refs/heads")
    names = {(root / name).stat().st_ino: name for name in watched}
    monkeypatch.setattr(os, "fsync", lambda fd: (synced.append(names.get(os.fstat(fd).st_ino)), fsync(fd)))
    ok(await commit(session))
    assert list(filter(None, synced)) == [*watched, ".memhtml/sessions"]


async def test_each_kind_of_write_looks_for_a_killed_writer_once(root, monkeypatch):
    looks = []
    looking = repairs.Repair(lambda fx, site, note: looks.append(site.root), pytest.fail)
    monkeypatch.setattr(repairs, "REPAIRS", (looking, *repairs.REPAIRS))
    ok(await Store(root).write(Draft(title="Figs", body="Figs swell.")))
    ok(await commit(await begin(root, PUT)))
    await begin(root, OTHER_PUT, id="t")
    assert ok(await land_session(root, "t", "m")).outcome.kind == "committed"
    assert looks == [root] * 3


async def test_a_later_write_under_one_lock_repairs_what_an_earlier_one_could_not(root):
    faults = Injector(root, Fail(before="swap"), Fail(before="restore_checkout"))

    async def write_twice():
        failed(await Store(root, plumbing=faults).write(Draft(title="Figs", body="Figs swell.")))
        assert status(root)
        return await Store(root).write(Draft(title="Plums", body="Plums fall."))

    ok(await with_checkout_lock(root, write_twice))
    assert_clean(root)


async def test_a_retry_after_a_lost_race_repairs_a_rollback_that_failed(root):
    def move_the_ref():
        git(
            root,
            "update-ref",
            "HEAD",
            git(root, "commit-tree", "-p", "HEAD", "-m", "m", "HEAD^{tree}").strip(),
        )

    faults = Injector(root, Call(move_the_ref, before="swap"), Fail(before="restore_checkout"))
    ok(await Store(root, plumbing=faults).write(Draft(title="Figs", body="Figs swell.")))
    assert not faults.unfired
    assert_clean(root)


async def test_the_pack_is_released_when_the_factory_spells_the_root_another_way(root, tmp_path):
    (alias := tmp_path / "alias").symlink_to(root)
    assert ok(await commit(await begin(root, PUT), plumbing=Injector(alias))).kind == "committed"
    assert not list(root.glob(".git/objects/pack/*.keep"))
