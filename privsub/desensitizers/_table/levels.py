"""The discrete variables that a repair works on: a column's levels, and its patterns.

A model of every distinct value would need too many rows, and a model of coarse bands would let the
label hide inside them. So there are two grains. A *level* is a category, a repeated number or a
narrow interval, and new cells are drawn from levels. A *bin* joins a few levels, and the networks
of ``chain`` predict bins. Within a bin, levels follow their counts.

A *pattern* is what a number shows apart from its size, such as how it was rounded or its weekday.
It is repaired as a variable of its own.
"""

from typing import TypedDict

import numpy as np
from scipy.special import ndtri

from privsub._input.types import Array, Index
from privsub._utils.statistics import (
    size_ranks,
)
from privsub.desensitizers._table.columns import NUMBER, Format, ParsedColumn, on_lattice

NO_LEVEL = -1
# Numbers that seldom repeat are cut into this many levels, so each holds about 1% of the rows.
_N_INTERVALS = 96
# A category gets a bin of its own if a network can learn it from its rows. The others share a few.
_MOST_OWN_BINS, _FEWEST_IN_OWN_BIN = 48, 30
_N_SHARED_BINS = 16


class Levels(TypedDict):
    """The intervals from ``low`` to ``high`` come first, and then a level for each category.

    If the numbers repeat, each is an interval, and they are the ``pool`` that new ones come from.
    Where they seldom do, it is empty: a copy would stand out as a cell that had moved.
    """

    low: Array
    high: Array
    categories: Index
    counts: Array
    bins: Index
    bin_groups: Index  # for each bin, the group that it lies in
    pool: Array


def find_levels(
    cells: ParsedColumn,
    groups: Index | None = None,
    *,
    is_label: bool = False,
    by_value: bool = False,
) -> Levels:
    """Levels for these cells. No level and no bin reaches across two ``groups``.

    A label has a bin for each class, and ``by_value`` gives a level to each number however many.
    """
    groups = np.zeros(len(cells.categories), dtype=np.intp) if groups is None else groups
    is_number, is_category = cells.categories == NUMBER, cells.categories >= 0
    distinct, first, counts = np.unique(
        cells.numbers[is_number], return_index=True, return_counts=True
    )
    bin_groups = groups[is_number][first]
    is_pooled = by_value or np.sum(counts == 1) <= max(counts.sum() / 2, 10)
    starts = (
        np.arange(len(distinct)) if is_pooled else _interval_starts(distinct, counts, bin_groups)
    )
    ends = np.append(starts[1:], len(distinct))[: len(starts)] - 1
    sizes = np.diff(np.append(0, np.cumsum(counts)[ends]))
    categories, first, n_in_category = np.unique(
        cells.categories[is_category], return_index=True, return_counts=True
    )
    of_numbers = _ordered_bins(sizes, starts == ends)
    of_categories = np.arange(len(categories)) if is_label else _category_bins(n_in_category)
    of_categories += of_numbers.max(initial=-1) + 1
    bin_groups = np.append(bin_groups[starts], groups[is_category][first])
    keys = np.column_stack([np.append(of_numbers, of_categories), bin_groups])
    keys, bins = np.unique(keys, axis=0, return_inverse=True)
    return Levels(
        low=distinct[starts],
        high=distinct[ends],
        categories=categories,
        counts=np.append(sizes, n_in_category).astype(float),
        bins=bins.ravel(),
        bin_groups=keys[:, 1].copy(),
        pool=distinct if is_pooled else distinct[:0].copy(),
    )


def _interval_starts(distinct: Array, counts: Array, bin_groups: Index) -> Index:
    """Where each interval begins among the sorted ``distinct`` numbers.

    An interval holds three rows or more, so that its ends are nobody's own. A common value is an
    interval by itself, and none reaches across a wide hole or from one group to the next.
    """
    n_rows = counts.sum()
    # Intervals are narrower in the tails, where an even draw is furthest from the truth.
    shares = (1 - np.cos(np.linspace(0, np.pi, min(_N_INTERVALS, n_rows // 4))[1:-1])) / 2
    ranks = np.clip(np.round(shares * n_rows / 3) * 3, 3, n_rows - 3)
    common = np.flatnonzero(counts >= max(5, n_rows / 200))
    gaps = np.diff(distinct)
    widest = np.argsort(gaps)[-8:]
    holes = widest[gaps[widest] > np.ptp(distinct) / 10]  # as between -9999 and the real values
    starts = [[0], np.searchsorted(np.cumsum(counts), ranks, "right"), common, common + 1]
    found = np.unique(np.concatenate([*starts, holes + 1, np.flatnonzero(np.diff(bin_groups)) + 1]))
    return found[found < len(distinct)]


def _ordered_bins(sizes: Array, is_single: Array) -> Index:
    """The bin of each interval, given their numbers of rows. Bins are narrower in the tails."""
    n_bins = 24 if sizes.sum() >= 5000 else 16
    if len(sizes) <= n_bins:
        return np.arange(len(sizes))
    # A common value has a bin of its own, and does not use up those of the others.
    is_common = is_single & (sizes >= sizes.sum() / n_bins)
    weights = np.where(is_common, np.min(sizes), sizes)
    shares = (np.cumsum(weights) - weights / 2) / weights.sum()
    bins = (n_bins * (shares + np.arccos(1 - 2 * shares) / np.pi) / 2).astype(np.intp)
    return np.append(0, np.cumsum((np.diff(bins) > 0) | is_common[1:] | is_common[:-1]))


def _category_bins(counts: Array) -> Index:
    """The commonest categories have a bin each, and the rest share a few."""
    ranks = size_ranks(counts)
    own_bins = min(int(np.sum(counts >= _FEWEST_IN_OWN_BIN)), _MOST_OWN_BINS)
    n_rest = max(len(counts) - own_bins, _N_SHARED_BINS)
    return np.where(
        ranks < own_bins, ranks, own_bins + (ranks - own_bins) * _N_SHARED_BINS // n_rest
    )


def level_of(levels: Levels, cells: ParsedColumn) -> Index:
    """Each cell's level. A number takes the nearest, and an unknown category takes ``NO_LEVEL``."""
    found = np.full(len(cells.categories), NO_LEVEL)
    if len(levels["low"]):
        edges = levels["high"][:-1] / 2 + levels["low"][1:] / 2
        is_number = cells.categories == NUMBER
        found[is_number] = np.searchsorted(edges, cells.numbers[is_number])
    rows = np.flatnonzero(np.isin(cells.categories, levels["categories"]))
    found[rows] = len(levels["low"]) + np.searchsorted(levels["categories"], cells.categories[rows])
    return found


def bin_of(levels: Levels, found: Index) -> Index:
    """The bins of these levels, with -1 for ``NO_LEVEL``."""
    return np.append(levels["bins"], -1)[found]


def drawn(levels: Levels, found: Index, draws: Array, step: float, held: Array) -> ParsedColumn:
    """A value from each of these levels: one of the sorted ``held`` numbers, if there are any."""
    n_intervals = len(levels["low"])
    cells = ParsedColumn.of_categories(
        np.append(np.full(n_intervals, NUMBER), levels["categories"])[found]
    )
    rows = np.flatnonzero(found < n_intervals)
    low, high = levels["low"][found[rows]], levels["high"][found[rows]]
    values = on_lattice(low + draws[rows] * (high - low + step) - step / 2, step)
    if len(held):
        first, end = np.searchsorted(held, low), np.searchsorted(held, high, "right")
        values = held[first + (draws[rows] * (end - first)).astype(np.intp)]
    cells.numbers[rows] = np.clip(values, low, high)
    return cells


def place_in(levels: Levels, found: Index, cells: ParsedColumn, draws: Array, step: float) -> Array:
    """How far through its level each cell lies, from 0 to 1. What rounding hides is ``draws``."""
    rows = np.flatnonzero((found >= 0) & (found < len(levels["low"])))
    rows = rows[(levels["high"] > levels["low"])[found[rows]]]
    low, high, places = levels["low"][found[rows]], levels["high"][found[rows]], draws.copy()
    places[rows] = np.clip(
        (cells.numbers[rows] - low + step * draws[rows]) / (high - low + step), 0, 1
    )
    return places


def normal_scores(levels: Levels) -> Array:
    """Where each level would lie if the numbers were normal. A category lies at 0."""
    counts = levels["counts"][: len(levels["low"])]
    scores = ndtri((np.cumsum(counts) - counts / 2) / max(counts.sum(), 1))
    return np.append(scores, np.zeros(len(levels["categories"]) + 1))


def bin_scores(levels: Levels) -> Array:
    """The mean normal score of each bin."""
    counts, bins = levels["counts"], levels["bins"]
    return np.bincount(bins, counts * normal_scores(levels)[:-1]) / np.bincount(bins, counts)


def coarse_codes(levels: Levels, most: int) -> Index:
    """For each level and ``NO_LEVEL``, one of about ``most`` codes, to count in a table."""
    n_intervals = len(levels["low"])
    codes = levels["bins"].copy()
    n_ordered = codes[:n_intervals].max(initial=-1) + 1
    n_kept = min(n_ordered, most, 8)
    codes[:n_intervals] = codes[:n_intervals] * n_kept // max(n_ordered, 1)
    codes[n_intervals:] = n_kept + np.minimum(codes[n_intervals:] - n_ordered, most - 1)
    return np.append(codes, 0)


# --------------------------------------------------------------------------------------------------
# What a number or a time shows apart from its size: how it was rounded, its weekday and so on.

_HOUR, _DAY = 3600.0, 86400.0
_CYCLES = {"month": (30.4375 * _DAY, 12), "weekday": (_DAY, 7), "hour": (_HOUR, 24)}
_TIME_GRAINS = (_DAY, _HOUR, 900.0, 60.0, 1.0)


def patterns_of(own: Format, levels: Levels) -> list[str]:
    """The patterns that a column could have, in the order in which they can be set."""
    if own["kind"] != "times":
        return ["grain"]
    # Within a few years, the month is a matter of the date's size.
    has_seasons = levels["high"][-1] - levels["low"][0] > 1000 * _DAY
    return ["grain", *["month"] * bool(has_seasons), "weekday", "hour"]


def pattern_cells(pattern: str, cells: ParsedColumn, own: Format, levels: Levels) -> ParsedColumn:
    """Each number's pattern, as a category from 1. A cell with no number gets 0."""
    categories = np.zeros(len(cells.categories), dtype=np.intp)
    is_number = cells.categories == NUMBER
    categories[is_number] = 1 + _codes(pattern, cells.numbers[is_number], _grains(own, levels))
    return ParsedColumn.of_categories(categories)


def conformed(
    pattern: str, values: Array, categories: Index, own: Format, levels: Levels, draws: Array
) -> Array:
    """For each value, one nearby that has the wanted pattern, where the column allows one."""
    grains, wanted, pool = _grains(own, levels), categories - 1, levels["pool"]
    have = _codes(pattern, values, grains)
    low, high = levels["low"][0], levels["high"][-1]
    if pattern == "grain":
        found = values + (draws - 0.5) * grains[have]
        for code in np.unique(wanted):
            rows, grain = wanted == code, grains[code]
            rounded = on_lattice(np.clip(found[rows], low + grain / 2, high - grain / 2), grain)
            too_round = _codes(pattern, rounded, grains) < code  # by luck
            inwards = np.where(rounded > low / 2 + high / 2, -grain, grain)
            found[rows] = on_lattice(rounded + inwards * too_round, grain)
    else:
        unit, n_units = _CYCLES[pattern]
        steps = wanted - have
        if pattern != "hour":  # The nearer way round would change an hour's day.
            steps = (steps + n_units // 2) % n_units - n_units // 2
        found = values + steps * unit
        steps += n_units * ((found < low) * 1 - (found > high))
        found = values + on_lattice(steps * unit, min(unit, _DAY))
    codes = _codes(pattern, pool, grains)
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


def _codes(pattern: str, values: Array, grains: Array) -> Index:
    """Each value's month, weekday or hour; or the coarsest of the ``grains`` that divides it."""
    if pattern == "grain":
        slack = np.abs(values) * np.where(values.astype(np.float32) == values, 1e-7, 0)
        divides = [
            np.abs(on_lattice(values, one) - values) <= np.minimum(slack, one / 1000)
            for one in grains[:-1]
        ]
        return np.argmax([*divides, np.ones(len(values), dtype=bool)], axis=0)
    days = np.floor(values / _DAY).astype(np.intp)
    if pattern == "month":
        return days.astype("datetime64[D]").astype("datetime64[M]").astype(np.intp) % 12
    return days % 7 if pattern == "weekday" else (values // _HOUR).astype(np.intp) % 24
