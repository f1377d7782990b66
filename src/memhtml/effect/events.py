"""Structured records for the ``memhtml`` logger, and OpenTelemetry spans.

Neither holds the text of a record: only names, tags, counts and times.
"""

import functools
import inspect
import os
import sys
import time
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Final, Literal, TypeVar, cast

from returns.io import IOResult
from returns.result import Failure

from memhtml.effect._do import split
from memhtml.effect.causes import Function, fails_by_cause

if TYPE_CHECKING:
    import logging

Class = TypeVar("Class", bound=type)
Event = Literal["operation", "lock", "retry", "repair", "git"]
Value = str | float | None

INFO: Final = 20
WARNING: Final = 30
"""The levels of ``logging``, which is slow to import, and which a command that has nothing to say does without."""

before_logging: Final[list[Callable[[], object]]] = []
"""What a front end does to set ``logging`` up. The first call of `logger` runs these."""

_running: ContextVar[str] = ContextVar("memhtml.operation", default="")


def _with_fields(record: "logging.LogRecord") -> bool:
    """Gives a message that did not come from `note` the attribute that every record is promised to have."""
    running = {"operation": name} if (name := _running.get()) else {}
    vars(record).setdefault("memhtml", {"event": "message", **running})
    return True


@functools.cache
def logger() -> "logging.Logger":
    """The ``memhtml`` logger. All our records go through this function."""
    import logging

    for step in before_logging:
        step()
    log = logging.getLogger("memhtml")
    log.filters.insert(0, _with_fields)  # a program's own filter may read the attribute
    return log


def _is_logged(level: int) -> bool:
    # A program that never imported the module has asked for nothing below a warning.
    return (level >= WARNING or "logging" in sys.modules) and logger().isEnabledFor(level)


def note(event: Event, text: str, *, level: int = INFO, **fields: Value) -> None:
    """Logs one record, whose ``memhtml`` attribute holds the fields, and adds it to the current span."""
    known = {name: value for name, value in fields.items() if value is not None}
    if _is_logged(level):
        running = {"operation": name} if (name := _running.get()) else {}
        logger().log(level, "%s", text, extra={"memhtml": {"event": event, **running, **known}})
    if event != "operation" and (trace := _tracing()):
        # git's own words may name a record's file, so they stay in the log.
        attributes = {f"memhtml.{name}": value for name, value in known.items() if name != "stderr"}
        trace.get_current_span().add_event(f"memhtml.{event}", attributes)


def note_lock_wait(lock: str, started: float, *, acquired: bool) -> None:
    """Notes a wait that began at ``started``, by ``time.monotonic``. A lock that was free needs no record."""
    seconds = time.monotonic() - started
    ending = "" if acquired else ", and gave up"
    note(
        "lock",
        f"waited {seconds:.3f} s for the {lock} lock{ending}",
        lock=lock,
        seconds=seconds,
        acquired=acquired,
    )


def tag_of(failure: object) -> str:
    """The tag of one of our failures. Of any other, only the class, since its value may be a user's text."""
    tag = getattr(failure, "tag", None)
    return tag if isinstance(tag, str) else type(failure).__name__


def _tracing() -> Any:
    """OpenTelemetry's ``trace`` module, if the program uses it. One that never imported it has no exporter."""
    trace = sys.modules.get("opentelemetry.trace")
    if trace is None and _PROVIDER_IN_ENVIRONMENT:
        try:
            from opentelemetry import trace
        except ImportError:
            return None
    return trace


_PROVIDER_IN_ENVIRONMENT = "OTEL_PYTHON_TRACER_PROVIDER" in os.environ


def observed(name: str) -> Callable[[Function], Function]:
    """Gives each call of an operation one log record and one span."""

    def decorate(function: Function) -> Function:
        @functools.wraps(function)
        async def call(*args: object, **kwargs: object) -> object:
            trace = _tracing()
            if trace and not _is_exporting(trace):
                trace = None
            # A method that only hands on to the function of the same name is one operation.
            if not (trace or _is_logged(INFO)) or _running.get() == name:
                return await function(*args, **kwargs)
            return await _observe(name, trace, function(*args, **kwargs))

        return cast("Function", call)

    return decorate


def observed_methods(prefix: str = "") -> Callable[[Class], Class]:
    """Applies `observed`, named ``prefix`` plus the method, and `fails_by_cause` to each public coroutine method.

    A method that has a decorator of its own is left as it is.
    """

    def decorate(kind: Class) -> Class:
        for name, member in list(vars(kind).items()):
            function = member.__func__ if isinstance(member, classmethod) else member
            if (
                inspect.iscoroutinefunction(function)
                and name[0] != "_"
                and not hasattr(function, "__wrapped__")
            ):
                watched = observed(prefix + name)(fails_by_cause(function))
                setattr(kind, name, classmethod(watched) if isinstance(member, classmethod) else watched)
        return kind

    return decorate


def _is_exporting(trace: Any) -> bool:
    return not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider | trace.NoOpTracerProvider)


async def _observe(name: str, trace: Any, operation: Awaitable[object]) -> object:
    # An exception's message may hold a user's text, so the span gets only its class.
    quiet = {"record_exception": False, "set_status_on_exception": False}
    opened = (
        trace.get_tracer("memhtml").start_as_current_span(f"memhtml.{name}", **quiet)
        if trace
        else nullcontext()
    )
    token, started = _running.set(name), time.monotonic()
    outcome, problem = "success", None
    with opened as span:
        try:
            result = await operation
            if isinstance(result, IOResult) and isinstance(plain := split(result), Failure):
                outcome, problem = "failure", tag_of(plain.failure())
            return result
        except BaseException as error:
            outcome, problem = (
                "exception" if isinstance(error, Exception) else "interrupted",
                type(error).__name__,
            )
            raise
        finally:
            seconds = time.monotonic() - started
            text = f"{name}: {outcome}{f' ({problem})' if problem else ''} in {seconds:.3f} s"
            note("operation", text, outcome=outcome, tag=problem, seconds=seconds)
            _running.reset(token)
            if span:
                span.set_attribute("memhtml.outcome", outcome)
                if problem:
                    span.set_attribute("error.type", problem)
                    span.set_status(trace.StatusCode.ERROR, problem)
