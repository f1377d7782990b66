"""Kill a purge or an adoption at one of its steps, run it again, and check both clones and the remote.

`python -m tests.purge.killed_purge` does so at every step. A step is a child that writes, a rename or a deletion.
"""

import itertools
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import traceback
from contextlib import suppress
from pathlib import Path

from memhtml import Store
from memhtml.effect import run
from memhtml.session import Link, append_requests, land_session
from tests.access.machines import clone, new_remote, new_store, read, tip
from tests.crashes.soak import children_of
from tests.purge.leaks import SECRET, assert_gone, leak, output, subjects
from tests.store.facts import fact, write
from tests.support import git, ok
from tests.sync.pairs import NOTE, Pair, live

OPERATIONS = {"a": lambda store: store.purge(SECRET, push=True), "b": lambda store: store.adopt()}
_WRITERS = {
    "-P",
    "update-ref",
    "update-index",
    "checkout-index",
    "reflog",
    "pack-refs",
    "repack",
    "push",
    "fetch",
}
_CLAIMS = {f"{it} holds." for it in ("Note", "Pushed", "Own a", "Own b", "Logged a", "Logged b", "After")}


async def prepare(folder):
    """Both clones have the record, an unsynced change and an open session, and the remote is ahead of a."""
    remote, a = new_remote(folder / "remote.git", "-b", "main", "--template="), await new_store(folder / "a")
    git(a.root, "remote", "add", "origin", "../remote.git")
    git(a.root, "config", "memhtml.secrets", "warn")
    await write(a, "Note", path=NOTE), await leak(a), ok(await a.link(NOTE, "supports", SECRET))
    await read(a, SECRET), ok(await a.sync())
    b = clone(remote, folder / "b")
    git(b.root, "remote", "set-url", "origin", "../remote.git")
    await write(b, "Pushed"), ok(await b.sync())
    for store in (a, b):
        await write(store, f"Own {store.root.name}")
        ops = [fact(f"Logged {store.root.name}"), Link(NOTE, "relates_to", f"/{SECRET}")]
        ok(await append_requests(store.root, "s", ops, start=True))
        git(store.root, "branch", "side")


def copied(source, folder):
    shutil.copytree(source, folder, ignore=shutil.ignore_patterns("*.sample"))
    return Pair(Store(folder / "a"), Store(folder / "b"), folder / "remote.git")


async def survives(pair, victim, step):
    """Kill at the step with this number or word. False if it is never reached. For b, a must have purged."""
    store = getattr(pair, victim)
    command = [sys.executable, "-m", "tests.purge.killed_purge", store.root, str(step)]
    died = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert died.returncode in (0, -signal.SIGKILL), died.stderr
    await write(store, "After")
    history = output(store.root, "log", "--raw", "--format=%s")
    assert (SECRET.encode() in history) != (b"(purged)" in history), (
        "it is neither the old history nor the new"
    )
    ok(await OPERATIONS[victim](store))
    if victim == "a":
        ok(await pair.b.adopt())
    assert_gone(pair.a, pair.b, remote=pair.remote)
    for each in (pair.a, pair.b):
        ok(await land_session(each.root, "s", "logged")), ok(await each.sync())
    assert set(await live(pair.b)) == _CLAIMS and tip(pair.b) == git(pair.remote, "rev-parse", "main")
    written = [it for it in subjects(pair.b) if it.startswith(("memhtml(write)", "memhtml(purge)"))]
    assert len(written) == len(set(written))
    return died.stdout.strip() if died.returncode else None


def _die(with_children):
    for child in children_of(os.getpid()) if with_children else ():
        with suppress(ProcessLookupError):
            os.killpg(child, signal.SIGKILL)
    os.kill(os.getpid(), signal.SIGKILL)


def _is_a_claim(file):
    """Whether the note is being replaced for a git child, which is a step already."""
    return "/run/recovery.json" in str(file) and any(
        frame.name == "run_claiming" for frame in traceback.extract_stack()
    )


def _be_killed(root, step):
    numbers, last = itertools.count(), [""]

    def watch(event, arguments):
        if event == "subprocess.Popen":
            name = next(iter(_WRITERS.intersection(arguments[1])), "")
            # A child is two steps: before it starts, and while it runs. A push ends, as the remote would end it.
            names = [name, *[f"during {name}"] * (name != "push")] if name else []
        elif event in ("os.rename", "os.remove") and not _is_a_claim(arguments[0]):
            file = Path(arguments[event == "os.rename"])
            names = [f"{event[3:]} {'object' if 'objects' in file.parts else file.name}"]
        else:
            return
        for name in names:
            if name != last[0] and step in (str(next(numbers)), name):
                print(name, flush=True)
                if name.startswith("during"):
                    threading.Timer(0.09 if "-P" in name else 0.004, _die, [True]).start()
                else:
                    _die(False)
            last[0] = name

    sys.addaudithook(watch)
    ok(run(OPERATIONS[root.name](Store(root))))


async def _every_step(folder):
    await prepare(folder / "a")
    ok(await OPERATIONS["a"](copied(folder / "a", folder / "b").a))
    for victim in OPERATIONS:
        for step in itertools.count():
            name = await survives(copied(folder / victim, folder / "trial"), victim, step)
            shutil.rmtree(folder / "trial")
            print(victim, step, name or "was not reached", flush=True)
            if not name:
                break


if __name__ == "__main__":
    if sys.argv[1:]:
        _be_killed(Path(sys.argv[1]), sys.argv[2])
    else:
        with tempfile.TemporaryDirectory() as scratch:
            (Path(scratch) / "a").mkdir()
            run(_every_step(Path(scratch)))
