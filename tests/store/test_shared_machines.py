"""Machines with a Latin-1 locale, with several users, or with an old SQLite."""

import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from memhtml._core.os.flock import KernelLock
from tests.access.machines import count
from tests.store.facts import write
from tests.support import assert_clean, cli_process, failed, git, ok

GROUP = 61000

# The first store is used as root, which imports everything that another user may not be allowed to read.
AS_A_USER = f"""
import os, sys
from memhtml import Store
from memhtml.effect import run, split
from memhtml.record import Draft

def use(store, user):
    run(store.init()).unwrap()
    done = run(store.write(Draft(title=user, body=f"User {{user}} is here."), similar=True))
    path = split(done).unwrap().path
    run(store.reinforce(path, "positive")).unwrap()
    run(store.correct(path, Draft(title=user, body=f"User {{user}} has left."))).unwrap()
    run(store.export_state()).unwrap()

warm, shared, user = sys.argv[1:]
use(Store(warm), user)
os.umask(0o002)
os.setgroups([])
os.setgid({GROUP})
os.setuid(int(user))
use(Store(shared), user)
"""


async def test_a_latin_1_locale_keeps_text_and_refuses_other_paths_by_name(store, tmp_path):
    command = ["localedef", "-i", "POSIX", "-f", "ISO-8859-1", tmp_path / "latin"]
    if shutil.which("localedef"):
        subprocess.run(command, capture_output=True)
    if not (tmp_path / "latin/LC_CTYPE").exists():
        pytest.skip("localedef cannot build a Latin-1 locale here")
    env = {"LOCPATH": str(tmp_path), "LC_ALL": "latin", "PYTHONUTF8": "0"}
    options = ("--type", "semantic", "--title", "Cafe", "--repo", store.root)
    typed = os.fsdecode("Café opens.".encode("latin-1"))
    path = cli_process("write", *options, "--body", typed, env=env).data["path"]
    assert ok(await store.read(path)).text == "Café opens."
    foreign = await write(store, "Stock", "Остатки.", workspace="склад")
    listed = cli_process("list", "--repo", store.root, env=env).data["files"]
    assert (listed[1]["path"], listed[1]["gist"]) == (foreign, "Остатки.")
    refused = cli_process("write", *options, "--body", "Other.", "--path", f"areas/{typed}html", env=env)
    assert "PYTHONUTF8=1" in str(refused.envelope["suggestions"])
    assert_clean(store.root)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as two other users")
def test_two_users_of_one_group_share_a_checkout(tmp_path, monkeypatch):
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        root, config = Path(folder, "store"), Path(folder, "gitconfig")
        config.write_text(f"[safe]\ndirectory = {root}\n")
        monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(config))
        monkeypatch.setenv("HOME", folder)
        monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
        root.mkdir()
        os.chown(root, -1, GROUP)
        root.chmod(0o2775)
        git(root, "init", "-q", "-b", "main", "--shared=group")
        for user in ("61001", "61002"):
            command = [sys.executable, "-c", AS_A_USER, tmp_path / user, root, user]
            done = subprocess.run(command, capture_output=True, text=True, cwd=folder)
            assert (done.returncode, done.stderr) == (0, "")
        assert len(git(root, "ls-files", "areas/inbox/*.html").split()) == 2
        assert_clean(root)


@pytest.mark.parametrize(("version", "waits"), [((3, 51, 2), True), ((3, 51, 3), False)])
async def test_writers_of_the_counters_take_turns_on_an_old_sqlite(store, monkeypatch, version, waits):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", version)
    monkeypatch.setattr("memhtml._core.counters.ledger._WAIT_SECONDS", 0.05)
    path, other = await write(store), KernelLock(store.root / ".memhtml/run/state.lock")
    assert other.try_acquire()
    if waits:
        assert "locked" in str(failed(await store.reinforce(path, "positive")))
        assert await count(store, path) == 0
        other.release()
    ok(await store.reinforce(path, "positive"))
    assert await count(store, path) == 1
    other.release()
