"""The records of a state file."""

from typing import Any, Final, Literal, NamedTuple, NewType, TypeAlias, final

import attrs

ConversationId = NewType("ConversationId", int)
EntryId = NewType("EntryId", int)
TaskId = NewType("TaskId", int)

ROOT_CONVERSATION: Final = ConversationId(1)
"""The conversation that every state file starts with."""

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
    """One item of a transcript: the conversation that wrote it, the commit that did, and any JSON."""

    id: EntryId
    conversation_id: ConversationId
    seq: int
    kind: str
    data: Json = None


@final
@attrs.frozen(kw_only=True)
class Task:
    """A piece of work and how far it got. Nothing here runs it."""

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
    """What ``checkpoint_when`` is told: the deltas stored after the newest base, without this change."""

    deltas_since_base: int


class Incarnation(NamedTuple):
    """One life of an address, from the commit that created it to the one that retired it."""

    id: int
    address: Address
    history: History
    fork: ForkPolicy | None
    created_at: int
    retired_at: int | None = None


class Revision(NamedTuple):
    """A stored change. ``number`` counts from 1 in its incarnation. Only a base has a ``version``."""

    number: int
    seq: int
    version: int | None
    content: str
