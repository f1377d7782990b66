"""Where a `GitFailure` becomes the subclass that names its cause: as it leaves one of our own operations.

It cannot be that subclass from the start, since the TypeScript API gives `Plumbing` and sessions one tag for all.
"""

import functools
from collections.abc import Awaitable, Callable
from typing import TypeVar, cast

import attrs
from returns.io import IOFailure

from memhtml.failures import GitFailure

E = TypeVar("E")
Function = TypeVar("Function", bound=Callable[..., Awaitable[object]])


def by_cause(failure: E) -> E | GitFailure:
    """A `GitFailure` whose cause is known, as that cause. Any other failure stays as it is."""
    if isinstance(failure, GitFailure) and failure.cause:
        return failure.cause(**attrs.asdict(failure, recurse=False))
    return failure


def fails_by_cause(operation: Function) -> Function:
    """Applies `by_cause` to an operation's failure."""

    @functools.wraps(operation)
    async def call(*args: object, **kwargs: object) -> object:
        result = await operation(*args, **kwargs)
        return result.alt(by_cause) if isinstance(result, IOFailure) else result

    return cast("Function", call)
