"""The rows of a delimited text file."""

import codecs
import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from pathlib import Path

import pandas as pd

from privsub._io.tables.sheet import TOP_ROWS, Row, Sheet, find_table
from privsub._io.tables.text import encoding_of
from privsub._system.errors import Setting, SettingError

# Each call starts again. A line keeps the ending that it was written with.
Lines = Callable[[], Iterable[str]]

_SEPARATORS = (",", ";", "\t", "|", None)  # None is any run of white space.
_SAMPLE_BYTES = 2**24
_LONGEST_CELL = 2**26
_LAST_LINES = 5  # A row of totals is among them.


def text_lines(text: str) -> Lines:
    content = text.encode()  # A StringIO would take four bytes a character, for each reading.
    return lambda: io.TextIOWrapper(io.BytesIO(content), "utf-8", newline="")


def file_lines(path: Path, encoding: str | None) -> Lines:
    """The lines of a file of any size, by default in the encoding of its beginning."""
    with path.open("rb") as file:
        sample = file.read(_SAMPLE_BYTES)
    start = len(codecs.BOM_UTF8) * sample.startswith(codecs.BOM_UTF8)
    if len(sample) == _SAMPLE_BYTES:
        # A line's end, at an even length, is between two characters in every encoding.
        end = max(sample.rfind(b"\n"), sample.rfind(b"\r"))
        sample = sample[: end + end % 2]
    encoding = encoding or encoding_of(sample[start:])

    def lines() -> Iterator[str]:
        try:
            with path.open(encoding=encoding, newline="") as file:
                file.buffer.seek(start)
                yield from file
        except UnicodeError as error:
            raise SettingError(
                f"{path} is not text in the encoding {encoding} throughout. Save it as UTF-8, or ",
                *("name its encoding, as in ", Setting("encoding", "cp1252"), "."),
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

    def rows(candidate: str | None) -> Iterator[Row]:
        return _split(name, lines(), candidate)

    sheets = []
    for candidate in [separator] if separator else _SEPARATORS:
        top: list[Row] = []
        # Quotation marks make no sense under a wrong separator. Under the right one, the error
        # comes again with the body.
        with suppress(_BadQuotes):
            top.extend(islice((row for row in rows(candidate) if any(row[1])), TOP_ROWS))
        if top:
            again = partial(rows, candidate)
            sheets.append(find_table(name, again, top, candidate, columns, headerless))
    if not sheets:
        next(rows(separator), None)
        raise ValueError(f"{name} is empty. Get the file again.")
    return max(sheets, key=lambda sheet: sheet.score)


def rows_or_blocks(
    sheet: Sheet, lines: Lines, size: int, parse: Callable[[list[str]], pd.DataFrame | None]
) -> Iterator[Row | pd.DataFrame]:
    """The file's rows, with a frame in place of each run of lines that ``parse`` takes.

    It is never offered the first and last lines, where titles, units and totals are.
    """
    rest, n_read = iter(lines()), 0
    block = list(islice(rest, sheet.after + size // 16 + 3 * TOP_ROWS))
    while block:
        ahead = list(islice(rest, _LAST_LINES))
        end = n_read + len(block)
        if n_read and len(ahead) == _LAST_LINES and (frame := parse(block)) is not None:
            yield frame.set_axis(pd.RangeIndex(n_read, end) + 1)
        else:
            more = iter(ahead)  # The last cell may run on over further lines.
            for number, cells in _split(
                sheet.name, chain(block, more, rest), sheet.separator, n_read
            ):
                yield number, cells
                if number >= end:
                    break
            end, ahead = number, list(more)
        block, n_read = ahead + list(islice(rest, size)), end
        if len(block) < size and len(block) > 2 * _LAST_LINES:
            block, rest = block[:-_LAST_LINES], iter(block[-_LAST_LINES:])


def as_written(sheet: Sheet, lines: Lines) -> Iterator[Row]:
    """Each row's cells with their padding and quotation marks, and after them its line ending."""
    rest, n_read = iter(lines()), 0
    mark = re.escape(sheet.separator or "")
    cell = re.compile(rf'( *"(?:[^"]|"")*+"|[^{mark}]*){mark}' if mark else r"\s*\S+")
    for number, _ in sheet.rows():
        record = "".join(islice(rest, number - n_read))
        text, n_read = record.rstrip("\r\n"), number
        yield number, [*cell.findall(text + (sheet.separator or "")), record[len(text) :]]


class _BadQuotes(ValueError):
    pass


def _split(
    name: str, lines: Iterable[str], separator: str | None, n_read: int = 0
) -> Iterator[Row]:
    # Joined files have a byte order mark inside, and some exports pad their text with NUL.
    clean = (line.replace("\ufeff", "").replace("\0", "") for line in lines)
    if separator is None:
        yield from enumerate(map(str.split, clean), start=n_read + 1)
        return
    reader = csv.reader(clean, delimiter=separator, skipinitialspace=True, strict=True)
    while True:
        usual = csv.field_size_limit(_LONGEST_CELL)  # It is global, so it is put back at once.
        try:
            cells = next(reader, None)
        except csv.Error as error:
            raise _BadQuotes(
                f"Line {n_read + reader.line_num} of {name} is not valid CSV ({error}). Look for a "
                "stray quotation mark above it."
            ) from error
        finally:
            csv.field_size_limit(usual)
        if cells is None:
            return
        yield n_read + reader.line_num, list(map(str.strip, cells))
