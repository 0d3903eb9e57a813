"""Numbers in text cells, with a decimal point or a decimal comma."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import Literal

import numpy as np
import pandas as pd

Decimal = Literal[".", ","]
MARKS: tuple[Decimal, Decimal] = (".", ",")

_NUMBER = {
    mark: re.compile(
        rf"[+-]?(?:(?:\d+[{mark}]?\d*|[{mark}]\d+)(?:[eE][+-]?\d+)?"
        rf"|[1-9]\d{{0,2}}(?:[{thousands} '\u2019]\d{{3}})+(?:[{mark}]\d*)?)"
    )
    for mark, thousands in ((".", ","), (",", "."))
}
_LONGEST_NUMBER = 60
_SAMPLE_CELLS = 1000


def as_number(cell: str, decimal: str = ".") -> float:
    """The number in a cell, or NaN if it holds anything else. Both (5) and 5- are negative."""
    plain = unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-")
    if negative := re.fullmatch(r"\((.+)\)|(.+)-", plain):
        plain = "-" + (negative[1] or negative[2]).strip()
    if len(plain) > _LONGEST_NUMBER or not _NUMBER[decimal].fullmatch(plain):
        return math.nan
    number = float(re.sub(rf"[^\deE+{decimal}-]", "", plain).replace(",", "."))
    return number if math.isfinite(number) else math.nan


def twin_codes(cells: pd.Series, numbers: pd.Series) -> list[str]:
    """Spellings of one number that could be different codes, such as 250.1 and 250.10."""
    spelt = cells[numbers.duplicated(keep=False) & numbers.notna()].drop_duplicates()
    spelt = spelt[spelt.str.fullmatch(r"\d+(\.\d+)?")]
    if (numbers.dropna() % 1 == 0).all():
        spelt = spelt.str.replace(r"\.0+$", "", regex=True).drop_duplicates()
    values = numbers[spelt.index]
    repeated = values[values.duplicated()]
    return spelt[values == repeated.iloc[0]].tolist()[:2] if len(repeated) else []


class UnclearMark(ValueError):
    """Nothing in the table shows whether a point or a comma is decimal."""


@dataclass
class NumberReader:
    """Reads the columns of one file, chunk after chunk, and remembers their decimal marks.

    ``remedy`` ends the error about an unclear mark. ``numeral`` picks the number out of a cell.
    """

    name: str
    point_is_likely: bool = False
    remedy: str = ""
    decimal: Decimal | None = None
    numeral: Callable[[str], str] = str
    _marks: dict[object, str] = field(default_factory=dict)

    def learn(self, columns: Iterable[pd.Series]) -> None:
        """Note the mark of each column that shows one, for the sake of those that do not."""
        for column in columns:
            if column.name not in self._marks and (marked := self._marked(column)):
                point, comma = (sum(_reads(cell, mark) for cell in marked) for mark in ".,")
                if point != comma and max(point, comma) > len(marked) / 2:
                    self._marks[column.name] = "." if point > comma else ","

    def read(self, column: pd.Series) -> pd.Series:
        """The numbers, with NaN for any other cell. A gap must be the empty string."""
        mark = self.decimal or self._marks.get(column.name) or self._settle(column)
        cells = column.tolist()
        # The quick way. Python's float takes more than a table means by a number, such as 1_0.
        if re.fullmatch(f"[-+0-9eE{mark}]*", "".join(cells)):
            with suppress(ValueError):
                values = np.array([float(cell.replace(",", ".") or "nan") for cell in cells])
                return pd.Series(np.where(np.isinf(values), np.nan, values), column.index)
        numbers = {cell: as_number(self.numeral(cell), mark) for cell in set(cells)}
        return pd.Series([numbers[cell] for cell in cells], column.index, dtype=float)

    def _marked(self, column: pd.Series) -> list[str]:
        marked = (cell for cell in column.tolist() if "." in cell or "," in cell)
        return list(map(self.numeral, islice(marked, _SAMPLE_CELLS)))

    def _settle(self, column: pd.Series) -> str:
        """The mark of a column that does not show it, as in 1.250."""
        unclear = [cell for cell in self._marked(column) if _reads(cell, ".") and _reads(cell, ",")]
        if not unclear:
            return "."
        numerals = column[column != ""].map(self.numeral)
        if numerals.head(_SAMPLE_CELLS).map(as_number).isna().mean() > 0.5:
            return "."  # It is a column of words.
        shown = "," if "," in unclear[0] else "."
        likely = {"."} if self.point_is_likely and shown == "." else set(self._marks.values())
        # Whatever writes twelve as 12.000 would not write 950 bare.
        is_padded = any(cell.endswith("0") for cell in unclear)
        if len(likely) != 1 or (shown in likely and is_padded and numerals.str.isdecimal().any()):
            line = numerals.index[numerals == unclear[0]][0]
            raise UnclearMark(
                f"In the column {column.name!r} of {self.name}, {column[line]!r} on line {line} is "
                f"ambiguous: it could have three decimals or be in the thousands. {self.remedy}"
            )
        return self._marks.setdefault(column.name, likely.pop())


def _reads(cell: str, decimal: str) -> bool:
    return not math.isnan(as_number(cell, decimal))
