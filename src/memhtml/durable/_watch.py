"""Streams the committed changes of one value, whichever process made them.

A commit through the same `StateStore` is handed to its watchers as it is stored. Any other revision is fetched from
the database when the consumer asks for it, so there is no background task. The revisions of one value are always
committed in order, even where commits to different conversations are not.
"""

from __future__ import annotations

import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import ClassVar, Generic, Literal, NamedTuple, TypeAlias, TypeVar, final

import attrs
from returns.io import IOFailure, IOResult, IOSuccess

from memhtml._core.os.queue import Signal
from memhtml.durable._backends.revisions import (
    Stored,
    advance,
    from_base,
    held_by,
    invalid,
    rebuild,
    value_of,
)
from memhtml.durable._backends.sql import Database
from memhtml.durable._backends.storage import Storage
from memhtml.durable._definitions import Definition
from memhtml.durable._failures import FileFailure, NewerVersion, ReadFailure, StateStoreClosed, ValueFailure
from memhtml.durable._model import NO_LIMIT, Incarnation, Patch
from memhtml.durable._staging import Change
from memhtml.durable._values.strict_json import Diff, Misfit, clone, load, replacement, same
from memhtml.effect import Do, Raise

# A number that no revision has or follows.
_BEFORE_ALL = -2


class Step(NamedTuple):
    """A revision, and the patch from the previous revision if that is known."""

    stored: Stored
    patch: Patch | None


class Follower:
    """Buffers the revisions of one incarnation that one consumer has not yet seen."""

    def __init__(self, storage: Storage, start: Stored, buffer: int, poll: float) -> None:
        self.newest = start
        self.stopped = False
        self._storage = storage
        self._buffer = buffer
        self._poll = poll
        self._lock = threading.Lock()
        self._signals: set[Signal] = set()
        self._at = start
        self._waiting: dict[int, Step] = {}
        # Revisions up to this number are not wanted: they were seen, or an overflow dropped them.
        self._floor = start.number
        self._retired_at: int | None = None
        self._complete = False
        self._fetched_after: object = None

    def offer(self, change: Change, seq: int) -> None:
        """Receives a change that was committed through the same store."""
        with self._lock:
            if change.stored is None:
                if change.incarnation.address == self._at.incarnation.address:
                    self._retire(seq)
            elif change.stored.life == self._at.life:
                self._add(Step(change.stored, change.patch))
        self._wake()

    def stop(self) -> None:
        self.stopped = True
        self._wake()

    def _wake(self) -> None:
        for signal in list(self._signals):
            signal.set()

    def _add(self, step: Step) -> None:
        number = step.stored.number
        if number <= self._floor or number in self._waiting or self._complete:
            return
        if number > self.newest.number:
            self.newest = step.stored
        self._waiting[number] = step
        if len(self._waiting) > self._buffer:
            self._waiting = {self.newest.number: Step(self.newest, None)}
            self._floor = self.newest.number - 1

    def _retire(self, seq: int) -> None:
        if self._retired_at is None:
            self._retired_at = seq
            if len(self._waiting) >= self._buffer:
                self._waiting, self._complete = {}, True

    async def next(self, fx: Raise[FileFailure], *, drain: bool) -> Step | int | None:
        """Waits for the next revision. Returns the seq of a retirement, or ``None`` once the file or watch closes.

        With ``drain``, revisions that were waiting when the file closed still come first.
        """
        while not self.stopped:
            if self._storage.closed:
                return self._take(skip=True) if drain else None
            self._storage.check(fx)
            if step := self._take(skip=False):
                return step
            with Do[FileFailure]() as reading:
                mark = self._fetched_after
                if not (behind := self._waiting or self._retired_at):
                    mark = await self._storage.recent_mark(reading, self._poll)
                if behind or mark != self._fetched_after:
                    fetched = await self._fetch(reading)
                    self._fetched_after = mark
                    # A revision that is still missing after the fetch has been discarded.
                    if step := self._take(skip=fetched or self._complete):
                        return step
                    if self._complete:
                        return self._retired_at
                else:
                    await self._wait()
                continue
            # Closing during a read is no failure: the next round ends the stream.
            if not isinstance(reading.failure, StateStoreClosed):
                fx.fail(reading.failure)
        return None

    def _take(self, *, skip: bool) -> Step | None:
        """Removes the next revision from the buffer if it is there; with ``skip``, the earliest that is there."""
        with self._lock:
            number = min(self._waiting, default=0) if skip else self._floor + 1
            step = self._waiting.pop(number, None)
            if step is None:
                return None
            follows = number == self._at.number + 1
            self._at, self._floor = step.stored, number
        return step if follows else Step(step.stored, None)

    async def _wait(self) -> None:
        signal = Signal()
        self._signals.add(signal)
        self._storage.signals.add(signal)
        try:
            if not (self._waiting or self._retired_at or self.stopped or self._storage.closed):
                await signal.wait(self._poll)
        finally:
            self._signals.discard(signal)
            self._storage.signals.discard(signal)

    async def _fetch(self, fx: Raise[FileFailure]) -> bool:
        """Reads later revisions from the file into the buffer, and returns whether there were any."""
        at = self._at

        def read(db: Database) -> tuple[Stored, int | None, list[Step]]:
            start = at if at.life == db.life() else _found_again(db, at)
            return start, *_steps_after(db, start, self._buffer)

        start, retired_at, steps = await self._storage.read(fx, read)
        with self._lock:
            if start is not at and self._at is at:
                self._at = self.newest = start
                self._waiting, self._floor = {}, start.number
            for step in steps:
                self._add(step)
            if retired_at is not None:
                self._retire(retired_at)
                self._complete = True
        return bool(steps)

    async def refresh(self, fx: Raise[FileFailure]) -> Stored:
        """Returns the newest revision that is or was in the file, without consuming anything from the buffer."""
        known = self.newest

        def read(db: Database) -> Stored:
            incarnation = _reread(db, known.incarnation)
            gone = incarnation.retired_at is not None and incarnation.history == "latest"
            return known if gone else rebuild(db, incarnation, known=known)

        if not (self.stopped or self._storage.closed):
            found = await self._storage.read(fx, read)
            with self._lock:
                if found.number > self.newest.number or found.life != self.newest.life:
                    self.newest = found
        return self.newest


def _reread(db: Database, incarnation: Incarnation) -> Incarnation:
    """The incarnation as it is now. One that went with its conversation counts as retired, with no history."""
    found = db.incarnation(incarnation.id)
    # After a failover, its id may have been given to another.
    if found and found.address == incarnation.address:
        return found
    return incarnation._replace(history="latest", retired_at=db.last_seq())


def _found_again(db: Database, at: Stored) -> Stored:
    """The revision ``at`` on a server that restarted or took over. If that lacks it, one that precedes all others."""
    incarnation = _reread(db, at.incarnation)
    if db.base_seq(incarnation.id, at.seq) is not None:
        found = rebuild(db, incarnation, at.seq)
        if (found.number, found.version) == (at.number, at.version) and same(found.tree, at.tree):
            return found
    return attrs.evolve(at, number=_BEFORE_ALL, life=db.life())


def _steps_after(db: Database, at: Stored, limit: int) -> tuple[int | None, list[Step]]:
    """Reads the seq of any retirement, and the revisions after ``at``.

    If there are more than ``limit`` revisions, only the last is returned.
    """
    incarnation = _reread(db, at.incarnation)
    if at.number == _BEFORE_ALL:
        ended = incarnation.retired_at
        return ended, [] if ended else [Step(rebuild(db, incarnation), None)]
    revisions = db.revisions(incarnation.id, at.seq, NO_LIMIT, limit + 1)
    steps = []
    if len(revisions) > limit:
        steps.append(Step(rebuild(db, incarnation, known=at), None))
    else:
        for revision in revisions:
            if revision.version is None:
                step = Step(advance(at, [revision]), load(revision.content))
            else:
                base = from_base(db, incarnation, revision)
                follows = (base.number, base.version) == (at.number + 1, at.version)
                step = Step(base, Diff(at.tree, base.tree).patch if follows else None)
            steps.append(step)
            at = step.stored
    return incarnation.retired_at, steps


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
    """Yields results until ``produce`` stops or fails. A generator would be ended by a cancelled wait."""

    def __init__(self, produce: Callable[[Raise[ReadFailure]], Awaitable[T]]) -> None:
        self._produce = produce
        self._failed = False

    def __aiter__(self) -> _Stream[T]:
        return self

    async def __anext__(self) -> IOResult[T, ReadFailure]:
        if self._failed:
            raise StopAsyncIteration
        with Do[ReadFailure]() as fx:
            return IOSuccess(await self._produce(fx))
        self._failed = True
        return IOFailure(fx.failure)


@final
class Watch(Generic[A]):
    """Follows one value: ``initial`` is what it was at the start, and ``changes`` has a frame for each commit.

    The stream ends after `Retired` or a failure, and when the store or the watch's scope closes.
    """

    def __init__(self, definition: Definition[A], follower: Follower, initial: A) -> None:
        self.initial = initial
        self.changes: AsyncIterator[IOResult[Frame[A], ReadFailure]] = _Stream(self._next)
        self._definition = definition
        self._follower = follower
        self._last = follower.newest

    async def _next(self, fx: Raise[ReadFailure]) -> Frame[A]:
        while (step := await self._follower.next(fx, drain=False)) is not None:
            if isinstance(step, int):
                self._follower.stop()
                return Retired(seq=step)
            before, self._last = self._last, step.stored
            if frame := _frame(fx, self._definition, before, step):
                return frame
        raise StopAsyncIteration


@final
class Live(Generic[A]):
    """A value that stays current. ``changes`` gives a result with it as it was at the start, then after each commit.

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
        with Do[ReadFailure]() as fx:
            return IOSuccess(_value(fx, self._definition, await self._follower.refresh(fx)))
        return IOFailure(fx.failure)

    async def _next(self, fx: Raise[ReadFailure]) -> A:
        if self._unseen:
            return self._unseen.pop()
        while isinstance(step := await self._follower.next(fx, drain=True), Step):
            before, self._last = self._last, step.stored
            if not _is_bare_migration(fx, self._definition, before, step.stored):
                return _value(fx, self._definition, step.stored)
        raise StopAsyncIteration


def _value(fx: Raise[ValueFailure], definition: Definition[A], stored: Stored) -> A:
    """Decodes a revision. If a later version wrote it, the fields that this definition knows are read."""
    if stored.version <= definition.version:
        return value_of(fx, definition, stored)
    try:
        value: A = definition._codec.skim(stored.tree)
    except Misfit:
        address = stored.incarnation.address
        fx.fail(NewerVersion(address=address, stored=stored.version, defined=definition.version))
    return value


def _tree(fx: Raise[ValueFailure], definition: Definition[A], stored: Stored) -> object:
    """The JSON of the value that the definition sees."""
    try:
        return held_by(fx, definition, stored).tree if stored.version < definition.version else stored.tree
    except Misfit as misfit:
        fx.fail(invalid(stored.incarnation.address, misfit))


def _is_bare_migration(
    fx: Raise[ValueFailure], definition: Definition[A], before: Stored, after: Stored
) -> bool:
    """Whether the revision only stored a migration, so that this definition sees no change."""
    migrated = before.version < after.version <= definition.version
    return migrated and same(_tree(fx, definition, before), _tree(fx, definition, after))


def _frame(
    fx: Raise[ValueFailure], definition: Definition[A], before: Stored, step: Step
) -> Changed[A] | None:
    stored, patch = step
    if _is_bare_migration(fx, definition, before, stored):
        return None
    if patch is None:
        patch = replacement(_tree(fx, definition, stored))
    elif stored.version < definition.version:
        patch = Diff(_tree(fx, definition, before), _tree(fx, definition, stored)).patch
    return Changed(seq=stored.seq, value=_value(fx, definition, stored), patch=clone(patch))
