"""Look at logs without changing them."""

import os
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeAlias

import attrs
from returns.io import IOFailure, IOResult, IOSuccess
from returns.result import Failure

from memhtml._core.engine.config import StoreConfigInvalid, load_write_bar
from memhtml._core.engine.ops import Vacate
from memhtml._core.engine.repoints import with_free_slots
from memhtml._core.engine.staging import Contradiction
from memhtml._core.engine.violations import Violation, scope_of
from memhtml._core.git.objects import Blob
from memhtml._core.head.cache import consult
from memhtml._core.os.clock import instant
from memhtml._core.os.files import storage_failure
from memhtml._core.os.threads import in_thread
from memhtml.effect import Do, split
from memhtml.failures import GitFailure, StorageFailure
from memhtml.git import make_plumbing
from memhtml.head import HeadView, load_head
from memhtml.session._landing import base_for, complete
from memhtml.session._log import Session, read_log, resume_session, session_state_file
from memhtml.session._prune import state_files

SessionPreviewFailure: TypeAlias = StoreConfigInvalid | GitFailure | StorageFailure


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
        return tuple(sorted(listed, key=lambda it: it.modified_at))

    with Do[GitFailure | StorageFailure]() as fx:
        await fx(make_plumbing(root).head_ref())  # a mistyped root must not pass for a store with no sessions
        try:
            return IOSuccess(await in_thread(read_all))
        except OSError as error:
            fx.fail(storage_failure("session.read", error))
    return IOFailure(fx.failure)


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
