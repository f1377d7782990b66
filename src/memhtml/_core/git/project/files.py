"""What git knows of the files of a user's project. All of it blocks, and none of it writes or fetches."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from memhtml._core.git.process import Output, attempt, nul_terminated, run_git
from memhtml._core.git.project import _clone_mark, main_folder, mark, remote_mark, top_level
from memhtml._values import cached_property
from memhtml.effect import split

_TRUNKS = ("refs/heads/main", "refs/heads/master", "refs/heads/trunk", "refs/remotes/origin/HEAD")
_COMMIT = re.compile("[0-9a-f]{7,64}")
_VEIL = "~"  # which git allows in no branch's name


def veiled(branch: str) -> str:
    """What a record keeps of a branch's name. Others read the record, and the branch may never be pushed."""
    return branch and _VEIL + mark("branch", branch)


class Repository:
    """The checkout at ``top``. A question that git cannot answer gets ``None``, or an empty answer."""

    def __init__(self, top: Path) -> None:
        self.top = top

    def _ask(self, *arguments: str, stdin: bytes = b"", literal: bool = True) -> Output | None:
        # A partial clone would fetch an object that it lacks.
        env = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "", "GIT_LITERAL_PATHSPECS": str(int(literal))}
        asked = attempt(arguments[0], run_git, self.top, *arguments, stdin=stdin, accept=None, env=env)
        output = split(asked).value_or(None)
        return output if output and output.code == 0 else None

    def _line(self, *arguments: str) -> str:
        return output.line if (output := self._ask(*arguments)) else ""

    def _paths(self, *arguments: str) -> list[str] | None:
        return output.fields if (output := self._ask(*arguments)) else None

    @cached_property
    def _position(self) -> list[str]:
        asked = ("--is-shallow-repository", "HEAD", "--symbolic-full-name", "HEAD")
        return self._line("rev-parse", *asked).split("\n") if os.path.exists(self.top / ".git") else []

    @property
    def is_shallow(self) -> bool:
        return self._position[:1] == ["true"]

    @property
    def commit(self) -> str:
        """The id of ``HEAD``, which is empty before the first commit."""
        return "".join(self._position[1:2])

    @property
    def branch(self) -> str:
        """The branch that is checked out, which is empty if none is."""
        ref = "".join(self._position[2:3])
        return ref.removeprefix("refs/heads/") if ref.startswith("refs/heads/") else ""

    @cached_property
    def trunks(self) -> dict[str, str]:
        """The tip of each of the project's main branches, by its name."""
        listed = self._line("for-each-ref", "--format=%(objectname) %(refname) %(symref)", *_TRUNKS)
        rows = map(str.split, listed.splitlines())
        return {re.sub("^refs/(heads|remotes/origin)/", "", row[-1]): row[0] for row in reversed(list(rows))}

    def unveiled(self, branch: str) -> str:
        """The name of a branch that may be `veiled`. It is empty if neither this clone nor a remote's refs have it."""
        if not branch.startswith(_VEIL):
            return branch
        is_current = branch == veiled(self.branch) and self.branch.isprintable()
        return self.branch if is_current else self._names.get(branch, "")

    @cached_property
    def _names(self) -> dict[str, str]:
        refs = self._line("for-each-ref", "--format=%(refname)", "refs/heads", "refs/remotes").splitlines()
        names = (re.sub("^refs/(heads|remotes/[^/]+)/", "", ref) for ref in refs)
        return {veiled(name): name for name in names if name.isprintable()}

    def resolve(self, revision: str) -> str:
        """The id of the commit that a name means, which is empty if there is none."""
        return self._line("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")

    def held(self, commits: Iterable[str]) -> set[str]:
        """Those of these ids whose commits this clone has."""
        asked = list(filter(_COMMIT.fullmatch, commits))
        kinds = self._batch("--batch-check=%(objecttype)", asked).split(b"\n")
        return {commit for commit, kind in zip(asked, kinds, strict=False) if kind == b"commit"}

    def merge_base(self, one: str, other: str) -> str:
        """The last commit that two commits, given by their ids, have in common."""
        return self._line("merge-base", one, other) if _COMMIT.fullmatch(one) else ""

    def is_ancestor(self, commit: str, of: str) -> bool:
        return bool(commit) and self.merge_base(commit, of).startswith(commit)

    def files(self) -> list[str] | None:
        """Every file that is tracked, or new and not ignored."""
        return self._paths("ls-files", "-z", "--cached", "--others", "--exclude-standard")

    def untracked(self) -> list[str]:
        return self._paths("ls-files", "-z", "--others", "--exclude-standard") or []

    def changed(self, commit: str, to: str | None = None) -> list[str] | None:
        """The tracked files that may differ between a commit and another, or else the working tree."""
        if not _COMMIT.fullmatch(commit):
            return None
        options = ("-z", "--name-only", "--no-renames", "--ignore-submodules=dirty", commit)
        return self._paths(*(("diff-tree", "-r", *options, to) if to else ("diff-index", *options)), "--")

    def not_checked_out(self) -> set[str]:
        """The submodules, and the files that a sparse checkout leaves out."""
        entries = (entry.partition("\t") for entry in self._paths("ls-files", "-z", "-t", "--stage") or ())
        return {path for about, _, path in entries if about.startswith("S") or about[2:8] == "160000"}

    def ignores(self, path: str) -> bool:
        asked = nul_terminated((f"./{path}", f"./{path}/"))
        return bool(self._ask("check-ignore", "-z", "--stdin", stdin=asked, literal=False))

    def commits_of(self, path: str, most: int) -> list[str]:
        """The last commits of this branch that changed a file."""
        return self._line("rev-list", f"--max-count={most}", "--full-history", "HEAD", "--", path).split()

    def read(self, files: Iterable[tuple[str, str]], limit: int) -> dict[tuple[str, str], bytes]:
        """The content of each pair of a commit and a path that is there, and has at most ``limit`` bytes.

        A folder, and a larger file, are given as a NUL.
        """
        asked = [
            file for file in dict.fromkeys(files) if _COMMIT.fullmatch(file[0]) and file[1].isprintable()
        ]
        headers = self._batch("--batch-check", [":".join(file) for file in asked]).split(b"\n")
        found, small = {}, {}
        for file, header in zip(asked, headers, strict=False):
            if about := re.fullmatch(rb"([0-9a-f]+) (\w+) (\d+)", header):
                found[file] = b"\0"
                if about[2] == b"blob" and int(about[3]) <= limit:
                    small[file] = about[1].decode(), int(about[3])
        data, at = self._batch("--batch", [sha for sha, _ in small.values()]), 0
        for file, (_, size) in small.items() if data else ():
            at = data.index(b"\n", at) + 1
            found[file], at = data[at : at + size], at + size + 1
        return found

    def _batch(self, mode: str, names: Sequence[str]) -> bytes:
        output = self._ask("cat-file", mode, "-z", "--buffer", stdin=nul_terminated(names)) if names else None
        return output.stdout if output else b""


def project_root(folder: Path) -> Path | None:
    """The real path of the checkout that holds ``folder``, or else of the folder. A home folder is no project."""
    try:
        real, top = Path(os.path.realpath(folder, strict=True)), top_level(folder)
    except (OSError, ValueError):
        return None
    home = Path(os.path.realpath(os.path.expanduser("~")))
    root = real if top is None or home.is_relative_to(top) else top
    return None if home.is_relative_to(root) else root


def path_from_root(top: Path, folder: Path, given: str) -> str:
    """A path from the project's root. One that names nothing from there may be absolute, or start at ``folder``."""
    path = os.path.normpath(given)
    is_from_root = (
        path != "." and not path.startswith(("/", "..")) and os.path.lexists(os.path.join(top, path))
    )
    if is_from_root or not path.isprintable():
        return path
    above, name = os.path.split(os.path.abspath(os.path.join(folder, path)))
    inside = os.path.relpath(os.path.join(os.path.realpath(above), name), top)
    is_meant = os.path.isabs(path) or os.path.lexists(os.path.join(top, inside))
    return inside if is_meant and inside.partition("/")[0] != ".." else path


def marks_of(top: Path) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The marks that a citation takes from the project at ``top``, and those of which any makes a citation its own.

    They are of its remotes, of this clone wherever it is moved, and of its path, which is a local clone's remote.
    """
    settings = Repository(top)._paths("config", "-z", "--get-regexp", r"^remote\..*\.url$") or ()
    urls = dict(setting.partition("\n")[::2] for setting in settings)
    main, origin = main_folder(top), urls.get("remote.origin.url")
    clone, path = _clone_mark(main), remote_mark(str(main))
    taken = (clone, path, *([remote_mark(origin)] if origin else []))
    own = (clone, *map(remote_mark, urls.values()), *([] if origin else [path]))
    return tuple(mark[:8] for mark in taken), tuple(mark[:8] for mark in own)
