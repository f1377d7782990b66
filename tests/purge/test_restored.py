"""A purge takes one record's life, and a push of it that comes later leaves what someone has restored."""

from datetime import UTC, datetime

import pytest

from memhtml import Store
from memhtml.testing import Clock, Fail, inject
from tests.access.machines import clone, tip
from tests.purge.leaks import TOKEN, assert_gone, reachable_in
from tests.purge.test_adoption import assert_converged, restored_on_b
from tests.store.facts import fact, write
from tests.support import failed, git, ok
from tests.sync.pairs import LIMIT, NOTE, live


async def test_a_later_push_leaves_it_in_every_clone_until_it_is_purged_by_name(pair):
    a, b, remote = pair
    path = await restored_on_b(pair)
    third = clone(remote, remote.parent / "c")
    ok(await a.purge(path)), ok(await b.sync())
    assert any(NOTE in warning for warning in ok(await a.purge(push=True)).warnings)
    ok(await b.adopt()), ok(await third.adopt()), ok(await a.purge(push=True))
    await assert_converged(pair)
    assert "Note holds." in await live(third)
    ok(await b.purge(NOTE, push=True)), ok(await a.adopt())
    assert_gone(a, b, remote=remote, traces=["Note holds."])


@pytest.mark.parametrize("then", ["moved", "corrected", "merged"])
async def test_it_stays_whatever_became_of_it_after_the_restore(pair, then):
    a, b, remote = pair
    path = await restored_on_b(pair)
    note = (await live(b))["Note holds."]
    ok(await a.purge(path))
    if then == "moved":
        ok(await b.move(NOTE, "areas/moved.html"))
    elif then == "corrected":
        ok(await b.correct(NOTE, fact("Newer")))
    else:
        third = clone(remote, remote.parent / "c")
        ok(await b.sync()), ok(await third.update(LIMIT, tags=["c"]))
        b = third
    ok(await b.sync()), ok(await a.purge(push=True))
    assert ok(await a.read(f"id:{note.id}")).claim == "Note holds."
    assert ok(await a.doctor()).healthy
    assert_gone(a, remote=remote)


async def test_the_purged_record_itself_stays_if_it_was_restored_before_a_failed_push_is_repeated(pair):
    a, b, _ = pair
    archived = ok(await a.archive(NOTE)).to
    ok(await a.sync()), ok(await b.sync())
    with inject(Fail(before="push")):
        failed(await a.purge(archived, push=True))
    ok(await b.restore(archived)), ok(await b.sync())
    ok(await a.purge(archived, push=True)), ok(await b.adopt())
    await assert_converged(pair)


async def test_a_push_at_once_takes_the_record_that_was_named_and_says_that_it_was_restored(pair):
    a, b, remote = pair
    archived = ok(await a.archive(NOTE)).to
    ok(await a.sync()), ok(await b.sync()), ok(await b.restore(archived)), ok(await b.sync())
    assert any(NOTE in warning for warning in ok(await a.purge(archived, push=True)).warnings)
    assert_gone(a, remote=remote, traces=["Note holds."])


async def test_it_stays_when_a_plain_pull_has_brought_the_old_history_back(pair):
    a, b, remote = pair
    path = await restored_on_b(pair)
    ok(await b.sync()), ok(await a.purge(path)), ok(await a.purge(push=True))
    git(b.root, "fetch", "-q")
    git(b.root, "merge", "-q", "-s", "ours", "--no-edit", "origin/main")
    git(b.root, "push", "-q", "origin", "main")
    assert TOKEN in reachable_in(remote)
    ok(await b.purge(push=True))
    assert "Note holds." in await live(b) and tip(b) == git(remote, "rev-parse", "main")
    assert not reachable_in(remote)


async def test_an_earlier_version_that_another_branch_has_restored_stays(pair):
    store = pair.a
    done = ok(await store.correct(NOTE, fact("Zebra deploy key", f"The key is {TOKEN}.")))
    git(store.root, "branch", "side")
    side = Store(store.root, ref="side")
    ok(await side.undo(done.commit_sha))
    ok(await store.purge(done.path))
    assert "Note holds." in await live(side)
    assert_gone(store)


async def test_another_workspace_keeps_a_record_of_the_same_text_and_second(pair):
    a, b, _ = pair
    with Clock(datetime(2026, 1, 1, tzinfo=UTC)):
        old = await write(a, "Diet", "I am vegetarian.", workspace="alice")
        new = ok(await a.correct(old, fact("Diet now", "I am vegan."))).path
        here = await write(a, "Diet", "I am vegetarian.", workspace="bob")
        there = await write(b, "Diet", "I am vegan.", workspace="carol")
    ok(await a.sync()), ok(await b.sync())
    assert all("alice" in path for path in ok(await a.purge(new)).paths)
    ok(await a.purge(push=True)), ok(await b.adopt())
    for store in a, b:
        assert {path for path in ok(await store.head()).paths() if "diet" in path} == {here, there}
