"""Keep a file that a person saves after a landing has checked it. An editor takes no lock, so it can at any time."""

import os
import stat
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from memhtml._core.git.process import GitFx
from memhtml.failures import GitFailure


def _state_of(file: str) -> tuple[int, ...]:
    """It changes whenever the file is saved, and is empty if there is none. Its first number is the mode."""
    try:
        found = os.lstat(file)
    except (FileNotFoundError, NotADirectoryError):
        return ()
    return found.st_mode, found.st_ino, found.st_mtime_ns, found.st_size


def saved_meanwhile(path: str) -> GitFailure:
    reason = f"{path} was saved just as this change was about to replace it, and has been left alone"
    return GitFailure(command="checkout-index", reason=reason, advice="Commit or undo that edit.")


def create_file(fx: GitFx, root: Path, path: str, content: bytes) -> os.stat_result:
    """Write a working file with its folders, unless someone has just saved one there. Raises ``OSError``."""
    if not os.path.isdir(folder := os.path.dirname(file := f"{root}/{path}")):
        os.makedirs(folder, exist_ok=True)
    try:
        with open(file, "xb") as opened:
            opened.write(content)
            opened.flush()
            return os.fstat(opened.fileno())
    except FileExistsError:
        fx.fail(saved_meanwhile(path))


class CheckedFiles(NamedTuple):
    """The state of working files just before they were checked for edits. Nothing is known of any other."""

    root: Path
    states: Mapping[str, tuple[int, ...]] = {}

    @classmethod
    def of(cls, root: Path, paths: Iterable[str]) -> "CheckedFiles":
        return cls(root, {path: _state_of(f"{root}/{path}") for path in paths})

    def was_saved_since(self, path: str) -> bool:
        if path not in self.states or not (now := _state_of(f"{self.root}/{path}")):
            return False
        return now != self.states[path] and not stat.S_ISDIR(now[0])

    def refuse_if_saved(self, fx: GitFx, paths: Iterable[str]) -> None:
        if path := next(filter(self.was_saved_since, paths), None):
            fx.fail(saved_meanwhile(path))

    def make_room(self, fx: GitFx, paths: Sequence[str]) -> bool:
        """Remove the files that git is about to write, and say whether it can then do without ``--force``.

        Without it, git leaves alone a file that is saved while it starts, and fails.
        """
        are_files = all(
            path in self.states and not any(map(stat.S_ISDIR, self.states[path][:1])) for path in paths
        )
        # Where letter case is folded, git must be able to write one file over its namesake.
        if not are_files or len(set(map(str.casefold, paths))) < len(paths):
            return False
        for path in paths:
            if self.states[path]:
                self.refuse_if_saved(fx, [path])
                (self.root / path).unlink(missing_ok=True)
        return True
