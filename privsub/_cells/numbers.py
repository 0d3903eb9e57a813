"""Numbers in text, with a decimal point or a decimal comma, and with their units.

These functions read a cell under a given decimal mark, and give NaN for anything else. Which mark a
column uses is decided in ``reader``.
"""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from privsub._cells.values import FLAGS, spelling_key

Mark = Literal[".", ","]
MARKS: tuple[Mark, Mark] = (".", ",")
CURRENCIES = {"$": "usd", "€": "eur", "£": "gbp", "¥": "jpy", "₹": "inr", "₩": "krw", "₽": "rub"}

_NUMBER = {
    mark: re.compile(
        rf"[+-]?(?:(?:\d+[{mark}]?\d*|[{mark}]\d+)(?:[eE][+-]?\d+)?"
        rf"|[1-9]\d{{0,2}}(?:[{thousands} '\u2019]\d{{3}})+(?:[{mark}]\d*)?"
        rf"|[1-9]\d?(?:[{thousands}]\d\d)+[{thousands}]\d{{3}}(?:[{mark}]\d*)?)"  # 12,34,567
    )
    for mark, thousands in ((".", ","), (",", "."))
}
_BARE = re.compile(r"-?[0-9]+(?:\.[0-9]+)?")
_SIGN = re.compile(rf"\s?([{''.join(CURRENCIES)}%]|^(?:USD|EUR|GBP|CHF|JPY|INR) )\s?")
_WITH_UNIT = re.compile(r"([-+(]?[\d.,' ]*\d\)?)\s?((?:[^\W\d_]|°)[^\d\s]{0,9}(?:(?<=m)[23])?)")
_CLOCK = re.compile(r"(?:(-?\d+) days?,? \+?)?(\d+):([0-5]\d):([0-5]\d(?:\.\d+)?)")
_LONGEST_NUMBER = 60


def as_number(cell: str, decimal: str = ".") -> float:
    """The number in a cell, or NaN if it holds anything else. Both (5) and 5- are negative."""
    if len(cell) > _LONGEST_NUMBER:
        return math.nan
    if decimal == "." and _BARE.fullmatch(cell):
        return float(cell)
    plain = unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-")
    if negative := re.fullmatch(r"\((.+)\)|(.+)-", plain):
        plain = "-" + (negative[1] or negative[2]).strip()
    if not _NUMBER[decimal].fullmatch(plain):
        return math.nan
    number = float(re.sub(rf"[^\deE+{decimal}-]", "", plain).replace(",", "."))
    return number if math.isfinite(number) else math.nan


def plain_numbers(cells: Sequence[str], decimal: str) -> NDArray[np.float64] | None:
    """The quick way, for cells that are all bare numbers or empty."""
    # Python's float takes more than a table means by a number, such as 1_0.
    if re.fullmatch(f"[-+0-9eE{decimal}]*", "".join(cells)):
        with suppress(ValueError):
            pointed = [cell.replace(",", ".") for cell in cells] if decimal == "," else cells
            values = np.array([float(cell or "nan") for cell in pointed])
            return np.where(np.isinf(values), np.nan, values)
    return None


def split_unit(cell: str) -> tuple[str, str]:
    """The numeral in a cell and its unit, as in 61 kg, $5 and 45%. TRUE is 1."""
    if len(cell) > _LONGEST_NUMBER or _BARE.fullmatch(cell):
        return cell, ""
    text = unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-").strip()
    if sign := _SIGN.search(text):
        return _SIGN.sub("", text, count=1), CURRENCIES.get(sign[1], spelling_key(sign[1]))
    if unit := _WITH_UNIT.fullmatch(text):
        return unit[1], spelling_key(unit[2])
    return FLAGS.get(text.casefold(), text), ""


def split_quantity(cell: str, decimal: str) -> tuple[float, str]:
    """The number in a cell and its unit. 45% is 0.45, and 1:30:00 is in seconds."""
    if clock := _CLOCK.fullmatch(cell[: _LONGEST_NUMBER + 1]):
        days, hours, minutes, seconds = (float(part or 0) for part in clock.groups())
        return 86400 * days + 3600 * hours + 60 * minutes + seconds, ""
    numeral, unit = split_unit(cell)
    number = as_number(numeral, decimal)
    return (number / 100 if unit == "%" else number), unit


def shown_mark(numerals: Sequence[str]) -> Mark | None:
    """The decimal mark under which more of these are numbers, if most are."""
    if all(map(_BARE.fullmatch, numerals)):
        return None if all(reads(cell, ",") for cell in numerals) else "."
    point, comma = (sum(reads(cell, mark) for cell in numerals) for mark in MARKS)
    if point == comma or max(point, comma) <= len(numerals) / 2:
        return None
    return "." if point > comma else ","


def marked_numerals(cells: Iterable[str], most: int = 100) -> list[str]:
    """Some of the numerals that have a point or a comma, with those that show its role first."""
    marked = [cell for cell in cells if "." in cell or "," in cell]
    some = marked[:: len(marked) // most + 1]
    if all(re.search(r"[.,]\d{3}(?!\d)", cell) for cell in some):
        some += [cell for cell in marked if not re.fullmatch(r"\D*\d+[.,]\d{3}\D*", cell)][:most]
    return [split_unit(cell)[0] for cell in some]


def reads(numeral: str, decimal: str) -> bool:
    """Whether it is a number under this mark."""
    return not math.isnan(as_number(numeral, decimal))


def twin_codes(cells: pd.Series, numbers: pd.Series) -> list[str]:
    """Spellings of one number that could be different codes, such as 250.1 and 250.10."""
    spelt = cells[numbers.duplicated(keep=False) & numbers.notna()].drop_duplicates()
    spelt = spelt[spelt.str.fullmatch(r"\d+(\.\d+)?")]
    if (numbers.dropna() % 1 == 0).all():
        spelt = spelt.str.replace(r"\.0+$", "", regex=True).drop_duplicates()
    values = numbers[spelt.index]
    repeated = values[values.duplicated()]
    return spelt[values == repeated.iloc[0]].tolist()[:2] if len(repeated) else []
