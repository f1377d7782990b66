"""`Batch`: the plan for one commit of an import."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import attrs

from memhtml._core.format.facets import with_facets
from memhtml._core.format.fields import LISTS
from memhtml._core.format.paths import is_archived_path
from memhtml._core.format.vocabulary import follows_corrections
from memhtml._core.head.view import by_key, map_over
from memhtml._core.os.clock import instant
from memhtml._core.planning.corrections import kept_facets
from memhtml._core.planning.edits import RecordEdit
from memhtml._core.planning.screening import texts_of
from memhtml._notes.jobs import Job, Link, Outcome
from memhtml._notes.matching import Matching
from memhtml._notes.model import Note, added_facets, draft_of, draft_with_facets, text_key_of
from memhtml._notes.readers.instructions import starts_pinned, starts_private
from memhtml._notes.readers.syntax import WIKILINK
from memhtml._notes.stamps import (
    Stamp,
    field_pairs,
    fields_of,
    restamped,
    shared_of,
    sharers_of,
    stamp_of,
    with_shared,
)
from memhtml.effect import Do, Raise
from memhtml.failures import CredentialRefused, InvalidMemory
from memhtml.record import Draft, Facet, parse_record
from memhtml.store._changing.imports.originals import Originals
from memhtml.store._changing.imports.same_text import LABELS, Parting, Shared, remove_edge
from memhtml.store._changing.overlay import Item
from memhtml.store._changing.plan import Plan
from memhtml.store._failures import DraftFailure, DuplicateContent


@attrs.define
class Step:
    """What a batch does with one note. An ``outcome`` of ``None`` leaves it to be written as a new note."""

    outcome: Outcome | None
    item: Item | None = None
    stamp: Stamp | None = None  # None unless the record is this note's own
    reason: str = ""
    warnings: tuple[str, ...] = ()


class Context(NamedTuple):
    """What all batches of an import share. ``workspace`` is as it was given, and ``folder`` is its folder."""

    matching: Matching
    originals: Originals
    workspace: str | None
    folder: str
    clients: Collection[str]


Planner: TypeAlias = Callable[["Batch", Raise[DraftFailure], Job], Step]


class Batch:
    """Plans ``jobs`` with ``planner``, which is one of its methods, and then their links.

    It changes no job, since the commit may yet fail. ``files`` are to be committed exactly as they are.
    """

    def __init__(self, context: Context, plan: Plan, jobs: Sequence[Job], planner: Planner) -> None:
        self._context, self._plan, self._jobs = context, plan, set(jobs)
        plan.citing = (
            None  # a note was written elsewhere, so the project in this folder is no evidence for it
        )
        self.files: dict[str, bytes] = {}
        self._shared: dict[Item, Shared] = {}
        self._corrected: dict[Job, Item] = {}  # the old record of each note that got a new one
        steps = map_over(plan.view, lambda job: self._attempt(planner, job), jobs)
        self.steps = dict(zip(jobs, steps, strict=True))
        self._part()
        map_over(plan.view, self._link, [job for job in jobs if job.links or job.earlier])
        for item, shared in self._shared.items():
            shared.save(item)

    def _attempt(self, planner: Planner, job: Job) -> Step:
        with Do[DraftFailure]() as fx:
            warnings = () if planner is Batch.connect else self._screen(fx, job)
            step = planner(self, fx, job)
            step.warnings = warnings
            return step
        return Step("skipped", reason=str(fx.failure))

    def _screen(self, fx: Raise[CredentialRefused], job: Job) -> tuple[str, ...]:
        note, original = job.note, job.note.original
        exported = (original.path, *original.values.values(), original.labels) if original else ()
        return self._plan.screen.check(fx, {**texts_of(note.draft), "the metadata": exported})

    def _stamp(self, job: Job, linked: Sequence[str]) -> Stamp:
        source, context = job.note.source, self._context
        folder, fields = context.matching.ids[source.root], fields_of(job.note)
        facets = "\n".join(dict.fromkeys(facet.name for facet in job.note.facets))
        stamp = Stamp(source.relative, job.note.key, job.digest, folder, context.folder, fields)
        return stamp._replace(links="\n".join(linked), facets=facets)

    def write(self, fx: Raise[DraftFailure], job: Job) -> Step:
        """Plan a note that no record remembers."""
        if retired := self._retired_copy(job):
            return Step(
                "skipped", reason=f"its text is that of {retired}, which was archived or corrected here"
            )
        # The links that will get edges are foreseen, so that the record is rendered once.
        foreseen = [link.label for link in job.links if link.target in self._jobs or _path_of(link)]
        stamp = self._stamp(job, foreseen)
        for draft in _wordings(job.note):
            if not _plain_facets(job.note) or self._may_stand(fx, job.note, draft):
                break
        draft = attrs.evolve(draft, workspace=self._context.workspace, article_data=stamp.as_data())
        # The pin is no part of the stamp, so a later import neither sets it again nor takes it out.
        if starts_pinned(job.note, self._context.clients):
            draft = attrs.evolve(draft, pinned=True)
        if starts_private(job.note):
            draft = attrs.evolve(draft, private=True)
        # What a note gives to a record that is not its own is noted below, so that it can be taken back.
        item, deduped, _ = self._plan.place(fx, self._plan.render(fx, draft), fills=False)
        if not deduped:
            return Step("new", item, stamp)
        labels = [pair for pair in field_pairs(stamp.fields) if pair[0] in LABELS]
        shared = self._shared_by(item)
        for label in labels:
            if " ".join(label) in shared.removed:
                item.labels.pop(label, None)
        shared.add(self._sharer(job, item), map(" ".join, labels))
        return Step("unchanged", item)

    def _may_stand(self, fx: Raise[DraftFailure], note: Note, draft: Draft) -> bool:
        """Whether no record has this wording of the note, or one has that also has its properties."""
        key, workspace = text_key_of(attrs.evolve(note, draft=draft)), self._context.folder or None
        if not (self._plan._texts.get((workspace, key)) or by_key(self._plan.view, "text", workspace, key)):
            return True
        copy = self._plan._copy_in(workspace, self._plan._render(fx, draft))
        return not copy or _plain_facets(note) <= set(copy.record.facets)

    def _sharer(self, job: Job, item: Item) -> str:
        """The note's name, unless it is a mere item that restates a record which no import made."""
        is_noted = not job.note.key or job.links or "data-import-" in item.record.html
        return self._context.matching.name_of(job.note) if is_noted else ""

    def _shared_by(self, item: Item) -> Shared:
        if item not in self._shared:
            self._shared[item] = Shared(item)
        return self._shared[item]

    def _part(self) -> None:
        """Where a note has left a record that it shared, its labels and the edges from and to it go with it."""
        matching = self._context.matching
        parting = Parting(self._plan, matching, {job: step.item for job, step in self.steps.items()})
        for job, old in self._corrected.items():
            new, own = self.steps[job].item, {link.label for link in job.links}
            givers = {line: sharer for sharer, lines in sharers_of(old.record).items() for line in lines}
            links = [line for line in shared_of(old.record) if line.partition(" ")[0] not in LABELS]
            if new and (lost := [(givers.get(line, ""), line) for line in links if line not in own]):
                parting.take_back(new, Shared(new), lost, job.note.source)
        homes, leavers = dict[Job, Item](), defaultdict(list)
        for job, step in self.steps.items():
            home = self._plan.latest(job.former) if job.former and step.item and not job.outcome else None
            if home and home is not step.item and not home.archived:
                homes[job] = home
                leavers[home].append(matching.name_of(job.note))
        parting.repoint(homes)
        for home, names in leavers.items():
            shared = self._shared_by(home)
            parting.take_back(home, shared, shared.leave(names), None)

    def _retired_copy(self, job: Job) -> str | None:
        view = self._plan.view
        copies = by_key(view, "text", self._context.folder or None, text_key_of(job.note))
        records = filter(None, map(view.get, copies)) if all(map(is_archived_path, copies)) else ()
        return next((record.path for record in records if not (stamp_of(record) or Stamp()).ended), None)

    def put_back(self, fx: Raise[DraftFailure], job: Job) -> Step:
        """Plan a note of an export."""
        stamp = self._stamp(job, [link.label for link in job.links])
        draft = attrs.evolve(job.note.draft, article_data=stamp.as_data())
        self.files[job.path] = self._context.originals.write(fx, self._plan, job, draft).encode()
        return Step("new", stamp=stamp)

    def revise(self, fx: Raise[DraftFailure], job: Job) -> Step:
        """Plan a note that was edited or renamed after its record was made."""
        assert job.earlier
        plan, old = self._plan, self._plan.find(fx, job.earlier.path)
        before = stamp_of(old.record)
        if not before or before.digest != job.earlier.stamp.digest:
            fx.fail(InvalidMemory(path=old.path, reasons=("it changed during the import; run that again",)))
        stamp = self._stamp(job, before.linked)
        had, has = field_pairs((job.undone or before).fields), field_pairs(stamp.fields)
        draft = attrs.evolve(job.note.draft, article_data=stamp.as_data())
        if stamp.text_digest == before.text_digest:
            self._rewrite(fx, old, job.note, stamp, before)
            _carry(old, had, has)
            if old.values or job.digest != before.digest:
                old.values["updated"] = instant(plan.now)
            return Step("unchanged" if job.digest == before.digest else "corrected", old, stamp)
        title = old.record.title if ("title", draft.title) in had else draft.title
        since = None if ("valid-from", draft.valid_from) in had else draft.valid_from
        with Do[DraftFailure | DuplicateContent]() as correcting:
            # The lists are left to `_carry`, which does not bring back an item that was removed in the store.
            emptied: dict[str, Any] = {field.name: () for field in LISTS if field.given}
            draft = attrs.evolve(draft, title=title, valid_from=since, **emptied)
            new = plan.correct(correcting, old, draft).item
            if before.facets and before.facets != stamp.facets:
                self._rewrite(fx, new, job.note, stamp, before)
            self._corrected[job] = old
            # What other notes gave to the old text does not belong to the new.
            given = [pair for pair in field_pairs("\n".join(shared_of(old.record))) if pair[0] in LABELS]
            _carry(new, [*had, *given], has)
            old.requalify(restamped(old.record, before._replace(ended="true")))
            return Step("corrected", new, stamp)
        if not isinstance(failure := correcting.failure, DuplicateContent):
            fx.fail(failure)
        # Another record has the new text, though perhaps only until this commit corrects that one too.
        plan.archive(fx, old).requalify(restamped(old.record, before._replace(ended="true")))
        return Step(None)

    def _rewrite(self, fx: Raise[InvalidMemory], item: Item, note: Note, stamp: Stamp, before: Stamp) -> None:
        """Restamp a record whose text stays. If the note has another claim or properties, its article is made anew."""
        record, names = restamped(item.record, stamp), {*before.facets.split("\n"), *stamp.facets.split("\n")}
        draft = next((draft for draft in _wordings(note) if draft.body == record.text), note.draft)
        fresh = self._plan._render(fx, attrs.evolve(draft, article_data=stamp.as_data()))
        facets = tuple(facet for facet in added_facets(record.html) if facet.name in names)
        if (fresh.claim, note.facets) != (record.claim, facets) and fresh.text == record.text:
            others = [facet for facet in kept_facets(record, fresh) if facet.name not in names]
            fresh = fx.bind(with_facets(with_shared(fresh, shared_of(record), sharers_of(record)), others))
            edit = RecordEdit(record).carried_to(fresh)
            edit.values.pop("content-hash", None)
            record = self._plan._distinct(fx, fx.bind(parse_record(edit.text())), item.path, item)
        item.requalify(record)

    def connect(self, fx: Raise[DraftFailure], job: Job) -> Step:
        """Plan only the links of a note, whose targets had no records when its own was made."""
        item = self._plan.find(fx, job.path)
        stamp = stamp_of(item.record)
        is_own = stamp and stamp.digest == job.digest and (job.earlier or job.outcome == "new")
        return Step(job.outcome, item, stamp if is_own else None)

    def _link(self, job: Job) -> None:
        step = self.steps[job]
        if not step.item or step.item.archived:
            return
        # An edge that was made once is never made again, since it may have been removed on purpose.
        if not step.stamp:
            shared = self._shared_by(item := step.item)
            sharer, edges = self._sharer(job, item), len(item.edges)
            repeated = [link.label for link in job.links if link.label in shared.lines]
            shared.add(sharer, repeated, is_ours=not shared.has_noted(sharer))
            for link in job.links:
                if not shared.was_given(link.label) and self._add_edge(item, link):
                    shared.add(sharer, [link.label], is_ours=len(item.edges) > edges)
                    edges = len(item.edges)
            return
        made = list(job.linked)
        if job.earlier and not job.outcome:
            made = self._drop_links(job, step.item, made)
        if step.item.new:
            made = [label for label in made if follows_corrections(label.partition(" ")[0])]
        known = set(made)
        made += [
            link.label for link in job.links if link.label not in known and self._add_edge(step.item, link)
        ]
        if made != step.stamp.linked:
            step.stamp = step.stamp._replace(links="\n".join(made))
            step.item.requalify(restamped(step.item.record, step.stamp))

    def _drop_links(self, job: Job, item: Item, made: Sequence[str]) -> list[str]:
        """Remove the edges of links that an edited note has lost. Gives the labels that are left."""
        labels = {f"{ref.rel} {ref.target}" for ref in job.note.refs} | {link.label for link in job.links}
        wanted = {(link.rel, self._item_for(link.target)) for link in job.links}
        for rel, _, name in (label.partition(" ") for label in made if label not in labels):
            target = self._item_for(self._context.matching.target_of(job.note.source, name) or "")
            if target and (rel, target) not in wanted:
                remove_edge(item, rel, target)
        return [label for label in made if label in labels]

    def _add_edge(self, item: Item, link: Link) -> bool:
        if not (target := self._item_for(link.target)):
            return False
        with Do[DraftFailure]() as fx:
            self._plan.link(fx, item, link.rel, target)
            return True
        _ = fx.failure  # two notes share this record, or the rel cannot join these types
        return False

    def _item_for(self, target: Job | str) -> Item | None:
        if isinstance(target, Job) and (step := self.steps.get(target)) and (step.item or not step.outcome):
            return step.item
        path = target if isinstance(target, str) else target.path
        return self._plan.latest(path) if path else None


def _plain_facets(note: Note) -> set[Facet]:
    """The note's properties, less those that are only a link, and so become an edge."""
    return {facet for facet in note.facets if not re.fullmatch(WIKILINK, facet.value)}


def _wordings(note: Note) -> Iterator[Draft]:
    """The note's draft, and then the same under its title and its path, for when another note has its text.

    Notes with different properties are about different things, so they must not share a record.
    """
    yield (draft := note.draft)
    for lead in (draft.title, note.source.relative) if _plain_facets(note) and not note.original else ():
        led = draft_with_facets(draft_of(draft.title, f"{lead}\n\n{draft.body}"), note.facets)
        yield attrs.evolve(draft, body=led.body, article_html=led.article_html)


def _path_of(link: Link) -> str:
    return link.target if isinstance(link.target, str) else link.target.path


def _carry(item: Item, had: Sequence[tuple[str, str]], has: Sequence[tuple[str, str]]) -> None:
    """Make in a record the changes between two versions of its note's metadata, and no others."""
    present, before, after, stated = item.all_values(), set(had), set(has), dict(has)
    for name, value in before - after:
        if name in LABELS:
            item.labels.pop((name, value), None)
        elif name in present and name not in stated:
            item.values[name] = None
    added = [pair for pair in has if pair not in before]
    item.add_labels(pair for pair in added if pair[0] in LABELS)
    item.values |= {name: value for name, value in added if name not in LABELS and value != present.get(name)}
