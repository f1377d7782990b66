"""The two locks, among our own writers and against one that knows only the directories."""

import asyncio
import os
import shutil
import time
from datetime import timedelta

import anyio
import pytest
from returns.io import IOFailure, IOSuccess

from memhtml.effect import Do
from memhtml.session import (
    CheckoutLocked,
    SessionLocked,
    append_ops,
    checkout_lock,
    checkout_lock_target,
    session_lock,
    with_checkout_lock,
    with_session_lock,
)
from memhtml.testing import Call, Injector
from tests.session.kit import BRIEFLY, PUT, backdate, begin, commit, landed, status, stored
from tests.support import assert_clean, failed, ok

SESSION, CHECKOUT = ".memhtml/sessions/s.lock", ".memhtml/checkout.lock"
both = pytest.mark.parametrize("name", [SESSION, CHECKOUT])


async def nothing():
    return IOSuccess("ran")


def locked(root, name, effect=nothing):
    if name == SESSION:
        return with_session_lock(root, "s", effect, update=timedelta(0))
    return with_checkout_lock(root, effect, wait=BRIEFLY)


def foreign(directory, age=-600):
    """Take a lock as proper-lockfile does. By default it stays fresh however slow the test is."""
    if directory.exists():
        directory.rmdir()
    directory.mkdir(parents=True)
    backdate(directory, age)
    return directory.stat().st_mtime_ns


def test_the_target_is_absolute_with_symlinks_unresolved(tmp_path, monkeypatch):
    (tmp_path / "link").symlink_to("real")
    monkeypatch.chdir(tmp_path)
    assert checkout_lock_target("link") == tmp_path / "link/.memhtml/checkout"


@both
async def test_a_held_lock_is_an_empty_fresh_directory_that_git_does_not_see(root, name):
    started = time.time()

    async def look():
        with pytest.raises(FileExistsError):
            (root / name).mkdir()
        return IOSuccess((os.listdir(root / name), (root / name).stat().st_mtime > started - 1, status(root)))

    assert ok(await locked(root, name, look)) == ([], True, [])
    assert not (root / name).exists() and not checkout_lock_target(root).exists()


@both
async def test_a_lock_is_released_however_its_body_ends(root, name):
    async def fail():
        return IOFailure("no")

    async def crash():
        raise LookupError

    assert failed(await locked(root, name, fail)) == "no"
    with pytest.raises(LookupError):
        await locked(root, name, crash)
    assert ok(await locked(root, name)) == "ran"


@pytest.mark.parametrize(
    ("name", "stale", "kind"), [(SESSION, 30, SessionLocked), (CHECKOUT, 10, CheckoutLocked)]
)
async def test_a_foreign_lock_is_left_untouched_until_it_is_stale(root, name, stale, kind):
    ok(await locked(root, name))
    for age in (-1, stale - 8):
        stamp = foreign(root / name, age)
        assert isinstance(failed(await locked(root, name)), kind)
        assert (root / name).stat().st_mtime_ns == stamp
    foreign(root / name, stale + 1)
    assert ok(await locked(root, name)) == "ran"
    assert not (root / name).exists()


async def test_a_waiter_gets_the_lock_when_a_foreign_holder_lets_go(root):
    foreign(root / CHECKOUT)
    waiter = asyncio.create_task(with_checkout_lock(root, nothing))
    await anyio.sleep(0.05)
    assert not waiter.done()
    (root / CHECKOUT).rmdir()
    assert ok(await waiter) == "ran"


async def test_both_locks_are_refreshed_while_the_event_loop_is_blocked(root):
    directories = [root / SESSION, root / CHECKOUT]
    with Do() as fx:
        async with session_lock(fx, root, "s", update=timedelta(0)), checkout_lock(fx, root):
            taken, deadline = [it.stat().st_mtime_ns for it in directories], time.monotonic() + 9
            while any(it.stat().st_mtime_ns in taken for it in directories):
                assert time.monotonic() < deadline
                time.sleep(0.05)
        assert not any(it.exists() for it in directories)
        return
    pytest.fail(str(fx.failure))


async def test_the_session_lock_is_for_one_id_and_is_not_reentrant(root):
    assert failed(await locked(root, SESSION, lambda: locked(root, SESSION))) == SessionLocked(id="s")
    assert ok(await locked(root, SESSION, lambda: with_session_lock(root, "t", nothing))) == "ran"
    assert failed(await with_session_lock(root, "../x", nothing)).tag == "session.id"


async def test_the_checkout_lock_is_reentrant_by_any_name_but_not_for_a_child_task(root, tmp_path):
    (tmp_path / "alias").symlink_to(root)

    async def inside():
        assert ok(await locked(tmp_path / "alias", CHECKOUT)) == "ran"
        assert (root / CHECKOUT).is_dir()
        return await asyncio.create_task(locked(root, CHECKOUT))

    assert isinstance(failed(await locked(root, CHECKOUT, inside)), CheckoutLocked)


async def test_waiters_that_all_find_a_stale_lock_still_take_turns(root):
    foreign(root / CHECKOUT, 60)
    inside = []

    async def turn():
        inside.append(None)
        await anyio.sleep(0.002)
        return IOSuccess((len(inside), inside.pop())[0])

    turns = [asyncio.to_thread(asyncio.run, with_checkout_lock(root, turn)) for _ in range(12)]
    assert [ok(result) for result in await asyncio.gather(*turns)] == [1] * 12


async def test_any_other_error_of_the_checkout_lock_is_not_waited_out(root):
    (root / CHECKOUT / "stray").mkdir(parents=True)
    backdate(root / CHECKOUT, 60)
    failure = failed(await with_checkout_lock(root, nothing, wait=timedelta(hours=1)))
    assert failure.tag == "checkout.lock" and CHECKOUT in str(failure)


async def test_of_two_commits_of_one_id_one_lands_and_one_is_refused(root):
    session, second = await begin(root, PUT), []

    async def again():
        second.extend([await commit(session), await append_ops(session, [PUT])])

    first = ok(await commit(session, plumbing=Injector(root, Call(again, after="built"))))
    assert [failed(result) for result in second] == [SessionLocked(id="s")] * 2
    assert landed(root) == [first.sha]


@both
async def test_work_goes_on_with_a_warning_when_its_lock_is_removed(root, name, caplog):
    remove = Injector(root, Call((root / name).rmdir, before="obstructions"))
    assert ok(await commit(await begin(root, PUT), plumbing=remove)).kind == "committed"
    assert name in caplog.text
    assert_clean(root)


@pytest.mark.parametrize(
    ("name", "point", "kind"), [(SESSION, "built", SessionLocked), (CHECKOUT, "obstructions", CheckoutLocked)]
)
async def test_a_writer_whose_lock_was_taken_stops_and_leaves_the_new_lock(root, name, point, kind):
    session, stamps = await begin(root, PUT), []
    take = Injector(root, Call(lambda: stamps.append(foreign(root / name)), after=point))
    assert isinstance(failed(await commit(session, plumbing=take)), kind)
    assert [(root / name).stat().st_mtime_ns] == stamps
    assert (landed(root), status(root), (await stored(root)).ops) == ([], [], (PUT,))


@both
async def test_a_lock_holds_even_if_its_kernel_lock_file_is_deleted(root, name):
    async def inside():
        shutil.rmtree(root / ".memhtml/run")
        return await asyncio.create_task(locked(root, name))

    assert isinstance(failed(await locked(root, name, inside)), SessionLocked | CheckoutLocked)
