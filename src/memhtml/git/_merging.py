"""What a merge asks of git. None of it touches the checkout."""

import tempfile
from pathlib import Path

from memhtml.git._run import GitFx, run_git


def merge_bases(fx: GitFx, root: Path, a: str, b: str) -> list[str]:
    """The best common ancestors, in the same order on every clone; none if the histories are unrelated."""
    return sorted(run_git(fx, root, "merge-base", "--all", a, b, accept=(0, 1)).line.split())


def count_commits(fx: GitFx, root: Path, tips: list[str], without: str | None) -> int:
    """How many commits ``tips`` reach that ``without`` does not."""
    return int(
        run_git(fx, root, "rev-list", "--count", *tips, *([f"^{without}"] if without else []), "--").line
    )


def merge_lines(fx: GitFx, root: Path, base: bytes, a: bytes, b: bytes) -> bytes | None:
    """Both sides' edits to a text, or ``None`` if they overlap or it is binary."""
    with tempfile.TemporaryDirectory(prefix="memhtml-") as folder:
        files = {Path(folder, name): content for name, content in (("a", a), ("base", base), ("b", b))}
        for file, content in files.items():
            file.write_bytes(content)
        merged = run_git(fx, root, "merge-file", "--stdout", *map(str, files), accept=None)
    return None if merged.code else merged.stdout
