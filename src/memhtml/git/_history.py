"""Read the log."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from memhtml.git._run import GitFx, encode, run_git


class Commit(NamedTuple):
    sha: str
    parents: list[str]
    at: datetime
    message: str

    def trailer(self, name: str) -> str | None:
        """The value of a ``Memhtml-<name>`` line below the subject."""
        start = f"Memhtml-{name}: "
        lines = self.message.split("\n")[1:]
        return next((line.removeprefix(start) for line in lines if line.startswith(start)), None)


class Step(NamedTuple):
    """A commit, against one of its parents."""

    sha: str
    parent: str


def steps_to(fx: GitFx, root: Path, sha: str) -> list[Step]:
    """The whole log, newest first, and no commit after its parent."""
    lines = run_git(fx, root, "rev-list", "--date-order", "--parents", sha, "--").line.split("\n")
    return [Step(commit, parent) for commit, *parents in map(str.split, lines) for parent in parents]


def removals(fx: GitFx, root: Path, steps: Sequence[Step], *paths: str) -> list[dict[str, str]]:
    """For each step, the blob of each file that it removed: among ``paths``, if any is given."""
    options = ("--stdin", "--always", "-r", "-z", "--raw", "--no-renames", "--no-abbrev", "--diff-filter=D")
    asked = encode("".join(f"{sha} {parent}\n" for sha, parent in steps))
    fields = iter(run_git(fx, root, "diff-tree", *options, "--", *paths, stdin=asked).fields)
    found: list[dict[str, str]] = []
    for field in fields:
        if not field.startswith(":"):
            found.append({})
        elif (path := next(fields)) and field.startswith(":100"):
            found[-1][path] = field.split()[2]
    return found


def _commits(fx: GitFx, root: Path, *arguments: str) -> list[Commit]:
    # rev-list, unlike log, is deaf to the user's log.* settings.
    shape = ("--no-commit-header", "--encoding=UTF-8", "--format=%ct %H %P%n%B%x00")
    commits = []
    for entry in run_git(fx, root, "rev-list", *shape, *arguments).fields:
        header, _, message = entry.lstrip("\n").partition("\n")
        at, sha, *parents = header.split()
        commits.append(Commit(sha, parents, datetime.fromtimestamp(int(at), UTC), message))
    return commits


def commits_touching(fx: GitFx, root: Path, sha: str, path: str) -> list[Commit]:
    """The commits up to ``sha`` that change ``path``, newest first."""
    return _commits(fx, root, sha, "--", path) if path and "\0" not in path else []


def commit_with_trailer(
    fx: GitFx, root: Path, since: str | None, sha: str, name: str, value: str
) -> Commit | None:
    """A commit after ``since``, up to ``sha``, with this trailer. If ``since`` is gone, any up to ``sha``."""
    revisions = ("--ignore-missing", sha, *([f"^{since}"] if since else []), "--")
    found = _commits(fx, root, "--fixed-strings", f"--grep=Memhtml-{name}: {value}", *revisions)
    return next((commit for commit in found if commit.trailer(name) == value), None)
