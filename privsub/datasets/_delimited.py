"""The one reader of tables of cells, however a spreadsheet or a person saved them."""

import csv
import re
import sys
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import charset_normalizer
import numpy as np
import pandas as pd

# A row that is not blank: its line number, and its cells without the spaces around them.
Row = tuple[int, list[str]]

_SEPARATORS = (",", ";", "\t", "|", None)  # None is any run of white space.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_HEADER_WITHIN = 30
_SAMPLE_BYTES = 2**20


def fold(name: object) -> str:
    """A column's name without what people vary in typing it: case, spaces and underscores."""
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", str(name))).casefold()


@dataclass(frozen=True)
class Sheet:
    """Rows that can be read again and again, and where the header is among them."""

    name: str
    rows: Callable[[], Iterator[Row]]
    separator: str | None
    position: int
    n_matched: int  # how many of the wanted columns the header names

    def top(self) -> list[Row]:
        """The title, the header and the first row."""
        rows = list(islice(self.rows(), self.position + 2))
        if not rows:
            raise ValueError(f"{self.name} is empty. Get the file again.")
        return rows

    def header(self) -> list[str]:
        """The names of the columns. A first column without one is called ``id``."""
        (_, header), *body = self.top()[self.position :]
        if self.separator is None and body and len(body[0][1]) == len(header) + 1:
            return ["id", *header]
        if not header[0] and "id" not in map(fold, header):
            return ["id", *header[1:]]
        return header

    def chunks(self, header: list[str], start: int, size: int | None) -> Iterator[pd.DataFrame]:
        """Frames of at most ``size`` rows from row ``start`` on, indexed by line number."""
        repeats = (header, self.top()[start - 1][1] if start else header)  # as joined files have
        width = max(position for position, name in enumerate(header) if name) + 1
        body = (row for row in islice(self.rows(), start, None) if row[1] not in repeats)
        n_chunks = 0
        while rows := list(islice(body, size)):
            for number, cells in rows:
                if len(cells) < width or any(cells[len(header) :]):
                    raise ValueError(
                        f"Line {number} of {self.name} has {len(cells)} fields and its header has "
                        f"{width}: {cells[0][:60]!r}... Mend or remove that line; if the file is "
                        "truncated, get it again."
                    )
                del cells[width:]
            values = np.array([cells for _, cells in rows], dtype=object)
            frame = pd.DataFrame(
                values, [number for number, _ in rows], header[:width], dtype=object
            )
            n_chunks += 1
            yield frame.loc[:, frame.columns != ""]
        if not n_chunks:
            raise ValueError(f"{self.name} has no rows under its header. Get the file again.")


def open_text(
    path: Path, columns: Sequence[str], *, separator: str | None = None, encoding: str | None = None
) -> Sheet:
    """A delimited text file, whose header is the first row that best matches ``columns``."""
    with path.open("rb") as file:
        sample = file.read(_SAMPLE_BYTES)
        # Up to a line's end, and of even length, so that it ends with a whole character.
        if rest := file.readline(_SAMPLE_BYTES):
            sample = (sample + rest)[: (len(sample) + len(rest)) // 2 * 2]
    if sample.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise ValueError(f"{path} is a workbook or an archive. Unpack it, or save it as CSV.")
    if encoding is None:
        match = charset_normalizer.from_bytes(
            sample, threshold=np.inf, cp_isolation=_ENCODINGS
        ).best()
        encoding = "utf_8" if match is None else match.encoding

    def lines() -> Iterator[str]:
        with path.open(encoding=encoding) as file:
            try:
                yield from (line.replace("\ufeff", "").replace("\0", "") for line in file)
            except UnicodeError as error:
                raise ValueError(
                    f"{path} is not text in the encoding {encoding} throughout. Save it as UTF-8, "
                    "or "
                    "name its encoding, as in encoding='cp1252'."
                ) from error

    head = list(islice(lines(), 20 * _HEADER_WITHIN))
    found = {
        one: find_header(_split(head, one), columns, one is not None)
        for one in ([separator] if separator else _SEPARATORS)
    }
    best = max(found, key=lambda one: found[one][0])
    score, position = found[best]
    return Sheet(str(path), lambda: _split(lines(), best, path), best, position, score[0])


def find_header(
    rows: Iterable[Row], columns: Sequence[str], separated: bool = True
) -> tuple[tuple[int, ...], int]:
    """The score and the position of the likeliest header. A score begins with its matches."""
    wanted = {fold(column) for column in columns}
    best: tuple[tuple[int, ...], int] = ((0,), 0)
    for position, (_, cells) in enumerate(islice(rows, _HEADER_WITHIN)):
        n_filled = sum(map(bool, cells))
        n_words = sum(cell[:1].isalpha() for cell in cells)
        # With no name to go by, prefer a real separator and the first row with most words.
        score = (
            len(wanted & set(map(fold, cells))),
            separated and n_filled > 1,
            min(n_filled, 2),
            n_words,
        )
        if score > best[0]:
            best = score, position
    return best


def _split(lines: Iterable[str], separator: str | None, path: Path | None = None) -> Iterator[Row]:
    """Rows that are not blank. Without a ``path`` to blame, broken quoting just ends them."""
    if separator is None:
        numbered: Iterable[Row] = enumerate(map(str.split, lines), start=1)
    else:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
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
