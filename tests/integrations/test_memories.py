"""Under LangGraph each memory arrives once, or the graph fails and says why. Its text then leaves the database."""

import asyncio
import base64
import operator
import re
import threading
from contextlib import suppress
from itertools import count, product
from typing import Annotated

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, RetryPolicy, Send, interrupt
from typing_extensions import TypedDict

from memhtml.effect import FailureError, run
from memhtml.integrations.langgraph import MemhtmlSaver, MemoryState, remember
from memhtml.record import Draft, Edge
from memhtml.testing import temporary_store
from tests.integrations.kit import everything, located
from tests.support import ok

THREAD = {"configurable": {"thread_id": "t"}}
RETRY = RetryPolicy(initial_interval=0, jitter=False)
each_durability = pytest.mark.parametrize("durability", ["sync", "async", "exit"])
# LangGraph itself raises for a subgraph with no checkpointer under "sync".
each_way_to_store = pytest.mark.parametrize(
    ("checkpointer", "durability"), [(None, "sync"), *product([None, False, True], ["async", "exit"])]
)


class Plain(TypedDict, total=False):
    notes: Annotated[list[str], operator.add]


class State(Plain, MemoryState):
    pass


@pytest.fixture
def saver(tmp_path):
    with MemhtmlSaver.open(tmp_path / "agent.db", durability="normal") as opened:
        yield opened


def fact(title, **fields):
    return Draft(title=title, body=f"The {title} has zebrapox.", **fields)


def noting(title):
    return lambda state: remember(fact(title))


def chain(state, *nodes, checkpointer=None, **options):
    graph, last = StateGraph(state), START
    for number, node in enumerate(nodes):
        graph.add_node(f"node{number}", node, **options).add_edge(last, last := f"node{number}")
    return graph.compile(checkpointer=checkpointer)


def queued(saver):
    return [delivery.draft.title for delivery in ok(run(saver.state.deliveries()))]


def failing_once():
    attempts = count()

    def node(state):
        if next(attempts) == 0:
            raise ConnectionError

    return node


@each_way_to_store
@pytest.mark.parametrize("parent", [Plain, State])
def test_a_subgraphs_memories_arrive_whatever_is_above_it(saver, parent, checkpointer, durability):
    def leave(state):
        return Command(graph=Command.PARENT, update=remember(fact("left")))

    inner = chain(State, noting("inner"), checkpointer=checkpointer)
    called = chain(State, noting("called"), checkpointer=checkpointer)
    leaving = chain(State, noting("before"), leave, checkpointer=checkpointer)
    nodes = chain(Plain, inner), lambda state: called.invoke({}) and None, leaving
    graph = chain(parent, *nodes, checkpointer=saver)
    graph.invoke({"notes": []}, THREAD, durability=durability)
    asyncio.run(graph.ainvoke({"notes": []}, THREAD, durability=durability))
    assert sorted(queued(saver)) == sorted(["inner", "called", "before", "left"] * 2)
    assert saver._promises._open == {}


@each_way_to_store
@pytest.mark.parametrize("parent", [Plain, State])
def test_a_retried_subgraph_queues_once(saver, parent, checkpointer, durability):
    inner = chain(State, noting("one"), failing_once(), checkpointer=checkpointer)
    chain(parent, inner, checkpointer=saver, retry_policy=RETRY).invoke({}, THREAD, durability=durability)
    assert queued(saver) == ["one"]


def drafting():
    """A node that words its memory anew each time, as a model does."""
    attempts = count(1)
    return lambda state: remember(fact(f"wording {next(attempts)}"))


@pytest.mark.parametrize(("parent", "durability"), [(Plain, "sync"), (State, "async"), (Plain, "exit")])
@pytest.mark.parametrize("shape", ["direct", "below", "above", "both", "called"])
def test_a_retried_subgraph_queues_only_what_its_last_attempt_said(saver, parent, shape, durability):
    note, fail = drafting(), failing_once()
    nodes = {
        "direct": chain(State, note, fail),
        "below": chain(Plain, chain(State, note), fail),
        "above": chain(Plain, chain(State, note, fail), retry_policy=RETRY),
        "called": lambda state: [chain(State, note).invoke({}) for _ in "ab"] and fail(state),
    }
    policy = None if shape == "above" else RETRY
    node = nodes["above" if shape == "both" else shape]
    chain(parent, node, checkpointer=saver, retry_policy=policy).invoke({}, THREAD, durability=durability)
    assert sorted(queued(saver)) == (["wording 3", "wording 4"] if shape == "called" else ["wording 2"])
    assert saver._retries._runs == {} and not held(saver)


def held(saver):
    return saver._worker.submit(lambda threads: threads.held("t")).result()


@pytest.mark.parametrize("durability", ["async", "exit"])
@pytest.mark.parametrize("stop", ["interrupt", "failure"])
@pytest.mark.parametrize("moved", ["not", "pruned", "exported"])
def test_a_memory_that_waits_for_a_retried_node_outlives_its_process(
    saver, tmp_path, stop, moved, durability
):
    def stopping(state):
        if stop == "failure":
            raise ConnectionError
        interrupt("Well?")

    note = drafting()
    with suppress(ConnectionError):
        graph = chain(Plain, chain(State, note, stopping), checkpointer=saver, retry_policy=RETRY)
        graph.invoke({"notes": []}, THREAD, durability=durability)
    assert queued(saver) == [] and saver._retries._runs == {}
    if moved == "pruned":
        saver.prune(["t"])
    file = tmp_path / ("other.db" if moved == "exported" else "agent.db")
    with MemhtmlSaver.open(file, durability="normal") as later:
        later.copy_from(saver)
        # The node has lost its retry policy meanwhile, too.
        graph = chain(Plain, chain(State, note, lambda state: None), checkpointer=later)
        graph.invoke(None, THREAD, durability=durability)
        assert queued(later) == ["wording 1"] and not held(later)


@each_way_to_store
def test_a_subgraph_that_is_interrupted_and_resumed_queues_once(saver, checkpointer, durability):
    def ask(state):
        update = remember(fact("asked"))
        interrupt("Well?")
        return update

    graph = chain(Plain, chain(State, noting("one"), ask, checkpointer=checkpointer), checkpointer=saver)
    graph.invoke({"notes": []}, THREAD, durability=durability)
    assert "asked" not in queued(saver)
    graph.invoke(Command(resume="yes"), THREAD, durability=durability)
    assert queued(saver) == ["one", "asked"]


@pytest.mark.parametrize("durability", ["async", "exit"])
def test_an_attempt_that_fails_in_a_subgraph_queues_nothing(saver, durability):
    attempts = count()

    def flaky(state):
        if next(attempts) == 0:
            remember(fact("failed"))
            raise ConnectionError

    def forgiving(state):
        with pytest.raises(ZeroDivisionError):
            chain(State, lambda state: remember(fact("caught")) and 1 / 0, checkpointer=False).invoke({})

    retried = chain(State, flaky, checkpointer=False, retry_policy=RETRY)
    chain(Plain, retried, forgiving, checkpointer=saver).invoke({"notes": []}, THREAD, durability=durability)
    assert queued(saver) == []


@pytest.mark.parametrize(
    "node",
    [
        lambda state: {**remember(fact("a")), **remember(fact("b"))},
        lambda state: {**state, **remember(fact("a")), **remember(fact("b"))},
        lambda state: Command(update=remember(fact("a")) | remember(fact("b"))),
        lambda state: [Command(update=remember(fact(title))) for title in "ab"],
        lambda state: operator.or_(*reversed([remember(fact("a")), remember(fact("b"))])),
    ],
)
def test_two_calls_in_one_update_both_count(saver, node):
    chain(State, node, checkpointer=saver).invoke({}, THREAD)
    assert queued(saver) == ["a", "b"]


@pytest.mark.parametrize("checkpointer", [None, InMemorySaver()])
def test_a_graph_that_has_nowhere_to_queue_fails(checkpointer):
    with pytest.raises(TypeError, match="MemhtmlSaver"):
        chain(State, noting("lost"), checkpointer=checkpointer).invoke({}, THREAD)


@each_durability
def test_a_memory_that_the_store_refuses_fails_the_graph(tmp_path, durability):
    orphan = fact("orphan", links=[Edge("relates_to", "/areas/inbox/absent.html")])
    with temporary_store() as store, MemhtmlSaver.open(tmp_path / "agent.db", store=store) as saver:
        graph = chain(State, lambda state: remember(orphan), checkpointer=saver)
        with pytest.raises(FailureError, match=r"refused.*absent"):
            graph.invoke({}, THREAD, durability=durability)
        graph.invoke(None, THREAD)
        assert queued(saver) == ["orphan"]
    with pytest.raises(FailureError, match="<p>"):
        remember(Draft(title="Tag", body="<p>It holds.</p>"))


def readable(path):
    """All that the tables of threads hold, with its Base64 decoded."""
    rows = everything(path)
    encoded = [text for text in re.findall(r'"([A-Za-z0-9+/]+=*)"', rows) if len(text) % 4 == 0]
    return rows.encode() + b"".join(map(base64.b64decode, encoded))


@each_durability
def test_a_thread_keeps_no_text_of_what_it_queued(path, durability):
    with MemhtmlSaver.open(**located(path)) as saver:
        graph = StateGraph(State).add_node("first", noting("one")).add_edge(START, "first")
        graph.add_node("inner", chain(State, noting("two"), lambda state: {"notes": ["visible"]}))
        graph.add_conditional_edges("first", lambda state: [Send("inner", state)])
        output = graph.compile(checkpointer=saver).invoke(
            remember(fact("given")), THREAD, durability=durability
        )
        assert queued(saver) == ["given", "one", "two"] and len(output["queued_memories"]) == 3
    assert b"visible" in readable(path) and b"zebrapox" not in readable(path)


@pytest.mark.parametrize("moved", ["not", "pruned", "copied", "exported"])
def test_a_memory_that_waits_for_the_rest_of_its_step_is_kept(saver, tmp_path, moved):
    def build(checkpointer):
        graph = StateGraph(State).add_node("note", note).add_node("ask", ask)
        return graph.add_edge(START, "note").add_edge(START, "ask").compile(checkpointer=checkpointer)

    def note(state):
        assert not noted.is_set()
        noted.set()
        return remember(fact("one"))

    def ask(state):
        assert noted.wait(60)
        interrupt("Well?")

    noted = threading.Event()
    build(saver).invoke({}, THREAD)
    assert queued(saver) == []
    if moved == "pruned":
        saver.prune(["t"])
    if moved == "copied":
        saver.copy_thread("t", "u")
        saver.delete_thread("t")
        saver.copy_thread("u", "t")
        saver.delete_thread("u")
    file = tmp_path / ("other.db" if moved == "exported" else "agent.db")
    with MemhtmlSaver.open(file, durability="normal") as later:
        later.copy_from(saver)
        build(later).invoke(Command(resume="yes"), THREAD)
        assert queued(later) == ["one"] and b"zebrapox" not in readable(file)
