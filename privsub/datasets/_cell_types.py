"""From a column of text cells to numbers, dates or text, with no silent guess."""

from collections.abc import Collection
from contextlib import suppress
from typing import Literal

import numpy as np
import pandas as pd

Decimal = Literal[".", ","]

MISSING = ("na", "n/a", "#n/a", "nan", "null", "?")
# These are a gap among numbers, and may well be a class among words.
_MISSING_NUMBER = ("none", "-", "--", ".")
_FLAGS = {"true": "1", "false": "0"}
_PLAIN = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
# Digits in groups of three, and so either a thousands mark or three decimals.
_GROUPED = r"[+-]?[1-9]\d{{0,2}}(?:\{0}\d{{3}})+(?:\{1}\d*)?"
_NUMERIC_DATE = r"\d{1,2}[-/.]\d{1,2}[-/.]\d{2,4}(?:[ T].*)?"
_OTHER_DATE = (
    r"\d{4}[-/.]\d{1,2}[-/.]\d{1,2}.*"
    r"|\d{1,2}[ -][A-Za-z]{3,9},?[ -]\d{2,4}.*"
    r"|[A-Za-z]{3,9}\.? \d{1,2},? \d{4}.*"
)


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
        self._missing = {"", *(mark.casefold() for mark in missing)}
        self._given_decimal = decimal
        self._day_first = day_first
        self._point_is_likely = point_is_likely
        self._decimals: dict[str, Decimal] = {}

    def read(
        self, cells: pd.DataFrame, numbers: Collection[str], *, strict: bool
    ) -> dict[str, pd.Series]:
        """Each column as floats, dates or text. Those in ``numbers`` must not be text."""
        typed, rest = {}, {}
        for name, column in cells.items():
            if (plain := self._plain_numbers(column, name in numbers)) is not None:
                typed[name] = plain
            else:
                rest[name] = self.text(column)
        # Every column shows its own decimal mark first, as one that cannot may follow the others.
        spelt = {name: _as_numerals(column) for name, column in rest.items()}
        for name, numerals in spelt.items():
            self._learn_decimal(name, numerals.dropna())
        for name, column in rest.items():
            typed[name] = self._typed(column, spelt[name], name in numbers, strict)
        return typed

    def text(self, column: pd.Series) -> pd.Series:
        """The cells, with NaN for a gap."""
        return column.mask(column.str.casefold().isin(self._missing))

    def _plain_numbers(self, column: pd.Series, required: bool) -> pd.Series | None:
        """The quick way, for a column of nothing but numbers with a decimal point."""
        name = str(column.name)
        if (self._given_decimal or self._decimals.get(name)) != "." and not self._point_is_likely:
            return None
        if self._given_decimal == "," or self._missing - {"", *MISSING}:
            return None
        with suppress(ValueError):
            values = column.to_numpy().astype(float)
            if np.isfinite(values).all() and (required or not _has_codes(column)):
                return pd.Series(values, column.index)
        return None

    def _learn_decimal(self, name: str, numerals: pd.Series) -> None:
        if name not in self._decimals:
            point, comma = (_parsed(numerals, mark).count() for mark in (".", ","))
            if point != comma and max(point, comma) > len(numerals) / 2:
                self._decimals[name] = "." if point > comma else ","

    def _typed(
        self, column: pd.Series, numerals: pd.Series, required: bool, strict: bool
    ) -> pd.Series:
        present = numerals.notna()
        if column[present].str.fullmatch(f"{_NUMERIC_DATE}|{_OTHER_DATE}").mean() > 0.5:
            values, kind = self._dates(column.where(present)), "dates"
        elif not required and _has_codes(column.dropna()):
            return column
        else:
            values, kind = self._numbers(numerals), "numbers"
            values = values / np.where(column.str.endswith("%", na=False), 100, 1)
        bad = column[present & values.isna()]
        if not len(bad):
            return values if present.any() or required or column.isna().all() else column
        if required or (strict and len(bad) < 0.1 * present.sum() and values.nunique() > 20):
            raise ValueError(
                f"The column {column.name!r} of {self._name} holds {kind}, but line {bad.index[0]} "
                "has "
                f"{bad.iloc[0][:40]!r}. Mend it, or if that marks a gap, pass "
                f"missing={bad.iloc[0][:40]!r}."
            )
        return column

    def _numbers(self, numerals: pd.Series) -> pd.Series:
        name = str(numerals.name)
        if mark := self._given_decimal or self._decimals.get(name):
            return _parsed(numerals, mark)
        point, comma = _parsed(numerals, "."), _parsed(numerals, ",")
        unclear = numerals[point.notna() & comma.notna() & (point != comma)]
        if not len(unclear) or point.count() <= numerals.count() / 2:
            return point
        if self._point_is_likely and not unclear.str.contains(",").any():
            return point
        if len(elsewhere := set(self._decimals.values())) == 1:
            return _parsed(numerals, elsewhere.pop())
        raise ValueError(
            f"In the column {name!r} of {self._name}, {unclear.iloc[0]!r} on line "
            f"{unclear.index[0]} "
            "could have three decimals or be in the thousands. Pass decimal='.' or decimal=','."
        )

    def _dates(self, column: pd.Series) -> pd.Series:
        short = column.str.fullmatch(_NUMERIC_DATE, na=False)
        if short.any() and self._day_first is None:
            parts = column[short].str.extract(r"(\d+)\D(\d+)").astype(int)
            day_first, month_first = (bool((parts[position] > 12).any()) for position in (0, 1))
            if day_first == month_first:
                raise ValueError(
                    f"In the column {column.name!r} of {self._name}, it is not clear whether "
                    f"{column[short].iloc[0]!r} has its day or its month first. Pass "
                    "day_first=True or day_first=False."
                )
            self._day_first = day_first
        # pandas would read even 2024-03-01 with its day first, so the two kinds go apart.
        parts = [
            pd.to_datetime(column[own], errors="coerce", utc=True, format="mixed", dayfirst=first)
            for own, first in ((short, bool(self._day_first)), (~short, False))
            if own.any()
        ]
        return pd.concat(parts).reindex(column.index)


def _has_codes(column: pd.Series) -> bool:
    """Leading zeros, as in 00501, make digits a code and not a number."""
    return bool(column.str.fullmatch(r"0\d+").any())


def _as_numerals(column: pd.Series) -> pd.Series:
    """Without what a spreadsheet shows around the digits, and with NaN for a gap."""
    text = column.str.normalize("NFKC").str.casefold()
    text = text.mask(text.isin(_MISSING_NUMBER) | text.str.fullmatch("[+-]?inf", na=False))
    text = text.mask(text.isin(_FLAGS), text.map(_FLAGS))
    text = text.str.replace(r"[$€£¥%]|(?<=\d)[ '\u2019](?=\d{3})", "", regex=True).str.strip()
    return text.str.replace("\N{MINUS SIGN}", "-").str.replace(r"^\((.*)\)$", r"-\1", regex=True)


def _parsed(numerals: pd.Series, decimal: str) -> pd.Series:
    """The numbers under one decimal mark, with NaN for what that cannot read."""
    thousands = "," if decimal == "." else "."
    grouped = numerals.str.fullmatch(_GROUPED.format(thousands, decimal), na=False)
    text = numerals.mask(grouped, numerals.str.replace(thousands, "", regex=False))
    readable = ~text.str.contains(thousands, regex=False, na=True).astype(bool)
    text = text.str.replace(decimal, ".", regex=False)
    readable &= text.str.fullmatch(_PLAIN, na=False)
    return text.where(readable).astype(float)
