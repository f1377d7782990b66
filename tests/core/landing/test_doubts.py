"""A write that git took back, with no sign of a race, is named with a command that brings it back."""

import re
import subprocess

import pytest

from memhtml import Store
from memhtml._core.landing.recovery import races
from tests.crashes.test_other_git import at_tip, commit_everything, diverge, paused_at
from tests.session.kit import A
from tests.store.facts import fact, write
from tests.support import assert_clean, cli, git, ok


def run_in_a_shell(command):
    subprocess.run(command, shell=True, check=True, capture_output=True, cwd="/")


async def dropped(store):
    return ok(await store.doctor()).dropped


@pytest.mark.parametrize("commits_first", [False, True])
async def test_the_next_write_names_what_an_unseen_command_dropped(
    root, tmp_path, monkeypatch, commits_first
):
    monkeypatch.setattr(races, "may_be_overtaking", lambda root: False)  # as from another container
    diverge(root)
    (root / "draft.txt").write_text("1")
    git(root, "stash", "-q")
    store = Store(root)
    with paused_at("post-index-change", root, tmp_path, "stash", "pop"):
        path = await write(store, "One")
    if commits_first:
        commit_everything(root)
    [before] = await dropped(store)
    [warning] = ok(await store.write(fact("Next"))).warnings
    assert path in warning and before.paths == (path,) and await dropped(store) == (before,)
    assert not ok(await store.write(fact("Later"))).warnings
    run_in_a_shell(re.search("`(.*)`", warning)[1])
    git(root, "commit", "-qam", "more", "--allow-empty")
    assert ok(await store.read(path)).title == "One" and not await dropped(store)
    ok(await store.archive(path))
    assert not await dropped(store)


@pytest.mark.parametrize("commits", [False, True])
async def test_doctor_remembers_a_whole_change_and_its_command_fits_what_came_since(root, commits):
    store = Store(root)
    done = ok(await store.correct(A, fact("Better")))
    git(root, "read-tree", "--reset", "-u", "HEAD~")
    assert ok(await store.apply([fact("Next")])).results[0].warnings
    expected = git(root, "rev-parse", "HEAD^{tree}")
    if commits:
        git(root, "commit", "-qm", "mine")
    [found] = await dropped(store)
    assert {A, done.path} < set(found.paths)
    run_in_a_shell(found.command)
    assert git(root, "rev-parse", "HEAD^{tree}") == expected
    assert_clean(root)


@pytest.mark.parametrize("commits", [False, True])
async def test_a_git_rm_gets_no_warning_where_no_command_can_have_raced(root, commits):
    if (root / ".git/reftable").exists():
        pytest.skip("reftable keeps no times by which to tell")
    store = Store(root)
    paths = [await write(store, "One"), await write(store, "Two")]
    git(root, "rm", "-q", *paths)
    if commits:
        git(root, "commit", "-qm", "mine")
    assert not await dropped(store)
    assert not ok(await store.write(fact("Next"))).warnings
    assert not any((root / path).exists() for path in paths)


@pytest.mark.parametrize("command", ["stash push draft.txt", "stash --keep-index", "merge --no-edit other"])
async def test_what_any_unseen_command_dropped_is_put_back_or_named(root, tmp_path, monkeypatch, command):
    monkeypatch.setattr(races, "may_be_overtaking", lambda root: False)
    diverge(root)
    if command.startswith("stash"):
        (root / "draft.txt").write_text("1")
        git(root, "add", "draft.txt")
    store = Store(root)
    with paused_at("post-index-change", root, tmp_path, *command.split()):
        path = await write(store, "One")
    commit_everything(root)
    warnings = ok(await store.write(fact("Next"))).warnings
    assert path in at_tip(root) or path in "".join(warnings)


def test_the_commands_say_it_and_the_store_is_still_healthy(root):
    def memhtml(*arguments):
        return cli("--repo", str(root), *arguments, terminal=True)

    def note(title):
        return memhtml("write", "--title", title, "--type", "semantic", "--claim", f"{title} holds.")

    note("One")
    git(root, "read-tree", "--reset", "-u", "HEAD~")
    said = note("Two").stdout
    assert "git has taken back the last change to areas/inbox/one.html" in said and "rotate" not in said
    report = memhtml("doctor")
    assert report.status == 0 and "--staged --worktree -- areas/inbox/one.html" in report.stdout


async def test_a_confined_caller_is_not_told_what_was_dropped_elsewhere(root):
    store = Store(root)
    theirs = await write(store, "Salary", workspace="alice")
    git(root, "read-tree", "--reset", "-u", "HEAD~")
    assert ok(await store.confined_to("bob").write(fact("Next"))).warnings == ()
    git(root, "commit", "-qm", "mine")
    assert [found.paths for found in await dropped(store)] == [(theirs,)]
