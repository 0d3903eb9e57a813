"""What a number or a time shows apart from its size: how it was rounded, its weekday and so on."""

import numpy as np

from privsub._input.types import Array, Index
from privsub.desensitizers._table.cells import NUMBER, Cells, Format, on_lattice
from privsub.desensitizers._table.levels import Levels

_HOUR, _DAY = 3600.0, 86400.0
_CYCLES = {"month": (30.4375 * _DAY, 12), "weekday": (_DAY, 7), "hour": (_HOUR, 24)}
_TIME_GRAINS = (_DAY, _HOUR, 900.0, 60.0, 1.0)


def habits_of(own: Format, levels: Levels) -> list[str]:
    """The habits that a column could have, in the order in which they can be set."""
    if own["kind"] != "times":
        return ["grain"]
    # Within a few years, the month is a matter of the date's size.
    has_seasons = levels["high"][-1] - levels["low"][0] > 1000 * _DAY
    return ["grain", *["month"] * bool(has_seasons), "weekday", "hour"]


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
    grains, wanted, pool = _grains(own, levels), marks - 1, levels["pool"]
    have = _codes(habit, values, grains)
    low, high = levels["low"][0], levels["high"][-1]
    if habit == "grain":
        found = values + (luck - 0.5) * grains[have]
        for code in np.unique(wanted):
            rows, grain = wanted == code, grains[code]
            rounded = on_lattice(np.clip(found[rows], low + grain / 2, high - grain / 2), grain)
            too_round = _codes(habit, rounded, grains) < code  # by luck
            inwards = np.where(rounded > low / 2 + high / 2, -grain, grain)
            found[rows] = on_lattice(rounded + inwards * too_round, grain)
    else:
        unit, n_units = _CYCLES[habit]
        steps = wanted - have
        if habit != "hour":  # The nearer way round would change an hour's day.
            steps = (steps + n_units // 2) % n_units - n_units // 2
        found = values + steps * unit
        steps += n_units * ((found < low) * 1 - (found > high))
        found = values + on_lattice(steps * unit, min(unit, _DAY))
    codes = _codes(habit, pool, grains)
    for code in np.intersect1d(wanted, codes):
        found[wanted == code] = nearest(pool[codes == code], found[wanted == code])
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
