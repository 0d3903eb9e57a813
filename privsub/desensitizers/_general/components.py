"""The principal components of the rows, and the part of them that all private classes share.

With no utility label, the code is trained to explain the rows themselves. It would learn the
private label from them, so its targets are first cleared of what is peculiar to each class.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from privsub._input.types import Array, Index
from privsub._utils.statistics import (
    class_sums,
    principal_axes,
)
from privsub.desensitizers._general.barycentre import shared_part
from privsub.desensitizers._general.maps import Scaler, scale
from privsub.desensitizers._general.recipe import PrivateColumn

# --------------------------------------------------------------------------------------------------
# From columns in any units to principal components.

# In standard deviations. Unclipped, outliers and rare one-hot columns would rule every distance.
_LIMIT = 3.0


@dataclass(frozen=True)
class Components:
    """``scores`` are ``(scale(X, scaler) - mean) @ axes``, and have the given ``variances``."""

    scaler: Scaler
    mean: Array
    axes: Array
    variances: Array
    scores: Array

    def gains(self, whitening: float) -> Array:
        """Factors that leave a mean variance of 1: alike for 0, and each score's own for 1."""
        gains = self.variances ** (-whitening / 2)
        return gains / np.sqrt(np.mean(self.variances * gains**2))


def principal_components(X: Array, weights: Array, most: int, seed: int) -> Components:
    """At most ``most`` components, and none without variance. The ``weights`` sum to 1."""
    scaler = fit_scaler(X, weights)
    rows = scale(np.asarray(X, dtype=float), scaler)
    mean = weights @ rows
    rows -= mean
    variances, axes = principal_axes(rows, weights, most, seed)
    return Components(scaler, mean, axes, variances, rows @ axes)


def fit_scaler(X: Array, weights: Array) -> Scaler:
    """Standardise the columns."""
    # In the rows' own precision, so that transform subtracts exactly this centre.
    centre = (weights @ X).astype(X.dtype).astype(float)
    with np.errstate(over="ignore"):
        spread = np.sqrt(weights @ (X - centre) ** 2)
    if not np.isfinite(spread).all():
        raise ValueError("X has values so large that their squares overflow. Rescale it.")
    # Standardising would blow up a column that differs only by rounding.
    varies = (np.ptp(X, axis=0) > 2 * np.finfo(X.dtype).eps * np.abs(centre)) & (spread > 0)
    if not varies.any():
        raise ValueError("Every column of X is constant, so there is nothing to keep.")
    gain = np.divide(1, spread, out=np.zeros_like(spread), where=varies)
    return {"centre": np.where(varies, centre, X[0]), "gain": gain, "limit": _LIMIT}


# --------------------------------------------------------------------------------------------------
# What the code should explain: the rows without what is peculiar to their private class.

# How far distances and targets are whitened, from 0 to 1. At 0 the first components take it all.
_MATCH_WHITENING = 0.6
# The size of class at which its matches are half trusted.
_HALF_TRUSTED = 15
_TARGET_WHITENING = 0.5


def make_targets(
    components: Components,
    columns: Sequence[PrivateColumn],
    weights: Array,
    share: float,
    rng: np.random.Generator,
) -> Array:
    """One target for each row, moved by ``share`` of the way from its principal components."""
    within = components.scores
    for column in columns:
        within = within - _class_offsets(within, column, weights)
    strata = [column.large_strata for column in columns]
    trust = max(map(_trust, strata))
    if trust > 0:
        scales = components.gains(_MATCH_WHITENING * trust)
        shared = shared_part(within, scales, strata, weights, rng)
        within = within + trust * (shared - within)
    targets = components.scores + share * (within - components.scores)
    return targets * components.gains(_TARGET_WHITENING * trust * share)


def _trust(codes: Index) -> float:
    """How far, from 0 to 1, the part that these classes share can stand for a row.

    A mean over many well-sampled classes is nearly free of each one's noise, and its faint
    directions are then worth as much as its loud ones. A mean over two classes is neither.
    """
    sizes = np.unique(codes[codes >= 0], return_counts=True)[1]
    if len(sizes) <= 2:
        return 0.0
    return (1 - 1 / (len(sizes) - 1)) * sizes.mean() / (sizes.mean() + _HALF_TRUSTED)


def _class_offsets(rows: Array, column: PrivateColumn, weights: Array) -> Array:
    """The mean of each row's class; where the class is unknown, a ridge regression's guess."""
    summer = class_sums(column.strata, weights)
    offsets = (summer @ rows / summer.sum(axis=1)[:, None])[column.strata]
    known = column.known
    if not known.all():
        weighted = rows[known] * weights[known, None]
        gram = weighted.T @ rows[known]
        gram += (0.1 * gram.diagonal().mean() or 1.0) * np.eye(len(gram))
        offsets[~known] = rows[~known] @ np.linalg.solve(gram, weighted.T @ offsets[known])
    return offsets
