"""`Reversal`: the files that take one commit's changes back out of a later tip.

It compares states, and not commits: a record that was changed again and then changed back is no obstacle.
"""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from pathlib import Path

from memhtml._core.format.identity import text_key
from memhtml._core.format.lines import merged_lines
from memhtml._core.format.paths import followed, is_archived_path, linked_path, path_problem, workspace_of
from memhtml._core.format.rewording import reworded
from memhtml._core.format.values import OPTIONS, options_of
from memhtml._core.git.history.log import Commit
from memhtml._core.git.objects import FILE_MODE, Blob, Change, read_objects
from memhtml._core.git.process import GitFx
from memhtml._core.head.keys import holders_of_key
from memhtml._core.head.view import by_key, linking_to
from memhtml._core.lineage.deeds import superseded_paths
from memhtml._core.lineage.files import parsed, record_changes, record_files, records_in
from memhtml._core.lineage.ids import (
    FORMER_ID,
    ID,
    REPLACES,
    gained_id,
    has_room_for_id,
    is_unnoted_correction,
)
from memhtml._core.lineage.pairing import paired
from memhtml._core.lineage.tracer import Tracer
from memhtml._core.lineage.versions import Versions
from memhtml._core.os.clock import instant
from memhtml._core.planning.edits import RecordEdit
from memhtml._core.planning.places import Places
from memhtml._core.planning.staging import can_conflict, opposed_to
from memhtml.head import HeadView
from memhtml.record import Edge, Record
from memhtml.store._review.log import stated

_INCIDENTAL = ("updated", "content-hash")


class _Life:
    """A record before the commit, after it and ``now``, with the path that the reversal gives it."""

    def __init__(self, before: Record | None, after: Record | None, now: Record | None) -> None:
        if before and after and now and _is_active(before) and _is_active(after) and _is_active(now):
            before, after = _with_later_edits(before, after, now)
        self.before, self.after, self.now = before, after, now
        moved = before and (not after or before.path != after.path)
        self.path = before.path if before and (moved or not now) else now.path if now else ""

    @property
    def retires(self) -> bool:
        """Whether the commit made the record active, so that the reversal archives it."""
        return _is_active(self.after) and not _is_active(self.before)

    @property
    def paths(self) -> set[str]:
        return {record.path for record in (self.before, self.after, self.now) if record}


def _with_later_edits(before: Record, after: Record, now: Record) -> tuple[Record, Record]:
    """Both versions of an edited text as if the later edits had come first, if those were to other lines."""
    if after.text in (before.text, now.text) or options_of(now).is_json:
        return before, after
    texts = merged_lines(after.text, now.text, before.text)
    if texts.clash or texts.first == now.text:
        return before, after
    earlier, later = reworded(before, texts.first).value_or(None), reworded(after, now.text).value_or(None)
    return (earlier, later) if earlier and later else (before, after)


class Reversal:
    """Reverses ``changes``, the diff of ``commit``, over ``view``. It runs git, so use a worker thread.

    If ``obstacles`` is not empty, later changes at those paths depend on the commit, and ``files`` is of no use.
    """

    def __init__(
        self, fx: GitFx, root: Path, view: HeadView, commit: Commit, changes: Sequence[Change], now: datetime
    ) -> None:
        sha = commit.sha
        self.files: dict[str, bytes | Blob | None] = {}
        self._html: dict[str, str] = {}
        self.obstacles: set[str] = set()
        self._fx, self._root, self._view, self._sha, self._now = fx, root, view, sha, now
        self._tracer, self._parent = Tracer(fx, root, view), next(iter(commit.parents), None)
        self._versions = Versions(view, self._tracer)
        changes = record_changes(changes)
        pairs = paired(changes, dict(parsed(fx, root, record_files(changes))))
        # What the commit put straight into the archive is where an undo would put it.
        self._lives = [
            _Life(old, new, self._tracer.follow(new, sha) if new else self._retired_copy(old))
            for old, new in pairs
            if old or _is_active(new)
        ]
        for life in self._lives:
            if not _is_as_left(life):
                self.obstacles |= life.paths
        if self.obstacles:
            return
        self._choose_paths(changes)
        self._moves = {f"/{life.now.path}": f"/{life.path}" for life in self._lives if life.now}
        others = self._other_targets()
        self._from_before = others | {
            f"/{life.before.path}": f"/{life.path}" for life in self._lives if life.before
        }
        self._from_after = others | {
            f"/{life.after.path}": f"/{life.path}" for life in self._lives if life.after
        }
        self._retired = {f"/{life.path}" for life in self._lives if life.retires}
        self._revived = {
            f"/{life.path}": life.now
            for life in self._lives
            if _is_active(life.before) and not _is_active(life.after)
        }
        self.files = {life.now.path: None for life in self._lives if life.now}
        edits = {life.path: self._reverse(life) for life in self._lives}
        for life in self._lives:
            if life.before and f"/{life.path}" in self._revived:
                self._face_rivals(life, life.before, life.before, edits)
            elif life.before and life.now and _changes_workspace(life.now, life.path):
                self._face_rivals(life, life.before, life.now, edits)
            self._put(life.path, edits[life.path], life.now)
        self._repoint_others()

    def as_html(self) -> dict[str, str | None]:
        """The ``files`` as text, including those that go back to a blob which git already has."""
        return {path: self._html.get(path) for path in self.files}

    def changes_a_pin(self) -> bool:
        """Whether it pins a record, or changes more than the edges of one that is pinned."""
        return any(
            _but_edges(life.before) != _but_edges(life.after)
            for life in self._lives
            if any(record and record.pinned for record in (life.before, life.now))
        )

    def new_hashes(self) -> dict[str, str]:
        """The present content hash to the one that it gets back, for each record whose edit is reversed."""
        return {
            life.now.content_hash: life.before.content_hash
            for life in self._lives
            if life.before and life.after and life.now and life.before.content_hash != life.after.content_hash
        }

    def _retired_copy(self, deleted: Record | None) -> Record | None:
        """A deleted record that has since come back and been archived. It must not return as a second copy."""
        back = self._tracer.at_tip(deleted, self._sha) if deleted and not deleted.archived else None
        return back if back and deleted and back.archived and back.text == deleted.text else None

    def _choose_paths(self, changes: Sequence[Change]) -> None:
        """Give each record its place, and find those whose path or fact another record has taken since."""
        view, places = self._view, Places(self._view)
        ours = {life.now.path for life in self._lives if life.now} | self._still_damaged(changes)
        # A record that stays where it is keeps its path, even from another of these.
        staying = {
            life.path: life for life in self._lives if life.now and life.before and life.path == life.now.path
        }
        for life in sorted(self._lives, key=lambda life: life.before is None):
            holder = places.holder(life.path)
            taken = holder is not None and (holder not in ours or staying.get(holder, life) is not life)
            if life.now and life.retires and (taken or not life.before):
                life.path = places.free_slot(life.now.path, self._now.year)
            elif taken or (life.path not in ours and path_problem(life.path)):
                self.obstacles |= {holder or life.path}
            places.take(life.path)
            if life.before and not life.before.archived:
                copies = by_key(view, "text", workspace_of(life.path), text_key(life.before))
                rivals = {*copies, view.by_content_hash(life.before.content_hash) or life.path} - {life.path}
                if key := life.before.key:
                    rivals |= {holder.path for holder in holders_of_key(view, key)} - {life.path}
                if not (
                    life.now
                    and (life.now.path, life.now.content_hash) == (life.path, life.before.content_hash)
                ):
                    self.obstacles |= {path for path in rivals - ours if not is_archived_path(path)}

    def _still_damaged(self, changes: Sequence[Change]) -> set[str]:
        """The paths at which the commit left a file that is no record, and the tip still has it."""
        lost = {life.path for life in self._lives if not life.after}
        left = {path: new.sha for path, _, new in changes if new and path in lost}
        found = read_objects(
            self._fx, self._root, [f"{self._view.sha}:{path}" for path in left], content=False
        )
        return {path for path, file in zip(left, found, strict=True) if file and file.sha == left[path]}

    def _other_targets(self) -> dict[str, str]:
        """Where the records that the commit's edges led to are now, for those that it did not change."""
        versions = [record for life in self._lives for record in (life.before, life.after) if record]
        paths = {linked_path(edge.href) for record in versions for edge in record.links}
        paths -= {record.path for record in versions}
        return {
            f"/{target.path}": f"/{now.path}"
            for target in records_in(self._fx, self._root, self._sha, paths)
            if (now := self._tracer.at_tip(target, self._sha))
        }

    def _reverse(self, life: _Life) -> RecordEdit:
        before, after, now = life.before, life.after, life.now
        if after and now and life.retires:
            return self._archived(life, after, now)
        if before and after and now and not now.archived:
            return self._reverted(life, before, after, now)
        assert before
        edit = RecordEdit(before)
        if not before.archived:
            edit.edges = _aimed(before.links, self._from_before)
        return edit

    def _face_rivals(
        self, life: _Life, before: Record, worded: Record, edits: Mapping[str, RecordEdit]
    ) -> None:
        """Put a record that comes back in conflict with the answers that have been given while it was away.

        It may come from the archive or from another workspace. ``worded`` has the text that it will have.
        """
        edges, now = edits[life.path].edges, life.now or before
        for path in superseded_paths(before):
            href = self._from_before.get(f"/{path}", f"/{path}")
            if is_archived_path(path) and not is_archived_path(href[1:]):  # that one is back too
                edges.pop(Edge("supersedes", href), None)
        assert self._parent
        opposed = opposed_to(self._view, worded, at=life.path)
        if not any(map(self._is_bystander, (*opposed, *self._versions.of(now)))):
            return
        inbound = {Edge("contradicts", f"/{path}") for path in (now.path, life.path)}
        rivals = self._versions.on_return(now, (before, self._parent), opposed).rivals
        for rival in filter(self._is_bystander, rivals):
            held = edits[rival.path].edges if rival.path in edits else rival.links
            if can_conflict(now, rival) and inbound.isdisjoint(held):
                edges[Edge("contradicts", f"/{rival.path}")] = None

    def _is_bystander(self, record: Record) -> bool:
        """Whether the record is active, and the reversal neither retires nor moves it."""
        href = f"/{record.path}"
        return not record.archived and self._moves.get(href, href) == href

    def _archived(self, life: _Life, after: Record, now: Record) -> RecordEdit:
        """The edit that retires a record, unless something has been built on it."""
        edit, left = RecordEdit(now), RecordEdit(after)
        edit.edges = _aimed(now.links, self._moves)
        added = edit.edges.keys() - _aimed(after.links, self._from_after).keys()
        incidental = (*_INCIDENTAL, *_set_by_use(now))
        if stated(edit, *incidental) != stated(left, *incidental) or any(map(_is_chosen, added)):
            self.obstacles |= life.paths
        if life.before:
            # An archived file's edges are read as of the commit that wrote it, so they must be true today.
            disputed = any(edge.rel == "contradicts" for edge in life.before.links)
            return RecordEdit(life.before).with_edges(
                edge for edge in edit.edges if disputed or _is_chosen(edge)
            )
        self._overturn(edit, now, edit.edges)
        edit.stamp_archived(instant(self._now))
        edit.values["updated"] = instant(self._now)
        return edit

    def _overturn(self, edit: RecordEdit, now: Record, edges: Iterable[Edge]) -> None:
        """Remove those of these edges which say that a record that comes back was retired in favour of this one."""
        for edge in [edge for edge in edges if edge.rel == "supersedes" and edge.href in self._revived]:
            del edit.edges[edge]
            # That edge may be all that shows the two to be versions of one fact.
            if (old := self._revived[edge.href]) and is_unnoted_correction(now, old) and has_room_for_id(old):
                edit.values[REPLACES] = gained_id(self._view, old)

    def _reverted(self, life: _Life, before: Record, after: Record, now: Record) -> RecordEdit:
        """The record as it is now, with each value, label and edge that the commit changed put back."""
        old, new, edit = RecordEdit(before), RecordEdit(after), RecordEdit(now)
        was, became, held = (stated(version)[0] for version in (old, new, edit))
        changed = [name for name in was | became if was.get(name) != became.get(name)]
        edit.values = {name: was.get(name) for name in changed if held.get(name) == became.get(name)}
        old.edges, new.edges = _aimed(before.links, self._from_before), _aimed(after.links, self._from_after)
        edges = _aimed(now.links, self._moves)
        edit.edges = {edge: None for edge in old.edges if edge in edges or edge not in new.edges}
        later = [edge for edge in edges if edge not in new.edges]
        edit.edges |= dict.fromkeys(later)
        self._overturn(edit, now, later)
        labels = {label: None for label in old.labels if label in edit.labels or label not in new.labels}
        gone = new.edges.keys() - old.edges.keys() - edges.keys()
        is_built_on = any(
            f"/{linked_path(edge.href)}" in self._retired and _is_chosen(edge) for edge in later
        )
        if {*changed} - {*edit.values, "updated", *_set_by_use(now)} or gone or is_built_on:
            self.obstacles |= life.paths
        edit.labels = labels | {label: None for label in edit.labels if label not in new.labels}
        # Starting from the old file brings back its markup too, which a hand may have changed.
        same_markup = not _is_rewritten(before, after) and now.blob_sha != after.blob_sha
        return edit if same_markup else edit.carried_to(before)

    def _repoint_others(self) -> None:
        """Have later edges follow the records that go back. One that was added to a retired record is an obstacle."""
        ours = {life.now.path for life in self._lives if life.now}
        inbound = [
            (holder.path, edge)
            for href, to in self._moves.items()
            if href != to
            for holder in filter(None, map(self._view.get, linking_to(self._view, href[1:])))
            if not holder.archived and holder.path not in ours
            for edge in holder.links
            if linked_path(edge.href) == href[1:]
        ]
        # An edge that dangled until the commit put a record at its end is left as it was.
        holders = records_in(self._fx, self._root, self._sha, (holder for holder, _ in inbound))
        earlier = {(holder.path, edge) for holder in holders for edge in holder.links}
        later = [(holder, edge) for holder, edge in inbound if (holder, edge) not in earlier]
        self.obstacles |= {
            holder
            for holder, edge in later
            if self._moves[f"/{linked_path(edge.href)}"] in self._retired and _is_chosen(edge)
        }
        for record in filter(None, map(self._view.get, {holder for holder, _ in later})):
            edit = RecordEdit(record)
            edit.edges = _aimed(record.links, self._moves)
            self._overturn(edit, record, edit.edges)
            self._put(record.path, edit, record)

    def _put(self, path: str, edit: RecordEdit, now: Record | None) -> None:
        """Store the edit of a record that is ``now`` so. It keeps its ids, whatever the commit did to them."""
        if now:
            _keep_ids(edit, now)
            is_changed = (now.path, now.html) != (path, edit.text())
            if is_changed and ID not in edit.all_values() and has_room_for_id(now):
                edit.values[ID] = gained_id(self._view, now)
        if edit.problems():
            self.obstacles.add(path)
        html, there = edit.text(), self._view.get(path)
        self._html[path] = html
        if there and there.html == html:
            self.files.pop(path, None)
        else:
            self.files[path] = (
                Blob(FILE_MODE, edit.record.blob_sha)
                if edit.record.blob_sha and html == edit.record.html
                else html.encode()
            )


def _set_by_use(record: Record) -> tuple[str, ...]:
    """The fields that each put or renewal of a value sets, on which nobody can be said to have built."""
    return (OPTIONS, "valid-until") if record.key else ()


def _keep_ids(edit: RecordEdit, now: Record) -> None:
    held = edit.all_values()
    edit.values |= {
        key: value
        for key, value in ((ID, now.id), (REPLACES, now.replaces))
        if value and value != held.get(key)
    }
    edit.labels |= {(FORMER_ID, former): None for former in now.former_ids}


def _changes_workspace(record: Record, to: str) -> bool:
    return not (record.archived or is_archived_path(to)) and workspace_of(record.path) != workspace_of(to)


def _is_active(record: Record | None) -> bool:
    return record is not None and not record.archived


def _is_rewritten(before: Record, after: Record) -> bool:
    """The hash alone would miss an edit of blank space."""
    return (before.content_hash, before.text) != (after.content_hash, after.text)


def _but_edges(record: Record | None) -> object:
    return record and (record.path, record.text, stated(RecordEdit(record), *_INCIDENTAL))


def _is_as_left(life: _Life) -> bool:
    """Whether the record still has the state that the commit gave it, and its place and text if it gave those."""
    before, after, now = life.before, life.after, life.now
    if not after or not now:
        return not after
    moved = before and not before.archived and not after.archived and before.path != after.path
    rewritten = not _is_active(before) or after.archived or (before and _is_rewritten(before, after))
    same_text = not rewritten or now.text == after.text
    return now.archived == after.archived and (not moved or now.path == after.path) and same_text


def _is_chosen(edge: Edge) -> bool:
    """Whether someone asked for the edge. The store adds ``contradicts`` by itself, so nothing rests on one."""
    return edge.rel != "contradicts"


def _aimed(edges: Iterable[Edge], hrefs: dict[str, str]) -> dict[Edge, None]:
    return {Edge(edge.rel, followed(edge.href, hrefs)): None for edge in edges}
