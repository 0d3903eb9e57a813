"""Keeping gaps, fill values and wild tails from wrecking a column's mean and spread.

Nothing is thrown away: whatever is replaced gets a flag, and a tail keeps its order.
"""

import numpy as np

from privsub._input.types import Array

_SAMPLE = 2000
# In widths of a column's core: where fill values such as -9999 begin, and where any is wild.
_FAR = 10
_WILD = 1000
_MOST_FILL_VALUES = 4


def cleaned(values: Array) -> tuple[Array, Array]:
    """The columns with finite and tame values, and after them the flags of what was replaced.

    The second result has, for each of those columns, the position of the one that it came from.
    """
    suspects = np.flatnonzero(_has_extremes(values))
    if len(suspects):
        values = values.copy()
    flags: dict[bytes, Array] = {}
    sources = list(range(values.shape[1]))
    for position in suspects:
        column = values[:, position]
        for flag in _clean(column):
            # On the column's own scale, a flag weighs as much as the column in a distance.
            if flag.tobytes() not in flags:
                flags[flag.tobytes()] = flag * (column.std() or 1.0)
                sources.append(int(position))
    return np.column_stack([values, *flags.values()]), np.array(sources, dtype=np.intp)


def _has_extremes(values: Array) -> Array:
    """A quick screen that lets most columns skip ``_clean``."""
    sample = np.sort(values[:: -(-len(values) // _SAMPLE)], axis=0)
    with np.errstate(invalid="ignore", over="ignore"):
        gaps = np.diff(sample, axis=0)
        span = values.max(axis=0) - values.min(axis=0)
        # The span is NaN or infinite with such a value in the column, and fails this test.
        two_valued = np.count_nonzero(gaps, axis=0) < 2
        ordinary = (span < 1.5 * gaps.sum(axis=0)) & (
            two_valued | (gaps.max(axis=0, initial=0) < span / 5)
        )
    return ~(ordinary | (span == 0))


def _clean(column: Array) -> list[Array]:
    """Mend one column in place, and return a flag for each kind of value that was replaced."""
    flags = [np.isnan(column), column == np.inf, column == -np.inf]
    distinct = np.unique(column[np.isfinite(column)])
    if len(distinct) > 2:
        low, high = _core(distinct)
        width = high - low
        far = distinct[(distinct < low - _FAR * width) | (distinct > high + _FAR * width)]
        if len(far) <= _MOST_FILL_VALUES:
            flags += [column == value for value in far]
        else:
            _pull_in(column, high + _WILD * width, high + _FAR * width, width)
            _pull_in(column, low - _WILD * width, low - _FAR * width, -width)
    replaced = np.any(flags, axis=0)
    column[replaced] = 0.0 if replaced.all() else column[~replaced].mean()
    return [flag for flag in flags if flag.any()]


def _core(distinct: Array) -> tuple[float, float]:
    """Where most of the distinct values lie. A fill value counts once, however often it is used."""
    if len(distinct) == 3:
        first = int(np.diff(distinct).argmin())
        return distinct[first], distinct[first + 1]
    n_trimmed = max(len(distinct) // 20, min(len(distinct) // 3, _MOST_FILL_VALUES))
    return distinct[n_trimmed], distinct[-1 - n_trimmed]


def _pull_in(column: Array, wild: float, fence: float, step: float) -> None:
    """If a value lies past ``wild``, spread all past ``fence`` over one ``step``, in order."""
    side = np.sign(step)
    finite = np.isfinite(column)
    if (side * column[finite] > side * wild).any():
        beyond = finite & (side * column > side * fence)
        ranks = np.unique(side * column[beyond], return_inverse=True)[1] + 1
        column[beyond] = fence + step * ranks / ranks.max()
