"""Pipelines whose failure type widens and narrows with each stage."""

import inspect
from collections.abc import Awaitable, Callable, Coroutine
from typing import TYPE_CHECKING, Any, Generic, Never, TypeAlias, cast, final, overload

import anyio
from returns.io import IOFailure, IOResult, IOSuccess
from returns.result import Failure, Result
from typing_extensions import TypeVar

from memhtml.effect._arguments import checked_step, not_a_step, require_function, require_kinds, result_of
from memhtml.effect._do import split

# Imported late: the command line would pay for it at every start.
if TYPE_CHECKING:
    from returns.future import FutureResult

T = TypeVar("T")
U = TypeVar("U")
E = TypeVar("E")
K = TypeVar("K")
K2 = TypeVar("K2")
K3 = TypeVar("K3")
K4 = TypeVar("K4")
K5 = TypeVar("K5")
K6 = TypeVar("K6")
F = TypeVar("F", default=Never)
Rest = TypeVar("Rest", default=Never)

_Handler: TypeAlias = Callable[[K], Awaitable[IOResult[U, F]]]


async def and_then(
    step: Awaitable[IOResult[T, E]], then: Callable[[T], Awaitable[IOResult[U, F]]]
) -> IOResult[U, E | F]:
    """Run ``step``, and pass its value to the async function ``then``. A failure of either is the result.

    Raises ``TypeError`` if ``then`` returns no result.
    """
    result = split(await checked_step("step", step))
    if isinstance(result, Failure):
        return IOFailure(result.failure())
    return await result_of("what then returns", then(result.unwrap()))


@final
class _Catch(Generic[K, U, F]):
    def __init__(self, kind: type[K], handler: Callable[[K], Awaitable[IOResult[U, F]]]) -> None:
        self._kind = kind
        self._handler = handler

    async def __call__(self, step: Awaitable[IOResult[T, K | Rest]]) -> IOResult[T | U, Rest | F]:
        result = split(await checked_step("step", step))
        if not isinstance(result, Failure):
            return IOSuccess(result.unwrap())
        failure = result.failure()
        if isinstance(failure, self._kind):
            return await result_of("what the handler returns", self._handler(failure))
        return IOFailure(cast("Rest", failure))


# One overload for each length: from ``tuple[type[K], ...]`` mypy infers the common base class, and so would drop
# failures from the type that are not caught.
@overload
def catch(kind: type[K], handler: _Handler[K, U, F]) -> _Catch[K, U, F]: ...
@overload
def catch(kind: tuple[type[K], type[K2]], handler: _Handler[K | K2, U, F]) -> _Catch[K | K2, U, F]: ...
@overload
def catch(
    kind: tuple[type[K], type[K2], type[K3]], handler: _Handler[K | K2 | K3, U, F]
) -> _Catch[K | K2 | K3, U, F]: ...
@overload
def catch(
    kind: tuple[type[K], type[K2], type[K3], type[K4]], handler: _Handler[K | K2 | K3 | K4, U, F]
) -> _Catch[K | K2 | K3 | K4, U, F]: ...
@overload
def catch(
    kind: tuple[type[K], type[K2], type[K3], type[K4], type[K5]],
    handler: _Handler[K | K2 | K3 | K4 | K5, U, F],
) -> _Catch[K | K2 | K3 | K4 | K5, U, F]: ...
@overload
def catch(
    kind: tuple[type[K], type[K2], type[K3], type[K4], type[K5], type[K6]],
    handler: _Handler[K | K2 | K3 | K4 | K5 | K6, U, F],
) -> _Catch[K | K2 | K3 | K4 | K5 | K6, U, F]: ...
def catch(kind: Any, handler: Callable[[K], Awaitable[IOResult[U, F]]]) -> _Catch[K, U, F]:
    """Recover from one class of failure. Write ``await catch(PathNotFound, handler)(step)``.

    If the step fails with an instance of ``kind``, the async function ``handler`` is called with that failure, and
    its result takes the place of the step's. ``kind`` may also be a tuple of up to six classes.
    """
    require_kinds("kind", kind)
    return _Catch(kind, handler)


async def map_failure(step: Awaitable[IOResult[T, E]], function: Callable[[E], K]) -> IOResult[T, K]:
    """Run ``step``. If it fails, pass the failure to ``function``, and fail with what that returns.

    ``function`` cannot be async. For a handler that has to await something, use `catch`.
    """
    require_function("function", function)
    if inspect.iscoroutinefunction(function):
        raise TypeError("function must not be async; use catch() for a handler that awaits")
    result = split(await checked_step("step", step))
    if isinstance(result, Failure):
        return IOFailure(function(result.failure()))
    return IOSuccess(result.unwrap())


def to_future(step: Awaitable[IOResult[T, E]]) -> "FutureResult[T, E]":
    """Wrap a step in the ``FutureResult`` of the ``returns`` library. The step runs when that is first awaited."""
    from returns.future import FutureResult

    async def plain() -> Result[T, E]:
        return split(await checked_step("step", step))

    return FutureResult(plain())


def run(operation: Coroutine[Any, Any, T]) -> T:
    """Run an operation from synchronous code, as in ``run(store.write(draft))``, on a new asyncio loop.

    Raises ``RuntimeError`` inside a running loop, where the operation is awaited instead.
    """
    import asyncio

    if not isinstance(operation, Coroutine):
        raise not_a_step("operation", operation)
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
