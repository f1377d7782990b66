"""`Plan`: the changes that one commit can make, and the rules that each must meet."""

import os
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import NamedTuple, NoReturn, TypeAlias

import attrs

from memhtml._core.format.claims.contradictions import subject_key, surely_contradict
from memhtml._core.format.facets import with_facets
from memhtml._core.format.fields import BY_NAME
from memhtml._core.format.html.checks import block_tag_as_text
from memhtml._core.format.markup import render_with
from memhtml._core.format.paths import (
    candidate_paths,
    explicit_path,
    filing_problem,
    is_archived_path,
    parse_slot,
    path_problem,
    path_to_href,
    suffixed_paths,
    workspace_of,
)
from memhtml._core.format.secrets import redacted
from memhtml._core.format.values import with_edited_value
from memhtml._core.format.vocabulary import MEMORY_RELS, TASK_RELS
from memhtml._core.head.view import by_key
from memhtml._core.lineage.ids import ID, REPLACES, id_in
from memhtml._core.os.authorship import client_name
from memhtml._core.os.clock import instant
from memhtml._core.planning.config import WriteBarPolicy, reasons_below_bar
from memhtml._core.planning.corrections import corrected_draft, keeps_edge, kept_facets, kept_values
from memhtml._core.planning.edits import labels_of
from memhtml._core.planning.folders import home_folder, split_folder
from memhtml._core.planning.ops import (
    is_reserved_path,
)
from memhtml._core.planning.places import is_active_path
from memhtml._core.planning.screening import Screen, texts_of
from memhtml._core.planning.staging import MOST_RIVALS, can_conflict
from memhtml.effect import Do, Raise
from memhtml.failures import CredentialRefused, InvalidMemory, PathNotFound
from memhtml.head import HeadView
from memhtml.record import RELS, Draft, Edge, Record, normalize_path
from memhtml.store._changing.articles import Articles, unlike
from memhtml.store._changing.citing import Citing, set_citations
from memhtml.store._changing.overlay import Item, Target
from memhtml.store._changing.rings import ring_in_plan
from memhtml.store._changing.rivalry import Rivalry
from memhtml.store._changing.updates import Changes
from memhtml.store._failures import DraftFailure, DuplicateContent, RecordChanged, WriteConflict

MAX_OPS = 10_000
"""The most changes that one `Store.apply` or transaction takes."""


_EditFx: TypeAlias = Raise[InvalidMemory | PathNotFound]


class Rendered(NamedTuple):
    """A draft that is valid in itself, with its record."""

    draft: Draft
    record: Record
    warnings: tuple[str, ...]


class Placed(NamedTuple):
    """The record that holds a draft's fact. ``deduped`` says that it was there already."""

    item: Item
    deduped: bool
    warnings: tuple[str, ...] = ()


class Plan(Articles):
    """Changes to the records of ``view``, made at the instant ``now``. ``root`` is the working tree.

    The methods have the contracts of the `Store` methods with their names. One that fails changes nothing.
    """

    def __init__(
        self, root: Path, view: HeadView, now: datetime, bar: WriteBarPolicy, screen: Screen
    ) -> None:
        super().__init__(view, now)
        self._root, self.bar, self.screen = root, bar, screen
        self.rivalry = Rivalry(root, self)
        self.citing: Citing | None = None  # without it, citations are stored as they are given

    @property
    def visible(self) -> HeadView:
        """The records of ``view`` that the plan's caller can read."""
        return self.view

    def cite_in(self, folder: Path | None) -> None:
        """Take the evidence for citations from the project around this folder. With none, they are refused."""
        self.citing = Citing(self._root, folder)

    def _find_active(self, fx: _EditFx, target: Target) -> Item:
        item = self.find(fx, target)
        if item.archived:
            fx.fail(PathNotFound(path=item.path, archived=True))
        return item

    def as_read(self, fx: Raise[PathNotFound | RecordChanged], path: str, blob_sha: str | None) -> Item:
        """The record at ``path``. With ``blob_sha``, it fails unless the file is still that one."""
        item = self.find(fx, path)
        if blob_sha not in (None, item.record.blob_sha):
            fx.fail(RecordChanged(path=item.path, blob_sha=item.record.blob_sha))
        return item

    def latest(self, path: str) -> Item | None:
        """The record that the tip has at ``path`` or, if that was corrected, its last correction."""
        record = self.view.get(path)
        if record and record.superseded_by:
            record = self.rivalry.trace(lambda tracer, _: tracer.latest(path)) or record
        return self.get(record.path) if record else None

    def _free_path(self, draft: Draft, record: Record, folder: str | None) -> str | None:
        """A path for a new record that is free at the tip, in the plan and in the working tree."""
        # If every numbered suffix of the title is taken, the article's hash makes the name unique.
        return self._first_free(draft, folder) or self._first_free(
            attrs.evolve(draft, title=f"{record.content_hash[-12:]} {draft.title}"), folder
        )

    def _first_free(self, draft: Draft, folder: str | None) -> str | None:
        while path := self.places.new_path(draft, self.now, folder):
            if not os.path.lexists(f"{self._root}/{path}"):
                return path
        return None

    def write(self, fx: Raise[DraftFailure], draft: Draft) -> Placed:
        return self.place(fx, self.render(fx, draft))

    def render(self, fx: Raise[DraftFailure], draft: Draft) -> Rendered:
        """The first half of `write`, which does not depend on any record."""
        warnings = self.screen.check(fx, texts_of(draft))
        _require_filing(fx, draft)
        return Rendered(draft, self._render(fx, draft), warnings)

    def place(self, fx: Raise[DraftFailure], rendered: Rendered, *, fills: bool = True) -> Placed:
        """The second half of `write`. With ``fills``, a duplicate gives its record the values and edges it lacks."""
        draft, record, warnings = rendered
        evidence = self.citing.evidence_for(fx, draft) if self.citing else []
        workspace = workspace_of(next(candidate_paths(draft, self.now)))
        if same := self._copy_in(workspace, record, draft) or self._unnamed_copy(workspace, record, draft):
            if same.archived:
                reason = "one commit cannot archive an article and write it again"
                _refuse(fx, reason, same.live_path)
            if self.citing and draft.cites:
                evidence = self.citing.with_inherited(evidence, self.preview(fx, same), watched=True)
            same.add_labels(labels_of(record))
            if evidence and draft.cites:
                set_citations(same, evidence)
            self._renew(same, record)
            if record.private and not same.record.private:
                same.values |= {BY_NAME["private"].key: "true", "updated": instant(self.now)}
            if fills:
                warnings = (*warnings, *self._fill(same, draft, record), *self._add_edges(same, draft.links))
            return Placed(same, True, (*warnings, *unlike(same, record)))
        new = self._add(fx, draft, record)
        if evidence:
            set_citations(new, evidence)
        return Placed(new, False, warnings)

    def _add_edges(self, item: Item, edges: Iterable[Edge]) -> Iterator[str]:
        """Yields a warning for each that is refused. A retry must succeed even if a target has moved since."""
        for edge in edges:
            with Do[InvalidMemory | PathNotFound]() as fx:
                self.link(fx, item, edge.rel, edge.href)
                continue
            yield f"the record that has this text got no {edge.rel} edge: {fx.failure}"

    def correct(self, fx: Raise[DraftFailure | DuplicateContent], target: Target, draft: Draft) -> Placed:
        warnings = self.screen.check(fx, texts_of(draft))
        _require_filing(fx, draft)
        old = self._find_active(fx, target)
        was = attrs.evolve(self.preview(fx, old), id=self.lasting_id(old))
        own, draft = draft, corrected_draft(was, draft)
        stays_put = not draft.workspace and (draft.memory_type == "task") == (was.memory_type == "task")
        workspace, since = draft.workspace or workspace_of(old.path), draft.valid_from or instant(self.now)
        draft = attrs.evolve(draft, workspace=workspace, valid_from=since)
        record = self._render(fx, draft, correcting=was)
        if record.key:
            record = fx.bind(with_edited_value(record, record.text))
        home = explicit_path(draft) or (old.path if stays_put else next(candidate_paths(draft, self.now)))
        if same := self._copy_in(workspace_of(home), record, draft):
            fx.fail(DuplicateContent(existing=same.live_path))
        blocked = (
            self._edge(fx, record, edge.rel, edge.href) for edge in draft.links if edge.rel == "blocks"
        )
        self._refuse_ring(fx, old, [edge for edge in blocked if edge not in old.edges])
        record = fx.bind(with_facets(record, kept_facets(was, record)))
        evidence = self.citing.evidence_for(fx, own) if self.citing else []
        new = self._add(fx, draft, record, home_folder(old.path) if stays_put else None)
        if self.citing:
            set_citations(new, self.citing.with_inherited(evidence, was, watched=False))
        for edge in old.edges:
            if keeps_edge(self._final_edge(old, edge), old.memory_type, new.memory_type):
                new.edges[edge] = None
        self._retire(old, new)
        self.rivalry.hand_over(old, new)
        return Placed(new, False, warnings)

    def _render(
        self,
        fx: Raise[InvalidMemory],
        draft: Draft,
        correcting: Record | None = None,
        known: Mapping[str, str] | None = None,
    ) -> Record:
        """``known`` has the text of fields, by key, for where the draft states none."""
        if not draft.author and (client := client_name()):
            draft = attrs.evolve(draft, author=redacted(client))
        if any(id_in(str(edge.href)) for edge in draft.links):  # `_add` aims each edge at its target's path
            links = [
                Edge(edge.rel, path_to_href(edge.href) if id_in(str(edge.href)) else edge.href)
                for edge in draft.links
            ]
            draft = attrs.evolve(draft, links=links)
        stored = {
            ID: next(self.new_ids),
            **(known or {}),
            **(kept_values(correcting, draft) if correcting else {}),
        }
        if correcting and correcting.id:
            stored[REPLACES] = correcting.id
        record = fx.bind(render_with(draft, instant(self.now), stored, correcting))
        if stray := block_tag_as_text(record.html):
            _refuse(fx, stray)
        return record

    def _add(self, fx: Raise[DraftFailure], draft: Draft, record: Record, folder: str | None = None) -> Item:
        edges = [self._edge(fx, record, edge.rel, edge.href) for edge in draft.links]
        path = explicit_path(draft) or self._free_path(draft, record, folder)
        if path is None:
            _refuse(fx, "a file stands where this record's folder should be")
        # A correction may stay in a folder that is reserved for curation, since it adds no new subject there.
        self._require_free(fx, path, curating=home_folder(path) == folder)
        if below := reasons_below_bar(path, record, self.bar):
            fx.fail(InvalidMemory(path=path, reasons=below))
        item = self._enter(self._distinct(fx, record, path), path, new=True)
        self.places.take(path)
        self._note_article(item)
        item.edges = dict.fromkeys(edges)
        return item

    def _require_free(
        self, fx: Raise[InvalidMemory | WriteConflict], path: str, *, curating: bool = False
    ) -> None:
        if problem := path_problem(path):
            _refuse(fx, problem, path)
        if is_archived_path(path):
            _refuse(fx, "only archiving a record puts it under archive/", path)
        if is_reserved_path(path, "curate"):
            _refuse(fx, "the name is reserved for listings", path)
        if is_reserved_path(path) and not curating:
            reason = "the folder is reserved for curation, in a session on a refs/heads/curate/ branch"
            _refuse(fx, reason, path)
        if holder := self.places.holder(path):
            fx.fail(WriteConflict(path=path, held_by=holder))

    def _edge(self, fx: _EditFx, source: Record, rel: str, dst: Target) -> Edge:
        _require_rel(fx, rel)
        target = self.find(fx, dst)
        tasks = [record.memory_type == "task" for record in (source, target.record)]
        if rel in TASK_RELS and not all(tasks):
            _refuse(fx, f"{rel} joins two tasks")
        if rel in MEMORY_RELS and any(tasks):
            _refuse(fx, f"{rel} joins two memories; tasks take {' and '.join(TASK_RELS)}")
        return target.edge_to(rel)

    def link(self, fx: _EditFx, src: Target, rel: str, dst: Target) -> None:
        source = self._find_active(fx, src)
        edge = self._edge(fx, source.record, rel, dst)
        if edge == source.edge_to(rel):
            _refuse(fx, "a record cannot link to itself", source.path)
        if edge not in source.edges:
            self._refuse_ring(fx, source, [edge])
        source.edges[edge] = None

    def unlink(self, fx: _EditFx, src: Target, rel: str, dst: Target) -> None:
        source = self._find_active(fx, src)
        _require_rel(fx, rel)
        self._drop_edge(source, Edge(rel, f"/{self.path_of(fx, dst)}"))

    def move(self, fx: Raise[DraftFailure], target: Target, to: str) -> Item:
        self.screen.check(fx, {"the path": to})
        item = self._find_active(fx, target)
        to = self._path_in(normalize_path(to), item) if to.endswith("/") else normalize_path(to)
        if to not in (item.path, item.origin):
            self._require_free(fx, to)
        if workspace_of(to) == workspace_of(item.path):
            self._relocate(item, to)
            return item
        if (same := self._copy_in(workspace_of(to), item.record)) and not same.archived:
            _refuse(fx, f"that workspace has the same fact at {same.path}", item.path)
        self._resettle(fx, item, to)
        self.rivalry.arrive(item)
        return item

    def _path_in(self, folder: str, item: Item) -> str:
        """Where a record goes that is moved to ``folder`` with its name. It stays if it was filed there."""
        if folder in (home_folder(item.path), item.path.rpartition("/")[0]):
            return item.path
        if folder == home_folder(item.origin) and not is_archived_path(item.origin):
            folder = item.origin.rpartition("/")[0]
        else:
            folder = self.places.folder_for(split_folder(folder)[0], self.now.year)
        return normalize_path(f"{folder}/{item.path.rpartition('/')[2]}")

    def update(
        self, fx: Raise[InvalidMemory | CredentialRefused | PathNotFound], target: Target, changes: Changes
    ) -> Item:
        self.screen.check(fx, changes.texts())
        item = self._find_active(fx, target)
        before = item.all_values(), set(item.labels)
        values, labels = changes.applied_to(fx, self.preview(fx, item), self.now)
        item.values |= {name: value for name, value in values.items() if value != before[0].get(name)}
        item.labels = labels
        if before != (item.all_values(), set(labels)):
            item.values["updated"] = instant(self.now)
        return item

    def reword(
        self, fx: Raise[InvalidMemory | PathNotFound | DuplicateContent], item: Item, record: Record
    ) -> None:
        """Put ``record``, which is the item's own with another text, in its place."""
        self._find_active(fx, item)
        if record is not item.record:
            if (same := self._copy_in(workspace_of(item.path), record)) and same is not item:
                fx.fail(DuplicateContent(existing=same.live_path))
            item.requalify(self._distinct(fx, record, item.path, item))
            item.values["updated"] = instant(self.now)

    def confirm(
        self,
        fx: Raise[InvalidMemory | CredentialRefused | PathNotFound],
        target: Target,
        cites: Sequence[str] | None,
    ) -> tuple[Item, tuple[str, ...], tuple[str, ...]]:
        """Also gives the citations that the record then has, and those that it lost."""
        self.screen.check(fx, {"a citation": cites})
        item = self._find_active(fx, target)
        assert self.citing
        before = set(item.labels)
        kept, dropped = self.citing.confirm(fx, item, self.preview(fx, item), cites)
        if before != set(item.labels):
            item.values["updated"] = instant(self.now)
        return item, kept, dropped

    def restore(self, fx: Raise[InvalidMemory | PathNotFound | DuplicateContent], target: Target) -> Item:
        item = self.find(fx, target)
        slot = parse_slot(item.path)
        if not slot:
            _refuse(fx, "it is not archived", item.path)
        if item.path != item.origin:
            _refuse(fx, "one commit cannot archive a record and restore it", item.path)
        if same := self._copy_in(workspace_of(item.path), item.record):
            fx.fail(DuplicateContent(existing=same.live_path, restoring=True))
        if holder := self.holder_of_key(item.record.key):
            _refuse(fx, f"its key now has the value at {holder.path}; archive that record first", item.path)
        if any(edge.rel == "blocks" for edge in item.record.links):
            edges = self.rivalry.trace(lambda tracer, _: tracer.edges_now(item.record))
            self._refuse_ring(fx, item, edges or item.record.links)
        paths = (slot.original, *suffixed_paths(slot.original))
        free = (
            path for path in paths if not self.places.holder(path) and not os.path.lexists(self._root / path)
        )
        self._resettle(fx, item, next(free, None) or _refuse(fx, "no path is free for it", item.path))
        item.values |= {"status": "active", "archived": None, "updated": instant(self.now)}
        if "superseded-by" in item.all_values():
            item.values |= {"superseded-by": None, "valid-until": None}
        self.rivalry.bring_back(item)
        return item

    def archive(self, fx: _EditFx, target: Target) -> Item:
        item = self._find_active(fx, target)
        self._retire(item)
        return item

    def consolidate(self, written: Iterable[Item]) -> None:
        """Each claim written supersedes the earlier ones of its workspace that it surely contradicts."""
        subjects: dict[tuple[str | None, str], dict[Item, None]] = {}  # the last written comes first
        for item in reversed(list(written)):
            subjects.setdefault((workspace_of(item.path), subject_key(item.record.claim)), {})[item] = None
        for (workspace, subject), items in subjects.items():
            held = filter(
                None, map(self.get, by_key(self.view, "subject", workspace, subject)[-MOST_RIVALS:])
            )
            winners: deque[Item] = deque(maxlen=MOST_RIVALS)
            for item in filter(self._holds_now, items | dict.fromkeys(held)):
                claim = item.record.claim
                winner = next(
                    (later for later in winners if surely_contradict(later.record.claim, claim)), None
                )
                if winner and is_active_path(item.path):
                    self._retire(item, winner)
                    self.rivalry.hand_over(item, winner)
                elif item in items:
                    winners.append(item)

    def _holds_now(self, item: Item) -> bool:
        """Whether the record states something about the present, as no task, keyed value or expired memory does."""
        until = item.record.valid_until
        return can_conflict(item.record, item.record) and (not until or until > instant(self.now))

    def _refuse_ring(self, fx: Raise[InvalidMemory], task: Item, edges: Iterable[Edge]) -> None:
        if reason := ring_in_plan(self, task, edges):
            _refuse(fx, reason, task.path)


def _require_filing(fx: Raise[InvalidMemory], draft: Draft) -> None:
    if problem := filing_problem(draft):
        _refuse(fx, problem)


def _require_rel(fx: Raise[InvalidMemory], rel: str) -> None:
    if rel not in RELS:
        _refuse(fx, f"the rel {rel!r} is not one of {', '.join(RELS)}")


def _refuse(fx: Raise[InvalidMemory], reason: str, path: str | None = None) -> NoReturn:
    fx.fail(InvalidMemory(path=path, reasons=(reason,)))
