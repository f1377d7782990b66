"""Pairs each note with the record that an earlier import made of it, and each link with its target."""

import difflib
import itertools
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias

import attrs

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
        self.earlier.sort(key=lambda earlier: not earlier.is_archived)
        self._place_folders()
        self._pair()
        self._resolve()

    def _place_folders(self) -> None:
        roots = {job.note.source.root for job in self.jobs}
        ids = {earlier.stamp.folder for earlier in self.earlier}
        self.folders = {
            short_digest(root): root for root in roots if short_digest(root) in ids
        } | self.folders
        if lost := {folder for folder in ids if not os.path.isdir(self.folders.get(folder, ""))}:
            self.folders |= self._moved([earlier for earlier in self.earlier if earlier.stamp.folder in lost])
        self.ids = {root: folder for folder, root in self.folders.items()}
        for root in roots - self.ids.keys():
            candidates = (short_digest(root + "/" * number) for number in itertools.count())
            self.ids[root] = next(folder for folder in candidates if folder not in self.folders)
            self.folders[self.ids[root]] = root
        for earlier in self.earlier:
            if root := self.folders.get(earlier.stamp.folder, ""):
                earlier.file = os.path.normpath(f"{root}/{earlier.stamp.path}")

    def _moved(self, lost: Sequence[Earlier]) -> dict[str, str]:
        """Where folders have gone: to the place at which more than half of the notes found again are unedited."""
        files = defaultdict(list)
        for job in self.jobs:
            files[job.digest.partition(".")[0], os.path.basename(job.note.source.path)].append(
                job.note.source.path
            )
        votes = Counter(
            (earlier.stamp.folder, file.removesuffix(f"/{earlier.stamp.path}"))
            for earlier in lost
            for file in files.get((earlier.stamp.text_digest, os.path.basename(earlier.stamp.path)), ())
            if file.endswith(f"/{earlier.stamp.path}")
        )
        found, moved = {job.note.source.path for job in self.jobs}, dict[str, str]()
        for folder in {folder for folder, _ in votes}:
            count, root = max((count, root) for (voter, root), count in votes.items() if voter == folder)
            if 2 * count > sum(
                earlier.stamp.folder == folder and f"{root}/{earlier.stamp.path}" in found for earlier in lost
            ):
                moved[folder] = root
        return moved

    def _pair(self) -> None:
        by_key = {(earlier.file, earlier.stamp.key): earlier for earlier in self.earlier}
        for job in self.jobs:
            _join(job, by_key.get((job.note.source.path, job.note.key)))
        read = {job.note.source.path for job in self.jobs}
        left = [earlier for earlier in self.earlier if earlier.file and not earlier.is_paired]
        moved = {
            earlier.stamp.text_digest: earlier
            for earlier in left
            if earlier.file in read or not os.path.lexists(earlier.file)
        }
        for job in self.jobs:
            if not job.earlier and not job.note.original:
                _join(job, moved.pop(job.digest.partition(".")[0], None))
        groups: dict[tuple[str, str], tuple[list[Job], list[Earlier]]] = defaultdict(lambda: ([], []))
        for earlier in left:
            if "#" in earlier.stamp.key and not earlier.is_paired:
                groups[earlier.file, earlier.stamp.key.rpartition("#")[0]][1].append(earlier)
        for job in self.jobs:
            if (
                not job.earlier
                and (group := (job.note.source.path, job.note.key.rpartition("#")[0])) in groups
            ):
                groups[group][0].append(job)
        for (_, name), (jobs, olds) in groups.items():
            if len(jobs) * len(olds) <= _MOST_COMPARISONS:
                self._pair_edited(name, jobs, olds)

    def _pair_edited(self, name: str, jobs: Sequence[Job], earlier: Sequence[Earlier]) -> None:
        """Pair the items of one group that have no key but their text, the most alike first."""
        texts = {old: record.text for old in earlier if (record := self._view.get(old.path))}
        scored = [
            (_likeness(name, job.note.draft.body, texts[old]), job, old) for job in jobs for old in texts
        ]
        for likeness, job, old in sorted(scored, key=lambda pair: -pair[0]):
            if likeness >= _LEAST_LIKENESS and not job.earlier and not old.is_paired:
                _join(job, old)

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

    def gone(self, paths: Sequence[str], unread: Iterable[str]) -> Iterator[Earlier]:
        """The active records whose notes were under ``paths`` and are no more, leaving out what was not read."""
        within, unknown = (tuple(f"{path.rstrip('/')}/" for path in group) for group in (paths, unread))
        for earlier in self.earlier:
            file = f"{earlier.file}/"
            if (
                earlier.file
                and not (earlier.is_paired or earlier.is_archived)
                and file.startswith(within)
                and not file.startswith(unknown)
            ):
                yield earlier


def _join(job: Job, earlier: Earlier | None) -> None:
    if earlier:
        job.earlier, earlier.is_paired = earlier, True


def _likeness(group: str, one: str, other: str) -> float:
    words = (text.removeprefix(f"{group}: ")[:_COMPARED_LENGTH].lower() for text in (one, other))
    matcher = difflib.SequenceMatcher(None, next(words), next(words))
    return matcher.ratio() if matcher.quick_ratio() >= _LEAST_LIKENESS else 0
