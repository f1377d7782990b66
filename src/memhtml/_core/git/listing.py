"""List the files of a commit, or those in which two differ, and read them, without holding them all. It blocks."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Final, Protocol, TypeVar

from memhtml._core.format.html.limits import MAX_RECORD_BYTES
from memhtml._core.git.layout import layout_of
from memhtml._core.git.objects import (
    KEPT_CHANGES,
    Blob,
    Change,
    Oversize,
    blob_sizes,
    change_from,
    quick_diff,
    read_blobs,
    recent_builds,
)
from memhtml._core.git.process import GitFx, decode, run_git
from memhtml._core.os.spool import Spool

T = TypeVar("T")

FRUGAL_READING: Final = ("core.packedGitLimit=128m", "core.packedGitWindowSize=16m")
"""Settings for a child that reads much of a store. By default git keeps every pack that it has touched mapped."""

_CHUNK_BYTES = 1 << 20
_CHUNKS_PER_CALL = 8


class Changes(Protocol):
    """Changes in tree order, which can be gone through many times."""

    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[Change]: ...


class _Differences:
    def __init__(self, fx: GitFx, root: Path, old: str, new: str) -> None:
        self._said = Spool()
        options = ("-r", "-z", "--raw", "--no-renames", "--no-abbrev", "--end-of-options")
        run_git(
            fx, root, "diff-tree", *options, old, new, "--", settings=FRUGAL_READING, into=self._said.write
        )

    def __len__(self) -> int:
        return self._said.count // 2

    def __iter__(self) -> Iterator[Change]:
        fields = map(decode, self._said)
        return map(change_from, fields, fields)


class _Files:
    def __init__(self, fx: GitFx, root: Path, sha: str) -> None:
        self._said = Spool()
        # diff-tree would gather every file before it printed one.
        options = ("-r", "-z", "--full-tree", "--end-of-options")
        run_git(fx, root, "ls-tree", *options, sha, settings=FRUGAL_READING, into=self._said.write)

    def __len__(self) -> int:
        return self._said.count

    def __iter__(self) -> Iterator[Change]:
        for entry in map(decode, self._said):
            header, _, path = entry.partition("\t")
            mode, _, sha = header.split()
            yield Change(path, None, Blob(mode, sha))


def changes_between(fx: GitFx, root: Path, old: str | None, new: str) -> Changes:
    """What `diff_trees` gives, for commits that may differ in any number of files."""
    layout = layout_of(fx, root)
    if known := quick_diff(layout, old, new):
        return known
    if old is None:
        return _Files(fx, root, new)
    if len(found := _Differences(fx, root, old, new)) > KEPT_CHANGES:
        return found
    recent_builds(layout.common_dir).add_diff(old, new, changes := list(found))
    return changes


def batched(items: Iterable[T], size: int) -> Iterator[Sequence[T]]:
    """The items in lists of ``size``, of which the last may be shorter."""
    rest = iter(items)
    while batch := list(itertools.islice(rest, size)):
        yield batch


def with_contents(
    fx: GitFx, root: Path, files: Iterable[tuple[str, str, bool]], most: int
) -> Iterator[list[tuple[str, str, bytes | Oversize | None]]]:
    """Each ``(path, blob id, is_wanted)`` with its content, if wanted, in chunks of ``most`` files or a megabyte."""
    for batch in batched(files, most * _CHUNKS_PER_CALL):
        # The few files of a usual commit may be remembered, and then git is not run.
        sizes = (
            blob_sizes(fx, root, [sha for _, sha, is_wanted in batch if is_wanted])
            if len(batch) > most
            else None
        )
        chunks: list[list[tuple[str, str, bool]]] = []
        weight = 0
        for file in batch:
            if not chunks or len(chunks[-1]) == most or weight > _CHUNK_BYTES:
                chunks.append([])
                weight = 0
            chunks[-1].append(file)
            weight += min(sizes.get(file[1], 0), MAX_RECORD_BYTES) if sizes else 0
        for group in batched(chunks, _CHUNKS_PER_CALL):
            wanted = [sha for chunk in group for _, sha, is_wanted in chunk if is_wanted]
            contents = iter(read_blobs(fx, root, wanted, sizes=sizes))
            for chunk in group:
                yield [(path, sha, next(contents) if is_wanted else None) for path, sha, is_wanted in chunk]
