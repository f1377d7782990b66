"""The repository in which a user works, and the marks by which its project is known. All of it blocks."""

import hashlib
import os
import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from memhtml._core.format.paths import UNTITLED, workspace_problem
from memhtml._core.format.secrets import redacted
from memhtml._core.git.process import attempt, run_git
from memhtml._core.os.authorship import device_name
from memhtml.effect import split

TEAM_FILE = ".memhtml.toml"

_MOST_COMMITS = "--max-count=20000"
# The start of a path that says where a server keeps its repositories, and nothing about a project.
_SERVERS_OWN = r"/?(?:~|(?:home|Users|root|srv|var|opt|mnt|tmp|data|volume\d)/)"
# Azure DevOps and Bitbucket put these in only one of a repository's addresses.
_ROUTING = r"^/?(?:v3|scm)/(?=[^/]+/.)|(?<=/)_git/"


def top_level(inside: Path) -> Path | None:
    """The real path of the checkout or bare repository that holds ``inside``, or ``None``."""
    start = Path(os.path.realpath(inside, strict=True))
    return next(filter(_is_top_level, (start, *start.parents)), None)


def _is_top_level(directory: Path) -> bool:
    if os.path.exists(directory / ".git"):
        return True
    is_git_directory = all(os.path.exists(directory / name) for name in ("HEAD", "objects", "refs"))
    return is_git_directory and directory.name != ".git"


def project_top(folder: Path) -> Path | None:
    """`top_level`, unless the folder is missing, or its repository is the home folder, which is no project."""
    with suppress(OSError, ValueError):
        if (top := top_level(folder)) != Path(os.path.realpath(os.path.expanduser("~"))):
            return top
    return None


def project_with_team(folder: Path) -> Path | None:
    """The checkout that holds ``folder``, if it has a file that names a team's memory."""
    top = project_top(folder)
    return top if top and os.path.lexists(top / TEAM_FILE) else None


def main_folder(top: Path) -> Path:
    """The path that names a repository from any of its worktrees: its main checkout or its git directory."""
    pointed = _pointer(top, top / ".git", "gitdir:")
    if pointed is None:
        return top
    main, linked, _ = pointed.partition("/.git/worktrees/")
    if not linked:
        # The worktrees of a bare repository or a submodule lie outside any `.git/worktrees`.
        main = _pointer(Path(pointed), Path(pointed, "commondir")) or pointed
    return Path(os.path.realpath(main or "/"))


def _pointer(base: Path, file: Path, label: str = "") -> str | None:
    """The path written in a ``.git`` or ``commondir`` file, resolved against ``base``, or ``None``."""
    try:
        text = os.fsdecode(file.read_bytes()).strip().removeprefix(label).strip() if file.is_file() else ""
    except OSError:
        return None
    return os.path.normpath(base / text) if text and "\0" not in text else None


class Project(NamedTuple):
    """What a folder shows of its project. The marks are digests, so that a store may keep them.

    ``name`` is its usual workspace, ``old_name`` the one that release 1.1 gave it, and ``chosen`` says that both are
    its ``memhtml.workspace`` setting. ``origin`` and ``remotes`` mark its remotes, and ``clone`` this one copy of
    the repository at ``top``, wherever it is moved. ``places`` mark the folder: by its inode, and by its path.
    """

    name: str
    old_name: str
    chosen: bool = False
    top: Path | None = None
    origin: str = ""
    remotes: tuple[str, ...] = ()
    clone: str = ""
    places: tuple[str, ...] = ()
    fixed: bool = False
    """Whether the name is a team's, which no rename in the person's own store changes."""
    inode: object = None
    """That of a folder which is no repository."""

    def may_have_been(self, name: str, places: Collection[str]) -> bool:
        """Whether it has the inode of the folder that had this name and these ``places``. Inodes are reused."""
        return self.inode is not None and mark(self.inode, name) in places


def mark(*parts: object) -> str:
    return hashlib.sha256("\0".join(map(str, parts)).encode(errors="replace")).hexdigest()[:16]


def project_in(folder: Path) -> Project | None:
    """The project for work in ``folder``, or ``None`` in the home folder. Raises ``OSError``.

    It is named by the repository's ``memhtml.workspace`` setting, else by the path in its origin's URL, else by its
    main worktree, else by the folder.
    """
    folder = Path(os.path.realpath(folder, strict=True))
    home = Path(os.path.realpath(os.path.expanduser("~")))
    if folder == home:
        return None
    top = top_level(folder)
    if top is None or top == home:  # a repository of dotfiles is not the project of every folder under it
        name = _readable(folder.name)
        return Project(name, name, places=_places(folder), inode=_inode(folder)) if name else None
    fields = _asked(top, "config", "-z", "--get-regexp", r"^(memhtml\.workspace|remote\..*\.url)$").split(
        "\0"
    )
    pairs = [field.partition("\n")[::2] for field in fields if field]
    if chosen := _readable(dict(pairs).get("memhtml.workspace", "").strip()):
        return Project(chosen, chosen, chosen=True)
    urls = {key: value.strip() for key, value in reversed(pairs) if key != "memhtml.workspace"}
    url, main = urls.get("remote.origin.url", ""), main_folder(top)
    # A hidden git directory, such as `.bare`, lies in the folder of its project.
    own = main.parent if main.name.startswith(".") and not os.path.exists(main / ".git") else main
    name = _readable(_name_in(url) or own.name.removesuffix(".git"))
    old_name = _readable(_owner_and_name(url) or main.name.removesuffix(".git"))
    origin, remotes = remote_mark(url) if url else "", tuple(map(remote_mark, urls.values()))
    project = Project(name, old_name, False, top, origin, remotes, _clone_mark(main), _places(own))
    return project if name else None


def _asked(top: Path, *arguments: str) -> str:
    """What git prints, or nothing if it fails, since any folder must have a workspace."""
    answer = split(attempt(arguments[0], run_git, top, *arguments, accept=(0, 1), time_limit=5))
    return answer.map(lambda output: output.line).value_or("")


def _host_and_path(url: str) -> tuple[str, str]:
    """A remote's address without its scheme, user, password, port and query. A folder has no host."""
    url = re.sub(r"(?<=://).*[^/]@", "", url)
    found = re.match(r"\w[\w+.-]*://([^/]*?)(?::\d*)?(/|$)|(?:[^/]*@)?([^/]*):", url)
    host, path = (found[1] or found[3] or "", url[found.end() :]) if found else ("", url)
    path = re.sub(_ROUTING, "", re.sub(r"[?#].*", "", path))
    return host.lower().removeprefix("ssh."), path.rstrip("/").removesuffix(".git")


def remote_mark(url: str) -> str:
    """A digest that the HTTPS and SSH addresses of one repository share."""
    host, path = _host_and_path(url)
    return mark(host, path.strip("/").casefold())


def origin_of(top: Path) -> str:
    """The `remote_mark` of the repository's origin, or nothing if it has none."""
    url = _asked(top, "config", "--get", "remote.origin.url").strip()
    return remote_mark(url) if url else ""


def _name_in(url: str) -> str:
    """A remote's path, which its HTTPS and SSH addresses share. Of a path on some machine, only the end."""
    host, path = _host_and_path(url)
    segments = [part for part in path.split("/") if part not in ("", ".", "..")]
    is_on_a_disk = not host or path.startswith("/") or re.match(_SERVERS_OWN, path)
    name = "/".join(segments[-2:] if is_on_a_disk else segments)
    return name if redacted(name) == name else redacted("/".join(segments[-2:]))


def _owner_and_name(url: str) -> str:
    """The last two segments of a remote's path."""
    path = re.sub(r"^\w[\w+.-]*://[^/]*|^[^/]*:|[?#].*", "", url)
    segments = [
        part
        for part in path.rstrip("/").removesuffix(".git").split("/")
        if part not in ("", ".", "..", "_git")
    ]
    return "/".join(segments[-2:])


def _readable(name: str) -> str:
    """The name in a form that a workspace can have. One of nothing but separators has the folder ``untitled``."""
    return UNTITLED if name and workspace_problem(name) else name.encode(errors="replace").decode()


def _clone_mark(main: Path) -> str:
    """A copy has another inode. One that reuses a deleted repository's has a newer ``description``."""
    directory = main / ".git" if os.path.isdir(main / ".git") else main
    made: object = main
    with suppress(OSError):
        made = (directory / "description").stat().st_mtime_ns  # git writes it once, and never again
    return mark(_inode(directory), made)


def _places(folder: Path) -> tuple[str, str]:
    return mark(_inode(folder), folder.name), mark(device_name(), folder)


def _inode(path: Path) -> object:
    with suppress(OSError):
        return path.stat().st_ino
    return path


def tips_of(project: Project) -> tuple[str, ...]:
    """The marks of the commits at which the project stands: its ``HEAD``, and its main branch."""
    return _commits(project, "--no-walk", "--ignore-missing", "HEAD", "refs/heads/main", "refs/heads/master")


def oldest_of(project: Project) -> str:
    """The mark of its first commit, or of the oldest within reach in a shallow or very long history."""
    return "".join(_commits(project, "--first-parent", _MOST_COMMITS, "HEAD")[-1:])


def history_of(project: Project) -> frozenset[str]:
    """The marks of the commits that its remotes gave it or, if it has no origin or is bare, of all its commits."""
    tracks = project.top and project.origin and os.path.exists(main_folder(project.top) / ".git")
    return frozenset(_commits(project, _MOST_COMMITS, "--remotes", *(() if tracks else ("--branches",))))


def _commits(project: Project, *options: str) -> tuple[str, ...]:
    return tuple(map(mark, _asked(project.top, "rev-list", *options, "--").split())) if project.top else ()
