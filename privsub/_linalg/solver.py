"""The mathematics of RDCA, from moments to subspaces. Vectors are columns throughout."""

import copy
from functools import cached_property

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from privsub._input.types import Array, Sparse
from privsub._linalg.blas import dot
from privsub._linalg.moments import Moments
from privsub._linalg.reduction import (
    Reduction,
    column_scales,
    reduce_dense,
    reduce_sparse,
    reduce_wide,
    variance_floor,
)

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


def fix_signs(vectors: Array) -> Array:
    """Make the first of each vector's largest entries positive, in place."""
    if vectors.size:
        sizes = np.abs(vectors)
        leading = (sizes >= (1 - 1e-6) * sizes.max(axis=0)).argmax(axis=0)
        vectors *= np.sign(vectors[leading, np.arange(vectors.shape[1])])
    return vectors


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
