"""A new store's files, held in memory. To write them costs a fraction of what `Store.init` does. All of it blocks."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from memhtml._core.os.files import sync_directory, write_all

_DISPOSABLE = ".memhtml"
_LOCKS = ".memhtml/run"
_TIPS = ("refs/heads/", "reftable/tables.list")


class Template(NamedTuple):
    """Each folder after its parent, and each file with its content, by their paths in the store."""

    folders: tuple[str, ...]
    files: Mapping[str, bytes]

    @classmethod
    def of(cls, store: Path) -> "Template":
        """Read a store that has no record, and that nothing else is using. Raises ``OSError``."""
        names = (
            path.relative_to(store) for path in store.rglob("*") if path.is_file() and path.stat().st_size
        )
        files = {name: (store / name).read_bytes() for name in names if not name.is_relative_to(_LOCKS)}
        folders = sorted({"/".join(folder.parts) for name in files for folder in name.parents})
        return cls(tuple(folders), {str(name): content for name, content in files.items()})

    def write(self, store: Path) -> None:
        """Make a store at this new path. It survives a power cut only after `sync`. Raises ``OSError``."""
        for folder in self.folders:
            os.mkdir(f"{store}/{folder}" if folder else store)
        for name, content in self.files.items():
            with open(f"{store}/{name}", "xb") as file:
                write_all(file, content)
                if hasattr(os, "posix_fadvise") and not name.startswith(_DISPOSABLE):
                    # This starts the write to the disk, so that `sync` has less to wait for.
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    @property
    def _tip(self) -> str:
        """The file that each commit replaces, and syncs with its folder."""
        return next(name for name in self.files if name.startswith(_TIPS))

    def has_commit(self, store: Path) -> bool:
        """Whether a copy's branch has moved."""
        try:
            return (store / self._tip).read_bytes() != self.files[self._tip]
        except FileNotFoundError:  # git has packed it
            return True

    def sync(self, store: Path, *, branch: bool) -> None:
        """Make a copy's branch survive a power cut, or all the rest. A commit does the first by itself."""
        of_branch = (self._tip, os.path.dirname(self._tip))
        for name in (*self.files, *self.folders):
            # A cache that a power cut has damaged is built again.
            if (name in of_branch) == branch and not name.startswith(_DISPOSABLE):
                with suppress(FileNotFoundError):  # git has merged it into another
                    sync_directory(store / name)  # which syncs a plain file just as well
