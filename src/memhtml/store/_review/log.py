"""The recent changes to a store, read from the diffs of its commits."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from itertools import permutations
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias, TypedDict, final

import attrs

from memhtml._core.format.fields import FIELDS
from memhtml._core.format.paths import (
    early_folders,
    linked_path,
    workspace_folders,
    workspace_of,
    workspace_problem,
)
from memhtml._core.format.times import TIME_FORMS, utc_time
from memhtml._core.git.history.log import Commit, Entry, entries_named, next_commits
from memhtml._core.git.history.queries import Step, each_change, merge_bases, own_changes
from memhtml._core.git.history.reflog import reaches
from memhtml._core.git.objects import Change, is_full_id
from memhtml._core.git.process import GitFx
from memhtml._core.lineage.deeds import change_kind, superseded_paths
from memhtml._core.lineage.files import Records, parsed, record_changes, record_files, records_at
from memhtml._core.lineage.ids import ID_KEYS
from memhtml._core.lineage.pairing import home, paired
from memhtml._core.os.arguments import known_keywords, optional_string, whole_number, wrong_argument
from memhtml._core.planning.edits import RecordEdit
from memhtml.failures import GitFailure, RevisionNotFound
from memhtml.record import Record
from memhtml.store._review.undos import undone_by, undos_after

LogKind: TypeAlias = Literal[
    "written",
    "corrected",
    "edited",
    "updated",
    "linked",
    "unlinked",
    "moved",
    "archived",
    "restored",
    "removed",
    "merged",
]

MOST_EVENTS = 40
"""How many events of one commit are given, so that a batch of 10,000 does not fill a page."""
# Up to this many files of a commit are all read, since only then can its events be told apart and counted.
_MOST_READ = 1000
_CHOSEN = [field for field in FIELDS if field.given or field.updatable]


class LogOptions(TypedDict, total=False):
    """The keyword arguments of `Store.log`. A change must meet every filter that is given.

    ``since`` is a time in ISO 8601, in UTC unless it has an offset. ``author`` is a client, a device, a session, or
    git's name or address of the author, in any letter case. ``limit`` is 20 by default, and ``cursor`` is the
    ``next_cursor`` of the page before. A keyword or value that cannot be used raises ``TypeError``.
    """

    since: str | datetime | None
    author: str | None
    workspace: str | None
    limit: int
    cursor: str | None


@final
@attrs.frozen(kw_only=True)
class LogEvent:
    """What a change did to the record that afterwards was at ``path``, had this ``id`` and said ``claim``.

    ``other_path`` is where the record came from, the record that it corrected, or the target of the edge ``rel``.
    ``other_id`` is the id of the last two. ``fields`` names those that an update changed.
    ``updated`` is for metadata, ``edited`` for text changed in place, and ``merged`` for what a merge decided.
    """

    kind: LogKind
    path: str
    title: str
    claim: str
    other_path: str | None = None
    rel: str | None = None
    id: str | None = None
    other_id: str | None = None
    fields: tuple[str, ...] = ()


@final
@attrs.frozen(kw_only=True)
class LoggedChange:
    """One commit that changed records. ``author`` is the client that made it, or else git's author.

    ``person`` is git's author, for whom the client acted, or ``None`` if git had no identity there.
    ``omitted`` counts the events of a large commit that are not in ``events``. If it changed more than 1,000 files and
    did not only add them, that is a count of files, and ``is_counted`` is false.
    ``undoes`` is the commit that this one undid. ``undone_by`` is the undo of this one, unless that was undone too.
    From a `StoreGroup` it has ``store``.
    """

    commit_sha: str
    at: datetime
    author: str
    device: str | None
    session_id: str | None
    subject: str
    reason: str | None
    events: tuple[LogEvent, ...]
    omitted: int
    merge: bool
    person: str | None = None
    is_counted: bool = True
    undoes: str | None = None
    undone_by: str | None = None
    store: str | None = None


@final
@attrs.frozen(kw_only=True)
class LogPage:
    """Changes, newest first. ``next_cursor`` is ``None`` on the last page."""

    changes: tuple[LoggedChange, ...]
    next_cursor: str | None


class _Description(NamedTuple):
    events: tuple[LogEvent, ...] = ()
    omitted: int = 0
    is_counted: bool = True


class _Sample(NamedTuple):
    """The changes of a commit that are read. ``is_counted`` says that each of the ``unread`` is one event."""

    changes: list[Change]
    unread: int = 0
    is_counted: bool = True


Described: TypeAlias = dict[tuple[str, ...], _Description]
"""The events of commits and the number omitted, kept between calls because a diff of a large tree is slow."""
_MOST_DESCRIBED = 2000


class Log:
    """The checked `LogOptions` of one call. With ``whole``, no event is omitted."""

    def __init__(self, options: LogOptions, described: Described, *, whole: bool = False) -> None:
        self._described, self._whole = described, whole
        known_keywords("Store.log", options, LogOptions.__annotations__)
        author, workspace, cursor = (
            optional_string(name, options.get(name)) for name in ("author", "workspace", "cursor")
        )
        self._author = (author or "").casefold()
        if workspace is not None and workspace_problem(workspace):
            raise wrong_argument("workspace", "a name that is not blank", workspace)
        self._own_folders = workspace_folders(workspace) if workspace else ()
        self._workspaces = (*self._own_folders, *early_folders(workspace)) if workspace else ()
        self._since = _instant(options.get("since"))
        self._limit = whole_number("limit", options.get("limit", 20))
        if self._limit < 1:
            raise wrong_argument("limit", "at least 1", self._limit)
        # A cursor lists the commits whose children have been shown, so later commits cannot shift a page.
        self._tips = cursor.split(".") if cursor else []
        if not all(is_full_id(sha) for sha in self._tips):
            raise wrong_argument("cursor", "the next_cursor of a page", cursor)

    def page(self, fx: GitFx, root: Path, tip: str) -> LogPage:
        """The page at the cursor, or else at ``tip``. It runs git, and fails if the cursor has left history."""
        if not all(reaches(fx, root, tip, sha) for sha in self._tips):
            reason = (
                "the cursor has ended, because a purge or another rewrite has replaced that part of history"
            )
            advice = "Start again from the first page, without a cursor."
            fx.fail(GitFailure(command="log", reason=reason, advice=advice, cause=RevisionNotFound))
        found: list[LoggedChange] = []
        cursor = None
        for change, rest in self._changes(fx, root, tip):
            if len(found) == self._limit:
                return LogPage(changes=tuple(found), next_cursor=cursor)
            found.append(change)
            cursor = rest
        return LogPage(changes=tuple(found), next_cursor=None)

    def only(self, fx: GitFx, root: Path, tip: str, sha: str) -> LoggedChange | None:
        """The change that this commit of the branch made, if it made one. It runs git."""
        entry = entries_named(fx, root, [sha])[sha]
        description = self._describe(fx, root, [entry])[sha]
        undos = undone_by(undos_after(fx, root, [sha], tip)) if sha != tip else {}
        return _logged(entry, description, undos) if description.events else None

    def of_all(self, fx: GitFx, root: Path, entries: Sequence[Entry]) -> Iterator[LoggedChange]:
        """What each commit did, also where that is nothing, for a reader who follows them in order. It runs git."""
        described = self._describe(fx, root, entries)
        for entry in entries:
            description = described[entry.commit.sha]
            if len(entry.commit.parents) > 1:
                events = dict.fromkeys((*_overruled(fx, root, entry.commit), *description.events))
                description = description._replace(events=tuple(events))
            yield _logged(entry, description, {})

    def _changes(self, fx: GitFx, root: Path, tip: str) -> Iterator[tuple[LoggedChange, str]]:
        """Each change that meets the filters, with the cursor that follows it."""
        tips, size = set(self._tips or [tip]), self._limit + 1
        newer: list[Commit] = undos_after(fx, root, tips, tip) if tips != {tip} else []
        while tips and (entries := next_commits(fx, root, sorted(tips))):
            newer += (entry.commit for entry in entries if entry.commit.trailer("Undoes"))
            undos = undone_by(newer)
            if self._since and all(entry.commit.at < self._since for entry in entries):
                return
            while chunk := entries[:size]:
                del entries[:size]
                described = self._describe(fx, root, list(filter(self._admits, chunk)))
                for entry in chunk:
                    tips = tips.union(entry.commit.parents) - {entry.commit.sha}
                    if (description := described.get(entry.commit.sha, _Description())).events:
                        yield _logged(entry, description, undos), ".".join(sorted(tips))
                size *= 2 if self._author or self._workspaces else 1

    def _describe(self, fx: GitFx, root: Path, entries: Sequence[Entry]) -> dict[str, _Description]:
        # A shallow clone hides a commit's parents until it is deepened.
        asked = ("/whole",) if self._whole else self._workspaces
        keys = {commit.sha: (commit.sha, *commit.parents, *asked) for commit, *_ in entries}
        found = {sha: known for sha, key in keys.items() if (known := self._described.get(key))}
        new = [entry for entry in entries if entry.commit.sha not in found]
        diffs = own_changes(fx, root, [(commit.sha, *commit.parents) for commit, *_ in new])
        shown = {entry.commit.sha: self._shown(changes) for entry, changes in zip(new, diffs, strict=True)}
        files = record_files(change for sample in shown.values() for change in sample.changes)
        records = dict(parsed(fx, root, files))
        events = {
            entry.commit.sha: [
                event
                for event in _events(entry, shown[entry.commit.sha].changes, records)
                if self._concerns(entry, event)
            ]
            for entry in new
        }
        if len(self._described) > _MOST_DESCRIBED:
            self._described.clear()
        first = {sha: some if self._whole else some[:MOST_EVENTS] for sha, some in events.items()}
        for sha, complete in _with_targets(fx, root, first).items():
            omitted = len(events[sha]) - len(complete) + shown[sha].unread
            found[sha] = self._described[keys[sha]] = _Description(complete, omitted, shown[sha].is_counted)
        return found

    def _admits(self, entry: Entry) -> bool:
        names = (*map(entry.commit.trailer, ("Client", "Device", "Session")), entry.name, entry.email)
        recent = not self._since or entry.commit.at >= self._since
        return recent and (not self._author or self._author in (name.casefold() for name in names if name))

    def _shown(self, changes: list[Change]) -> _Sample:
        changes = record_changes(changes)
        ours = [change for change in changes if self._holds(change.path)] if self._workspaces else changes
        only_adds = not any(change.old for change in changes)
        if self._whole or len(changes) <= (MOST_EVENTS if only_adds else _MOST_READ):
            return _Sample(changes if ours else [])
        # A moved or archived record keeps its file's name, so both of its ends are taken together.
        names = {_name(change.path) for change in ours[:MOST_EVENTS]}
        first, rest = ours[:MOST_EVENTS], ours[MOST_EVENTS:]
        if any(not change.new for change in changes):
            taken = {change.path for change in first}
            others = (change for change in changes if change.path not in taken)
            first += [change for change in others if _name(change.path) in names][:MOST_EVENTS]
            rest = list(set(rest).difference(first))
        return _Sample(first, len(rest), only_adds)

    def _holds(self, path: str | None) -> bool:
        return path is not None and workspace_of(path) in self._workspaces

    def _concerns(self, entry: Entry, event: LogEvent) -> bool:
        # The folder where release 1.0 filed the name counts only in its commits, which name no device.
        folders = self._own_folders if entry.commit.trailer("Device") else self._workspaces
        paths = filter(None, (event.path, event.other_path))
        return not folders or any(workspace_of(path) in folders for path in paths)


def _name(path: str) -> str:
    return home(path).rpartition("/")[2]


def _instant(since: object) -> datetime | None:
    if isinstance(since, str) and (stored := utc_time(since)):
        since = datetime.fromisoformat(stored.replace(":60Z", ":59Z"))
    if since is not None and not isinstance(since, datetime):
        raise wrong_argument("since", f"a time {TIME_FORMS}", since)
    return since and since.replace(tzinfo=since.tzinfo or UTC)


def _logged(entry: Entry, description: _Description, undos: Mapping[str, str]) -> LoggedChange:
    commit = entry.commit
    subject, _, body = commit.message.partition("\n")
    prose = " ".join(line for line in body.split("\n") if line and not line.startswith("Memhtml-"))
    return LoggedChange(
        commit_sha=commit.sha,
        at=commit.at,
        author=entry.author,
        person=entry.person,
        device=commit.trailer("Device"),
        session_id=commit.trailer("Session"),
        subject=subject,
        reason=commit.trailer("Reason") or prose or None,
        events=description.events,
        omitted=description.omitted,
        is_counted=description.is_counted,
        undoes=commit.trailer("Undoes"),
        undone_by=undos.get(commit.sha),
        merge=len(commit.parents) > 1,
    )


def _events(entry: Entry, changes: Sequence[Change], records: Records) -> Iterator[LogEvent]:
    pairs = paired(changes, records)
    if len(entry.commit.parents) > 1:
        yield from (_event("merged", after) for _, after in pairs if after)
        return
    left = {f"/{old.path}" for old, new in pairs if old and (not new or new.path != old.path)}
    retired = {new.path: new.id for _, new in pairs if new and new.archived}
    corrected = set()
    for before, after in pairs:
        if after and not before:
            if replaced := next((path for path in superseded_paths(after) if path in retired), None):
                corrected.add(replaced)
                yield attrs.evolve(_event("corrected", after, replaced), other_id=retired[replaced])
            else:
                yield _event("written", after)
        elif before and not after:
            yield _event("removed", before)
        elif before and after and after.path not in corrected:
            yield from _edits(before, after, left)


def _overruled(fx: GitFx, root: Path, merge: Commit) -> Iterator[LogEvent]:
    """The events at each path where a merge did not keep what a side had done: what left it, then what it holds."""
    overruled: list[Change] = []
    for side, other in permutations(merge.parents, 2):
        for base in merge_bases(fx, root, side, other) or [""]:
            own, theirs = set[str](), set[str]()
            for at, change in each_change(
                fx, root, [Step(side, base), Step(other, base), Step(merge.sha, side)]
            ):
                if at < 2:
                    (theirs if at else own).add(change.path)
                elif change.path in own or change.path not in theirs:
                    overruled.append(change)
    records = dict(parsed(fx, root, record_files(overruled)))
    kept = {path: records[path, new] for path, _, new in overruled if new and (path, new) in records}
    for path, old, _ in overruled:
        before, after = records.get((path, old)) if old else None, kept.get(path)
        if before and not (after and before.id in (None, after.id)):
            yield _event("removed", before)
    yield from (_event("merged", after) for after in kept.values())


def _edits(before: Record, after: Record, left: set[str]) -> Iterator[LogEvent]:
    """What happened to a record that stayed in the store. Edges that only followed their targets are no news."""
    if before.path != after.path:
        yield _event(change_kind(before, after), after, before.path)
        return
    old, new = RecordEdit(before), RecordEdit(after)
    if before.content_hash != after.content_hash or before.text != after.text:
        yield _event("edited", after)
    elif stated(old) != stated(new) or old.edges == new.edges:
        changed = (field.name for field in _CHOSEN if field.stated_by(before) != field.stated_by(after))
        yield attrs.evolve(_event("updated", after), fields=tuple(changed))
    added = [edge for edge in new.edges if edge not in old.edges]
    for edge in (edge for edge in old.edges if edge not in new.edges):
        has_left = f"/{linked_path(edge.href)}" in left
        if has_left and (heir := next((other for other in added if other.rel == edge.rel), None)):
            added.remove(heir)
        else:
            yield _event("unlinked", after, edge.href[1:], edge.rel)
    yield from (_event("linked", after, edge.href[1:], edge.rel) for edge in added)


def stated(edit: RecordEdit, *ignored: str) -> tuple[dict[str, str], set[tuple[str, str]]]:
    """A record's values and labels, but for its ids, which are no change that anyone made, and for ``ignored``."""
    values = {key: value for key, value in edit.all_values().items() if key not in (*ID_KEYS, *ignored)}
    return values, {label for label in edit.labels if label[0] not in ID_KEYS}


def _event(kind: LogKind, record: Record, other: str | None = None, rel: str | None = None) -> LogEvent:
    return LogEvent(
        kind=kind,
        path=record.path,
        id=record.id,
        title=record.title,
        claim=record.claim,
        other_path=other,
        rel=rel,
    )


def _with_targets(
    fx: GitFx, root: Path, events: dict[str, list[LogEvent]]
) -> dict[str, tuple[LogEvent, ...]]:
    """The events of each commit, with the id that the target of each edge had in that commit."""
    paths = {sha: [event.other_path or "" for event in some if event.rel] for sha, some in events.items()}
    targets = records_at(fx, root, paths)

    def completed(sha: str, event: LogEvent) -> LogEvent:
        target = targets.get((sha, event.other_path or "")) if event.rel else None
        return attrs.evolve(event, other_id=target.id) if target else event

    return {sha: tuple(completed(sha, event) for event in some) for sha, some in events.items()}
