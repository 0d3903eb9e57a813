"""Undoing a correlation between the two labels: a prior for the logits, and oversampling."""

import numpy as np
from numpy.typing import NDArray

from privsub._input.types import Array, Index


def cell_counts(
    target: Index, private: Index, n_targets: int, weights: Array | None
) -> NDArray[np.float64]:
    """The number of rows in each cell, of shape ``(n_private, n_targets)``."""
    counts = np.zeros((private.max() + 1, n_targets))
    np.add.at(counts, (private, target), 1 if weights is None else weights / weights.mean())
    return counts


def draw_weights(
    counts: NDArray[np.float64], target: Index, private: Index, power: float
) -> NDArray[np.float64]:
    """Weights under which a cell of ``n`` rows is drawn in proportion to ``n ** (1 - power)``."""
    return counts[private, target] ** -power


def log_prior(counts: NDArray[np.float64], power: float) -> NDArray[np.float64]:
    """``log P(target | private class)`` among the rows as drawn, with a row added to each cell."""
    drawn = (counts + 1) ** (1 - power)
    return np.log(drawn / drawn.sum(axis=1, keepdims=True))
