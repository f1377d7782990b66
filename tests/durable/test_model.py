"""Random commits through two stores on one file, against a model that keeps a whole copy for each commit."""

import asyncio
import copy
import itertools
from typing import TypedDict

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test
from returns.result import Failure, Success

from memhtml import durable
from memhtml.effect import split
from tests.durable.kit import A, is_postgres, opened
from tests.support import ok


class Items(TypedDict):
    items: list[int]


OPTIONS = {
    "version": 1,
    "schema": Items,
    "initial": lambda _: {"items": []},
    "checkpoint_when": lambda value, patch, info: info.deltas_since_base >= 2,
}
POLICIES = {
    "as-of": ("rewindable", "as_of"),
    "current": ("rewindable", "current"),
    "latest": ("latest", "current"),
    "initial": ("latest", "initial"),
}
FAMILIES = {
    "session": durable.session_family("session", **OPTIONS),
    "task": durable.task_family("task", **OPTIONS),
    **{
        kind: durable.conversation_family(kind, history=history, fork=fork, **OPTIONS)
        for kind, (history, fork) in POLICIES.items()
    },
}
KEYS = ("", "k")
EDITS = {
    "push": lambda items, n: [*items, n],
    "front": lambda items, n: [n, *items],
    "drop": lambda items, n: items[1:],
    "same": lambda items, n: items,
}


def ref_of(kind, owner, key):
    return FAMILIES[kind].of(key) if kind == "session" else FAMILIES[kind].of(owner, key)


class Refused(Exception):
    pass


class Model:
    """``values`` maps (kind, owner, key) to (life, items); ``then`` maps an entry to the values of its commit."""

    def __init__(self):
        self.values, self.then, self.author, self.ended = {}, {}, {}, {}
        self.transcripts = {A: []}
        self.lives = 0

    def create(self, address, items):
        self.lives += 1
        self.values[address] = self.lives, items


class Commit:
    """Applies each step to a copy of the model and to the ``Tx``, and compares what they answer."""

    def __init__(self, before, tx):
        self.before, self.model, self.tx = before, copy.deepcopy(before), tx
        self.appended, self.forks, self.retired = [], [], []

    def conversation(self, pick):
        return list(self.model.transcripts)[pick % len(self.model.transcripts)]

    def task(self, pick):
        return list(self.model.ended)[pick % len(self.model.ended)] if self.model.ended else 10**6

    def require_open(self, task):
        if self.model.ended.get(task, True):
            raise Refused(durable.TaskTerminal if task in self.model.ended else durable.TaskNotFound)

    def address(self, kind, pick, key):
        return (
            kind,
            0 if kind == "session" else self.task(pick) if kind == "task" else self.conversation(pick),
            key,
        )

    def update(self, kind, pick, key, edit, n):
        address = self.address(kind, pick, key)
        result = self.tx.update(ref_of(*address), lambda value: {"items": EDITS[edit](value["items"], n)})
        if kind == "task":
            self.require_open(address[1])
        if address not in self.model.values:
            self.model.create(address, [])
        life, items = self.model.values[address]
        self.model.values[address] = life, EDITS[edit](items, n)
        assert ok(result) == {"items": self.model.values[address][1]}

    def retire(self, kind, pick, key):
        address = self.address(kind, pick, key)
        ok(self.tx.retire(ref_of(*address)))
        if address in self.model.values:
            self.retired.append((address, self.model.values.pop(address)[0]))

    def append(self, pick):
        conversation = self.conversation(pick)
        id = ok(self.tx.append(conversation, "message")).id
        self.model.transcripts[conversation].append(id)
        self.model.author[id] = conversation
        self.appended.append(id)

    def start(self):
        self.model.transcripts[ok(self.tx.create_conversation()).id] = []

    def fork(self, pick, entry_pick):
        parent = self.conversation(pick)
        seen, known = self.model.transcripts[parent], list(self.model.author)
        choices = seen if seen and entry_pick else known or [10**6]
        at = choices[entry_pick % len(choices)]
        result = self.tx.fork(parent, at=at)
        if at not in seen or at in self.appended:
            raise Refused(durable.EntryNotVisible)
        child = ok(result).id
        self.model.transcripts[child] = seen[: seen.index(at) + 1]
        copied = set()
        for policy, owner, values in (
            ("as_of", self.model.author[at], self.model.then[at]),
            ("current", parent, self.before.values),
        ):
            for (kind, found, key), (life, items) in values.items():
                if found == owner and POLICIES[kind][1] == policy:
                    self.model.create((kind, child, key), items)
                    copied.add(life)
        self.forks.append((parent, copied))

    def create_task(self, pick):
        self.model.ended[ok(self.tx.create_task(self.conversation(pick), "job")).id] = False

    def end_task(self, pick):
        task = self.task(pick)
        result = self.tx.set_task(task, status="terminal", outcome="aborted")
        self.require_open(task)
        self.model.ended[ok(result).id] = True
        self.model.values = {at: value for at, value in self.model.values.items() if at[1] != task}

    def finish(self):
        values = self.model.values
        changed = [(at, value[0]) for at, value in values.items() if self.before.values.get(at) != value]
        for parent, copied in self.forks:
            for (kind, owner, _), life in changed + self.retired:
                if life in copied or (owner == parent and POLICIES[kind][1] == "current"):
                    raise Refused(durable.ForkConflict)
        self.model.then |= {id: dict(values) for id in self.appended}


def step(name, *arguments):
    return st.tuples(st.just(name), *arguments)


PICK = st.integers(0, 5)
ADDRESS = st.sampled_from(["as-of", *FAMILIES]), PICK, st.sampled_from(KEYS)
UPDATE = step("update", *ADDRESS, st.sampled_from(list(EDITS)), st.integers(0, 9))
STEP = st.one_of(
    UPDATE,
    step("retire", *ADDRESS),
    step("append", PICK),
    step("start"),
    step("fork", PICK, PICK),
    step("create_task", PICK),
    step("end_task", PICK),
)
WHICH = st.integers(0, 1)


class Machine(RuleBasedStateMachine):
    def __init__(self, path):
        super().__init__()
        self.path = path
        self.runner = asyncio.Runner()
        self.stores = [self.runner.run(opened(self.path)) for _ in range(2)]
        self.model = Model()

    @initialize()
    def begin_with_something_to_fork(self):
        updates = [("update", kind, 0, "", "push", 1) for kind in FAMILIES]
        self.commit(0, [("create_task", 0), *updates, ("append", 0)])

    @rule(
        which=WHICH, steps=st.lists(STEP, min_size=1, max_size=5), abort=st.sampled_from([False] * 7 + [True])
    )
    def commit(self, which, steps, abort=False):
        expected = []

        def body(tx):
            commit = Commit(self.model, tx)
            try:
                for name, *arguments in steps:
                    getattr(commit, name)(*arguments)
                if abort:
                    expected.append(str)
                    return Failure("aborted")
                commit.finish()
            except Refused as refused:
                expected.extend(refused.args)
            return Success(commit.model)

        result = split(self.runner.run(self.stores[which].commit(body)))
        if isinstance(result, Success):
            assert not expected
            self.model = result.unwrap()
        else:
            assert [type(result.failure())] == expected, result.failure()

    @rule(which=WHICH, updates=st.lists(UPDATE, min_size=1, max_size=3), pick=PICK)
    def talk(self, which, updates, pick):
        for update in updates:
            self.commit(which, [*updates, update, ("append", pick)])

    @rule(which=WHICH, pick=PICK, entry_pick=PICK)
    def fork(self, which, pick, entry_pick):
        self.commit(which, [("fork", pick, entry_pick + 1)])

    @rule(which=WHICH)
    def reopen(self, which):
        self.runner.run(self.stores[which].close())
        self.stores[which] = self.runner.run(opened(self.path))

    @rule(which=WHICH, pick=PICK)
    def compare(self, which, pick):
        conversations = list(self.model.transcripts)
        self.runner.run(self.agree(self.stores[which], [conversations[pick % len(conversations)]]))

    async def agree(self, store, conversations):
        model = self.model
        assert [found.id for found in ok(await store.conversations())] == list(model.transcripts)
        assert {task.id: task.status == "terminal" for task in ok(await store.tasks())} == model.ended
        owners = [("session", 0), *(("task", task) for task in model.ended)]
        for kind, owner in owners + [(kind, owner) for kind in POLICIES for owner in conversations]:
            keys = ok(await store.keys(FAMILIES[kind], owner or None))
            assert list(keys) == [key for key in KEYS if (kind, owner, key) in model.values]
            for key in keys or KEYS[:1]:
                assert_same(
                    await store.snapshot(ref_of(kind, owner, key)), model.values.get((kind, owner, key))
                )
        for owner in conversations:
            assert [found.id for found in ok(await store.entries(owner))] == model.transcripts[owner]
            for at in model.transcripts[owner][::-2]:
                for kind, key in (("as-of", ""), ("as-of", "k"), ("current", "")):
                    found = await store.snapshot_as_of(ref_of(kind, owner, key), at)
                    assert_same(found, model.then[at].get((kind, model.author[at], key)))

    def teardown(self):
        try:
            self.runner.run(self.agree(self.stores[0], list(self.model.transcripts)))
        finally:
            for store in self.stores:
                self.runner.run(store.close())
            self.runner.close()


def assert_same(result, expected):
    assert ok(result).value_or(None) == (expected and {"items": expected[1]})


@pytest.mark.long
def test_the_store_agrees_with_a_plain_model(path):
    places = (f"{path}_{number}" for number in itertools.count())
    # Shrinking a failure takes minutes.
    options = settings(
        max_examples=8 if is_postgres(path) else 30, stateful_step_count=25, phases=[Phase.generate]
    )
    run_state_machine_as_test(lambda: Machine(next(places)), settings=options)
