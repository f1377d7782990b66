"""The adapters take the connection options of `StateStore`, and what they stored can be copied."""

import asyncio
import operator
from datetime import timedelta
from typing import Annotated

import pytest
from langgraph.graph import START, StateGraph

from memhtml import durable
from memhtml.durable import StateLocked
from memhtml.effect import run
from memhtml.integrations.langgraph import MemhtmlSaver, MemoryState, remember
from memhtml.integrations.openai_agents import MemhtmlSession
from memhtml.record import Draft
from memhtml.store import Stores
from tests.durable.kit import is_postgres, opened
from tests.integrations.kit import located
from tests.support import failed, ok

OPTIONS = {"wait": timedelta(milliseconds=50), "idle_timeout": timedelta(seconds=7), "connections": 2}


async def test_the_options_reach_the_database(path):
    async with (
        await opened(path) as rival,
        MemhtmlSaver.open(**located(path), **OPTIONS) as saver,
        MemhtmlSession.open("1", **located(path), **OPTIONS) as session,
    ):
        locked, done = asyncio.Event(), asyncio.Event()

        async def hold(tx):
            locked.set()
            await done.wait()

        holding = asyncio.create_task(rival.commit(hold))
        await locked.wait()
        for state in (saver.state, session._state):
            refusal = failed(await state.commit(lambda tx: None))
            assert isinstance(refusal, StateLocked) and refusal.waited < 20
            assert not is_postgres(path) or (state._storage.idle, state._storage._size) == (7, 2)
        done.set()
        ok(await holding)


def test_a_thread_and_a_users_queued_memory_come_through_a_copy(postgres, tmp_path):
    class State(MemoryState):
        turns: Annotated[int, operator.add]

    def note(state):
        return {"turns": 1, **remember(Draft(title="Tea", body="Ann likes tea."))}

    builder = StateGraph(State).add_node(note).add_edge(START, "note")
    config, target = {"configurable": {"thread_id": "1", "user_id": "ann"}}, located(postgres.schema())
    (tmp_path / "in the way").touch()
    with MemhtmlSaver.open(tmp_path / "agent.db", store=Stores(tmp_path / "in the way")) as saver:
        builder.compile(checkpointer=saver).invoke({}, config)
    copying = durable.copy(tmp_path / "agent.db", target["location"], target_schema=target["schema"])
    assert ok(run(copying)).undelivered == 1
    with MemhtmlSaver.open(**target, store=(stores := Stores(tmp_path / "users"))) as saver:
        assert builder.compile(checkpointer=saver).get_state(config).values["turns"] == 1
    assert [record.title for record in ok(run(stores.of("ann").list())).records] == ["Tea"]


def test_an_unknown_option_is_refused():
    with pytest.raises(TypeError, match="timeout"):
        MemhtmlSaver.open("agent.db", timeout=3)
