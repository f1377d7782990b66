"""What waiting for a lock costs, what it tells, and what a fork takes along."""

import asyncio
import os
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import anyio
import pytest
from returns.io import IOSuccess

from memhtml import Store
from memhtml._core.git.process import attempt, run_git
from memhtml._core.os.flock import KernelLock
from memhtml.session import with_checkout_lock
from memhtml.testing import Clock
from tests.core.landing.test_locks import CHECKOUT, SESSION, both, foreign, locked, nothing
from tests.store.facts import commits, fact
from tests.support import cli, failed, ok

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")

_MANY_WRITES = """
import asyncio, resource, sys
from memhtml import Store
from memhtml.effect import unwrap
from memhtml.record import Draft

async def main(store):
    drafts = [Draft(title="Same", body=f"Thing{number % 5} holds.") for number in range(80)]
    print(len({unwrap(result).path for result in await asyncio.gather(*map(store.write, drafts))}))

resource.setrlimit(resource.RLIMIT_NOFILE, (48, 48))
asyncio.run(main(Store(sys.argv[1])))
"""


def test_more_writes_than_descriptors_can_wait_at_once(root):
    before = commits(Store(root))
    done = subprocess.run([sys.executable, "-c", _MANY_WRITES, root], capture_output=True, text=True)
    assert (done.stdout, commits(Store(root)) - before) == ("5\n", 5), done.stderr


async def test_waits_that_run_out_leave_one_thread_and_one_descriptor_in_all(root):
    def used():
        return threading.active_count(), len(os.listdir("/dev/fd"))

    async def give_up_often():
        before = used()
        for _ in range(3):
            results = await asyncio.gather(*(locked(root, CHECKOUT) for _ in range(20)))
            assert {failed(result).tag for result in results} == {"checkout.locked"}
        return IOSuccess([after - was for was, after in zip(before, used(), strict=True)])

    (root / ".memhtml/run").mkdir(exist_ok=True)
    holder = KernelLock(root / ".memhtml/run/checkout.lock")
    assert holder.try_acquire()
    try:
        assert max(ok(await give_up_often())) <= 1
    finally:
        holder.release()
    assert ok(await with_checkout_lock(root, nothing)) == "ran"


@pytest.mark.parametrize("renewed", [False, True])
async def test_a_wait_is_a_limit_unless_it_is_renewed_as_the_queue_moves(tmp_path, monkeypatch, renewed):
    now = [0]
    monkeypatch.setattr("memhtml._core.os.flock.time", type("Time", (), {"monotonic": lambda: now[0]}))
    first, second, last = (KernelLock(tmp_path / "lock") for _ in range(3))
    assert first.try_acquire()
    ahead = asyncio.create_task(second.acquire(60))
    behind = asyncio.create_task(last.acquire(0.01, renewed=renewed))
    await anyio.sleep(0)
    now[0] = 1
    first.release()
    while second.fd < 0:
        time.sleep(0.001)
    assert await ahead
    await anyio.sleep(0.05)
    second.release()
    assert await behind == renewed
    last.release()


@both
async def test_a_refusal_says_who_holds_the_lock_and_since_when(root, name):
    with Clock(datetime(2026, 3, 4, 5, 6, 7, tzinfo=UTC)) as clock:
        refusal = failed(await locked(root, name, lambda: asyncio.create_task(locked(root, name))))
    assert (refusal.pid, refusal.since) == (os.getpid(), clock.now)
    foreign(root / name)
    assert failed(await locked(root, name)).pid is None


async def test_status_says_who_holds_the_lock_and_since_when(root):
    async def ask():
        return IOSuccess((cli("status", "--repo", root).data, cli("status", "--repo", root, terminal=True)))

    with Clock(datetime(2026, 3, 4, 5, 6, 7, tzinfo=UTC)):
        data, shown = ok(await with_checkout_lock(root, ask))
    assert (data["lockPid"], data["lockSince"][:19]) == (os.getpid(), "2026-03-04T05:06:07")
    assert f"process {os.getpid()}, since 2026-03-04 05:06:07 UTC" in shown.stdout
    assert ok(await Store(root).status()).lock_pid is None


async def test_a_write_that_the_holder_awaits_in_another_task_fails_at_once(root):
    def writing():
        return asyncio.wait_for(asyncio.create_task(Store(root).write(fact())), 600)

    refusal = failed(await with_checkout_lock(root, writing))
    assert refusal.nested and refusal.waited < 30


@pytest.mark.parametrize(("name", "stale"), [(SESSION, 30), (CHECKOUT, 10)])
async def test_the_clock_decides_when_a_foreign_lock_is_stale(root, name, stale):
    with Clock() as clock:
        foreign(root / name, 0)
        failed(await locked(root, name))
        clock.advance(timedelta(seconds=stale + 5))
        assert ok(await locked(root, name)) == "ran"


async def test_each_wait_is_logged_and_a_free_lock_is_not(root, caplog):
    caplog.set_level("INFO", "memhtml")
    ok(await locked(root, CHECKOUT))
    foreign(root / CHECKOUT)
    failed(await locked(root, CHECKOUT))
    asyncio.get_running_loop().call_later(0.02, (root / CHECKOUT).rmdir)
    ok(await with_checkout_lock(root, nothing))
    waits = [record.memhtml for record in caplog.records if record.memhtml["event"] == "lock"]
    assert [(wait["lock"], wait["acquired"]) for wait in waits] == [("checkout", False), ("checkout", True)]


@contextmanager
def forked(work=lambda: True):
    """A fork that lives until the block ends, and then must succeed at ``work`` in a thread of its own."""
    reading, writing = os.pipe()
    if not (pid := os.fork()):
        answers = []
        os.close(writing)
        os.read(reading, 1)
        (thread := threading.Thread(target=lambda: answers.append(work()))).start()
        thread.join(60)
        os._exit(answers != [True])
    try:
        yield
    finally:
        os.close(reading)
        os.close(writing)
        assert os.waitpid(pid, 0)[1] == 0


async def test_a_fork_neither_holds_nor_awaits_the_lock_of_its_parent(root):
    child = forked(lambda: not ok(asyncio.run(Store(root).write(fact()))).deduped)

    async def fork_while_a_task_waits():
        waiter = asyncio.create_task(with_checkout_lock(root, nothing))
        await anyio.sleep(0.05)
        child.__enter__()
        return IOSuccess(waiter)

    try:
        assert ok(await ok(await with_checkout_lock(root, fork_while_a_task_waits))) == "ran"
    finally:
        child.__exit__(None, None, None)


def test_a_lock_is_free_when_its_holder_lets_go_without_unlocking_though_a_fork_lives(tmp_path):
    lock = KernelLock(tmp_path / "lock")
    assert lock.try_acquire()
    with forked(lambda: lock.fd < 0):
        lock.leave_to_children()  # which is all that a kill does
        assert lock.acquire_by_polling(30)
        lock.release()


def test_a_fork_does_not_keep_git_waiting_for_its_input(root, monkeypatch):
    child, set_blocking = forked(), os.set_blocking
    monkeypatch.setattr(os, "set_blocking", lambda *given: (child.__enter__(), set_blocking(*given)))
    try:
        assert ok(attempt("hash-object", run_git, root, "hash-object", "--stdin", time_limit=30)).line
    finally:
        child.__exit__(None, None, None)
