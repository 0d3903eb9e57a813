"""A table of labels, with errors that point at the line."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from privsub._cells import as_text
from privsub._cells.numbers import MARKS, as_number, plain_numbers, twin_codes
from privsub._cells.reader import CellReader, UnclearMark
from privsub._cells.values import FLAGS, MISSING, na_is_a_code
from privsub._input.types import Array
from privsub._io.problems import warn
from privsub._io.tables.delimited import open_text, text_lines
from privsub._io.tables.sheet import Sheet, find_column, fold, require_column
from privsub._io.tables.text import decode
from privsub._io.tables.workbook import is_workbook, open_workbook

_CHUNK_ROWS = 10_000
_UNCLEAR_REMEDY = "Write it without a thousands mark, or with more or fewer decimals."


@dataclass(frozen=True)
class LabelTable:
    """Cells as stripped text, indexed by line number. An empty cell is ``""``."""

    name: str
    cells: pd.DataFrame
    title: str = ""
    unit: str = "line"
    point_is_likely: bool = True

    def find(self, column: str) -> str | None:
        """The table's own spelling of a column, whatever its case, spaces and underscores."""
        return find_column(self.name, list(self.cells), column)

    def text(self, column: str) -> pd.Series:
        """A column's cells, or an error that lists the columns."""
        return self.cells[require_column(self.name, list(self.cells), column)]

    def gaps(self, column: str) -> pd.Series:
        """Which cells of a column hold no label."""
        text = self.text(column)
        gaps = text.str.casefold().isin(["", *MISSING])
        # A frame has NaN for its gaps, so there NA among words is meant as a word.
        has_words = self.unit == "row" and text[~gaps].str.match(r"[^\W\d]").any()
        return gaps & (text != "NA") if has_words or na_is_a_code(text) else gaps

    def numbers(self, column: str) -> pd.Series:
        """The number in each cell, or NaN."""
        cells = self.text(column).mask(self.gaps(column), "")
        reader = CellReader(self.name, warn, point_is_likely=self.point_is_likely, place=self.unit)
        reader.learn_marks(other for _, other in self.cells.items())
        try:
            return _numbers(cells, reader.mark_of(cells))
        except UnclearMark as unclear:
            # A loader has no decimal=, and any program that rounds to three decimals writes this.
            problem, numbers = unclear.args[0] + _UNCLEAR_REMEDY, _numbers(cells, ".")
            if cells.str.fullmatch(r"(-?\d{1,3}\.\d{3})?").all():
                warn(f"{problem} For now, it is read with three decimals.")
            elif numbers.count() >= (cells != "").sum() / 2:
                raise ValueError(problem) from None
            return numbers

    def codes(
        self, column: str, meanings: Mapping[float, int], *, required: bool = True
    ) -> pd.Series:
        """Look up the number in each cell. ``TRUE`` and ``FALSE`` count as 1 and 0.

        Unless the column is ``required``, a gap is NaN.
        """
        text = self.text(column)
        positions, distinct = pd.factorize(text)
        numerals = [FLAGS.get(cell.casefold(), cell).replace(",", ".") for cell in distinct]
        found = np.array([meanings.get(as_number(cell), np.nan) for cell in numerals])
        codes = pd.Series(found[positions], text.index)
        bad = text[codes.isna()]
        if not required:
            bad = bad[~bad.str.casefold().isin(["", *MISSING])]
        self.refuse(bad, f"{column} must be one of {list(meanings)}")
        return codes

    def whole_numbers(self, column: str) -> pd.Series:
        """A column of whole numbers."""
        text = self.text(column)
        readings = (_numbers(text, mark) for mark in MARKS)
        whole = [numbers for numbers in readings if _is_whole(numbers).all()]
        # 77,516 is whole under one mark only, and 12 is the same under both.
        numbers = whole[0] if whole and whole[0].equals(whole[-1]) else self.numbers(column)
        self.refuse(text[~_is_whole(numbers)], f"{column} must be a whole number")
        return numbers.astype(np.int64)

    def label(self, column: str, lines: Sequence[int]) -> tuple[Array, list[str] | None]:
        """The label on some lines: numbers as they are, or else indexes into the sorted names."""
        used = self.cells.index.isin(lines)
        text = self.text(column)[used]
        numbers = self.numbers(column)[used]
        words = text[numbers.isna()]
        if not len(words):
            are_codes = False
            if twins := twin_codes(text, numbers):
                are_codes = max(twins, key=len) != min(twins, key=len) + ".0"
                reading = "two classes" if are_codes else "one number"
                warn(
                    f"{column} holds {twins[0]!r} and {twins[1]!r}, which are read as {reading}. "
                    "Write a quantity in one way throughout, and begin a code with a letter."
                )
            if not are_codes:
                kind = np.int64 if _is_whole(numbers).all() else np.float64
                return numbers.loc[lines].to_numpy(kind, copy=True), None
        elif not any(np.isnan([as_number(cell, mark) for mark in ".,"]).all() for cell in words):
            self.refuse(words, f"{column} is ambiguous, as it has decimal points and commas")
        elif len(words) < len(text) / 2:
            warn(
                f"{column} holds mostly numbers, but also {words.iloc[0]!r}, so each of its values "
                "counts as a class. Mend that cell if the label is a quantity."
            )
        elif text.nunique() > max(4, len(text) / 2) and text.str.match(r"\W{0,2}\d").all():
            warn(
                f"{column} holds values such as {words.iloc[0]!r}, so each counts as a class. "
                "Write bare numbers if the label is a quantity."
            )
        spelt = [unicodedata.normalize("NFKC", cell) for cell in text.loc[lines]]
        names, codes = np.unique(spelt, return_inverse=True)
        if len({name.casefold().rstrip(".") for name in names}) < len(names):
            warn(
                f"{column} has classes that differ only in case or a full stop, among "
                f"{names[:10].tolist()}. They stay apart; mend them if they are one class."
            )
        return codes, names.tolist()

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
    """Read a text file or a workbook whose header is the first row that best matches ``columns``.

    A first column without a name is called ``id``. A ``headerless``
    file may also hold just ``columns``, in that order, under no header or an unknown one.
    """
    if is_workbook(path):
        return _table_of(open_workbook(path, columns).sheet)
    return parse_table(str(path), decode(path.read_bytes()), columns, headerless=headerless)


def parse_table(name: str, text: str, columns: Sequence[str], *, headerless: bool) -> LabelTable:
    """As ``read_table``, of a file's text."""
    sheet = open_text(name, text_lines(text), columns, headerless=headerless)
    # A row may stop after the last column in use, unless that could hide a cut or a lost cell.
    if sheet.separator is None or not text.endswith(("\n", "\r")):
        return _table_of(sheet)
    wanted = set(map(fold, columns))
    used = [n for n, column in enumerate(sheet.header, 1) if fold(column) in wanted]
    return _table_of(sheet, max(used, default=None))


def frame_table(frame: pd.DataFrame, name: str) -> LabelTable:
    """Turn a user's frame into a table. A named index counts as a column."""
    if any(level is not None and level not in frame for level in frame.index.names):
        frame = frame.reset_index()
    cells = frame.reset_index(drop=True).apply(as_text).astype(object)
    return LabelTable(name, cells.rename(columns=str), unit="row")


def _table_of(sheet: Sheet, least: int | None = None) -> LabelTable:
    parts = []
    for chunk in sheet.chunks(_CHUNK_ROWS, least):
        # Equal cells become one object, so that CelebA's 8 million share two strings.
        positions, distinct = pd.factorize(chunk.to_numpy().ravel())
        shared = distinct[positions].reshape(chunk.shape)
        parts.append(pd.DataFrame(shared, chunk.index, chunk.columns, dtype=object))
    cells = pd.concat(parts)
    named = cells.loc[:, cells.columns != ""]
    return LabelTable(sheet.name, named, sheet.title, point_is_likely=sheet.separator == ",")


def _numbers(cells: pd.Series, decimal: str) -> pd.Series:
    if (values := plain_numbers(cells.tolist(), decimal)) is not None:
        return pd.Series(values, cells.index)
    return cells.map({cell: as_number(cell, decimal) for cell in cells.unique()}).astype(float)


def _is_whole(numbers: pd.Series) -> pd.Series:
    return (numbers % 1 == 0) & (numbers.abs() < 2**53)
