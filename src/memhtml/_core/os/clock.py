"""The time of day, which a test can replace, and instants as the store writes them."""

import time
from collections.abc import Callable
from contextvars import ContextVar
from datetime import UTC, datetime

SOURCE: ContextVar[Callable[[], float]] = ContextVar("memhtml.clock", default=lambda: time.time())


def epoch_seconds() -> float:
    """Now, as ``time.time`` gives it."""
    return SOURCE.get()()


def utc_now() -> datetime:
    return datetime.fromtimestamp(epoch_seconds(), UTC)


def instant(at: datetime | None = None) -> str:
    """``YYYY-MM-DDThh:mm:ssZ``, for now by default. A record's dates allow no fractions."""
    return (at or utc_now()).astimezone(UTC).isoformat(timespec="seconds").replace("+00:00", "Z")


def precise_instant(at: datetime | None = None) -> str:
    """Like `instant`, but with milliseconds, as reports give times."""
    return (at or utc_now()).astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
