"""Copy all of durable state from one database to another, row for row, so that every id and seq stays.

The target is marked as unfinished until its last row is in, and no program can open it meanwhile. Each page of rows is
a transaction. A later run compares what the target has with the source, and goes on from there.
"""

import itertools
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TypeAlias, final

import attrs
from returns.io import IOFailure, IOResult, IOSuccess

from memhtml._core.os.arguments import string
from memhtml._core.os.threads import in_abandonable_thread, stop_if_abandoned
from memhtml.durable._backends import tables
from memhtml.durable._backends.choice import file_of, is_url, load_server
from memhtml.durable._backends.sql import Database
from memhtml.durable._backends.sqlite import connect, connect_to_read, retry_while_busy
from memhtml.durable._backends.storage import DEFAULT_SCHEMA, FAULTS, fault
from memhtml.durable._backends.tables import TABLES, Row, Table
from memhtml.durable._failures import (
    CopyFailure,
    CopyUnfinished,
    InvalidLocation,
    NotAStateFile,
    SourceChanged,
    TargetInUse,
)
from memhtml.effect import Do, Raise

_Location: TypeAlias = str | os.PathLike[str]
_Progress: TypeAlias = Callable[[int, int], None]

_WAIT = 30
_IDLE = 120


@final
@attrs.frozen(kw_only=True)
class Copied:
    """``target`` now holds all ``rows`` of ``source``. An earlier run had copied ``resumed`` of them.

    The two are named as by `StateStore.path`. ``undelivered`` is the number of memories that are still pending.
    """

    source: Path
    target: Path
    rows: int
    resumed: int
    undelivered: int


async def copy(
    source: str | os.PathLike[str],
    target: str | os.PathLike[str],
    *,
    source_schema: str = DEFAULT_SCHEMA,
    target_schema: str = DEFAULT_SCHEMA,
    progress: Callable[[int, int], None] | None = None,
) -> IOResult[Copied, CopyFailure]:
    """Copies all of durable state. Each of ``source`` and ``target`` is a SQLite file or a PostgreSQL URL.

    The source is only read, and nothing should write to it meanwhile. The target is created if it is missing, and is
    refused if it holds other state. If the copy is cut short, run it again. ``progress(done, total)`` counts rows, and
    is called from a worker thread.
    """
    schemas = string("source_schema", source_schema), string("target_schema", target_schema)
    with Do[CopyFailure]() as fx:

        def work() -> Copied:
            with ExitStack() as opened:
                read = _side(fx, opened, source, schemas[0], writes=False)
                with read.reading() as db:
                    if unfinished := db.unfinished_copy_of():
                        fx.fail(CopyUnfinished(path=read.path, source=unfinished))
                return _copy(fx, read, _side(fx, opened, target, schemas[1], writes=True), progress)

        return IOSuccess(await in_abandonable_thread(work))
    return IOFailure(fx.failure)


@attrs.frozen
class _Side:
    """One of the two databases. Its faults become failures that name it."""

    fx: Raise[CopyFailure]
    path: Path
    db: Database
    begin_reading: Callable[[], None]
    begin_writing: Callable[[], None]
    commit: Callable[[], None]
    rollback: Callable[[], None]

    @contextmanager
    def reading(self) -> Iterator[Database]:
        with _naming(self.fx, self.path):
            self.begin_reading()
            try:
                yield self.db
            finally:
                self.rollback()

    @contextmanager
    def writing(self) -> Iterator[Database]:
        with _naming(self.fx, self.path):
            self.begin_writing()
            try:
                yield self.db
                self.commit()
            finally:
                self.rollback()

    def page_after(self, table: Table, after: Row | None) -> list[Row]:
        stop_if_abandoned()
        with _naming(self.fx, self.path):
            return tables.page_after(self.db, table, after)

    def rows(self, table: Table) -> Iterator[Row]:
        page = self.page_after(table, None)
        while page:
            yield from page
            page = self.page_after(table, page[-1])


@contextmanager
def _naming(fx: Raise[CopyFailure], path: Path) -> Iterator[None]:
    try:
        yield
    except FAULTS as error:
        fx.fail(fault(path, "durable.copy", error))


def _side(
    fx: Raise[CopyFailure], opened: ExitStack, location: _Location, schema: str, *, writes: bool
) -> _Side:
    if is_url(location):
        return _on_server(fx, opened, os.fspath(location), schema, writes=writes)
    path = file_of(fx, location)
    with _naming(fx, path):
        if writes:
            db, reader = connect(fx, path, "full", _WAIT, create=True)
            reader.close()
        else:
            db = connect_to_read(fx, path, _WAIT)
    opened.enter_context(closing(db))

    def commit() -> None:
        db.commit()
        db.checkpoint()

    return _Side(
        fx,
        path,
        db,
        db.begin_reading,
        lambda: retry_while_busy(fx, db.begin, path, _WAIT),
        commit,
        db.rollback,
    )


def _on_server(fx: Raise[CopyFailure], opened: ExitStack, url: str, schema: str, *, writes: bool) -> _Side:
    load_server(fx)
    from memhtml.durable._backends.postgres import Location

    location = Location(fx, url, schema, wait=_WAIT, writes=writes)
    with _naming(fx, location.path):
        db = location.connect()
    opened.enter_context(closing(db.connection))

    def begin_writing() -> None:
        db.begin(_WAIT, _IDLE)
        db.lock(location.lock)

    side = _Side(fx, location.path, db, db.begin_reading, begin_writing, db.commit, db.rollback)
    with side.writing() if writes else side.reading():
        if writes:
            db.prepare(fx)
        elif not db.recognise(fx):
            fx.fail(NotAStateFile(path=location.path, reason="the schema is empty or does not exist"))
    return side


def _copy(fx: Raise[CopyFailure], source: _Side, target: _Side, progress: _Progress | None) -> Copied:
    if source.path == target.path:
        advice = "Name another file, database or schema as the target."
        fx.fail(InvalidLocation(reason=f"{source.path} is both the source and the target", advice=advice))
    with source.reading() as db:
        clock, total = db.clock(), sum(tables.count_rows(db, table) for table in TABLES)
        undelivered = db.count_pending()
        done = resumed = _prepare(fx, source, target, total)
        for table in TABLES if done < total else ():
            while added := _add_page(source, target, table):
                done += added
                if progress:
                    progress(done, total)
    with source.reading() as db:
        if db.clock() != clock:
            fx.fail(SourceChanged(path=source.path))
    with target.writing() as db:
        tables.finish_copy(db, clock)
    return Copied(
        source=source.path, target=target.path, rows=total, resumed=resumed, undelivered=undelivered
    )


def _prepare(fx: Raise[CopyFailure], source: _Side, target: _Side, total: int) -> int:
    """Make the target ready for the rows that it lacks, and give the number that it has."""
    name = str(source.path).encode(errors="backslashreplace").decode()
    with target.writing() as db:
        if (copy_of := db.unfinished_copy_of()) is None and tables.is_new(db):
            tables.begin_copy(db, name)
            return 0
    with target.reading():
        same = _rows_in_common(source, target)
    if same is not None and (same == total or copy_of is not None):
        return same
    if copy_of != name:
        fx.fail(TargetInUse(path=target.path))
    with target.writing() as db:  # the source has changed since the last run
        if db.unfinished_copy_of() != name:
            fx.fail(TargetInUse(path=target.path))
        tables.begin_copy(db, name)
    return 0


def _rows_in_common(source: _Side, target: _Side) -> int | None:
    """The number of the target's rows, if each of its tables is the start of the source's."""
    count = 0
    for table in TABLES:
        for held, wanted in zip(
            target.rows(table), itertools.chain(source.rows(table), [None]), strict=False
        ):
            if held != wanted:
                return None
            count += 1
    return count


def _add_page(source: _Side, target: _Side, table: Table) -> int:
    with target.writing() as db:
        page = source.page_after(table, tables.last_key(db, table))
        tables.add_rows(db, table, page)
    return len(page)
