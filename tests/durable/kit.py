"""A counter, and short ways to change and read it."""

import json
import sqlite3
from contextlib import asynccontextmanager, closing
from datetime import timedelta
from pathlib import Path

import anyio
import attrs
import pytest
from returns.result import Success

from memhtml import durable
from memhtml.durable import ROOT_CONVERSATION, StateStore
from memhtml.effect import Do
from tests.support import ok

A = ROOT_CONVERSATION
PROJECT = Path(__file__).parents[2]


@attrs.frozen
class Count:
    n: int = 0


def counter(kind="count", **options):
    defaults = {"version": 1, "schema": Count, "initial": Count, "history": "rewindable", "fork": "as_of"}
    return durable.conversation(kind, **defaults | options)


COUNTER = counter()
N = COUNTER.of(A)
LATEST = counter("latest", history="latest", fork="initial").of(A)
OF_TASK = durable.task("of-task", version=1, schema=Count, initial=Count)
FAMILY = durable.session_family("family", version=1, schema=Count, initial=lambda seed: Count(seed or 0))


def only_on(database):
    return pytest.mark.parametrize("path", [database], indirect=True)


def is_postgres(path):
    return str(path).startswith("postgresql://")


def inspector(path):
    url, _, schema = str(path).partition("#")
    return durable.Inspector(url, schema=schema) if is_postgres(path) else durable.Inspector(path)


async def opened(path, **options):
    if is_postgres(path):
        url, _, schema = path.partition("#")
        options.pop("durability", None)
        return ok(await StateStore.connect(url, schema=schema, **{"wait": timedelta(minutes=5)} | options))
    return ok(await StateStore.open(path, **{"durability": "normal", "wait": timedelta(minutes=5)} | options))


def to(n):
    return lambda _: Count(n)


def plus(n):
    return lambda count: Count(count.n + n)


def steps(*actions):
    """A commit's function that runs each action on the ``Tx`` and gives the last one's result."""
    return lambda tx: [Success(None), *(action(tx) for action in actions)][-1]


async def put(state, *values, ref=N):
    """One commit for each value."""
    for n in values:
        ok(await state.commit(lambda tx, n=n: tx.update(ref, to(n))))


async def entry(state, n=None, *, ref=N, conversation=A):
    """Append an entry, setting ``n`` in the same commit if it is given."""

    def body(tx):
        if n is not None:
            tx.update(ref, to(n))
        return tx.append(conversation, "message")

    return ok(await state.commit(body)).id


async def fork(state, parent, at):
    return ok(await state.commit(lambda tx: tx.fork(parent, at=at))).id


async def read(state, ref=N, *, at=None):
    found = ok(await (state.snapshot(ref) if at is None else state.snapshot_as_of(ref, at)))
    return found.map(lambda count: count.n).value_or(None)


@asynccontextmanager
async def following(follow, ref=N, **options):
    """``state.watch`` or ``state.live`` of a value that must exist."""
    with Do() as fx:
        async with follow(fx, ref, **options) as found:
            yield found.unwrap()
        return
    raise AssertionError(fx.failure)


async def take(view, count):
    with anyio.fail_after(60):
        return [ok(await anext(view.changes)) for _ in range(count)]


async def rest(view):
    with anyio.fail_after(60):
        return [ok(item) async for item in view.changes]


def sql(path, statement, *parameters):
    if is_postgres(path):
        from tests.durable.postgres import connection

        with connection(path) as server:
            cursor = server.execute(statement.replace("?", "%s"), parameters or None)
            return cursor.fetchall() if cursor.description else []
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        return connection.execute(statement, parameters).fetchall()


def dump(path):
    """Every row of the store."""
    if is_postgres(path):
        ours = "relkind IN ('r', 'S') AND relnamespace = current_schema()::regnamespace"
        tables = sql(path, f"SELECT relname FROM pg_class WHERE {ours} ORDER BY 1")
        return [(name, sorted(map(str, sql(path, f"SELECT * FROM {name}")))) for (name,) in tables]
    with closing(sqlite3.connect(path)) as connection:
        return list(connection.iterdump())


def revisions(path):
    """``("base", version, value)`` and ``("delta", None, patch)``, oldest first."""
    rows = sql(
        path,
        "SELECT 'base', version, value, seq FROM bases"
        " UNION ALL SELECT 'delta', NULL, patch, seq FROM deltas ORDER BY seq",
    )
    return [(kind, version, json.loads(content)) for kind, version, content, _ in rows]


def set_n(n):
    return [{"op": "replace", "path": "/n", "value": n}]


def root(n):
    return [{"op": "replace", "path": "", "value": {"n": n}}]


def raising(*_):
    raise ZeroDivisionError("on purpose")
