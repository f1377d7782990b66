"""What a user of ``memhtml.durable`` writes. It is type-checked and never run."""

from dataclasses import dataclass
from typing import TypedDict, assert_never, assert_type

import attrs
from returns.io import IOFailure, IOResult, IOSuccess
from returns.maybe import Maybe
from returns.result import Failure, Result, Success

from memhtml import Store, durable
from memhtml.durable import ROOT_CONVERSATION, CommitFailure, ReadFailure, StateStore, Tx, TxFailure
from memhtml.effect import Do, split
from memhtml.record import Draft


@attrs.frozen
class Todos:
    items: tuple[str, ...] = ()


@dataclass
class Sandbox:
    image: str


class Usage(TypedDict):
    tokens: int


class OverBudget:
    pass


def sandbox(image: str) -> Sandbox:
    return Sandbox(image)


TODOS = durable.conversation(
    "todos",
    version=2,
    schema=Todos,
    initial=Todos,
    history="rewindable",
    fork="as_of",
    migrate=lambda json, from_version: Todos(tuple(json["list"])),
    checkpoint_when=lambda value, patch, info: not value.items or info.deltas_since_base >= 9,
)
USAGE = durable.session("usage", version=1, schema=Usage, initial=lambda: Usage(tokens=0))
SANDBOXES = durable.task_family("sandboxes", version=1, schema=Sandbox, initial=sandbox)
MINE = TODOS.of(ROOT_CONVERSATION)

assert_type(MINE, durable.Ref[Todos])
assert_type(SANDBOXES, durable.TaskFamily[Sandbox, str])


def spend(tx: Tx) -> Result[int, TxFailure | OverBudget]:
    with Do[TxFailure | OverBudget]() as fx:
        usage = fx.bind(tx.update(USAGE, lambda usage: Usage(tokens=usage["tokens"] + 1)))
        if usage["tokens"] > 9:
            fx.fail(OverBudget())
        return Success(usage["tokens"])
    return Failure(fx.failure)


def note(tx: Tx) -> None:
    tx.append(ROOT_CONVERSATION, "note", {"text": "hello"})
    tx.remember(Draft(title="Greeting", body="The user says hello."))


async def note_later(tx: Tx) -> None:
    note(tx)


async def count_later(tx: Tx) -> IOResult[int, TxFailure]:
    return IOResult.from_result(tx.get(MINE).map(lambda todos: len(todos.items)))


async def commits(state: StateStore, store: Store) -> None:
    assert_type(await state.commit(note), IOResult[None, CommitFailure])
    assert_type(await state.commit(note_later), IOResult[None, CommitFailure])
    assert_type(await state.commit(spend), IOResult[int, CommitFailure | OverBudget])
    assert_type(await state.commit(count_later), IOResult[int, CommitFailure])
    assert_type(await state.commit(lambda tx: tx.get(MINE)), IOResult[Todos, CommitFailure])
    cleared = await state.commit(lambda tx: tx.update(MINE, lambda todos: Todos(todos.items[1:])))
    assert_type(cleared, IOResult[Todos, CommitFailure])
    assert_type(await state.deliver(store), IOResult[tuple[durable.Delivery, ...], durable.DeliveryFailure])


async def reads(state: StateStore, task: durable.TaskId, at: durable.EntryId) -> None:
    assert_type(await state.snapshot(MINE), IOResult[Maybe[Todos], ReadFailure])
    assert_type(await state.snapshot(USAGE), IOResult[Maybe[Usage], ReadFailure])
    assert_type(await state.snapshot(SANDBOXES.of(task, "build")), IOResult[Maybe[Sandbox], ReadFailure])
    assert_type(await state.snapshot_as_of(MINE, at), IOResult[Maybe[Todos], durable.AsOfFailure])
    assert_type(await state.keys(SANDBOXES, task), IOResult[tuple[str, ...], durable.FileFailure])


async def follow(state: StateStore) -> IOResult[None, ReadFailure]:
    with Do[ReadFailure]() as fx:
        async with state.live(fx, MINE) as live:
            assert_type(await fx(live.unwrap().get()), Todos)
        async with state.watch(fx, MINE) as watch:
            assert_type(watch, Maybe[durable.Watch[Todos]])
            async for result in watch.unwrap().changes:
                match frame := fx.bind(result):
                    case durable.Changed():
                        assert_type(frame.value, Todos)
                    case durable.Retired():
                        break
                    case _:
                        assert_never(frame)
        return IOSuccess(None)
    return IOFailure(fx.failure)


async def open_it() -> StateStore | None:
    match split(await StateStore.open("agent.db")):
        case Success(state):
            return state
        case Failure(failure):
            assert_type(failure, durable.OpenFailure)
            return None


async def mistakes(state: StateStore, tx: Tx, task: durable.TaskId) -> None:
    TODOS.of(task)  # rejected
    SANDBOXES.of(task, "build", 3)  # rejected
    tx.get(TODOS)  # rejected
    tx.update(MINE, lambda todos: Sandbox("python"))  # rejected
    tx.set_task(task, status="done")  # rejected
    await state.keys(SANDBOXES)  # rejected
    with Do[CommitFailure]() as fx:
        await fx(state.commit(spend))  # rejected
    with Do[durable.FileFailure]() as narrow:
        state.watch(narrow, MINE)  # rejected
