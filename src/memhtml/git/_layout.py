"""Where a work tree keeps its git files."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from memhtml.git._run import GitFx, no_store, run_git


class Layout(NamedTuple):
    git_dir: Path
    common_dir: Path
    object_format: str

    @property
    def packs(self) -> Path:
        return self.common_dir / "objects" / "pack"

    @property
    def null_id(self) -> str:
        return "0" * (40 if self.object_format == "sha1" else 64)

    def object_id(self, kind: bytes, content: bytes) -> str:
        digest = hashlib.new(self.object_format, b"%s %d\0" % (kind, len(content)), usedforsecurity=False)
        digest.update(content)
        return digest.hexdigest()


_known: dict[Path, tuple[Layout, tuple[int, ...]]] = {}


def _identity(root: Path, layout: Layout) -> tuple[int, ...]:
    """Changes when another repository takes this one's place."""
    config = os.stat(layout.common_dir / "config")
    return os.stat(root / ".git").st_ino, config.st_ino, config.st_ctime_ns


def layout_of(fx: GitFx, root: Path) -> Layout:
    """The layout of the work tree whose top is ``root``. Asked of git once, then remembered."""
    with suppress(KeyError, OSError):
        layout, identity = _known[root]
        if identity == _identity(root, layout):
            return layout
    asked = ("--show-object-format", "--show-cdup", "--path-format=absolute", "--git-dir", "--git-common-dir")
    lines = run_git(fx, root, "rev-parse", *asked).line.split("\n")
    if len(lines) != 4 or lines[1]:
        fx.fail(no_store("rev-parse", root))
    layout = Layout(Path(lines[2]), Path(lines[3]), lines[0])
    if len(_known) > 256:
        _known.clear()
    _known[root] = layout, _identity(root, layout)
    return layout
