"""`Tree`: the files of a project. Every read of one goes through it, and none leaves the project. It all blocks."""

import hashlib
import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Final, NamedTuple

from memhtml._citations.matching.source import Source
from memhtml._core.format.citations import Place
from memhtml._core.git.project.files import Repository, marks_of, project_root
from memhtml._values import cached_property

MAX_TEXT_BYTES: Final = 2 * 2**20
_MAX_HASHED_BYTES = 64 * 2**20
_MOST_UNTRACKED_FILES = 20_000


class Unreadable(Exception):
    """A file that must not or cannot be read. The message completes the words "the file"."""


class Missing(Unreadable):
    pass


class Opaque(NamedTuple):
    """A file that is binary, or too large to compare as text. With no ``digest``, it was too large to read."""

    digest: str


def text_in(data: bytes) -> str | None:
    """A file's text, or ``None`` if it is binary."""
    if data[:2] in (b"\xff\xfe", b"\xfe\xff"):
        return data.decode("utf-16", errors="replace")
    return None if b"\0" in data else data.decode("utf-8-sig", errors="backslashreplace")


def parts_of(path: str) -> list[str]:
    """The names in a path from a project's root. Raises `Unreadable` if no project can have it."""
    parts = path.split("/")
    if not path.isprintable() or len(path) > 4096 or not {"", ".", ".."}.isdisjoint(parts):
        raise Unreadable("leads out of the project" if parts[0] in ("", "..") else "has an unusable name")
    return parts


def require_order(place: Place) -> None:
    """Raises `Missing` if no file can have the place's lines."""
    if place.first is not None and place.last is not None and not 1 <= place.first <= place.last:
        raise Missing("has no such lines: they count from 1, and the first comes first")


class Tree:
    """The working tree at the real path ``top``, for the length of one operation."""

    def __init__(self, top: Path) -> None:
        self.top, self.git = top, Repository(top)
        self._inside = os.path.join(top, "")
        self._folders: dict[str, str] = {}
        self._stamps: dict[str, str] = {}
        self.content = lru_cache(maxsize=256)(self._content)

    @staticmethod
    def around(folder: Path | None) -> "Tree | None":
        """The tree of the project in which ``folder`` lies, if it lies in one."""
        top = project_root(folder) if folder else None
        return Tree(top) if top else None

    @cached_property
    def marks(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        return marks_of(self.top)

    def real(self, path: str) -> str:
        """The absolute path of a file or folder, with links followed. Raises `Unreadable` unless it is inside."""
        parts = parts_of(path)
        folder = "/".join(parts[:-1])
        if folder not in self._folders:
            self._folders[folder] = os.path.realpath(self._inside + folder)
        real = f"{self._folders[folder]}/{parts[-1]}"
        if os.path.islink(real):
            real = os.path.realpath(real)
        if not real.startswith(self._inside):
            raise Unreadable("leads out of the project")
        if "/.git/" in f"/{real[len(self._inside) :].lower()}/":
            raise Unreadable("belongs to git")
        return real

    def status(self, path: str) -> os.stat_result:
        """Raises `Missing` or `Unreadable`."""
        try:
            return os.lstat(self.real(path))
        except (FileNotFoundError, NotADirectoryError):
            raise Missing("is not in the project") from None
        except OSError as error:
            raise Unreadable(f"cannot be read: {error.strerror}") from None

    def has(self, path: str) -> bool:
        with suppress(Unreadable):
            return bool(self.status(path))
        return False

    def stamp(self, path: str) -> str:
        """A text that changes whenever the file does. It starts with the time of that change."""
        if path not in self._stamps:
            try:
                found = self.status(path)
                self._stamps[path] = f"{found.st_ctime_ns} {found.st_mtime_ns} {found.st_size} {found.st_ino}"
            except Unreadable as trouble:
                self._stamps[path] = f"0 {trouble}"
        return self._stamps[path]

    def read(self, path: str, limit: int) -> bytes | None:
        """A regular file's bytes, or ``None`` if it has more than ``limit``. Raises `Missing` or `Unreadable`."""
        found = self.status(path)
        if not stat.S_ISREG(found.st_mode):
            raise Unreadable("is a folder" if stat.S_ISDIR(found.st_mode) else "is not a regular file")
        if found.st_size > limit:
            return None
        try:
            with open(os.open(self.real(path), os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
                return file.read(found.st_size)
        except OSError as error:
            raise Unreadable(f"cannot be read: {error.strerror}") from None

    def _content(self, path: str) -> Source | Opaque:
        self.stamp(path)  # taken first, so that an edit during the read makes it out of date
        data = self.read(path, _MAX_HASHED_BYTES)
        if data is None:
            return Opaque("")
        text = text_in(data) if len(data) <= MAX_TEXT_BYTES else None
        if text is None:
            # git converts the line ends of a large text, as of any other.
            data = data if b"\0" in data else data.replace(b"\r\n", b"\n")
            return Opaque(hashlib.sha256(data).hexdigest()[:32])
        return Source(path, text)

    def require(self, place: Place) -> Source | Opaque:
        """The content of a file that has the place's lines. Raises `Missing` if it lacks them, or `Unreadable`."""
        content = self.content(place.path)
        require_order(place)
        if place.last is not None and isinstance(content, Source) and place.last > len(content.lines):
            raise Missing(f"ends at line {len(content.lines):,}")
        return content

    @cached_property
    def files(self) -> list[str]:
        listed = self.git.files()
        if listed is not None:
            return listed
        return list(islice(self._walk(), _MOST_UNTRACKED_FILES))

    def _walk(self) -> Iterator[str]:
        for folder, below, names in os.walk(self.top):
            below[:] = [name for name in below if not name.startswith(".") and name != "node_modules"]
            yield from (os.path.join(folder, name)[len(self._inside) :] for name in names)

    @cached_property
    def _untracked(self) -> list[str]:
        return self.git.untracked()

    def changed_since(self, commit: str) -> list[str] | None:
        """The files that may differ from a commit's, or ``None`` if this clone lacks it."""
        changed = self.git.changed(commit)
        return None if changed is None else changed + self._untracked

    @cached_property
    def signature(self) -> str:
        """The commit, and then a hash that changes with any file of the project."""
        commit = self.git.commit
        changed = self.changed_since(commit)
        stamps = [(path, self.stamp(path)) for path in (self.files if changed is None else changed)]
        return f"{commit} {hashlib.sha256(ascii((self.git.branch, stamps)).encode()).hexdigest()[:16]}"

    @cached_property
    def _not_checked_out(self) -> set[str]:
        return self.git.not_checked_out()

    def why_absent(self, path: str) -> str | None:
        """Why this checkout may lack a file that the project still has, or ``None``."""
        parts = path.split("/")
        for end in range(1, len(parts) + 1):
            above = "/".join(parts[:end])
            if above in self._not_checked_out and not os.path.lexists(self.top / above / ".git"):
                return "it is not checked out here"
        return "git ignores it, so this checkout may never have had it" if self.git.ignores(path) else None
