"""Reads a time as a caller gives it, in any form of ISO 8601, into the one form that a record stores."""

import re
from datetime import date, datetime, timedelta
from typing import Final

from memhtml._core.format.text import is_datetime

TIME_FORMS: Final = "in ISO 8601, as YYYY-MM-DD or YYYY-MM-DDThh:mm:ssZ or with an offset"

_TIME = (
    r"(?ai)(?P<day>\d{4}-\d\d-\d\d|\d{8}|\d{4}-?W\d\d-?\d|(?P<year>\d{4})-?(?P<ordinal>\d{3}))"
    r"(?:[T ](?P<hours>[01]\d|2[0-4])(?::?(?P<minutes>[0-5]\d)(?::?(?P<seconds>[0-5]\d|60))?)?"
    r"(?:[.,](?P<fraction>\d+))?"
    r"(?:Z| ?(?P<sign>[-+\u2212])(?P<zone_hours>[01]\d|2[0-3])(?::?(?P<zone_minutes>[0-5]\d))?)?)?"
)


def utc_time(text: str) -> str | None:
    """``text`` as ``YYYY-MM-DDThh:mm:ssZ``, or as ``YYYY-MM-DD`` if it is a day alone. ``None`` if it is no time.

    A fraction of a second is dropped, and a time with no zone is read as UTC.
    """
    if is_datetime(text):
        return text
    found = re.fullmatch(_TIME, text.strip())
    if found is None:
        return None
    try:
        day = _day(found)
        stored = day.isoformat() if found["hours"] is None else _instant(day, found)
    except (ValueError, OverflowError):
        return None
    return stored if is_datetime(stored) else None


def _day(found: re.Match[str]) -> date:
    if found["ordinal"] is None:
        return date.fromisoformat(found["day"].upper())
    day = date(int(found["year"]), 1, 1) + timedelta(days=int(found["ordinal"]) - 1)
    if day.year != int(found["year"]):
        raise ValueError("the year has no such day")
    return day


def _instant(day: date, found: re.Match[str]) -> str:
    hours, minutes, seconds, zone_hours, zone_minutes = (
        int(found[name] or 0) for name in ("hours", "minutes", "seconds", "zone_hours", "zone_minutes")
    )
    # A fraction belongs to the last unit that is written, which may be the hour or the minute.
    unit, digits = 1 if found["seconds"] else 60 if found["minutes"] else 3600, (found["fraction"] or "0")[:9]
    elapsed = hours * 3600 + minutes * 60 + min(seconds, 59) + int(digits) * unit // 10 ** len(digits)
    if elapsed > 24 * 3600:
        raise ValueError("the day has no such hour")
    offset = (zone_hours * 3600 + zone_minutes * 60) * (1 if found["sign"] == "+" else -1)
    written = (datetime.combine(day, datetime.min.time()) + timedelta(seconds=elapsed - offset)).isoformat()
    return written[:-2] + "60Z" if seconds == 60 else written + "Z"
