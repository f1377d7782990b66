"""`Store.purge` and `Store.adopt`, whose work is done in `memhtml._purge`."""

from collections.abc import Iterable
from datetime import timedelta

import attrs
from returns.io import IOFailure, IOResult, IOSuccess

from memhtml._core.head.conditions import Conditions
from memhtml._core.head.filter import EVERY_RECORD, Filter, amended, conditions_of
from memhtml._core.os.arguments import duration, flag, optional_string, wrong_argument
from memhtml._core.os.threads import in_thread
from memhtml._purge import operations
from memhtml._purge.failures import PurgedCredentialRepeated, PurgedRecordRestored, PurgeIncomplete
from memhtml._purge.operations import AdoptFailure, Purged, PurgeFailure
from memhtml.effect import Do, Raise
from memhtml.failures import InvalidQuery, StoreConfined
from memhtml.head import HeadView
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
    return operations.Where(
        branch.root, branch.ref, branch.plumbing, branch.wait, remote, timeout, branch.progress
    )


async def purge(
    branch: Branch,
    path: str | Filter | None,
    dry_run: bool,
    push: bool,
    remote: str | None,
    timeout: timedelta,
) -> IOResult[Purged, PurgeFailure]:
    if not isinstance(path, str | Filter | None):
        raise wrong_argument("path", "a string or a Filter", path)
    where, dry_run, push = _where(branch, remote, timeout), flag("dry_run", dry_run), flag("push", push)
    with Do[PurgeFailure]() as fx:
        target = _doomed_by(fx, path) if isinstance(path, Filter) else path and normalize_path(path)
        if branch.spares_pins and target and not dry_run:
            preview = await operations.purge(fx, where, target, dry_run=True, push=False)
            await _require_unpinned(fx, branch, preview.paths)
        return IOSuccess(
            await _noted(branch, await operations.purge(fx, where, target, dry_run=dry_run, push=push))
        )
    return IOFailure(fx.failure)


async def _require_unpinned(fx: Raise[PurgeFailure], branch: Branch, paths: Iterable[str]) -> None:
    def has_a_pin(view: HeadView) -> bool:
        return any(record.pinned for record in filter(None, map(view.get, paths)))

    if await branch.look(fx, has_a_pin):
        reason = "only a person can purge a record that the team has pinned"
        advice = "Ask the user to do it in their own terminal."
        fx.fail(StoreConfined(operation="store.confined", reason=reason, advice=advice))


def _doomed_by(fx: Raise[InvalidQuery], where: Filter) -> Conditions:
    """What holds for the records to purge. An archived or expired one holds its text like any other."""
    if "" in (where.entity, where.about, where.para, where.task_status) or () in where.facets.values():
        fx.fail(
            InvalidQuery(reason="a criterion of the filter is empty, so it would purge more than it names")
        )
    everywhere = amended(where, EVERY_RECORD)
    if not conditions_of(fx, attrs.evolve(everywhere, as_of=None)):
        reason = "the filter names no workspace, type, tag or the like, so it would purge the whole store"
        fx.fail(InvalidQuery(reason=reason))
    return conditions_of(fx, everywhere, surely=True)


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
