"""Refs to the repository's files, checked as a record's citations are. All of it blocks.

The fingerprints of the refs that name lines are kept beside the entries, whose format other programs share.
"""

import json
import math
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from memhtml._citations.citing import Citer
from memhtml._citations.evidence import MOST_CITATIONS, Evidence, read_evidence
from memhtml._citations.finding import Finder, Finding
from memhtml._citations.tree import Missing, Tree, Unreadable
from memhtml._core.git.project.files import path_from_root
from memhtml._core.os.files import write_atomically
from memhtml.journal._files import evidence_path, read_file, remove_file


class Drift:
    """One look at the ``repository`` of the journal in ``directory``."""

    def __init__(self, directory: Path, repository: Path) -> None:
        self._directory, self._tree = directory, Tree(Path(os.path.realpath(repository)))
        self._finder = Finder(self._tree, math.inf)

    def _stored(self, name: str) -> dict[str, Evidence]:
        with suppress(OSError, ValueError, TypeError, RecursionError):
            lines = dict(json.loads(read_file(evidence_path(self._directory, name)) or b"{}"))
            return {target: evidence for target, line in lines.items() if (evidence := read_evidence(line))}
        return {}

    def findings(self, name: str) -> Mapping[str, Finding]:
        """What has become of the lines that an entry's refs named, by the path and lines of each."""
        return {target: self._finder.find(evidence) for target, evidence in self._stored(name).items()}

    def note(self, name: str, targets: Iterable[str]) -> None:
        """Keep the fingerprints of these refs, which have just been written. One that cannot be taken is left out."""
        citer, stored, kept = Citer(self._directory, self._tree.top), self._stored(name), {}
        for target in list(targets)[:MOST_CITATIONS]:
            if (old := stored.get(target)) and not self._was_edited_in_place(old):
                kept[target] = str(old)  # its lines may have moved, and others have taken their numbers
            else:
                with suppress(Unreadable):
                    kept[target] = str(citer.take(target))
        file = evidence_path(self._directory, name)
        with suppress(OSError):
            if kept:
                file.parent.mkdir(exist_ok=True)
                write_atomically(file, json.dumps(kept).encode(), sync=False)
            else:
                remove_file(file)

    def _was_edited_in_place(self, evidence: Evidence) -> bool:
        found, (path, first, last) = self._finder.find(evidence), evidence.place
        overlaps = found.path == path and found.first <= (last or 0) and (first or 0) <= found.last
        return found.state == "changed" and overlaps


def is_in(repository: Path, spellings: Iterable[str]) -> bool:
    """Whether the checkout has a path in any of these spellings, or may have: a link out of it is not followed."""
    tree = Tree(Path(os.path.realpath(repository)))
    # A leading slash means the top of the checkout in a link, and the top of the filesystem in a shell.
    given = (path for spelling in filter(None, spellings) for path in (spelling.lstrip("/"), spelling))
    for path in (path_from_root(tree.top, tree.top, path) for path in given):
        try:
            return bool(tree.status(path))
        except Missing:
            continue
        except Unreadable:
            if path.partition("/")[0] not in ("", "..") and os.path.lexists(os.path.join(tree.top, path)):
                return True
    return False
