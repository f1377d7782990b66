"""Upload the files that a person has committed with Git LFS. Its ``pre-push`` hook would, but we run no hooks."""

from collections.abc import Mapping
from pathlib import Path

from memhtml._core.git.layout import layout_of
from memhtml._core.git.process import GitFx, run_git

_LINE_OF_A_POINTER = "^oid sha256:[0-9a-f]{64}$"


def upload(
    fx: GitFx, root: Path, remote: str, sha: str, seen: str | None, limit: float, env: Mapping[str, str]
) -> str | None:
    """Upload what the commits from ``seen`` to ``sha`` point to. Gives the reason if they must not be pushed."""
    if not (_has_storage(fx, root) and _adds_a_pointer(fx, root, sha, seen)):
        return None
    start = "the commits hold files of Git LFS"
    import shutil  # late, to keep a command's start-up short

    if not shutil.which("git-lfs"):
        return f"{start}, and git-lfs is not on PATH to upload them"
    output = run_git(fx, root, "lfs", "push", "--", remote, sha, accept=None, env=env, time_limit=limit)
    if not output.code:
        return None
    output.log()
    return f"{start}, which could not be uploaded; `git lfs push {remote} {sha}` in the store says why"


def _has_storage(fx: GitFx, root: Path) -> bool:
    """Whether Git LFS has ever stored a file here. Its filter is often set up for a whole machine."""
    if (layout_of(fx, root).common_dir / "lfs/objects").is_dir():
        return True
    return not run_git(fx, root, "config", "--get", "lfs.storage", accept=(0, 1)).code


def _adds_a_pointer(fx: GitFx, root: Path, sha: str, seen: str | None) -> bool:
    diffs = ("--diff-merges=combined", "--root", "--no-patch", "--no-renames", "--no-textconv", "--text")
    first = ("--max-count=1", "--no-show-signature", "--format=%H", f"-G{_LINE_OF_A_POINTER}")
    return bool(run_git(fx, root, "log", *diffs, *first, f"{seen}..{sha}" if seen else sha, "--").stdout)
