"""Fetch, merge and push, until the push succeeds. `sync` and a purge share this, and it is not public."""

import random
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import NamedTuple, final

import anyio
import attrs

from memhtml._core.counters.formats import is_counter_file
from memhtml._core.counters.plane import Plane
from memhtml._core.git.formats.trees import require_nameable
from memhtml._core.git.history.ancestry import count_beyond
from memhtml._core.git.history.queries import list_folder, merge_bases
from memhtml._core.git.plumbing import plumbing_for
from memhtml._core.git.process import off_loop
from memhtml._core.git.remote import move_tracking_ref
from memhtml._core.head.cache import no_commit
from memhtml._core.landing.checkout import checked_out_ref
from memhtml._core.landing.commits import Tip, at_tip
from memhtml._core.landing.phases import build_commit
from memhtml._core.lineage.hashes import new_hashes
from memhtml._core.os.files import failing_as, ignored_directory
from memhtml._core.os.flock import KernelLock
from memhtml._core.os.threads import in_thread
from memhtml.effect import Raise
from memhtml.effect.events import note
from memhtml.failures import StorageFailure
from memhtml.git import PlumbingFactory
from memhtml.sync._failures import (
    PushOutrun,
    PushRejected,
    RemoteUnrelated,
    SyncConflict,
    SyncFailure,
    SyncLocked,
)
from memhtml.sync._merge.join import Joiner
from memhtml.sync._merge.records import Resolution
from memhtml.sync._pull import Pull
from memhtml.sync.remote import Remote

# The files that a git host puts in a new repository.
_BOILERPLATE = r"(?i)readme|licen[cs]e|\.git"
_PUSHES = 10


@final
@attrs.frozen(kw_only=True)
class Synced:
    """The store and ``branch`` of ``remote`` both hold ``head_sha``. ``pulled`` and ``pushed`` count commits."""

    remote: str
    branch: str
    head_sha: str
    pulled: int
    pushed: int
    resolutions: tuple[Resolution, ...] = ()


class _Round(NamedTuple):
    """One merge moved the branch from ``was`` to ``sha``."""

    was: str | None
    sha: str
    resolutions: list[Resolution]


async def _record_remote_tip(fx: Raise[SyncFailure], tip: Tip, remote: Remote, sha: str) -> None:
    """Point the tracking refs at ``sha``, where the remote's branch is, and set the branch's upstream."""
    for ref in remote.tracking_refs:
        if (old := await fx(tip.git.rev_parse(ref))) != sha:
            await fx(off_loop("update-ref", move_tracking_ref, tip.root, ref, sha, old))
    await remote.track()


async def _count(fx: Raise[SyncFailure], root: Path, sha: str | None, without: str | None) -> int:
    return await fx(off_loop("rev-list", count_beyond, root, sha, without)) if sha and sha != without else 0


async def _require_unrewritten(fx: Raise[SyncFailure], tip: Tip, remote: Remote, theirs: str | None) -> None:
    """Fail if a push would bring back a commit that the remote had, and dropped."""
    for known in dict.fromkeys(remote.known):
        if known and tip.sha and known != theirs:
            shared = await fx(off_loop("merge-base", merge_bases, tip.root, known, tip.sha))
            for sha in shared:
                if theirs is None or not await fx(tip.git.is_ancestor(sha, theirs)):
                    fx.fail(remote.rewritten(shared[0]))


async def _require_store(fx: Raise[SyncFailure], tip: Tip, remote: Remote, theirs: str) -> None:
    """Fail if the remote is some other project. One wrong URL would merge it in, and publish the store there."""
    names = await fx(off_loop("cat-file", list_folder, tip.root, f"{theirs}:", files_only=False))
    if not tip.sha or ".memhtml" in names or all(re.match(_BOILERPLATE, name) for name in names):
        return
    if not await fx(off_loop("merge-base", merge_bases, tip.root, tip.sha, theirs)):
        reason = f"{remote.name}/{remote.branch} holds something other than a store, so nothing was exchanged"
        advice = (
            "Check the address with `git remote -v`. "
            "If it is right, run `memhtml init` on a clone of it, push that, and sync again."
        )
        fx.fail(RemoteUnrelated(reason=reason, advice=advice))


async def _admit(
    fx: Raise[SyncFailure], tip: Tip, remote: Remote, theirs: str | None, republish: bool
) -> None:
    """Fail unless the remote's branch may be merged, and note where it is."""
    if not republish:
        await _require_unrewritten(fx, tip, remote, theirs)
    if theirs:
        await _require_store(fx, tip, remote, theirs)
        await _record_remote_tip(fx, tip, remote, theirs)


async def _merge_fetched(
    fx: Raise[SyncFailure], tip: Tip, remote: Remote, pull: Pull | None, republish: bool
) -> _Round:
    """Under the checkout lock, export the counters, and land them together with the merge."""
    root, ours, theirs = tip.root, tip.sha, pull.theirs if pull else None
    await _admit(fx, tip, remote, theirs, republish)
    checked_out = await checked_out_ref(fx, root, tip.git) == tip.ref
    plane = Plane(fx, root, best_effort=True)
    await plane.open(ours, checked_out=checked_out)
    await plane.save()

    if ours and pull:
        sha, resolutions, conflicts = await pull.join(ours)
    else:
        sha, resolutions, conflicts = ours or theirs or fx.fail(no_commit(tip.ref)), [], {}
    if conflicts:
        fx.fail(SyncConflict(remote=remote.name, branch=remote.branch, conflicts=conflicts))
    if theirs and sha != ours:
        # Each side's counts follow its own records, so they are carried over before the sides are mixed.
        if ours:
            await plane.carry(await fx(off_loop("diff-tree", new_hashes, root, ours, sha)))
        await plane.carry(await fx(off_loop("diff-tree", new_hashes, root, theirs, sha)), theirs)
        await plane.gather(theirs)
    export = await plane.export(sha, even_if_empty=False)
    if export.files:
        sha = await build_commit(fx, tip.git, [sha], export.files, export.message)
    if sha != ours:
        changed = await fx(tip.git.diff_trees(ours, sha)) if checked_out else []
        for change in changed:
            require_nameable(fx, change.path)
        await tip.move_to(sha, adopted=[change.path for change in changed if is_counter_file(change.path)])
        await plane.save()
    if pull:
        pull.forget()
    return _Round(ours, sha, resolutions)


async def exchange(
    fx: Raise[SyncFailure],
    there: Remote,
    reconcile: Callable[[str], Awaitable[str]],
    *,
    plumbing: PlumbingFactory | None,
    wait: timedelta,
    republish: bool = False,
) -> Synced:
    """Fetch, merge and push. Hold `sync_lock` around it.

    ``reconcile`` is given the remote's commit, and gives the one to merge. If that is another, the push replaces the
    remote's history. Unlike `sync`, this does not check that neither side holds a record that the other has purged.
    """
    root, local = there.root, there.local
    locked = partial(at_tip, fx, root, ref=local, plumbing=plumbing, wait=wait)
    git = plumbing_for(root, plumbing)
    pushes, pulled, resolutions = 1, 0, list[Resolution]()
    while True:
        fetched = await there.fetch()
        theirs = await reconcile(fetched) if fetched else None
        joiner = Joiner(fx, root, git, f"merge {there.name}/{there.branch}")
        pull = Pull(fx, there, joiner, theirs) if theirs else None
        if pull and (ours := await fx(git.rev_parse(local))):
            admit = partial(_admit, fx, remote=there, theirs=theirs, republish=republish)
            await pull.prepare(ours, locked, admit, republish=republish)
        done = await locked(partial(_merge_fetched, fx, remote=there, pull=pull, republish=republish))
        pulled += await _count(fx, root, theirs, done.was) if done.sha != done.was else 0
        resolutions += done.resolutions
        ahead = await _count(fx, root, done.sha, theirs)
        refusal = (
            await there.push(done.sha, fetched, replace=theirs != fetched) if done.sha != fetched else None
        )
        if refusal is None:
            break
        if pushes == _PUSHES and refusal.raced and not refusal.locked:
            reason = f"other clones pushed to {there.name} first, {pushes} times"
            fx.fail(PushOutrun(reason=reason, advice="Nothing is lost. Sync again."))
        if not refusal.raced or pushes == _PUSHES:
            fx.fail(PushRejected(remote=there.name, reason=refusal.reason))
        note("retry", "another clone pushed first; merging again", attempt=pushes, tag="sync.rejected")
        await anyio.sleep(random.uniform(0, 0.05 * pushes))
        pushes += 1
    if ahead:
        await locked(partial(_record_remote_tip, fx, remote=there, sha=done.sha))
    return Synced(
        remote=there.name,
        branch=there.branch,
        head_sha=done.sha,
        pulled=pulled,
        pushed=ahead,
        resolutions=tuple(resolutions),
    )


@asynccontextmanager
async def sync_lock(
    fx: Raise[SyncLocked | StorageFailure], root: Path, wait: timedelta
) -> AsyncIterator[None]:
    """Allow one sync of a store at a time. One that overlapped another would think the remote was rewritten."""
    with failing_as(fx, "sync.lock"):
        lock = KernelLock(await in_thread(ignored_directory, root, "run") / "sync.lock")
        if not await lock.acquire(wait.total_seconds()):
            reason = "another sync of this store is still running"
            fx.fail(SyncLocked(reason=reason, advice="Let it finish, then try again."))
    try:
        yield
    finally:
        lock.release()
