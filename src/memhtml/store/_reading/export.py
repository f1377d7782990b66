"""Write the records of a commit as Markdown files."""

import os
import shutil
import tempfile
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path

import attrs

from memhtml._core.format.model import Record
from memhtml._core.format.paths import is_usable_path, linked_path
from memhtml._core.git.formats.trees import require_nameable
from memhtml._core.git.listing import batched
from memhtml._core.head.cache import Progress
from memhtml._core.head.conditions import Conditions
from memhtml._core.head.selection import each_path, selected_records
from memhtml._core.os.files import failing_as, write_all
from memhtml._core.os.spreading import spread
from memhtml._core.os.threads import in_thread
from memhtml._notes.exported import note_names, write_notes
from memhtml.effect import Raise
from memhtml.head import HeadView
from memhtml.store._branch import Branch
from memhtml.store._failures import ExportRefused, StoreFailure
from memhtml.store._note_results import FileRemark, FilesExported

_CHUNK = 100


async def export_files(
    fx: Raise[ExportRefused | StoreFailure],
    branch: Branch,
    directory: Path,
    conditions: Conditions,
    progress: Progress | None,
) -> FilesExported:
    def export(view: HeadView) -> FilesExported:
        with failing_as(fx, "export"):
            total = len(names := note_names(each_path(view, conditions)))
            for name in names.values():
                require_nameable(fx, name)
        chunks = (
            _chunk_of(view, names, records) for records in batched(selected_records(view, conditions), _CHUNK)
        )
        with (
            failing_as(fx, "export"),
            _filled_at_once(directory) as staging,
            spread(write_notes, chunks, total) as written,
        ):
            for done, (name, text) in enumerate(chain.from_iterable(written), 1):
                file = staging / f"{name}.md"
                file.parent.mkdir(parents=True, exist_ok=True)
                with file.open("wb") as opened:
                    write_all(opened, text.encode())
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
    return await branch.look(fx, export, sha)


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


def _problem(root: Path, directory: Path) -> str | None:
    if Path(os.path.realpath(directory)).is_relative_to(os.path.realpath(root)):
        return "is inside the store"
    # A new Obsidian vault has only its hidden settings, and no file of an export has a hidden name.
    if directory.exists() and any(not entry.name.startswith(".") for entry in directory.iterdir()):
        return "is not empty"
    return None
