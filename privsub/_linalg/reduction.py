"""Coordinates in which a dense, a wide or a sparse problem is one small dense problem."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import LinearOperator, cg, eigsh

from privsub._input.types import Array, Sparse
from privsub._linalg.blas import dot
from privsub._linalg.moments import Moments
from privsub._system.memory import check_memory


@dataclass(frozen=True)
class Reduction:
    """Orthonormal axes, and the covariance along them.

    ``axes`` holds one axis a row, or the positions of the columns that serve as axes.
    """

    axes: Array
    covariance: Array
    n_columns: int

    def reduce(self, vectors: Array) -> Array:
        """Column vectors, in the coordinates of the axes."""
        return vectors[self.axes] if self.axes.ndim == 1 else dot(self.axes, vectors)

    def lift(self, vectors: Array) -> Array:
        """Column vectors, back in the coordinates of the table."""
        if self.axes.ndim == 2:
            return dot(self.axes.T, vectors)
        lifted = np.zeros((self.n_columns, vectors.shape[1]))
        lifted[self.axes] = vectors
        return lifted


def variance_floor(moments: Moments) -> float:
    """The variance, on standardised columns, that rounding alone can give a direction."""
    return max(1e-12, 10 * moments.eps * np.sqrt(len(moments.squares)))


def column_scales(moments: Moments) -> Array:
    """Standard deviations, with 1 for a constant column."""
    return np.sqrt(np.where(moments.squares > 0, moments.variance, 1.0))


def reduce_dense(moments: Moments) -> Reduction:
    """The columns that vary. Sorting them keeps the solver exact on very unequal scales."""
    assert moments.scatter is not None
    if moments.squares.max() < 100 * moments.squares.min():  # alike, so spared the sorting
        order = np.arange(len(moments.squares))
        return Reduction(order, moments.scatter / moments.weight, len(order))
    order = np.argsort(-moments.squares, kind="stable")[: np.count_nonzero(moments.squares)]
    covariance = moments.scatter.take(order, axis=0).take(order, axis=1)
    covariance /= moments.weight
    return Reduction(order, covariance, len(moments.squares))


def reduce_wide(moments: Moments) -> Reduction:
    """The principal axes of the row space."""
    assert moments.factor is not None
    factor, scales, floor = moments.factor, column_scales(moments), variance_floor(moments)
    standardised = np.einsum("ij,ij,j->i", factor, factor, scales**-2.0) / moments.weight
    factor = factor[np.flatnonzero(standardised > floor)[::-1]]
    lengths = np.sqrt(np.einsum("ij,ij->i", factor, factor))
    if len(lengths) and lengths.min() < 1e-4 * lengths.max():
        # The factor came from squared values, which blur axes this much smaller than the first.
        rank = np.sum(linalg.svdvals(factor / scales) ** 2 > floor * moments.weight)
        order = np.argsort(-moments.squares, kind="stable")
        axes, lengths, _ = linalg.svd(factor.T[order], full_matrices=False)
        factor, lengths = axes[np.argsort(order), :rank].T, lengths[:rank]
    else:
        factor /= lengths[:, None]
    return Reduction(factor, np.diag(lengths**2 / moments.weight), len(scales))


def reduce_sparse(
    X: Sparse,
    moments: Moments,
    signal: Array,
    n_components: int,
    rho: float | None,
    weights: Array | None,
) -> Reduction:
    """The signal, and the largest noise axes by Lanczos iteration on products with ``X``.

    With ``rho``, the axes also span the discriminant directions ``(S + rho I)^-1 signal``.
    """
    n_columns = X.shape[1]
    check_memory(
        8 * n_columns * (20 + 7 * (n_components + signal.shape[1])),
        f"Finding {n_components:,} components of {n_columns:,} columns",
        "Lower n_components, or drop the rarest columns.",
    )
    mean = moments.mean
    X = X.astype(float, copy=False)

    def covariance_times(vectors: Array) -> Array:
        scores = X @ vectors - mean @ vectors
        if weights is not None:
            scores = (scores.T * weights).T
        return (X.T @ scores - np.multiply.outer(mean, scores.sum(axis=0))) / moments.weight

    def operator(function: Callable[[Array], Array]) -> LinearOperator:
        return LinearOperator((n_columns, n_columns), matvec=function, dtype=float)

    def outside(vector: Array) -> Array:
        return vector - np.einsum("ij,j->i", basis, np.einsum("ij,i->j", basis, vector))

    basis = np.linalg.qr(signal)[0]
    start = outside(np.random.default_rng(0).standard_normal(n_columns))
    in_noise = operator(lambda vector: outside(covariance_times(outside(vector))))
    variances, noise = eigsh(in_noise, n_components, which="LA", v0=start, tol=1e-10)
    real = variances > variance_floor(moments) * (column_scales(moments) ** 2 @ noise**2)
    spans = [basis, noise[:, real]]
    if rho is not None:
        ridged = operator(lambda vector: covariance_times(vector) + rho * vector)
        spans += [cg(ridged, column, rtol=1e-10, maxiter=2000)[0][:, None] for column in basis.T]
    axes = linalg.orth(np.hstack([span / np.linalg.norm(span, axis=0) for span in spans]), 1e-10)
    covariance = np.empty((axes.shape[1], axes.shape[1]))
    for part in np.array_split(np.arange(axes.shape[1]), -(-axes.shape[1] // 32)):
        covariance[:, part] = axes.T @ covariance_times(axes[:, part])
    return Reduction(axes.T, covariance, n_columns)
