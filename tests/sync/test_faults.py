"""Faults at the fetch and the push."""

import pytest

from memhtml.sync import RemoteUnreachable
from memhtml.testing import Call, Fail, inject
from tests.store.facts import write
from tests.support import failed, git, ok
from tests.sync.pairs import live


@pytest.mark.parametrize("point", ["fetch", "push"])
@pytest.mark.parametrize("when", ["before", "after"])
async def test_a_sync_that_fails_at_the_remote_is_finished_by_the_next(pair, when, point):
    await write(pair.a, "New", "Something is new.")
    with inject(Fail(**{when: point})):
        assert failed(await pair.a.sync()) == RemoteUnreachable(
            remote="origin", reason=f"injected {when} {point}"
        )
        assert ("new.html" in git(pair.remote, "ls-tree", "-r", "main")) == (
            (when, point) == ("after", "push")
        )
        ok(await pair.a.sync())
    ok(await pair.b.sync())
    assert "Something is new." in await live(pair.b)


async def test_a_rival_that_pushes_first_is_merged(pair):
    await write(pair.a, "Ours", "We wrote this.")
    await write(pair.b, "Theirs", "They wrote that.")
    with inject(Call(pair.b.sync, before="push")):
        assert ok(await pair.a.sync()).pulled
    assert {"We wrote this.", "They wrote that."} <= set(await live(pair.a))
