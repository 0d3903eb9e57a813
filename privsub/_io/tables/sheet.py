"""Where the table is among the rows of a file: its title, its header, its body and its total.

People save tables with a title above, a row of units, or a total below. Those rows are not data,
and are left out. The separator and the header's line are found together, by which choice shows the
wanted columns best.
"""

import difflib
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Literal

import numpy as np
import pandas as pd

from privsub._cells.values import MISSING
from privsub._io.problems import warn

# Its line number, and its cells without the spaces around them.
Row = tuple[int, list[str]]
# What becomes of a row whose cells are all empty.
Empty = Literal["skip", "warn", "keep"]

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
    """Rows that can be read again and again. ``above`` is line ``after``, just above the body."""

    name: str
    rows: Callable[[], Iterator[Row]]
    separator: str | None
    title: str
    header: list[str]
    above: list[str]
    after: int
    # Of several ways to read a file, the highest wins. It begins with the wanted columns found.
    score: tuple[int, ...]

    def chunks(
        self,
        size: int,
        least: int | None = None,
        *,
        empty: Empty = "skip",
        rows: Iterable[Row | pd.DataFrame] | None = None,
    ) -> Iterator[pd.DataFrame]:
        """Frames of at most ``size`` rows, indexed by line number. A column's name may be empty.

        A row may end after ``least`` cells; by default, after the last column that has a name.
        ``rows`` replaces the sheet's own, and a frame among them is passed on as it is.
        """
        waiting: list[Row] = []
        row = None
        for row in self._body(iter(rows or self.rows()), empty):
            if isinstance(row, tuple):
                waiting.append(row)
            if waiting and (len(waiting) == size or not isinstance(row, tuple)):
                yield self._frame(waiting, least)
                waiting = []
            if not isinstance(row, tuple):
                yield row
        if row is None:
            raise ValueError(f"{self.name} has no rows under its header. Get the file again.")
        if waiting:
            yield self._frame(waiting, least)

    def units(self) -> Row | None:
        """The row under the header, if it gives the columns' units."""
        top = self._top()
        return top[0] if len(top) > 1 and _is_units(top[0][1], [c for _, c in top[1:]]) else None

    def _top(self) -> list[Row]:
        filled = (row for row in self.rows() if any(row[1]) and self._is_in_body(*row))
        return list(islice(filled, TOP_ROWS))

    def _frame(self, rows: list[Row], least: int | None) -> pd.DataFrame:
        width = len(self.header)
        n_named = max(position for position, name in enumerate(self.header, 1) if name)
        for number, cells in rows:
            if (len(cells) < (least or n_named) and any(cells)) or any(cells[width:]):
                raise ValueError(
                    f"Line {number} of {self.name} has {len(cells)} fields in place of "
                    f"{n_named}: {cells[0][:60]!r}... Mend or remove that line; if the file is "
                    "truncated, get it again."
                )
        even = [c if len(c) == width else (c + [""] * width)[:width] for _, c in rows]
        lines = [number for number, _ in rows]
        return pd.DataFrame(np.array(even, dtype=object), lines, self.header, dtype=object)

    def _body(
        self, rows: Iterator[Row | pd.DataFrame], empty: Empty
    ) -> Iterator[Row | pd.DataFrame]:
        rows = (row for row in rows if not isinstance(row, tuple) or self._is_in_body(*row))
        top = self._top()
        if units := self.units():
            warn(f"Line {units[0]} of {self.name} is taken for a row of units, and left out.")
            rows = (row for row in rows if not isinstance(row, tuple) or row[0] != units[0])
        # The last row that has a value waits, with the empty ones before and after it.
        last: list[Row | pd.DataFrame] = []
        gaps: list[Row] = []
        left_out: list[int] = []
        for row in rows:
            if isinstance(row, tuple) and not any(row[1]):
                gaps.append(row)
                continue
            yield from last
            left_out += [number for number, _ in gaps if empty == "warn"]
            last, gaps = [*gaps, row] if empty == "keep" else [row], []
        # Where other rows are called Total too, that is a class.
        final = last[-1] if last and isinstance(last[-1], tuple) else (0, [""])
        if is_total(final[1]) and not any(is_total(row[1]) for row in top if row != final):
            warn(f"Line {final[0]} of {self.name} is taken for a row of totals, and left out.")
        else:
            yield from last
        # Spreadsheets pad a table's end, which matters only where every row is wanted.
        if left_out := left_out or [number for number, _ in gaps if empty == "keep"]:
            warn(
                f"{len(left_out):,} row(s) of {self.name} have no value at all, and are left out. "
                f"The first is on line {left_out[0]}."
            )

    def _is_in_body(self, number: int, cells: list[str]) -> bool:
        is_blank = len(cells) < 2 <= len(self.header) and not any(cells)
        # Joined files repeat their header.
        return number > self.after and not is_blank and cells not in (self.header, self.above)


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
    after, above = top[start - 1] if start and top else (0, header)
    return Sheet(name, rows, separator, title, header, above, after, score)


def _is_units(row: list[str], below: list[list[str]]) -> bool:
    """Whether a row has only dashes, and words over columns of numbers."""
    for position, cell in enumerate(row):
        if cell.strip("-"):
            under = [other[position] for other in below if any(other[position : position + 1])]
            n_numeric = sum(bool(_NUMERIC.match(other)) for other in under)
            if _NUMERIC.match(cell) or cell.casefold() in MISSING or n_numeric <= len(under) / 2:
                return False
    return True


def is_total(row: list[str]) -> bool:
    """Whether a row has only a word for a sum, and numbers."""
    label, *others = dict.fromkeys(filter(None, row)) or [""]
    are_sums = (_NUMERIC.match(cell) or cell == "-" for cell in others)
    return bool(_TOTAL.fullmatch(label)) and bool(others) and all(are_sums)
