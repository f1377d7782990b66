"""Where a journal is on disk, and its files. The functions here block, and raise ``OSError``."""

import errno
import hashlib
import os
import re
import stat
from contextlib import suppress
from pathlib import Path

from memhtml._core.os.files import sync_directory
from memhtml.journal._format import MAX_BYTES

_NO_SUCH_FILE = (errno.ENOENT, errno.ENAMETOOLONG)


def top_level(inside: Path) -> Path | None:
    """The real path of the checkout or bare repository that holds ``inside``, or ``None``."""
    start = Path(os.path.realpath(inside, strict=True))
    return next(filter(_is_top_level, (start, *start.parents)), None)


def _is_top_level(directory: Path) -> bool:
    if os.path.exists(directory / ".git"):
        return True
    is_git_directory = all(os.path.exists(directory / name) for name in ("HEAD", "objects", "refs"))
    return is_git_directory and directory.name != ".git"


def _identity(top: Path) -> Path:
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


def directory_name(repository: Path) -> str:
    """The name of a repository's journal: the last segment of its path, and 12 digits of the path's hash."""
    return f"{repository.name}-{hashlib.sha256(os.fsencode(repository)).hexdigest()[:12]}"


def journal_key(directory: Path) -> tuple[str, str]:
    """The two parts of the journal's `directory_name`. For a name of another form, its path is hashed."""
    real = Path(os.path.realpath(directory))
    name = directory.name if re.fullmatch(".*-[0-9a-f]{12}", directory.name) else directory_name(real)
    base, _, digest = name.rpartition("-")
    return base, digest


def journal_directory(top: Path) -> Path:
    """The directory of the journal of the repository whose top level is ``top``."""
    state = Path(os.environ.get("XDG_STATE_HOME", ""))
    home = state if state.is_absolute() else expand_home(Path("~/.local/state"))
    return home / "memhtml" / "journal" / directory_name(_identity(top))


def expand_home(path: Path) -> Path:
    try:
        return path.expanduser()
    except RuntimeError as error:  # The user is unknown, or has no home directory.
        raise OSError(str(error)) from error


def entry_path(directory: Path, name: str) -> Path:
    return directory / "records" / f"{name}.md"


def entry_names(directory: Path) -> list[str]:
    """The names of the entry files without their ``.md``, sorted by file name."""
    try:
        with os.scandir(directory / "records") as found:
            files = [item.name for item in found if item.name.endswith(".md") and not os.path.isdir(item)]
    except FileNotFoundError:
        return []
    return [file.removesuffix(".md") for file in sorted(files, key=os.fsencode)]


def read_file(path: Path) -> bytes | None:
    """The file's bytes, or ``None`` if it does not exist. Reading stops one byte past the size limit."""
    try:
        # Without O_NONBLOCK, opening a named pipe would wait for ever.
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
            status = os.fstat(file.fileno())
            if not stat.S_ISREG(status.st_mode):
                raise OSError(errno.EINVAL, "Not a regular file", path)
            return file.read() if status.st_size <= MAX_BYTES else file.read(MAX_BYTES + 1)
    except OSError as error:
        if error.errno in _NO_SUCH_FILE and not os.path.islink(path):
            return None
        raise


def remove_file(path: Path) -> bool:
    """Remove the file and sync its directory. Return whether it existed."""
    try:
        path.unlink()
    except OSError as error:
        if error.errno in _NO_SUCH_FILE:
            return False
        raise
    sync_directory(path.parent)
    return True


def create_journal(directory: Path) -> None:
    """Make the journal's directories, and sync them so that they survive a power cut."""
    (directory / "records").mkdir(0o755, parents=True, exist_ok=True)
    for made in (directory, *directory.parents):
        with suppress(OSError):  # An old ancestor may be unreadable, or on a filesystem that cannot sync.
            sync_directory(made)
