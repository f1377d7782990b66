"""Whose a thread is, when the application finds its users by a function of its own."""

from contextvars import Context, ContextVar
from types import SimpleNamespace

import pytest

pytest.importorskip("langgraph")
pytest.importorskip("agents")

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt

from memhtml.integrations.langgraph import MemhtmlSaver
from tests.integrations.test_users import Logged, as_user, echoing, said_in

SIGNED_IN = ContextVar("signed in", default=None)
HELLO = {"messages": ["Hi."]}


def or_guest(config):
    return config["configurable"].get("user_id") or "guest"


def by_attribute(config):
    return config["configurable"].get("account").id


def insisting(config):
    if "user_id" not in config["configurable"]:
        raise RuntimeError("not signed in")
    return config["configurable"]["user_id"]


def signed_in(config):
    return SIGNED_IN.get()


def during_request_of(user, call, *arguments):
    context = Context()
    context.run(SIGNED_IN.set, user)
    return context.run(call, *arguments)


def naming(user, config):
    return {"configurable": {**config["configurable"], "user_id": user, "account": SimpleNamespace(id=user)}}


def threads_in(saver):
    return {found.config["configurable"]["thread_id"] for found in saver.list(None)}


@pytest.mark.parametrize("user", [or_guest, by_attribute, insisting, signed_in])
def test_the_configs_that_langgraph_makes_serve_the_owner_and_nobody_else(tmp_path, user):
    inner = StateGraph(MessagesState).add_node("ask", lambda state: interrupt("?")).add_edge(START, "ask")
    builder = StateGraph(Logged).add_node("inner", inner.compile()).add_edge(START, "inner")
    with MemhtmlSaver.open(tmp_path / "agent.db", user=user) as saver:
        graph, ann = builder.compile(checkpointer=saver), naming("ann", as_user("ann", "chat"))
        during_request_of("ann", graph.invoke, {"log": ["one"]}, ann)

        state = during_request_of("ann", lambda: graph.get_state(ann, subgraphs=True))

        assert state.values == {"log": ["one"]} and state.tasks[0].state.next == ("ask",)
        with pytest.raises(PermissionError):
            during_request_of("bob", graph.get_state, naming("bob", state.config))
        with pytest.raises((PermissionError, AttributeError, RuntimeError)):
            graph.get_state({"configurable": {"thread_id": "chat"}})


def test_a_copy_keeps_each_thread_from_the_functions_default_user(tmp_path):
    echoing(old := InMemorySaver()).invoke(HELLO, as_user("ann", "chat"))
    echoing(old).update_state({"configurable": {"thread_id": "chat"}}, HELLO)
    with MemhtmlSaver.open(tmp_path / "agent.db", user=or_guest) as saver:
        saver.copy_from(old)
        with pytest.raises(PermissionError):
            said_in(echoing(saver), "chat", None)
        assert said_in(echoing(saver), "chat", "ann") == ["Hi.", "Hi."]


def test_a_checkpoint_that_names_nobody_does_not_open_an_older_thread_to_the_default_user(tmp_path):
    with MemhtmlSaver.open(tmp_path / "agent.db") as plain:
        echoing(plain).invoke(HELLO, as_user("ann", "chat"))
        echoing(plain).update_state({"configurable": {"thread_id": "chat"}}, HELLO)
    with MemhtmlSaver.open(tmp_path / "agent.db", user=or_guest) as saver:
        with pytest.raises(PermissionError):
            said_in(echoing(saver), "chat", None)
        saver.forget("guest")
        assert threads_in(saver) == {"chat"}


def test_the_user_who_is_signed_in_does_not_own_the_threads_that_have_no_mark(tmp_path):
    def user(config):
        return config["configurable"].get("user_id") or SIGNED_IN.get()

    with MemhtmlSaver.open(tmp_path / "agent.db") as plain:
        for config in (as_user("ann", "ann's"), as_user(None, "a visitor's")):
            echoing(plain).invoke(HELLO, config)
    with MemhtmlSaver.open(tmp_path / "agent.db", user=user) as saver:
        during_request_of("ann", saver.forget, "ann")
        assert threads_in(saver) == {"a visitor's"}


def test_an_older_thread_may_name_its_user_in_its_id(tmp_path):
    with MemhtmlSaver.open(tmp_path / "agent.db") as plain:
        for thread in ("ann:1", "bob:1"):
            echoing(plain).invoke(HELLO, as_user(None, thread))
    with MemhtmlSaver.open(
        tmp_path / "agent.db", user=lambda config: config["configurable"]["thread_id"].split(":")[0]
    ) as saver:
        saver.forget("ann")
        assert threads_in(saver) == {"bob:1"}


@pytest.mark.parametrize("user", ["user_id", or_guest])
def test_neither_a_listed_id_nor_a_tasks_writes_let_a_stranger_in(tmp_path, user):
    with MemhtmlSaver.open(tmp_path / "agent.db", user=user) as saver:
        echoing(saver).invoke(HELLO, as_user("ann", "chat"))
        latest = next(saver.list(None)).config
        with pytest.raises(PermissionError):
            said_in(echoing(saver), latest["configurable"]["thread_id"], None)
        with pytest.raises(PermissionError):
            saver.put_writes(naming("bob", latest), [("messages", ["I am Bob."])], "task")
        assert not saver.get_tuple(latest).pending_writes
