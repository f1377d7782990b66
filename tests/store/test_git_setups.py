"""Stores in repositories, and on machines, that are set up in every way but ours."""

import asyncio
import os
import subprocess
import sys

import pytest

from memhtml import Store
from memhtml._core.git.formats.packs import wait_for_repack
from tests.store.facts import commits, fact, write
from tests.support import assert_clean, failed, git, ok


async def exercise(store):
    a, b = await write(store, "A"), await write(store, "B")
    ok(await store.link(b, "supports", a))
    corrected = ok(await store.correct(ok(await store.move(a, "projects/x/")).to, fact("C")))
    assert ok(await store.resolve(a)).path == corrected.path
    assert (store.root / corrected.path).is_file() and not (store.root / a).exists()
    assert_clean(store.root)


async def test_init_is_idempotent_and_keeps_what_it_finds(tmp_path):
    (tmp_path / ".gitignore").write_text("mine\n")
    first, second = ok(await Store(tmp_path).init()), ok(await Store(tmp_path).init())
    assert (first.created, len(first.wrote), second.created, second.wrote) == (True, 11, False, ())
    assert first.head_sha == second.head_sha
    assert git(tmp_path, "show", "main:.gitignore") == "mine"
    assert git(tmp_path, "config", "merge.ours.driver") == "true"
    assert_clean(tmp_path)


async def test_a_new_store_starts_on_the_branch_that_is_named(tmp_path):
    ok(await Store(tmp_path, ref="notes").init())
    assert git(tmp_path, "branch") == "* notes" and (tmp_path / "README.html").is_file()


async def test_init_inside_another_repository_makes_its_own(store):
    inner = Store(store.root / "inner")
    assert "no store" in str(failed(await inner.write(fact())))
    assert ok(await inner.init()).created and commits(store) == 1


async def test_init_refuses_a_bare_repository_and_a_file(tmp_path):
    git(tmp_path, "init", "-q", "--bare", "bare")
    assert "bare" in str(failed(await Store(tmp_path / "bare").init()))
    assert failed(await Store(tmp_path / "bare/HEAD").init()).tag == "store.init"
    assert failed(await Store(tmp_path / "a\0b").init()).tag == "store.init"


async def test_without_git_nothing_is_created(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "not on PATH" in str(failed(await Store(tmp_path / "store").init()))
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize(
    "config",
    [
        "",
        "[commit]\ngpgsign = true\n[gpg]\nprogram = false\n",
        "[core]\nautocrlf = true\n",
        "[core]\nsplitIndex = true\nuntrackedCache = true\n[index]\nversion = 4\n",
        "[core]\nsharedRepository = group\n[log]\nshowSignature = true\nfollow = true\n[color]\nui = always\n",
        "[init]\ndefaultBranch = trunk\n[diff]\nrenames = copies\n[status]\nshowUntrackedFiles = no\n",
    ],
    ids=["no-identity", "gpgsign", "autocrlf", "index-formats", "shared-and-colour", "other-defaults"],
)
async def test_a_users_git_configuration_does_not_stop_a_write(tmp_path, monkeypatch, config):
    (tmp_path / "config").write_text(config)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "config"))
    monkeypatch.delenv("EMAIL", raising=False)
    store = Store(tmp_path / "a stöck with spaces")
    ok(await store.init())
    await exercise(store)
    assert git(store.root, "log", "-1", "--no-color", "--format=%an <%ae>") == "memhtml <memhtml@localhost>"
    assert (b"\r\n" in (store.root / "areas/inbox/b.html").read_bytes()) == ("autocrlf" in config)


async def test_failing_hooks_and_an_exported_git_dir_are_ignored(store, tmp_path, monkeypatch):
    (store.root / ".git/hooks").mkdir(exist_ok=True)
    for name in ("pre-commit", "reference-transaction", "post-index-change"):
        (store.root / ".git/hooks" / name).write_text("#!/bin/sh\nexit 1\n")
        (store.root / ".git/hooks" / name).chmod(0o755)
    git(tmp_path, "init", "-q", "other")
    with monkeypatch.context() as patch:
        patch.setenv("GIT_DIR", str(tmp_path / "other/.git"))
        await write(store)
    assert commits(store) == 2 and git(tmp_path / "other", "for-each-ref") == ""


async def test_a_sha256_repository_works(tmp_path):
    git(tmp_path, "init", "-q", "--object-format=sha256", "-b", "main")
    assert len(ok(await Store(tmp_path).init()).head_sha) == 64
    await exercise(Store(tmp_path))


async def test_a_linked_worktree_a_copy_and_packed_refs_work(store, tmp_path):
    kept = await write(store, "Kept")
    git(store.root, "worktree", "add", "-q", "-b", "side", tmp_path / "linked")
    await exercise(Store(tmp_path / "linked"))
    git(store.root, "worktree", "remove", "--force", tmp_path / "linked")
    git(store.root, "gc", "-q")
    subprocess.run(["cp", "-R", store.root, tmp_path / "copy"], check=True)
    ok(await Store(tmp_path / "copy").archive(kept))
    await exercise(Store(tmp_path / "copy"))
    assert commits(store) == 2


async def test_a_staged_file_stays_staged_and_out_of_our_commit(store):
    (store.root / "notes.txt").write_text("mine")
    git(store.root, "add", "notes.txt")
    path = await write(store)
    assert git(store.root, "show", "--name-only", "--format=") == path
    assert git(store.root, "status", "--porcelain") == "A  notes.txt"


async def test_another_programs_lock_is_named_and_left_alone(tmp_path):
    async def case(name):
        store = Store(tmp_path / name.replace("/", "-"))
        ok(await store.init())
        path, lock = await write(store), store.root / ".git" / name
        lock.touch()
        os.utime(lock, (0, 0))
        refusal = failed(await store.write(fact("B")))
        assert str(lock) in str(refusal) and "delete" in refusal.suggestions[0]
        assert lock.exists() and ok(await store.read(path))
        lock.unlink()
        await write(store, "C")
        assert commits(store) == 3
        assert_clean(store.root)

    await asyncio.gather(case("index.lock"), case("refs/heads/main.lock"))


async def test_small_packs_are_folded_without_being_asked(store):
    for number in range(40):
        await write(store, f"Fact {number}")
    wait_for_repack(store.root)
    assert len(list(store.root.glob(".git/objects/pack/*.pack"))) < 20
    assert_clean(store.root)


_CROWD = """
import os, sys
from memhtml import Store
from memhtml.effect import run, split
from memhtml.record import Draft

def work(number):
    store = Store(sys.argv[1])
    split(run(store.init())).unwrap()
    title = "One title" if number % 2 else f"Title {number}"
    split(run(store.write(Draft(title=title, body=f"Fact {number}.")))).unwrap()

for number in range(32):
    if not os.fork():
        sys.exit(work(number))
sys.exit(any([os.wait()[1] for _ in range(32)]))
"""


@pytest.mark.long
async def test_32_processes_init_one_directory_and_write_at_once(tmp_path):
    subprocess.run([sys.executable, "-c", _CROWD, tmp_path / "new"], check=True)
    store = Store(tmp_path / "new")
    assert {record.claim for record in ok(await store.head()).records()} == {f"Fact {n}." for n in range(32)}
    assert commits(store) == 33
    wait_for_repack(store.root)
    assert_clean(store.root)
