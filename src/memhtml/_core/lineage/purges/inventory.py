"""Every file that each commit changed, with what a purge must know of it, in a temporary database. It blocks."""

import marshal
from collections.abc import Iterable, Iterator, Sequence
from itertools import starmap
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

from memhtml._core.format.identity import text_key
from memhtml._core.format.model import Edge
from memhtml._core.format.parser import parse_record
from memhtml._core.format.paths import is_archived_path
from memhtml._core.format.secrets import credentials_in
from memhtml._core.git.history.queries import Step, each_change
from memhtml._core.git.listing import batched, with_contents
from memhtml._core.git.objects import Blob, Change
from memhtml._core.git.process import GitFx
from memhtml._core.head.cache import Progress
from memhtml._core.head.rows import should_be_record
from memhtml._core.lineage.purges.commits import Commits
from memhtml._core.lineage.trails import Stay
from memhtml._core.os.scratch import Scratch, as_key, from_key
from memhtml._core.os.spreading import spread

Key: TypeAlias = Literal["path", "blob", "digest", "text", "id", "has_credential"]

_BATCH = 1000
_CHUNK = 250
_TABLES = """
-- `side` counts the commit's parents from 0.
CREATE TABLE changes (n INTEGER, side INTEGER, path BLOB, old_mode TEXT, old TEXT, mode TEXT, new TEXT);
CREATE INDEX changes_commit ON changes (n, side);
CREATE INDEX changes_path ON changes (path) WHERE side = 0;
CREATE INDEX changes_new ON changes (new) WHERE side = 0;
CREATE TABLE outlines (blob TEXT UNIQUE, digest TEXT, text TEXT, id TEXT, has_credential TEXT, outline BLOB);
CREATE INDEX outlines_digest ON outlines (digest) WHERE digest IS NOT NULL;
CREATE TABLE wanted (value PRIMARY KEY) WITHOUT ROWID
"""
_CHANGE = "path, old_mode, old, mode, new"
_SIGHTING = "n, path, blob, outline"


class Outline(NamedTuple):
    """What a purge must know of one blob. A damaged file has its blob id as ``digest``, and a blank one has none."""

    digest: str = ""
    created_at: str = ""
    id: str | None = None
    former_ids: tuple[str, ...] = ()
    replaces: str | None = None
    text: str = ""
    title: str = ""
    links: tuple[Edge, ...] = ()
    superseded_by: str | None = None
    credentials: tuple[str, ...] = ()

    @property
    def hrefs(self) -> list[str]:
        return [*(edge.href for edge in self.links), *filter(None, [self.superseded_by])]

    def at(self, path: str) -> Stay | None:
        # Files that a power cut has blanked are all one blob, which must not join their records into one.
        return Stay(path, self.digest, self.created_at, self.id) if self.digest else None


class Sighting(NamedTuple):
    """The commit ``sha`` put this blob at ``path``."""

    sha: str
    path: str
    blob: str
    outline: Outline

    @property
    def archived(self) -> bool:
        return is_archived_path(self.path)

    @property
    def stay(self) -> Stay | None:
        return self.outline.at(self.path)


def _outline(blob: str, content: object) -> Outline:
    if not isinstance(content, bytes):
        return Outline(blob)
    if record := parse_record(content).value_or(None):
        return Outline(
            digest=record.content_hash,
            created_at=record.created_at,
            id=record.id,
            former_ids=record.former_ids,
            replaces=record.replaces,
            text=text_key(record),
            title=record.title,
            links=record.links,
            superseded_by=record.superseded_by,
            credentials=credentials_in(f"{record.title}\n{record.body_text}\n{record.html}"),
        )
    is_blank = not content.strip(b"\0 \t\r\n")
    return Outline("" if is_blank else blob, credentials=credentials_in(content.decode(errors="replace")))


def _outline_rows(files: Sequence[tuple[str, str, object]]) -> list[tuple[object, ...]]:
    """It is pure, so another process can do it."""
    rows: list[tuple[object, ...]] = []
    for _, blob, content in files:
        outline = _outline(blob, content)
        plain: Any = (*outline._replace(links=()), [(edge.rel, edge.href) for edge in outline.links])
        flag = "yes" if outline.credentials else ""
        rows.append((outline.digest, outline.text, outline.id, flag, marshal.dumps(plain), blob))
    return rows


def _loaded(stored: bytes) -> Outline:
    *fields, links = marshal.loads(stored)
    outline = Outline(*fields)
    return outline._replace(links=tuple(starmap(Edge, links))) if links else outline


def _change(path: bytes, old_mode: str, old: str | None, mode: str, new: str | None) -> Change:
    return Change(from_key(path), Blob(old_mode, old) if old else None, Blob(mode, new) if new else None)


class Inventory:
    """The changes of those of ``commits`` that were added, in their order. Its methods raise ``OSError``.

    Unless a side is named, a commit's changes are those from its first parent.
    """

    def __init__(self, fx: GitFx, root: Path, commits: Commits, report: Progress) -> None:
        self._fx, self._root, self._db = fx, root, Scratch(_TABLES)
        self._commits, self._report = commits, report
        self._shas, self._numbers = commits.shas, commits.places

    def add(self, shas: Sequence[str]) -> set[str]:
        """Gives those of the commits that changed or removed a file of any parent."""
        [(known,)], replacing = self._db.all("SELECT coalesce(max(rowid), 0) FROM outlines"), set[str]()
        for start in range(0, len(shas), _BATCH):
            self._report(start, len(shas))
            sides = [
                (side, Step(sha, parent))
                for sha in shas[start : start + _BATCH]
                for side, parent in enumerate(self._commits.parents(sha) or [""])
            ]
            for batch in batched(each_change(self._fx, self._root, [step for _, step in sides]), _BATCH):
                replacing.update(sides[at][1].sha for at, change in batch if change.old)
                self._insert([(sides[at][1].sha, sides[at][0], change) for at, change in batch])
        self._report(len(shas), len(shas))
        self._read_blobs(known)
        return replacing

    def _insert(self, changes: Sequence[tuple[str, int, Change]]) -> None:
        rows = (
            (self._numbers[sha], side, as_key(path), *(old or (None, None)), *(new or (None, None)))
            for sha, side, (path, old, new) in changes
        )
        self._db.for_each("INSERT INTO changes VALUES (?, ?, ?, ?, ?, ?, ?)", rows)
        blobs = (
            [new.sha]
            for *_, (path, _, new) in changes
            if new and new.mode[:3] == "100" and should_be_record(path)
        )
        self._db.for_each("INSERT OR IGNORE INTO outlines (blob) VALUES (?)", blobs)

    def _read_blobs(self, known: int) -> None:
        [(last,)] = self._db.all("SELECT coalesce(max(rowid), 0) FROM outlines")
        page = "SELECT blob FROM outlines WHERE rowid > ? AND rowid <= ?"
        blobs = (
            blob
            for start in range(known, last, _BATCH)
            for (blob,) in self._db.all(page, start, start + _BATCH)
        )
        chunks = with_contents(self._fx, self._root, (("", blob, True) for blob in blobs), _CHUNK)
        columns = "digest, text, id, has_credential, outline"
        self._report(done := 0, last - known)
        with spread(_outline_rows, chunks, last - known) as made:
            for rows in made:
                self._db.for_each(f"UPDATE outlines SET ({columns}) = (?, ?, ?, ?, ?) WHERE blob = ?", rows)
                self._report(done := done + len(rows), last - known)

    def blank_blobs(self) -> set[str]:
        return {blob for (blob,) in self._db.all("SELECT blob FROM outlines WHERE digest = ''")}

    def outline(self, blob: str) -> Outline | None:
        """``None`` unless some commit had the blob where a record may be."""
        rows = self._db.all("SELECT outline FROM outlines WHERE blob = ?", blob)
        return _loaded(rows[0][0]) if rows else None

    def changes(self, sha: str, side: int = 0) -> Iterator[Change]:
        found = f"SELECT {_CHANGE} FROM changes WHERE n = ? AND side = ? ORDER BY rowid"
        return starmap(_change, self._db.each(found, self._numbers[sha], side))

    def changes_at(self, path: str) -> dict[str, Change]:
        """By commit, the oldest first, each change of the file at a path."""
        found = f"SELECT n, {_CHANGE} FROM changes WHERE path = ? AND side = 0 ORDER BY rowid"
        return {self._shas[n]: _change(*change) for n, *change in self._db.all(found, as_key(path))}

    def sightings_in(self, sha: str) -> Iterator[Sighting]:
        source = "changes CROSS JOIN outlines ON new = blob WHERE n = ? AND side = 0 ORDER BY changes.rowid"
        return starmap(self._sighting, self._db.each(f"SELECT {_SIGHTING} FROM {source}", self._numbers[sha]))

    def sightings_with(self, key: Key, values: Iterable[str]) -> list[Sighting]:
        """The sightings that have one of these values, the oldest first. ``has_credential`` is ``yes`` or empty."""
        wanted = {as_key(value) if key == "path" else value for value in values}
        tables = "changes CROSS JOIN outlines" if key == "path" else "outlines CROSS JOIN changes"
        found = f"SELECT changes.rowid, {_SIGHTING} FROM {tables} ON new = blob WHERE side = 0 AND {key} IN"
        batches = batched(wanted, _BATCH)
        rows = (
            row for some in batches for row in self._db.all(f"{found} ({','.join('?' * len(some))})", *some)
        )
        return [self._sighting(*row[1:]) for row in sorted(rows)]

    def _sighting(self, n: int, path: bytes, blob: str, outline: bytes) -> Sighting:
        return Sighting(self._shas[n], from_key(path), blob, _loaded(outline))
