"""Group landing: the write that gets the checkout lock also lands the writes that wait behind it.

Each still gets a commit and a result of its own. They share one pack, one move of the checkout and one swap of the
ref. If the shared part fails, each starts again by itself, so it meets only a failure that is its own.
"""

from __future__ import annotations

import contextvars
import os
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import Any, Generic, TypeVar

import anyio
import anyio.lowlevel
import attrs

from memhtml._core.git.layout import layout_of
from memhtml._core.git.lease import LEASES
from memhtml._core.git.objects import Blob
from memhtml._core.git.process import off_loop
from memhtml._core.head.cache import load_commit
from memhtml._core.landing.commits import Tip, at_tip
from memhtml._core.landing.locks import QUEUED
from memhtml._core.os.points import ACTIVE
from memhtml._core.os.threads import in_thread
from memhtml._core.planning.config import WriteBarPolicy, load_write_bar
from memhtml.effect import Do, Raise
from memhtml.effect.events import note, note_lock_wait, tag_of
from memhtml.effect.guard import guarded, sheltered
from memhtml.head import HeadCacheError, HeadView
from memhtml.store._branch import Branch, Done
from memhtml.store._changing.plan import Plan
from memhtml.store._failures import ChangeFailure

T = TypeVar("T")

# Bounds how long one group holds the lock, and the depth of the deltas in its pack.
_LARGEST_GROUP = 128


@attrs.define(eq=False)
class _Call(Generic[T]):
    """A waiting write. ``outcome`` is its result, or what its own planning raised, once its group has landed."""

    fx: Raise[ChangeFailure]
    planning: Callable[[Plan], T]
    text: str
    context: contextvars.Context = attrs.Factory(contextvars.copy_context)
    called: anyio.Event = attrs.Factory(anyio.Event)
    """Set when it is taken into a group, or when it comes first in the line."""
    finished: anyio.Event = attrs.Factory(anyio.Event)
    taken: bool = False
    outcome: Done[T] | BaseException | None = None


@attrs.define
class _Line:
    """The writes of one event loop to one branch. Only the first waits for the lock."""

    calls: deque[_Call[Any]] = attrs.Factory(deque)
    moved_at: float = 0


_lines: dict[object, _Line] = {}
os.register_at_fork(after_in_child=_lines.clear)


async def change_in_a_group(
    fx: Raise[ChangeFailure], branch: Branch, planning: Callable[[Plan], T], text: str
) -> Done[T]:
    """As `Branch.change`, for a small change that is safe to make again after a failure, as a write is."""
    # A caller's plumbing must see each step of its own commit, and a caller that holds the lock must not queue.
    if branch.plumbing or ACTIVE.get() or LEASES.get():
        return await branch.change(fx, planning, text)
    await anyio.lowlevel.checkpoint_if_cancelled()
    key = (branch.root, branch.ref, branch.wait, branch.allow_secrets, threading.get_ident())
    line, call, started = _lines.setdefault(key, _Line()), _Call(fx, planning, text), time.monotonic()
    line.calls.append(call)
    try:
        if line.calls[0] is not call:
            await _follow(call)
        if not call.taken:
            # As for any lock, the wait starts afresh whenever the line moves.
            waited = timedelta(seconds=time.monotonic() - max(started, line.moved_at))
            await _lead(call, branch, line, max(branch.wait - waited, timedelta(0)), started)
        else:
            note_lock_wait("checkout", started, acquired=True)
    finally:
        with suppress(ValueError):
            line.calls.remove(call)
        if line.calls:
            line.calls[0].called.set()
        elif _lines.get(key) is line:
            del _lines[key]
    if isinstance(call.outcome, BaseException):
        raise call.outcome
    return call.outcome or await branch.change(fx, planning, text)


async def _follow(call: _Call[T]) -> None:
    """Wait to lead, or to be landed by another call. Once it is taken, it can no longer be cancelled."""
    with guarded() as guard:
        try:
            with guard.lifted():
                await call.called.wait()
        finally:
            if call.taken:
                await sheltered(call.finished.wait())


async def _lead(call: _Call[T], branch: Branch, line: _Line, wait: timedelta, started: float) -> None:
    """Take the lock, and land ``call`` with those behind it. A call that is left without an outcome must go alone."""
    group: list[_Call[Any]] = [call]
    outcomes: list[Done[Any] | BaseException | None] = []

    async def work(tip: Tip) -> None:
        line.moved_at = time.monotonic()
        while len(line.calls) > 1 and len(group) < _LARGEST_GROUP:
            group.append(behind := line.calls[1])
            del line.calls[1]
            behind.taken = True
            behind.called.set()
        if len(group) == 1 or not (landed := await _land_together(shared, branch, tip, group)):
            landed = [await branch.commit(call.fx, tip, call.planning, call.text)]
        outcomes[:] = landed

    queued = QUEUED.set(time.monotonic() - started)
    try:
        await branch.warm(call.fx)
        with Do[ChangeFailure]() as shared:
            await at_tip(shared, branch.root, work, ref=branch.ref, wait=wait)
            if len(group) == 1 and isinstance(done := outcomes[0], Done):
                await branch.load_own(done.commit_sha)
            return
        failure = shared.failure
        if len(group) == 1:
            call.fx.fail(failure)
        note("retry", f"a group of {len(group)} writes failed; each goes alone", tag=tag_of(failure))
    finally:
        QUEUED.reset(queued)
        line.moved_at = time.monotonic() if outcomes else line.moved_at
        for member, outcome in zip(group, outcomes, strict=False):
            member.outcome = outcome
        for member in group:
            member.finished.set()


async def _land_together(
    fx: Raise[ChangeFailure], branch: Branch, tip: Tip, group: list[_Call[Any]]
) -> list[Done[Any] | BaseException | None]:
    """The outcome of each call, or none at all if they cannot be planned one after another."""
    from memhtml._core.git.objects import NewCommit as Link
    from memhtml._core.head.preview import previewing

    if not tip.sha:
        return []
    bar: WriteBarPolicy = await fx(load_write_bar(branch.root))
    view: HeadView = await fx(load_commit(branch.root, tip.sha, branch.progress))
    layout = await fx(off_loop("rev-parse", layout_of, branch.root))
    outcomes: list[Done[Any] | BaseException | None] = []
    links: dict[int, Link] = {}

    def plan_each() -> None:
        with previewing(view, partial(layout.object_id, b"blob")) as apply:
            for at, call in enumerate(group):
                try:
                    value, staged, _ = call.context.run(branch.stage, call.fx, view, bar, call.planning)
                except HeadCacheError:
                    raise
                except BaseException as error:  # a failure leaves its own block, in its own task
                    outcomes.append(error)
                    continue
                outcomes.append(Done(value, None, staged.contradictions))
                files = {path: it for path, it in staged.files.items() if not isinstance(it, Blob)}
                assert len(files) == len(staged.files), "only a move reuses a stored blob"
                if files:
                    links[at] = Link(files, call.text)
                    apply(files)

    try:
        await in_thread(plan_each)
    except HeadCacheError:
        return []
    if links:
        commits = await tip.commit_each(list(links.values()))
        for at, sha in zip(links, commits, strict=True):
            if isinstance(done := outcomes[at], Done):
                outcomes[at] = done._replace(commit_sha=sha)
    return outcomes
