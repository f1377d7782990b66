"""A new store's files, held in memory. To write them costs a fraction of what `Store.init` does. All of it blocks."""

import os
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from memhtml._core.os.files import sync_directory, write_all

_DISPOSABLE = ".memhtml"
_LOCKS = ".memhtml/run"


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

    def changed_in(self, store: Path) -> set[str]:
        """The files that are no longer as they were written. A commit changes that of its branch."""
        changed = set()
        for name in self._lasting(self.files):
            with suppress(FileNotFoundError), open(f"{store}/{name}", "rb", buffering=0) as file:
                if file.readall() == self.files[name]:
                    continue
            changed.add(name)
        return changed

    def sync(self, store: Path, changed: Collection[str]) -> None:
        """Make a copy survive a power cut. Whatever ``changed`` a file has synced it, and its folder."""
        synced = {*changed, *map(os.path.dirname, changed)}
        for name in self._lasting([*self.files, *self.folders]):
            if name not in synced:
                sync_directory(store / name)  # which syncs a plain file just as well

    @staticmethod
    def _lasting(names: Iterable[str]) -> list[str]:
        """Those that are no cache. A cache that a power cut has damaged is built again."""
        return [name for name in names if not name.startswith(_DISPOSABLE)]
