"""`StateStore`, the public interface of durable state."""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, Final, Self, TypeAlias, TypeVar, final, get_args, overload

from returns.io import IOFailure, IOResult, IOSuccess
from returns.maybe import Maybe, Nothing, Some
from returns.result import Result

from memhtml._core.os.arguments import duration, flag, number, one_of, string, user_id_of, whole_number
from memhtml._core.os.threads import in_thread
from memhtml.durable._backends.choice import file_of, load_server
from memhtml.durable._backends.file import StateFile
from memhtml.durable._backends.revisions import Stored, check_semantics, rebuild, value_of
from memhtml.durable._backends.sql import Database
from memhtml.durable._backends.storage import DEFAULT_SCHEMA, FAULTS, Storage, fault
from memhtml.durable._definitions import (
    ConversationFamily,
    Definition,
    Family,
    Ref,
    SessionFamily,
    TaskFamily,
    as_ref,
    owner_of,
)
from memhtml.durable._failures import (
    AsOfFailure,
    CommitFailure,
    ConversationNotFound,
    DeliveryFailure,
    FileFailure,
    NestedCommit,
    NotRewindable,
    OpenFailure,
    ReadFailure,
)
from memhtml.durable._model import (
    NO_LIMIT,
    Conversation,
    ConversationId,
    DeliveryStatus,
    Durability,
    Entry,
    EntryId,
    Task,
    TaskId,
    as_id,
)
from memhtml.durable._old_paths import OldPaths
from memhtml.durable._outbox import Delivery, deliver, delivery_of, discard_all
from memhtml.durable._transaction import Committer, Tx
from memhtml.durable._transcript import origin, page
from memhtml.durable._watch import Follower, Live, Watch
from memhtml.effect import Do, Raise, uninterruptible
from memhtml.effect.events import observed_methods

if TYPE_CHECKING:
    from memhtml.store import Store, Stores

A = TypeVar("A")
T = TypeVar("T")
E = TypeVar("E")

_Answer: TypeAlias = Result[T, E] | IOResult[T, E]

_BUFFER: Final = 100
_POLL: Final = timedelta(milliseconds=50)


@final
@observed_methods("durable.")
class StateStore:
    """Conversations, tasks and typed state in a database that any number of processes may share.

    Get one from `open` (a SQLite file) or `connect` (PostgreSQL), and `close` it or use it with ``async with``.
    """

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._committer = Committer(storage)
        self._old_paths = OldPaths(storage)

    @classmethod
    async def open(
        cls,
        path: Path | str,
        *,
        durability: Durability = "full",
        wait: timedelta = timedelta(seconds=30),
    ) -> IOResult[StateStore, OpenFailure]:
        """Opens a state file, and creates it and its folder if they are missing.

        With ``durability="full"`` a commit survives power loss. With ``"normal"`` it survives any crash of the
        process, and is much quicker. ``wait`` bounds each wait for other writers.
        """
        if durability not in ("full", "normal"):
            raise ValueError(f"durability must be 'full' or 'normal', not {durability!r}")
        timeout = duration("wait", wait).total_seconds()
        with Do[OpenFailure]() as fx:
            path = file_of(fx, path)
            try:
                with uninterruptible():
                    return IOSuccess(cls(await in_thread(StateFile, fx, path, durability, timeout)))
            except FAULTS as error:
                fx.fail(fault(path, "durable.open", error))
        return IOFailure(fx.failure)

    @classmethod
    async def connect(
        cls,
        url: str,
        *,
        schema: str = DEFAULT_SCHEMA,
        wait: timedelta = timedelta(seconds=30),
        idle_timeout: timedelta = timedelta(seconds=20),
        connections: int = 8,
    ) -> IOResult[StateStore, OpenFailure]:
        """Connects to PostgreSQL 13 or later, and creates ``schema`` and its tables if they are missing.

        It needs the ``postgres`` extra. ``wait`` bounds each wait for other writers, or for a server that is away.
        The server ends a commit whose client is silent for ``idle_timeout``, which frees a dead client's lock. Up to
        ``connections`` commits, and as many reads, run at once.
        """
        timeout, idle = (
            duration("wait", wait).total_seconds(),
            duration("idle_timeout", idle_timeout).total_seconds(),
        )
        url, schema, connections = (
            string("url", url),
            string("schema", schema),
            whole_number("connections", connections),
        )
        if connections < 1 or idle < 0.001:
            raise ValueError("connections and idle_timeout must be positive")
        with Do[OpenFailure]() as fx, uninterruptible():
            server = await in_thread(load_server, fx)
            return IOSuccess(cls(await in_thread(server, fx, url, schema, timeout, idle, connections)))
        return IOFailure(fx.failure)

    @property
    def path(self) -> Path:
        """The absolute path of the state file. For PostgreSQL, it names the server, the database and the schema."""
        return self._storage.path

    @property
    def generation(self) -> int:
        """A number that rises when a call finds that PostgreSQL has restarted or failed over. For SQLite it is 0.

        A server that took over may lack the last commits and use their ids again, so drop what you cached earlier.
        """
        return self._storage.generation

    async def close(self) -> None:
        """Refuses new work, lets accepted commits finish and ends every watch. Closing twice is harmless."""
        await self._storage.close(wait=not self._committer.is_nested())

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.close()

    @overload
    async def commit(
        self,
        body: Callable[[Tx], _Answer[T, E] | Awaitable[_Answer[T, E]]],
        *,
        conversation: ConversationId | None = None,
    ) -> IOResult[T, E | CommitFailure]: ...
    @overload
    async def commit(
        self, body: Callable[[Tx], Awaitable[None] | None], *, conversation: ConversationId | None = None
    ) -> IOResult[None, CommitFailure]: ...
    async def commit(
        self, body: Callable[[Tx], Any], *, conversation: ConversationId | None = None
    ) -> IOResult[Any, Any]:
        """Calls ``body`` once while holding the write lock, and stores all that it wrote or nothing.

        ``body`` may be plain or ``async``. It returns nothing, or a result that becomes the commit's own. Nothing
        is stored if it returns a failure or raises, or if any `Tx` method failed. Once it has returned,
        cancellation does not stop the commit.

        With ``conversation``, the commit may touch only that conversation and its tasks, and queue memories.
        Anything else is an `InvalidValue`. On PostgreSQL such commits to different conversations run at once.
        """
        scope = None if conversation is None else as_id(conversation)
        fx: Do[CommitFailure] = Do()
        with fx:
            return IOSuccess(await self._committer.commit(fx, body, scope))
        return IOFailure(fx.failure)

    async def delete_conversation(self, conversation_id: ConversationId) -> IOResult[None, CommitFailure]:
        """Deletes a conversation in a commit of its own. See `Tx.delete_conversation`."""
        id = ConversationId(as_id(conversation_id))
        return await self.commit(lambda tx: tx.delete_conversation(id))

    async def snapshot(self, ref: Ref[A]) -> IOResult[Maybe[A], ReadFailure]:
        """Reads the committed value, or ``Nothing`` if it was never created or is retired. It creates no value."""
        with Do[ReadFailure]() as fx:
            found = await self._current(fx, ref)
            return IOSuccess(Some(found[1]) if found else Nothing)
        return IOFailure(fx.failure)

    async def snapshot_as_of(self, ref: Ref[A], at: EntryId) -> IOResult[Maybe[A], AsOfFailure]:
        """A rewindable value as it was at the end of the commit that wrote the entry ``at``.

        For an entry that a fork inherited, that is the value in the conversation that wrote it.
        """
        ref, entry_id = as_ref(ref), as_id(at)

        def read(db: Database) -> Maybe[A]:
            if ref.definition.history != "rewindable":
                fx.fail(NotRewindable(address=ref.address))
            author, seq = origin(fx, db, ref.address.owner, entry_id)
            found = db.alive(ref.address._replace(owner=author), seq)
            if found is None:
                return Nothing
            check_semantics(fx, ref.definition, found)
            return Some(value_of(fx, ref.definition, rebuild(db, found, seq)))

        with Do[AsOfFailure]() as fx:
            return IOSuccess(await self._storage.read(fx, read))
        return IOFailure(fx.failure)

    @overload
    async def keys(self, family: SessionFamily[Any, Any]) -> IOResult[tuple[str, ...], FileFailure]: ...
    @overload
    async def keys(
        self, family: ConversationFamily[Any, Any], owner: ConversationId
    ) -> IOResult[tuple[str, ...], FileFailure]: ...
    @overload
    async def keys(
        self, family: TaskFamily[Any, Any], owner: TaskId
    ) -> IOResult[tuple[str, ...], FileFailure]: ...
    async def keys(self, family: Family, owner: int | None = None) -> IOResult[tuple[str, ...], FileFailure]:
        """The keys of a family's members, sorted."""
        id = owner_of(family, owner)
        return await self._read(lambda db: tuple(db.keys(family.kind, family.scope, id)))

    def watch(
        self, fx: Raise[ReadFailure], ref: Ref[A], *, buffer: int = _BUFFER, poll: timedelta = _POLL
    ) -> AbstractAsyncContextManager[Maybe[Watch[A]]]:
        """``async with`` gives a `Watch` of the value, or ``Nothing`` if there is none. Never creates.

        More than ``buffer`` unread frames collapse into one. Other processes' commits show within ``poll``.
        """
        return self._follow(fx, ref, Watch, buffer, poll)

    def live(
        self, fx: Raise[ReadFailure], ref: Ref[A], *, buffer: int = _BUFFER, poll: timedelta = _POLL
    ) -> AbstractAsyncContextManager[Maybe[Live[A]]]:
        """Like `watch`, but gives a `Live`, whose results hold whole values, without patches."""
        return self._follow(fx, ref, Live, buffer, poll)

    async def entries(
        self,
        conversation_id: ConversationId,
        *,
        after: EntryId | None = None,
        before: EntryId | None = None,
        limit: int | None = None,
        reverse: bool = False,
    ) -> IOResult[tuple[Entry, ...], FileFailure | ConversationNotFound]:
        """The entries that a conversation sees, inherited ones too, oldest first unless ``reverse``.

        For the next page, pass the last id as ``after``, or with ``reverse`` as ``before``.
        """

        def read(db: Database) -> tuple[Entry, ...]:
            return page(fx, db, conversation_id, after, before, limit, reverse)

        with Do[FileFailure | ConversationNotFound]() as fx:
            return IOSuccess(await self._storage.read(fx, read))
        return IOFailure(fx.failure)

    async def conversation(
        self, conversation_id: ConversationId
    ) -> IOResult[Maybe[Conversation], FileFailure]:
        """The conversation with this id, or ``Nothing``."""
        return await self._read(lambda db: Maybe.from_optional(db.conversation(as_id(conversation_id))))

    async def conversations(self) -> IOResult[tuple[Conversation, ...], FileFailure]:
        """Every conversation, oldest first."""
        return await self._read(lambda db: tuple(db.conversations()))

    async def task(self, task_id: TaskId) -> IOResult[Maybe[Task], FileFailure]:
        """The task with this id, or ``Nothing``."""
        return await self._read(lambda db: Maybe.from_optional(db.task(as_id(task_id))))

    async def tasks(
        self, conversation_id: ConversationId | None = None, *, ended: bool = True
    ) -> IOResult[tuple[Task, ...], FileFailure]:
        """The tasks of one conversation or of all, oldest first; with ``ended=False``, those left to do."""
        id = None if conversation_id is None else as_id(conversation_id)
        return await self._read(lambda db: tuple(db.tasks(id, ended=flag("ended", ended))))

    async def deliver(
        self, store: Store | Stores, *, retry_refused: bool = False
    ) -> IOResult[tuple[Delivery, ...], DeliveryFailure]:
        """Writes the memories that `Tx.remember` queued to ``store``, in order and each exactly once.

        Returns the outcome for each. A memory that the store refuses is kept, and is offered again only with
        ``retry_refused``. A lock or I/O failure is retried a few times; after that the rest wait for the next call.

        A memory for a ``user_id`` goes only to that user's store of `Stores`, and any other only to a `Store`. It is
        erased if the user has been forgotten. If one user's store fails, just that user's memories stay pending.
        """
        retry_refused = flag("retry_refused", retry_refused)
        with Do[DeliveryFailure]() as fx:
            if self._committer.is_nested():
                fx.fail(NestedCommit())
            return IOSuccess(
                await deliver(fx, self._storage, self._old_paths, store, retry_refused=retry_refused)
            )
        return IOFailure(fx.failure)

    async def deliveries(
        self, *, status: DeliveryStatus | None = None
    ) -> IOResult[tuple[Delivery, ...], FileFailure]:
        """Every memory that was ever queued, or those with one status, oldest first. A delivered one has no text."""
        status = one_of("status", status, get_args(DeliveryStatus)) if status else None
        return await self._read(lambda db: tuple(map(delivery_of, db.outbox(status))))

    async def discard(self, delivery_id: str) -> IOResult[bool, FileFailure | NestedCommit]:
        """Erases the text of a refused memory, which is never offered again. False if no refused one has this id."""
        delivery_id = string("delivery_id", delivery_id)
        with Do[FileFailure | NestedCommit]() as fx:
            if self._committer.is_nested():
                fx.fail(NestedCommit())
            async with self._storage.delivering(fx):
                found = await self._storage.write(fx, lambda db: db.discard(delivery_id))
            await self._storage.erase_log(fx)
            return IOSuccess(found)
        return IOFailure(fx.failure)

    async def discard_for(self, user_id: str) -> IOResult[int, FileFailure | NestedCommit]:
        """Erases the text and the id in each of this user's memories that is not delivered, and counts them."""
        user_id = user_id_of("user_id", user_id)
        with Do[FileFailure | NestedCommit]() as fx:
            if self._committer.is_nested():
                fx.fail(NestedCommit())
            return IOSuccess(await discard_all(fx, self._storage, user_id))
        return IOFailure(fx.failure)

    async def _read(self, query: Callable[[Database], T]) -> IOResult[T, FileFailure]:
        with Do[FileFailure]() as fx:
            return IOSuccess(await self._storage.read(fx, query))
        return IOFailure(fx.failure)

    async def _current(self, fx: Raise[ReadFailure], ref: Ref[A]) -> tuple[Stored, A] | None:
        """The newest committed revision at a ref, and its decoded value."""
        # This is taken before the read transaction begins, so it cannot be newer than what that sees.
        known = self._storage.cache.hint(as_ref(ref).address)

        def read(db: Database) -> tuple[Stored, A] | None:
            found = db.alive(ref.address)
            if found is None:
                return None
            stored = rebuild(db, found, known=known)
            return stored, value_of(fx, ref.definition, stored)

        return await self._storage.read(fx, read)

    @asynccontextmanager
    async def _follow(
        self,
        fx: Raise[ReadFailure],
        ref: Ref[A],
        view: Callable[[Definition[A], Follower, A], T],
        buffer: int,
        poll: timedelta,
    ) -> AsyncIterator[Maybe[T]]:
        # The follower asks the database for one row more than the buffer holds, which must fit in 64 bits.
        buffer = int(min(number("buffer", buffer), NO_LIMIT - 1))
        if buffer < 1 or duration("poll", poll) <= timedelta(0):
            raise ValueError("buffer and poll must be positive")
        found = await self._current(fx, ref)
        if found is None:
            yield Nothing
            return
        stored, value = found
        follower = Follower(self._storage, stored, buffer, poll.total_seconds())
        made = view(ref.definition, follower, value)
        with self._committer.subscribed(follower):
            yield Some(made)
