"""Turn a failure into an exception that says what happened."""

from typing import TypeVar, final

from returns.io import IOFailure, IOResult
from returns.primitives.exceptions import UnwrapFailedError
from returns.result import Failure, Result

from memhtml.effect._do import split
from memhtml.failures import TaggedFailure

T = TypeVar("T")


@final
class FailureError(UnwrapFailedError):
    """The exception that `unwrap` raises for a failure.

    Its attribute ``failure`` is that failure, and ``suggestions`` say what to do about it. Its message shows both.
    """

    def __init__(self, container: Failure[object]) -> None:
        super().__init__(container)
        self.failure: object = container.failure()
        self.suggestions: tuple[str, ...] = (
            self.failure.suggestions if isinstance(self.failure, TaggedFailure) else ()
        )

    def __str__(self) -> str:
        return "\n".join((str(self.failure) or repr(self.failure), *self.suggestions))


def unwrap(result: Result[T, object] | IOResult[T, object]) -> T:
    """Return the value of a success. Raises `FailureError` for a failure, which suits a script or a test."""
    plain = split(result)
    if isinstance(plain, Failure):
        failure = plain.failure()
        raise FailureError(plain) from (failure if isinstance(failure, Exception) else None)
    return plain.unwrap()


def _message(error: UnwrapFailedError) -> str:
    if isinstance(container := error.halted_container, Failure | IOFailure):
        plain = split(container)
        if isinstance(plain, Failure) and isinstance(plain.failure(), TaggedFailure):
            return str(FailureError(plain))
    return Exception.__str__(error)


# The ``unwrap`` method of ``returns`` raises with no message. A subclass of ``Failure`` could add one, but would not
# equal a plain ``Failure``. So the exception itself learns to describe our failures, and only ours. This is
# our one patch of ``returns``: pyproject.toml bounds its version, and tests/effect/test_lost_failures.py tests it.
if "__str__" not in vars(UnwrapFailedError):
    setattr(UnwrapFailedError, "__str__", _message)  # noqa: B010
