"""`Citer`: take the evidence for new citations, and take it again for old ones. It blocks."""

import os
import stat
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from memhtml._citations.checking import Checker, Judged
from memhtml._citations.evidence import MOST_CITATIONS, WATCHED, Evidence
from memhtml._citations.finding import bytes_fingerprint, is_in_version
from memhtml._citations.matching.fingerprint import fingerprint_of
from memhtml._citations.matching.source import Source, Span
from memhtml._citations.tree import MAX_TEXT_BYTES, Missing, Tree, Unreadable, parts_of, require_order
from memhtml._core.format.citations import Place, place_in
from memhtml._core.format.model import Record
from memhtml._core.format.text import quoted
from memhtml._core.git.project.files import Repository, path_from_root, veiled
from memhtml.effect import Raise
from memhtml.failures import InvalidMemory


class Renewal(NamedTuple):
    """The evidence that a record is to have, and the citations that it loses."""

    evidence: list[Evidence]
    dropped: list[str]


class Citer:
    """Cites the project around ``folder``, for the store at ``root``. With no folder, there is no project."""

    def __init__(self, root: Path, folder: Path | None) -> None:
        self._root, self._folder = root, folder
        self._tree = Tree.around(folder)
        self._trunk_commits: list[str] = []
        self._trunk_versions: dict[str, list[bytes]] = {}

    def cite(self, fx: Raise[InvalidMemory], citations: Sequence[str]) -> list[Evidence]:
        """The evidence for each citation, in its usual spelling. It fails with every one that cannot be cited."""
        if len(citations) > MOST_CITATIONS:
            reason = f"{len(citations):,} citations are more than the {MOST_CITATIONS} that a record takes"
            fx.fail(InvalidMemory(reasons=(reason,)))
        taken, reasons = {}, []
        for citation in citations:
            try:
                evidence = self.take(citation)
                taken[evidence.cite] = evidence
            except Unreadable as trouble:
                reasons.append(f"{quoted(citation)} cannot be cited: the file {trouble}")
        return fx.fail(InvalidMemory(reasons=tuple(reasons))) if reasons else list(taken.values())

    def take(self, citation: str) -> Evidence:
        """The evidence for one citation, which has no fingerprint if there is no folder. Raises `Unreadable`."""
        if self._folder is None:
            place = place_in(citation.strip())
            require_order(place)
            return Evidence(str(place._replace(path="/".join(parts_of(os.path.normpath(place.path))))))
        if not self._tree:
            raise Unreadable("is in no project that can be read from here")
        return self._taken(self._tree, self._place(self._tree, citation))

    def watch(self, words: Iterable[str], cited: Sequence[Evidence]) -> list[Evidence]:
        """The evidence for each of these words that is a path of the project, and is not ``cited`` already."""
        tree, paths = self._tree, dict[str, None]()
        if not tree:
            return []
        for word in words:
            with suppress(Unreadable):
                path = self._place(tree, word).path
                # A bare word such as `test` is more often a command than the folder of that name.
                if "/" in word or stat.S_ISREG(tree.status(path).st_mode):
                    paths |= {path: None} if tree.has(path) else {}
        watched = [path for path in paths if all(line.place.path != path for line in cited)]
        return [self._stamped(tree, Evidence(path, WATCHED)) for path in watched[:MOST_CITATIONS]]

    def _place(self, tree: Tree, citation: str) -> Place:
        place = place_in(citation.strip())
        return place._replace(path=path_from_root(tree.top, self._folder or tree.top, place.path))

    def _taken(self, tree: Tree, place: Place) -> Evidence:
        content, mark = tree.require(place), None
        if isinstance(content, Source):
            mark = fingerprint_of(content, Span((place.first or 1) - 1, place.last or len(content.lines)))
            if place.first and not mark:
                raise Missing("has no code on those lines")
        return self._stamped(tree, Evidence(str(place), str(mark) if mark else bytes_fingerprint(content)))

    def _stamped(self, tree: Tree, evidence: Evidence) -> Evidence:
        git = tree.git
        is_off_trunk = bool(git.commit and git.trunks and git.branch not in git.trunks)
        is_ahead = is_off_trunk and not self._was_on_trunk(git, evidence)
        is_named = git.branch in git.trunks and git.branch.isprintable() and len(git.branch) <= 255
        branch = git.branch if is_named else veiled(git.branch)
        return evidence._replace(commit=git.commit, branch=branch, ahead=is_ahead, marks=tree.marks[0])

    def _was_on_trunk(self, git: Repository, evidence: Evidence) -> bool:
        """Whether a main branch has the code, or had it when this branch left it."""
        path, tips = evidence.place.path, git.trunks.values()
        self._trunk_commits = self._trunk_commits or [*(git.merge_base(tip, "HEAD") for tip in tips), *tips]
        if path not in self._trunk_versions:
            files = ((commit, path) for commit in self._trunk_commits)
            self._trunk_versions[path] = list(git.read(files, MAX_TEXT_BYTES).values())
        return any(is_in_version(data, path, evidence) for data in self._trunk_versions[path])

    def judge(self, record: Record) -> list[Judged]:
        return Checker(self._root, self._folder).judge([record])[0]

    def renew(self, judged: Iterable[Judged], *, drop: Sequence[str]) -> Renewal:
        """New evidence at the present place of each citation. Those in the states to ``drop`` go; the rest stay."""
        renewal = Renewal([], [])
        for old, finding, _ in judged:
            if finding.state in drop:
                renewal.dropped.append(old.cite)
                continue
            new, place = old, old.place
            if finding.state in ("holds", "changed"):
                place = (
                    Place(finding.path, finding.first, finding.last) if place.first else Place(finding.path)
                )
            is_unchecked = not old.fingerprint
            if self._tree and not old.is_watched and (finding.state in ("holds", "changed") or is_unchecked):
                with suppress(Unreadable):
                    new = self._taken(self._tree, place)
            renewal.evidence.append(new.or_earlier(old))
        return renewal
