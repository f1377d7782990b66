"""Kill writers at random moments, then check the store against what they were told: ``python -m tests.crashes.soak``.

Each writer is a forked process that notes in a ledger what it is about to do, and again when that is acknowledged.
Half of the kills aim at the writer that last took a step of a commit, and half also kill the victim's git children.
"""

import argparse
import collections
import itertools
import math
import multiprocessing
import os
import random
import re
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from contextlib import suppress
from pathlib import Path

from memhtml import Store
from memhtml._core.git.packs import wait_for_repack
from memhtml.effect import run
from memhtml.record import Draft, Edge, parse_record, render_record
from memhtml.session import Put, append_ops, land_session, resume_session, session_state_file, start_session
from memhtml.testing import Call, Injector
from tests.support import assert_clean, git, ok

BATCH = 4


class Writer:
    def __init__(self, root, ledger, slot, life, busy):
        self.root, self.id, self.life, self.rng = root, f"slot-{slot}", life, random.Random(life)
        self.ledger = os.open(ledger, os.O_WRONLY | os.O_APPEND)
        mark_busy = Call(lambda: setattr(busy, "value", slot), before="built", times=math.inf)
        self.plumbing = Injector(root, mark_busy)
        self.store = Store(root, plumbing=self.plumbing)
        self.mine = []

    def note(self, *words):
        os.write(self.ledger, f"{time.time()} {' '.join(words)}\n".encode())

    def drafts(self, job, count):
        links = [Edge("supports", f"/{path}") for path, _ in self.mine[-1:]]
        return [
            Draft(title="One title", body=f"Fact {job}#{part}/{count}", links=links) for part in range(count)
        ]

    async def work(self):
        if session_state_file(self.root, self.id).exists():
            await self.land()
        for number in itertools.count():
            edits = (self.correct, self.move, self.archive) if self.mine else ()
            await self.rng.choice((self.write, self.apply, self.session, *edits))(f"{self.life}.{number}")

    async def write(self, job):
        self.mine.append((ok(await self.store.write(*self.drafts(job, 1))).path, job))
        self.note("written", job)

    async def apply(self, job):
        ok(await self.store.apply(self.drafts(job, BATCH)))
        self.note("written", job)

    async def correct(self, job):
        path, old = self.mine.pop(0)
        self.mine.append((ok(await self.store.correct(path, *self.drafts(job, 1))).path, job))
        self.note("written", job)
        self.note("archived", old)

    async def move(self, job):
        path, moved = self.mine.pop(0)
        ok(await self.store.move(path, f"projects/{job}/moved.html"))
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


def _fork(*arguments):
    if pid := os.fork():
        return pid
    writer = Writer(*arguments)
    try:
        run(writer.work())
    except BaseException:
        writer.note("failed", repr(traceback.format_exc()))
    os._exit(1)


def children_of(pid):
    if not os.path.isdir("/proc/self"):
        return [*map(int, subprocess.run(["pgrep", "-P", str(pid)], capture_output=True).stdout.split())]
    children = []
    for other in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            if Path("/proc", other, "stat").read_bytes().rpartition(b")")[2].split()[1:2] == [b"%d" % pid]:
                children.append(int(other))
    return children


def _kill(pid, with_children):
    if with_children:
        os.kill(pid, signal.SIGSTOP)  # so that it neither starts nor reaps a child meanwhile
        for child in children_of(pid):
            with suppress(ProcessLookupError):
                os.kill(child, signal.SIGKILL)
    os.kill(pid, signal.SIGKILL)
    os.waitpid(pid, 0)


def soak(folder, kills, writers=8, seed=1):
    """Raises ``AssertionError`` if anything is lost or damaged, and otherwise gives the figures."""
    root, ledger, rng = Path(folder, "store"), Path(folder, "ledger"), random.Random(seed)
    ledger.touch()
    subprocess.run([sys.executable, "-m", "memhtml", "init", "--repo", root], check=True, capture_output=True)
    busy, lives = multiprocessing.RawValue("i", 0), itertools.count(seed * 1_000_000)
    pids = [_fork(root, ledger, slot, next(lives), busy) for slot in range(writers)]
    killed_at = []
    try:
        for _ in range(kills):
            # Most kills wait for progress, or they would nearly all strike writers that are only queueing.
            size, deadline = ledger.stat().st_size, time.monotonic() + rng.choice((0, 60, 60))
            while ledger.stat().st_size == size and time.monotonic() < deadline:
                time.sleep(0.002)
            time.sleep(rng.uniform(0, 0.12))
            slot = busy.value if rng.random() < 0.5 else rng.randrange(writers)
            _kill(pids[slot], with_children=rng.random() < 0.5)
            killed_at.append(time.time())
            pids[slot] = _fork(root, ledger, slot, next(lives), busy)
    finally:
        for pid in pids:
            _kill(pid, with_children=False)
    return run(_audit(root, [line.split(" ", 2) for line in ledger.read_text().splitlines()], killed_at))


async def _audit(root, notes, killed_at):
    assert not [said for _, kind, said in notes if kind == "failed"], [
        it for it in notes if it[1] == "failed"
    ]
    ok(await Store(root).write(Draft(title="Last", body="The next write succeeds.")))
    acknowledged_at = [*sorted(float(at) for at, kind, _ in notes if kind != "logged"), time.time()]
    for log in root.glob(".memhtml/sessions/*.json"):
        ok(await land_session(root, log.stem, "finish"))
        assert not ok(await resume_session(root, log.stem)).ops
    wait_for_repack(root)
    assert_clean(root)

    jobs = collections.defaultdict(list)
    for path in git(root, "ls-files", "--", "*/*.html").splitlines():
        if found := re.match(r"Fact (.*)#(\d+)/(\d+)", ok(parse_record((root / path).read_bytes())).claim):
            jobs[found[1]].append((int(found[2]), int(found[3]), path))
    for job, parts in jobs.items():
        assert sorted(part for part, _, _ in parts) == list(range(parts[0][1])), (
            f"{job} is partial or doubled"
        )
    places = {"archived": "archive/", "moved": "projects/"}
    for _, kind, job in notes:
        assert job in jobs and jobs[job][0][2].startswith(places.get(kind, "")), f"{kind} {job} is lost"
    sessions = git(root, "log", "--format=%H", "--grep=^memhtml(session)").split()
    assert len(sessions) == sum(parts[0][2].startswith(f"areas/{job}/") for job, parts in jobs.items())
    assert ok(await Store(root).doctor()).healthy

    waits = sorted(next(at for at in acknowledged_at if at > kill) - kill for kill in killed_at)
    return {
        "Kills": f"{len(killed_at):,}",
        "Acknowledgements, all found in the store": f"{len(notes):,}",
        "From a kill to the next acknowledged commit, median": f"{waits[len(waits) // 2]:.2f} s",
        "The longest such wait": f"{waits[-1]:.1f} s",
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--writers", type=int, default=8)
    parser.add_argument("--seed", type=int, default=1)
    given = parser.parse_args()
    scratch = tempfile.TemporaryDirectory(prefix="memhtml-soak-")
    with scratch:
        for name, figure in soak(scratch.name, given.kills, given.writers, given.seed).items():
            print(f"| {name} | {figure} |")
