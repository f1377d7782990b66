"""The repository in which a user works, and the name of its project. All of it blocks."""

import os
import re
from pathlib import Path

from memhtml._core.git.process import attempt, run_git
from memhtml.effect import split


def top_level(inside: Path) -> Path | None:
    """The real path of the checkout or bare repository that holds ``inside``, or ``None``."""
    start = Path(os.path.realpath(inside, strict=True))
    return next(filter(_is_top_level, (start, *start.parents)), None)


def _is_top_level(directory: Path) -> bool:
    if os.path.exists(directory / ".git"):
        return True
    is_git_directory = all(os.path.exists(directory / name) for name in ("HEAD", "objects", "refs"))
    return is_git_directory and directory.name != ".git"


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


def project_name(folder: Path) -> str | None:
    """The workspace for work in ``folder``, or ``None`` in the home folder. Raises ``OSError``.

    It is the repository's ``memhtml.workspace`` setting, else the owner and name in its origin's URL, else the
    name of its main worktree, else that of the folder.
    """
    folder, home = (
        Path(os.path.realpath(folder, strict=True)),
        Path(os.path.realpath(os.path.expanduser("~"))),
    )
    if folder == home:
        return None
    top = top_level(folder)
    if top in (None, home):  # a repository of dotfiles is not the project of every folder under it
        return _readable(folder.name)
    asked = ("config", "-z", "--get-regexp", r"^(memhtml\.workspace|remote\.origin\.url)$")
    found = split(attempt("config", run_git, top, *asked, accept=(0, 1), time_limit=5))
    pairs = [field.partition("\n")[::2] for field in found.map(lambda output: output.fields).value_or([])]
    url = next((value for key, value in pairs if key == "remote.origin.url"), "")
    named = dict(pairs).get("memhtml.workspace", "").strip()
    return _readable(named or _owner_and_name(url) or main_folder(top).name.removesuffix(".git"))


def _owner_and_name(url: str) -> str:
    """The last two segments of a remote's path, which its HTTPS and SSH addresses share."""
    path = re.sub(r"^\w[\w+.-]*://[^/]*|^[^/]*:|[?#].*", "", url.strip())
    segments = [
        part
        for part in path.rstrip("/").removesuffix(".git").split("/")
        if part not in ("", ".", "..", "_git")
    ]
    return "/".join(segments[-2:])


def _readable(name: str) -> str | None:
    return name.encode(errors="replace").decode() or None
