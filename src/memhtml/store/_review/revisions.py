"""The versions of a record that each event of its history compares."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from memhtml._core.git.history.log import entries_named
from memhtml._core.git.history.queries import Step, changes_in
from memhtml._core.git.objects import Blob
from memhtml._core.git.process import GitFx, off_loop
from memhtml._core.lineage.files import parsed, record_files
from memhtml.effect import Raise
from memhtml.head import HeadView
from memhtml.record import Record
from memhtml.store._branch import Branch
from memhtml.store._failures import StoreFailure
from memhtml.store._review.history import HistoryEvent
from memhtml.store._review.undos import undone_by


class Revision(NamedTuple):
    """An event of a record's history. A correction, an edit or an update has the record before and after it.

    ``person``, ``undoes`` and ``undone_by`` are as in `LoggedChange`.
    """

    event: HistoryEvent
    before: Record | None = None
    after: Record | None = None
    person: str | None = None
    undoes: str | None = None
    undone_by: str | None = None


async def revisions_of(
    fx: Raise[StoreFailure], branch: Branch, life: Sequence[HistoryEvent]
) -> tuple[Revision, ...]:
    """A revision for each event, except that a correction also stands for the archiving of what it replaced."""
    replaced = {(event.commit_sha, event.from_path) for event in life if event.kind == "corrected"}
    events = [event for event in life if (event.commit_sha, event.path) not in replaced]
    found = await fx(off_loop("diff-tree", _read_versions, branch.root, events))
    return await branch.look(fx, lambda view: tuple(_completed(view, revision) for revision in found))


def _completed(view: HeadView, revision: Revision) -> Revision:
    """A record can supersede one that an earlier commit archived, which is then not in its commit's diff."""
    if revision.after and revision.event.from_path and not revision.before:
        return revision._replace(before=view.get(revision.event.from_path))
    return revision


def _read_versions(fx: GitFx, root: Path, events: Sequence[HistoryEvent]) -> list[Revision]:
    rewrites = [event for event in events if event.kind in ("corrected", "edited", "updated")]
    entries = entries_named(fx, root, {event.commit_sha for event in events})
    # An undo changes the records that its target changed, so it is in their history too.
    undos = undone_by(entries[event.commit_sha].commit for event in reversed(events))
    commits = {event.commit_sha: entries[event.commit_sha].commit for event in rewrites}
    steps = [Step(sha, next(iter(commit.parents), "")) for sha, commit in commits.items()]
    paths = {path for event in rewrites for path in (event.path, event.from_path) if path}
    # Our arguments reach git in the locale's encoding, which may not be that of its paths.
    asked = paths if all(map(str.isascii, paths)) else ()
    diffs = dict(zip(commits, changes_in(fx, root, steps, *asked) if steps else (), strict=True))
    records = dict(
        parsed(fx, root, record_files(diff[path] for diff in diffs.values() for path in paths & diff.keys()))
    )

    def version(path: str, blob: Blob | None) -> Record | None:
        return records.get((path, blob)) if blob else None

    def revision(event: HistoryEvent) -> Revision:
        entry = entries[event.commit_sha]
        bare = Revision(
            event,
            person=entry.person,
            undoes=entry.commit.trailer("Undoes"),
            undone_by=undos.get(event.commit_sha),
        )
        diff = diffs[event.commit_sha] if event in rewrites else {}
        if not (change := diff.get(event.path)):
            return bare
        replaced = diff.get(event.from_path or "")
        before = version(replaced.path, replaced.new) if replaced else version(change.path, change.old)
        return bare._replace(before=before, after=version(change.path, change.new))

    return list(map(revision, events))
