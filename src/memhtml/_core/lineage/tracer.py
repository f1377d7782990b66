"""`Tracer`: what a path, an id or an old version of a record has become at the tip, and how it got there."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from memhtml._core.format.model import Edge, Record
from memhtml._core.format.paths import aimed_at, href_to_path, is_archived_path, is_usable_path, linked_path
from memhtml._core.format.vocabulary import passes_to_correction
from memhtml._core.git.history.log import Entry, entries_named
from memhtml._core.git.history.queries import Step, each_change, recent_steps
from memhtml._core.git.objects import Blob
from memhtml._core.git.process import GitFx
from memhtml._core.head.cache import Progress
from memhtml._core.head.view import HeadView, by_prefix
from memhtml._core.lineage.deeds import Deed, Past, Removal, superseded_paths
from memhtml._core.lineage.files import records_in
from memhtml._core.lineage.ids import PREFIX, holders, id_in, id_of, ids_of, record_named, relatives
from memhtml._core.lineage.log_index import Place
from memhtml._core.lineage.reader import Reader
from memhtml._core.lineage.trails import Follower, Stay

# Every other commit of ours gives a new file a new id, so it cannot bring back a record that was removed.
_OUR_COMMITS, _OUR_UNDO = "memhtml(", "memhtml(undo)"


class _Departure(NamedTuple):
    step: Step
    blob: Blob


class Aim(NamedTuple):
    """An edge of an archived record, with its target as it ``was`` when that was written, and as it is ``now``."""

    edge: Edge
    was: Record | None
    now: Record | None

    @property
    def retired(self) -> bool:
        """Whether the edge says that its target had been retired in favour of its holder."""
        return self.edge.rel == "supersedes" and self.was is not None and self.was.archived


class Tracer:
    """Traces records through the history of ``view``'s commit. It runs git, so use it in a worker thread.

    A *target* is a path or ``id:ID``. ``horizon`` bounds how many commits are searched for one that removed a path.
    ``progress`` is told of the commits that the index of the log has to take in.
    """

    def __init__(
        self,
        fx: GitFx,
        root: Path,
        view: HeadView,
        horizon: int | None = None,
        *,
        progress: Progress | None = None,
    ) -> None:
        assert view.sha
        self._root, self._view, self._tip, self._horizon = root, view, view.sha, horizon
        self._reader = Reader(fx, root, progress)
        self._past = Past(self._reader, view.sha)
        self._is_surveying = False
        self._followers: dict[str | None, Follower] = {}
        self._targets: dict[str, tuple[str, dict[str, Record]]] = {}

    def fail_through(self, fx: GitFx) -> None:
        """Report failures to another block from now on, and keep what has been read."""
        self._reader.fx = fx

    def survey(self, paths: Collection[str]) -> None:
        """Prepare to look for these paths, so that each commit and file is read once for them all."""
        self._is_surveying = True
        self._reader.load((path, left.blob) for path in paths for left in self._departures(path))

    def _departures(self, path: str) -> Iterator[_Departure]:
        """Each time that a file left ``path``, newest first."""
        if is_usable_path(path) and "\0" not in path and self._is_within_horizon(path):
            for step, (_, old, new) in self._past.log.losses_at(path, self._tip):
                if old and not new and old.mode.startswith("100"):
                    yield _Departure(step, old)

    def _is_within_horizon(self, path: str) -> bool:
        """This asks git, so that a mistyped path never waits for a long log to be indexed."""
        if self._horizon is None:
            return True
        fx, root = self._reader.fx, self._root
        steps = recent_steps(fx, root, self._tip, self._horizon)
        return bool(steps) and any(not change.new for _, change in each_change(fx, root, steps, path))

    def has_held(self, path: str) -> bool:
        """Whether the log shows a file leaving ``path``. That of a shallow clone may not."""
        return next(self._departures(path), None) is not None

    def _last_at(self, path: str) -> Removal | None:
        """The last record to leave ``path``. A merge that only repeats an earlier departure does not count."""
        by_merge = newest = None
        for step, blob in self._departures(path):
            if not (record := self._reader.load([(path, blob)]).get((path, blob))):
                continue
            if self._past.is_merge(step.sha):
                by_merge = by_merge or (None if newest else Removal(step, record))
                continue
            newest = newest or Removal(step, record)
            if not by_merge or id_of(by_merge.record) == id_of(record):
                return newest
        return by_merge

    def _follower(self, since: str) -> Follower:
        start = None if self._is_surveying else since
        if start not in self._followers:
            self._followers[start] = Follower(self._reader, start, self._tip)
        return self._followers[start]

    def _present(self, stay: Stay) -> Record | None:
        record = self._view.get(stay.path)
        return record if record and Stay.of(record) == stay else None

    def follow(self, record: Record, sha: str) -> Record | None:
        """The file that a record of the commit ``sha`` has become, by a trail that no removal breaks."""
        if there := self._present(Stay.of(record)):
            return there
        [trail] = self._follower(sha).onward([Stay.of(record)])
        return next(filter(None, map(self._present, reversed(trail))), None)

    def at_tip(self, record: Record, sha: str) -> Record | None:
        """The same record as this one of the commit ``sha``, wherever it has gone, even if it was away for a time."""
        known = id_of(record)
        match relatives(self._view, known):
            case [only] if known in ids_of(only):
                return only
        if found := self.follow(record, sha):
            return found
        [trail] = self._follower(sha).onward([Stay.of(record)])
        last = next((stay.id for stay in reversed(trail) if stay.id), known)
        return record_named(self._view, PREFIX + last)

    def whereabouts(self, target: str) -> Record | None:
        """The record that has this id, or is or last was at this path, wherever moves and archiving have taken it."""
        if record := record_named(self._view, target):
            return record
        left = self._last_at(target)
        return self.at_tip(left.record, left.step.parent) if left else None

    def latest(self, target: str) -> Record | None:
        """The record that `whereabouts` finds or, if that was corrected, its last correction."""
        record, seen = self.whereabouts(target), set()
        while record and record.archived and record.path not in seen:
            seen.add(record.path)
            record = self._successor(record) or record
        return record

    def _successor(self, record: Record) -> Record | None:
        paths = [*self._view.inbound(f"/{record.path}")]
        paths += (
            path for known in sorted(ids_of(record)) for path in by_prefix(self._view, "replaces", known)
        )
        heirs = [heir for heir in map(self._view.get, paths) if heir and self._supersedes(heir, record)]
        if heirs:
            return min(heirs, key=lambda heir: heir.archived)
        # Only a program that writes no ids leaves this path as the one trace of a correction.
        heir = self.whereabouts(href_to_path(record.superseded_by)) if record.superseded_by else None
        return (
            heir
            if heir and not (record.id and heir.replaces) and heir.created_at >= record.created_at
            else None
        )

    def _predecessors(self, record: Record) -> list[Record]:
        named = [*map(self._view.get, superseded_paths(record))]
        named += holders(self._view, record.replaces) if record.replaces else ()
        return [old for old in named if old and self._supersedes(record, old)]

    def _supersedes(self, heir: Record, old: Record) -> bool:
        if heir.replaces in ids_of(old) and old.superseded_by and self._still_replaces(heir, old):
            return True
        if old.path not in superseded_paths(heir):
            return False
        # An archived record's edges are not kept up to date, so the path may now be another record's.
        return not (heir.archived and heir.id) or old == self._targets_of(heir)[1].get(old.path)

    def _still_replaces(self, heir: Record, old: Record) -> bool:
        """Whether ``old`` was not restored and then corrected again, by another record."""
        if old.superseded_by == f"/{heir.path}" or by_prefix(self._view, "replaces", id_of(old)) == (
            heir.path,
        ):
            return True
        return not heir.archived and old.path in superseded_paths(heir)

    def _targets_of(self, archived: Record) -> tuple[str, dict[str, Record]]:
        """The commit that gave an archived record its edges, and the record that each path then meant."""
        if archived.path not in self._targets:
            sha = self._past.last_written([archived])[archived.path]
            paths = (linked_path(edge.href) for edge in archived.links)
            then = records_in(self._reader.fx, self._root, sha, paths)
            self._targets[archived.path] = sha, {target.path: target for target in then}
        return self._targets[archived.path]

    def aims(self, archived: Record, rel: str | None = None) -> list[Aim]:
        """What an archived record's edges meant, or those with this rel. Its file keeps them as they were."""
        if not (edges := [edge for edge in archived.links if rel in (None, edge.rel)]):
            return []
        sha, targets = self._targets_of(archived)
        meant = [(edge, targets.get(linked_path(edge.href))) for edge in edges]
        return [Aim(edge, was, was and self.at_tip(was, sha)) for edge, was in meant]

    def has_returned(self, target: Record, holder: Record) -> bool:
        """Whether the archived ``target``, as an `Aim` of ``holder`` has it, has been active at any time since."""
        [trail] = self._follower(self._targets_of(holder)[0]).onward([Stay.of(target)])
        return not all(is_archived_path(stay.path) for stay in trail)

    def edges_now(self, archived: Record) -> list[Edge]:
        """The edges that an archived record would have today if it had stayed active."""
        return list(filter(None, (self._edge_now(aim, archived) for aim in self.aims(archived))))

    def _edge_now(self, aim: Aim, holder: Record) -> Edge | None:
        """The edge aimed at what its target has become, or ``None`` if it no longer holds."""
        edge, was, now = aim
        if not (was and now):
            # The target is gone, so whatever has its path now is a stranger.
            return None if was and self._view.get(was.path) else edge
        if aim.retired and not now.archived:
            return None
        heir = self.latest(now.path) if now.archived and not was.archived else None
        passes = heir and passes_to_correction(edge.rel, now.memory_type, heir.memory_type)
        return Edge(
            edge.rel, aimed_at(edge.href, heir.path if heir and passes and heir != holder else now.path)
        )

    def last_active(self, archived: Record) -> tuple[Record, str] | None:
        """An archived record as it was before it was last archived, and a commit that has it so."""
        for deed in self._past.deeds([archived]):
            steps = self._past.log.steps(deed.sha)
            if deed.kind == "archived" and deed.from_path and len(steps) == 1:
                [record] = records_in(self._reader.fx, self._root, steps[0].parent, [deed.from_path])
                return record, steps[0].parent
        return None

    def as_of(self, records: Sequence[Record], sha: str) -> dict[str, Record]:
        """These records as the earlier commit ``sha`` had them, by their present paths."""
        records = list(dict.fromkeys(records))
        wanted = {record.path for record in records}
        paths = wanted | {deed.record.path for deed in self._past.deeds(records)}
        pairs = ((self.at_tip(was, sha), was) for was in records_in(self._reader.fx, self._root, sha, paths))
        return {now.path: was for now, was in pairs if now and now.path in wanted}

    def corrected_ids(self, record: Record) -> list[str]:
        """`Past.corrected_ids` of one record of the tip."""
        return self._past.corrected_ids([record])[0]

    def first_written(self, copies: Sequence[Record]) -> Record:
        """Of the files that share an id, the one from which the others were copied."""

        def birth(copy: Record) -> Place:
            places = (self._past.log.place(deed.sha) for deed in self._past.deeds([copy]))
            return min(places, default=self._past.log.place(self._tip))

        return min(copies, key=birth)

    def writings(self, records: Sequence[Record]) -> dict[str, Entry]:
        """By path, the commit that wrote each of these records of the tip."""
        shas = self._past.writings(records)
        commits = entries_named(self._reader.fx, self._root, set(shas.values()))
        return {path: commits[sha] for path, sha in shas.items()}

    def _removals_of(self, target: str) -> list[Removal]:
        """How the record that this target once named, and that the tip lacks, was removed."""
        if record_id := id_in(target):
            return self._past.removals(record_id) if record_id.isascii() and record_id.isprintable() else []
        if not (left := self._last_at(target)):
            return []
        follower = self._follower(left.step.parent)
        [trail] = follower.onward([Stay.of(left.record)])
        last = next((stay for stay in reversed(trail) if stay in follower.trails.removals), None)
        if not last:
            return [left]
        step, blob = follower.trails.removals[last]
        return [Removal(step, self._reader.records[last.path, blob])]

    def life(self, target: str) -> list[tuple[Deed, Entry]]:
        """Every deed of the record's latest form and of all that it supersedes, each after its ancestors."""
        latest = self.latest(target)
        starts: list[Record | Removal] = [latest] if latest else [*self._removals_of(target)]
        seen = {latest.path} if latest else set()
        for start in starts:
            for old in self._predecessors(start) if isinstance(start, Record) else ():
                if old.path not in seen:
                    seen.add(old.path)
                    starts.append(old)
        deeds: list[Deed] = []
        commits: dict[str, Entry] = {}
        searched: set[str] = set()
        while starts:
            deeds += (found := list(self._past.deeds(starts)))
            commits |= entries_named(self._reader.fx, self._root, {deed.sha for deed in found})
            returned = {deed.record.id for deed in found if _may_be_a_return(deed, commits[deed.sha])}
            unsearched = {record_id for record_id in returned - searched if record_id}
            starts = [
                removal for record_id in sorted(unsearched) for removal in self._past.removals(record_id)
            ]
            searched |= unsearched
        return [(deed, commits[deed.sha]) for deed in self._past.in_order(deeds)]


def _may_be_a_return(deed: Deed, entry: Entry) -> bool:
    """Whether a file that seems new may be a record that another commit removed."""
    message = entry.commit.message
    is_fresh = message.startswith(_OUR_COMMITS) and not message.startswith(_OUR_UNDO)
    return deed.kind in ("written", "corrected") and not is_fresh
