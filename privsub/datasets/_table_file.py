"""A user's own table, in a CSV, Parquet or Excel file."""

import codecs
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Literal

import pandas as pd

from privsub._input.parameters import check_choice, check_count, check_that
from privsub._state.naming import public
from privsub._system.optional import require
from privsub.datasets._cell_types import MISSING, CellReader
from privsub.datasets._delimited import Row, Sheet, find_header, open_text
from privsub.datasets._home import StrPath
from privsub.datasets._table import LabelTable, as_cell

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_CHUNK_CELLS = 500_000


@public("privsub.datasets")
class TableFile:
    """A table in a CSV, Parquet or Excel file, read as people really save them.

    The separator, the encoding, the header's line and the decimal mark are worked out. Where they
    are ambiguous, an error names the parameter that settles it. Parquet and Excel need the ``cli``
    extra.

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
        What marks a gap, beside an empty cell. By default NA, N/A, #N/A, NaN, null and ?.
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
        self._path = Path(path)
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
        if self._path.suffix.lower() in _WORKBOOKS:
            self._sheet = _open_workbook(self._path, columns, sheet)
        elif self._path.suffix.lower() not in (".parquet", ".pq"):
            self._sheet = open_text(self._path, columns, separator=separator, encoding=encoding)
        if self._sheet is None:
            self._header = require("pyarrow.parquet", extra="cli").read_schema(self._path).names
        else:
            self._header = self._sheet.header()
        named = [name for name in self._header if name]
        lookup = LabelTable(str(path), pd.DataFrame(columns=named))
        self._spellings = {str(lookup.text(name).name): name for name in (*named, *columns)}
        self.columns = [self._spellings[name] for name in named]
        marks = MISSING if missing is None else [missing] if isinstance(missing, str) else missing
        # A file that commas separate, or that holds typed numbers, hardly has decimal commas.
        point = self._sheet is None or self._sheet.separator in (",", None)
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
            Refuse a column of numbers with a few other cells. Otherwise it is read as text.
        """
        return self._typed(
            pd.concat(self._raw(None)), self.columns, verbatim, numbers, text, strict
        )

    def chunks(
        self,
        columns: Sequence[str],
        *,
        verbatim: Collection[str] = (),
        numbers: Collection[str] = (),
        text: Collection[str] = (),
        n_rows: int | None = None,
    ) -> Iterator[pd.DataFrame]:
        """Some columns of the table, ``n_rows`` at a time. Only a workbook is ever held whole."""
        check_count("n_rows", n_rows, also=[None])
        for cells in self._raw(n_rows or max(1, _CHUNK_CELLS // len(self.columns))):
            yield self._typed(cells, columns, verbatim, numbers, text, strict=False)

    def _raw(self, size: int | None) -> Iterator[pd.DataFrame]:
        if self._sheet is not None:
            frames = self._sheet.chunks(self._header, self._sheet.position + 1, size)
        else:
            frames = _parquet_chunks(self._path, size)
        return (frame.rename(columns=self._spellings) for frame in frames)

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
        typed |= {name: self._reader.text(open_cells.pop(name)) for name in text}
        typed |= self._reader.read(pd.DataFrame(open_cells, dtype=object), numbers, strict=strict)
        return pd.DataFrame({name: typed[name] for name in columns}).reset_index(drop=True)


def _is_encoding(name: str) -> bool:
    try:
        return bool(codecs.lookup(name))
    except LookupError:
        return False


def _parquet_chunks(path: Path, size: int | None) -> Iterator[pd.DataFrame]:
    """In Arrow's own types, so that every chunk of a column has the same one."""
    parquet = require("pyarrow.parquet", extra="cli")
    start = 1
    with parquet.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
        if not file.metadata.num_rows:
            raise ValueError(f"{path} has no rows. Get the file again.")
        for batch in file.iter_batches(size or 2**16):
            frame = batch.to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True)
            yield frame.set_axis(range(start, start + len(frame)))
            start += len(frame)


def _open_workbook(path: Path, columns: Sequence[str], chosen: str | None) -> Sheet:
    calamine = require("python_calamine", extra="cli")
    try:
        with path.open("rb") as file:
            workbook = calamine.CalamineWorkbook.from_filelike(file)
    except calamine.CalamineError as error:
        raise ValueError(
            f"{path} is not a workbook that can be read ({error}). Save it again."
        ) from error
    check_choice("sheet", chosen, [*workbook.sheet_names, None])
    sheets = {}
    for name in [chosen] if chosen else workbook.sheet_names:
        values = workbook.get_sheet_by_name(name).to_python()
        numbered = ((number, list(map(as_cell, row))) for number, row in enumerate(values, 1))
        if rows := [row for row in numbered if any(row[1])]:
            sheets[name] = _sheet_of(str(path), rows, columns)
    if not sheets:
        raise ValueError(f"{path} is empty. Get the file again.")
    most = max(sheet.n_matched for sheet in sheets.values())
    first, *rivals = (name for name, sheet in sheets.items() if sheet.n_matched == most)
    if rivals:
        raise ValueError(
            f"{path} has the sheets {[first, *rivals]}. Choose one, as in sheet={first!r}."
        )
    return sheets[first]


def _sheet_of(name: str, rows: list[Row], columns: Sequence[str]) -> Sheet:
    score, position = find_header(rows, columns)
    return Sheet(name, lambda: ((n, list(cells)) for n, cells in rows), ",", position, score[0])
