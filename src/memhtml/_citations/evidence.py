"""`Evidence`: one line of a record's ``evidence``, which says what a citation's code was like."""

import re
from typing import Final, NamedTuple

from memhtml._core.format.citations import Place, place_in
from memhtml._core.format.model import Record

WATCHED: Final = "watched"
"""In place of a fingerprint: only the path's existence matters."""
BYTES: Final = "bytes."
"""The start of the fingerprint of a file that is not read as text."""
MOST_CITATIONS: Final = 100

_FORM = re.compile(r"([0-9a-f]{7,64}|)@(\S{0,255}) (trunk|ahead) ([0-9a-f.]{0,99}) (\S{1,500}) (.+)")


class Evidence(NamedTuple):
    """A ``cite`` and its fingerprint, taken at a ``commit`` and on a ``branch``, either of which may be empty.

    ``branch`` is `veiled`, unless it is the project's main branch. ``ahead`` says that the main branch did not have
    this code. ``marks`` tell the project from others.
    """

    cite: str
    fingerprint: str = ""
    commit: str = ""
    branch: str = ""
    ahead: bool = False
    marks: tuple[str, ...] = ()

    @property
    def place(self) -> Place:
        return place_in(self.cite)

    @property
    def is_watched(self) -> bool:
        return self.fingerprint == WATCHED

    def or_earlier(self, earlier: "Evidence | None") -> "Evidence":
        """``earlier``, if it says the same of the same code. A later commit is no reason to change a record."""
        if earlier and (
            (self.is_watched and not earlier.is_watched) or self._replace(commit=earlier.commit) == earlier
        ):
            return earlier
        return self

    def __str__(self) -> str:
        position = f"{self.commit}@{self.branch} {'ahead' if self.ahead else 'trunk'}"
        return f"{position} {'.'.join(self.marks)} {self.fingerprint} {self.cite}"


def read_evidence(line: str) -> Evidence | None:
    """The evidence that ``str()`` wrote, or ``None`` for any other text."""
    if not (parts := _FORM.fullmatch(line)):
        return None
    commit, branch, position, marks, fingerprint, cite = parts.groups()
    return Evidence(cite, fingerprint, commit, branch, position == "ahead", tuple(marks.split(".")))


def evidence_of(record: Record) -> dict[str, list[Evidence]]:
    """The evidence for each citation and watched path. A sync can leave one with two lines, or with none."""
    found: dict[str, list[Evidence]] = {cite: [] for cite in record.cites[:MOST_CITATIONS]}
    for evidence in filter(None, map(read_evidence, record.evidence[: 3 * MOST_CITATIONS])):
        if evidence.cite in found or evidence.is_watched:
            found.setdefault(evidence.cite, []).append(evidence)
    return {cite: lines or [Evidence(cite)] for cite, lines in found.items()}
