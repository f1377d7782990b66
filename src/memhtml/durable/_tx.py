"""What a commit's function can do."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar, cast, final, get_args, overload

from returns.maybe import Maybe
from returns.result import Failure, Result, Success

from memhtml.durable._definitions import ConversationFamily, Family, Ref, SessionFamily, TaskFamily, owner_of
from memhtml.durable._failures import InvalidValue, ReadAfterWrite, Refusal, TxFailure, TxSettled
from memhtml.durable._file import StateFile
from memhtml.durable._json import Misfit, dump, strict
from memhtml.durable._model import (
    Conversation,
    ConversationId,
    Entry,
    EntryId,
    Json,
    Task,
    TaskId,
    TaskOutcome,
    TaskStatus,
)
from memhtml.durable._opening import FAULTS
from memhtml.durable._outbox import draft_json
from memhtml.durable._staging import Change, Staging
from memhtml.durable._transcript import origin, page
from memhtml.durable._values import invalid

if TYPE_CHECKING:
    from memhtml.record import Draft

A = TypeVar("A")
P = ParamSpec("P")


@final
class Tx:
    """One transaction, given to the function of `StateStore.commit`. Its writes are stored all or none.

    A method that fails dooms the commit, which gives that failure, so a result may be ignored or unwrapped.
    """

    __slots__ = (
        "_db",
        "_failure",
        "_file",
        "_last_entry",
        "_settled",
        "_staging",
        "_wrote",
        "_wrote_records",
    )

    def __init__(self, file: StateFile, staging: Staging) -> None:
        self._file = file
        self._db = file.writer
        self._staging = staging
        self._failure: TxFailure | None = None
        self._settled = self._wrote = self._wrote_records = False
        self._last_entry = 0

    def get(self, ref: Ref[A]) -> Result[A, TxFailure]:
        """The value, with this transaction's changes. An absent one is made by ``initial`` and stored."""
        return self._attempt(self._staging.access, ref)

    def update(self, ref: Ref[A], change: Callable[[A], A]) -> Result[A, TxFailure]:
        """`get`, then replace the value with ``change(value)``, which may edit its argument and return it."""
        return self._attempt(self._staging.access, ref, change)

    def retire(self, ref: Ref[Any]) -> Result[None, TxFailure]:
        """End the value's life, if it has one. The next access starts again from ``initial``."""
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
        return self._attempt(self._staging.keys, family, owner_of(family, owner))

    def create_conversation(self) -> Result[Conversation, TxFailure]:
        """Start an empty conversation."""
        return self._attempt(self._add_conversation, None, None)

    def fork(self, conversation_id: ConversationId, *, at: EntryId) -> Result[Conversation, TxFailure]:
        """Branch off at a committed entry. State is copied as each value's ``fork`` policy says."""
        return self._attempt(self._fork, conversation_id, at)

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
        """Replace all four. ``completing`` and ``terminal`` take an outcome; the latter retires its state."""
        return self._attempt(self._set_task, task_id, status, checkpoint, outcome, result)

    def remember(self, draft: Draft) -> Result[str, TxFailure]:
        """Queue a memory for `StateStore.deliver`. Answers the id of its `Delivery`."""
        return self._attempt(self._remember, draft)

    def conversation(self, conversation_id: ConversationId) -> Result[Maybe[Conversation], TxFailure]:
        """A conversation. Like `entries` and `task`, it must come before any write of the three."""
        return self._read(lambda: Maybe.from_optional(self._db.conversation(conversation_id)))

    def task(self, task_id: TaskId) -> Result[Maybe[Task], TxFailure]:
        """A task."""
        return self._read(lambda: Maybe.from_optional(self._db.task(task_id)))

    def entries(
        self,
        conversation_id: ConversationId,
        *,
        after: EntryId | None = None,
        before: EntryId | None = None,
        limit: int | None = None,
        reverse: bool = False,
    ) -> Result[tuple[Entry, ...], TxFailure]:
        """As `StateStore.entries`."""
        return self._read(lambda: page(self._db, conversation_id, after, before, limit, reverse))

    def _attempt(self, step: Callable[P, A], *args: P.args, **kwargs: P.kwargs) -> Result[A, TxFailure]:
        if self._settled:
            return Failure(TxSettled())
        if self._failure is None:
            try:
                return Success(step(*args, **kwargs))
            except Refusal as refusal:
                self._failure = cast("TxFailure", refusal.failure)
            except FAULTS as error:
                self._failure = self._file.fail("durable.commit", error)
        return Failure(self._failure)

    def _read(self, query: Callable[[], A]) -> Result[A, TxFailure]:
        def guarded() -> A:
            if self._wrote_records:
                raise Refusal(ReadAfterWrite())
            return query()

        return self._attempt(guarded)

    def _json(self, subject: str, value: Json) -> tuple[Json, str]:
        try:
            tree = strict(value)
            text = dump(tree)
        except Misfit as misfit:
            raise invalid(subject, misfit) from None
        self._staging.written += len(text)
        return tree, text

    def _add_conversation(self, parent: ConversationId | None, at: EntryId | None) -> Conversation:
        made = Conversation(id=ConversationId(self._staging.new_id()), parent=parent, at=at)
        self._db.add_conversation(made)
        self._wrote_records = True
        return made

    def _fork(self, parent: ConversationId, at: EntryId) -> Conversation:
        self._staging.require_conversation(parent)
        author, seq = origin(self._db, parent, at, before=self._staging.seq)
        child = self._add_conversation(parent, at)
        self._staging.fork(child.id, parent, author, seq)
        return child

    def _append(self, conversation_id: ConversationId, kind: str, data: Json) -> Entry:
        staging = self._staging
        staging.require_conversation(conversation_id)
        _check_kind(kind)
        data, text = self._json("entry data", data)
        id = self._last_entry = EntryId(staging.new_id())
        self._db.add_entry(id, conversation_id, staging.seq, kind, text)
        self._wrote_records = True
        return Entry(id=id, conversation_id=conversation_id, seq=staging.seq, kind=kind, data=data)

    def _create_task(self, conversation_id: ConversationId, kind: str, input: Json) -> Task:
        self._staging.require_conversation(conversation_id)
        _check_kind(kind)
        input, text = self._json("task input", input)
        made = Task(
            id=TaskId(self._staging.new_id()), conversation_id=conversation_id, kind=kind, input=input
        )
        self._db.add_task(made, text)
        self._wrote_records = True
        return made

    def _set_task(
        self, id: TaskId, status: TaskStatus, checkpoint: Json, outcome: TaskOutcome | None, result: Json
    ) -> Task:
        self._staging.require_open_task(id)
        _check_one_of("task status", status, get_args(TaskStatus))
        outcomes = get_args(TaskOutcome) if status in ("completing", "terminal") else (None,)
        _check_one_of(f"outcome of a {status} task", outcome, outcomes)
        checkpoint, checkpoint_text = self._json("task checkpoint", checkpoint)
        result, result_text = self._json("task result", result)
        self._db.set_task(id, status, outcome, checkpoint_text, result_text)
        self._wrote_records = True
        if status == "terminal":
            self._staging.retire_task(id)
        return cast("Task", self._db.task(id))

    def _remember(self, draft: Draft) -> str:
        id = os.urandom(16).hex()
        _, text = self._json("memory", draft_json(draft))
        self._db.enqueue(id, self._staging.seq, text)
        self._wrote = True
        return id

    def _finish(self) -> list[Change] | None:
        """Write what is staged. ``None`` if the commit has nothing to store. Raises as `Staging` does."""
        staging = self._staging
        changes = staging.write()
        if not (changes or self._wrote or self._wrote_records):
            return None
        if self._last_entry != staging.last_id:
            self._db.set_clock(staging.seq, staging.last_id)
        return changes


def _check_kind(kind: object) -> None:
    if not (isinstance(kind, str) and kind and kind.isprintable()):
        raise Refusal(InvalidValue(subject="kind", reason=f"expected printable text, got {kind!r}"))


def _check_one_of(subject: str, given: object, allowed: tuple[object, ...]) -> None:
    if given not in allowed:
        reason = f"expected {' or '.join(map(repr, allowed))}, got {given!r}"
        raise Refusal(InvalidValue(subject=subject, reason=reason))
