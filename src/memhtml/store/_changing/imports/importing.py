"""An import from start to end: read the notes, match them with earlier records, and commit them in batches.

Each commit leaves in its records all that a later run needs, so a run that was killed is finished by the next.
"""

import json
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from memhtml._core.format.paths import is_archived_path, workspace_folder
from memhtml._core.format.secrets import redacted
from memhtml._core.format.text import storable
from memhtml._core.git.listing import batched
from memhtml._core.git.process import attempt
from memhtml._core.head.cache import Progress
from memhtml._core.landing.commits import Tip, message
from memhtml._core.os.files import failing_as, ignored_directory, write_atomically
from memhtml._core.os.links import read_file
from memhtml._core.os.threads import in_abandonable_thread, in_thread
from memhtml._core.planning.config import load_write_bar
from memhtml._notes.files import Reading
from memhtml._notes.jobs import Earlier, Job
from memhtml._notes.matching import Matching
from memhtml._notes.model import first_words
from memhtml._notes.past import last_stamps, untouched
from memhtml._notes.stamps import restamped, stamp_of
from memhtml._notes.walk import IGNORED
from memhtml.effect import Do, Raise, split
from memhtml.failures import InvalidMemory, PathNotFound
from memhtml.head import HeadView
from memhtml.record import Record
from memhtml.store._branch import Branch
from memhtml.store._changing.imports.batch import Batch, Context, Planner
from memhtml.store._changing.imports.originals import Originals
from memhtml.store._changing.plan import Plan
from memhtml.store._failures import ChangeFailure, ImportFilesFailure, NotesNotFound
from memhtml.store._note_results import FileRemark, FilesImported, GoneNote, UnresolvedLink

BATCH_NOTES = 10_000
_BATCH_CHARACTERS = 8_000_000
_FOLDERS = "imported-folders.json"
_MAX_FOLDERS_BYTES = 16 * 1024 * 1024


async def import_files(
    fx: Raise[ImportFilesFailure],
    branch: Branch,
    given: Sequence[str],
    workspace: str | None,
    dry_run: bool,
    progress: Progress | None,
    clients: Sequence[str],
) -> FilesImported:
    paths = await in_thread(_resolved, given)
    missing = [name for name, path in zip(given, paths, strict=True) if not path]
    if missing and not any(paths):
        reason = f"no such file or folder: {', '.join(missing)}"
        fx.fail(NotesNotFound(reason=reason, advice="Check the path."))
    await branch.warm(fx)
    folder = workspace_folder(workspace) if workspace else ""

    def match(reading: Reading, view: HeadView) -> tuple[Context, list[Earlier], list[Record]]:
        matching = Matching(view, reading, folder, _known_folders(branch.root))
        for job in matching.jobs:
            if job.earlier:
                job.path, job.linked = job.earlier.path, tuple(job.earlier.stamp.linked)
        _note_undone_edits(branch.root, view, matching.jobs)
        gone = list(matching.gone())
        if deleted := list(matching.deleted(gone)):
            # If git cannot read the history, nothing shows that nobody changed them.
            deleted = split(attempt("log", untouched, branch.root, view, deleted)).value_or([])
        originals = Originals(branch.root, view, matching, folder)
        return Context(matching, originals, workspace, folder, clients), gone, deleted

    with failing_as(fx, "import"):  # a large import keeps its notes in temporary files
        reading = await in_abandonable_thread(Reading, list(filter(None, paths)), progress)
        context, gone, deleted = await branch.look(fx, partial(match, reading))
        if not dry_run:
            await in_thread(_keep_folders, branch.root, context.matching.folders)
        run = _Run(fx, branch, context, dry_run, progress)
        archived = await run.archive(deleted)
        await run.all()
    matching = context.matching
    counts = Counter(job.outcome for job in matching.jobs)
    skipped = [(name, "no such file or folder") for name in missing]
    warnings = [(folder, "no notes were found in this folder") for folder in reading.empty_folders]
    warnings += [(path, IGNORED) for path in reading.ignored]
    for number in sorted({*reading.remarked, *matching.problems, *matching.warnings}):
        source = reading.sources[number]
        skipped += [(source.path, why) for why in source.problems + matching.problems.get(number, [])]
        warnings += [(source.path, why) for why in source.warnings + matching.warnings.get(number, [])]
    unresolved = dict.fromkeys(matching.unresolved)
    return FilesImported(
        imported=counts["new"] + counts["corrected"],
        corrected=counts["corrected"],
        unchanged=counts["unchanged"],
        skipped=tuple(FileRemark(path=storable(path), reason=why) for path, why in skipped),
        gone=tuple(
            GoneNote(
                path=note.file, record=archived.get(note.path, note.path), archived=note.path in archived
            )
            for note in gone
        ),
        unresolved=tuple(
            UnresolvedLink(path=storable(path), target=redacted(target)) for path, target in unresolved
        ),
        warnings=tuple(FileRemark(path=storable(path), reason=why) for path, why in warnings),
        commit_shas=tuple(run.shas),
        dry_run=dry_run,
    )


def _note_undone_edits(root: Path, view: HeadView, jobs: Sequence[Job]) -> None:
    """Find the notes whose last edit in place was undone. That put the old stamp back, so only history shows it."""
    edited = (
        (job, record)
        for job in jobs
        if job.earlier
        and not job.is_intact
        and job.earlier.stamp.digest != job.digest
        and job.earlier.stamp.text_digest == job.text_digest
        and (record := view.get(job.earlier.path))
    )
    for batch in batched(edited, BATCH_NOTES):
        stamps = split(attempt("log", last_stamps, root, view, [record for _, record in batch])).value_or({})
        for job, record in batch:
            job.undone = stamps.get(record.path)


def _resolved(given: Sequence[str]) -> list[str]:
    """Each path made absolute, or empty if nothing is there."""
    paths = (os.path.expanduser(path) for path in given)
    return [str(Path(path).absolute()) if os.path.exists(path) else "" for path in paths]


def _known_folders(root: Path) -> dict[str, str]:
    """Where this machine last saw each imported folder. If this is lost, folders are known by their notes."""
    with suppress(OSError, ValueError, AttributeError):
        known = json.loads(read_file(root, f".memhtml/run/{_FOLDERS}", _MAX_FOLDERS_BYTES))
        return {folder: path for folder, path in known.items() if isinstance(path, str)}
    return {}


def _keep_folders(root: Path, folders: dict[str, str]) -> None:
    write_atomically(ignored_directory(root, "run") / _FOLDERS, json.dumps(folders).encode())


class _Run:
    def __init__(
        self,
        fx: Raise[ChangeFailure],
        branch: Branch,
        context: Context,
        dry_run: bool,
        progress: Progress | None,
    ) -> None:
        self._fx, self._branch, self._context = fx, branch, context
        self._dry_run, self._progress = dry_run, progress
        self.shas: list[str] = []

    async def archive(self, records: Sequence[Record]) -> dict[str, str]:
        """Archive those of the records that are still as they were read. Gives each one's new path by its old."""
        archived: dict[str, str] = {}
        for start in range(0, len(records), BATCH_NOTES):
            archived |= await self._archive(records[start : start + BATCH_NOTES])
        return archived

    async def _archive(self, records: Sequence[Record]) -> dict[str, str]:
        fx, branch = self._fx, self._branch
        if self._dry_run:
            bar = await fx(load_write_bar(branch.root))
            return await branch.look(fx, lambda view: _plan_archiving(branch.plan(view, bar), records))

        async def work(tip: Tip) -> dict[str, str]:
            archived, staged = await branch.prepare(fx, tip, lambda plan: _plan_archiving(plan, records))
            if staged.files:
                summary = records[0].title if len(records) == 1 else f"{len(archived)} notes"
                self.shas.append(await tip.commit(staged.files, message("import", f"deletion of {summary}")))
            return archived

        return await branch.at_tip(fx, work)

    async def all(self) -> None:
        """Corrections go first, so that a text which one note gave up is free for another."""
        jobs = self._context.matching.jobs
        await self._revise([job for job in jobs if _needs_revision(self._context.matching, job)])
        await self._in_batches(self._context.originals.jobs, Batch.put_back)
        await self._in_batches([job for job in jobs if not job.outcome], Batch.write)
        if not self._dry_run:
            for job in jobs:
                _forget_outdated_links(job)
            await self._in_batches([job for job in jobs if _lacks_edges(job)], Batch.connect)
        self._report()

    async def _revise(self, revised: Sequence[Job]) -> None:
        """Revise these, and have each note that shared one of their records follow it."""
        if not revised:
            return
        sharing = [job for job in self._context.matching.jobs if job.former]
        formers = {job.former for job in sharing}
        owners = {job.path: job for job in revised if job.path in formers}
        await self._in_batches(revised, Batch.revise)
        for job in sharing:
            if owner := owners.get(job.former):
                job.former = owner.path

    def _report(self) -> None:
        if self._progress and (jobs := self._context.matching.jobs):
            self._progress(len(jobs) + sum(bool(job.outcome) for job in jobs), 2 * len(jobs))

    async def _in_batches(self, jobs: Sequence[Job], planner: Planner) -> None:
        for batch in _batches(jobs):
            self._report()
            await self._land(batch, planner)

    async def _land(self, jobs: Sequence[Job], planner: Planner) -> None:
        """Commit a batch. If validation refuses it as a whole, halve it until the note at fault is found."""
        matching = self._context.matching
        with Do[ChangeFailure]() as fx:
            batch = await (self._rehearse if self._dry_run else self._commit)(fx, jobs, planner)
            for job, step in batch.steps.items():
                if step.reason:
                    _skip(matching, job, step.reason)
                    continue
                if planner is Batch.write and step.item and not step.stamp and not job.note.key:
                    remark = f"it has the same text as {step.item.path}, so the two share that record"
                    matching.warnings[job.note.source.number].append(remark)
                job.outcome = step.outcome
                if step.outcome and step.warnings:
                    matching.warnings[job.note.source.number] += [
                        _about(job, warning) for warning in step.warnings
                    ]
                job.linked = tuple(step.stamp.linked) if step.stamp else ()
                if step.item or not step.outcome:
                    job.path = step.item.path if step.item else ""
                job.earlier = job.earlier if step.outcome else None
            return
        if not isinstance(failure := fx.failure, InvalidMemory):
            self._fx.fail(failure)
        if len(jobs) == 1:
            _skip(matching, jobs[0], str(failure))
        else:
            await self._land(jobs[: len(jobs) // 2], planner)
            await self._land(jobs[len(jobs) // 2 :], planner)

    async def _rehearse(self, fx: Raise[ChangeFailure], jobs: Sequence[Job], planner: Planner) -> Batch:
        bar = await fx(load_write_bar(self._branch.root))
        return await self._branch.look(
            fx, lambda view: Batch(self._context, self._branch.plan(view, bar), jobs, planner)
        )

    async def _commit(self, fx: Raise[ChangeFailure], jobs: Sequence[Job], planner: Planner) -> Batch:
        summary = jobs[0].note.draft.title if len(jobs) == 1 else f"{len(jobs)} notes"
        text = message("import", f"links of {summary}" if planner is Batch.connect else summary)

        async def work(tip: Tip) -> Batch:
            batch, staged = await self._branch.prepare(
                fx, tip, lambda plan: Batch(self._context, plan, jobs, planner)
            )
            if files := {**staged.files, **batch.files}:
                self.shas.append(await tip.commit(files, text))
            return batch

        # The last batch is loaded before the lock is taken, so that other writers get a turn meanwhile.
        await self._branch.look(fx, id)
        return await self._branch.at_tip(fx, work)


def _plan_archiving(plan: Plan, records: Sequence[Record]) -> dict[str, str]:
    archived = {}
    for record in records:
        item = plan.get(record.path)
        if item and item.record.blob_sha == record.blob_sha and (stamp := stamp_of(record)):
            with Do[InvalidMemory | PathNotFound]() as fx:
                plan.archive(fx, item).requalify(restamped(item.record, stamp._replace(ended="true")))
                archived[record.path] = item.path
                continue
            _ = fx.failure  # the record stays, and the report says so
    return archived


def _needs_revision(matching: Matching, job: Job) -> bool:
    """Whether the note's earlier record is to be changed. If there is one and it is not, the job is settled."""
    if not (earlier := job.earlier):
        return False
    if job.is_intact:
        job.outcome = "unchanged"
        return False
    is_same = (job.undone or earlier.stamp).digest == job.digest
    if earlier.is_archived and earlier.stamp.text_digest != job.text_digest:
        _skip(matching, job, f"it has changed, but its record {earlier.path} was archived or corrected here")
    elif earlier.is_archived or (
        is_same and (earlier.file, earlier.stamp.key) == (job.note.source.path, job.note.key)
    ):
        job.outcome = "unchanged"
    return not job.outcome


def _forget_outdated_links(job: Job) -> None:
    """Have a link made again if its target has left a record that does not say who shared it, as in release 1.1."""
    if job.earlier and job.linked:
        outdated = {
            link.label
            for link in job.links
            if isinstance(link.target, Job) and link.target.outcome == "new" and not link.target.former
        }
        if outdated := outdated and outdated & set(job.earlier.stamp.linked):
            job.linked = tuple(label for label in job.linked if label not in outdated)


def _lacks_edges(job: Job) -> bool:
    if (
        job.outcome == "skipped"
        or not job.links
        or set(job.linked).issuperset(link.label for link in job.links)
    ):
        return False
    return not (is_archived_path(job.path) or (job.note.original and not job.earlier))


def _about(job: Job, remark: str) -> str:
    """The remark, with the note's title if its file holds several."""
    return f"{first_words(job.note.draft.title)!r}: {remark}" if job.note.key else remark


def _skip(matching: Matching, job: Job, reason: str) -> None:
    """Leave a note out. If it has its record by now, only its links failed."""
    source, reason = job.note.source, _about(job, reason)
    if job.outcome:
        matching.warnings[source.number].append(f"some links became no edges: {reason}")
    else:
        job.outcome = "skipped"
        matching.problems[source.number].append(reason)
        job.path = job.earlier.path if job.earlier else ""


def _batches(jobs: Sequence[Job]) -> Iterator[Sequence[Job]]:
    start = size = 0
    for end, job in enumerate(jobs, 1):
        size += job.size
        if end - start == BATCH_NOTES or size >= _BATCH_CHARACTERS or end == len(jobs):
            yield jobs[start:end]
            start, size = end, 0
