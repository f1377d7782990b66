"""The text index: its tables, the rows that a record has in them, and `Snapshot`, which reads them."""

import functools
import hashlib
import re
import sqlite3
import zlib
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from memhtml._core.format.identity import qualifier_of
from memhtml._core.format.model import Record
from memhtml._core.format.paths import href_to_path
from memhtml._core.format.text import LONG_TEXT
from memhtml._core.head.conditions import COLUMN_DEFINITIONS, KEY_NAMES, NEVER, Keys, keys_of
from memhtml.head import HeadCacheError, HeadView
from memhtml.search._text.passages import speakers_of, split_text
from memhtml.search._text.query import as_words, camel_parts, fold, prepare
from memhtml.search._text.vocabulary import is_english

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
CREATE INDEX IF NOT EXISTS docs_updated ON docs (updated);
CREATE INDEX IF NOT EXISTS docs_expires ON docs (expires) WHERE expires < '{NEVER}';
CREATE INDEX IF NOT EXISTS docs_thread ON docs (thread, place) WHERE thread IS NOT NULL;
CREATE INDEX IF NOT EXISTS docs_long ON docs (id, length(passage)) WHERE {IS_LONG};
CREATE INDEX IF NOT EXISTS docs_unusual ON docs (id, type, para, expires) WHERE {IS_UNUSUAL};
CREATE INDEX IF NOT EXISTS terms_term ON terms (kind, term);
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
    moment = datetime.fromisoformat(when[:16])
    return (moment.toordinal() - 1) * 86400 + moment.hour * 3600 + moment.minute * 60 + int(when[17:19] or 0)


def _position(record: Record) -> tuple[str | None, str | None]:
    """A record's thread and place. A thread is the records of one session, or the episodes of one folder."""
    if record.archived or not (record.session_id or record.memory_type == "episodic"):
        return None, None
    thread = f"session {record.session_id}" if record.session_id else f"in {record.path.rpartition('/')[0]}"
    # Without its extension, a name sorts before the same name with a suffix.
    name = _NUMBER.sub(lambda number: number[0].zfill(12), record.path.removesuffix(".html"))
    return thread, f"{seconds(record.created_at):012d}{name} {record.path}"


def _doc(
    record: Record, body: str, passages: list[tuple[str, str]], columns: list[str]
) -> tuple[object, ...]:
    # Who speaks first says little about a long record, and it needs no context from others.
    opening = None if passages else _OPENING.match(record.body_text)
    return (
        record.path,
        record.content_hash,
        b"".join(map(key_of, _embedded(passages))) if passages else key_of(body[:_PASSAGE_LENGTH]),
        int(record.archived),  # the sqlite3 module is slow to bind a bool
        seconds(record.updated_at),
        seconds(record.event_at or record.updated_at),
        *columns,
        *((None, None) if passages else _position(record)),
        fold(opening[0]) if opening else "",
    )


def texts_of(record: Record) -> tuple[str, str, str]:
    """The title, the body and the names whose words are indexed."""
    names = (*record.tags, *record.aliases, *[entity.split(":", 1)[-1] for entity in record.entities])
    return record.title, _words_of(record), " ".join(names)


class Rows(NamedTuple):
    """What some records add to each table, with ids that count from 1.

    The last two have their English and their other text, for the vocabulary.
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
    listed = list(records)
    return rows_with_keys(listed, [keys_of(record, record.path) for record in listed])


def rows_with_keys(records: Sequence[Record], keys: Sequence[Keys]) -> Rows:
    """`rows_of`, for a caller that has the keys of each record."""
    rows = Rows([], [], [], [], [], "", "")
    english: list[str] = []
    foreign: list[str] = []
    for id, (record, (columns, terms)) in enumerate(zip(records, keys, strict=True), 1):
        title, body, names = texts_of(record)
        whole, in_english = f"{title} {body} {names}", is_english(record.body_text)
        (english if in_english else foreign).append(whole)
        if parts := camel_parts(whole):
            english += as_words(parts)
        if passages := _passages(record):
            rows.lengths.append((id, len(passages)))
        for key, (headings, passage) in enumerate(passages, id << PLACE_BITS):
            indexed = f"{prepare(passage)} {camel_parts(passage)}"
            rows.passages.append((key, indexed, prepare(headings), prepare(speakers_of(passage))))
        rows.docs.append((id, *_doc(record, body, passages, columns), int(in_english)))
        rows.terms.extend([(id, kind, term) for kind, term in terms])
        for edge in record.links:
            if edge.rel in ("contradicts", "supersedes"):
                rows.terms.append((id, edge.rel, href_to_path(edge.href)))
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

    def rows(self, columns: str, ids: Iterable[int], rest: str = "", **named: object) -> list[Any]:
        """Select ``columns`` from the rows of ``docs`` with these ids. ``rest`` is appended to the query."""
        listed = ",".join(map(str, ids))
        return self.db.execute(f"SELECT {columns} FROM docs WHERE id IN ({listed}) {rest}", named).fetchall()
