"""Fetch, merge and push, until the push succeeds."""

import random
import re
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import NamedTuple, final

import anyio
import attrs
from returns.io import IOFailure, IOResult, IOSuccess

from memhtml._core.engine.commits import TIP_WAIT, Tip, at_tip, branch_of, build_commit, message
from memhtml._core.git.history import count_commits, list_folder, merge_bases
from memhtml._core.git.process import attempt, off_loop
from memhtml._core.git.refs import full_ref, swap_ref
from memhtml._core.head.cache import consult, load_commit, no_commit
from memhtml._core.os.arguments import duration, flag, optional_string, wrong_argument
from memhtml._core.os.files import failing_as, ignored_directory
from memhtml._core.os.flock import KernelLock
from memhtml._core.os.threads import in_thread
from memhtml.access.formats import is_counter_file
from memhtml.access.plane import Plane
from memhtml.effect import Do, Raise
from memhtml.failures import StorageFailure
from memhtml.git import PlumbingFactory, make_plumbing
from memhtml.sync._failures import PushRejected, RemoteRewritten, SyncConflict, SyncFailure
from memhtml.sync._merge import Merged, merge
from memhtml.sync._records import Resolution
from memhtml.sync._remote import Remote

# The files that a git host puts in a new repository.
_BOILERPLATE = r"(?i)readme|licen[cs]e|\.git"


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
    """The branch after one merge: it is at ``sha``, gained ``pulled`` commits, and has ``ahead`` to push."""

    sha: str
    pulled: int
    ahead: int
    resolutions: list[Resolution]


async def _record_remote_tip(fx: Raise[SyncFailure], tip: Tip, remote: Remote, sha: str) -> None:
    """Point the tracking refs at ``sha``, where the remote's branch is."""
    for ref in remote.tracking_refs:
        if (old := await fx(tip.git.rev_parse(ref))) != sha:
            await fx(off_loop("update-ref", swap_ref, tip.root, ref, sha, old))


async def _count(fx: Raise[SyncFailure], root: Path, tips: Iterable[str | None], without: str | None) -> int:
    others = [sha for sha in tips if sha and sha != without]
    return await fx(off_loop("rev-list", count_commits, root, others, without)) if others else 0


async def _require_unrewritten(fx: Raise[SyncFailure], tip: Tip, remote: Remote, theirs: str | None) -> None:
    """Fail if a push would bring back a commit that the remote had, and dropped."""
    for known in dict.fromkeys(remote.known):
        if known and tip.sha and known != theirs:
            shared = await fx(off_loop("merge-base", merge_bases, tip.root, known, tip.sha))
            if await _count(fx, tip.root, shared, theirs):
                fx.fail(RemoteRewritten(remote=remote.name, branch=remote.branch, synced_sha=shared[0]))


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
        fx.fail(StorageFailure(operation="sync.unrelated", reason=reason, advice=advice))


async def _merge_fetched(
    fx: Raise[SyncFailure], tip: Tip, remote: Remote, theirs: str | None, republish: bool
) -> _Round:
    """Under the checkout lock, merge the fetched commit, export the counters, and land both at once."""
    root, ours = tip.root, tip.sha
    if not republish:
        await _require_unrewritten(fx, tip, remote, theirs)
    if theirs:
        await _require_store(fx, tip, remote, theirs)
        await _record_remote_tip(fx, tip, remote, theirs)
    checked_out = await fx(tip.git.head_ref()) == tip.ref
    plane = Plane(fx, root)
    await plane.open(ours, checked_out=checked_out)
    await plane.save()

    sha, resolutions = await _join(fx, tip, remote, theirs)
    if theirs and sha != ours:
        await plane.gather(theirs)
    export = await plane.export(sha, even_if_empty=False)
    if export.files:
        sha = await build_commit(fx, tip.git, [sha], export.files, export.message)
    if sha != ours:
        changed = await fx(tip.git.diff_trees(ours, sha)) if checked_out and ours else []
        await tip.move_to(sha, adopted=[change.path for change in changed if is_counter_file(change.path)])
        await plane.save()
    return _Round(
        sha, await _count(fx, root, [theirs], ours), await _count(fx, root, [sha], theirs), resolutions
    )


async def _join(
    fx: Raise[SyncFailure], tip: Tip, remote: Remote, theirs: str | None
) -> tuple[str, list[Resolution]]:
    """A commit that holds both sides. It is stored, but no ref names it yet."""
    root, ours = tip.root, tip.sha
    if not (ours and theirs) or ours == theirs:
        return ours or theirs or fx.fail(no_commit(tip.ref)), []
    bases = await fx(off_loop("merge-base", merge_bases, root, ours, theirs))
    if bases in ([ours], [theirs]):
        return (theirs if ours in bases else ours), []
    merged = await _merge(fx, tip, bases, ours, theirs)
    if merged.conflicts:
        fx.fail(SyncConflict(remote=remote.name, branch=remote.branch, conflicts=merged.conflicts))
    text = message("sync", f"merge {remote.name}/{remote.branch}")
    return await build_commit(fx, tip.git, [ours, theirs], merged.files, text), merged.resolutions


async def _merge(fx: Raise[SyncFailure], tip: Tip, bases: Sequence[str], ours: str, theirs: str) -> Merged:
    """Merge two commits. If they have several merge bases, those are first merged into one, as git does.

    Against any single base, the others' records would look new on both sides, and come back from the archive.
    """
    root = tip.root
    base, *others = bases or [""]
    for other in others:
        below = await fx(off_loop("merge-base", merge_bases, root, base, other))
        both = await _merge(fx, tip, below, base, other)
        if not both.conflicts:
            base = await build_commit(
                fx, tip.git, [base, other], both.files, message("sync", "merge the bases")
            )
    head = await fx(load_commit(root, ours))
    return fx.bind(
        await consult(fx, root, head, lambda view: attempt("merge", merge, root, base or None, view, theirs))
    )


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
    timeout, wait = duration("timeout", timeout), duration("wait", wait)
    remote, ref = optional_string("remote", remote), optional_string("ref", ref)
    republish = flag("republish", republish)
    if timeout < timedelta(0):
        raise wrong_argument("timeout", "zero or more", timeout)
    with Do[SyncFailure]() as fx:
        root = Path(root).absolute()
        local = await branch_of(fx, make_plumbing(root), ref and full_ref(ref))
        there = await Remote.find(fx, root, local, remote, timeout)
        locked = partial(at_tip, fx, root, ref=local, plumbing=plumbing, wait=wait)
        pushes, pulled, resolutions = 1, 0, list[Resolution]()
        async with _one_at_a_time(fx, root, wait):
            while True:
                theirs = await there.fetch()
                done = await locked(
                    partial(_merge_fetched, fx, remote=there, theirs=theirs, republish=republish)
                )
                pulled, resolutions = pulled + done.pulled, resolutions + done.resolutions
                refusal = await there.push(done.sha) if done.ahead else None
                if refusal is None:
                    break
                if not refusal.raced or pushes == _PUSHES:
                    fx.fail(PushRejected(remote=there.name, reason=refusal.reason))
                await anyio.sleep(random.uniform(0, 0.05 * pushes))
                pushes += 1
            if done.ahead:
                await locked(partial(_record_remote_tip, fx, remote=there, sha=done.sha))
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
    """Allow one sync of a store at a time. One that overlapped another would think the remote was rewritten."""
    with failing_as(fx, "sync.lock"):
        lock = KernelLock(await in_thread(ignored_directory, root, "run") / "sync.lock")
        if not await lock.acquire(wait.total_seconds()):
            reason = "another sync of this store is still running"
            fx.fail(StorageFailure(operation="sync.locked", reason=reason, advice="Let it finish."))
    try:
        yield
    finally:
        lock.release()
