"""`Store.transact` and `Store.deliver`, on which the journal and durable state are built."""

import asyncio

import pytest
from returns.io import IOFailure, IOSuccess

from memhtml.effect import split
from tests.store.facts import fact, write
from tests.support import assert_clean, ok


async def test_each_body_sees_the_records_that_its_changes_land_on(store):
    async def add_next(tx, head):
        await asyncio.sleep(0)
        return IOSuccess(tx.write(fact(f"Number {len(list(head.paths()))}")))

    answers = await asyncio.gather(*(store.transact(add_next, "next", operation="count") for _ in range(3)))
    paths = [done.paths[handle] for handle, done in map(ok, answers)]
    titles = [ok(await store.read(path)).title for path in paths]
    assert sorted(titles) == ["Number 0", "Number 1", "Number 2"]
    assert_clean(store.root)


async def test_a_body_that_fails_lands_nothing(store):
    async def refuse(tx, head):
        tx.write(fact("Never"))
        return IOFailure("no")

    before = ok(await store.tip())
    assert split(await store.transact(refuse)).failure() == "no"
    assert ok(await store.tip()) == before
    with pytest.raises(TypeError, match="operation"):
        await store.transact(refuse, operation="a): b")


async def test_a_delivery_is_written_once_even_if_its_record_was_archived(store):
    since, draft = ok(await store.tip()), fact("Queued")
    first = ok(await store.deliver(draft, delivery_id="job-1", since=since))
    ok(await store.archive(first.path))
    await write(store, "Other")
    tip = ok(await store.tip())
    for known in (since, None):
        assert ok(await store.deliver(draft, delivery_id="job-1", since=known)) == first
    assert ok(await store.tip()) == tip
    assert ok(await store.deliver(draft, delivery_id="job-10")).commit_sha not in (tip, first.commit_sha)
    with pytest.raises(TypeError, match="delivery_id"):
        await store.deliver(draft, delivery_id="two\nlines")
