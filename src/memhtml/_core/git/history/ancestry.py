"""What lies between two commits."""

from collections.abc import Collection
from pathlib import Path

from memhtml._core.git.history.queries import parents_beyond
from memhtml._core.git.history.reflog import reaches
from memhtml._core.git.process import GitFx, run_git


def ids_after(fx: GitFx, root: Path, tip: str, seen: Collection[str]) -> list[str]:
    """Just the commits that ``tip`` reaches and none of ``seen`` does, each after its parents."""
    found: dict[str, None] = {}
    earliest: dict[str, list[str]] = {}
    for sha, _, parents in parents_beyond(fx, root, [tip], seen):
        if found.keys().isdisjoint(parents):
            earliest[sha] = parents
        found[sha] = None
    # git lists too many after a clock was set back. If so, one of the earliest is among those.
    if any(reaches(fx, root, old, sha) for sha in earliest for old in seen if old not in earliest[sha]):
        for sha, *_ in parents_beyond(fx, root, seen, ()):
            found.pop(sha, None)
    return list(found)


def count_beyond(fx: GitFx, root: Path, tip: str, without: str | None) -> int:
    """How many commits ``tip`` reaches that ``without`` does not.

    ``rev-list a ^b`` stops walking by commit dates, and counts too many after a clock was set back.
    """

    def reached(*shas: str) -> int:
        return int(run_git(fx, root, "rev-list", "--count", *shas, "--").line)

    return reached(tip, without) - reached(without) if without else reached(tip)
