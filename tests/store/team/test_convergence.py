"""Three members do anything in any order. ``MEMHTML_TEST_TEAM_SEEDS=200`` runs that many seeds."""

import os
import random

import pytest

from memhtml.sync import RemoteUnreachable
from tests.support import assert_clean, failed, git, ok
from tests.team_support import Person, everything_in, fact

SEEDS = int(os.environ.get("MEMHTML_TEST_TEAM_SEEDS", "4"))
STEPS = 24


class Member:
    """Each text has a word of its own, by which it is found again. ``words`` has those acknowledged, by their fate."""

    def __init__(self, person, line, rng, words):
        self.personal, self.team, self.line = person.store, person.team.store, line
        self.origin, self.rng, self.words = line.resolve(), rng, words
        self.unshared, self.own = {}, set()

    def draft(self, word, **fields):
        # Few titles, so that members often choose the same path.
        return fact(f"Remember {word} here.", title=self.rng.choice(("Alpha", "Beta")), **fields)

    async def some_record(self):
        head = ok(await self.team.head())
        # Not by path, since which of two records gets a suffix depends on the clock.
        active = sorted((head.get(path) for path in head.paths() if path.startswith("projects/")), key=_text)
        return self.rng.choice(active) if active else None

    async def write(self, word):
        ok(await self.team.write(self.draft(word)))
        self.words["team"].add(word)

    async def propose(self, word):
        self.unshared[ok(await self.personal.write(self.draft(word))).path] = word
        self.own.add(word)

    async def keep_private(self, word):
        ok(await self.personal.write(self.draft(word, private=True)))
        self.own.add(word)

    async def correct(self, word):
        if record := await self.some_record():
            ok(await self.team.correct(record.path, self.draft(word)))
            self.words["team"].add(word)
            self.words["replaced"] |= set(record.text.split())

    async def edit(self, word):
        if record := await self.some_record():
            ok(await self.team.edit(record.path, append=f"Also {word} too."))
            self.words["added"].add(word)

    async def share(self, word):
        await self.propose(word)
        paths = None if self.rng.random() < 0.5 else [self.rng.choice(list(self.unshared))]
        ok(await self.personal.share(paths))
        moved = {self.unshared.pop(path) for path in paths or list(self.unshared)}
        self.words["team"] |= moved
        self.own -= moved

    async def switch_network(self, word=None):
        self.line.unlink() if self.line.is_symlink() else self.line.symlink_to(self.origin)

    async def sync(self, word=None):
        synced = await self.team.sync()
        assert ok(synced) if self.line.is_symlink() else isinstance(failed(synced), RemoteUnreachable)


def _text(record):
    return record.text


async def words_in(store):
    """The words of the active records, and of all."""
    head = ok(await store.head())
    records = [head.get(path) for path in head.paths()]
    active = {word for record in records if not record.archived for word in record.text.split()}
    return active, {word for record in records for word in record.text.split()}


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(seed, marks=pytest.mark.long) for seed in range(1, SEEDS))]
)
async def test_all_converge_and_nothing_acknowledged_is_lost(tmp_path, origin, ana, seed):
    rng, words, members = random.Random(seed), {"team": set(), "added": set(), "replaced": set()}, []
    for person in (ana, Person(tmp_path, "ben", origin), Person(tmp_path, "cy", origin)):
        line = person.home / "line.git"
        line.symlink_to(origin)
        person.team = ok(await person.store.join_team(ok(await person.store.team()), via=str(line))).team
        members.append(Member(person, line, rng, words))
    await members[0].write("first")
    for member in members:
        await member.sync()

    deeds = ("write", "propose", "keep_private", "share", "switch_network", *("correct", "edit", "sync") * 2)
    for step in range(STEPS):
        await getattr(rng.choice(members), rng.choice(deeds))(f"word{step:02}x")
    for member in (*members, *members[:2]):
        if not member.line.is_symlink():
            await member.switch_network()
        await member.sync()

    assert {ok(await member.team.tip()) for member in members} == {git(origin, "rev-parse", "memhtml")}
    active, ever = await words_in(members[0].team)
    assert words["team"] | words["added"] <= ever
    assert words["team"] - words["replaced"] <= active
    assert ok(await members[0].team.doctor()).healthy
    published = everything_in(origin)
    for member in members:
        assert (await words_in(member.personal))[0] - {"Remember", "here."} == member.own
        assert not [word for word in member.own if word in published]
        assert_clean(member.team.root)
