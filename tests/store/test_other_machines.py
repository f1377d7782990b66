"""Clocks, environments and versions of git that differ from ours."""

import os
import shutil
import sys

from memhtml import Store
from tests.store.facts import commits, fact, write
from tests.support import cli, failed, git, ok


async def test_history_follows_ancestry_in_one_walk_whatever_the_clock_says(store, tmp_path, monkeypatch):
    path = await write(store, "V0")
    for number in range(1, 5):
        monkeypatch.setenv("GIT_COMMITTER_DATE", f"{1_700_000_000 - number * 3600} +0000")
        path = ok(await store.correct(path, fact(f"V{number}"))).path
    monkeypatch.setenv("GIT_TRACE", str(tmp_path / "trace"))
    events = ok(await store.history(path))
    assert [it.kind for it in events] == ["written", *["archived", "corrected"] * 4]
    assert (tmp_path / "trace").read_text().count("built-in: git rev-list --date-order") == 1


async def test_hooks_in_the_configuration_and_a_hooks_environment_are_ignored(store, monkeypatch):
    git(store.root, "config", "hook.no.command", "false")
    git(store.root, "config", "hook.no.event", "reference-transaction")
    with monkeypatch.context() as patch:
        for name in ("GIT_QUARANTINE_PATH", "GIT_CONFIG", "GIT_NAMESPACE"):
            patch.setenv(name, "elsewhere")
        ok(await store.init())
        await write(store)
    assert commits(store) == 2


async def test_a_stray_ref_does_not_stop_a_sync(store, tmp_path):
    git(tmp_path, "init", "-q", "--bare", "-b", "main", "remote")
    git(store.root, "remote", "add", "origin", tmp_path / "remote")
    ok(await store.sync())
    git(tmp_path, "clone", "-q", "remote", "other")
    path = await write(other := Store(tmp_path / "other"))
    ok(await other.sync())
    if (store.root / ".git/refs/heads").is_dir():
        (store.root / ".git/refs/heads/main 2").write_text(git(store.root, "rev-parse", "main") + "\n")
    ok(await store.sync())
    assert ok(await store.read(path))


async def test_a_partial_clone_works_and_names_its_remote_when_that_is_gone(store, tmp_path):
    old = await write(store)
    path = ok(await store.correct(old, fact("B"))).path
    git(store.root, "config", "uploadpack.allowFilter", "true")
    git(tmp_path, "clone", "-q", "--filter=blob:none", store.root.as_uri(), "partial")
    await write(partial := Store(tmp_path / "partial"), "C")
    shutil.rmtree(store.root)
    assert "--refetch" in failed(await partial.history(path)).suggestions[0]


async def test_an_old_git_is_refused(tmp_path, monkeypatch):
    (tmp_path / "git").write_text("#!/bin/sh\necho git version 2.34.1\n")
    (tmp_path / "git").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "2.34.1 is too old" in str(failed(await Store(tmp_path / "store").init()))


async def test_a_store_of_another_user_is_refused_with_the_way_out(store, monkeypatch):
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    assert f"safe.directory {store.root}" in failed(await store.write(fact())).suggestions[0]


def test_windows_is_refused_by_name(monkeypatch):
    monkeypatch.setitem(sys.modules, "fcntl", None)
    assert "WSL" in cli("status").envelope["error"]


async def test_a_new_host_name_is_the_same_device(store, monkeypatch):
    for name in ("home", "office"):
        monkeypatch.setattr(os, "uname", lambda name=name: os.uname_result(("", name, "", "", "")))
        ok(await store.reinforce([await write(store, name)], "positive"))
        ok(await store.export_state())
    assert len(list(store.root.glob(".memhtml/state/access/*"))) == 1


async def test_a_syntax_error_in_the_config_has_its_line_and_column(store):
    (store.root / "memhtml.config.json").write_text('{\n  "writeBar": oops}')
    assert "line 2, column 15" in str(failed(await store.write(fact())))
