import asyncio
import base64
import operator
import signal
import subprocess
import sys
from typing import Annotated

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.messages import AIMessage
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.conformance import checkpointer_test, validate
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, RetryPolicy, interrupt
from typing_extensions import TypedDict

from memhtml import Store
from memhtml.effect import FailureError
from memhtml.integrations.langgraph import MemhtmlSaver, MemoryState, memory_tools, remember
from memhtml.integrations.langgraph._deltas import after
from memhtml.record import Draft
from tests.durable.kit import only_on, sql
from tests.integrations import release
from tests.integrations.kit import child, everything, located
from tests.support import ok

THREAD = {"configurable": {"thread_id": "a-secret-name"}}


@pytest.fixture
def saver(path):
    with MemhtmlSaver.open(**located(path)) as opened:
        yield opened


@pytest.fixture
async def store(tmp_path):
    made = Store(tmp_path / "memory")
    ok(await made.init())
    return made


class Notes(TypedDict):
    notes: Annotated[list[str], operator.add]


def one_node(saver, node=lambda state: {"notes": [f"reply {len(state['notes'])}"]}, state=Notes, **options):
    return (
        StateGraph(state)
        .add_node("node", node, **options)
        .add_edge(START, "node")
        .compile(checkpointer=saver)
    )


async def test_all_81_conformance_tests_pass(path):
    @checkpointer_test(name="MemhtmlSaver")
    async def opened():
        async with MemhtmlSaver.open(**located(path)) as saver:
            yield saver

    results = (await validate(opened)).results.values()
    assert [failure for it in results for failure in it.failures] == []
    assert sum(it.tests_passed for it in results) == 81


async def test_a_killed_graph_resumes_and_each_memory_is_delivered_once(path, store, tmp_path):
    diary = tmp_path / "diary"
    killed = child("release", path, diary)
    assert killed.returncode == -signal.SIGKILL, killed.stderr
    assert sorted(diary.read_text().split()) == ["compile", "plan", "test"]

    async def delivered():
        deliveries = ok(await saver.state.deliveries(status="delivered"))
        return [ok(await store.read(delivery.path)).title for delivery in deliveries]

    async with MemhtmlSaver.open(**located(path), store=store) as saver:
        # The branch "test" has finished, but the step that it belongs to has not.
        assert await delivered() == ["plan", "compile"]
        graph = release.build(saver, diary)
        assert (await graph.ainvoke(None, release.THREAD))["__interrupt__"][0].value == "Ship?"
        steps = (await graph.ainvoke(Command(resume="yes"), release.THREAD))["done"]
        assert sorted(steps) == ["compile", "plan", "ship", "sign", "test"]
        assert sorted(diary.read_text().split()) == sorted(await delivered()) == sorted(steps)
    assert ok(await store.search("sign")).hits[0].record.title == "sign"


@only_on("sqlite")
@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
async def test_only_the_attempt_that_is_stored_queues_its_memory(saver, durability):
    attempts = iter(range(9))

    def flaky(state):
        update = remember(Draft(title=f"Attempt {(attempt := next(attempts))}", body="It ran."))
        if attempt == 0:
            raise ConnectionError
        return update

    graph = one_node(saver, flaky, MemoryState, retry_policy=RetryPolicy(initial_interval=0, jitter=False))
    for _ in range(2):
        graph.invoke({}, THREAD, durability=durability)
    assert [it.draft.title for it in ok(await saver.state.deliveries())] == ["Attempt 1", "Attempt 2"]


@only_on("sqlite")
def test_a_memory_that_would_be_lost_fails_its_node(saver):
    with pytest.raises(TypeError, match="MemoryState"):
        one_node(saver, lambda state: remember(Draft(title="T", body="It holds."))).invoke(
            {"notes": []}, THREAD
        )
    with pytest.raises(FailureError, match="title"):
        remember(Draft(title="", body="It holds."))


def test_history_and_branches_are_those_of_langgraphs_own_saver(saver, path):
    def story(first, second):
        for turn in range(4):
            one_node((first, second)[turn % 2]).invoke({"notes": [f"turn {turn} " * 30]}, THREAD)
        graph = one_node(first)
        branch = graph.update_state(list(graph.get_state_history(THREAD))[4].config, {"notes": ["edited"]})
        graph.invoke({"notes": ["on a branch"]}, branch)
        return [(it.values, it.next, it.metadata) for it in one_node(second).get_state_history(THREAD)]

    with MemhtmlSaver.open(**located(path)) as other:
        assert story(saver, other) == story(*[InMemorySaver()] * 2)


@only_on("sqlite")
def test_a_long_chat_grows_in_proportion(saver, path):
    graph, sizes = one_node(saver, lambda _: {"messages": [AIMessage("Yes. " * 50)]}, MessagesState), []
    for _ in range(2):
        for turn in range(15):
            graph.invoke({"messages": [f"Question {turn}? " * 20]}, THREAD)
        sizes += sql(path, "SELECT sum(length(data)) FROM entries")[0]
    assert sizes[1] < 2.1 * sizes[0]


@only_on("sqlite")
def test_a_step_may_be_larger_than_an_entry(saver, path):
    large = "x" * 13 * 2**20
    one_node(saver, lambda _: {"notes": [large]}).invoke({"notes": []}, THREAD, durability="exit")
    with MemhtmlSaver.open(**located(path)) as other:
        assert one_node(other).get_state(THREAD).values == {"notes": [large]}


def test_a_deleted_thread_leaves_no_row_and_another_saver_starts_it_afresh(saver, path):
    one_node(saver).invoke({"notes": ["one"]}, THREAD)
    assert "a-secret-name" in everything(path)
    with MemhtmlSaver.open(**located(path)) as other:
        other.delete_thread("a-secret-name")
    assert sql(path, "SELECT * FROM entries") == [] and "a-secret-name" not in everything(path)
    assert one_node(saver).invoke({"notes": ["two"]}, THREAD) == {"notes": ["two", "reply 1"]}


@only_on("sqlite")
async def test_writes_that_wait_together_share_a_commit_and_are_all_stored(saver, path):
    config = one_node(saver).update_state(THREAD, {"notes": []})
    writes = asyncio.gather(*(saver.aput_writes(config, [("notes", n)], f"task {n:02}") for n in range(30)))
    ok(await saver.state.commit(lambda tx: asyncio.sleep(0.05)))  # they arrive while this holds the lock
    await writes
    assert [value for task, _, value in saver.get_tuple(config).pending_writes if "task" in task] == [
        *range(30)
    ]
    assert len(sql(path, "SELECT DISTINCT seq FROM entries")) < 30


class Latest(TypedDict):
    note: bytes


@only_on("sqlite")
def test_pruning_leaves_nothing_of_an_old_value(saver, path):
    for note in (b"old secret", b"new"):
        one_node(saver, lambda _: None, Latest).invoke({"note": note}, THREAD)
    assert base64.b64encode(b"old secret").decode() in everything(path)
    saver.prune(["a-secret-name"])
    assert base64.b64encode(b"old secret").decode() not in everything(path)
    assert [it.checkpoint["channel_values"] for it in saver.list(None)] == [{"note": b"new"}]


class Replayed(TypedDict):
    notes: Annotated[list[str], DeltaChannel(lambda old, writes: sum(writes, old), snapshot_frequency=4)]


@only_on("sqlite")
@pytest.mark.parametrize("with_counters", [True, False])
def test_pruning_keeps_what_a_delta_channel_is_rebuilt_from(saver, with_counters, monkeypatch):
    def renamed(config, metadata):
        return {key.replace("counters_since", "counts_since"): value for key, value in metadata.items()}

    if not with_counters:
        monkeypatch.setattr("memhtml.integrations.langgraph._saver.get_checkpoint_metadata", renamed)
    graph = one_node(saver, state=Replayed)
    for turn in range(3):
        final = graph.invoke({"notes": [str(turn)]}, THREAD)
    saver.prune(["a-secret-name"])
    assert graph.get_state(THREAD).values == final
    assert 1 < len(list(saver.list(THREAD))) < 9 or not with_counters


def test_deleting_a_run_keeps_what_a_later_runs_delta_channel_is_rebuilt_from(saver):
    graph = one_node(saver, state=Replayed)
    for turn in range(4):
        final = graph.invoke({"notes": [str(turn)]}, THREAD | {"metadata": {"run_id": f"run{turn}"}})
    saver.delete_for_runs(["run1"])
    assert graph.get_state(THREAD).values == final
    saver.delete_for_runs(["run3"])
    assert "3" not in graph.get_state(THREAD).values["notes"]


@only_on("sqlite")
def test_a_mistake_is_an_exception_that_names_it(saver, path, tmp_path):
    one_node(saver).invoke({"notes": []}, THREAD)
    with pytest.raises(ValueError, match="exists"):
        saver.copy_thread("other", "a-secret-name")
    with pytest.raises(TypeError, match="list of ids"):
        saver.prune("a-secret-name")
    with pytest.raises(RuntimeError, match="not open"):
        MemhtmlSaver.open(path).get_tuple(THREAD)
    (tmp_path / "notes.txt").write_text("Not a database.")
    with pytest.raises(FailureError, match="SQLite"), MemhtmlSaver.open(tmp_path / "notes.txt"):
        pass


BLOCKS = st.lists(
    st.sampled_from([b"a" * 70, bytes(range(90)), b"b", bytes(range(200, 100, -1))]), max_size=9
)


@given(st.lists(BLOCKS.map(b"".join), max_size=5))
def test_each_version_is_rebuilt_from_its_deltas(versions):
    values = [None]
    for version in versions:
        values.append(after(values[-1], ("bytes", version)))
    assert [value.serialised()[1] for value in values[1:]] == versions


async def test_the_tools_write_correct_and_search_and_report_a_failure(store):
    graph = one_node(None, ToolNode(memory_tools(store)), MessagesState)

    def asking(name, **arguments):
        return {"messages": [AIMessage("", tool_calls=[{"name": name, "args": arguments, "id": "1"}])]}

    def call(name, **arguments):
        return graph.invoke(asking(name, **arguments))["messages"][-1]

    wrote = call("memory_write", title="Deploy day", memory_type="semantic", body="We deploy on Monday.")
    (hit,) = ok(await store.search("deploy")).hits
    assert wrote.status == "success" and hit.record.path in wrote.content
    change = {"title": "Deploy day", "body": "We deploy on Friday.", "reason": "It moved."}
    assert call("memory_correct", target_path=hit.record.path, **change).status == "success"
    found = (await graph.ainvoke(asking("memory_search", query="deploy")))["messages"][-1].content
    assert "Friday" in found and "Monday" not in found
    refused = call("memory_write", title="No type")
    assert refused.status == "error" and "memory_type" in refused.content


def test_a_saver_that_is_never_closed_lets_its_process_and_a_fork_of_it_exit(tmp_path):
    script = """if True:
        import os, signal, sys
        from memhtml.integrations.langgraph import MemhtmlSaver
        saver = MemhtmlSaver.open("agent.db").__enter__()
        if os.fork() == 0:
            signal.alarm(30)
            saver.__exit__()
            with saver:
                saver.delete_thread("none")
            os._exit(0)
        sys.exit(os.wait()[1] != 0)
    """
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, timeout=60)


def test_threads_are_copied_from_other_savers_with_their_history_and_interrupts(saver, tmp_path):
    def build(checkpointer):
        inner = one_node(None, lambda state: {"notes": [interrupt("Well?")]})
        return one_node(checkpointer, inner)

    def history(checkpointer):
        return [
            (it.config, it.parent_config, it.values, it.next, it.interrupts, it.metadata)
            for it in build(checkpointer).get_state_history(THREAD)
        ]

    theirs = InMemorySaver()
    for sent in ({"notes": ["one"]}, Command(resume="two"), {"notes": ["three"]}):
        build(theirs).invoke(sent, THREAD)
    with MemhtmlSaver.open(tmp_path / "between.db", durability="normal") as between:
        assert between.copy_from(theirs) == saver.copy_from(between) == len(list(theirs.list(None)))
        assert saver.copy_from(between) == 0
    assert history(saver) == history(theirs)
    for sent in (Command(resume="four"), {"notes": ["five"]}):
        assert build(saver).invoke(sent, THREAD)["notes"] == build(theirs).invoke(sent, THREAD)["notes"]


def test_what_other_savers_take_for_a_database_never_becomes_a_file(tmp_path, monkeypatch):
    (folder := tmp_path / "work").mkdir()
    monkeypatch.chdir(folder)
    for location in (":memory:", "sqlite:///agent.db"):
        with pytest.raises(ValueError, match="path of a SQLite file"), MemhtmlSaver.open(location):
            pass
    settings = f"host={folder} port=none password=secret"
    with pytest.raises(FailureError, match="malformed"), MemhtmlSaver.open(settings):
        pass
    assert list(folder.iterdir()) == []
    with pytest.raises(TypeError, match=r"memhtml\.Store"):
        MemhtmlSaver.open("agent.db", store="memory")
