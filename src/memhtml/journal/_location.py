"""Where a repository's journal lives."""

import hashlib
import os
import re
from pathlib import Path


def top_level(inside: Path) -> Path | None:
    """The real path of the checkout, or bare repository, that holds ``inside``. Raises ``OSError``."""
    start = Path(os.path.realpath(inside, strict=True))
    return next(filter(_is_top_level, (start, *start.parents)), None)


def _is_top_level(directory: Path) -> bool:
    if os.path.exists(directory / ".git"):
        return True
    is_git_directory = all(os.path.exists(directory / name) for name in ("HEAD", "objects", "refs"))
    return is_git_directory and directory.name != ".git"


def identity(top: Path) -> Path:
    """The path that every worktree of the repository has in common."""
    pointed = _pointer(top, top / ".git", "gitdir:")
    if pointed is None:
        return top
    main, linked, _ = pointed.partition("/.git/worktrees/")
    if not linked:
        # The worktrees of a bare repository or a submodule lie outside any `.git/worktrees`.
        main = _pointer(Path(pointed), Path(pointed, "commondir")) or pointed
    return Path(os.path.realpath(main or "/"))


def _pointer(base: Path, file: Path, label: str = "") -> str | None:
    """The path that one of git's one-line files holds."""
    try:
        text = os.fsdecode(file.read_bytes()).strip().removeprefix(label).strip() if file.is_file() else ""
    except OSError:
        return None
    return os.path.normpath(base / text) if text and "\0" not in text else None


def directory_name(repository: Path) -> str:
    """``<base>-<hash12>`` for an identity."""
    return f"{repository.name}-{hashlib.sha256(os.fsencode(repository)).hexdigest()[:12]}"


def journal_key(directory: Path) -> tuple[str, str]:
    """The base and the hash that tell a journal from others: those in its name, or else those of its path."""
    real = Path(os.path.realpath(directory))
    name = directory.name if re.fullmatch(".*-[0-9a-f]{12}", directory.name) else directory_name(real)
    base, _, digest = name.rpartition("-")
    return base, digest


def journals_home() -> Path:
    """The directory of all journals. Raises ``RuntimeError`` if the user has no home."""
    state = Path(os.environ.get("XDG_STATE_HOME", ""))
    return (state if state.is_absolute() else Path.home() / ".local" / "state") / "memhtml" / "journal"
