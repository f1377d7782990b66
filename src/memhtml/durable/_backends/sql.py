"""One method for each SQL statement, written so that SQLite and PostgreSQL both accept it.

Methods block, never wait for another writer, and raise one of `_storage.FAULTS`. Placeholders are never numbered,
because early releases of Python 3.12 warn about those.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from memhtml.durable._model import (
    NO_LIMIT,
    Address,
    Conversation,
    DeliveryStatus,
    Entry,
    Incarnation,
    Revision,
    Scope,
    Task,
)
from memhtml.durable._values.strict_json import Damage, load

_TASK = "SELECT id, conversation, kind, status, outcome, input, checkpoint, result FROM tasks"
_ENTRY = "SELECT id, conversation, seq, kind, data FROM entries"
_INCARNATION = "SELECT id, kind, scope, owner, key, history, fork, created_at, retired_at FROM incarnations"
_CONVERSATION = "SELECT id, parent, at FROM conversations"
# A deleted conversation that forks still read from keeps its row, and is marked by a retired value of the empty
# kind, which no definition can have. That needs no new table, so release 1.0 can still open the file.
_MARKER = "owner = conversations.id AND scope = 'conversation' AND kind = ''"
_IS_DELETED = f"EXISTS (SELECT 1 FROM incarnations WHERE {_MARKER})"
# What is left of a draft once it is delivered. Earlier releases can read it.
_BLANK = """'{"title":""}'"""
UNFINISHED = "unfinished_copy"
"""The table that a database has only while a copy into it is under way."""
DISCARDED = "it was discarded"
_KEEPS_TEXT = f"status = 'delivered' AND draft != {_BLANK}"


class Queued(NamedTuple):
    """A row of the outbox table. ``since`` is the tip of the memory store before the first attempt to deliver it."""

    number: int
    id: str
    seq: int
    since: str | None
    status: DeliveryStatus
    path: str | None
    reason: str | None
    draft: str


class Database(ABC):
    """One connection. Any thread may use it, but only one at a time."""

    OWN_NUMBERS = ""
    """The clause that lets an ``INSERT`` give the numbers that the database would otherwise choose."""

    @abstractmethod
    def _rows(self, sql: str, *parameters: object) -> list[Any]:
        """Runs a query. A parameter that the database cannot hold matches no row."""

    @abstractmethod
    def _run(self, sql: str, parameters: Sequence[object] = ()) -> object:
        """Runs a statement that returns nothing, at the latest before the next query or the commit."""

    def _using(self, index: str) -> str:
        """The clause that makes a query use an index, for a database whose planner needs to be told."""
        return ""

    def life(self) -> object:
        """What tells this server from one that took its place, which may lack commits and reuse their numbers."""
        return None

    @abstractmethod
    def last_seq(self) -> int:
        """The highest seq that has been given out."""

    @abstractmethod
    def change_mark(self) -> object:
        """A value that is different after any later commit."""

    @abstractmethod
    def clock(self) -> tuple[int, int]:
        """The last seq and the last id in use."""

    @abstractmethod
    def set_clock(self, seq: int, last_id: int) -> None:
        """Makes the numbers that are given out next follow these, and those in the tables."""

    @abstractmethod
    def _has_table(self, name: str) -> bool: ...

    def unfinished_copy_of(self) -> str | None:
        """The name of the source, if a copy into this database has begun and not ended."""
        if not self._has_table(UNFINISHED):
            return None
        return "".join(source for (source,) in self._rows(f"SELECT source FROM {UNFINISHED}"))

    # Conversations, entries and tasks

    def conversation(self, id: int, *, deleted_too: bool = False) -> Conversation | None:
        condition = "id = ?" if deleted_too else f"id = ? AND NOT {_IS_DELETED}"
        rows = self._rows(f"{_CONVERSATION} WHERE {condition}", id)
        return _conversation(*rows[0]) if rows else None

    def conversations(self) -> list[Conversation]:
        return [
            _conversation(*row) for row in self._rows(f"{_CONVERSATION} WHERE NOT {_IS_DELETED} ORDER BY id")
        ]

    def forks(self, parent: int) -> list[tuple[Conversation, bool]]:
        """Each conversation that was forked from ``parent``, and whether it has been deleted."""
        sql = f"SELECT id, parent, at, {_IS_DELETED} FROM conversations WHERE parent = ?"
        return [(_conversation(*row), bool(deleted)) for *row, deleted in self._rows(sql, parent)]

    def add_conversation(self, made: Conversation) -> None:
        self._run("INSERT INTO conversations VALUES (?, ?, ?)", (made.id, made.parent, made.at))

    def entry_origin(self, id: int) -> tuple[int, int] | None:
        """The conversation that wrote an entry, and the seq of its commit."""
        rows = self._rows("SELECT conversation, seq FROM entries WHERE id = ?", id)
        return (rows[0][0], integer(rows[0][1])) if rows else None

    def entries(self, conversation: int, after: int, last: int, limit: int, *, reverse: bool) -> list[Entry]:
        """The conversation's own entries with ``after < id <= last``."""
        order = "DESC" if reverse else "ASC"
        sql = f"{_ENTRY} WHERE conversation = ? AND id > ? AND id <= ? ORDER BY id {order} LIMIT ?"
        return [
            Entry(id=id, conversation_id=owner, seq=seq, kind=kind, data=load(data))
            for id, owner, seq, kind, data in self._rows(sql, conversation, after, last, limit)
        ]

    def entry_counts(self) -> dict[int, int]:
        return dict(self._rows("SELECT conversation, count(*) FROM entries GROUP BY conversation"))

    def add_entry(self, id: int, conversation: int, seq: int, kind: str, data: str) -> None:
        self._run("INSERT INTO entries VALUES (?, ?, ?, ?, ?)", (id, conversation, seq, kind, data))

    def task(self, id: int) -> Task | None:
        rows = self._rows(f"{_TASK} WHERE id = ?", id)
        return _task(*rows[0]) if rows else None

    def task_status(self, id: int) -> tuple[str, int] | None:
        """The status of a task, and its conversation."""
        rows = self._rows("SELECT status, conversation FROM tasks WHERE id = ?", id)
        return rows[0] if rows else None

    def tasks(self, conversation: int | None, *, ended: bool) -> list[Task]:
        which = "WHERE 1 = 1" if ended else f"{self._using('open_tasks')} WHERE status != 'terminal'"
        where, owner = ("", []) if conversation is None else ("AND conversation = ?", [conversation])
        return [_task(*row) for row in self._rows(f"{_TASK} {which} {where} ORDER BY id", *owner)]

    def add_task(self, made: Task, input: str) -> None:
        self._run(
            "INSERT INTO tasks VALUES (?, ?, ?, ?, NULL, ?, 'null', 'null')",
            (made.id, made.conversation_id, made.kind, made.status, input),
        )

    def set_task(self, id: int, status: str, outcome: str | None, checkpoint: str, result: str) -> None:
        self._run(
            "UPDATE tasks SET status = ?, outcome = ?, checkpoint = ?, result = ? WHERE id = ?",
            (status, outcome, checkpoint, result, id),
        )

    # Incarnations

    def _incarnations(self, where: str, *parameters: object) -> list[Incarnation]:
        return [
            Incarnation(id, Address(kind, scope, owner, key), history, fork, integer(born), died)
            for id, kind, scope, owner, key, history, fork, born, died in self._rows(
                f"{_INCARNATION} WHERE {where}", *parameters
            )
        ]

    def incarnation(self, id: int) -> Incarnation | None:
        return next(iter(self._incarnations("id = ?", id)), None)

    def incarnations(self, kind: str | None = None) -> list[Incarnation]:
        return self._incarnations("kind = coalesce(?, kind) AND kind != '' ORDER BY id", kind)

    def alive(self, address: Address, seq: int = NO_LIMIT) -> Incarnation | None:
        """The incarnation that an address had at the end of commit ``seq``; by default, its current one."""
        key, parts = ("key IS NULL", address[:3]) if address.key is None else ("key = ?", address)
        where = f"kind = ? AND scope = ? AND owner = ? AND {key} AND created_at <= ?"
        for found in self._incarnations(f"{where} ORDER BY created_at DESC, id DESC LIMIT 1", *parts, seq):
            if found.retired_at is None or integer(found.retired_at) > seq:
                return found
        return None

    def all_alive(self, scope: Scope, owner: int, seq: int = NO_LIMIT) -> list[Incarnation]:
        where = "owner = ? AND scope = ? AND created_at <= ? AND (retired_at IS NULL OR retired_at > ?)"
        return self._incarnations(f"{where} ORDER BY id", owner, scope, seq, seq)

    def keys(self, kind: str, scope: Scope, owner: int) -> list[str]:
        where = "kind = ? AND scope = ? AND owner = ? AND key IS NOT NULL AND retired_at IS NULL"
        sql = f"SELECT key FROM incarnations {self._using('live_incarnations')} WHERE {where} ORDER BY key"
        rows = self._rows(sql, kind, scope, owner)
        return [key for (key,) in rows]

    def add_incarnation(self, made: Incarnation) -> None:
        self._run(
            "INSERT INTO incarnations VALUES (?, ?, ?, ?, ?, ?, ?, ?, NULL)",
            (made.id, *made.address, made.history, made.fork, made.created_at),
        )

    def retire(self, incarnation: int, seq: int) -> None:
        self._run("UPDATE incarnations SET retired_at = ? WHERE id = ?", (seq, incarnation))

    # Revisions

    def base_seq(self, incarnation: int, upto: int) -> int | None:
        """The seq of the newest base at or before ``upto``."""
        sql = "SELECT max(seq) FROM bases WHERE incarnation = ? AND seq <= ?"
        seq = self._rows(sql, incarnation, upto)[0][0]
        return None if seq is None else integer(seq)

    def revisions(
        self, incarnation: int, after: int, upto: int, limit: int = NO_LIMIT, *, reverse: bool = False
    ) -> list[Revision]:
        """The first ``limit`` revisions with ``after < seq <= upto``; with ``reverse``, the last, newest first."""
        where, order = "WHERE incarnation = ? AND seq > ? AND seq <= ?", "DESC" if reverse else "ASC"
        sql = (
            f"SELECT number, seq, version, value FROM bases {where} UNION ALL "
            f"SELECT number, seq, NULL, patch FROM deltas {where} ORDER BY seq {order} LIMIT ?"
        )
        return _revisions(self._rows(sql, *(incarnation, after, upto) * 2, limit))

    def add_base(self, incarnation: int, seq: int, number: int, version: int, value: str) -> None:
        self._run("INSERT INTO bases VALUES (?, ?, ?, ?, ?)", (incarnation, seq, number, version, value))

    def add_delta(self, incarnation: int, seq: int, number: int, patch: str) -> None:
        self._run("INSERT INTO deltas VALUES (?, ?, ?, ?)", (incarnation, seq, number, patch))

    def discard_revisions(self, incarnation: int) -> None:
        self._run("DELETE FROM bases WHERE incarnation = ?", (incarnation,))
        self._run("DELETE FROM deltas WHERE incarnation = ?", (incarnation,))

    # Deleting a conversation

    def delete_tasks(self, conversation: int) -> None:
        """Deletes the tasks of a conversation, and all their state."""
        tasks = "SELECT id FROM tasks WHERE conversation = ?"
        self._delete_values(f"scope = 'task' AND owner IN ({tasks})", conversation)
        self._run("DELETE FROM tasks WHERE conversation = ?", (conversation,))

    def truncate(self, conversation: int, last_entry: int, seq: int) -> None:
        """Keeps only the entries up to ``last_entry``, and the history of state as of those. Retires all state."""
        self._run("DELETE FROM entries WHERE conversation = ? AND id > ?", (conversation, last_entry))
        kept = self._rows("SELECT max(seq) FROM entries WHERE conversation = ?", conversation)[0][0] or 0
        owned = "owner = ? AND scope = 'conversation' AND kind != ''"
        self._delete_values(f"{owned} AND (history = 'latest' OR created_at > ?)", conversation, kept)
        for table in ("bases", "deltas"):
            values = f"SELECT id FROM incarnations WHERE {owned}"
            self._run(
                f"DELETE FROM {table} WHERE incarnation IN ({values}) AND seq > ?", (conversation, kept)
            )
        self._run(
            f"UPDATE incarnations SET retired_at = ? WHERE {owned} AND retired_at IS NULL",
            (seq, conversation),
        )

    def mark_deleted(self, conversation: int, id: int, seq: int) -> None:
        self.add_incarnation(
            Incarnation(id, Address("", "conversation", conversation, None), "latest", None, seq)
        )
        self.retire(id, seq)

    def delete_conversation(self, id: int) -> None:
        """Deletes the row of a conversation, with its entries and state."""
        self._delete_values("owner = ? AND scope = 'conversation'", id)
        self._run("DELETE FROM entries WHERE conversation = ?", (id,))
        self._run("DELETE FROM conversations WHERE id = ?", (id,))

    def _delete_values(self, where: str, *parameters: object) -> None:
        values = f"SELECT id FROM incarnations WHERE {where}"
        for table in ("bases", "deltas"):
            self._run(f"DELETE FROM {table} WHERE incarnation IN ({values})", parameters)
        self._run(f"DELETE FROM incarnations WHERE {where}", parameters)

    # The outbox

    def enqueue(self, id: str, seq: int, draft: str) -> None:
        self._run("INSERT INTO outbox (id, seq, status, draft) VALUES (?, ?, 'pending', ?)", (id, seq, draft))

    def outbox(self, status: DeliveryStatus | None) -> list[Queued]:
        where, wanted = ("WHERE status = ?", [status]) if status else ("", [])
        return [Queued(*row) for row in self._rows(f"SELECT * FROM outbox {where} ORDER BY number", *wanted)]

    def count_pending(self) -> int:
        return integer(self._rows("SELECT count(*) FROM outbox WHERE status = 'pending'")[0][0])

    def claim(self, number: int, since: str) -> str:
        """Sets the ``since`` of an outbox row unless it is already set, and returns the value that it then has."""
        self._run("UPDATE outbox SET since = ? WHERE number = ? AND since IS NULL", (since, number))
        return self.queued(number).since or since

    def settle(self, number: int, status: DeliveryStatus, path: str | None, reason: str | None) -> Queued:
        """Records the outcome of a delivery and returns the row. A delivered row loses its draft, and is final."""
        sql = "UPDATE outbox SET status = ?, path = ?, reason = ? WHERE number = ? AND status != 'delivered'"
        self._run(sql, (status, path, reason, number))
        self._run(f"UPDATE outbox SET draft = {_BLANK} WHERE number = ? AND {_KEEPS_TEXT}", (number,))
        return self.queued(number)

    def discard(self, id: str) -> bool:
        """Erases the text of a refused memory, and returns whether there is one with this id."""
        where = "WHERE id = ? AND status = 'refused'"
        found = bool(self._rows(f"SELECT 1 FROM outbox {where}", id))
        if found:
            self._run(f"UPDATE outbox SET draft = {_BLANK}, reason = ? {where}", (DISCARDED, id))
        return found

    def keeps_delivered_drafts(self) -> bool:
        """Whether release 1.0 or 1.1 has left the text of a delivered memory."""
        return bool(self._rows(f"SELECT 1 FROM outbox WHERE {_KEEPS_TEXT} LIMIT 1"))

    def erase_delivered_drafts(self) -> None:
        self._run(f"UPDATE outbox SET draft = {_BLANK} WHERE {_KEEPS_TEXT}")

    def delivered_paths(self) -> list[tuple[str, str]]:
        """The id and the path of each delivered row that names its record by a path, as earlier releases did."""
        where = "status = 'delivered' AND substr(path, 1, 3) != 'id:'"
        return [(id, path) for id, path in self._rows(f"SELECT id, path FROM outbox WHERE {where}")]

    def rename_delivered(self, names: Mapping[str, str | None]) -> None:
        """Gives delivered rows, by their ids, another ``path``."""
        rows = self._rows("SELECT id, number FROM outbox WHERE status = 'delivered'")
        for id, number in rows:
            if id in names:
                self._run("UPDATE outbox SET path = ? WHERE number = ?", (names[id], number))

    def queued(self, number: int) -> Queued:
        for row in self._rows("SELECT * FROM outbox WHERE number = ?", number):
            return Queued(*row)
        raise Damage("a queued memory is missing")


def integer(value: object) -> int:
    if type(value) is not int:
        raise Damage("a row holds something else where a number belongs")
    return value


def _revisions(rows: Sequence[Any]) -> list[Revision]:
    for number, seq, version, content in rows:
        if not (
            type(number) is type(seq) is int and type(content) is str and isinstance(version, int | None)
        ):
            raise Damage("a revision is malformed")
    return list(map(Revision._make, rows))


def _conversation(id: Any, parent: Any, at: Any) -> Conversation:
    if parent is not None and max(integer(parent), integer(at)) >= id:
        raise Damage(f"conversation {id} is forked from a later one")
    return Conversation(id=id, parent=parent, at=at)


def _task(id: Any, conversation: Any, kind: str, status: Any, outcome: Any, *texts: str) -> Task:
    input, checkpoint, result = map(load, texts)
    return Task(
        id=id,
        conversation_id=conversation,
        kind=kind,
        input=input,
        status=status,
        checkpoint=checkpoint,
        outcome=outcome,
        result=result,
    )
