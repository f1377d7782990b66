"""The part of the soak that shares records with a team. It has a personal store and a project of its own."""

import itertools
import os
from unittest import mock

from memhtml import Store
from memhtml._core.git.formats.packs import wait_for_repack
from tests.crashes.actors import Actor
from tests.support import assert_clean, ok
from tests.team_support import Person, claims, fact, make_origin


def _place(root):
    return root.with_name("team")


def _state(root):
    return {"XDG_STATE_HOME": str(_place(root) / "state")}


def _personal(root):
    return Store(_place(root) / "ana" / "memhtml", project=_place(root) / "ana" / "shop")


async def start_team(root):
    _place(root).mkdir()
    (_place(root) / "ledger").touch()
    people = ("GIT_AUTHOR", "GIT_COMMITTER")
    identity = {f"{role}_{part}": "soak" for role in people for part in ("NAME", "EMAIL")}
    with mock.patch.dict(os.environ, _state(root) | identity):
        await Person(_place(root), "ana", make_origin(_place(root))).start()


class Sharer(Actor):
    """Writes personal facts, and moves them to the team."""

    def __init__(self, root, ledger, *rest):
        os.environ.update(_state(root))
        super().__init__(root, _place(root) / "ledger", *rest)
        self.store = _personal(root)

    async def work(self):
        for number in itertools.count():
            job = f"{self.life}.{number}"
            path = ok(await self.store.write(fact(f"Note {job} holds."))).path
            self.note("written", job)
            ok(await self.store.share(self.rng.choice((path, None))))
            self.note("shared", job)


async def audit_team(root):
    """Raises ``AssertionError`` if a fact is in neither store, or is not the team's once, and gives the figures."""
    notes = [line.split(" ", 2) for line in (_place(root) / "ledger").read_text().splitlines()]
    assert not [said for _, kind, said in notes if kind == "failed"], notes[-5:]
    with mock.patch.dict(os.environ, _state(root)):
        personal = _personal(root)
        team = ok(await personal.team()).store
        mine, theirs = set(await claims(personal)), set(await claims(team))
        for _, kind, job in notes:
            assert f"Note {job} holds." in (theirs - mine if kind == "shared" else theirs | mine), (
                f"{job} is lost"
            )
        ok(await personal.share())
        assert (await claims(personal), await claims(team)) == ([], sorted(mine | theirs))
    for store in (personal, team):
        ok(await store.write(fact("The next write succeeds.")))
        wait_for_repack(store.root)
        assert_clean(store.root)
        assert (report := ok(await store.doctor())).healthy, report
    return {"Facts shared with a team, each found there once": f"{len(mine | theirs):,}"}
