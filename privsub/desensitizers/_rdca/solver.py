"""Ridge discriminant component analysis (RDCA), from moments to subspaces.

RDCA finds the few directions in which the classes of a label differ most, beside the spread of
the rows. The paper calls them the signal subspace, and the rest the noise subspace. Rows that
are projected on the noise subspace of the private label have the same mean in every class, so no
linear attacker can tell the classes apart.

With ``S`` the covariance of the rows, ``S_B`` that of the class means, and ``rho`` the ridge, the
components ``w`` solve ``S_B w = lambda (S + rho I) w``. Those with ``lambda > 0`` are the signal.
``Subspaces`` solves this, and the functions before it only make the problem small enough.
"""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg
from scipy.linalg import lapack
from scipy.sparse.linalg import LinearOperator, cg, eigsh

from privsub._input.types import Array, Sparse
from privsub._utils.memory import check_memory
from privsub._utils.statistics import (
    fix_signs,
)
from privsub.desensitizers._rdca.blas import dot
from privsub.desensitizers._rdca.moments import Moments

# --------------------------------------------------------------------------------------------------
# Coordinates in which a dense, a wide or a sparse problem is one small dense problem.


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


# --------------------------------------------------------------------------------------------------
# The mathematics of RDCA, from moments to subspaces. Vectors are columns throughout.

# From this many columns on, the Cholesky factor is a large part of a fit's time.
_LARGE = 3000


class Subspaces:
    """The signal and noise subspaces of a table, for a signal spanned by ``contrasts``' rows."""

    def __init__(self, moments: Moments, contrasts: Array, ridge: float) -> None:
        self.moments = moments
        self.rho = ridge * float(moments.variance.mean())
        self._scales = column_scales(moments)[:, None]
        self._floor = variance_floor(moments)
        # Rank is judged on standardised columns, so that a leak in a tiny column counts.
        varies = (moments.squares > 0)[:, None]
        span, sizes = contrasts.T / self._scales * varies, np.zeros(0)
        if span.size:
            span, sizes, _ = linalg.svd(span, full_matrices=False)
        rounding = max(1e-13, 4 * moments.eps) * max(1.0, sizes.max(initial=0))
        self._span = span[:, sizes > rounding]
        self.n_signal = self._span.shape[1]

    def restrict_to_sparse(
        self, X: Sparse, n_components: int, weights: Array | None, *, with_signal: bool
    ) -> None:
        """Solve for the largest noise axes only, through products with the sparse ``X``."""
        rho = self.rho if with_signal else None
        signal = self._span * self._scales
        self._reduction = reduce_sparse(X, self.moments, signal, n_components, rho, weights)

    def has_noise(self) -> bool:
        """Whether any variance lies outside the signal subspace."""
        moments, scaled = self.moments, self._span / self._scales
        if moments.factor is not None:
            inside = np.sum(dot(moments.factor, scaled) ** 2)
        else:
            assert moments.scatter is not None
            inside = np.sum(scaled * dot(moments.scatter, scaled))
        n_varying = np.count_nonzero(moments.squares)
        return bool(n_varying - inside / moments.weight > self._floor * max(1, self.n_signal))

    def noise(self) -> Array:
        """The components of no discriminant power, largest variance first."""
        reduction = self._reduction
        excluded = np.hstack([self._signal, self._dead])
        n_excluded, size = excluded.shape[1], len(excluded)
        if n_excluded >= size:
            return np.zeros((reduction.n_columns, 0))
        turn = _Reflections(excluded)
        inner = turn.transposed_times(turn.transposed_times(reduction.covariance.T).T)
        variances, axes = _descending_eigh(inner[n_excluded:, n_excluded:])
        padded = np.zeros((size, size - n_excluded), order="F")
        padded[n_excluded:] = axes
        axes = turn.times(padded)
        _refine_small_axes(variances, axes, reduction.covariance)
        components = self._blind(reduction.lift(axes))
        least = self._floor * np.einsum("ij,ij,i->j", components, components, self.moments.variance)
        components /= np.sqrt(np.maximum(variances, least) + self.rho)
        return fix_signs(components)

    def signal(self, between: Array) -> tuple[Array, Array]:
        """The components with discriminant power, and that power, largest first."""
        filters = self._reduction.lift(self._dual_bases()[1])
        rotation, strength, _ = np.linalg.svd((between @ filters).T, full_matrices=False)
        return fix_signs(filters @ rotation), strength**2

    def eraser(self) -> tuple[Array, Array]:
        """``B`` and ``W`` such that ``x - B @ W.T @ (x - mean)`` has no signal left."""
        directions, filters = map(self._reduction.lift, self._dual_bases())
        directions = self._scales * dot(self._span, dot(self._span.T, directions / self._scales))
        return directions, dot(filters, np.linalg.inv(dot(directions.T, filters)))

    def loadings(self, components: Array) -> Array:
        """``(S + rho I) components``: the direction in the table that each one stands for."""
        reduction = self._reduction
        spread = reduction.lift(reduction.covariance @ reduction.reduce(components))
        return spread + self.rho * components

    def within_noise(self, between: Array, most: int) -> Array:
        """At most ``most`` discriminant components of another label, in the noise subspace."""
        if not self.has_noise():
            return np.zeros((between.shape[1], 0))
        whitened = _solve_lower(self._root, self._reduction.reduce(between.T))
        largest = np.linalg.norm(whitened)
        whitened -= self._whitened_signal @ (self._whitened_signal.T @ whitened)
        axes, strength, _ = np.linalg.svd(whitened, full_matrices=False)
        axes = axes[:, strength > np.sqrt(self._floor) * largest][:, :most]
        return fix_signs(self._blind(self._reduction.lift(_solve_lower(self._root, axes, "T"))))

    def strongest(self, contrasts: Array, count: int) -> Array:
        """The ``count`` mixtures of ``contrasts`` that are largest once the table is whitened."""
        reduced = self._reduction.reduce(contrasts.T)
        axes = np.random.default_rng(0).standard_normal((len(reduced), min(count, *reduced.shape)))
        for _ in range(3):  # Subspace iteration, which never whitens the contrasts themselves.
            mixtures = dot(reduced.T, _solve_lower(self._root, axes, "T"))
            mixtures = linalg.qr(mixtures, mode="economic", check_finite=False)[0]
            axes = _solve_lower(self._root, dot(reduced, mixtures))
        return dot(mixtures.T, contrasts)

    def with_rho(self, rho: float) -> "Subspaces":
        """The same problem with another ridge, which shares all that does not depend on it."""
        other = copy.copy(self)
        other.rho = rho
        for name in ("_root", "_whitened_signal"):
            vars(other).pop(name, None)
        return other

    def cross_validated_error(self, between: Array, n_targets: int, n_rows: float) -> float:
        """The share of a label that ridge regression misses on new rows, by generalised CV."""
        root = self._root
        whitened = _solve_lower(root, self._reduction.reduce(between.T))
        weights = _solve_lower(root, whitened, "T")
        missed = 1 - (np.sum(whitened**2) + self.rho * np.sum(weights**2)) / n_targets
        # Random signs estimate the trace of the inverse, which is too costly to form.
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (len(root), 16))
        n_fitted = len(root) - self.rho * np.sum(_solve_lower(root, signs) ** 2) / 16
        return float(missed / max(1 - (n_fitted + 1) / n_rows, 1e-6) ** 2)

    def _blind(self, components: Array) -> Array:
        """Make components orthogonal to the signal on each column's own scale too, in place."""
        components -= dot(self._span / self._scales, dot((self._span * self._scales).T, components))
        return components

    @cached_property
    def _reduction(self) -> Reduction:
        wide = self.moments.factor is not None
        return reduce_wide(self.moments) if wide else reduce_dense(self.moments)

    @cached_property
    def _signal(self) -> Array:
        return self._reduction.reduce(self._span * self._scales)

    @cached_property
    def _dead(self) -> Array:
        """The directions of no variance, from a pivoted Cholesky factor of the correlations."""
        covariance = self._reduction.covariance
        scales = np.sqrt(covariance.diagonal())
        size = len(scales)
        if size == 0 or self.moments.factor is not None:
            return np.zeros((size, 0))
        correlation = covariance / scales
        correlation /= scales[:, None]
        root, pivots, rank, _ = lapack.dpstrf(correlation.T, self._floor, lower=1, overwrite_a=1)
        dead = np.zeros((size, size - rank))
        if rank < size:
            dead[pivots[:rank] - 1] = -_solve_lower(root[:rank, :rank], root[rank:, :rank].T, "T")
            dead[pivots[rank:] - 1] = np.eye(size - rank)
            # Rounding error on a tiny column would swamp the rest once it is unstandardised.
            dead[dead**2 < self._floor / size] = 0
        return dead / scales[:, None]

    @cached_property
    def _root(self) -> Array:
        """The lower Cholesky factor of ``S + rho I``, completed where that is singular."""
        covariance = self._reduction.covariance
        variances = covariance.diagonal()
        # Products that were float32 need no finer a factor, where the ridge dwarfs its rounding.
        # The signal is still removed exactly, since any invertible factor serves for that.
        rough = self.moments.eps > 1e-10 and self.rho > 1e-5 * variances.sum()
        in_range = variances.size > _LARGE and 1e-12 < self.rho < 1e12
        matrix = covariance.astype(np.float32 if rough and in_range else float)
        diagonal = np.einsum("ii->i", matrix)
        diagonal += self.rho
        if self.rho < 100 * self._floor * variances.max(initial=0) and self._dead.size:
            # The signal has no part in the dead directions, so filling them in leaves the
            # pseudo-inverse's answer as it is.
            dead = self._dead / np.linalg.norm(self._dead / np.sqrt(variances)[:, None], axis=0)
            matrix += dot(dead, dead.T)
            diagonal += self._floor * variances
        root = linalg.cholesky(matrix.T, lower=True, overwrite_a=True, check_finite=False)
        return root.astype(float, copy=False)

    @cached_property
    def _whitened_signal(self) -> Array:
        """An orthonormal basis of the signal after whitening by ``_root``."""
        if not self.n_signal:
            return self._signal
        return linalg.qr(_solve_lower(self._root, self._signal), mode="economic", pivoting=True)[0]

    def _dual_bases(self) -> tuple[Array, Array]:
        """``B`` spanning the signal and ``W = (S + rho I)^-1 B``, with ``W' B = I``."""
        basis = self._whitened_signal
        return dot(self._root, basis), _solve_lower(self._root, basis, "T")


def _solve_lower(root: Array, vectors: Array, trans: str = "N") -> Array:
    if not vectors.size:
        return vectors
    return linalg.solve_triangular(root, vectors, trans, lower=True, check_finite=False)


class _Reflections:
    """An orthogonal matrix whose first columns span ``vectors``, applied without being formed."""

    def __init__(self, vectors: Array) -> None:
        self._packed = None
        if vectors.size:
            unit = vectors / np.linalg.norm(vectors, axis=0)
            self._packed = linalg.qr(unit, mode="raw", pivoting=True)[0]

    def times(self, matrix: Array, trans: str = "N") -> Array:
        if self._packed is None:
            return matrix
        work = 64 * matrix.shape[1] + 8192
        return lapack.dormqr("L", trans, *self._packed, matrix, work)[0]

    def transposed_times(self, matrix: Array) -> Array:
        return self.times(matrix, "T")


def _descending_eigh(matrix: Array) -> tuple[Array, Array]:
    driver = "evd" if len(matrix) > 1 else "ev"  # SciPy 1.12's "evd" fails on one row
    values, vectors = linalg.eigh(matrix, driver=driver, check_finite=False)
    return values[::-1], vectors[:, ::-1]


def _refine_small_axes(variances: Array, axes: Array, covariance: Array) -> None:
    """Solve again, in place, for the axes that were lost in the rounding of the largest."""
    start = 0
    while variances[start] > 0 and variances[-1] < 1e-9 * variances[start]:
        start += int(np.argmax(variances[start:] < 1e-9 * variances[start]))
        tail = axes[:, start:]
        variances[start:], rotation = _descending_eigh(tail.T @ covariance @ tail)
        axes[:, start:] = tail @ rotation
