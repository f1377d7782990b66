"""What lies between two commits."""

from collections.abc import Collection
from pathlib import Path

from memhtml._core.git.history.reflog import reaches
from memhtml._core.git.process import GitFx, run_git


def commits_after(fx: GitFx, root: Path, tip: str, seen: Collection[str]) -> list[str]:
    """Just the commits that ``tip`` reaches and none of ``seen`` does, each after its parents."""

    def parents_in(*revisions: str) -> dict[str, list[str]]:
        listed = run_git(fx, root, "rev-list", "--date-order", "--reverse", "--parents", *revisions, "--")
        return {sha: parents for sha, *parents in map(str.split, listed.line.splitlines())}

    found = parents_in(tip, *(f"^{sha}" for sha in seen))
    # git lists too many after a clock was set back. If so, one of the earliest is among those.
    earliest = {sha: parents for sha, parents in found.items() if found.keys().isdisjoint(parents)}
    if any(reaches(fx, root, old, sha) for sha in earliest for old in seen if old not in earliest[sha]):
        known = parents_in(*seen)
        return [sha for sha in found if sha not in known]
    return list(found)


def count_beyond(fx: GitFx, root: Path, tip: str, without: str | None) -> int:
    """How many commits ``tip`` reaches that ``without`` does not.

    ``rev-list a ^b`` stops walking by commit dates, and counts too many after a clock was set back.
    """

    def reached(*shas: str) -> int:
        return int(run_git(fx, root, "rev-list", "--count", *shas, "--").line)

    return reached(tip, without) - reached(without) if without else reached(tip)
