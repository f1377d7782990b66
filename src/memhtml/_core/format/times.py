"""Reads a time in any form of ISO 8601 into the one form that a record stores, and shows one in a person's zone."""

import re
from datetime import UTC, date, datetime, timedelta
from typing import Final

from memhtml._core.format.text import is_datetime

TIME_FORMS: Final = "in ISO 8601, as YYYY-MM-DD or YYYY-MM-DDThh:mm:ssZ or with an offset"

_TIME = (
    r"(?ai)(?P<day>\d{4}-\d\d-\d\d|\d{8}|\d{4}-?W\d\d-?\d|(?P<year>\d{4})-?(?P<ordinal>\d{3}))"
    r"(?:[T ](?P<hours>[01]\d|2[0-4])(?::?(?P<minutes>[0-5]\d)(?::?(?P<seconds>[0-5]\d|60))?)?"
    r"(?:[.,](?P<fraction>\d+))?"
    r"(?P<zone>Z| ?(?P<sign>[-+\u2212])(?P<zone_hours>[01]\d|2[0-3])(?::?(?P<zone_minutes>[0-5]\d))?)?)?"
)
EXPIRY_FORMS: Final = f"a span such as 90min, 12h, 14d, 6w, 3mo or 1y, or a real date written {TIME_FORMS}"

_DAY = 24 * 3600
# A bare "m" is left out, since it could mean minutes or months.
_UNITS = {
    "s|secs?|seconds?": 1,
    "mins?|minutes?": 60,
    "h|hours?": 3600,
    "d|days?": _DAY,
    "w|weeks?": 7 * _DAY,
    "mo|months?": 30 * _DAY,
    "y|years?": 365 * _DAY,
}
_IN_A_MESSAGE = r"(\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d)(?:Z| UTC)"
# The format allows a 60th second, and years for which the system knows no local time.
_NO_LOCAL_TIME = (ValueError, OverflowError, OSError)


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


def expiry_time(text: str, now: str) -> str | None:
    """The end of a span that starts at the instant ``now``, or else `utc_time`. ``None`` if it is neither."""
    span = re.fullmatch(r"(?a)(\d{1,12}) ?([a-z]+)", text.strip().lower())
    for names, seconds in _UNITS.items():
        if span and re.fullmatch(names, span[2]):
            try:
                end = datetime.fromisoformat(now) + timedelta(seconds=int(span[1]) * seconds)
            except OverflowError:
                return None
            return utc_time(end.isoformat())
    return utc_time(text)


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


def typed_time(text: str, *, keep_day: bool = False) -> str:
    """A time that a person typed, as the library takes it. With no zone of its own, it is in this machine's.

    A day alone is that day's first second, unless ``keep_day`` is set. Text that is no time is given back as it is,
    for the library to refuse.
    """
    found, stored = re.fullmatch(_TIME, text.strip()), utc_time(text)
    if not found or not stored or found["zone"] or (keep_day and "T" not in stored):
        return text
    try:
        local = datetime.fromisoformat(stored.removesuffix("Z").replace(":60", ":59")).astimezone()
        return local.astimezone(UTC).isoformat().replace("+00:00", "Z") if local.utcoffset() else stored
    except _NO_LOCAL_TIME:
        return stored


def local_time(moment: datetime | str) -> str:
    """An instant as people are shown it: in this machine's zone, and in a form that they can type again.

    That is ``2027-03-01 20:00 -08:00``, or ``2027-03-02 04:00Z`` if the zone is UTC. A day alone stays as it is.
    """
    if isinstance(moment, str) and len(moment) <= len("YYYY-MM-DD"):
        return moment
    try:
        at = (datetime.fromisoformat(moment) if isinstance(moment, str) else moment).astimezone()
    except _NO_LOCAL_TIME:
        return str(moment)
    written = at.isoformat(" ", "minutes")
    return f"{written[:16]} {written[16:]}" if at.utcoffset() else f"{written[:16]}Z"


def with_local_times(message: str) -> str:
    """One of our own messages, with each instant in it as `local_time` shows it."""
    return re.sub(_IN_A_MESSAGE, lambda found: local_time(f"{found[1]}Z"), message)


def is_overdue(due: str, now: datetime) -> bool:
    """Whether a deadline has passed. One with no time lasts all that day, in this machine's zone."""
    if "T" in due:
        return due < f"{now.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
    return due < now.astimezone().date().isoformat()
