"""After random changes on two clones, history, resolve, log and purge all agree with a model of which record is which.

The model knows each file by a label in its ``prompt`` meta, which memhtml never looks at. Every record is written in
the same second and has one of two titles, and some have the same text, so none of those can tell records apart.
"""

import os
import random
import re
from collections import defaultdict
from datetime import UTC, datetime
from itertools import count

import pytest

from memhtml.failures import PathNotFound
from memhtml.record import Draft, render_record
from memhtml.testing import Clock
from tests.store.facts import commit_by_hand
from tests.support import failed, git, ok, seed_ids

WORKSPACES, TITLES, NAMES = ("ann", "bob"), ("Diet", "Plan"), ("diet", "diet-2", "plan", "other")
SEEDS = range(int(os.environ.get("MEMHTML_TEST_SEEDS", 8)))


class World:
    def __init__(self, pair, seed):
        self.stores, self.random, self.numbers = (pair.a, pair.b), random.Random(seed), count()
        self.same = {}  # the label of a duplicate, to that of the record which it duplicates
        self.corrects = {}
        self.did = {}  # for a commit, the kind of event and the label of its record
        self.tied = set()  # the labels of texts that two workspaces have, which so cannot change workspace
        # Since the clones last met: who changed each record, and who did so in a way that allows no other change.
        self.touched, self.claimed = defaultdict(set), {}

    def text(self):
        words = ("".join(self.random.choices("bcdfghjklmnpqrstvwxz", k=7)) for _ in range(4))
        return f"{' '.join(words).capitalize()}."

    def draft(self, **fields):
        fields = {"body": self.text(), "workspace": self.random.choice(WORKSPACES)} | fields
        return Draft(title=self.random.choice(TITLES), prompt_id=f"r{next(self.numbers)}", **fields)

    def free_path(self, store, workspace=None):
        folder = f"projects/{workspace or self.random.choice(WORKSPACES)}"
        paths = [f"{folder}/{name}.html" for name in NAMES]
        free = [path for path in paths if not (store.root / path).exists()]
        return self.random.choice(free) if free else f"{folder}/n{next(self.numbers)}.html"

    def label(self, label):
        return self.same.get(label, label)

    def note(self, store, kind, label):
        self.did[git(store.root, "rev-parse", "HEAD")] = kind, self.label(label)

    async def step(self):
        store = self.random.choice(self.stores)
        action = self.random.choices(
            (self.write, self.write_without_id, self.write_on_both, self.change, self.sync_one, self.meet),
            (2, 2, 0.7, 12, 1, 1.5),
        )[0]
        await action(store)

    async def write(self, store):
        draft = self.draft()
        ok(await store.write(draft))
        self.note(store, "written", draft.prompt_id)

    async def write_without_id(self, store):
        """As an earlier release did. The same text may go to the other workspace too, once the first is archived."""
        draft = self.draft(workspace="ann")
        commit_by_hand(store, {(path := self.free_path(store, "ann")): ok(render_record(draft)).html})
        self.note(store, "written", draft.prompt_id)
        if self.random.random() < 0.4:
            ok(await store.archive(path))
            other = self.draft(body=draft.body, workspace="bob")
            commit_by_hand(store, {self.free_path(store, "bob"): ok(render_record(other)).html})
            self.note(store, "written", other.prompt_id)
            self.tied |= {draft.prompt_id, other.prompt_id}

    async def write_on_both(self, _):
        first = self.draft()
        second = self.draft(body=first.body, workspace=first.workspace)
        self.same[second.prompt_id], self.claimed[first.prompt_id] = first.prompt_id, None
        for store, draft in zip(self.stores, (first, second), strict=True):
            ok(await store.write(draft))
            self.note(store, "written", draft.prompt_id)

    async def sync_one(self, store):
        ok(await store.sync())

    async def meet(self, store):
        for each in (store, *(other for other in self.stores if other is not store), store):
            ok(await each.sync())
        self.touched.clear()
        self.claimed.clear()

    async def change(self, store):
        records = [record for record in ok(await store.head()).records() if record.prompt_id]
        records.sort(key=lambda record: self.label(record.prompt_id))
        records = [
            record for record in records if self.claimed.get(self.label(record.prompt_id), store) is store
        ]
        if not records:
            return await self.write(store)
        record = self.random.choice(records)
        label = self.label(record.prompt_id)
        if record.archived:
            kinds = ["restored"] if label not in {*self.corrects.values(), *self.tied} else []
        else:
            kinds = ["updated", "moved", "archived", "renamed"]
            if self.touched[label] <= {store}:
                kinds += ["corrected", "edited", "rewritten", "rewritten"]
                kinds += [] if record.links else ["removed"]
        if kinds:
            kind = self.random.choice(kinds)
            self.touched[label].add(store)
            if kind in ("corrected", "edited", "rewritten", "removed"):
                self.claimed[label] = store
            await self.apply(store, record, label, kind)

    async def apply(self, store, record, label, kind):
        target = f"id:{record.id}" if record.id and self.random.random() < 0.5 else record.path
        to = self.free_path(store, record.path.split("/")[1] if label in self.tied else None)
        if kind == "updated":
            ok(await store.update(target, tags=[f"t{next(self.numbers)}"]))
        elif kind == "moved":
            ok(await store.move(target, to))
        elif kind == "archived":
            ok(await store.archive(target))
        elif kind == "restored":
            ok(await store.restore(target))
        elif kind == "corrected":
            draft = self.draft(workspace=None)
            ok(await store.correct(target, draft))
            self.corrects[draft.prompt_id], label = label, draft.prompt_id
        elif kind == "edited":
            commit_by_hand(store, {record.path: record.html.replace(record.claim, self.text())})
        else:
            # Without an id, a file that is renamed must keep most of its text to be known again.
            claim = self.text() if record.id else f"{record.claim[:-1]} too."
            html = record.html.replace(record.claim, claim) if kind == "rewritten" else record.html
            (store.root / record.path).unlink()
            commit_by_hand(store, {} if kind == "removed" else {to: html})
        self.note(store, "moved" if kind in ("renamed", "rewritten") else kind, label)

    def versions(self, label):
        """The record and those that it corrected."""
        return [label, *(self.versions(self.corrects[label]) if label in self.corrects else ())]

    def latest(self, label):
        heirs = [new for new, old in self.corrects.items() if old == label]
        return self.latest(heirs[0]) if heirs else label


class Truth:
    """What git has of each label, read without memhtml."""

    def __init__(self, world, store):
        self.paths, self.blobs, self.ids, self.commits = (defaultdict(set) for _ in range(4))
        self.at = {}
        options = ("-m", "--raw", "--no-renames", "--no-abbrev", "--format=@%H %P")
        for line in git(
            store.root, "log", "--full-history", *options, "--", "projects/*.html", "archive/*.html"
        ).splitlines():
            if line.startswith("@"):
                sha, *parents = line[1:].split()
            elif line:
                _, _, old, new, status, path = line.split()
                html = git(store.root, "cat-file", "blob", old if status == "D" else new)
                label = world.label(re.search('"memhtml-prompt" content="(.*?)"', html)[1])
                self.paths[label].add(path)
                self.blobs[label] |= set() if status == "D" else {new}
                self.ids[label].update(re.findall('data-memhtml-id="(.*?)"', html))
                self.commits[label] |= {sha} if len(parents) < 2 else set()
                if status != "D" or (sha, path) not in self.at:
                    self.at[sha, path] = label


async def check(world, store):
    truth = Truth(world, store)
    records = [record for record in ok(await store.head()).records() if record.prompt_id]
    now = {world.label(record.prompt_id): record for record in records}
    assert len(now) == len(records)
    assert not ok(await store.doctor()).shared_ids
    logged = {change.commit_sha: change for change in ok(await store.log(limit=1000)).changes}
    for sha, (kind, label) in world.did.items():
        told = [(event.kind, truth.at[sha, event.path]) for event in logged[sha].events]
        assert [event for event in told if event[1] == label or event[0] in ("written", "removed")] == [
            (kind, label)
        ]

    for label, paths in truth.paths.items():
        latest = world.latest(label)
        others = {path for other, held in truth.paths.items() if other != label for path in held}
        targets = [*(f"id:{known}" for known in sorted(truth.ids[label])), *sorted(paths - others)]
        targets += [now[label].path] if label in now else []
        for target in targets:
            resolved = await store.resolve(target)
            if latest in now:
                assert ok(resolved) == now[latest], target
            else:
                assert isinstance(failed(resolved), PathNotFound), target
        if not targets:
            continue

        events = ok(await store.history(world.random.choice(targets)))
        versions = world.versions(latest)
        last = [event for event in events if truth.at[event.commit_sha, event.path] == latest][-1]
        assert last.path == now[latest].path if latest in now else last.kind == "removed"
        assert {truth.at[event.commit_sha, event.path] for event in events} == set(versions)
        plain = {event.commit_sha for event in events if not event.subject.startswith("memhtml(sync)")}
        assert plain == {sha for version in versions for sha in truth.commits[version]}
        told = {(event.commit_sha, event.kind) for event in events}
        assert {(sha, kind) for sha, (kind, done_to) in world.did.items() if done_to in versions} <= told

        named = (
            now[label].path if label in now else next((t for t in targets if t.startswith("id:")), targets[0])
        )
        preview, versions = ok(await store.purge(named, dry_run=True)), world.versions(label)
        assert set(preview.paths) == {path for version in versions for path in truth.paths[version]}
        assert preview.versions == len({blob for version in versions for blob in truth.blobs[version]})


@pytest.mark.parametrize(
    "seed", [seed if seed < 1 else pytest.param(seed, marks=pytest.mark.long) for seed in SEEDS]
)
async def test_all_agree_on_which_record_is_which(pair, monkeypatch, seed):
    seed_ids(monkeypatch, seed)
    world = World(pair, seed)
    with Clock(datetime(2031, 3, 1, tzinfo=UTC)):
        for _ in range(36):
            await world.step()
        await world.meet(pair.a)
        await check(world, world.random.choice(world.stores))
