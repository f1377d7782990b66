"""What was decided on one clone stays decided after a sync, or becomes a conflict if the other decided otherwise."""

from datetime import UTC, datetime, timedelta

import pytest

from memhtml import Store
from memhtml.effect import run
from memhtml.testing import Clock
from tests.store.facts import edges, fact, write
from tests.store.review.test_returns import disputed, pairs, strip_ids
from tests.support import git, ok
from tests.sync import soak
from tests.sync.pairs import LIMIT, NOTE, Pair, live

THREE, FIVE, SEVEN = (f"The retry limit is {limit}." for limit in (3, 5, 7))
OTHERS = {THREE, "Note holds."}


@pytest.fixture(scope="module")
def three_clones(tmp_path_factory, isolated):
    run(soak.make_template(folder := tmp_path_factory.mktemp("three")))
    return folder


@pytest.mark.parametrize("seed", [0, 5, 10, 13, 163, 180])
async def test_random_decisions_on_three_clones_keep_their_meaning(three_clones, tmp_path, seed):
    await soak.play(three_clones, tmp_path / "copy", seed)


async def share(pair):
    ok(await pair.a.sync()), ok(await pair.b.sync())


async def correct(store, path, *claims):
    for claim in claims:
        path = ok(await store.correct(path, fact("Next", claim))).path
    return path


@pytest.mark.parametrize("how", ["settle", "last-wins", "archive the other"])
async def test_opposite_choices_become_a_conflict_again(pair, how):
    rival = await write(pair.a, "Rival", FIVE)
    ok(await pair.a.link(NOTE, "supports", rival))
    await share(pair)
    if how == "last-wins":
        for store, claim in ((pair.a, THREE), (pair.b, FIVE)):
            ok(await store.apply([fact("Limit", claim)], consolidate="last-wins"))
    else:
        ok(await pair.a.settle(LIMIT, rival))
        ok(await (pair.b.settle(rival, LIMIT) if how == "settle" else pair.b.archive(LIMIT)))
    assert {("reopened", LIMIT, None), ("reopened", rival, None)} <= set(await pair.meet())
    assert await disputed(pair.b) == pairs((THREE, FIVE))
    assert await edges(pair.b, NOTE) == [("supports", rival)]
    for record in (await live(pair.b)).values():
        assert (record.archived_at, record.superseded_by, record.valid_until) == (None, None, None)
        assert all(edge.rel != "supersedes" for edge in record.links)


async def test_a_choice_stands_against_the_correction_of_the_other_sides_choice(pair):
    rival = await write(pair.a, "Rival", FIVE)
    await share(pair)
    ok(await pair.a.settle(LIMIT, rival)), ok(await pair.b.settle(rival, LIMIT))
    await correct(pair.b, rival, "Give up at once.")
    await pair.meet()
    assert await disputed(pair.b) == pairs((THREE, "Give up at once."))


async def test_a_record_that_lost_to_one_of_two_crossed_choices_stays_superseded(pair):
    five, seven = await write(pair.a, "Five", FIVE), await write(pair.a, "Seven", SEVEN)
    await share(pair)
    ok(await pair.a.settle(five, seven)), ok(await pair.a.settle(LIMIT, five))
    ok(await pair.b.settle(five, LIMIT))
    await pair.meet()
    assert set(await live(pair.b)) == OTHERS | {FIVE}
    assert await disputed(pair.b) == pairs((THREE, FIVE))


async def test_a_text_that_was_written_again_does_not_settle_the_conflict_of_its_restored_record(pair):
    done = ok(await pair.a.correct(LIMIT, fact("Second", "Fire slowly.")))
    await share(pair)
    ok(await pair.a.restore(done.archived_path))
    await write(pair.b, "Again", THREE), await correct(pair.b, done.path, "Ask Ana.")
    await pair.meet()
    assert await disputed(pair.b) == pairs((THREE, "Ask Ana."))


@pytest.mark.parametrize("then", ["correct", "link", "restore"])
async def test_a_record_that_a_merge_folded_into_a_restored_one_was_not_deleted(pair, tmp_path, then):
    a, b, remote = pair
    with Clock(datetime.now(UTC) + timedelta(days=1)):
        slot = ok(await a.archive(LIMIT)).to
        await share(pair)
        again = await write(a, "Again", THREE)
        ok(await a.sync())
        git(tmp_path, "clone", "-q", str(remote), "third")
        third = Store(tmp_path / "third")
        ok(await b.restore(slot)), ok(await b.sync())
        if then == "link":
            ok(await third.link(NOTE, "supports", again))
        else:
            await correct(third, again, "Ask Ana.")
        if then == "restore":
            ok(await third.restore(slot))
        await Pair(b, third, remote).meet()
    expected = {"correct": {"Ask Ana."}, "link": {THREE}, "restore": {THREE, "Ask Ana."}}[then]
    assert set(await live(third)) == expected | {"Note holds."}
    assert await edges(third, NOTE) == ([("supports", LIMIT)] if then == "link" else [])


async def test_choices_that_one_side_made_in_turn_are_not_crossed(pair):
    slot = ok(await pair.a.correct(LIMIT, fact("Next", FIVE))).archived_path
    seven = await correct(pair.a, "areas/next.html", SEVEN)
    ok(await pair.a.restore(slot)), ok(await pair.a.settle(LIMIT, seven)), ok(await pair.a.archive(LIMIT))
    await write(pair.b, "Kiln")
    await pair.meet()
    assert set(await live(pair.b)) == {"Note holds.", "Kiln holds."}


@pytest.mark.parametrize("longer", ["a", "b"])
async def test_a_correction_that_the_other_side_made_and_went_beyond_is_superseded(pair, longer):
    far, near = (pair.a, pair.b) if longer == "a" else (pair.b, pair.a)
    seven, five = await correct(far, LIMIT, FIVE, SEVEN), await correct(near, LIMIT, FIVE)
    ok(await near.link(NOTE, "supports", five)), ok(await near.update(five, tags=["late"]))
    five_id = ok(await near.read(five)).id
    await pair.meet()
    assert set(await live(pair.b)) == {SEVEN, "Note holds."}
    assert await edges(pair.b, NOTE) == [("supports", seven)]
    record = ok(await pair.b.resolve(f"id:{five_id}"))
    assert (record.path, "late" in record.tags, record.former_ids) == (seven, True, ())


@pytest.mark.parametrize("with_ids", [True, False])
async def test_different_corrections_of_two_copies_conflict_whatever_they_say(pair, with_ids):
    for store, title, claim in ((pair.a, "Kiln", "Fire slowly."), (pair.b, "Oven", "Ask Ana.")):
        await correct(store, await write(store, title, "Kilns fire."), claim)
        if not with_ids:
            strip_ids(store)
    await pair.meet()
    assert await disputed(pair.b) == pairs(("Fire slowly.", "Ask Ana."))
    assert ok(await pair.b.status()).archived_count == 1


async def test_a_text_that_was_written_again_knowingly_stays(pair):
    for store, claim in ((pair.a, "Fire slowly."), (pair.b, "Ask Ana.")):
        await correct(store, await write(store, "Kiln", "Kilns fire."), claim)
    await write(pair.b, "Kiln", "Kilns fire.")
    await pair.meet()
    assert "Kilns fire." in await live(pair.b)


async def test_an_archive_does_not_retire_what_the_other_side_wrote_by_itself(pair):
    ok(await pair.a.archive(await write(pair.a, "Kiln"))), await write(pair.b, "Kiln")
    await pair.meet()
    assert "Kiln holds." in await live(pair.b)


@pytest.mark.parametrize("rule", ["- Deploy the shop on Fridays only.\n", ""], ids=["edited", "deleted"])
async def test_a_rule_that_one_import_retired_does_not_return_with_the_other_clones_copy(
    pair, tmp_path, rule
):
    file, kept = tmp_path / "CLAUDE.md", "- Use tabs in Makefiles.\n"
    file.write_text(f"{kept}- Deploy the shop on Tuesdays only.\n")
    ok(await pair.a.import_files(file)), ok(await pair.b.import_files(file))
    file.write_text(kept + rule)
    ok(await pair.a.import_files(file))
    await pair.meet()
    expected = OTHERS | {line[2:] for line in (kept + rule).splitlines()}
    assert set(await live(pair.b)) == expected
    ok(await pair.b.import_files(file))
    assert set(await live(pair.b)) == expected


async def test_a_restored_version_conflicts_with_the_other_sides_correction(pair):
    slot = ok(await pair.a.correct(LIMIT, fact("Second", "Fire slowly."))).archived_path
    latest = await correct(pair.a, "areas/second.html", "Ask Ana.")
    await share(pair)
    ok(await pair.a.restore(slot)), await correct(pair.b, latest, "Never retry.")
    await pair.meet()
    assert await disputed(pair.b) == pairs((THREE, "Never retry."))


@pytest.mark.parametrize("older", ["correction of the limit", "correction of the note", "plain write"])
@pytest.mark.parametrize("then", ["sync", "correct"])
async def test_a_restored_record_stays_a_version_of_a_text_that_both_sides_came_to(pair, older, then):
    a, b, _ = pair
    with Clock(datetime.now(UTC) + timedelta(days=1 if older == "correction of the note" else 2)):
        slot = ok(await b.correct(NOTE, fact("Same", "Fire slowly."))).archived_path
    with Clock(datetime.now(UTC) + timedelta(days=1, hours=1)):
        await (
            write(a, "Next", "Fire slowly.") if older == "plain write" else correct(a, LIMIT, "Fire slowly.")
        )
    with Clock(datetime.now(UTC) + timedelta(days=3)):
        await pair.meet(), await share(pair)
        same = (await live(b))["Fire slowly."].path
        ok(await a.restore(slot))
        if then == "sync":
            await correct(b, same, "Ask Ana.")
        else:
            await correct(a, same, "Ask Ana.")
        await pair.meet(), await share(pair)
        assert await disputed(b) == pairs(("Note holds.", "Ask Ana."))
        (
            await correct(a, NOTE, "Never retry."),
            await correct(b, (await live(b))["Ask Ana."].path, "Keep lids."),
        )
        await pair.meet()
    assert await disputed(b) == pairs(("Never retry.", "Keep lids."))


async def test_an_undo_after_a_sync_reopens_what_the_other_side_superseded_too(pair):
    await correct(pair.a, LIMIT, "Ask Ana.")
    done = ok(await pair.b.correct(LIMIT, fact("Five", FIVE)))
    await pair.meet()
    ok(await pair.b.undo(done.commit_sha))
    assert await disputed(pair.b) == pairs((THREE, "Ask Ana."))
    assert all(edge.rel != "supersedes" for edge in (await live(pair.b))["Ask Ana."].links)


async def test_a_correction_takes_over_a_conflict_with_a_version_whose_predecessor_is_back(pair):
    store = pair.a
    first = ok(await store.correct(LIMIT, fact("Second", "Fire slowly.")))
    strip_ids(store)
    third = await correct(store, first.path, "Ask Ana.")
    slot = ok(await store.correct(third, fact("Fourth", "Never retry."))).archived_path
    ok(await store.restore(first.archived_path)), ok(await store.restore(slot))
    await correct(store, LIMIT, FIVE)
    assert await disputed(store) == pairs(
        (FIVE, "Ask Ana."), (FIVE, "Never retry."), ("Ask Ana.", "Never retry.")
    )


async def test_two_versions_that_were_both_kept_stay_settled_while_each_side_corrects_one(pair):
    done = ok(await pair.a.correct(LIMIT, fact("Second", "Fire slowly.")))
    ok(await pair.a.restore(done.archived_path)), ok(await pair.a.settle(LIMIT, done.path, keep_both=True))
    await share(pair)
    await correct(pair.a, LIMIT, "Ask Ana."), await correct(pair.b, done.path, "Never retry.")
    await pair.meet()
    assert await disputed(pair.b) == set()


async def test_a_restored_edge_passes_to_the_other_sides_correction(pair):
    ok(await pair.a.link(NOTE, "caused_by", LIMIT))
    slot = ok(await pair.a.archive(NOTE)).to
    await share(pair)
    ok(await pair.a.restore(slot))
    raised = await correct(pair.b, LIMIT, FIVE)
    await pair.meet()
    assert await edges(pair.b, NOTE) == [("caused_by", raised)]


@pytest.mark.parametrize("with_ids", [True, False])
async def test_a_merge_that_rewrites_an_archived_record_keeps_its_edges_from_strangers(pair, with_ids):
    a, b, _ = pair

    def land(result):
        if not with_ids:
            strip_ids(a)
        return ok(result)

    land(await a.link(NOTE, "supports", LIMIT)), await share(pair)
    slot = land(await a.archive(NOTE)).to
    moved = land(await a.move(LIMIT, "areas/x/")).to
    land(await a.write(fact("Stranger", path=LIMIT)))
    ok(await b.update(NOTE, tags=["late"]))
    await pair.meet()
    assert await edges(b, ok(await b.restore(slot)).to) == [("supports", moved)]
