"""Which commits stand undone. An undo that was itself undone counts for nothing."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from memhtml._core.git.history.log import Commit, commits_with_trailer
from memhtml._core.git.process import GitFx


def undone_by(commits: Iterable[Commit]) -> dict[str, str]:
    """By the id of each commit that stands undone, the id of its undo. ``commits`` come newest first."""
    undos: dict[str, str] = {}
    for commit in commits:
        if commit.sha not in undos and (target := commit.trailer("Undoes")):
            undos.setdefault(target, commit.sha)
    return undos


def undos_after(fx: GitFx, root: Path, earlier: Iterable[str], tip: str) -> list[Commit]:
    """The undos that ``tip`` reaches and none of the ``earlier`` commits does, newest first."""
    return commits_with_trailer(fx, root, "Undoes", tip, earlier)


def in_effect(commits: Sequence[Commit]) -> list[Commit]:
    """The commits, newest first, less each that is followed by its undo, and less that undo."""
    undos = undone_by(commits)
    cancelled = {sha for commit in commits if commit.sha in undos for sha in (commit.sha, undos[commit.sha])}
    return [commit for commit in commits if commit.sha not in cancelled]
