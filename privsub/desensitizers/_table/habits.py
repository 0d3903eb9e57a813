"""What a number or a time shows apart from its size: how it was rounded, its weekday and so on."""

import numpy as np

from privsub._input.types import Array, Index
from privsub.desensitizers._table.cells import NUMBER, Cells, Format, on_lattice
from privsub.desensitizers._table.levels import Levels

_HOUR, _DAY = 3600.0, 86400.0
_TIME_GRAINS = (_DAY, _HOUR, 900.0, 60.0, 1.0)


def habits_of(own: Format) -> list[str]:
    """The habits that a column could have, in the order in which they can be set."""
    if own["kind"] == "times":
        return ["grain", "month", "weekday", "hour"]
    return ["grain"] if own["kind"] == "numbers" else []


def habit_cells(habit: str, cells: Cells, own: Format, levels: Levels) -> Cells:
    """The habit of each number, as a mark from 1. A cell that holds no number has the mark 0."""
    marks = np.zeros(len(cells.marks), dtype=np.intp)
    is_number = cells.marks == NUMBER
    marks[is_number] = 1 + _codes(habit, cells.numbers[is_number], _grains(own, levels))
    return Cells.of_marks(marks)


def conformed(
    habit: str, values: Array, marks: Index, own: Format, levels: Levels, luck: Array
) -> Array:
    """For each value, one nearby that has the habit with that mark, where the column allows one."""
    grains, wanted = _grains(own, levels), marks - 1
    if len(pool := levels["pool"]):
        codes, found = _codes(habit, pool, grains), values.copy()
        for code in np.intersect1d(wanted, codes):
            fitting, rows = pool[codes == code], np.flatnonzero(wanted == code)
            found[rows] = nearest(fitting, values[rows])
        return found
    have = _codes(habit, values, grains)
    low, high = levels["low"][0], levels["high"][-1]
    if habit == "grain":
        found = values + (luck - 0.5) * grains[have]
        for code in np.unique(wanted):
            rows = np.flatnonzero(wanted == code)
            grain = grains[code]
            inside = np.clip(found[rows], low + grain / 2, max(high - grain / 2, low))
            rounded = on_lattice(inside, grain)
            # By luck it may be rounder than was meant.
            away = np.where(rounded > low / 2 + high / 2, -grain, grain)
            too_round = _codes(habit, rounded, grains) < code
            found[rows] = on_lattice(rounded + away * too_round, grain)
        return np.where((low <= found) & (found <= high), found, values)
    unit, n_codes = {"month": (30.4375 * _DAY, 12), "weekday": (_DAY, 7), "hour": (_HOUR, 24)}[
        habit
    ]
    steps = (
        wanted - have
        if habit == "hour"
        else (wanted - have + n_codes // 2) % n_codes - n_codes // 2
    )
    cycle = _DAY if habit == "hour" else n_codes * unit
    shift = steps * unit
    shift = shift + cycle * ((values + shift < low) * 1.0 - (values + shift > high))
    found = values + on_lattice(shift, _HOUR if habit == "hour" else _DAY)
    return np.where((low <= found) & (found <= high), found, values)


def nearest(ordered: Array, values: Array) -> Array:
    """For each value, the nearest of those in a sorted array."""
    return ordered[np.searchsorted(ordered[:-1] / 2 + ordered[1:] / 2, values)]


def _grains(own: Format, levels: Levels) -> Array:
    """What the column's values may have been rounded to, from the coarsest to its own step."""
    if own["kind"] == "times":
        return np.array([*(grain for grain in _TIME_GRAINS if grain > own["step"]), own["step"]])
    # Rounding as coarse as the spread of the values is a matter of their size.
    spread = np.subtract(*np.quantile(levels["low"], [0.8, 0.2]))
    grains = [float(f"{digit}e{power}") for power in range(9, -7, -1) for digit in (5, 1)]
    fitting = [one for one in grains if own["step"] < one <= spread / 3]
    return np.array(
        [*(one for one in fitting if on_lattice(np.array(one), own["step"]) == one), own["step"]]
    )


def _codes(habit: str, values: Array, grains: Array) -> Index:
    if habit == "grain":
        slack = np.abs(values) * np.where(values.astype(np.float32) == values, 1e-7, 0)
        divides = [
            np.abs(on_lattice(values, one) - values) <= np.minimum(slack, one / 1000)
            for one in grains[:-1]
        ]
        return np.argmax([*divides, np.ones(len(values), dtype=bool)], axis=0)
    days = np.floor(values / _DAY).astype(np.intp)
    if habit == "month":
        return days.astype("datetime64[D]").astype("datetime64[M]").astype(np.intp) % 12
    return days % 7 if habit == "weekday" else (values // _HOUR).astype(np.intp) % 24
