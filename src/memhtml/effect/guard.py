"""Sections of code that run to their end even if their task is cancelled.

anyio's shield stops only anyio's own cancellation. On asyncio, ``Task.cancel``, ``asyncio.timeout`` and
Ctrl-C all call ``cancel`` on the task, so the guard shadows that method on the task object. asyncio does not
document this, so it is done by `asyncio_insides`. A ``task.cancel`` that was looked up before the section
began, as by ``loop.add_signal_handler(SIGTERM, task.cancel)``, gets past the shadow; `sheltered` catches it.
"""

from __future__ import annotations

import sys
from collections.abc import Awaitable, Generator, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import anyio

from memhtml.effect._deadline import Deadline, deadlines_held
from memhtml.effect.asyncio_insides import (
    acknowledge,
    has_unseen_cancellation,
    is_anyio_cancelling,
    is_ctrl_c_cancelling,
    restore_methods,
    shadow_methods,
)

# Imported late: a program that runs no asyncio loop should not pay for it.
if TYPE_CHECKING:
    import asyncio

T = TypeVar("T")

_inside: ContextVar[tuple[_Shadow, ...]] = ContextVar("memhtml.uninterruptible", default=())


class _Shadow:
    """Stands in for one task's ``cancel`` and holds back the requests that come from outside."""

    def __init__(self, task: asyncio.Task[Any]) -> None:
        self.task = task
        self.open = False
        self.sheltering = False
        self.passed = 0
        self.held: list[object] = []

    def __call__(self, msg: object = None) -> bool:
        caller = sys._getframe(1)
        # anyio honours the shield, so a request that it aims at this task is for a scope inside the section.
        # One aimed at a task that awaits this one is handed down with the same message.
        from_anyio = is_anyio_cancelling(caller, self.task)
        # A signal handler runs in whatever context it interrupts, the section's own included.
        from_signal = is_ctrl_c_cancelling(caller) or asyncio_task() is self.task
        if self.open or from_anyio or (self in _inside.get() and not from_signal):
            self.passed += 1
            return type(self.task).cancel(self.task, msg)
        self.held.append(msg)
        return True

    def deliver(self) -> None:
        """Raise the held requests here and now.

        Calling ``cancel`` would raise at the next ``await``, which may lie beyond the timeout that asked.
        """
        if self.held:
            import asyncio

            held, self.held = self.held, []
            _count_requests(self.task, len(held))
            raise asyncio.CancelledError(*([] if held[0] is None else held[:1]))


class _Shelter(Generic[T]):
    """Awaits a step through stand-in futures, so that the task's real ``cancel`` strikes those and not the step."""

    def __init__(self, shadow: _Shadow, step: Awaitable[T]) -> None:
        self._shadow, self._step = shadow, step

    def __await__(self) -> Generator[Any, None, T]:
        step, error = self._step.__await__(), None
        self._shadow.sheltering = True
        try:
            while True:
                try:
                    awaited = step.send(None) if error is None else step.throw(error)
                except StopIteration as stop:
                    answer: T = stop.value
                    return answer
                try:
                    error = None
                    yield from self._wait(awaited)
                except BaseException as thrown:
                    error = thrown
        finally:
            self._shadow.sheltering = False

    def _wait(self, awaited: asyncio.Future[Any] | None) -> Generator[Any, None, None]:
        """Suspend until ``awaited`` is done, or for one turn of the loop, as the task itself would."""
        import asyncio

        shadow, task, real = self._shadow, self._shadow.task, type(self._shadow.task)
        if shadow.open:
            yield awaited
            return
        if awaited is not None:
            acknowledge(awaited)
        while True:
            requests, shadow.passed = real.cancelling(task), 0
            try:
                yield from [None] if awaited is None else _stand_in(awaited)
                return
            except asyncio.CancelledError as error:
                message = error.args[0] if error.args else None
                # One that was made while the task ran, by a signal handler say, is already among ``requests``.
                for _ in range(max(real.cancelling(task) - requests, 1) - shadow.passed):
                    real.uncancel(task)
                    shadow.held.append(message)
                if shadow.passed and not (awaited is not None and awaited.cancel(message)):
                    raise


def _stand_in(future: asyncio.Future[Any]) -> asyncio.Future[None]:
    stand_in: asyncio.Future[None] = future.get_loop().create_future()
    future.add_done_callback(lambda _: None if stand_in.done() else stand_in.set_result(None))
    return stand_in


def sheltered(step: Awaitable[T]) -> Awaitable[T]:
    """Wrap a step, which the caller must await at once.

    Inside an uninterruptible section, the step then also survives a ``task.cancel`` that was bound before the
    section began.
    """
    task = asyncio_task()
    if task is not None and isinstance(shadow := task.cancel, _Shadow) and not shadow.sheltering:
        return _Shelter(shadow, step)
    return step


def _count_requests(task: asyncio.Task[Any], count: int) -> None:
    """Make ``cancelling`` and ``uncancel`` count requests that never reached the task's own counter."""
    real = type(task)
    owed = count + task.cancelling() - real.cancelling(task)

    def uncancel() -> int:
        nonlocal owed
        owed -= 1
        if not owed:
            restore_methods(task, "cancelling", "uncancel")
        return real.cancelling(task) + owed

    shadow_methods(task, cancelling=lambda: real.cancelling(task) + owed, uncancel=uncancel)


def asyncio_task() -> asyncio.Task[Any] | None:
    """The running task, or ``None`` under trio and outside a loop."""
    if "asyncio" not in sys.modules:
        return None
    import asyncio

    try:
        return asyncio.current_task()
    except RuntimeError:
        return None


def become_outsider() -> None:
    """Make this task count as outside the section that started it, so that it cannot cancel that section."""
    _inside.set(())


class Guard:
    """An uninterruptible section that has been entered. Only the code that entered it holds this."""

    def __init__(self, scope: anyio.CancelScope, shadow: _Shadow | None, deadlines: list[Deadline]) -> None:
        self._scope = scope
        self._shadow = shadow
        self._deadlines = deadlines

    @contextmanager
    def lifted(self) -> Iterator[None]:
        """Let cancellation in during a wait that is safe to abandon. An enclosing section still holds."""
        self._scope.shield = False
        for deadline in self._deadlines:
            deadline.release(grace=False)
        try:
            if self._shadow:
                self._shadow.open = True
                self._shadow.deliver()
            yield
        finally:
            self._scope.shield = True
            for deadline in self._deadlines:
                deadline.hold()
            if self._shadow:
                self._shadow.open = False


@contextmanager
def guarded() -> Iterator[Guard]:
    """As `uninterruptible`, but gives a `Guard` with which the section can allow cancellation for a while."""
    task = asyncio_task()
    if task is None or isinstance(task.cancel, _Shadow):
        with anyio.CancelScope(shield=True) as scope, deadlines_held() as deadlines:
            yield Guard(scope, None, deadlines)
        return
    import asyncio

    shadow = _Shadow(task)
    shadow_methods(task, cancel=shadow)
    token = _inside.set((*_inside.get(), shadow))
    exiting = False
    try:
        if has_unseen_cancellation(task):
            # Asked for just before the section began; it would strike at the first await inside.
            raise asyncio.CancelledError
        with anyio.CancelScope(shield=True) as scope, deadlines_held() as deadlines:
            yield Guard(scope, shadow, deadlines)
    except (KeyboardInterrupt, SystemExit, GeneratorExit):
        exiting = True
        raise
    finally:
        restore_methods(task, "cancel")
        _inside.reset(token)
        if not exiting:
            shadow.deliver()


def uninterruptible() -> AbstractContextManager[object]:
    """``with uninterruptible():`` runs its body to the end, and delays any cancellation until then.

    It delays anyio's cancel scopes, ``Task.cancel``, ``asyncio.timeout`` and, on asyncio, Ctrl-C. Timeouts and
    task groups that are opened inside it still work. Give every wait inside it a time limit.

    A ``task.cancel`` method that was saved before the block began, as by ``loop.add_signal_handler``, is delayed
    only during memhtml's own calls and steps awaited through ``fx``, and not during any other ``await``.
    """
    return guarded()
