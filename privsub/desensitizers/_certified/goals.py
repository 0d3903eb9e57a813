"""What makes cells useful.

Each goal has a target for each row: class probabilities, a predicted quantity or the row itself.
Its gain from putting a row in a cell is linear in that target, so one search serves them all.
"""

import warnings
from typing import Literal, NamedTuple

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from privsub._input.types import Array

# A decision names a class. Grades rank two classes. Centres keep the variance of the target.
Goal = Literal["decision", "grades", "centres"]


class Gains(NamedTuple):
    """A row's gain in each cell is ``target @ weights + bias``."""

    weights: Array
    bias: Array


def first_gains(goal: Goal, targets: Array, weights: Array, n_cells: int, seed: int) -> Gains:
    """The best cells where leakage is free."""
    if goal == "decision":
        commonest = np.sort(np.argsort(-(weights @ targets), kind="stable")[:n_cells])
        return Gains(np.eye(targets.shape[1])[:, commonest], np.zeros(len(commonest)))
    rows = np.random.default_rng(seed).permutation(len(targets))[:5000]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # fewer distinct rows than cells
        kmeans = KMeans(min(n_cells, len(rows)), n_init=3, random_state=seed)
        centres = kmeans.fit(targets[rows], sample_weight=weights[rows]).cluster_centers_
    gains = _nearest(centres[np.argsort(centres[:, -1])])
    for _ in range(40 if goal == "grades" else 3):
        cells = (targets @ gains.weights + gains.bias).argmax(axis=1)
        shares = (cells == np.arange(len(gains.bias))[:, None]) * weights
        gains = refined(goal, gains, shares.sum(axis=1), shares @ targets)
    return gains


def refined(goal: Goal, gains: Gains, sizes: Array, sums: Array) -> Gains:
    """One step of Lloyd's algorithm, from each cell's weight and its sum of targets."""
    if goal == "decision":
        return gains
    if goal == "centres":
        filled = sizes[:, None] > 1e-9
        return _nearest(np.divide(sums, sizes[:, None], out=gains.weights.T.copy(), where=filled))
    # The slope of the AUC: a row beats the other class's rows below it, and loses to those above.
    below = sums.cumsum(axis=0) - sums / 2
    return Gains(np.array([sums[:, 1].sum() - below[:, 1], below[:, 0]]), np.zeros(len(sizes)))


def merit(goal: Goal, sizes: Array, sums: Array, means: Array) -> float:
    """How well cells serve some rows, if each answers with its row of ``means``.

    ``sizes`` add up to 1. The result is the accuracy, the AUC, or the fall in squared error from
    answering zero.
    """
    if goal == "decision":
        return float(sums[np.arange(len(sums)), means.argmax(axis=1)].sum())
    if goal == "centres":
        return float(2 * np.sum(sums * means) - sizes @ np.sum(means**2, axis=1))
    low, high = sums[np.argsort(means[:, 1])].T
    return float(high @ (low.cumsum() - low / 2) / max(low.sum() * high.sum(), 1e-300))


def _nearest(centres: Array) -> Gains:
    return Gains(centres.T, -np.sum(centres**2, axis=1) / 2)
