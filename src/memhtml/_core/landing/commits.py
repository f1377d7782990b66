"""Word a commit message, and land commits at the tip of a branch."""

import os
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from datetime import timedelta
from pathlib import Path
from typing import TypeAlias, TypeVar

import attrs
from returns.result import Failure

from memhtml._core.format.secrets import redacted
from memhtml._core.format.text import flatten, utf16_len
from memhtml._core.git.formats.packs import has_many, repack_if_due
from memhtml._core.git.layout import known_layout, layout_of
from memhtml._core.git.objects import Files, NewCommit
from memhtml._core.git.plumbing import Plumbing, PlumbingFactory, plumbing_for
from memhtml._core.git.process import is_bare, off_loop
from memhtml._core.landing.checkout import Checkout, Raced, RefMove, WorktreeDirty, open_checkout, require_ref
from memhtml._core.landing.phases import build_commits, hold_index, without_a_log
from memhtml._core.landing.recovery.repairs import recover
from memhtml._core.landing.waits import QUEUE_WAIT
from memhtml._core.os.arguments import one_of, string
from memhtml._core.os.authorship import client_name, device_name
from memhtml._core.planning.ops import SCOPES, CommitScope
from memhtml.effect import Do, Raise, split
from memhtml.effect.events import logger, note
from memhtml.failures import (
    BranchMoved,
    BranchUnusable,
    CheckoutLocked,
    DirtyTree,
    GitFailure,
    StorageFailure,
)

_SUBJECT_UNITS = 72


def one_line(text: str) -> str:
    """The text on one line, without control characters, which would act on the terminal in ``git log``."""
    return flatten(text if text.isprintable() else re.sub("[\x00-\x1f\x7f-\x9f\ud800-\udfff]", " ", text))


def subject(operation: str, summary: str) -> str:
    summary = one_line(summary) or "(untitled)"
    if utf16_len(summary) > _SUBJECT_UNITS:
        kept = summary.encode("utf-16-le")[: 2 * (_SUBJECT_UNITS - 1)]
        summary = kept.decode("utf-16-le", "ignore").rstrip(" ") + "…"
    return f"memhtml({operation}): {summary}"


def message(operation: str, summary: str, **trailers: str | None) -> str:
    """A subject, then a ``Memhtml-<Name>`` trailer for each value given, for the client and for the device."""
    trailers |= {"client": redacted(client_name() or "python"), "device": redacted(device_name())}
    return _worded(operation, redacted(summary), trailers)


def _worded(operation: str, summary: str, trailers: Mapping[str, str | None]) -> str:
    lines = "".join(
        f"Memhtml-{name.title()}: {one_line(value)}\n" for name, value in trailers.items() if value
    )
    return f"{subject(operation, summary)}\n" + (f"\n{lines}" if lines else "")


def commit_subject(summary: str, scope: CommitScope = "session") -> str:
    """``memhtml(<scope>): <summary>`` on one line. The summary is cut to 72 UTF-16 units, and never empty."""
    return subject(one_of("scope", scope, SCOPES), summary)


def commit_message(summary: str, session_id: str, scope: CommitScope = "session") -> str:
    """The subject, a blank line and a ``Memhtml-Session`` trailer."""
    scope = one_of("scope", scope, SCOPES)
    return _worded(scope, summary, {"session": string("session_id", session_id)})


T = TypeVar("T")
TipFailure: TypeAlias = CheckoutLocked | DirtyTree | GitFailure | StorageFailure

TIP_WAIT = QUEUE_WAIT
_TRIES = 20


async def tidy_packs(root: Path) -> None:
    """Start a repack if one is due, once the locks are released. A failure is only logged."""
    with suppress(OSError):
        if (layout := known_layout(root)) and not has_many(layout.packs):  # quicker than a visit to a thread
            return
    if isinstance(result := split(await off_loop("repack", repack_if_due, root)), Failure):
        logger().info("%s", result.failure())


async def branch_of(fx: Raise[GitFailure | StorageFailure], git: Plumbing, ref: str | None) -> str:
    """``ref``, or else the branch that is checked out."""
    branch = ref or await fx(git.head_ref())
    if branch is None:
        advice = "Check out a branch, as with `git switch main`; a commit on no branch is easily lost."
        fx.fail(
            GitFailure(
                command="symbolic-ref",
                exit_code=1,
                reason="HEAD is detached",
                advice=advice,
                cause=BranchUnusable,
            )
        )
    require_ref(fx, branch)
    return branch


@attrs.define(eq=False, repr=False)
class Tip:
    """The tip of a branch while the checkout lock is held. ``sha`` is ``None`` until its first commit."""

    root: Path
    ref: str
    sha: str | None
    git: Plumbing
    _fx: Raise[TipFailure]
    _race: Raise[Raced]
    _checkout: Checkout

    @property
    def notices(self) -> tuple[str, ...]:
        """What the repairs found and had to leave, for the warnings of a change."""
        return tuple(self._checkout.notices)

    async def commit(self, files: Files, text: str, *, adopted: Sequence[str] = ()) -> str:
        """Commit ``files`` and land them. ``adopted`` is as in `RefMove`."""
        [sha] = await self.build([NewCommit(files, text)])
        await self.move_to(sha, adopted=adopted)
        return sha

    async def build(self, commits: Sequence[NewCommit]) -> list[str]:
        """Store each commit on the one before, starting from the tip, and give their ids."""
        parents = [self.sha] if self.sha else []
        return await build_commits(self._fx, self.git, parents, commits, packed=is_bare(self.root))

    async def move_to(self, sha: str, *, adopted: Sequence[str] = ()) -> None:
        """Move the branch and its checkout to a commit that is already stored."""
        move = RefMove(ref=self.ref, expected=self.sha, from_sha=self.sha, to_sha=sha, adopted=adopted)
        async with without_a_log(self._fx, self.git):
            landing = await self._checkout.land(self._fx, move)
            if isinstance(landing, Raced):
                self._race.fail(landing)
            if isinstance(landing, WorktreeDirty):
                self._fx.fail(DirtyTree(paths=landing.paths))
            self.sha = sha


async def at_tip(
    fx: Raise[TipFailure],
    root: Path,
    work: Callable[[Tip], Awaitable[T]],
    *,
    ref: str | None = None,
    plumbing: PlumbingFactory | None = None,
    wait: timedelta = TIP_WAIT,
) -> T:
    """Run ``work`` under the checkout lock, after repairing what a killed writer left. ``root`` is absolute.

    ``work`` starts again if a program that takes no lock moves the branch under it.
    """
    git = plumbing_for(root, plumbing)
    # Nothing before the lock may cost a thread or a child, since any number of calls can be here at once.
    if not os.path.lexists(root / ".git") and not known_layout(root):
        await fx(
            off_loop("rev-parse", layout_of, root)
        )  # fails before the lock makes folders in what is no store
    async with open_checkout(fx, root, git, wait) as checkout:
        for tries in range(_TRIES):
            branch = await branch_of(fx, git, ref)
            # A program that keeps committing would win every race, so after two it is locked out of the work too.
            with Do[Raced]() as race:
                async with hold_index(fx, root, git) if tries > 1 else nullcontext():
                    sha = await fx(git.rev_parse(branch))
                    answer = await work(Tip(root, branch, sha, git, fx, race, checkout))
                break
            note(
                "retry", f"{branch} moved to {race.failure.tip}; trying again", attempt=tries + 1, tag="raced"
            )
            await recover(fx, root, git)  # in case the rollback after the lost race failed
        else:
            advice = "Stop the program that commits here without the checkout lock, then try again."
            fx.fail(
                GitFailure(
                    command="update-ref",
                    reason=f"{branch} moved {_TRIES} times",
                    advice=advice,
                    cause=BranchMoved,
                )
            )
    await tidy_packs(root)
    return answer
