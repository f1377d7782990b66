"""`sync`: an exchange with a remote that brings back nothing which either side has purged."""

from datetime import timedelta
from functools import partial
from pathlib import Path

from returns.io import IOFailure, IOResult, IOSuccess

from memhtml._core.git.refs import full_ref
from memhtml._core.landing.commits import TIP_WAIT, branch_of
from memhtml._core.lineage.purges.marks import marks_in
from memhtml._core.lineage.purges.standing import Standing
from memhtml._core.lineage.purges.survey import Survey
from memhtml._core.lineage.purges.unfinished import read_note
from memhtml._core.os.arguments import duration, flag, optional_string, wrong_argument
from memhtml._core.os.files import failing_as
from memhtml._core.os.threads import in_abandonable_thread
from memhtml.effect import Do, Raise
from memhtml.effect.causes import fails_by_cause
from memhtml.effect.events import observed
from memhtml.git import PlumbingFactory, make_plumbing
from memhtml.sync._failures import (
    PurgeUnfinished,
    SyncFailure,
)
from memhtml.sync.exchange import Synced, exchange, sync_lock
from memhtml.sync.remote import Remote

TIMEOUT = timedelta(seconds=120)


@observed("sync")
@fails_by_cause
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
    again, and none is forced. ``republish`` pushes even what the remote once had and has dropped, unless a
    purge dropped it.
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
        async with sync_lock(fx, root, wait):
            check = partial(_require_no_purge, fx, there)
            return IOSuccess(
                await exchange(fx, there, check, plumbing=plumbing, wait=wait, republish=republish)
            )
    return IOFailure(fx.failure)


async def _require_no_purge(fx: Raise[SyncFailure], there: Remote, theirs: str) -> str:
    """Fail if either side would bring back what the other has purged."""
    root = there.root

    def check(ours: str) -> None:
        standing = Standing(Survey(fx, root), ours, theirs)
        synced = next(filter(None, reversed(there.known)), ours)
        if standing.remote_removal():
            fx.fail(there.rewritten(synced, purged="here"))
        if standing.behind:
            fx.fail(there.rewritten(synced, purged="there"))
        if (unfinished := read_note(root)).purges and unfinished.among(marks_in(fx, root, ours)):
            reason = "a purge or an adoption was interrupted, so the old history may still be here"
            advice = "Finish it with `memhtml purge --yes`, and sync again."
            fx.fail(PurgeUnfinished(reason=reason, advice=advice))

    if ours := await fx(make_plumbing(root).rev_parse(there.local)):
        with failing_as(fx, "sync.purging"):
            await in_abandonable_thread(check, ours)
    return theirs
