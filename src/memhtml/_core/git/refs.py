"""Name, find and move refs."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Final

from memhtml._core.git.index import checkout_still_holds, index_lock_of
from memhtml._core.git.layout import Layout, layout_of
from memhtml._core.git.lease import leases_in, run_writer
from memhtml._core.git.objects import recent_builds, resolve_commit
from memhtml._core.git.process import GitFx, decode, run_git
from memhtml._core.git.settings import may_set
from memhtml._core.os.files import sync_descriptor, sync_directory, write_all
from memhtml.failures import BranchUnusable, GitFailure

DEFAULT_REF: Final = "refs/heads/main"
"""Where a session lands unless told otherwise, whichever branch is checked out."""

REFLOG_MESSAGE: Final = "memhtml: land"

NEXT_TIP: Final = ".memhtml/run/next-tip"
"""The new content of a branch's file while it is being moved."""


def is_ref_name(ref: str) -> bool:
    """Whether this is a full name under ``refs/`` that ``git check-ref-format`` accepts."""
    forbidden = r"[\x00-\x20\x7f~^:?*\[\\\ud800-\udfff]|\.\.|@\{|//|/\.|\.lock(/|\Z)|[/.]\Z"
    return ref.startswith("refs/") and not re.search(forbidden, ref)


def full_ref(name: str) -> str:
    """``main`` as ``refs/heads/main``. A name under ``refs/`` stays."""
    return name if name.startswith("refs/") else f"refs/heads/{name}"


def head_ref(fx: GitFx, root: Path) -> str | None:
    if branch := layout_of(fx, root).loose_branch():
        return branch
    return run_git(fx, root, "symbolic-ref", "-q", "HEAD", accept=(0, 1)).line or None


def ref_locks(fx: GitFx, root: Path, ref: str) -> list[Path]:
    """The lock files that git takes to move ``ref``."""
    layout = layout_of(fx, root)
    stacks = [
        folder / "reftable/tables.list.lock" for folder in dict.fromkeys((layout.common_dir, layout.git_dir))
    ]
    locks = [layout.common_dir / f"{ref}.lock", *stacks]
    # git also locks HEAD, for its reflog, when HEAD is this ref.
    if (layout.git_dir / "HEAD").read_bytes().rstrip() == f"ref: {ref}".encode():
        locks.append(layout.git_dir / "HEAD.lock")
    return locks


def swap_ref(fx: GitFx, root: Path, ref: str, to: str, expected: str | None) -> bool:
    """Move ``ref`` if it names ``expected``, and sync it. A stuck lock fails.

    False if it names another commit, or if another program has undone the move, or the checkout's move, to ``to``.
    """
    layout = layout_of(fx, root)
    if layout.bare and ref.startswith("refs/heads/"):
        from memhtml._core.git.bare import move_despite_packing  # a reader does not need it

        return move_despite_packing(fx, layout, ref, to, lambda: _swap(fx, root, layout, ref, to, expected))
    return _swap(fx, root, layout, ref, to, expected)


def _swap(fx: GitFx, root: Path, layout: Layout, ref: str, to: str, expected: str | None) -> bool:
    arguments = ("-m", REFLOG_MESSAGE, "--", ref, to, expected or layout.null_id)
    with checkout_still_holds(fx, to) as intact:
        if not intact:
            return False
        if _swap_branch_file(fx, root, layout, ref, to, expected):
            return True
        if layout.bare:
            index_lock_of(fx, root).release()  # what kept pushes out would stop our own git too
        output = run_writer(fx, root, "update-ref", *arguments, locks=ref_locks(fx, root, ref), commit=to)
        if output.code:
            # With reftable, git can fail after the ref has moved, as when a full disk stops its compaction. That is
            # no lost race. It is reported as a failure, after which the caller finds out what landed.
            not_raced = (expected,) if "cannot lock ref" in output.stderr else (expected, to)
            if output.code > 0 and resolve_commit(fx, root, ref) not in not_raced:
                return False
            fx.fail(output.failure())
        sync_ref(fx, root, ref)
    return True


def _swap_branch_file(fx: GitFx, root: Path, layout: Layout, ref: str, to: str, expected: str | None) -> bool:
    """Move a branch to a commit that we have just built, in git's own steps but without starting it.

    False, with nothing changed, in any but the plainest case. Each lock file is a second name of `NEXT_TIP`, which
    tells it from another program's if we are killed, and stays until the move has been synced.
    """

    def is_as_expected() -> bool:
        is_at_its_tip = layout.loose_tip(ref) == expected if expected else layout.is_unborn(ref)
        return is_at_its_tip and (layout.bare or layout.loose_branch() == ref)

    # git locks HEAD too, and adds to its reflog, when a checkout's branch moves.
    names = [ref] if layout.bare else [ref, "HEAD"]
    logs = [] if layout.bare else [layout.common_dir / "logs" / name for name in names]
    if not (
        any(lease.root == root for lease in leases_in(fx, root))
        and recent_builds(layout.common_dir).holds_pack_of(to)
        and is_as_expected()
        and _has_only_these_logs(layout, logs)
    ):
        return False
    entry = _reflog_entry(fx, root, expected or layout.null_id, to) if logs else b""
    ours, locks = root / NEXT_TIP, [layout.common_dir / f"{name}.lock" for name in names]
    clear_next_tip(fx, root)
    try:
        with ours.open("xb") as file:
            write_all(file, f"{to}\n".encode())
            sync_descriptor(file.fileno())
        if layout.bare:
            index_lock_of(fx, root).release()  # if we have kept pushes out, it was with this very lock
        try:
            for lock in locks:
                os.link(ours, lock)
        except OSError:  # another program has the lock, or the file system has no links
            return False
        if not is_as_expected():
            return False
        for log in logs:
            with log.open("ab") as file:
                write_all(file, entry)
        locks[0].replace(layout.common_dir / ref)
        for lock in locks[1:]:
            lock.unlink(missing_ok=True)
        sync_ref(fx, root, ref)
        ours.unlink()
        return True
    finally:
        clear_next_tip(fx, root)


def _has_only_these_logs(layout: Layout, logs: Sequence[Path]) -> bool:
    """Whether git would add to these reflogs and to no other, and would give no file a mode for sharing."""
    if not logs:
        has_logs = os.path.lexists(layout.common_dir / "logs")
        return not has_logs and not may_set(layout, b"logallrefupdates", b"sharedrepository")
    is_main_work_tree = layout.git_dir == layout.common_dir
    return is_main_work_tree and all(map(os.path.isfile, logs)) and not may_set(layout, b"sharedrepository")


def _reflog_entry(fx: GitFx, root: Path, old: str, new: str) -> bytes:
    from memhtml._core.git.formats.commits import signature  # a reader does not need it

    committer = signature(fx, root).partition(b"\ncommitter ")[2].removesuffix(b"\n")
    return b"%s %s\t%s\n" % (f"{old} {new}".encode(), committer, REFLOG_MESSAGE.encode())


def clear_next_tip(fx: GitFx, root: Path) -> None:
    """Finish with `NEXT_TIP`, if it is there: remove the locks that it is, or sync the branch that it has become."""
    ours = root / NEXT_TIP
    if not os.path.lexists(ours):
        return
    common = layout_of(fx, root).common_dir
    for file in (common / "HEAD.lock", *common.glob("refs/heads/**/*")):
        with suppress(FileNotFoundError):
            if file.samefile(ours) and file.suffix == ".lock":
                file.unlink()
            elif file.samefile(ours):
                sync_ref(fx, root, file.relative_to(common).as_posix())
    ours.unlink()


def sync_ref(fx: GitFx, root: Path, ref: str) -> None:
    """Sync the directories that hold a ref. git syncs its new content, but not the rename that installs it."""
    common = layout_of(fx, root).common_dir
    for directory in (*Path(ref).parents[:-2], Path("reftable")):
        with suppress(FileNotFoundError, NotADirectoryError):
            sync_directory(common / directory)


def other_checkout(fx: GitFx, root: Path, ref: str) -> Path | None:
    """The work tree other than ``root`` that has ``ref`` checked out, if any.

    Fails while the ref is being rebased, since ``git rebase --abort`` would discard a commit landed on it. Also
    fails for a symbolic ref, since the checkout of the branch that it points to would not be updated.
    """
    layout = layout_of(fx, root)
    common, is_plain = layout.common_dir, layout.loose_tip(ref) or layout.is_unborn(ref)
    if not is_plain and (target := run_git(fx, root, "symbolic-ref", "-q", ref, accept=None).line):
        reason = f"{ref} is a symbolic ref"
        fx.fail(
            GitFailure(
                command="update-ref", reason=reason, advice=f"Name {target} instead.", cause=BranchUnusable
            )
        )
    linked = list(common.glob("worktrees/*"))
    for git_dir in (common, *linked):
        for state in ("rebase-merge", "rebase-apply"):
            with suppress(FileNotFoundError, NotADirectoryError):
                if decode((git_dir / state / "head-name").read_bytes()).rstrip() == ref:
                    advice = "Finish with `git rebase --continue` or `git rebase --abort`, then try again."
                    fx.fail(
                        GitFailure(
                            command="update-ref",
                            reason=f"{ref} is being rebased",
                            advice=advice,
                            cause=BranchUnusable,
                        )
                    )
    worktree = root
    for field in run_git(fx, root, "worktree", "list", "--porcelain", "-z").fields if linked else ():
        if field.startswith("worktree "):
            worktree = Path(field.removeprefix("worktree "))
        elif field == f"branch {ref}" and (worktree / ".git").exists():
            return worktree
    return None
