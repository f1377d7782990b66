"""The tables of the head cache, and the code that writes rows into them.

A generation is one loaded commit. Each row notes the generation that added it (``born``) and the one that
removed it (``died``), and is never deleted. So a query for one generation gives the same rows whatever is
loaded later.
"""

import json
import operator
import sqlite3
import zlib
from collections import Counter
from collections.abc import Iterable
from itertools import starmap
from typing import Any, NamedTuple

import attrs

from memhtml._core.format.fields import FIELDS
from memhtml._core.format.model import Edge, Facet, Record
from memhtml._core.format.paths import is_archived_path, workspace_of
from memhtml._core.format.text import storable
from memhtml._core.git.objects import Oversize
from memhtml._core.head.conditions import COLUMN_DEFINITIONS, COLUMNS, KEY_NAMES, fold
from memhtml._core.os.cache import insert_rows

_LAYOUT = 11
_ALIVE = 1 << 62  # the value of "died" in a row that no generation has removed
LATEST = _ALIVE - 1
"""A number that stands for whichever generation is the last."""

TABLES = f"""
CREATE TABLE generations (n INTEGER PRIMARY KEY, sha TEXT UNIQUE, size INTEGER, skipped INTEGER);
CREATE TABLE files (
    id INTEGER PRIMARY KEY, path TEXT, born INTEGER, died INTEGER, fold TEXT, blob TEXT,
    hash TEXT,    -- hash and frame are null unless the file is an active record
    frame TEXT,
    problem TEXT, -- why an HTML file is not a valid record
    {COLUMN_DEFINITIONS} -- null unless the file is a record
);
CREATE TABLE records (id INTEGER PRIMARY KEY, fields TEXT, html TEXT);
-- `holder` is the path, for the kinds by which a filter selects, so that a page of a list is found without a sort.
CREATE TABLE terms (kind TEXT, term TEXT, id INTEGER, holder TEXT);
-- How many active records have each type, workspace, tag and task status.
CREATE TABLE counts (
    died INTEGER, kind TEXT, name TEXT, born INTEGER, total INTEGER, PRIMARY KEY (died, kind, name)
) WITHOUT ROWID;
CREATE INDEX files_path ON files (path, born, died, type, para, expires);
"""
INDEXES = """
CREATE INDEX files_workspace ON files (workspace, path, born, died, type, para, expires);
CREATE INDEX files_created ON files (created, path) WHERE created IS NOT NULL;
CREATE INDEX files_fold ON files (fold);
CREATE INDEX files_hash ON files (hash) WHERE hash IS NOT NULL;
CREATE INDEX files_frame ON files (frame) WHERE frame IS NOT NULL;
CREATE INDEX terms_term ON terms (kind, term, holder, id);
"""

_END_COUNT = f"UPDATE counts SET died = :now WHERE died = {_ALIVE} AND kind = :kind AND name = :name"
_NEXT_COUNT = f"""INSERT INTO counts SELECT {_ALIVE}, :kind, :name, :now, :change + coalesce(sum(total), 0)
    FROM counts WHERE died = :now AND kind = :kind AND name = :name"""

# A row's JSON is an array: the fields of an `Outline`, the fence, the links, the facets and the other fields.
# The article's text follows on the next line as it is, since to quote it would take as long as all the rest.
_OUTLINED = (
    *("importance", "updated_at", "valid_until", "task_status", "due_at"),
    *("pinned", "needs_revision", "kept", "title", "tags"),
)
_FENCE = {"": 0}  # its text cannot occur in a string, where a quote is escaped
_NOT_STORED = ("store", "shares_path", "person")
_STORED_SEPARATELY = ("path", "blob_sha", "body_text", "html", "links", "facets", *_OUTLINED)
_OTHERS = tuple(
    field.name for field in attrs.fields(Record) if field.name not in (*_STORED_SEPARATELY, *_NOT_STORED)
)
_FIELDS = (*_OUTLINED, "fence", "links", "facets", *_OTHERS)
_LISTS = [
    _FIELDS.index(field.name)
    for field in attrs.fields(Record)
    if field.default == () and field.name in (*_OUTLINED, *_OTHERS)
]
_UNSTORED = {field.name: field.default for field in attrs.fields(Record) if field.name in _NOT_STORED}
_SETTERS = [
    getattr(Record, name).__set__
    for name in (*_OUTLINED, "links", "facets", *_OTHERS, "path", "blob_sha", "body_text", "html", *_UNSTORED)
]
_outlined, _others = operator.attrgetter(*_OUTLINED), operator.attrgetter(*_OTHERS)
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode

OUTLINE_JSON = f"substr(fields, 9, instr(fields, ',{_encode(_FENCE)}') - 9) || ']'"
"""SQL for the array of an outline's fields. It is cut from the row, which is much quicker than parsing that."""

_READING = [(field.name, field.place, field.kind) for field in FIELDS]

VERSION = zlib.crc32(f"{_LAYOUT}:{KEY_NAMES}:{_FIELDS}:{_READING}".encode()) >> 1
"""The cache's version. It changes with ``_LAYOUT``, the keys of filters, `Record` and how a field is read."""


class File(NamedTuple):
    """A file of the commit. ``content`` is given only if the path is one that a record could have."""

    path: str
    blob_sha: str
    content: bytes | Oversize | None


def should_be_record(path: str) -> bool:
    """Whether a file at this path is parsed as a record: any HTML file but ``index.html``, outside ``.memhtml``."""
    return path.endswith(".html") and not path.startswith(".memhtml/") and f"/{path}"[-11:] != "/index.html"


def term_in(workspace: str | None, key: str) -> str:
    """The term under which a record of that workspace is found by ``key``."""
    return f"{workspace or ''}/{key}"


def counted_under(record: Record, workspace: str | None) -> list[tuple[str, str]]:
    """The kinds and names of the counts that include an active record."""
    names = [("type", record.memory_type), *{("tag", fold(tag)) for tag in record.tags}]
    if workspace:
        names.append(("workspace", workspace))
    if record.task_status:
        names.append(("task", record.task_status))
    return names


class Rows(NamedTuple):
    """What some files add to each table, with ids that count from 1. ``extra`` is what `rows_of` made for another."""

    files: list[tuple[object, ...]]
    records: list[tuple[int, str, str]]
    terms: list[tuple[str, str, int]]
    filtered: list[tuple[str, str, int, str]]
    counts: Counter[tuple[str, str]]
    skipped: int
    extra: Any


class Generation:
    """Writes the next generation. The caller owns the transaction."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        last = db.execute("SELECT n, size, skipped FROM generations ORDER BY n DESC LIMIT 1").fetchone()
        counts: tuple[int, int, int] = last or (0, 0, 0)
        previous, self._size, self._skipped = counts
        self._number = previous + 1
        self._count_changes: Counter[tuple[str, str]] = Counter()
        self._last_id: int = db.execute("SELECT coalesce(max(id), 0) FROM files").fetchone()[0]

    def remove(self, paths: Iterable[str]) -> None:
        for path in map(storable, paths):
            living = "SELECT id, type, problem FROM files WHERE path = ? AND died = ?"
            for row, memory_type, problem in self._db.execute(living, (path, _ALIVE)).fetchall():
                self._db.execute("UPDATE files SET died = ? WHERE id = ?", (self._number, row))
                self._size -= memory_type is not None
                self._skipped -= problem is not None
                if memory_type and not is_archived_path(path):
                    self._count_changes.subtract(counted_under(self._stored(row), workspace_of(path)))

    def _stored(self, row: int) -> Record:
        stored = "SELECT path, blob, fields, html FROM files JOIN records USING (id) WHERE id = ?"
        try:
            return record_from(*self._db.execute(stored, (row,)).fetchone())
        except (ValueError, TypeError) as error:
            raise sqlite3.DatabaseError(f"a cached record cannot be read: {error}") from error

    def insert(self, rows: Rows) -> None:
        row = f"? + {self._last_id:d}"
        file = f"{row}, ?, {self._number:d}, {_ALIVE}{', ?' * (5 + len(COLUMNS))}"
        insert_rows(self._db, "files", file, rows.files)
        insert_rows(self._db, "records", f"{row}, ?, ?", rows.records)
        insert_rows(self._db, "terms", f"?, ?, {row}, NULL", rows.terms)
        insert_rows(self._db, "terms", f"?, ?, {row}, ?", rows.filtered)
        self._last_id += len(rows.files)
        self._size += len(rows.records)
        self._skipped += rows.skipped
        self._count_changes.update(rows.counts)

    def finish(self, sha: str | None) -> tuple[int, str | None, int, int]:
        """Record the generation as that of the commit ``sha``, and return its row. The next one begins."""
        changes = [
            {"now": self._number, "kind": kind, "name": name, "change": change}
            for (kind, name), change in self._count_changes.items()
            if change
        ]
        self._db.executemany(_END_COUNT, changes)
        self._db.executemany(_NEXT_COUNT, changes)
        row = (self._number, sha, self._size, self._skipped)
        self._db.execute("INSERT INTO generations VALUES (?, ?, ?, ?)", row)
        self._number += 1
        self._count_changes.clear()
        return row


def _checksum(*columns: str) -> str:
    """Eight characters that are stored before a record's fields. SQLite does not notice a changed byte of text."""
    return format(zlib.crc32("\0".join(columns).encode()), "08x")


def stored_fields(record: Record) -> str:
    """The column ``fields`` of a record that knows its path and its blob."""
    links = [(edge.rel, edge.href) for edge in record.links]
    facets = [(facet.name, facet.value) for facet in record.facets]
    fields = f"{_encode((*_outlined(record), _FENCE, links, facets, *_others(record)))}\n{record.body_text}"
    return _checksum(record.path, record.blob_sha, fields, record.html) + fields


def record_from(path: str, blob_sha: str, fields: str, html: str) -> Record:
    """Decode a cached record. Raises ``ValueError`` or ``TypeError`` if the row is damaged."""
    if fields[:8] != _checksum(path, blob_sha, encoded := fields[8:], html):
        raise ValueError("its checksum is wrong")
    array, _, body_text = encoded.partition("\n")
    values = json.loads(array)
    if len(values) != len(_FIELDS):
        raise ValueError("it has another number of fields")
    for at in _LISTS:
        values[at] = tuple(values[at])
    fence = len(_OUTLINED)
    _, links, facets = values[fence : fence + 3]
    values[fence : fence + 3] = tuple(starmap(Edge, links)), tuple(starmap(Facet, facets))
    # Filled as unpickling fills it, since to match forty keywords takes longer than all the rest.
    record = object.__new__(Record)
    values += path, blob_sha, body_text, html, *_UNSTORED.values()
    for set_slot, value in zip(_SETTERS, values, strict=True):
        set_slot(record, value)
    return record
