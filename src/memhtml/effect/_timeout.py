"""A time limit that lets a write which is landing report its result."""

from collections.abc import Awaitable
from datetime import timedelta
from typing import ClassVar, Literal, TypeVar, final

import anyio
import attrs
from returns.io import IOFailure, IOResult

from memhtml.effect._arguments import checked_step
from memhtml.effect._deadline import deadline_in
from memhtml.failures import TaggedFailure

T = TypeVar("T")
E = TypeVar("E")


@final
@attrs.frozen(kw_only=True)
class TimedOut(TaggedFailure):
    """`timeout` cancelled a step that ran past ``limit``. What the step had done by then is not undone."""

    tag: ClassVar[Literal["timed-out"]] = "timed-out"
    code: ClassVar[str] = "ERR_TIMED_OUT"
    limit: timedelta

    @property
    def suggestions(self) -> tuple[str, ...]:
        return ("Allow more time, or try again. Any write that the step had made is still there.",)

    def __str__(self) -> str:
        return f"the step did not finish within {self.limit.total_seconds():g} s"


async def timeout(step: Awaitable[IOResult[T, E]], limit: timedelta) -> IOResult[T, E | TimedOut]:
    """Run ``step`` in this task, and cancel it with `TimedOut` if it takes longer than ``limit``.

    Work that cannot be cancelled, such as a commit that holds the store's lock, runs to its end. The step then has
    one more second to finish, so a write that was committed after the limit is still reported as a success.
    """
    if not isinstance(limit, timedelta):
        raise TypeError(f"limit must be a timedelta, not {limit!r}")
    with anyio.CancelScope() as scope, deadline_in(limit.total_seconds(), scope):
        return await checked_step("step", step)
    return IOFailure(TimedOut(limit=limit))
