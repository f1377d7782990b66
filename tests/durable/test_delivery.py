"""Queued memories reach a real store exactly once."""

import asyncio
import math
import subprocess
import sys
from datetime import timedelta

import anyio
import attrs
import pytest

from memhtml import Store, durable
from memhtml.durable import _outbox
from memhtml.effect import Do
from memhtml.failures import GitFailure, StoreConfigInvalid
from memhtml.record import Draft, Edge
from memhtml.session import checkout_lock
from memhtml.testing import PHASES, Call, Fail, Injector, temporary_store
from tests.durable.kit import PROJECT, A, opened, raising, steps
from tests.support import assert_clean, failed, git, ok


@pytest.fixture
def store():
    with temporary_store() as store:
        yield store


def fact(name, **fields):
    return Draft(title=name, body=f"Something is known of {name}.", **fields)


async def queue(state, *drafts):
    return [ok(await state.commit(lambda tx, draft=draft: tx.remember(draft))) for draft in drafts]


def landed(store):
    """The ids in the history, oldest first."""
    return git(store.root, "log", "--reverse", "--format=%(trailers:key=Memhtml-Delivery,valueonly)").split()


async def without_text(store, deliveries):
    ids = {record.path: record.id for record in ok(await store.head()).records()}
    return tuple(
        attrs.evolve(each, draft=Draft(title=""), path=f"id:{ids[each.path]}") for each in deliveries
    )


def active(store):
    return git(store.root, "ls-files", "areas/inbox/*.html").split()


def faulty(store, *faults):
    return Store(store.root, plumbing=Injector(store.root, *faults))


def killed(path, store, when, phase):
    command = [sys.executable, "-m", "tests.durable.deliverer", path, store.root, when, phase]
    assert subprocess.run(command, cwd=PROJECT).returncode == 137


async def test_memories_land_in_order_and_only_if_their_commit_did(state, store):
    failed(await state.commit(steps(lambda tx: tx.remember(fact("lost")), raising)))
    drafts = fact("one", tags=["a", "b"], importance=7, confidence=0.5), fact("two")
    ids = await queue(state, *drafts)
    assert [it.status for it in ok(await state.deliveries())] == ["pending"] * 2
    done = ok(await state.deliver(store))
    assert [(it.id, it.draft, it.seq) for it in done] == list(zip(ids, drafts, (1, 2), strict=True))
    assert landed(store) == ids
    assert ok(await store.read(done[0].path)).tags == ("a", "b")
    assert ok(await state.deliver(store)) == ()
    assert ok(await state.deliveries(status="delivered")) == await without_text(store, done)
    assert ok(await state.commit(lambda tx: tx.append(A, "message"))).seq == 3
    assert_clean(store.root)


@pytest.mark.long
@pytest.mark.parametrize(("when", "phase"), [("before", "built"), *(("after", phase) for phase in PHASES)])
async def test_a_kill_at_any_phase_and_then_archiving_still_lands_it_once(state, path, store, when, phase):
    ids = await queue(state, fact("one"), fact("two"))
    killed(path, store, when, phase)
    early = bool(landed(store))
    assert early == (phase in ("swap", "cleared"))
    if early:
        ok(await store.archive("areas/inbox/one.html"))
    done = ok(await state.deliver(store))
    assert [it.path for it in done] == ["areas/inbox/one.html", "areas/inbox/two.html"]
    assert landed(store) == ids and active(store) == [it.path for it in done[early:]]
    assert_clean(store.root)


async def test_a_duplicate_does_not_come_back_once_the_original_is_archived(state, path, store):
    original = ok(await store.write(fact("one"))).path
    await queue(state, fact("one"))
    killed(path, store, "after", "cleared")
    ok(await store.archive(original))
    (done,) = ok(await state.deliver(store))
    assert (done.status, done.path, active(store)) == ("delivered", original, [])


async def test_two_deliverers_at_once_land_each_memory_once(state, rival, store, monkeypatch):
    ids = await queue(state, fact("one"), fact("two"), fact("one"))
    together, in_turn = asyncio.Barrier(2), _outbox._in_turn

    async def once_both_have_listed_it(*arguments):
        await asyncio.wait_for(together.wait(), 60)
        return await in_turn(*arguments)

    monkeypatch.setattr(_outbox, "_in_turn", once_both_have_listed_it)
    first, second = await asyncio.gather(state.deliver(store), rival.deliver(Store(store.root)))
    assert ok(first) == ok(second)
    assert ok(await state.deliveries(status="delivered")) == await without_text(store, ok(first))
    assert landed(store) == ids and len(active(store)) == 2


async def test_a_deliverer_that_is_overtaken_looks_from_the_first_saved_tip(state, rival, store, monkeypatch):
    ids, slow = await queue(state, fact("one")), Store(store.root)

    async def tip_once_a_rival_has_finished():
        (done,) = ok(await rival.deliver(store))
        ok(await store.archive(done.path))
        return await store.tip()

    monkeypatch.setattr(slow, "tip", tip_once_a_rival_has_finished)
    assert [it.status for it in ok(await state.deliver(slow))] == ["delivered"]
    assert (landed(store), active(store)) == (ids, [])


async def test_a_queued_fraction_of_importance_is_delivered_as_its_whole_part(state, store):
    with pytest.warns(RuntimeWarning, match="importance"):
        await queue(state, fact("fraction", importance=7.5), fact("too high", importance=10.5))
    fraction, too_high = ok(await state.deliver(store))
    assert (fraction.status, too_high.status) == ("delivered", "refused")
    assert ok(await store.read(fraction.path)).importance == 7


async def test_a_refused_record_is_kept_and_blocks_nothing(state, store):
    orphan = fact("orphan", links=[Edge("relates_to", "/areas/inbox/last.html")])
    bad = [Draft(title="empty"), fact("odd", memory_type="gossip"), fact("loud", importance="high"), orphan]
    with pytest.warns(RuntimeWarning, match="will be refused") as warned:
        await queue(state, *bad, fact("last"))
    assert [it.filename for it in warned] == [__file__] * 3, (
        "only the store can tell that a link has no target"
    )
    done = ok(await state.deliver(store))
    assert [it.status for it in done] == ["refused"] * 4 + ["delivered"]
    assert "no content" in done[0].reason and "gossip" in done[1].reason
    assert [it.draft for it in ok(await state.deliveries(status="refused"))] == bad
    assert ok(await state.deliver(store)) == ()
    again = ok(await state.deliver(store, retry_refused=True))
    assert [it.status for it in again] == ["refused"] * 3 + ["delivered"] and again[-1].reason is None


async def test_an_uncommitted_file_in_the_way_delays_only_that_record(state, store):
    await queue(state, fact("one", path="areas/inbox/one.html"), fact("two"))
    obstacle = store.root / "areas/inbox/one.html"
    obstacle.parent.mkdir(parents=True, exist_ok=True)
    obstacle.write_text("mine")
    waiting, done = ok(await state.deliver(store))
    assert (waiting.status, done.status) == ("pending", "delivered") and "uncommitted" in waiting.reason
    obstacle.unlink()
    assert [it.status for it in ok(await state.deliver(store))] == ["delivered"]


@pytest.mark.parametrize("fault", [Fail(before="swap", times=2), Fail(after="swap"), Fail(after="cleared")])
async def test_a_passing_failure_is_retried(state, store, fault):
    ids, injector = await queue(state, fact("one")), Injector(store.root, fault)
    (done,) = ok(await state.deliver(Store(store.root, plumbing=injector)))
    assert (done.status, landed(store), injector.unfired) == ("delivered", ids, ())


async def test_a_lasting_failure_leaves_the_queue_for_the_next_call(state, store):
    ids = await queue(state, fact("one"), fact("two"))
    failure = failed(await state.deliver(faulty(store, Fail(before="built", skip=1, times=math.inf))))
    assert isinstance(failure, GitFailure)
    assert [it.status for it in ok(await state.deliveries())] == ["delivered", "pending"]
    ok(await state.deliver(store))
    assert landed(store) == ids


async def test_a_held_lock_is_waited_out(state, store, monkeypatch):
    ids, hasty = await queue(state, fact("one")), Store(store.root, wait=timedelta(0))
    refused, sleep = asyncio.Event(), anyio.sleep

    async def pause_before_the_retry(seconds):
        refused.set()
        await sleep(seconds)

    monkeypatch.setattr(anyio, "sleep", pause_before_the_retry)
    with Do() as fx:
        async with checkout_lock(fx, store.root):
            delivering = asyncio.create_task(state.deliver(hasty))
            await refused.wait()
    ok(await delivering)
    assert landed(store) == ids


async def test_a_store_that_cannot_be_used_refuses_no_record(state, store):
    await queue(state, fact("one"))
    (store.root / "memhtml.config.json").write_text("{")
    assert isinstance(failed(await state.deliver(store)), StoreConfigInvalid)
    assert [it.status for it in ok(await state.deliveries())] == ["pending"]


async def test_commits_go_on_while_a_record_lands(state, store):
    await queue(state, fact("one"))
    ok(await state.deliver(faulty(store, Call(lambda: queue(state, fact("two")), before="swap"))))
    assert [it.status for it in ok(await state.deliveries())] == ["delivered", "pending"]


async def test_misuse_is_named_and_queues_nothing(state, store):
    assert failed(await state.commit(lambda tx: state.deliver(store))) == durable.NestedCommit()
    assert "Draft" in str(failed(await state.commit(lambda tx: tx.remember("a fact"))))
    failure = failed(await state.commit(lambda tx: tx.remember(fact("one", confidence=math.nan))))
    assert isinstance(failure, durable.InvalidValue) and ok(await state.deliveries()) == ()


def test_delivery_works_on_trio(path, store):
    async def main():
        async with await opened(path) as state:
            ids = await queue(state, fact("one"))
            ok(await state.deliver(store))
            return ids

    assert anyio.run(main, backend="trio") == landed(store)


async def test_a_checked_draft_that_is_invalid_fails_its_commit(state):
    bad = steps(lambda tx: tx.append(A, "message"), lambda tx: tx.remember(Draft(title="empty"), check=True))
    failure = failed(await state.commit(bad))
    assert isinstance(failure, durable.InvalidValue) and "no content" in str(failure)
    ok(await state.commit(lambda tx: tx.remember(fact("sound"), check=True)))
    assert ([it.draft.title for it in ok(await state.deliveries())], ok(await state.entries(A))) == (
        ["sound"],
        (),
    )


async def test_stores_that_deliver_at_once_offer_each_memory_once(state, rival, store, monkeypatch):
    ids, offered, real = await queue(state, *map(fact, "abcde")), [], Store.deliver

    def counted(*arguments, delivery_id, since):
        offered.append(delivery_id)
        return real(*arguments, delivery_id=delivery_id, since=since)

    monkeypatch.setattr(Store, "deliver", counted)
    answers = await asyncio.gather(*(it.deliver(store) for it in (state, rival, state)))
    assert offered == landed(store) == ids
    assert all(it.status == "delivered" and it.path for answer in answers for it in ok(answer))
