"""`doctor` finds the facts that release 1.1 archived whole when two clones had settled a conflict both ways."""

from datetime import UTC, datetime

import pytest

from memhtml.record import add_link, remove_link
from memhtml.testing import Clock
from tests.store.facts import commit_by_hand, fact, write
from tests.store.review.test_returns import HTTP, NEW, NEWER, OLD, TLS, disputed, pairs, strip_ids
from tests.support import cli, ok


async def crossed(store):
    """Two archived records that supersede each other."""
    one, other = await write(store, "One", HTTP), await write(store, "Other", TLS)
    slots = ok(await store.settle(other, one)).archived_path, ok(await store.archive(other)).to
    html = remove_link((store.root / slots[0]).read_text(), "contradicts")
    commit_by_hand(store, {slots[0]: add_link(html, "supersedes", f"/{slots[1]}")})
    strip_ids(store)
    return slots


async def test_doctor_reports_a_fact_that_vanished_and_reopens_its_conflict(store):
    slots = await crossed(store)
    report = ok(await store.doctor())
    assert (report.healthy, report.crossed) == (False, (slots,))
    assert slots[0] in cli("doctor", "--repo", str(store.root), terminal=True).stdout
    fixed = cli("doctor", "--fix", "--repo", str(store.root)).data
    assert (fixed["healthy"], fixed["crossed"]) == (True, [])
    assert fixed["repaired"]["reopened"] == ["areas/inbox/one.html", "areas/inbox/other.html"]
    assert await disputed(store) == pairs((HTTP, TLS))
    assert [edge.rel for record in ok(await store.head()).records() for edge in record.links] == [
        "contradicts"
    ]


@pytest.mark.parametrize("how", ["written again", "restored"])
async def test_a_fact_that_someone_brought_back_is_left_alone(store, how):
    slots = await crossed(store)
    ok(await (store.restore(slots[0]) if how == "restored" else store.write(fact("Again", HTTP))))
    assert ok(await store.doctor()).healthy


async def test_choices_that_were_made_in_turn_are_not_crossed(store):
    with Clock(datetime(2030, 6, 1, tzinfo=UTC)):  # all in one second, so that only history shows the order
        first = ok(await store.correct(await write(store, "Rule", OLD), fact("Second", NEW)))
        last = ok(await store.correct(first.path, fact("Third", NEWER))).path
        back = ok(await store.restore(first.archived_path)).to
        ok(await store.settle(back, last))
        html = (store.root / ok(await store.archive(back)).to).read_text()
    assert "supersedes" in html and ok(await store.doctor()).healthy
