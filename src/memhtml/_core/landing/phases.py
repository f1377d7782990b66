"""Move the checkout and then the ref, and repair what an earlier attempt left. Every commit lands here."""

import json
import logging
import os
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import ClassVar, Literal, TypeAlias, final

import attrs
from returns.io import IOFailure, IOResult, IOSuccess
from returns.result import Success

from memhtml._core.git.damage import mend_blank_files, mend_index
from memhtml._core.git.index import IndexLock, index_lock_of
from memhtml._core.git.layout import layout_of
from memhtml._core.git.lease import child_was_killed, remove_abandoned_locks, remove_locks
from memhtml._core.git.objects import Change, recent_builds
from memhtml._core.git.plumbing import Plumbing, is_unwrapped, make_plumbing, path_strings
from memhtml._core.git.private import private_path
from memhtml._core.git.process import GitFx, attempt, off_loop
from memhtml._core.git.refs import head_ref, is_ref_name, ref_locks, sync_ref
from memhtml._core.git.rescue import note_landing, review_last_landing, undo_partial_commit
from memhtml._core.landing.locks import CHECKOUT_WAIT, DirectoryLock, hold_checkout
from memhtml._core.os.arguments import strings
from memhtml._core.os.files import failing_as, ignored_directory, storage_failure, write_atomically
from memhtml._core.os.threads import in_thread
from memhtml.effect import Do, Raise, split
from memhtml.effect.events import note
from memhtml.effect.guard import Guard
from memhtml.failures import CheckoutLocked, GitFailure, StorageFailure

LandingFailure: TypeAlias = CheckoutLocked | GitFailure | StorageFailure
"""How moving a ref can fail."""

_VERSION = 1
_RECORD = Path(".memhtml/run/landing.json")


@final
@attrs.frozen(kw_only=True)
class Landed:
    """The ref moved. ``worktree_synced`` says that it is checked out here, and the checkout followed."""

    kind: ClassVar[Literal["landed"]] = "landed"
    worktree_synced: bool


@final
@attrs.frozen(kw_only=True)
class Raced:
    """The branch was not moved, because someone else got there first.

    Either it now points to ``tip`` and not to the expected commit, or another program undid the change to the checkout.
    """

    kind: ClassVar[Literal["raced"]] = "raced"
    tip: str | None


@final
@attrs.frozen(kw_only=True)
class WorktreeDirty:
    """The checkout holds uncommitted work at ``paths``, which the commit changes. Nothing moved."""

    kind: ClassVar[Literal["worktree-dirty"]] = "worktree-dirty"
    paths: tuple[str, ...]


Landing: TypeAlias = Landed | Raced | WorktreeDirty
"""What `land_on_ref` did."""


@attrs.frozen(kw_only=True)
class RefMove:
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
        async with open_checkout(fx, root, git or make_plumbing(root), wait) as checkout:
            return IOSuccess(await checkout.land(fx, move, paths))
    return IOFailure(fx.failure)


@asynccontextmanager
async def open_checkout(
    fx: Raise[LandingFailure], root: Path, git: Plumbing, wait: timedelta, outer: Guard | None = None
) -> AsyncIterator["Checkout"]:
    """Take the checkout lock, as `hold_checkout` does, and repair what a killed writer left."""
    async with hold_checkout(fx, root, wait, outer) as lock:
        await recover(fx, root, git)
        yield Checkout(root, git, lock, wait)


@asynccontextmanager
async def hold_index(fx: Raise[GitFailure], root: Path, *, throughout: bool) -> AsyncIterator[IndexLock]:
    """Share one `IndexLock` among the steps of the body. The caller holds the checkout lock.

    With ``throughout``, or if a killed writer left it, it is held until the body ends. Otherwise each step takes it
    for itself, so that a test's wrapper can run git between two steps.
    """

    def take(fx: GitFx) -> tuple[IndexLock, bool]:
        lock = index_lock_of(fx, root)
        return lock, (throughout or lock.is_abandoned(fx)) and lock.take(fx)

    lock, taken = await fx(off_loop("update-index", take))
    try:
        with lock.shared():
            yield lock
    finally:
        if taken:
            lock.release()


@attrs.frozen
class Checkout:
    """A work tree that `open_checkout` has locked and repaired."""

    root: Path
    git: Plumbing
    lock: DirectoryLock
    wait: timedelta

    async def land(self, fx: Raise[LandingFailure], move: RefMove, paths: Sequence[str] = ()) -> Landing:
        """Move the ref, and the work tree that has it checked out. ``paths`` must be clean as well.

        After a failure or a lost race the rollback may itself have failed, so call `recover` before landing again.
        """
        git = self.git
        try:
            if await fx(git.head_ref()) == move.ref:
                return await self._land_checked_out(fx, move, paths, here=True)
            if (tip := await fx(git.rev_parse(move.ref))) != move.expected:
                return Raced(tip=tip)
            if worktree := await fx(git.other_checkout(move.ref)):
                async with open_checkout(fx, worktree, git, self.wait) as other:
                    return await other._land_checked_out(fx, move, (), here=False)
            if await _swap(fx, git, move):
                return Landed(worktree_synced=False)
            return Raced(tip=await fx(git.rev_parse(move.ref)))
        finally:
            if isinstance(layout := split(attempt("rev-parse", layout_of, self.root)), Success):
                recent_builds(layout.unwrap().common_dir).release_pack(move.to_sha)

    async def _land_checked_out(
        self, fx: Raise[LandingFailure], move: RefMove, paths: Sequence[str], *, here: bool
    ) -> Landing:
        git, root = self.git, self.root
        async with hold_index(fx, root, throughout=is_unwrapped(git)) as index:
            if (tip := await fx(git.rev_parse(move.ref))) != move.expected:
                return Raced(tip=tip)
            if index.waited and await fx(off_loop("symbolic-ref", head_ref, root)) != move.ref:
                return Raced(tip=tip)
            # Again, now that git is locked out: this landing will replace the note of the last.
            if not await fx(off_loop("update-ref", review_last_landing, root, {move.ref: tip})):
                changes = await fx(git.diff_trees(move.from_sha, move.to_sha))
                if dirty := await self._uncommitted(fx, move, changes, paths):
                    return WorktreeDirty(paths=dirty)
                if self.lock.taken_over():
                    fx.fail(CheckoutLocked(waited=0))
                if await _move_and_swap(fx, root, git, move, changes):
                    return Landed(worktree_synced=here)
            return Raced(tip=await fx(git.rev_parse(move.ref)))

    async def _uncommitted(
        self, fx: Raise[GitFailure], move: RefMove, changes: Sequence[Change], paths: Sequence[str]
    ) -> tuple[str, ...]:
        dirty = await fx(self.git.obstructions(self.root, changes))
        if dirty:
            mended = await fx(off_loop("checkout-index", mend_blank_files, self.root, dirty))
            dirty = await fx(self.git.obstructions(self.root, changes)) if mended else dirty
        if others := sorted(set(paths) - {change.path for change in changes}):
            dirty += await fx(self.git.dirty_paths(others))
        return tuple(sorted(set(dirty) - set(move.adopted)))


async def _swap(fx: Raise[GitFailure], git: Plumbing, move: RefMove) -> bool:
    await fx(git.mark("before", "swap"))
    if await fx(git.update_ref(move.ref, move.to_sha, move.expected)) == "raced":
        return False
    await fx(git.mark("after", "swap"))
    return True


async def _move_and_swap(
    fx: Raise[LandingFailure], worktree: Path, git: Plumbing, move: RefMove, changes: Sequence[Change]
) -> bool:
    # The checkout goes first: were the ref ahead of the index, git would show the new files as staged deletions.
    await fx(git.mark("before", "checkout"))
    torn = True
    with Do[LandingFailure]() as moving:
        await _write_record(moving, worktree, move)
        await moving(git.move_checkout(worktree, move.from_sha, move.to_sha, changes))
        torn = False
        await moving(git.mark("after", "checkout"))
        if moved := await _swap(moving, git, move):
            await in_thread(note_landing, worktree, move.ref, move.from_sha, move.to_sha, changes)
            _remove_record(worktree)
        else:
            await _roll_back(worktree, git, torn=False)
        return moved
    await _roll_back(worktree, git, torn=torn)
    fx.fail(moving.failure)


async def _roll_back(worktree: Path, git: Plumbing, *, torn: bool) -> None:
    with Do[GitFailure | StorageFailure]() as fx:
        return await recover(fx, worktree, git, torn=torn)
    logging.getLogger("memhtml").warning("the next write will repair the checkout; now, %s", fx.failure)


async def _write_record(fx: Raise[StorageFailure], worktree: Path, move: RefMove) -> None:
    """Record the move for the next writer, in case we are killed. Release 1.0 needs ``torn``."""
    record = {"version": _VERSION, "torn": True, **attrs.asdict(move)}
    with failing_as(fx, "checkout.record"):
        ignored_directory(worktree, "run")
        await in_thread(write_atomically, worktree / _RECORD, json.dumps(record).encode())


def _read_record(fx: Raise[StorageFailure], worktree: Path) -> tuple[RefMove, float] | None:
    """The move that was interrupted and when it began. A damaged record is dropped: git status shows what is left."""
    try:
        record = json.loads((worktree / _RECORD).read_bytes())
        if (version := record.pop("version")) > _VERSION:
            reason = f"{_RECORD} has format version {version}; this memhtml knows {_VERSION}"
            fx.fail(StorageFailure(operation="checkout.record", reason=reason, advice="Upgrade memhtml."))
        del record["torn"]
        move = RefMove(**record)
        strings("adopted", move.adopted)
        if is_ref_name(move.ref) and (move.to_sha + (move.from_sha or "")).isprintable():
            return move, (worktree / _RECORD).stat().st_mtime
    except FileNotFoundError:
        return None
    except OSError as error:
        fx.fail(storage_failure("checkout.record", error))
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        pass
    _remove_record(worktree)
    return None


def _remove_record(worktree: Path) -> None:
    with suppress(OSError):  # if the record stays, the next writer finds nothing to repair
        os.unlink(worktree / _RECORD)


async def recover(
    fx: Raise[GitFailure | StorageFailure], worktree: Path, git: Plumbing, *, torn: bool = True
) -> None:
    """Repair what a kill, a power cut or a racing git command left. The caller holds the checkout lock.

    ``torn`` is false only if the caller knows that the interrupted move wrote its files whole.
    """
    with failing_as(fx, "checkout.record"):
        await in_thread(private_path, worktree, ".memhtml/run")
    if child_was_killed(worktree):
        await fx(off_loop("update-index", remove_abandoned_locks, worktree))
    record = _read_record(fx, worktree)
    async with hold_index(fx, worktree, throughout=bool(record) and is_unwrapped(git)):
        await fx(off_loop("read-tree", mend_index, worktree))
        if record:
            await _undo(fx, worktree, git, *record, torn=torn)
            _remove_record(worktree)
        await fx(off_loop("update-ref", review_last_landing, worktree, {}))


async def _undo(
    fx: Raise[GitFailure], worktree: Path, git: Plumbing, move: RefMove, began: float, *, torn: bool
) -> None:
    """Make the checkout match HEAD after a move that was interrupted."""
    for sha in filter(None, (move.to_sha, move.from_sha)):
        if not await fx(git.rev_parse(sha)):
            return

    def mend_ref(fx: GitFx) -> bool:
        if torn:  # a power cut may have taken the child's claim, but this record was synced
            remove_locks(ref_locks(fx, worktree, move.ref), began, move.to_sha)
        return undo_partial_commit(fx, worktree, move.ref, move.from_sha, move.to_sha, move.adopted)

    torn = await fx(off_loop("update-ref", mend_ref)) or torn
    await fx(git.restore_checkout(worktree, move.from_sha, move.to_sha, torn=torn, keep=move.adopted))
    # The dead writer may have moved the ref without syncing it, and a retry is about to acknowledge that.
    await fx(off_loop("update-ref", sync_ref, worktree, move.ref))
    note("repair", f"put the checkout in {worktree} back in step with its branch", what="checkout")
