"""Lay out the chart of activity: a bar for each day, divided among the authors."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import date, timedelta
from typing import NamedTuple

DAYS = 30
_COLOURS = 5


class Series(NamedTuple):
    """The commits of ``author`` on each day. ``None`` stands for all who have no colour of their own."""

    author: str | None
    by_day: Counter[date]


class Bar(NamedTuple):
    """The part of the ``column``-th day's bar that belongs to the ``series``-th series. ``top`` counts commits."""

    column: int
    series: int
    commits: int
    top: int


class Chart(NamedTuple):
    days: Sequence[date]
    series: Sequence[Series]
    bars: Sequence[Bar]
    peak: int


def chart(activity: Mapping[str, Counter[date]], first: date) -> Chart:
    """The chart of `DAYS` days from ``first``. The busiest author comes first, and lies lowest."""
    days = [first + timedelta(days=offset) for offset in range(DAYS)]
    # A commit from a machine whose clock is ahead can lie after the last day.
    within = (Series(name, Counter({day: counts[day] for day in days})) for name, counts in activity.items())
    series = sorted(
        (author for author in within if author.by_day.total()), key=lambda author: -author.by_day.total()
    )
    if others := series[_COLOURS:]:
        series[_COLOURS:] = [Series(None, sum((author.by_day for author in others), Counter()))]
    bars = []
    for column, day in enumerate(days):
        top = 0
        for place, (_, by_day) in enumerate(series):
            if by_day[day]:
                top += by_day[day]
                bars.append(Bar(column, place, by_day[day], top))
    return Chart(days, series, bars, max((bar.top for bar in bars), default=0))
