"""Read all of history, and tell which of its files are versions of one record. All of it blocks."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import attrs

from memhtml._core.format.identity import text_key
from memhtml._core.format.model import Edge, Record
from memhtml._core.format.parser import parse_record
from memhtml._core.format.paths import is_archived_path, workspace_of
from memhtml._core.format.secrets import credentials_in
from memhtml._core.git.history.queries import Commit, Step, changes_in, commits_beyond
from memhtml._core.git.objects import Blob, Change, read_blobs
from memhtml._core.git.process import GitFx
from memhtml._core.head.rows import should_be_record
from memhtml._core.lineage.files import File, parsed, record_files
from memhtml._core.lineage.ids import stem_of
from memhtml._core.lineage.trails import Diffs, Stay, Trails
from memhtml._core.os.threads import stop_if_abandoned

_BATCH = 1000


class Outline(NamedTuple):
    """What a purge must know of one blob. A damaged file has its blob id as ``digest``, and a blank one has none."""

    digest: str = ""
    created_at: str = ""
    id: str | None = None
    former_ids: tuple[str, ...] = ()
    replaces: str | None = None
    text: str = ""
    title: str = ""
    links: tuple[Edge, ...] = ()
    superseded_by: str | None = None
    credentials: tuple[str, ...] = ()

    @property
    def hrefs(self) -> list[str]:
        return [*(edge.href for edge in self.links), *filter(None, [self.superseded_by])]

    def at(self, path: str) -> Stay | None:
        # Files that a power cut has blanked are all one blob, which must not join their records into one.
        return Stay(path, self.digest, self.created_at, self.id) if self.digest else None


class Sighting(NamedTuple):
    """The commit ``sha`` put this blob at ``path``."""

    sha: str
    path: str
    blob: str
    outline: Outline

    @property
    def archived(self) -> bool:
        return is_archived_path(self.path)

    @property
    def stay(self) -> Stay | None:
        return self.outline.at(self.path)


@attrs.frozen
class _Outlined:
    """An outline as `Trails` takes it. Its text is read only if the rule comes to need that."""

    path: str
    id: str | None
    former_ids: tuple[str, ...]
    created_at: str
    content_hash: str
    title: str
    _read_text: Callable[[], str]

    @property
    def text(self) -> str:
        return self._read_text()


@attrs.frozen
class _AllBut:
    """A set without one member. A copy for each of many records would cost the square of their number."""

    members: set[Stay]
    left_out: Stay

    def __contains__(self, stay: object) -> bool:
        return stay in self.members and stay != self.left_out


def targets_of(href: str) -> set[str]:
    """The paths that an href may mean."""
    return {href.removeprefix("/"), re.split("[#?]", href)[0].removeprefix("/")}


def reached(commits: dict[str, Commit], tips: Iterable[str]) -> list[str]:
    """The commits that ``tips`` reach. Like ``commits``, it has each after its parents."""
    found = set(tips)
    for sha in reversed(commits):
        if sha in found:
            found.update(commits[sha].parents)
    return [sha for sha in commits if sha in found]


def _outline(blob: str, content: object) -> Outline:
    if not isinstance(content, bytes):
        return Outline(blob)
    if record := parse_record(content).value_or(None):
        return Outline(
            digest=record.content_hash,
            created_at=record.created_at,
            id=record.id,
            former_ids=record.former_ids,
            replaces=record.replaces,
            text=text_key(record),
            title=record.title,
            links=record.links,
            superseded_by=record.superseded_by,
            credentials=credentials_in(f"{record.title}\n{record.body_text}\n{record.html}"),
        )
    is_blank = not content.strip(b"\0 \t\r\n")
    return Outline("" if is_blank else blob, credentials=credentials_in(content.decode(errors="replace")))


def own_ids(stays: Iterable[Stay]) -> set[str]:
    """The ids in one record's stays, without any that it only had as a copy of another."""
    ids = {stay.id for stay in stays if stay.id}
    return ids - {stem_of(known) for known in ids if stem_of(known) != known}


class Survey:
    """The commits that have been `read`, each after its parents, with their changes from the first parent."""

    def __init__(self, fx: GitFx, root: Path) -> None:
        self.fx, self.root = fx, root
        self.commits: dict[str, Commit] = {}
        self.changes: dict[str, dict[str, Change]] = {}
        self._outlines: dict[str, Outline] = {}
        self._blank: set[str] = set()
        self._tips: set[str] = set()
        self._trails = Trails()

    def read(self, tips: Iterable[str]) -> None:
        """Add what these commits reach. It costs little when they have been read, so do that before taking a lock."""
        fx, root, tips = self.fx, self.root, set(tips) - self.commits.keys()
        beyond = commits_beyond(fx, root, tips, self._tips) if tips else []
        new = [commit for commit in beyond if commit.sha not in self.commits]
        for start in range(0, len(new), _BATCH):
            commits = new[start : start + _BATCH]
            steps = [Step(commit.sha, parent) for commit in commits for parent in commit.parents or [""]]
            diffs = dict(zip(steps, changes_in(fx, root, steps), strict=True))
            self._read_blobs(change for diff in diffs.values() for change in diff.values())
            for commit in commits:
                own = [Step(commit.sha, parent) for parent in commit.parents or [""]]
                self.commits[commit.sha], self.changes[commit.sha] = commit, diffs[own[0]]
                self._add_to_trails({step: diffs[step] for step in own})
        self._tips |= tips

    def _read_blobs(self, changes: Iterable[Change]) -> None:
        files = {
            new.sha for path, _, new in changes if new and new.mode[:3] == "100" and should_be_record(path)
        }
        blobs = list(files - self._outlines.keys())
        for start in range(0, len(blobs), _BATCH):
            stop_if_abandoned()
            batch = blobs[start : start + _BATCH]
            contents = read_blobs(self.fx, self.root, batch)
            self._outlines.update(zip(batch, map(_outline, batch, contents), strict=True))
        self._blank.update(blob for blob in blobs if not self._outlines[blob].digest)

    def _add_to_trails(self, diffs: Diffs) -> None:
        changes = [change for diff in diffs.values() for change in diff.values()]
        if not any(change.old for change in changes):
            return
        files = record_files(changes)
        texts = cache(lambda: {file: record.text for file, record in parsed(self.fx, self.root, files)})

        def text_of(file: File) -> str:
            return texts()[file]

        records = {
            (path, blob): _Outlined(
                path,
                outline.id,
                outline.former_ids,
                outline.created_at,
                outline.digest,
                outline.title,
                partial(text_of, (path, blob)),
            )
            for path, blob in files
            if (outline := self.outline(blob)) and outline.created_at
        }
        self._trails.add(diffs, records, self._blank)

    def outline(self, blob: Blob | None) -> Outline | None:
        return self._outlines.get(blob.sha) if blob else None

    def stay(self, path: str, blob: Blob | None) -> Stay | None:
        outline = self.outline(blob)
        return outline.at(path) if outline else None

    def reached(self, tips: Iterable[str]) -> list[str]:
        return reached(self.commits, tips)

    def sightings(self, commits: Iterable[str]) -> Iterator[Sighting]:
        for sha in commits:
            for path, _, new in self.changes[sha].values():
                if new and (outline := self.outline(new)):
                    yield Sighting(sha, path, new.sha, outline)

    def _first_parents(self, sha: str) -> Iterator[str]:
        while sha:
            yield sha
            sha = next(iter(self.commits[sha].parents), "")

    def file(self, sha: str, path: str) -> Blob | None:
        changes = (self.changes[commit].get(path) for commit in self._first_parents(sha))
        return next((change.new for change in changes if change), None)

    def files(self, sha: str) -> dict[str, Outline]:
        """The files of a commit that are records, or should be."""
        latest: dict[str, Change] = {}
        for commit in reversed(list(self._first_parents(sha))):
            latest |= self.changes[commit]
        return {path: outline for path, change in latest.items() if (outline := self.outline(change.new))}

    def stays(self, sha: str) -> set[Stay]:
        """The stays that a commit has."""
        return {stay for path, outline in self.files(sha).items() if (stay := outline.at(path))}

    def records(self, blobs: Collection[str]) -> list[Record]:
        contents = read_blobs(self.fx, self.root, list(blobs))
        results = (parse_record(content) for content in contents if isinstance(content, bytes))
        return [record for result in results if (record := result.value_or(None))]

    def around(self, stays: Iterable[Stay]) -> set[Stay]:
        """The stays, and all that they came from or became."""
        return self._trails.around(stays)

    def life(self, stay: Stay, present: set[Stay]) -> set[Stay]:
        """Every stay of one record. Of ``present``, which are the stays of one commit, that is at most one."""
        own = [later for later in self._trails.onward(stay) if later in present]
        others = _AllBut(present, stay if stay in present else own[-1]) if own else ()
        life = self._trails.around([stay], others)
        # A file that was removed is the same record as one that has its id, whether that came before or after.
        ids = own_ids(life)
        for removed in self._trails.removals:
            if removed.id in ids and removed not in life:
                earlier = self._trails.around([removed])
                if earlier.isdisjoint(present) and not ids.isdisjoint(own_ids(earlier)):
                    life |= earlier
        return life

    def with_corrected(self, stays: Iterable[Stay], tips: Sequence[str]) -> set[Stay]:
        """Every stay of these records and of those that they corrected, but for any that has been restored since.

        The first of ``tips`` has the records. A restore counts in the history of any of them.
        """
        history, now, present = self.reached(tips[:1]), self.files(tips[0]), self.stays(tips[0])
        own_commits, places = set(history), {sha: place for place, sha in enumerate(self.commits)}
        by_stay: dict[Stay | None, list[tuple[int, Sighting]]] = defaultdict(list)
        for numbered in enumerate(self.sightings(self.reached(tips))):
            by_stay[numbered[1].stay].append(numbered)

        def sightings_of(life: set[Stay]) -> list[Sighting]:
            return [seen for _, seen in sorted(numbered for stay in life for numbered in by_stay[stay])]

        def is_revived(life: set[Stay], since: str) -> bool:
            active = {seen.sha for seen in sightings_of(life) if not seen.archived}
            later = {sha for sha in active if places[sha] >= places[since]}
            return bool(later and later & self._descendants(since))

        at_every_tip = set.intersection(*(set(self.files(tip).values()) for tip in tips))
        lives = [self.life(stay, present) for stay in stays]
        found = set[Stay]().union(*lives)
        for life in lives:
            versions = [seen for seen in sightings_of(life) if seen.sha in own_commits]
            # A merge may show a version again when its edges are out of date.
            current = [seen for seen in versions if now.get(seen.path) is seen.outline]
            current.sort(key=lambda seen: len(self.commits[seen.sha].parents) < 2)
            for holder in [*versions[:1], *(current[-1:] or versions[1:])]:
                for old_stay, old in self._replaced(holder):
                    earlier = self.life(old_stay, present)
                    # A rival that lost to it, or that was linked by hand, is a record in its own right.
                    is_version = old.superseded_by or holder is versions[0]
                    # A restore that was undone leaves the record just as it was.
                    is_retired = not is_revived(earlier, holder.sha) or old in at_every_tip
                    if is_version and is_retired and old_stay not in found:
                        found |= earlier
                        lives.append(earlier)
        return found

    def _replaced(self, holder: Sighting) -> Iterator[tuple[Stay, Outline]]:
        """The archived records that a version superseded, as they were when it was written.

        An archived record's edges are not kept up to date, so later their paths may be other records'.
        """
        for edge in holder.outline.links:
            if edge.rel == "supersedes" and is_archived_path(path := edge.href[1:]):
                old = self.outline(self.file(holder.sha, path))
                if old and (stay := old.at(path)):
                    yield stay, old

    def _descendants(self, sha: str) -> set[str]:
        found = {sha}
        for commit in self.commits.values():
            if not found.isdisjoint(commit.parents):
                found.add(commit.sha)
        return found

    def restores(self, stays: Collection[Stay], commits: Iterable[str], tip: str) -> dict[str, set[Stay]]:
        """For each of the commits that took any of these records out of the archive, every stay of those records.

        A restore does not count if ``tip`` no longer has the record, or has it archived again and uncorrected.
        """
        found: dict[str, set[Stay]] = defaultdict(set)
        files = cache(partial(self.files, tip))
        for sha in (sha for sha in commits if len(self.commits[sha].parents) == 1):
            for path, old, new in self.changes[sha].values():
                was = self.outline(old) if is_archived_path(path) and not new else None
                if was and (stay := was.at(path)) and stay in stays:
                    life = self.around([stay])
                    now = [(at, outline) for at, outline in files().items() if outline.at(at) in life]
                    if any(
                        not is_archived_path(at) or outline.superseded_by not in (None, was.superseded_by)
                        for at, outline in now
                    ):
                        found[sha] |= life
        return found

    def active_paths(self, stays: set[Stay], tip: str) -> list[str]:
        """The paths of those of these stays that ``tip`` has outside the archive."""
        present = stays & self.stays(tip) if stays else ()
        return sorted(stay.path for stay in present if not is_archived_path(stay.path))

    def restored(self, stays: Collection[Stay], commits: Iterable[str], tip: str) -> list[str]:
        """The paths at which ``tip`` has those of the records active that these commits took out of the archive."""
        return self.active_paths(set[Stay]().union(*self.restores(stays, commits, tip).values()), tip)

    def with_twins(self, stays: set[Stay], commits: Collection[str], spared: Collection[Stay]) -> set[Stay]:
        """Add the records that have had the same text and workspace, unless one of their stays is ``spared``."""
        by_text: dict[tuple[str | None, str], set[Stay]] = defaultdict(set)
        for seen in self.sightings(commits):
            if seen.outline.text and (stay := seen.stay):
                by_text[workspace_of(seen.path), seen.outline.text].add(stay)
        twins = {twin for group in by_text.values() if not stays.isdisjoint(group) for twin in group}
        lives = (self.around([twin]) for twin in twins - stays)
        return stays.union(*(life for life in lives if life.isdisjoint(spared)))

    def perhaps_earlier(self, versions: Iterable[Sighting]) -> list[str]:
        """The paths of the records with no id that may be earlier forms of these versions.

        Each was created in the same second as one of them, and removed by the commit that brought it.
        """
        versions = list(versions)
        own = {seen.stay for seen in versions}
        brought = {(seen.sha, seen.outline.created_at) for seen in versions}
        return [
            stay.path
            for stay, (step, _) in self._trails.removals.items()
            if not stay.id and stay not in own and (step.sha, stay.created_at) in brought
        ]
