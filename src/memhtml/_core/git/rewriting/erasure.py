"""Erase all that no ref reaches, and git's other traces of it. All of it blocks, and raises ``OSError``."""

import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from memhtml._core.git.bare import add_tip_check
from memhtml._core.git.formats.packs import no_repack
from memhtml._core.git.index import index_locked, next_index
from memhtml._core.git.layout import layout_of
from memhtml._core.git.objects import read_objects
from memhtml._core.git.process import GitFx, nul_terminated
from memhtml._core.git.rewriting.new_history import run_upkeep
from memhtml._core.os.files import sync_directory

# What git's commands leave behind with old ids, messages or content. git needs none of it.
_TRACES = (
    *("FETCH_HEAD", "COMMIT_EDITMSG", "MERGE_MSG", "SQUASH_MSG", "TAG_EDITMSG", "fast_import_crash_*"),
    *("rr-cache/*", "lost-found", "objects/info/commit-graph*", "objects/pack/multi-pack-index*"),
)
_INCOMING = "tmp_objdir-incoming-*"
_PSEUDO_REFS = ("ORIG_HEAD", "AUTO_MERGE", "REBASE_HEAD")


def unpacked_files(fx: GitFx, root: Path) -> list[Path]:
    """What a repack would leave: loose objects, ``.keep`` files, and the parts of unfinished packs."""
    objects = layout_of(fx, root).common_dir / "objects"
    patterns = ("[0-9a-f][0-9a-f]/*", "tmp_*", "pack/*.keep", "pack/tmp_*", "pack/.tmp-*")
    unindexed = (pack for pack in objects.glob("pack/*.pack") if not pack.with_suffix(".idx").exists())
    return [*(file for pattern in patterns for file in objects.glob(pattern)), *unindexed]


def erase_unreachable(fx: GitFx, root: Path, unpacked: Sequence[Path]) -> None:
    """Empty the reflogs, and keep only the objects that a ref or the index reaches. Hold the checkout lock.

    ``unpacked`` is from `unpacked_files`, at a time before any commit that may yet land was begun. ``git prune``
    would go by the clock, and so take half of such a commit.
    """
    layout = layout_of(fx, root)
    deletions = nul_terminated(f"delete {name}\0" for name in _PSEUDO_REFS)
    run_upkeep(fx, root, "update-ref", "--no-deref", "-z", "--stdin", stdin=deletions)
    run_upkeep(fx, root, "reflog", "expire", "--expire=all", "--expire-unreachable=all", "--all")
    if layout.bare:
        add_tip_check(root)  # a user's store has none, and its next write would wait out the packing
    # This drops the old ids that packed refs keep, and with reftable the text of the reflogs.
    run_upkeep(fx, root, "pack-refs", "--all")
    _forget_resolved_conflicts(fx, root)
    with no_repack(root) as lock, _no_pushes(fx, root):
        _remove([trace for pattern in _TRACES for trace in layout.common_dir.glob(pattern)])
        _remove([file for file in unpacked if file.suffix == ".keep"])
        options = ("-a", "-d", "-q", "--no-write-bitmap-index", "--window=4")
        run_upkeep(fx, root, "repack", *options, inherit=[lock.fd])
        sync_directory(layout.packs)
        _remove(
            [file for file in unpacked if file.suffix != ".pack" or not file.with_suffix(".idx").exists()]
        )


@contextmanager
def _no_pushes(fx: GitFx, root: Path) -> Iterator[None]:
    """Make each push to a bare store fail that overlaps the block, since it may count on an object that goes."""
    layout = layout_of(fx, root)
    if not layout.bare:
        yield
        return
    with index_locked(fx, root):
        yield
        # A push that still has its objects apart fails without them. One that is past that waits 0.1 s for the lock.
        for incoming in layout.common_dir.glob(f"objects/{_INCOMING}"):
            shutil.rmtree(incoming, ignore_errors=True)
        time.sleep(0.5)


def _forget_resolved_conflicts(fx: GitFx, root: Path) -> None:
    """The index remembers the sides of each conflict that was resolved, which keeps their blobs."""
    index = layout_of(fx, root).git_dir / "index"
    if index.exists() and b"REUC" in index.read_bytes():
        with next_index(fx, root) as edited:
            edited.run("update-index", "--clear-resolve-undo")


def _remove(files: Sequence[Path]) -> None:
    for file in files:
        if file.is_dir() and not file.is_symlink():
            shutil.rmtree(file, ignore_errors=file.match(_INCOMING))  # its push may be under way
        else:
            file.unlink(missing_ok=True)
    for folder in {file.parent for file in files if file.parent.exists()}:
        sync_directory(folder)


def still_stored(fx: GitFx, root: Path, shas: Sequence[str]) -> list[str]:
    return [found.sha for found in read_objects(fx, root, shas, content=False) if found]
