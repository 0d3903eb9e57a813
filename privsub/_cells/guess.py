"""The likeliest reading of a column, for those who must not refuse it, as an attacker must not."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from privsub._cells import dates, numbers
from privsub._cells.values import as_text, typed

_SAMPLE_CELLS = 100


def guess_values(column: pd.Series) -> pd.Series | None:
    """Floats or dates in UTC, if most distinct cells are such, with NaN for the others."""
    if (values := typed(column)) is not None:
        return values
    codes, distinct = pd.factorize(as_text(column).to_numpy())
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
        values = np.array([numbers.as_quantity(cell, mark)[0] for cell in cells])
        for at in np.flatnonzero(np.isnan(values)).tolist():
            values[at] = numbers.as_quantity(cells[at], numbers.MARKS[mark == "."])[0]
    return pd.Series(values, dtype=float)


def _dates(cells: Sequence[str]) -> pd.Series:
    parts = list(map(dates.date_parts, cells))
    latest = dates.last_year({int(own["year"]) for own in parts if own})
    orders = sorted(dates.shown_orders(parts)) or [False]
    found = dates.as_dates(parts, orders[0], latest)
    return found.fillna(dates.as_dates(parts, True, latest)) if len(orders) > 1 else found
