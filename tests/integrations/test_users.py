"""Tools and queued memories that are bound to the user of a run."""

import json
from contextvars import Context
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import chain
from types import SimpleNamespace
from typing import Annotated, TypedDict

import pytest
import yaml

pytest.importorskip("langgraph")
pytest.importorskip("agents")

from agents import Agent, Runner, UserError
from agents.testing import ScriptedModel, assistant_message, function_call
from langchain_core.messages import AIMessage
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, StateUpdate, interrupt

from memhtml import Store
from memhtml.effect import run
from memhtml.failures import UserNotFound
from memhtml.integrations import langgraph, openai_agents
from memhtml.integrations.langgraph import MemhtmlSaver, MemoryState, remember
from memhtml.integrations.openai_agents import MemhtmlSession
from memhtml.store import Stores
from memhtml.testing import Clock
from tests.durable.kit import opened, sql
from tests.integrations.kit import everything, located
from tests.store.facts import fact
from tests.store.users.conftest import stores
from tests.store.users.kit import claims
from tests.support import failed, ok

__all__ = ["stores"]
TEA = {"title": "Tea", "memory_type": "user_preference", "body": "I like tea."}


class State(MessagesState, MemoryState):
    pass


def calling(name, arguments):
    return {"messages": [AIMessage("", tool_calls=[{"name": name, "args": arguments, "id": "call"}])]}


def tool_graph(tools):
    return StateGraph(MessagesState).add_node("tools", ToolNode(tools)).add_edge(START, "tools").compile()


def answer_of(state):
    return json.loads(state["messages"][-1].content)


def as_user(user, thread=None):
    return {"configurable": {"user_id": user, "thread_id": thread or user}}


def note(state):
    return remember(fact("Note", state["messages"][-1].content))


def noting(saver):
    return StateGraph(State).add_node(note).add_edge(START, "note").compile(checkpointer=saver)


async def test_langgraphs_tools_take_the_user_from_the_run_and_never_from_the_model(stores):
    graph, search = tool_graph(langgraph.memory_tools(stores)), calling("memory_search", {"query": "tea"})
    written = graph.invoke(calling("memory_write", TEA | {"workspace": "auto"}), as_user("ann"))
    assert answer_of(written)["path"] == "areas/inbox/tea.html"
    assert answer_of(await graph.ainvoke(search, context=SimpleNamespace(user_id="ann")))["hits"]
    assert not answer_of(await graph.ainvoke(search, context={"user_id": "Ann"}))["hits"]
    for forged in ({"user_id": "ann"}, {"user": "ann"}, {"config": as_user("ann")}):
        state = await graph.ainvoke(calling("memory_search", {"query": "tea", **forged}), as_user("bob"))
        assert "I like tea" not in state["messages"][-1].content
    for config, context in (
        ({}, None),
        (as_user(""), None),
        (as_user(7), None),
        (as_user("a"), {"user_id": "b"}),
    ):
        with pytest.raises(TypeError, match="user"):
            await graph.ainvoke(calling("memory_write", TEA), config, context=context)
    by_function = langgraph.memory_tools(stores, user=lambda config: config["metadata"]["who"], workspace="w")
    state = await tool_graph(by_function).ainvoke(calling("memory_write", TEA), {"metadata": {"who": "cy"}})
    assert answer_of(state)["path"] == "projects/w/tea.html"
    assert ok(await stores.ids()) == ("ann", "cy")


async def test_the_agents_sdks_tools_take_the_user_from_the_context(stores):
    async def ask(tool, arguments, context):
        model = ScriptedModel([[function_call(tool, arguments, call_id="c")], [assistant_message("Done.")]])
        agent = Agent(name="A", model=model, tools=openai_agents.memory_tools(stores, user="customer"))
        return json.loads((await Runner.run(agent, "Hi.", context=context)).new_items[1].output)

    await ask("memory_write", TEA, SimpleNamespace(customer="ann"))
    assert (await ask("memory_search", {"query": "tea"}, {"customer": "ann"}))["hits"]
    assert not (await ask("memory_search", {"query": "tea"}, {"customer": "bob"}))["hits"]
    with pytest.raises(UserError, match="no user"):
        await ask("memory_write", TEA, None)
    assert ok(await stores.ids()) == ("ann",)


def test_a_user_needs_stores(tmp_path):
    for make in (langgraph.memory_tools, openai_agents.memory_tools):
        with pytest.raises(TypeError, match="Stores"):
            make(Store(tmp_path), user="user_id")
    with pytest.raises(TypeError, match="Stores"):
        MemhtmlSaver.open(tmp_path / "db", store=Store(tmp_path), user="user_id")


async def test_the_saver_delivers_to_each_user_and_forgets_one_with_their_threads(path, stores):
    async with MemhtmlSaver.open(**located(path), store=stores) as saver:
        graph = noting(saver)
        await graph.ainvoke({"messages": ["Ann is in zanzibar."]}, as_user("ann@corp", "one"))
        thread = {"configurable": {"thread_id": "two"}}
        await graph.ainvoke({"messages": ["Ann likes zanzibar."]}, thread, context={"user_id": "ann@corp"})
        await graph.ainvoke({"messages": ["Bob is at home."]}, as_user("bob"))
        with pytest.raises(TypeError, match="no user"):
            await graph.ainvoke({"messages": ["Nobody."]}, {"configurable": {"thread_id": "nobody"}})
        await saver.aprune(["one"])
        await saver.acopy_thread("two", "copy")
        assert await claims(stores.of("ann@corp")) == ["Ann is in zanzibar.", "Ann likes zanzibar."]

        await saver.aforget("ann@corp")

        threads = {found.config["configurable"]["thread_id"] async for found in saver.alist(None)}
        assert threads == {"bob", "nobody"} and ok(await stores.ids()) == ("bob",)
        assert await claims(stores.of("bob")) == ["Bob is at home."]


async def test_what_was_queued_before_a_forget_does_not_bring_the_user_back(path, stores):
    async with MemhtmlSaver.open(**located(path), user="user_id") as saver:
        for user in ("ann", "bob", "cy"):
            await noting(saver).ainvoke({"messages": [f"{user} was in zanzibar."]}, as_user(user))
        ok(await stores.forget("ann"))
        await noting(saver).ainvoke({"messages": ["Ann is back."]}, as_user("ann"))
        await saver.aforget("cy")

        outcomes = ok(await saver.state.deliver(stores))

    assert [outcome.status for outcome in outcomes] == ["refused", "delivered", "delivered"]
    assert await claims(stores.of("ann")) == ["Ann is back."] and ok(await stores.ids()) == ("ann", "bob")
    assert {row[0] for row in sql(path, "SELECT draft FROM outbox")} == {'{"title":""}'}


def test_forget_leaves_neither_text_nor_id_in_the_database_file(tmp_path):
    def traces():
        held = b"".join(file.read_bytes() for file in tmp_path.glob("agent.db*"))
        return [trace for trace in (b"ann@corp", b"ann@corp".hex().encode(), b"zanzibar") if trace in held]

    with MemhtmlSaver.open(tmp_path / "agent.db", user="user_id") as saver:
        noting(saver).invoke({"messages": ["I am in zanzibar."]}, as_user("ann@corp"))
        assert len(traces()) == 3
        saver.forget("ann@corp")
        assert traces() == []


def test_a_memory_that_waited_for_its_step_is_dropped_if_its_user_was_forgotten_meanwhile(tmp_path, stores):
    builder = StateGraph(State).add_node(note).add_node("ask", lambda state: interrupt("Go on?") and {})
    with MemhtmlSaver.open(tmp_path / "agent.db", store=stores) as saver:
        graph = builder.add_edge(START, "note").add_edge(START, "ask").compile(checkpointer=saver)
        for user in ("ann", "bob"):
            graph.invoke({"messages": ["I am in zanzibar."]}, as_user(user))
        ok(run(stores.forget("ann")))
        for user in ("ann", "bob"):
            graph.invoke(Command(resume="yes"), as_user(user))
    assert ok(run(stores.ids())) == ("bob",)


def test_threads_that_were_copied_from_another_saver_are_forgotten_too(tmp_path, stores):
    old = InMemorySaver()
    builder = StateGraph(MessagesState).add_node("idle", lambda state: {}).add_edge(START, "idle")
    builder.compile(checkpointer=old).invoke({"messages": ["Hi."]}, as_user("ann"))
    with MemhtmlSaver.open(tmp_path / "agent.db", store=stores) as saver:
        assert saver.copy_from(old)
        saver.forget("ann")
        assert not list(saver.list(None))


@pytest.mark.parametrize("user", ["user_id", lambda config: str(config["configurable"]["user_id"])])
def test_threads_from_before_the_saver_had_users_are_forgotten_too(path, user):
    builder = StateGraph(MessagesState).add_node("idle", lambda state: {}).add_edge(START, "idle")
    with MemhtmlSaver.open(**located(path)) as saver:
        for config in (as_user("7", "a"), as_user(7, "b"), as_user("70", "c"), as_user(None, "d")):
            builder.compile(checkpointer=saver).invoke({"messages": ["Hi."]}, config)
    with MemhtmlSaver.open(**located(path), user=user) as saver:
        saver.forget("7")
        assert {found.config["configurable"]["thread_id"] for found in saver.list(None)} == {"c", "d"}


async def test_the_saver_forgets_what_a_machine_with_a_fast_clock_has_queued(tmp_path, stores, monkeypatch):
    forget, tomorrow = Stores.forget, datetime.now(UTC) + timedelta(days=1)

    async def forget_and_then_another_worker_delivers(*arguments):
        forgotten = await forget(*arguments)
        ok(await saver.state.deliver(stores))
        return forgotten

    async with MemhtmlSaver.open(tmp_path / "agent.db", store=stores) as saver:
        ok(await saver.state.commit(lambda tx: tx.remember(fact(), user_id="ann", at=tomorrow)))
        monkeypatch.setattr(Stores, "forget", forget_and_then_another_worker_delivers)
        await saver.aforget("ann")
    assert ok(await stores.ids()) == ()


async def test_a_memory_reaches_only_its_own_kind_of_store_and_one_users_damage_holds_up_no_other(tmp_path):
    store, stores = Store(tmp_path / "store"), Stores(tmp_path / "users")
    ok(await store.init())
    ok(await stores.of("ann").init())
    note_of_ann = stores.of("ann").root.parent / "user.json"
    sound = note_of_ann.read_bytes()
    note_of_ann.write_text("{")
    async with await opened(tmp_path / "state.db") as state:
        users = ("ann", "\udc80\0", None)
        ok(
            await state.commit(
                lambda tx: [tx.remember(fact("Note"), user_id=user) for user in users] and None
            )
        )

        async def statuses(target):
            return [(each.user_id, each.status) for each in ok(await state.deliver(target))]

        assert await statuses(stores) == [("ann", "pending"), (users[1], "delivered"), (None, "pending")]
        assert await statuses(store) == [("ann", "pending"), (None, "delivered")]
        note_of_ann.write_bytes(sound)
        assert await statuses(stores) == [("ann", "delivered")]
    assert len(await claims(store)) == 1


def echoing(saver):
    builder = StateGraph(MessagesState).add_node("idle", lambda state: {}).add_edge(START, "idle")
    return builder.compile(checkpointer=saver)


def said_in(graph, thread, user):
    state = graph.get_state(as_user(user, thread))
    return [message.content for message in state.values["messages"]]


@pytest.mark.parametrize(
    "origin", ["config", "context", "before the saver had users", "copied", "copied from ours", "pruned"]
)
def test_a_thread_is_refused_to_all_but_its_own_user(tmp_path, origin):
    path = tmp_path / "agent.db"
    hello, thread = {"messages": ["I am Ann."]}, {"configurable": {"thread_id": "chat"}}
    with (
        MemhtmlSaver.open(**located(path)) as plain,
        MemhtmlSaver.open(**located(path), user="user_id") as saver,
    ):
        graph, bob = echoing(saver), as_user("bob", "chat")
        if origin == "copied":
            echoing(old := InMemorySaver()).invoke(hello, as_user("ann", "chat"))
            saver.copy_from(old)
        elif origin == "copied from ours":
            with MemhtmlSaver.open(tmp_path / "old.db", user="user_id") as old:
                echoing(old).invoke(hello, thread, context={"user_id": "ann"})
                assert (saver.copy_from(old), saver.copy_from(old)) == (3, 0)
        elif origin in ("context", "pruned"):
            graph.invoke(hello, thread, context={"user_id": "ann"})
            saver.prune(["chat"] if origin == "pruned" else [])
        else:
            echoing(saver if origin == "config" else plain).invoke(hello, as_user("ann", "chat"))
        graph.invoke({"messages": ["I am Bob."]}, as_user("bob"))

        for attempt in (
            lambda: graph.invoke({"messages": ["Who?"]}, bob),
            lambda: graph.invoke({"messages": ["Who?"]}, thread, context={"user_id": "bob"}),
            lambda: graph.invoke({"messages": ["Who?"]}, thread),
            lambda: run(graph.ainvoke(None, bob)),
            lambda: graph.get_state(bob),
            lambda: list(graph.get_state_history(bob)),
            lambda: graph.update_state(bob, {"messages": ["Who?"]}),
            lambda: graph.get_state(thread),
            lambda: run(graph.aget_state(thread)),
            lambda: list(graph.get_state_history(thread)),
            lambda: graph.update_state(thread, {"messages": ["Who?"]}),
        ):
            with pytest.raises(PermissionError, match="belongs to") as refusal:
                attempt()
            assert "ann" not in str(refusal.value)
        listed = saver.list({"configurable": {"user_id": "bob"}})
        assert {found.config["configurable"]["thread_id"] for found in listed} == {"bob"}
        assert not list(saver.list({})) and echoing(plain).get_state(thread).values

        graph.invoke({"messages": ["Still Ann."]}, as_user("ann", "chat"))
        saver.forget("bob")
        assert said_in(graph, "chat", "ann") == ["I am Ann.", "Still Ann."]


class Logged(TypedDict):
    log: Annotated[list[str], DeltaChannel(lambda log, writes: [*log, *chain(*writes)])]


@pytest.mark.parametrize("user", ["user_id", lambda config: config["configurable"]["user_id"]])
def test_a_config_that_the_saver_gave_a_user_serves_them_again_but_not_once_it_has_been_sent(tmp_path, user):
    inner = (
        StateGraph(MessagesState).add_node("ask", lambda state: interrupt("Go on?")).add_edge(START, "ask")
    )
    builder = StateGraph(Logged).add_node("inner", inner.compile()).add_edge(START, "inner")
    with MemhtmlSaver.open(tmp_path / "agent.db", user=user) as saver:
        graph, ann = builder.compile(checkpointer=saver), as_user("ann", "chat")
        for line in ("one", "two"):
            graph.invoke({"log": [line]}, ann)

        state = graph.get_state(ann, subgraphs=True)
        assert state.values == {"log": ["one", "two"]} and state.tasks[0].state.next == ("ask",)
        assert graph.get_state(graph.get_state(ann).tasks[0].state).next == ("ask",)
        assert all(graph.get_state(past.config).metadata for past in graph.get_state_history(ann))
        steps = [[StateUpdate({"log": [line]}, "inner")] for line in ("three", "four")]
        updated = graph.bulk_update_state(state.config, steps)
        assert next(graph.get_state_history(updated)).values == {"log": ["one", "two", "three", "four"]}

        sent = json.loads(json.dumps(updated))
        for config in (sent, {"configurable": {**updated["configurable"], "user_id": "bob"}}):
            with pytest.raises(PermissionError):
                graph.get_state(config)
        saver.forget("ann")
        graph.invoke({"log": ["Bob's"]}, as_user("bob", "chat"))
        assert graph.get_state(updated).values == {}
        with pytest.raises(PermissionError):
            graph.update_state(updated, {"log": ["five"]}, "inner")


@pytest.mark.parametrize("dump", [yaml.safe_dump, yaml.dump])
def test_a_snapshots_config_is_plain_in_yaml(tmp_path, dump):
    with MemhtmlSaver.open(tmp_path / "agent.db", user="user_id") as saver:
        echoing(saver).invoke({"messages": ["Hi."]}, as_user("ann", "007"))
        config = echoing(saver).get_state(as_user("ann", "007")).config
    assert dump(config) == dump(json.loads(json.dumps(config)))


@pytest.mark.parametrize("through", ["saver", "sdk"])
async def test_either_adapter_forgets_the_chats_of_both(path, through):
    async with MemhtmlSaver.open(**located(path), user="user_id") as saver:
        sessions = {user: MemhtmlSession(user, saver.state, user_id=user) for user in ("ann", "bob")}
        for user, session in sessions.items():
            await echoing(saver).ainvoke({"messages": ["Hi."]}, as_user(user))
            await session.add_items([{"role": "user", "content": "Hi."}])

        await (saver.aforget("ann") if through == "saver" else openai_agents.forget("ann", saver.state, None))

        assert {found.config["configurable"]["thread_id"] async for found in saver.alist(None)} == {"bob"}
        assert [len(await session.get_items()) for session in sessions.values()] == [0, 1]


async def test_a_session_is_refused_to_all_but_its_own_user_and_is_forgotten_with_them(path, stores):
    hello = [{"role": "user", "content": "I am in zanzibar."}]
    ok(await stores.of("ann").write(fact()))
    async with await opened(path) as state:
        await MemhtmlSession("a visitor's", state).add_items(hello)
        await MemhtmlSession("bob's", state, user_id="bob").add_items([{"role": "user", "content": "Hi."}])
        agent = Agent(name="A", model=ScriptedModel([[assistant_message("Noted.")]] * 2))
        for name in ("ann's", "a visitor's"):
            own = MemhtmlSession(name, state, user_id="ann")
            await Runner.run(agent, hello, session=own)
            items = await own.get_items()
            for other in (MemhtmlSession(name, state, user_id="Ann"), MemhtmlSession(name, state)):
                for attempt in (
                    other.get_items,
                    other.pop_item,
                    other.clear_session,
                    partial(other.add_items, hello),
                ):
                    with pytest.raises(PermissionError, match="belongs to"):
                        await attempt()
            assert await own.get_items() == items and items[0] == hello[0]
        ok(await state.commit(lambda tx: tx.remember(fact("Note", "In zanzibar."), user_id="ann")))

        await openai_agents.forget("ann", state, stores)

    assert "zanzibar" not in everything(path) + repr(sql(path, "SELECT draft FROM outbox"))
    assert ok(await stores.ids()) == ()
    async with MemhtmlSession.open("bob's", **located(path), user_id="bob") as session:
        assert len(await session.get_items()) == 1


def test_a_new_thread_is_taken_when_its_first_run_starts_and_checked_at_each_write(path):
    with MemhtmlSaver.open(**located(path), user="user_id") as saver:
        graph = echoing(saver)

        def hand_the_id_to_bob(state):
            with pytest.raises(PermissionError):
                Context().run(graph.invoke, {"messages": ["I am Bob."]}, as_user("bob", "chat"))
            saver.delete_thread("chat")
            Context().run(graph.invoke, {"messages": ["I am Bob."]}, as_user("bob", "chat"))

        slow = StateGraph(MessagesState).add_node("slow", hand_the_id_to_bob).add_edge(START, "slow")
        with pytest.raises(PermissionError):
            slow.compile(checkpointer=saver).invoke(
                {"messages": ["I am Ann."]}, as_user("ann", "chat"), durability="exit"
            )
        assert said_in(graph, "chat", "bob") == ["I am Bob."]


def test_a_visitors_thread_becomes_that_of_the_user_who_continues_it(path):
    with MemhtmlSaver.open(**located(path), user="user_id") as saver:
        graph = echoing(saver)
        for user in (None, None, "ann"):
            graph.invoke({"messages": ["Hi."]}, as_user(user, "chat"))
        with pytest.raises(PermissionError):
            graph.invoke({"messages": ["Hi."]}, as_user(None, "chat"))
        assert len(said_in(graph, "chat", "ann")) == 3


def test_a_shared_thread_is_open_to_all_and_is_erased_with_any_who_took_part(path):
    with MemhtmlSaver.open(**located(path)) as plain:
        echoing(plain).invoke({"messages": ["I am Ann."]}, as_user("ann", "room"))
    with MemhtmlSaver.open(**located(path), user="user_id", shared_threads=True) as saver:
        echoing(saver).invoke({"messages": ["I am Bob."]}, as_user("bob", "room"))
        assert said_in(echoing(saver), "room", "bob") == ["I am Ann.", "I am Bob."]
        saver.forget("ann")
        assert not list(saver.list(None))


@pytest.mark.parametrize("year", [2001, 2201])
async def test_forgetting_goes_by_a_tests_clock_and_keeps_its_order_while_that_stands_still(
    tmp_path, stores, year
):
    with Clock(datetime(year, 1, 1, tzinfo=UTC)) as clock:
        async with MemhtmlSaver.open(tmp_path / "agent.db", user="user_id") as saver:
            await noting(saver).ainvoke({"messages": ["Before."]}, as_user("ann"))
            before = clock.now
            ok(await stores.forget("ann"))
            await noting(saver).ainvoke({"messages": ["After."]}, as_user("ann"))
            ok(await saver.state.deliver(stores))
        assert await claims(stores.of("ann")) == ["After."]
        clock.advance(timedelta(minutes=1))
        assert ok(await stores.of("ann", unless_forgotten_since=clock.now).tip())
        assert isinstance(failed(await stores.of("ann", unless_forgotten_since=before).tip()), UserNotFound)
