"""The only code that runs git. Commits reach it through `Plumbing`, the seam where tests inject faults."""

from memhtml._core.git.literal import literal
from memhtml._core.git.plumbing import (
    IndexEntry,
    Plumbing,
    PlumbingFactory,
    RefEntry,
    ReferencePlumbing,
    git_path_of,
    make_plumbing,
)
from memhtml._core.git.process import GIT_REPO_SELECTION_ENV

__all__ = [
    "GIT_REPO_SELECTION_ENV",
    "IndexEntry",
    "Plumbing",
    "PlumbingFactory",
    "RefEntry",
    "ReferencePlumbing",
    "git_path_of",
    "literal",
    "make_plumbing",
]
