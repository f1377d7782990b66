"""A killed ``init``, and git's own housekeeping beside a writer."""

import os
import signal
import subprocess
import sys
import time

import pytest

from memhtml import Store
from memhtml._core.git import checkout as _checkout
from memhtml._core.git import lease as _lease
from memhtml._core.git.formats import packs as _repack
from memhtml._core.git.formats.packs import wait_for_repack
from tests.crashes.soak import children_of
from tests.store.facts import commits, fact, write
from tests.support import assert_clean, failed, git, ok


@pytest.fixture
async def store(tmp_path):
    made = Store(tmp_path / "store")
    ok(await made.init())
    return made


async def test_a_full_repack_spares_the_objects_of_a_commit_that_has_not_landed(store, monkeypatch):
    def repack_first(*given, real=_checkout.obstructions):
        git(store.root, "repack", "-adq")
        return real(*given)

    monkeypatch.setattr(_checkout, "obstructions", repack_first)
    await write(store)
    assert_clean(store.root)
    assert not list(store.root.glob(".git/objects/pack/*.keep"))


async def test_a_pack_that_a_killed_writer_kept_is_released_but_not_a_users(store, monkeypatch):
    monkeypatch.setattr(_repack, "_EVERY", 2)
    [pack] = store.root.glob(".git/objects/pack/*.pack")
    ours, theirs = pack.with_suffix(".keep"), pack.with_name(f"pack-{'a' * 40}.keep")
    for file in (ours, theirs):
        file.touch()
        os.utime(file, (0, 0))
    await write(store)
    wait_for_repack(store.root)
    assert list(store.root.glob(".git/objects/pack/*.keep")) == [theirs]


@pytest.mark.parametrize("name", ["HEAD.lock", "config.lock"])
async def test_init_completes_a_repository_whose_creation_was_killed(tmp_path, name):
    (tmp_path / ".git/refs").mkdir(parents=True)
    (tmp_path / ".git" / name).write_text("half")
    os.utime(tmp_path / ".git" / name, (0, 0))
    assert ok(await Store(tmp_path).init()).created
    assert_clean(tmp_path)


async def test_init_removes_the_config_lock_of_its_own_killed_child_only(tmp_path, monkeypatch):
    git(tmp_path, "init", "-q")
    lock = tmp_path / ".git/config.lock"
    monkeypatch.setattr(_lease, "_PATIENCE", 0.05)
    lock.write_text("[core]\n")
    assert str(lock) in str(failed(await Store(tmp_path).init()))
    lock.unlink()

    def killed(*given, **options):
        lock.write_text("[core]\n")
        return _lease.Output("config", -signal.SIGKILL, b"", "")

    with monkeypatch.context() as patch:
        patch.setattr(_lease, "run_git", killed)
        failed(await Store(tmp_path).init())
    ok(await Store(tmp_path).init())
    assert git(tmp_path, "config", "merge.ours.driver") == "true"


async def test_a_kill_while_init_adopts_a_file_does_not_lose_it(tmp_path):
    root, inside = tmp_path / "store", tmp_path / "inside"
    git(tmp_path, "init", "-q", root)
    (root / "README.html").write_text("mine")
    git(root, "config", "filter.stall.smudge", f"touch '{inside}'; sleep 60")
    (root / ".git/info").mkdir(exist_ok=True)
    (root / ".git/info/attributes").write_text("README.html filter=stall\n")
    with subprocess.Popen([sys.executable, "-m", "memhtml", "init", "--repo", root]) as victim:
        while not inside.exists():
            assert victim.poll() is None
            time.sleep(0.02)
        children = children_of(victim.pid)
        victim.kill()
    for child in children:
        os.killpg(child, signal.SIGKILL)
    (root / ".git/info/attributes").unlink()
    ok(await Store(root).init())
    assert (root / "README.html").read_text() == git(root, "show", "HEAD:README.html") == "mine"
    assert_clean(root)


async def test_init_leaves_a_symlink_as_it_is(tmp_path):
    (tmp_path / "notes.html").write_text("mine")
    (tmp_path / "README.html").symlink_to("notes.html")
    ok(await Store(tmp_path).init())
    assert (tmp_path / "README.html").is_symlink()


async def test_an_alias_of_a_branch_is_refused(store):
    git(store.root, "symbolic-ref", "refs/heads/master", "refs/heads/main")
    assert "symbolic" in str(failed(await Store(store.root, ref="master").write(fact())))
    assert commits(store) == 1
