"""Where a branch has been, and what was left off it. These are the questions that repairs ask."""

import re
from collections.abc import Iterable
from pathlib import Path

from memhtml._core.git.process import GitFx, encode, run_git


def reflog(fx: GitFx, root: Path, ref: str) -> list[tuple[str, str]]:
    """The commit and the message of each recent entry, newest first."""
    options = ("--walk-reflogs", "--no-show-signature", "--max-count=1000", "-z", "--format=%H %gs")
    entries = run_git(fx, root, "log", *options, ref, "--", accept=None).fields
    return [entry.partition(" ")[::2] for entry in entries]


def reaches(fx: GitFx, root: Path, tip: str, commit: str) -> bool:
    """Whether ``commit`` is in the history of ``tip``. One that no longer exists is not."""
    asked = ("--is-ancestor", "--end-of-options", commit, tip)
    return tip == commit or run_git(fx, root, "merge-base", *asked, accept=None).code == 0


def first_parent_commits(fx: GitFx, root: Path, since: str, tip: str) -> list[str]:
    """The commits that were made on a branch after ``since``, newest first."""
    asked = ("--first-parent", "--end-of-options", f"{since}..{tip}")
    return run_git(fx, root, "rev-list", *asked, accept=None).line.split()


def subjects_changing(fx: GitFx, root: Path, since: str, tip: str, paths: Iterable[str]) -> list[str]:
    """The subjects of the commits after ``since`` that changed any of these paths."""
    asked = encode("".join(f"{line}\n" for line in (f"{since}..{tip}", "--", *paths)))
    return run_git(fx, root, "log", "--no-show-signature", "-z", "--format=%s", "--stdin", stdin=asked).fields


def parents_of_lost_commits(fx: GitFx, root: Path) -> set[str]:
    """The parents of the commits that someone else wrote and no ref ever took. It lists every object, so is slow."""
    every = ("--batch-all-objects", "--unordered", "--batch-check=%(objecttype) %(objectname)")
    commits = b"".join(re.findall(rb"commit (\w+\n)", run_git(fx, root, "cat-file", *every).stdout))
    # Our own lost races and dropped stashes leave such commits too.
    theirs = ("--no-merges", "--invert-grep", "--basic-regexp", "--grep=^memhtml(", "--grep=^index on ")
    options = ("--parents", *theirs, "--stdin", "--not", "--all", "--reflog")
    listed = run_git(fx, root, "rev-list", *options, stdin=commits, accept=None).line.splitlines()
    return {line.partition(" ")[2] for line in listed}
