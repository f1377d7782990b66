"""The tables of durable state in PostgreSQL, and the connections to them. It needs psycopg.

Statements are bound on the client and sent several at a time, which saves round trips. Nothing outlives a
transaction (no prepared statement, setting or lock), so a pooler may give each transaction another server process.
"""

import functools
import hashlib
import itertools
import os
import re
import time
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import Any, Final, TypeVar

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.sql import Identifier, Literal

from memhtml.durable._backends.sql import Database
from memhtml.durable._backends.storage import Unavailable
from memhtml.durable._failures import InvalidLocation, NewerFormat, NotAStateFile, OpenFailure
from memhtml.durable._model import NO_LIMIT
from memhtml.durable._values.strict_json import Damage
from memhtml.effect import Raise

T = TypeVar("T")

FORMAT: Final = 1
_OLDEST_SERVER: Final = 130_000

# JSON is kept as text, because jsonb refuses \u0000, reorders keys and rewrites numbers. An index entry is limited
# to about 2,700 bytes, so only the start of a key is indexed.
_SCHEMA = f"""
CREATE TABLE memhtml_meta (format integer NOT NULL, seq bigint NOT NULL);
ALTER TABLE memhtml_meta REPLICA IDENTITY FULL;
CREATE SEQUENCE seqs MINVALUE 0;
CREATE SEQUENCE ids;
CREATE TABLE conversations (id bigint PRIMARY KEY, parent bigint, at bigint, seq bigint);
CREATE INDEX forks ON conversations (parent) WHERE parent IS NOT NULL;
CREATE TABLE entries (
    id bigint PRIMARY KEY, conversation bigint NOT NULL, seq bigint NOT NULL, kind text NOT NULL,
    data text NOT NULL);
CREATE INDEX entries_by_conversation ON entries (conversation, id);
CREATE TABLE tasks (
    id bigint PRIMARY KEY, conversation bigint NOT NULL, kind text NOT NULL, status text NOT NULL,
    outcome text, input text NOT NULL, checkpoint text NOT NULL, result text NOT NULL);
CREATE INDEX tasks_by_conversation ON tasks (conversation);
CREATE INDEX open_tasks ON tasks (conversation) WHERE status != 'terminal';
CREATE TABLE incarnations (
    id bigint PRIMARY KEY, kind text NOT NULL, scope text NOT NULL, owner bigint NOT NULL, key text COLLATE "C",
    history text NOT NULL, fork text, created_at bigint NOT NULL, retired_at bigint);
CREATE INDEX incarnations_by_address ON incarnations (owner, scope, kind, left(key, 200), created_at);
CREATE TABLE bases (
    incarnation bigint NOT NULL, seq bigint NOT NULL, number bigint NOT NULL, version bigint NOT NULL,
    value text NOT NULL, PRIMARY KEY (incarnation, seq));
CREATE TABLE deltas (
    incarnation bigint NOT NULL, seq bigint NOT NULL, number bigint NOT NULL, patch text NOT NULL,
    PRIMARY KEY (incarnation, seq));
CREATE TABLE outbox (
    number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, id text NOT NULL, seq bigint NOT NULL, since text,
    status text NOT NULL, path text, reason text, draft text NOT NULL);
CREATE INDEX outbox_by_status ON outbox (status);
CREATE TABLE receipts (writer bigint PRIMARY KEY, token bigint NOT NULL, at timestamptz NOT NULL);
INSERT INTO memhtml_meta VALUES ({FORMAT}, 0);
INSERT INTO conversations VALUES (1, NULL, NULL);
SELECT setval('seqs', 0), setval('ids', 1)
"""
# A table with no key cannot be updated once it is published, and release 1.1 made this one so. Only its owner can
# mend it. If a backup holds the table, that is left to the next client that connects.
_ADD_REPLICA_IDENTITY = """
DO $$ BEGIN
    IF (SELECT relreplident = 'd' FROM pg_class WHERE oid = 'memhtml_meta'::regclass) THEN
        SET LOCAL lock_timeout = '2s';
        ALTER TABLE memhtml_meta REPLICA IDENTITY FULL;
    END IF;
EXCEPTION WHEN insufficient_privilege OR lock_not_available OR deadlock_detected THEN NULL;
END $$
"""
# Without these, a client whose server has vanished would wait for the kernel's default of many minutes.
_DEFAULTS: Final = {
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "30000",
    "application_name": "memhtml",
}
_CONNECT_TIMEOUT: Final = 10
_ADVICE = "Check that the server is running, and that the URL works with psql. Then try again."


class ConnectionLost(Unavailable):
    """The connection is gone, and the server rolls back whatever it had not committed."""


class LockTimedOut(Unavailable):
    """The wait for a lock ran out."""


class Connection(psycopg.Connection[Any]):
    """A connection that can give up. A pooler whose server is away answers the kernel's probes, but not a query."""

    patience: float | None = None
    """How many seconds of silence end the wait for an answer."""

    def wait(self, gen: Generator[Any, Any, T], *args: Any, **kwargs: Any) -> T:
        return super().wait(self._impatient(gen, self.patience) if self.patience else gen, *args, **kwargs)

    def _impatient(self, exchange: Generator[Any, Any, T], patience: float) -> Generator[Any, Any, T]:
        """psycopg resumes an exchange when the socket is ready, and several times a second when it is not."""
        heard = time.monotonic()
        try:
            awaited = next(exchange)
            while True:
                if ready := (yield awaited):
                    heard = time.monotonic()
                elif time.monotonic() - heard > patience:
                    self.close()
                    raise psycopg.OperationalError("the server did not answer in time")
                awaited = exchange.send(ready)
        except StopIteration as done:
            answer: T = done.value
            return answer


class Location:
    """A schema on a server. ``path`` names it in failures, with no user or password."""

    def __init__(
        self, fx: Raise[InvalidLocation], url: str, schema: str, *, wait: float, writes: bool
    ) -> None:
        if not 0 < len(schema.encode(errors="replace")) < 64 or not schema.isprintable():
            reason = "a schema's name must be 1 to 63 bytes of printable text"
            fx.fail(InvalidLocation(reason=reason, advice="Choose another name."))
        try:
            given = {key: str(value) for key, value in conninfo_to_dict(url.strip()).items()}
        except (psycopg.Error, UnicodeError):
            given = {}
        host, port, database = (given.get(key, "") for key in ("host", "port", "dbname"))
        # libpq's own message quotes the URL, and it reads part of a password with a bare @ or / as the host.
        if not given or "@" in host + port + database or not re.fullmatch(r"[\d,]*", port):
            advice = (
                "Write it as postgresql://USER:PASSWORD@HOST:PORT/DATABASE, and percent-encode the password."
            )
            fx.fail(InvalidLocation(reason="the URL is malformed", advice=advice))
        self.schema = schema
        self.path = Path(f"postgresql:{host or 'localhost'}:{port or 5432}", database, schema.lstrip("/"))
        # A standby may lag, so a client that writes must not even read there.
        role = {"target_session_attrs": "read-write"} if writes else {}
        self._given = {"connect_timeout": str(int(min(wait, _CONNECT_TIMEOUT))), **role, **given}
        self.quoted = Identifier(schema).as_string()
        # `search_path` skips a schema that the role may not use, in silence. Naming a table in it gives the cause.
        table = Literal(f"{self.quoted}.memhtml_meta").as_string()
        self.opening = [
            f"SELECT extract(epoch FROM pg_postmaster_start_time()), pg_is_in_recovery(), to_regclass({table})",
            f"SET LOCAL search_path = {self.quoted}",
        ]
        """What each transaction begins with."""
        self.lock = self.lock_for("all")

    def options(self) -> dict[str, Any]:
        """The keyword arguments of a new connection."""
        fixed = {"autocommit": True, "client_encoding": "utf8", "cursor_factory": psycopg.ClientCursor}
        return {**_DEFAULTS, **self._given, **fixed, "prepare_threshold": None}

    def lock_for(self, name: object) -> int:
        """The key of an advisory lock. Those belong to the whole database, so the schema is part of it."""
        digest = hashlib.blake2b(f"memhtml\0{self.schema}\0{name}".encode(), digest_size=8).digest()
        return int.from_bytes(digest) >> 1

    def error(self, error: psycopg.Error, connection: Connection | None) -> Exception:
        """One of `FAULTS` for an error of psycopg's. The first line is kept, since others quote users' data."""
        reason = " ".join((error.diag.message_primary or str(error)).partition("\n")[0].split())
        for name in ("password", "sslpassword"):
            reason = reason.replace(self._given[name], "***") if self._given.get(name) else reason
        state = error.sqlstate or ""
        if (
            connection and state == "25006"
        ):  # the server is read-only, and another connection may find the primary
            connection.close()
        if connection is None or connection.closed:
            return ConnectionLost(reason, _ADVICE)
        if state in ("55P03", "57014"):  # lock_timeout or statement_timeout
            return LockTimedOut(reason, _ADVICE)
        if state == "42501":
            grants = (
                f"`GRANT USAGE ON SCHEMA {self.quoted} TO role`, and `GRANT ALL ON ALL TABLES IN SCHEMA"
                f" {self.quoted} TO role` and the same for `SEQUENCES`"
            )
            return Unavailable(reason, f"Have the owner run {grants}. A new schema or table needs `CREATE`.")
        if state in ("42P01", "42703", "XX001", "XX002") or state.startswith("23"):
            return Damage(reason)  # a table or column is missing, a page is bad, or an id is taken
        return Unavailable(reason, "Remove the cause on the server, then try again.")

    def connect(self) -> "PostgresDatabase":
        """A connection of its own, outside any pool. Raises `ConnectionLost`."""
        try:
            return PostgresDatabase(Connection.connect(**self.options()), self)
        except psycopg.Error as error:
            raise self.error(error, None) from None


@functools.cache
def _translated(sql: str) -> str:
    """A shared statement with psycopg's placeholders, and with lookups by key that can use the index."""
    numbers = itertools.count()
    sql = re.sub(r"\?", lambda _: f"%({next(numbers)})s", sql)
    return re.sub(r"\bkey = (%\(\d+\)s)", r"left(key, 200) = left(\1, 200) AND key = \1", sql)


def _escaped(text: str) -> str:
    """PostgreSQL's text cannot hold NUL, but a key can. This keeps the order of strings, and never changes JSON."""
    return text.replace("\1", "\1\2").replace("\0", "\1\1")


def _unescaped(value: Any) -> Any:
    if type(value) is str and "\1" in value:
        return re.sub("\1(.)", lambda found: chr(ord(found[1]) - 1), value)
    return value


class PostgresDatabase(Database):
    """One connection. Statements that return nothing wait, and are sent with the next query or the commit."""

    OWN_NUMBERS = "OVERRIDING SYSTEM VALUE"

    def __init__(self, connection: Connection, location: Location) -> None:
        self.connection, self._location = connection, location
        self._cursor = psycopg.ClientCursor(connection)
        self._unsent: list[str] = []
        self._process = os.getpid()
        self._life: object = None
        self._opening = self._writes = False
        self.patience: float | None = None
        """How many seconds the server may take over its first answer in a transaction."""

    def _run(self, sql: str, parameters: Sequence[object] = ()) -> None:
        named = {
            str(at): _escaped(value) if isinstance(value, str) else value
            for at, value in enumerate(parameters)
        }
        try:
            self._unsent.append(self._cursor.mogrify(_translated(sql), named) if named else sql)
        except psycopg.Error as error:
            raise self._location.error(error, self.connection) from None

    def _rows(self, sql: str, *parameters: object) -> list[Any]:
        if any(isinstance(value, int) and abs(value) > NO_LIMIT for value in parameters):
            return []
        try:
            self._run(sql, parameters)
        except UnicodeEncodeError:
            return []
        return [tuple(map(_unescaped, row)) for row in self._send()]

    def _send(self) -> list[Any]:
        """Sends the waiting statements in one round trip, and returns the rows of the last."""
        statements, self._unsent = ";".join(self._unsent), []
        if self._process != os.getpid():
            raise Unavailable("a commit that was begun before a fork belongs to the parent", "Commit again.")
        opening, self._opening = self._opening, False
        self.connection.patience = self.patience if opening else None
        try:
            cursor = self._cursor.execute(statements.encode())
            if opening:
                cursor.nextset()
                # The raw bytes are used, since decoding them would slow every transaction.
                opened = cursor.pgresult
                assert opened
                self._life = opened.get_value(0, 0)
                if self._writes and opened.get_value(0, 1) == b"t":
                    self.connection.close()
                    raise ConnectionLost("the server is a standby", _ADVICE)
            while cursor.nextset():
                pass
            return cursor.fetchall() if cursor.rownumber is not None else []
        except psycopg.Error as error:
            raise self._location.error(error, self.connection) from None

    def life(self) -> object:
        if self._opening:
            self._send()
        return self._life

    def last_seq(self) -> int:
        return int(self._rows("SELECT last_value FROM seqs")[0][0])

    def change_mark(self) -> object:
        # Seqs cannot serve, since a commit may become visible after one with a higher seq.
        return self._rows("SELECT pg_current_snapshot()::text")[0][0], self.life()

    def clock(self) -> tuple[int, int]:
        seq, last_id = self._rows("SELECT seqs.last_value, ids.last_value FROM seqs, ids")[0]
        return seq, last_id

    def set_clock(self, seq: int, last_id: int) -> None:
        self.note_commit(None, seq, last_id)
        self._run("SELECT setval(pg_get_serial_sequence('outbox', 'number'), max(number)) FROM outbox")

    def _has_table(self, name: str) -> bool:
        return bool(self._rows("SELECT to_regclass(?)", name)[0][0])

    # Transactions

    def begin_reading(self) -> None:
        self._unsent = ["BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", *self._location.opening]
        self._opening, self._writes = True, False

    def begin(self, wait: float, idle: float) -> None:
        """Begins a transaction in which each statement sees all that was committed before it."""
        self._unsent = [
            "BEGIN ISOLATION LEVEL READ COMMITTED",
            *self._location.opening,
            f"SET LOCAL lock_timeout = {_milliseconds(wait)}",
            f"SET LOCAL idle_in_transaction_session_timeout = {_milliseconds(idle)}",
        ]
        self._opening = self._writes = True

    def commit(self) -> None:
        # A server may be set to answer before its log is on the disk. Its stricter settings are left alone.
        self._run(
            "SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'"
        )
        self._run("COMMIT")
        self._send()

    def rollback(self) -> None:
        """Never raises: a transaction that cannot be rolled back ends with its connection."""
        if self._process == os.getpid() and self.connection.pgconn.transaction_status:
            self._unsent, self._opening = ["ROLLBACK"], False
            try:
                self._send()
            except (Unavailable, Damage):
                self.connection.close()

    def lock(self, key: int) -> None:
        self._rows(f"SELECT pg_advisory_xact_lock({key})")

    def lock_all(self, writer: int) -> tuple[int, int]:
        """Waits until no other commit is running, and returns the last seq and the last id."""
        self._run(f"SELECT pg_advisory_xact_lock({writer}), pg_advisory_xact_lock({self._location.lock})")
        return self.clock()

    def lock_conversation(self, writer: int, id: int) -> tuple[int, list[int], tuple[int, int | None]]:
        """Waits for one conversation. Returns a seq, two ids, and the seqs of the last commits that covered it."""
        self._run(
            f"SELECT pg_advisory_xact_lock({writer}), pg_advisory_xact_lock_shared({self._location.lock})"
        )
        self._run(f"SELECT pg_advisory_xact_lock({self._location.lock_for(id)})")
        own = f"SELECT seq FROM conversations WHERE id = {id}"
        sql = f"SELECT seq, ({own}), nextval('seqs'), nextval('ids'), nextval('ids') FROM memhtml_meta"
        for of_all, of_one, seq, *fresh in self._rows(sql):
            return seq, sorted(fresh), (of_all, of_one)
        raise Damage("the meta row is missing")

    def next_ids(self, count: int) -> list[int]:
        return sorted(id for (id,) in self._rows(f"SELECT nextval('ids') FROM generate_series(1, {count})"))

    def note_commit(self, conversation: int | None, seq: int, last_id: int) -> None:
        """Tells later transactions that this one changed what its lock covers."""
        if conversation is None:
            self._run(f"SELECT setval('seqs', {seq}), setval('ids', {last_id})")
            self._run(f"UPDATE memhtml_meta SET seq = {seq}")
        else:
            self._run(f"UPDATE conversations SET seq = {seq} WHERE id = {conversation}")

    # Receipts: each writer's row holds the token of its last commit. A transaction's id could not stand in for the
    # token, because after a crash the server may give that id to another.

    def leave_receipt(self, writer: int, token: int) -> None:
        update = "UPDATE SET token = excluded.token, at = excluded.at"
        self._run(f"INSERT INTO receipts VALUES ({writer}, {token}, now()) ON CONFLICT (writer) DO {update}")

    def has_receipt(self, writer: int, token: int) -> bool:
        """Whether that commit landed. It first ends the writer's old transaction, or waits for it to finish."""
        held = f"locktype = 'advisory' AND granted AND (classid::bigint << 32 | objid::bigint) = {writer}"
        holder = (
            f"pg_locks JOIN pg_stat_activity USING (pid) WHERE {held} AND state LIKE 'idle in transaction%'"
        )
        self._run(f"SELECT pg_terminate_backend(pid) FROM {holder}")
        self.lock(writer)
        return bool(self._rows(f"SELECT 1 FROM receipts WHERE writer = {writer} AND token = {token}"))

    # The schema

    def recognise(self, fx: Raise[OpenFailure]) -> bool:
        """Returns true if the schema holds durable state and false if it is empty or absent. Otherwise it fails."""
        path, info = self._location.path, self.connection.info
        if info.server_version < _OLDEST_SERVER or info.parameter_status("server_encoding") != "UTF8":
            reason = "durable state needs PostgreSQL 13 or later, and a database whose encoding is UTF8"
            raise Unavailable(reason, "Use another server or database.")
        sql = "SELECT relname FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = ?"
        if not (tables := self._rows(sql, self._location.schema)):
            return False
        if ("memhtml_meta",) not in tables:
            fx.fail(NotAStateFile(path=path, reason="the schema holds another program's tables"))
        match self._rows("SELECT format FROM memhtml_meta"):
            case [(found,)] if found > FORMAT:
                fx.fail(NewerFormat(path=path, found=found, supported=FORMAT))
            case [(found,)] if found == FORMAT:
                return True
        raise Damage("the meta row is missing or malformed")

    def prepare(self, fx: Raise[OpenFailure]) -> None:
        """Creates the schema and its tables if they are missing, mends an earlier release's, and drops old receipts."""
        self.lock(self._location.lock_for("schema"))
        if not self.recognise(fx):
            # CREATE SCHEMA IF NOT EXISTS would need the right to create one even where it exists.
            if not self._rows("SELECT 1 FROM pg_namespace WHERE nspname = ?", self._location.schema):
                self._run(f"CREATE SCHEMA {self._location.quoted}")
            self._run(_SCHEMA)
        elif self.keeps_delivered_drafts():
            self.erase_delivered_drafts()
        old = "SELECT writer FROM receipts WHERE at < now() - interval '7 days' FOR UPDATE SKIP LOCKED"
        self._run(f"DELETE FROM receipts WHERE writer IN ({old})")
        self._run(_ADD_REPLICA_IDENTITY)


def _milliseconds(seconds: float) -> int:
    """A timeout as the server takes it, where 0 would mean none."""
    return int(min(max(seconds * 1000, 1), 2**31 - 1))
