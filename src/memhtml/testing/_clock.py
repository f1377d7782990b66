"""A clock that a test sets."""

from datetime import UTC, datetime, timedelta
from typing import Self, final

from memhtml._core.os import clock
from memhtml._core.os.arguments import duration, instance_of


@final
class Clock:
    """``with Clock() as clock:`` makes memhtml read this clock, in the block and in the tasks that it starts.

    It starts at ``at``, by default now, and stands still until it is advanced. It dates records, counters, queued
    memories and `Stores.forget`, and decides what is stale or old enough to prune. Waits and timeouts still use real
    time, and so do the dates of commits, which are what `Store.history` reports. An ``at`` without a time zone is taken
    as local time.
    """

    def __init__(self, at: datetime | None = None) -> None:
        self._now = instance_of("at", at or datetime.now(UTC), datetime).astimezone(UTC)
        self._outer = clock.SOURCE.get()
        self._ended = False

    @property
    def now(self) -> datetime:
        """The time that it shows, in UTC."""
        return self._now

    def advance(self, by: timedelta) -> None:
        """Moves it on, or back if ``by`` is negative."""
        self._now += duration("by", by)

    def __enter__(self) -> Self:
        self._outer, self._ended = clock.SOURCE.get(), False
        clock.SOURCE.set(self._read)
        return self

    def __exit__(self, *error: object) -> None:
        # A task that outlives the block has a copy of the context, which cannot be reset from here.
        self._ended = True
        clock.SOURCE.set(self._outer)

    def _read(self) -> float:
        return self._outer() if self._ended else self._now.timestamp()
