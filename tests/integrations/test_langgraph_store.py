import asyncio
import json
import random
from datetime import timedelta
from typing import Annotated

import pytest
from anthropic import Anthropic
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import InjectedStore, ToolNode, tools_condition
from langgraph.store.base import BaseStore, GetOp, InvalidNamespaceError, PutOp, SearchOp
from langgraph.store.memory import InMemoryStore
from returns.io import IOFailure, IOSuccess

from memhtml import Store
from memhtml._core.head.view import HeadView
from memhtml._core.planning import folders
from memhtml.effect import FailureError, run
from memhtml.integrations.langgraph import MemhtmlSaver, MemhtmlStore
from memhtml.search import EmbedderUnavailable
from memhtml.search._text.index import key_of
from memhtml.search.scratch import scratch_index
from memhtml.store import Stores
from memhtml.testing import Clock
from tests.integrations.model import scripted_model
from tests.integrations.stores import commits, made
from tests.support import ok

LABELS = ["u", "U", "u/1", "1", "10", "u-1", "u_1", " é", "*"]
KEYS = ["k", "K", "", "1", "a/b", "../\0", "\ud800", "é", "e\u0301", "k" * 300]
ODD = [
    None,
    True,
    "",
    " \r\n",
    "\0",
    "\ud83d\ude00",
    "<p>",
    10**40,
    -0.0,
    1e308,
    5e-324,
    float("inf"),
    [],
    {},
]
FILTERS = [
    None,
    None,
    {"n": 1},
    {"n": {"$gte": 1, "$ne": 2}},
    {"in": {"list": [0, {"$lt": 2}]}},
    {"no": None},
]
MINUTE = timedelta(minutes=1)


@pytest.fixture
def store(tmp_path):
    return made("bare", tmp_path / "store")


def calls(seed, count):
    """Pairs of the name of a method of ``BaseStore`` and its arguments."""
    chance, places = random.Random(seed), [(("u",), "k")]

    def place(is_new=False):
        if is_new:
            places.append((tuple(chance.choices(LABELS, k=chance.randint(1, 3))), chance.choice(KEYS)))
        return dict(zip(("namespace", "key"), places[-1] if is_new else chance.choice(places), strict=True))

    def value():
        return {"n": chance.randrange(3), "in": {"list": [0, chance.randrange(3)]}, "odd": chance.choice(ODD)}

    def start():
        return place()["namespace"][: chance.randrange(3)]

    makers = {
        "put": lambda: {**place(chance.random() < 0.7), "value": value()},
        "get": place,
        "delete": place,
        "search": lambda: {"prefix": start(), "filter": chance.choice(FILTERS)},
        "list_namespaces": lambda: {
            "prefix": start(),
            "suffix": chance.choice([None, None, ("*",), place()["namespace"][-1:]]),
            "max_depth": chance.choice([None, 1, 2]),
            "offset": chance.randrange(2),
            "limit": chance.choice([2, 100]),
        },
    }
    return [(name, makers[name]()) for name in chance.choices(list(makers), [4, 3, 1, 3, 2], k=count)]


def outcome(items, name, arguments):
    """What a call gives, in a form that tells apart even ``0.0`` and ``-0.0``."""
    if isinstance(items, InMemoryStore):  # it goes on listing a namespace that is empty, or was only read
        for namespace in [namespace for namespace, held in items._data.items() if not held]:
            del items._data[namespace]
    given = {key: tuple(value) if isinstance(value, list) else value for key, value in arguments.items()}
    if name == "search":
        prefix = given.pop("prefix")
        pages = [items.search(prefix, **given, limit=7, offset=offset) for offset in range(0, 49, 7)]
        return sorted(
            ascii((item.namespace, item.key, item.value, item.score)) for page in pages for item in page
        )
    found = getattr(items, name)(**given)
    return ascii((found.namespace, found.key, found.value) if name == "get" and found else found)


@pytest.mark.parametrize(
    ("seed", "kind"),
    [
        (0, "checkout"),
        (1, "user"),
        *(pytest.param(seed, "bare", marks=pytest.mark.long) for seed in range(2, 6)),
    ],
)
def test_it_answers_as_langgraphs_own_store_does(tmp_path, seed, kind):
    store = made(kind, tmp_path / "store")
    ours, theirs = MemhtmlStore(store), InMemoryStore()
    for call in [*calls(seed, 90), ("search", {"prefix": ()})]:
        assert outcome(ours, *call) == outcome(theirs, *call), call
    assert ok(run(store.doctor())).healthy and ok(run(store.status())).edges == 0


def test_a_graph_gives_the_model_what_it_would_with_langgraphs_own_store(store, tmp_path):
    script = [("use_store", {"call": json.dumps(call)}) for call in calls(9, 25)]

    @tool
    def use_store(call: str, items: Annotated[BaseStore, InjectedStore()]) -> str:
        """Call a method of the store."""
        return str(outcome(items, *json.loads(call)))

    def results_with(items):
        def model(state):
            result = {"type": "tool_result", "tool_use_id": "last", "content": state["messages"][-1].content}
            asked = [{"role": "user", "content": [result]}]
            [block] = client.messages.create(model="scripted", max_tokens=100, messages=asked).content
            wanted = (
                [{"id": block.id, "name": block.name, "args": block.input}] if block.type != "text" else []
            )
            return {"messages": [AIMessage("", tool_calls=wanted)]}

        graph = StateGraph(MessagesState).add_node(model).add_node("tools", ToolNode([use_store]))
        graph.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge(
            "tools", "model"
        )
        config = {"configurable": {"thread_id": type(items).__name__}, "recursion_limit": 100}
        with (
            scripted_model(script) as (options, results),
            Anthropic(**options) as client,
            MemhtmlSaver.open(tmp_path / "agent.db", durability="normal") as saver,
        ):
            graph.compile(store=items, checkpointer=saver).invoke({"messages": ["Go."]}, config)
        return [result["content"] for result in results]

    results = results_with(MemhtmlStore(store))
    assert results == results_with(InMemoryStore()) and len(results) == len(script) + 1
    assert any("'odd'" in result for result in results) and not any("Error" in result for result in results)


@pytest.mark.parametrize("is_async", [False, True])
def test_with_a_store_for_each_user_a_run_reaches_only_its_own(tmp_path, is_async):
    stores = Stores(tmp_path / "users")
    items = MemhtmlStore(stores, ttl={"default_ttl": 1})

    def reply(state: MessagesState, *, store: BaseStore):
        if said := state["messages"][-1].content:
            store.put(("notes",), said, {})
        return {"messages": [("ai", " ".join(item.key for item in store.search(())))]}

    graph = StateGraph(MessagesState).add_node(reply).add_edge(START, "reply").compile(store=items)

    def turn(user_id, said):
        asked = {"messages": [said]}, {"configurable": {"user_id": user_id}}
        return (asyncio.run(graph.ainvoke(*asked)) if is_async else graph.invoke(*asked))["messages"][
            -1
        ].content

    with Clock() as clock:
        assert [turn("ann", "a"), turn("Ann", "b"), turn("ann", "c"), turn("bob", "")] == [
            "a",
            "b",
            "a c",
            "",
        ]
        assert ok(run(stores.ids())) == ("Ann", "ann")
        with pytest.raises(TypeError, match="no user"):
            turn(None, "d")
        clock.advance(2 * MINUTE)
        assert items.sweep_ttl() == 3


def test_a_batch_reads_what_was_there_before_it_and_is_one_commit(store):
    items, before = MemhtmlStore(store), commits(store)
    ops = [PutOp(("a",), "k", {"n": 1}), GetOp(("a",), "k"), PutOp(("a",), "k", {}), PutOp(("a",), "j", {})]
    assert items.batch(iter(ops)) == [None] * 4 and commits(store) == before + 1
    assert [(item.key, item.value) for item in items.search(("a",))] == [("j", {}), ("k", {})]


def test_times_are_those_of_the_first_put_and_the_last(store):
    items = MemhtmlStore(store)
    with Clock() as clock:
        created = clock.now.replace(microsecond=0)
        items.put(("a",), "k", {"n": 1})
        clock.advance(timedelta(milliseconds=1))
        items.put(("a",), "k", {"n": 2})
        assert (items.get(("a",), "k").created_at, items.get(("a",), "k").updated_at) == (created, clock.now)


def test_a_query_ranks_the_indexed_fields_and_the_rest_follow(store):
    items = MemhtmlStore(store, index={"fields": ["text", "notes[*]"]})
    items.batch(
        [
            PutOp(("u", "1"), "both", {"text": "I like\nspicy pizzas.", "n": 1}),
            PutOp(("u", "1"), "one", {"notes": [{"said": "Hello.\nPizza on Fridays."}], "n": 2}),
            PutOp(("u", "1"), "other field", {"text": "Tea.", "aside": "spicy pizza", "n": 2}),
            PutOp(
                ("u", "1"), "own field", {"aside": "pizza, and a lot of other things too"}, index=["aside"]
            ),
            PutOp(("u", "1"), "pizza", {"text": "spicy pizza"}, index=False),
            PutOp(("u", "10"), "far", {"text": "spicy pizza"}),
        ]
    )

    def found(**options):
        return [
            (item.key, bool(item.score)) for item in items.search(("u", "1"), query="spicy pizza", **options)
        ]

    first, *ranked, unranked, unindexed = found()
    assert first == ("both", True) and sorted(ranked) == [("one", True), ("own field", True)]
    assert [unranked, unindexed] == [("other field", False), ("pizza", False)]
    assert found(filter={"n": 2}, limit=1) == [("one", True)] and found(offset=1, limit=2) == ranked
    items.put(("u", "1"), "both", {"text": "Soup."})
    items.delete(("u", "1"), "one")
    assert found(limit=2) == [("own field", True), ("both", False)]


class Topics:
    """An embedder that knows two topics, and notes the texts that it is given."""

    name, floor = "topics", 0.5

    def __init__(self):
        self.texts, self.is_down = [], False

    async def embed(self, texts, *, is_query):
        if self.is_down:
            return IOFailure(EmbedderUnavailable(reason="it is down"))
        self.texts += [] if is_query else texts
        topics = (("pizza", "dinner"), ("cello", "music"))
        return IOSuccess([[0.1, *(sum(map(text.count, words)) for words in topics)] for text in texts])


def test_a_store_with_vectors_ranks_the_indexed_fields_by_meaning_and_a_purge_erases_them(store, caplog):
    def found(query):
        return [item.key for item in items.search(("u",), query=query) if item.score]

    items = MemhtmlStore(Store(store.root, embedder=(model := Topics())), index={"fields": ["text"]})
    items.put(("u",), "a", {"text": "She plays the cello.", "note": "pizza pizza"})
    items.put(("u",), "b", {"text": "She likes pizza."})
    items.put(("u",), "c", {"text": "dinner"}, index=False)
    assert found("dinner")[0] == "b" and found("music")[0] == "a" and "c" not in found("dinner")
    scratch_index.cache_clear()  # as in another process
    assert found("dinner")[0] == "b" and model.texts.count("She likes pizza.") == 1

    model.is_down = True
    assert found("dinner") == [] and found("cello") == ["a"] and "it is down" in caplog.text
    model.is_down = False

    def has_vector(text):
        return any(key_of(text) in file.read_bytes() for file in store.root.glob(".memhtml/cache/*"))

    assert has_vector("She likes pizza.")
    path = ok(run(store.read_values(lambda values: values.get(("langgraph", "u", "b")).record.path)))
    ok(run(store.purge(path)))
    items.put(("u",), "d", {"text": "She cooks pizza."})
    assert found("dinner")[0] == "d" and found("music")[0] == "a" and not has_vector("She likes pizza.")


def test_a_filter_orders_numbers_exactly_and_dates_as_text(store):
    items = MemhtmlStore(store)
    items.batch([PutOp(("a",), "big", {"n": 10**400 + 1}), PutOp(("a",), "day", {"n": "2031-03-01"})])
    assert [item.key for item in items.search(("a",), filter={"n": {"$gt": 10**400}})] == ["big"]
    assert [item.key for item in items.search(("a",), filter={"n": {"$gt": "2031-02-28"}})] == ["day"]


def test_an_item_lives_while_it_is_read_and_most_reads_make_no_commit(store):
    items = MemhtmlStore(store, ttl={"default_ttl": 100})
    with Clock() as clock:
        for key in ("read", "peeked"):
            items.put((key,), "k", {})
        items.put(("lasting",), "k", {}, ttl=None)
        clock.advance(99 * MINUTE)
        before = commits(store)
        for _ in range(4):
            assert (
                items.get(("read",), "k") and items.search(("read",)) and items.search((), refresh_ttl=False)
            )
            clock.advance(MINUTE / 4)
        assert commits(store) == before + 1
        assert items.get(("peeked",), "k") is None and items.list_namespaces() == [("lasting",), ("read",)]
        assert MemhtmlStore(store, ttl={"omit_expired": False}).get(("peeked",), "k", refresh_ttl=False)
        clock.advance(99 * MINUTE)
        assert items.sweep_ttl() == 1 and items.get(("read",), "k", refresh_ttl=False)
        clock.advance(6 * MINUTE)
        sweeping = MemhtmlStore(store, ttl={"sweep_interval_minutes": 5, "omit_expired": False})
        assert sweeping.list_namespaces() == [("lasting",)]


def test_a_blocking_call_works_on_a_loop_whose_own_puts_are_under_way(store):
    async def main():
        items = MemhtmlStore(store)
        puts = [asyncio.create_task(items.aput(("a",), str(number), {})) for number in range(5)]
        await asyncio.sleep(0.01)
        items.put(("a",), "blocking", {})
        await asyncio.gather(*puts)
        return await items.asearch(("a",))

    assert len(asyncio.run(main())) == 6


def test_the_work_in_a_namespace_does_not_grow_with_the_others(store, monkeypatch):
    items, steps, query = MemhtmlStore(store), [], HeadView._query

    def counted(view, *arguments):
        view._db.set_progress_handler(lambda: steps.append(1), 1)
        try:
            return query(view, *arguments)
        finally:
            view._db.set_progress_handler(None, 1)

    def work(number):
        steps.clear()
        with monkeypatch.context() as patch:
            patch.setattr(HeadView, "_query", counted)
            items.put((f"m{number}",), "k", {"text": "pizza"})
            assert items.get((f"m{number}",), "k") and items.search((f"m{number}",), query="pizza")[0].score
            assert items.list_namespaces(prefix=(f"m{number}",))
        return len(steps)

    def fill(numbers):
        items.batch(PutOp(("az"[number % 2], str(number)), "k", {"text": "pizza"}) for number in numbers)

    # A put counts the files of its folder up to these limits.
    monkeypatch.setattr(folders, "LARGE", 10)
    monkeypatch.setattr(folders, "FULL", 10)
    fill(range(20))
    among_few = work(1)
    fill(range(20, 420))
    assert work(2) < 1.3 * among_few


def test_what_cannot_be_kept_or_asked_raises(store):
    items = MemhtmlStore(store)
    for error, op in (
        (InvalidNamespaceError, GetOp(("a.b",), "k")),
        (TypeError, PutOp(("a",), "k", "text")),
        (TypeError, PutOp(("a",), "k", {1: "would come back as a string"})),
        (ValueError, SearchOp(("a",), {"n": {"$in": [1]}})),
        (FailureError, PutOp(("a",), "k", {"token": "ghp_" + "a1B2" * 9})),
    ):
        with pytest.raises(error):
            items.batch([op])
    with pytest.raises(TypeError, match="Store"):
        MemhtmlStore("memory")
