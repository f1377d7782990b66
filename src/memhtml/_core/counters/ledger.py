"""The ledger of counters: how its rows merge, and the tables of ``.memhtml/state.db`` that store them.

A ledger holds one row for each device and record, and one more for what the record inherited from a sidecar.
Rows only grow, so two versions of a row merge by taking the larger values, and a total is the sum of the rows.

The TypeScript tool keeps its own tables in the same file, so its journal mode and ``user_version`` stay as they are.
"""

import hashlib
import math
import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Final, NamedTuple, TypeAlias, TypeVar

from memhtml._core.git.private import private_path
from memhtml._core.os.files import create_if_absent, ignored_directory, storage_failure
from memhtml._core.os.flock import KernelLock
from memhtml._core.os.forks import no_fork
from memhtml._core.os.links import unlinked_path
from memhtml._core.os.threads import in_thread
from memhtml.effect import Raise
from memhtml.failures import CountersLocked, FormatTooNew, GitFailure, StorageFailure

INHERITED: Final = ""
"""The device of rows whose counts came from the sidecar, and were counted by no known device."""


class Counts(NamedTuple):
    """Instants are ``YYYY-MM-DDThh:mm:ssZ``, or empty for never, so that they sort as text."""

    accesses: int = 0
    reinforcements: int = 0
    score: float = 0.0
    accessed_at: str = ""
    reinforced_at: str = ""
    updated_at: str = ""


class Key(NamedTuple):
    """``record`` is a content hash, or the href of a sidecar row that names no record."""

    device: str
    record: str


Ledger: TypeAlias = dict[Key, Counts]


def join(a: Counts, b: Counts) -> Counts:
    """Merge two versions of a row by taking the larger values. The score comes from the one with more ratings."""
    rated = max(a, b, key=lambda row: (row.reinforcements, row.reinforced_at, row.score))
    return Counts(max(a.accesses, b.accesses), rated.reinforcements, rated.score, *map(max, a[3:], b[3:]))


def absorb(ledger: Ledger, rows: Iterable[tuple[Key, Counts]]) -> Ledger:
    """Merge rows into ``ledger``, and return the rows that this changed."""
    grown = {}
    for key, counts in rows:
        known = ledger.get(key)
        if known != counts and known != (joined := join(known, counts) if known else counts):
            ledger[key] = grown[key] = joined
    return grown


def total(rows: list[Counts]) -> Counts:
    """The sum of one record's rows. The score is their mean, weighted by reinforcements."""
    if len(rows) == 1:
        return rows[0]
    accesses, weights, scores, *instants = zip(*rows, strict=True)
    weight = sum(weights)
    # fsum gives the same bits in any order, so every machine exports the same bytes.
    score = (
        math.fsum(row.score * (row.reinforcements / weight) for row in rows) if weight else math.fsum(scores)
    )
    return Counts(sum(accesses), weight, clamp(score), *map(max, instants))


def totals(ledger: Mapping[Key, Counts]) -> dict[str, Counts]:
    rows: dict[str, list[Counts]] = {}
    for key, counts in ledger.items():
        rows.setdefault(key.record, []).append(counts)
    return {record: total(found) for record, found in rows.items()}


def unexplained(line: Counts, devices: Counts | None, inherited: Counts | None) -> Counts | None:
    """The counts in a sidecar line beyond the devices' sum, or ``None`` if ``inherited`` already has them."""
    known = [row for row in (devices, inherited) if row]
    if not known:
        return line
    whole, devices = total(known), devices or Counts()
    if join(whole, line)._replace(score=whole.score) == whole:
        return None
    accesses = max(0, line.accesses - devices.accesses)
    if line.reinforcements <= whole.reinforcements:
        return line._replace(accesses=accesses, reinforcements=0, score=0.0)
    # Choose the score so that the weighted mean of all rows equals the line's score.
    weight = line.reinforcements - devices.reinforcements
    score = line.score + (line.score - devices.score) * devices.reinforcements / weight
    return line._replace(accesses=accesses, reinforcements=weight, score=clamp(score))


def clamp(score: float) -> float:
    return max(-1.0, min(1.0, score))


T = TypeVar("T")

FILE: Final = ".memhtml/state.db"
VERSION: Final = 1

_DEVICE_MARKER = ".memhtml/run/device"
_WAIT_SECONDS = 5
_WAL_MENDED = (3, 51, 3)
_COLUMNS = ", ".join(Counts._fields)
_EXCLUDED = ", ".join(f"excluded.{column}" for column in Counts._fields)
_TABLES = (
    "CREATE TABLE device_format (version INTEGER NOT NULL, salt TEXT NOT NULL)",
    """CREATE TABLE device_counters (
        record TEXT NOT NULL, device TEXT NOT NULL,
        accesses INTEGER NOT NULL, reinforcements INTEGER NOT NULL, score REAL NOT NULL,
        accessed_at TEXT NOT NULL, reinforced_at TEXT NOT NULL, updated_at TEXT NOT NULL,
        read_at TEXT NOT NULL DEFAULT '',  -- for the cooldown on reads, and never exported
        PRIMARY KEY (record, device)
    ) WITHOUT ROWID""",
)


class Database:
    """An open state database. Methods block, and raise ``sqlite3.Error`` and ``OSError``."""

    def __init__(self, fx: Raise[StorageFailure], root: Path, db: sqlite3.Connection) -> None:
        self._fx, self._root, self._db = fx, root, db

    def _has_table(self, name: str) -> bool:
        return bool(self._db.execute("SELECT 1 FROM sqlite_master WHERE name = ?", (name,)).fetchall())

    def has_counters(self) -> bool:
        """Whether our tables are there. Fails if they are of a newer version."""
        if not self._has_table("device_format"):
            return False
        [(version,)] = self._db.execute("SELECT max(version) FROM device_format").fetchall()
        if version != VERSION:
            self._fx.fail(newer_format(FILE, version))
        return True

    def prepare(self) -> None:
        if not self.has_counters():
            with self.writing():
                if not self.has_counters():
                    for table in _TABLES:
                        self._db.execute(table)
                    self._db.execute(
                        "INSERT INTO device_format VALUES (?, ?)", (VERSION, os.urandom(16).hex())
                    )

    @contextmanager
    def writing(self) -> Iterator[None]:
        with self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield

    def device(self) -> str:
        """This device's id, which differs in every copy of the store.

        It hashes the inode and change time of a marker file, which no copying tool preserves. A snapshot or a disk
        image does preserve them, so the store's path and the machine's id are hashed too. The host name is not: a
        laptop's changes with its network, and a container's with each run.
        """
        [(salt,)] = self._db.execute("SELECT min(salt) FROM device_format").fetchall()
        mark = os.stat(self._root / _DEVICE_MARKER)
        traits = (salt, mark.st_ino, mark.st_ctime_ns, os.path.realpath(self._root), _machine_id())
        return hashlib.sha256(ascii(traits).encode()).hexdigest()[:16]

    def rows(self, records: Sequence[str] | None = None) -> Ledger:
        """Every row, or those of the given records."""
        query = f"SELECT device, record, {_COLUMNS} FROM device_counters"
        found = self._db.execute(query).fetchall() if records is None else []
        for at in range(0, len(records or ()), 500):
            some = (records or ())[at : at + 500]
            found += self._db.execute(f"{query} WHERE record IN ({','.join('?' * len(some))})", some)
        return {Key(*row[:2]): Counts(*row[2:]) for row in found}

    def store(self, rows: Iterable[tuple[Key, Counts]]) -> None:
        self._db.executemany(
            f"INSERT INTO device_counters (device, record, {_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?) "
            f"ON CONFLICT (record, device) DO UPDATE SET ({_COLUMNS}) = ({_EXCLUDED})",
            [(*key, *counts) for key, counts in rows],
        )

    def absorb(self, ledger: Ledger) -> None:
        """Merge rows into the table, keeping whatever was counted since they were read."""
        if ledger:
            with self.writing():
                self.store(absorb(self.rows([key.record for key in ledger]), ledger.items()).items())

    def forget(self, hashes: Iterable[str], paths: Iterable[str]) -> None:
        """Delete the rows of these content hashes and paths, the TypeScript tool's too, from free pages as well."""
        places = [(path,) for path in paths]
        with self.writing():
            records = [*((digest,) for digest in hashes), *((f"/{path}",) for (path,) in places)]
            self._db.executemany("DELETE FROM device_counters WHERE record = ?", records)
            if self._has_table("access"):
                self._db.executemany("DELETE FROM access WHERE path = ?", places)
        self._db.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")

    def read_at(self, key: Key) -> str:
        asked = "SELECT coalesce(max(read_at), '') FROM device_counters WHERE device = ? AND record = ?"
        return str(self._db.execute(asked, key).fetchall()[0][0])

    def set_read_at(self, key: Key, at: str) -> None:
        self._db.execute("UPDATE device_counters SET read_at = ? WHERE device = ? AND record = ?", (at, *key))

    def peer_rows(self) -> list[tuple[object, ...]]:
        """The TypeScript tool's own counters, in the order of a sidecar line's keys."""
        columns = "access_count, reinforcement_count, outcome_score, last_accessed_at, last_reinforced_at"
        asked = f"SELECT path, {columns}, updated_at FROM access"
        return self._db.execute(asked).fetchall() if self._has_table("access") else []


def _machine_id() -> bytes:
    """The id that Linux gives an installation. Other systems have none."""
    with suppress(OSError):
        return Path("/etc/machine-id").read_bytes()
    return b""


@contextmanager
def _opened(fx: Raise[StorageFailure], root: Path, *, writing: bool) -> Iterator[Database]:
    """The database, for one piece of work. A writer creates it if need be."""
    file = private_path(root, FILE)
    for side in ("journal", "wal", "shm"):
        unlinked_path(root, f"{FILE}-{side}")
    with no_fork, ExitStack() as stack:
        if writing:
            run = ignored_directory(root, "run")
            create_if_absent(root / _DEVICE_MARKER)
            create_if_absent(file)
            # An older SQLite can corrupt a file in WAL mode, which the TypeScript tool sets, if one connection
            # writes while another checkpoints. Only a writer checkpoints beside others, so writers take turns.
            if sqlite3.sqlite_version_info < _WAL_MENDED:
                lock = KernelLock(run / "state.lock")
                stack.callback(lock.release)
                if not lock.acquire_by_polling(_WAIT_SECONDS):
                    raise sqlite3.OperationalError("database is locked")
        # Never "ro": a reader may have to roll back the journal of a writer that was killed.
        db = sqlite3.connect(
            f"{file.as_uri()}?mode=rw", uri=True, timeout=_WAIT_SECONDS, isolation_level=None
        )
        stack.callback(db.close)
        yield Database(fx, root, db)


def newer_format(file: str, version: object) -> FormatTooNew:
    reason = f"{file} has format version {version!r}; this memhtml knows {VERSION}"
    return FormatTooNew(operation="state.version", reason=reason, advice="Upgrade memhtml.")


def _failure(operation: str, error: Exception) -> StorageFailure:
    if not isinstance(error, sqlite3.Error):
        return storage_failure(operation, error)
    advice = ""
    if type(error) is sqlite3.DatabaseError:
        advice = f"Move {FILE} away, then run `memhtml state import` to get back all that was exported."
    elif "locked" in str(error):
        advice = "Another program is writing to it. Try again."
        return CountersLocked(operation=operation, reason=f"{FILE}: {error}", advice=advice)
    return StorageFailure(operation=operation, reason=f"{FILE}: {error}", advice=advice)


def read_rows(fx: Raise[StorageFailure], root: Path, records: Sequence[str]) -> Ledger | None:
    """The rows of these records, or ``None`` with no database. It blocks, and creates nothing."""
    try:
        if not (root / FILE).exists():
            return None
        with _opened(fx, root, writing=False) as db:
            return db.rows(records) if db.has_counters() else {}
    except (OSError, sqlite3.Error) as error:
        fx.fail(_failure("state.read", error))


async def with_database(
    fx: Raise[GitFailure | StorageFailure], root: Path, work: Callable[[Database], T]
) -> T:
    """Run ``work`` in a thread on the database, which is created, and hidden from git, if need be."""

    def run() -> T:
        try:
            with _opened(fx, root, writing=True) as db:
                db.prepare()
                return work(db)
        except (OSError, sqlite3.Error) as error:
            fx.fail(_failure("state.write", error))

    if not await in_thread(lambda: os.path.exists(root / _DEVICE_MARKER) and os.path.exists(root / FILE)):
        # Late, because every search imports this module, and this import would add 5 ms to it.
        from memhtml._core.git.exclude import ensure_excluded

        await fx(ensure_excluded(root, (FILE, f"{FILE}-*")))
    return await in_thread(run)
