"""Write the records of a commit as Markdown files."""

import os
import shutil
import tempfile
from collections.abc import Container, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import attrs

from memhtml._core.format.model import Record
from memhtml._core.format.paths import is_usable_path, linked_path
from memhtml._core.git.formats.trees import require_nameable
from memhtml._core.head.cache import Progress
from memhtml._core.head.conditions import Conditions
from memhtml._core.head.selection import each_path, selected_records
from memhtml._core.os.files import failing_as, write_all
from memhtml._core.os.threads import in_thread, stop_if_abandoned
from memhtml._notes.exported import note_names, write_note
from memhtml.effect import Raise
from memhtml.head import HeadView
from memhtml.store._branch import Branch
from memhtml.store._failures import ExportRefused, StoreFailure
from memhtml.store._note_results import FileRemark, FilesExported


async def export_files(
    fx: Raise[ExportRefused | StoreFailure],
    branch: Branch,
    directory: Path,
    conditions: Conditions,
    progress: Progress | None,
) -> FilesExported:
    def write_notes(view: HeadView) -> FilesExported:
        with failing_as(fx, "export"):
            total = len(names := note_names(each_path(view, conditions)))
            for name in names.values():
                require_nameable(fx, name)
        with failing_as(fx, "export"), _filled_at_once(directory) as staging:
            for done, record in enumerate(selected_records(view, conditions), 1):
                stop_if_abandoned()
                file = staging / f"{names[record.path]}.md"
                file.parent.mkdir(parents=True, exist_ok=True)
                with file.open("wb") as opened:
                    write_all(opened, write_note(_within(view, names, record), names).encode())
                if progress and (done % 100 == 0 or done == total):
                    progress(done, total)
        damaged = view.skipped_files().items()
        skipped = tuple(FileRemark(path=path, reason=why) for path, why in damaged if is_usable_path(path))
        return FilesExported(directory=directory, exported=total, skipped=skipped, head_sha=sha)

    sha = await branch.tip(fx)
    with failing_as(fx, "export"):
        problem = await in_thread(_problem, branch.root, directory)
    if problem:
        advice = "Choose a new or empty folder outside the store."
        fx.fail(ExportRefused(reason=f"{directory} {problem}", advice=advice))
    return await branch.look(fx, write_notes, sha)


@contextmanager
def _filled_at_once(directory: Path) -> Iterator[Path]:
    """A hidden folder whose contents go into ``directory`` when the block ends. If it fails, nothing is left."""
    made = [folder for folder in (directory, *directory.parents) if not os.path.lexists(folder)]
    written: list[Path] = []
    try:
        directory.mkdir(parents=True, exist_ok=True)
        written.append(staging := Path(tempfile.mkdtemp(prefix=".memhtml-export-", dir=directory)))
        yield staging
        for entry in sorted(staging.iterdir()):
            written.append(entry.rename(directory / entry.name))
        staging.rmdir()
    except BaseException:
        for folder in written:
            shutil.rmtree(folder, ignore_errors=True)
        for folder in made:
            with suppress(OSError):
                folder.rmdir()
        raise


def _within(view: HeadView, exported: Container[str], record: Record) -> Record:
    """The record without its edges to records that the filter left out, which would dangle after an import."""
    targets = ((edge, linked_path(edge.href)) for edge in record.links)
    links = tuple(edge for edge, path in targets if path in exported or view.get(path) is None)
    return record if links == record.links else attrs.evolve(record, links=links)


def _problem(root: Path, directory: Path) -> str | None:
    if Path(os.path.realpath(directory)).is_relative_to(os.path.realpath(root)):
        return "is inside the store"
    # A new Obsidian vault has only its hidden settings, and no file of an export has a hidden name.
    if directory.exists() and any(not entry.name.startswith(".") for entry in directory.iterdir()):
        return "is not empty"
    return None
