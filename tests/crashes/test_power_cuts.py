"""A power cut empties or zeroes what was not synced. Reads go on, and the next write mends the rest."""

import os
import subprocess
import sys
import time

import pytest

from memhtml import Store
from memhtml.record import Draft
from memhtml.testing import Call, inject
from tests.crashes.soak import pretend_a_boot
from tests.session.kit import FILES, A, B, P, leave_it_to_git, root, shim_git, status, template
from tests.store.facts import write
from tests.support import assert_clean, git, ok

__all__ = ["root", "template"]

NOTE = ".memhtml/run/recovery.json"
DAMAGE = {
    "emptied": lambda data: b"",
    "zeroed": lambda data: bytes(len(data)),
    "halved": lambda data: data[: len(data) // 2],
}


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr("memhtml._core.git.lease._PATIENCE", 0.02)


def damage(file, how):
    """Lose a file's data but not its inode or its time, as a journalling file system does."""
    before = file.stat()
    file.write_bytes(DAMAGE[how](file.read_bytes()))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.fixture
def restart(monkeypatch):
    """Forget what this process knew of the index."""
    return lambda: monkeypatch.setattr("memhtml._core.git.index._sound", {})


@pytest.mark.parametrize("how", DAMAGE)
async def test_a_damaged_index_stops_no_read_and_is_rebuilt(root, restart, how):
    path = await write(Store(root), "Walnut")
    (root / A).write_text("my edit")
    damage(root / ".git/index", how)
    restart()
    store = Store(root)
    assert ok(await store.search("walnut")).hits[0].record.path == path
    assert ok(await store.history(path))
    assert ok(await store.status()).dirty_paths == (A,)
    await write(store, "Next")
    assert status(root) == [f" M {A}"]


@pytest.mark.parametrize("how", ["emptied", "zeroed"])
@pytest.mark.parametrize("also", [[], [".git/index"], [NOTE]], ids=str)
async def test_blank_working_files_are_written_again(root, restart, also, how):
    paths = [await write(Store(root), title) for title in ("One", "Two")]
    for name in (*paths, *also):
        damage(root / name, how)
    restart()
    ok(await Store(root).doctor(fix=True))
    assert [(root / path).read_text().rstrip() for path in paths] == [
        git(root, "show", f"HEAD:{path}") for path in paths
    ]
    assert_clean(root)


@pytest.mark.parametrize("how", ["emptied", "zeroed"])
@pytest.mark.parametrize("also", [[], [NOTE]], ids=str)
@pytest.mark.parametrize("commits", [0, 1, 3])
async def test_blank_files_that_a_plugin_commits_before_any_writer_runs_come_back(root, commits, also, how):
    paths = [await write(Store(root), title) for title in ("One", "Two")]
    whole = [(root / path).read_text() for path in paths]
    for name in (*paths, *also):
        damage(root / name, how)
    git(root, "add", "--renormalize", ".")
    for number in range(commits):
        (root / "notes.txt").write_text(str(number))
        git(root, "add", "-A")
        git(root, "commit", "-qm", "auto")
    await write(Store(root), "Next")
    head = ok(await Store(root).head())
    assert [head.get(path).html for path in paths] == whole == [(root / path).read_text() for path in paths]
    assert_clean(root)


@pytest.mark.parametrize("committed", [False, True])
async def test_so_do_those_of_a_commit_that_ends_during_the_repair(root, committed):
    path = await write(Store(root), "One")
    whole = (root / path).read_text()
    damage(root / path, "emptied")
    git(root, "add", "--renormalize", ".")
    if committed:
        git(root, "commit", "-qm", "auto")
    # `git commit` lets go of the index's lock before it moves the branch.
    late = git(root, "commit-tree", "-p", "HEAD", "-m", "auto", git(root, "write-tree"))
    with inject(Call(lambda: git(root, "update-ref", "HEAD", late), after="restore_files")) as injector:
        await write(Store(root), "Next")
    assert not injector.unfired and ok(await Store(root).head()).get(path).html == whole
    assert_clean(root)


async def test_a_record_that_a_person_empties_and_commits_later_stays_empty(root):
    path = await write(Store(root), "One")
    (root / path).write_text("")
    os.utime(root / path, (time.time() + 5,) * 2)
    git(root, "commit", "-qam", "on purpose")
    pretend_a_boot(root)
    await write(Store(root), "Next")
    assert git(root, "show", f"HEAD:{path}") == ""


def killed_in(root, monkeypatch, tmp_path, step, script=":"):
    """Move B to P in a process that dies with its git child, which first runs ``script`` in the store."""
    with monkeypatch.context() as patch:
        leave_it_to_git(patch)
        shim_git(patch, tmp_path, f'case "$*" in *{step}*) cd "$2"; {script}; kill -9 $PPID $$;; esac')
        victim = subprocess.run([sys.executable, "-m", "memhtml", "move", B, P, "--repo", root])
    assert victim.returncode == -9


@pytest.mark.parametrize("how", ["emptied", "zeroed"])
async def test_the_locks_of_a_ref_move_are_cleared_though_all_that_was_not_synced_is_lost(
    root, monkeypatch, tmp_path, how
):
    reftable = (root / ".git/reftable").is_dir()
    locks = ".git/reftable/tables.list.lock" if reftable else ".git/refs/heads/main.lock .git/HEAD.lock"
    killed_in(root, monkeypatch, tmp_path, "update-ref", f"touch {locks}")
    for name in (".git/index.lock", ".git/index", P):
        damage(root / name, how)
    await write(Store(root), "Next")
    assert (root / B).read_text() == FILES[B] and not list(root.glob(".git/**/*.lock"))
    assert_clean(root)


async def test_half_a_move_that_a_person_commits_after_a_kill_is_undone(root, monkeypatch, tmp_path):
    killed_in(root, monkeypatch, tmp_path, "update-ref")
    (root / ".git/index.lock").unlink()  # as git tells them to
    git(root, "commit", "-qm", "only the deletion", "--", B)
    await write(Store(root), "Next")
    assert git(root, "show", f"HEAD:{B}") == FILES[B].rstrip()
    assert_clean(root)


@pytest.mark.parametrize("how", DAMAGE)
async def test_a_move_whose_torn_file_a_person_commits_is_undone(root, monkeypatch, tmp_path, how):
    killed_in(root, monkeypatch, tmp_path, "update-ref")
    (root / ".git/index.lock").unlink()
    damage(root / P, how)
    git(root, "add", "--renormalize", ".")
    git(root, "commit", "-qm", "auto")
    await write(Store(root), "Next")
    assert git(root, "show", f"HEAD:{B}") == FILES[B].rstrip() and not (root / P).exists()
    assert_clean(root)


@pytest.mark.parametrize(
    "name", ["recovery.json", "landing.json", "landed.json", "git-child.json", "mending"]
)
async def test_a_note_that_makes_no_sense_is_dropped(root, name):
    await write(Store(root))
    for number, text in enumerate(
        ["[" * 200_000, "\0" * 9, "null", '{"version": "1"}', '[1, "x", 2, 3, [], []]']
    ):
        (root / ".memhtml/run" / name).write_text(text)
        await write(Store(root), f"After {number}")
    assert_clean(root)


@pytest.mark.parametrize("name", ["memhtml.config.json", ".gitignore"])
async def test_the_stores_own_settings_are_written_again(root, restart, name):
    (root / name).write_text("{}\n")
    git(root, "add", name)
    git(root, "commit", "-qm", "settings")
    for lost in (name, ".git/index"):
        damage(root / lost, "emptied")
    restart()
    await write(Store(root))
    assert (root / name).read_text() == "{}\n"


async def test_a_record_of_which_only_the_first_page_reached_the_disk_is_written_again(root, restart):
    path = ok(await Store(root).write(Draft(title="Long", body="Many words. " * 600))).path
    whole = (root / path).read_bytes()
    (root / path).write_bytes(whole[:4096].ljust(len(whole), b"\0"))
    restart()
    ok(await Store(root).doctor(fix=True))
    assert (root / path).read_bytes() == whole


async def test_the_shared_half_of_a_split_index_is_rebuilt(root, restart):
    git(root, "update-index", "--split-index")
    for file in root.glob(".git/sharedindex.*"):
        damage(file, "emptied")
    restart()
    await write(Store(root))
    assert_clean(root)


@pytest.mark.parametrize("also", [[], [".git/index"]], ids=str)
@pytest.mark.parametrize(
    ("step", "left"), [("ls-files", ":"), *(("checkout-index", left) for left in (":", "rm {}", ": >{}"))]
)
async def test_a_repair_that_is_killed_is_finished(root, restart, monkeypatch, tmp_path, also, step, left):
    path = await write(Store(root), "One")
    whole = (root / path).read_text()
    for name in (path, *also):
        damage(root / name, "emptied")
    # git unlinks a file, creates it and then fills it, and may die between any two.
    killed_in(root, monkeypatch, tmp_path, step, left.format(path))
    restart()
    await write(Store(root), "Next")
    assert (root / path).read_text() == whole
    assert_clean(root)


@pytest.mark.parametrize("repair", ["rollback", "blank"])
async def test_what_a_repair_writes_is_synced(root, monkeypatch, tmp_path, repair):
    """No landing has noted these files, so after a power cut they would pass for ones that a person emptied."""
    if repair == "rollback":
        killed_in(root, monkeypatch, tmp_path, "update-ref")
    else:
        await write(Store(root), "One")
        for name in (B, NOTE):
            damage(root / name, "emptied")
    synced, fsync = set(), os.fsync
    monkeypatch.delattr("fcntl.F_FULLFSYNC", raising=False)
    monkeypatch.setattr(os, "fsync", lambda fd: (synced.add(os.fstat(fd).st_ino), fsync(fd)))
    ok(await Store(root).doctor(fix=True))
    assert (root / B).read_text() == FILES[B] and (root / B).stat().st_ino in synced
