"""Remove session state that nothing will read again. A log that holds ops is never removed."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Final, final

import attrs
from returns.io import IOFailure, IOResult, IOSuccess
from returns.result import Failure

from memhtml._core.git.plumbing import plumbing_for
from memhtml._core.os.arguments import duration, flag, instance_of
from memhtml._core.os.files import storage_failure
from memhtml._core.os.threads import in_thread
from memhtml.effect import Do, Raise, split
from memhtml.failures import GitFailure, StorageFailure
from memhtml.git import PlumbingFactory
from memhtml.session._lock import SESSION_LOCK_STALE_MS, SESSIONS_DIR, is_session_id, session_directory_lock
from memhtml.session._log import read_log

SESSION_REFS_PREFIX: Final = "refs/memhtml/sessions/"
"""Where early builds of the TypeScript tool kept a ref for each session. Only pruning looks there."""

_STATE_FILE = re.compile(r"(.+)\.(?:json|idx|lock|json\.[0-9]+)")


@final
@attrs.frozen(kw_only=True)
class PruneCount:
    """How many items of one kind were removed, or would be. ``bytes`` is counted for index files only."""

    count: int = 0
    bytes: int = 0


@final
@attrs.frozen(kw_only=True)
class UnlandedSession:
    """A log that still holds ``ops`` ops. ``pending`` is a commit of them that may have landed."""

    id: str
    ops: int
    pending: str | None
    modified_at: datetime
    age: timedelta


@final
@attrs.frozen(kw_only=True)
class PruneReport:
    """What `prune_sessions` removed, and what it kept: ``unlanded`` logs, ``unreadable`` ones and ``busy`` ids."""

    dry_run: bool
    older_than: timedelta
    cutoff: datetime
    logs: PruneCount
    indexes: PruneCount
    locks: PruneCount
    refs: PruneCount
    unlanded: tuple[UnlandedSession, ...]
    unreadable: tuple[str, ...]
    busy: tuple[str, ...]


async def prune_sessions(
    root: Path,
    older_than: timedelta,
    *,
    dry_run: bool = False,
    now: datetime | float | None = None,
    plumbing: PlumbingFactory | None = None,
) -> IOResult[PruneReport, StorageFailure | GitFailure]:
    """Remove empty logs, abandoned locks and other leftovers that were last written before ``now - older_than``.

    The lock of a writer that is known to be dead goes whatever its age. With ``dry_run`` nothing changes.
    A number for ``now`` counts milliseconds since the epoch.
    """
    dry_run = flag("dry_run", dry_run)
    with Do[StorageFailure | GitFailure]() as fx:
        if isinstance(now, int | float):
            now = datetime.fromtimestamp(now / 1000, UTC)
        root = Path(root).absolute()
        now = instance_of("now", now or datetime.now(UTC), datetime).astimezone(UTC)
        cutoff = now - min(duration("older_than", older_than), now - datetime.min.replace(tzinfo=UTC))
        git = plumbing_for(root, plumbing)
        entries = await fx(git.for_each_ref(SESSION_REFS_PREFIX))
        refs = [
            it.ref for it in entries if it.committed_at is not None and it.committed_at < cutoff.timestamp()
        ]
        sweep = _Sweep(root, now, cutoff.timestamp(), dry_run)
        await in_thread(sweep.run, fx)
        if not dry_run:
            await fx(git.delete_refs(refs))
        return IOSuccess(
            PruneReport(
                dry_run=dry_run,
                older_than=older_than,
                cutoff=cutoff,
                logs=PruneCount(count=sweep.logs),
                indexes=PruneCount(count=len(sweep.indexes), bytes=sum(sweep.indexes)),
                locks=PruneCount(count=sweep.locks),
                refs=PruneCount(count=len(refs)),
                unlanded=tuple(sorted(sweep.unlanded, key=lambda log: (log.modified_at, log.id))),
                unreadable=tuple(sweep.unreadable),
                busy=tuple(sweep.busy),
            )
        )
    return IOFailure(fx.failure)


def state_files(root: Path) -> dict[str, list[str]]:
    """The names in the sessions directory, by id, sorted. Raises ``OSError``."""
    found: dict[str, list[str]] = {}
    with suppress(FileNotFoundError):
        for name in os.listdir(root / SESSIONS_DIR):
            if (match := _STATE_FILE.fullmatch(name)) and is_session_id(match[1]):
                found.setdefault(match[1], []).append(name)
    return dict(sorted(found.items()))


@attrs.define
class _Sweep:
    root: Path
    now: datetime
    cutoff: float
    dry_run: bool
    logs: int = 0
    locks: int = 0
    indexes: list[int] = attrs.Factory(list)
    unlanded: list[UnlandedSession] = attrs.Factory(list)
    unreadable: list[str] = attrs.Factory(list)
    busy: list[str] = attrs.Factory(list)

    def run(self, fx: Raise[StorageFailure]) -> None:
        try:
            for id, names in state_files(self.root).items():
                self._prune_session(id, names)
        except OSError as error:
            fx.fail(storage_failure("session.prune", error))

    def _prune_session(self, id: str, names: Sequence[str]) -> None:
        lock, abandoned = session_directory_lock(self.root, id), False
        with suppress(FileNotFoundError):
            stale_before = min(self.cutoff, self.now.timestamp() - SESSION_LOCK_STALE_MS / 1000)
            abandoned = lock.directory.stat().st_mtime < stale_before or lock.holder_is_dead()
            if not abandoned:
                self.busy.append(id)
                return
        try:
            if not (self.dry_run or lock.try_acquire()):
                self.busy.append(id)
                return
            self.locks += abandoned
            for name in names:
                with suppress(FileNotFoundError):
                    self._prune_file(id, self.root / SESSIONS_DIR / name)
        finally:
            lock.release()

    def _prune_file(self, id: str, file: Path) -> None:
        found = file.stat()
        if file.suffix == ".lock" or found.st_mtime >= self.cutoff:
            return
        if file.suffix == ".json":
            read = split(read_log(self.root, id))
            if isinstance(read, Failure):
                self.unreadable.append(id)
                return
            if (log := read.unwrap()).ops:
                at = datetime.fromtimestamp(found.st_mtime, UTC)
                self.unlanded.append(
                    UnlandedSession(
                        id=id, ops=len(log.ops), pending=log.pending, modified_at=at, age=self.now - at
                    )
                )
                return
            self.logs += 1
        elif file.suffix == ".idx":
            self.indexes.append(found.st_size)
        if not self.dry_run:
            file.unlink()
