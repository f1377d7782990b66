"""The commit of the team's store from which this person's last brief was made. It blocks, and never fails.

The note lies among the clone's caches, which a purge removes. Without it, a brief marks nothing as new.
"""

from contextlib import suppress
from pathlib import Path

from memhtml._core.git.objects import is_full_id
from memhtml._core.git.private import private_path
from memhtml._core.os.cache import DIRECTORY
from memhtml._core.os.files import ignored_directory, write_atomically

_NOTE = f"{DIRECTORY}/briefed"


def last_briefed(root: Path) -> str | None:
    with suppress(OSError, ValueError):
        sha = private_path(root, _NOTE).read_text()
        return sha if is_full_id(sha) else None
    return None


def note_briefed(root: Path, sha: str) -> None:
    with suppress(OSError):
        ignored_directory(root, "cache")
        write_atomically(private_path(root, _NOTE), sha.encode(), sync=False)
