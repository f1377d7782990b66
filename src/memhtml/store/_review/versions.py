"""Read a commit's diff as what happened to each record, whoever made the commit and whatever its message says."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias

import attrs

from memhtml._core.format.identity import text_key
from memhtml._core.format.paths import is_usable_path, parse_slot
from memhtml._core.git.objects import Blob, Change, read_blobs
from memhtml._core.git.process import GitFx
from memhtml._core.head.rows import should_be_record
from memhtml.record import Record, parse_record

Records: TypeAlias = Mapping[tuple[str, str], Record]
"""Records by their path and blob id."""


class Versions(NamedTuple):
    """One record before and after a commit. ``None`` stands where it was absent."""

    before: Record | None
    after: Record | None


def record_changes(changes: Iterable[Change]) -> list[Change]:
    """The changes at paths that a record may have."""
    return [it for it in changes if should_be_record(it.path) and is_usable_path(it.path)]


def read_records(fx: GitFx, root: Path, files: Iterable[tuple[str, str]]) -> Records:
    """Those of the files, each a path and a blob id, that are valid records."""
    files = list(dict.fromkeys(files))
    contents = read_blobs(fx, root, [sha for _, sha in files])
    return {
        (path, sha): attrs.evolve(record, path=path, blob_sha=sha)
        for (path, sha), content in zip(files, contents, strict=True)
        if isinstance(content, bytes) and (record := parse_record(content).value_or(None))
    }


def files_of(changes: Iterable[Change]) -> list[tuple[str, str]]:
    """The path and blob id of each old and new file, without links and submodules."""
    return [(path, it.sha) for path, *blobs in changes for it in blobs if it and it.mode[:3] == "100"]


def identity(record: Record) -> tuple[str, str]:
    """What a record keeps through moves, archiving and edits to its head."""
    return text_key(record), record.created_at


def home(path: str) -> str:
    """The path itself or, for an archive slot, the path from which its record was archived."""
    return slot.original if (slot := parse_slot(path)) else path


# The signs that an old file and a new one are one record, the surest first. The last two find edits by hand.
_SIGNS: Sequence[Callable[[Record], Hashable]] = (
    lambda it: (it.path, it.content_hash),
    lambda it: (home(it.path), it.content_hash),
    identity,
    lambda it: it.path,
    lambda it: (it.title, it.created_at, it.path.rpartition("/")[2]),
)


def paired(changes: Sequence[Change], records: Records) -> list[Versions]:
    """Match each old record of a diff with what it became."""

    def found(files: Iterable[tuple[str, Blob | None]]) -> dict[str, Record]:
        return {path: records[path, it.sha] for path, it in files if it and (path, it.sha) in records}

    old, new = found((it.path, it.old) for it in changes), found((it.path, it.new) for it in changes)
    pairs = []
    for sign in _SIGNS:
        waiting: dict[Hashable, list[str]] = {}
        for path, record in new.items() if old else ():
            waiting.setdefault(sign(record), []).append(path)
        for path, record in list(old.items()) if new else ():
            if paths := waiting.get(sign(record)):
                pairs.append(Versions(old.pop(path), new.pop(paths.pop())))
    return [
        *(Versions(None, it) for it in new.values()),
        *pairs,
        *(Versions(it, None) for it in old.values()),
    ]
