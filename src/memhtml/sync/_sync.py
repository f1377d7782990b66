"""Fetch, merge and push, until the push lands."""

import random
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta
from functools import partial
from pathlib import Path

import anyio
from returns.io import IOFailure, IOResult, IOSuccess

from memhtml._core.engine.commits import TIP_WAIT, at_tip, branch_of
from memhtml._core.git.refs import full_ref
from memhtml._core.os.files import ignored_directory, storage_failure
from memhtml._core.os.flock import KernelLock
from memhtml._core.os.threads import in_thread
from memhtml.effect import Do, Raise
from memhtml.failures import StorageFailure
from memhtml.git import PlumbingFactory, make_plumbing
from memhtml.sync._failures import PushRejected, SyncFailure
from memhtml.sync._remote import Remote
from memhtml.sync._results import Resolution, Synced
from memhtml.sync._round import remember, take_in

TIMEOUT = timedelta(seconds=120)
_PUSHES = 10


async def sync(
    root: Path,
    *,
    remote: str | None = None,
    republish: bool = False,
    timeout: timedelta = TIMEOUT,
    ref: str | None = None,
    plumbing: PlumbingFactory | None = None,
    wait: timedelta = TIP_WAIT,
) -> IOResult[Synced, SyncFailure]:
    """Exchange records and counters with a git remote: fetch, merge, export, push and import.

    ``remote`` is by default the branch's upstream, else the only remote, else ``origin``. Each call to it may take
    ``timeout``, and never prompts; writers are not held up meanwhile. A push that loses a race is merged and tried
    again, and none is forced. ``republish`` pushes even what the remote once had and has dropped.
    """
    with Do[SyncFailure]() as fx:
        root = Path(root).absolute()
        local = await branch_of(fx, make_plumbing(root), ref and full_ref(ref))
        there = await Remote.find(fx, root, local, remote, timeout)
        locked = partial(at_tip, fx, root, ref=local, plumbing=plumbing, wait=wait)
        attempt, pulled, resolutions = 1, 0, list[Resolution]()
        async with _one_at_a_time(fx, root, wait):
            while True:
                theirs = await there.fetch()
                done = await locked(partial(take_in, fx, remote=there, theirs=theirs, republish=republish))
                pulled, resolutions = pulled + done.pulled, resolutions + done.resolutions
                refusal = await there.push(done.sha) if done.ahead else None
                if refusal is None:
                    break
                if not refusal.raced or attempt == _PUSHES:
                    fx.fail(PushRejected(remote=there.name, reason=refusal.reason))
                await anyio.sleep(random.uniform(0, 0.05 * attempt))
                attempt += 1
            if done.ahead:
                await locked(partial(remember, fx, remote=there, sha=done.sha))
            await there.track()
        return IOSuccess(
            Synced(
                remote=there.name,
                branch=there.branch,
                head_sha=done.sha,
                pulled=pulled,
                pushed=done.ahead,
                resolutions=tuple(resolutions),
            )
        )
    return IOFailure(fx.failure)


@asynccontextmanager
async def _one_at_a_time(fx: Raise[StorageFailure], root: Path, wait: timedelta) -> AsyncIterator[None]:
    """To a sync that fetched first, a later one's push would look like commits that the remote has dropped."""
    try:
        lock = KernelLock(await in_thread(ignored_directory, root, "run") / "sync.lock")
        if not await lock.acquire(wait.total_seconds()):
            reason = "another sync of this store is still running"
            fx.fail(StorageFailure(operation="sync.locked", reason=reason, advice="Let it finish."))
    except OSError as error:
        fx.fail(storage_failure("sync.lock", error))
    try:
        yield
    finally:
        lock.release()
