"""Store a chain of commits in one pack, with a number of git children that does not grow with its length."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path
from typing import TypeAlias

from memhtml._core.git.attributes import require_unfiltered
from memhtml._core.git.formats.commits import commit_content, signature
from memhtml._core.git.formats.packs import Packed, in_runs, pack_delta, pack_object, pack_tree, write_pack
from memhtml._core.git.formats.trees import (
    TREE_MODE,
    attribute_files,
    changes_in,
    entry_for,
    folders_of,
    locate,
    read_folders,
    splice,
)
from memhtml._core.git.layout import layout_of
from memhtml._core.git.objects import FILE_MODE, Blob, Change, NewCommit, recent_builds
from memhtml._core.git.process import GitFx, encode

_Edit: TypeAlias = dict[bytes, Blob | None]
"""What one commit does to the names of one folder."""

_HASHING_THREADS = 2


def write_chain(fx: GitFx, root: Path, base: str | None, links: Sequence[NewCommit]) -> list[str]:
    """Store each link as a commit on the one before, starting from ``base``, synced to disk. Gives their ids."""
    layout = layout_of(fx, root)
    objects: list[Packed] = []
    blobs: dict[str, bytes] = {}
    edits: dict[str, dict[int, _Edit]] = {}
    for at, (files, _) in enumerate(links):
        for folder in folders_of(fx, files):
            edits.setdefault(folder, {})[at] = {}
        for path, content in files.items():
            if isinstance(content, bytes):
                objects.append(pack_object(layout, b"blob", content))
                blobs[objects[-1].sha] = content
                entry: Blob | None = Blob(FILE_MODE, objects[-1].sha)
            else:
                entry = content
            folder, _, name = path.rpartition("/")
            edits[folder][at][encode(name)] = entry

    trees = read_folders(fx, root, base, edits)
    written = (path for files, _ in links for path, content in files.items() if content is not None)
    require_unfiltered(fx, root, written, attribute_files(trees, layout.id_size))
    changes: list[Change] = []
    # Most of the work is to hash each version of a large folder, which threads can do side by side.
    with ExitStack() as threads:
        spread = _hashing_threads(threads) if len(links) > 1 else map
        for folder in sorted(edits, key=len, reverse=True):
            steps = edits[folder]
            versions = list(_versions(trees[folder], steps.values(), layout.id_size))
            hashed = spread(lambda pieces: layout.object_id(b"tree", *pieces), versions)
            trees[folder], changed = _edited(fx, folder, trees[folder], steps.values(), layout.id_size)
            changes += changed
            ids = list(hashed)
            objects += _packed(ids, versions)
            if folder:
                parent, _, name = folder.rpartition("/")
                for at, sha, pieces in zip(steps, ids, versions, strict=True):
                    edits[parent][at][encode(name) + b"/"] = Blob(TREE_MODE, sha) if any(pieces) else None

    signed, commits = signature(fx, root), list[str]()
    for tree, (_, message) in zip(ids, links, strict=True):  # the top folder came last
        parents = commits[-1:] or ([base] if base else [])
        objects.append(pack_object(layout, b"commit", commit_content(layout, tree, parents, signed, message)))
        commits.append(objects[-1].sha)
    builds = recent_builds(layout.common_dir)
    builds.keep_files.append((commits[-1], write_pack(fx, layout, objects)))
    builds.add_tree(base, commits[-1], changes, blobs, trees)
    return commits


def _hashing_threads(stack: ExitStack) -> Callable[..., Iterator[str]]:
    from concurrent.futures import ThreadPoolExecutor  # slow to import, for a lone write

    return stack.enter_context(ThreadPoolExecutor(_HASHING_THREADS, "memhtml hashing")).map


def _versions(entries: Sequence[bytes], edits: Iterable[_Edit], id_size: int) -> Iterator[list[bytes]]:
    """A folder's tree after each edit, in pieces. They differ only in the pieces of the edited names."""
    edits, pieces, places, done = list(edits), list[bytes](), dict[bytes, int](), 0
    for name in sorted({name for edit in edits for name in edit}):
        at, held = locate(entries, name, id_size)
        pieces += *in_runs(entries[done:at]), entries[at] if held else b""
        places[name], done = len(pieces) - 1, at + held
    pieces += in_runs(entries[done:])
    for edit in edits:
        for name, blob in edit.items():
            pieces[places[name]] = entry_for(name, blob) if blob else b""
        yield pieces.copy()


def _edited(
    fx: GitFx, folder: str, entries: Sequence[bytes], edits: Iterable[_Edit], id_size: int
) -> tuple[list[bytes], list[Change]]:
    """A folder's entries after all the edits, and the files that then differ. Fails as `splice` does."""
    entries, before, after = list(entries), _Edit(), _Edit()
    for edit in edits:
        replaced = splice(fx, entries, edit, id_size)
        before |= {name: replaced.get(name) for name in edit if name not in after}
        after |= edit
    return entries, changes_in(folder, before, after)


def _packed(ids: Sequence[str], versions: Sequence[Sequence[bytes]]) -> Iterator[Packed]:
    """The last version whole and each other as a delta from the next, as a tree can be as long as a thousand records.

    Of two forms of one object, a pack keeps the later. So every delta leads on to a whole tree, in no circle.
    """
    for (sha, pieces), (next_sha, next_pieces) in pairwise(zip(ids, versions, strict=True)):
        if not any(pieces):
            yield pack_tree(sha, [])  # git takes no delta that is shorter than four bytes
        elif sha != next_sha:
            yield pack_delta(sha, pieces, next_sha, next_pieces)
    yield pack_tree(ids[-1], versions[-1])
