"""Who first committed each wording of each record, in a cache that follows the branch. All of it blocks.

A wording is a record's id with its content hash. So a move or a new tag keeps the person, and an edit changes it.
The cache also knows which texts each record had before a commit changed it, and when that was.
"""

import sqlite3
import weakref
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from memhtml._core.format.identity import text_key
from memhtml._core.format.model import Record
from memhtml._core.git.history.log import commits_after
from memhtml._core.git.history.queries import Step, each_change
from memhtml._core.git.listing import batched
from memhtml._core.git.private import private_path
from memhtml._core.git.process import GitFx, attempt
from memhtml._core.lineage.files import parsed, record_files
from memhtml._core.lineage.ids import id_of
from memhtml._core.os.cache import DIRECTORY, READ_ERRORS, Build, CommitCache
from memhtml._core.os.clock import instant
from memhtml._core.os.forks import no_fork
from memhtml._core.os.kept import Kept
from memhtml.effect import split
from memhtml.effect.events import logger

_AT_ONCE = 2000


class _Open:
    """A connection to the cache, which holds every wording up to the commit ``sha``."""

    def __init__(self, db: sqlite3.Connection, sha: str) -> None:
        self.db, self.sha = db, sha
        weakref.finalize(self, db.close).atexit = False


class Authors:
    """The people who wrote the records of the store at ``root``. If git or the cache fails, nobody is named."""

    def __init__(self, root: Path) -> None:
        self._root, self._open = root, Kept[_Open]()

    def people(self, tip: str, records: Sequence[Record]) -> list[str | None]:
        """For each record of the commit ``tip``, the ``person`` of the commit that gave it its wording."""
        hashes = [record.content_hash for record in records]
        rows = self._select(tip, "hash, id, person FROM wordings", "hash", hashes)
        known = {(content_hash, record_id): person for content_hash, record_id, person in rows}
        return [known.get((record.content_hash, id_of(record))) for record in records]

    def worded_since(self, tip: str, since: str) -> set[str]:
        """The content hashes that came after the commit ``since``. There are none if git does not have it."""
        entries = split(attempt("rev-list", commits_after, self._root, since, tip)).value_or(iter(()))
        commits = [entry.commit.sha for entry in entries]
        return {content_hash for (content_hash,) in self._select(tip, "hash FROM wordings", "sha", commits)}

    def former_texts(self, tip: str) -> list[str]:
        """The `text_key` that each record had when a commit changed it."""
        return [key for (key,) in self._query(tip, "SELECT DISTINCT text FROM former")]

    def former_holders(self, tip: str, keys: Sequence[str]) -> dict[str, list[tuple[str, str]]]:
        """By each of these `text_key` values, when a commit changed a record that had that text, and its id."""
        found: dict[str, list[tuple[str, str]]] = {}
        for key, at, record_id in self._select(tip, "text, at, id FROM former", "text", keys):
            found.setdefault(key, []).append((at, record_id))
        return found

    def _select(self, tip: str, source: str, key: str, values: Sequence[str]) -> list[Any]:
        # The values are digests that were computed here or by git.
        listed = ", ".join(f"'{value}'" for value in values)
        return self._query(tip, f"SELECT {source} WHERE {key} IN ({listed})") if values else []

    def _query(self, tip: str, sql: str) -> list[Any]:
        for rebuild in (False, True):
            try:
                opened = self._open.value
                if rebuild or opened is None or opened.sha != tip:
                    opened = self._open.keep(_Cache(self._root, tip).load(rebuild=rebuild))
                with no_fork:
                    return opened.db.execute(sql).fetchall()
            except (OSError, *READ_ERRORS) as error:
                logger().info("the authors of the records cannot be read: %s", error)
        return []


class _Cache(CommitCache[_Open]):
    """Rows are only added, so a connection keeps answering for its commit while later ones are loaded."""

    name = "authors"
    version = 3
    tables = """
    CREATE TABLE tip (sha TEXT);
    CREATE TABLE wordings (hash TEXT, id TEXT, person TEXT, sha TEXT, PRIMARY KEY (hash, id)) WITHOUT ROWID;
    CREATE TABLE former (text TEXT, id TEXT, at TEXT, PRIMARY KEY (text, id, at)) WITHOUT ROWID;
    """
    indexes = "CREATE INDEX wordings_sha ON wordings (sha);"

    def require_private(self) -> None:
        private_path(self.root, DIRECTORY)

    def reader(self, db: sqlite3.Connection) -> _Open | None:
        if db.execute("SELECT sha FROM tip").fetchone() != (self.sha,):
            return None
        db.rollback()
        return _Open(db, self.sha)

    def advance(self, db: sqlite3.Connection) -> bool:
        last = db.execute("SELECT sha FROM tip").fetchone()
        db.execute("UPDATE tip SET sha = ?", (self.sha,))
        return last is not None and self._add(db, last[0])

    def fill(self, db: sqlite3.Connection, build: Build) -> None:
        db.execute("INSERT INTO tip VALUES (?)", (self.sha,))
        if not self._add(db, None):
            raise OSError("git cannot read the history")

    def _add(self, db: sqlite3.Connection, since: str | None) -> bool:
        def add(fx: GitFx) -> bool:
            for wordings, former in _rows(fx, self.root, since, self.sha):
                db.executemany("INSERT OR IGNORE INTO wordings VALUES (?, ?, ?, ?)", wordings)
                db.executemany("INSERT OR IGNORE INTO former VALUES (?, ?, ?)", former)
            return True

        return split(attempt("rev-list", add)).value_or(False)


def _rows(
    fx: GitFx, root: Path, since: str | None, tip: str
) -> Iterable[tuple[list[tuple[str, str, str | None, str]], list[tuple[str, str, str]]]]:
    """The rows for the commits after ``since``, oldest first. Whoever merges two wordings wrote neither."""
    entries = (entry for entry in commits_after(fx, root, since, tip) if len(entry.commit.parents) < 2)
    for batch in batched(entries, _AT_ONCE):
        steps = [Step(entry.commit.sha, "".join(entry.commit.parents)) for entry in batch]
        changed = (
            (batch[at], file, file[1] == change.new)
            for at, change in each_change(fx, root, steps)
            for file in record_files([change])
        )
        for some in batched(changed, _AT_ONCE):
            old = {file for _, file, is_new in some if not is_new}
            keys, texts = {}, {}
            for file, record in parsed(fx, root, {file for _, file, _ in some}):
                keys[file] = record.content_hash, id_of(record)
                if file in old:
                    texts[file] = text_key(record), id_of(record)
            replaced = ((entry, file) for entry, file, is_new in some if not is_new and file in texts)
            former = [(*texts[file], instant(entry.commit.at)) for entry, file in replaced]
            added = ((entry, file) for entry, file, is_new in some if is_new and file in keys)
            yield [(*keys[file], entry.person, entry.commit.sha) for entry, file in added], former
