"""Notice a git command of someone else's that is under way in a work tree, or has been."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from memhtml._core.git.layout import Layout

_PROC = "/proc"
# These read HEAD or the index, let go of their locks, and may later put back what they read.
_OVERTAKEN = {"stash", "merge", "pull", "rebase", "cherry-pick", "revert", "am"}
# Apart from `git stash`, each of those writes one of these when it starts or when it changes the checkout.
_TRACES = ("ORIG_HEAD", "AUTO_MERGE", "MERGE_MSG", "rebase-merge", "rebase-apply")
_LONGEST_COMMAND_NS = 24 * 3600 * 10**9
_TAKE_A_VALUE = {"-C", "-c", "--config-env", "--git-dir", "--namespace", "--work-tree"}


def may_be_overtaking(root: Path) -> bool:
    """Whether a command runs in ``root`` that could drop a commit which lands now.

    It cannot see one of another user, or in another container.
    """
    # git moves to the top of the work tree, wherever it was started.
    commands = _commands_by_proc if os.path.exists(f"{_PROC}/self/cwd") else _commands_by_psutil
    with suppress(OSError):
        return any(map(_is_overtaken, commands(os.path.realpath(root))))
    return False


def may_have_overtaken(layout: Layout, landed_ns: int) -> bool:
    """Whether git's files allow that such a command ran at the time of a landing, wherever its process was."""

    def changed_since(file: Path, moment: int) -> bool:
        try:
            return file.stat().st_mtime_ns >= moment
        except FileNotFoundError:
            return False

    # The stash is a reflog, which goes with its last entry. Reftable has no file for it, nor for ORIG_HEAD.
    logs = layout.common_dir / "logs" / "refs"
    if (
        (logs / "stash").exists()
        or changed_since(logs, landed_ns)
        or (layout.common_dir / "reftable").exists()
    ):
        return True
    return any(changed_since(layout.git_dir / name, landed_ns - _LONGEST_COMMAND_NS) for name in _TRACES)


def _commands_by_proc(folder: str) -> Iterator[list[str]]:
    for pid in filter(str.isdigit, os.listdir(_PROC)):
        with suppress(OSError):  # it has ended, or is another user's
            if os.readlink(f"{_PROC}/{pid}/cwd") == folder:
                yield os.fsdecode(Path(_PROC, pid, "cmdline").read_bytes()).split("\0")


def _commands_by_psutil(folder: str) -> Iterator[list[str]]:
    import psutil  # slow to import, and slower than reading /proc

    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            # The name is the cheapest to ask for. On macOS, two spellings of a folder may differ in letter case.
            if process.name() == "git" and os.path.samefile(process.cwd(), folder):
                yield process.cmdline()


def _is_overtaken(command: list[str]) -> bool:
    arguments = command[1:]
    while arguments and arguments[0].startswith("-"):
        del arguments[: 2 if arguments[0] in _TAKE_A_VALUE else 1]
    if _OVERTAKEN.isdisjoint(arguments[:1]) or arguments[:2] in (["stash", "list"], ["stash", "show"]):
        return False
    return os.path.basename(command[0]) == "git"
