"""Merge two commits in memory, with the same result whichever of them is ours. Call it in a worker thread."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from memhtml._core.counters.formats import is_counter_file
from memhtml._core.format.paths import LISTINGS
from memhtml._core.git.history.queries import merge_lines
from memhtml._core.git.listing import changes_between
from memhtml._core.git.objects import MAX_FILE_BYTES, Blob, Change, read_blobs
from memhtml._core.git.process import GitFx
from memhtml._core.lineage.files import Records, parsed, record_files
from memhtml._core.lineage.pairing import pairing_of
from memhtml._core.lineage.reader import Reader
from memhtml._core.lineage.trails import Follower, Stay
from memhtml.head import HeadView
from memhtml.record import parse_record
from memhtml.sync._merge.aims import Surroundings
from memhtml.sync._merge.bystanders import Bystanders, PlacesAmong, path_key
from memhtml.sync._merge.copies import join_copies
from memhtml.sync._merge.heads import merge_items
from memhtml.sync._merge.lives import Life, trace
from memhtml.sync._merge.records import RecordMerge, Resolution
from memhtml.sync._merge.selection import Sketches, sketch_of

_LISTS_OF_LINES = (".gitignore", ".gitattributes")


class Merged(NamedTuple):
    """``files`` turn the tree of ``start``, which is one side, into the merged one, unless there are ``conflicts``."""

    start: str
    files: dict[str, bytes | Blob | None]
    conflicts: dict[str, str]
    resolutions: list[Resolution]


def merge(fx: GitFx, root: Path, base: str | None, ours: HeadView, theirs: str, sketches: Sketches) -> Merged:
    assert ours.sha
    every = [changes_between(fx, root, base, sha) for sha in (ours.sha, theirs)]
    bystanders = Bystanders(fx, root, ours, every, sketches)
    while True:
        merged, asked = _merge_held(fx, root, base, ours, theirs, bystanders)
        if not bystanders.involve(asked):
            return merged


def _merge_held(
    fx: GitFx, root: Path, base: str | None, ours: HeadView, theirs: str, bystanders: Bystanders
) -> tuple[Merged, Iterable[int]]:
    """The merge of all but the bystanders, and the keys which none of those may have for it to be right."""
    assert ours.sha
    changes = bystanders.others()
    records = dict(parsed(fx, root, record_files(chain(*changes))))
    was = {change.path: change.old for side in changes for change in side}
    sides = [was | {change.path: change.new for change in side} for side in changes]

    conflicts: dict[str, str] = {}
    result: dict[str, bytes | Blob] = {}
    for path in was:
        # A record counts as absent here: `RecordMerge` merges it, at this path or another.
        old, a, b = (None if (path, tree[path]) in records else tree[path] for tree in (was, *sides))
        if a == b or old in (a, b):
            content: bytes | Blob | None = b if a == old else a
        elif not (a and b) and is_counter_file(path):
            content = a or b
        elif not (a and b):
            content, conflicts[path] = None, "one side changed it, and the other deleted it"
        elif (content := _merge_file(fx, root, path, old, *sorted((a, b)))) is None:
            conflicts[path] = "both sides changed the same lines, or a file that is binary or too large"
        if content is not None:
            result[path] = content

    places = PlacesAmong(ours, bystanders)
    for path in was:
        places.take(path)
    commits = (ours.sha, theirs, base)
    followers = [Follower(Reader(fx, root), base, sha) for sha in (ours.sha, theirs)]
    lives = join_copies(trace(changes, records, followers))
    around = Surroundings(Reader(fx, root), ours, commits, lambda path: path in was or path in bystanders)
    merging = RecordMerge(lives, places, partial(merge_lines, fx, root), around)
    result |= (merged_records := merging.run(result))
    conflicts |= merging.conflicts | files_in_the_way(lambda: chain(result, bystanders.files()))
    start = sides[bystanders.side]
    files = {path: result.get(path) for path in {*was, *result} if result.get(path) != start.get(path)}
    resolutions = sorted(merging.resolutions, key=lambda done: (done.path, done.kind, done.other or ""))
    asked = chain(
        map(path_key, around.asked_paths),
        map(hash, around.asked_ids),
        _keys_of_trails(changes[bystanders.side], records, followers[bystanders.side]),
        _keys_of_new_texts(lives, merged_records),
    )
    return Merged(
        (ours.sha, theirs)[bystanders.side], files, dict(sorted(conflicts.items())), resolutions
    ), asked


def _keys_of_trails(changes: Sequence[Change], records: Records, follower: Follower) -> Iterator[int]:
    """Of each path through which a record went that only history can follow."""
    gone = pairing_of(changes, records).by_many_commits().gone
    for trail in follower.onward(list(map(Stay.of, gone.values()))):
        yield from (path_key(stay.path) for stay in trail)


def _keys_of_new_texts(lives: Sequence[Life], files: Mapping[str, bytes | Blob]) -> Iterator[int]:
    """Of the texts that the merge has put together, and that neither side may have."""
    worded = [life for life in lives if life.wording]
    for life in worded:
        yield from sketch_of(life.article).keys
    for path in files.keys() - {life.path for life in lives} if worded else ():
        if isinstance(content := files[path], bytes) and (
            record := parse_record(content.decode()).value_or(None)
        ):
            yield from sketch_of(record).keys


def _is_file(blob: Blob) -> bool:
    return blob.mode.startswith("100")


def _merge_file(fx: GitFx, root: Path, path: str, old: Blob | None, a: Blob, b: Blob) -> bytes | None:
    """Merge a file that is not a record and that both sides changed. ``None`` means a conflict."""
    blobs = [a, b, *([old] if old else [])]
    if not all(map(_is_file, blobs)):
        return None
    read = read_blobs(fx, root, [blob.sha for blob in blobs], limit=MAX_FILE_BYTES)
    contents = [content for content in read if isinstance(content, bytes)]
    if len(contents) < len(blobs):
        return None
    first, second, was, *_ = *contents, b""
    name = path.rpartition("/")[2]
    if is_counter_file(path) or name in _LISTS_OF_LINES:
        # The longer goes first, so that a list which holds the other keeps its order.
        lines = sorted((first.splitlines(), second.splitlines()), key=len, reverse=True)
        return b"\n".join([*merge_items(was.splitlines(), *lines), b""])
    # Stores that were made separately each have their tool's README.
    if name in LISTINGS or (path == "README.html" and not old):
        return max(first, second, key=len)
    return merge_lines(fx, root, was, first, second)


def files_in_the_way(paths: Callable[[], Iterable[str]]) -> dict[str, str]:
    """The conflicts among the files that ``paths`` gives, each time that it is called."""
    lowest = {path.rpartition("/")[0] for path in paths()}
    folders = lowest | {str(folder) for path in lowest for folder in PurePosixPath(path).parents}
    return dict.fromkeys(folders.intersection(paths()), "one side has a file there, and the other a folder")
