"""`Tx`, and the steps of one commit from taking the write lock to notifying the watchers."""

from __future__ import annotations

import os
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import datetime
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar, final, get_args, overload

from returns.io import IOResult
from returns.maybe import Maybe
from returns.result import Failure, Result, Success

from memhtml._core.os.arguments import flag
from memhtml._core.os.forks import in_forked_child
from memhtml._core.os.points import ACTIVE, reach
from memhtml.durable._backends.revisions import invalid
from memhtml.durable._backends.storage import FAULTS, Storage
from memhtml.durable._definitions import ConversationFamily, Family, Ref, SessionFamily, TaskFamily, owner_of
from memhtml.durable._failures import (
    CallbackFailed,
    CommitFailure,
    FileFailure,
    InvalidValue,
    NestedCommit,
    ReadAfterWrite,
    TxFailure,
    TxSettled,
)
from memhtml.durable._model import (
    ROOT_CONVERSATION,
    Conversation,
    ConversationId,
    Entry,
    EntryId,
    Json,
    Task,
    TaskId,
    TaskOutcome,
    TaskStatus,
    as_id,
)
from memhtml.durable._outbox import draft_json, draft_problem
from memhtml.durable._staging import Change, Staging
from memhtml.durable._transcript import origin, page
from memhtml.durable._values.strict_json import Misfit, dump, strict
from memhtml.durable._watch import Follower
from memhtml.effect import Do, Raise
from memhtml.effect.events import logger

if TYPE_CHECKING:
    from memhtml.record import Draft

A = TypeVar("A")
P = ParamSpec("P")


@final
class Tx:
    """One transaction, which `StateStore.commit` passes to its function. All its writes are stored, or none.

    If a method fails, the whole commit fails with that failure, so a result may be ignored or unwrapped.
    """

    def __init__(self, storage: Storage, staging: Staging) -> None:
        self._storage = storage
        self._db = staging.db
        self._staging = staging
        self._failure: TxFailure | None = None
        self._settled = self._wrote = self._wrote_records = False

    def get(self, ref: Ref[A]) -> Result[A, TxFailure]:
        """The value, with this transaction's changes. An absent one is made by ``initial`` and stored."""
        return self._attempt(self._staging.access, ref)

    def update(self, ref: Ref[A], change: Callable[[A], A]) -> Result[A, TxFailure]:
        """`get`, then replace the value with ``change(value)``, which may edit its argument and return it."""
        return self._attempt(self._staging.access, ref, change)

    def retire(self, ref: Ref[Any]) -> Result[None, TxFailure]:
        """Ends the value, if there is one. The next access starts again from ``initial``."""
        return self._attempt(self._staging.retire, ref)

    @overload
    def keys(self, family: SessionFamily[Any, Any]) -> Result[tuple[str, ...], TxFailure]: ...
    @overload
    def keys(
        self, family: ConversationFamily[Any, Any], owner: ConversationId
    ) -> Result[tuple[str, ...], TxFailure]: ...
    @overload
    def keys(self, family: TaskFamily[Any, Any], owner: TaskId) -> Result[tuple[str, ...], TxFailure]: ...
    def keys(self, family: Family, owner: int | None = None) -> Result[tuple[str, ...], TxFailure]:
        """The keys of a family's members, sorted, with this transaction's changes."""
        id = owner_of(family, owner)
        return self._attempt(self._staging.keys, family, id)

    def create_conversation(self) -> Result[Conversation, TxFailure]:
        """Start an empty conversation."""
        return self._attempt(self._add_conversation, None, None)

    def fork(self, conversation_id: ConversationId, *, at: EntryId) -> Result[Conversation, TxFailure]:
        """Branch off at a committed entry. State is copied as each value's ``fork`` policy says."""
        return self._attempt(self._fork, conversation_id, EntryId(as_id(at)))

    def delete_conversation(self, conversation_id: ConversationId) -> Result[None, TxFailure]:
        """Deletes a conversation with its entries, tasks and state. Memories that it queued are still delivered.

        Its forks stay whole: the entries that they inherited, and its state as of those, last until they go too.
        """
        return self._attempt(self._delete_conversation, conversation_id)

    def append(
        self, conversation_id: ConversationId, kind: str, data: Json = None
    ) -> Result[Entry, TxFailure]:
        """Add an entry to the transcript. ``data`` is any strict JSON."""
        return self._attempt(self._append, conversation_id, kind, data)

    def create_task(
        self, conversation_id: ConversationId, kind: str, input: Json = None
    ) -> Result[Task, TxFailure]:
        """Add a pending task."""
        return self._attempt(self._create_task, conversation_id, kind, input)

    def set_task(
        self,
        task_id: TaskId,
        *,
        status: TaskStatus,
        checkpoint: Json = None,
        outcome: TaskOutcome | None = None,
        result: Json = None,
    ) -> Result[Task, TxFailure]:
        """Replaces the task's status, checkpoint, outcome and result.

        The statuses ``completing`` and ``terminal`` need an outcome, and ``terminal`` retires the task's state.
        """
        return self._attempt(self._set_task, task_id, status, checkpoint, outcome, result)

    def remember(
        self, draft: Draft, *, check: bool = False, user_id: str | None = None, at: datetime | None = None
    ) -> Result[str, TxFailure]:
        """Queues a memory for `StateStore.deliver`, and returns the id of its `Delivery`.

        A draft that no store would accept is queued with a ``RuntimeWarning``, and refused on delivery. With
        ``check``, it fails the commit with `InvalidValue` instead.

        With ``user_id``, it is for that user's store of `Stores`. It is dropped if they are forgotten after ``at``,
        which by default is now.
        """
        return self._attempt(self._remember, draft, flag("check", check), user_id, at)

    def conversation(self, conversation_id: ConversationId) -> Result[Maybe[Conversation], TxFailure]:
        """Reads a conversation. Fails with `ReadAfterWrite` after a write of a conversation, entry or task."""
        id = as_id(conversation_id)
        return self._read(id, lambda _: Maybe.from_optional(self._db.conversation(id)))

    def task(self, task_id: TaskId) -> Result[Maybe[Task], TxFailure]:
        """Reads a task, under the same rule as `conversation`."""

        def query(fx: Raise[TxFailure]) -> Maybe[Task]:
            if found := self._db.task(as_id(task_id)):
                self._staging.require_in_scope(fx, found.conversation_id, f"task {found.id}")
            return Maybe.from_optional(found)

        return self._read(None, query)

    def entries(
        self,
        conversation_id: ConversationId,
        *,
        after: EntryId | None = None,
        before: EntryId | None = None,
        limit: int | None = None,
        reverse: bool = False,
    ) -> Result[tuple[Entry, ...], TxFailure]:
        """Reads entries as `StateStore.entries` does, under the same rule as `conversation`."""
        id = as_id(conversation_id)

        def query(fx: Raise[TxFailure]) -> tuple[Entry, ...]:
            # A writer that catches up before each append need not wait for the server if no one else has written.
            if (
                (before, limit) == (None, None)
                and reverse is False
                and self._staging.has_nothing_after(id, after)
            ):
                return ()
            return page(fx, self._db, id, after, before, limit, reverse)

        return self._read(id, query)

    def _attempt(
        self, step: Callable[Concatenate[Raise[TxFailure], P], A], *args: P.args, **kwargs: P.kwargs
    ) -> Result[A, TxFailure]:
        """Runs one step, unless an earlier one failed, and keeps its failure for the commit."""
        if self._settled:
            return Failure(TxSettled())
        if self._failure is None:
            # Subscripting Do at run time would cost as much as a small step does.
            fx: Do[TxFailure] = Do()
            with fx:
                try:
                    return Success(step(fx, *args, **kwargs))
                except FAULTS as error:
                    fx.fail(self._storage.fail("durable.commit", error))
            self._failure = fx.failure
        return Failure(self._failure)

    def _read(self, conversation: int | None, query: Callable[[Raise[TxFailure]], A]) -> Result[A, TxFailure]:
        def step(fx: Raise[TxFailure]) -> A:
            if conversation is not None:
                self._staging.require_in_scope(fx, conversation, f"conversation {conversation}")
            return fx.fail(ReadAfterWrite()) if self._wrote_records else query(fx)

        return self._attempt(step)

    def _json(self, fx: Raise[TxFailure], subject: str, value: Json) -> tuple[Json, str]:
        try:
            tree = strict(value)
            text = dump(tree)
        except Misfit as misfit:
            fx.fail(invalid(subject, misfit))
        self._staging.written += len(text)
        return tree, text

    def _add_conversation(
        self, fx: Raise[TxFailure], parent: ConversationId | None, at: EntryId | None
    ) -> Conversation:
        self._staging.require_in_scope(fx, None, "a new conversation")
        made = Conversation(id=ConversationId(self._staging.new_id()), parent=parent, at=at)
        self._db.add_conversation(made)
        self._staging.created.append(made.id)
        self._wrote_records = True
        return made

    def _delete_conversation(self, fx: Raise[TxFailure], id: ConversationId) -> None:
        self._staging.require_in_scope(fx, None, "the list of conversations")
        self._staging.require_conversation(fx, id)
        if id == ROOT_CONVERSATION:
            advice = "Keep what you may want to delete in a conversation from `create_conversation`."
            fx.fail(InvalidValue(subject="conversation", reason="the root cannot be deleted", advice=advice))
        self._staging.deleted.append(id)
        self._wrote_records = True

    def _fork(self, fx: Raise[TxFailure], parent: ConversationId, at: EntryId) -> Conversation:
        self._staging.require_conversation(fx, parent)
        author, seq = origin(fx, self._db, parent, at, before=self._staging.seq)
        child = self._add_conversation(fx, parent, at)
        self._staging.fork(fx, child.id, parent, author, seq)
        return child

    def _append(self, fx: Raise[TxFailure], conversation_id: ConversationId, kind: str, data: Json) -> Entry:
        staging = self._staging
        staging.require_conversation(fx, conversation_id)
        _check_kind(fx, kind)
        data, text = self._json(fx, "entry data", data)
        id = EntryId(staging.new_id())
        self._db.add_entry(id, conversation_id, staging.seq, kind, text)
        staging.appended[conversation_id] = id
        self._wrote_records = True
        return Entry(id=id, conversation_id=conversation_id, seq=staging.seq, kind=kind, data=data)

    def _create_task(
        self, fx: Raise[TxFailure], conversation_id: ConversationId, kind: str, input: Json
    ) -> Task:
        self._staging.require_conversation(fx, conversation_id)
        _check_kind(fx, kind)
        input, text = self._json(fx, "task input", input)
        made = Task(
            id=TaskId(self._staging.new_id()), conversation_id=conversation_id, kind=kind, input=input
        )
        self._db.add_task(made, text)
        self._wrote_records = True
        return made

    def _set_task(
        self,
        fx: Raise[TxFailure],
        id: TaskId,
        status: TaskStatus,
        checkpoint: Json,
        outcome: TaskOutcome | None,
        result: Json,
    ) -> Task:
        self._staging.require_open_task(fx, id)
        _check_one_of(fx, "task status", status, get_args(TaskStatus))
        outcomes = get_args(TaskOutcome) if status in ("completing", "terminal") else (None,)
        _check_one_of(fx, f"outcome of a {status} task", outcome, outcomes)
        checkpoint, checkpoint_text = self._json(fx, "task checkpoint", checkpoint)
        result, result_text = self._json(fx, "task result", result)
        self._db.set_task(id, status, outcome, checkpoint_text, result_text)
        self._wrote_records = True
        if status == "terminal":
            self._staging.retire_task(id)
        task = self._db.task(id)
        assert task
        return task

    def _remember(
        self, fx: Raise[TxFailure], draft: Draft, check: bool, user: str | None, at: datetime | None
    ) -> str:
        id = os.urandom(16).hex()
        _, text = self._json(fx, "memory", draft_json(draft, user, at))
        if problem := draft_problem(draft):
            if check:
                fx.fail(InvalidValue(subject="memory", reason=problem, advice="Correct the draft."))
            warnings.warn(f"the queued memory will be refused: {problem}", RuntimeWarning, stacklevel=4)
        self._db.enqueue(id, self._staging.seq, text)
        self._wrote = True
        return id

    def _finish(self, fx: Raise[TxFailure]) -> list[Change] | None:
        """Writes the staged values and returns their changes, or ``None`` if the commit has nothing to store."""
        changes = self._staging.write(fx)
        return changes if changes or self._wrote or self._wrote_records else None


def _check_kind(fx: Raise[InvalidValue], kind: object) -> None:
    if not (isinstance(kind, str) and kind and kind.isprintable()):
        fx.fail(InvalidValue(subject="kind", reason=f"expected printable text, got {kind!r}"))


def _check_one_of(fx: Raise[InvalidValue], subject: str, given: object, allowed: tuple[object, ...]) -> None:
    if given not in allowed:
        reason = f"expected {' or '.join(map(repr, allowed))}, got {given!r}"
        fx.fail(InvalidValue(subject=subject, reason=reason))


# The transactions that enclose the running code. Tasks inherit it, because a commit may be awaiting such a task.
_enclosing: ContextVar[tuple[Tx, ...]] = ContextVar("memhtml.durable.commits", default=())
# The child of a fork is outside its parent's commits, even if it was started in one.
in_forked_child(lambda: _enclosing.set(()))


class Committer:
    """Runs the commits to one store, and passes their changes to its watchers."""

    def __init__(self, storage: Storage) -> None:
        self._followers: dict[int, tuple[Follower, ...]] = {}
        self._registering = threading.Lock()
        self._storage = storage

    def is_nested(self) -> bool:
        """Whether the caller is inside the function of a commit to this file, through any store."""
        enclosing = _enclosing.get()
        return bool(enclosing) and any(
            tx._storage.path == self._storage.path and not tx._settled for tx in enclosing
        )

    @contextmanager
    def subscribed(self, follower: Follower) -> Iterator[None]:
        """Offers the follower each change to its incarnation during the block, and stops it afterwards."""
        id = follower.newest.incarnation.id
        with self._registering:
            self._followers[id] = (*self._followers.get(id, ()), follower)
        try:
            yield
        finally:
            with self._registering:
                self._followers[id] = tuple(other for other in self._followers[id] if other is not follower)
                if not self._followers[id]:
                    del self._followers[id]
            follower.stop()

    async def commit(self, fx: Raise[CommitFailure], body: Callable[[Tx], Any], scope: int | None) -> Any:
        """Takes the write lock, calls ``body``, stores what it wrote and notifies the watchers."""
        storage = self._storage
        if self.is_nested():
            fx.fail(NestedCommit())
        # Asked once, since a commit is quick enough for four calls that do nothing to show.
        if tested := ACTIVE.get():
            await reach(fx, "before", "durable.lock")
        writer = await storage.begin(fx, scope)
        try:
            if tested:
                await reach(fx, "after", "durable.lock")
            staging = Staging(writer, storage.cache, scope)
            if scope is not None:
                staging.require_conversation(fx, scope)
            tx = Tx(storage, staging)
            answer = await _call(fx, body, tx)
            if (changes := tx._finish(fx)) is not None:
                if tested:
                    await reach(fx, "before", "durable.commit")
                await writer.commit(fx, staging.written, lambda: self._publish(staging, changes))
        except FAULTS as error:
            fx.fail(storage.fail("durable.commit", error))
        finally:
            await writer.end()
        if staging.deleted:
            await self._erase_log()
        if tested and changes is not None:
            await reach(fx, "after", "durable.commit")
        return answer

    async def _erase_log(self) -> None:
        """The commit has succeeded whatever becomes of this, and closing the database empties the log too."""
        with Do[FileFailure]() as fx:
            return await self._storage.erase_log(fx)
        logger().warning("the write-ahead log may still hold a deleted conversation: %s", fx.failure)

    def _publish(self, staging: Staging, changes: list[Change]) -> None:
        for conversation, entry in staging.appended.items():
            self._storage.cache.last_entries[conversation] = entry, staging.epoch
        for change in changes:
            self._storage.cache.put(change.incarnation.address, change.stored, staging.epoch)
            for follower in self._followers.get(change.incarnation.id, ()):
                follower.offer(change, staging.seq)


async def _call(fx: Raise[TxFailure], body: Callable[[Tx], Any], tx: Tx) -> Any:
    """Calls the commit's function and returns its value, which is unwrapped if it is a result."""
    token = _enclosing.set((*_enclosing.get(), tx))
    try:
        answer = body(tx)
        if hasattr(answer, "__await__"):
            answer = await answer
    except Exception as error:
        fx.fail(tx._failure or CallbackFailed(callback="commit", error=error))
    finally:
        tx._settled = True
        _enclosing.reset(token)
    if answer is not None and isinstance(answer, (Result, IOResult)):
        # The overloads of `StateStore.commit` add the failure type of the caller's result to the union.
        answer = fx.bind(answer)
    if tx._failure:
        fx.fail(tx._failure)
    return answer
