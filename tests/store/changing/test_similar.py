"""A warm store looks up similar records while the commit lands, and finds what it would have found afterwards."""

import asyncio
import threading

import pytest

from memhtml.failures import DirtyTree, InvalidMemory
from memhtml.record import Draft
from memhtml.store._changing import beside
from tests.support import failed, ok


def fact(body, **fields):
    return Draft(title=body, body=body, **fields)


@pytest.fixture
async def warm(memhtml_store):
    ok(
        await memhtml_store.write(
            fact("Billing retries failed payments.", path="areas/first.html"), similar=True
        )
    )
    return memhtml_store


async def test_the_lookup_does_not_wait_for_the_landing(warm, monkeypatch):
    looked, similar_to, load_own = threading.Event(), beside.similar_to, type(warm._branch).load_own

    async def look_up(*arguments):
        found = await similar_to(*arguments)
        looked.set()
        return found

    def land_only_after_it(*arguments):
        assert looked.wait(60)
        load_own(*arguments)

    monkeypatch.setattr(beside, "similar_to", look_up)
    monkeypatch.setattr(type(warm._branch), "load_own", land_only_after_it)
    done = ok(await warm.write(fact("Billing retried a payment twice."), similar=True))
    assert [close.path for close in done.similar] == ["areas/first.html"]


async def test_each_write_of_a_group_sees_those_before_it(warm):
    drafts = [fact(f"Maria {verb} Berlin.") for verb in ("visits", "likes", "left")]
    written = [
        ok(done) for done in await asyncio.gather(*(warm.write(draft, similar=True) for draft in drafts))
    ]
    for at, done in enumerate(written):
        close = {close.path for close in done.similar}
        assert close >= {earlier.path for earlier in written[:at]} and done.path not in close


async def test_a_duplicate_is_not_similar_to_itself(warm):
    done = ok(await warm.write(fact("Billing retries failed payments."), similar=True))
    assert (done.deduped, done.similar) == (True, ())


async def test_a_write_that_fails_before_or_after_its_plan_gives_its_failure(warm):
    assert isinstance(failed(await warm.write(Draft(title="Empty"), similar=True)), InvalidMemory)
    (warm.root / "areas/mine.html").write_text("A person's own.")
    draft = fact("Billing is new.", path="areas/mine.html")
    assert isinstance(failed(await warm.write(draft, similar=True)), DirtyTree)
