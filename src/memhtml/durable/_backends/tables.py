"""Whole tables, read and written a page at a time, as a copy from one database to another needs them."""

from collections.abc import Sequence
from typing import Any, Final, NamedTuple, TypeAlias

from memhtml.durable._backends.sql import UNFINISHED, Database

Row: TypeAlias = tuple[Any, ...]

_PAGE_ROWS = 2000
_PAGE_CHARACTERS = 4 * 2**20
# No commit has this id, so a delivery searches all of the store's history for one that the source has made meanwhile.
_SINCE = f"coalesce(since, '{'0' * 40}')"


class Table(NamedTuple):
    """A table's columns: those of its primary key, its other small ones, and those that may be long."""

    name: str
    key: str
    small: str
    long: str = ""

    @property
    def width_of_key(self) -> int:
        return self.key.count(",") + 1

    @property
    def columns(self) -> str:
        return ", ".join(filter(None, (self.key, self.small, self.long)))


TABLES: Final = (
    Table("conversations", "id", "parent, at"),
    Table("entries", "id", "conversation, seq", "kind, data"),
    Table("tasks", "id", "conversation, status, outcome", "kind, input, checkpoint, result"),
    Table("incarnations", "id", "scope, owner, history, fork, created_at, retired_at", "kind, key"),
    Table("bases", "incarnation, seq", "number, version", "value"),
    Table("deltas", "incarnation, seq", "number", "patch"),
    Table("outbox", "number", "id, seq, since, status, path", "reason, draft"),
)


def page_after(db: Database, table: Table, after: Row | None) -> list[Row]:
    """The next rows in the order of their keys: a few megabytes, or one row if it is larger."""
    start = after[: table.width_of_key] if after else (-1,) * table.width_of_key
    rest = f"FROM {table.name} WHERE ({table.key}) > ({_placeholders(start)}) ORDER BY {table.key}"
    lengths = (f"coalesce(length({column}), 0)" for column in table.long.split(", ") if column)
    count = total = 0
    for (size,) in db._rows(f"SELECT {' + '.join(lengths) or 0} {rest} LIMIT {_PAGE_ROWS}", *start):
        if count and (total + size) > _PAGE_CHARACTERS:
            break
        count, total = count + 1, total + size
    return db._rows(f"SELECT {table.columns.replace('since', _SINCE)} {rest} LIMIT {count}", *start)


def last_key(db: Database, table: Table) -> Row | None:
    backwards = ", ".join(f"{column} DESC" for column in table.key.split(", "))
    return next(iter(db._rows(f"SELECT {table.key} FROM {table.name} ORDER BY {backwards} LIMIT 1")), None)


def count_rows(db: Database, table: Table) -> int:
    return int(db._rows(f"SELECT count(*) FROM {table.name}")[0][0])


def add_rows(db: Database, table: Table, rows: Sequence[Row]) -> None:
    for row in rows:
        db._run(
            f"INSERT INTO {table.name} ({table.columns}) {db.OWN_NUMBERS} VALUES ({_placeholders(row)})", row
        )


def is_new(db: Database) -> bool:
    """Whether it has nothing but the conversation with which every database begins."""
    return [last_key(db, table) for table in TABLES] == [(1,), *[None] * (len(TABLES) - 1)]


def begin_copy(db: Database, source: str) -> None:
    """Empty the tables, and mark the database as an unfinished copy of ``source``."""
    for table in TABLES:
        db._run(f"DELETE FROM {table.name}")
    db._run(f"DROP TABLE IF EXISTS {UNFINISHED}")
    db._run(f"CREATE TABLE {UNFINISHED} (source text NOT NULL)")
    db._run(f"INSERT INTO {UNFINISHED} VALUES (?)", [source])


def finish_copy(db: Database, clock: tuple[int, int]) -> None:
    """Remove that mark. New commits then get numbers after those of the source's ``clock``."""
    seq, last_id = map(max, clock, db.clock())
    db.set_clock(seq, last_id)
    db._run(f"DROP TABLE IF EXISTS {UNFINISHED}")


def _placeholders(row: Row) -> str:
    return ", ".join("?" * len(row))
