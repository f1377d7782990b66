"""Faults, and the `PlumbingFactory` that wraps another one to inject them."""

import inspect
import math
import os
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Final, Literal, TypeAlias, cast, final, get_args

import anyio
import attrs
from returns.io import IOFailure, IOResult

from memhtml._core.git.lease import LEASES
from memhtml._core.git.literal import REFERENCE_METHODS, Recipe, show_phase
from memhtml._core.git.plumbing import Phase
from memhtml._core.os.arguments import whole_number
from memhtml.effect.guard import become_outsider
from memhtml.failures import GitFailure
from memhtml.git import Plumbing, ReferencePlumbing, make_plumbing

PHASES: Final[tuple[Phase, ...]] = get_args(Phase)
"""The phases of every commit, in order. Unlike its steps, they stay the same from release to release."""

_TUNED: Final = tuple(name for name in vars(Plumbing) if not name.startswith("_") and name != "mark")
METHODS: Final = (*REFERENCE_METHODS, *_TUNED)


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
        if not (point in (*PHASES, *METHODS) or (type(point) is int and point >= 1)):
            raise ValueError(
                f"{point!r} is not a step's number (from 1), a phase ({', '.join(PHASES)}) "
                f"or a method of Plumbing ({', '.join(METHODS)})"
            )


@final
@attrs.frozen(kw_only=True)
class Fail(_Placed):
    """Make a step fail with ``failure``. With ``before`` the step does not run; with ``after`` it runs first.

    Every fault takes one of ``before`` and ``after``: a phase, the name of a `Plumbing` method, or a step's
    number. It lets ``skip`` matches go by, then fires ``times`` times (``math.inf``: always). A point that
    cannot exist raises ``ValueError``.
    """

    failure: GitFailure | None = None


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


_When = Literal["before", "after"]
_Answer = IOResult[Any, GitFailure]


@final
@attrs.frozen(kw_only=True)
class Step:
    """One call of a `Plumbing` method. ``number`` counts from 1, and ``args`` are the positional arguments."""

    number: int
    method: str
    args: tuple[object, ...] = attrs.field(repr=False, hash=False)


@final
class Injector:
    """Pass one as ``plumbing=``. It records each step, and carries out ``faults`` in the order given.

    ``inner`` is the root of a store, for its real plumbing, or a `PlumbingFactory` to wrap. Steps are counted
    across every operation that uses this injector.
    """

    def __init__(
        self, inner: str | os.PathLike[str] | Callable[[Path | None], ReferencePlumbing], *faults: Fault
    ) -> None:
        for fault in faults:
            if not isinstance(fault, Fault):
                raise TypeError(f"expected a Fail, Call or Kill, got {fault!r}; pass a plan as *plan")
        self._inner = inner if callable(inner) else partial(make_plumbing, Path(inner).absolute())
        self._faults = faults
        self._matches = [0] * len(faults)
        self._steps: list[Step] = []
        self._phases: list[Phase] = []

    def __call__(self, index_file: Path | None = None) -> Plumbing:
        """The wrapped plumbing, for a function that takes one rather than a factory."""
        inner = self._inner(index_file)
        if isinstance(inner, Recipe):
            # The recipe calls the reference's methods itself, so they are watched from inside it.
            inner = inner.through(self._watched_inside_a_recipe)
            steps = {name: getattr(inner, name) for name in REFERENCE_METHODS} | self._watched(inner, _TUNED)
        else:
            steps = self._watched(inner, METHODS)
        return cast("Plumbing", SimpleNamespace(**steps, mark=partial(self._mark, inner)))

    def _watched(self, inner: object, names: Sequence[str]) -> dict[str, object]:
        # Forwarding by name keeps up with the methods that `Plumbing` gains.
        return {
            name: partial(self._step, name, getattr(inner, name)) for name in names if hasattr(inner, name)
        }

    def _watched_inside_a_recipe(self, inner: ReferencePlumbing) -> ReferencePlumbing:
        steps = self._watched(inner, REFERENCE_METHODS)
        return cast("ReferencePlumbing", SimpleNamespace(**steps, mark=partial(show_phase, inner)))

    @property
    def steps(self) -> tuple[Step, ...]:
        """Every step so far, those that were made to fail included."""
        return tuple(self._steps)

    @property
    def phases(self) -> tuple[Phase, ...]:
        """The phases that were completed, in order."""
        return tuple(self._phases)

    @property
    def unfired(self) -> tuple[Fault, ...]:
        """The faults whose point was never reached. Assert that it is empty, or a test may prove nothing."""
        counted = zip(self._faults, self._matches, strict=True)
        return tuple(fault for fault, matches in counted if matches <= fault.skip)

    async def _step(
        self, method: str, real: Callable[..., Awaitable[_Answer]], /, *args: object, **kwargs: object
    ) -> _Answer:
        number = len(self._steps) + 1
        self._steps.append(Step(number=number, method=method, args=args))
        if failure := await self._reach("before", method, number):
            return IOFailure(failure)
        answer = await real(*args, **kwargs)
        failure = await self._reach("after", method, number)
        return IOFailure(failure) if failure else answer

    async def _mark(self, inner: ReferencePlumbing, when: _When, phase: Phase) -> _Answer:
        if when == "after":
            self._phases.append(phase)
        failure = await self._reach(when, phase)
        return IOFailure(failure) if failure else await show_phase(inner, when, phase)

    async def _reach(self, when: _When, name: str, number: int = 0) -> GitFailure | None:
        failure = None
        for at, fault in enumerate(self._faults):
            if getattr(fault, when) not in (name, number):
                continue
            self._matches[at] += 1
            if not 0 < self._matches[at] - fault.skip <= fault.times:
                continue
            if isinstance(fault, Kill):
                os._exit(137)
            elif isinstance(fault, Call):
                await _as_a_rival(fault.callback)
            else:
                injected = GitFailure(command=name.replace("_", "-"), reason=f"injected {when} {name}")
                failure = failure or fault.failure or injected
        return failure


async def _as_a_rival(callback: Callable[[], object]) -> None:
    raised: list[BaseException] = []

    async def rival() -> None:
        become_outsider()
        LEASES.set(())
        try:
            if inspect.isawaitable(answer := callback()):
                await answer
        except anyio.get_cancelled_exc_class():
            raise
        except BaseException as error:  # the group would hide it inside an ExceptionGroup
            raised.append(error)

    async with anyio.create_task_group() as group:
        group.start_soon(rival)
    if raised:
        raise raised[0]
