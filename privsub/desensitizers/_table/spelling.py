"""How a column of text writes its numbers or dates, so that a new cell looks like the old ones."""

import re
import warnings
from collections import Counter
from collections.abc import Sequence
from typing import TypedDict

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from privsub._cells import guess_values, numbers
from privsub._input.types import Array

_AROUND = re.compile(r"([^\d+.,-]*)([-+]?[\d.,' ]*\d(?:[eE][-+]?\d+)?)(\D*)")
_SAMPLE = 500
_MOST_CODES = 8
_MANY = 200
_MOST_STRAY_CELLS = 20
_EPOCH = pd.Timestamp(0).as_unit("us")


class Spelling(TypedDict):
    """``dates`` is a format for ``strftime``, and is empty for numbers."""

    dates: str
    unpadded: bool  # whether a day or a month may have one digit
    prefix: str
    suffix: str
    decimal: str
    thousands: str
    least_decimals: int


def plain_spelling(dates: str = "") -> Spelling:
    """Bare numbers with a decimal point, or dates in this format."""
    return Spelling(
        dates=dates,
        unpadded=False,
        prefix="",
        suffix="",
        decimal=".",
        thousands="",
        least_decimals=0,
    )


def find_spelling(cells: Sequence[str]) -> Spelling | None:
    """The commonest spelling among these distinct cells. None if they are words or codes."""
    spelling = _commonest(cells) if len(cells) > _MOST_CODES else None
    if spelling is None:
        return None
    values = parsed(cells, spelling)
    is_read = ~np.isnan(values)
    if np.sum(~is_read) > min(_MOST_STRAY_CELLS, len(cells) / 2):
        return None
    # Every cell gets the one spelling, which would spoil codes such as 250.1 and 250.10.
    is_exact = set(spelt(values[is_read][:_MANY], spelling)) <= set(cells)
    return spelling if is_exact or len(cells) > _MANY or spelling["dates"] else None


def _commonest(cells: Sequence[str]) -> Spelling | None:
    some = list(cells[:: len(cells) // _SAMPLE + 1])
    values = guess_values(pd.Series(some, dtype=object))
    if values is None:
        return None
    some = [cell for cell, is_read in zip(some, values.notna(), strict=True) if is_read]
    if values.dtype.kind == "M":
        return _of_dates(some)
    parts = [found.groups() for cell in some if (found := _AROUND.fullmatch(cell.strip()))]
    if not parts or any(re.match(r"0\d", numeral) for _, numeral, _ in parts):
        return None
    prefix, suffix = Counter((before, after) for before, _, after in parts).most_common(1)[0][0]
    numerals = [numeral for _, numeral, _ in parts]
    decimal = numbers.shown_mark(numbers.marked_numerals(numerals)) or "."
    if decimal == "." and all(re.fullmatch(r"[-+]?\d+(,\d+)?", numeral) for numeral in numerals):
        decimal = "," if any(re.search(r",(?!\d{3}$)", numeral) for numeral in numerals) else "."
    thousands = re.search(rf"[^\deE+{decimal}-]", "".join(numerals))
    return Spelling(
        dates="",
        unpadded=False,
        prefix=prefix,
        suffix=suffix,
        decimal=decimal,
        thousands=thousands[0] if thousands else "",
        least_decimals=min(len(numeral.partition(decimal)[2]) for numeral in numerals),
    )


def _of_dates(cells: Sequence[str]) -> Spelling | None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that a day cannot be a month
        guesses = [guess_datetime_format(c, dayfirst=f) for f in (False, True) for c in cells[:20]]
    formats = [guess for guess in dict.fromkeys(guesses) if guess]
    formats += ["%m/%d/%y", "%d/%m/%y", "%d.%m.%y", "%d-%b-%y"]
    spellings = [plain_spelling(one) for one in formats]
    n_read = [np.isfinite(parsed(cells, spelling)).sum() for spelling in spellings]
    best = spellings[int(np.argmax(n_read))]
    best["unpadded"] = any(re.search(r"(?<![\d:])\d(?![\d:])", cell) for cell in cells)
    return best if max(n_read) else None


def parsed(cells: Sequence[str], spelling: Spelling) -> Array:
    """The numbers, or dates as seconds. A cell in any other unit or form is NaN."""
    if dates := spelling["dates"]:
        text = pd.Series(cells, dtype=object).str.strip()
        found = pd.to_datetime(text, format=dates, errors="coerce", utc=True)
        return seconds(found.dt.tz_localize(None))
    bare = [
        cell.strip().removeprefix(spelling["prefix"]).removesuffix(spelling["suffix"]).strip()
        for cell in cells
    ]
    quick = numbers.plain_numbers(bare, spelling["decimal"])
    if quick is not None:
        return quick
    return np.array([numbers.as_number(cell, spelling["decimal"]) for cell in bare], dtype=float)


def spelt(values: Array, spelling: Spelling) -> list[str]:
    """The reverse of ``parsed``."""
    if dates := spelling["dates"]:
        marked = re.sub("(?=%[dm])", "\t" * spelling["unpadded"], dates)  # %-d is not portable
        written = times(values).dt.tz_localize("UTC").dt.strftime(marked)
        return [re.sub("\t0?", "", cell) for cell in written]
    cells = []
    for value in values:
        whole, _, decimals = np.format_float_positional(abs(value), trim="-").partition(".")
        decimals = decimals.ljust(spelling["least_decimals"], "0")
        numeral = f"{int(whole):,}".replace(",", spelling["thousands"])
        numeral += spelling["decimal"] * bool(decimals) + decimals
        cells.append(spelling["prefix"] + "-" * bool(value < 0) + numeral + spelling["suffix"])
    return cells


def seconds(column: pd.Series) -> Array:
    """Times with no zone, as seconds since 1970."""
    elapsed = column.dt.as_unit("us") - _EPOCH
    return (elapsed / pd.Timedelta(seconds=1).as_unit("us")).to_numpy(float, na_value=np.nan)


def times(values: Array) -> pd.Series:
    """The reverse of ``seconds``."""
    return pd.Series(np.round(values * 1e6).astype("datetime64[us]"))
