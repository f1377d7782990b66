"""Pairs each note with the record that an earlier import made of it, and each link with its target.

An import acts once on each change of a note, and never against what a person has done since. So a note is paired
with the version of its record that an import last made, even if that has been archived or undone.
"""

import itertools
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import PurePath

from memhtml._core.format.model import Record
from memhtml._core.format.paths import workspace_of
from memhtml._core.head.view import HeadView, by_prefix
from memhtml._core.lineage.deeds import superseded_paths
from memhtml._core.lineage.ids import id_of
from memhtml._core.os.scratch import Spill
from memhtml._core.os.shelf import fingerprint
from memhtml._notes.files import Reading
from memhtml._notes.jobs import Earlier, Job, Link, jobs_for, shelves_for_earlier
from memhtml._notes.likeness import most_alike
from memhtml._notes.model import Note, Source, short_digest
from memhtml._notes.moved_folders import new_places
from memhtml._notes.past import versions_before
from memhtml._notes.stamps import Stamp, sharers_of, stamp_of
from memhtml._notes.targets import Targets


class Matching:
    """The notes as ``jobs``, with ``folders``, the place on this machine of each folder's id, brought up to date.

    ``exported`` has the jobs of notes that an export wrote. ``unresolved`` has the file and the target of each link
    that leads nowhere. ``problems`` and ``warnings`` take what is found out about a file after it was read, by its
    number. It raises ``OSError``.
    """

    def __init__(self, view: HeadView, reading: Reading, workspace: str, folders: Mapping[str, str]) -> None:
        self.jobs = jobs_for(reading)
        self.exported = list(itertools.compress(self.jobs, reading.is_exported))
        self.folders = dict(folders)
        self.unresolved: list[tuple[str, str]] = []
        self.problems: dict[int, list[str]] = defaultdict(list)
        self.warnings: dict[int, list[str]] = defaultdict(list)
        self._targets = Targets[Job | Earlier]()
        self._view, self._reading = view, reading
        self._workspace, self._sharers = workspace, Spill[str]()
        self._shelves = shelves_for_earlier()
        # Of several with one key, the last counts.
        self.earlier = sorted(filter(None, map(self._remembered, view.records())), key=self._rank)
        restored = {earlier.restored for earlier in self.earlier if earlier.is_rejected}
        self._restored = {old.path: old for old in self.earlier if restored and old.path in restored}
        self._place_folders()
        self._pair()
        self._resolve()

    def _rank(self, old: Earlier) -> int:
        """A number, since a tuple for each record would take more memory than the rest."""
        stamp = old.stamp
        return 4 * (not old.is_archived) + 2 * (not stamp.ended) + (stamp.workspace == self._workspace)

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
        earlier = Earlier(self._shelves, record.path, stamp._replace(fields=""))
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
        roots = self._reading.roots
        ids = {earlier.stamp.folder for earlier in self.earlier}
        self.folders = {
            short_digest(root): root for root in roots if short_digest(root) in ids
        } | self.folders
        if lost := {folder for folder in ids if not os.path.isdir(self.folders.get(folder, ""))}:
            records = [earlier for earlier in self.earlier if earlier.stamp.folder in lost]
            self.folders |= new_places(self._view, records, self.jobs, self.folders)
        self.ids = {root: folder for folder, root in self.folders.items()}
        for root in roots - self.ids.keys():
            candidates = (short_digest(root + "/" * number) for number in itertools.count())
            self.ids[root] = next(folder for folder in candidates if folder not in self.folders)
            self.folders[self.ids[root]] = root
        for earlier in self.earlier:
            if root := self.folders.get((stamp := earlier.stamp).folder, ""):
                earlier.file = os.path.normpath(f"{root}/{stamp.path}")

    def _pair(self) -> None:
        if self.earlier:
            self._pair_in_place()
        left = [earlier for earlier in self.earlier if not earlier.is_paired and earlier.file]
        if left:
            self._pair_moved(left)
        if (self.earlier or self._sharers) and (new := [job for job in self.jobs if not job.earlier]):
            self._find_formers(new)
        self._pair_edited(left)

    def _pair_in_place(self) -> None:
        by_key = {fingerprint(earlier.file, earlier.stamp.key): earlier for earlier in self.earlier}
        rejected = {
            (earlier.file, earlier.stamp.key, earlier.stamp.text_digest): earlier
            for earlier in self.earlier
            if earlier.is_rejected
        }
        for job in self.jobs:
            note, text_digest = job.note, job.text_digest
            place = note.source.path, note.key
            latest = by_key.get(fingerprint(*place))
            is_current = latest and latest.stamp.text_digest == text_digest
            self._join(job, latest if is_current else rejected.get((*place, text_digest), latest))
            job.is_intact = latest is not None and latest.stamp.digest == job.digest
            if latest and not latest.is_archived:
                latest.is_paired = True

    def _pair_moved(self, left: Sequence[Earlier]) -> None:
        if not (new := [job for job in self.jobs if not job.earlier and not job.note.original]):
            return
        moved = {fingerprint(earlier.stamp.text_digest): earlier for earlier in self._vacated(left)}
        for job in new:
            self._join(job, moved.pop(fingerprint(job.text_digest), None))

    def _vacated(self, left: Sequence[Earlier]) -> list[Earlier]:
        """Those whose files are gone, or have other notes."""
        read = {fingerprint(job.note.source.path) for job in self.jobs}
        return [old for old in left if fingerprint(old.file) in read or not os.path.lexists(old.file)]

    def _find_formers(self, new: Iterable[Job]) -> None:
        texts = {fingerprint(old.stamp.text_digest): old for old in self.earlier if not old.is_archived}
        for job in new:
            same = texts.get(fingerprint(job.text_digest))
            job.former = self._sharers.get(self.name_of(job.note)) or (same.path if same else "")

    def _pair_edited(self, left: Sequence[Earlier]) -> None:
        """Pair the items that have no key but their text, within each group of a file."""
        groups = {(old.file, old.stamp.key.rpartition("#")[0]) for old in left if "#" in old.stamp.key}
        edited: dict[tuple[str, str], dict[Job, str]] = defaultdict(dict)
        for job in self.jobs if groups else ():
            if not job.earlier and "#" in job.note.key:
                file, group = job.note.source.path, job.note.key.rpartition("#")[0]
                if (file, group) in groups:
                    edited[file, group][job] = job.note.draft.body.removeprefix(f"{group}: ")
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
            if restored := self._restored.get(earlier.restored):
                restored.is_paired = True

    def _resolve(self) -> None:
        for job in self.jobs:
            if not (note := job.note).key:
                self._targets.add(note.source.path, note.names, job)
        for earlier in reversed(self.earlier):
            if not earlier.is_paired and earlier.file and not earlier.stamp.key:
                self._targets.add(earlier.file, (), earlier)
        # By their holders, which come before or after the notes that state them.
        coming: dict[Job, list[Link]] = defaultdict(list)
        passed: dict[Job, list[Link]] = defaultdict(list)
        for job in self.jobs:
            if not (self._reading.has_refs[job.number] or job in coming):
                continue
            note, links = job.note, coming.pop(job, [])
            for rel, name, is_backwards in dict.fromkeys(note.refs):
                is_href = note.original and name.startswith("/")
                target = name[1:] if is_href else self.target_of(note.source, name)
                if target is None:
                    self.unresolved.append((note.source.path, name))
                elif is_backwards and isinstance(target, Job):
                    waiting = coming if target.number > job.number else passed
                    (links if target is job else waiting[target]).append(
                        Link(f"{rel} {note.source.stem}", job)
                    )
                elif not is_backwards and target is not job:
                    links.append(Link(f"{rel} {name}", target))
            if links:
                job.links = tuple(links)
        for job, links in passed.items():
            job.links += tuple(links)

    def target_of(self, source: Source, name: str) -> Job | str | None:
        """The note that a link in this file means or, if it was not read, the path of its record."""
        target = self._targets.find(source, name)
        return target.path if isinstance(target, Earlier) else target

    def gone(self) -> Iterator[Earlier]:
        """The active records whose notes were in the files or under the paths that were read, and are no more."""
        if not (left := [old for old in self.earlier if not (old.is_paired or old.is_archived) and old.file]):
            return
        within, sources = self._reading.paths, self._reading.sources
        read = {fingerprint(source.path) for source in sources if not source.problems}
        unread = {
            source.path for source in sources if source.problems and fingerprint(source.path) not in read
        }
        for earlier in left:
            above = {earlier.file, *map(str, PurePath(earlier.file).parents)}
            if fingerprint(earlier.file) in read or (
                above & within and not above & unread and not os.path.lexists(earlier.file)
            ):
                yield earlier

    def deleted(self, gone: Sequence[Earlier]) -> Iterator[Record]:
        """The records of those that are missing from a file which was read whole, unless another note may need them."""
        sources = self._reading.sources if gone else ()
        whole = {
            fingerprint(source.path) for source in sources if not source.problems and not source.is_partial
        }
        for earlier in gone:
            if fingerprint(earlier.file) in whole and (record := self._view.get(earlier.path)):
                others = map(self.source_of, sharers_of(record))
                if all(
                    other and (fingerprint(other.path) in whole or not os.path.lexists(other.path))
                    for other in others
                ):
                    yield record
