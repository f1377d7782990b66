"""What can be made to happen during a commit, and where."""

from collections.abc import Callable
from typing import Final, TypeAlias, final, get_args

import attrs

from memhtml._core.git.plumbing import Phase, Plumbing
from memhtml.failures import GitFailure

PHASES: Final[tuple[Phase, ...]] = get_args(Phase)
"""The phases of every commit, in order. Unlike its steps, they stay the same from release to release."""

METHODS: Final = tuple(name for name in vars(Plumbing) if not name.startswith("_") and name != "mark")


@attrs.frozen(kw_only=True)
class _Placed:
    before: str | int | None = None
    after: str | int | None = None
    skip: int = attrs.field(default=0, validator=attrs.validators.ge(0))
    times: float = attrs.field(default=1, validator=attrs.validators.ge(1))

    def __attrs_post_init__(self) -> None:
        if (self.before is None) == (self.after is None):
            raise ValueError("give either before= or after=")
        point = self.after if self.before is None else self.before
        if not (point in (*PHASES, *METHODS) or (type(point) is int and point >= 1)):
            raise ValueError(
                f"{point!r} is not a step's number (from 1), a phase ({', '.join(PHASES)}) "
                f"or a method of Plumbing ({', '.join(METHODS)})"
            )


@final
@attrs.frozen(kw_only=True)
class Fail(_Placed):
    """Answer ``failure``: in place of a step if ``before`` it, and once it has had its effect if ``after``.

    Every fault takes one of ``before`` and ``after``: a phase, the name of a `Plumbing` method, or a step's
    number. It lets ``skip`` matches go by, then fires ``times`` times (``math.inf``: always). A point that
    cannot exist raises ``ValueError``.
    """

    failure: GitFailure | None = None


@final
@attrs.frozen
class Call(_Placed):
    """Call ``callback``, await its answer if that is awaitable, and go on. It is placed as `Fail` is.

    It runs in a task of its own, so like any rival it holds none of the commit's locks. What it raises passes
    through the commit.
    """

    callback: Callable[[], object]


@final
@attrs.frozen(kw_only=True)
class Kill(_Placed):
    """End this process with status 137 and no cleanup, as a crash would. It is placed as `Fail` is.

    Use it in a child process.
    """


Fault: TypeAlias = Fail | Call | Kill
"""One thing that an `Injector` does."""
