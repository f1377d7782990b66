"""Cancellation never tears a commit, does end a wait, and the event loop is never blocked."""

import fcntl
import os
import sqlite3
import subprocess
import threading
import time
from datetime import timedelta

import anyio
import anyio.to_thread
import pytest
from returns.io import IOSuccess

from memhtml._core.os.flock import KernelLock
from memhtml.effect import run
from memhtml.head import HeadView, load_head
from memhtml.session import (
    Label,
    land_session,
    prune_sessions,
    with_checkout_lock,
    with_session_lock,
)
from memhtml.testing import Call, Injector
from tests.effect.interrupts import CANCELLATIONS, interrupt, pause
from tests.session.kit import (
    OTHER_PUT,
    PUT,
    B,
    backdate,
    begin,
    commit,
    landed,
    leave_it_to_git,
    python,
    shim_git,
    stored,
)
from tests.support import assert_clean, ok

PATIENTLY = timedelta(seconds=30)
every_way = pytest.mark.parametrize("how", CANCELLATIONS)


@every_way
def test_a_held_lock_runs_its_body_whole_and_is_released(root, how):
    for hold in (
        lambda body: with_session_lock(root, "s", body),
        lambda body: with_checkout_lock(root, body),
    ):

        async def work(strike, events, hold=hold):
            async def body():
                strike()
                await pause()
                events.append("end")
                return IOSuccess(None)

            await hold(body)

        assert interrupt(how, work) == ["end", "cancelled"]
    assert not list(root.glob(".memhtml/checkout.lock")) + list(root.glob(".memhtml/sessions/*"))


@every_way
def test_a_commit_that_is_cancelled_after_the_checkout_moved_lands_whole(root, how):
    session = run(begin(root, PUT))

    async def work(strike, events):
        await commit(session, plumbing=Injector(root, Call(strike, after="checkout")))

    assert interrupt(how, work) == ["cancelled"]
    log = run(stored(root))
    assert ([log.base_sha], log.ops, log.pending) == (landed(root), (), None)
    assert_clean(root)


@pytest.mark.parametrize("holder", ["ours", "foreign"])
@pytest.mark.parametrize("how", [*CANCELLATIONS, "Ctrl-C on trio"])
def test_a_commit_that_waits_for_the_lock_is_cancelled_and_leaves_nothing_behind(root, how, holder):
    session, ours = run(begin(root, PUT)), KernelLock(root / ".memhtml/run/checkout.lock")
    foreign = root / ".memhtml/checkout.lock"
    if holder == "ours":
        assert ours.try_acquire()
    else:
        foreign.mkdir()
        backdate(foreign, -600)

    async def work(strike, events):
        await commit(session, wait=PATIENTLY, plumbing=Injector(root, Call(strike, after="pending")))

    started = time.monotonic()
    assert interrupt(how, work) == ["cancelled"]
    assert time.monotonic() - started < PATIENTLY.total_seconds()
    assert run(stored(root)) == session or how == "Ctrl-C on trio"
    ours.release() if holder == "ours" else foreign.rmdir()
    assert ok(run(commit(session))).kind == "committed"


@pytest.mark.parametrize("point", ["pending", "checkout", "swap"])
def test_after_ctrl_c_on_trio_the_next_call_recovers(root, point):
    run(begin(root, PUT, Label(B, "a:b")))

    async def work(strike, events):
        await land_session(root, "s", "m", plumbing=Injector(root, Call(strike, after=point)))

    assert interrupt("Ctrl-C on trio", work) == ["cancelled"]
    assert ok(anyio.run(land_session, root, "s", "m", backend="trio")).outcome.kind == "committed"
    assert len(landed(root)) == 1
    assert_clean(root)


def test_a_terminals_ctrl_c_misses_the_git_child_and_the_commit_finishes(root, monkeypatch, tmp_path):
    run(begin(root, PUT))
    with monkeypatch.context() as patch:
        leave_it_to_git(patch)
        shim_git(patch, tmp_path, 'case "$*" in *checkout-index*) kill -s INT -- -$PPID;; esac')
        done = python("tests.session.dying", root, "s", "before", "restore_checkout", start_new_session=True)
    assert done.stderr.rstrip().endswith("KeyboardInterrupt")
    assert (len(landed(root)), run(stored(root)).ops) == (1, ())
    assert_clean(root)


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_nothing_slow_runs_on_the_event_loop_or_needs_anyios_thread_pool(root, monkeypatch, backend):
    threads = {}

    def watch(owner, name, slow=lambda *args: True):
        real, seen = getattr(owner, name), threads.setdefault(name, set())

        def watched(*args, **kwargs):
            if slow(*args):
                seen.add(threading.get_ident())
            return real(*args, **kwargs)

        monkeypatch.setattr(owner, name, watched)

    async def main():
        limiter = anyio.to_thread.current_default_thread_limiter()
        limiter.total_tokens = 1
        await limiter.acquire_on_behalf_of("the rest of the program")
        await begin(root, PUT)
        await begin(root, OTHER_PUT, id="t")
        watch(subprocess.Popen, "__init__")
        watch(sqlite3, "connect")
        watch(HeadView, "_select")
        watch(os, "replace")
        watch(fcntl, "flock", lambda fd, flags: flags == fcntl.LOCK_EX)
        async with anyio.create_task_group() as group:

            async def queue_another():
                group.start_soon(land_session, root, "t", "m")
                while not threads["flock"]:
                    await anyio.sleep(0.005)

            ok(await load_head(root))
            ok(await commit(await stored(root), plumbing=Injector(root, Call(queue_another, before="swap"))))
        ok(await prune_sessions(root, timedelta(0)))

    anyio.run(main, backend=backend)
    assert all(seen and threading.get_ident() not in seen for seen in threads.values()), threads
    assert len(landed(root, "s") + landed(root, "t")) == 2
