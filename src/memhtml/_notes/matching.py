"""Pairs each note with the record that an earlier import made of it, and each link with its target.

An import acts once on each change of a note, and never against what a person has done since. So a note is paired
with the version of its record that an import last made, even if that has been archived or undone.
"""

import itertools
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import PurePath
from typing import Literal, NamedTuple, TypeAlias

import attrs

from memhtml._core.format.model import Record
from memhtml._core.format.paths import workspace_of
from memhtml._core.head.view import HeadView, by_prefix
from memhtml._core.lineage.deeds import superseded_paths
from memhtml._core.lineage.ids import id_of
from memhtml._notes.likeness import most_alike
from memhtml._notes.model import Note, Source, short_digest
from memhtml._notes.moved_folders import new_places
from memhtml._notes.past import versions_before
from memhtml._notes.stamps import Stamp, digest_of, sharers_of, stamp_of
from memhtml._notes.targets import Targets

Outcome: TypeAlias = Literal["new", "corrected", "unchanged", "skipped"]


@attrs.define(eq=False)
class Earlier:
    """A record of an earlier import. ``file`` is where its note should be, if its folder is known here.

    It ``is_rejected`` if someone archived it in favour of the version before, whose path is ``restored``.
    """

    path: str
    stamp: Stamp
    file: str = ""
    is_paired: bool = False
    is_rejected: bool = False
    restored: str = ""

    @property
    def is_archived(self) -> bool:
        return self.path.startswith("archive/")


class Link(NamedTuple):
    """``label`` is the rel and the target as the note spells them. ``target`` is a note, or a record's path."""

    label: str
    target: "Job | str"

    @property
    def rel(self) -> str:
        return self.label.partition(" ")[0]


@attrs.define(eq=False)
class Job:
    """A note on its way into the store. ``path`` is its record's, and ``linked`` the labels that have an edge.

    ``former`` is the path of a record that the note has shared. ``undone`` is the stamp of an edit in place that
    was taken back.
    """

    note: Note
    digest: str
    earlier: Earlier | None = None
    links: tuple[Link, ...] = ()
    path: str = ""
    linked: Sequence[str] = ()
    outcome: Outcome | None = None
    former: str = ""
    undone: Stamp | None = None

    @property
    def text_digest(self) -> str:
        return self.digest.partition(".")[0]


class Matching:
    """The notes as ``jobs``, with ``folders``, the place on this machine of each folder's id, brought up to date."""

    def __init__(
        self, view: HeadView, notes: Iterable[Note], workspace: str, folders: Mapping[str, str]
    ) -> None:
        self.jobs = [Job(note, digest_of(note)) for note in notes]
        self.folders = dict(folders)
        self.unresolved: list[tuple[Source, str]] = []
        self.targets = Targets[Job | str]()
        self._view = view
        self._workspace, self._sharers = workspace, dict[str, str]()
        self._earlier = {
            earlier.path: earlier for earlier in filter(None, map(self._remembered, view.records()))
        }
        # Of several with one key, the last counts.
        self.earlier = sorted(
            self._earlier.values(),
            key=lambda old: (not old.is_archived, not old.stamp.ended, old.stamp.workspace == workspace),
        )
        self._place_folders()
        self._pair()
        self._resolve()

    def _remembered(self, record: Record) -> Earlier | None:
        """The record, if a note may be paired with it. It also notes the notes that share it."""
        stamp = stamp_of(record)
        # A record is also found in the workspace that it is in now, since its own may have been renamed.
        is_here = (workspace_of(record.path) or "") == self._workspace
        if not (stamp and stamp.workspace == self._workspace) and not (
            is_here and (self._workspace or not stamp)
        ):
            return None
        for name in sharers_of(record):
            if not record.archived or name not in self._sharers:
                self._sharers[name] = record.path
        # A note that an import has since corrected lives on in the correction.
        if not stamp or (stamp.ended and record.archived):
            return None
        earlier = Earlier(record.path, stamp._replace(fields=""))
        if record.archived and not record.superseded_by:
            version = record
            for older in versions_before(self._view, record):
                if not older.archived:
                    earlier.is_rejected, earlier.restored = True, older.path
                    break
                if self._was_passed_over(version, older):
                    return None
                if older.path in superseded_paths(version):
                    break
                version = older
            # An undo by release 1.1 left no id to follow.
            earlier.is_rejected |= not record.id
        return earlier

    def _was_passed_over(self, version: Record, older: Record) -> bool:
        """Whether ``version`` was taken back, and an import has since made another edit of the one before it."""
        if not (stamp_of(older) or Stamp()).ended:
            return False
        rivals = filter(None, map(self._view.get, by_prefix(self._view, "replaces", id_of(older))))
        return older.path not in superseded_paths(version) or any(
            (stamp := stamp_of(rival)) and (stamp.ended or not rival.archived) for rival in rivals
        )

    def source_of(self, name: str) -> Source | None:
        """The file of the note with this `Stamp.name`, if its folder is known here."""
        folder, _, path = name.rpartition("\n")[0].partition("/")
        root = self.folders.get(folder)
        return Source(os.path.normpath(f"{root}/{path}"), root) if root else None

    def name_of(self, note: Note) -> str:
        return Stamp(note.source.relative, note.key, folder=self.ids[note.source.root]).name

    def _place_folders(self) -> None:
        roots = {job.note.source.root for job in self.jobs}
        ids = {earlier.stamp.folder for earlier in self.earlier}
        self.folders = {
            short_digest(root): root for root in roots if short_digest(root) in ids
        } | self.folders
        if lost := {folder for folder in ids if not os.path.isdir(self.folders.get(folder, ""))}:
            stamps = {earlier.path: earlier.stamp for earlier in self.earlier if earlier.stamp.folder in lost}
            self.folders |= new_places(self._view, stamps, [job.note for job in self.jobs], self.folders)
        self.ids = {root: folder for folder, root in self.folders.items()}
        for root in roots - self.ids.keys():
            candidates = (short_digest(root + "/" * number) for number in itertools.count())
            self.ids[root] = next(folder for folder in candidates if folder not in self.folders)
            self.folders[self.ids[root]] = root
        for earlier in self.earlier:
            if root := self.folders.get(earlier.stamp.folder, ""):
                earlier.file = os.path.normpath(f"{root}/{earlier.stamp.path}")

    def _pair(self) -> None:
        by_key = {(earlier.file, earlier.stamp.key): earlier for earlier in self.earlier}
        rejected = {
            (earlier.file, earlier.stamp.key, earlier.stamp.text_digest): earlier
            for earlier in self.earlier
            if earlier.is_rejected
        }
        for job in self.jobs:
            place = job.note.source.path, job.note.key
            latest = by_key.get(place)
            is_current = latest and latest.stamp.text_digest == job.text_digest
            self._join(job, latest if is_current else rejected.get((*place, job.text_digest), latest))
            if latest and not latest.is_archived:
                latest.is_paired = True
        read = {job.note.source.path for job in self.jobs}
        left = [earlier for earlier in self.earlier if earlier.file and not earlier.is_paired]
        moved = {
            earlier.stamp.text_digest: earlier
            for earlier in left
            if earlier.file in read or not os.path.lexists(earlier.file)
        }
        texts = {
            earlier.stamp.text_digest: earlier.path for earlier in self.earlier if not earlier.is_archived
        }
        for job in self.jobs:
            if not job.earlier and not job.note.original:
                self._join(job, moved.pop(job.text_digest, None))
            if not job.earlier:
                job.former = self._sharers.get(self.name_of(job.note)) or texts.get(job.text_digest, "")
        self._pair_edited(left)

    def _pair_edited(self, left: Sequence[Earlier]) -> None:
        """Pair the items that have no key but their text, within each group of a file."""
        edited: dict[tuple[str, str], dict[Job, str]] = defaultdict(dict)
        for job in self.jobs:
            if not job.earlier and "#" in job.note.key:
                group = job.note.key.rpartition("#")[0]
                edited[job.note.source.path, group][job] = job.note.draft.body.removeprefix(f"{group}: ")
        before: dict[tuple[str, str], dict[Earlier, str]] = defaultdict(dict)
        for earlier in reversed(left):
            group = earlier.stamp.key.rpartition("#")[0]
            is_free = "#" in earlier.stamp.key and not earlier.is_paired and not earlier.restored
            if is_free and (earlier.file, group) in edited and (record := self._view.get(earlier.path)):
                before[earlier.file, group][earlier] = record.text.removeprefix(f"{group}: ")
        for place, olds in before.items():
            for job, earlier in most_alike(edited[place], olds):
                self._join(job, earlier)

    def _join(self, job: Job, earlier: Earlier | None) -> None:
        if earlier:
            job.earlier, earlier.is_paired = earlier, True
            if restored := self._earlier.get(earlier.restored):
                restored.is_paired = True

    def _resolve(self) -> None:
        for job in self.jobs:
            if not job.note.key:
                self.targets.add(job.note.source.path, job.note.names, job)
        for earlier in reversed(self.earlier):
            if earlier.file and not earlier.stamp.key and not earlier.is_paired:
                self.targets.add(earlier.file, (), earlier.path)
        for job in self.jobs:
            source = job.note.source
            for rel, name, is_backwards in dict.fromkeys(job.note.refs):
                is_href = job.note.original and name.startswith("/")
                target = name[1:] if is_href else self.targets.find(source, name)
                if target is None:
                    self.unresolved.append((source, name))
                elif is_backwards and isinstance(target, Job):
                    target.links += (Link(f"{rel} {source.stem}", job),)
                elif not is_backwards and target is not job:
                    job.links += (Link(f"{rel} {name}", target),)

    def gone(self, paths: Iterable[str], sources: Sequence[Source]) -> Iterator[Earlier]:
        """The active records whose notes were in ``sources`` or under ``paths``, and are no more."""
        within, read = set(paths), {source.path for source in sources if not source.problems}
        unread = {source.path for source in sources} - read
        for earlier in self.earlier:
            if not earlier.file or earlier.is_paired or earlier.is_archived:
                continue
            above = {earlier.file, *map(str, PurePath(earlier.file).parents)}
            if earlier.file in read or (
                above & within and not above & unread and not os.path.lexists(earlier.file)
            ):
                yield earlier

    def deleted(self, gone: Iterable[Earlier], sources: Sequence[Source]) -> Iterator[Record]:
        """The records of those that are missing from a file which was read whole, unless another note may need them."""
        whole = {source.path for source in sources if not source.problems and not source.is_partial}
        for earlier in gone:
            if earlier.file in whole and (record := self._view.get(earlier.path)):
                others = map(self.source_of, sharers_of(record))
                if all(
                    other and (other.path in whole or not os.path.lexists(other.path)) for other in others
                ):
                    yield record
