"""The ways to get a view."""

import hashlib
import logging
import sqlite3
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeAlias, TypeVar

from returns.io import IOFailure, IOResult, IOSuccess

from memhtml._os.files import storage_failure
from memhtml._os.threads import in_abandonable_thread
from memhtml.effect import Do, Raise
from memhtml.failures import GitFailure, StorageFailure
from memhtml.git._objects import resolve_commit
from memhtml.head._cache import Cache, Progress, connect, view_of
from memhtml.head._rows import INDEXES, TABLES, File, Generation, should_be_record
from memhtml.head._view import HeadCacheError, HeadView

T = TypeVar("T")

HeadFailure: TypeAlias = GitFailure | StorageFailure
"""How loading a head can fail."""


async def load_head(
    root: Path, rev: str = "HEAD", *, rebuild: bool = False, progress: Progress | None = None
) -> IOResult[HeadView, HeadFailure]:
    """The view of a commit, named by id or ref. It costs the difference from the last one loaded.

    A cache that is missing, damaged or of another version is rebuilt unasked; ``rebuild`` forces that. During
    long work, ``progress(done, total)`` is called from a worker thread. A ``rev`` that names no commit is a
    `GitFailure`.
    """

    def load(root: Path) -> IOResult[HeadView, HeadFailure]:
        with Do[HeadFailure]() as fx:
            sha = resolve_commit(fx, root, rev)
            if sha is None:
                fx.fail(no_commit(rev))
            return _load_commit(root, sha, rebuild, progress)
        return IOFailure(fx.failure)

    return await in_abandonable_thread(load, Path(root).absolute())


async def load_commit(
    root: Path, sha: str, progress: Progress | None = None
) -> IOResult[HeadView, HeadFailure]:
    """`load_head` for a full commit id that git has just given."""
    return await in_abandonable_thread(_load_commit, root, sha, False, progress)


def no_commit(rev: str) -> GitFailure:
    advice = "Check the name; a repository without a commit needs `memhtml init`."
    return GitFailure(command="rev-parse", exit_code=1, reason=f"{rev!r} names no commit", advice=advice)


def _load_commit(
    root: Path, sha: str, rebuild: bool, progress: Progress | None
) -> IOResult[HeadView, HeadFailure]:
    with Do[HeadFailure]() as fx:
        cache = Cache(fx, root, sha, progress)
        try:
            return IOSuccess(cache.load(rebuild=rebuild))
        except (OSError, sqlite3.Error) as error:
            logging.getLogger("memhtml").warning(
                "the head cache cannot be written, so it is not kept: %s", error
            )
        try:
            return IOSuccess(cache.load_into_memory())
        except (OSError, sqlite3.Error) as error:
            fx.fail(storage_failure("head.cache", error))
    return IOFailure(fx.failure)


async def consult(fx: Raise[HeadFailure], root: Path, head: HeadView, reader: Callable[[HeadView], T]) -> T:
    """Run a side-effect-free reader of ``head`` off the loop. On a damaged cache, rebuild and run it again."""
    try:
        return await in_abandonable_thread(reader, head)
    except HeadCacheError:
        head = await fx(load_head(root, head.sha or "HEAD", rebuild=True))
    try:
        return await in_abandonable_thread(reader, head)
    except HeadCacheError as error:
        fx.fail(storage_failure("head.cache", error, "Delete .memhtml/cache and check the disk."))


def memory_head(files: Mapping[str, str | bytes], *, sha: str | None = None) -> HeadView:
    """A view of the given files, by path, with no store behind it. Files are judged as `load_head` does."""
    db = connect(":memory:")
    db.executescript(TABLES + INDEXES)
    generation = Generation(db)
    for path, content in files.items():
        data = content if isinstance(content, bytes) else content.encode(errors="surrogatepass")
        blob_sha = hashlib.sha1(b"blob %d\0%s" % (len(data), data), usedforsecurity=False).hexdigest()
        generation.add([File(path, blob_sha, data if should_be_record(path) else None)])
    generation.finish(sha)
    view = view_of(db, sha)
    assert view is not None
    return view
