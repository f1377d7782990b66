"""An import from start to end: read the notes, match them with earlier records, and commit them in batches.

Each commit leaves in its records all that a later run needs, so a run that was killed is finished by the next.
"""

import json
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from memhtml._core.format.paths import is_archived_path, workspace_folder
from memhtml._core.format.secrets import redacted
from memhtml._core.head.cache import Progress
from memhtml._core.landing.commits import Tip, message
from memhtml._core.os.files import failing_as, ignored_directory, write_atomically
from memhtml._core.os.links import read_file
from memhtml._core.os.threads import in_abandonable_thread, in_thread
from memhtml._core.planning.config import load_write_bar
from memhtml._notes.files import Reading
from memhtml._notes.matching import Job, Matching
from memhtml._notes.model import first_words, storable
from memhtml.effect import Do, Raise
from memhtml.failures import InvalidMemory
from memhtml.head import HeadView
from memhtml.store._branch import Branch
from memhtml.store._changing.import_batch import Batch, Context, Planner
from memhtml.store._changing.originals import Originals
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
) -> FilesImported:
    paths = await in_thread(_resolved, given)
    missing = [name for name, path in zip(given, paths, strict=True) if not path]
    if missing and not any(paths):
        reason = f"no such file or folder: {', '.join(missing)}"
        fx.fail(NotesNotFound(reason=reason, advice="Check the path."))
    await branch.warm(fx)
    reading = await in_abandonable_thread(Reading, list(filter(None, paths)), progress)
    unread = [source.path for source in reading.sources if source.problems]
    folder = workspace_folder(workspace) if workspace else ""

    def match(view: HeadView) -> Context:
        matching = Matching(view, reading.notes, folder, _known_folders(branch.root))
        for job in matching.jobs:
            if job.earlier:
                job.path, job.linked = job.earlier.path, job.earlier.stamp.linked
        return Context(matching, Originals(branch.root, view, matching.jobs, folder), workspace, folder)

    context = await branch.look(fx, match)
    if not dry_run:
        with failing_as(fx, "import"):
            await in_thread(_keep_folders, branch.root, context.matching.folders)
    run = _Run(fx, branch, context, dry_run, progress)
    await run.all()
    counts, sources = Counter(job.outcome for job in context.matching.jobs), reading.sources
    skipped = [(name, "no such file or folder") for name in missing]
    skipped += [(source.path, why) for source in sources for why in source.problems]
    warnings = [(folder, "no notes were found in this folder") for folder in reading.empty_folders]
    warnings += [(source.path, why) for source in sources for why in source.warnings]
    unresolved = dict.fromkeys((source.path, target) for source, target in context.matching.unresolved)
    return FilesImported(
        imported=counts["new"] + counts["corrected"],
        corrected=counts["corrected"],
        unchanged=counts["unchanged"],
        skipped=tuple(FileRemark(path=storable(path), reason=why) for path, why in skipped),
        gone=tuple(
            GoneNote(path=gone.file, record=gone.path)
            for gone in context.matching.gone(reading.paths, unread)
        ),
        unresolved=tuple(
            UnresolvedLink(path=storable(path), target=redacted(target)) for path, target in unresolved
        ),
        warnings=tuple(FileRemark(path=storable(path), reason=why) for path, why in warnings),
        commit_shas=tuple(run.shas),
        dry_run=dry_run,
    )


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

    async def all(self) -> None:
        """Corrections go first, so that a text which one note gave up is free for another."""
        jobs = self._context.matching.jobs
        await self._in_batches([job for job in jobs if _needs_revision(job)], Batch.revise)
        await self._in_batches(self._context.originals.jobs, Batch.put_back)
        await self._in_batches([job for job in jobs if not job.outcome], Batch.write)
        if not self._dry_run:
            for job in jobs:
                _forget_outdated_links(job)
            await self._in_batches([job for job in jobs if _lacks_edges(job)], Batch.connect)
        self._report()

    def _report(self) -> None:
        if self._progress and (jobs := self._context.matching.jobs):
            self._progress(len(jobs) + sum(bool(job.outcome) for job in jobs), 2 * len(jobs))

    async def _in_batches(self, jobs: Sequence[Job], planner: Planner) -> None:
        for batch in _batches(jobs):
            self._report()
            await self._land(batch, planner)

    async def _land(self, jobs: Sequence[Job], planner: Planner) -> None:
        """Commit a batch. If validation refuses it as a whole, halve it until the note at fault is found."""
        with Do[ChangeFailure]() as fx:
            batch = await (self._rehearse if self._dry_run else self._commit)(fx, jobs, planner)
            for job, step in batch.steps.items():
                if step.reason:
                    _skip(job, step.reason)
                    continue
                if planner is Batch.write and step.item and not step.stamp and not job.note.key:
                    remark = f"it has the same text as {step.item.path}, so the two share that record"
                    job.note.source.warnings += (remark,)
                job.outcome = step.outcome
                if step.outcome:
                    job.note.source.warnings += tuple(_about(job, warning) for warning in step.warnings)
                job.linked = step.stamp.linked if step.stamp else ()
                if step.item or not step.outcome:
                    job.path = step.item.path if step.item else ""
                job.earlier = job.earlier if step.outcome else None
            return
        if not isinstance(failure := fx.failure, InvalidMemory):
            self._fx.fail(failure)
        if len(jobs) == 1:
            _skip(jobs[0], str(failure))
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


def _needs_revision(job: Job) -> bool:
    """Whether the note's earlier record is to be changed. If there is one and it is not, the job is settled."""
    if not (earlier := job.earlier):
        return False
    is_same = earlier.stamp.digest == job.digest
    if earlier.is_archived and not is_same:
        _skip(job, f"it has changed, but its record {earlier.path} was archived or corrected here")
    elif earlier.is_archived or (
        is_same and (earlier.file, earlier.stamp.key) == (job.note.source.path, job.note.key)
    ):
        job.outcome = "unchanged"
    return not job.outcome


def _forget_outdated_links(job: Job) -> None:
    """Have a link made again if its target, which shared another note's record, now has its own."""
    if job.earlier and job.linked:
        outdated = {
            link.label for link in job.links if isinstance(link.target, Job) and link.target.outcome == "new"
        }
        outdated &= set(job.earlier.stamp.linked)
        job.linked = [label for label in job.linked if label not in outdated]


def _lacks_edges(job: Job) -> bool:
    if job.outcome == "skipped" or is_archived_path(job.path) or (job.note.original and not job.earlier):
        return False
    return not set(job.linked).issuperset(link.label for link in job.links)


def _about(job: Job, remark: str) -> str:
    """The remark, with the note's title if its file holds several."""
    return f"{first_words(job.note.draft.title)!r}: {remark}" if job.note.key else remark


def _skip(job: Job, reason: str) -> None:
    """Leave a note out. If it has its record by now, only its links failed."""
    source, reason = job.note.source, _about(job, reason)
    if job.outcome:
        source.warnings += (f"some links became no edges: {reason}",)
    else:
        job.outcome, source.problems = "skipped", (*source.problems, reason)
        job.path = job.earlier.path if job.earlier else ""


def _batches(jobs: Sequence[Job]) -> Iterator[Sequence[Job]]:
    start = size = 0
    for end, job in enumerate(jobs, 1):
        size += len(job.note.draft.body)
        if end - start == BATCH_NOTES or size >= _BATCH_CHARACTERS or end == len(jobs):
            yield jobs[start:end]
            start, size = end, 0
