"""Where a store keeps its git files."""

import hashlib
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from memhtml._core.git.process import GitFx, is_bare, no_store, require_git, require_recent_git, run_git

TEAM_SETTINGS = "memhtml-team"
"""The file in the git directory that only the clone of a team's store has."""

_PLAIN_BRANCH = r"refs/heads(?:/[\w-]+)+"


class Layout(NamedTuple):
    """A work tree's own git directory, the one that all work trees share, and the hash algorithm."""

    git_dir: Path
    common_dir: Path
    object_format: str
    bare: bool = False
    """Whether the store is the git directory itself, and so has no checkout."""

    @property
    def packs(self) -> Path:
        return self.common_dir / "objects" / "pack"

    @property
    def id_size(self) -> int:
        """The length of an object's id, in bytes."""
        return 20 if self.object_format == "sha1" else 32

    @property
    def null_id(self) -> str:
        return "00" * self.id_size

    def loose_tip(self, rev: str) -> str | None:
        """The commit of ``HEAD`` or a branch, read from its loose ref file. ``None`` means that git must be asked."""
        sha = _line_of(file) if (file := self._branch_file(rev)) else ""
        return sha if len(sha) == len(self.null_id) and re.fullmatch("[0-9a-f]+", sha) else None

    def is_unborn(self, rev: str) -> bool:
        """Whether ``HEAD`` or a branch surely has no commit yet. False means that git must be asked."""
        if not (file := self._branch_file(rev)):
            return False
        # In this order, since git packs a ref before it removes its file.
        places = (file, f"{self.common_dir}/packed-refs", f"{self.common_dir}/reftable")
        return not any(map(os.path.lexists, places))

    def _branch_file(self, rev: str) -> str | None:
        ref = _line_of(f"{self.git_dir}/HEAD").removeprefix("ref: ") if rev == "HEAD" else rev
        return f"{self.common_dir}/{ref}" if re.fullmatch(_PLAIN_BRANCH, ref) else None

    def loose_branch(self) -> str | None:
        """The branch that is checked out, if `loose_tip` can read it or it is unborn."""
        ref = _line_of(f"{self.git_dir}/HEAD").removeprefix("ref: ")
        return ref if ref != "HEAD" and (self.loose_tip(ref) or self.is_unborn(ref)) else None

    @property
    def is_teams(self) -> bool:
        """Whether it is a team's store, whose remote is usually a project's own."""
        return os.path.exists(f"{self.common_dir}/{TEAM_SETTINGS}")

    def message_of(self, text: str) -> bytes:
        """A commit's message as it is stored. In a team's store it tells the host to start no build."""
        if self.is_teams:
            # It is the first trailer, since some hosts read only the start of a message.
            subject, _, rest = text.partition("\n\n")
            text = f"{subject.rstrip()}\n\nMemhtml-Build: [skip ci]\n{rest}"
        return text.encode(errors="replace")

    def object_id(self, kind: bytes, *content: bytes) -> str:
        """The id of an object, whose content may be given in pieces."""
        header = b"%s %d\0" % (kind, sum(map(len, content)))
        digest = hashlib.new(self.object_format, header, usedforsecurity=False)
        for piece in content:
            digest.update(piece)
        return digest.hexdigest()


def _line_of(path: str) -> str:
    try:
        with open(path, "rb", buffering=0) as file:
            return os.fsdecode(file.readall()).removesuffix("\n")
    except OSError:
        return ""


_known: dict[Path, tuple[Layout, tuple[int, ...]]] = {}


def _identity(root: Path, layout: Layout) -> tuple[int, ...]:
    """A value that changes when the repository at this path is replaced by another, or changes hands.

    We read its files ourselves, so asking git for the layout of another user's is how ``safe.directory`` is obeyed.
    """
    config, top = os.stat(f"{layout.common_dir}/config"), os.stat(root if layout.bare else f"{root}/.git")
    return top.st_ino, config.st_ino, config.st_ctime_ns, _is_ours(top)


def _is_ours(folder: os.stat_result) -> bool:
    """Whether git would trust a repository in this folder without looking at its settings."""
    return folder.st_uid == os.geteuid() and "GIT_TEST_ASSUME_DIFFERENT_OWNER" not in os.environ


def known_layout(root: Path) -> Layout | None:
    """The layout, if git need not be asked for it."""
    with suppress(KeyError, OSError):
        layout, identity = _known[root]
        if identity == _identity(root, layout):
            return layout
    return None


def layout_of(fx: GitFx, root: Path) -> Layout:
    """The layout of the work tree or bare repository at ``root``. It is found once, and then remembered."""
    if layout := known_layout(root):
        return layout
    bare = is_bare(root)
    layout = _plain_layout(fx, root, bare) or _asked_layout(fx, root, bare)
    if len(_known) > 256:
        _known.clear()
    _known[root] = layout, _identity(root, layout)
    return layout


def _plain_layout(fx: GitFx, root: Path, bare: bool) -> Layout | None:
    """The layout of a repository of this user's in git's first format, for which git need not be started."""
    git_dir = root if bare else root / ".git"
    config, head = _line_of(f"{git_dir}/config").lower(), _line_of(f"{git_dir}/HEAD")
    if (
        "\trepositoryformatversion = 0" in config.split("\n")
        and re.findall(r"(?m)^.*\bbare\b.*", config) == ["\tbare = true" if bare else "\tbare = false"]
        and not re.search(r"\[(extensions|include)|worktree", config)
        and head.startswith("ref: refs/")
        and is_bare(git_dir)
        and not os.path.lexists(f"{git_dir}/commondir")
        and all(_is_ours(folder.stat()) for folder in (root, git_dir))
    ):
        require_git(fx)
        return Layout(git_dir.resolve(), git_dir.resolve(), "sha1", bare)
    return None


def _asked_layout(fx: GitFx, root: Path, bare: bool) -> Layout:
    place, expected = ("--is-bare-repository", "true") if bare else ("--show-cdup", "")
    asked = ("--show-object-format", place, "--path-format=absolute", "--git-dir", "--git-common-dir")
    output = run_git(fx, root, "rev-parse", *asked, accept=None, meanwhile=lambda: require_recent_git(fx))
    if output.code:
        fx.fail(output.failure())
    lines = os.fsdecode(output.stdout).removesuffix("\n").split("\n")
    if len(lines) != 4 or lines[1] != expected or (bare and not root.samefile(lines[2])):
        fx.fail(no_store("rev-parse", root))
    return Layout(Path(lines[2]), Path(lines[3]), lines[0], bare)
