"""The project around a submodule."""

import os
from pathlib import Path

from memhtml._core.git.process import attempt, run_git
from memhtml._core.git.project import top_level
from memhtml.effect import split


def superproject(inside: Path) -> Path | None:
    """The checkout of which the repository that holds ``inside`` is a submodule. It blocks, and raises ``OSError``."""
    top = top_level(inside)
    outer = top and top_level(top.parent)
    if not (top and outer and os.path.exists(outer / ".gitmodules")):
        return None
    asked = ("rev-parse", "--show-superproject-working-tree")
    found = split(attempt("rev-parse", run_git, top, *asked, time_limit=5))
    return outer if found.map(lambda output: output.line).value_or("") else None
