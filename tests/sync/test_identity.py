"""A record is followed through edits by hand and moves, and never confused with another at its path."""

from datetime import UTC, datetime, timedelta

import pytest

from memhtml.sync import SyncConflict
from memhtml.testing import Clock
from tests.access.machines import clone
from tests.store.facts import commit_by_hand, edges, fact, write
from tests.support import failed, git, ok
from tests.sync.pairs import LIMIT, NOTE, Pair, edit, live

MOVED, OTHER = "projects/ops/limit.html", "Backups need the blue key."


async def rewrite_and_move(store, how):
    """Gives the new claim of the record, which ends up at MOVED."""
    text, claim = (store.root / LIMIT).read_text(), "Give up after four attempts."
    if how == "in one commit":
        claim = "The retry limit is 4."
        (store.root / LIMIT).unlink()
        commit_by_hand(store, {MOVED: text.replace("The retry limit is 3.", claim)})
        return claim
    if how == "after damage":
        commit_by_hand(store, {LIMIT: "<p>oops"})
    commit_by_hand(store, {LIMIT: text.replace("The retry limit is 3.", claim)})
    ok(await store.move(LIMIT, MOVED))
    return claim


@pytest.mark.parametrize("how", ["in turn", "in one commit", "after damage"])
async def test_an_archive_follows_an_edited_record_and_spares_the_one_at_its_old_path(pair, how):
    claim = await rewrite_and_move(pair.a, how)
    await write(pair.a, "Limit", OTHER, path=LIMIT)
    ok(await pair.b.archive(LIMIT))
    await pair.meet()
    assert set(await live(pair.b)) == {"Note holds.", OTHER}
    assert [it.claim for it in ok(await pair.b.head()).records() if it.archived] == [claim]


async def test_links_follow_an_edited_record_through_another_clones_merge(pair, tmp_path):
    a, b, remote = pair
    c = clone(remote, tmp_path / "c")
    await rewrite_and_move(a, "in turn"), await write(a, "Limit", OTHER, path=LIMIT)
    ok(await b.link(LIMIT, "supports", NOTE)), ok(await b.sync()), ok(await c.sync())
    ok(await c.link(LIMIT, "part_of", NOTE))
    await Pair(a, c, remote).meet()
    assert sorted(await edges(c, MOVED)) == [("part_of", NOTE), ("supports", NOTE)]
    assert not await edges(c, LIMIT)


async def test_a_link_passes_to_the_correction_of_an_edited_record(pair):
    edit(pair.a, LIMIT, "is 3.", "is 4.")
    done = ok(await pair.a.correct(LIMIT, fact("Limit", "The retry limit is 5.")))
    ok(await pair.b.link(NOTE, "supports", LIMIT))
    await pair.meet()
    assert await edges(pair.b, NOTE) == [("supports", done.path)]


async def test_a_record_at_the_path_of_a_deleted_one_is_not_archived_in_its_place(pair):
    git(pair.a.root, "rm", "-q", LIMIT), git(pair.a.root, "commit", "-qm", "delete")
    await write(pair.a, "Limit", "The retry limit is 9.", path=LIMIT)
    ok(await pair.b.archive(LIMIT)), ok(await pair.b.sync())
    assert isinstance(failed(await pair.a.sync()), SyncConflict)
    assert "The retry limit is 9." in await live(pair.a)


async def test_a_deleted_records_text_in_another_workspace_is_a_new_record(pair):
    git(pair.a.root, "rm", "-q", LIMIT), git(pair.a.root, "commit", "-qm", "delete")
    with Clock(datetime.now(UTC) + timedelta(minutes=1)):
        await write(pair.a, "Shipping", "The retry limit is 3.", workspace="shipping")
    ok(await pair.b.archive(LIMIT)), ok(await pair.b.sync())
    assert isinstance(failed(await pair.a.sync()), SyncConflict)
    assert "The retry limit is 3." in await live(pair.a)


async def test_a_record_of_the_same_batch_that_takes_anothers_path_is_not_archived_in_its_place(pair):
    drafts = fact("Alpha", "Billing retries three times."), fact("Gamma", "Deploys happen on Tuesdays.")
    ok(await pair.a.apply(drafts)), ok(await pair.a.sync()), ok(await pair.b.sync())
    alpha, gamma = "areas/inbox/alpha.html", "areas/inbox/gamma.html"
    text = (pair.a.root / gamma).read_text().replace("Deploys happen on Tuesdays.", "We ship each Friday.")
    (pair.a.root / gamma).unlink()
    commit_by_hand(pair.a, {alpha: text})
    ok(await pair.b.archive(alpha)), ok(await pair.b.sync())
    assert isinstance(failed(await pair.a.sync()), SyncConflict)
