"""Durable state beside a bare ``sqlite3`` loop and LangGraph's SqliteSaver.

    python -m tests.benchmarks.durable [--commits 10000] [--rounds 5] [--history 100000]

Each commit appends an entry and changes one item of a 100-item list, in WAL mode at synchronous=NORMAL, and
every contender keeps the whole history. The bare loop inserts the entry and a ready-made patch, so it is a
ceiling. Each keeps its own page size: 2 KiB for memhtml, and SQLite's default for the others.
SqliteSaver (``pip install langgraph-checkpoint-sqlite``) is given the list and only the newest entry, not the
transcript. Contenders take turns, and a share is the median of the ratios within each round.
"""

import argparse
import dataclasses
import json
import sqlite3
import statistics
import tempfile
import time
from contextlib import closing
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypedDict

import attrs
import cattrs

from memhtml import durable
from memhtml.durable import ROOT_CONVERSATION, StateStore
from memhtml.effect import run
from tests.support import ok

ITEMS = 100


def rows():
    return [{"id": n, "text": f"Item number {n} of the plan", "done": False} for n in range(ITEMS)]


def message(n):
    return {"role": "assistant", "text": f"Finished step {n} of the plan."}


def done(n):
    return n // ITEMS % 2 == 0


@attrs.frozen
class FrozenItem:
    id: int
    text: str
    done: bool


@attrs.frozen
class FrozenPlan:
    items: tuple[FrozenItem, ...]


@dataclasses.dataclass
class Item:
    id: int
    text: str
    done: bool


@dataclasses.dataclass
class Plan:
    items: list[Item]


class ItemDict(TypedDict):
    id: int
    text: str
    done: bool


class PlanDict(TypedDict):
    items: list[ItemDict]


def change_frozen(n, plan):
    items, at = list(plan.items), n % ITEMS
    items[at] = FrozenItem(items[at].id, items[at].text, done(n))
    return FrozenPlan(tuple(items))


def change_object(n, plan):
    plan.items[n % ITEMS].done = done(n)
    return plan


def change_dict(n, plan):
    plan["items"][n % ITEMS]["done"] = done(n)
    return plan


SCHEMAS = {
    "frozen attrs": (FrozenPlan, lambda: FrozenPlan(tuple(FrozenItem(**r) for r in rows())), change_frozen),
    "TypedDict": (PlanDict, lambda: {"items": rows()}, change_dict),
    "mutable dataclass": (Plan, lambda: Plan([Item(**r) for r in rows()]), change_object),
    "dict[str, Any]": (dict[str, Any], lambda: {"items": rows()}, change_dict),
}
OWN_CONVERTER = "frozen attrs with `converter=`"
SCHEMAS[OWN_CONVERTER] = SCHEMAS["frozen attrs"]


def plan_ref(name):
    schema, initial, _ = SCHEMAS[name]
    converter = cattrs.Converter() if name == OWN_CONVERTER else None
    definition = durable.conversation(
        "plan",
        version=1,
        schema=schema,
        initial=initial,
        history="rewindable",
        fork="as_of",
        converter=converter,
    )
    return definition.of(ROOT_CONVERSATION)


async def fill(name, path, commits, durability="normal", first=0):
    ref, change = plan_ref(name), SCHEMAS[name][2]

    def step(n, tx):
        tx.append(ROOT_CONVERSATION, "message", message(n))
        tx.update(ref, partial(change, n))

    async with ok(await StateStore.open(path, durability=durability)) as state:
        started = time.perf_counter()
        for n in range(first, first + commits):
            ok(await state.commit(partial(step, n)))
        return time.perf_counter() - started


def ours(name, path, commits, **options):
    return run(fill(name, path, commits, **options))


def connect(path):
    connection = sqlite3.connect(path, check_same_thread=False)
    connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("PRAGMA synchronous = NORMAL")
    return closing(connection)


def bare(path, commits):
    with connect(path) as connection:
        connection.execute("CREATE TABLE entries (id INTEGER PRIMARY KEY, data TEXT)")
        connection.execute("CREATE TABLE deltas (id INTEGER PRIMARY KEY, patch TEXT)")
        encode = json.JSONEncoder(separators=(",", ":")).encode
        started = time.perf_counter()
        for n in range(commits):
            patch = [{"op": "replace", "path": f"/items/{n % ITEMS}/done", "value": done(n)}]
            connection.execute("INSERT INTO entries (data) VALUES (?)", (encode(message(n)),))
            connection.execute("INSERT INTO deltas (patch) VALUES (?)", (encode(patch),))
            connection.commit()
        return time.perf_counter() - started


def sqlite_saver(path, commits):
    from langgraph.checkpoint.base import empty_checkpoint
    from langgraph.checkpoint.sqlite import SqliteSaver

    with connect(path) as connection:
        saver, plan = SqliteSaver(connection), {"items": rows()}
        saver.setup()
        config = {"configurable": {"thread_id": "1", "checkpoint_ns": ""}}
        started = time.perf_counter()
        for n in range(commits):
            checkpoint = empty_checkpoint()
            checkpoint["channel_values"] = {"plan": change_dict(n, plan), "message": message(n)}
            config = saver.put(config, checkpoint, {"step": n}, {})
        return time.perf_counter() - started


def compare(commits, rounds):
    contenders = {"bare sqlite3": bare} | {f"memhtml, {name}": partial(ours, name) for name in SCHEMAS}
    if find_spec("langgraph") and find_spec("langgraph.checkpoint.sqlite"):
        contenders["LangGraph SqliteSaver"] = sqlite_saver
    else:
        print("SqliteSaver is left out: pip install langgraph-checkpoint-sqlite")
    seconds, sizes = {name: [] for name in contenders}, {}
    for _ in range(rounds):
        for name, contender in contenders.items():
            with tempfile.TemporaryDirectory() as folder:
                seconds[name].append(contender(Path(folder, "state.db"), commits))
                sizes[name] = sum(file.stat().st_size for file in Path(folder).iterdir())
    print(f"{commits:,} commits, {rounds} rounds\n")
    print("| | Commits/s | Share of the bare rate | Range | Bytes | Times the bare bytes |")
    print("|---|---:|---:|---:|---:|---:|")
    for name, taken in seconds.items():
        shares = [base / own for base, own in zip(seconds["bare sqlite3"], taken, strict=True)]
        print(
            f"| {name} | {commits / statistics.median(taken):,.0f} | {statistics.median(shares):.2f} "
            f"| {min(shares):.2f}-{max(shares):.2f} | {sizes[name]:,} | {sizes[name] / sizes['bare sqlite3']:.2f} |"
        )
    with tempfile.TemporaryDirectory() as folder:
        few = max(commits // 10, 1)
        rate = few / ours("frozen attrs", Path(folder, "state.db"), few, durability="full")
    print(f'\nmemhtml at the default durability="full": {rate:,.0f} commits/s')


async def reopen(path, ref):
    started = time.perf_counter()
    async with ok(await StateStore.open(path)) as state:
        ok(await state.snapshot(ref)).unwrap()
        ok(await state.entries(ROOT_CONVERSATION, limit=20, reverse=True))
    return time.perf_counter() - started


async def compare_reopening(history):
    ref, times = plan_ref("frozen attrs"), {1000: [], history: []}
    with tempfile.TemporaryDirectory() as folder:
        for commits in times:
            await fill("frozen attrs", Path(folder, str(commits)), commits)
        # One more commit before each reading, so that both files go through a whole cycle of base and deltas.
        for extra in range(200):
            for commits, taken in times.items():
                await fill("frozen attrs", Path(folder, str(commits)), 1, first=commits + extra)
                taken.append(await reopen(Path(folder, str(commits)), ref))
    print(
        "\n| Earlier commits | Open, read the list and the last 20 entries, close (ms, median of 200) | Ratio |"
    )
    print("|---:|---:|---:|")
    for commits, taken in times.items():
        median = statistics.median(taken)
        print(f"| {commits:,} | {median * 1000:.2f} | {median / statistics.median(times[1000]):.2f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--commits", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--history", type=int, default=100_000, help="0 skips the reopening benchmark")
    options = parser.parse_args()
    compare(options.commits, options.rounds)
    if options.history:
        run(compare_reopening(options.history))


if __name__ == "__main__":
    main()
