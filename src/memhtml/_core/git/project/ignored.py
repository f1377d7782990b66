"""What git ignores in a repository of the user's. It blocks."""

from pathlib import Path

from memhtml._core.git.process import GitFx, run_git


def ignored_paths(fx: GitFx, top: Path) -> set[str]:
    """The absolute paths of the untracked files and folders that the checkout at ``top`` ignores.

    A folder stands for all that it holds. If ``top`` is no checkout after all, nothing is ignored.
    """
    arguments = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    output = run_git(fx, top, *arguments, accept=None)
    if output.code and "not a git repository" not in output.stderr:
        fx.fail(output.failure())
    return {str(top / name) for name in output.fields}
