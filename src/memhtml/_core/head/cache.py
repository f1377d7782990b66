"""Load the records of a commit, through the SQLite cache that holds them."""

import hashlib
import sqlite3
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice, takewhile, zip_longest
from pathlib import Path
from typing import Any, Final, NamedTuple, TypeAlias, TypeVar

from returns.io import IOFailure, IOResult, IOSuccess

from memhtml._core.format.model import Record
from memhtml._core.git.listing import Changes, changes_between, with_contents
from memhtml._core.git.objects import Change, Oversize, resolve_commit
from memhtml._core.git.private import private_path
from memhtml._core.git.process import GitFx, attempt, encode
from memhtml._core.head.conditions import Keys
from memhtml._core.head.rows import INDEXES, TABLES, VERSION, File, Generation, should_be_record
from memhtml._core.head.view import HeadCacheError, HeadView, is_narrowed, stored_rows
from memhtml._core.os.arguments import flag, optional_callable, optional_string, string, wrong_argument
from memhtml._core.os.cache import DIRECTORY, READ_ERRORS, Build, CommitCache, connect
from memhtml._core.os.files import storage_failure
from memhtml._core.os.spreading import spread
from memhtml._core.os.threads import in_abandonable_thread
from memhtml._values import cached_property
from memhtml.effect import Do, Raise, split
from memhtml.failures import GitFailure, RevisionNotFound, StorageFailure

T = TypeVar("T")

Progress: TypeAlias = Callable[[int, int], None]
"""Called with the number of items done and their total."""

_CHUNK = 250
_QUIET_CHUNKS = 2
_MANY = 5000
MOST_AT_ONCE: Final = 50_000
"""A cache that lacks more than this, and more than it holds, is built anew, since only that work can be taken up."""


class Rider(NamedTuple):
    """Fills another cache while the head cache is built, so that no record is parsed or decoded twice.

    ``make`` is given each chunk of records with their keys, perhaps in another process. ``take`` is given what it
    made, with the positions after which that chunk starts and at which it ends. ``finish`` is called after the last.
    """

    make: Callable[[Sequence[Record], Sequence[Keys]], object]
    take: Callable[[bytes, bytes, Any], object]
    finish: Callable[[], object]


class _HeadCache(CommitCache[HeadView]):
    """The cache of parsed records. Each commit that is loaded adds one generation to it."""

    name = "head"
    version = VERSION
    tables = TABLES
    indexes = INDEXES
    appends = True

    def __init__(
        self, fx: GitFx, root: Path, sha: str, progress: Progress | None, rider: Rider | None = None
    ) -> None:
        super().__init__(root, sha)
        self._fx, self._progress, self._rider = fx, progress, rider

    @cached_property
    def _files(self) -> Changes:
        return changes_between(self._fx, self.root, None, self.sha)

    def page_size(self) -> int:
        # Many records take just over half of the usual page.
        return 8192 if len(self._files) > _MANY else 4096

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
                changes = self._changes_since(last)
                if changes is not None and len(changes) <= max(size, MOST_AT_ONCE):
                    generation = Generation(db)
                    generation.remove(change.path for change in changes if change.old)
                    self._add(generation, changes, sum(bool(change.new) for change in changes))
                    generation.finish(self.sha)
                    return True
        return False

    def _changes_since(self, sha: str) -> Changes | None:
        return split(attempt("diff-tree", changes_between, self.root, sha, self.sha)).value_or(None)

    def fill(self, db: sqlite3.Connection, build: Build) -> None:
        generation, after = Generation(db), build.after

        def is_done(change: Change) -> bool:
            return encode(change.path) <= after

        if build.since:
            if (changes := self._changes_since(build.since)) is None:
                raise sqlite3.DatabaseError("the commit of the unfinished build is gone")
            generation.remove(change.path for change in takewhile(is_done, changes) if change.old)
            self._add(generation, takewhile(is_done, changes), 0)
        done = sum(1 for _ in takewhile(is_done, self._files))
        self._add(generation, islice(self._files, done, None), len(self._files), done, build)
        generation.finish(self.sha)
        if self._rider:
            self._rider.finish()

    def _add(
        self,
        generation: Generation,
        changes: Iterable[Change],
        total: int,
        done: int = 0,
        build: Build | None = None,
    ) -> None:
        """Add the new side of the changes. They are the files from ``done`` to ``total``, for those who watch."""
        from memhtml._core.head.parsing import rows_of

        progress = self._progress if total > _QUIET_CHUNKS * _CHUNK else None
        rider, ends = self._rider if build else None, deque[bytes]()

        def chunks() -> Iterator[list[tuple[str, str, bytes | Oversize | None]]]:
            added = ((path, new) for path, _, new in changes if new)
            files = ((path, new.sha, should_be_record(path) and new.mode[:3] == "100") for path, new in added)
            for chunk in with_contents(self._fx, self.root, files, _CHUNK):
                ends.append(encode(chunk[-1][0]))
                yield chunk

        if progress:
            progress(done, total)
        parse = partial(rows_of, extra=rider.make if rider else None)
        with spread(parse, chunks(), total - done, read_ahead=True) as made:
            for rows in made:
                generation.insert(rows)
                done, end = done + len(rows.files), ends.popleft()
                if build:
                    if rider:
                        rider.take(build.after, end, rows.extra)
                    build.reach(end, len(rows.files), partial(generation.finish, None))
                if progress:
                    progress(done, total)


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


def load_new_commit(root: Path, sha: str) -> IOResult[HeadView, HeadFailure]:
    """`load_commit` for one that was just made, and so cannot be in the cache yet. It blocks."""
    return _load_commit(root, sha, False, None, is_new=True)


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
    root: Path, sha: str, rebuild: bool, progress: Progress | None, is_new: bool = False
) -> IOResult[HeadView, HeadFailure]:
    with Do[HeadFailure]() as fx:
        try:
            return IOSuccess(_HeadCache(fx, root, sha, progress).load(rebuild=rebuild, is_new=is_new))
        except (OSError, sqlite3.Error) as error:
            fx.fail(storage_failure("head.cache", error))
    return IOFailure(fx.failure)


def rebuild_head(fx: GitFx, root: Path, sha: str, progress: Progress | None, rider: Rider) -> HeadView:
    """Build the cache afresh with a `Rider`. It blocks, and raises ``sqlite3.Error`` or ``OSError``."""
    return _HeadCache(fx, root, sha, progress, rider).load(rebuild=True)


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
    return await consult_all(fx, [(root, head)], lambda views: reader(views[0]))


async def consult_all(
    fx: Raise[HeadFailure], heads: Sequence[tuple[Path, HeadView]], reader: Callable[[Sequence[HeadView]], T]
) -> T:
    """`consult`, for a reader of several stores, each given by its root and a view."""
    try:
        return await in_abandonable_thread(reader, [head for _, head in heads])
    except HeadCacheError as error:
        rebuilt = [await fx(load_head(root, head.sha or "HEAD", rebuild=True)) for root, head in heads]
        if any(
            is_narrowed(head) for _, head in heads
        ):  # the new view has records that this reader must not see
            fx.fail(storage_failure("head.cache", error, "It has been rebuilt, so try again."))
    try:
        return await in_abandonable_thread(reader, rebuilt)
    except HeadCacheError as error:
        fx.fail(storage_failure("head.cache", error, "Delete .memhtml/cache and check the disk."))


def memory_head(files: Mapping[str, str | bytes], *, sha: str | None = None) -> HeadView:
    """A view of the given files, by path, with no store behind it. They are parsed as `load_head` parses them."""
    from memhtml._core.head.parsing import rows_of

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
    generation.insert(rows_of(entries))
    return HeadView(db, generation.finish(sha))
