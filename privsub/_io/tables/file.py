"""A user's own table, in a CSV, Parquet or Excel file.

Each format gives rows of cells, and ``_cells.reader`` types them. So the same table gives the same
frame, in whichever format it was saved.
"""

import io
import uuid
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import pandas as pd

from privsub._cells import as_cell
from privsub._cells.reader import CellReader
from privsub._input.parameters import check_choice, check_count, check_that
from privsub._io.home import StrPath
from privsub._io.problems import warn
from privsub._io.tables.delimited import Lines, file_lines, open_text
from privsub._io.tables.sheet import Empty, Sheet, require_column
from privsub._io.tables.workbook import Workbook, is_workbook, open_workbook
from privsub._persistence.versions import public
from privsub._utils.errors import require
from privsub._utils.progress import progress_bar

if TYPE_CHECKING:
    from pyarrow import Array
    from pyarrow.parquet import ParquetFile

# --------------------------------------------------------------------------------------------------
# The rows of a Parquet file.

_START = b"PAR1\x15"  # With the byte that begins a page, as a column could be named PAR1.


def is_parquet(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(5) == _START or path.suffix.lower() in (".parquet", ".pq")


def parquet_header(path: Path) -> list[str]:
    with _opened(path) as file:
        return file.schema_arrow.names


def shape(path: Path) -> tuple[int, int]:
    """The number of rows, and how many values a row has, with those inside its vectors."""
    with _opened(path) as file:
        metadata = file.metadata
    if not metadata.num_rows:
        raise ValueError(f"{path} has no rows. Get the file again.")
    group = metadata.row_group(0)
    n_values = sum(group.column(at).num_values for at in range(group.num_columns))
    return metadata.num_rows, n_values // max(1, group.num_rows) or group.num_columns


def chunks(path: Path, size: int, columns: Sequence[str]) -> Iterator[pd.DataFrame]:
    """Frames indexed from 1. A flat column keeps Arrow's type, so that it has one in them all."""
    n_read = 0
    with _opened(path) as file:
        for batch in file.iter_batches(size, columns=columns):
            batch.validate(full=True)  # Broken text would otherwise fail far from here.
            lines = pd.RangeIndex(len(batch)) + n_read + 1
            yield pd.DataFrame({name: _values(batch[name]) for name in columns}, lines, copy=False)
            n_read += len(batch)
        if n_read != file.metadata.num_rows:
            raise ValueError(f"it has {n_read:,} rows and announces {file.metadata.num_rows:,}")


def _values(array: "Array") -> object:
    """In a type that pandas can work with."""
    arrow = require("pyarrow", extra="cli")
    kind = str(array.type)
    if arrow.types.is_dictionary(array.type):
        return _values(array.dictionary_decode())
    if isinstance(array.type, arrow.BaseExtensionType):
        if "uuid" in kind:
            ids = [cell and str(uuid.UUID(bytes=cell)) for cell in array.storage.to_pylist()]
            return _values(arrow.array(ids, arrow.string()))
        if "pandas.period" in kind:
            return array.to_pandas().array
        return _values(array.storage)
    if arrow.types.is_nested(array.type):
        is_vector = "view" not in kind and hasattr(array.type, "value_type")
        if is_vector and arrow.types.is_floating(array.type.value_type):
            return array.to_numpy(zero_copy_only=False)
        return pd.Series(array.to_pylist(), dtype=object).to_numpy()
    if "binary" in kind:
        array = arrow.array([c if c is None else as_cell(c) for c in array.to_pylist()], "string")
    elif kind in ("string_view", "null"):
        array = array.cast(arrow.large_string())
    elif kind == "halffloat":
        array = array.cast(arrow.float32())
    return pd.arrays.ArrowExtensionArray(array)


@contextmanager
def _opened(path: Path) -> Iterator["ParquetFile"]:
    parquet = require("pyarrow.parquet", extra="cli")
    try:
        with parquet.ParquetFile(
            path, buffer_size=2**20, pre_buffer=False, page_checksum_verification=True
        ) as file:
            yield file
    except (ValueError, OSError, NotImplementedError) as error:
        raise ValueError(f"{path} is not a whole Parquet file ({error}). Get it again.") from error


_CHUNK_CELLS = 500_000


@public("privsub.datasets")
class TableFile:
    """A table in a CSV, Parquet or Excel file, read as people really save them.

    The separator, the encoding, the header's line and the decimal mark are worked out. Where they
    are ambiguous, an error names the parameter that settles it. A row of units under the header,
    a last row of totals and empty rows between others are left out, with a warning. Parquet and
    Excel need the ``cli`` extra.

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
        All the table's columns. A second ``age`` is ``age.1``, as in pandas.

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
        self._book: Workbook | None = None
        self._lines: Lines | None = None
        if is_workbook(self._path):
            self._book = open_workbook(self._path, columns, sheet, decimal or ".")
            self._sheet = self._book.sheet
        elif not is_parquet(self._path):
            self._lines = file_lines(self._path, encoding)
            self._sheet = open_text(str(path), self._lines, columns, separator=separator)
        self._repeats: dict[str, str] = {}
        if self._sheet is not None:
            header, self._repeats = _numbered_apart(self._sheet.header)
            self._sheet = replace(self._sheet, header=header)
        header = parquet_header(self._path) if self._sheet is None else self._sheet.header
        named = [name for name in header if name or self._sheet is None]
        self._spellings = _spellings(str(path), named, columns)
        self.columns = [self._spellings.get(name, name) for name in named]
        # A file that commas separate, or that holds typed numbers, hardly has decimal commas.
        point = self._sheet is None or self._sheet.separator == ","
        self._reader = CellReader(str(path), warn, missing, decimal, day_first, point)
        for at, name in enumerate(header if self._book else ()):
            values = (row[at] for row in self._book.stored.values()) if self._book else ()
            if any(isinstance(value, float) and value % 1 for value in values):
                self._reader.marks[self._spellings.get(name, name)] = decimal or "."

    def read(
        self,
        *,
        verbatim: Collection[str] = (),
        numbers: Collection[str] = (),
        text: Collection[str] = (),
        strict: bool = True,
    ) -> pd.DataFrame:
        """The whole table. A column holds floats, dates in UTC, arrays or text; a gap is NaN.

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
        return self._typed(self._whole(), self.columns, verbatim, numbers, text, strict)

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
        for cells in self._counted(self._raw(n_rows or self._chunk_rows(), columns), progress):
            yield self._typed(cells, columns, verbatim, numbers, text, strict=False)

    def _counted(self, chunks: Iterable[pd.DataFrame], progress: bool) -> Iterator[pd.DataFrame]:
        hidden = None if progress else True
        with progress_bar(unit=" rows", unit_scale=True, disable=hidden) as bar:
            if not bar.disable:
                bar.reset(total=self._last_line())
            for cells in chunks:
                yield cells
                bar.update(cells.index[-1] - bar.n)

    def _last_line(self) -> int:
        """Roughly, and in far less time than it takes to read the table."""
        if self._sheet is None:
            return shape(self._path)[0]
        if self._book:
            return len(self._book.stored)
        with self._path.open("rb") as file:
            return sum(block.count(b"\n") for block in iter(lambda: file.read(2**20), b""))

    def _chunk_rows(self, n_more: int = 0) -> int:
        if self._sheet is None:
            return _CHUNK_CELLS // (shape(self._path)[1] + n_more) + 1
        # A cell of long text counts as several.
        top = [cells for _, cells in islice(self._sheet.rows(), self._sheet.after + 100)]
        width = sum(len(cell) for cells in top for cell in cells) // (20 * len(top))
        return _CHUNK_CELLS // (max(len(self.columns), width) + n_more) + 1

    def _whole(self) -> pd.DataFrame:
        return pd.concat(self._raw(self._chunk_rows(), self.columns))

    def _raw(
        self, size: int, columns: Sequence[str], empty: Empty = "warn"
    ) -> Iterator[pd.DataFrame]:
        """Chunks that hold ``columns``, and perhaps others."""
        if self._sheet is not None:
            return self._named(self._sheet.chunks(size, empty=empty))
        own = {asked: name for name, asked in self._spellings.items()}
        names = [own.get(name, name) for name in dict.fromkeys(columns)]
        return self._named(chunks(self._path, size, names))

    def _named(self, chunks: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        for frame in chunks:
            # To pass over such cells would be to call a table safe without having seen all of it.
            unnamed = frame.loc[:, (frame.columns == "") & bool(self._sheet)]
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
        typed = {name: self._reader.text(cells[name]) for name in text if name in columns}
        typed |= {name: cells[name] for name in verbatim if name in columns}
        found = self._reader.read(
            (cells[n] for n in columns if n not in typed), numbers, strict=strict
        )
        table = {name: typed[name] if name in typed else found[name] for name in columns}
        return pd.DataFrame(table, cells.index).reset_index(drop=True)


def _numbered_apart(header: list[str]) -> tuple[list[str], dict[str, str]]:
    """The header with no name twice, as pandas reads it; and the old name of each new one."""
    names, taken, repeats = [], set(header), {}
    counts: Counter[str] = Counter()
    for name in header:
        own = name
        while name and counts[name] and own in taken:
            own = f"{name}.{counts[name]}"
            counts[name] += own in taken
        counts[name] += 1
        names.append(own)
        taken.add(own)
        if own != name:
            repeats[own] = name
    return names, repeats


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
