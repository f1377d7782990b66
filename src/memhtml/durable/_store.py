"""`StateStore`: the public face of an open state file."""

from __future__ import annotations

import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, Final, Self, TypeAlias, TypeVar, final, overload

from returns.io import IOFailure, IOResult, IOSuccess
from returns.maybe import Maybe, Nothing, Some
from returns.result import Result

from memhtml._core.os.threads import in_thread
from memhtml.durable._committing import Committer
from memhtml.durable._definitions import (
    ConversationFamily,
    Definition,
    Family,
    Ref,
    SessionFamily,
    TaskFamily,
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
    Refusal,
)
from memhtml.durable._file import StateFile
from memhtml.durable._following import Follower
from memhtml.durable._model import (
    Conversation,
    ConversationId,
    DeliveryStatus,
    Durability,
    Entry,
    EntryId,
    Task,
    TaskId,
)
from memhtml.durable._opening import FAULTS, fault
from memhtml.durable._outbox import Delivery, delivery_of
from memhtml.durable._sql import Database
from memhtml.durable._transcript import origin, page
from memhtml.durable._tx import Tx
from memhtml.durable._values import Stored, check_semantics, rebuild, value_of
from memhtml.durable._watch import Live, Watch
from memhtml.effect import Raise, uninterruptible

if TYPE_CHECKING:
    from memhtml.store import Store

A = TypeVar("A")
T = TypeVar("T")
E = TypeVar("E")

_Answer: TypeAlias = Result[T, E] | IOResult[T, E]

_BUFFER: Final = 100
_POLL: Final = timedelta(milliseconds=50)


@final
class StateStore:
    """Conversations, tasks and typed state in one SQLite file, which any number of processes may share.

    Get one from `open`, and `close` it or use it with ``async with``.
    """

    def __init__(self, file: StateFile) -> None:
        self._file = file
        self._committer = Committer(file)

    @classmethod
    async def open(
        cls,
        path: Path | str,
        *,
        durability: Durability = "full",
        wait: timedelta = timedelta(seconds=30),
    ) -> IOResult[StateStore, OpenFailure]:
        """Open a state file, creating it and its folder if need be.

        With ``durability="full"`` a commit survives power loss. With ``"normal"`` it survives any crash of the
        process, and is much quicker. ``wait`` bounds each wait for other writers.
        """
        if durability not in ("full", "normal"):
            raise ValueError(f"durability must be 'full' or 'normal', not {durability!r}")
        path = Path(os.path.realpath(os.path.expanduser(path)))
        try:
            with uninterruptible():
                file = await in_thread(StateFile, path, durability, wait.total_seconds())
        except Refusal as refusal:
            return _failure(refusal)
        except FAULTS as error:
            return IOFailure(fault(path, "durable.open", error))
        return IOSuccess(cls(file))

    @property
    def path(self) -> Path:
        """The file."""
        return self._file.path

    async def close(self) -> None:
        """Refuse new work, let accepted commits finish, and end every watch. It may be called again."""
        await self._file.close(wait=not self._committer.is_nested())

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.close()

    @overload
    async def commit(
        self, body: Callable[[Tx], _Answer[T, E] | Awaitable[_Answer[T, E]]]
    ) -> IOResult[T, E | CommitFailure]: ...
    @overload
    async def commit(self, body: Callable[[Tx], Awaitable[None] | None]) -> IOResult[None, CommitFailure]: ...
    async def commit(self, body: Callable[[Tx], Any]) -> IOResult[Any, Any]:
        """Call ``body`` once, holding the file's write lock, and store all that it wrote or nothing.

        It may be plain or ``async``, and gives nothing, or a result that becomes the commit's. Nothing is stored
        if it gives a failure or raises, or if any `Tx` method failed. Once it has returned, cancelling does not
        stop the commit.
        """
        return await self._committer.commit(body)

    async def snapshot(self, ref: Ref[A]) -> IOResult[Maybe[A], ReadFailure]:
        """The committed value, or ``Nothing`` if it was never created or is retired. Never creates."""
        read = self._reader_of(ref)
        return await self._read(lambda db: read(db).map(lambda found: found[1]))

    async def snapshot_as_of(self, ref: Ref[A], at: EntryId) -> IOResult[Maybe[A], AsOfFailure]:
        """A rewindable value as it was at the end of the commit that wrote the entry ``at``.

        For an entry that a fork inherited, that is the value in the conversation that wrote it.
        """

        def read(db: Database) -> Maybe[A]:
            if ref.definition.history != "rewindable":
                raise Refusal(NotRewindable(address=ref.address))
            author, seq = origin(db, ref.address.owner, at)
            found = db.alive(ref.address._replace(owner=author), seq)
            if found is None:
                return Nothing
            check_semantics(ref.definition, found)
            return Some(value_of(ref.definition, rebuild(db, found, seq)))

        return await self._read(read)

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
        """As `watch`, giving a `Live`: values without patches."""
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
        return await self._read(lambda db: page(db, conversation_id, after, before, limit, reverse))

    async def conversation(
        self, conversation_id: ConversationId
    ) -> IOResult[Maybe[Conversation], FileFailure]:
        """One conversation."""
        return await self._read(lambda db: Maybe.from_optional(db.conversation(conversation_id)))

    async def conversations(self) -> IOResult[tuple[Conversation, ...], FileFailure]:
        """Every conversation, oldest first."""
        return await self._read(lambda db: tuple(db.conversations()))

    async def task(self, task_id: TaskId) -> IOResult[Maybe[Task], FileFailure]:
        """One task."""
        return await self._read(lambda db: Maybe.from_optional(db.task(task_id)))

    async def tasks(
        self, conversation_id: ConversationId | None = None, *, ended: bool = True
    ) -> IOResult[tuple[Task, ...], FileFailure]:
        """The tasks of one conversation or of all, oldest first; with ``ended=False``, those left to do."""
        return await self._read(lambda db: tuple(db.tasks(conversation_id, ended=ended)))

    async def deliver(
        self, store: Store, *, retry_refused: bool = False
    ) -> IOResult[tuple[Delivery, ...], DeliveryFailure]:
        """Write the memories that `Tx.remember` queued to ``store``, in order and each exactly once.

        Answers what became of each. One that the store refuses is kept, and offered again only with
        ``retry_refused``. A lock or I/O failure is retried a few times; then the rest wait for the next call.
        """
        from memhtml.durable._delivering import deliver

        if self._committer.is_nested():
            return IOFailure(NestedCommit())
        try:
            return IOSuccess(await deliver(self._file, store, retry_refused=retry_refused))
        except Refusal as refusal:
            return _failure(refusal)

    async def deliveries(
        self, *, status: DeliveryStatus | None = None
    ) -> IOResult[tuple[Delivery, ...], FileFailure]:
        """Every memory that was ever queued, or those with one status, oldest first."""
        return await self._read(lambda db: tuple(map(delivery_of, db.outbox(status))))

    async def _read(self, query: Callable[[Database], T]) -> IOResult[T, Any]:
        try:
            return IOSuccess(await self._file.read(query))
        except Refusal as refusal:
            return _failure(refusal)

    def _reader_of(self, ref: Ref[A]) -> Callable[[Database], Maybe[tuple[Stored, A]]]:
        # Taken before the read begins, so that it is no newer than what the read sees.
        known = self._file.cache.hint(ref.address)

        def read(db: Database) -> Maybe[tuple[Stored, A]]:
            found = db.alive(ref.address)
            if found is None:
                return Nothing
            stored = rebuild(db, found, known=known)
            return Some((stored, value_of(ref.definition, stored)))

        return read

    @asynccontextmanager
    async def _follow(
        self,
        fx: Raise[ReadFailure],
        ref: Ref[A],
        view: Callable[[Definition[A], Follower, A], T],
        buffer: int,
        poll: timedelta,
    ) -> AsyncIterator[Maybe[T]]:
        if buffer < 1 or poll <= timedelta(0):
            raise ValueError("buffer and poll must be positive")
        found = (await fx(self._read(self._reader_of(ref)))).value_or(None)
        if found is None:
            yield Nothing
            return
        stored, value = found
        follower = Follower(self._file, stored, buffer, poll.total_seconds())
        made = view(ref.definition, follower, value)
        with self._committer.telling(follower):
            yield Some(made)


def _failure(refusal: Refusal) -> IOResult[Any, Any]:
    return IOFailure(refusal.failure)
