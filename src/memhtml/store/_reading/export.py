"""Write the records of a commit as Markdown files."""

import os
from collections.abc import Container, Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, NoReturn

import attrs

from memhtml import __version__
from memhtml._core.format.model import Record
from memhtml._core.format.paths import BUCKETS, fold_path, is_usable_path, linked_path
from memhtml._core.git.formats.trees import require_nameable
from memhtml._core.git.listing import batched
from memhtml._core.head.cache import Progress
from memhtml._core.head.conditions import Conditions
from memhtml._core.head.filter import EVERY_RECORD, Filter, amended, conditions_of
from memhtml._core.head.selection import each_path, selected_records
from memhtml._core.os.files import failing_as
from memhtml._core.os.shelf import fingerprint
from memhtml._core.os.spreading import spread
from memhtml._core.os.threads import in_thread
from memhtml._notes.export_folder import ExportFolder, FolderTaken, filling, is_occupied
from memhtml._notes.exported import note_names, write_notes
from memhtml.effect import Raise
from memhtml.head import HeadView
from memhtml.store._branch import Branch
from memhtml.store._failures import ExportFilesFailure, ExportRefused
from memhtml.store._note_results import FileRemark, FilesExported

_CHUNK = 100


class _Part(NamedTuple):
    """What is exported of one store. ``names`` is the result of `note_names`."""

    folder: str
    view: HeadView
    conditions: Conditions
    names: Mapping[str, str]

    def file(self, name: str) -> str:
        return os.path.join(self.folder, f"{name}.md")

    def files(self) -> Iterator[str]:
        return (self.file(self.names[path]) for path in each_path(self.view, self.conditions))


async def export_files(
    fx: Raise[ExportFilesFailure],
    branches: Mapping[str, Branch],
    given: str | os.PathLike[str],
    where: Filter | None,
    progress: Progress | None,
) -> FilesExported:
    """``branches`` has each store by its folder in the export. The first has none, and gives the ``head_sha``."""
    directory = Path(os.path.abspath(os.path.expanduser(given)))
    if clash := next((name for name in branches if name in BUCKETS), None):
        reason = f"the store {clash} has the name of a folder of records"
        fx.fail(ExportRefused(reason=reason, advice="Give it another name in the group."))
    conditions = conditions_of(
        fx, EVERY_RECORD if where is None else amended(where, Filter(include_expired=True))
    )
    tips = [(branch, await branch.tip(fx)) for branch in branches.values()]
    # A purge makes a new tip too, so nothing that it erased is taken over from a stopped export.
    sources = [(sha, branch.inside and branch.inside.condition) for branch, sha in tips]
    key = fingerprint(repr((__version__, list(branches), sources, conditions))).hex()

    def refuse(problem: str) -> NoReturn:
        advice = "Choose a new or empty folder outside the store."
        fx.fail(ExportRefused(reason=f"{directory} {problem}", advice=advice))

    def export(views: Sequence[HeadView]) -> FilesExported:
        parts = [
            _Part(folder, view, conditions, note_names(each_path(view, conditions)))
            for folder, view in zip(branches, views, strict=True)
        ]
        for name in chain.from_iterable(part.names.values() for part in parts):
            require_nameable(fx, name)
        _require_apart(fx, parts)
        try:
            with filling(directory, key, chain.from_iterable(map(_Part.files, parts))) as folder:
                _write_the_rest(parts, folder, progress)
        except FolderTaken as taken:
            refuse(str(taken))
        skipped = tuple(
            FileRemark(path=f"{part.folder}:{path}" if part.folder else path, reason=why)
            for part in parts
            for path, why in part.view.skipped_files().items()
            if is_usable_path(path)
        )
        return FilesExported(directory=directory, exported=folder.count, skipped=skipped, head_sha=tips[0][1])

    def export_or_fail(views: Sequence[HeadView]) -> FilesExported:
        with failing_as(fx, "export"):
            return export(views)

    with failing_as(fx, "export"):
        problem = await in_thread(_problem, [branch.root for branch, _ in tips], directory)
    if problem:
        refuse(problem)
    return await Branch.look_together(fx, tips, export_or_fail)


def _require_apart(fx: Raise[ExportRefused], parts: Sequence[_Part]) -> None:
    """Fail if a person has put records of the first store in a folder that another store's files need."""
    first, *others = parts
    for part in others:
        if any(fold_path(name).startswith(f"{part.folder}/") for name in first.names.values()):
            reason = f"the store {part.folder} has the name of a folder of records"
            fx.fail(ExportRefused(reason=reason, advice="Rename that folder, and commit the change."))


def _write_the_rest(parts: Sequence[_Part], folder: ExportFolder, progress: Progress | None) -> None:
    total, before = sum(len(part.names) for part in parts), 0
    for part in parts:
        kept, size = folder.count - before, len(part.names)
        before += size
        if kept >= size:
            continue
        after = next(islice(each_path(part.view, part.conditions), kept - 1, None)) if kept else ""
        batches = batched(selected_records(part.view, part.conditions, after), _CHUNK)
        chunks = (_chunk_of(part.view, part.names, records) for records in batches)
        with spread(write_notes, chunks, size - kept) as written:
            for name, text in chain.from_iterable(written):
                folder.add(part.file(name), text.encode())
                if progress and (folder.count % 100 == 0 or folder.count == total):
                    progress(folder.count, total)


def _chunk_of(
    view: HeadView, names: Mapping[str, str], records: Sequence[Record]
) -> tuple[Sequence[Record], Mapping[str, str]]:
    """The records as they are exported, with their names and those of the records that they link to."""
    kept = [_within(view, names, record) for record in records]
    paths = (path for record in kept for path in (record.path, *(edge.href[1:] for edge in record.links)))
    return kept, {path: name for path in paths if (name := names.get(path))}


def _within(view: HeadView, exported: Container[str], record: Record) -> Record:
    """The record without its edges to records that the filter left out, which would dangle after an import."""
    targets = ((edge, linked_path(edge.href)) for edge in record.links)
    links = tuple(edge for edge, path in targets if path in exported or view.get(path) is None)
    return record if links == record.links else attrs.evolve(record, links=links)


def _problem(roots: Sequence[Path], directory: Path) -> str | None:
    if any(Path(os.path.realpath(directory)).is_relative_to(os.path.realpath(root)) for root in roots):
        return "is inside the store"
    return "is not empty" if is_occupied(directory) else None
