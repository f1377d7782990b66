"""The ids and records of a state file, and the checks of arguments that select them."""

from typing import Any, Final, Literal, NamedTuple, NewType, TypeAlias, final

import attrs

from memhtml._core.os.arguments import whole_number

ConversationId = NewType("ConversationId", int)
EntryId = NewType("EntryId", int)
TaskId = NewType("TaskId", int)

ROOT_CONVERSATION: Final = ConversationId(1)
"""The conversation that every state file starts with."""

NO_LIMIT: Final = 2**63 - 1
"""The largest id, seq or row count: a bound that excludes nothing."""

Json: TypeAlias = Any
Patch: TypeAlias = list[dict[str, Any]]
Scope: TypeAlias = Literal["session", "conversation", "task"]
History: TypeAlias = Literal["latest", "rewindable"]
ForkPolicy: TypeAlias = Literal["as_of", "current", "initial"]
Durability: TypeAlias = Literal["full", "normal"]
TaskStatus: TypeAlias = Literal["pending", "running", "waiting", "sleeping", "completing", "terminal"]
"""Where a task stands. Only ``terminal`` has a meaning to the store: it retires the task's state."""
TaskOutcome: TypeAlias = Literal["completed", "failed", "aborted", "orphaned", "faulted"]
"""How a task ended."""
DeliveryStatus: TypeAlias = Literal["pending", "delivered", "refused"]


class Address(NamedTuple):
    """Where a value lives. ``owner`` is 0 in session scope, and ``key`` is ``None`` outside a family."""

    kind: str
    scope: Scope
    owner: int
    key: str | None

    def __str__(self) -> str:
        member = "" if self.key is None else f"[{self.key!r}]"
        return self.kind + member + ("" if self.scope == "session" else f" of {self.scope} {self.owner}")


@final
@attrs.frozen(kw_only=True)
class Conversation:
    """A transcript. A fork also sees the entries of ``parent`` up to the entry ``at``."""

    id: ConversationId
    parent: ConversationId | None = None
    at: EntryId | None = None


@final
@attrs.frozen(kw_only=True)
class Entry:
    """One item of a transcript. ``conversation_id`` and ``seq`` name the conversation and the commit that wrote it."""

    id: EntryId
    conversation_id: ConversationId
    seq: int
    kind: str
    data: Json = None


@final
@attrs.frozen(kw_only=True)
class Task:
    """A piece of work and its progress. The store only records tasks; it does not run them."""

    id: TaskId
    conversation_id: ConversationId
    kind: str
    input: Json = None
    status: TaskStatus = "pending"
    checkpoint: Json = None
    outcome: TaskOutcome | None = None
    result: Json = None


@final
@attrs.frozen(kw_only=True)
class CheckpointInfo:
    """An argument of ``checkpoint_when``. The count of deltas does not include the change being stored."""

    deltas_since_base: int


class Incarnation(NamedTuple):
    """One value at an address, from the commit that created it to the one that retired it.

    An address that is used again after a retirement gets a new incarnation. A seq is the number of a commit.
    """

    id: int
    address: Address
    history: History
    fork: ForkPolicy | None
    created_at: int
    retired_at: int | None = None


class Revision(NamedTuple):
    """A stored change: a base (the whole value, with its ``version``) or a delta (a JSON Patch, with none).

    ``number`` counts from 1 within the incarnation.
    """

    number: int
    seq: int
    version: int | None
    content: str


def as_id(value: object) -> int:
    """The id to look up. ``3.0`` and ``"3"`` are 3; anything else but an integer raises ``TypeError``."""
    try:
        return int(value) if isinstance(value, str) else whole_number("id", value)
    except (TypeError, ValueError):
        raise TypeError(f"expected an id, got {value!r}") from None


def as_limit(limit: object) -> int:
    """The number of rows to read. ``None`` means all, and a negative number raises ``ValueError``."""
    count = NO_LIMIT if limit is None else whole_number("limit", limit)
    if count < 0:
        raise ValueError(f"limit must not be negative, not {limit}")
    return min(count, NO_LIMIT)
