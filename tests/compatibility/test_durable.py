"""The durable state that earlier releases left, in SQLite and in PostgreSQL, opens whole and goes on."""

from pathlib import Path

from langgraph.types import Command

from memhtml import Store
from memhtml.durable import ROOT_CONVERSATION
from memhtml.integrations.langgraph import MemhtmlSaver
from memhtml.integrations.openai_agents import MemhtmlSession
from tests.compatibility import agents
from tests.compatibility.archives import each
from tests.compatibility.writing import drafts
from tests.support import assert_clean, ok

KEPT = """title claim text memory_type tags entities facets importance confidence author session_id prompt_id turn_uuid
    task_status due_at"""


@each("state")
async def test_state_opens_whole_and_takes_another_turn(stored):
    assert await stored.losses() == []
    async with ok(await agents.open_state(stored.location)) as state:
        ok(await state.commit(lambda tx: agents.take_turn(tx, "four")))
        notes, turns = agents.NOTES.of(ROOT_CONVERSATION), ok(await state.entries(ROOT_CONVERSATION))
        assert ok(await state.snapshot(notes)).unwrap().items == ("one", "два\0", "three", "four")
        assert ok(await state.snapshot_as_of(notes, turns[1].id)).unwrap().items == ("one", "два\0")
        assert turns[-1].id > max(task["id"] for task in stored.answers["tasks"])


@each("state")
async def test_the_memories_that_waited_are_delivered_whole_and_once(stored):
    store, direct = Store("store"), Store("direct")
    ok(await direct.init())
    async with ok(await agents.open_state(stored.location)) as state:
        delivered = ok(await state.deliver(store))
        assert not ok(await state.deliver(store))
    for delivery, draft in zip(delivered, drafts(), strict=True):
        written = ok(await direct.write(draft)).path
        assert Path(delivery.path).parent == Path(written).parent
        ours, expected = ok(await store.read(delivery.path)), ok(await direct.read(written))
        assert [name for name in KEPT.split() if getattr(ours, name) != getattr(expected, name)] == []
    paths = {record.path for record in ok(await store.head()).records()}
    assert paths == {*stored.answers["store"], *(delivery.path for delivery in delivered)}
    assert_clean(store.root)


@each("frameworks")
async def test_threads_and_chats_open_whole_and_go_on(stored):
    assert await stored.losses() == []
    store = Store("store")
    async with MemhtmlSaver.open(stored.location, store=store) as saver:
        resumed = await agents.graph_on(saver).ainvoke(Command(resume="no"), agents.THREADS["ждёт"])
    assert [said.content for said in resumed["messages"]] == ["Печь горит.", "Noted.", "You said no."]
    assert sorted(record.claim for record in ok(await store.head()).records()) == [
        "Ana orders the glaze.",
        "We deploy on Tuesdays.",
        "Печь горит.",
    ]

    item = {"role": "user", "content": "Later."}
    async with MemhtmlSession.open("user-7", stored.location) as chat:
        await chat.add_items([item])
        assert await chat.get_items() == [*stored.answers["items"], item]
