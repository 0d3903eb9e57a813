"""Tests by counting, which decide what each model looks at."""

from collections.abc import Sequence

import numpy as np

from privsub._input.types import Array, Index

# Rows expected in a cell, past which an empty one means that the pair cannot occur.
_SURELY_MET = 6
_MUCH_ALIKE = 0.02
# The share of a label's variance that a level may tell of new rows, beyond what its counts show.
_MOST_UNEXPLAINED = 0.04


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


def level_ratios(
    found: Index, bins: Index, strata: Index, n_strata: int, n_ordered: int
) -> tuple[Array, Array]:
    """How much commoner each level is in each stratum than its bin is, and where that is unsure.

    Following counts that differ only by chance would move cells for nothing, so they are trusted
    as far as the levels differ by more. Where they differ much, they are followed exactly, which
    is right for the fitted rows. Few rows then say too little about new ones, and are unsure.
    """
    table = crosstab(found, strata, (len(bins), n_strata))
    of_bins = crosstab(bins[found], strata, (bins.max() + 1, n_strata))
    sizes = table.sum(axis=1)
    usual = sizes[:, None] * (of_bins / np.maximum(of_bins.sum(axis=1, keepdims=True), 1))[bins]
    squares = np.sum((table - usual) ** 2 / np.maximum(usual, 1e-12), axis=1)
    free = np.maximum(np.count_nonzero(of_bins, axis=1) - 1, 0)[bins] * (sizes > 0)
    rest = 1 - sizes / np.maximum(of_bins.sum(axis=1), 1)[bins]
    alike = 0.0  # the correlation between the strata of two rows of one level
    if standard_score(squares.sum(), free @ rest) > 2.5:
        alike = min((squares.sum() - free @ rest) / max((free * rest) @ (sizes - 1), 1), 0.9)
    trust = sizes * alike / (1 + (sizes - 1) * alike)
    unsure = (alike * (1 - trust) > _MOST_UNEXPLAINED) & (rest > 0)
    trust[(alike > _MUCH_ALIKE) | (standard_score(squares / np.maximum(rest, 0.1), free) > 3.5)] = 1
    trust[n_ordered:][((table == 0) & (usual >= 2)).any(axis=1)[n_ordered:]] = 1
    ratios = 1 + trust[:, None] * (table - usual) / np.maximum(usual, 1e-12)
    return np.maximum(ratios, 1e-9), np.flatnonzero(unsure)
