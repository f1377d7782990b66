"""`Memo`: the findings of earlier checks, kept in the store's cache for as long as their files stay as they were."""

import hashlib
import json
import time
import zlib
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from memhtml._citations.evidence import Evidence
from memhtml._citations.finding import Finding
from memhtml._citations.tree import Tree
from memhtml._core.git.private import private_path
from memhtml._core.git.project import mark
from memhtml._core.os.cache import DIRECTORY
from memhtml._core.os.files import ignored_directory, write_atomically
from memhtml._core.os.links import read_file

_VERSION = 1
_MOST_ENTRIES = 20_000
# A file system may give two edits that are this close the same time.
_UNSETTLED_NS = 20_000_000


class Recalled(NamedTuple):
    """An earlier finding. Unless it is ``current``, other files have changed since the project was at ``commit``."""

    finding: Finding
    current: bool
    commit: str


class Memo:
    """The findings for one working tree. A file that is missing, damaged or cannot be written costs only time."""

    def __init__(self, root: Path, tree: Tree) -> None:
        self._root, self._tree = root, tree
        self._name = f"citations-{mark(_VERSION, tree.top)}.json"
        self._entries: dict[str, tuple[str, str, list[object]]] = {}
        self._is_changed, self._started = False, time.time_ns()
        with suppress(OSError, ValueError):
            private_path(root, DIRECTORY)
            checksum, _, text = read_file(root, f"{DIRECTORY}/{self._name}", 1 << 26).partition(b"\n")
            if int(checksum) == zlib.crc32(text):
                self._entries = json.loads(text)

    def _stamps(self, evidence: Evidence, finding: Finding) -> list[str]:
        return [self._tree.stamp(path) for path in dict.fromkeys((evidence.place.path, finding.path)) if path]

    def _context(self, finding: Finding) -> str:
        """What else the finding depends on. On another branch, changed code may not have arrived yet."""
        if not finding.local:
            return self._tree.signature
        return f"{self._tree.git.commit} {self._tree.git.branch}" if finding.state == "changed" else ""

    def recall(self, evidence: Evidence) -> Recalled | None:
        if not (entry := self._entries.get(_key(evidence))):
            return None
        stamps, context, finding = entry[0], entry[1], Finding._make(entry[2])
        if stamps != ",".join(self._stamps(evidence, finding)):
            return None
        return Recalled(finding, context == self._context(finding), context.partition(" ")[0])

    def keep(self, evidence: Evidence, finding: Finding) -> None:
        stamps = self._stamps(evidence, finding)
        if all(self._is_settled(int(stamp.partition(" ")[0])) for stamp in stamps):
            self._entries.pop(key := _key(evidence), None)
            self._entries[key] = ",".join(stamps), self._context(finding), list(finding)
            self._is_changed = True

    def _is_settled(self, changed_ns: int) -> bool:
        is_coarse = changed_ns % 10**9 == 0
        return changed_ns < self._started - (2 * 10**9 if is_coarse else _UNSETTLED_NS)

    def save(self) -> None:
        if self._is_changed:
            text = json.dumps(dict(list(self._entries.items())[-_MOST_ENTRIES:])).encode()
            with suppress(OSError):
                private_path(self._root, DIRECTORY)
                file = ignored_directory(self._root, "cache") / self._name
                write_atomically(file, b"%d\n%s" % (zlib.crc32(text), text), sync=False)
            self._is_changed = False


def _key(evidence: Evidence) -> str:
    return hashlib.sha256(str(evidence).encode(errors="replace")).hexdigest()[:24]
