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
"""The stages that every commit goes through, in order. They stay the same from release to release."""

POINTS: Final[tuple[str, ...]] = (*get_args(Point), *get_args(FilePoint))
"""The places outside a commit's git steps at which a fault can fire. Only `inject` reaches them."""

TUNED: Final = tuple(name for name in vars(Plumbing) if not name.startswith("_") and name != "mark")
METHODS: Final = (*REFERENCE_METHODS, *TUNED)


@attrs.frozen(kw_only=True, repr=False)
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

    def __repr__(self) -> str:
        given = [
            field.name for field in attrs.fields(type(self)) if getattr(self, field.name) != field.default
        ]
        return f"{type(self).__name__}({', '.join(f'{name}={getattr(self, name)!r}' for name in given)})"


@final
@attrs.frozen(kw_only=True, repr=False)
class Fail(_Placed):
    """A fault that makes one part of an operation fail.

    Give its place as either ``before``, so that the part does not run, or ``after``, so that it takes effect and
    then reports a failure. A place is one of `PHASES`, one of `POINTS`, the name of a `Plumbing` method or the number
    of a `Step`. Any other raises ``ValueError``.

    The fault lets the place be reached ``skip`` times, and then fires ``times`` times, or always for ``math.inf``.
    ``failure`` replaces the default failure, and must be one that the operation can return.
    """

    failure: TaggedFailure | OSError | None = attrs.field(default=None)

    @failure.validator
    def _fits_its_point(self, _: object, failure: object) -> None:
        # An operation must never return a failure that its type does not allow.
        point = self.after if self.before is None else self.before
        allowed: tuple[type, ...] = (StorageFailure,) if point in POINTS else (TaggedFailure,)
        if point in get_args(FilePoint):
            allowed = (OSError,)
        elif point in ("fetch", "push"):
            allowed = get_args(SyncFailure)
        if not (failure is None or isinstance(failure, allowed)):
            kinds = " or ".join(kind.__name__ for kind in allowed)
            raise TypeError(f"a failure at {point!r} must be an instance of {kinds}, not {failure!r}")


@final
@attrs.frozen(repr=False)
class Call(_Placed):
    """A fault that pauses the operation while ``callback`` runs. Its place is given as for `Fail`.

    What the callback returns is awaited, if it can be. If that is a failure, there is a ``RuntimeWarning``. An
    exception that the callback raises comes out of the operation under test.

    The callback runs in a task of its own and, like any other writer, holds none of the operation's locks. If it
    needs the checkout lock while the paused operation holds it, it gets `CheckoutLocked` at once.
    """

    callback: Callable[[], object] = attrs.field(validator=attrs.validators.is_callable())


@final
@attrs.frozen(kw_only=True, repr=False)
class Kill(_Placed):
    """A fault that ends this process with status 137 and no cleanup, as a crash would.

    Its place is given as for `Fail`. Use it in a child process, because it would end the test runner too.
    """


Fault: TypeAlias = Fail | Call | Kill
"""Any of the faults that `inject` and `Injector` take."""
