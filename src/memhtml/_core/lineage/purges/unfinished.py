"""The note by which a purge that was killed is finished. The functions block, and raise ``OSError``."""

import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from memhtml._core.git.private import private_path
from memhtml._core.lineage.purges.marks import Mark
from memhtml._core.os.files import ignored_directory, write_atomically
from memhtml._core.os.links import read_file

FILE = ".memhtml/run/purge.json"
_VERSION = 1


class Unfinished(NamedTuple):
    """The ids of the purges, the old ``tips`` for as long as they are needed, and the ``blobs`` that must go."""

    purges: frozenset[str] = frozenset()
    tips: frozenset[str] = frozenset()
    blobs: frozenset[str] = frozenset()

    def among(self, marks: Iterable[Mark]) -> bool:
        """Whether there is a note, and these are its purges. One that never moved the branch left nothing to do."""
        return bool(self.purges) and self.purges <= {mark.id for mark in marks}


def read_note(root: Path) -> Unfinished:
    with suppress(FileNotFoundError, ValueError, TypeError):
        version, *fields = json.loads(read_file(root, FILE, 1 << 26))
        private_path(root, FILE)
        if version == _VERSION:
            return Unfinished(*(frozenset(filter(str.isalnum, field)) for field in fields))
    return Unfinished()


def write_note(root: Path, note: Unfinished) -> None:
    ignored_directory(root, "run")
    write_atomically(private_path(root, FILE), json.dumps([_VERSION, *map(sorted, note)]).encode())


def remove_note(root: Path) -> None:
    for file in (root / FILE).parent.glob("purge.json*"):
        file.unlink()
