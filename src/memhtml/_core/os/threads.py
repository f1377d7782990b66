"""Keep blocking work off the event loop."""

import signal
import threading
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar, copy_context
from functools import partial
from typing import Any, ParamSpec, TypeVar

from memhtml.effect.guard import sheltered

P = ParamSpec("P")
T = TypeVar("T")

_caller_left: ContextVar[threading.Event | None] = ContextVar("memhtml.caller_left", default=None)
_no_loop: ContextVar[bool] = ContextVar("memhtml.no_loop", default=False)


class _Abandoned(BaseException):
    """Raised in a worker thread to stop it after its caller was cancelled."""


async def in_thread(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Run ``function`` in a worker thread.

    It does not use anyio's default capacity limiter, so a program that exhausts it cannot stall a task that
    holds a lock. Outside ``uninterruptible()``, a caller cancelled by asyncio may return before the thread ends.
    """
    work = partial(function, *args, **kwargs)
    if _no_loop.get():
        return work()
    return await _in_worker(work, abandon_on_cancel=False)


async def _in_worker(work: Callable[[], T], *, abandon_on_cancel: bool) -> T:
    from anyio import CapacityLimiter, to_thread  # a command without a loop starts without these

    return await sheltered(
        to_thread.run_sync(work, abandon_on_cancel=abandon_on_cancel, limiter=CapacityLimiter(1))
    )


async def in_abandonable_thread(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """`in_thread` for long work that is safe to drop.

    Cancellation returns at once, and the thread unwinds at its next `stop_if_abandoned` or git call.
    """
    if _no_loop.get():
        return function(*args, **kwargs)
    left = threading.Event()

    def work() -> T:
        _caller_left.set(left)
        return function(*args, **kwargs)

    try:
        return await _in_worker(work, abandon_on_cancel=True)
    finally:
        left.set()


@contextmanager
def beside(work: Callable[[], object]) -> Iterator[threading.Thread]:
    """Run ``work`` in a thread beside the block, and wait for it however the block ends.

    What ``work`` raised is then raised here, unless the block raised too.
    """
    errors: list[BaseException] = []

    def run() -> None:
        try:
            work()
        except BaseException as error:  # a failure, a cancellation or a bug, which belongs to the caller
            errors.append(error)

    thread = threading.Thread(target=copy_context().run, args=(run,), name="memhtml beside")
    thread.start()
    try:
        yield thread
    finally:
        thread.join()
    if errors:
        raise errors.pop()


@asynccontextmanager
async def meanwhile(work: Callable[[], object]) -> AsyncIterator[None]:
    """`beside` for a task, whose event loop goes on during the wait."""
    with beside(work) as thread:
        try:
            yield
        finally:
            if thread.is_alive():
                await in_thread(thread.join)


def run_without_a_loop(operation: Coroutine[Any, Any, T]) -> T:
    """Run an operation in this thread, which saves a short-lived process from importing an event loop.

    The operation may await only `in_thread`, `in_abandonable_thread` and the checkout lock. Otherwise this raises
    ``RuntimeError``.
    """
    token = _no_loop.set(True)
    try:
        operation.send(None)
    except StopIteration as stop:
        answer: T = stop.value
        return answer
    finally:
        operation.close()
        _no_loop.reset(token)
    raise RuntimeError("the operation waited for something, so it needs an event loop")


def has_loop() -> bool:
    """False inside `run_without_a_loop`, where no other task exists and only Ctrl-C cancels."""
    return not _no_loop.get()


@contextmanager
def ctrl_c_held() -> Iterator[None]:
    """Hold back the first Ctrl-C until the block ends, as an uninterruptible section does on asyncio."""
    usual = signal.default_int_handler
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGINT) != usual:
        yield
        return
    signal.signal(signal.SIGINT, lambda *_: signal.signal(signal.SIGINT, usual))
    try:
        yield
    finally:
        if signal.signal(signal.SIGINT, usual) == usual:
            raise KeyboardInterrupt


def stop_if_abandoned() -> None:
    """Unwind the current thread if it belongs to an `in_abandonable_thread` call that was cancelled."""
    left = _caller_left.get()
    if left is not None and left.is_set():
        raise _Abandoned
