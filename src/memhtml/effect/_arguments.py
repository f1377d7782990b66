"""Checks that name the usual mistakes in a pipeline, for code that no type checker has seen."""

import inspect
from collections.abc import Awaitable
from typing import Any, TypeVar

from returns.io import IOResult
from returns.result import Result

T = TypeVar("T")


def require_kinds(name: str, kinds: Any) -> None:
    """Refuse a wrong argument now, and not only on the day when the step first fails."""
    try:
        isinstance(None, kinds)
    except TypeError:
        raise TypeError(f"{name} must be a class of failure or a tuple of them, not {kinds!r}") from None


def require_function(name: str, value: object) -> None:
    """Refuse anything that cannot be called, such as a step in place of the function that makes one."""
    if inspect.iscoroutine(value):
        value.close()
        raise TypeError(f"{name} must be a function, but it has already been called; put `lambda:` before it")
    if not callable(value):
        raise TypeError(f"{name} must be a function, not {type(value).__name__}")


def checked_step(name: str, step: Awaitable[T]) -> Awaitable[T]:
    """Return the step, or raise ``TypeError`` if it cannot be awaited."""
    if not inspect.isawaitable(step):
        raise not_a_step(name, step)
    return step


def not_a_step(name: str, value: object) -> TypeError:
    """The error for something that was given where a step belongs, with the likely cause."""
    if isinstance(value, Result | IOResult):
        found = "a result; only the call of an async function can be awaited, and only once"
    elif callable(value):
        found = "a function; call it"
    else:
        found = type(value).__name__
    return TypeError(f"{name} must be a call of an async function that has not been awaited, not {found}")


def not_a_result(value: object) -> TypeError:
    """The error for something that was given where a result belongs, with the likely cause."""
    hint = (
        "is an await or run() missing?" if inspect.isawaitable(value) else "a step returns IOSuccess(value)"
    )
    return TypeError(f"expected a Result or an IOResult, got {type(value).__name__}; {hint}")


async def result_of(name: str, step: Awaitable[T]) -> T:
    """Await what a caller's function returned. Raises ``TypeError`` unless it is a step that gives a result."""
    result = await checked_step(name, step)
    if not isinstance(result, Result | IOResult):
        raise not_a_result(result)
    return result
