"""Notice a git command of someone else's that is under way in a work tree."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_PROC = "/proc"
# These read HEAD or the index, let go of their locks, and may later put back what they read.
_OVERTAKEN = {"stash", "merge", "pull", "rebase", "cherry-pick", "revert", "am"}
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
