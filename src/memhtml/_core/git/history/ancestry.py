"""What lies between two commits."""

from pathlib import Path

from memhtml._core.git.objects import Blob, Change
from memhtml._core.git.process import GitFx, encode, run_git


def count_beyond(fx: GitFx, root: Path, tip: str, without: str | None) -> int:
    """How many commits ``tip`` reaches that ``without`` does not.

    ``rev-list a ^b`` stops walking by commit dates, and counts too many after a clock was set back.
    """

    def reached(*shas: str) -> int:
        return int(run_git(fx, root, "rev-list", "--count", *shas, "--").line)

    return reached(tip, without) - reached(without) if without else reached(tip)


def changes_since(fx: GitFx, root: Path, base: str, tip: str) -> list[list[list[Change]]]:
    """For each commit in ``base..tip`` that has a parent, its diff from each parent."""
    listed = run_git(fx, root, "rev-list", "--parents", tip, f"^{base}", "--").line
    commits = [shas for shas in map(str.split, listed.split("\n")) if len(shas) > 1]
    asked = encode("".join(f"{sha} {parent}\n" for sha, *parents in commits for parent in parents))
    options = ("--stdin", "-r", "-z", "--raw", "--no-renames", "--no-abbrev", "--always")
    fields = iter(run_git(fx, root, "diff-tree", *options, stdin=asked).fields)
    diffs: list[list[Change]] = []
    for field in fields:
        if field.startswith(":"):
            old_mode, new_mode, old, new, status = field[1:].split()
            was = None if status == "A" else Blob(old_mode, old)
            diffs[-1].append(Change(next(fields), was, None if status == "D" else Blob(new_mode, new)))
        else:
            diffs.append([])
    each = iter(diffs)
    return [[next(each) for _ in parents] for _, *parents in commits]
