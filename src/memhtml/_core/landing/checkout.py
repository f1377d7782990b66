"""Move a ref together with its checkout, under the locks that keep other writers and git itself out."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from datetime import timedelta
from pathlib import Path
from typing import ClassVar, Literal, NamedTuple, TypeAlias, final

from returns.io import IOFailure, IOResult, IOSuccess

from memhtml._core.git.layout import layout_of
from memhtml._core.git.objects import Change
from memhtml._core.git.plumbing import Plumbing, path_strings, plumbing_for
from memhtml._core.git.process import is_bare, off_loop
from memhtml._core.git.refs import head_ref, is_ref_name
from memhtml._core.landing.locks import CHECKOUT_WAIT, DirectoryLock, hold_checkout
from memhtml._core.landing.phases import advance, hold_index, release_pack
from memhtml._core.landing.recovery.note import Move, read_note, write_note
from memhtml._core.landing.recovery.power_cuts import mend_zeroed_files
from memhtml._core.landing.recovery.races import note_landing
from memhtml._core.landing.recovery.repairs import recover, review_last_landing
from memhtml._core.landing.recovery.site import Site
from memhtml._core.os.files import failing_as
from memhtml._core.os.threads import in_thread
from memhtml._values import frozen
from memhtml.effect import Do, Raise
from memhtml.effect.events import logger
from memhtml.effect.guard import Guard
from memhtml.failures import CheckoutLocked, GitFailure, StorageFailure

LandingFailure: TypeAlias = CheckoutLocked | GitFailure | StorageFailure
"""How moving a ref can fail."""


@final
@frozen(kw_only=True)
class Landed:
    """The ref moved. ``worktree_synced`` says that it is checked out here, and the checkout followed."""

    kind: ClassVar[Literal["landed"]] = "landed"
    worktree_synced: bool


@final
@frozen(kw_only=True)
class Raced:
    """The branch was not moved, because someone else got there first.

    Either it now points to ``tip`` and not to the expected commit, or another program undid the change to the checkout.
    """

    kind: ClassVar[Literal["raced"]] = "raced"
    tip: str | None


@final
@frozen(kw_only=True)
class WorktreeDirty:
    """The checkout holds uncommitted work at ``paths``, which the commit changes. Nothing moved."""

    kind: ClassVar[Literal["worktree-dirty"]] = "worktree-dirty"
    paths: tuple[str, ...]


Landing: TypeAlias = Landed | Raced | WorktreeDirty
"""What `land_on_ref` did."""


class RefMove(NamedTuple):
    """A move of ``ref`` from ``expected`` to ``to_sha``, while its checkout holds ``from_sha``.

    ``adopted`` are untracked files that the commit adds as they are, so they do not count as uncommitted work.
    """

    ref: str
    expected: str | None
    from_sha: str | None
    to_sha: str
    adopted: Sequence[str] = ()


def require_ref(fx: Raise[StorageFailure], ref: str) -> None:
    if not is_ref_name(ref):
        advice = "Give a full name, such as refs/heads/main."
        fx.fail(StorageFailure(operation="session.ref", reason=f"{ref!r} is not a ref name", advice=advice))


async def checked_out_ref(fx: Raise[GitFailure], root: Path, git: Plumbing) -> str | None:
    """The branch whose files are in ``root``. A bare store has none, whichever its ``HEAD`` names."""
    return None if is_bare(root) else await fx(git.head_ref())


async def land_on_ref(
    root: Path,
    *,
    ref: str,
    expected: str | None,
    from_sha: str,
    to_sha: str,
    paths: Sequence[str] = (),
    git: Plumbing | None = None,
    wait: timedelta = CHECKOUT_WAIT,
) -> IOResult[Landing, LandingFailure]:
    """Move ``ref`` from ``expected`` (``None``: absent) to ``to_sha``, with its checkout, under the checkout lock.

    ``from_sha`` is the commit that the checkout holds. Uncommitted work at a path that changes, or at any of
    ``paths``, stops it. It first repairs whatever a killed writer left. After a failure the checkout matches the
    ref, which may have moved.
    """
    with Do[LandingFailure]() as fx:
        root, paths = Path(root).absolute(), path_strings(paths or ())
        move = RefMove(ref=ref, expected=expected, from_sha=from_sha, to_sha=to_sha)
        # Fail here if this is no store, before the lock creates directories in it.
        await fx(off_loop("rev-parse", layout_of, root))
        require_ref(fx, ref)
        async with open_checkout(
            fx, root, plumbing_for(root, (lambda _: git) if git else None), wait
        ) as checkout:
            return IOSuccess(await checkout.land(fx, move, paths))
    return IOFailure(fx.failure)


@asynccontextmanager
async def open_checkout(
    fx: Raise[LandingFailure], root: Path, git: Plumbing, wait: timedelta, outer: Guard | None = None
) -> AsyncIterator["Checkout"]:
    """Take the checkout lock, as `hold_checkout` does, and repair what a killed writer left."""
    async with hold_checkout(fx, root, wait, outer) as lock:
        yield Checkout(root, git, lock, wait, await recover(fx, root, git))


class Checkout(NamedTuple):
    """A work tree that `open_checkout` has locked and repaired."""

    root: Path
    git: Plumbing
    lock: DirectoryLock
    wait: timedelta
    notices: Sequence[str] = ()

    async def land(self, fx: Raise[LandingFailure], move: RefMove, paths: Sequence[str] = ()) -> Landing:
        """Move the ref, and the work tree that has it checked out. ``paths`` must be clean as well.

        After a failure or a lost race the rollback may itself have failed, so call `recover` before landing again.
        """
        git = self.git
        try:
            if await checked_out_ref(fx, self.root, git) == move.ref:
                return await self._land_checked_out(fx, move, paths, here=True)
            if (tip := await fx(git.rev_parse(move.ref))) != move.expected:
                return Raced(tip=tip)
            if worktree := await fx(git.other_checkout(move.ref)):
                async with open_checkout(fx, worktree, git, self.wait) as other:
                    return await other._land_checked_out(fx, move, (), here=False)
            if await advance(fx, git, move.ref, move.expected, move.to_sha, None):
                return Landed(worktree_synced=False)
            return Raced(tip=await fx(git.rev_parse(move.ref)))
        finally:
            release_pack(self.root, move.to_sha)

    async def _land_checked_out(
        self, fx: Raise[LandingFailure], move: RefMove, paths: Sequence[str], *, here: bool
    ) -> Landing:
        git, root = self.git, self.root
        async with hold_index(fx, root, git) as index:
            if (tip := await fx(git.rev_parse(move.ref))) != move.expected:
                return Raced(tip=tip)
            if index.waited and await fx(off_loop("symbolic-ref", head_ref, root)) != move.ref:
                return Raced(tip=tip)
            # Again, now that git is locked out: this landing will take the place of the last in the note.
            await review_last_landing(site := Site(fx, root, git, tips={move.ref: tip}))
            if not site.committed:
                changes = await fx(git.diff_trees(move.from_sha, move.to_sha))
                if dirty := await self._uncommitted(site, move, changes, paths):
                    return WorktreeDirty(paths=dirty)
                if self.lock.taken_over():
                    fx.fail(CheckoutLocked(waited=0))
                if await self._move_or_roll_back(fx, move, changes):
                    return Landed(worktree_synced=here)
            return Raced(tip=await fx(git.rev_parse(move.ref)))

    async def _uncommitted(
        self, site: Site, move: RefMove, changes: Sequence[Change], paths: Sequence[str]
    ) -> tuple[str, ...]:
        dirty = await site.fx(self.git.obstructions(self.root, changes))
        if dirty and await mend_zeroed_files(site, dirty):
            dirty = await site.fx(self.git.obstructions(self.root, changes))
        if others := sorted(set(paths) - {change.path for change in changes}):
            dirty += await site.fx(self.git.dirty_paths(others))
        return tuple(sorted(set(dirty) - set(move.adopted)))

    async def _move_or_roll_back(
        self, fx: Raise[LandingFailure], move: RefMove, changes: Sequence[Change]
    ) -> bool:
        git, root, torn = self.git, self.root, False

        async def check_out() -> None:
            nonlocal torn
            torn = True
            with failing_as(moving, "checkout.record"):
                await in_thread(_note_move, root, move)
            await moving(git.move_checkout(root, move.from_sha, move.to_sha, changes))
            torn = False

        with Do[LandingFailure]() as moving:
            if moved := await advance(moving, git, move.ref, move.expected, move.to_sha, check_out):
                await in_thread(note_landing, root, move.ref, move.from_sha, move.to_sha, changes)
            else:
                await self._roll_back(torn=False)
            return moved
        await self._roll_back(torn=torn)
        fx.fail(moving.failure)

    async def _roll_back(self, *, torn: bool) -> None:
        with Do[GitFailure | StorageFailure]() as fx:
            await recover(fx, self.root, self.git, torn=torn)
            return
        logger().warning("the next write will repair the checkout; now, %s", fx.failure)


def _note_move(root: Path, move: RefMove) -> None:
    """Tell the next writer of the move, in case we are killed. Raises ``OSError``."""
    noted = Move(move.ref, move.from_sha, move.to_sha, move.adopted)
    write_note(root, read_note(root)._replace(move=noted))
