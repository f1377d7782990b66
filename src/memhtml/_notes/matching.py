"""Pairs each note with the record that an earlier import made of it, and each link with its target."""

import difflib
import itertools
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias

import attrs

from memhtml._core.format.model import Record
from memhtml._core.head.view import HeadView
from memhtml._notes.model import Note, Source, short_digest
from memhtml._notes.stamps import Stamp, digest_of, stamp_of
from memhtml._notes.targets import Targets

_LEAST_LIKENESS = 0.5
_MOST_COMPARISONS = 10_000
_COMPARED_LENGTH = 1000

Outcome: TypeAlias = Literal["new", "corrected", "unchanged", "skipped"]


@attrs.define(eq=False)
class Earlier:
    """A record of an earlier import. ``file`` is where its note should be, if its folder is known here."""

    path: str
    stamp: Stamp
    file: str = ""
    is_paired: bool = False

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
    """A note on its way into the store. ``path`` is its record's, and ``linked`` the labels that have an edge."""

    note: Note
    digest: str
    earlier: Earlier | None = None
    links: tuple[Link, ...] = ()
    path: str = ""
    linked: Sequence[str] = ()
    outcome: Outcome | None = None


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
        # A note that an import has since corrected lives on in the correction.
        self.earlier = [
            Earlier(record.path, stamp._replace(fields=""))
            for record in view.records()
            if (stamp := stamp_of(record)) and stamp.workspace == workspace and not stamp.ended
        ]
        self.earlier.sort(key=lambda it: not it.is_archived)
        self._place_folders()
        self._pair()
        self._resolve()

    def _place_folders(self) -> None:
        roots = {job.note.source.root for job in self.jobs}
        ids = {it.stamp.folder for it in self.earlier}
        self.folders = {
            short_digest(root): root for root in roots if short_digest(root) in ids
        } | self.folders
        if lost := {it for it in ids if not os.path.isdir(self.folders.get(it, ""))}:
            self.folders |= self._moved([it for it in self.earlier if it.stamp.folder in lost])
        self.ids = {root: folder for folder, root in self.folders.items()}
        for root in roots - self.ids.keys():
            candidates = (short_digest(root + "/" * number) for number in itertools.count())
            self.ids[root] = next(it for it in candidates if it not in self.folders)
            self.folders[self.ids[root]] = root
        for it in self.earlier:
            if root := self.folders.get(it.stamp.folder, ""):
                it.file = os.path.normpath(f"{root}/{it.stamp.path}")

    def _moved(self, lost: Sequence[Earlier]) -> dict[str, str]:
        """Where folders have gone: to the place at which more than half of the notes found again are unedited."""
        files = defaultdict(list)
        for job in self.jobs:
            files[job.digest.partition(".")[0], os.path.basename(job.note.source.path)].append(
                job.note.source.path
            )
        votes = Counter(
            (it.stamp.folder, file.removesuffix(f"/{it.stamp.path}"))
            for it in lost
            for file in files.get((it.stamp.text_digest, os.path.basename(it.stamp.path)), ())
            if file.endswith(f"/{it.stamp.path}")
        )
        found, moved = {job.note.source.path for job in self.jobs}, dict[str, str]()
        for folder in {folder for folder, _ in votes}:
            count, root = max((count, root) for (it, root), count in votes.items() if it == folder)
            if 2 * count > sum(
                it.stamp.folder == folder and f"{root}/{it.stamp.path}" in found for it in lost
            ):
                moved[folder] = root
        return moved

    def _pair(self) -> None:
        by_key = {(it.file, it.stamp.key): it for it in self.earlier}
        for job in self.jobs:
            _join(job, by_key.get((job.note.source.path, job.note.key)))
        read = {job.note.source.path for job in self.jobs}
        left = [it for it in self.earlier if it.file and not it.is_paired]
        moved = {it.stamp.text_digest: it for it in left if it.file in read or not os.path.lexists(it.file)}
        for job in self.jobs:
            if not job.earlier and not job.note.original:
                _join(job, moved.pop(job.digest.partition(".")[0], None))
        groups: dict[tuple[str, str], tuple[list[Job], list[Earlier]]] = defaultdict(lambda: ([], []))
        for it in left:
            if "#" in it.stamp.key and not it.is_paired:
                groups[it.file, it.stamp.key.rpartition("#")[0]][1].append(it)
        for job in self.jobs:
            if (
                not job.earlier
                and (group := (job.note.source.path, job.note.key.rpartition("#")[0])) in groups
            ):
                groups[group][0].append(job)
        for (_, name), (jobs, earlier) in groups.items():
            if len(jobs) * len(earlier) <= _MOST_COMPARISONS:
                self._pair_edited(name, jobs, earlier)

    def _pair_edited(self, name: str, jobs: Sequence[Job], earlier: Sequence[Earlier]) -> None:
        """Pair the items of one group that have no key but their text, the most alike first."""
        texts = {it: record.text for it in earlier if (record := self._view.get(it.path))}
        scored = [(_likeness(name, job.note.draft.body, texts[it]), job, it) for job in jobs for it in texts]
        for likeness, job, it in sorted(scored, key=lambda pair: -pair[0]):
            if likeness >= _LEAST_LIKENESS and not job.earlier and not it.is_paired:
                _join(job, it)

    def _resolve(self) -> None:
        for job in self.jobs:
            if not job.note.key:
                self.targets.add(job.note.source.path, job.note.names, job)
        for it in reversed(self.earlier):
            if it.file and not it.stamp.key and not it.is_paired:
                self.targets.add(it.file, (), it.path)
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

    def gone(self, paths: Sequence[str], unread: Iterable[str]) -> Iterator[Earlier]:
        """The active records whose notes were under ``paths`` and are no more, leaving out what was not read."""
        within, unknown = (tuple(f"{it.rstrip('/')}/" for it in group) for group in (paths, unread))
        for it in self.earlier:
            file = f"{it.file}/"
            if (
                it.file
                and not (it.is_paired or it.is_archived)
                and file.startswith(within)
                and not file.startswith(unknown)
            ):
                yield it


def _join(job: Job, earlier: Earlier | None) -> None:
    if earlier:
        job.earlier, earlier.is_paired = earlier, True


def _likeness(group: str, one: str, other: str) -> float:
    words = (text.removeprefix(f"{group}: ")[:_COMPARED_LENGTH].lower() for text in (one, other))
    matcher = difflib.SequenceMatcher(None, next(words), next(words))
    return matcher.ratio() if matcher.quick_ratio() >= _LEAST_LIKENESS else 0


def latest(view: HeadView, path: str) -> Record | None:
    """The record at ``path``, or the last of its corrections."""
    record, seen = view.get(path), {path}
    while record and (path := (record.superseded_by or "")[1:]) and path not in seen:
        seen.add(path)
        record = view.get(path) or record
    return record
