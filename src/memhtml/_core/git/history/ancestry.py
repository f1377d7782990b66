"""What lies between two commits."""

from pathlib import Path

from memhtml._core.git.process import GitFx, run_git


def count_beyond(fx: GitFx, root: Path, tip: str, without: str | None) -> int:
    """How many commits ``tip`` reaches that ``without`` does not.

    ``rev-list a ^b`` stops walking by commit dates, and counts too many after a clock was set back.
    """

    def reached(*shas: str) -> int:
        return int(run_git(fx, root, "rev-list", "--count", *shas, "--").line)

    return reached(tip, without) - reached(without) if without else reached(tip)
