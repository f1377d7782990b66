"""An edge that was written by hand with a ``#fragment`` follows its target like any other, and keeps the fragment."""

import pytest

from memhtml.record import Edge
from tests.store.facts import commit_by_hand, edges, fact, html_of, write
from tests.support import git, ok

HOLDER = "areas/inbox/holder.html"


def link_by_hand(store, href):
    commit_by_hand(store, {HOLDER: html_of("Holder", links=[Edge("relates_to", href)])})


@pytest.mark.parametrize("suffix", ["#part", "?v=1"])
@pytest.mark.parametrize("change", ["move", "archive", "correct", "rename"])
async def test_it_follows_a_change_and_its_undo(store, change, suffix):
    target = await write(store, "Target", workspace="old")
    link_by_hand(store, f"/{target}{suffix}")
    if change == "move":
        now = ok(await store.move(target, "areas/inbox/moved.html")).to
    elif change == "archive":
        now = ok(await store.archive(target)).to
    elif change == "correct":
        now = ok(await store.correct(target, fact("Other"))).path
    else:
        ok(await store.rename_workspace("old", "new"))
        now = target.replace("old", "new")
    assert await edges(store, HOLDER) == [("relates_to", now + suffix)]
    assert [near.path for near in ok(await store.surroundings(now)).incoming] == [HOLDER]
    assert [near.record.path for near in ok(await store.surroundings(HOLDER)).outgoing] == [now]
    assert not {"linked", "unlinked"} & {event.kind for event in ok(await store.log()).changes[0].events}
    ok(await store.undo("HEAD"))
    assert await edges(store, HOLDER) == [("relates_to", target + suffix)]


async def test_it_follows_the_undo_of_a_move_that_came_before_it(store):
    target = await write(store, "Target")
    moved = ok(await store.move(target, "areas/inbox/moved.html"))
    link_by_hand(store, f"/{moved.to}#part")
    ok(await store.undo(moved.commit_sha))
    assert await edges(store, HOLDER) == [("relates_to", f"{target}#part")]


async def test_it_catches_up_when_its_holder_is_restored_or_mended(store):
    target = await write(store, "Target")
    link_by_hand(store, f"/{target}#part")
    archived = ok(await store.archive(HOLDER)).to
    ok(await store.move(target, "areas/inbox/moved.html"))
    ok(await store.restore(archived))
    assert await edges(store, HOLDER) == [("relates_to", "areas/inbox/moved.html#part")]
    git(store.root, "mv", "areas/inbox/moved.html", target)
    commit_by_hand(store, {})
    ok(await store.doctor(fix=True))
    assert await edges(store, HOLDER) == [("relates_to", f"{target}#part")]
