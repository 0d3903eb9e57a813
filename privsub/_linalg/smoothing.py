"""Raising the ridge as far as a noisy utility label calls for."""

from collections.abc import Sequence

import numpy as np

from privsub._input.types import Array
from privsub._linalg.label_moments import LabelMoments
from privsub._linalg.solver import Subspaces

_STEP = 5
_MOST_STEPS = 4
# A label of which no more than this stays unexplained needs no smoothing.
_CLEAN = 0.3
# Smoother scores leak less, so they may cost this share of the error.
_TOLERANCE = 0.02
# Whole weights up to this mean are taken for counts of rows.
_MOST_COPIES = 20


def smoothed(
    subspaces: Subspaces, utility: Sequence[LabelMoments], n_rows: float
) -> tuple[Subspaces, float]:
    """The subspaces with the ridge raised fivefold while that does no harm, and the least error."""
    between = np.vstack([label.between() for label in utility])
    n_targets = sum(label.n_distinct - 1 for label in utility)
    least = subspaces.cross_validated_error(between, n_targets, n_rows)
    if least < _CLEAN or subspaces.rho == 0:
        return subspaces, least
    for _ in range(_MOST_STEPS):
        smoother = subspaces.with_rho(_STEP * subspaces.rho)
        error = smoother.cross_validated_error(between, n_targets, n_rows)
        if error > (1 + _TOLERANCE) * least:
            break
        subspaces = smoother
        least = min(least, error)
    return subspaces, least


def independent_rows(weights: Array) -> float:
    """How many rows these weights are worth. A survey's weights, unlike counts, add no evidence."""
    if (weights == np.round(weights)).all() and weights.mean() <= _MOST_COPIES:
        return float(weights.sum())
    return float(weights.sum() ** 2 / np.sum(weights**2))
