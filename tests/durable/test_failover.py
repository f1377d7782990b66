"""Standbys that take over, URLs with two hosts, and PgBouncer. ``nox -s failover`` runs these."""

import time
from contextlib import contextmanager, nullcontext
from datetime import timedelta

import anyio
import pytest
from langgraph.graph import START, MessagesState, StateGraph

from memhtml import durable
from memhtml.durable import StateStore
from memhtml.failures import StorageFailure
from memhtml.integrations.langgraph import MemhtmlSaver
from memhtml.integrations.openai_agents import MemhtmlSession
from tests.durable.kit import A, N, following, inspector, opened, plus, put, read, sql, take
from tests.durable.postgres import Proxy, programs, running_pooler, running_server, url_of
from tests.support import failed, ok

pytestmark = [
    pytest.mark.long,
    pytest.mark.skipif(not programs(), reason="PostgreSQL's server is not installed"),
]

ITEMS = durable.conversation(
    "items", version=1, schema=list[str], initial=list, history="latest", fork="initial"
).of(A)


@pytest.fixture
def primary():
    with running_server(fsync="off") as server:
        yield server


@contextmanager
def losing_commits(primary):
    """What the block commits is lost: a replica that lacks it then takes the primary's address."""
    with running_server(primary, fsync="off") as replica:
        replica.crash()
        yield
        primary.crash()
        primary.take_data_of(replica)
    primary.start()
    primary.promote()


@pytest.fixture(params=["pooled", "direct"])
def url(request, primary):
    with running_pooler(primary.port) if request.param == "pooled" else nullcontext(primary.url) as url:
        yield url


async def test_after_a_failover_no_client_believes_what_it_cached(primary, url):
    async def change(state, edit):
        return ok(await state.commit(lambda tx: tx.update(ITEMS, edit)))

    reader, writer, follower = [await opened(f"{url}#{name}") for name in ("reader", "writer", "follower")]
    async with reader, writer, follower:
        stores = {"reader": reader, "writer": writer, "follower": follower}
        for state in stores.values():
            await change(state, lambda _: ["a long first item, so that a patch is smaller than the whole"])
        (first,) = ok(await reader.snapshot(ITEMS)).unwrap()
        async with following(follower.watch, ITEMS) as watch, following(follower.live, ITEMS) as live:
            with losing_commits(primary):
                for state in stores.values():
                    await change(state, lambda items: [*items, "lost"])
                await take(watch, 1)
            for name in stores:
                # A standby's sequences run ahead by up to 32, and so might the old primary's have.
                sql(f"{primary.url}#{name}", "SELECT setval('seqs', 1)")
                async with await opened(f"{primary.url}#{name}") as other:
                    await change(other, lambda items: [*items, "theirs"])

            assert ok(await reader.snapshot(ITEMS)).unwrap() == [first, "theirs"]
            await change(writer, lambda items: [item for item in items if item != "lost"])
            async with await opened(f"{primary.url}#writer") as other:
                assert ok(await other.snapshot(ITEMS)).unwrap() == [first, "theirs"]
            assert ok(await live.get()) == [first, "theirs"]
            (frame,) = await take(watch, 1)
            assert frame.patch == [{"op": "replace", "path": "", "value": [first, "theirs"]}]
            await change(follower, lambda items: items[:1])
            assert (await take(watch, 1))[0].patch == [{"op": "remove", "path": "/1"}]


async def test_after_a_failover_the_adapters_do_not_take_another_thread_for_theirs(primary, url):
    async def say(saver, thread, text):
        graph = StateGraph(MessagesState).add_node("node", lambda _: None).add_edge(START, "node")
        config = {"configurable": {"thread_id": thread}}
        answer = await graph.compile(checkpointer=saver).ainvoke({"messages": [text]}, config)
        return [message.content for message in answer["messages"]]

    def said(text):
        return [{"role": "user", "content": text}]

    async with MemhtmlSaver.open(url) as saver, await opened(f"{url}#chats") as chats:
        await say(saver, "old", "kept")
        alice = MemhtmlSession("alice", chats)
        with losing_commits(primary):
            await alice.add_items(said("lost"))
            await say(saver, "old", "lost")
        async with MemhtmlSession.open("bob", primary.url, schema="chats") as bob:
            await bob.add_items(said("private"))
            await alice.add_items(said("again"))
            assert (await alice.get_items(), await bob.get_items()) == (said("again"), said("private"))
        async with MemhtmlSaver.open(primary.url) as other:
            await say(other, "old", "theirs")
        assert await say(saver, "old", "last") == ["kept", "theirs", "last"]


async def test_a_watch_misses_nothing_when_the_server_restarts(primary):
    async with await opened(primary.schema()) as state:
        await put(state, 1)
        async with following(state.watch) as watch:
            primary.crash()
            primary.start()
            await put(state, 2, 3)
            assert [frame.value.n for frame in await take(watch, 2)] == [2, 3]


@pytest.mark.parametrize("options", ["", "?target_session_attrs=any"])
async def test_a_standby_is_never_asked_about_a_commit_nor_kept_for_the_next(primary, options):
    def die():
        primary.crash()
        standby.start()
        died.append(True)

    async def come_back():
        while not died:
            await anyio.sleep(0.05)
        await anyio.sleep(1)
        await anyio.to_thread.run_sync(primary.start)

    cuts, died, place = [None, "after", None], [], primary.schema()
    await (await opened(place)).close()
    with running_server(primary, fsync="off") as standby, Proxy(primary, lambda: cuts.pop(0), die) as proxy:
        both = place.replace(primary.url, url_of(proxy.port, standby.port) + options)
        async with await opened(both) as state, anyio.create_task_group() as group:
            await put(state, 1)
            standby.crash()
            group.start_soon(come_back)
            assert ok(await state.commit(lambda tx: tx.update(N, plus(1)))).n == 2
            assert ok(await state.commit(lambda tx: tx.update(N, plus(1)))).n == 3
        assert ok(await inspector(place.replace(primary.url, standby.url)).conversations())


async def test_a_pooler_whose_server_is_down_is_waited_for_no_longer_than_asked(primary):
    wait = timedelta(seconds=2)
    with running_pooler(primary.port) as url:
        async with (
            await opened(f"{url}#memhtml", wait=wait) as state,
            await opened(f"{url}#memhtml") as patient,
        ):
            await put(state, 1)
            primary.crash()
            started = time.monotonic()
            assert isinstance(failed(await state.commit(lambda tx: tx.update(N, plus(1)))), StorageFailure)
            assert isinstance(failed(await state.snapshot(N)), StorageFailure)
            assert isinstance(failed(await StateStore.connect(url, wait=wait)), StorageFailure)
            assert time.monotonic() - started < 60, "the pooler's own limit is 120 s for each call"
            primary.start()
            assert await read(patient) == await read(state) == 1
