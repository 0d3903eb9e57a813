"""The rows of a delimited text file or a workbook."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Literal

import pandas as pd

from privsub._input.parameters import check_choice
from privsub._io.tables.sheet import TOP_ROWS, Row, Sheet, find_table
from privsub._io.tables.text import decode
from privsub._system.optional import require

Lines = Callable[[], Iterable[str]]

_SEPARATORS = (",", ";", "\t", "|", None)  # None is any run of white space.
_PACKED = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")  # Zip, the older .xls, and gzip.
_PARQUET = b"PAR1\x15"  # With the byte that begins a page, as a column could be named PAR1.
_SAMPLE_BYTES = 2**24


def format_of(path: Path) -> Literal["workbook", "parquet", "text"]:
    """By the first bytes, as many a file named .xls is text. Any archive counts as a workbook."""
    if path.is_fifo():
        raise ValueError(
            f"{path} is a pipe, and a table is read more than once. Save it as a file."
        )
    with path.open("rb") as file:
        start = file.read(5)
    if start == _PARQUET or path.suffix.lower() in (".parquet", ".pq"):
        return "parquet"
    return "workbook" if start.startswith(_PACKED) else "text"


def text_lines(text: str) -> Lines:
    content = text.encode()  # A StringIO would take four bytes a character, for each reading.
    return lambda: io.TextIOWrapper(io.BytesIO(content), "utf-8")


def file_lines(path: Path, encoding: str | None) -> Lines:
    """The lines of a file of any size, by default in the encoding of its beginning."""
    if encoding is None:
        with path.open("rb") as file:
            sample = file.read(_SAMPLE_BYTES)
        if len(sample) == _SAMPLE_BYTES:
            # A line's end, at an even length, is between two characters in every encoding.
            end = max(sample.rfind(b"\n"), sample.rfind(b"\r"))
            sample = sample[: end + end % 2]
        _, encoding = decode(sample)

    def lines() -> Iterator[str]:
        try:
            with path.open(encoding=encoding) as file:
                yield from file
        except UnicodeError as error:
            raise ValueError(
                f"{path} is not text in the encoding {encoding} throughout. Save it as UTF-8, or "
                "name its encoding, as in encoding='cp1252'."
            ) from error

    return lines


def open_text(
    name: str,
    lines: Lines,
    columns: Sequence[str],
    *,
    separator: str | None = None,
    headerless: bool = False,
) -> Sheet:
    """The table in some text, under the separator that shows ``columns`` best."""
    sheets = []
    for candidate in [separator] if separator else _SEPARATORS:
        rows = partial(_split, name, lines, candidate)
        top: list[Row] = []
        # Quotation marks make no sense under a wrong separator. Under the right one, the error
        # comes again with the body.
        with suppress(_BadQuotes):
            top.extend(islice(rows(), TOP_ROWS))
        if top:
            sheets.append(find_table(name, rows, top, candidate, columns, headerless))
    if not sheets:
        next(rows(), None)
        raise ValueError(f"{name} is empty. Get the file again.")
    return max(sheets, key=lambda sheet: sheet.score)


class _BadQuotes(ValueError):
    pass


def _split(name: str, lines: Lines, separator: str | None) -> Iterator[Row]:
    # Joined files have a byte order mark inside, and some exports pad their text with NUL.
    clean = (line.replace("\ufeff", "").replace("\0", "") for line in lines())
    if separator is None:
        numbered: Iterable[Row] = enumerate(map(str.split, clean), start=1)
    else:
        reader = csv.reader(clean, delimiter=separator, skipinitialspace=True, strict=True)
        numbered = ((reader.line_num, cells) for cells in reader)
    try:
        for number, raw in numbered:
            if any(cells := list(map(str.strip, raw))):
                yield number, cells
    except csv.Error as error:
        raise _BadQuotes(
            f"Line {reader.line_num} of {name} is not valid CSV ({error}). Look for a stray "
            "quotation mark above it."
        ) from error


def open_workbook(
    path: Path, columns: Sequence[str], chosen: str | None = None, decimal: str = "."
) -> Sheet:
    """The ``chosen`` sheet, or the only one that has ``columns``. Its numbers get ``decimal``."""
    calamine = require("python_calamine", extra="cli")
    try:
        with path.open("rb") as file:
            workbook = calamine.CalamineWorkbook.from_filelike(file)
        check_choice("sheet", chosen, [*workbook.sheet_names, None])
        values = {
            name: workbook.get_sheet_by_name(name).to_python(skip_empty_area=False)
            for name in ([chosen] if chosen else workbook.sheet_names)
        }
    except calamine.CalamineError as error:
        raise ValueError(
            f"{path} is an archive or a damaged workbook ({error}). Unpack it, or save it as CSV."
        ) from error
    sheets = {}
    for name, grid in values.items():
        cells = [[as_cell(value, decimal) for value in row] for row in grid]
        margin = next((i for i, column in enumerate(zip(*cells, strict=True)) if any(column)), 0)
        if rows := [(number, row[margin:]) for number, row in enumerate(cells, 1) if any(row)]:
            sheets[name] = find_table(str(path), rows.__iter__, rows[:TOP_ROWS], ",", columns)
    if not sheets:
        raise ValueError(f"{path} is empty. Get the file again.")
    most = max(sheet.score[0] for sheet in sheets.values())
    first, *rivals = (name for name, sheet in sheets.items() if sheet.score[0] == most)
    if rivals:
        raise ValueError(
            f"{path} has the sheets {[first, *rivals]}. Choose one, as in sheet={first!r}."
        )
    return sheets[first]


def as_cell(value: object, decimal: str = ".") -> str:
    """A value as a spreadsheet would write it."""
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    if isinstance(value, float):
        is_whole = value.is_integer() and abs(value) < 2**53
        return str(int(value) if is_whole else value).replace(".", decimal)
    return str(value).strip()
