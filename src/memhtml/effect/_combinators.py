"""Pipelines whose failure type widens and narrows with each stage."""

from collections.abc import Awaitable, Callable, Coroutine
from datetime import timedelta
from typing import Any, Generic, Never, cast, final

import anyio
from returns.io import IOFailure, IOResult, IOSuccess
from returns.result import Failure
from typing_extensions import TypeVar

from memhtml.effect._do import split

T = TypeVar("T")
U = TypeVar("U")
E = TypeVar("E")
K = TypeVar("K")
F = TypeVar("F", default=Never)
Rest = TypeVar("Rest", default=Never)


async def and_then(
    step: Awaitable[IOResult[T, E]], then: Callable[[T], Awaitable[IOResult[U, F]]]
) -> IOResult[U, E | F]:
    """Run ``step``, then ``then`` on its value. Fails as either does."""
    result = split(await step)
    if isinstance(result, Failure):
        return IOFailure(result.failure())
    return await then(result.unwrap())


@final
class _Catch(Generic[K, U, F]):
    def __init__(self, kind: type[K], handler: Callable[[K], Awaitable[IOResult[U, F]]]) -> None:
        self._kind = kind
        self._handler = handler

    async def __call__(self, step: Awaitable[IOResult[T, K | Rest]]) -> IOResult[T | U, Rest | F]:
        result = split(await step)
        if not isinstance(result, Failure):
            return IOSuccess(result.unwrap())
        failure = result.failure()
        if isinstance(failure, self._kind):
            return await self._handler(failure)
        return IOFailure(cast("Rest", failure))


def catch(kind: type[K], handler: Callable[[K], Awaitable[IOResult[U, F]]]) -> _Catch[K, U, F]:
    """``catch(Kind, handler)(step)`` hands that kind of failure to ``handler`` and drops it from the type."""
    _require_kinds("kind", kind)
    return _Catch(kind, handler)


def _require_kinds(name: str, kinds: Any) -> None:
    """Refuse a wrong argument now, and not only on the day when the step first fails."""
    try:
        isinstance(None, kinds)
    except TypeError:
        raise TypeError(f"{name} must be a class of failure or a tuple of them, not {kinds!r}") from None


async def retry(
    thunk: Callable[[], Awaitable[IOResult[T, E]]],
    *,
    on: type | tuple[type, ...],
    attempts: int = 5,
    delay: timedelta = timedelta(milliseconds=50),
) -> IOResult[T, E]:
    """Call ``thunk`` until it gives anything but a failure of type ``on``, at most ``attempts`` times.

    The pause starts at ``delay`` and doubles, up to 32 times ``delay``. The last result is returned.
    """
    _require_kinds("on", on)
    if not isinstance(delay, timedelta):
        raise TypeError(f"delay must be a timedelta, not {delay!r}")
    if not isinstance(attempts, int | float) or attempts % 1:
        raise TypeError(f"attempts must be a whole number, not {attempts!r}")
    result = await thunk()
    for attempt in range(int(attempts) - 1):
        plain = split(result)
        if not (isinstance(plain, Failure) and isinstance(plain.failure(), on)):
            break
        await anyio.sleep(delay.total_seconds() * 2 ** min(attempt, 5))
        result = await thunk()
    return result


def run(operation: Coroutine[Any, Any, T]) -> T:
    """Run one operation to its end from synchronous code, on a new asyncio loop.

    Raises ``RuntimeError`` inside a running loop, where the operation is awaited instead.
    """
    import asyncio

    if _in_a_loop():
        operation.close()
        raise RuntimeError("run() cannot be called from a running event loop; await the operation instead")
    answers: list[T] = []

    async def main() -> None:
        # Kept off the task: asyncio.run formats the main task's result, however large, as it exits.
        answers.append(await operation)

    task = main()
    try:
        asyncio.run(task)
    finally:
        task.close()
        operation.close()
    return answers[0]


def _in_a_loop() -> bool:
    try:
        anyio.get_current_task()  # asyncio.run would notice its own loop, but not trio's
    except RuntimeError:
        return False
    return True
