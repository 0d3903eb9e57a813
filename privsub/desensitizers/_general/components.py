"""From columns in any units to principal components."""

from dataclasses import dataclass

import numpy as np
from sklearn.utils.extmath import randomized_svd

from privsub._input.types import Array
from privsub._linalg.encoder import Scaler, scale

# In standard deviations. Unclipped, outliers and rare one-hot columns would rule every distance.
_LIMIT = 3.0
_MOST_EXACT_COLUMNS = 1500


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
    variances, axes = leading_directions(rows, weights, most, seed)
    return Components(scaler, mean, axes, variances, rows @ axes)


def leading_directions(rows: Array, weights: Array, most: int, seed: int) -> tuple[Array, Array]:
    """At most ``most`` variances of centred rows, none of them zero, and their directions."""
    weighted = rows * np.sqrt(weights)[:, None]
    if rows.shape[1] <= _MOST_EXACT_COLUMNS:
        variances, axes = np.linalg.eigh(weighted.T @ weighted)
        variances = variances[::-1][:most]
        directions = axes.T[::-1][:most]
    else:
        _, lengths, directions = randomized_svd(weighted, most, n_iter=4, random_state=seed)
        variances = lengths**2
    kept = variances > 1e-8 * variances[0]
    return variances[kept], fix_signs(directions[kept].T)


def fix_signs(axes: Array) -> Array:
    """Make the largest entry of each column positive."""
    return axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])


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
