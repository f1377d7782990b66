"""`Stores.forget`, beside calls that are under way and across a kill."""

import os
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import anyio
import pytest
from returns.io import IOSuccess

from memhtml.effect import Do, run
from memhtml.failures import RevisionNotFound, StoreNotFound, UserLocked, UserNotFound
from memhtml.head import HeadCacheError
from memhtml.store import Stores
from memhtml.store._users.folders import Place
from tests.store.facts import fact, write
from tests.store.users.kit import claims, everything_under
from tests.support import failed, ok

ANN, SECRET = "ann@example.com", "Her code is zanzibar."


def assert_erased(stores):
    left = everything_under(stores.root)
    assert ANN.encode() not in left and b"zanzibar" not in left


async def test_nothing_that_was_open_serves_a_forgotten_user_and_a_new_write_starts_afresh(stores):
    elsewhere = Stores(stores.root).of(ANN)
    path = await write(elsewhere, "Code", SECRET)
    view, cursor = ok(await elsewhere.head()), ok(await elsewhere.changes()).cursor
    assert ok(await elsewhere.search("zanzibar")).hits and view.get(path)

    assert ok(await stores.forget(ANN)) is True

    assert_erased(stores)
    with pytest.raises(HeadCacheError):
        view.get(path)
    assert not ok(await elsewhere.search("zanzibar")).hits
    assert ok(await stores.forget(ANN)) is False
    await write(elsewhere, "Code", "There is no code.")
    assert await claims(stores.of(ANN)) == ["There is no code."]
    assert len(ok(await elsewhere.history(path))) == 1
    assert isinstance(failed(await elsewhere.changes(after=cursor)), RevisionNotFound)


async def test_it_waits_for_a_call_under_way_while_new_calls_find_no_user(stores):
    await write(stores.of(ANN), "Code", SECRET)

    async def body(tx, head):
        tx.write(fact("More", "She was in zanzibar."))
        impatient = Stores(stores.root, wait=timedelta(0))
        assert isinstance(failed(await impatient.forget(ANN)), UserLocked)
        assert await claims(stores.of(ANN)) == [] and ok(await stores.ids()) == ()
        tasks.start_soon(forget)
        return IOSuccess(None)

    async def forget():
        ok(await stores.forget(ANN))

    async with anyio.create_task_group() as tasks:
        assert ok(await stores.of(ANN).transact(body))[1].commit_sha
    assert_erased(stores)


async def test_readers_and_writers_beside_it_never_fail_and_never_bring_the_old_text_back(stores):
    await write(stores.of(ANN), "Code", SECRET)
    done = anyio.Event()

    async def use(writes):
        store, number = Stores(stores.root).of(ANN), 0
        while not done.is_set():
            number += 1
            ok(await (store.write(fact(f"Note {number}")) if writes else store.search("zanzibar")))

    async with anyio.create_task_group() as tasks:
        for writes in (False, False, True):
            tasks.start_soon(use, writes)
        for _ in range(3):
            await anyio.sleep(0.05)
            ok(await stores.forget(ANN))
        done.set()
    assert b"zanzibar" not in everything_under(stores.root)


async def test_it_is_done_once_a_new_write_has_taken_the_place_and_that_write_stays(stores, monkeypatch):
    await write(stores.of(ANN), "Code", SECRET)
    try_to_erase, written = Place.try_to_erase, []

    def write_first(place):
        if not written:
            written.append(ok(run(Stores(stores.root).of(ANN).write(fact("Back", "She is back.")))))
        return try_to_erase(place)

    monkeypatch.setattr(Place, "try_to_erase", write_first)
    assert ok(await stores.forget(ANN)) is True
    assert await claims(stores.of(ANN)) == ["She is back."]
    assert b"zanzibar" not in everything_under(stores.root)


@pytest.mark.parametrize("is_there", [False, True])
async def test_a_first_write_goes_on_if_the_folder_is_erased_just_as_it_is_made(
    stores, monkeypatch, is_there
):
    place, mkdir = Place.of(stores.root, ok(await stores.digest_of(ANN))), os.mkdir
    (place.folder if is_there else place.folder.parent).mkdir(parents=True)
    erased = []

    def mkdir_then_erase(path, *args, **options):
        try:
            mkdir(path, *args, **options)
        finally:
            if path == place.folder and not erased:
                erased.append(place.try_to_erase())

    monkeypatch.setattr(os, "mkdir", mkdir_then_erase)
    await write(stores.of(ANN), "Code", SECRET)
    assert erased == [True] and await claims(stores.of(ANN)) == [SECRET]


@pytest.mark.parametrize("returns", [False, True])
@pytest.mark.parametrize("was_known", [False, True])
async def test_a_transaction_that_began_before_it_does_not_land(stores, was_known, returns):
    if was_known:
        await write(stores.of(ANN))
    with Do() as fx:
        async with stores.of(ANN).transaction(fx) as tx:
            tx.write(fact("Code", SECRET))
            ok(await stores.forget(ANN))
            if returns:
                await write(stores.of(ANN))
    assert isinstance(fx.failure, StoreNotFound if was_known and returns else UserNotFound)
    assert b"zanzibar" not in everything_under(stores.root)


async def test_work_that_was_queued_before_it_is_refused_even_if_the_user_has_returned(stores):
    queued = stores.of(ANN, unless_forgotten_since=datetime.now(UTC))
    assert ok(await stores.forget(ANN)) is False
    assert isinstance(failed(await queued.write(fact("Code", SECRET))), UserNotFound)
    assert_erased(stores)
    await write(stores.of(ANN, unless_forgotten_since=datetime.now(UTC)))
    assert isinstance(failed(await queued.write(fact("Code", SECRET))), UserNotFound)


DYING = """if True:
    import os, sys
    from memhtml.effect import run
    from memhtml.record import Draft
    from memhtml.store import Stores
    root, user, call, left = *sys.argv[1:4], int(sys.argv[4])

    def die(event, arguments):
        global left
        if event in ("os.remove", "os.rename", "os.rmdir", "os.truncate") and (left := left - 1) < 0:
            os._exit(9)

    stores = Stores(root)
    sys.addaudithook(die)
    run(stores.forget(user) if call == "forget" else stores.of(user).write(Draft(title="A", body="A.")))
"""


def killed(stores, call, steps):
    command = [sys.executable, "-c", DYING, stores.root, ANN, call, str(steps)]
    return subprocess.run(command, check=False).returncode == 9


@pytest.mark.parametrize(
    "steps", [6, *(pytest.param(steps, marks=pytest.mark.long) for steps in (0, 1, 2, 3, 4, 15))]
)
async def test_after_a_kill_the_user_is_whole_or_unknown_and_the_next_call_finishes(stores, steps):
    await write(stores.of(ANN), "Code", SECRET)
    assert killed(stores, "forget", steps)
    if steps < 2:
        assert await claims(stores.of(ANN)) == [SECRET]
        ok(await stores.forget(ANN))
    elif steps % 2:
        assert ok(await stores.ids()) == ()
    else:
        assert await claims(stores.of(ANN)) == []
    assert_erased(stores)


@pytest.mark.long
@pytest.mark.parametrize("steps", [0, 2, 4])
async def test_a_first_write_that_was_killed_leaves_nothing_in_the_way(stores, steps):
    assert killed(stores, "write", steps)
    await write(stores.of(ANN), "Code", SECRET)
    assert SECRET in await claims(stores.of(ANN))
    assert ok(await stores.of(ANN).doctor()).healthy
