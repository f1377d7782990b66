"""Read the log."""

from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from memhtml.git._run import GitFx, run_git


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


def _commits(fx: GitFx, root: Path, *arguments: str) -> list[Commit]:
    # rev-list, unlike log, is deaf to the user's log.* settings.
    shape = ("--no-commit-header", "--encoding=UTF-8", "--format=%ct %H %P%n%B%x00")
    commits = []
    for entry in run_git(fx, root, "rev-list", *shape, *arguments).fields:
        header, _, message = entry.lstrip("\n").partition("\n")
        at, sha, *parents = header.split()
        commits.append(Commit(sha, parents, datetime.fromtimestamp(int(at), UTC), message))
    return commits


def commits_touching(fx: GitFx, root: Path, sha: str, path: str, *, limit: int = -1) -> list[Commit]:
    """The commits up to ``sha`` that change ``path``, newest first."""
    return _commits(fx, root, f"--max-count={limit}", sha, "--", path) if path and "\0" not in path else []


def commit_with_trailer(
    fx: GitFx, root: Path, since: str | None, sha: str, name: str, value: str
) -> Commit | None:
    """A commit after ``since``, up to ``sha``, with this trailer. If ``since`` is gone, any up to ``sha``."""
    revisions = ("--ignore-missing", sha, *([f"^{since}"] if since else []), "--")
    found = _commits(fx, root, "--fixed-strings", f"--grep=Memhtml-{name}: {value}", *revisions)
    return next((commit for commit in found if commit.trailer(name) == value), None)
