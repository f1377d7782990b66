"""Find the days, months and years that a query names."""

import re
from contextlib import suppress
from datetime import date, timedelta
from typing import NamedTuple

_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:3]: number for number, name in enumerate(_NAMES.split(), 1)}
_SPELLINGS = [*_NAMES.split(), "sept", *_MONTHS]
_MONTH = f"(?P<month>{'|'.join(_SPELLINGS)})"
_NUMBERED = "(?P<month>[01]?[0-9])"
_DAY = "(?P<day>[0-3]?[0-9])(?:st|nd|rd|th)?"
_YEAR = "(?P<year>(?:19|20)[0-9][0-9])"
# The fuller forms come first, and each takes its text away from the rest.
_FORMS = (
    f"{_YEAR}[-/.]{_NUMBERED}[-/.]{_DAY}(?:t[0-9:.]+z?)?",
    f"{_YEAR}[-/](?P<month>[01][0-9])",
    rf"{_DAY}\.{_NUMBERED}\.{_YEAR}",
    f"(?P<either>[0-3]?[0-9]/[0-3]?[0-9])/{_YEAR}",
    f"{_NUMBERED}/{_YEAR}",
    rf"{_DAY}(?:-| | of ){_MONTH}(?:\.?,?[ -]?{_YEAR})?",
    rf"{_MONTH}\.? (?:the )?{_DAY}(?:-[0-3]?[0-9])?(?:(?:, ?| ){_YEAR})?",
    rf"{_MONTH}\.?,?(?:-| | of ){_YEAR}",
    # Alone, some months may be another word or a name: may, march, June, Jan.
    f"(?:the|in|of|from|during|since|until|between|last|this|early|late|mid)[ -]{_MONTH}",
    "(?P<month>january|february|july|september|october|november|december)",
    _YEAR,
)
_MOST_PERIODS = 8
# What happened on a day is often written down a little later.
_DAYS_LATE = 3


class Period(NamedTuple):
    """The days from ``first`` to ``last``, as ``YYYY-MM-DD``, or as ``MM-DD`` for those days of any year."""

    first: str
    last: str

    @property
    def is_year(self) -> bool:
        return (self.first[4:], self.last[4:]) == ("-01-01", "-12-31")

    @property
    def sql(self) -> str:
        """The condition on the table ``docs``."""
        width = len(self.first)
        return f"substr(valid_from, {11 - width}, {width}) BETWEEN '{self.first}' AND '{self.last}'"


def periods_of(query: str) -> tuple[list[Period], str]:
    """The periods that the query names in English or in digits, and its other words. An impossible date names none."""
    rest = " ".join(query.lower().split())
    # Every form has a digit or a month. Most queries have neither, and the forms are slow to compile.
    if not any(word in _SPELLINGS or word.isdigit() for word in re.findall("[a-z]+|[0-9]", rest)):
        return [], rest
    periods = []
    for form in _FORMS:
        pattern = re.compile(rf"(?<![\w.-]){form}(?![\w-]|\.[0-9])")
        for found in pattern.finditer(rest):
            for fields in _readings(**found.groupdict("")):
                with suppress(ValueError):
                    periods.append(_period(**fields))
        rest = pattern.sub("|", rest)
    return periods[:_MOST_PERIODS], rest


def _readings(either: str = "", **fields: str) -> list[dict[str, str]]:
    """What a date may mean. Between slashes, the day comes first in some countries and the month in others."""
    if not either:
        return [fields]
    numbers = either.split("/")
    return [fields | {"day": day, "month": month} for day, month in (numbers, numbers[::-1])]


def _period(year: str = "", month: str = "", day: str = "") -> Period:
    if not month:
        return Period(f"{year}-01-01", f"{year}-12-31")
    # Where no year is given, a leap year stands in, so that 29 February is a date.
    first = date(int(year or 2000), _MONTHS.get(month[:3]) or int(month), int(day or 1))
    if day:
        last = first + timedelta(_DAYS_LATE)
        last = last if year else min(last, date(2000, 12, 31))
    else:
        last = (first + timedelta(31)).replace(day=1) - timedelta(1)
    start = 0 if year else len("2000-")
    return Period(first.isoformat()[start:], last.isoformat()[start:])
