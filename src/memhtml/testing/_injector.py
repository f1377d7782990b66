"""`Injector`, which carries out faults, and `inject`, which applies one to a block of code."""

import contextvars
import errno
import inspect
import os
import warnings
from collections.abc import Awaitable, Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, cast, final

import anyio
import anyio.from_thread
import attrs
from returns.io import IOFailure, IOResult
from returns.result import Failure

from memhtml._core.git.lease import LEASES, STALLED, Lease
from memhtml._core.git.literal import REFERENCE_METHODS, Recipe, is_literal, show_phase
from memhtml._core.git.plumbing import Phase
from memhtml._core.os.arguments import wrong_argument
from memhtml._core.os.points import ACTIVE, FilePoint, Point, When
from memhtml.effect import run, split
from memhtml.effect.guard import become_outsider
from memhtml.failures import CheckoutLocked, GitFailure
from memhtml.git import Plumbing, ReferencePlumbing, make_plumbing
from memhtml.testing._faults import METHODS, POINTS, TUNED, Call, Fail, Fault, Kill

_Answer = IOResult[Any, GitFailure]


@final
@attrs.frozen(kw_only=True)
class Step:
    """One git step: a call of a `Plumbing` method. ``number`` counts from 1. ``args`` omits keyword arguments."""

    number: int
    method: str
    args: tuple[object, ...] = attrs.field(repr=False, hash=False)


@final
class Injector:
    """Carries out ``faults``, in the order given, and records the git steps of each commit that it sees.

    `inject` makes one for a block of code. To affect only one store or one call, make one yourself and pass it as
    ``plumbing=``. ``inner`` is the store's folder, such as ``store.root``, or another `PlumbingFactory` to wrap.
    Steps are counted across every operation that uses this injector.
    """

    def __init__(
        self, inner: str | os.PathLike[str] | Callable[[Path | None], ReferencePlumbing], *faults: Fault
    ) -> None:
        if not (callable(inner) or isinstance(inner, str | os.PathLike)):
            raise wrong_argument("the first argument", "a store's root, or a factory of plumbing", inner)
        for fault in faults:
            if not isinstance(fault, Fault):
                raise TypeError(f"expected a Fail, Call or Kill, got {fault!r}; pass a plan as *plan")
        self._inner = inner if callable(inner) else partial(make_plumbing, Path(inner).absolute())
        self._faults = faults
        self._matches = [0] * len(faults)
        self._steps: list[Step] = []
        self._phases: list[Phase] = []

    def __call__(self, index_file: Path | None = None) -> Plumbing:
        """Return the `Plumbing` with the faults in it, for a function such as `land_on_ref` that takes no factory."""
        if any(fault.before in POINTS or fault.after in POINTS for fault in self._faults):
            raise ValueError("plumbing= reaches only git's steps; apply these faults `with inject(...)`")
        return self._around(self._inner(index_file))

    def _around(self, inner: ReferencePlumbing) -> Plumbing:
        if isinstance(inner, Recipe):
            # The recipe calls the reference's methods itself, so they are watched from inside it.
            inner = inner.through(self._watched_inside_a_recipe)
            steps = {name: getattr(inner, name) for name in REFERENCE_METHODS} | self._watched(inner, TUNED)
        else:
            steps = self._watched(inner, METHODS)
        return cast(
            "Plumbing", SimpleNamespace(**steps, mark=partial(self._mark, inner), literal=is_literal(inner))
        )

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
        """Every git step so far, those that were made to fail included."""
        return tuple(self._steps)

    @property
    def phases(self) -> tuple[Phase, ...]:
        """The phases that were completed, in order."""
        return tuple(self._phases)

    @property
    def unfired(self) -> tuple[Fault, ...]:
        """The faults that have not fired. Assert that it is empty, or a test may pass without its fault."""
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

    async def _mark(self, inner: ReferencePlumbing, when: When, phase: Phase) -> _Answer:
        if when == "after":
            self._phases.append(phase)
        failure = await self._reach(when, phase)
        return IOFailure(failure) if failure else await show_phase(inner, when, phase)

    async def _reach(self, when: When, name: str, number: int = 0) -> Any:
        def usual(reason: str) -> GitFailure:
            return GitFailure(command=name.replace("_", "-"), reason=reason)

        return await self._carry_out(when, name, usual, number)

    async def _carry_out(self, when: When, name: str, usual: Callable[[str], object], number: int = 0) -> Any:
        failure = None
        for fault in self._due(when, name, number):
            if isinstance(fault, Call):
                await _as_a_rival(fault, LEASES.get())
            else:
                failure = failure or fault.failure or usual(f"injected {when} {name}")
        return failure

    def _due(self, when: When, name: str, number: int = 0) -> Iterator[Fail | Call]:
        """The faults that fire at a point, in order. A `Kill` among them ends the process when its turn comes."""
        for at, fault in enumerate(self._faults):
            if getattr(fault, when) in (name, number):
                self._matches[at] += 1
                if 0 < self._matches[at] - fault.skip <= fault.times:
                    if isinstance(fault, Kill):
                        os._exit(137)
                    yield fault


class _Block:
    """An injector while its `inject` block runs. The faults of an enclosing block apply too."""

    def __init__(self, injector: Injector) -> None:
        self.outer = ACTIVE.get()
        self.injector: Injector | None = injector

    async def at(self, when: When, point: Point, usual: Callable[[str], object]) -> Any:
        failure = await self.outer.at(when, point, usual) if self.outer else None
        return failure or (self.injector and await self.injector._carry_out(when, point, usual))

    def at_file(self, when: When, point: FilePoint) -> None:
        if self.outer:
            self.outer.at_file(when, point)
        for fault in self.injector._due(when, point) if self.injector else ():
            if isinstance(fault, Call):
                _as_a_rival_blocking(fault)
            else:
                code = errno.ENOSPC if point == "file.write" else errno.EIO
                raise (
                    fault.failure if isinstance(fault.failure, OSError) else OSError(code, os.strerror(code))
                )

    def around(self, plumbing: Any) -> Any:
        plumbing = self.outer.around(plumbing) if self.outer else plumbing
        return self.injector._around(plumbing) if self.injector else plumbing


@contextmanager
def inject(*faults: Fault) -> Iterator[Injector]:
    """``with inject(*faults) as injector:`` applies the faults to every operation that the block runs.

    The code under test needs no ``plumbing=``. The faults also apply in tasks that the block starts, but not in
    tasks that were already running, in a ``threading.Thread`` or in another process.
    """
    block = _Block(injector := Injector(os.curdir, *faults))
    ACTIVE.set(block)
    try:
        yield injector
    finally:
        # A task that outlives the block has a copy of the context, which cannot be reset from here.
        block.injector = None
        ACTIVE.set(block.outer)


def _as_a_rival_blocking(fault: Call) -> None:
    """A file is written by code that cannot await, so the callback gets a thread and an event loop of its own."""
    with ThreadPoolExecutor(1) as pool:
        pool.submit(contextvars.Context().run, run, _as_a_rival(fault, LEASES.get())).result()


async def _as_a_rival(fault: Call, held: tuple[Lease, ...]) -> None:
    raised: list[BaseException] = []

    async def rival() -> None:
        become_outsider()
        ACTIVE.set(None)
        LEASES.set(())
        STALLED.set((anyio.get_current_task().id, held))
        try:
            if inspect.isawaitable(answer := fault.callback()):
                answer = await answer
            if isinstance(answer, IOResult) and isinstance(plain := split(answer), Failure):
                _warn_of_failed_callback(fault, plain.failure(), inside_lock=bool(held))
        except anyio.get_cancelled_exc_class():
            raise
        except BaseException as error:  # the group would hide it inside an ExceptionGroup
            raised.append(error)

    async with anyio.create_task_group() as group:
        group.start_soon(rival)
    if raised:
        raise raised[0]


def _warn_of_failed_callback(fault: Call, failure: object, *, inside_lock: bool) -> None:
    """Otherwise a test whose rival never wrote would pass as if it had."""
    message = f"the callback of {fault!r} failed: {failure}"
    if inside_lock and isinstance(failure, CheckoutLocked):
        message += "; the operation under test holds that lock here, so a rival must use plain git"
    warnings.warn(message, RuntimeWarning, stacklevel=1)
