"""Call a step again after a failure, with a growing pause."""

import inspect
import itertools
from collections.abc import Awaitable, Callable
from datetime import timedelta
from types import UnionType
from typing import Generic, TypeVar, final

import anyio
import attrs
from returns.io import IOResult
from returns.result import Failure

from memhtml.effect._arguments import checked_step, require_function, require_kinds
from memhtml.effect._do import split
from memhtml.effect.events import note, tag_of

T = TypeVar("T")
E = TypeVar("E")
E_co = TypeVar("E_co", covariant=True)


@final
@attrs.frozen(kw_only=True)
class FailedAttempt(Generic[E_co]):
    """What `retry` passes to its ``on_retry`` function.

    The attempt with this ``number``, counted from 1, ended in ``failure``. The next one starts after ``pause``.
    """

    number: int
    failure: E_co
    pause: timedelta


async def retry(
    thunk: Callable[[], Awaitable[IOResult[T, E]]],
    *,
    on: type | UnionType | tuple[type, ...],
    attempts: int = 5,
    delay: timedelta = timedelta(milliseconds=50),
    jitter: float = 0,
    deadline: timedelta | None = None,
    on_retry: Callable[[FailedAttempt[E]], object] | None = None,
) -> IOResult[T, E]:
    """Run a step again while it fails with an instance of ``on``, and return the last result.

    ``thunk`` is a function that makes the step, such as ``lambda: store.write(draft)``. It is called at least once
    and at most ``attempts`` times. ``on`` is a class of failure, or a tuple or union of them. An exception is never
    retried.

    The pause between attempts starts at ``delay`` and doubles, up to 32 times ``delay``. With ``jitter=0.5``, each
    pause is shortened at random by up to half. No pause is begun that would end more than ``deadline`` after the
    call, but a running attempt is never cancelled. ``on_retry`` is called before each pause, and may be async.
    """
    require_function("thunk", thunk)
    require_kinds("on", on)
    if not isinstance(delay, timedelta):
        raise TypeError(f"delay must be a timedelta, not {delay!r}")
    if not isinstance(attempts, int | float) or attempts % 1:
        raise TypeError(f"attempts must be a whole number, not {attempts!r}")
    if not (isinstance(jitter, int | float) and 0 <= jitter <= 1):
        raise TypeError(f"jitter must be a number from 0 to 1, not {jitter!r}")
    if not isinstance(deadline, timedelta | None):
        raise TypeError(f"deadline must be a timedelta, not {deadline!r}")
    if not (on_retry is None or callable(on_retry)):
        raise TypeError(f"on_retry must be a function, not {on_retry!r}")
    due = None if deadline is None else anyio.current_time() + deadline.total_seconds()
    for number in itertools.count(1):
        result = await checked_step("what thunk returns", thunk())
        if number >= attempts:
            break
        plain = split(result)
        if not (isinstance(plain, Failure) and isinstance(plain.failure(), on)):
            break
        pause = _shortened(delay * 2 ** min(number - 1, 5), jitter)
        if due is not None and anyio.current_time() + pause.total_seconds() > due:
            break
        tag, seconds = tag_of(plain.failure()), pause.total_seconds()
        note(
            "retry",
            f"attempt {number} gave {tag}; trying again in {seconds:.3f} s",
            attempt=number,
            tag=tag,
            seconds=seconds,
        )
        if on_retry:
            answer = on_retry(FailedAttempt(number=number, failure=plain.failure(), pause=pause))
            if inspect.isawaitable(answer):
                await answer
        await anyio.sleep(pause.total_seconds())
    return result


def _shortened(pause: timedelta, jitter: float) -> timedelta:
    import random

    # Not the module's own generator: programs that seed it alike would all pause alike.
    return pause * (1 - jitter * random.SystemRandom().random())
