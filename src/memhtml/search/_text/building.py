"""Build the text index, an SQLite cache of the records of one commit, and keep it up to date. All of it blocks."""

import sqlite3
import threading
import weakref
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from itertools import takewhile
from pathlib import Path
from typing import TypeVar

from memhtml._core.format.text import is_encodable
from memhtml._core.git.listing import Changes, batched, changes_between
from memhtml._core.git.objects import read_objects
from memhtml._core.git.private import private_path
from memhtml._core.git.process import GitFx, attempt, encode
from memhtml._core.head.cache import MOST_AT_ONCE, Progress, Rider, rebuild_head
from memhtml._core.head.rows import record_from
from memhtml._core.head.view import undecoded
from memhtml._core.os.cache import DIRECTORY, READ_ERRORS, Build, CommitCache, discard, insert_rows
from memhtml._core.os.forks import no_fork
from memhtml._core.os.spreading import spread
from memhtml._core.os.threads import beside, stop_if_abandoned
from memhtml.effect import split
from memhtml.head import HeadCacheError, HeadView
from memhtml.search._text.index import (
    INDEXES,
    PAGE_CACHE,
    PLACE_BITS,
    TABLES,
    VERSION,
    Rows,
    Snapshot,
    rows_of,
    rows_with_keys,
)
from memhtml.search._text.query import spells
from memhtml.search._text.vocabulary import list_words

T = TypeVar("T")

_IMPOSSIBLE_ROWS = f"""
SELECT 1 FROM docs, tip WHERE id NOT BETWEEN 1 AND last_id OR typeof(path) != 'text' OR typeof(hash) != 'text'
    OR typeof(passage) != 'blob' OR typeof(updated) != 'integer' OR typeof(moment) != 'integer'
    OR typeof(valid_from) != 'text' OR typeof(opening) != 'text'
UNION ALL SELECT 1 FROM removed, tip WHERE id NOT BETWEEN 1 AND last_id
UNION ALL SELECT 1 FROM terms WHERE typeof(term) != 'text'
UNION ALL SELECT 1 FROM vocabulary WHERE typeof(word) != 'text'
UNION ALL SELECT 1 FROM words, tip WHERE words.rowid NOT BETWEEN 1 AND last_id
UNION ALL SELECT 1 FROM passages, tip WHERE passages.rowid >> {PLACE_BITS} NOT BETWEEN 1 AND last_id
UNION ALL SELECT 1 FROM pragma_integrity_check WHERE integrity_check != 'ok'
"""


_CHUNK = 250
_FEW = 1000
_MOST_UNLISTED = 8_000_000  # characters
_MOST_REMEMBERED = 2_000_000  # characters

# FTS5 merges segments as they come, which copies each entry more often the larger the index is. A first build ends by
# merging them all, so until then it merges only to stay far below the limit of 2,000. The others are FTS5's defaults.
_SETTING = "INSERT INTO words (words, rank) VALUES (?, ?)"
_MERGING_LATE = (("automerge", 0), ("crisismerge", 200))
_MERGING_AS_USUAL = (("automerge", 4), ("crisismerge", 16))


class IndexUnusable(Exception):
    """The text index was found to be damaged while it was read."""


class Writer:
    """Adds rows to the tables. The vocabulary lacks their words until `flush`, so that it meets each one seldom."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        # The texts whose words are not listed yet. To split them all in one go takes half the time.
        self._english: list[str] = []
        self._foreign: list[str] = []
        # Most words of a large build recur, and need not be listed again.
        self._listed: dict[bool, set[str]] = {False: set(), True: set()}

    def add(self, rows: Rows) -> None:
        if not rows.docs:
            return
        db = self._db
        [last] = db.execute("SELECT last_id FROM tip").fetchone()
        id, key = f"? + {last:d}", f"? + {last << PLACE_BITS:d}"
        insert_rows(db, "docs", id + ", ?" * (len(rows.docs[0]) - 1), rows.docs)
        insert_rows(db, "terms", f"{id}, ?, ?", rows.terms, if_new=True)
        db.executemany(f"INSERT INTO words (rowid, title, body, names) VALUES ({id}, ?, ?, ?)", rows.words)
        if rows.passages:
            columns = "rowid, body, headings, speakers"
            db.executemany(f"INSERT INTO passages ({columns}) VALUES ({key}, ?, ?, ?)", rows.passages)
            db.executemany(f"INSERT INTO lengths VALUES ({id}, ?)", rows.lengths)
        db.execute(
            "UPDATE tip SET last_id = last_id + :added, size = size + :added", {"added": len(rows.docs)}
        )
        self._english.append(rows.english)
        self._foreign.append(rows.foreign)
        if sum(map(len, self._english + self._foreign)) > _MOST_UNLISTED:
            self.flush()

    def flush(self) -> None:
        foreign = _pieces(self._foreign)
        for inflected, pieces in ((False, _pieces(self._english) | foreign), (True, foreign)):
            listed = self._listed[inflected]
            list_words(self._db, pieces - listed, inflected=inflected)
            listed |= pieces
            if sum(map(len, listed)) > _MOST_REMEMBERED:
                listed.clear()
        self._english, self._foreign = [], []

    def remove(self, paths: Iterable[str]) -> None:
        db = self._db
        found = sorted(
            row for path in paths for row in db.execute("SELECT id FROM docs WHERE path = ?", (path,))
        )
        for table, key in (("docs", "id"), ("terms", "id"), ("words", "rowid")):
            db.executemany(f"DELETE FROM {table} WHERE {key} = ?", found)
        ranges = [(id << PLACE_BITS, (id + 1) << PLACE_BITS) for (id,) in found]
        db.executemany("DELETE FROM passages WHERE rowid >= ? AND rowid < ?", ranges)
        db.executemany("INSERT INTO removed SELECT revision, ? FROM tip", found)
        db.execute("UPDATE tip SET size = size - ?", (len(found),))

    def finish(self) -> None:
        """End a first build. To do that again costs nothing."""
        self.flush()
        for statement in ("INSERT INTO words (words) VALUES ('optimize')", *INDEXES.split(";")):
            self._db.execute(statement)
        self._db.executemany(_SETTING, _MERGING_AS_USUAL)


def _pieces(texts: Iterable[str]) -> set[str]:
    """The distinct pieces of text between spaces."""
    pieces: set[str] = set()
    # One call for them all would hold the GIL throughout, and so hold up the thread that ends the head cache.
    for text in texts:
        pieces.update(text.split())
    return pieces


def _rows_of_stored(stored: Sequence[tuple[str, str, str, str]]) -> Rows:
    try:
        records = [record_from(*row) for row in stored]
    except (ValueError, TypeError) as error:
        raise HeadCacheError(f"a cached record cannot be read: {error}") from error
    return rows_of(records)


class IdleConnection:
    """Keeps a connection between requests, so that its page cache and prepared statements are used again."""

    def __init__(self) -> None:
        self.by_token: dict[str, sqlite3.Connection] = {}
        weakref.finalize(self, _close_all, self.by_token).atexit = False

    def keep(self, snapshot: Snapshot) -> None:
        snapshot.db.rollback()
        _close_all(self.by_token)
        if self.by_token.setdefault(snapshot.state[0], snapshot.db) is not snapshot.db:
            snapshot.db.close()  # another thread has just kept its own


def _close_all(connections: dict[str, sqlite3.Connection]) -> None:
    # Another thread may take the last connection at any moment.
    with suppress(KeyError):
        while True:
            connections.popitem()[1].close()


class TextIndex(CommitCache[Snapshot]):
    """One request for the text index at the commit of ``head``."""

    name = "text"
    version = VERSION
    tables = TABLES
    indexes = ""
    appends = True

    def __init__(self, root: Path, head: HeadView, idle: IdleConnection, progress: Progress | None) -> None:
        super().__init__(root, str(head.sha))
        self._head, self._idle, self._progress = head, idle, progress

    def read(self, work: Callable[[Snapshot], T], *, rebuild: bool = False) -> T:
        """Run ``work`` on a snapshot. Raises `IndexUnusable` or `HeadCacheError` if a cache is damaged."""
        try:
            with no_fork, ExitStack() as on_error:
                snapshot = self.load(rebuild=rebuild)
                on_error.callback(snapshot.db.close)
                try:
                    answer = work(snapshot)
                except (TypeError, IndexError, AttributeError) as error:
                    # Damage that SQLite does not notice raises these, but so does a bug.
                    if snapshot.db.execute(_IMPOSSIBLE_ROWS).fetchone():
                        raise sqlite3.DatabaseError("a row has an impossible id or value") from error
                    raise
                self._idle.keep(snapshot)
                on_error.pop_all()
            return answer
        except READ_ERRORS as error:
            raise IndexUnusable(f"the text index cannot be read: {error}") from error

    def require_private(self) -> None:
        private_path(self.root, DIRECTORY)

    def connect(self, uri: str) -> sqlite3.Connection:
        db = super().connect(uri)
        db.create_function("spells", 2, spells, deterministic=True)
        return db

    def idle_connection(self, token: str) -> sqlite3.Connection | None:
        return self._idle.by_token.pop(token, None)

    def reader(self, db: sqlite3.Connection) -> Snapshot | None:
        db.execute(PAGE_CACHE)
        match db.execute("SELECT sha, file, revision, last_id + 1, size FROM tip").fetchone():
            case (str(sha), str(token), int(revision), int(span), int(size)):
                return Snapshot(db, (token, revision), sha, span, size) if sha == self.sha else None
        raise sqlite3.DatabaseError("the table tip is damaged")

    def advance(self, db: sqlite3.Connection) -> bool:
        """Asks for a new file if git no longer has the indexed commit, or if many ids would be unused."""
        last, span = db.execute("SELECT sha, last_id + 1 FROM tip").fetchone()
        changes, size = self._changes_since(last), self._head.size
        if (
            changes is None
            or span + len(changes) > 1.5 * size + _FEW
            or len(changes) > max(span, MOST_AT_ONCE)
        ):
            return False
        writer = Writer(db)
        self._renew(writer, (change.path for change in changes), len(changes))
        writer.flush()
        db.execute("UPDATE tip SET sha = ?, revision = revision + 1", (self.sha,))
        return True

    def _changes_since(self, sha: str) -> Changes | None:
        return split(attempt("diff-tree", changes_between, self.root, sha, self.sha)).value_or(None)

    def _renew(self, writer: Writer, paths: Iterable[str], total: int) -> None:
        """Make the rows of these paths again."""
        done = 0
        for batch in batched(filter(is_encodable, paths), _FEW):
            stop_if_abandoned()
            self._report(done, total)
            writer.remove(batch)
            writer.add(rows_of(filter(None, map(self._head.get, batch))))
            done += len(batch)
        self._report(total, total)

    def _report(self, done: int, total: int) -> None:
        if self._progress and total > _FEW:
            self._progress(done, total)

    def fill(self, db: sqlite3.Connection, build: Build) -> None:
        self._require_commit()
        writer = Writer(db)
        if not build.since:
            db.execute("INSERT INTO tip VALUES (?, ?, 0, 0, 0)", (self.sha, build.token))
            db.executemany(_SETTING, _MERGING_LATE)
        self._get_ahead(writer, build)
        self._add_the_rest(db, writer, build)
        writer.finish()

    def _require_commit(self) -> None:
        """A view that has outlasted a purge still has the erased records, which no new file may get.

        A purge deletes the commit and then the caches. So a file that was made while git had the commit will go too.
        """
        found = attempt("cat-file", read_objects, self.root, [self.sha], content=False)
        if split(found).value_or(None) == [None]:
            raise HeadCacheError("the commit to be indexed has been erased")

    def _get_ahead(self, writer: Writer, build: Build) -> None:
        """Add some or all of the records in a quicker way, if there is one."""

    def _add_the_rest(self, db: sqlite3.Connection, writer: Writer, build: Build) -> None:
        if build.since not in (None, self.sha):
            if (changes := self._changes_since(str(build.since))) is None:
                raise sqlite3.DatabaseError("the commit of the unfinished build is gone")
            paths = takewhile(lambda path: encode(path) <= build.after, (change.path for change in changes))
            self._renew(writer, paths, 0)
            db.execute("UPDATE tip SET sha = ?, revision = revision + 1", (self.sha,))
        [done], total = db.execute("SELECT size FROM tip").fetchone(), self._head.size
        if done == total:
            return
        self._report(done, total)
        pages = undecoded(self._head, build.after, _CHUNK)
        with spread(_rows_of_stored, pages, total - done) as made:
            for rows in made:
                writer.add(rows)
                build.reach(str(rows.docs[-1][1]).encode(), len(rows.docs), writer.flush)
                self._report(done := done + len(rows.docs), total)


class BothCaches(TextIndex):
    """A request that builds the head cache and the text index afresh, in one pass over the records."""

    def __init__(
        self, fx: GitFx, root: Path, sha: str, idle: IdleConnection, progress: Progress | None
    ) -> None:
        CommitCache.__init__(self, root, sha)
        self._fx, self._idle, self._progress = fx, idle, progress

    def rebuild(self) -> HeadView:
        """The index of the log is left to be built when it is needed. Raises as `read` does, and ``OSError``."""
        discard(self.root, "log")
        self.read(id, rebuild=True)
        return self._head

    def _get_ahead(self, writer: Writer, build: Build) -> None:
        # The head cache would take an error of this file for one of its own, so it is kept until that is built.
        errors: list[Exception] = []
        ending: list[threading.Thread] = []

        def take(after: bytes, end: bytes, rows: Rows) -> None:
            # Two builds that were taken up may be at different places, and then the rest is added afterwards.
            if after == build.after and build.since in (None, self.sha) and not errors and not ending:
                try:
                    writer.add(rows)
                    build.reach(end, len(rows.docs), writer.flush)
                except (OSError, *READ_ERRORS) as error:
                    errors.append(error)

        def finish() -> None:
            """End this index's work in a thread, while SQLite sorts and syncs the head cache's."""
            if not ending:
                ending.append(threads.enter_context(beside(writer.finish)))

        with ExitStack() as threads:
            self._head = rebuild_head(
                self._fx, self.root, self.sha, self._progress, Rider(rows_with_keys, take, finish)
            )
            if errors:
                raise errors[0]
