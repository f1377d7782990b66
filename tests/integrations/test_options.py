"""The adapters take the connection options of `StateStore`."""

import asyncio
from datetime import timedelta

import pytest

from memhtml.durable import StateLocked
from memhtml.integrations.langgraph import MemhtmlSaver
from memhtml.integrations.openai_agents import MemhtmlSession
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


def test_an_unknown_option_is_refused():
    with pytest.raises(TypeError, match="timeout"):
        MemhtmlSaver.open("agent.db", timeout=3)
