"""Groups: the change that gets the checkout lock also lands those that wait behind it. A lone change is a group of one.

Each still gets a commit and an answer of its own. They share one pack, one move of the checkout and one swap of the
ref. If that shared part fails and nothing landed, each goes again by itself, so it meets only a failure of its own.
"""

import math
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any, Final, Generic, NamedTuple, Protocol, TypeVar

import anyio
import attrs

from memhtml._core.git.lease import LEASES, STALLED
from memhtml._core.git.objects import NewCommit
from memhtml._core.git.plumbing import PlumbingFactory, make_plumbing
from memhtml._core.landing.commits import Tip, TipFailure, at_tip
from memhtml._core.landing.locks import QUEUED
from memhtml._core.landing.waits import QUEUE_WAIT
from memhtml._core.os.forks import in_forked_child
from memhtml._core.os.points import ACTIVE
from memhtml._core.os.queue import Queue, Waiter
from memhtml._core.os.tasks import stop_if_cancelled
from memhtml._core.os.threads import has_loop, meanwhile
from memhtml.effect import Do, Raise, split
from memhtml.effect.events import note, note_lock_wait, tag_of
from memhtml.effect.guard import guarded, sheltered
from memhtml.failures import GitFailure

C = TypeVar("C")
C_contra = TypeVar("C_contra", contravariant=True)
E = TypeVar("E")
E_co = TypeVar("E_co", covariant=True)

LARGEST_GROUP: Final = 128
"""Bounds how long one group holds the lock, and the depth of the deltas in its pack."""

_IN_DOUBT = GitFailure(
    command="update-ref",
    reason="the change may have landed, but its group was interrupted",
    advice="Try again.",
)


class Planned(NamedTuple):
    """A change's commit, unless it needs none. ``answer`` is called in its own task with the commit's id."""

    commit: NewCommit | None
    answer: Callable[[str | None], Any]


class Planner(Protocol[C_contra, E_co]):
    """The branch that changes are for, and what turns them into commits."""

    root: Path
    ref: str | None
    plumbing: PlumbingFactory | None
    wait: timedelta

    async def warm(self, fx: Raise[E_co]) -> None:
        """Do, before the lock is taken, whatever would make the planning slow."""

    async def plan_in_turn(self, fx: Raise[E_co], tip: Tip, changes: Sequence[C_contra]) -> Sequence[Planned]:
        """Plan the first change, and as many of the next as it can, each on top of those before."""

    def load_own(self, commit: NewCommit, sha: str) -> None:
        """Is told of a commit that is landing by itself, for the next writer. It blocks, and cannot fail."""


@attrs.define(eq=False, repr=False)
class _Call(Generic[C]):
    """A change, from when it is asked for until it has an ``answer``."""

    change: C
    fail: Callable[[Any], Any]
    started: float = attrs.Factory(time.monotonic)
    waiter: "Waiter[_Call[C]] | None" = None
    """Its place in the line, or its turn. It has neither while another call lands it."""
    taken: "anyio.Event | None" = None
    """Set when the group that has taken it is over."""
    alone: bool = False
    answer: Callable[[], Any] | None = None


@attrs.define(eq=False, repr=False)
class _Line:
    """The changes of one event loop to one branch. Only the one whose turn it is waits for the lock."""

    queue: Queue[_Call[Any]] = attrs.Factory(Queue)
    moved_at: float = -math.inf
    """When one of them last held the lock."""
    group_size: int = LARGEST_GROUP
    """Is less after a group that ended early, or each leader would take the whole line only to put it back."""


_lines: dict[object, _Line] = {}
in_forked_child(_lines.clear)


async def land_in_a_group(fx: Raise[TipFailure | E], planner: Planner[C, E], change: C) -> Any:
    """Plan and land a change after those that were asked for before it, and give what its `Planned` answers."""
    call = _Call(change, fx.fail)
    # A caller that holds the lock, or whom its holder waits for, must not stand behind those that wait for it.
    if has_loop() and not (LEASES.get() or STALLED.get()[1]):
        await stop_if_cancelled()
        await _go_through_the_line(fx, planner, call)
    if not call.answer:
        await _lead(fx, planner, call, _Line())
    assert call.answer
    return call.answer()


async def _go_through_the_line(fx: Raise[TipFailure | E], planner: Planner[C, E], call: _Call[C]) -> None:
    """Lead a group or be landed by one. The call is left with no answer only if its wait runs out in the line."""
    # A group has one plumbing, so changes that were given different ones, or different faults, are in different lines.
    key = (planner.root, planner.ref, planner.wait, id(planner.plumbing), ACTIVE.get(), threading.get_ident())
    line = _lines.setdefault(key, _Line())
    call.waiter = line.queue.join(call)
    try:
        while waiter := call.waiter:
            await _wait_in_line(call, waiter, planner.wait)
            if call.waiter is not waiter:  # a group took it, and either answered it or put it back
                continue
            call.waiter = None
            if not line.queue.leave(waiter):
                return
            try:
                await _lead(fx, planner, call, line)
            finally:
                line.queue.release()
    finally:
        if call.waiter and line.queue.leave(call.waiter):
            line.queue.release()
        if line.queue.idle and _lines.get(key) is line:
            del _lines[key]


async def _wait_in_line(call: _Call[C], waiter: Waiter[_Call[C]], wait: timedelta) -> None:
    """Wait for a turn. Once a group has taken the call, it cannot be cancelled until that group is over."""
    deadline = math.inf if wait is QUEUE_WAIT else call.started + wait.total_seconds()
    with guarded() as guard:
        try:
            with guard.lifted():
                await waiter.wait_while(lambda: deadline - time.monotonic())
        finally:
            while call.taken:
                await sheltered(call.taken.wait())
    if call.answer:
        note_lock_wait("checkout", call.started, acquired=True)


def _wait_left(wait: timedelta, call: _Call[C], line: _Line) -> timedelta:
    """What remains of a call's wait for the lock. The default starts again whenever the line moves."""
    waited = time.monotonic() - (max(call.started, line.moved_at) if wait is QUEUE_WAIT else call.started)
    if wait is QUEUE_WAIT and waited < 1:
        return wait
    return max(wait - timedelta(seconds=waited), timedelta(0))


async def _lead(fx: Raise[TipFailure | E], planner: Planner[C, E], call: _Call[C], line: _Line) -> None:
    """Take the lock, and land ``call`` with those behind it. Any that gets no answer is put back in the line."""
    group = _Group(planner, line, [call])
    wait, queued = _wait_left(planner.wait, call, line), QUEUED.set(time.monotonic() - call.started)
    try:
        await planner.warm(fx)
        with Do[TipFailure | E]() as shared:
            work = partial(group.land, shared)
            await at_tip(shared, planner.root, work, ref=planner.ref, plumbing=planner.plumbing, wait=wait)
            return
        await group.failed(shared.failure)
    finally:
        QUEUED.reset(queued)
        group.disband()


@attrs.define(eq=False, repr=False)
class _Group(Generic[C, E]):
    """The call that leads, and those that it has taken. ``planned`` and ``built`` are those of the last try."""

    planner: Planner[C, E]
    line: _Line
    calls: list[_Call[C]]
    planned: Sequence[Planned] = ()
    built: Sequence[str] = ()
    ref: str | None = None

    async def land(self, fx: Raise[TipFailure | E], tip: Tip) -> None:
        """Plan and land under the lock. It is called again after a lost race."""
        self.ref, self.planned, self.built, self.line.moved_at = tip.ref, (), (), time.monotonic()
        for call in (
            () if self.calls[0].alone else self.line.queue.call(self.line.group_size - len(self.calls))
        ):
            call.waiter, call.taken = None, anyio.Event()
            self.calls.append(call)
        self.planned = await self.planner.plan_in_turn(fx, tip, [call.change for call in self.calls])
        ended_early = len(self.planned) < len(self.calls)
        self.line.group_size = min(2 * len(self.planned), LARGEST_GROUP) if ended_early else LARGEST_GROUP
        if commits := [commit for commit, _ in self.planned if commit]:
            self.built = await tip.build(commits)
            load = partial(self.planner.load_own, commits[0], self.built[0])
            async with meanwhile(load) if len(commits) == 1 else nullcontext():
                await tip.move_to(self.built[-1])
        shas = iter(self.built)
        for call, (commit, answer) in zip(self.calls, self.planned, strict=False):
            call.answer = partial(answer, next(shas) if commit else None)

    async def failed(self, failure: object) -> None:
        """Give a failure to the calls whose own it is, or that may have landed and so must not be made again."""
        members = self.calls[: max(len(self.planned), 1)]
        if len(members) == 1 or await self._may_have_landed():
            for call in members:
                call.answer = partial(call.fail, failure)
        else:
            note("retry", f"a group of {len(members)} changes failed; each goes alone", tag=tag_of(failure))
            for call in members:
                call.alone = True

    async def _may_have_landed(self) -> bool:
        if not (self.built and self.ref):
            return False
        with guarded():
            asked = await make_plumbing(self.planner.root).is_ancestor(self.built[-1], self.ref)
        return split(asked).value_or(True)

    def disband(self) -> None:
        """Wake the calls that were taken. Those with no answer go back to the front of the line, in their order."""
        if self.ref:
            self.line.moved_at = time.monotonic()
        for call in self.calls[: len(self.planned)] if self.built else ():
            if not (
                call.answer or call.alone
            ):  # the leader was cancelled as the landing failed, or it raised
                call.answer = partial(call.fail, _IN_DOUBT)
        for call in reversed(self.calls):
            if not call.answer and (call.taken or call.alone):
                call.waiter = self.line.queue.join(call, first=True)
        for call in self.calls:
            if over := call.taken:
                call.taken = None
                over.set()
