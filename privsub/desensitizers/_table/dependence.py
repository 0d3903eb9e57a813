"""Tests by counting, which decide what each model looks at."""

from collections.abc import Sequence

import numpy as np

from privsub._input.types import Array, Index

# Rows expected in a cell, past which an empty one means that the pair cannot occur.
_SURELY_MET = 6
_MUCH_ALIKE = 0.02
# The rows that a level needs if it all but names the class. One that tells less needs fewer.
_ROWS_TO_BE_SURE = 50


def crosstab(one: Index, other: Index, shape: tuple[int, int]) -> Array:
    """How many rows have each pair of codes."""
    return np.bincount(one * shape[1] + other, minlength=shape[0] * shape[1]).reshape(shape)


def expected(table: Array) -> Array:
    """The counts if the last two axes were independent."""
    totals = np.maximum(table.sum(axis=(-2, -1), keepdims=True), 1)
    return table.sum(axis=-1, keepdims=True) * table.sum(axis=-2, keepdims=True) / totals


def standard_score(chi_square: Array | float, degrees: Array | float) -> Array:
    """Wilson and Hilferty's normal form of a chi-square."""
    degrees = np.maximum(degrees, 1)
    return (np.cbrt(chi_square / degrees) - 1 + 2 / (9 * degrees)) * np.sqrt(4.5 * degrees)


def association(one: Index, other: Index, strata: Index | None = None) -> tuple[float, float]:
    """Within the strata: how surely two codes are related, as a standard score, and how much."""
    strata = np.zeros_like(one) if strata is None else strata
    n_strata, n_one, n_other = (int(codes.max()) + 1 for codes in (strata, one, other))
    table = crosstab(strata * n_one + one, other, (n_strata * n_one, n_other))
    table = table.reshape(n_strata, n_one, n_other)
    usual = expected(table)
    chi_square = np.sum((table - usual) ** 2 / np.maximum(usual, 1e-12))
    sides = [np.maximum(np.count_nonzero(table.sum(axis=axis), axis=1) - 1, 0) for axis in (1, 2)]
    degrees = sides[0] @ sides[1]
    return float(standard_score(chi_square, degrees)), max(chi_square - degrees, 0) / len(one)


def interacting_pair(own: Array, others: Sequence[Array], strata: Index) -> list[int]:
    """Two others whose product goes with ``own`` in some stratum, though neither does alone."""
    if len(others) < 2:
        return []
    shown = np.column_stack(others)
    scores = np.zeros((len(others), len(others)))
    for stratum in np.unique(strata):
        part, target = shown[strata == stratum], own[strata == stratum]
        part, target = part - part.mean(axis=0), (target - target.mean())[:, None]
        spread = ((part * target) ** 2).T @ part**2
        scores = np.maximum(scores, ((part * target).T @ part) ** 2 / (spread + 1e-9))
    scores = np.triu(scores, 1)
    return list(divmod(int(scores.argmax()), len(others))) if scores.max() > 25 else []


def impossible(one: Index, other: Index, shape: tuple[int, int]) -> Array:
    """Which pairs never occur, though they had every chance to. A last line is for the code -1."""
    table = crosstab(one[one >= 0], other[one >= 0], (shape[0] + 1, shape[1]))
    return (table == 0) & (expected(table) >= _SURELY_MET)


class LevelCounts:
    """The strata of the rows of each level, beside those of all the rows of its bin.

    ``alike`` is the correlation between the strata of two rows of one level, and is 0 unless it
    is beyond chance.
    """

    def __init__(self, found: Index, bins: Index, strata: Index, n_strata: int) -> None:
        self.table = crosstab(found, strata, (len(bins), n_strata))
        of_bins = crosstab(bins[found], strata, (bins.max() + 1, n_strata))
        self.sizes, totals = self.table.sum(axis=1), np.maximum(of_bins.sum(axis=1), 1)
        self.usual = self.sizes[:, None] * (of_bins / totals[:, None])[bins]
        squares = np.sum((self.table - self.usual) ** 2 / np.maximum(self.usual, 1e-12), axis=1)
        free = np.maximum(np.count_nonzero(of_bins, axis=1) - 1, 0)[bins] * (self.sizes > 1)
        self.rest = 1 - self.sizes / totals[bins]
        self.scores = standard_score(squares / np.maximum(self.rest, 0.1), free) * (free > 0)
        chi_square, degrees = squares @ (free > 0), free * self.rest
        self.alike = 0.0
        if standard_score(chi_square, degrees.sum()) > 2.5:
            self.alike = min((chi_square - degrees.sum()) / max(degrees @ (self.sizes - 1), 1), 0.9)

    def ratios(self, n_ordered: int) -> Array:
        """How much commoner each level is in each stratum than its bin is.

        Following counts that differ only by chance would move cells for nothing, so they are
        trusted as far as the levels differ by more. Where that is much they are followed exactly,
        as is a level that stands out and a category that a stratum lacks.
        """
        trust = self.sizes * self.alike / (1 + (self.sizes - 1) * self.alike)
        trust[(self.alike > _MUCH_ALIKE) | (self.scores > 3.5)] = 1
        trust[n_ordered:][((self.table == 0) & (self.usual >= 2)).any(axis=1)[n_ordered:]] = 1
        change = (self.table - self.usual) / np.maximum(self.usual, 1e-12)
        return np.maximum(1 + trust[:, None] * change, 1e-9)

    def unsure(self) -> Index:
        """The levels whose counts are exact for the fitted rows, but too few to suit new ones."""
        return np.flatnonzero((self.sizes < self.alike * _ROWS_TO_BE_SURE) & (self.rest > 0))
