"""A table of labels, with errors that point at the line."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from privsub.datasets._delimited import fold, open_text

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,2})?")
_BOOLEANS = {"true": 1.0, "false": 0.0}


@dataclass(frozen=True)
class LabelTable:
    """Cells as stripped text, indexed by line number. An empty cell is ``""``."""

    name: str
    cells: pd.DataFrame
    title: str = ""
    unit: str = "line"

    def find(self, column: str) -> str | None:
        """The table's own spelling of a column, whatever its case, spaces and underscores."""
        found = [name for name in self.cells if name == column] or [
            name for name in self.cells if fold(name) == fold(column)
        ]
        if len(found) > 1:
            raise ValueError(f"{self.name} has {len(found)} columns named {column!r}; keep one.")
        return found[0] if found else None

    def text(self, column: str) -> pd.Series:
        """A column's cells, or an error that lists the columns."""
        if (found := self.find(column)) is None:
            names = list(self.cells)
            close = difflib.get_close_matches(str(column), names, n=1)
            raise ValueError(
                f"{self.name} has no column {column!r}. "
                + (f"Did you mean {close[0]!r}? " if close else "")
                + f"Its columns are {[name[:40] for name in names[:50]]}."
            )
        return self.cells[found]

    def codes(self, column: str, meanings: Mapping[float, int]) -> pd.Series:
        """Look up the number in each cell. ``TRUE`` and ``FALSE`` count as 1 and 0."""
        text = self.text(column)
        positions, distinct = pd.factorize(text)
        codes = np.array([meanings.get(_whole_number(cell), -1) for cell in distinct])[positions]
        self.refuse(text[codes < 0], f"{column} must be one of {list(meanings)}")
        return pd.Series(codes, text.index)

    def whole_numbers(self, column: str) -> pd.Series:
        """A column of whole numbers."""
        numbers = self.text(column).map(_whole_number)
        self.refuse(self.text(column)[numbers.isna()], f"{column} must be a whole number")
        return numbers.astype(np.int64)

    def unique_by(self, keys: pd.Series, columns: Iterable[str]) -> "LabelTable":
        """Drop rows that repeat a key, and refuse any that disagree in ``columns``."""
        repeated = keys.duplicated()
        if repeated.any():
            same = pd.concat([keys, *map(self.text, columns)], axis=1, ignore_index=True)
            self.refuse(keys[repeated & ~same.duplicated()], "an id is repeated with other labels")
            return replace(self, cells=self.cells[~repeated])
        return self

    def refuse(self, cells: pd.Series, problem: str) -> None:
        """Raise an error that points at the first of ``cells``, if there are any."""
        if len(cells):
            raise ValueError(self.describe(cells, problem) + ". Mend the table, or get it again.")

    def describe(self, cells: pd.Series, problem: str) -> str:
        """Say what is wrong with ``cells``, and where the first of them is."""
        more = f" (and {len(cells) - 1} more)" if len(cells) > 1 else ""
        where = f"{self.unit} {cells.index[0]}"
        return f"In {self.name}, {problem}; {where} has {cells.iloc[0][:60]!r}{more}"


def read_table(path: Path, columns: Sequence[str], *, headerless: bool = False) -> LabelTable:
    """Read a delimited text file whose header is the first row that best matches ``columns``.

    A first column without a name is called ``id``. A ``headerless``
    file may also hold just ``columns``, in that order, under no header or an unknown one.
    """
    sheet = open_text(path, columns)
    header, start = sheet.header(), sheet.position + 1
    if headerless and sheet.n_matched < len(columns):
        header = list(columns)
        start = start if sheet.n_matched else sheet.position
    title = " ".join(cell for _, cells in sheet.top()[: sheet.position] for cell in cells if cell)
    return LabelTable(str(path), next(sheet.chunks(header, start, None)), title)


def frame_table(frame: pd.DataFrame, name: str) -> LabelTable:
    """Turn a user's frame into a table. A named index counts as a column."""
    if any(level is not None and level not in frame for level in frame.index.names):
        frame = frame.reset_index()
    cells = frame.astype(object).map(as_cell).astype(object).reset_index(drop=True)
    return LabelTable(name, cells.rename(columns=str), unit="row")


def as_number(cell: str) -> float:
    """The number in a cell, or NaN if it holds anything else."""
    plain = unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-")
    return float(plain) if len(plain) < 30 and _NUMBER.fullmatch(plain) else np.nan


def _whole_number(cell: str) -> float:
    # 1,000 might be a thousand, but 1,0 and 1,00 can only have a decimal comma.
    number = _BOOLEANS.get(cell.casefold(), as_number(re.sub(",00?$", "", cell)))
    return number if abs(number) < 2**53 and number % 1 == 0 else np.nan


def as_cell(value: Any) -> str:
    """A value as a spreadsheet would write it."""
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    whole = isinstance(value, float) and value.is_integer() and abs(value) < 2**53
    return str(int(value) if whole else value).strip()
