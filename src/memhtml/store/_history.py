"""Follow a record through git's log: forwards to where it is now, and backwards to where it was written."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias, final

import attrs

from memhtml._core.format.paths import is_archived_path, is_usable_path
from memhtml._core.git.history import Commit, Step, commits_touching, removals, steps_to
from memhtml._core.git.objects import Blob, diff_trees, read_contents, read_objects
from memhtml._core.git.process import GitFx
from memhtml._core.head.rows import should_be_record
from memhtml.head import HeadView
from memhtml.record import Edge, Record, href_to_path, parse_record

EventKind: TypeAlias = Literal["written", "corrected", "edited", "moved", "archived", "removed"]

_FEW = 4


@final
@attrs.frozen(kw_only=True)
class HistoryEvent:
    """What one commit did to a record, which afterwards was at ``path`` and said ``claim``.

    ``from_path`` is where a moved or archived record came from, or the record that a correction supersedes.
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
            if active := self._view.by_content_hash(last.content_hash):
                return self._view.get(active)
            if not (path := self._moves(self._steps[left.position]).get(path, "")):
                return None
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

    def life(self, path: str) -> list[HistoryEvent]:
        """Every event of the record's latest form and of all that it supersedes, oldest first."""
        latest = self.latest(path)
        paths = [latest.path if latest else path] if latest or is_usable_path(path) else []
        events: list[HistoryEvent] = []
        seen = set(paths)
        for current in paths:
            events += self._events(current)
            for old in _superseded(self._view.get(current)):
                if old not in seen and self._view.get(old):
                    seen.add(old)
                    paths.append(old)
        events.reverse()  # the sort is stable, so this orders events within one second
        return sorted(events, key=lambda event: event.at)

    def _events(self, path: str) -> Iterator[HistoryEvent]:
        """One record's events, newest first."""
        versions = self._versions(self._tip, path)
        while version := next(versions, None):
            commit, record, before = version
            if before:
                yield _event("edited" if record else "removed", commit, path, record or before, None)
                continue
            if record is None:
                continue  # a file that was no record at the time
            for parent in commit.parents:
                if source := self._source(Step(commit.sha, parent), path):
                    archived = is_archived_path(path) and not is_archived_path(source)
                    yield _event("archived" if archived else "moved", commit, path, record, source)
                    versions, path = self._versions(parent, source), source
                    break
            else:
                replaced = next(_superseded(record), None)
                yield _event("corrected" if replaced else "written", commit, path, record, replaced)
                return

    def _versions(self, sha: str, path: str) -> Iterator[tuple[Commit, Record | None, Record | None]]:
        """Each commit that changed ``path``, newest first, with the record that it left there and found there."""
        commits = commits_touching(self._fx, self._root, sha, path)
        for start in range(0, len(commits), 64):
            chunk = commits[start : start + 64]
            shas = list({sha for commit in chunk for sha in (commit.sha, *commit.parents)})
            found = read_objects(self._fx, self._root, [f"{sha}:{path}" for sha in shas])
            at = {sha: _parsed(it.content) if it else None for sha, it in zip(shas, found, strict=True)}
            for commit in chunk:
                yield commit, at[commit.sha], next(filter(None, map(at.get, commit.parents)), None)

    def _load(self, blobs: Iterable[str]) -> list[Record | None]:
        blobs = list(blobs)
        lacking = [blob for blob in blobs if blob not in self._blobs]
        self._blobs.update(
            zip(lacking, map(_parsed, read_contents(self._fx, self._root, lacking)), strict=True)
        )
        return [self._blobs[blob] for blob in blobs]

    def _source(self, step: Step, path: str) -> str | None:
        return next((old for old, new in self._moves(step).items() if new == path), None)

    def _moves(self, step: Step) -> dict[str, str]:
        """Old path to new for each record that a commit moved, matched by article, or by title and creation time."""
        if step not in self._moved:
            changes = diff_trees(self._fx, self._root, step.parent, step.sha)
            gone = self._records({it.path: it.old for it in changes})
            came = self._records({it.path: it.new for it in changes}) if gone else {}
            by_article = {record.content_hash: path for path, record in reversed(came.items())}
            moves = {path: to for path, it in gone.items() if (to := by_article.get(it.content_hash))}
            by_birth = defaultdict(list)
            for path in came.keys() - gone.keys() - set(moves.values()):
                by_birth[came[path].title, came[path].created_at].append(path)
            for path in gone.keys() - came.keys() - moves.keys():
                if len(namesakes := by_birth[gone[path].title, gone[path].created_at]) == 1:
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


def _parsed(content: bytes) -> Record | None:
    return parse_record(content).value_or(None)


def _superseded(record: Record | None) -> Iterator[str]:
    return (href_to_path(edge.href) for edge in (record.links if record else ()) if edge.rel == "supersedes")


def _event(kind: EventKind, commit: Commit, path: str, record: Record, from_path: str | None) -> HistoryEvent:
    return HistoryEvent(
        kind=kind,
        path=path,
        from_path=from_path,
        claim=record.claim,
        commit_sha=commit.sha,
        at=commit.at,
        subject=commit.message.partition("\n")[0],
        reason=commit.trailer("Reason"),
    )
