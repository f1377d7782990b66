"""Read a result, or leave a block at its first failure."""

import sys
import warnings
from collections.abc import Awaitable
from types import FrameType, TracebackType
from typing import TYPE_CHECKING, Any, Generic, NoReturn, Self, TypeVar, cast, final

from returns.io import IOFailure, IOResult, IOSuccess
from returns.result import Failure, Result, Success
from returns.unsafe import unsafe_perform_io

from memhtml.effect._arguments import checked_step, not_a_result
from memhtml.effect.guard import asyncio_task, sheltered

if TYPE_CHECKING:
    import asyncio

T = TypeVar("T")
E = TypeVar("E")
E_contra = TypeVar("E_contra", contravariant=True)


def split(result: Result[T, E] | IOResult[T, E]) -> Success[T] | Failure[E]:
    """Turn a result into a ``Success`` that holds its value or a ``Failure`` that holds its failure.

    Use it before ``match``, so that a type checker can tell whether every case is handled.
    """
    if isinstance(result, IOSuccess):
        return Success(unsafe_perform_io(result.unwrap()))
    if isinstance(result, IOFailure):
        return Failure(unsafe_perform_io(result.failure()))
    if isinstance(result, Success | Failure):
        return result
    raise not_a_result(result)


def _named(failure: object) -> str:
    return f"{type(failure).__name__} ({failure})"


class _Leave(BaseException):
    """Unwinds to its block. Not an ``Exception``, so that a broad handler on the way lets it by."""

    def __init__(self, block: object, failure: object) -> None:
        self.block = block
        self.failure = failure

    def __repr__(self) -> str:
        return f"<a step failed with {_named(self.failure)}; this exception must reach its Do block>"

    __str__ = __repr__


class _Ending(Generic[E]):
    """The failure that ended a block. Only a block that fails makes one, so a success pays for no finalizer."""

    def __init__(self, failure: E, frame: FrameType) -> None:
        self.failure = failure
        self.read = False
        self._file, self._line = frame.f_code.co_filename, frame.f_lineno
        self._module = frame.f_globals.get("__name__", "<unknown>")

    def __del__(self) -> None:
        if not self.read:
            message = (
                f"the Do block at {self._file}:{self._line} failed with {_named(self.failure)}, "
                "and its failure was never read"
            )
            warnings.warn_explicit(message, RuntimeWarning, self._file, self._line, self._module)


class Raise(Generic[E_contra]):
    """The type of the ``fx`` parameter of a helper that runs steps in its caller's `Do` block.

    A parameter of type ``Raise[E]`` accepts any block that declares at least the failures in ``E``.
    """

    __slots__ = ()

    async def __call__(self, step: Awaitable[IOResult[T, E_contra]]) -> T:
        """Await the step and give its value, or leave the block with its failure."""
        return self.bind(await sheltered(checked_step("the argument of fx", step)))

    def bind(self, result: Result[T, E_contra] | IOResult[T, E_contra]) -> T:
        """Give the result's value, or leave the block with its failure."""
        plain = split(result)
        if isinstance(plain, Failure):
            self.fail(plain.failure())
        return plain.unwrap()

    def fail(self, failure: E_contra) -> NoReturn:
        """Leave the block with this failure."""
        raise _Leave(self, failure)


@final
class Do(Raise[E]):
    """A block that ends at its first failed step. ``E`` is the union of the failures that may end it.

    Write ``with Do[E]() as fx:``, and get the value of each step with ``await fx(step)``. Return the success from
    inside the block, and follow the block with ``return IOFailure(fx.failure)``. If a block fails and
    ``fx.failure`` is never read, it gives a ``RuntimeWarning``.

    A step may fail in another task that the block awaits. If that failure cannot reach the block, as with
    ``asyncio.gather(..., return_exceptions=True)``, a ``RuntimeError`` names it.
    """

    __slots__ = ("_closed", "_ending", "_failed_tasks")

    def __init__(self) -> None:
        self._closed = False
        self._ending: _Ending[E] | None = None
        self._failed_tasks: tuple[tuple[asyncio.Task[Any], E], ...] = ()

    @property
    def failure(self) -> E:
        """The failure that ended the block. Raises ``RuntimeError`` if none did."""
        if self._ending is None:
            raise RuntimeError("this Do block did not fail; return its success from inside the block")
        self._ending.read = True
        return self._ending.failure

    def fail(self, failure: E) -> NoReturn:
        """Leave the block with this failure."""
        if self._closed:
            raise RuntimeError(
                f"a step failed with {_named(failure)} after its Do block had ended; await it inside the block"
            )
        if task := asyncio_task():
            self._failed_tasks += ((task, failure),)
        raise _Leave(self, failure)

    def __enter__(self) -> Self:
        self._closed, self._ending = False, None
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> bool:
        self._closed = True
        if error is None:
            if self._failed_tasks:
                self._refuse_lost_failures()
            return False
        self._failed_tasks = ()
        frame = sys._getframe(1)
        if not isinstance(error, BaseExceptionGroup):
            return self._claim(error, frame)
        ours, rest = error.split(lambda leaf: self._claim(leaf, frame))
        if ours is not None and rest is not None:
            if self._ending:
                self._ending.read = True  # the exception skips the line that would read it
            raise rest from None
        return ours is not None

    def _claim(self, error: BaseException, frame: FrameType) -> bool:
        if isinstance(error, _Leave) and error.block is self:
            self._ending = self._ending or _Ending(cast("E", error.failure), frame)
            return True
        return False

    def _refuse_lost_failures(self) -> None:
        """Raise if a task died of a failed step, and the block went on as if it had not."""
        failed, self._failed_tasks = self._failed_tasks, ()
        for task, failure in failed:
            if task.done() and not task.cancelled() and task.exception():
                raise RuntimeError(
                    f"a step failed with {_named(failure)} in a task whose exception never reached the Do block; "
                    "await the task without return_exceptions=True, or use for_each(..., on_failure='gather')"
                )
