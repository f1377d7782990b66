"""Follow a record through git's log: forwards to where it is now, and backwards to where it began. It all blocks."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Literal, TypeAlias, final

import attrs

from memhtml.git._history import Commit, commits_touching
from memhtml.git._objects import diff_trees, read_contents, read_objects
from memhtml.git._run import GitFx
from memhtml.head import HeadView
from memhtml.head._rows import should_be_record
from memhtml.record import Edge, Record, href_to_path, parse_record
from memhtml.record._paths import is_archived_path, is_usable_path

EventKind: TypeAlias = Literal["written", "corrected", "edited", "moved", "archived", "removed"]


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


class Tracer:
    def __init__(self, fx: GitFx, root: Path, view: HeadView) -> None:
        assert view.sha
        self._fx, self._root, self._view, self._tip = fx, root, view, view.sha

    def whereabouts(self, path: str) -> Record | None:
        """The record that is at ``path``, or last was, wherever moves and archiving have taken it."""
        seen = set()
        while not (record := self._view.get(path)) and path not in seen and is_usable_path(path):
            seen.add(path)
            for commit in commits_touching(self._fx, self._root, self._tip, path, limit=1):
                for parent in commit.parents:
                    if last := self._record_at(parent, path):
                        active = self._view.by_content_hash(last.content_hash)
                        path = active or self._counterpart(commit.sha, parent, last) or path
                        break
        return record

    def latest(self, path: str) -> Record | None:
        """`whereabouts`, and then on through each correction."""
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
        for current in paths:
            events += self._events(current)
            record = self._view.get(current)
            paths += [old for old in _superseded(record) if old not in paths and self._view.get(old)]
        events.reverse()  # the order of those within one second
        return sorted(events, key=lambda event: event.at)

    def _events(self, path: str) -> Iterator[HistoryEvent]:
        """One record's events, newest first."""
        commits = commits_touching(self._fx, self._root, self._tip, path)
        while commits:
            commit = commits.pop(0)
            record = self._record_at(commit.sha, path)
            before = next(filter(None, (self._record_at(parent, path) for parent in commit.parents)), None)
            if before:
                yield _event("edited" if record else "removed", commit, path, record or before, None)
                continue
            if record is None:
                continue  # a file that was no record at the time
            for parent in commit.parents:
                if source := self._counterpart(parent, commit.sha, record):
                    archived = is_archived_path(path) and not is_archived_path(source)
                    yield _event("archived" if archived else "moved", commit, path, record, source)
                    commits, path = commits_touching(self._fx, self._root, parent, source), source
                    break
            else:
                replaced = next(_superseded(record), None)
                yield _event("corrected" if replaced else "written", commit, path, record, replaced)
                return

    def _record_at(self, sha: str, path: str) -> Record | None:
        [found] = read_objects(self._fx, self._root, [f"{sha}:{path}"])
        return parse_record(found.content).value_or(None) if found else None

    def _counterpart(self, there: str, here: str, record: Record) -> str | None:
        """The path in commit ``there`` of the article that commit ``here`` has at another."""
        changes = diff_trees(self._fx, self._root, here, there)
        blobs = {it.path: it.new.sha for it in changes if it.new and should_be_record(it.path)}
        for path, content in zip(
            blobs, read_contents(self._fx, self._root, list(blobs.values())), strict=True
        ):
            other = parse_record(content).value_or(None)
            if other and other.content_hash == record.content_hash:
                return path
        return None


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
