"""Tell whether either side of a sync holds what the other has purged. All of it blocks."""

from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from memhtml._core.git.history.log import commits_beyond
from memhtml._core.git.process import GitFx
from memhtml._core.git.rewriting.new_history import list_refs
from memhtml._core.lineage.purges.commits import Commits
from memhtml._core.lineage.purges.marks import (
    Mark,
    former_names,
    mark_of,
    marks_in,
    name_of,
    replacements,
    spared_from,
)
from memhtml._core.lineage.purges.survey import Stays, Survey
from memhtml._core.lineage.purges.unfinished import read_note
from memhtml._core.lineage.trails import Stay


def marked(survey: Survey, tips: Iterable[str], marks: Collection[Mark]) -> set[Stay]:
    """The stays, in the history of ``tips``, of the records that these purges removed and did not spare."""
    every = (seen.stay for seen in survey.sightings(survey.reached(tips) if marks else ()))
    stays, found = {stay for stay in every if stay and any(mark.covers(stay) for mark in marks)}, set[Stay]()
    restores = [(purge, sha) for sha, commit in survey.commits.items() for purge in spared_from(commit)]
    for mark in marks:
        restored = survey.sightings(sha for purge, sha in restores if purge == mark.id)
        spared = survey.around(seen.stay for seen in restored if seen.stay)
        found |= survey.around(filter(mark.covers, stays)) - spared
    return found


def doomed(survey: Survey, tips: Collection[str], marks: Collection[Mark], spared: Stays) -> set[Stay]:
    """`marked`, with the records of the same text, which a sync would have folded into them."""
    stays = survey.with_twins(marked(survey, tips, marks), survey.reached(tips), spared)
    return stays - spared.among(stays)


class Removal(NamedTuple):
    """To take ``stays`` out of a history, and set it on that of ``onto`` where a purge has replaced its commits."""

    stays: set[Stay]
    onto: str | None

    def restores(self, survey: Survey, tip: str) -> dict[str, set[Stay]]:
        """`Survey.restores`, by those commits of ``tip`` that the purge had not seen."""
        kept, history = set(survey.reached([self.onto] if self.onto else [])), survey.reached([tip])
        seen = kept.union(replacements(survey.commits, history, kept))
        return survey.restores(self.stays, [sha for sha in history if sha not in seen], tip)

    def changes(self, survey: Survey, tips: Collection[str]) -> bool:
        """Whether the history of ``tips`` has any of the stays, or a commit that was replaced."""
        if survey.sightings_of(self.stays, set(survey.reached(tips))):
            return True
        kept = set(survey.reached([self.onto] if self.onto else []))
        return bool(replacements(survey.commits, survey.reached(tips), kept))


def _sides(fx: GitFx, root: Path, tips: Sequence[str]) -> list[tuple[set[Mark], bool]]:
    """For each tip, the purges in its history, and whether that has a commit which a purge in any has replaced."""
    commits, marks, replaced = Commits(), dict[str, Mark](), set[str]()
    for commit in commits_beyond(fx, root, tips):
        commits.add([commit._replace(message="")])
        # This also finds an old history that a plain `git pull` has merged with the new one.
        replaced.update(former_names(commit))
        if mark := mark_of(commit):
            marks[commit.sha] = mark
    return [
        ({marks[sha] for sha in side if sha in marks}, not replaced.isdisjoint(map(name_of, side)))
        for side in (commits.reached([tip]) for tip in tips)
    ]


class Standing:
    """How the purges in our commit and in the remote's compare. Without any, it costs one walk of the log.

    ``behind`` says that this clone holds what the remote has purged. Two equal commits have nothing to
    exchange, but ``even_if_equal`` finds an old history that a plain pull and push have brought back to both.
    """

    def __init__(self, survey: Survey, ours: str, theirs: str, *, even_if_equal: bool = False) -> None:
        self._survey, self._ours, self._theirs = survey, ours, theirs
        self.our_marks, self.their_marks = set[Mark](), set[Mark]()
        self.behind = self._they_hold_replaced = False
        if (even_if_equal or ours != theirs) and marks_in(survey.fx, survey.root, ours, theirs):
            self._compare()

    def _compare(self) -> None:
        survey, fx, root = self._survey, self._survey.fx, self._survey.root
        (self.our_marks, self.behind), (self.their_marks, self._they_hold_replaced) = _sides(
            fx, root, [self._ours, self._theirs]
        )
        if self.their_marks - self.our_marks and not self.behind:
            tips = {ref.commit for ref in list_refs(fx, root)}
            survey.read([*tips, self._theirs])
            stays = doomed(survey, tips, self.their_marks, survey.stays_ever([self._theirs]))
            holding = Removal(stays, self._theirs).changes(survey, tips)
            self.behind = holding or read_note(root).among(self.our_marks | self.their_marks)

    def remote_removal(self) -> Removal | None:
        """What would take out of the remote's history all that was purged, if it holds any."""
        survey, tips = self._survey, [self._theirs]
        both = self.our_marks | self.their_marks
        if not (marks := both if self._they_hold_replaced else both - self.their_marks):
            return None
        survey.read([self._ours, self._theirs])
        # If we are behind, our commits cannot stand in for theirs, since they hold what theirs have lost.
        ours, lost = (
            survey.stays_ever([self._ours]),
            marked(survey, [self._ours], marks if self.behind else ()),
        )
        spared = Stays(lambda stay: stay in ours and stay not in lost)
        onto = None if self.behind else self._ours
        removal = Removal(doomed(survey, tips, marks, spared), onto)
        return removal if removal.changes(survey, tips) else None
