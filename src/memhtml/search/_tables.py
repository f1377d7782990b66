"""The text index's tables, and how records enter and leave them."""

import hashlib
import itertools
import re
import sqlite3
from collections.abc import Iterable
from datetime import datetime, timedelta

from memhtml._core.format.paths import workspace_of
from memhtml._core.head.cache import Progress
from memhtml._core.os.threads import stop_if_abandoned
from memhtml.record import Record, href_to_path
from memhtml.search._query import prepare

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
