"""A person's git commands run during a landing. None loses a write, and none that was meant is undone."""

import os
import subprocess
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from memhtml import Store
from memhtml._core.landing.recovery import bystanders
from memhtml.testing import Call, Fail, Injector, inject
from tests.session.kit import FILES, A, B, P, leave_it_to_git, root, shim_git, status, template, tip
from tests.store.facts import fact, write
from tests.support import assert_clean, failed, git, ok

__all__ = ["root", "template"]

COMMANDS = ["commit -qam mine", "stash -q", "stash -qu", "reset -q --hard", "clean -fdq"]


def at_tip(root):
    return git(root, "ls-tree", "-r", "--name-only", "HEAD").splitlines()


def commit_everything(root):
    """What a person does next. It drops whatever the checkout wrongly shows as deleted."""
    (root / "notes.txt").write_text("mine")
    git(root, "add", "notes.txt")
    git(root, "commit", "-qam", "notes")


@pytest.mark.parametrize("step", ["checkout-index", "update-ref"])
@pytest.mark.parametrize("command", COMMANDS)
async def test_a_command_inside_a_landing_loses_no_record(root, tmp_path, monkeypatch, command, step):
    once = f'mkdir "{tmp_path}/once" 2>/dev/null && env -u GIT_INDEX_FILE "$GIT" -C "$2" {command} >&2'
    with monkeypatch.context() as patch:
        leave_it_to_git(patch)
        shim_git(patch, tmp_path, f'case "$*" in *{step}*) {once};; esac')
        ok(await Store(root).move(B, P))
    assert (tmp_path / "once").exists()
    assert_clean(root)
    commit_everything(root)
    assert P in at_tip(root) and B not in at_tip(root)


@pytest.mark.parametrize("command", COMMANDS[1:4])
async def test_a_checkout_that_is_undone_by_someone_who_deleted_our_lock_is_made_again(root, command):
    def undo():
        (root / ".git/index.lock").unlink()
        git(root, *command.split())

    faults = Injector(root, Call(undo, before="swap"))
    path = await write(Store(root, plumbing=faults))
    assert_clean(root)
    assert path in at_tip(root) and not faults.unfired


@contextmanager
def paused(root, tmp_path, setting, *command):
    """Run a git command that stops in a hook until the block ends. ``setting`` installs that hook."""
    hook = tmp_path / "post-index-change"
    wait = f'while ! test -e "{tmp_path}/go"; do sleep 0.01; done'
    hook.write_text(f'#!/bin/sh\ntouch "{tmp_path}/inside"; {wait}; exit 1\n')
    hook.chmod(0o755)
    with subprocess.Popen(["git", "-C", root, "-c", setting, *command], stderr=subprocess.DEVNULL) as child:
        try:
            while not (tmp_path / "inside").exists():
                assert child.poll() is None
                time.sleep(0.01)
            yield
        finally:
            (tmp_path / "go").touch()


async def test_writes_that_a_racing_reset_rewound_are_put_back(root, tmp_path, caplog):
    store = Store(root)
    with paused(root, tmp_path, f"core.hooksPath={tmp_path}", "reset", "-q", "--hard"):
        paths = {await write(store, "One"), await write(store, "Two")}
    assert not paths & {*at_tip(root)}
    ok(await store.doctor(fix=True))
    assert paths <= {*at_tip(root)}
    assert_clean(root)
    assert "dropped-write" in [record.memhtml.get("what") for record in caplog.records]


@pytest.mark.parametrize("cut", [None, "before", "after"])
async def test_a_power_cut_does_not_stop_rewound_writes_from_being_put_back(root, tmp_path, monkeypatch, cut):
    """The power is cut before the repair begins, or on either side of its move of the branch."""
    store = Store(root)
    with paused(root, tmp_path, f"core.hooksPath={tmp_path}", "reset", "-q", "--hard"):
        path = await write(store, "One")

    if cut:
        with inject(Fail(**{cut: "swap"})) as injector:
            failed(await store.write(fact("Lost")))
        assert injector.phases.count("built") == 1  # that of the repair
    for unsynced in (".git/index", ".memhtml/run/recovery.json"):
        (root / unsynced).write_bytes(b"")
    await write(store, "Two")
    git(root, "add", "-A")
    commit_everything(root)
    assert path in at_tip(root)


@pytest.mark.parametrize("commits_again", [False, True])
async def test_writes_that_a_racing_commit_unstaged_are_put_back(root, tmp_path, commits_again):
    store = Store(root)
    (root / "draft.txt").write_text("mine")
    git(root, "add", "draft.txt")
    with paused(root, tmp_path, f"core.fsmonitor={tmp_path}/post-index-change", "commit", "-qm", "mine"):
        paths = {await write(store, "One"), await write(store, "Two")}
    assert {f"D  {path}" for path in paths} < {*status(root)}
    if commits_again:
        git(root, "-c", "maintenance.auto=false", "commit", "-qm", "mine")
        git(root, "gc", "-q", "--cruft")  # as newer gits do by themselves
    await write(store, "Next")
    assert status(root) == ([] if commits_again else ["A  draft.txt"])
    assert paths <= {*at_tip(root)}


@contextmanager
def paused_at(hook_name, root, tmp_path, *command):
    """Run a git command that stops, holding no lock, at the first call of a hook until the block ends."""
    (hooks := Path(tempfile.mkdtemp(dir=tmp_path))).joinpath(hook_name).write_text(
        f'#!/bin/sh\ntest -e .git/index.lock && exit 0; mkdir "{hooks}/inside" 2>/dev/null || exit 0\n'
        f'while ! test -e "{hooks}/go"; do sleep 0.01; done\n'
    )
    (hooks / hook_name).chmod(0o755)
    with subprocess.Popen(["git", "-C", root, "-c", f"core.hooksPath={hooks}", *command]) as child:
        try:
            while not (hooks / "inside").exists():
                assert child.poll() is None
                time.sleep(0.01)
            yield
        finally:
            (hooks / "go").touch()


def diverge(root):
    """Give the branch ``other`` and main a commit each. main's has ``draft.txt``."""
    for branch, name in (("-c other", "other.txt"), ("main", "draft.txt")):
        git(root, "switch", "-q", *branch.split())
        (root / name).write_text("0")
        git(root, "add", name)
        git(root, "commit", "-qm", name)


@pytest.mark.parametrize(("commits_first", "has_proc"), [(False, True), (True, True), (True, False)])
@pytest.mark.parametrize(
    "command", ["stash pop", "stash push draft.txt", "stash --keep-index", "merge --no-edit other"]
)
async def test_a_write_that_overtook_a_longer_command_is_kept(
    root, tmp_path, monkeypatch, command, commits_first, has_proc
):
    if not has_proc:
        monkeypatch.setattr(bystanders, "_PROC", str(tmp_path / "absent"))
    diverge(root)
    if command.startswith("stash"):
        (root / "draft.txt").write_text("1")
        git(root, *(["stash", "-q"] if "pop" in command else ["add", "draft.txt"]))
    store = Store(root)
    with paused_at("post-index-change", root, tmp_path, *command.split()):
        path = await write(store, "One")
    if commits_first:
        commit_everything(root)
    await write(store, "Next")
    (root / "last.txt").touch()
    git(root, "add", "last.txt")
    git(root, "commit", "-qam", "last")
    assert path in at_tip(root)


async def test_a_write_that_an_aborted_rebase_rewound_is_put_back(root, tmp_path):
    diverge(root)
    with paused_at("pre-rebase", root, tmp_path, "rebase", "other"):
        path = await write(Store(root), "One")
    git(root, "rebase", "--abort")
    assert path not in at_tip(root)
    ok(await Store(root).doctor(fix=True))
    assert path in at_tip(root)
    assert_clean(root)


async def test_a_write_that_was_staged_again_is_still_watched(root, tmp_path):
    diverge(root)
    store = Store(root)
    with paused_at("pre-rebase", root, tmp_path, "rebase", "other"):
        path = await write(store, "One")
        git(root, "rm", "-q", path)  # as the rebase's first checkout does
        ok(await store.doctor(fix=True))
    git(root, "rebase", "--abort")
    ok(await store.doctor(fix=True))
    assert path in at_tip(root)


async def test_a_rewound_write_is_put_back_after_a_merge_and_again_if_its_repair_is_rewound(root, tmp_path):
    diverge(root)
    store = Store(root)
    with paused_at("post-index-change", root, tmp_path, "reset", "-q", "--hard"):
        path = await write(store, "One")
    git(root, "reset", "-q", "--hard")
    git(root, "merge", "-q", "--no-edit", "other")
    with paused_at("post-index-change", root, tmp_path, "reset", "-q", "--hard"):
        ok(await store.doctor(fix=True))
        assert path in at_tip(root)
    assert path not in at_tip(root)
    ok(await store.doctor(fix=True))
    assert path in at_tip(root)


@pytest.mark.parametrize(
    "commands",
    [
        ["reset -q --hard HEAD~"],
        ["reset -q HEAD~", "reset -q"],
        ["reset -q --soft HEAD~"],
        ["revert --no-edit HEAD"],
        ["rm -q PATH"],
        ["rm -q --cached PATH"],
        ["rm -q --cached PATH", "commit -qm untrack"],
        ["rm -q --cached PATH", "commit -qm untrack", "commit -q --amend -m again"],
    ],
    ids=" then ".join,
)
async def test_what_a_person_does_to_the_last_write_on_purpose_stays(root, commands):
    store = Store(root)
    path = await write(store)
    for command in commands:
        git(root, *command.replace("PATH", path).split())
    before = tip(root), status(root)
    await write(store, "Next")
    assert (tip(root, "HEAD~"), status(root)) == before


async def test_a_record_that_a_person_emptied_stays_empty(root):
    store = Store(root)
    path = await write(store)
    for emptied in (path, A):
        (root / emptied).write_text("")
    os.utime(root / path, (time.time() + 0.01,) * 2)  # nobody is quicker than the file system's clock
    assert failed(await store.move(path, P)).paths == (path,)
    await write(store, "Next")
    assert sorted(status(root)) == sorted([f" M {A}", f" M {path}"])


async def test_a_lock_that_git_holds_for_a_moment_is_waited_for(root, caplog, monkeypatch):
    lock = root / ".git/index.lock"
    lock.touch()
    caplog.set_level("INFO", "memhtml")

    def unlock_when_noticed(record):
        return record.memhtml.get("tag") == "git-locked" and not lock.unlink()

    monkeypatch.setattr(caplog.handler, "filters", [unlock_when_noticed])
    assert await write(Store(root)) in at_tip(root)
    assert [record.memhtml["event"] for record in caplog.records] == ["retry"]


async def test_writes_get_through_an_auto_commit_loop(root):
    stop, store = threading.Event(), Store(root)

    def auto_commit():
        while not stop.is_set():
            (root / "notes.txt").write_text(str(time.time_ns()))
            for command in (["add", "-A"], ["commit", "-qm", "auto"]):
                subprocess.run(["git", "-C", root, *command], capture_output=True)

    (editor := threading.Thread(target=auto_commit)).start()
    try:
        paths = {ok(await store.write(fact(f"Fact {number}"))).path for number in range(3)}
        # The writes may have won every race for the index so far.
        while "auto" not in git(root, "log", "--format=%s").splitlines():
            assert editor.is_alive()
            time.sleep(0.01)
        moved = {ok(await store.move(path, "projects/x/")).to for path in paths}
    finally:
        stop.set()
        editor.join()
    ok(await store.doctor(fix=True))
    commit_everything(root)
    assert {
        path for path in at_tip(root) if path.startswith(("areas/", "projects/x/")) and ".html" in path
    } == {
        *moved,
        *(path for path in FILES if path.startswith("areas/")),
    }
    assert "auto" in git(root, "log", "--format=%s").splitlines()
    assert_clean(root)
