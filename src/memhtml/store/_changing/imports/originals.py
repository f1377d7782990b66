"""Puts back the records of an export as they were: with their paths, times and edges, archived or not."""

import os
from collections.abc import Callable
from functools import cache
from pathlib import Path

import attrs

from memhtml._core.format.fields import BY_KEY
from memhtml._core.format.identity import text_key
from memhtml._core.format.paths import is_archived_path, parse_slot, workspace_of
from memhtml._core.format.text import is_encodable
from memhtml._core.head.keys import holders_of_key
from memhtml._core.head.view import by_key
from memhtml._core.lineage.ids import FORMER_ID, ID, REPLACES, holders, id_of, new_ids
from memhtml._core.os.clock import utc_now
from memhtml._core.os.scratch import Spill
from memhtml._core.os.shelf import Shelf, fingerprint
from memhtml._core.planning.edits import RecordEdit
from memhtml._core.planning.folders import home_folder
from memhtml._core.planning.places import Places
from memhtml._notes.exported import with_exact_article
from memhtml._notes.jobs import Job
from memhtml._notes.matching import Matching
from memhtml._notes.model import text_key_of
from memhtml.effect import Raise, split
from memhtml.failures import InvalidMemory
from memhtml.head import HeadView
from memhtml.record import Draft, Edge, Record, parse_record, render_record
from memhtml.store._changing.plan import Plan
from memhtml.store._failures import DraftFailure


class Originals:
    """Chooses every path first, since an archived record cannot gain an edge later. ``jobs`` are those to write."""

    def __init__(self, root: Path, view: HeadView, matching: Matching, workspace: str) -> None:
        self.jobs: list[Job] = []
        self._hrefs = Spill[str]()  # of the records that have another path here
        self._ids = Shelf("")  # by the number of the job
        self._renamed = Spill[str]()  # from each id in the export to the one that is stored
        places, year = Places(view), utc_now().year

        @cache
        def claimed() -> set[bytes]:
            originals = filter(None, (job.note.original for job in matching.exported))
            paths = {fingerprint(_in_workspace(original.path, workspace)) for original in originals}
            paths.update(fingerprint(job.earlier.path) for job in matching.jobs if job.earlier)
            return paths

        for job in matching.exported:
            assert job.note.original
            path = _in_workspace(job.note.original.path, workspace)
            if not job.earlier and (held := _held_at(view, job, path, claimed, workspace)):
                job.path, job.outcome = held, "unchanged"
            elif not job.earlier and (same := _same_record(view, job, workspace)):
                job.path, job.outcome = same.path, "skipped"
                reason = (
                    f"its record is {same.path}, which has another text; use `memhtml correct` to change that"
                )
                matching.problems[job.note.source.number].append(reason)
            elif not job.earlier:
                free = (name for name in places.paths_for(path, year) if not os.path.lexists(root / name))
                job.path = next(free, path)
                places.take(job.path)
                self.jobs.append(job)
                if job.path != path and not is_archived_path(path) and view.get(path):
                    remark = f"{path} has another text and stays active, so the note is added as {job.path}"
                    matching.warnings[job.note.source.number].append(remark)
            if (href := f"/{job.note.original.path}") != f"/{job.path}" or href in self._hrefs:
                self._hrefs[href] = f"/{job.path}"
        self._choose_ids(view)

    def _choose_ids(self, view: HeadView) -> None:
        """A record keeps its id, unless another in the store or the export has that. Then it is a copy."""
        fresh = new_ids()
        for job in self.jobs:
            assert job.note.original
            if not (stated := BY_KEY[ID].kind.read(job.note.original.values.get(ID) or "")):
                continue
            is_taken = stated in self._renamed
            self._ids[job.number] = chosen = next(fresh) if is_taken or holders(view, stated) else stated
            if not is_taken:
                self._renamed[stated] = chosen

    def write(self, fx: Raise[DraftFailure], plan: Plan, job: Job, draft: Draft) -> str:
        """Check the job's record and reserve its path. Gives the file, which staging must not change."""
        assert job.note.original
        rendered = plan._render(fx, draft, known=self._known(job))
        edit = RecordEdit(with_exact_article(rendered, draft.article_html))
        edit.values |= {"author": None, **job.note.original.values}  # never the importer
        if successor := edit.values.get("superseded-by"):
            edit.values["superseded-by"] = self._hrefs.get(successor, successor)
        edit.labels |= dict.fromkeys(job.note.original.labels)
        self._identify(plan, job, edit)
        targets = (
            (link.rel, link.target if isinstance(link.target, str) else link.target.path)
            for link in job.links
        )
        edit.edges = {Edge(rel, f"/{path}"): None for rel, path in targets if path}
        present = RecordEdit(edit.record).all_values()
        edit.values = {key: value for key, value in edit.values.items() if value != present.get(key)}
        record = fx.bind(parse_record(edit.text()))
        if is_archived_path(job.path):
            if plan.places.holder(job.path):
                fx.fail(InvalidMemory(path=job.path, reasons=("the path is held",)))
            plan.places.take(job.path)
            return record.html
        if record.key and (held := holders_of_key(plan.view, record.key)):
            fx.fail(InvalidMemory(path=job.path, reasons=(f"its key has another value, at {held[0].path}",)))
        # Naming the folder lets a record go back into one that is reserved for curation.
        item = plan._add(fx, attrs.evolve(draft, path=job.path), record, home_folder(job.path))
        item.edges = edit.edges
        return item.record.html

    def _known(self, job: Job) -> dict[str, str]:
        """The values to render the record with, since each that is set afterwards costs a reading of its head."""
        assert job.note.original
        values = job.note.original.values.items()
        metas = {
            key: text
            for key, text in values
            if text and BY_KEY[key].place.where == "meta" and is_encodable(text)
        }
        return {**metas, ID: chosen} if (chosen := self._ids[job.number]) else metas

    def _identify(self, plan: Plan, job: Job, edit: RecordEdit) -> None:
        stated = edit.values.get(ID)
        if chosen := self._ids[job.number]:
            edit.values[ID] = chosen
        else:
            # It gets the id that it would get in the store that it came from, and on every clone that imports it.
            created = edit.all_values()["created"]
            usual = id_of(attrs.evolve(edit.record, path=job.path, id=None, created_at=created))
            is_free = usual not in self._renamed and not holders(plan.view, usual)
            edit.values[ID] = usual if is_free else edit.record.id
            self._renamed[usual] = self._renamed.get(usual, usual)
        if (older := edit.values.get(REPLACES)) and (replaced := self._renamed.get(older)):
            edit.values[REPLACES] = replaced
        if edit.values[ID] != stated:
            edit.labels = {label: None for label in edit.labels if label[0] != FORMER_ID}


def _in_workspace(path: str, workspace: str) -> str:
    if not workspace or workspace_of(path) == workspace:
        return path
    slot = parse_slot(path)
    archive = path.removesuffix(slot.original) if slot else ""
    return f"{archive}projects/{workspace}/{path.rpartition('/')[2]}"


def _same_record(view: HeadView, job: Job, workspace: str) -> Record | None:
    """The record from which the note was exported, wherever it is now, unless a copy in ``workspace`` is wanted."""
    assert job.note.original
    path, values = job.note.original.path, job.note.original.values
    found = holders(view, stated) if (stated := values.get(ID)) else []
    if not stated and view.size and (rendered := split(render_record(job.note.draft)).value_or(None)):
        # The record had no id then. It has since gained the usual one, or else still has its article.
        then = attrs.evolve(rendered, path=path, created_at=values.get("created") or "")
        twin = view.get(view.by_content_hash(then.content_hash) or "")
        is_twin = twin and not twin.id and twin.created_at == then.created_at and not view.get(path)
        found = holders(view, id_of(then)) or ([twin] if twin and is_twin else [])
    wanted = (record for record in found if workspace in ("", workspace_of(path), workspace_of(record.path)))
    return min(wanted, key=lambda record: text_key(record) != text_key_of(job.note), default=None)


def _held_at(
    view: HeadView, job: Job, path: str, claimed: Callable[[], set[bytes]], workspace: str
) -> str | None:
    """Where the store has this record already, if it does, even if it has since been archived."""
    assert job.note.original
    copies = by_key(view, "text", workspace_of(path), text_key_of(job.note))
    if path in copies:
        return path
    if (same := _same_record(view, job, workspace)) and text_key(same) == text_key_of(job.note):
        return same.path
    created = job.note.original.values.get("created")
    for copy in sorted(copies, key=is_archived_path):
        is_active_twin = not is_archived_path(copy) and not is_archived_path(path)
        if is_active_twin or (
            fingerprint(copy) not in claimed() and (record := view.get(copy)) and record.created_at == created
        ):
            return copy
    return None
