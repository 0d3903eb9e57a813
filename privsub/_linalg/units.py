"""Choosing the scale of each column, so that its unit does not decide how much it counts.

Distances and the ridge both favour a column of large numbers. Standardising is no cure for every
table: where columns share a unit, as pixels or principal components do, it only magnifies the
quiet ones. So a small model tries the choices, and the columns stay as given unless one is better.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from scipy import sparse

from privsub._input.blocks import RowBlocks
from privsub._input.containers import to_host
from privsub._input.label import Label
from privsub._input.tables import FeatureTable
from privsub._input.types import Array
from privsub._linalg.fourier import Spread

# Spreads within this ratio of each other are alike, and a gap of the next may be a change of unit.
_ALIKE = 1.5
_GAP = 4
_MOST_GAPS = 3
# How much of the error, or of what is explained if that is less, a change of scales must gain.
_WORTHWHILE = 0.03


def choose_scales(
    table: FeatureTable,
    spread: Spread,
    utility: Sequence[Label],
    error_with: Callable[[Array], float],
) -> Array | None:
    """What to divide each column by, or None to leave them all as they are."""
    deviations = np.sqrt(spread.squares / spread.weight)
    varies = deviations > 1e-14 * np.abs(spread.mean)
    if deviations[varies].max() <= _ALIKE * deviations[varies].min():
        return None
    standard = np.where(varies, deviations / np.median(deviations[varies]), 1.0)
    # Most columns may share a unit, and the few largest have another.
    largest = np.sort(standard[standard >= 1])[::-1]
    limits = largest[1:][largest[:-1] > _GAP * largest[1:]][:_MOST_GAPS]
    choices = [np.where(standard > limit, standard, 1.0) for limit in limits]
    # The spread that y leaves is a column's noise. Its whole spread would shrink those that tell.
    explained = np.max([_explained(table, spread, label) for label in utility], axis=0)
    choices.append(standard * np.sqrt(1 - np.minimum(explained, 0.9)))
    best, least = None, error_with(np.ones(len(standard)))
    for scales in choices:
        error = error_with(scales)
        if least - error > _WORTHWHILE * min(least, max(1 - least, 0.01)):
            best, least = scales, error
    return best


def _explained(table: FeatureTable, spread: Spread, label: Label) -> Array:
    """The share of each column's variance that the label accounts for."""
    if label.continuous:
        centred = label.values - np.average(label.values, weights=label.weights)
        label = Label(label.name, centred, None, label.weights)
        sizes = np.array([label.row_weights @ centred**2])
    else:
        sizes = np.bincount(label.values[label.known], label.row_weights[label.known])
    sums = table.summarise(partial(_sums, mean=spread.mean), [label], lambda a, b: a + b)
    return (sums**2 / sizes[:, None]).sum(axis=0) / np.where(spread.squares > 0, spread.squares, 1)


def _sums(rows: RowBlocks, labels: Sequence[Label], mean: Array) -> Array:
    """The centred rows, summed by class or weighted by a quantity."""
    total = np.zeros((labels[0].n_classes or 1, rows.n_columns))
    for part in rows.slices():
        own = labels[0].take(part)
        size = len(own.values)
        weights = own.row_weights * (own.values if own.continuous else 1)
        codes = np.zeros(size, np.intp) if own.continuous else np.maximum(own.values, 0)
        design = sparse.csr_array((weights, (codes, np.arange(size))), (len(total), size))
        total += design @ (to_host(rows.block(part)) - mean)
    return total
