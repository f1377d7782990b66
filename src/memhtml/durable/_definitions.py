"""Definitions of state, and the refs that address one value of each."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, TypeAlias, final

import attrs
from typing_extensions import TypeVar

from memhtml._core.os.arguments import wrong_argument
from memhtml.durable._failures import InvalidDefinition
from memhtml.durable._model import (
    Address,
    CheckpointInfo,
    ConversationId,
    ForkPolicy,
    History,
    Json,
    Patch,
    Scope,
    TaskId,
)
from memhtml.durable._values.codec import Codec

if TYPE_CHECKING:
    from cattrs import BaseConverter

A = TypeVar("A")
Seed = TypeVar("Seed", default=None)

Migrate: TypeAlias = Callable[[Json, int], A]
CheckpointWhen: TypeAlias = Callable[[A, Patch, CheckpointInfo], bool]


@attrs.frozen(kw_only=True, eq=False, slots=False)
class Definition(Generic[A]):
    """A kind of state. Made by `session`, `conversation`, `task` and their families."""

    kind: str
    version: int
    scope: Scope
    schema: type[A]
    history: History = "latest"
    fork: ForkPolicy | None = None
    initial: Callable[..., A] = attrs.field(repr=False)
    migrate: Migrate[A] | None = attrs.field(repr=False)
    checkpoint_when: CheckpointWhen[A] | None = attrs.field(repr=False)
    converter: BaseConverter | None = attrs.field(repr=False)
    _codec: Codec = attrs.field(init=False, repr=False)

    def __attrs_post_init__(self) -> None:
        if problem := self._problem():
            raise InvalidDefinition(f"state {self.kind!r}: {problem}")
        object.__setattr__(self, "_codec", Codec(self.schema, self.converter))

    def _problem(self) -> str | None:
        if not isinstance(self.kind, str) or not self.kind or not self.kind.isprintable():
            return "kind must be printable text, and not empty"
        if type(self.version) is not int or not 1 <= self.version < 2**63:
            return f"version must be an integer from 1, not {self.version!r}"
        if not callable(self.initial):
            return "initial must be a function that makes the value"
        if not all(given is None or callable(given) for given in (self.migrate, self.checkpoint_when)):
            return "migrate and checkpoint_when must be functions"
        if not (self.converter is None or hasattr(self.converter, "structure")):
            return f"converter must be a cattrs converter, not {self.converter!r}"
        if self.scope not in ("session", "conversation", "task"):
            return f"scope must be 'session', 'conversation' or 'task', not {self.scope!r}"
        if self.history not in ("latest", "rewindable"):
            return f"history must be 'latest' or 'rewindable', not {self.history!r}"
        if self.scope == "conversation" and self.fork not in ("as_of", "current", "initial"):
            return f"fork must be 'as_of', 'current' or 'initial', not {self.fork!r}"
        if (self.history, self.fork) == ("latest", "as_of"):
            return "fork='as_of' needs history='rewindable'"
        return None

    def _single(self, owner: int) -> Ref[A]:
        return _Member(self, Address(self.kind, self.scope, _checked(owner), None), ())

    def _member(self, owner: int, key: str, seed: object) -> Ref[A]:
        if not isinstance(key, str):
            raise TypeError(f"a family's key is a string, not {key!r}")
        return _Member(self, Address(self.kind, self.scope, _checked(owner), str.__str__(key)), (seed,))


def _checked(owner: object) -> int:
    if type(owner) is not int:
        raise TypeError(f"the owner of state is a conversation's or a task's id, not {owner!r}")
    return owner


class Ref(Generic[A]):
    """One value of type ``A``: a definition and an address. Made by a definition's ``of``."""

    __slots__ = ()

    if TYPE_CHECKING:

        @property
        def definition(self) -> Definition[A]: ...

        @property
        def address(self) -> Address: ...

        @property
        def _arguments(self) -> tuple[object, ...]:
            """What ``initial`` is called with."""


@final
@attrs.frozen
class _Member(Ref[A]):
    definition: Definition[A]
    address: Address
    _arguments: tuple[object, ...] = attrs.field(eq=False, repr=False)


@final
class SessionDefinition(Definition[A], Ref[A]):
    """One value for the whole file. It is its own ref."""

    @property
    def definition(self) -> Definition[A]:
        return self

    @property
    def address(self) -> Address:
        return Address(self.kind, "session", 0, None)

    @property
    def _arguments(self) -> tuple[object, ...]:
        return ()


@final
class ConversationDefinition(Definition[A]):
    """One value for each conversation."""

    def of(self, conversation_id: ConversationId) -> Ref[A]:
        """The ref of that conversation's value."""
        return self._single(conversation_id)


@final
class TaskDefinition(Definition[A]):
    """One value for each task, retired when the task ends."""

    def of(self, task_id: TaskId) -> Ref[A]:
        """The ref of that task's value."""
        return self._single(task_id)


@final
class SessionFamily(Definition[A], Generic[A, Seed]):
    """One value for each key."""

    def of(self, key: str, seed: Seed | None = None) -> Ref[A]:
        """The ref of one member. ``seed`` goes to ``initial`` if a transaction has to create it."""
        return self._member(0, key, seed)


@final
class ConversationFamily(Definition[A], Generic[A, Seed]):
    """One value for each conversation and key."""

    def of(self, conversation_id: ConversationId, key: str, seed: Seed | None = None) -> Ref[A]:
        """The ref of one member. ``seed`` goes to ``initial`` if a transaction has to create it."""
        return self._member(conversation_id, key, seed)


@final
class TaskFamily(Definition[A], Generic[A, Seed]):
    """One value for each task and key, retired when the task ends."""

    def of(self, task_id: TaskId, key: str, seed: Seed | None = None) -> Ref[A]:
        """The ref of one member. ``seed`` goes to ``initial`` if a transaction has to create it."""
        return self._member(task_id, key, seed)


Family: TypeAlias = SessionFamily[Any, Any] | ConversationFamily[Any, Any] | TaskFamily[Any, Any]


def as_ref(ref: Ref[A]) -> Ref[A]:
    """Raises ``TypeError`` for anything but a ref. The usual mistake is a definition without its ``of``."""
    if not isinstance(ref, Ref):
        raise wrong_argument("ref", "a session definition or the result of a definition's of()", ref)
    return ref


def owner_of(family: Family, owner: int | None) -> int:
    """The ``owner`` in the addresses of a family's members. Raises ``TypeError`` for wrong arguments."""
    if not isinstance(family, SessionFamily | ConversationFamily | TaskFamily):
        raise wrong_argument("family", "the definition of a family", family)
    if family.scope != "session":
        return _checked(owner)
    if owner is not None:
        raise TypeError("a session family has no owner")
    return 0


def session(
    kind: str,
    *,
    version: int,
    schema: type[A],
    initial: Callable[[], A],
    migrate: Migrate[A] | None = None,
    checkpoint_when: CheckpointWhen[A] | None = None,
    converter: BaseConverter | None = None,
) -> SessionDefinition[A]:
    """Define state that the whole file shares.

    ``kind`` is its stored name, and ``schema`` any type that cattrs handles, by ``converter`` if one is given.
    ``initial`` makes the value at a transaction's first access. ``migrate(json, from_version)`` makes it from
    what an earlier ``version`` stored, and must be pure. ``checkpoint_when(value, patch, info)`` says when to
    store a change as a whole value; without it, that happens often enough to bound replay.
    Raises `InvalidDefinition`.
    """
    return SessionDefinition(
        kind=kind,
        version=version,
        scope="session",
        schema=schema,
        initial=initial,
        migrate=migrate,
        checkpoint_when=checkpoint_when,
        converter=converter,
    )


def conversation(
    kind: str,
    *,
    version: int,
    schema: type[A],
    initial: Callable[[], A],
    history: History,
    fork: ForkPolicy,
    migrate: Migrate[A] | None = None,
    checkpoint_when: CheckpointWhen[A] | None = None,
    converter: BaseConverter | None = None,
) -> ConversationDefinition[A]:
    """Define state that each conversation has. The other options are those of `session`.

    ``history="rewindable"`` keeps every revision. ``fork`` says what a fork starts with. ``"as_of"`` copies the
    value as it was at the fork's entry, and needs a rewindable history; ``"current"`` copies the parent's present
    value; ``"initial"`` copies nothing.
    """
    return ConversationDefinition(
        kind=kind,
        version=version,
        scope="conversation",
        schema=schema,
        initial=initial,
        history=history,
        fork=fork,
        migrate=migrate,
        checkpoint_when=checkpoint_when,
        converter=converter,
    )


def task(
    kind: str,
    *,
    version: int,
    schema: type[A],
    initial: Callable[[], A],
    migrate: Migrate[A] | None = None,
    checkpoint_when: CheckpointWhen[A] | None = None,
    converter: BaseConverter | None = None,
) -> TaskDefinition[A]:
    """Define state that each task has until it ends. The options are those of `session`."""
    return TaskDefinition(
        kind=kind,
        version=version,
        scope="task",
        schema=schema,
        initial=initial,
        migrate=migrate,
        checkpoint_when=checkpoint_when,
        converter=converter,
    )


def session_family(
    kind: str,
    *,
    version: int,
    schema: type[A],
    initial: Callable[[Seed], A],
    migrate: Migrate[A] | None = None,
    checkpoint_when: CheckpointWhen[A] | None = None,
    converter: BaseConverter | None = None,
) -> SessionFamily[A, Seed]:
    """Like `session`, with one value for each key. ``initial`` is given the seed of the ref that creates one."""
    return SessionFamily(
        kind=kind,
        version=version,
        scope="session",
        schema=schema,
        initial=initial,
        migrate=migrate,
        checkpoint_when=checkpoint_when,
        converter=converter,
    )


def conversation_family(
    kind: str,
    *,
    version: int,
    schema: type[A],
    initial: Callable[[Seed], A],
    history: History,
    fork: ForkPolicy,
    migrate: Migrate[A] | None = None,
    checkpoint_when: CheckpointWhen[A] | None = None,
    converter: BaseConverter | None = None,
) -> ConversationFamily[A, Seed]:
    """Like `conversation`, with one value for each key. ``initial`` is given the seed of the ref that creates one."""
    return ConversationFamily(
        kind=kind,
        version=version,
        scope="conversation",
        schema=schema,
        initial=initial,
        history=history,
        fork=fork,
        migrate=migrate,
        checkpoint_when=checkpoint_when,
        converter=converter,
    )


def task_family(
    kind: str,
    *,
    version: int,
    schema: type[A],
    initial: Callable[[Seed], A],
    migrate: Migrate[A] | None = None,
    checkpoint_when: CheckpointWhen[A] | None = None,
    converter: BaseConverter | None = None,
) -> TaskFamily[A, Seed]:
    """Like `task`, with one value for each key. ``initial`` is given the seed of the ref that creates one."""
    return TaskFamily(
        kind=kind,
        version=version,
        scope="task",
        schema=schema,
        initial=initial,
        migrate=migrate,
        checkpoint_when=checkpoint_when,
        converter=converter,
    )
