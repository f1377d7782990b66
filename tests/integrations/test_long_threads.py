"""A process reads a long thread from its summary, and finds what it would have found from the start."""

import random

import pytest
from langchain_core.messages import AIMessage
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph

from memhtml.integrations.langgraph import MemhtmlSaver, _thread
from tests.integrations.kit import located

THREAD = {"configurable": {"thread_id": "chat"}}


@pytest.fixture
def indexed(monkeypatch):
    """The ids of the entries that have been read or written."""
    ids, index = [], _thread.Thread._index
    monkeypatch.setattr(
        _thread.Thread, "_index", lambda self, id, *rest: (ids.append(id), index(self, id, *rest))
    )
    return ids


def chat(saver):
    graph = StateGraph(MessagesState).add_node("answer", lambda state: {"messages": [AIMessage("Yes.")]})
    return graph.add_edge(START, "answer").compile(checkpointer=saver)


def test_a_thread_stored_without_summaries_gains_one_and_is_then_read_from_near_its_end(
    path, monkeypatch, indexed
):
    def turns(*numbers):
        indexed.clear()
        with MemhtmlSaver.open(**located(path)) as saver:
            for number in numbers:
                messages = chat(saver).invoke({"messages": [f"Question {number}"]}, THREAD)["messages"]
        assert [message.content for message in messages[::2]] == [f"Question {n}" for n in range(number + 1)]
        return len(indexed)

    monkeypatch.setattr(_thread, "_SUMMARY_ENTRIES", 10**9)
    turns(*range(12))
    monkeypatch.setattr(_thread, "_SUMMARY_ENTRIES", 20)
    assert turns(12) > 60
    assert turns(13) <= 10
    with MemhtmlSaver.open(**located(path)) as saver:
        chat(saver).get_state(THREAD)
        assert len(list(chat(saver).get_state_history(THREAD))) == 3 * 14


def at(namespace, id=None):
    return {"configurable": {"thread_id": "chat", "checkpoint_ns": namespace, "checkpoint_id": id}}


def seen(found):
    return found and (found.config, found.checkpoint, found.parent_config, sorted(found.pending_writes))


def test_forks_subgraphs_and_late_writes_read_the_same_from_a_summary(path, monkeypatch):
    monkeypatch.setattr(_thread, "_SUMMARY_ENTRIES", 3)
    rng, model, made = random.Random(1), InMemorySaver(), {"": [], "kept": [], "sub:1": [], "sub:2": []}
    for step in range(0, 120, 6):
        with MemhtmlSaver.open(**located(path)) as saver:
            for number in range(step, step + 6):
                namespace = rng.choice(["", "", *made])
                ids = made[namespace]
                old = rng.choice(ids if rng.random() < 0.15 else ids[-1:]) if ids else None
                place = at(namespace, rng.choice([None, old]))
                assert seen(saver.get_tuple(place)) == seen(model.get_tuple(place))
                new = rng.choice(ids) if ids and rng.random() < 0.05 else f"{number:04}"
                checkpoint = empty_checkpoint() | {"id": new, "channel_versions": {"notes": number + 1}}
                checkpoint["channel_values"] = {"notes": [f"Note {n}" for n in range(number)]}
                written = at(namespace, rng.choice([old or new, new]))
                for each in saver, model:
                    each.put_writes(written, [("notes", number)], f"task {number}")
                    each.put(
                        at(namespace, old if old != new else None), checkpoint, {}, {"notes": number + 1}
                    )
                ids[:] = sorted({*ids, new})
