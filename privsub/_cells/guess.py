"""What a column probably is, for callers who must not refuse it: numbers, dates or an id.

``reader`` is the strict counterpart, which refuses a column that could be read in two ways.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from privsub._cells import dates, numbers
from privsub._cells.values import as_matrix, as_text, gap_marks, typed

# --------------------------------------------------------------------------------------------------
# The likeliest reading of a column, for those who must not refuse it, as an attacker must not.

_SAMPLE_CELLS = 100


def guess_values(column: pd.Series) -> pd.Series | None:
    """Floats or dates in UTC, if most distinct cells are such, with NaN for the others."""
    if (values := typed(column)) is not None:
        return values
    codes, distinct = pd.factorize(as_text(column).to_numpy(), sort=True)
    cells = [cell.strip('" ') for cell in distinct]
    filled = list(filter(None, cells))
    some = filled[:: len(filled) // _SAMPLE_CELLS + 1]
    # Counting distinct cells lets a column be mostly "?" and still be numbers.
    for read in (_numbers, _dates):
        if read(some).count() > len(some) / 2:
            return read(cells).take(codes).set_axis(column.index).rename(column.name)
    return None


def _numbers(cells: Sequence[str]) -> pd.Series:
    mark = numbers.shown_mark(numbers.marked_numerals(cells)) or "."
    if (values := numbers.plain_numbers(cells, mark)) is None:
        values = np.array([numbers.split_quantity(cell, mark)[0] for cell in cells])
        for at in np.flatnonzero(np.isnan(values)).tolist():
            values[at] = numbers.split_quantity(cells[at], numbers.MARKS[mark == "."])[0]
    return pd.Series(values, dtype=float)


def _dates(cells: Sequence[str]) -> pd.Series:
    parts = list(map(dates.date_parts, cells))
    latest = dates.last_year({int(own["year"]) for own in parts if own})
    orders = sorted(dates.shown_orders(parts)) or [False]
    found = dates.as_dates(parts, orders[0], latest)
    return found.fillna(dates.as_dates(parts, True, latest)) if len(orders) > 1 else found


# --------------------------------------------------------------------------------------------------
# Whether a column's values name its rows, and do not describe them.
#
# Only the values count, in any order. A column that is in doubt is no identifier: it stays a
# feature, and is attacked as one.

# So few values may all differ by chance.
_FEW_VALUES = 20
# A quantity whose range is under this many times its rows would repeat in a tenth of them.
_DENSE_RANGE = 4
_NEARLY_ALL = 0.98
_EXACT = 2**53  # Floats hold no longer number whole, so such digits are a code.


def is_identifier(column: pd.Series) -> bool:
    """Whether it is e-mail addresses, text that seldom repeats, or numbers that count the rows."""
    numbers = guess_values(column)
    if numbers is None:
        gaps = gap_marks(None)
        cells = as_text(column)
        return as_matrix(column, gaps) is None and _seldom_repeats(cells[~cells.isin(gaps)])
    numbers = numbers.dropna()
    if numbers.dtype.kind == "M" or not len(numbers) or (numbers % 1 != 0).any():
        return False
    if numbers.abs().max() >= _EXACT:
        return _seldom_repeats(as_text(column.dropna()))
    is_distinct = numbers.nunique() > max(_FEW_VALUES, _NEARLY_ALL * len(numbers))
    return is_distinct and bool(np.ptp(numbers.to_numpy()) < _DENSE_RANGE * len(numbers))


def may_name_people(values: pd.Series) -> bool:
    """Whether a list of categories, with no counts to go by, is of addresses or serial numbers."""
    are_serials = len(values) > _FEW_VALUES and values.str.contains(r"\d{3}").all()
    return bool(are_serials) or _are_addresses(values)


def _seldom_repeats(cells: pd.Series) -> bool:
    return cells.nunique() > max(_FEW_VALUES, len(cells) / 2) or _are_addresses(cells)


def _are_addresses(cells: pd.Series) -> bool:
    return bool(cells.drop_duplicates().str.fullmatch(r"[^@\s]+@[^@\s]+\.\w+").mean() > 0.5)
