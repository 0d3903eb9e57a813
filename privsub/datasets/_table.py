"""The one place that reads a label table, however a spreadsheet or a person saved it."""

import csv
import difflib
import io
import re
import sys
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from privsub.datasets._text import decode

_DELIMITERS = (",", ";", "\t", "|", None)  # None is any run of white space.
_HEADER_WITHIN = 30
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,2})?")
_BOOLEANS = {"true": 1.0, "false": 0.0}
_Row = tuple[int, list[str]]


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
            name for name in self.cells if _fold(name) == _fold(column)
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
    content = path.read_bytes()
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise ValueError(f"{path} is a workbook or an archive. Unpack it, or save it as CSV.")
    text = decode(content).replace("\ufeff", "").replace("\0", "")
    delimiter, position, n_matched = _find_header(text, columns)
    rows = list(_rows(text, delimiter, path))
    if not rows:
        raise ValueError(f"{path} is empty. Get the file again.")
    title, header, body = rows[:position], rows[position][1], rows[position + 1 :]
    if headerless and n_matched < len(columns):
        header, body = list(columns), body if n_matched else rows[position:]
    elif delimiter is None and body and len(body[0][1]) == len(header) + 1:
        header = ["id", *header]
    body = [row for row in body if row[1] != header]  # Joined files repeat their header.
    if not header[0] and "id" not in map(_fold, header):
        header = ["id", *header[1:]]
    width = max(i for i, name in enumerate(header) if name) + 1
    for number, cells in body:
        if len(cells) != width:
            if len(cells) < width or any(cells[len(header) :]):
                raise ValueError(
                    f"Line {number} of {path} has {len(cells)} fields and its header has {width}: "
                    f"{cells[0][:60]!r}... Mend or remove that line; if the file is truncated, "
                    "get it again."
                )
            del cells[width:]
    if not body:
        raise ValueError(f"{path} has no rows under its header. Get the file again.")
    frame = pd.DataFrame(
        np.array([cells for _, cells in body], dtype=object),
        index=[number for number, _ in body],
        columns=header[:width],
        dtype=object,
    )
    heading = " ".join(cell for _, cells in title for cell in cells if cell)
    return LabelTable(str(path), frame.loc[:, frame.columns != ""], heading)


def frame_table(frame: pd.DataFrame, name: str) -> LabelTable:
    """Turn a user's frame into a table. A named index counts as a column."""
    if any(level is not None and level not in frame for level in frame.index.names):
        frame = frame.reset_index()
    cells = frame.astype(object).map(_cell).astype(object).reset_index(drop=True)
    return LabelTable(name, cells.rename(columns=str), unit="row")


def as_number(cell: str) -> float:
    """The number in a cell, or NaN if it holds anything else."""
    plain = unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-")
    return float(plain) if len(plain) < 30 and _NUMBER.fullmatch(plain) else np.nan


def _whole_number(cell: str) -> float:
    # 1,000 might be a thousand, but 1,0 and 1,00 can only have a decimal comma.
    number = _BOOLEANS.get(cell.casefold(), as_number(re.sub(",00?$", "", cell)))
    return number if abs(number) < 2**53 and number % 1 == 0 else np.nan


def _cell(value: Any) -> str:
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    whole = isinstance(value, float) and value.is_integer() and abs(value) < 2**53
    return str(int(value) if whole else value).strip()


def _fold(name: object) -> str:
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", str(name))).casefold()


def _rows(text: str, delimiter: str | None, path: Path | None = None) -> Iterator[_Row]:
    """Rows that are not blank. Without a ``path`` to blame, broken quoting just ends them."""
    lines = io.StringIO(text, newline=None)
    if delimiter is None:
        numbered: Iterable[_Row] = enumerate(map(str.split, lines), start=1)
    else:
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
        numbered = ((reader.line_num, cells) for cells in reader)
    try:
        for number, raw in numbered:
            # Interned, CelebA's 8 million cells share two strings.
            if any(cells := list(map(sys.intern, map(str.strip, raw)))):
                yield number, cells
    except csv.Error as error:
        if path:
            raise ValueError(
                f"Line {reader.line_num} of {path} is not valid CSV ({error}). Look for a stray "
                "quotation mark above it."
            ) from error


def _find_header(text: str, columns: Sequence[str]) -> tuple[str | None, int, int]:
    """The delimiter, the header's position among the rows, and how many columns it names."""
    wanted = {_fold(column) for column in columns}
    best: tuple[str | None, int, int] = (",", 0, 0)
    best_score = (0, False, 0)
    for delimiter in _DELIMITERS:
        rows = [cells for _, cells in islice(_rows(text[:1_000_000], delimiter), _HEADER_WITHIN)]
        for position, cells in enumerate(rows):
            n_matched = len(wanted & set(map(_fold, cells)))
            # With nothing else to go by, prefer a real delimiter and the first full row.
            n_filled = sum(map(bool, cells))
            score = (n_matched, delimiter is not None and n_filled > 1, min(n_filled, 2))
            if score > best_score:
                best, best_score = (delimiter, position, n_matched), score
    return best
