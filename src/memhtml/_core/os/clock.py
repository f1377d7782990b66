"""The time of day, which a test can replace, and instants as the store writes them."""

import itertools
import time
from collections.abc import Callable
from contextvars import ContextVar
from datetime import UTC, datetime, timedelta


def _real_time() -> float:
    return time.time()


SOURCE: ContextVar[Callable[[], float]] = ContextVar("memhtml.clock", default=_real_time)
_READINGS = itertools.count()


def epoch_seconds() -> float:
    """Now, as ``time.time`` gives it."""
    return SOURCE.get()()


def utc_now() -> datetime:
    return datetime.fromtimestamp(epoch_seconds(), UTC)


def ordered_now() -> datetime:
    """Now, to tell which of two events came first. A test's clock stands still, so each reading adds a microsecond."""
    if SOURCE.get() is _real_time:
        return utc_now()
    return utc_now() + timedelta(microseconds=next(_READINGS))


def instant(at: datetime | None = None) -> str:
    """``YYYY-MM-DDThh:mm:ssZ``, for now by default. A record's dates allow no fractions."""
    return (at or utc_now()).astimezone(UTC).isoformat(timespec="seconds").replace("+00:00", "Z")


def precise_instant(at: datetime | None = None) -> str:
    """Like `instant`, but with milliseconds, as reports give times."""
    return (at or utc_now()).astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
