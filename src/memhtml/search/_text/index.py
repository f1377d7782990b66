"""The text index: its tables, the rows that a record has in them, and `Snapshot`, which reads them."""

import functools
import hashlib
import re
import sqlite3
import threading
import weakref
import zlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from datetime import datetime, timedelta
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from memhtml._core.format.claims.deep import LONG_TEXT
from memhtml._core.format.identity import qualifier_of
from memhtml._core.format.text import is_encodable
from memhtml._core.git.listing import Changes, batched, changes_between
from memhtml._core.git.private import private_path
from memhtml._core.git.process import GitFx, attempt, encode
from memhtml._core.head.cache import MOST_AT_ONCE, Progress, Rider, rebuild_head
from memhtml._core.head.conditions import COLUMN_DEFINITIONS, KEY_NAMES, NEVER, columns_of, terms_of
from memhtml._core.head.rows import record_from
from memhtml._core.head.view import undecoded
from memhtml._core.os.cache import DIRECTORY, READ_ERRORS, Build, CommitCache
from memhtml._core.os.forks import no_fork
from memhtml._core.os.spreading import spread
from memhtml._core.os.threads import stop_if_abandoned
from memhtml.effect import split
from memhtml.head import HeadCacheError, HeadView
from memhtml.record import Record, href_to_path
from memhtml.search._text.passages import speakers_of, split_text
from memhtml.search._text.query import as_words, camel_parts, fold, prepare, spells
from memhtml.search._text.vocabulary import is_english, list_words

TOKENIZER = "porter unicode61 remove_diacritics 0 categories 'L* N* M*'"

PLACE_BITS = 24
KEY_BYTES = 16
IS_LONG = f"length(passage) > {KEY_BYTES}"
"""The condition on ``docs`` for a record that is split into passages."""

IS_UNUSUAL = f"(type = 'task' OR para = 'archive' OR expires < '{NEVER}')"
"""The condition on ``docs`` for a record that a search without filters may leave out."""

_LAYOUT = 10
VERSION = zlib.crc32(f"{_LAYOUT}:{KEY_NAMES}".encode()) >> 1
TABLES = f"""
-- One row: the indexed commit, the file's token, and a count of its updates. A file never uses an id twice.
CREATE TABLE tip (sha TEXT, file TEXT, revision INTEGER, last_id INTEGER, size INTEGER);
-- `passage` has the key of each text that is embedded for the record, one after the other.
CREATE TABLE docs (
    id INTEGER PRIMARY KEY, path TEXT, hash TEXT, passage BLOB, archived INTEGER, updated INTEGER, moment INTEGER,
    {COLUMN_DEFINITIONS},
    thread TEXT,  -- the session or folder whose records are neighbours of this one, or null
    place TEXT,   -- the sort key in the thread: twelve digits of seconds, then the path with numbers padded
    opening TEXT, -- the speaker and a colon, or else the first word
    english INTEGER
);
CREATE UNIQUE INDEX docs_path ON docs (path);
-- How many passages each long record has or had. No row is ever removed, so each passage has a lasting number.
CREATE TABLE lengths (id INTEGER PRIMARY KEY, passages INTEGER);
CREATE TABLE terms (id INTEGER, kind TEXT, term TEXT, PRIMARY KEY (id, kind, term)) WITHOUT ROWID;
-- The ids that each update removed, by the revision that it started from.
CREATE TABLE removed (revision INTEGER, id INTEGER, PRIMARY KEY (revision, id)) WITHOUT ROWID;
CREATE TABLE vocabulary (inflected INTEGER, key TEXT, word TEXT, PRIMARY KEY (inflected, key, word)) WITHOUT ROWID;
CREATE VIRTUAL TABLE words USING fts5(title, body, names, tokenize = "{TOKENIZER}");
INSERT INTO words (words, rank) VALUES ('hashsize', 16000000);
-- The passages of long records. A rowid is the record's id, followed by {PLACE_BITS} bits for the passage's number.
CREATE VIRTUAL TABLE passages USING fts5(body, headings, speakers, tokenize = "{TOKENIZER}");
"""
INDEXES = f"""
CREATE INDEX docs_updated ON docs (updated);
CREATE INDEX docs_expires ON docs (expires) WHERE expires < '{NEVER}';
CREATE INDEX docs_thread ON docs (thread, place) WHERE thread IS NOT NULL;
CREATE INDEX docs_long ON docs (id, length(passage)) WHERE {IS_LONG};
CREATE INDEX docs_unusual ON docs (id, type, para, expires) WHERE {IS_UNUSUAL};
CREATE INDEX terms_term ON terms (kind, term);
"""

PAGE_CACHE = "PRAGMA cache_size = -16000"
"""With SQLite's default of 2 MB, each search of a large store reads the lengths of its records from the file anew."""

_PASSAGE_LENGTH = 4000
# A lone paragraph has one topic, so it is split only if it is far longer than the built-in model can read.
_LONG_PARAGRAPH = 2 * LONG_TEXT
_OPENING = re.compile(r"\w{1,30}(?:(?:(?:\.? |[-'’])\w{1,30}){0,2}:(?= ))?")
_NUMBER = re.compile("[0-9]+")


def _words_of(record: Record) -> str:
    """The article's text, without the ``workspace`` facet that tells two copies of one fact apart."""
    if qualifier_of(record) is None:
        return record.body_text
    text = record.text
    unshown = (facet for facet in record.facets if facet.name != "workspace" and facet.value not in text)
    return " ".join([text, *(f"{facet.name} {facet.value}" for facet in unshown)])


def passage_of(record: Record) -> str:
    """The text that is embedded for a short record. The title is left out, because it makes the matches worse."""
    return _words_of(record)[:_PASSAGE_LENGTH]


def _passages(record: Record) -> list[tuple[str, str]]:
    """The headings and the text of each passage of a long record. A short record has none."""
    if len(record.body_text) <= LONG_TEXT:
        return []
    text = record.text
    spans = split_text(text) if len(text) > _LONG_PARAGRAPH or "\n" in text else []
    return [(" > ".join(span.titles), text[span.start : span.end]) for span in spans if len(spans) > 1]


def _embedded(passages: Iterable[tuple[str, str]]) -> list[str]:
    return [f"{headings}\n{passage}" if headings else passage for headings, passage in passages]


def embedded_texts(record: Record) -> list[str]:
    """The texts that are embedded for a record: all of a short one, or each passage under its headings."""
    return _embedded(_passages(record)) or [passage_of(record)]


def key_of(text: str) -> bytes:
    """The key under which a text's vector is cached."""
    return hashlib.sha256(text.encode()).digest()[:KEY_BYTES]


def keys_in(passage: bytes) -> list[bytes]:
    """The keys in a value of the column ``passage``."""
    return [passage[start : start + KEY_BYTES] for start in range(0, len(passage), KEY_BYTES)]


@functools.lru_cache(1)  # a record's dates are mostly the same
def seconds(when: str) -> int:
    """A record's date, in seconds since the year 1. The format allows a 60th second, and Python does not."""
    return (datetime.fromisoformat(when[:16]) - datetime.min) // timedelta(seconds=1) + int(when[17:19] or 0)


def _position(record: Record) -> tuple[str | None, str | None]:
    """A record's thread and place. A thread is the records of one session, or the episodes of one folder."""
    if record.archived or not (record.session_id or record.memory_type == "episodic"):
        return None, None
    thread = f"session {record.session_id}" if record.session_id else f"in {record.path.rpartition('/')[0]}"
    # Without its extension, a name sorts before the same name with a suffix.
    name = _NUMBER.sub(lambda number: number[0].zfill(12), record.path.removesuffix(".html"))
    return thread, f"{seconds(record.created_at):012d}{name} {record.path}"


def _doc(record: Record, body: str, passages: list[tuple[str, str]]) -> tuple[object, ...]:
    # Who speaks first says little about a long record, and it needs no context from others.
    opening = None if passages else _OPENING.match(record.body_text)
    return (
        record.path,
        record.content_hash,
        b"".join(map(key_of, _embedded(passages))) if passages else key_of(body[:_PASSAGE_LENGTH]),
        record.archived,
        seconds(record.updated_at),
        seconds(record.event_at or record.updated_at),
        *columns_of(record, record.path),
        *((None, None) if passages else _position(record)),
        fold(opening[0]) if opening else "",
    )


def _terms(record: Record) -> list[tuple[str, str]]:
    edges = (edge for edge in record.links if edge.rel in ("contradicts", "supersedes"))
    return terms_of(record) + [(edge.rel, href_to_path(edge.href)) for edge in edges]


def _texts(record: Record) -> tuple[str, str, str]:
    names = (*record.tags, *record.aliases, *(entity.split(":", 1)[-1] for entity in record.entities))
    return record.title, _words_of(record), " ".join(names)


class Rows(NamedTuple):
    """What some records add to each table, with ids that count from 1.

    The last two have the distinct pieces between the spaces of English and of other text, for the vocabulary.
    """

    docs: list[tuple[object, ...]]
    terms: list[tuple[int, str, str]]
    words: list[tuple[int, str, str, str]]
    passages: list[tuple[int, str, str, str]]
    lengths: list[tuple[int, int]]
    english: str
    foreign: str


def rows_of(records: Iterable[Record]) -> Rows:
    """It is pure, so another process can do it."""
    rows = Rows([], [], [], [], [], "", "")
    english: set[str] = set()
    foreign: set[str] = set()
    for id, record in enumerate(records, 1):
        title, body, names = _texts(record)
        whole, in_english = f"{title} {body} {names}", is_english(record.body_text)
        (english if in_english else foreign).update(whole.split())
        if parts := camel_parts(whole):
            english.update(as_words(parts))
        if passages := _passages(record):
            rows.lengths.append((id, len(passages)))
        for key, (headings, passage) in enumerate(passages, id << PLACE_BITS):
            indexed = f"{prepare(passage)} {camel_parts(passage)}"
            rows.passages.append((key, indexed, prepare(headings), prepare(speakers_of(passage))))
        rows.docs.append((id, *_doc(record, body, passages), in_english))
        rows.terms.extend([(id, *term) for term in _terms(record)])
        rows.words.append((id, prepare(title), prepare(body), f"{prepare(names)} {parts}".rstrip()))
    return rows._replace(english=" ".join(english), foreign=" ".join(foreign))


def record_at(head: HeadView, path: str) -> Record:
    """The record that the text index lists at ``path``. Raises `HeadCacheError` if the view lacks it."""
    record = head.get(path)
    if record is None:
        raise HeadCacheError(f"the head cache and the text index disagree about {path}")
    return record


class Snapshot:
    """The text index at one commit, in a read transaction. Its methods raise ``sqlite3.Error``.

    ``size`` is the number of records, and ``span`` is greater than every id. ``state`` is the file's token and
    revision: while it stays the same, so do all rows.
    """

    def __init__(
        self, db: sqlite3.Connection, state: tuple[str, int], sha: str, span: int, size: int
    ) -> None:
        self.db, self.state, self.sha, self.span, self.size = db, state, sha, span, size
        self.corpus: bytearray | None = None
        """The mask of the records among which a word's rarity is measured, unless that is all of them."""
        self.corpus_size = size

    def among(self, corpus: bytearray) -> "Snapshot":
        """The same snapshot, for a caller whose scores must not tell which words the other records hold."""
        narrow = Snapshot(self.db, self.state, self.sha, self.span, self.size)
        narrow.corpus, narrow.corpus_size = corpus, corpus.count(1)
        return narrow

    def rows(self, columns: str, ids: Iterable[int], rest: str = "") -> list[Any]:
        """Select ``columns`` from the rows of ``docs`` with these ids. ``rest`` is appended to the query."""
        listed = ",".join(map(str, ids))
        return self.db.execute(f"SELECT {columns} FROM docs WHERE id IN ({listed}) {rest}").fetchall()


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
_MOST_PIECES = 200_000


class IndexUnusable(Exception):
    """The text index was found to be damaged while it was read."""


class _Writer:
    """Adds rows to the tables. The vocabulary lacks their words until `flush`, so that it meets each one seldom."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._english: set[str] = set()
        self._foreign: set[str] = set()

    def add(self, rows: Rows) -> None:
        if not rows.docs:
            return
        db = self._db
        [last] = db.execute("SELECT last_id FROM tip").fetchone()
        id, key = f"? + {last:d}", f"? + {last << PLACE_BITS:d}"
        db.executemany(f"INSERT INTO docs VALUES ({id}{', ?' * (len(rows.docs[0]) - 1)})", rows.docs)
        db.executemany(f"INSERT OR IGNORE INTO terms VALUES ({id}, ?, ?)", rows.terms)
        db.executemany(f"INSERT INTO words (rowid, title, body, names) VALUES ({id}, ?, ?, ?)", rows.words)
        if rows.passages:
            columns = "rowid, body, headings, speakers"
            db.executemany(f"INSERT INTO passages ({columns}) VALUES ({key}, ?, ?, ?)", rows.passages)
            db.executemany(f"INSERT INTO lengths VALUES ({id}, ?)", rows.lengths)
        db.execute(
            "UPDATE tip SET last_id = last_id + :added, size = size + :added", {"added": len(rows.docs)}
        )
        self._english.update(rows.english.split())
        self._foreign.update(rows.foreign.split())
        if len(self._english) + len(self._foreign) > _MOST_PIECES:
            self.flush()

    def flush(self) -> None:
        list_words(self._db, self._english | self._foreign, inflected=False)
        list_words(self._db, self._foreign, inflected=True)
        self._english, self._foreign = set(), set()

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

    def optimize(self) -> None:
        self._db.execute("INSERT INTO words (words) VALUES ('optimize')")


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
    indexes = INDEXES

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
        writer = _Writer(db)
        self._renew(writer, (change.path for change in changes), len(changes))
        writer.flush()
        db.execute("UPDATE tip SET sha = ?, revision = revision + 1", (self.sha,))
        return True

    def _changes_since(self, sha: str) -> Changes | None:
        return split(attempt("diff-tree", changes_between, self.root, sha, self.sha)).value_or(None)

    def _renew(self, writer: _Writer, paths: Iterable[str], total: int) -> None:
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
        writer = _Writer(db)
        if not build.since:
            db.execute("INSERT INTO tip VALUES (?, ?, 0, 0, 0)", (self.sha, build.token))
        self._get_ahead(writer, build)
        self._add_the_rest(db, writer, build)
        writer.flush()
        writer.optimize()

    def _get_ahead(self, writer: _Writer, build: Build) -> None:
        """Add some or all of the records in a quicker way, if there is one."""

    def _add_the_rest(self, db: sqlite3.Connection, writer: _Writer, build: Build) -> None:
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
        """Raises as `read` does, and ``OSError``."""
        self.read(id, rebuild=True)
        return self._head

    def _get_ahead(self, writer: _Writer, build: Build) -> None:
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

        def end() -> None:
            try:
                writer.flush()
                writer.optimize()
            except READ_ERRORS as error:
                errors.append(error)

        def finish() -> None:
            """End this index's work in a thread, while SQLite sorts and syncs the head cache's."""
            if not ending:
                ending.append(threading.Thread(target=end, name="memhtml text index"))
                ending[0].start()

        try:
            self._head = rebuild_head(
                self._fx, self.root, self.sha, self._progress, Rider(rows_of, take, finish)
            )
        finally:
            for thread in ending:
                thread.join()
        if errors:
            raise errors[0]
