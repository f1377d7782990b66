"""The processes of the soak. Each notes in a ledger what it has been told is stored."""

import asyncio
import fcntl
import itertools
import math
import os
import random
import subprocess
import threading
import time
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from pathlib import Path

from memhtml import Store
from memhtml.effect import Do, run
from memhtml.record import Draft, Edge, render_record
from memhtml.session import (
    Put,
    append_ops,
    checkout_lock,
    land_session,
    resume_session,
    session_state_file,
    start_session,
)
from memhtml.testing import Call, Injector
from tests.support import git, ok

BATCH = 4
EDITED = "Edited later"


class Actor:
    def __init__(self, root, ledger, slot, life, busy):
        self.root, self.id, self.life, self.rng = root, f"slot-{slot}", life, random.Random(life)
        self.ledger = os.open(ledger, os.O_WRONLY | os.O_APPEND)
        # An injector lets other git commands in between its steps, on purpose, so it is left out where they run.
        mark_busy = Call(lambda: setattr(busy, "value", slot), before="built", times=math.inf)
        self.plumbing = Injector(root, mark_busy) if busy is not None else None
        self.store = Store(root, plumbing=self.plumbing)
        self.mine = []

    def note(self, *words):
        os.write(self.ledger, f"{time.time()} {' '.join(words)}\n".encode())

    def drafts(self, job, count):
        links = [Edge("supports", f"/{path}") for path, _ in self.mine[-1:]]
        return [
            Draft(title="One title", body=f"Fact {job}#{part}/{count}", links=links) for part in range(count)
        ]

    async def write(self, job):
        self.mine.append((ok(await self.store.write(*self.drafts(job, 1))).path, job))
        self.note("written", job)


class Writer(Actor):
    """Makes every kind of change, alone, in concurrent tasks, and in a forked worker."""

    async def work(self):
        if session_state_file(self.root, self.id).exists():
            await self.land()
        for number in itertools.count():
            edits = (self.correct, self.edit, self.move, self.archive) if self.mine else ()
            kinds = (self.write, self.apply, self.session, self.burst, self.worker, *edits)
            await self.rng.choice(kinds)(f"{self.life}.{number}")

    async def apply(self, job):
        ok(await self.store.apply(self.drafts(job, BATCH)))
        self.note("written", job)

    async def burst(self, job):
        await asyncio.gather(*(self.write(f"{job}.{task}") for task in range(3)))

    async def worker(self, job):
        """Forks while a write of its own is under way. The child writes through the `Store` that it inherits."""
        own = asyncio.ensure_future(self.write(job))
        await asyncio.sleep(self.rng.uniform(0, 0.02))
        if not (child := os.fork()):
            done = []
            thread = threading.Thread(target=lambda: done.append(run(self.write(f"{job}.child"))))
            thread.start()
            thread.join()
            os._exit(0 if done else 1)
        await own
        _, status = await asyncio.to_thread(os.waitpid, child, 0)
        assert status == 0, "the forked worker failed"

    async def correct(self, job):
        path, old = self.mine.pop(0)
        self.mine.append((ok(await self.store.correct(path, *self.drafts(job, 1))).path, job))
        self.note("written", job)
        self.note("archived", old)

    async def edit(self, job):
        path, edited = self.mine[0]
        ok(await self.store.edit(path, append=f"{EDITED} in {job}."))
        self.note("edited", edited)

    async def move(self, job):
        path, moved = self.mine.pop(0)
        ok(await self.store.move(path, f"projects/moved/{job}.html"))
        self.note("moved", moved)

    async def archive(self, job):
        path, old = self.mine.pop(0)
        ok(await self.store.archive(path))
        self.note("archived", old)

    async def session(self, job):
        if not session_state_file(self.root, self.id).exists():
            ok(await start_session(self.root, self.id, ok(await self.store.tip())))
        records = [ok(render_record(Draft(title="Put", body=it.body))) for it in self.drafts(job, BATCH)]
        puts = [Put(f"areas/{job}/{part}.html", record.html) for part, record in enumerate(records)]
        ok(await append_ops(ok(await resume_session(self.root, self.id)), puts))
        self.note("logged", job)
        await self.land()
        self.note("written", job)

    async def land(self):
        outcome = ok(await land_session(self.root, self.id, "soak", plumbing=self.plumbing)).outcome
        assert outcome.kind == "committed" or outcome.violations == (), outcome


class Syncer(Actor):
    """Keeps the store in step with its remote."""

    async def work(self):
        while True:
            ok(await self.store.sync())
            await asyncio.sleep(1)


class OtherMachine(Actor):
    """Writes in a clone, edits what it wrote by hand, and syncs. Its own git commands are never killed."""

    def __init__(self, root, *rest):
        super().__init__(root.with_name("clone"), *rest)

    async def work(self):
        for number in itertools.count():
            job = f"{self.life}.{number}"
            draft = Draft(title=f"Far {job}", body=f"Fact {job}#0/1", path=f"areas/far/{job}.html")
            file = self.root / ok(await self.store.write(draft)).path
            self.note("written", job)
            ok(await self.store.sync())
            with outside_kills(self.root.parent):
                file.write_text(file.read_text().replace("</article>", f"<p>{EDITED}.</p></article>"))
                git(self.root, "commit", "--quiet", "-m", "An edit by hand", "--", file)
            self.note("edited", job)
            ok(await self.store.sync())
            await asyncio.sleep(1)


class Person(Actor):
    """Commits everything, as an editor's plugin does, and now and then stashes. git may refuse; that is no matter."""

    async def work(self):
        while True:
            with outside_kills(self.root.parent):
                (self.root / "notes.txt").write_text(str(self.rng.random()))
                stash = [["stash", "--quiet"]]
                for command in self.rng.choice((stash, *[[["add", "-A"], ["commit", "-qm", "auto"]]] * 2)):
                    subprocess.run(["git", "-C", self.root, *command], capture_output=True)
            await asyncio.sleep(self.rng.uniform(0, 0.6))


class Pusher(Actor):
    """Commits records by hand in a clone of a bare store, and pushes them, at times with force. git may refuse."""

    async def work(self):
        with Do() as fx:
            for number in itertools.count():
                await self.push(fx, f"{self.life}.{number}")
                await asyncio.sleep(self.rng.uniform(0, 0.6))
        raise AssertionError(fx.failure)

    async def push(self, fx, job):
        with ExitStack() as unkilled:
            # Against so many writers a push would always come too late, so they are held up until it is under way.
            async with checkout_lock(fx, self.root, wait=timedelta(minutes=5)):
                unkilled.enter_context(outside_kills(self.root.parent))
                pushing = self.start_a_push(job)
                await asyncio.sleep(self.rng.uniform(0, 0.2))
            if pushing.wait() == 0:
                self.note("written", job)

    def start_a_push(self, job):
        clone, path = self.root.with_name("pusher"), f"areas/inbox/pushed-{job}.html"
        git(clone, "fetch", "--quiet")
        git(clone, "reset", "--quiet", "--hard", "origin/main")
        (clone / path).write_text(ok(render_record(*self.drafts(job, 1))).html)
        git(clone, "add", "--", path)
        git(clone, "commit", "--quiet", "-m", "auto")
        force = self.rng.choice(([], ["--force"]))
        return subprocess.Popen(["git", "-C", clone, "push", "--quiet", *force], stderr=subprocess.DEVNULL)


@contextmanager
def outside_kills(folder, mode=fcntl.LOCK_SH):
    """A person's git that is killed leaves lock files that are not ours to remove, so the killer waits for it."""
    with Path(folder, "people.lock").open("w") as file:
        fcntl.flock(file, mode)
        yield
