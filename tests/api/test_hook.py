import json

import pytest

from memhtml._api.setup import hook
from memhtml._core.os.files import ignored_directory
from memhtml._core.os.flock import KernelLock
from tests.mcp.test_clients import eventually
from tests.support import cli, git


@pytest.fixture
def root(tmp_path):
    git(tmp_path, "init", "-q", "shop")
    cli("init", "--repo", tmp_path / "store")
    remember(tmp_path / "store", "Tests run with pytest.")
    return tmp_path / "store"


@pytest.fixture
def behind(root, tmp_path):
    """The store, once another machine has pushed a fact that it lacks."""
    git(tmp_path, "clone", "-q", "--bare", root, "remote")
    git(tmp_path, "clone", "-q", "remote", "other")
    git(root, "remote", "add", "origin", tmp_path / "remote")
    remember(tmp_path / "other", "Releases stop on Fridays.")
    git(tmp_path / "other", "push", "-q")
    return root


def remember(root, claim):
    cli(
        "write",
        "--repo",
        root,
        "--title",
        claim,
        "--type",
        "semantic",
        "--workspace",
        "shop",
        "--claim",
        claim,
    )


def answer(root, *flags, **sent):
    sent = json.dumps(sent or {"cwd": str(root.parent / "shop")})
    return json.loads(cli("brief", "--hook", "--repo", root, *flags, stdin=sent).stdout)


def test_a_subagent_is_answered_under_its_own_event(root, tmp_path):
    said = answer(root, cwd=str(tmp_path / "shop"), hook_event_name="SubagentStart")["hookSpecificOutput"]
    assert said["hookEventName"] == "SubagentStart" and "pytest" in said["additionalContext"]


def test_cursor_is_answered_in_its_own_form_about_the_folder_that_it_has_open(root, tmp_path):
    [(key, text)] = answer(root, "--client", "cursor", workspace_roots=[str(tmp_path / "shop")]).items()
    assert key == "additional_context" and "pytest" in text


def test_the_brief_has_what_another_machine_pushed_only_with_sync(behind):
    assert "Fridays" not in str(answer(behind))
    assert "Fridays" in str(answer(behind, "--sync"))


def test_a_slow_sync_costs_no_brief_and_goes_on_alone(behind, monkeypatch):
    monkeypatch.setattr(hook, "_PULL_SECONDS", 0.1)
    another = KernelLock(ignored_directory(behind, "run") / "sync.lock")
    assert another.try_acquire()
    said = str(answer(behind, "--sync"))
    assert "pytest" in said and "Fridays" not in said
    another.release()
    eventually(lambda: cli("status", "--repo", behind).data["lastSync"])
    assert "Fridays" in str(answer(behind))


def test_without_a_remote_no_sync_is_started(root):
    assert "pytest" in str(answer(root, "--sync"))
    assert cli("status", "--repo", root).data["lastSync"] is None
