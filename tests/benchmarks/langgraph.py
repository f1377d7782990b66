"""A LangGraph chat on MemhtmlSaver and on LangGraph's own savers: the time that it takes, and the bytes left behind.

Each turn is one ``invoke`` of a graph of one node, which adds a question and an answer of random words to
``MessagesState``. The savers take turns, so that a change in the machine's load meets them all. Every saver syncs
each commit, as it does by default. The PostgreSQL server is one of our own on loopback, with its default settings.
"""

import argparse
import os
import random
import string
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import psycopg
from langchain_core.messages import AIMessage
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph

from memhtml.integrations.langgraph import MemhtmlSaver
from tests.benchmarks.measure import median_ms, print_table, timing
from tests.durable.postgres import running_server

OPENINGS = 9
THREAD = {"configurable": {"thread_id": "chat"}}
_letters = random.Random(0)
WORDS = ["".join(_letters.choices(string.ascii_lowercase, k=_letters.randint(2, 8))) for _ in range(2000)]


def text(seed, words):
    return " ".join(random.Random(seed).choices(WORDS, k=words))


def chat(saver):
    def answer(state):
        return {"messages": [AIMessage(text(-len(state["messages"]), 80))]}

    return StateGraph(MessagesState).add_node(answer).add_edge(START, "answer").compile(checkpointer=saver)


def compare(name, theirs, ours, sizes, turns):
    """``theirs`` and ``ours`` each open a saver. ``sizes`` gives their bytes once they are closed."""
    seconds, cold = [0.0, 0.0], ([], [])
    with ExitStack() as stack:
        graphs = [chat(stack.enter_context(opened())) for opened in (theirs, ours)]
        for turn in range(turns):
            for side in (turn % 2, 1 - turn % 2):
                started = time.perf_counter()
                graphs[side].invoke({"messages": [text(turn, 20)]}, THREAD)
                seconds[side] += time.perf_counter() - started
    # One garbage collection takes longer than a read, so a single reading would only show whom it struck.
    for opened, taken in [*zip((theirs, ours), cold, strict=True)] * OPENINGS:
        with opened() as saver, timing(taken):
            messages = saver.get(THREAD)["channel_values"]["messages"]
        assert [it.content for it in messages[::2]] == [text(turn, 20) for turn in range(turns)]
    stored = sizes()
    return (
        name,
        " / ".join(f"{turns / it:.1f}" for it in seconds),
        f"{seconds[0] / seconds[1]:.2f}",
        " / ".join(f"{it / 1e6:.1f}" for it in stored),
        f"1/{stored[0] / stored[1]:.0f}",
        " / ".join(f"{median_ms(taken):.0f}" for taken in cold),
    )


def on_sqlite(turns):
    with tempfile.TemporaryDirectory(prefix="memhtml-bench-") as folder:
        return compare(
            "SqliteSaver",
            lambda: SqliteSaver.from_conn_string(f"{folder}/theirs"),
            lambda: MemhtmlSaver.open(f"{folder}/ours"),
            lambda: [sum(it.stat().st_size for it in Path(folder).glob(f"{x}*")) for x in ("theirs", "ours")],
            turns,
        )


def on_postgres(turns):
    size = (
        "SELECT sum(pg_total_relation_size(oid))::bigint FROM pg_class"
        " WHERE relkind = 'r' AND relnamespace = %s::regnamespace"
    )
    with running_server() as server, psycopg.connect(server.url, autocommit=True) as connection:
        with PostgresSaver.from_conn_string(server.url) as saver:
            saver.setup()
        return compare(
            "PostgresSaver",
            lambda: PostgresSaver.from_conn_string(server.url),
            lambda: MemhtmlSaver.open(server.url),
            lambda: [connection.execute(size, [schema]).fetchone()[0] for schema in ("public", "memhtml")],
            turns,
        )


if __name__ == "__main__":
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--turns", type=int, default=500)
    turns = options.parse_args().turns
    os.environ |= {"LANGSMITH_TRACING_V2": "false", "LANGSMITH_TRACING": "false"}
    headings = ("Theirs / ours", "Turns a second", "Our speed", "MB", "Our bytes", "First read, ms")
    print_table(headings, (run(turns) for run in (on_sqlite, on_postgres)))
