"""The deadline of a `timeout`, which moves back while the step is in an uninterruptible section.

A cancel scope cannot take back its cancellation. One that fired during a commit would strike just after it, and
throw away the result of a write that had landed.
"""

from __future__ import annotations

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import anyio

_GRACE = 1.0
"""The seconds that a step has, after a section, to hand over its result."""


class Deadline:
    """Cancels ``scope`` when the time is up and no section holds it back."""

    def __init__(self, seconds: float, scope: anyio.CancelScope) -> None:
        self.thread = threading.get_ident()
        self._scope = scope
        self._due = scope.deadline = anyio.current_time() + seconds
        self._sections = 0
        self._had_grace = False

    def may_be_held(self) -> bool:
        """False for a section that starts in borrowed time, or a loop of writes would never time out."""
        return not self._had_grace or anyio.current_time() < self._due

    def hold(self) -> None:
        self._sections += 1
        self._scope.deadline = math.inf

    def release(self, *, grace: bool) -> None:
        self._sections -= 1
        self._had_grace |= grace
        if not self._sections:
            self._scope.deadline = max(self._due, anyio.current_time() + _GRACE) if grace else self._due


_deadlines: ContextVar[tuple[Deadline, ...]] = ContextVar("memhtml.deadlines", default=())


@contextmanager
def deadline_in(seconds: float, scope: anyio.CancelScope) -> Iterator[None]:
    """Give ``scope`` a deadline that the sections inside this block can hold back."""
    token = _deadlines.set((*_deadlines.get(), Deadline(seconds, scope)))
    try:
        yield
    finally:
        _deadlines.reset(token)


@contextmanager
def deadlines_held() -> Iterator[list[Deadline]]:
    """Hold back the enclosing deadlines during a section, and give those that are held."""
    # A worker thread inherits the variable, but may not touch the scopes of another thread's loop.
    thread = threading.get_ident()
    held = [deadline for deadline in _deadlines.get() if deadline.thread == thread and deadline.may_be_held()]
    for deadline in held:
        deadline.hold()
    try:
        yield held
    finally:
        for deadline in held:
            deadline.release(grace=True)
