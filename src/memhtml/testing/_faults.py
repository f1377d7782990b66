"""What a test can make happen, and where."""

import math
from collections.abc import Callable
from typing import Final, TypeAlias, final, get_args

import attrs

from memhtml._core.git.literal import REFERENCE_METHODS
from memhtml._core.git.plumbing import Phase
from memhtml._core.os.arguments import whole_number
from memhtml._core.os.points import FilePoint, Point
from memhtml.failures import StorageFailure, TaggedFailure
from memhtml.git import Plumbing
from memhtml.sync import SyncFailure

PHASES: Final[tuple[Phase, ...]] = get_args(Phase)
"""The phases of every commit, in order. Unlike its steps, they stay the same from release to release."""

POINTS: Final[tuple[str, ...]] = (*get_args(Point), *get_args(FilePoint))
"""The points outside a commit's git steps, which only `inject` reaches. They stay the same too."""

TUNED: Final = tuple(name for name in vars(Plumbing) if not name.startswith("_") and name != "mark")
METHODS: Final = (*REFERENCE_METHODS, *TUNED)


@attrs.frozen(kw_only=True)
class _Placed:
    before: str | int | None = None
    after: str | int | None = None
    skip: int = attrs.field(default=0, validator=attrs.validators.ge(0))
    times: float = attrs.field(default=1, validator=attrs.validators.ge(1))

    def __attrs_post_init__(self) -> None:
        if (self.before is None) == (self.after is None):
            raise ValueError("give either before= or after=")
        whole_number("skip", self.skip)
        if self.times != math.inf:
            whole_number("times", self.times)
        point = self.after if self.before is None else self.before
        if not (point in (*PHASES, *POINTS, *METHODS) or (type(point) is int and point >= 1)):
            raise ValueError(
                f"{point!r} is not a step's number (from 1), a phase ({', '.join(PHASES)}), "
                f"a point ({', '.join(POINTS)}) "
                f"or a method of Plumbing ({', '.join(METHODS)})"
            )


@final
@attrs.frozen(kw_only=True)
class Fail(_Placed):
    """Make a step fail with ``failure``. With ``before`` the step does not run; with ``after`` it runs first.

    Every fault takes one of ``before`` and ``after``: a phase, one of `POINTS`, a `Plumbing` method, or a step's
    number. It lets ``skip`` matches go by, then fires ``times`` times (``math.inf``: always). A point that
    cannot exist raises ``ValueError``.
    """

    failure: TaggedFailure | OSError | None = attrs.field(default=None)

    @failure.validator
    def _fits_its_point(self, _: object, failure: object) -> None:
        # An operation must never return a failure that its type does not allow.
        point = self.after if self.before is None else self.before
        allowed: tuple[type, ...] = (StorageFailure,)
        if point in get_args(FilePoint):
            allowed = (OSError,)
        elif point in ("fetch", "push"):
            allowed = get_args(SyncFailure)
        if point in POINTS and not (failure is None or isinstance(failure, allowed)):
            raise TypeError(
                f"a failure at {point!r} must be one of {', '.join(it.__name__ for it in allowed)}"
            )


@final
@attrs.frozen
class Call(_Placed):
    """Call ``callback``, await its result if that is awaitable, and go on. It is placed as `Fail` is.

    It runs in a task of its own, so like another writer it holds none of the commit's locks. An exception
    that it raises comes out of the operation under test.
    """

    callback: Callable[[], object] = attrs.field(validator=attrs.validators.is_callable())


@final
@attrs.frozen(kw_only=True)
class Kill(_Placed):
    """End this process with status 137 and no cleanup, as a crash would. It is placed as `Fail` is.

    Use it in a child process.
    """


Fault: TypeAlias = Fail | Call | Kill
"""One thing that an `Injector` does."""
