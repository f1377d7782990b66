"""Read a result, or leave a block at its first failure."""

from collections.abc import Awaitable
from types import TracebackType
from typing import Generic, NoReturn, Self, TypeVar, cast, final

from returns.io import IOResult
from returns.result import Failure, Result, Success

from memhtml.effect.guard import sheltered

T = TypeVar("T")
E = TypeVar("E")
E_contra = TypeVar("E_contra", contravariant=True)


def split(result: Result[T, E] | IOResult[T, E]) -> Success[T] | Failure[E]:
    """The result as a union that ``match`` can exhaust, with the value itself inside."""
    plain = result._inner_value if isinstance(result, IOResult) else result
    if isinstance(plain, Success | Failure):
        return plain
    raise TypeError(f"expected a Result or an IOResult, got {type(result).__name__}; is an await missing?")


class _Leave(BaseException):
    """Unwinds to its block. Not an ``Exception``, so that a broad handler on the way lets it by."""

    def __init__(self, block: object, failure: object) -> None:
        self.block = block
        self.failure = failure


class Raise(Generic[E_contra]):
    """The right to leave a `Do` block with a failure: the type of an ``fx`` parameter."""

    __slots__ = ()

    async def __call__(self, step: Awaitable[IOResult[T, E_contra]]) -> T:
        """Await the step and give its value, or leave the block with its failure."""
        return self.bind(await sheltered(step))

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
    """A block that ends at its first failed step. ``E`` is every failure that it may end with.

    Write ``with Do[E]() as fx:``, return the success from inside, and follow the block with
    ``return IOFailure(fx.failure)``. A step may fail inside a task group.
    """

    __slots__ = ("_failures",)

    def __init__(self) -> None:
        self._failures: list[E] = []

    @property
    def failure(self) -> E:
        """The failure that ended the block. Raises ``RuntimeError`` if none did."""
        if not self._failures:
            raise RuntimeError("this Do block did not fail; return its success from inside the block")
        return self._failures[0]

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> bool:
        if not isinstance(error, BaseExceptionGroup):
            return self._claim(error)
        ours, rest = error.split(lambda leaf: self._claim(leaf))  # before 3.13, split takes no bound method
        if ours is not None and rest is not None:
            raise rest from None
        return ours is not None

    def _claim(self, error: BaseException | None) -> bool:
        if isinstance(error, _Leave) and error.block is self:
            self._failures.append(cast("E", error.failure))
            return True
        return False
