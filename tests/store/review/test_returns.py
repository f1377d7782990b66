"""A record that comes back, by a restore or an undo, has its edges, and a conflict with any other answer."""

import re

import pytest

from memhtml.effect import Do
from tests.access.machines import tip
from tests.store.facts import commit_by_hand, edges, fact, write
from tests.support import failed, git, ok

# No rule on wording finds these to contradict each other. Only their lineage does.
OLD, NEW, NEWER = "Deploy on Tuesdays.", "Ship whenever the build is green.", "Releases wait for Ana."
HTTP, TLS = "The port of billing is 80.", "The port of billing is 443."


async def disputed(store):
    return {frozenset((found.newer.claim, found.older.claim)) for found in ok(await store.conflicts())}


def pairs(*claims):
    return {frozenset(pair) for pair in claims}


async def all_edges(store):
    return {record.path: set(record.links) for record in ok(await store.head()).records()}


def strip_ids(store):
    """Leave the files as release 1.1 would have written them, in the last commit."""
    for path in git(store.root, "ls-files", "areas", "archive").split():
        file = store.root / path
        file.write_text(re.sub(r' data-memhtml-(id|replaces)="[^"]*"', "", file.read_text()))
    git(store.root, "commit", "-qa", "--amend", "--no-edit")


@pytest.mark.parametrize("rel", ["supersedes", "contradicts", "supports"])
@pytest.mark.parametrize("end", [0, 1])
async def test_archiving_and_restoring_leaves_every_edge_as_it_was(store, rel, end):
    ends = await write(store, "One"), await write(store, "Other")
    ok(await store.link(ends[0], rel, ends[1]))
    before = await all_edges(store)
    ok(await store.restore(ok(await store.archive(ends[end])).to))
    assert await all_edges(store) == before


async def test_a_pair_that_was_kept_stays_settled_through_the_archive(store):
    one, other = await write(store, "One", HTTP), await write(store, "Other", TLS)
    ok(await store.settle(one, other, keep_both=True))
    ok(await store.restore(ok(await store.archive(one)).to))
    ok(await store.undo(ok(await store.archive(other)).commit_sha))
    assert await disputed(store) == set()


@pytest.mark.parametrize("with_ids", [True, False])
async def test_an_old_version_comes_back_in_conflict_with_the_latest_and_its_corrections(store, with_ids):
    path = await write(store, "Rule", OLD)
    slots = []
    for title, claim in (("Second", NEW), ("Third", NEWER)):
        if not with_ids:
            strip_ids(store)
        done = ok(await store.correct(path, fact(title, claim)))
        path, slots = done.path, [*slots, done.archived_path]
    if not with_ids:
        strip_ids(store)
    back = ok(await store.restore(slots[0])).to
    assert await disputed(store) == pairs((OLD, NEWER))
    ok(await store.correct(back, fact("Again", "Fridays are fine.")))
    assert await disputed(store) == pairs(("Fridays are fine.", NEWER))


@pytest.mark.parametrize("how", ["undo", "restore"])
async def test_versions_without_ids_are_known_as_such_once_the_edge_between_them_is_gone(store, how):
    path = await write(store, "Rule", OLD)
    strip_ids(store)
    done = ok(await store.correct(path, fact("Second", NEW)))
    strip_ids(store)
    slot = ok(await store.undo("HEAD")).paths[1] if how == "undo" else done.archived_path
    ok(await store.restore(slot))
    ok(await store.correct(done.path, fact("Third", NEWER)))
    assert await disputed(store) == pairs((OLD, NEWER))


async def test_two_versions_that_were_both_kept_stay_settled_through_corrections(store):
    done = ok(await store.correct(await write(store, "Rule", OLD), fact("Second", NEW)))
    back = ok(await store.restore(done.archived_path)).to
    ok(await store.settle(back, done.path, keep_both=True))
    slot = ok(await store.archive(back)).to
    ok(await store.correct(done.path, fact("Third", NEWER)))
    ok(await store.restore(slot))
    assert await disputed(store) == set()


async def test_the_loser_of_a_conflict_comes_back_in_conflict_with_what_the_winner_became(store):
    loser, winner = await write(store, "One", OLD), await write(store, "Other", NEW)
    ok(await store.link(loser, "contradicts", winner))
    slot = ok(await store.settle(winner, loser)).archived_path
    ok(await store.correct(winner, fact("Third", NEWER)))
    ok(await store.restore(slot))
    assert await disputed(store) == pairs((OLD, NEWER))


@pytest.mark.parametrize("at_once", [True, False])
async def test_a_correction_that_comes_back_no_longer_supersedes_what_came_back_before_it(store, at_once):
    done = ok(await store.correct(await write(store, "Rule", OLD), fact("Second", NEW)))
    slots = done.archived_path, ok(await store.archive(done.path)).to
    for batch in [slots] if at_once else [slots[:1], slots[1:]]:
        with Do() as fx:
            async with store.transaction(fx) as tx:
                for slot in batch:
                    tx.restore(slot)
    assert [edge.rel for links in (await all_edges(store)).values() for edge in links] == ["contradicts"]


@pytest.mark.parametrize("how", ["undo", "restore"])
async def test_a_claim_that_comes_back_contradicts_one_written_meanwhile(store, how):
    undone = ok(await store.undo(ok(await store.write(fact("One", HTTP))).commit_sha))
    await write(store, "Other", TLS)
    ok(await (store.undo(undone.commit_sha) if how == "undo" else store.restore(undone.paths[0])))
    assert await disputed(store) == pairs((HTTP, TLS))


async def test_undoing_an_archive_meets_the_version_that_was_restored_meanwhile(store):
    done = ok(await store.correct(await write(store, "Rule", OLD), fact("Second", NEW)))
    archived = ok(await store.archive(done.path))
    back = ok(await store.restore(done.archived_path)).to
    ok(await store.undo(archived.commit_sha))
    assert await edges(store, done.path) == [("contradicts", back)]


async def test_an_edge_finds_its_record_after_a_restore_was_undone(store):
    target, holder = await write(store, "Target"), await write(store, "Holder")
    ok(await store.link(holder, "supports", target))
    slot = ok(await store.archive(holder)).to
    moved = ok(await store.move(target, "areas/x/")).to
    await write(store, "Target", "A stranger has its path.")
    ok(await store.restore(slot)), ok(await store.undo(tip(store))), ok(await store.restore(slot))
    assert await edges(store, holder) == [("supports", moved)]


async def test_an_edge_to_a_deleted_record_does_not_pass_to_the_one_at_its_path(store):
    target, holder = await write(store, "Target"), await write(store, "Holder")
    ok(await store.link(holder, "supports", target))
    slot = ok(await store.archive(holder)).to
    (store.root / target).unlink(), commit_by_hand(store, {})
    await write(store, "Target", "A stranger has its path.")
    assert await edges(store, ok(await store.restore(slot)).to) == []


async def test_a_record_does_not_come_back_over_one_that_linked_to_it(store):
    target, holder = await write(store, "Target"), await write(store, "Holder")
    ok(await store.link(holder, "supports", target))
    moved = ok(await store.move(target, "areas/x/"))
    ok(await store.move(holder, target))
    assert failed(await store.undo(moved.commit_sha)).paths == (target,)
    assert ok(await store.head()).size == 2


async def test_a_corrected_record_comes_back_with_its_own_end(store):
    path = await write(store, "Rule", OLD, valid_until="2999-01-01")
    ok(await store.restore(ok(await store.correct(path, fact("Second", NEW))).archived_path))
    assert ok(await store.read(path)).valid_until == "2999-01-01"
