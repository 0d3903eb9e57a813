"""From a column of text cells to numbers, dates or text, with no silent guess."""

import re
import unicodedata
from collections.abc import Collection, Iterable

import numpy as np
import pandas as pd

from privsub._io.problems import warn
from privsub._io.tables.numbers import Decimal, NumberReader, twin_codes

MISSING = ("na", "n/a", "#n/a", "nan", "null", "?", "#div/0!", "#value!", "#ref!")
# These are a gap among numbers, and may well be a class among words.
_MISSING_NUMBER = ("none", "-", "--", ".", "inf", "+inf", "-inf", "infinity", "-infinity")
_FLAGS = {"true": "1", "false": "0"}
_WITH_UNIT = re.compile(r"-?[\d.,]{1,30}(\s?[A-Za-zµ°][^\d\s]{0,9})")
_SHORT_DATE = r"(\d{1,2})[-/.](\d{1,2})[-/.]\d{2,4}(?:[ T].{0,30})?"
_LONG_DATE = (
    r"(?:\d{4}[-/.]\d{1,2}[-/.]\d{1,2}"
    r"|\d{1,2}[ -][A-Za-z]{3,9},?[ -]\d{2,4}"
    r"|[A-Za-z]{3,9}\.? \d{1,2},? \d{4})(?:,?[ T].{0,30})?"
)


def na_is_a_code(column: pd.Series) -> bool:
    """Whether NA stands among its like, as North America does beside EU and APAC."""
    others = [cell for cell in column.unique() if cell and cell.casefold() not in MISSING]
    is_code = (re.fullmatch("[A-Z]{2,5}", cell) and cell.lower() not in _FLAGS for cell in others)
    return bool(others) and all(is_code) and bool((column == "NA").any())


class CellReader:
    """Types the columns of one file, chunk after chunk, and remembers how it writes its values."""

    def __init__(
        self,
        name: str,
        missing: Collection[str],
        decimal: Decimal | None,
        day_first: bool | None,
        *,
        point_is_likely: bool,
    ) -> None:
        self._name = name
        self._missing = _in_any_case(missing)
        self._day_first = day_first
        self._units: dict[object, str] = {}
        remedy = "Pass decimal='.' or decimal=','."
        self._numbers = NumberReader(name, point_is_likely, remedy, decimal, _numeral)

    def read(
        self, cells: pd.DataFrame, numbers: Collection[str], *, strict: bool
    ) -> dict[str, pd.Series]:
        """Each column as floats, dates or text. Those in ``numbers`` must not be text."""
        gaps = self._missing | _in_any_case(_MISSING_NUMBER)
        filled = {
            name: self._without_unit(column.mask(column.isin(gaps), ""))
            for name, column in cells.items()
        }
        self._numbers.learn(filled.values())
        dated = [name for name, column in filled.items() if _holds_dates(column)]
        if dated and self._day_first is None:
            self._day_first = self._find_day_first([filled[name] for name in dated])
        typed = {}
        for name, column in filled.items():
            if name in dated:
                values = self._dates(column)
            elif name not in numbers and _has_leading_zeros(column):
                typed[name] = self.text(cells[name])
                continue
            else:
                values = self._numbers.read(column)
                if "%" in "".join(column.tolist()):
                    values /= np.where(column.str.contains("%"), 100, 1)
            is_read = self._is_read(column, values, name in numbers, strict)
            typed[name] = values if is_read else self.text(cells[name])
        return typed

    def text(self, column: pd.Series) -> pd.Series:
        """The cells, with NaN for a gap."""
        if "NA" in self._missing and na_is_a_code(column):
            warn(
                f"In the column {column.name!r} of {self._name}, NA is read as a gap. If it is a "
                "class, pass missing=''."
            )
        return column.mask(column.isin(self._missing))

    def _without_unit(self, column: pd.Series) -> pd.Series:
        """Without the kg of 61 kg, if every cell has that same unit."""
        first = _WITH_UNIT.fullmatch(next(filter(None, column), ""))
        if first and all(cell.endswith(first[1]) for cell in column if cell):
            self._units.setdefault(column.name, first[1])
        unit = self._units.get(column.name)
        return column.str.removesuffix(unit) if unit else column

    def _is_read(self, column: pd.Series, values: pd.Series, required: bool, strict: bool) -> bool:
        """Whether ``values`` stand for the column. If only some cells prevent that, say which."""
        unread = column[values.isna()]
        bad = unread[unread != ""]
        where = f"The column {column.name!r} of {self._name}"
        if not len(bad):
            if not required and values.dtype.kind == "f" and (twins := twin_codes(column, values)):
                warn(
                    f"{where} has {twins[0]!r} and {twins[1]!r}, which are read as one number. If "
                    f"they are codes, pass text=[{column.name!r}]."
                )
            return required or values.count() > 0
        kind = "numbers" if values.dtype.kind == "f" else "dates"
        example = bad.iloc[0][:40]
        problem = f"{where} holds {kind}, but line {bad.index[0]} has {example!r}"
        remedy = f"Mend it, or if that marks a gap, pass missing={example!r}."
        if required or (strict and len(bad) < 0.1 * values.count() and values.nunique() > 20):
            raise ValueError(f"{problem}. {remedy}")
        if len(bad) <= values.count():
            warn(f"{problem}, so it is read as text. {remedy}")
        return False

    def _find_day_first(self, columns: list[pd.Series]) -> bool | None:
        """The order that the dates show, or None if none of them needs one."""
        cells = pd.concat(columns, ignore_index=True)
        short = cells[cells.str.fullmatch(_SHORT_DATE)]
        if not len(short):
            return None
        day_first, month_first = (short.str.extract(_SHORT_DATE).map(int) > 12).any()
        if day_first == month_first:
            raise ValueError(
                f"In {self._name}, it is not clear whether the date {short.iloc[0]!r} has its day "
                "or its month first. Pass day_first=True or day_first=False."
            )
        return bool(day_first)

    def _dates(self, column: pd.Series) -> pd.Series:
        day_first = bool(self._day_first)
        # pandas would read 2024-03-01 with its day first too, and would swap a month over 12.
        month = column.str.extract(f"^{_SHORT_DATE}$")[int(day_first)].astype(float)
        kinds = ((month <= 12, day_first), (column.str.fullmatch(_LONG_DATE), False))
        short, long = (
            pd.to_datetime(
                column.where(own), errors="coerce", utc=True, format="mixed", dayfirst=first
            ).dt.as_unit("us")
            for own, first in kinds
        )
        return short.fillna(long)


def _in_any_case(marks: Iterable[str]) -> set[str]:
    """The usual spellings of each mark: to look them up is quicker than to fold every cell."""
    cases = (str, str.lower, str.upper, str.title, str.capitalize)
    spellings = {case(mark) for mark in marks for case in cases}
    return spellings | ({"", "NaN"} if "nan" in spellings else {""})


def _holds_dates(column: pd.Series) -> bool:
    first = list(filter(None, column.tolist()))[:100]
    n_dates = sum(bool(re.fullmatch(f"{_SHORT_DATE}|{_LONG_DATE}", cell)) for cell in first)
    return n_dates > len(first) / 2


def _has_leading_zeros(column: pd.Series) -> bool:
    """As in 00501, they make digits a code and not a number."""
    return any(cell[:1] == "0" and len(cell) > 1 and cell.isdecimal() for cell in column.tolist())


def _numeral(cell: str) -> str:
    """Without what a spreadsheet shows around the digits."""
    text = re.sub("[$€£¥%]", "", unicodedata.normalize("NFKC", cell)).strip()
    return _FLAGS.get(text.casefold(), text)
