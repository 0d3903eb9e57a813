"""Dates in text."""

import re
from collections.abc import Iterable, Sequence
from datetime import date

import pandas as pd

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?P<month>{'|'.join(_MONTHS)})[a-z]{{0,6}}\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_FORMS = [
    re.compile(rf"(?:[a-z]{{3,9}}, )?{form}(?:,?[ T](?P<time>.{{0,40}}))?", re.IGNORECASE)
    for form in (
        r"(?P<year>\d{4})[-/.年](?P<month>\d\d?)[-/.月](?P<day>\d\d?)日?",
        rf"(?P<first>\d\d?)[-/.](?P<second>\d\d?)[-/.]{_YEAR}",
        rf"{_DAY}[ /-]?{_MONTH},?[ /-]?{_YEAR}",
        rf"{_MONTH}[ -]{_DAY},?[ -]{_YEAR}",
    )
]
_ISO = re.compile(r"\d{4}-\d\d-\d\d")
# How far ahead a two-digit year may lie, in a column of recent dates.
_YEARS_AHEAD = 20

Parts = dict[str, str]


def date_parts(cell: str) -> Parts:
    """The year, month, day and time as written; ``first`` and ``second`` if the order is open."""
    return next((found.groupdict() for form in _FORMS if (found := form.fullmatch(cell))), {})


def plain_dates(cells: pd.Series) -> pd.Series | None:
    """The quick way, for cells that are all in the form of ISO 8601 or empty."""
    filled = list(filter(None, cells.tolist()))
    if not filled or not all(map(_ISO.match, filled)):
        return None
    found = pd.to_datetime(cells, errors="coerce", utc=True, format="ISO8601").dt.as_unit("us")
    return found if found.count() == len(filled) else None


def shown_orders(dates: Iterable[Parts]) -> set[bool]:
    """True if some date must have its day first, and False if some must have its month first."""
    open_dates = [parts for parts in dates if "first" in parts]
    fields = {True: "first", False: "second"}
    return {order for order, key in fields.items() if any(int(d[key]) > 12 for d in open_dates)}


def last_year(years: Iterable[int]) -> int:
    """The latest year that two digits can stand for, in a column that has these years.

    It is this year, so that nobody is born in the future. But a column of recent dates with none
    from two generations ago may run on, as dates of expiry do.
    """
    now = date.today().year
    ahead = {(year - now) % 100 for year in years}
    is_recent = any(gap == 0 or gap >= 90 for gap in ahead)
    is_old = any(_YEARS_AHEAD < gap <= 60 for gap in ahead)
    return now + _YEARS_AHEAD * (is_recent and not is_old)


def as_dates(dates: Sequence[Parts], day_first: bool, latest: int) -> pd.Series:
    """In UTC, with NaT for what is no date."""
    text = pd.Series([_as_iso(parts, day_first, latest) for parts in dates], dtype=object)
    found = pd.to_datetime(text, errors="coerce", utc=True, format="ISO8601").dt.as_unit("us")
    # The slow way is for times such as 3:05 PM. It would swap a month over 12 with the day.
    others = text[found.isna() & text.str.match(r"\d+-(0\d|1[012])-\d+ ", na=False)]
    timed = pd.to_datetime(others, errors="coerce", utc=True, format="mixed").dt.as_unit("us")
    return found.fillna(timed) if len(others) else found


def as_days(dates: pd.Series) -> pd.Series:
    """Days since 1970."""
    return (dates - pd.Timestamp(0, tz="UTC").as_unit("us")) / pd.Timedelta(days=1).as_unit("us")


def _as_iso(parts: Parts, day_first: bool, latest: int) -> str | None:
    if not parts:
        return None
    year = int(parts["year"])
    if len(parts["year"]) == 2:
        year = latest - (latest - year) % 100
    if "first" in parts:
        day, month = (parts["first"], parts["second"])[:: 1 if day_first else -1]
    else:
        day, month = parts["day"], parts["month"].casefold()
    number = _MONTHS.index(month) + 1 if month in _MONTHS else int(month)
    return f"{year:04}-{number:02}-{int(day):02} {parts['time'] or ''}".strip()
