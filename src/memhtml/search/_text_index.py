"""The text index: an SQLite cache with an FTS5 table of the records of one commit. All of it blocks."""

import hashlib
import itertools
import logging
import os
import re
import sqlite3
import weakref
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing, suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, TypeVar

from returns.result import Success

from memhtml._core.format.paths import workspace_of
from memhtml._core.format.text import is_encodable
from memhtml._core.git.objects import diff_trees
from memhtml._core.git.process import attempt
from memhtml._core.head.cache import Progress, connect
from memhtml._core.os.files import ignored_directory, sync_descriptor, write_atomically
from memhtml._core.os.flock import KernelLock
from memhtml._core.os.threads import stop_if_abandoned
from memhtml.effect import split
from memhtml.head import HeadCacheError, HeadView
from memhtml.record import Record, href_to_path
from memhtml.search._query import prepare, spells

VERSION = 1

TOKENIZER = "porter unicode61 remove_diacritics 0 categories 'L* N* M*'"

TABLES = f"""
-- One row. A file never uses an id twice, and (file, revision) names one state of it.
CREATE TABLE tip (sha TEXT, file TEXT, revision INTEGER, last_id INTEGER, size INTEGER);
CREATE TABLE docs (
    id INTEGER PRIMARY KEY, path TEXT, hash TEXT, passage BLOB, type TEXT, archived INTEGER, workspace TEXT,
    valid_from TEXT, valid_until TEXT, updated INTEGER, moment INTEGER,
    thread TEXT,  -- null unless the record is one of a sequence
    place TEXT    -- its place there: twelve digits of seconds, then its path with the numbers padded
);
CREATE TABLE labels (id INTEGER, kind TEXT, value TEXT, PRIMARY KEY (id, kind, value)) WITHOUT ROWID;
CREATE VIRTUAL TABLE words USING fts5(title, body, names, tokenize = "{TOKENIZER}");
INSERT INTO words (words, rank) VALUES ('hashsize', 16000000);
"""
INDEXES = """
CREATE UNIQUE INDEX docs_path ON docs (path);
CREATE INDEX docs_updated ON docs (updated);
CREATE INDEX docs_thread ON docs (thread, place) WHERE thread IS NOT NULL;
CREATE INDEX labels_value ON labels (kind, value);
INSERT INTO words (words) VALUES ('optimize');
"""

CHUNK = 1000
_PASSAGE_LENGTH = 4000
_NUMBER = re.compile("[0-9]+")


def passage_of(record: Record) -> str:
    """What an embedder is given. With the title, paraphrases scored lower and nonsense higher."""
    return record.body_text[:_PASSAGE_LENGTH]


def seconds(when: str) -> int:
    """A record's date, in seconds since the year 1. The format allows a 60th second, and Python does not."""
    return (datetime.fromisoformat(when[:16]) - datetime.min) // timedelta(seconds=1) + int(when[17:19] or 0)


def _position(record: Record) -> tuple[str | None, str | None]:
    """A session's records follow one another, and so do a folder's episodes."""
    if record.archived or not (record.session_id or record.memory_type == "episodic"):
        return None, None
    thread = f"session {record.session_id}" if record.session_id else f"in {record.path.rpartition('/')[0]}"
    # Without its extension, a name sorts before the same name with a suffix.
    name = _NUMBER.sub(lambda number: number[0].zfill(12), record.path.removesuffix(".html"))
    return thread, f"{seconds(record.created_at):012d}{name} {record.path}"


def _doc(record: Record) -> tuple[object, ...]:
    return (
        record.path,
        record.content_hash,
        hashlib.sha256(passage_of(record).encode()).digest()[:16],
        record.memory_type,
        record.archived,
        workspace_of(record.path),
        record.valid_from or record.event_at or record.created_at,
        record.valid_until,
        seconds(record.updated_at),
        seconds(record.event_at or record.updated_at),
        *_position(record),
    )


def _labels(record: Record) -> list[tuple[str, str]]:
    labels = [("tag", tag) for tag in record.tags]
    labels += [("entity", entity.lower()) for entity in record.entities]
    labels += [(f"facet {facet.name}", facet.value) for facet in record.facets]
    return labels + [
        ("contradicts", href_to_path(edge.href)) for edge in record.links if edge.rel == "contradicts"
    ]


def _words(record: Record) -> tuple[str, str, str]:
    names = (*record.tags, *record.aliases, *(entity.split(":", 1)[-1] for entity in record.entities))
    return prepare(record.title), prepare(record.body_text), prepare(" ".join(names))


def remove(db: sqlite3.Connection, paths: Iterable[str]) -> None:
    found = [row for path in paths for row in db.execute("SELECT id FROM docs WHERE path = ?", (path,))]
    for table, key in (("docs", "id"), ("labels", "id"), ("words", "rowid")):
        db.executemany(f"DELETE FROM {table} WHERE {key} = ?", sorted(found))
    db.execute("UPDATE tip SET size = size - ?", (len(found),))


def add(db: sqlite3.Connection, records: Iterable[Record], total: int, progress: Progress | None) -> None:
    [first] = db.execute("SELECT last_id + 1 FROM tip").fetchone()
    numbered, done = enumerate(records, first), 0
    report = progress if total > CHUNK else None
    while chunk := list(itertools.islice(numbered, CHUNK)):
        stop_if_abandoned()
        if report:
            report(done, total)
        db.executemany(
            f"INSERT INTO docs VALUES (?{',?' * 12})", [(id, *_doc(record)) for id, record in chunk]
        )
        labels = [(id, *label) for id, record in chunk for label in _labels(record)]
        db.executemany("INSERT OR IGNORE INTO labels VALUES (?, ?, ?)", labels)
        words = [(id, *_words(record)) for id, record in chunk]
        db.executemany("INSERT INTO words (rowid, title, body, names) VALUES (?, ?, ?, ?)", words)
        done += len(chunk)
    db.execute("UPDATE tip SET last_id = last_id + ?, size = size + ?", (done, done))
    if report:
        report(total, total)


T = TypeVar("T")

_WAIT = 300.0


def record_at(head: HeadView, path: str) -> Record:
    """The record that the text index lists at ``path``. Raises `HeadCacheError` if the view lacks it."""
    record = head.get(path)
    if record is None:
        raise HeadCacheError(f"the head cache and the text index disagree about {path}")
    return record


class IndexUnusable(Exception):
    """The file was found damaged while it was read."""


class Snapshot:
    """The index at one commit, in a read transaction. ``span`` is above every id. Raises ``sqlite3.Error``."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self.db = db
        db.execute("BEGIN")
        tip = db.execute("SELECT sha, file, revision, last_id + 1, size FROM tip").fetchone()
        if tip is None or db.execute("PRAGMA user_version").fetchone()[0] != VERSION:
            raise sqlite3.DatabaseError("the text index is of another version")
        self.sha: str = tip[0]
        self.state: tuple[str, int] = tip[1:3]
        self.span: int = tip[3]
        self.size: int = tip[4]

    def rows(self, columns: str, ids: Iterable[int], rest: str = "") -> list[Any]:
        """The columns of these records."""
        listed = ",".join(map(str, ids))
        return self.db.execute(f"SELECT {columns} FROM docs WHERE id IN ({listed}) {rest}").fetchall()


class Idle:
    """A connection between two requests, so that the second finds its pages and statements ready."""

    def __init__(self) -> None:
        self._kept: list[tuple[str, sqlite3.Connection]] = []
        weakref.finalize(self, _close_all, self._kept).atexit = False

    def take(self, token: str) -> sqlite3.Connection | None:
        """The connection, if it is to this file."""
        with suppress(IndexError):
            held, db = self._kept.pop()
            if held == token:
                return db
            self._kept.append((held, db))
        return None

    def keep(self, snapshot: Snapshot) -> None:
        snapshot.db.rollback()
        _close_all(self._kept)
        self._kept.append((snapshot.state[0], snapshot.db))


def _close_all(kept: list[tuple[str, sqlite3.Connection]]) -> None:
    # Another thread may take the last one at any moment.
    with suppress(IndexError):
        while True:
            kept.pop()[1].close()


def _connect(target: str) -> sqlite3.Connection:
    db = connect(target)
    db.create_function("spells", 2, spells, deterministic=True)
    return db


class TextIndex:
    """One request for the index at ``head``."""

    def __init__(self, root: Path, head: HeadView, idle: Idle, progress: Progress | None) -> None:
        self._root, self._head, self._idle, self._progress = root, head, idle, progress
        self._directory = root / ".memhtml" / "cache"

    def read(self, reader: Callable[[Snapshot], T], *, rebuild: bool = False) -> T:
        """Run ``reader``, on a new file if ``rebuild`` is set. Raises `IndexUnusable` and `HeadCacheError`."""
        try:
            return self._read(reader, rebuild=rebuild)
        # Damage that SQLite does not notice shows as an id out of range, or a value of another type.
        except (sqlite3.Error, IndexError, TypeError, UnicodeDecodeError) as error:
            raise IndexUnusable(f"the text index cannot be read: {error}") from error

    def _read(self, reader: Callable[[Snapshot], T], *, rebuild: bool) -> T:
        try:
            snapshot = (None if rebuild else self._existing(follow=False)) or self._under_lock(rebuild)
        except (OSError, sqlite3.Error) as error:
            logging.getLogger("memhtml").warning(
                "the text index cannot be written, so it is not kept: %s", error
            )
            token = f"memory {self._head.sha}"
            if (db := None if rebuild else self._idle.take(token)) is None:
                self._fill(db := _connect(":memory:"), token)
            snapshot = Snapshot(db)
        try:
            answer = reader(snapshot)
        except BaseException:
            snapshot.db.close()
            raise
        self._idle.keep(snapshot)
        return answer

    def _under_lock(self, rebuild: bool) -> Snapshot:
        lock = KernelLock(ignored_directory(self._root, "cache") / "text.lock")
        if not lock.acquire_patiently(_WAIT):
            raise TimeoutError("another process holds the text index")
        try:
            return (None if rebuild else self._existing(follow=True)) or self._build()
        finally:
            lock.release()

    def _existing(self, *, follow: bool) -> Snapshot | None:
        with suppress(OSError, ValueError, sqlite3.Error), ExitStack() as unused:
            token = (self._directory / "text.current").read_text()
            db = self._idle.take(token) or self._open(token)
            unused.callback(db.close)
            snapshot = Snapshot(db)
            if snapshot.sha != self._head.sha:
                if not (follow and self._follow(snapshot)):
                    return None
                snapshot = Snapshot(db)
            unused.pop_all()
            return snapshot
        return None

    def _open(self, token: str, mode: str = "rw") -> sqlite3.Connection:
        if not token.isalnum():
            raise ValueError("not the name of an index file")
        return _connect(f"{(self._directory / f'text-{token}.db').as_uri()}?mode={mode}")

    def _follow(self, old: Snapshot) -> bool:
        """False when a new file is due: the old commit is gone from git, or most ids would be out of use."""
        db, sha = old.db, str(self._head.sha)
        db.execute("ROLLBACK")
        changes = split(attempt("diff-tree", diff_trees, self._root, old.sha, sha))
        if not isinstance(changes, Success):
            return False
        paths = [change.path for change in changes.unwrap() if is_encodable(change.path)]
        if old.span + len(paths) > 1.5 * self._head.size + CHUNK:
            return False
        # A rollback journal, and a late spill, for the same reasons as in the head cache.
        db.executescript("PRAGMA synchronous = NORMAL; PRAGMA cache_spill = 16000; BEGIN IMMEDIATE")
        remove(db, paths)
        add(db, filter(None, map(self._head.get, paths)), len(paths), self._progress)
        db.execute("UPDATE tip SET sha = ?, revision = revision + 1", (sha,))
        db.execute("COMMIT")
        return True

    def _build(self) -> Snapshot:
        # Under a new name, since searches of the old file may still be running.
        token = os.urandom(8).hex()
        name = f"text-{token}.db"
        try:
            with closing(self._open(token, "rwc")) as db:
                db.executescript(
                    "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -32000"
                )
                self._fill(db, token)
            with (self._directory / name).open("rb") as built:
                sync_descriptor(built.fileno())
            write_atomically(self._directory / "text.current", token.encode(), sync=False)
        except BaseException:
            (self._directory / name).unlink(missing_ok=True)
            raise
        for other in self._directory.glob("text-*"):
            if not other.name.startswith(name):
                other.unlink(missing_ok=True)
        return Snapshot(self._open(token))

    def _fill(self, db: sqlite3.Connection, token: str) -> None:
        db.executescript(f"{TABLES} PRAGMA user_version = {VERSION}; BEGIN")
        db.execute("INSERT INTO tip VALUES (?, ?, 0, 0, 0)", (self._head.sha, token))
        add(db, self._head.records(), self._head.size, self._progress)
        db.execute("COMMIT")
        db.executescript(INDEXES)
