"""Load the records of a commit, through the SQLite cache that holds them."""

import hashlib
import logging
import os
import sqlite3
import zlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from typing import TypeAlias, TypeVar

from returns.io import IOFailure, IOResult, IOSuccess
from returns.result import Success

from memhtml._core.git.objects import Change, diff_trees, read_contents, resolve_commit
from memhtml._core.git.process import GitFx, attempt
from memhtml._core.head.rows import INDEXES, SHAPE, TABLES, File, Generation, should_be_record
from memhtml._core.head.view import HeadCacheError, HeadView
from memhtml._core.os.files import ignored_directory, storage_failure, sync_descriptor, write_atomically
from memhtml._core.os.flock import KernelLock
from memhtml._core.os.threads import in_abandonable_thread
from memhtml.effect import Do, Raise, split
from memhtml.failures import GitFailure, StorageFailure

Progress: TypeAlias = Callable[[int, int], None]

_STAMP = zlib.crc32(SHAPE.encode()) >> 1
_CHUNK = 500
_WAIT = 300.0


def connect(target: str) -> sqlite3.Connection:
    return sqlite3.connect(target, uri=True, timeout=30, isolation_level=None, check_same_thread=False)


def view_of(db: sqlite3.Connection, sha: str | None) -> HeadView | None:
    """The view that takes over the connection, if the commit has a generation."""
    row = db.execute("SELECT n, sha, size, skipped FROM generations WHERE sha IS ?", (sha,)).fetchone()
    return HeadView(db, row) if row else None


class Cache:
    """One request for a commit's view. Methods raise ``OSError`` and ``sqlite3.Error``."""

    def __init__(self, fx: GitFx, root: Path, sha: str, progress: Progress | None) -> None:
        self._fx, self._root, self._sha, self._progress = fx, root, sha, progress
        self._directory = root / ".memhtml" / "cache"

    def load(self, *, rebuild: bool) -> HeadView:
        if not rebuild and (view := self._existing(advance=False)):
            return view
        lock = KernelLock(ignored_directory(self._root, "cache") / "head.lock")
        if not lock.acquire_patiently(_WAIT):
            raise TimeoutError("another process holds the head cache")
        try:
            view = None if rebuild else self._existing(advance=True)
            return view or self._build_file()
        finally:
            lock.release()

    def load_into_memory(self) -> HeadView:
        """For a store that cannot take a cache, being read-only or on a full disk."""
        db = connect(":memory:")
        self._fill(db)
        return self._view(db)

    def _existing(self, *, advance: bool) -> HeadView | None:
        with suppress(OSError, ValueError, TypeError, sqlite3.Error), ExitStack() as unused:
            db = self._open((self._directory / "head.current").read_text())
            unused.callback(db.close)
            if db.execute("PRAGMA user_version").fetchone()[0] != _STAMP:
                return None
            view = view_of(db, self._sha) or (self._advance(db) if advance else None)
            if view:
                unused.pop_all()
            return view
        return None

    def _open(self, token: str) -> sqlite3.Connection:
        if not token.isalnum():
            raise ValueError("not the name of a cache file")
        db = connect(f"{(self._directory / f'head-{token}.db').as_uri()}?mode=rw")
        try:
            # Not WAL, which maps a file: were that cut short under a long-lived view, the process would get SIGBUS.
            # The late spill keeps an advance from locking readers out before it commits.
            db.executescript(
                "PRAGMA synchronous = NORMAL; PRAGMA journal_mode = TRUNCATE; PRAGMA cache_spill = 16000"
            )
        except sqlite3.Error:
            db.close()
            raise
        return db

    def _advance(self, db: sqlite3.Connection) -> HeadView | None:
        """``None`` when a new file is due: the last commit is gone from git, or most rows are dead."""
        last, size = db.execute("SELECT sha, size FROM generations ORDER BY n DESC LIMIT 1").fetchone()
        if (db.execute("SELECT max(id) FROM records").fetchone()[0] or 0) > 3 * size + 10_000:
            return None
        changes = split(attempt("diff-tree", diff_trees, self._root, last, self._sha))
        if not isinstance(changes, Success):
            return None
        self._write_generation(db, changes.unwrap())
        return self._view(db)

    def _build_file(self) -> HeadView:
        # Under a new name: views of the old file keep their connections.
        token = os.urandom(8).hex()
        file = self._directory / f"head-{token}.db"
        try:
            with closing(connect(file.as_uri())) as db:
                db.executescript(
                    "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -32000"
                )
                self._fill(db)
                db.execute(f"PRAGMA user_version = {_STAMP}")
            with file.open("rb") as built:
                sync_descriptor(built.fileno())
            write_atomically(self._directory / "head.current", token.encode(), sync=False)
        except BaseException:
            file.unlink(missing_ok=True)
            raise
        for old in self._directory.glob("head-*"):
            if not old.name.startswith(file.name):
                old.unlink(missing_ok=True)
        return self._view(self._open(token))

    def _fill(self, db: sqlite3.Connection) -> None:
        db.executescript(TABLES)
        self._write_generation(db, diff_trees(self._fx, self._root, None, self._sha))
        db.executescript(INDEXES)

    def _write_generation(self, db: sqlite3.Connection, changes: Sequence[Change]) -> None:
        db.execute("BEGIN IMMEDIATE")
        generation = Generation(db)
        generation.remove(change.path for change in changes if change.old)
        added = [(change.path, change.new) for change in changes if change.new]
        progress = self._progress if len(added) > _CHUNK else None
        files: list[File] = []
        for start in range(0, len(added), _CHUNK):
            if progress:
                progress(start, len(added))
            chunk = added[start : start + _CHUNK]
            wanted = {
                path: blob.sha for path, blob in chunk if should_be_record(path) and blob.mode[:3] == "100"
            }
            # The chunk before is parsed while git reads this one.
            read = read_contents(self._fx, self._root, list(wanted.values()), partial(generation.add, files))
            contents = dict(zip(wanted, read, strict=True))
            files = [File(path, blob.sha, contents.get(path)) for path, blob in chunk]
        generation.add(files)
        generation.finish(self._sha)
        db.execute("COMMIT")
        if progress:
            progress(len(added), len(added))

    def _view(self, db: sqlite3.Connection) -> HeadView:
        view = view_of(db, self._sha)
        if view is None:
            raise sqlite3.DatabaseError("the generation just written is missing")
        return view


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
