"""Users' stores, values under keys and long threads that an earlier release stored open whole, and go on."""

from pathlib import Path

import pytest
from langgraph.types import Command

from memhtml import Store
from memhtml.integrations.anthropic import AsyncMemoryTool
from memhtml.integrations.langgraph import MemhtmlSaver, MemhtmlStore
from memhtml.integrations.openai_agents import MemhtmlSession, forget
from memhtml.store import Stores
from tests.compatibility import agents
from tests.compatibility.archives import each
from tests.compatibility.reading_2 import ANN, BOB, CY, ITEMS, chats, held, thread_of
from tests.compatibility.test_stores import active, assert_healthy
from tests.compatibility.writing import write_fact
from tests.mcp.http.serving import Client, serving
from tests.support import ok


@each("users")
async def test_a_forgotten_user_stays_forgotten_and_another_can_be(stored):
    stores = Stores("users")
    assert await stored.losses() == [] and sorted(ok(await stores.ids())) == sorted([ANN, CY])
    await write_fact(stores.of(BOB), "Back", "Bob is back.")
    async with MemhtmlSaver.open(stored.location, store=stores) as saver:
        await saver.aforget(CY)
        ok(await saver.state.deliver(stores))
        assert [bool(await saver.aget_tuple(thread_of(user))) for user in (ANN, CY)] == [True, False]
    assert {user: sorted(await active(stores.of(user))) for user in ok(await stores.ids())} == {
        ANN: [f"I am {ANN} here.", f"This waited for {ANN} to come."],
        BOB: ["Bob is back."],
    }
    assert not any(CY.encode() in file.read_bytes() for file in Path("users").rglob("*") if file.is_file())


@pytest.mark.long
@each("users")
async def test_a_token_still_finds_its_user(stored):
    with serving("users") as server:
        async with Client(server.url, held()[ANN]) as ann, Client(server.url, held()[BOB]) as bob:
            hits = (await ann.call("memory_search", query="here"))["hits"]
            assert [hit["path"] for hit in hits] == [
                found["path"] for found in stored.answers["records"][ANN]
            ]
            assert (await bob.ask()).status == 401


@each("chats")
async def test_a_chat_is_still_its_users_alone_and_goes_when_they_are_forgotten(stored):
    assert await stored.losses() == [] and all(stored.answers.values())
    async with ok(await agents.open_state(stored.location)) as state:
        for stranger in (ANN, None):
            with pytest.raises(PermissionError):
                await MemhtmlSession("second", state, user_id=stranger).get_items()
        await forget(CY, state, None)
    assert await chats(stored.location) == stored.answers | {"second": []}


@each("values")
async def test_both_adapters_read_and_change_their_values(stored):
    store = Store("store")
    assert await stored.losses() == []
    items, tool = MemhtmlStore(store), AsyncMemoryTool(store)
    for namespace, key, value, _ in ITEMS:
        assert (await items.aget(namespace, key, refresh_ttl=False)).value == value
    found = await items.asearch(("tastes",), query="cello", refresh_ttl=False)
    assert len(found) == len(ITEMS) and [item.key for item in found if item.score] == ["music"]
    await items.aput(("tastes", "ann"), "food", {"text": "Ann likes tea."})
    file = "/memories/люди/ann 100%.md"
    await tool.call({"command": "str_replace", "path": file, "old_str": "soup", "new_str": "stew"})
    assert "Likes stew." in await tool.call({"command": "view", "path": file})
    assert {record.path for record in ok(await store.head()).records()} == stored.answers["store"].keys()
    assert_healthy(store)


@each("summarised")
async def test_a_thread_goes_on_from_its_summary_and_a_held_memory_arrives(stored):
    store = Store("store")
    assert await stored.losses() == []
    async with MemhtmlSaver.open(stored.location, store=store) as saver:
        state = await agents.graph_on(saver).ainvoke({"messages": ["Later."]}, agents.THREADS["finished"])
        await agents.graph_on(saver, at_once=True).ainvoke(Command(resume="no"), agents.THREADS["ждёт"])
    before = [content for _, _, content in stored.answers["latest"]["messages"]]
    assert [said.content for said in state["messages"]] == [*before, "Later.", "Noted."]
    assert sorted(await active(store)) == [
        "Ana orders the glaze.",
        "Later.",
        "We deploy on Tuesdays.",
        "Печь горит.",
    ]
