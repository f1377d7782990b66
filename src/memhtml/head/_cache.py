"""The cache on disk: find a commit's generation, advance to it, or build a new file. All of it blocks."""

import os
import sqlite3
import zlib
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from typing import TypeAlias

from returns.result import Success

from memhtml._os.files import ignored_directory, sync_descriptor, write_atomically
from memhtml._os.flock import KernelLock
from memhtml.effect import split
from memhtml.git._objects import Change, diff_trees, read_contents
from memhtml.git._run import GitFx, attempt
from memhtml.head._rows import INDEXES, SHAPE, TABLES, File, Generation, should_be_record
from memhtml.head._view import HeadView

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
