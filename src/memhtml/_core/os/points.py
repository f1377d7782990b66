"""The points outside git's plumbing at which `memhtml.testing` can inject a fault.

The injector in force is a context variable, so it reaches the tasks and threads that a test starts, and no others.
"""

from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from typing import Any, Literal, Protocol, TypeAlias, TypeVar

from memhtml.effect import Raise
from memhtml.failures import StorageFailure

E = TypeVar("E")

When: TypeAlias = Literal["before", "after"]
Point: TypeAlias = Literal["durable.lock", "durable.commit", "delivery", "journal.write", "fetch", "push"]
FilePoint: TypeAlias = Literal["file.write", "file.sync"]


class Interceptor(Protocol):
    async def at(self, when: When, point: Point, usual: Callable[[str], object]) -> Any:
        """Carries out the faults at a point. Returns the failure to end with, which ``usual`` makes by default."""

    def at_file(self, when: When, point: FilePoint) -> None:
        """Carries out the faults at a write or a sync. A failure is raised as ``OSError``."""

    def around(self, plumbing: Any) -> Any:
        """The plumbing, with this injector's faults in its steps and phases."""


ACTIVE: ContextVar[Interceptor | None] = ContextVar("memhtml.injector", default=None)


async def reach(
    fx: Raise[E | StorageFailure], when: When, point: Point, usual: Callable[[str], E] | None = None
) -> None:
    """Lets a test interfere here. ``usual`` makes the point's failure from a reason; by default a `StorageFailure`."""
    injector = ACTIVE.get()
    if injector and (failure := await injector.at(when, point, usual or partial(_storage_failure, point))):
        fx.fail(failure)


def _storage_failure(point: Point, reason: str) -> StorageFailure:
    return StorageFailure(operation=point, reason=reason)


def reach_file(when: When, point: FilePoint) -> None:
    """Lets a test interfere with a write or a sync of one of our own files. Raises ``OSError``."""
    if injector := ACTIVE.get():
        injector.at_file(when, point)
