"""Load the records of a commit, through the SQLite cache that holds them."""

import hashlib
import sqlite3
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import TypeAlias, TypeVar

from returns.io import IOFailure, IOResult, IOSuccess
from returns.result import Success

from memhtml._core.git.objects import Change, diff_trees, read_blobs, resolve_commit
from memhtml._core.git.private import private_path
from memhtml._core.git.process import GitFx, attempt
from memhtml._core.head.rows import INDEXES, TABLES, VERSION, File, Generation, should_be_record
from memhtml._core.head.view import HeadCacheError, HeadView, is_narrowed, stored_rows
from memhtml._core.os.arguments import flag, optional_callable, optional_string, string, wrong_argument
from memhtml._core.os.cache import DIRECTORY, READ_ERRORS, CommitCache, connect
from memhtml._core.os.files import storage_failure
from memhtml._core.os.threads import in_abandonable_thread
from memhtml.effect import Do, Raise, split
from memhtml.failures import GitFailure, RevisionNotFound, StorageFailure

T = TypeVar("T")

Progress: TypeAlias = Callable[[int, int], None]
"""Called with the number of items done and their total."""

_CHUNK = 500


class _HeadCache(CommitCache[HeadView]):
    """The cache of parsed records. Each commit that is loaded adds one generation to it."""

    name = "head"
    version = VERSION
    tables = TABLES
    indexes = INDEXES

    def __init__(self, fx: GitFx, root: Path, sha: str, progress: Progress | None) -> None:
        super().__init__(root, sha)
        self._fx, self._progress = fx, progress

    def require_private(self) -> None:
        private_path(self.root, DIRECTORY)

    def reader(self, db: sqlite3.Connection) -> HeadView | None:
        row = db.execute(
            "SELECT n, sha, size, skipped FROM generations WHERE sha = ?", (self.sha,)
        ).fetchone()
        # A view lives long, and an open read transaction would block every later load.
        db.rollback()
        return HeadView(db, row) if row else None

    def advance(self, db: sqlite3.Connection) -> bool:
        """Asks for a new file if most rows are dead, or if git no longer has the last commit loaded."""
        [rows] = db.execute("SELECT coalesce(max(id), 0) FROM records").fetchone()
        match db.execute("SELECT sha, size, skipped FROM generations ORDER BY n DESC LIMIT 1").fetchone():
            case (str(last), int(size), int()) if rows <= 3 * size + 10_000:
                changes = split(attempt("diff-tree", diff_trees, self.root, last, self.sha))
                if isinstance(changes, Success):
                    self._write_generation(db, changes.unwrap())
                    return True
        return False

    def fill(self, db: sqlite3.Connection, token: str) -> None:
        self._write_generation(db, diff_trees(self._fx, self.root, None, self.sha))

    def _write_generation(self, db: sqlite3.Connection, changes: Sequence[Change]) -> None:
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
            # The previous chunk is parsed while git reads the blobs of this one.
            read = read_blobs(self._fx, self.root, list(wanted.values()), partial(generation.add, files))
            contents = dict(zip(wanted, read, strict=True))
            files = [File(path, blob.sha, contents.get(path)) for path, blob in chunk]
        generation.add(files)
        generation.finish(self.sha)
        if progress:
            progress(len(added), len(added))


HeadFailure: TypeAlias = GitFailure | StorageFailure
"""How loading a head can fail."""


async def load_head(
    root: Path, rev: str = "HEAD", *, rebuild: bool = False, progress: Progress | None = None
) -> IOResult[HeadView, HeadFailure]:
    """Load the records of a commit, named by its id or a ref. Only files changed since the last load are parsed.

    A cache that is missing, damaged or of another version is rebuilt automatically, and ``rebuild`` forces
    that. During long work, ``progress(done, total)`` is called from a worker thread. A ``rev`` that names no
    commit gives a `GitFailure`.
    """
    rev, rebuild = string("rev", rev), flag("rebuild", rebuild)
    optional_callable("progress", progress)

    def load(root: Path) -> IOResult[HeadView, HeadFailure]:
        with Do[HeadFailure]() as fx:
            sha = resolve_commit(fx, root, rev) or fx.fail(no_commit(rev))
            return _load_commit(root, sha, rebuild, progress)
        return IOFailure(fx.failure)

    return await in_abandonable_thread(load, Path(root).absolute())


async def load_commit(
    root: Path, sha: str, progress: Progress | None = None
) -> IOResult[HeadView, HeadFailure]:
    """Like `load_head`, for a full commit id that is known to exist. It saves running ``git rev-parse``."""
    return await in_abandonable_thread(_load_commit, root, sha, False, progress)


def no_commit(rev: str) -> GitFailure:
    """The failure for a revision that names no commit."""
    advice = "Check the name; a repository without a commit needs `memhtml init`."
    return GitFailure(
        command="rev-parse",
        exit_code=1,
        reason=f"{rev!r} names no commit",
        advice=advice,
        cause=RevisionNotFound,
    )


def _load_commit(
    root: Path, sha: str, rebuild: bool, progress: Progress | None
) -> IOResult[HeadView, HeadFailure]:
    with Do[HeadFailure]() as fx:
        try:
            return IOSuccess(_HeadCache(fx, root, sha, progress).load(rebuild=rebuild))
        except (OSError, sqlite3.Error) as error:
            fx.fail(storage_failure("head.cache", error))
    return IOFailure(fx.failure)


def audit_head(fx: GitFx, root: Path, sha: str) -> tuple[bool, HeadView]:
    """Whether the cache agrees with git about a commit, and a view that owes nothing to the cache.

    It blocks for as long as a first load, and raises ``sqlite3.Error`` or ``OSError``.
    """
    cache = _HeadCache(fx, root, sha, None)
    cached, fresh = cache.load(rebuild=False), cache.load_afresh()
    try:
        return all(a == b for a, b in zip_longest(stored_rows(cached), stored_rows(fresh))), fresh
    except (HeadCacheError, *READ_ERRORS):
        return False, fresh


async def consult(fx: Raise[HeadFailure], root: Path, head: HeadView, reader: Callable[[HeadView], T]) -> T:
    """Run ``reader`` on ``head`` in a worker thread.

    If the cache is damaged, it is rebuilt and ``reader`` runs again, so ``reader`` must be safe to repeat.
    """
    try:
        return await in_abandonable_thread(reader, head)
    except HeadCacheError as error:
        rebuilt = await fx(load_head(root, head.sha or "HEAD", rebuild=True))
        if is_narrowed(head):  # the new view has records that this reader must not see
            fx.fail(storage_failure("head.cache", error, "It has been rebuilt, so try again."))
        head = rebuilt
    try:
        return await in_abandonable_thread(reader, head)
    except HeadCacheError as error:
        fx.fail(storage_failure("head.cache", error, "Delete .memhtml/cache and check the disk."))


def memory_head(files: Mapping[str, str | bytes], *, sha: str | None = None) -> HeadView:
    """A view of the given files, by path, with no store behind it. They are parsed as `load_head` parses them."""
    if not hasattr(files, "items"):
        raise wrong_argument("files", "a mapping from path to content", files)
    sha = optional_string("sha", sha)
    entries = []
    for path, content in files.items():
        string("each path in files", path)
        if not isinstance(content, str | bytes):
            raise wrong_argument(f"files[{path!r}]", "a string or bytes", content)
        data = content if isinstance(content, bytes) else content.encode(errors="surrogatepass")
        blob_sha = hashlib.sha1(b"blob %d\0%s" % (len(data), data), usedforsecurity=False).hexdigest()
        entries.append(File(path, blob_sha, data if should_be_record(path) else None))
    db = connect(":memory:")
    db.executescript(TABLES + INDEXES)
    generation = Generation(db)
    generation.add(entries)
    return HeadView(db, generation.finish(sha))
