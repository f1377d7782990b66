"""Watches of what another store commits, and how a stream ends."""

from datetime import timedelta

import anyio
import attrs
import pytest

from memhtml import durable
from memhtml.durable import Changed, Retired
from memhtml.effect import Do
from tests.durable.kit import A, Count, N, counter, following, put, rest, root, set_n, sql, take
from tests.support import failed, ok

QUICK = {"poll": timedelta(milliseconds=2)}


def every_third(history):
    def due(value, patch, info):
        return info.deltas_since_base >= 2

    return counter(history=history, fork="initial", checkpoint_when=due).of(A)


async def test_commits_of_both_stores_arrive_in_order_as_patches_across_bases(state, rival):
    ref = every_third("rewindable")
    await put(state, 0, ref=ref)
    async with following(state.watch, ref, **QUICK) as watch:
        for n, store in enumerate((rival, state, rival, rival, state, state, rival), 1):
            await put(store, n, ref=ref)
        ok(await rival.commit(lambda tx: tx.retire(ref)))
        frames = [Changed(seq=n + 1, value=Count(n), patch=set_n(n)) for n in range(1, 8)]
        assert await rest(watch) == [*frames, Retired(seq=9)]


async def test_a_watcher_that_missed_discarded_revisions_gets_a_root_replacement(state, rival):
    ref = every_third("latest")
    await put(state, 0, ref=ref)
    async with following(state.watch, ref, **QUICK) as watch:
        await put(rival, 1, 2, 3, 4, ref=ref)
        assert [frame.patch for frame in await take(watch, 2)] == [root(3), set_n(4)]
        await put(rival, 5, ref=ref)
        assert [frame.patch for frame in await take(watch, 1)] == [set_n(5)]
        await put(rival, 6, ref=ref)
        assert [frame.patch for frame in await take(watch, 1)] == [set_n(6)]
        await put(rival, 7, ref=ref)
        ok(await rival.commit(lambda tx: tx.retire(ref)))
        await put(rival, 8, ref=ref)
        assert await rest(watch) == [Retired(seq=9)]


async def test_another_stores_commits_overflow_the_buffer_too(state, rival):
    await put(state, 0)
    async with following(state.watch, buffer=3, **QUICK) as watch:
        await put(rival, 1, 2, 3, 4, 5)
        assert await take(watch, 1) == [Changed(seq=6, value=Count(5), patch=root(5))]


async def test_live_is_current_whether_or_not_its_changes_are_read(state, rival):
    await put(state, 0)
    async with following(state.live, **QUICK) as live:
        await put(rival, 1, 2)
        assert ok(await live.get()) == Count(2)
        ok(await rival.commit(lambda tx: tx.retire(N)))
        await put(rival, 9)
        assert await rest(live) == [Count(0), Count(1), Count(2)]
        assert ok(await live.get()) == Count(2)


async def test_a_cancelled_wait_loses_no_frame(state):
    await put(state, 0)
    async with following(state.watch) as watch:
        with anyio.move_on_after(0.01):
            await anext(watch.changes)
        await put(state, 1)
        assert (await take(watch, 1))[0].patch == set_n(1)


async def test_leaving_the_scope_or_closing_drops_waiting_frames(state):
    await put(state, 0)
    async with following(state.watch) as outer:
        async with following(state.watch) as inner:
            await put(state, 1)
        assert await rest(inner) == []
        await state.close()
        assert await rest(outer) == []


async def test_a_newer_watcher_sees_an_older_writers_changes_migrated(state):
    await put(state, 0)
    v2 = counter(version=2, migrate=lambda json, _: Count(json["n"] + 100)).of(A)
    async with following(state.watch, v2) as watch:
        await put(state, 1)
        assert await take(watch, 1) == [Changed(seq=2, value=Count(101), patch=set_n(101))]


async def test_a_version_that_the_watcher_cannot_read_fails_its_stream(state):
    named = attrs.make_class("Named", {"n": attrs.field(type=str)})
    v2 = counter(version=2, schema=named, migrate=lambda json, _: named("many")).of(A)
    await put(state, 0)
    async with following(state.watch) as watch:
        ok(await state.commit(lambda tx: tx.get(v2)))
        (result,) = [item async for item in watch.changes]
    assert isinstance(failed(result), durable.NewerVersion)


@pytest.mark.parametrize("follow", ["watch", "live"])
async def test_a_watch_that_cannot_start_leaves_the_block(state, follow):
    await put(state, 0)
    with Do() as fx:
        async with getattr(state, follow)(fx, counter(version=2).of(A)):
            pytest.fail("the body ran")
    assert isinstance(fx.failure, durable.MigrationMissing)


async def test_a_failed_store_ends_its_watches_with_the_cause(state, path):
    await put(state, 0)
    async with following(state.watch) as watch:
        sql(path, "DELETE FROM bases")
        cause = failed(await state.snapshot(N))
        assert [failed(item) async for item in watch.changes] == [durable.StateStoreFailed(cause=cause)]
