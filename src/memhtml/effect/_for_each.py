"""Run a step for each item of a collection, a few at a time."""

from collections.abc import Awaitable, Callable, Coroutine, Iterable
from typing import Literal, Never, overload

import anyio
from returns.io import IOFailure, IOResult, IOSuccess
from returns.result import Failure, Success
from typing_extensions import TypeVar

from memhtml.effect._arguments import checked_step, require_function
from memhtml.effect._do import Do, _Leave, split

A = TypeVar("A")
T = TypeVar("T")
E = TypeVar("E", default=Never)


@overload
async def for_each(
    items: Iterable[A],
    function: Callable[[A], Awaitable[IOResult[T, E]]],
    *,
    concurrency: int = 1,
    on_failure: Literal["stop"] = "stop",
) -> IOResult[tuple[T, ...], E]: ...
@overload
async def for_each(
    items: Iterable[A],
    function: Callable[[A], Awaitable[IOResult[T, E]]],
    *,
    concurrency: int = 1,
    on_failure: Literal["gather"],
) -> IOResult[tuple[Success[T] | Failure[E], ...], Never]: ...
async def for_each(
    items: Iterable[A],
    function: Callable[[A], Awaitable[IOResult[T, E]]],
    *,
    concurrency: int = 1,
    on_failure: Literal["stop", "gather"] = "stop",
) -> IOResult[tuple[object, ...], E]:
    """Call the async ``function`` on each item, at most ``concurrency`` at once. The values keep the items' order.

    At the first failure, the calls that are running are cancelled, no more are started, and that failure is the
    result. What earlier calls wrote is not undone. With ``on_failure="gather"`` every call runs, and the result
    holds a ``Success`` or a ``Failure`` for each item.
    """
    require_function("function", function)
    if not isinstance(concurrency, int) or concurrency < 1:
        raise TypeError(f"concurrency must be a whole number of at least 1, not {concurrency!r}")
    if on_failure not in ("stop", "gather"):
        raise TypeError(f"on_failure must be 'stop' or 'gather', not {on_failure!r}")
    numbered = list(enumerate(items))
    answers: list[object] = [None] * len(numbered)
    numbered.reverse()

    with Do[E]() as fx:

        async def work() -> None:
            try:
                while numbered:
                    at, item = numbered.pop()
                    result = split(await checked_step("what function returns", function(item)))
                    answers[at] = fx.bind(result) if on_failure == "stop" else result
            finally:
                numbered.clear()  # a worker that outlasts the cancellation must not start another step

        await _run_copies(work, min(concurrency, len(numbered)))
        return IOSuccess(tuple(answers))
    return IOFailure(fx.failure)


async def _run_copies(work: Callable[[], Coroutine[object, object, None]], count: int) -> None:
    if count <= 1:
        return await work()  # in the caller's task, which may hold a lock that the steps enter again
    try:
        async with anyio.create_task_group() as group:
            for _ in range(count):
                group.start_soon(work)
    except BaseExceptionGroup as errors:
        # An exception outranks a failure, which at another concurrency might not have been reached.
        raised = [error for error in errors.exceptions if not isinstance(error, _Leave)] or errors.exceptions[
            :1
        ]
        if len(raised) > 1:
            raise
        error = raised[0]
    else:
        return None
    raise error  # bare, so that an ``except`` clause works the same at any concurrency
