"""`Store.purge` and `Store.adopt`, whose work is done in `memhtml._purge`."""

from datetime import timedelta

from returns.io import IOFailure, IOResult, IOSuccess

from memhtml._core.os.arguments import duration, flag, optional_string, wrong_argument
from memhtml._core.os.threads import in_thread
from memhtml._purge import operations
from memhtml._purge.failures import PurgedCredentialRepeated, PurgedRecordRestored, PurgeIncomplete
from memhtml._purge.operations import AdoptFailure, Purged, PurgeFailure
from memhtml.effect import Do
from memhtml.record import normalize_path
from memhtml.store._branch import Branch
from memhtml.store._last_sync import keep_result

__all__ = [
    "AdoptFailure",
    "PurgeFailure",
    "PurgeIncomplete",
    "Purged",
    "PurgedCredentialRepeated",
    "PurgedRecordRestored",
    "adopt",
    "purge",
]


def _where(branch: Branch, remote: str | None, timeout: timedelta) -> operations.Where:
    remote, timeout = optional_string("remote", remote), duration("timeout", timeout)
    if timeout < timedelta(0):
        raise wrong_argument("timeout", "zero or more", timeout)
    return operations.Where(branch.root, branch.ref, branch.plumbing, branch.wait, remote, timeout)


async def purge(
    branch: Branch, path: str | None, dry_run: bool, push: bool, remote: str | None, timeout: timedelta
) -> IOResult[Purged, PurgeFailure]:
    path, where = optional_string("path", path), _where(branch, remote, timeout)
    path, dry_run, push = path and normalize_path(path), flag("dry_run", dry_run), flag("push", push)
    with Do[PurgeFailure]() as fx:
        return IOSuccess(
            await _noted(branch, await operations.purge(fx, where, path, dry_run=dry_run, push=push))
        )
    return IOFailure(fx.failure)


async def adopt(branch: Branch, remote: str | None, timeout: timedelta) -> IOResult[Purged, AdoptFailure]:
    where = _where(branch, remote, timeout)
    with Do[AdoptFailure]() as fx:
        return IOSuccess(await _noted(branch, await operations.adopt(fx, where)))
    return IOFailure(fx.failure)


async def _noted(branch: Branch, done: Purged) -> Purged:
    branch.forget()
    if done.synced:
        await in_thread(keep_result, branch.root, done.synced.remote)
    return done
