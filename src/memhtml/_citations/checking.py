"""`Checker`: compare the citations of records with the project in a folder. It blocks."""

import math
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Final, NamedTuple

from memhtml._citations.evidence import Evidence, evidence_of
from memhtml._citations.finding import Finder, Finding, OutOfTime
from memhtml._citations.memo import Memo
from memhtml._citations.tree import Tree
from memhtml._core.format.citations import has_citations
from memhtml._core.format.model import Record
from memhtml._core.format.paths import workspace_folder, workspace_of
from memhtml._core.format.staleness import CitationCheck, RecordCheck
from memhtml._core.git.layout import layout_of
from memhtml._core.git.process import attempt
from memhtml._values import cached_property
from memhtml.effect import split

_PATIENCE_SECONDS = 1.0
_BEST_FIRST = ("holds", "changed", "unknown", "gone")
_ELSEWHERE: Final = Finding("unknown", reason="this is not the project that it cites")


class Judged(NamedTuple):
    """``branch`` is the name of the evidence's, if this clone can tell it."""

    evidence: Evidence
    finding: Finding
    branch: str

    def as_result(self, diff: str | None = None) -> CitationCheck:
        evidence, finding, branch = self
        return CitationCheck(
            cite=evidence.cite,
            state=finding.state,
            now=finding.now,
            reason=finding.reason or None,
            unmerged=finding.unmerged,
            watched=evidence.is_watched,
            commit=evidence.commit or None,
            branch=branch or None,
            diff=diff,
        )


def _is_in_place(evidence: Evidence, finding: Finding) -> bool:
    """Whether cited lines were surely found in their own file. A whole file, such as a licence, proves nothing."""
    path, first, _ = evidence.place
    return bool(first) and finding.path == path and finding.local


def result_of(record: Record, cites: Iterable[CitationCheck]) -> RecordCheck:
    return RecordCheck(path=record.path, id=record.id, title=record.title, cites=tuple(cites))


class Checker:
    """One look at the project around ``folder``, if there is one, for the store at ``root``.

    With ``hurried``, nobody asked for the check. It then takes about a second at most.
    """

    def __init__(self, root: Path, folder: Path | None, *, hurried: bool = False) -> None:
        tree = Tree.around(folder)
        self.tree, self._root, self._hurried = tree, root, hurried
        deadline = time.monotonic() + _PATIENCE_SECONDS if hurried else math.inf
        self._work = (Finder(tree, deadline), Memo(root, tree)) if tree else None
        self._has_commit: dict[str, bool] = {}

    @cached_property
    def _workspace(self) -> str | None:
        """The folder of this project's workspace."""
        from memhtml._core.lineage.projects import workspace_in  # rarely needed

        with suppress(OSError):
            if self.tree and (name := workspace_in(self._root, self.tree.top)) is not None:
                return workspace_folder(name)
        return None

    def _evidence(self, records: Sequence[Record]) -> list[list[list[Evidence]]]:
        """For each record, the lines for each citation. git is asked once about the commits of other projects."""
        cited = [list(evidence_of(record).values()) for record in records]
        commits = {
            line.commit for each in cited for lines in each for line in lines if not self._is_ours(line)
        }
        if self.tree and (asked := commits - self._has_commit.keys()):
            held = self.tree.git.held(asked)
            self._has_commit |= {commit: commit in held for commit in asked}
        return cited

    def _is_ours(self, evidence: Evidence) -> bool:
        """Whether the citation was made in this project: in this clone, one of the same remote, or on its commits."""
        is_marked = self.tree is not None and not set(evidence.marks).isdisjoint(self.tree.marks[1])
        return is_marked or self._has_commit.get(evidence.commit, False)

    def _is_filed_here(self, record: Record) -> bool:
        workspace = workspace_of(record.path)
        return workspace is not None and (self._is_teams or workspace == self._workspace)

    @cached_property
    def _is_teams(self) -> bool:
        """A team's store keeps no register, and is only ever opened for its own project, or a fork of it."""
        return (
            split(attempt("rev-parse", layout_of, self._root))
            .map(lambda layout: layout.is_teams)
            .value_or(False)
        )

    def concerned(self, records: Sequence[Record]) -> Iterator[Record]:
        """The records that cite this project or are in its workspace, and those with no sign of any project."""
        for record, citations in zip(records, self._evidence(records), strict=True):
            lines = [line for lines in citations for line in lines]
            is_unplaced = not workspace_of(record.path) and not any(line.marks for line in lines)
            if is_unplaced or any(map(self._is_ours, lines)) or self._is_filed_here(record):
                yield record

    def judge(self, records: Sequence[Record]) -> list[list[Judged]]:
        """For each record, what has become of each of its citations."""
        cited = self._evidence(records)
        wanted = [
            line
            for record, citations in zip(records, cited, strict=True)
            for lines in citations
            for line in lines
            if self._is_ours(line) or not line.marks or self._is_filed_here(record)
        ]
        findings = self._findings(wanted)
        # Several repositories may share a workspace. With no other sign, the code itself must show which this is.
        shown = {line.marks for line, finding in findings.items() if _is_in_place(line, finding)}

        def judged(line: Evidence) -> Judged:
            finding = findings.get(line, _ELSEWHERE)
            is_known = self._is_ours(line) or line.marks in shown or finding.state == "unknown"
            branch = self.tree.git.unveiled(line.branch) if self.tree else ""
            return Judged(line, finding if is_known else _ELSEWHERE, branch)

        return [
            [
                min(map(judged, lines), key=lambda one: _BEST_FIRST.index(one.finding.state))
                for lines in citations
            ]
            for citations in cited
        ]

    def _findings(self, wanted: Sequence[Evidence]) -> dict[Evidence, Finding]:
        if not self._work:
            return {}
        finder, memo = self._work
        recalled = {line: memo.recall(line) for line in wanted}
        findings = {line: old.finding for line, old in recalled.items() if old and old.current}
        missing = sorted((line for line in recalled if line not in findings), key=lambda line: line.cite)
        finder.expect(missing)
        for line in missing:
            old = recalled[line]
            # In a hurry, code that was nowhere is looked for only in the files that have changed since.
            since = old.commit if self._hurried and old and old.finding.state == "gone" else ""
            try:
                findings[line] = finder.find(line, since)
            except OutOfTime:
                reason = "there was no time for it; `memhtml check` takes as long as it needs"
                findings[line] = old.finding if old else Finding("unknown", reason=reason)
            else:
                if not since:
                    memo.keep(line, findings[line])
        memo.save()
        return findings

    def states(self, records: Iterable[Record]) -> dict[str, RecordCheck]:
        """The state of each active record that has citations, by its path."""
        citing = [record for record in records if has_citations(record) and not record.archived]
        return {
            record.path: result_of(record, (one.as_result() for one in judged))
            for record, judged in zip(citing, self.judge(citing), strict=True)
            if judged
        }
