"""Every kind of commit takes one path, and an injector that fires nothing changes nothing about it."""

import asyncio
import re
import shutil
import threading
from contextlib import nullcontext

import pytest

from memhtml import Store
from memhtml._core.git import process
from memhtml.session import land_session
from memhtml.testing import PHASES, Call, Injector, inject
from tests.session.kit import PUT, A, begin, commit, leave_it_to_git, root, template
from tests.store.facts import fact, write
from tests.support import assert_clean, git, ok

__all__ = ["root", "template"]

# Each of these prepares a store, and returns the operation to watch.


async def a_lone_write(root):
    return lambda plumbing: Store(root, plumbing=plumbing).write(fact())


async def a_group(root):
    async def together(plumbing):
        store = Store(root, plumbing=plumbing)
        *others, last = await asyncio.gather(
            store.write(fact("One")), store.archive(A), store.write(fact("Two"))
        )
        assert len({ok(result).commit_sha for result in (*others, last)}) == 3
        return last

    return together


async def a_session(root):
    session = await begin(root, PUT)
    return lambda plumbing: commit(session, plumbing=plumbing)


async def a_session_at_the_tip(root):
    await begin(root, PUT)
    return lambda plumbing: land_session(root, "s", "land", plumbing=plumbing)


async def a_sync_merge(root):
    git(root.parent, "clone", "-q", "--bare", root, "remote.git")
    git(root.parent, "clone", "-q", "remote.git", "other")
    git(root, "remote", "add", "origin", "../remote.git")
    await write(Store(root.with_name("other")), "Theirs")
    git(root.with_name("other"), "push", "-q")
    await write(Store(root), "Ours")
    return lambda plumbing: Store(root, plumbing=plumbing).sync()


async def a_repair(root):
    path = await write(Store(root))
    (root / path).write_bytes(bytes(100))
    git(root, "commit", "-qam", "a plugin commits what a power cut left")
    return lambda plumbing: Store(root, plumbing=plumbing).doctor(fix=True)


async def watch(scenario, root, way, monkeypatch):
    """Each git command of the operation with whether git's index was locked for it, and the injector if any."""
    operation, calls, run_child = await scenario(root), [], process.run_child

    def watched(fx, command, line, *arguments):
        text = re.sub("[0-9a-f]{40,}", "ID", " ".join(line).replace(str(root.parent), ""))
        if threading.current_thread().name != "memhtml beside":  # the head cache loads in its own time
            calls.append((text, (root / ".git/index.lock").exists()))
        return run_child(fx, command, line, *arguments)

    own = Injector(root) if way == "plumbing" else None
    with monkeypatch.context() as patch, inject() if way == "inject" else nullcontext(own) as injector:
        patch.setattr(process, "run_child", watched)
        ok(await operation(own))
    assert_clean(root)
    return calls, injector


@pytest.mark.parametrize(
    "scenario", [a_lone_write, a_group, a_session, a_session_at_the_tip, a_sync_merge, a_repair]
)
async def test_the_same_git_calls_in_the_same_order_with_and_without_an_injector(
    template, tmp_path, monkeypatch, scenario
):
    leave_it_to_git(monkeypatch)
    seen = {}
    for way in ("plain", "inject", "plumbing"):
        root = shutil.copytree(template, tmp_path / way / "store")
        seen[way], injector = await watch(scenario, root, way, monkeypatch)
        assert way == "plain" or injector.phases == PHASES
    assert seen["plain"] == seen["inject"] == seen["plumbing"]
    swaps = [locked for text, locked in seen["plain"] if re.search("update-ref .* refs/heads/main", text)]
    assert swaps == [True]


@pytest.mark.parametrize("place", [{"after": "checkout"}, {"before": "swap"}, {"after": "swap"}], ids=str)
async def test_the_index_stays_locked_between_the_steps_of_an_injector(root, place):
    locked = []
    with inject(Call(lambda: locked.append((root / ".git/index.lock").exists()), **place)):
        await write(Store(root))
    assert locked == [True]
