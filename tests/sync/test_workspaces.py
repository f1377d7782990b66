"""Workspaces stay apart in a merge, counts follow their records, and restores merge with archives."""

import pytest

from tests.access.machines import clone, count, read
from tests.store.facts import fact, write
from tests.support import git, ok
from tests.sync.pairs import LIMIT, NOTE, live


async def test_workspaces_keep_their_own_copies_and_have_no_rivals_in_each_other(pair):
    for store, name, port in ((pair.a, "one", 80), (pair.b, "two", 443)):
        await write(store, "Kiln", "Kilns fire.", workspace=name)
        await write(store, "Port", f"The API runs on port {port}.", workspace=name)
    assert await pair.meet() == []
    copies = [it for it in ok(await pair.b.head()).records() if it.text == "Kilns fire."]
    assert len({it.content_hash for it in copies}) == 2


async def test_a_restore_survives_a_link_and_a_new_record_at_its_path(pair):
    a, b, _ = pair
    ok(await a.archive(LIMIT)), ok(await a.sync()), ok(await b.sync())
    [slot] = [it.path for it in ok(await a.head()).records() if it.archived]
    ok(await a.restore(slot))
    ok(await b.link(NOTE, "supports", slot)), await write(b, "Limit", "Kilns fire.", path=LIMIT)
    await pair.meet()
    records = await live(b)
    assert set(records) == {"The retry limit is 3.", "Note holds.", "Kilns fire."}
    assert records["Note holds."].links[0].href == "/" + records["The retry limit is 3."].path


@pytest.mark.parametrize("junior", ["merges", "is merged"])
async def test_counts_follow_a_copy_that_the_merge_qualifies(pair, tmp_path, junior):
    one, two = (pair.a, pair.b) if junior == "merges" else (pair.b, pair.a)
    first = await write(one, "Kiln", "Kilns fire.", workspace="one")
    second = await write(two, "Kiln", "Kilns fire.", workspace="two")
    await read(one, first, 5), await read(two, second, 2)
    third = clone(two.root, tmp_path / "c")
    git(third.root, "remote", "set-url", "origin", str(pair.remote))
    git(third.root, "update-ref", "-d", "refs/remotes/origin/main")
    await read(third, second)
    await pair.meet()
    for store in (third, one, two):
        ok(await store.sync())
    assert [await count(store, second) for store in (one, two, third)] == [3, 3, 3]


@pytest.mark.parametrize("junior", ["merges", "is merged"])
async def test_counts_pass_from_a_dropped_duplicate_with_another_hash(pair, junior):
    one, two = (pair.a, pair.b) if junior == "merges" else (pair.b, pair.a)
    first = await write(one, "Cafe", "The caf\u00e9 opens early.")
    second = await write(two, "Shop", "The cafe\u0301 opens early.")
    assert ok(await one.read(first)).content_hash != ok(await two.read(second)).content_hash
    await read(one, first, 4), await read(two, second, 1)
    assert await pair.meet() == [("deduped", first, second)]
    ok(await pair.a.sync())
    assert [await count(store, first) for store in (one, two)] == [7, 7]


async def archived(store):
    [record] = [it for it in ok(await store.head()).records() if it.archived]
    return record


@pytest.mark.parametrize("corrected", [False, True])
async def test_a_restore_undoes_only_the_archive_that_it_saw(pair, corrected):
    a, b, _ = pair
    ok(await a.archive(LIMIT)), ok(await a.restore((await archived(a)).path))
    ok(await a.update(LIMIT, importance=9))
    ok(await (b.correct(LIMIT, fact("Limit", "The retry limit is 5.")) if corrected else b.archive(LIMIT)))
    await pair.meet()
    assert set(await live(b)) == {"Note holds.", *["The retry limit is 5."] * corrected}
    old = await archived(b)
    assert (old.status, old.importance) == ("archived", 9)
    ok(await b.restore(old.path)), ok(await b.sync()), ok(await a.sync())
    assert "The retry limit is 3." in await live(a)


async def test_a_record_that_both_restored_stays_archived_if_one_then_corrected_it(pair):
    a, b, _ = pair
    ok(await a.archive(LIMIT)), ok(await a.sync()), ok(await b.sync())
    await write(b, "Other")  # or else both restores could be one commit
    for store in (a, b):
        ok(await store.restore((await archived(store)).path))
    ok(await b.update(LIMIT, importance=9))
    done = ok(await a.correct(LIMIT, fact("Limit", "The retry limit is 5.")))
    await pair.meet()
    assert set(await live(b)) == {"Note holds.", "Other holds.", "The retry limit is 5."}
    old = await archived(b)
    assert (old.status, old.superseded_by) == ("archived", f"/{done.path}")
