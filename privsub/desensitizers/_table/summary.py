"""How far a repair moved each column."""

from typing import TypedDict

import numpy as np

from privsub._input.types import Array
from privsub.desensitizers._table.cells import NUMBER, Cells, Format


class Change(TypedDict):
    """As the columns of ``TableDesensitizer.summary``."""

    changed: float
    distance: float
    mean_shift: float


def change_of(raw: Cells, new: Cells, own: Format) -> Change:
    """Compare a column's cells before and after."""
    marks = [np.bincount(cells.marks + 2, minlength=len(own["marks"]) + 3) for cells in (raw, new)]
    distance = np.abs(marks[0] - marks[1]).sum() / 2
    before, after = (np.sort(cells.numbers[cells.marks == NUMBER]) for cells in (raw, new))
    shift = np.nan
    if len(before) and len(after):
        points: Array = np.append(before, after)
        gaps = np.searchsorted(before, points, "right") - np.searchsorted(after, points, "right")
        distance = max(distance, np.abs(gaps).max())
        shift = (after.mean() - before.mean()) / (before.std() or 1.0)
    return Change(
        changed=float(raw.differ(new).mean()),
        distance=float(distance / len(raw.marks)),
        mean_shift=float(shift),
    )
