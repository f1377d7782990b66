"""The local side of a sync, under the checkout lock: merge what was fetched, export, and land both at once."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from memhtml._core.engine.commits import Tip, build_commit, message
from memhtml._core.git.history import count_commits, list_folder, merge_bases
from memhtml._core.git.process import attempt, off_loop
from memhtml._core.git.refs import swap_ref
from memhtml._core.head.cache import consult, load_commit, no_commit
from memhtml.access.formats import is_counter_file
from memhtml.access.plane import Plane
from memhtml.effect import Raise
from memhtml.failures import StorageFailure
from memhtml.sync._failures import RemoteRewritten, SyncConflict, SyncFailure
from memhtml.sync._merge import Merged, merge
from memhtml.sync._remote import Remote
from memhtml.sync._results import Resolution

# What a host puts in a new repository.
_BOILERPLATE = r"(?i)readme|licen[cs]e|\.git"


class Round(NamedTuple):
    """The branch is at ``sha``, which has gained ``pulled`` commits and is ``ahead`` of the remote by some."""

    sha: str
    pulled: int
    ahead: int
    resolutions: list[Resolution]


async def remember(fx: Raise[SyncFailure], tip: Tip, remote: Remote, sha: str) -> None:
    """Note that the remote's branch is at ``sha``."""
    for ref in remote.memories:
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


async def take_in(
    fx: Raise[SyncFailure], tip: Tip, remote: Remote, theirs: str | None, republish: bool
) -> Round:
    root, ours = tip.root, tip.sha
    if not republish:
        await _require_unrewritten(fx, tip, remote, theirs)
    if theirs:
        await _require_store(fx, tip, remote, theirs)
        await remember(fx, tip, remote, theirs)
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
    return Round(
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
    """Stores that have each merged the other's work have several bases. As in git, their merge is the base.

    Against any one of them, the others' records would look new on both sides, and come back from the archive.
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
