"""A new store's files, held in memory. To write them costs a fraction of what `Store.init` does. All of it blocks."""

import os
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from memhtml._core.os.files import sync_descriptor, sync_directory, write_all

_DISPOSABLE = ".memhtml"
_LOCKS = ".memhtml/run"


class Template(NamedTuple):
    """Each folder after its parent, and each file with its content, by their paths in the store."""

    folders: tuple[Path, ...]
    files: Mapping[Path, bytes]

    @classmethod
    def of(cls, store: Path) -> "Template":
        """Read a store that has no record, and that nothing else is using. Raises ``OSError``."""
        names = (
            path.relative_to(store) for path in store.rglob("*") if path.is_file() and path.stat().st_size
        )
        files = {name: (store / name).read_bytes() for name in names if not name.is_relative_to(_LOCKS)}
        return cls(tuple(sorted({folder for name in files for folder in name.parents})), files)

    def write(self, store: Path) -> None:
        """Make a store at this new path, so that it survives a power cut. Raises ``OSError``."""
        for folder in self.folders:
            (store / folder).mkdir()
        with ExitStack() as opened:
            files = [opened.enter_context(open(store / name, "xb")) for name in self.files]
            for file, content in zip(files, self.files.values(), strict=True):
                write_all(file, content)
                if hasattr(os, "posix_fadvise"):  # which starts each write, so that one flush serves them all
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            for file in files:
                sync_descriptor(file.fileno())
        for folder in self.folders:
            if not folder.is_relative_to(_DISPOSABLE):
                sync_directory(store / folder)
