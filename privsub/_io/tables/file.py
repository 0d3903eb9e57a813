"""A user's own table, in a CSV, Parquet or Excel file."""

import io
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Literal

import pandas as pd

from privsub._input.parameters import check_choice, check_count, check_that
from privsub._io.home import StrPath
from privsub._io.tables import parquet
from privsub._io.tables.cell_types import MISSING, CellReader
from privsub._io.tables.formats import (
    as_cell,
    file_lines,
    format_of,
    open_text,
    open_workbook,
)
from privsub._io.tables.sheet import Sheet, require_column
from privsub._state.naming import public
from privsub._system.progress import progress_bar

_CHUNK_CELLS = 500_000


@public("privsub.datasets")
class TableFile:
    """A table in a CSV, Parquet or Excel file, read as people really save them.

    The separator, the encoding, the header's line and the decimal mark are worked out. Where they
    are ambiguous, an error names the parameter that settles it. A row of units under the header
    and a last row of totals are left out, with a warning. Parquet and Excel need the ``cli`` extra.

    Parameters
    ----------
    path : str or path
    columns : sequence of str, default=()
        Columns that the table must have. They show which row is the header, are matched whatever
        their case, spaces and underscores, and are returned as they are spelt here.
    separator, encoding : str, optional
    decimal : {".", ","}, optional
    day_first : bool, optional
        Whether 01/02/2024 is in February.
    missing : collection of str, optional
        What marks a gap, beside an empty cell. By default NA, N/A, NaN, null, ? and a
        spreadsheet's errors, such as #N/A.
    sheet : str, optional
        The sheet of a workbook. By default, the only one that has ``columns``.

    Attributes
    ----------
    columns : list of str
        All the table's columns.

    Examples
    --------
    >>> from pathlib import Path
    >>> from privsub.datasets import TableFile
    >>> _ = Path("staff.csv").write_text("Staff list\\nSex;Height\\nF;1,71\\n\\nM;1,8\\n")
    >>> TableFile("staff.csv", ["sex"]).read().to_dict("list")
    {'sex': ['F', 'M'], 'Height': [1.71, 1.8]}
    """

    def __init__(
        self,
        path: StrPath,
        columns: Sequence[str] = (),
        *,
        separator: str | None = None,
        encoding: str | None = None,
        decimal: Literal[".", ","] | None = None,
        day_first: bool | None = None,
        missing: Collection[str] | None = None,
        sheet: str | None = None,
    ) -> None:
        self._path = Path(path).expanduser()
        check_choice("decimal", decimal, (".", ",", None))
        check_that(
            "separator", separator, separator is None or len(separator) == 1, "one character"
        )
        check_that(
            "encoding",
            encoding,
            encoding is None or _is_encoding(encoding),
            "a known encoding, such as 'cp1252'",
        )
        self._sheet: Sheet | None = None
        self._format = format_of(self._path)
        if self._format == "workbook":
            self._sheet = open_workbook(self._path, columns, sheet, decimal or ".")
        elif self._format == "text":
            lines = file_lines(self._path, encoding)
            self._sheet = open_text(str(path), lines, columns, separator=separator)
        header = parquet.header(self._path) if self._sheet is None else self._sheet.header
        named = [name for name in header if name]
        self._spellings = _spellings(str(path), named, columns)
        self.columns = [self._spellings.get(name, name) for name in named]
        marks = MISSING if missing is None else [missing] if isinstance(missing, str) else missing
        # A file that commas separate, or that holds typed numbers, hardly has decimal commas.
        point = self._sheet is None or self._sheet.separator == ","
        self._reader = CellReader(str(path), marks, decimal, day_first, point_is_likely=point)

    def read(
        self,
        *,
        verbatim: Collection[str] = (),
        numbers: Collection[str] = (),
        text: Collection[str] = (),
        strict: bool = True,
    ) -> pd.DataFrame:
        """The whole table. A column holds floats, dates in UTC, or text; a gap is NaN.

        Parameters
        ----------
        verbatim : collection of str, default=()
            Columns to leave as the file has them, such as ids.
        numbers, text : collection of str, default=()
            Columns that must hold numbers or dates, and columns to read as text whatever they hold.
        strict : bool, default=True
            Refuse a column of numbers with a few other cells. Otherwise it is read as text, with a
            warning.
        """
        cells = pd.concat(self._raw(None))
        return self._typed(cells, self.columns, verbatim, numbers, text, strict)

    def chunks(
        self,
        columns: Sequence[str],
        *,
        verbatim: Collection[str] = (),
        numbers: Collection[str] = (),
        text: Collection[str] = (),
        n_rows: int | None = None,
        progress: bool = False,
    ) -> Iterator[pd.DataFrame]:
        """Some columns of the table, ``n_rows`` at a time. Only a workbook is ever held whole.

        A column that is not in ``verbatim``, ``numbers`` or ``text`` is typed anew in each chunk.
        With ``progress``, a terminal or a notebook shows a bar.
        """
        check_count("n_rows", n_rows, also=[None])
        hidden = None if progress else True
        with progress_bar(unit=" rows", unit_scale=True, disable=hidden) as bar:
            if not bar.disable:
                bar.reset(total=self._last_line())
            for cells in self._raw(n_rows):
                yield self._typed(cells, columns, verbatim, numbers, text, strict=False)
                bar.update(cells.index[-1] - bar.n)

    def _last_line(self) -> int:
        """Roughly, and in far less time than it takes to read the table."""
        if self._sheet is None:
            return parquet.n_rows(self._path)
        if self._format == "workbook":
            return max(number for number, _ in self._sheet.rows())
        with self._path.open("rb") as file:
            return sum(block.count(b"\n") for block in iter(lambda: file.read(2**20), b""))

    def _raw(self, n_rows: int | None) -> Iterator[pd.DataFrame]:
        size = n_rows or max(1, _CHUNK_CELLS // len(self.columns))
        sheet = self._sheet
        for frame in parquet.chunks(self._path, size) if sheet is None else sheet.chunks(size):
            # To pass over such cells would be to call a table safe without having seen all of it.
            unnamed = frame.loc[:, frame.columns == ""]
            if len(lines := frame.index[(unnamed != "").any(axis=1)]):
                raise ValueError(
                    f"Line {lines[0]} of {self._path} has a value in a column without a name. Name "
                    "that column, or remove it."
                )
            yield frame.rename(columns=self._spellings)

    def _typed(
        self,
        cells: pd.DataFrame,
        columns: Sequence[str],
        verbatim: Collection[str],
        numbers: Collection[str],
        text: Collection[str],
        strict: bool,
    ) -> pd.DataFrame:
        typed, open_cells = {}, {}
        for name in columns:
            column = cells[name]
            if name in verbatim:
                typed[name] = column
            elif column.dtype.kind in "biuf" and name not in text:
                typed[name] = pd.Series(column.to_numpy(float, na_value=float("nan")), column.index)
            elif self._sheet is None:
                open_cells[name] = column.astype(object).map(as_cell).astype(object)
            else:
                open_cells[name] = column
        typed |= {n: self._reader.text(open_cells.pop(n)) for n in text if n in open_cells}
        typed |= self._reader.read(pd.DataFrame(open_cells, dtype=object), numbers, strict=strict)
        return pd.DataFrame({name: typed[name] for name in columns}).reset_index(drop=True)


def _spellings(table: str, names: list[str], columns: Sequence[str]) -> dict[str, str]:
    """The caller's spelling of each of ``columns``, by the table's own."""
    spellings: dict[str, str] = {}
    repeated = [name for name, count in Counter(names).items() if count > 1]
    for column in (*repeated, *columns):
        other = spellings.setdefault(require_column(table, names, column), column)
        if other != column:
            raise ValueError(
                f"{other!r} and {column!r} are one column of {table}. Spell it one way."
            )
    return spellings


def _is_encoding(name: str) -> bool:
    try:
        return bool(io.TextIOWrapper(io.BytesIO(), name))  # Not every codec is for text.
    except LookupError:
        return False
