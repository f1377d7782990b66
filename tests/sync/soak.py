"""Random decisions on three clones, checked against `tests.sync.model` after every step.

``python -m tests.sync.soak FIRST END`` runs the seeds from FIRST up to END, prints each that fails with its steps, and
goes on. A seed makes the same choices each time, but for what depends on the order of random ids.

Talking to a remote costs more than all else, so only every tenth seed calls `Store.sync`, and checks that the clones
converge. The others make the same merges without the transport, by reading each other's objects.
"""

import argparse
import multiprocessing
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
import traceback
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

from returns.result import Failure

from memhtml import Store
from memhtml._core.landing.commits import at_tip
from memhtml.effect import Do, run, split, unwrap
from memhtml.record import Draft, render_record
from memhtml.sync._merge.join import Joiner
from memhtml.testing import Clock
from tests.sync.model import Event, Verdict, check_edits

# Few titles and texts, so that paths collide and clones repeat each other. Only the ports contradict by their wording.
TITLES = ("Kiln", "Glaze")
PORTS = [f"The port of billing is {port}." for port in (80, 443, 8080)]
SAYINGS = ["Fire slowly.", "Clay needs rest.", "Ask Ana first.", "Blue sells best.", "Keep lids apart."]
RULES = ("Deploy the shop on {} only.", "Water the office plants on {} at noon.")
DAYS = ("Mondays", "Tuesdays", "Wednesdays", "Thursdays", "Fridays", "Saturdays", "Sundays")
START = datetime(2030, 6, 1, tzinfo=UTC)
STEPS, SYNCS = 9, 2
RUNBOOK = Draft(title="Runbook", body="Open the shop.\n\n- step0.\n- step1.\n- step2.", workspace="runbooks")

ACTIONS = ("write", "write_without_id", "correct", "archive", "restore", "move", "link", "unlink", "update")
ACTIONS += ("settle", "keep_both", "last_wins", "undo", "import_rules", "transaction")
# Each seed uses only a few actions, so that two clones often do things that meet.
THEMES = (
    ("settle", "last_wins", "correct"),
    ("correct", "undo", "restore"),
    ("import_rules", "correct"),
    ("archive", "restore", "move", "link"),
    ("write", "correct"),
)
REFUSALS = ("DuplicateContent", "WriteConflict", "UndoBlocked", "NotUndoable")


def git(folder, *args):
    subprocess.run(["git", "-C", folder, *args], check=True, capture_output=True)


def draft(title, text):
    return Draft(title=title, body=text, workspace="shop")


async def make_template(folder):
    """Three clones in step. They have a conflict, a correction and two edges, all without ids, as 1.1 wrote them."""
    git(folder, "init", "-q", "--bare", "--initial-branch=main", "--template=", "remote.git")
    store = Store(folder / "a")

    def without_ids():
        for file in store.root.rglob("*.html"):
            file.write_text(re.sub(r' data-memhtml-(id|replaces)="[^"]*"', "", file.read_text()))
        git(store.root, "commit", "-qa", "--amend", "--no-edit")

    with Clock(START - timedelta(days=1)):
        unwrap(await store.init())
        texts = (*PORTS[:2], SAYINGS[0])
        written = unwrap(await store.apply([draft(TITLES[0], text) for text in texts])).results
        for holder, target in ((written[2], written[0]), (written[1], written[2])):
            unwrap(await store.link(holder.path, "supports", target.path))
        git(store.root, "reset", "--soft", "HEAD~2")
        without_ids()
        unwrap(await store.correct(written[2].path, draft(TITLES[1], SAYINGS[1])))
        without_ids()
        unwrap(await store.write(RUNBOOK))
    git(store.root, "remote", "add", "origin", "../remote.git")
    unwrap(await store.sync())
    for name in "bc":
        git(folder, "clone", "-q", "--template=", "remote.git", name)
        git(folder / name, "remote", "set-url", "origin", "../remote.git")
        git(folder / name, "config", "user.name", name)
        unwrap(await Store(folder / name).sync())
    for name in ("a", "b", "c", "remote.git"):
        git(folder / name, "config", "maintenance.auto", "false")
        git(folder / name, "config", "receive.autoGc", "false")
    shutil.rmtree(folder / "a/.git/hooks", ignore_errors=True)


FIRST_EVENTS = [
    *(("wrote", text) for text in (*PORTS[:2], *SAYINGS[:2])),
    ("linked", SAYINGS[0], PORTS[0]),
    ("linked", PORTS[1], SAYINGS[0]),
    ("corrected", *SAYINGS[:2]),
    *(("edited", f"step{number}.") for number in range(3)),
]


class Run:
    """One seed: its dice, the rules in the file that all three import, and all that has happened."""

    def __init__(self, folder, seed):
        self.dice, self.file, self.days = random.Random(seed), folder / "shop/CLAUDE.md", [0, 0]
        self.editing_dice = random.Random(-seed)
        self.events, self.steps, self.has_remote, self.shared_tip = [], [], seed % 10 == 0, None
        for name in () if self.has_remote else "abc":
            others = "".join(f"{folder}/{other}/.git/objects\n" for other in "abc" if other != name)
            (folder / name / ".git/objects/info/alternates").write_text(others)
        for event in FIRST_EVENTS:
            self.events.append(Event(len(self.events), frozenset(range(len(self.events))), *event))
        self.pushed = set(range(len(self.events)))
        self.clones = [Clone(self, Store(folder / name)) for name in "abc"]

    async def play(self):
        dice = self.dice
        actions = [*dice.choice(THEMES), *dice.choice(THEMES), *dice.sample(ACTIONS, 2)]
        plan = [*dice.choices(actions, k=STEPS), *["sync"] * SYNCS]
        dice.shuffle(plan)
        tick = timedelta(seconds=dice.choice([0, 1, 1]))
        with Clock(START) as clock:
            for action in plan:
                clock.advance(tick)
                await dice.choices(self.clones, (3, 3, 1))[0].act(action)
                if self.editing_dice.random() < 0.5:
                    await self.editing_dice.choice(self.clones).edit(self.editing_dice)
            order = dice.sample(self.clones, 3)
            for clone in order:
                if not clone.known <= self.pushed:
                    await clone.act("sync")
            if self.has_remote:
                for clone in order:
                    await clone.act("sync")
                assert order[0].records == order[1].records == order[2].records, "the clones did not converge"
                assert order[0].runbooks == order[1].runbooks == order[2].runbooks, (
                    "the edits did not converge"
                )


class Clone:
    """Each action picks its own arguments, and tells the model what it meant to do."""

    def __init__(self, world, store):
        self.world, self.store, self.dice = world, store, world.dice
        self.known, self.records, self.commits = set(world.pushed), None, []

    async def look(self):
        """The records of the shop. The runbook, and any copy that a clash of edits has made, are kept apart."""
        records = list(unwrap(await self.store.head()).records())
        self.runbooks = [record for record in records if record.title == RUNBOOK.title]
        self.records = {record.path: record for record in records if record.title != RUNBOOK.title}
        return self.records

    async def edit(self, dice):
        """Replace a step of a runbook by one that nobody else writes, or append one."""
        await self.look()
        record, new = dice.choice(self.runbooks), f"step{len(self.world.events)}."
        old = dice.choice([None, *re.findall(r"step\d+\.", record.text)])
        self.world.steps.append(f"{self.store.root.name} edits {record.path}: {old} becomes {new}")
        edited = (
            self.store.edit(record.path, old, new) if old else self.store.edit(record.path, append=f"- {new}")
        )
        unwrap(await edited)
        self.note("edited", new, old)

    def note(self, *event):
        self.world.events.append(Event(len(self.world.events), frozenset(self.known), *event))
        self.known.add(len(self.world.events) - 1)

    def pick(self, archived=False):
        found = [record for record in self.records.values() if record.archived == archived]
        return (
            self.dice.choice(sorted(found, key=lambda record: (record.text, record.path))) if found else None
        )

    def new_draft(self, texts=(*PORTS, *SAYINGS[2:], *SAYINGS[2:4])):
        return draft(self.dice.choice(TITLES), self.dice.choice(texts))

    async def call(self, name, *args, **options):
        """The result of a method of the store, or ``None`` if that refused for a reason that chance can give."""
        said = ", ".join(repr((arg.title, arg.body) if isinstance(arg, Draft) else arg) for arg in args)
        self.world.steps.append(f"{self.store.root.name}.{name}({said})")
        result = split(await getattr(self.store, name)(*args, **options))
        if isinstance(result, Failure):
            assert type(result.failure()).__name__ in REFUSALS, str(result.failure())
            self.world.steps[-1] += " was refused"
            return None
        if commit := getattr(result.unwrap(), "commit_sha", None):
            self.commits.append(commit)
        return result.unwrap()

    async def act(self, action):
        before = self.records or await self.look()
        if not self.pick() and action not in ("sync", "undo", "restore", "import_rules"):
            action = "write"
        steps = len(self.world.steps)
        choice = await getattr(self, action)()
        is_idle = len(self.world.steps) == steps or self.world.steps[-1].endswith("refused")
        if is_idle:
            return
        after = await self.look()
        if action != "sync":
            self.note_changes(action, before, after, choice)
        conflicts = [{pair.newer.text, pair.older.text} for pair in unwrap(await self.store.conflicts())]
        events = [self.world.events[number] for number in sorted(self.known)]
        Verdict(events, after, conflicts).check()
        check_edits(events, [record.text for record in self.runbooks], conflicts)

    def note_changes(self, action, before, after, winner):
        """Tell the model of the texts that came and went. ``winner`` is the text for which the others went."""
        was, now = (
            {record.text: record for record in records.values() if not record.archived}
            for records in (before, after)
        )
        came, gone = sorted(now.keys() - was.keys()), sorted(was.keys() - now.keys())
        assert not gone or winner or action in ("archive", "undo", "import_rules"), f"{action} retired {gone}"
        for text in gone:
            heirs = [winner] if winner else [new for new in came if action == "undo" or new[:6] == text[:6]]
            kind = {"undo": "withdrawn", "settle": "outvoted", "last_wins": "outvoted"}.get(
                action, "corrected"
            )
            self.note(*((kind, text, heirs[0]) if heirs else ("retired", text)))
        for text in came:
            is_known = any(record.text == text for record in before.values())
            # The file's rules never go back to an earlier wording, so an import has no reason to bring one back.
            self.note("revived" if is_known and action != "import_rules" else "wrote", text)
        if action == "undo":
            self.note_undone_edges(before, after)

    def note_undone_edges(self, before, after):
        was, now = (
            {
                (holder.text, edge.rel, records[edge.href[1:]].text)
                for holder in records.values()
                for edge in holder.links
                if not holder.archived and edge.href[1:] in records
            }
            for records in (before, after)
        )
        texts = [
            {record.text for record in records.values() if not record.archived} for records in (before, after)
        ]
        for holder, rel, target in sorted(was - now) if texts[0] == texts[1] else ():
            self.note("unlinked" if rel == "supports" else "reconciled", holder, target)
        for holder, rel, target in sorted(was - now):
            if rel == "supersedes" and target in texts[1] - texts[0]:
                self.note("annulled", target, holder)
        for holder, rel, target in sorted(now - was):
            if rel == "supersedes" and target in texts[0] - texts[1]:
                self.note("outvoted", target, holder)

    async def sync(self):
        await (self.call("sync") if self.world.has_remote else self.merge())
        self.world.pushed |= self.known
        self.known = set(self.world.pushed)

    async def merge(self):
        world, root = self.world, self.store.root
        world.steps.append(f"{root.name}.sync()")

        async def pull(tip):
            joined = await Joiner(fx, root, tip.git, "merge").join(tip.sha, world.shared_tip or tip.sha)
            assert not joined.conflicts, joined.conflicts
            if joined.sha != tip.sha:
                await tip.move_to(joined.sha)
            return joined.sha

        with Do() as fx:
            world.shared_tip = await at_tip(fx, root, pull)
            return
        raise AssertionError(fx.failure)

    async def write(self):
        await self.call("write", self.new_draft())
        self.note_work()

    def note_work(self):
        """Note a change that may mean nothing to the model, so that it is synced in the end."""
        self.note("worked", "")

    async def write_without_id(self):
        new, path = self.new_draft(SAYINGS[2:]), f"projects/shop/{self.dice.choice(TITLES).lower()}-4.html"
        if path not in self.records and all(record.text != new.body for record in self.records.values()):
            self.world.steps.append(f"{self.store.root.name} commits {new.body!r} at {path}")
            (self.store.root / path).parent.mkdir(parents=True, exist_ok=True)
            (self.store.root / path).write_text(render_record(new, at=START).unwrap().html)
            git(self.store.root, "add", path), git(self.store.root, "commit", "-qm", "write")

    async def correct(self):
        new = self.new_draft()
        return await self.call("correct", self.pick().path, new) and new.body

    async def transaction(self):
        old, new = self.pick(), self.new_draft()
        if any(record.text == new.body and not record.archived for record in self.records.values()):
            return None
        self.world.steps.append(f"{self.store.root.name} corrects {old.path} to {new.body!r} and moves that")
        with Do() as fx:
            async with self.store.transaction(fx) as tx:
                tx.move(tx.correct(old.path, new), f"projects/shop/{len(self.world.steps)}.html")
        self.commits.append(tx.result.commit_sha)
        return new.body

    async def archive(self):
        await self.call("archive", self.pick().path)

    async def restore(self):
        if record := self.pick(archived=True):
            await self.call("restore", record.path)

    async def move(self):
        name = self.dice.choice(["kiln", "glaze", "kiln-2", "far", "away"])
        await self.call("move", self.pick().path, f"projects/shop/{name}.html")
        self.note_work()

    async def update(self):
        await self.call("update", self.pick().path, tags=[f"tag-{len(self.world.steps)}"])
        self.note_work()

    async def link(self):
        holder, target = self.pick(), self.pick()
        if holder != target and (await self.call("link", holder.path, "supports", target.path)).commit_sha:
            self.note("linked", holder.text, target.text)

    async def unlink(self):
        holder = self.pick()
        if edge := next((edge for edge in holder.links if edge.rel == "supports"), None):
            await self.call("unlink", holder.path, edge.rel, edge.href)
            self.note("unlinked", holder.text, self.records[edge.href[1:]].text)

    async def settle(self, keep_both=False):
        pairs = [(pair.newer, pair.older) for pair in unwrap(await self.store.conflicts(workspace="shop"))]
        if not pairs:
            return None
        kept, other = self.dice.sample(self.dice.choice(pairs), 2)
        await self.call("settle", kept.path, other.path, keep_both=keep_both)
        if keep_both:
            self.world.steps[-1] += " keeping both"
            self.note("reconciled", kept.text, other.text)
        return kept.text

    async def keep_both(self):
        await self.settle(keep_both=True)

    async def last_wins(self):
        new = self.new_draft(PORTS)
        await self.call("apply", [new], consolidate="last-wins")
        self.world.steps[-1] = f"{self.store.root.name}.last_wins({new.title!r}, {new.body!r})"
        return new.body

    async def undo(self):
        if self.commits:
            back = self.dice.choice([1, 1, 2])
            await self.call("undo", self.commits[-back:][0])
            self.world.steps[-1] += f", {back} back"
            self.note_work()

    async def import_rules(self):
        world = self.world
        if world.file.exists() and self.dice.random() < 0.6:
            world.days[self.dice.randrange(2)] += 1
        rules = [rule.format(DAYS[day]) for rule, day in zip(RULES, world.days, strict=True) if day < 3]
        world.file.parent.mkdir(exist_ok=True)
        world.file.write_text("".join(f"- {rule}\n" for rule in rules))
        await self.call("import_files", str(world.file), workspace="shop")
        world.steps[-1] += f" with the days {world.days}"
        self.note_work()


async def play(template, folder, seed):
    """Run one seed in a copy of the template. A failure carries the steps that led to it."""
    subprocess.run(["cp", "-a", template, folder], check=True)
    world = Run(folder, seed)
    try:
        await world.play()
    except Exception as error:
        error.add_note("\n".join(world.steps))
        raise


def failure_of(scratch, seed):
    try:
        run(play(scratch / "template", scratch / str(seed), seed))
    except Exception as error:
        told = (
            traceback.format_exception_only
            if isinstance(error, AssertionError)
            else traceback.format_exception
        )
        return f"seed {seed} failed: {''.join(told(error))}"
    finally:
        shutil.rmtree(scratch / str(seed), ignore_errors=True)
    return None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int, nargs="?", default=0)
    parser.add_argument("end", type=int, nargs="?", default=2000)
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="how many seeds run at once")
    options = parser.parse_args()
    seeds, failures = range(options.first, options.end), 0
    with tempfile.TemporaryDirectory(dir="/dev/shm" if os.path.isdir("/dev/shm") else None) as name:
        scratch = Path(name)
        (scratch / "gitconfig").write_text("[user]\nname = Test\nemail = test@example.com\n")
        os.environ.update(GIT_CONFIG_GLOBAL=f"{name}/gitconfig", GIT_CONFIG_NOSYSTEM="1", XDG_STATE_HOME=name)
        (scratch / "template").mkdir()
        run(make_template(scratch / "template"))
        with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("spawn")) as pool:
            for failure in filter(None, pool.map(partial(failure_of, scratch), seeds)):
                failures += 1
                print(failure, flush=True)
    print(f"{len(seeds) - failures} of {len(seeds)} seeds passed")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
