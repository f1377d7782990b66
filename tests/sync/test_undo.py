"""An undo survives a sync, whatever the other side did to the records that it takes back."""

import pytest

from tests.access.machines import tip
from tests.store.facts import fact, write
from tests.support import ok
from tests.sync.pairs import LIMIT, NOTE, live

CHANGES = {
    "write": lambda store: store.write(fact("Kiln")),
    "correct": lambda store: store.correct(LIMIT, fact("Limit", "The retry limit is 5.")),
    "archive": lambda store: store.archive(LIMIT),
    "move": lambda store: store.move(LIMIT, "areas/moved.html"),
    "update": lambda store: store.update(LIMIT, importance=9, tags=["new"]),
    "link": lambda store: store.link(LIMIT, "supports", NOTE),
}


def state(records):
    return {
        claim: (it.path, it.importance, it.tags, it.links, it.superseded_by) for claim, it in records.items()
    }


@pytest.mark.parametrize("change", CHANGES)
async def test_an_undo_holds_against_a_clone_that_had_the_change_and_edited_its_records(pair, change):
    a, b, _ = pair
    before = state(await live(a))
    ok(await CHANGES[change](a))
    commit = tip(a)
    ok(await a.sync()), ok(await b.sync()), ok(await a.undo(commit))
    for record in (await live(b)).values():
        ok(await b.update(record.path, confidence=0.25))
    await pair.meet()
    assert state(await live(b)) == before
    assert (await live(b))["Note holds."].confidence == 0.25


async def test_a_change_that_a_merge_brought_in_can_be_undone_on_the_other_clone(pair):
    a, b, _ = pair
    ok(await a.correct(LIMIT, fact("Limit", "The retry limit is 5.")))
    commit = tip(a)
    await write(b, "Kiln")
    await pair.meet()
    ok(await b.undo(commit)), ok(await b.sync()), await write(a, "Glaze"), ok(await a.sync())
    assert set(await live(a)) == {"The retry limit is 3.", "Note holds.", "Kiln holds.", "Glaze holds."}
