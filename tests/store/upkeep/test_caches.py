"""Caches that are damaged, or held by a process that has stopped or forks."""

import os
import sqlite3
import threading
import time
from contextlib import closing

import pytest

from memhtml import Store
from memhtml._core.os.flock import KernelLock
from memhtml._core.os.forks import no_fork
from tests.store.facts import write
from tests.support import git, ok


def damage(store, cache, statement):
    [file] = store.root.glob(f".memhtml/cache/{cache}-*.db")
    with closing(sqlite3.connect(file, isolation_level=None)) as db:
        db.execute(statement)


async def test_a_changed_byte_is_never_served(store):
    path = await write(store, "Port", "The port is 8443.")
    for _ in range(2):
        assert ok(await Store(store.root).search("port")).hits[0].record.claim == "The port is 8443."
        damage(store, "head", "UPDATE records SET fields = replace(fields, '8443', '8442')")
    assert ok(await Store(store.root).read(path)).claim == "The port is 8443."


@pytest.mark.parametrize(
    ("cache", "statement"),
    [
        ("head", "UPDATE files SET hash = 'x' WHERE hash IS NOT NULL"),
        ("text", "UPDATE docs SET archived = 1"),
    ],
)
async def test_doctor_finds_a_cache_that_disagrees_with_git_and_rebuilds_it(store, cache, statement):
    for title in "AB":
        await write(store, title)
        assert ok(await store.doctor()).healthy
    damage(store, cache, statement)
    report = ok(await store.doctor())
    assert (report.healthy, report.damaged_caches) == (False, (cache,))
    assert ok(await store.doctor(fix=True)).repaired.rebuilt_caches == (cache,)
    assert ok(await store.doctor()).healthy


async def test_a_holder_that_shows_no_life_is_passed_over(store, monkeypatch):
    monkeypatch.setattr("memhtml._core.os.cache._SILENT_SECONDS", 0.05)
    git(store.root, "mv", await write(store), path := "areas/moved.html")
    git(store.root, "commit", "-m", "Make a commit that the cache lacks")
    stopped = KernelLock(store.root / ".memhtml/cache/head.lock")
    assert stopped.try_acquire()
    assert ok(await Store(store.root).head()).get(path)
    assert os.fstat(stopped.fd).st_nlink == 0
    stopped.release()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_waits_for_a_thread_that_is_using_sqlite():
    inside, finished = threading.Event(), []

    def use():
        with no_fork:
            inside.set()
            time.sleep(0.1)
            finished.append(True)

    threading.Thread(target=use).start()
    inside.wait()
    if not (child := os.fork()):
        with no_fork:
            os._exit(0 if finished else 1)
    assert os.waitpid(child, 0)[1] == 0
