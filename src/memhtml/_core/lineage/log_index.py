"""An index of git's log by path and by id, so that a record's past is found without reading any other's.

It is an SQLite cache of a set of commits with all their ancestors, to which commits are only added. To tell ancestors
without a walk, the commits are laid in *chains*, in each of which a commit descends from all before it. A commit's
*reach* has, for each chain, the number of its last ancestor there. There are about as many chains as clones.
"""

import json
import sqlite3
import weakref
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from memhtml._core.git.history.queries import Step, each_change, parents_beyond
from memhtml._core.git.layout import layout_of
from memhtml._core.git.listing import batched
from memhtml._core.git.objects import Blob, Change
from memhtml._core.git.private import private_path
from memhtml._core.git.process import GitFx, decode, encode
from memhtml._core.head.cache import Progress
from memhtml._core.head.view import HeadCacheError
from memhtml._core.lineage.files import parsed, record_changes, record_files
from memhtml._core.os.cache import DIRECTORY, READ_ERRORS, Build, CommitCache, discard
from memhtml._core.os.forks import no_fork

Place: TypeAlias = tuple[int, int]
"""A commit's place in the log. It is greater than its ancestors', and otherwise goes by the time."""

_TABLES = """
-- `at` is the commit's time, or that of an ancestor whose clock said a later one.
CREATE TABLE commits (n INTEGER PRIMARY KEY, sha TEXT UNIQUE, parents TEXT, at INTEGER, chain INTEGER, reach TEXT);
CREATE TABLE chains (chain INTEGER PRIMARY KEY, last INTEGER);
-- `side` counts the commit's parents from 0.
CREATE TABLE changes (
    path BLOB, n INTEGER, side INTEGER, old TEXT, new TEXT, PRIMARY KEY (path, n, side)
) WITHOUT ROWID;
CREATE INDEX changes_old ON changes (n, side) WHERE old IS NOT NULL;
-- The commits with one parent after which a path no longer had a record with this id.
CREATE TABLE departures (id TEXT, n INTEGER, PRIMARY KEY (id, n)) WITHOUT ROWID;
-- The commits at which a shallow clone's log was cut.
CREATE TABLE cut (commits BLOB);
"""
_BATCH = 1000
_REMEMBERED = 1024


class _Commit(NamedTuple):
    n: int
    sha: str
    parents: list[str]
    at: int
    chain: int
    reach: dict[int, int]

    def descends_from(self, other: "_Commit") -> bool:
        """A commit counts as its own ancestor."""
        return self.reach.get(other.chain, 0) >= other.n


def _commit(n: int, sha: str, parents: str, at: int, chain: int, reach: str) -> _Commit:
    return _Commit(n, sha, parents.split(), at, chain, dict(json.loads(reach)))


def _stored(blob: Blob | None) -> str | None:
    return f"{blob.mode} {blob.sha}" if blob else None


def _blob(stored: str | None) -> Blob | None:
    return Blob(*stored.split()) if stored else None


class Log:
    """Answers for the commits that the index holds. It blocks, and raises `HeadCacheError` if the file is damaged."""

    def __init__(self, root: Path, db: sqlite3.Connection) -> None:
        self._root, self._db = root, db
        self._commits: dict[str | int, _Commit] = {}
        self._by_chain: dict[str, dict[int, list[int]]] = {}
        weakref.finalize(self, db.close).atexit = False

    def _rows(self, query: str, *values: object) -> list[Any]:
        try:
            with no_fork:
                return self._db.execute(query, values).fetchall()
        except READ_ERRORS as error:
            raise self._damaged(error) from error

    def _damaged(self, error: Exception) -> HeadCacheError:
        discard(self._root, _LogIndex.name)
        return HeadCacheError(f"the index of the log cannot be read: {error}")

    def _commit(self, key: str | int) -> _Commit:
        if key not in self._commits:
            if len(self._commits) > _REMEMBERED:
                self._commits.clear()
            rows = self._rows(
                f"SELECT * FROM commits WHERE {'n' if isinstance(key, int) else 'sha'} = ?", key
            )
            try:
                found = _commit(*rows[0])
            except (IndexError, ValueError, TypeError, AttributeError) as error:
                raise self._damaged(error) from error
            self._commits[found.n] = self._commits[found.sha] = found
            return found
        return self._commits[key]

    def holds(self, shas: Iterable[str]) -> bool:
        return all(self._rows("SELECT 1 FROM commits WHERE sha = ?", sha) for sha in shas)

    def steps(self, sha: str) -> list[Step]:
        """A step for each of the commit's parents. A first commit has the parent ``""``."""
        return [Step(sha, parent) for parent in self._commit(sha).parents or [""]]

    def place(self, sha: str) -> Place:
        commit = self._commit(sha)
        return commit.at, commit.n

    def last_changers(self, sha: str, path: str) -> list[str]:
        """The ancestors of ``sha`` that changed ``path`` against any parent, with no such commit after them."""
        if path not in self._by_chain:
            if len(self._by_chain) > _REMEMBERED:
                self._by_chain.clear()
            self._by_chain[path] = {}
            changers = (
                "SELECT DISTINCT chain, n FROM changes JOIN commits USING (n) WHERE path = ? ORDER BY n"
            )
            for chain, n in self._rows(changers, encode(path)):
                self._by_chain[path].setdefault(chain, []).append(n)
        reach = self._commit(sha).reach
        last = [
            self._commit(numbers[count - 1])
            for chain, numbers in self._by_chain[path].items()
            if (count := bisect_right(numbers, reach.get(chain, 0)))
        ]
        return [
            one.sha for one in last if not any(other.n > one.n and other.descends_from(one) for other in last)
        ]

    def changes_at(self, sha: str, paths: Iterable[str]) -> dict[Step, dict[str, Change]]:
        """What each step of a commit did at these paths."""
        steps, n = self.steps(sha), self._commit(sha).n
        diffs: dict[Step, dict[str, Change]] = {step: {} for step in steps}
        for path in paths:
            for side, old, new in self._rows(
                "SELECT side, old, new FROM changes WHERE path = ? AND n = ?", encode(path), n
            ):
                diffs[steps[side]][path] = Change(path, _blob(old), _blob(new))
        return diffs

    def losses_at(self, path: str, tip: str, since: str | None = None) -> list[tuple[Step, Change]]:
        """Each step in ``since..tip`` that changed or removed the file at ``path``, the newest first."""
        found = (
            "SELECT n, side, old, new FROM changes JOIN commits USING (n) WHERE path = ? AND old IS NOT NULL"
        )
        return [
            (Step(commit.sha, commit.parents[side]), Change(path, _blob(old), _blob(new)))
            for n, side, old, new in self._rows(f"{found} ORDER BY at DESC, n DESC, side", encode(path))
            if self._commit(tip).descends_from(commit := self._commit(n))
            and not (since and self._commit(since).descends_from(commit))
        ]

    def losses_in(self, step: Step) -> list[Change]:
        """The changes of a step that replaced or removed a file."""
        commit = self._commit(step.sha)
        found = "SELECT path, old, new FROM changes INDEXED BY changes_old WHERE n = ? AND side = ? AND old IS NOT NULL"
        rows = self._rows(found, commit.n, commit.parents.index(step.parent))
        return [Change(decode(path), _blob(old), _blob(new)) for path, old, new in rows]

    def departures(self, record_id: str, tip: str) -> list[Step]:
        """The steps, of no merge, in which a file that had this id lost it or left its path, the newest first."""
        found = "SELECT n FROM departures JOIN commits USING (n) WHERE id = ? ORDER BY at DESC, n DESC"
        commits = [self._commit(n) for (n,) in self._rows(found, record_id)]
        return [Step(one.sha, one.parents[0]) for one in commits if self._commit(tip).descends_from(one)]


class _LogIndex(CommitCache[Log]):
    name = "log"
    version = 1
    tables = _TABLES
    indexes = ""

    def __init__(self, fx: GitFx, root: Path, shas: Sequence[str], progress: Progress | None) -> None:
        super().__init__(root, shas[0])
        self._progress = progress
        self._fx, self._shas, self._cut = fx, shas, b""
        with suppress(OSError):
            self._cut = (layout_of(fx, root).common_dir / "shallow").read_bytes()

    def require_private(self) -> None:
        private_path(self.root, DIRECTORY)

    def _is_cut_alike(self, db: sqlite3.Connection) -> bool:
        return db.execute("SELECT commits FROM cut").fetchall() == [(self._cut,)]

    def reader(self, db: sqlite3.Connection) -> Log | None:
        is_whole = self._is_cut_alike(db) and all(_held(db, sha) for sha in self._shas)
        db.rollback()
        return Log(self.root, db) if is_whole else None

    def advance(self, db: sqlite3.Connection) -> bool:
        if not self._is_cut_alike(db):
            return False
        self._extend(db, lambda _: db.executescript("BEGIN IMMEDIATE"))  # which commits what is done
        return True

    def fill(self, db: sqlite3.Connection, build: Build) -> None:
        if not build.since:
            db.execute("INSERT INTO cut VALUES (?)", (self._cut,))
        elif not self._is_cut_alike(db):
            raise sqlite3.DatabaseError("the log has been cut anew")
        self._extend(db, lambda commits: build.reach(b"", 10 * commits))

    def _extend(self, db: sqlite3.Connection, keep: Callable[[int], object]) -> None:
        known = [sha for (sha,) in db.execute("SELECT sha FROM chains JOIN commits ON n = last")]
        beyond, done = parents_beyond(self._fx, self.root, self._shas, known), 0
        for batch in batched(beyond, _BATCH):
            self._report(done, len(beyond))
            # Where a clock was set back, git also lists commits that it was told to leave out.
            added = [_add_commit(db, *listed) for listed in batch if not _held(db, listed[0])]
            self._add_changes(db, added)
            if len(batch) == _BATCH:
                keep(len(batch))
            done += len(batch)
        self._report(done, done)

    def _report(self, done: int, total: int) -> None:
        if self._progress and total > _BATCH:
            self._progress(done, total)

    def _add_changes(self, db: sqlite3.Connection, commits: Sequence[_Commit]) -> None:
        sides = [(commit, side) for commit in commits for side in range(len(commit.parents) or 1)]
        steps = [Step(commit.sha, commit.parents[side] if commit.parents else "") for commit, side in sides]
        for batch in batched(each_change(self._fx, self.root, steps) if steps else (), _BATCH):
            rows = (
                (encode(path), sides[at][0].n, sides[at][1], _stored(old), _stored(new))
                for at, (path, old, new) in batch
            )
            db.executemany("INSERT INTO changes VALUES (?, ?, ?, ?, ?)", rows)
            losses = [
                (sides[at][0].n, change)
                for at, change in batch
                if change.old and len(sides[at][0].parents) == 1 and record_changes([change])
            ]
            ids = defaultdict[Blob | None, set[str]](set)
            for (_, blob), record in parsed(
                self._fx, self.root, record_files(change for _, change in losses)
            ):
                ids[blob].update(filter(None, (record.id, *record.former_ids)))
            departures = ((known, n) for n, (_, old, new) in losses for known in ids[old] - ids[new])
            db.executemany("INSERT OR IGNORE INTO departures VALUES (?, ?)", departures)


def _held(db: sqlite3.Connection, sha: str) -> _Commit | None:
    row = db.execute("SELECT * FROM commits WHERE sha = ?", (sha,)).fetchone()
    try:
        return _commit(*row) if row else None
    except (ValueError, TypeError, AttributeError) as error:
        raise sqlite3.DatabaseError(f"a commit's row is damaged: {error}") from error


def _add_commit(db: sqlite3.Connection, sha: str, at: int, parents: list[str]) -> _Commit:
    reach: dict[int, int] = {}
    for parent in (_held(db, parent) for parent in parents):
        if not parent:
            raise sqlite3.DatabaseError("a commit's parent is missing")
        at = max(at, parent.at)
        reach |= {chain: n for chain, n in parent.reach.items() if n > reach.get(chain, 0)}
    [n] = db.execute("SELECT coalesce(max(n), 0) + 1 FROM commits").fetchone()
    is_end = "SELECT 1 FROM chains WHERE chain = ? AND last = ?"
    chain = next((end[0] for end in sorted(reach.items()) if db.execute(is_end, end).fetchone()), n)
    reach[chain] = n
    db.execute("REPLACE INTO chains VALUES (?, ?)", (chain, n))
    row = n, sha, " ".join(parents), at, chain, json.dumps(list(reach.items()))
    db.execute("INSERT INTO commits VALUES (?, ?, ?, ?, ?, ?)", row)
    return _Commit(n, sha, parents, at, chain, reach)


def load_log(fx: GitFx, root: Path, shas: Sequence[str], progress: Progress | None = None) -> Log:
    """A `Log` that holds these commits. It costs what they changed that no earlier call has read."""
    try:
        return _LogIndex(fx, root, shas, progress).load(rebuild=False)
    except (OSError, sqlite3.Error) as error:
        raise HeadCacheError(f"the log cannot be indexed: {error}") from error
