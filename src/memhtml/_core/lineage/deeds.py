"""Follow records backwards through git's log, and say what each commit did to them."""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter
from typing import Literal, NamedTuple, TypeAlias

from memhtml._core.format.fields import UPDATABLE
from memhtml._core.format.model import Record
from memhtml._core.format.paths import href_to_path
from memhtml._core.git.history.queries import Step
from memhtml._core.git.objects import diff_trees
from memhtml._core.lineage.files import record_files
from memhtml._core.lineage.ids import ids_of, stem_of
from memhtml._core.lineage.log_index import Log
from memhtml._core.lineage.pairing import Pairing, may_pair, pairing_of
from memhtml._core.lineage.reader import Reader
from memhtml._core.lineage.trails import Diffs, Follower, Stay
from memhtml._values import cached_property

EventKind: TypeAlias = Literal[
    "written", "corrected", "edited", "moved", "archived", "removed", "updated", "restored"
]

_updatable = attrgetter("valid_until", "kept", "cites", "evidence", *(field.name for field in UPDATABLE))


class Deed(NamedTuple):
    """What the commit ``sha`` did. ``record`` is as it left it, or as it was last if it removed it.

    ``passed_over`` is set for a merge that only took one side's file. It is where the other side had the record.
    """

    sha: str
    kind: EventKind
    record: Record
    from_path: str | None = None
    passed_over: Stay | None = None


class Removal(NamedTuple):
    """The step after which no file was this record."""

    step: Step
    record: Record


class Past:
    """The history of the commit ``tip``. It runs git, so use it in a worker thread."""

    def __init__(self, reader: Reader, tip: str) -> None:
        self._reader, self._tip = reader, tip
        self._replaced: dict[Step, list[Record]] = {}
        self._pairings: dict[Step, tuple[Pairing[Record], dict[str, Record]]] = {}

    @cached_property
    def log(self) -> Log:
        return self._reader.log(self._tip)

    def is_merge(self, sha: str) -> bool:
        return len(self.log.steps(sha)) > 1

    def deeds(self, starts: Sequence[Record | Removal]) -> Iterator[Deed]:
        """What each commit did to these records, of the tip or removed, newest first and back to their births."""
        return (deed for _, deed in self._numbered_deeds(starts))

    def writings(self, records: Sequence[Record]) -> dict[str, str]:
        """By path, the commit that wrote each of these records of the tip, as a new one or as a correction."""
        found: dict[str, str] = {}
        for index, deed in self._numbered_deeds(records) if records else ():
            if deed.kind in ("written", "corrected"):
                found.setdefault(records[index].path, deed.sha)
        return found

    def corrected_ids(self, records: Sequence[Record]) -> list[list[str]]:
        """For each record of the tip, the ids of those that it corrected, or that a copy folded into it did.

        A file names only one. So for a correction that has taken in a copy, the others are read from history.
        """
        found = [{record.replaces} for record in records]
        folded = [at for at, record in enumerate(records) if record.replaces and record.former_ids]
        for index, deed in self._numbered_deeds([records[at] for at in folded]) if folded else ():
            found[folded[index]].add(deed.record.replaces)
        return [sorted(filter(None, ids)) for ids in found]

    def _numbered_deeds(self, starts: Sequence[Record | Removal]) -> Iterator[tuple[int, Deed]]:
        """`deeds`, each with its record's index in ``starts``.

        A path that is sought in a commit is handed, with that index, to the last commits that changed it before.
        """
        sought: dict[str, dict[str, int]] = {}
        removed: dict[str, dict[int, Record]] = {}
        waiting: list[tuple[int, int, str]] = []

        def visit(sha: str) -> dict[str, int]:
            if sha not in sought:
                at, number = self.log.place(sha)
                heapq.heappush(waiting, (-at, -number, sha))
            return sought.setdefault(sha, {})

        def seek(sha: str, path: str, index: int) -> None:
            for changer in self.log.last_changers(sha, path) if sha else ():
                visit(changer)[path] = index

        ids = []
        for index, start in enumerate(starts):
            if isinstance(start, Removal):
                visit(start.step.sha)
                removed.setdefault(start.step.sha, {})[index] = start.record
                sha, record = start.step.parent, start.record
            else:
                sha, record = self._tip, start
            seek(sha, record.path, index)
            ids.append(record.id)
        while waiting:
            sha = heapq.heappop(waiting)[-1]
            yield from (
                (index, Deed(sha, "removed", record)) for index, record in removed.get(sha, {}).items()
            )
            here = sought.pop(sha)
            diffs = self.log.changes_at(sha, here)
            # Read together, since one commit may have changed many of them.
            self._reader.load(record_files(change for diff in diffs.values() for change in diff.values()))
            for index, path in sorted((index, path) for path, index in here.items()):
                deed, earlier = self._deed(sha, path, ids[index], diffs)
                if deed:
                    yield index, deed
                for step, source in earlier.items():
                    seek(step.parent, source, index)

    def _deed(
        self, sha: str, path: str, record_id: str | None, diffs: Diffs
    ) -> tuple[Deed | None, dict[Step, str]]:
        """What a commit did at ``path``, and the path at which to go on looking in each of its parents."""
        sides = {step: diff[path] for step, diff in diffs.items() if path in diff}
        unchanged = {step: path for step in diffs if step not in sides}  # a merge took the file from these
        records = self._reader.load(record_files(sides.values()))
        blob = next(iter(sides.values())).new
        olds = {step: records.get((path, side.old)) for step, side in sides.items() if side.old}
        if not (record := records.get((path, blob)) if blob else None):
            # The file was damaged here, and a later commit repaired it.
            old = next(filter(None, olds.values()), None)
            if unchanged or (old and old.id and record_id and stem_of(old.id) != stem_of(record_id)):
                return None, unchanged
            return Deed(sha, "removed", old) if old else None, dict.fromkeys(olds, path)
        found = {step: self._source(step, record, olds.get(step)) for step in sides}
        sources = {step: source for step, source in found.items() if source}
        earlier = unchanged | {step: source.path for step, source in sources.items()}
        nearest = min(sources.values(), key=lambda source: source.path != path, default=None)
        if nearest and nearest.path != path:
            return Deed(
                sha,
                change_kind(nearest, record),
                record,
                nearest.path,
                Stay.of(nearest) if unchanged else None,
            ), earlier
        if unchanged:
            return None, earlier
        if nearest:
            return Deed(sha, change_kind(nearest, record), record), earlier
        replaced = next(superseded_paths(record), None)
        damaged = {step: path for step, old in olds.items() if not old}
        return Deed(sha, "corrected" if replaced else "written", record, replaced), damaged

    def _source(self, step: Step, record: Record, in_place: Record | None) -> Record | None:
        """The version in the step's parent of a record that the step changed or brought."""
        if in_place and (Stay.of(in_place) == Stay.of(record) or (record.id and in_place.id == record.id)):
            return in_place
        if not step.parent or not any(may_pair(old, record) for old in self._replaced_by(step)):
            return None
        source = self._pairing(step)[1].get(record.path)
        if source and self.is_merge(step.sha) and not (source.id and source.id in ids_of(record)):
            [trail] = Follower(self._reader, step.parent, step.sha).onward([Stay.of(source)])
            return source if Stay.of(record) in trail else None
        return source

    def _replaced_by(self, step: Step) -> list[Record]:
        """The records that a step changed or took away. What it brought, which may be far more, is not read."""
        if step not in self._replaced:
            files = record_files(change._replace(new=None) for change in self.log.losses_in(step))
            records = self._reader.load(files)
            self._replaced[step] = [records[file] for file in files if file in records]
        return self._replaced[step]

    def _pairing(self, step: Step) -> tuple[Pairing[Record], dict[str, Record]]:
        """The step's pairing, and the old version of each record by its new path."""
        if step not in self._pairings:
            changes = diff_trees(self._reader.fx, self._reader.root, step.parent, step.sha)
            found = pairing_of(changes, self._reader.load_to_pair(changes)).by_one_commit()
            self._pairings[step] = found, {new.path: old for old, new in found.pairs}
        return self._pairings[step]

    def last_written(self, records: Sequence[Record]) -> dict[str, str]:
        """By path, the commit that gave each of these records its file. An archived one's edges are of that time."""
        found: dict[str, str] = {}
        wanted = {(record.path, record.blob_sha) for record in records}
        for deed in self.deeds(records) if records else ():
            if not deed.passed_over and (deed.record.path, deed.record.blob_sha) in wanted:
                found.setdefault(deed.record.path, deed.sha)
            if len(found) == len(wanted):
                break
        return {record.path: found.get(record.path, self._tip) for record in records}

    def removals(self, record_id: str) -> list[Removal]:
        """Each time that a file with this id was removed and not moved, newest first."""
        return [
            Removal(step, record)
            for step in self.log.departures(record_id, self._tip)
            for record in self._pairing(step)[0].gone.values()
            if record_id in (record.id, *record.former_ids)
        ]

    def in_order(self, deeds: Iterable[Deed]) -> list[Deed]:
        """The deeds, each once, with every commit after its ancestors."""
        unique = {(deed.sha, deed.kind, deed.record.path): deed for deed in deeds}
        ordered: list[Deed] = []
        last_at: dict[Stay, int] = {}
        newest_first = sorted(unique.values(), key=lambda deed: self.log.place(deed.sha), reverse=True)
        for deed in reversed(newest_first):
            stay = Stay.of(deed.record)
            # A merge's choice is news only if the last that was heard of the record is that it went the other way.
            if not deed.passed_over or last_at.get(deed.passed_over, -1) > last_at.get(stay, -1):
                last_at[stay] = len(ordered)
                ordered.append(deed)
        return ordered


def superseded_paths(record: Record) -> Iterator[str]:
    return (href_to_path(edge.href) for edge in record.links if edge.rel == "supersedes")


def change_kind(old: Record, new: Record) -> Literal["moved", "archived", "restored", "updated", "edited"]:
    """What happened between two versions of one record."""
    if old.archived != new.archived:
        return "archived" if new.archived else "restored"
    if old.path != new.path:
        return "moved"
    return (
        "updated" if old.content_hash == new.content_hash and _updatable(old) != _updatable(new) else "edited"
    )
