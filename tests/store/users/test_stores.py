"""A store for each user: who sees what, what an unknown user gets, and what is bounded."""

import inspect
import os
import random
import resource
import subprocess
import sys
import unicodedata
from datetime import date, timedelta

import anyio
import pytest
import trio

from memhtml import Store
from memhtml._core.os import files
from memhtml.effect import Do
from memhtml.failures import (
    InvalidMemory,
    PathNotFound,
    StorageFailure,
    StoreConfined,
    UserNotFound,
)
from memhtml.record import Draft
from memhtml.store import Filter, RecordChanged, Stores, acting_as
from memhtml.store._users import facade
from tests.store.facts import fact, write
from tests.store.users.kit import claims, everything_under, files_under
from tests.support import failed, git, ok

AWKWARD = [
    *("j.doe@corp.com", "j_doe@corp.com", "J.Doe@corp.com", "j.doe@corp.com "),
    *(unicodedata.normalize(form, "zoë-user") for form in ("NFC", "NFD")),
    *("zoe-user", "..", "/", "../../escaped", "\0", "nul\0user", "nul", "--help", "line\nbreak"),
    *("🙂", "\ud83d\ude42", "\udc80", "x" * 10_000, "x" * 9_999 + "y"),
]


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.long) for seed in (1, 2))])
async def test_no_call_for_one_user_shows_or_changes_anything_of_another(tmp_path, seed):
    chance, root = random.Random(seed), tmp_path / "users"
    both, model, erased = [Stores(root), Stores(root)], {}, []
    calls = [(user, "write") for user in AWKWARD]
    calls += [(chance.choice(AWKWARD), chance.choice(["write", "correct", "forget"])) for _ in range(25)]
    for step, (user, call) in enumerate(chance.sample(calls, len(calls))):
        stores, text = chance.choice(both), f"The password is word{step}x."
        store = stores.of(user)
        if call == "write":
            model.setdefault(user, {})[await write(store, f"Note {step % 3}", text)] = text
        elif call == "forget":
            assert ok(await stores.forget(user)) == (user in model)
            erased += model.pop(user, {}).values()
        elif (path := "areas/inbox/note-0.html") in model.get(user, {}):
            del model[user][path]
            model[user][ok(await store.correct(path, fact("Note 0", text))).path] = text
        else:
            assert isinstance(failed(await store.correct(path, fact("Note 0", text))), PathNotFound)
        for other in (user, chance.choice(AWKWARD)):
            hits = ok(await chance.choice(both).of(other).search("password")).hits
            assert {hit.record.path: hit.record.claim for hit in hits} == model.get(other, {})
    assert ok(await both[0].ids()) == tuple(sorted(model))
    for user in AWKWARD:
        assert await claims(both[1].of(user)) == sorted(model.get(user, {}).values())
    assert os.listdir(tmp_path) == ["users"]
    assert not any(user in str(path) for path in root.rglob("*") for user in AWKWARD if len(user) > 3)

    kept = max(model, key=lambda user: user.startswith("j"))
    for user in set(model) - {kept}:
        ok(await both[0].forget(user))
        erased += model[user].values()
    left = everything_under(root)
    assert all(text.encode() in left for text in model[kept].values())
    traces = [*erased, *(user for user in AWKWARD if len(user) > 6 and user not in kept)]
    assert not [trace for trace in traces if trace.encode() in left]


async def test_every_call_that_cannot_add_a_record_makes_nothing_for_an_unknown_user(stores, tmp_path):
    path = "areas/inbox/tea.html"
    given = {"path": path, "paths": [path], "query": "tea", "kind": "tag", "text": "t", "commit": "HEAD"}
    given |= {"draft": fact(), "since": date.today(), "records": [], "signal": "positive", "rel": "supports"}
    given |= {"old": "tea", "new": "coffee", "directory": tmp_path / "export", "reader": id}
    for exists in (False, True):
        before, store = files_under(stores.root), stores.of("nobody")
        for name in (*facade._READS, *facade._NEED_A_RECORD):
            if "." not in name:
                parameters = inspect.signature(getattr(store, name)).parameters.values()
                needed = [each for each in parameters if each.default is each.empty and each.kind < 2]
                await getattr(store, name)(*(given.get(each.name, path) for each in needed))
        assert not ok(await store.search("tea")).hits and not ok(await store.index.search("tea")).hits
        assert not ok(await store.log()).changes and not ok(await store.list()).records
        assert isinstance(failed(await store.read(path)), PathNotFound)
        assert not store.root.exists()
        assert git(ok(await store.status()).root, "log", "--format=%s", "--all").splitlines()[:-1] == []
        assert (files_under(stores.root), stores.root.exists()) == (before, exists)
        assert ok(await stores.ids()) == (("ann",) if exists else ())
        await write(stores.of("ann"), "Tea", "Ann likes tea.")


async def test_a_first_change_that_adds_nothing_leaves_no_user_and_no_file(stores):
    await write(stores.of("ann"))
    before, bob, blank = files_under(stores.root), stores.of("bob"), Draft(title="", body="")
    assert isinstance(failed(await bob.write(blank)), InvalidMemory)
    await bob.apply([blank])
    ok(await bob.change_values(lambda values: values.delete(["tea"]), "nothing"))
    with pytest.raises(ZeroDivisionError):
        await bob.change_values(lambda values: 1 / 0, "nothing")
    failed(await bob.sync())
    with Do() as fx:
        async with bob.transaction(fx) as tx:
            tx.write(blank)
    assert isinstance(fx.failure, InvalidMemory)
    assert ok(await stores.ids()) == ("ann",) and files_under(stores.root) == before
    ok(await bob.init())
    assert ok(await stores.ids()) == ("ann", "bob")


async def test_a_new_users_transaction_fails_if_another_write_has_changed_what_it_read(stores):
    with Do() as fx:
        async with stores.of("ann").transaction(fx) as tx:
            assert not ok(await tx.list()).records
            tx.write(fact("Tea"))
            await write(stores.of("ann"), "Coffee", "Ann likes coffee.")
    assert isinstance(fx.failure, RecordChanged) and await claims(stores.of("ann")) == ["Ann likes coffee."]
    assert not ok(await stores.of("bob").list()).records


async def test_a_first_write_syncs_all_but_the_caches_before_the_user_exists(stores, monkeypatch):
    await write(stores.of("ann"))
    synced, fsync = [], os.fsync

    def note(fd):
        synced.append((os.fstat(fd).st_ino, stores.of("bob").root.exists()))
        fsync(fd)

    monkeypatch.setattr(files, "_force", note)
    await write(stores.of("bob"))
    store = stores.of("bob").root
    inside = [path for path in store.rglob("*") if ".memhtml" not in path.relative_to(store).parts]
    needed = [store, *inside, store.parent / "user.json", *store.parents[1:3]]
    assert {inode for inode, exists in synced if not exists} == {path.stat().st_ino for path in needed}
    assert synced[-1] == (store.parent.stat().st_ino, True) and len(synced) <= 17


@pytest.mark.parametrize("kept", [0, 1, 3])
async def test_a_new_stores_cache_may_be_lost_to_a_power_cut(stores, kept):
    for user in ("ann", "bob"):
        await write(stores.of(user), "Tea", "I like tea.")
    await stores.close()
    [cache] = stores.of("bob").root.glob(".memhtml/cache/head-*.db")
    content = cache.read_bytes()
    cache.write_bytes(content[: kept * len(content) // 4].ljust(len(content), b"\0"))
    await write(stores.of("bob"), "Cake", "I like cake.")
    assert await claims(stores.of("bob")) == ["I like cake.", "I like tea."]


async def test_closing_them_all_ends_a_users_watch(stores):
    await write(stores.of("ann"))
    with anyio.fail_after(30):
        async for page in stores.of("ann").watch(after=None):
            assert ok(page).changes
            await stores.close()


async def test_a_cancelled_first_write_frees_the_user(stores):
    for delay in (0, 0.002, 0.005, 0.01):
        with anyio.move_on_after(delay):
            await stores.of(f"ann {delay}").write(fact())
        await write(Stores(stores.root, wait=timedelta(0)).of(f"ann {delay}"), "Tea", "I like tea.")


async def test_a_users_store_is_a_bare_store_with_all_of_a_stores_methods(stores):
    store = stores.of("ann")
    start = ok(await store.changes(after="now")).cursor
    with Do() as fx:
        async with store.transaction(fx) as tx:
            tx.write(fact("Tea", workspace="home"))
            tx.write(fact("Desk", workspace="work"))
    assert (
        isinstance(store, Store)
        and store.project is None
        and "ann" not in repr(store).replace(str(stores.root), "")
    )
    assert git(store.root, "rev-parse", "--is-bare-repository") == "true"
    assert len(ok(await store.changes(after=start)).changes[0].events) == 2
    home = store.confined_to("home")
    assert [hit.record.title for hit in ok(await home.index.search("tea desk")).hits] == ["Tea"]
    assert isinstance(failed(await home.log()), StoreConfined)
    assert isinstance(failed(await home.for_remote_caller(read_only=True).write(fact())), StoreConfined)
    with pytest.raises(TypeError):
        home.confined_to("work")
    ok(await store.purge(Filter(workspace="work")))
    assert len(await claims(store)) == 1
    assert isinstance(failed(await stores.of("bob", create=False).write(fact())), UserNotFound)
    assert ok(await stores.id_of(ok(await stores.digest_of("ann")))) == "ann"
    assert ok(await stores.id_of("../" * 11)) is None


async def test_a_later_users_store_is_sound_and_holds_nothing_of_the_first_caller(stores):
    with acting_as("first-client"):
        await write(stores.of("ann"), "Trip", "Ann was in zanzibar.")
    path = await write(stores.of("bob"), "Marmalade")
    held = everything_under(stores.of("bob").root)
    assert b"first-client" not in held and b"zanzibar" not in held and b"Marmalade" in held
    git(stores.of("bob").root, "fsck", "--strict")
    assert ok(await stores.of("bob").doctor()).healthy
    ok(await stores.of("bob").purge(path))
    assert b"Marmalade" not in everything_under(stores.of("bob").root)


@pytest.mark.parametrize("wrong", ["", None, 7, b"ann"])
def test_an_id_must_be_a_string_that_is_not_empty(stores, wrong):
    with pytest.raises(TypeError, match="not empty"):
        stores.of(wrong)


async def test_two_roots_give_one_id_different_paths(tmp_path):
    digests = {ok(await Stores(tmp_path / name).digest_of("ann")) for name in "ab"}
    assert len(digests) == 2


@pytest.mark.parametrize("content", [None, b"", b'{"version": 1}'])
async def test_a_lost_or_damaged_key_loses_no_user(stores, content):
    await write(stores.of("ann"), "Tea", "Ann likes tea.")
    file = stores.root / ".memhtml/users.json"
    sound = file.read_bytes()
    file.unlink() if content is None else file.write_bytes(content)
    assert await claims(Stores(stores.root).of("ann")) == ["Ann likes tea."]
    assert ok(await stores.forget("ann")) and file.read_bytes() == sound


async def test_a_plain_store_is_no_root_and_a_damaged_note_is_named(store, stores):
    assert "one store" in str(failed(await Stores(store.root).of("ann").write(fact())))
    assert isinstance(failed(await Stores(store.root).ids()), StorageFailure)
    await write(stores.of("ann"))
    (stores.of("ann").root.parent / "user.json").write_text("{")
    assert "user.json" in str(failed(await stores.of("ann").write(fact())))
    assert ok(await stores.forget("ann")) and ok(await stores.ids()) == ()


def test_processes_that_race_to_make_the_root_and_a_user_lose_no_write(stores):
    program = """if True:
        import sys
        from memhtml.effect import run, unwrap
        from memhtml.record import Draft
        from memhtml.store import Stores
        store, draft = Stores(sys.argv[1]).of("ann"), Draft(title=sys.argv[2], body=sys.argv[2])
        print(flush=True), sys.stdin.read()
        unwrap(run(store.write(draft)))
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    racers = [subprocess.Popen([sys.executable, "-c", program, stores.root, text], **pipes) for text in "ABC"]
    for racer in racers:
        racer.stdout.readline()
    for racer in racers:
        racer.stdin.close()
        racer.stdout.close()
    assert [racer.wait() for racer in racers] == [0, 0, 0]
    assert trio.run(claims, stores.of("ann")) == ["A", "B", "C"]


@pytest.mark.long
async def test_many_users_at_once_fit_in_256_descriptors(stores):
    async def serve(user):
        await write(stores.of(user), "Tea", f"{user} likes tea.")
        assert ok(await stores.of(user).search("tea")).hits[0].record.claim == f"{user} likes tea."

    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
    try:
        async with anyio.create_task_group() as tasks:
            for number in range(100):
                tasks.start_soon(serve, f"User{number}")
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


async def test_a_call_within_another_does_not_wait_for_its_turn(tmp_path):
    stores = Stores(tmp_path / "users", concurrency=1)

    async def body(tx, head):
        return await stores.of("bob").write(fact())

    with anyio.fail_after(60):
        ok(await stores.of("ann").transact(body))
