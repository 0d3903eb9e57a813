"""The rows of a delimited text file."""

import codecs
import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import pandas as pd

from privsub._io.tables.sheet import TOP_ROWS, Row, Sheet, find_table
from privsub._io.tables.text import encoding_of
from privsub._utils.errors import Setting, SettingError

# Each call opens the text anew. A line keeps the ending that it was written with.
Lines = Callable[[], AbstractContextManager[TextIO]]

_SEPARATORS = (",", ";", "\t", "|", None)  # None is any run of white space.
_SAMPLE_BYTES = 2**24
_LONGEST_CELL = 2**26
_LONGEST_RUN = 2**23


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

    @contextmanager
    def lines() -> Iterator[TextIO]:
        try:
            with path.open(encoding=encoding, newline="") as file:
                file.seek(start)
                yield file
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
        with lines() as file:
            yield from _split(name, file, candidate)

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
    sheet: Sheet, lines: Lines, n_first: int, size: int, parse: Callable[[str], pd.DataFrame | None]
) -> Iterator[Row | pd.DataFrame]:
    """The file's rows, with a frame in place of each run of lines that ``parse`` takes.

    Each run has about ``size`` lines. The first lines, with the header, are never offered.
    """
    with lines() as file:
        first = list(islice(file, sheet.after + n_first))
        text, n_read = "".join(first), 0
        n_letters = min(_LONGEST_RUN, size * sorted(map(len, first))[len(first) // 2])
        while text:
            if n_read and (frame := parse(text)) is not None:
                yield frame.set_axis(pd.RangeIndex(len(frame)) + n_read + 1)
                n_read += len(frame)
            else:
                own = list(io.StringIO(text, newline=""))
                start, rest = n_read, iter(file.readline, "")  # The last cell may run on.
                for n_read, cells in _split(sheet.name, chain(own, rest), sheet.separator, start):
                    yield n_read, cells
                    if n_read >= start + len(own):
                        break
            text = file.read(n_letters) + file.readline()


def as_written(sheet: Sheet, lines: Lines) -> Iterator[Row]:
    """Each row's cells with their padding and quotation marks, and after them its line ending."""
    mark, n_read = re.escape(sheet.separator or ""), 0
    cell = re.compile(rf'( *"(?:[^"]|"")*+"|[^{mark}]*){mark}' if mark else r"\s*\S+")
    with lines() as file:
        for number, _ in sheet.rows():
            record = "".join(islice(file, number - n_read)).replace("\ufeff", "")
            record = record.replace("\0", "")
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
