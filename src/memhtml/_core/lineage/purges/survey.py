"""Read all of history, and tell which of its files are versions of one record. All of it blocks."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path

import attrs

from memhtml._core.format.model import Record
from memhtml._core.format.parser import parse_record
from memhtml._core.format.paths import is_archived_path, workspace_of
from memhtml._core.git.history.log import commits_beyond
from memhtml._core.git.history.queries import Step
from memhtml._core.git.objects import Blob, read_blobs
from memhtml._core.git.process import GitFx
from memhtml._core.head.cache import Progress
from memhtml._core.lineage.files import File, parsed, record_files
from memhtml._core.lineage.ids import stem_of
from memhtml._core.lineage.purges.commits import Commits
from memhtml._core.lineage.purges.inventory import Inventory, Key, Outline, Sighting
from memhtml._core.lineage.trails import Diffs, Stay, Trails
from memhtml._values import cached_property

_FEW = 1000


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
class Stays:
    """A set of stays that may be too large to hold, and so is known only by its test."""

    holds: Callable[[Stay], bool]

    def __contains__(self, stay: object) -> bool:
        return isinstance(stay, Stay) and self.holds(stay)

    def among(self, stays: Iterable[Stay]) -> set[Stay]:
        return set(filter(self.holds, stays))


def targets_of(href: str) -> set[str]:
    """The paths that an href may mean."""
    return {href.removeprefix("/"), re.split("[#?]", href)[0].removeprefix("/")}


def own_ids(stays: Iterable[Stay]) -> set[str]:
    """The ids in one record's stays, without any that it only had as a copy of another."""
    ids = {stay.id for stay in stays if stay.id}
    return ids - {stem_of(known) for known in ids if stem_of(known) != known}


class Survey:
    """The commits that have been `read`, each after its parents. Their files are in a temporary database."""

    def __init__(self, fx: GitFx, root: Path, progress: Progress | None = None) -> None:
        self.fx, self.root, self._progress = fx, root, progress
        self.commits = Commits()
        self._tips: set[str] = set()
        self._trails = Trails()

    @cached_property
    def inventory(self) -> Inventory:
        return Inventory(self.fx, self.root, self.commits, self.report)

    def report(self, done: int, total: int) -> None:
        """Tell how far a stage of the work is, unless it is short."""
        if self._progress and total > _FEW:
            self._progress(done, total)

    def read(self, tips: Iterable[str]) -> None:
        """Add what these commits reach. It costs little when they have been read, so do that before taking a lock."""
        fx, root, tips = self.fx, self.root, {tip for tip in tips if tip not in self.commits}
        beyond = commits_beyond(fx, root, tips, self._tips) if tips else []
        if new := self.commits.add(beyond):
            replacing, blank = self.inventory.add(new), self.inventory.blank_blobs()
            for sha in filter(replacing.__contains__, new):
                diffs = {
                    Step(sha, parent): {change.path: change for change in self.inventory.changes(sha, side)}
                    for side, parent in enumerate(self.commits.parents(sha))
                }
                self._add_to_trails(diffs, blank)
        self._tips |= tips

    def _add_to_trails(self, diffs: Diffs, blank: set[str]) -> None:
        changes = [change for diff in diffs.values() for change in diff.values()]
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
        self._trails.add(diffs, records, blank)

    def outline(self, blob: Blob | None) -> Outline | None:
        return self.inventory.outline(blob.sha) if blob else None

    def stay(self, path: str, blob: Blob | None) -> Stay | None:
        outline = self.outline(blob)
        return outline.at(path) if outline else None

    def reached(self, tips: Iterable[str]) -> list[str]:
        return self.commits.reached(tips)

    def sightings(self, commits: Iterable[str]) -> Iterator[Sighting]:
        return (seen for sha in commits for seen in self.inventory.sightings_in(sha))

    def sightings_with(self, key: Key, values: Iterable[str], commits: Container[str]) -> list[Sighting]:
        """Those of the commits' sightings that have one of these values, the oldest first."""
        return [seen for seen in self.inventory.sightings_with(key, values) if seen.sha in commits]

    def sightings_of(self, stays: Collection[Stay], commits: Container[str]) -> list[Sighting]:
        found = self.sightings_with("path", {stay.path for stay in stays}, commits)
        return [seen for seen in found if seen.stay in stays]

    def _first_parents(self, sha: str) -> Iterator[str]:
        while sha:
            yield sha
            sha = next(iter(self.commits.parents(sha)), "")

    def file(self, sha: str, path: str) -> Blob | None:
        changes = self.inventory.changes_at(path)
        return next((changes[commit].new for commit in self._first_parents(sha) if commit in changes), None)

    def files(self, sha: str) -> Callable[[str], Blob | None]:
        """`file`, for many paths of one commit."""
        line = set(self._first_parents(sha))

        def file(path: str) -> Blob | None:
            changes = reversed(self.inventory.changes_at(path).items())
            return next((change.new for commit, change in changes if commit in line), None)

        return file

    def stays(self, *shas: str) -> Stays:
        """The stays that any of these commits has."""
        trees = list(map(self.files, shas))
        return Stays(lambda stay: any(self.stay(stay.path, file(stay.path)) == stay for file in trees))

    def stays_ever(self, tips: Iterable[str]) -> Stays:
        """The stays in the history of ``tips``."""
        commits = set(self.reached(tips))
        return Stays(lambda stay: bool(self.sightings_of([stay], commits)))

    def records(self, blobs: Collection[str]) -> list[Record]:
        contents = read_blobs(self.fx, self.root, list(blobs))
        results = (parse_record(content) for content in contents if isinstance(content, bytes))
        return [record for result in results if (record := result.value_or(None))]

    def around(self, stays: Iterable[Stay]) -> set[Stay]:
        """The stays, and all that they came from or became."""
        return self._trails.around(stays)

    def life(self, stay: Stay, present: Stays) -> set[Stay]:
        """Every stay of one record. Of ``present``, which are the stays of one commit, that is at most one."""
        own = [later for later in self._trails.onward(stay) if later in present]
        itself = stay if stay in own else own[-1] if own else None
        others = Stays(lambda other: bool(own) and other != itself and other in present)
        life = self._trails.around([stay], others)
        # A file that was removed is the same record as one that has its id, whether that came before or after.
        ids = own_ids(life)
        for removed in self._trails.removals:
            if removed.id in ids and removed not in life:
                earlier = self._trails.around([removed])
                if not present.among(earlier) and not ids.isdisjoint(own_ids(earlier)):
                    life |= earlier
        return life

    def with_namesakes(self, stay: Stay, commits: Container[str]) -> set[Stay]:
        """All that a stay came from or became, and every stay in these commits that has the id of one of those."""
        life = self.around([stay])
        return life.union(
            filter(None, (seen.stay for seen in self.sightings_with("id", own_ids(life), commits)))
        )

    def deleted(self, tip: str, is_wanted: Callable[[Record], bool]) -> list[Stay]:
        """The last stay of each record that the history of ``tip`` has deleted for good, if it was wanted then."""
        history, present, places = set(self.reached([tip])), self.stays(tip), self.commits.places
        removals = {stay: how for stay, how in self._trails.removals.items() if how[0].sha in history}
        last: dict[File, Stay] = {}
        judged: set[Stay] = set()
        for stay in sorted(removals, key=lambda stay: places[removals[stay][0].sha], reverse=True):
            if stay not in judged:
                judged |= (life := self.with_namesakes(stay, history))
                if not present.among(life):
                    last[stay.path, removals[stay][1]] = stay
        return [last[file] for file, record in parsed(self.fx, self.root, last) if is_wanted(record)]

    def with_corrected(self, stays: Iterable[Stay], tips: Sequence[str]) -> set[Stay]:
        """Every stay of these records and of those that they corrected, but for any that has been restored since.

        The first of ``tips`` has the records. A restore counts in the history of any of them.
        """
        now, present, trees = self.files(tips[0]), self.stays(tips[0]), list(map(self.files, tips))
        own_commits, everywhere = set(self.reached(tips[:1])), set(self.reached(tips))
        places = self.commits.places

        def is_revived(life: set[Stay], since: str) -> bool:
            active = {seen.sha for seen in self.sightings_of(life, everywhere) if not seen.archived}
            later = {sha for sha in active if places[sha] >= places[since]}
            return bool(later and later & self._descendants(since))

        def is_at_every_tip(outline: Outline) -> bool:
            paths = {seen.path for seen in self.sightings_with("digest", [outline.digest], everywhere)}
            return all(any(self.outline(file(path)) == outline for path in paths) for file in trees)

        lives = [self.life(stay, present) for stay in stays]
        found = set[Stay]().union(*lives)
        for life in lives:
            versions = self.sightings_of(life, own_commits)
            # A merge may show a version again when its edges are out of date.
            current = [seen for seen in versions if (file := now(seen.path)) and file.sha == seen.blob]
            current.sort(key=lambda seen: len(self.commits.parents(seen.sha)) < 2)
            for holder in [*versions[:1], *(current[-1:] or versions[1:])]:
                for old_stay, old in self._replaced(holder):
                    earlier = self.life(old_stay, present)
                    # A rival that lost to it, or that was linked by hand, is a record in its own right.
                    is_version = old.superseded_by or holder is versions[0]
                    # A restore that was undone leaves the record just as it was.
                    is_retired = not is_revived(earlier, holder.sha) or is_at_every_tip(old)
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
        for later in self.commits:
            if not found.isdisjoint(self.commits.parents(later)):
                found.add(later)
        return found

    def restores(self, stays: Collection[Stay], commits: Iterable[str], tip: str) -> dict[str, set[Stay]]:
        """For each of the commits that took any of these records out of the archive, every stay of those records.

        A restore does not count if ``tip`` no longer has the record, or has it archived again and uncorrected.
        """
        found: dict[str, set[Stay]] = defaultdict(set)
        commits, file = set(commits), self.files(tip)
        for stay in (stay for stay in stays if is_archived_path(stay.path)):
            for sha, (path, old, new) in self.inventory.changes_at(stay.path).items():
                was = self.outline(old) if sha in commits and len(self.commits.parents(sha)) == 1 else None
                if was and not new and was.at(path) == stay:
                    life = self.around([stay])
                    held = ((at, self.outline(file(at))) for at in {one.path for one in life})
                    now = [(at, outline) for at, outline in held if outline and outline.at(at) in life]
                    if any(
                        not is_archived_path(at) or outline.superseded_by not in (None, was.superseded_by)
                        for at, outline in now
                    ):
                        found[sha] |= life
        return found

    def active_paths(self, stays: set[Stay], tip: str) -> list[str]:
        """The paths of those of these stays that ``tip`` has outside the archive."""
        present = self.stays(tip).among(stays) if stays else ()
        return sorted(stay.path for stay in present if not is_archived_path(stay.path))

    def restored(self, stays: Collection[Stay], commits: Iterable[str], tip: str) -> list[str]:
        """The paths at which ``tip`` has those of the records active that these commits took out of the archive."""
        return self.active_paths(set[Stay]().union(*self.restores(stays, commits, tip).values()), tip)

    def with_twins(self, stays: set[Stay], commits: Collection[str], spared: Stays) -> set[Stay]:
        """Add the records that have had the same text and workspace, unless one of their stays is ``spared``."""
        by_text: dict[tuple[str | None, str], set[Stay]] = defaultdict(set)
        among = set(commits)
        texts = {seen.outline.text for seen in self.sightings_of(stays, among)}
        for seen in self.sightings_with("text", texts, among):
            if seen.outline.text and (stay := seen.stay):
                by_text[workspace_of(seen.path), seen.outline.text].add(stay)
        twins = {twin for group in by_text.values() if not stays.isdisjoint(group) for twin in group}
        lives = (self.around([twin]) for twin in twins - stays)
        return stays.union(*(life for life in lives if not spared.among(life)))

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
