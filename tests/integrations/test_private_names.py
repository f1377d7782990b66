"""`remember` relies on these private names of LangGraph. If a test fails, adapt the module that it imports."""

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import RetryPolicy

from memhtml.integrations.langgraph import MemoryState
from memhtml.integrations.langgraph._memories import CHECKPOINTER, READ_CHANNELS
from memhtml.integrations.langgraph._promises import CHANNEL, ERROR
from memhtml.integrations.langgraph._retries import run_of
from memhtml.integrations.langgraph._users import RUNTIME


def test_a_checkpointer_is_given_the_runs_context():
    contexts = []

    class Saver(InMemorySaver):
        def put(self, config, *others):
            contexts.append(config["configurable"][RUNTIME].context)
            return super().put(config, *others)

    builder = StateGraph(MemoryState).add_node("node", lambda state: {}).add_edge(START, "node")
    builder.compile(checkpointer=Saver()).invoke({}, {"configurable": {"thread_id": "t"}}, context={"a": 1})
    assert contexts == [{"a": 1}] * 3


def test_a_node_can_read_channels_by_name_and_an_unknown_one_is_a_key_error():
    seen = []

    def node(state, config):
        read = config["configurable"][READ_CHANNELS]
        seen.append(read([CHANNEL], False))
        with pytest.raises(KeyError):
            read(["no such channel"], False)

    StateGraph(MemoryState).add_node(node).add_edge(START, "node").compile().invoke({CHANNEL: {"id": 1}})
    assert seen == [{CHANNEL: {"id": 1}}]


def test_a_node_can_find_its_checkpointer_and_the_list_that_gets_its_writes():
    saver, found = InMemorySaver(), []

    def node(state, config):
        assert config["configurable"][CHECKPOINTER] is saver
        found.append(config["configurable"][READ_CHANNELS].args[-1].writes)
        return {CHANNEL: {"id": 1 / (2 - len(found))}}

    graph = StateGraph(MemoryState).add_node(node).add_edge(START, "node").compile(checkpointer=saver)
    graph.invoke({}, {"configurable": {"thread_id": "t"}})
    with pytest.raises(ZeroDivisionError):
        graph.invoke({}, {"configurable": {"thread_id": "t"}})
    assert list(found[0]) == [(CHANNEL, {"id": 1})] and [channel for channel, _ in found[1]] == [ERROR]


def test_a_saver_can_tell_which_attempt_of_which_node_starts_a_subgraph():
    runs = []

    class Saver(InMemorySaver):
        def get_tuple(self, config):
            runs.append(run_of(config))
            return super().get_tuple(config)

    def node(state):
        if len(runs) == 2:
            raise ConnectionError

    inner = StateGraph(MemoryState).add_node(node).add_edge(START, "node").compile()
    graph = StateGraph(MemoryState).add_node(
        "inner", inner, retry_policy=RetryPolicy(initial_interval=0, jitter=False)
    )
    graph.add_edge(START, "inner").compile(checkpointer=Saver()).invoke(
        {}, {"configurable": {"thread_id": "t"}}
    )
    top, first, second = runs
    assert top is None and first.may_be_retried and (first.attempt, second.attempt) == (1, 2)
    assert (first.namespace, second.namespace) == (f"inner:{first.task}", f"inner:{first.task}|1")
    assert list(first.checkpoints) == [""]
