"""Where the table is among the rows of a file: its title, its header, its body and its total."""

import difflib
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np
import pandas as pd

from privsub._io.problems import warn
from privsub._io.tables.cell_types import MISSING

# A row that is not blank: its line number, and its cells without the spaces around them.
Row = tuple[int, list[str]]

TOP_ROWS = 30  # The header is among them.
_NUMERIC = re.compile(r"\W{0,3}\d")
_TOTAL = re.compile(r"((grand )?totals?|totale|totaal|sum|summe|somme|gesamt):?", re.IGNORECASE)


def fold(name: object) -> str:
    """A column's name without what people vary in typing it: case, spaces and underscores."""
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", str(name))).casefold()


def find_column(table: str, names: Sequence[str], column: str) -> str | None:
    """The table's own spelling of a column, if it has one."""
    found = [name for name in names if name == column] or [
        name for name in names if fold(name) == fold(column)
    ]
    if len(found) > 1:
        raise ValueError(f"{table} has {len(found)} columns named {column!r}; keep one.")
    return found[0] if found else None


def require_column(table: str, names: Sequence[str], column: str) -> str:
    """The table's own spelling of a column, or an error that lists the near ones."""
    if (found := find_column(table, names, column)) is not None:
        return found
    folded = {fold(name): name for name in names}
    near = [repr(folded[name]) for name in difflib.get_close_matches(fold(column), folded)]
    hint = f"Did you mean {' or '.join(near)}? " if near else ""
    listed = [name[:40] for name in names[:50]]
    raise ValueError(f"{table} has no column {column!r}. {hint}Its columns are {listed}.")


@dataclass(frozen=True)
class Sheet:
    """Rows that can be read again and again. The body begins with row number ``start``."""

    name: str
    rows: Callable[[], Iterator[Row]]
    separator: str | None
    title: str
    header: list[str]
    start: int
    # Of several ways to read a file, the highest wins. It begins with the wanted columns found.
    score: tuple[int, ...]

    def chunks(self, size: int, least: int | None = None) -> Iterator[pd.DataFrame]:
        """Frames of at most ``size`` rows, indexed by line number. A column's name may be empty.

        A row may end after ``least`` cells; by default, after the last column that has a name.
        """
        width = len(self.header)
        n_named = max(position for position, name in enumerate(self.header, 1) if name)
        body = self._body()
        if not (rows := list(islice(body, size))):
            raise ValueError(f"{self.name} has no rows under its header. Get the file again.")
        while rows:
            for number, cells in rows:
                if len(cells) < (least or n_named) or any(cells[width:]):
                    raise ValueError(
                        f"Line {number} of {self.name} has {len(cells)} fields in place of "
                        f"{n_named}: {cells[0][:60]!r}... Mend or remove that line; if the file is "
                        "truncated, get it again."
                    )
            even = [c if len(c) == width else (c + [""] * width)[:width] for _, c in rows]
            lines = [number for number, _ in rows]
            yield pd.DataFrame(np.array(even, dtype=object), lines, self.header, dtype=object)
            rows = list(islice(body, size))

    def _body(self) -> Iterator[Row]:
        rows = self.rows()
        above = [cells for _, cells in islice(rows, self.start)]
        headers = [self.header, *above[-1:]]  # Joined files repeat theirs.
        rows = (row for row in rows if row[1] not in headers)
        top = list(islice(rows, TOP_ROWS))
        if len(top) > 1 and _is_units(top[0][1], [cells for _, cells in top[1:]]):
            warn(f"Line {top.pop(0)[0]} of {self.name} is taken for a row of units, and left out.")
        rows = chain(top, rows)
        if (last := next(rows, None)) is None:
            return
        for row in rows:
            yield last
            last = row
        # Where other rows are called Total too, that is a class.
        if _is_total(last[1]) and not any(_is_total(row[1]) for row in top if row is not last):
            warn(f"Line {last[0]} of {self.name} is taken for a row of totals, and left out.")
        else:
            yield last


def find_table(
    name: str,
    rows: Callable[[], Iterator[Row]],
    top: list[Row],
    separator: str | None,
    columns: Sequence[str],
    headerless: bool = False,
) -> Sheet:
    """The table whose header is the row of ``top`` that best matches ``columns``.

    A ``headerless`` one may also hold just ``columns``, in that order.
    """
    cells = [row for _, row in top] or [[""]]
    wanted = set(map(fold, columns))
    n_matched = [len(wanted & set(map(fold, row))) for row in cells]
    n_filled = [sum(map(bool, row)) for row in cells]
    # With no name to go by, it is the row with most words, down to the first full one.
    n_words = [sum(cell[:1].isalpha() for cell in row) for row in cells]
    first_full = n_filled.index(max(n_filled))
    at = max(range(len(cells)), key=lambda i: (n_matched[i], i <= first_full, n_words[i]))
    header, start = list(cells[at]), at + 1
    if headerless and n_matched[at] < len(columns):
        if not n_matched[at]:
            at = start = next((i for i, n in enumerate(n_filled) if n > 1), 0)
        own = header + [""] * len(columns) if start > at else columns
        header = [a if fold(a) in wanted else b for a, b in zip(own, columns, strict=False)]
    elif separator is None and cells[start:] and len(cells[start]) == len(header) + 1:
        header.insert(0, "id")
    elif not header[0]:
        taken = set(map(fold, header))
        header[0] = next((name for name in ("id", "index") if name not in taken), "")
    n_fit = sum(len(row) >= sum(map(bool, header)) >= sum(map(bool, row)) for row in cells[start:])
    is_separated = separator is not None and n_filled[at] > 1
    score = (n_matched[at], is_separated, 2 * n_fit >= len(cells[start:]), n_filled[at])
    title = " ".join(cell for row in cells[:at] for cell in row if cell)
    return Sheet(name, rows, separator, title, header, start, score)


def _is_units(row: list[str], below: list[list[str]]) -> bool:
    """Whether a row has only dashes, and words over columns of numbers."""
    for position, cell in enumerate(row):
        if cell.strip("-"):
            under = [other[position] for other in below if any(other[position : position + 1])]
            n_numeric = sum(bool(_NUMERIC.match(other)) for other in under)
            if _NUMERIC.match(cell) or cell.casefold() in MISSING or n_numeric <= len(under) / 2:
                return False
    return True


def _is_total(row: list[str]) -> bool:
    label, *others = filter(None, row)
    are_sums = (_NUMERIC.match(cell) or cell == "-" for cell in others)
    return bool(_TOTAL.fullmatch(label)) and bool(others) and all(are_sums)
