"""Kill writers at random moments, then check the store against what they were told: ``python -m tests.crashes.soak``.

Each actor is a forked process, and one is the HTTP server with its clients. Half of the kills aim at the writer that is
in a commit, and half also kill the victim's own forks. Unless ``--alone`` is given, a person runs ``git add -A; git
commit`` and ``git stash`` in a loop, the store syncs with a clone in which records are edited by hand, and the power is
cut now and then: every process dies, and the files that were not synced are emptied or zeroed. One more actor then
shares records with a team. With ``--bare`` the store has no checkout, and the person pushes to it from a clone.
"""

import argparse
import collections
import fcntl
import itertools
import json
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
from contextlib import nullcontext, suppress
from pathlib import Path

from memhtml import Store
from memhtml._core.git.formats.packs import wait_for_repack
from memhtml._core.git.process import is_bare
from memhtml._core.landing.locks import checkout_holder
from memhtml.effect import run
from memhtml.record import Draft, parse_record
from memhtml.session import land_session, resume_session
from tests.crashes.actors import EDITED, OtherMachine, Person, Pusher, Syncer, Writer, outside_kills
from tests.crashes.fleet import Fleet
from tests.crashes.sharer import Sharer, audit_team, start_team
from tests.support import assert_clean, git, ok

KILLS_FOR_EACH_CUT = 50
KILLS_IN_A_REPAIR = 4


def _fork(kind, root, *arguments):
    if pid := os.fork():
        return pid
    os.setpgid(0, 0)
    actor = kind(root, *arguments)
    _note_syncs(root.with_name("synced"))
    try:
        run(actor.work())
    except BaseException:
        actor.note("failed", repr(traceback.format_exc()[-700:]))
    os._exit(1)


def _version(found):
    return f"{found.st_ino}:{found.st_mtime_ns}"


def _note_syncs(path):
    ledger, fsync = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT), os.fsync

    def noted(fd):
        fsync(fd)
        os.write(ledger, f"{_version(os.fstat(fd))}\n".encode())

    os.fsync = noted


def pretend_a_boot(root):
    """Date the note's last landing before this boot, and leave the note's other times as they are."""
    file = root / ".memhtml/run/recovery.json"
    with suppress(FileNotFoundError, ValueError):
        before, note = file.stat(), json.loads(file.read_bytes())
        if note["landing"]:
            note["landing"]["since"] = 1
            file.write_text(json.dumps(note))
            os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


def _cut_power(root, since, rng):
    """Empties or zeroes files that changed lately and were not synced. git syncs its objects and refs itself."""
    synced = set(root.with_name("synced").read_text().split())
    for folder, names, files in os.walk(root / ".memhtml" if is_bare(root) else root):
        if Path(folder) == root / ".git":
            names.clear()
            files = [name for name in files if name.startswith("index")]
        for file in (Path(folder, name) for name in files if not name.startswith("state.db")):
            found = file.stat()
            if found.st_mtime > since and _version(found) not in synced and rng.random() < 0.7:
                file.write_bytes(bytes(rng.choice((0, found.st_size))))
                os.utime(file, ns=(found.st_atime_ns, found.st_mtime_ns))
    pretend_a_boot(root)  # as follows a real cut
    # A lock directory whose note was lost counts as another program's until it is stale, 30 s at the most. Let the
    # machine take that long to start.
    for lock in (root / ".memhtml/checkout.lock", *root.glob(".memhtml/sessions/*.lock")):
        with suppress(FileNotFoundError):
            os.utime(lock, (time.time() - 31,) * 2)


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
    os.killpg(pid, signal.SIGKILL) if with_children else os.kill(pid, signal.SIGKILL)
    os.waitpid(pid, 0)


def _prepare(root, alone, bare):
    init = [sys.executable, "-m", "memhtml", "init", "--repo", root, *(["--bare"] if bare else [])]
    subprocess.run(init, check=True, capture_output=True)
    if not alone:
        run(start_team(root))
        git(root.parent, "init", "--quiet", "--bare", "--initial-branch=main", "remote.git")
        git(root, "remote", "add", "origin", root.with_name("remote.git"))
        git(root, "push", "--quiet", "origin", "HEAD:main")
        git(root.parent, "clone", "--quiet", "remote.git", "clone")
        git(root.parent, "clone", "--quiet", "store", "pusher")
        for place in (root, root.with_name("clone"), root.with_name("pusher")):
            git(place, "config", "user.name", "Soak")
            git(place, "config", "user.email", "soak@example.com")
            git(place, "config", "gc.auto", "0")


def soak(folder, kills, writers=8, seed=1, alone=False, kills_for_each_cut=KILLS_FOR_EACH_CUT, bare=False):
    """Raises ``AssertionError`` if anything is lost or damaged, and otherwise gives the figures."""
    root, ledger, rng = Path(folder, "store"), Path(folder, "ledger"), random.Random(seed)
    ledger.touch()
    root.with_name("synced").touch()
    _prepare(root, alone, bare)
    busy, lives = multiprocessing.RawValue("i", 0) if alone else None, itertools.count(seed * 1_000_000)
    kinds = (
        [Writer] * writers
        + [Fleet]
        + ([] if alone else [Sharer, Syncer, OtherMachine, Pusher if bare else Person])
    )
    pids, groups, killed_at, cuts, since = {}, [], [], 0, time.time()

    def start(slot):
        pids[slot] = _fork(kinds[slot], root, ledger, slot, next(lives), busy)
        with suppress(OSError):
            os.setpgid(pids[slot], pids[slot])

    def stop_all():
        with outside_kills(folder, fcntl.LOCK_EX):
            while pids:
                _kill(pids.popitem()[1], with_children=True)
        # The children that earlier kills spared. A group's id is not given out again while it has a member.
        for group in groups:
            while _has_members(group):
                time.sleep(0.01)
        groups.clear()
        while _has_git_children(folder):
            time.sleep(0.01)
        wait_for_repack(root)

    def wait_for_progress(patience):
        size, deadline = ledger.stat().st_size, time.monotonic() + patience
        while ledger.stat().st_size == size and time.monotonic() < deadline:
            time.sleep(0.002)

    def wait_for_a_holder():
        deadline = time.monotonic() + 5
        while checkout_holder(root).pid not in pids.values() and time.monotonic() < deadline:
            time.sleep(0.002)

    try:
        for slot in range(len(kinds)):
            start(slot)
        for number in range(1, kills + 1):
            # Most kills wait for progress, or they would nearly all strike writers that are only queueing.
            # The first few after a power cut wait only for the lock to be taken, so that they strike its repair.
            mending = cuts and 0 < number % kills_for_each_cut <= KILLS_IN_A_REPAIR
            wait_for_a_holder() if mending else wait_for_progress(rng.choice((0, 60, 60)))
            time.sleep(rng.uniform(0, 0.12))
            if not alone and number % kills_for_each_cut == 0:
                stop_all()
                _cut_power(root, max(since, time.time() - 30), rng)
                cuts, since = cuts + 1, time.time()
                # An auto-commit plugin may well run before any writer has mended the blank files.
                start(len(kinds) - 1)
                time.sleep(rng.choice((0, 0.5)))
                for slot in range(len(kinds) - 1):
                    start(slot)
            else:
                holding = [slot for slot, pid in pids.items() if pid == checkout_holder(root).pid]
                aimed = [busy.value] if alone else holding
                slot = (
                    aimed[0]
                    if aimed and (mending or rng.random() < 0.5)
                    else rng.randrange(len(kinds) - (not alone))
                )
                runs_git = kinds[slot] in (OtherMachine, Pusher)
                with outside_kills(folder, fcntl.LOCK_EX) if runs_git else nullcontext():
                    # A push to a local path runs the remote's side as a child, which a real server's is not.
                    with_children = rng.random() < 0.5 and kinds[slot] in (Writer, Fleet, Sharer)
                    _kill(pids[slot], with_children)
                groups = [group for group in (*groups, pids[slot]) if _has_members(group)]
                start(slot)
            killed_at.append(time.time())
    finally:
        stop_all()
    notes = [line.split(" ", 2) for line in ledger.read_text().splitlines()]
    shared = {} if alone else run(audit_team(root))
    return run(_audit(root, notes, killed_at, alone)) | shared | {"Power cuts among the kills": str(cuts)}


def _has_members(group):
    """Whether a process of the group still runs. One that nobody has reaped does not count."""
    states = subprocess.run(["pgrep", "--runstates", "D,R,S,T", "-g", str(group)], capture_output=True)
    return states.returncode == 0


def _has_git_children(folder):
    """Whether a git of memhtml's still runs under the folder. Each has a session of its own, so it outlives a kill."""
    listed = subprocess.run(["ps", "-Aww", "-o", "args="], capture_output=True, check=True).stdout
    return b"git -C %s/" % os.fsencode(Path(folder).absolute()) in listed


async def _audit(root, notes, killed_at, alone):
    failures = [said for _, kind, said in notes if kind == "failed"]
    assert not failures, "\n".join([f"{len(failures)} calls failed", *failures[:5]])
    ok(await Store(root).write(Draft(title="Last", body="The next write succeeds.")))
    acknowledged_at = [*sorted(float(at) for at, kind, _ in notes if kind != "logged"), time.time()]
    for log in root.glob(".memhtml/sessions/*.json"):
        ok(await land_session(root, log.stem, "finish"))
        assert not ok(await resume_session(root, log.stem)).ops
    if not alone:
        for place in (root.with_name("clone"), root):
            ok(await Store(place).sync())
    has_person, checkout = not (alone or is_bare(root)), root
    if has_person:
        git(root, "add", "--", "notes.txt")
        git(root, "commit", "--quiet", "--allow-empty", "-m", "The last note", "--", "notes.txt")
    wait_for_repack(root)
    assert_clean(root)
    if is_bare(root):
        git(root.parent, "clone", "--quiet", "store", checkout := root.with_name("audit"))

    jobs, edited = collections.defaultdict(list), set()
    for path in git(checkout, "ls-files", "--", "*/*.html").splitlines():
        record = ok(parse_record((checkout / path).read_bytes()))
        if found := re.match(r"Fact (\S*)#(\d+)/(\d+)", record.claim):
            jobs[found[1]].append((int(found[2]), int(found[3]), path))
            edited |= {found[1]} if EDITED in record.html else set()
    told = {job for _, _, job in notes}
    for job, parts in jobs.items():
        numbers, whole = sorted(part for part, _, _ in parts), list(range(parts[0][1]))
        # A person may commit the files of a change that was killed half way, and that nobody was told of.
        assert numbers == whole or (has_person and job not in told), f"{job} is partial or doubled: {parts}"
    places = {"archived": "archive/", "moved": "projects/"}
    for _, kind, job in notes:
        assert job in jobs and jobs[job][0][2].startswith(places.get(kind, "")), f"{kind} {job} is lost"
        assert kind != "edited" or job in edited, f"the edit of {job} is lost"
    if alone:
        sessions = git(root, "log", "--format=%H", "--grep=^memhtml(session)").split()
        assert len(sessions) == sum(parts[0][2].startswith(f"areas/{job}/") for job, parts in jobs.items())
    assert (report := ok(await Store(root).doctor())).healthy, report

    waits = sorted(next(at for at in acknowledged_at if at > kill) - kill for kill in killed_at)
    return {
        "Kills": f"{len(killed_at):,}",
        "Acknowledgements, all found in the store": f"{len(notes):,}",
        "From a kill to the next acknowledged commit, median": f"{waits[len(waits) // 2]:.2f} s",
        "The longest such wait": f"{waits[-1]:.1f} s",
        "Commits by the person": git(root, "rev-list", "--count", "--grep=^auto$", "HEAD"),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=3000)
    parser.add_argument("--writers", type=int, default=8)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--cut-every", type=int, default=KILLS_FOR_EACH_CUT, metavar="KILLS")
    parser.add_argument("--alone", action="store_true", help="only our own writers, and no power cut")
    parser.add_argument("--bare", action="store_true", help="a store with no checkout")
    parser.add_argument("--keep", metavar="DIR", help="work in this empty folder, and leave it")
    given = parser.parse_args()
    with (
        nullcontext(given.keep)
        if given.keep
        else tempfile.TemporaryDirectory(prefix="memhtml-soak-") as scratch
    ):
        figures = soak(
            scratch, given.kills, given.writers, given.seed, given.alone, given.cut_every, given.bare
        )
        print("\n".join(f"| {name} | {figure} |" for name, figure in figures.items()))
