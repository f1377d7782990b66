"""`remember` relies on this private name of LangGraph. If the test fails, adapt langgraph/_memories.py."""

import pytest
from langgraph.graph import START, StateGraph

from memhtml.integrations.langgraph import MemoryState
from memhtml.integrations.langgraph._memories import CHANNEL, READ_CHANNELS


def test_a_node_can_read_channels_by_name_and_an_unknown_one_is_a_key_error():
    seen = []

    def node(state, config):
        read = config["configurable"][READ_CHANNELS]
        seen.append(read([CHANNEL], False))
        with pytest.raises(KeyError):
            read(["no such channel"], False)

    StateGraph(MemoryState).add_node(node).add_edge(START, "node").compile().invoke({CHANNEL: {"id": 1}})
    assert seen == [{CHANNEL: {"id": 1}}]
