"""Read the records in the files that commits changed."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TypeAlias

from memhtml._core.format.model import Record
from memhtml._core.format.parser import read_fields
from memhtml._core.format.paths import is_usable_path
from memhtml._core.git.history.queries import blobs_at
from memhtml._core.git.objects import FILE_MODE, Blob, Change, read_blobs, read_objects
from memhtml._core.git.process import GitFx
from memhtml._core.head.rows import should_be_record
from memhtml._core.os.threads import stop_if_abandoned

File: TypeAlias = tuple[str, Blob]
Records: TypeAlias = Mapping[File, Record]

_BATCH = 2000


def record_changes(changes: Iterable[Change]) -> list[Change]:
    """The changes at paths that a record may have."""
    return [change for change in changes if should_be_record(change.path) and is_usable_path(change.path)]


def record_files(changes: Iterable[Change]) -> set[File]:
    """The old and new files that should be records, without links and submodules."""
    return {
        (path, blob)
        for path, *blobs in record_changes(changes)
        for blob in blobs
        if blob and blob.mode.startswith("100")
    }


def parsed(fx: GitFx, root: Path, files: Iterable[File]) -> Iterator[tuple[File, Record]]:
    """Those of the files that are valid records, read a batch at a time."""
    wanted = sorted(files)
    for start in range(0, len(wanted), _BATCH):
        batch = wanted[start : start + _BATCH]
        contents = read_blobs(fx, root, [blob.sha for _, blob in batch])
        for (path, blob), content in zip(batch, contents, strict=True):
            stop_if_abandoned()
            if isinstance(content, bytes) and isinstance(fields := read_fields(content), dict):
                yield (path, blob), Record(**fields, path=path, blob_sha=blob.sha)


def records_in(fx: GitFx, root: Path, sha: str, paths: Iterable[str]) -> list[Record]:
    """The records that a commit had at these paths."""
    return list(records_at(fx, root, {sha: paths}).values())


def records_at(fx: GitFx, root: Path, paths: Mapping[str, Iterable[str]]) -> dict[tuple[str, str], Record]:
    """The records that each of several commits had at its paths, by commit and path."""
    names: dict[tuple[str, str], str] = {}
    for sha, asked in paths.items():
        wanted = {path for path in asked if path.isprintable() and path.endswith(".html")}
        names |= {(sha, path): name for path, name in blobs_at(fx, root, sha, wanted).items()}
    found = zip(names, read_objects(fx, root, list(names.values()), content=False), strict=True)
    files = {(sha, path): (path, Blob(FILE_MODE, stored.sha)) for (sha, path), stored in found if stored}
    records = dict(parsed(fx, root, set(files.values())))
    return {place: records[file] for place, file in files.items() if file in records}
