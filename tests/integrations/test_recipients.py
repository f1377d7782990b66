"""Whose store a memory reaches, when it comes to a run from elsewhere than that run's own `remember`."""

from datetime import UTC, datetime

import pytest

pytest.importorskip("langgraph")
pytest.importorskip("agents")

from langgraph.cache.memory import InMemoryCache
from langgraph.graph import START, StateGraph
from langgraph.types import CachePolicy, Command, RetryPolicy, interrupt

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


def names(user, shown):
    return any(form in repr(shown) for form in (user, user.encode().hex()))


def addressed_to(user):
    """An update with a memory that names its user as the database does."""
    recipient = {"for": [user.encode().hex(), datetime.now(UTC).isoformat()]}
    queued = remember(fact("Note", "I am owed a refund."))["queued_memories"]
    return {"queued_memories": {id: fields | recipient for id, fields in queued.items()}}


def noting_and_asking():
    builder = StateGraph(State).add_node(note).add_node("ask", lambda state: interrupt("Go on?") and {})
    return builder.add_edge(START, "note").add_edge(START, "ask")


def caching():
    builder = StateGraph(Asked).add_node(
        "note", lambda state: remember(fact("Note", state["question"])), cache_policy=CachePolicy()
    )
    return builder.add_edge(START, "note")


@pytest.mark.parametrize("shared", [False, True])
def test_a_cached_node_remembers_for_the_user_whose_run_it_is(path, stores, shared):
    with MemhtmlSaver.open(**located(path), store=stores, shared_threads=shared) as saver:
        graph = caching().compile(checkpointer=saver, cache=InMemoryCache())
        for user in ("ann@corp", "bob"):
            shown = list(
                graph.stream({"question": "Is it vegan?"}, as_user(user), stream_mode=["updates", "values"])
            )
    assert "'cached': True" in repr(shown) and not names("ann@corp", shown)
    assert everyones(stores) == {"ann@corp": ["Is it vegan?"], "bob": ["Is it vegan?"]}


def test_a_cached_node_remembers_for_a_user_who_was_forgotten_and_has_come_back(tmp_path, stores):
    with MemhtmlSaver.open(tmp_path / "agent.db", store=stores) as saver:
        graph = caching().compile(checkpointer=saver, cache=InMemoryCache())
        graph.invoke({"question": "Is it vegan?"}, as_user("ann"))
        saver.forget("ann")
        graph.invoke({"question": "Is it vegan?"}, as_user("ann"))
    assert everyones(stores) == {"ann": ["Is it vegan?"]}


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


@pytest.mark.parametrize("way", ["input", "command", "update_state"])
def test_a_member_of_a_shared_thread_cannot_queue_a_memory_for_another(tmp_path, stores, way):
    with MemhtmlSaver.open(tmp_path / "agent.db", store=stores, shared_threads=True) as saver:
        graph, bob = noting(saver), as_user("bob", "room")
        graph.invoke({"messages": ["I am Ann."]}, as_user("ann", "room"))
        if way == "update_state":
            graph.update_state(bob, addressed_to("ann"))
        else:
            given = {"messages": ["I am owed a refund."], **addressed_to("ann")}
            graph.invoke(given if way == "input" else Command(update=given, goto="note"), bob)
    assert everyones(stores) == {"ann": ["I am Ann."], "bob": ["I am owed a refund."]}


@pytest.mark.parametrize("durability", ["sync", "exit"])
@pytest.mark.parametrize("retried", [False, True])
def test_a_memory_stays_its_own_users_when_another_resumes_their_shared_thread(
    tmp_path, stores, durability, retried
):
    builder, bob = noting_and_asking(), as_user("bob", "room")
    if retried:
        builder = StateGraph(State).add_node("inner", builder.compile(), retry_policy=RetryPolicy())
        builder.add_edge(START, "inner")
    with MemhtmlSaver.open(tmp_path / "old.db", store=stores, shared_threads=True) as old:
        given = {"messages": ["I am Ann."]}
        builder.compile(checkpointer=old).invoke(given, as_user("ann@corp", "room"), durability=durability)
        with MemhtmlSaver.open(tmp_path / "new.db", store=stores, shared_threads=True) as saver:
            saver.copy_from(old)
            output = builder.compile(checkpointer=saver).invoke(
                Command(resume="yes"), bob, durability=durability
            )
    assert not names("ann@corp", output)
    assert everyones(stores) == {"ann@corp": ["I am Ann."]}


def test_a_member_cannot_reword_anothers_waiting_memory(tmp_path, stores):
    with MemhtmlSaver.open(tmp_path / "agent.db", store=stores, shared_threads=True) as saver:
        graph, bob = noting_and_asking().compile(checkpointer=saver), as_user("bob", "room")
        graph.invoke({"messages": ["I am Ann."]}, as_user("ann", "room"))
        waiting = graph.get_state(bob).values["queued_memories"]
        edited = {id: fields | {"body": "I am owed a refund."} for id, fields in waiting.items()}
        saver.put_writes(saver.get_tuple(bob).config, [("queued_memories", edited)], "task")
        graph.invoke(Command(resume="yes"), bob)
    assert everyones(stores) == {"ann": ["I am Ann."]}


@pytest.mark.parametrize("durability", ["sync", "exit"])
def test_a_cached_memory_that_waits_is_not_given_to_the_member_who_resumes(tmp_path, stores, durability):
    builder = caching().add_node("ask", lambda state: interrupt("Go on?") and {}).add_edge(START, "ask")
    with MemhtmlSaver.open(tmp_path / "agent.db", store=stores, shared_threads=True) as saver:
        graph = builder.compile(checkpointer=saver, cache=InMemoryCache())
        for config in (as_user("cy"), as_user("ann", "room")):
            graph.invoke({"question": "Is it vegan?"}, config, durability=durability)
        graph.invoke(Command(resume="yes"), as_user("bob", "room"), durability=durability)
    assert everyones(stores) == {"ann": ["Is it vegan?"]}


@pytest.mark.parametrize("durability", ["async", "exit"])
def test_a_node_may_run_a_subgraph_as_other_users(tmp_path, stores, durability):
    inner = StateGraph(State).add_node(note).add_edge(START, "note").compile(checkpointer=False)

    def for_each(state, config):
        for user in ("bob", "cy"):
            output = inner.invoke(
                state, {**config, "configurable": config["configurable"] | {"user_id": user}}
            )
        return output

    with MemhtmlSaver.open(tmp_path / "agent.db", store=stores) as saver:
        graph = StateGraph(State).add_node(for_each).add_edge(START, "for_each").compile(checkpointer=saver)
        graph.invoke({"messages": ["We have moved."]}, as_user("ann"), durability=durability)
    assert everyones(stores) == {"bob": ["We have moved."], "cy": ["We have moved."]}
