"""Chain the pairings of many commits into the trail that each record has left."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias, TypeVar

from memhtml._core.format.model import Record
from memhtml._core.git.history.queries import Step, changes_in
from memhtml._core.git.objects import Blob, Change
from memhtml._core.lineage.files import File, Records, record_changes
from memhtml._core.lineage.ids import Identified, id_of, ids_of, stem_of
from memhtml._core.lineage.log_index import Log
from memhtml._core.lineage.pairing import Comparable, pairing_of
from memhtml._core.lineage.reader import Reader
from memhtml._values import cached_property

T = TypeVar("T")

Diffs: TypeAlias = Mapping[Step, Mapping[str, Change]]
"""One commit's changes by path, from each of its parents."""


class Stay(NamedTuple):
    """A record at one path with one article. An edit of its head leaves it the same stay.

    A damaged file has its blob id as ``digest``, and no date.
    """

    path: str
    digest: str
    created_at: str = ""
    id: str | None = None

    @classmethod
    def of(cls, record: Identified) -> "Stay":
        return cls(record.path, record.content_hash, record.created_at, record.id)


class Trails:
    """What each stay became, by the commits that were added. ``removals`` has the step that ended a trail."""

    def __init__(self) -> None:
        self.removals: dict[Stay, tuple[Step, Blob]] = {}
        self._next: dict[Stay, list[Stay]] = defaultdict(list)
        self._previous: dict[Stay, list[Stay]] = defaultdict(list)
        self._ended: set[Stay] = set()
        # A merge's diff runs all the other side's commits together, so those commits know better.
        self._guessed: dict[tuple[Stay, Stay], bool] = {}

    def add(self, diffs: Diffs, records: Mapping[File, Comparable], blank: Container[str] = ()) -> None:
        """Learn from one commit. ``records`` has its files that are records, and ``blank`` the blobs of empty ones."""
        is_merge = len(diffs) > 1
        for step, diff in diffs.items():
            changes = record_changes(diff.values())
            found = pairing_of(changes, records).by_one_commit()
            for old, new in found.as_duplicates().pairs if is_merge else found.pairs:
                is_own_work = all(new.path in other for other in diffs.values())
                in_place = old.path == new.path and not (old.id and new.id)
                is_sure = is_own_work and (in_place or id_of(old) in ids_of(new))
                self._join(Stay.of(old), Stay.of(new), guessed=is_merge and not is_sure)
            if not is_merge:
                for path, old in found.gone.items():
                    self._ended.add(Stay.of(old))
                    if blob := diff[path].old:
                        self.removals[Stay.of(old)] = step, blob
                self._add_damage(changes, records, blank)

    def _add_damage(
        self, changes: Iterable[Change], records: Mapping[File, Comparable], blank: Container[str]
    ) -> None:
        """A file that is damaged and later repaired is still the same record, unless its id then differs."""
        for path, old, new in changes:
            if not (old and new) or old.sha in blank or new.sha in blank:
                continue
            if (path, old) not in records or (path, new) not in records:
                first, second = (
                    Stay.of(records[path, blob]) if (path, blob) in records else Stay(path, blob.sha)
                    for blob in (old, new)
                )
                ids = {stem_of(stay.id) for stay in (*self._previous.get(first, ()), second) if stay.id}
                if first.created_at or len(ids) < 2:
                    self._join(first, second, guessed=False)

    def _join(self, old: Stay, new: Stay, *, guessed: bool) -> None:
        if old == new:
            return
        if (old, new) not in self._guessed:
            self._next[old].append(new)
            self._previous[new].append(old)
        self._guessed[old, new] = guessed and self._guessed.get((old, new), True)
        if not guessed:
            self._ended.add(old)

    def _holds(self, old: Stay, new: Stay) -> bool:
        return not (self._guessed[old, new] and old in self._ended)

    def _later(self, stay: Stay) -> Iterator[Stay]:
        return (new for new in self._next.get(stay, ()) if self._holds(stay, new))

    def _earlier(self, stay: Stay) -> Iterator[Stay]:
        return (old for old in self._previous.get(stay, ()) if self._holds(old, stay))

    def onward(self, stay: Stay) -> list[Stay]:
        """The stay and all that it became, the nearest first."""
        return spread([stay], self._later)

    def around(self, stays: Iterable[Stay], barred: Container[Stay] = ()) -> set[Stay]:
        """The stays, and all that they came from or became, without passing through one that is ``barred``."""

        def neighbours(stay: Stay) -> Iterator[Stay]:
            return (near for near in (*self._later(stay), *self._earlier(stay)) if near not in barred)

        return set(spread(stays, neighbours))


def spread(first: Iterable[T], neighbours: Callable[[T], Iterable[T]]) -> list[T]:
    """The first, and all that can be reached from them, the nearest first."""
    found = list(dict.fromkeys(first))
    seen = set(found)
    for stay in found:
        for near in neighbours(stay):
            if near not in seen:
                seen.add(near)
                found.append(near)
    return found


class Follower:
    """Follows records through the commits that ``tip`` has and ``since`` lacks. It parses only what touches them."""

    def __init__(self, reader: Reader, since: str | None, tip: str) -> None:
        self.trails = Trails()
        self._reader, self._since, self._tip = reader, since, tip
        self._searched: set[str] = set()
        self._added: set[str] = set()

    @cached_property
    def _log(self) -> Log:
        return self._reader.log(self._tip, *filter(None, [self._since]))

    def onward(self, stays: Sequence[Stay]) -> list[list[Stay]]:
        """`Trails.onward` for each of these stays."""
        while True:
            trails = [self.trails.onward(stay) for stay in stays]
            paths = {stay.path for trail in trails for stay in trail} - self._searched
            if not paths:
                return trails
            self._searched |= paths
            losses = (loss for path in paths for loss in self._log.losses_at(path, self._tip, self._since))
            if commits := {step.sha for step, _ in losses} - self._added:
                self._add(commits)

    def _add(self, commits: set[str]) -> None:
        self._added |= commits
        ordered = [self._log.steps(sha) for sha in sorted(commits, key=self._log.place)]
        found = iter(
            changes_in(self._reader.fx, self._reader.root, [step for steps in ordered for step in steps])
        )
        diffs = [{step: next(found) for step in steps} for steps in ordered]
        changes = (change for commit in diffs for diff in commit.values() for change in diff.values())
        records = self._reader.load_to_pair(changes)
        for commit in diffs:
            self.trails.add(commit, records)


def fates(changes: Sequence[Change], records: Records, follower: Follower) -> list[tuple[Record, Record]]:
    """Pair the records before and after ``changes``, which is the diff of all the commits that ``follower`` reads."""
    found = pairing_of(changes, records).by_many_commits()
    doubtful = list(found.gone.values()) if found.came else []
    arrivals = {Stay.of(record): record for record in found.came.values()} if doubtful else {}
    for old, trail in zip(doubtful, follower.onward(list(map(Stay.of, doubtful))), strict=True):
        if last := next((stay for stay in reversed(trail) if stay in arrivals), None):
            found.pairs.append((old, arrivals.pop(last)))
    return found.pairs
