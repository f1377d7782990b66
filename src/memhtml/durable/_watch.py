"""Streams of committed changes."""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable
from typing import ClassVar, Generic, Literal, TypeAlias, TypeVar, cast, final

import attrs
from returns.io import IOFailure, IOResult, IOSuccess

from memhtml.durable._definitions import Definition
from memhtml.durable._failures import NewerVersion, ReadFailure, Refusal
from memhtml.durable._following import Follower, Step
from memhtml.durable._json import Misfit, clone, same
from memhtml.durable._model import Patch
from memhtml.durable._patch import Diff, replacement
from memhtml.durable._values import Stored, held_by, invalid, value_of

A = TypeVar("A")
T = TypeVar("T")


@final
@attrs.frozen(kw_only=True)
class Changed(Generic[A]):
    """One commit's change. ``patch`` leads from the JSON of the value delivered before to that of this one.

    It replaces the root after an overflow, a change of version, or revisions that were discarded unseen.
    """

    kind: ClassVar[Literal["changed"]] = "changed"
    seq: int
    value: A
    patch: Patch


@final
@attrs.frozen(kw_only=True)
class Retired:
    """The value was retired. No frame follows."""

    kind: ClassVar[Literal["retired"]] = "retired"
    seq: int


Frame: TypeAlias = Changed[A] | Retired


class _Stream(Generic[T]):
    """Results until ``produce`` stops or fails. Not a generator, so a cancelled wait does not end it."""

    def __init__(self, produce: Callable[[], Awaitable[T]]) -> None:
        self._produce = produce
        self._failed = False

    def __aiter__(self) -> _Stream[T]:
        return self

    async def __anext__(self) -> IOResult[T, ReadFailure]:
        if self._failed:
            raise StopAsyncIteration
        try:
            return IOSuccess(await self._produce())
        except Refusal as refusal:
            self._failed = True
            return IOFailure(cast("ReadFailure", refusal.failure))


@final
class Watch(Generic[A]):
    """One incarnation: its ``initial`` value, and as ``changes`` a frame for each commit after that.

    The stream ends after `Retired` or a failure, and when the store or the watch's scope closes.
    """

    def __init__(self, definition: Definition[A], follower: Follower, initial: A) -> None:
        self.initial = initial
        self.changes: AsyncIterator[IOResult[Frame[A], ReadFailure]] = _Stream(self._next)
        self._definition = definition
        self._follower = follower
        self._last = follower.newest

    async def _next(self) -> Frame[A]:
        while (step := await self._follower.next(drain=False)) is not None:
            if isinstance(step, int):
                self._follower.stop()
                return Retired(seq=step)
            before, self._last = self._last, step.stored
            if frame := _frame(self._definition, before, step):
                return frame
        raise StopAsyncIteration


@final
class Live(Generic[A]):
    """A value that stays current. ``changes`` gives it as it was at the start, then after each commit.

    The stream ends at retirement or a failure, and when the store or the scope closes.
    """

    def __init__(self, definition: Definition[A], follower: Follower, initial: A) -> None:
        self.changes: AsyncIterator[IOResult[A, ReadFailure]] = _Stream(self._next)
        self._definition = definition
        self._follower = follower
        self._last = follower.newest
        self._unseen = [initial]

    async def get(self) -> IOResult[A, ReadFailure]:
        """The latest committed value; after retirement or closing, the last that was known."""
        try:
            return IOSuccess(_value(self._definition, await self._follower.refresh()))
        except Refusal as refusal:
            return IOFailure(cast("ReadFailure", refusal.failure))

    async def _next(self) -> A:
        if self._unseen:
            return self._unseen.pop()
        while isinstance(step := await self._follower.next(drain=True), Step):
            before, self._last = self._last, step.stored
            if not _is_bare_migration(self._definition, before, step.stored):
                return _value(self._definition, step.stored)
        raise StopAsyncIteration


def _value(definition: Definition[A], stored: Stored) -> A:
    if stored.version <= definition.version:
        return value_of(definition, stored)
    try:
        return cast("A", definition._codec.skim(stored.tree))
    except Misfit:
        address = stored.incarnation.address
        raise Refusal(
            NewerVersion(address=address, stored=stored.version, defined=definition.version)
        ) from None


def _tree(definition: Definition[A], stored: Stored) -> object:
    """The JSON of the value that the definition sees."""
    try:
        return held_by(definition, stored).tree if stored.version < definition.version else stored.tree
    except Misfit as misfit:
        raise invalid(stored.incarnation.address, misfit) from None


def _is_bare_migration(definition: Definition[A], before: Stored, after: Stored) -> bool:
    migrated = before.version < after.version <= definition.version
    return migrated and same(_tree(definition, before), _tree(definition, after))


def _frame(definition: Definition[A], before: Stored, step: Step) -> Changed[A] | None:
    stored, patch = step
    if _is_bare_migration(definition, before, stored):
        return None
    if patch is None:
        patch = replacement(_tree(definition, stored))
    elif stored.version < definition.version:
        patch = Diff(_tree(definition, before), _tree(definition, stored)).patch
    return Changed(seq=stored.seq, value=_value(definition, stored), patch=clone(patch))
