"""Notice a git command of someone else's that is under way in a work tree."""

import os
from contextlib import suppress
from pathlib import Path

# These read HEAD or the index, let go of their locks, and may later put back what they read.
_OVERTAKEN = {b"stash", b"merge", b"pull", b"rebase", b"cherry-pick", b"revert", b"am"}


def may_be_overtaking(root: Path) -> bool:
    """Whether a command runs in ``root`` that could drop a commit which lands now. Only Linux can tell."""
    top = os.path.realpath(root)
    with suppress(OSError):
        return any(_is_overtaken(f"/proc/{pid}", top) for pid in os.listdir("/proc") if pid.isdigit())
    return False


def _is_overtaken(process: str, top: str) -> bool:
    try:
        # git moves to the top of the work tree, wherever it was started.
        if os.readlink(f"{process}/cwd") != top:
            return False
        program, *arguments = Path(process, "cmdline").read_bytes().split(b"\0")
    except OSError:  # it has ended, or is another user's
        return False
    while arguments and arguments[0].startswith(b"-"):
        del arguments[: 2 if arguments[0] in (b"-C", b"-c") else 1]
    only_reads = arguments[:2] in ([b"stash", b"list"], [b"stash", b"show"])
    return os.path.basename(program) == b"git" and not only_reads and not _OVERTAKEN.isdisjoint(arguments[:1])
