"""Wrong arguments are refused by name, and leave the store usable."""

from datetime import timedelta

import attrs
import pytest

from memhtml import durable
from memhtml.durable import Inspector, InvalidDefinition, StateStore
from memhtml.record import Draft
from tests.durable.kit import COUNTER, FAMILY, A, Count, N, counter, entry, following, opened, put, read, take
from tests.support import failed, ok

# The calls that a store and a transaction both have, and what the error must say.
WRONG_READS = [
    (lambda it: it.conversation(True), "expected an id"),
    (lambda it: it.conversation(None), "expected an id"),
    (lambda it: it.task("first"), "expected an id"),
    (lambda it: it.task(2.5), "expected an id"),
    (lambda it: it.entries(True), "expected an id"),
    (lambda it: it.entries(A, after=True), "expected an id"),
    (lambda it: it.entries(A, before=False), "expected an id"),
    (lambda it: it.entries(A, limit=True), "limit"),
    (lambda it: it.entries(A, reverse="false"), "reverse"),
    (lambda it: it.keys(COUNTER, A), "family"),
]


@pytest.mark.parametrize(
    ("call", "says"),
    [
        *WRONG_READS,
        (lambda state: state.snapshot(COUNTER), "ref"),
        (lambda state: state.snapshot_as_of(COUNTER, 2), "ref"),
        (lambda state: state.snapshot_as_of(N, True), "expected an id"),
        (lambda state: state.tasks(False), "expected an id"),
        (lambda state: state.tasks(ended="no"), "ended"),
        (lambda state: state.deliveries(status="done"), "status"),
        (lambda state: state.deliver(None, retry_refused="no"), "retry_refused"),
        (lambda state: following(state.watch, buffer=True).__aenter__(), "buffer"),
        (lambda state: following(state.live, poll=0.5).__aenter__(), "poll"),
        (lambda state: following(state.live, FAMILY).__aenter__(), "ref"),
        (lambda state: StateStore.open(state.path, wait=30), "wait"),
        (lambda state: Inspector(state.path).entries(True), "expected an id"),
        (lambda state: Inspector(state.path).states(COUNTER), "kind"),
        (lambda state: Inspector(state.path).states(retired="no"), "retired"),
        (lambda state: Inspector(state.path).addresses(None), "kind"),
        (lambda state: Inspector(state.path).history(N), "address"),
        (lambda state: Inspector(state.path).history(N.address, limit=1.5), "limit"),
    ],
)
async def test_a_wrong_argument_raises_type_error(state, call, says):
    await entry(state, 1)
    with pytest.raises(TypeError, match=says):
        await call(state)
    assert await read(state) == 1


@pytest.mark.parametrize(
    ("body", "says"),
    [
        *WRONG_READS,
        (lambda tx: tx.get(COUNTER), "ref"),
        (lambda tx: tx.retire(FAMILY), "ref"),
        (lambda tx: tx.fork(A, at=True), "expected an id"),
    ],
)
async def test_a_wrong_argument_in_a_commit_fails_it(state, body, says):
    error = failed(await state.commit(body)).error
    assert isinstance(error, TypeError) and says in str(error)
    await put(state, 1)


async def test_a_value_out_of_range_raises_value_error(state, path):
    with pytest.raises(ValueError, match="durability"):
        await StateStore.open(path, durability="off")
    with pytest.raises(ValueError, match="limit"):
        await state.entries(A, limit=-1)
    with pytest.raises(ValueError, match="positive"):
        await following(state.watch, poll=timedelta(0)).__aenter__()


async def test_an_argument_with_one_meaning_is_accepted(state):
    first, _ = await entry(state, 1), await entry(state, 2)
    assert [found.id for found in ok(await state.entries("1", limit=1.0, reverse=0))] == [first]
    assert await read(state, at=float(first)) == 1
    ok(await state.commit(lambda tx: tx.remember(Draft(title="Deploy day", body="Tuesday."))))
    assert len(ok(await state.deliveries(status="Pending"))) == 1


@pytest.mark.parametrize("buffer", [2.0, 2.5, 2**70, float("inf")])
async def test_any_positive_buffer_sees_the_commits_of_another_store(state, path, buffer):
    await put(state, 1)
    async with following(state.watch, buffer=buffer) as watch, await opened(path) as other:
        await put(other, 2)
        assert [frame.value for frame in await take(watch, 1)] == [Count(2)]


def test_a_definition_checks_its_converter_and_scope():
    with pytest.raises(InvalidDefinition, match="converter"):
        counter(converter=str)
    with pytest.raises(InvalidDefinition, match="scope"):
        attrs.evolve(durable.session("s", version=1, schema=Count, initial=Count), scope="Session")
