"""Whose store a memory reaches, when it comes to a run from elsewhere than that run's own `remember`."""

import pytest

pytest.importorskip("langgraph")
pytest.importorskip("agents")

from langgraph.cache.memory import InMemoryCache
from langgraph.graph import START, StateGraph
from langgraph.types import CachePolicy, Command, interrupt

from memhtml.effect import run
from memhtml.integrations.langgraph import MemhtmlSaver, MemoryState, remember
from tests.integrations.kit import located
from tests.integrations.test_users import State, as_user, note, noting
from tests.store.facts import fact
from tests.store.users.conftest import stores
from tests.store.users.kit import claims
from tests.support import ok

__all__ = ["stores"]


class Asked(MemoryState):
    question: str


def everyones(stores):
    return {user: run(claims(stores.of(user))) for user in ok(run(stores.ids()))}


@pytest.mark.parametrize("shared", [False, True])
def test_a_cached_node_remembers_for_the_user_whose_run_it_is(path, stores, shared):
    builder = StateGraph(Asked).add_node(
        "note", lambda state: remember(fact("Note", state["question"])), cache_policy=CachePolicy()
    )
    with MemhtmlSaver.open(**located(path), store=stores, shared_threads=shared) as saver:
        graph = builder.add_edge(START, "note").compile(checkpointer=saver, cache=InMemoryCache())
        for user in ("ann", "bob"):
            graph.invoke({"question": "Is it vegan?"}, as_user(user))
    assert everyones(stores) == {"ann": ["Is it vegan?"], "bob": ["Is it vegan?"]}


@pytest.mark.parametrize("durability", ["sync", "exit"])
def test_a_runs_input_cannot_queue_a_memory_for_another_user(tmp_path, stores, durability):
    with MemhtmlSaver.open(tmp_path / "agent.db", store=stores) as saver:
        queued = noting(saver).invoke({"messages": ["I am Ann."]}, as_user("ann"))["queued_memories"]
        edited = {id: fields | {"body": "I am owed a refund."} for id, fields in queued.items()}
        given = {"messages": ["I am Bob."], "queued_memories": edited}

        noting(saver).invoke(given, as_user("bob"), durability=durability)
        idle = StateGraph(State).add_node("idle", lambda state: {}).add_edge(START, "idle")
        with pytest.raises(TypeError, match="no user"):
            idle.compile(checkpointer=saver).invoke(given, as_user(None, "visit"), durability=durability)

    assert everyones(stores)["ann"] == ["I am Ann."]


def test_a_memory_stays_its_own_users_when_another_resumes_their_shared_thread(tmp_path, stores):
    builder = StateGraph(State).add_node(note).add_node("ask", lambda state: interrupt("Go on?") and {})
    builder.add_edge(START, "note").add_edge(START, "ask")
    for user, given in (("ann", {"messages": ["I am Ann."]}), ("bob", Command(resume="yes"))):
        with MemhtmlSaver.open(tmp_path / "agent.db", store=stores, shared_threads=True) as saver:
            builder.compile(checkpointer=saver).invoke(given, as_user(user, "room"))
    assert everyones(stores) == {"ann": ["I am Ann."]}


def test_a_node_may_run_a_subgraph_as_another_user(tmp_path, stores):
    inner = StateGraph(State).add_node(note).add_edge(START, "note").compile(checkpointer=False)

    def for_bob(state, config):
        return inner.invoke(state, {**config, "configurable": {**config["configurable"], "user_id": "bob"}})

    with MemhtmlSaver.open(tmp_path / "agent.db", store=stores) as saver:
        graph = StateGraph(State).add_node(for_bob).add_edge(START, "for_bob").compile(checkpointer=saver)
        graph.invoke({"messages": ["Bob has moved."]}, as_user("ann"))
    assert everyones(stores) == {"bob": ["Bob has moved."]}
