"""Follow a record through git's log: forwards to where it is now, and backwards to where it was written."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import cached_property
from operator import attrgetter
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias, final

import attrs

from memhtml._core.format.fields import UPDATABLE
from memhtml._core.format.identity import text_key
from memhtml._core.format.paths import is_archived_path, is_usable_path, workspace_of
from memhtml._core.format.vocabulary import passes_to_correction
from memhtml._core.git.history.queries import (
    Commit,
    Step,
    ancestry,
    blobs_at,
    changes_in,
    commits_named,
    removals,
    steps_to,
)
from memhtml._core.git.objects import Blob, Change, Oversize, diff_trees, read_blobs, read_objects
from memhtml._core.git.process import GitFx
from memhtml._core.head.rows import should_be_record
from memhtml._core.head.view import by_key
from memhtml.head import HeadView
from memhtml.record import Edge, Record, href_to_path, parse_record
from memhtml.store._review.versions import identity, read_records

EventKind: TypeAlias = Literal[
    "written", "corrected", "edited", "moved", "archived", "removed", "updated", "restored"
]

_FEW = 4
# With its creation time, either of these identifies a record whose article changed as it moved.
_BIRTH_MARKS: tuple[Callable[[Record], str], ...] = (attrgetter("title"), text_key)
# Only our own operations update or restore. The same change by hand is an edit or a move.
_BY_HAND: dict[EventKind, EventKind] = {"updated": "edited", "restored": "moved"}
_OUR_CHANGES = tuple(f"memhtml({verb}):" for verb in ("update", "restore", "transaction", "undo"))
_updatable = attrgetter(*(field.name for field in UPDATABLE))


@final
@attrs.frozen(kw_only=True)
class HistoryEvent:
    """What one commit did to a record, which afterwards was at ``path`` and said ``claim``.

    ``from_path`` is where a moved, archived or restored record came from, or the record that a correction supersedes.
    """

    kind: EventKind
    path: str
    from_path: str | None
    claim: str
    commit_sha: str
    at: datetime
    subject: str
    reason: str | None


class _Departure(NamedTuple):
    """The record ``blob`` left its path at this position in the log, 0 being the newest."""

    position: int
    blob: str


class _Deed(NamedTuple):
    """What a commit did to a record, before the commit's message has been read."""

    kind: EventKind
    path: str
    from_path: str | None
    claim: str


class _Diffs:
    """The changes of a list of steps that is visited in order. They are read from git a chunk at a time."""

    def __init__(self, fx: GitFx, root: Path, steps: Sequence[Step]) -> None:
        self._fx, self._root, self._steps = fx, root, steps
        self._positions = {step: position for position, step in enumerate(steps)}
        self._chunk: dict[Step, dict[str, Change]] = {}
        self._paths: set[str] | None = set()

    def of(self, step: Step, paths: Collection[str]) -> dict[str, Change]:
        """The step's changes to at least these paths. git is quicker when it is told of a few."""
        if self._paths is not None and not self._paths.issuperset(paths):
            self._paths.update(paths)
            self._chunk = {}
            # Our arguments reach git in the locale's encoding, which may not be that of its paths.
            if len(self._paths) > _FEW or not all(map(str.isascii, paths)):
                self._paths = None
        if step not in self._chunk:
            start = self._positions[step]
            steps = self._steps[start : start + min(32 + 3 * start, 2000)]
            found = changes_in(self._fx, self._root, steps, *self._paths or ())
            self._chunk = dict(zip(steps, found, strict=True))
        return self._chunk[step]


class Tracer:
    """Traces records through the history of ``view``'s commit. It runs git, so use it in a worker thread.

    ``horizon`` bounds how many commits are searched for one that removed a path.
    """

    def __init__(self, fx: GitFx, root: Path, view: HeadView, horizon: int | None = None) -> None:
        assert view.sha
        self._fx, self._root, self._view, self._tip, self._horizon = fx, root, view, view.sha, horizon
        self._surveyed: dict[str, list[_Departure]] | None = None
        self._blobs: dict[str, Record | None] = {}
        self._moved: dict[Step, dict[str, str]] = {}

    @cached_property
    def _steps(self) -> list[Step]:
        return steps_to(self._fx, self._root, self._tip)[: self._horizon]

    def survey(self, paths: Collection[str]) -> None:
        """Prepare to look for these paths. For more than a few, one pass over the log serves them all."""
        if len(paths) > _FEW:
            surveyed: dict[str, list[_Departure]] = {}
            for position, removed in self._removals(None):
                for path, blob in removed.items():
                    surveyed.setdefault(path, []).append(_Departure(position, blob))
            self._surveyed = surveyed
            self._load(surveyed[path][0].blob for path in paths if path in surveyed)

    def has_held(self, path: str) -> bool:
        """Whether the log shows a file leaving ``path``. That of a shallow clone may not."""
        return next(self._departures(path), None) is not None

    def whereabouts(self, path: str) -> Record | None:
        """The record that is at ``path``, or last was, wherever moves and archiving have taken it."""
        if record := self._view.get(path):
            return record
        left = next(self._departures(path), None)
        while left and (last := self._load([left.blob])[0]):
            active = self._view.by_content_hash(last.content_hash)
            # In another workspace, the same article may be another project's copy.
            if active and workspace_of(active) == workspace_of(path):
                return self._view.get(active)
            if not (path := self._moves(self._steps[left.position]).get(path, "")):
                return self._view.get(active) if active else None
            record = self._view.get(path)
            if record and record.content_hash == last.content_hash:
                break
            # It was edited there, or it left again, and another record now has that path.
            if left := max(self._departures(path, left.position), default=None):
                record = None
        return record

    def _departures(self, path: str, before: int | None = None) -> Iterator[_Departure]:
        """Each time that a file left ``path``, newest first, as far back as the position ``before``."""
        if self._surveyed is not None:
            yield from (it for it in self._surveyed.get(path, ()) if before is None or it.position < before)
        elif is_usable_path(path) and "\0" not in path:
            yield from (
                _Departure(at, gone[path]) for at, gone in self._removals(before, path) if path in gone
            )

    def _removals(self, before: int | None, *paths: str) -> Iterator[tuple[int, dict[str, str]]]:
        steps, start = self._steps[:before], 0
        while chunk := steps[start : start + min(32 + 3 * start, 2000)]:
            yield from enumerate(removals(self._fx, self._root, chunk, *paths), start)
            start += len(chunk)

    def latest(self, path: str) -> Record | None:
        """The record that `whereabouts` finds or, if that was corrected, its last correction."""
        record, seen = self.whereabouts(path), set()
        while record and record.archived and record.path not in seen:
            seen.add(record.path)
            record = self._successor(record) or record
        return record

    def _successor(self, record: Record) -> Record | None:
        edge = Edge("supersedes", f"/{record.path}")
        holders = [it for it in map(self._view.get, self._view.inbound(edge.href)) if it and edge in it.links]
        if holders:
            return min(holders, key=lambda holder: holder.archived)
        return self.whereabouts(href_to_path(record.superseded_by)) if record.superseded_by else None

    def at_tip(self, record: Record) -> Record | None:
        """The same record as this one of an earlier commit, wherever it has gone."""
        there = self._view.get(record.path)
        if there and (there.blob_sha == record.blob_sha or identity(there) == identity(record)):
            return there
        if same := self.copies(record):
            return min(same, key=lambda it: it.archived != record.archived)
        traced = self.whereabouts(record.path)
        return traced if traced and traced.created_at == record.created_at else None

    def copies(self, record: Record) -> list[Record]:
        """The records at the tip that have this one's text, workspace and creation time."""
        paths = by_key(self._view, "text", workspace_of(record.path), text_key(record))
        return [it for it in map(self._view.get, paths) if it and it.created_at == record.created_at]

    def records_in(self, sha: str, paths: Iterable[str]) -> Iterable[Record]:
        """The records that a commit had at these paths."""
        wanted = {path for path in paths if path.isprintable() and path.endswith(".html")}
        names = blobs_at(self._fx, self._root, sha, wanted)
        found = read_objects(self._fx, self._root, list(names.values()), content=False)
        files = [(path, it.sha) for path, it in zip(names, found, strict=True) if it]
        return read_records(self._fx, self._root, files).values()

    def edges_now(self, archived: Record) -> list[Edge]:
        """An archived record's edges, aimed at what their targets have become. Its file keeps them as they were."""
        sha = next((sha for sha, _ in self._walk_back([archived.path])), None) if archived.links else None
        then = self.records_in(sha, (edge.href[1:] for edge in archived.links)) if sha else ()
        targets = {f"/{it.path}": it for it in then}

        def aimed(edge: Edge) -> Edge:
            if not (was := targets.get(edge.href)) or not (now := self.at_tip(was)):
                return edge
            heir = self.latest(now.path) if now.archived and not was.archived else None
            passes = heir and passes_to_correction(edge.rel, now.memory_type, heir.memory_type)
            return Edge(edge.rel, f"/{heir.path if heir and passes and heir != archived else now.path}")

        return list(map(aimed, archived.links))

    def life(self, path: str) -> list[HistoryEvent]:
        """Every event of the record's latest form and of all that it supersedes, each after its ancestors."""
        latest = self.latest(path)
        paths = [latest.path] if latest else [path] if is_usable_path(path) and "\0" not in path else []
        seen = set(paths)
        for current in paths:
            for old in _superseded(self._view.get(current)):
                if old not in seen and self._view.get(old):
                    seen.add(old)
                    paths.append(old)
        deeds = list(self._walk_back(paths))
        commits = commits_named(self._fx, self._root, {sha for sha, _ in deeds})
        return [_event(deed, commits[sha]) for sha, deed in reversed(deeds)]

    def _walk_back(self, paths: Sequence[str]) -> Iterator[tuple[str, _Deed]]:
        """What each commit did to the records at these paths, newest first, in one walk that ends at their births.

        Each commit hands to its parents the paths that are sought there, each with its record's index in ``paths``.
        """
        log = {
            sha: [Step(sha, parent) for parent in parents or [""]]
            for sha, parents in ancestry(self._fx, self._root, self._tip).items()
        }
        diffs = _Diffs(self._fx, self._root, [step for steps in log.values() for step in steps])
        sought = {self._tip: {path: index for index, path in enumerate(paths)}}
        born: set[int] = set()
        for sha, steps in log.items():
            if not (here := sought.pop(sha, None)):
                continue
            changes = {step: diffs.of(step, here) for step in steps}
            touched = sorted((here.pop(path), path) for path in here.keys() & changes[steps[0]].keys())
            # The smaller is added to the larger, so that a commit costs no more than what it changed.
            fewer, more = sorted((here, sought.get(steps[0].parent, {})), key=len)
            more.update(fewer)
            sought[steps[0].parent] = more
            for index, path in touched:
                if index in born:
                    continue
                deed, earlier = self._deed(path, changes)
                if deed:
                    yield sha, deed
                if not earlier:
                    born.add(index)
                for step, source in earlier.items():
                    sought.setdefault(step.parent, {})[source] = index

    def _deed(
        self, path: str, changes: Mapping[Step, Mapping[str, Change]]
    ) -> tuple[_Deed | None, dict[Step, str]]:
        """What a commit did at ``path``, and the path at which to go on looking in each of its parents."""
        if same := next((step for step, changed in changes.items() if path not in changed), None):
            return None, {same: path}  # a merge that took the file from this parent
        sides = [changed[path] for changed in changes.values()]
        blobs = [sides[0].new, *(side.old for side in sides)]
        files = [blob for blob in blobs if blob and blob.mode[:3] == "100"]
        records = dict(zip(files, self._load(blob.sha for blob in files), strict=True))
        record, *before = (records.get(blob) if blob else None for blob in blobs)
        if held := {step: old for step, old in zip(changes, before, strict=True) if old}:
            old = next(iter(held.values()))
            return _Deed(_edit_kind(old, record), path, None, (record or old).claim), dict.fromkeys(
                held, path
            )
        if record is None:
            return None, dict.fromkeys(changes, path)  # a file that was no record at the time
        for step in changes:
            if step.parent and (source := self._source(step, path)):
                return _Deed(_move_kind(source, path), path, source, record.claim), {step: source}
        replaced = next(_superseded(record), None)
        return _Deed("corrected" if replaced else "written", path, replaced, record.claim), {}

    def _load(self, blobs: Iterable[str]) -> list[Record | None]:
        blobs = list(blobs)
        lacking = [blob for blob in blobs if blob not in self._blobs]
        self._blobs.update(zip(lacking, map(_parsed, read_blobs(self._fx, self._root, lacking)), strict=True))
        return [self._blobs[blob] for blob in blobs]

    def _source(self, step: Step, path: str) -> str | None:
        return next((old for old, new in self._moves(step).items() if new == path), None)

    def _moves(self, step: Step) -> dict[str, str]:
        """Old path to new for each record that a commit moved, matched by article, or else by `_BIRTH_MARKS`."""
        if step not in self._moved:
            changes = diff_trees(self._fx, self._root, step.parent, step.sha)
            gone = self._records({it.path: it.old for it in changes})
            came = self._records({it.path: it.new for it in changes}) if gone else {}
            by_article = {record.content_hash: path for path, record in reversed(came.items())}
            moves = {path: to for path, it in gone.items() if (to := by_article.get(it.content_hash))}
            for mark in _BIRTH_MARKS:
                by_birth = defaultdict(list)
                for path in came.keys() - gone.keys() - set(moves.values()):
                    by_birth[mark(came[path]), came[path].created_at].append(path)
                for path in gone.keys() - came.keys() - moves.keys():
                    if len(namesakes := by_birth[mark(gone[path]), gone[path].created_at]) == 1:
                        moves[path] = namesakes[0]
            self._moved[step] = moves
        return self._moved[step]

    def _records(self, files: Mapping[str, Blob | None]) -> dict[str, Record]:
        blobs = {
            path: it.sha
            for path, it in files.items()
            if it and it.mode[:3] == "100" and should_be_record(path)
        }
        return {
            path: record for path, record in zip(blobs, self._load(blobs.values()), strict=True) if record
        }


def _parsed(content: bytes | Oversize) -> Record | None:
    return None if isinstance(content, Oversize) else parse_record(content).value_or(None)


def _superseded(record: Record | None) -> Iterator[str]:
    return (href_to_path(edge.href) for edge in (record.links if record else ()) if edge.rel == "supersedes")


def _edit_kind(old: Record, new: Record | None) -> EventKind:
    if new is None:
        return "removed"
    return (
        "updated" if old.content_hash == new.content_hash and _updatable(old) != _updatable(new) else "edited"
    )


def _move_kind(source: str, path: str) -> EventKind:
    if is_archived_path(source) == is_archived_path(path):
        return "moved"
    return "archived" if is_archived_path(path) else "restored"


def _event(deed: _Deed, commit: Commit) -> HistoryEvent:
    if not commit.message.startswith(_OUR_CHANGES):
        deed = deed._replace(kind=_BY_HAND.get(deed.kind, deed.kind))
    return HistoryEvent(
        **deed._asdict(),
        commit_sha=commit.sha,
        at=commit.at,
        subject=commit.message.partition("\n")[0],
        reason=commit.trailer("Reason"),
    )
