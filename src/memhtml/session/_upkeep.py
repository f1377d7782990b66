"""Look after the stored logs: list them, preview one, and prune what nothing will read again."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Final, TypeAlias, final

import attrs
from returns.io import IOFailure, IOResult, IOSuccess
from returns.result import Failure

from memhtml._core.git.objects import Blob
from memhtml._core.git.plumbing import plumbing_for
from memhtml._core.head.cache import consult
from memhtml._core.os.arguments import duration, flag, instance_of
from memhtml._core.os.clock import instant, utc_now
from memhtml._core.os.files import failing_as
from memhtml._core.os.threads import in_thread
from memhtml._core.planning.config import load_write_bar
from memhtml._core.planning.ops import Vacate, Violation, scope_of
from memhtml._core.planning.repoints import with_free_slots
from memhtml._core.planning.staging import Contradiction
from memhtml.effect import Do, Raise, split
from memhtml.effect.events import observed
from memhtml.failures import GitFailure, StorageFailure, StoreConfigInvalid
from memhtml.git import PlumbingFactory, make_plumbing
from memhtml.head import HeadView, load_head
from memhtml.session._landing import base_for, complete
from memhtml.session._lock import (
    SESSION_LOCK_STALE_MS,
    SESSIONS_DIR,
    is_session_id,
    session_directory_lock,
    sessions_folder,
)
from memhtml.session._log import Session, read_log, resume_session, session_state_file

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


@observed("prune_sessions")
async def prune_sessions(
    root: Path,
    older_than: timedelta,
    *,
    dry_run: bool = False,
    now: datetime | float | None = None,
    plumbing: PlumbingFactory | None = None,
) -> IOResult[PruneReport, StorageFailure | GitFailure]:
    """Remove empty logs, abandoned locks and other leftovers that were last written before ``now - older_than``.

    A log that holds ops is never removed. The lock of a writer that is known to be dead goes whatever its age.
    With ``dry_run`` nothing changes. A number for ``now`` counts milliseconds since the epoch.
    """
    dry_run = flag("dry_run", dry_run)
    with Do[StorageFailure | GitFailure]() as fx:
        if isinstance(now, int | float):
            now = datetime.fromtimestamp(now / 1000, UTC)
        root = Path(root).absolute()
        now = instance_of("now", now or utc_now(), datetime).astimezone(UTC)
        cutoff = now - min(duration("older_than", older_than), now - datetime.min.replace(tzinfo=UTC))
        git = plumbing_for(root, plumbing)
        entries = await fx(git.for_each_ref(SESSION_REFS_PREFIX))
        refs = [
            entry.ref
            for entry in entries
            if entry.committed_at is not None and entry.committed_at < cutoff.timestamp()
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
        for name in os.listdir(sessions_folder(root)):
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
        with failing_as(fx, "session.prune"):
            for id, names in state_files(self.root).items():
                self._prune_session(id, names)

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


SessionPreviewFailure: TypeAlias = StoreConfigInvalid | GitFailure | StorageFailure
"""How `preview_session` can fail."""


@attrs.frozen(kw_only=True)
class ListedSession:
    """A stored log. ``log`` is the failure to read it if it is damaged."""

    id: str
    modified_at: datetime
    log: Session | StorageFailure


@attrs.frozen
class FileChange:
    """The text of one file before and after a commit.

    ``source`` is its path before: None for a new file, and other than ``path`` after a move or an archive.
    """

    source: str | None
    path: str
    before: str
    after: str


@attrs.frozen
class SessionPreview:
    """What landing a log on the commit ``onto`` would do. With any ``violations``, it would be refused."""

    session: Session
    onto: str
    changes: tuple[FileChange, ...] = ()
    contradictions: tuple[Contradiction, ...] = ()
    violations: tuple[Violation, ...] = ()


@observed("list_sessions")
async def list_sessions(
    root: str | os.PathLike[str],
) -> IOResult[tuple[ListedSession, ...], GitFailure | StorageFailure]:
    """Every stored log, the least recently changed first. A damaged log is listed too, and hides no other."""
    root = Path(os.path.abspath(root))

    def read_all() -> tuple[ListedSession, ...]:
        listed = []
        for id in state_files(root):
            with suppress(FileNotFoundError):
                at = datetime.fromtimestamp(session_state_file(root, id).stat().st_mtime, UTC)
                log = split(read_log(root, id))
                found = log.failure() if isinstance(log, Failure) else log.unwrap()
                listed.append(ListedSession(id=id, modified_at=at, log=found))
        return tuple(sorted(listed, key=lambda listing: listing.modified_at))

    with Do[GitFailure | StorageFailure]() as fx:
        await fx(make_plumbing(root).head_ref())  # a mistyped root must not pass for a store with no sessions
        with failing_as(fx, "session.read"):
            return IOSuccess(await in_thread(read_all))
    return IOFailure(fx.failure)


@observed("preview_session")
async def preview_session(
    root: str | os.PathLike[str], id: str
) -> IOResult[SessionPreview, SessionPreviewFailure]:
    """What `land_session` would change if it ran now, or why it would refuse. The log is left as it is."""
    root = Path(os.path.abspath(root))
    with Do[SessionPreviewFailure]() as fx:
        session, git = await fx(resume_session(root, id)), make_plumbing(root)
        bar, onto = await fx(load_write_bar(root)), await base_for(fx, git, session, True)
        pending = None if session.pending is None else await fx(git.rev_parse(session.pending))
        if pending is not None and await fx(git.is_ancestor(pending, onto)):
            return IOSuccess(SessionPreview(session, onto))

        def preview(view: HeadView) -> SessionPreview:
            ops = session.ops if view.sha == session.base_sha else with_free_slots(view, session.ops)
            staged = complete(view, ops, scope_of(session.ref), bar, instant()).staged
            sources = {op.to: op.path for op in ops if isinstance(op, Vacate)}
            changes = []
            for path, content in sorted(staged.files.items()):
                old = view.get(sources.get(path, path))
                before = old.html if old else ""
                after = before if content is None or isinstance(content, Blob) else content.decode()
                if content is not None and (after != before or path in sources):
                    changes.append(FileChange(old.path if old else None, path, before, after))
            return SessionPreview(
                session, onto, tuple(changes), tuple(staged.contradictions), tuple(staged.violations)
            )

        return IOSuccess(await consult(fx, root, await fx(load_head(root, onto)), preview))
    return IOFailure(fx.failure)
