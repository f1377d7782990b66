"""Failures of a session's log."""

from datetime import datetime
from typing import ClassVar, Final, Literal, final

import attrs

from memhtml.failures import TaggedFailure

LOG_MOVED: Final = "session.moved"
"""The tag of `SessionMoved`."""
SESSION_PENDING: Final = "session.pending"
"""The tag of `SessionPending`."""


@final
@attrs.frozen(kw_only=True)
class SessionLocked(TaggedFailure):
    """Another writer holds this session's lock: the process ``pid``, from ``since``, if that is known."""

    tag: ClassVar[Literal["session.locked"]] = "session.locked"
    id: str
    pid: int | None = attrs.field(default=None, eq=False)
    since: datetime | None = attrs.field(default=None, eq=False)

    @property
    def suggestions(self) -> tuple[str, ...]:
        return (f"Let it finish, then look at `memhtml session status --id {self.id}`.",)

    def __str__(self) -> str:
        holder = f" (process {self.pid}, since {self.since:%Y-%m-%d %H:%M:%S %Z})" if self.since else ""
        return f"session.locked: another writer{holder} is at work on session {self.id}"


@final
@attrs.frozen(kw_only=True)
class SessionMoved(TaggedFailure):
    """The log no longer holds the ops that the caller read. Nothing was written."""

    tag: ClassVar[Literal["session.moved"]] = LOG_MOVED
    id: str

    @property
    def suggestions(self) -> tuple[str, ...]:
        return ("Read the log again with `resume_session`, and decide afresh.",)

    def __str__(self) -> str:
        return f"session.moved: the log of session {self.id} changed after it was read"


@final
@attrs.frozen(kw_only=True)
class SessionExists(TaggedFailure):
    """A session with this id already has a log."""

    tag: ClassVar[Literal["session.exists"]] = "session.exists"
    id: str

    @property
    def suggestions(self) -> tuple[str, ...]:
        return ("Go on with that session, choose another id, or discard its log with --force.",)

    def __str__(self) -> str:
        return f"session.exists: session {self.id} already has a log"


@final
@attrs.frozen(kw_only=True)
class SessionPending(TaggedFailure):
    """The log names a commit that may have landed, so its ops cannot be replaced yet."""

    tag: ClassVar[Literal["session.pending"]] = SESSION_PENDING
    id: str
    pending: str

    @property
    def suggestions(self) -> tuple[str, ...]:
        return (f"Run `memhtml session commit --id {self.id}`.",)

    def __str__(self) -> str:
        return f"session.pending: {self.pending} may have landed; `memhtml session commit --id {self.id}` settles it"
