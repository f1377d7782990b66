"""Create a bare repository, and keep it safe to push to. All of it blocks."""

import os
import re
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Final

from memhtml._core.git.history.reflog import reaches
from memhtml._core.git.layout import Layout
from memhtml._core.git.lease import is_left_by_a_push, remove_if_idle, run_writer
from memhtml._core.git.objects import read_objects, resolve_commit
from memhtml._core.git.process import GitFx, is_bare, run_git
from memhtml._core.git.settings import may_set, text_of
from memhtml._core.os.clock import epoch_seconds
from memhtml._core.os.files import sync_directory, write_atomically

PUSH_SETTINGS: Final = {
    # A forced push, or the deletion of a branch, would drop writes that were acknowledged.
    "receive.denyNonFastForwards": "true",
    "receive.denyDeletes": "true",
    # A replace ref that was pushed could make a forced push look like a fast-forward.
    "core.useReplaceRefs": "false",
    # A tree that names a file `..` or `.git` would break every clone.
    "receive.fsckObjects": "true",
    # By default git syncs neither loose objects nor refs, and our commits build on those of a push.
    "core.fsync": "objects,derived-metadata,reference",
    # Each of our commits is a pack, and we gather those ourselves. They must not make a push start a full `git gc`.
    "gc.autoPackLimit": "0",
    # We move a branch without starting git only while it has a file of its own.
    "gc.packRefs": "false",
}
"""What a bare store's configuration says, unless its owner has said otherwise."""

OVERTAKEN: Final = "memhtml: the branch has moved meanwhile. Pull, and push again."
"""What a bare store says when it refuses a push that git itself would have let through."""

# A push reads `packed-refs` when it begins, and again only if its inode, size or second has changed. Two runs of
# `git pack-refs` can leave all three the same, and the push would then replace the commits made meanwhile. This hook
# runs while the push has the branch locked, and asks a new git, which has read nothing yet.
_TIP_CHECK = f"""\
#!/bin/sh
# Written by memhtml. It fails if git is about to move a branch that is no longer where git last saw it.
test "$1" = prepared || exit 0
while read -r old new ref; do
    case "$old $ref" in ref:*) ;; *[!0]*' refs/heads/'*)
        test "$(git rev-parse --quiet --verify "$ref")" = "$old" || {{ echo '{OVERTAKEN}' >&2; exit 1; }}
    esac
done
""".encode()

# A second, and the lag of the clock by which the kernel stamps files.
_STAMP_SECONDS = 1.1

# What `git init` makes or tries out, what a file system may have in a new folder, and our own.
_EXPECTED = (
    r"(HEAD|config)(\.lock|\.\d+)?|objects|refs|reftable|hooks|t\w{6}|lost\+found|\.DS_Store|\.memhtml"
)


def strangers_in(root: Path) -> list[str]:
    """The entries of a folder that keep it from becoming a bare repository. Raises ``OSError``."""
    names = sorted(name for name in os.listdir(root) if not re.fullmatch(_EXPECTED, name))
    return [] if is_bare(root) else names


def begin_bare_repository(root: Path) -> None:
    """Show what is being made, before the checkout lock makes our own folder there. Raises ``OSError``."""
    (root / "objects").mkdir(exist_ok=True)


def missing_push_settings(root: Path) -> list[str]:
    """The keys of `PUSH_SETTINGS` that the repository's own configuration lacks. It starts no process."""
    text = (root / "config").read_text(errors="replace")
    named = {name.lower() for name in re.findall(r"(?m)(?:^|\])[ \t]*(\w+)", text)}
    return [key for key in PUSH_SETTINGS if key.partition(".")[2].lower() not in named]


def add_push_settings(fx: GitFx, root: Path, keys: Iterable[str]) -> None:
    """The caller holds the checkout lock."""
    for key in keys:
        output = run_writer(
            fx, root, "config", "--local", key, PUSH_SETTINGS[key], locks=[root / "config.lock"]
        )
        if output.code:
            fx.fail(output.failure())
    for path in (root / "config", root):
        sync_directory(path)


def add_tip_check(root: Path) -> None:
    """Install the hook that checks a branch before git moves it, unless there is one. Raises ``OSError``."""
    if not os.path.lexists(hook := root / "hooks/reference-transaction"):
        hook.parent.mkdir(exist_ok=True)
        write_atomically(hook, _TIP_CHECK, mode=0o755)
        hook.chmod(0o755)  # whatever the umask, since git passes over a hook that the pusher may not run


def runs_hook(fx: GitFx, layout: Layout, name: str, text: str) -> bool:
    """Whether git surely runs a hook of this name that holds ``text``."""
    hook = f"{layout.common_dir}/hooks/{name}"
    if text.encode() not in text_of(hook) or not os.access(hook, os.X_OK):
        return False
    if not may_set(layout, b"hookspath"):
        return True
    paths = run_git(fx, layout.common_dir, "config", "--get-all", "-z", "core.hooksPath").stdout
    return paths.count(b"\0") == 1  # the one with which we turn hooks off for our own git


def move_despite_packing(fx: GitFx, layout: Layout, ref: str, to: str, move: Callable[[], bool]) -> bool:
    """Call ``move``, and say whether the branch has ``to`` and no push can still miss that. Raises ``OSError``.

    Where git does not run `_TIP_CHECK`, a push can miss a move only if the refs were packed in the same second. This
    then waits until a new ``packed-refs`` differs from all that a push can have read before. It costs no more than
    three looks at a file otherwise. The caller holds the checkout lock.
    """
    root = layout.common_dir
    packed, packing = root / "packed-refs", root / "packed-refs.lock"
    began, before = epoch_seconds(), _stamp(packed)
    if not move():
        return False
    is_packing = bool(_stamp(packing)) and not is_left_by_a_push(packing)
    was_packed = began - _STAMP_SECONDS < _stamp(packed) < epoch_seconds() + _STAMP_SECONDS
    if not (is_packing or was_packed) or runs_hook(fx, layout, "reference-transaction", OVERTAKEN):
        return True
    _wait_for_holder(packing)
    time.sleep(_STAMP_SECONDS)
    if _stamp(packed) != before:  # it may have the new tip, and the look of a file that had the old one
        output = run_writer(fx, root, "pack-refs", "--no-prune", locks=[packing, root / "packed-refs.new"])
        if output.code:
            fx.fail(output.failure())
    _wait_for_holder(root / f"{ref}.lock")
    return reaches(fx, root, ref, to)


def _stamp(file: Path) -> float:
    try:
        return file.stat().st_mtime
    except FileNotFoundError:
        return 0


def _wait_for_holder(lock: Path) -> None:
    """Wait until the program that now has this lock, if any, has let go or must have been killed."""
    held = _stamp(lock)
    while held and _stamp(lock) == held and not is_left_by_a_push(lock):
        time.sleep(0.01)


def branch_with_store(fx: GitFx, root: Path, rev: str = "HEAD") -> str | None:
    """``rev`` if it holds a store. For a ``HEAD`` that names no commit, ``main`` or ``master`` may stand in.

    A store that is pushed to a new repository leaves its ``HEAD`` at git's default branch, and a clone copies that.
    """
    is_unborn = rev == "HEAD" and not resolve_commit(fx, root, rev)
    revs = ["refs/heads/main", "refs/heads/master"] if is_unborn else [rev]
    found = read_objects(fx, root, [f"{name}:.memhtml" for name in revs], content=False)
    return next((name for name, held in zip(revs, found, strict=True) if held), None)


def point_head_at_store(fx: GitFx, root: Path) -> None:
    """Keep a restored backup from starting an empty store beside its records. The caller holds the checkout lock."""
    if (branch := branch_with_store(fx, root)) and branch != "HEAD":
        locks = [root / "HEAD.lock", root / "reftable/tables.list.lock"]
        if (output := run_writer(fx, root, "symbolic-ref", "HEAD", branch, locks=locks)).code:
            fx.fail(output.failure())
        sync_directory(root / "HEAD")


def ensure_bare_repository(fx: GitFx, root: Path, branch: str) -> bool:
    """Run ``git init --bare``, or finish one that was killed, and say whether there was no repository.

    The caller holds the checkout lock.
    """
    add_tip_check(root)
    if is_bare(root):
        return False
    for name in ("HEAD.lock", "config.lock"):
        remove_if_idle(root / name)
    if not (root / "config").exists():
        # git adds its own settings to these, so no push can come before them.
        lines = ("[{}]\n\t{} = {}\n".format(*key.split("."), value) for key, value in PUSH_SETTINGS.items())
        write_atomically(root / "config", "".join(lines).encode(), sync=False)
    # The template's sample hooks would take more of the disk than all the rest of a small store.
    run_git(fx, root, "init", "--quiet", "--bare", "--template=", f"--initial-branch={branch}")
    for path in (*(root / name for name in ("HEAD", "config", "objects", "refs")), root, root.parent):
        sync_directory(path)  # which syncs a plain file just as well
    return True
