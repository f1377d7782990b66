"""The forty cases that fix the model. ``N`` is ``{n}``, from 0, rewindable and ``as_of``, in conversation A."""

import math

import attrs
import pytest
from returns.maybe import Nothing
from returns.result import Failure

from memhtml import durable
from memhtml.durable import Changed, Retired
from memhtml.effect import Do
from tests.durable.kit import (
    COUNTER,
    FAMILY,
    LATEST,
    OF_TASK,
    A,
    Count,
    N,
    counter,
    dump,
    entry,
    following,
    fork,
    plus,
    put,
    raising,
    read,
    rest,
    revisions,
    root,
    set_n,
    sql,
    steps,
    take,
    to,
)
from tests.support import failed, ok

POLICIES = ("as_of", "current", "initial")


async def next_seq(state):
    return ok(await state.commit(lambda tx: tx.append(A, "probe"))).seq


async def test_01_reading_never_creates(state, path):
    before = dump(path)
    assert await read(state) is None
    with Do() as fx:
        async with state.watch(fx, N) as watch, state.live(fx, N) as live:
            seen = watch, live
    assert seen == (Nothing, Nothing)
    assert await read(state, COUNTER.of(99)) is None
    assert dump(path) == before


async def test_02_an_update_needs_its_conversation(state):
    failure = failed(await state.commit(lambda tx: tx.update(COUNTER.of(99), to(1))))
    assert failure == durable.ConversationNotFound(id=99)


async def test_03_getting_absent_state_stores_one_base(state, path):
    assert ok(await state.commit(lambda tx: tx.get(N))) == Count(0)
    assert revisions(path) == [("base", 1, {"n": 0})]


async def test_04_no_change_takes_no_revision_and_no_seq(state, path):
    await put(state, 0, 0)
    ok(await state.commit(steps(lambda tx: tx.update(N, to(5)), lambda tx: tx.update(N, to(0)))))
    ok(await state.commit(lambda tx: None))
    assert len(revisions(path)) == 1
    assert await next_seq(state) == 2


async def test_05_a_commit_that_fails_writes_nothing(state):
    await put(state, 1)
    body = steps(lambda tx: tx.append(A, "message"), lambda tx: tx.update(N, to(2)), lambda tx: Failure("no"))
    assert failed(await state.commit(body)) == "no"
    assert (await read(state), ok(await state.entries(A)), await next_seq(state)) == (1, (), 2)


async def test_06_records_cannot_be_read_after_one_is_written(state):
    body = steps(lambda tx: tx.append(A, "message"), lambda tx: tx.conversation(A))
    assert failed(await state.commit(body)) == durable.ReadAfterWrite()
    assert ok(await state.commit(steps(lambda tx: tx.get(N), lambda tx: tx.conversation(A)))).unwrap().id == A


async def five_commits(state, **options):
    seen = []

    def due(value, patch, info):
        seen.append((value, patch, info.deltas_since_base))
        return info.deltas_since_base >= 2

    await put(state, 1, 2, 3, 4, 5, ref=counter(checkpoint_when=due, **options).of(A))
    return seen


async def test_07_the_predicate_chooses_the_bases(state, path):
    seen = await five_commits(state)
    assert seen == [(Count(n), set_n(n), count) for n, count in [(2, 0), (3, 1), (4, 2), (5, 0)]]
    assert [kind for kind, *_ in revisions(path)] == ["base", "delta", "delta", "base", "delta"]


async def test_08_latest_state_keeps_only_its_last_base_and_what_follows(state, path):
    await five_commits(state, history="latest", fork="initial")
    assert revisions(path) == [("base", 1, {"n": 4}), ("delta", None, set_n(5))]


async def test_09_nan_and_a_raising_predicate_both_fail(state):
    real = attrs.make_class("Real", {"n": attrs.field(type=float)})
    await put(state, 1)
    ref = counter(schema=real).of(A)
    failure = failed(await state.commit(lambda tx: tx.update(ref, lambda _: real(math.nan))))
    assert isinstance(failure, durable.InvalidValue) and "JSON has no nan" in str(failure)
    failure = failed(await state.commit(lambda tx: tx.update(counter(checkpoint_when=raising).of(A), to(2))))
    assert failure.callback == "checkpoint_when"
    assert await read(state) == 1


def test_10_version_zero_is_no_definition():
    with pytest.raises(durable.InvalidDefinition, match="version"):
        counter(version=0)


async def test_11_history_must_match_what_is_stored(state):
    await put(state, 1)
    other = counter(history="latest", fork="initial").of(A)
    assert isinstance(failed(await state.snapshot(other)), durable.SemanticsMismatch)
    assert isinstance(failed(await state.commit(lambda tx: tx.retire(other))), durable.SemanticsMismatch)


async def test_12_each_entry_sees_the_value_of_its_time(state):
    e0, e1 = await entry(state), await entry(state, 1)
    await put(state, 2)
    assert [await read(state, at=at) for at in (e0, e1, await entry(state))] == [None, 1, 2]


async def test_13_as_of_is_the_end_of_the_commit(state):
    def body(tx):
        first = tx.append(A, "message")
        tx.update(N, to(3))
        tx.append(A, "message")
        tx.update(N, to(4))
        return first

    assert await read(state, at=ok(await state.commit(body)).id) == 4


async def test_14_latest_state_is_not_rewindable(state):
    e1 = await entry(state, 1, ref=LATEST)
    assert isinstance(failed(await state.snapshot_as_of(LATEST, e1)), durable.NotRewindable)
    assert await read(state, LATEST) == 1


async def forked(state, policy):
    definition = counter(fork=policy)
    e1, e2 = await entry(state, 1, ref=definition.of(A)), await entry(state, 2, ref=definition.of(A))
    return definition, e1, e2, await fork(state, A, e1)


@pytest.mark.parametrize(("policy", "expected"), list(zip(POLICIES, (1, 2, None), strict=True)))
async def test_15_a_fork_follows_the_policy(state, policy, expected):
    definition, _, _, b = await forked(state, policy)
    assert await read(state, definition.of(b)) == expected


@pytest.mark.parametrize("policy", POLICIES)
async def test_16_a_fork_reads_its_ancestors_history(state, policy):
    definition, e1, e2, b = await forked(state, policy)
    assert await read(state, definition.of(b), at=e1) == 1
    assert isinstance(failed(await state.snapshot_as_of(definition.of(b), e2)), durable.EntryNotVisible)


@pytest.mark.parametrize(("policy", "expected"), list(zip(POLICIES, (1, 7, None), strict=True)))
async def test_17_a_fork_of_a_fork_at_an_inherited_entry(state, policy, expected):
    definition, e1, _, b = await forked(state, policy)
    await put(state, 7, ref=definition.of(b))
    assert await read(state, definition.of(await fork(state, b, e1))) == expected
    assert await read(state, definition.of(A)) == 2


@pytest.mark.parametrize("policy", POLICIES)
async def test_18_a_fork_may_not_change_what_it_copies(state, policy):
    ref = counter(fork=policy).of(A)
    e1 = await entry(state, 1, ref=ref)
    result = await state.commit(steps(lambda tx: tx.fork(A, at=e1), lambda tx: tx.update(ref, to(2))))
    if policy == "initial":
        assert ok(result) == Count(2)
    else:
        assert isinstance(failed(result), durable.ForkConflict)


async def test_19_a_fork_needs_a_committed_entry(state):
    failure = failed(await state.commit(lambda tx: tx.fork(A, at=tx.append(A, "message").unwrap().id)))
    assert isinstance(failure, durable.EntryNotVisible)


async def test_20_a_fork_may_change_its_own_copy(state):
    e1 = await entry(state, 1)

    def body(tx):
        child = tx.fork(A, at=e1)
        tx.update(COUNTER.of(child.unwrap().id), plus(10))
        return child

    assert await read(state, COUNTER.of(ok(await state.commit(body)).id)) == 11
    assert await read(state) == 1


async def test_21_retiring_absent_state_does_nothing(state):
    ok(await state.commit(lambda tx: tx.retire(N)))
    assert await next_seq(state) == 1


async def test_22_history_spans_incarnations(state):
    e1 = await entry(state, 1)
    e2 = ok(await state.commit(steps(lambda tx: tx.retire(N), lambda tx: tx.append(A, "message")))).id
    assert [await read(state, at=at) for at in (e1, e2, await entry(state, 5))] == [1, None, 5]


async def test_23_a_fork_copies_what_has_since_retired(state):
    e1 = await entry(state, 1)
    ok(await state.commit(lambda tx: tx.retire(N)))
    assert (await read(state), await read(state, COUNTER.of(await fork(state, A, e1)))) == (None, 1)


async def test_24_access_after_retirement_starts_a_new_incarnation(state, path):
    await put(state, 3)
    ok(await state.commit(steps(lambda tx: tx.retire(N), lambda tx: tx.update(N, plus(1)))))
    assert await read(state) == 1
    assert sql(path, "SELECT id, retired_at FROM incarnations") == [(2, 2), (3, None)]


async def test_25_what_one_commit_creates_and_retires_was_never_alive(state):
    body = steps(lambda tx: tx.get(N), lambda tx: tx.retire(N), lambda tx: tx.append(A, "message"))
    at = ok(await state.commit(body)).id
    assert (await read(state), await read(state, at=at)) == (None, None)


async def test_26_only_the_first_seed_counts(state):
    ok(await state.commit(steps(lambda tx: tx.get(FAMILY.of("k", 1)), lambda tx: tx.get(FAMILY.of("k", 2)))))
    assert ok(await state.commit(lambda tx: tx.get(FAMILY.of("k", 3)))) == Count(1)


async def test_27_the_empty_key_is_not_no_key(state):
    single = durable.session("family", version=1, schema=Count, initial=Count)
    ok(await state.commit(steps(lambda tx: tx.get(FAMILY.of("", 4)), lambda tx: tx.get(single))))
    assert (await read(state, FAMILY.of("")), await read(state, single)) == (4, 0)


def end(task):
    return lambda tx: tx.set_task(task, status="terminal", outcome="completed")


async def test_28_task_state_retires_when_the_task_ends(state):
    task = ok(await state.commit(lambda tx: tx.create_task(A, "job"))).id
    ref = OF_TASK.of(task)
    await put(state, 1, ref=ref)
    async with following(state.watch, ref) as watch:
        ok(await state.commit(lambda tx: tx.set_task(task, status="completing", outcome="completed")))
        assert await read(state, ref) == 1
        ok(await state.commit(steps(lambda tx: tx.update(ref, to(2)), end(task))))
        assert await read(state, ref) is None
        assert await rest(watch) == [Retired(seq=4)]


async def test_29_an_ended_task_never_changes(state):
    task = ok(await state.commit(lambda tx: tx.create_task(A, "job"))).id
    ref = OF_TASK.of(task)
    ok(await state.commit(steps(lambda tx: tx.update(ref, to(2)), end(task))))
    assert failed(await state.commit(lambda tx: tx.update(ref, to(3)))) == durable.TaskTerminal(id=task)
    ok(await state.commit(lambda tx: tx.retire(ref)))
    assert failed(await state.commit(end(task))) == durable.TaskTerminal(id=task)
    assert failed(await state.commit(lambda tx: tx.update(OF_TASK.of(99), to(3)))) == durable.TaskNotFound(
        id=99
    )
    assert await next_seq(state) == 3


def version(number, calls=None):
    def migrate(json, from_version):
        if calls is not None:
            calls.append(from_version)
        return Count(json["n"] + 100)

    return counter(version=number, migrate=migrate).of(A)


async def test_30_a_snapshot_migrates_in_memory(state, path):
    await entry(state, 1)
    before, calls = dump(path), []
    assert (await read(state, version(3, calls)), calls) == (101, [1])
    assert dump(path) == before
    assert await read(state) == 1
    assert isinstance(failed(await state.snapshot(counter(version=2).of(A))), durable.MigrationMissing)


async def test_31_a_transaction_stores_the_migration(state, path):
    await entry(state, 1)
    ok(await state.commit(lambda tx: tx.get(version(3))))
    assert revisions(path) == [("base", 1, {"n": 1}), ("base", 3, {"n": 101})]
    assert isinstance(failed(await state.snapshot(N)), durable.NewerVersion)


async def test_32_old_revisions_keep_their_version(state):
    e1 = await entry(state, 1)
    ok(await state.commit(lambda tx: tx.get(version(3))))
    assert (await read(state, version(3), at=e1), await read(state, at=e1)) == (101, 1)


async def test_33_a_settled_tx_and_a_closed_store_refuse(state):
    kept = []
    ok(await state.commit(kept.append))
    assert failed(kept[0].get(N)) == durable.TxSettled()
    await state.close()
    assert failed(await state.snapshot(N)) == durable.StateStoreClosed()


def changed(n, patch=set_n):
    """The frame for ``n``, when 0 was set by commit 1 and each later number by the next."""
    return Changed(seq=n + 1, value=Count(n), patch=patch(n))


async def unread(state, last):
    """The frames that wait after setting 1 to ``last``, bounded by one more commit."""
    await put(state, 0)
    async with following(state.watch) as watch:
        await put(state, *range(1, last + 1))
        frames = await take(watch, 1)
        await put(state, -1)
        while frames[-1].value != Count(-1):
            frames += await take(watch, 1)
    assert watch.initial == Count(0)
    return frames[:-1]


async def test_34_a_hundred_frames_wait(state):
    assert await unread(state, 100) == [changed(n) for n in range(1, 101)]


async def test_35_one_more_collapses_them(state):
    assert await unread(state, 101) == [changed(101, root)]


async def test_36_patches_resume_after_the_overflow(state):
    assert await unread(state, 103) == [changed(101, root), changed(102), changed(103)]


@pytest.mark.parametrize("ref", [N, LATEST], ids=["rewindable", "latest"])
async def test_37_a_watch_ends_with_its_incarnation(state, ref):
    await put(state, 0, ref=ref)
    async with following(state.watch, ref) as watch:
        await put(state, 1, 2, ref=ref)
        ok(await state.commit(lambda tx: tx.retire(ref)))
        await put(state, 3, ref=ref)
        assert await rest(watch) == [changed(1), changed(2), Retired(seq=4)]


async def test_38_a_retirement_that_overflows_is_all_that_is_left(state):
    await put(state, 0)
    async with following(state.watch) as watch:
        await put(state, *range(1, 101))
        ok(await state.commit(lambda tx: tx.retire(N)))
        assert await rest(watch) == [Retired(seq=102)]


async def test_39_a_bare_migration_shows_only_to_the_old_version(state):
    await put(state, 0)
    v2 = version(2)
    async with following(state.watch) as old, following(state.watch, v2) as new:
        ok(await state.commit(lambda tx: tx.get(v2)))
        ok(await state.commit(lambda tx: tx.retire(v2)))
        assert await rest(old) == [Changed(seq=2, value=Count(100), patch=root(100)), Retired(seq=3)]
        assert await rest(new) == [Retired(seq=3)]


async def test_40_live_gives_each_value_and_keeps_the_last(state):
    await put(state, 0)
    async with following(state.live) as live:
        await put(state, 1, 2)
        await state.close()
        assert await rest(live) == [Count(0), Count(1), Count(2)]
        assert ok(await live.get()) == Count(2)
