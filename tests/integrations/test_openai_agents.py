import asyncio

import pytest
from agents import Session, SessionSettings

from memhtml import Store
from memhtml.effect import FailureError
from memhtml.integrations.openai_agents import MemhtmlSession
from tests.durable.kit import opened
from tests.integrations.assistant import turn
from tests.integrations.kit import child, everything, located
from tests.support import ok


def said(*texts):
    return [{"role": "user", "content": str(text)} for text in texts]


async def test_a_runner_keeps_its_history_and_its_memories_across_processes(path, tmp_path):
    root = tmp_path / "memory"
    ok(await Store(root).init())
    first = child("assistant", root, path)
    assert first.returncode == 0, first.stderr
    given = await turn(path, root, "When?", "memory_search", {"query": "deploy"})
    assert [it["content"] for it in given if it.get("role") == "user"] == ["Note it.", "When?"]
    written, found = (it["output"] for it in given if it.get("type") == "function_call_output")
    assert '"created": true' in written and "Friday" in found


@pytest.mark.parametrize(("arguments", "says"), [("{", "not JSON"), ("[]", "object"), ({}, "query")])
async def test_a_bad_call_of_a_tool_is_explained_to_the_model(tmp_path, arguments, says):
    given = await turn(tmp_path / "state.db", tmp_path, "When?", "memory_search", arguments)
    assert says in given[-1]["output"]


async def test_items_are_limited_popped_and_cleared(path):
    async with MemhtmlSession.open("a-secret-name", **located(path)) as session:
        assert isinstance(session, Session)
        assert await session.get_items() == [] and await session.pop_item() is None
        await session.add_items(said(*range(50)))
        assert [await session.pop_item() for _ in range(40)] == said(*range(49, 9, -1))
        await session.add_items(said("last"))
        assert await session.get_items() == said(*range(10), "last")
        assert await session.get_items(0) == await session.get_items(-1) == []
        session.session_settings = SessionSettings(limit=2)
        assert await session.get_items() == said(9, "last")
        with pytest.raises(FailureError, match="JSON has no set"):
            await session.add_items([*said("lost"), {"content": {1}}])
        assert await session.get_items(1) == said("last")
        await session.clear_session()
        assert await session.get_items() == []
    assert "a-secret-name" not in everything(path) and "user" not in everything(path)


async def test_stores_that_start_one_session_at_once_share_it(path):
    async with await opened(path) as one, await opened(path) as other:
        sessions = [MemhtmlSession("shared", state) for state in (one, other) * 3]
        await asyncio.gather(*(session.add_items(said(n)) for n, session in enumerate(sessions)))
        assert await MemhtmlSession("apart", one).get_items() == []
        popped = await asyncio.gather(*(session.pop_item() for session in sessions))
        assert sorted(popped, key=str) == said(*range(6))
        ok(await one.delete_conversation(ok(await one.conversations())[-1].id))
        await sessions[0].add_items(said("again"))
        assert await sessions[1].get_items() == said("again")
