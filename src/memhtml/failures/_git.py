"""`GitFailure`, and a subclass for each cause of one that needs its own handling."""

from __future__ import annotations

from typing import ClassVar, final

import attrs

from memhtml._values import frozen
from memhtml.failures._shared import TaggedFailure


@frozen(kw_only=True)
class GitFailure(TaggedFailure):
    """git failed, ran out of time or could not start; ``exit_code`` is ``None`` for the last two.

    ``command`` is the subcommand alone and ``reason`` a recognised cause, so neither carries a record's text.
    git's own words go to the ``memhtml`` logger.

    ``cause`` is the subclass that says what happened, if one does. `Store` returns that subclass. Sessions,
    `Plumbing` and `load_head` return this class itself, as the TypeScript API does.
    """

    tag: ClassVar[str] = "GitFailure"
    code: ClassVar[str] = "ERR_GIT"
    command: str
    exit_code: int | None = None
    reason: str = ""
    advice: str = ""
    cause: type[GitFailure] | None = attrs.field(default=None, eq=False, repr=False)

    @property
    def suggestions(self) -> tuple[str, ...]:
        return (self.advice or "Run `git status` in the store. The log has what git said.",)

    def __str__(self) -> str:
        status = "" if self.exit_code is None else f" (exit {self.exit_code})"
        failed = f"git {self.command} failed{status}"
        return f"{self.reason}; {failed}" if self.reason else failed


@final
class StoreNotFound(GitFailure):
    """The folder is not a store: it is missing, or holds no git repository."""

    __slots__ = ()
    tag: ClassVar[str] = "store.not-found"
    code: ClassVar[str] = "ERR_NO_STORE"


@final
class StoreUntrusted(GitFailure):
    """The store belongs to another user, and git has not been told to trust it."""

    __slots__ = ()
    tag: ClassVar[str] = "store.untrusted"
    code: ClassVar[str] = "ERR_STORE_UNTRUSTED"


@final
class StoreDamaged(GitFailure):
    """One of git's objects, or its index, is missing or corrupt."""

    __slots__ = ()
    tag: ClassVar[str] = "store.damaged"
    code: ClassVar[str] = "ERR_STORE_DAMAGED"


@final
class RevisionNotFound(GitFailure):
    """A revision names no commit, or the branch has none yet."""

    __slots__ = ()
    tag: ClassVar[str] = "git.no-revision"
    code: ClassVar[str] = "ERR_REVISION_NOT_FOUND"


@final
class BranchUnusable(GitFailure):
    """There is no branch to commit on: ``HEAD`` is detached, or the ref is symbolic or is being rebased."""

    __slots__ = ()
    tag: ClassVar[str] = "git.branch-unusable"
    code: ClassVar[str] = "ERR_BRANCH_UNUSABLE"


@final
class CleanFilterApplies(GitFailure):
    """A git filter such as git-crypt's applies to a record's path. It would not be run, so nothing was committed."""

    __slots__ = ()
    tag: ClassVar[str] = "git.clean-filter"
    code: ClassVar[str] = "ERR_CLEAN_FILTER"


@final
class GitUnavailable(GitFailure):
    """git is not installed, or is too old."""

    __slots__ = ()
    tag: ClassVar[str] = "git.unavailable"
    code: ClassVar[str] = "ERR_GIT_UNAVAILABLE"


@final
class GitLocked(GitFailure):
    """Another git program holds one of git's own locks, such as ``index.lock``. Try again."""

    __slots__ = ()
    tag: ClassVar[str] = "git.locked"
    code: ClassVar[str] = "ERR_GIT_LOCKED"


@final
class GitTimedOut(GitFailure):
    """git gave no answer within its time limit, and was stopped. Try again."""

    __slots__ = ()
    tag: ClassVar[str] = "git.timed-out"
    code: ClassVar[str] = "ERR_GIT_TIMED_OUT"


@final
class BranchMoved(GitFailure):
    """A program that does not take the checkout lock moved the branch first. Try again."""

    __slots__ = ()
    tag: ClassVar[str] = "git.branch-moved"
    code: ClassVar[str] = "ERR_BRANCH_MOVED"
