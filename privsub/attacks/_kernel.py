"""Kernel ridge regression on class indicators, which is solved and cross-validated in closed form.

With ``G = (K + ridge)^-1`` and ``a = G Y``, a model that had not seen the rows ``I`` would give
them ``Y_I - (G_II)^-1 a_I``. So one Cholesky factor is enough to leave out each row or group.
"""

import numpy as np
from scipy import linalg
from scipy.linalg import blas, lapack
from scipy.special import softmax
from sklearn.base import RegressorMixin

from privsub._input.sampling import balanced_sample
from privsub._input.types import Array, Index, Seed
from privsub.attacks._base import AttackClassifier, BaseAttack, Tuning

# Up to so many rows the solution is exact. Beyond, every row still counts, but only so many are
# landmarks, and time grows linearly.
MOST_LANDMARKS = 3000
# Pairs of width and ridge, from a smooth and noisy boundary to a sharp and clean one. Widths are
# multiples of 1 / total variance.
_SETTINGS = ((0.5, 1.0), (0.15, 0.03), (0.15, 3.0), (1.0, 0.02), (3.5, 0.7), (16.0, 1.0))
# Every setting is tried on few rows, and the best three again if there are many more.
_FEW_ROWS = 600
_MORE_ROWS = 1800
_BLOCK_ROWS = 2000
_FOCUS_ROWS = 1400
_FOCUS_OUTPUTS = 4


class _Kernel(BaseAttack):
    """With ``focus``, columns are first weighted by how much they tell, as trees would pick them.

    The tuning is the width, the ridge and then each column's weight.
    """

    def __init__(self, focus: bool = False, *, random_state: Seed = None) -> None:
        self.focus = focus
        self.random_state = random_state

    def _choose(
        self, X: Array, y: Array, weights: Array, groups: Index | None, seed: int
    ) -> Tuning:
        """The setting whose answers for rows, or groups, that were left out agree best."""
        rng = np.random.default_rng(seed)
        stretch = self._find_focus(X, y, weights, rng) if self.focus else np.ones(X.shape[1])
        running = list(_SETTINGS)
        for size in (_FEW_ROWS, _MORE_ROWS) if len(y) > _MORE_ROWS else (_FEW_ROWS,):
            rows = self._sample(y, max(size, min(3 * self._n_outputs, MOST_LANDMARKS)), rng)
            own = self._balanced(y[rows], weights[rows])
            points = _points(X[rows], stretch)
            targets, distances = self._targets(y[rows]), _distances(points, points)
            units = None if groups is None else groups[rows]
            merits = {}
            for width, ridge in running:
                answers = _left_out(_kernel(distances, width), ridge / own, targets, units)
                merits[width, ridge] = _agreement(answers, targets, own)
            running = sorted(running, key=merits.__getitem__, reverse=True)[:3]
        return (*running[0], *stretch.tolist())

    def _find_focus(self, X: Array, y: Array, weights: Array, rng: np.random.Generator) -> Array:
        """Stretch each column by the fit's mean slope along it, and fit again.

        This is the diagonal form of a recursive feature machine (Radhakrishnan and others).
        """
        rows = self._sample(y, int(np.clip(len(y) // 3, _FOCUS_ROWS, MOST_LANDMARKS)), rng)
        X, targets = X[rows], self._targets(y[rows])
        ridges = 0.3 / self._balanced(y[rows], weights[rows])
        if targets.shape[1] > _FOCUS_OUTPUTS:  # Random mixtures of the classes have like slopes.
            targets = targets @ rng.normal(size=(targets.shape[1], _FOCUS_OUTPUTS))
        elif targets.shape[1] == 2:
            targets = targets[:, :1]
        stretch = np.ones(X.shape[1])
        for power in (2, 1.5):
            points = _points(X, stretch)
            gram = _kernel(_distances(points, points), 1.0)
            coef = _solve(gram, ridges, targets)
            squares = sum(
                np.sum((gram @ (a[:, None] * points) - (gram @ a)[:, None] * points) ** 2, axis=0)
                for a in coef.T
            )
            slopes = np.sqrt(squares) * stretch
            found = (slopes / (slopes.max() or 1)) ** power
            if (variance := np.mean(found**2 * X.var(axis=0))) > 1e-12:
                stretch = found / np.sqrt(variance)
        return stretch

    def _fit(self, X: Array, y: Array, weights: Array, seed: int) -> None:
        width, ridge, stretch = self._setting
        X = _points(X, stretch)
        targets, weights = self._targets(y), self._balanced(y, weights)
        self._rows_ = X[self._sample(y, MOST_LANDMARKS, np.random.default_rng(seed))]
        gram = _kernel(_distances(self._rows_, self._rows_), width)
        if len(self._rows_) == len(X):
            self._coef_ = _solve(gram, ridge / weights, targets)
            return
        # Landmarks that the others already span add nothing, and with few columns that is most.
        factor, order, rank, _ = lapack.spstrf(gram.T, tol=1e-3, lower=True, overwrite_a=True)
        self._rows_ = self._rows_[order[:rank] - 1]
        factor = np.asfortranarray(factor[:rank, :rank])
        moments = ridge * np.eye(rank)
        sums = np.zeros((rank, targets.shape[1]))
        for rows in _blocks(len(X)):
            roots = np.sqrt(weights[rows, None], dtype=np.float32)
            near = roots * _kernel(_distances(X[rows], self._rows_), width)
            features = blas.strsm(1.0, factor, near.T, lower=True, overwrite_b=True)
            moments += blas.ssyrk(1.0, features, lower=True)
            sums += features @ (roots * targets[rows])
        solved = linalg.cho_solve(linalg.cho_factor(moments, lower=True, overwrite_a=True), sums)
        self._coef_ = linalg.solve_triangular(factor, solved, trans="T", lower=True)

    def _score_rows(self, X: Array) -> Array:
        width, _, stretch = self._setting
        X = _points(X, stretch)
        grams = (_kernel(_distances(X[rows], self._rows_), width) for rows in _blocks(len(X)))
        return self._read(np.concatenate([gram @ self._coef_ for gram in grams]))

    def _leave_out(
        self, X: Array, y: Array, weights: Array, groups: Index | None, n_last: int
    ) -> Array:
        """The output for each of the last rows, learnt from all rows but it and its group."""
        width, ridge, stretch = self._setting
        X = _points(X, stretch)
        gram = _kernel(_distances(X, X), width)
        ridges = ridge / self._balanced(y, weights)
        return self._read(_left_out(gram, ridges, self._targets(y), groups, len(X) - n_last))

    @property
    def _setting(self) -> tuple[float, float, Array]:
        tuning = np.array(self._tuning_, dtype=float)
        return float(tuning[0]), float(tuning[1]), tuning[2:]

    @property
    def _n_outputs(self) -> int:
        return 1 if self._continuous else len(self.classes_)

    def _sample(self, y: Array, size: int, rng: np.random.Generator) -> Index:
        strata = np.zeros(len(y), dtype=np.intp) if self._continuous else y
        return balanced_sample(strata, size, rng)

    def _targets(self, y: Array) -> Array:
        if self._continuous:
            return y[:, None].astype(np.float32)
        return (y[:, None] == np.arange(self._n_outputs)) - np.float32(1 / self._n_outputs)

    def _read(self, answers: Array) -> Array:
        if self._continuous:
            return answers[:, 0].astype(float)
        # The answers aim at 0 and 1, and among many classes a small lead means more.
        return softmax((1 + 2 * np.log(self._n_outputs)) * answers.astype(float), axis=1)


def _blocks(n_rows: int) -> list[slice]:
    return [slice(start, start + _BLOCK_ROWS) for start in range(0, n_rows, _BLOCK_ROWS)]


def _points(X: Array, stretch: Array) -> Array:
    """With a total variance of 1, and in single precision, which is twice as fast."""
    # A row this far out is near to nothing, and its square must not overflow.
    points = np.clip(X * (stretch / np.sqrt(X.shape[1])), -1e6, 1e6).astype(np.float32)
    points[np.abs(points) < 1e-9] = 0
    return points


def _distances(X: Array, Y: Array) -> Array:
    """Squared."""
    distances = X @ (-2 * Y.T)
    distances += np.einsum("ij,ij->i", X, X)[:, None]
    distances += np.einsum("ij,ij->i", Y, Y)
    return distances


def _kernel(distances: Array, width: float) -> Array:
    # Without a floor, products of tiny values turn subnormal, and slow the solver tenfold.
    gram = np.clip(distances, 0, np.float32(14 / width))
    gram *= np.float32(-width)
    return np.exp(gram, out=gram)


def _factor(gram: Array, ridges: Array) -> Array:
    """The lower Cholesky factor of ``gram`` with ``ridges`` on its diagonal."""
    # Rounding can outweigh the ridge of a heavy row, or of copies of an outlier.
    for least in 10.0 ** np.arange(-3, 5):
        matrix = gram.copy().T
        matrix[np.diag_indices(len(gram))] = 1 + np.clip(ridges, least, 1e6)
        factor, failed = lapack.spotrf(matrix, lower=True, overwrite_a=True)
        if not failed:
            break
    return factor


def _solve(gram: Array, ridges: Array, targets: Array) -> Array:
    factor = _factor(gram, ridges)
    return linalg.cho_solve((factor, True), targets.astype(np.float32), check_finite=False)


def _left_out(
    gram: Array, ridges: Array, targets: Array, groups: Index | None, first: int = 0
) -> Array:
    """The answers for the rows from ``first`` on, each without itself and the rest of its group.

    No group may have rows on both sides of ``first``.
    """
    factor = _factor(gram, ridges)
    whitened = linalg.solve_triangular(factor, targets, lower=True, check_finite=False)[first:]
    root = lapack.strtri(factor[first:, first:], lower=True)[0]  # G there is root.T @ root
    coefficients = root.T @ whitened
    misses = coefficients / np.einsum("ij,ij->j", root, root)[:, None]
    if groups is not None:
        order = np.argsort(groups[first:], kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(groups[first:][order])) + 1):
            if len(rows) > 1:
                own = root[:, rows].astype(float)
                misses[rows] = np.linalg.solve(own.T @ own, coefficients[rows])
    return targets[first:] - misses


def _agreement(answers: Array, targets: Array, weights: Array) -> float:
    """A correlation, which is steadier than accuracy and, like it, blind to the answers' scale."""
    size = np.sqrt(weights @ np.sum(answers**2, axis=1))
    return float(weights @ np.sum(answers * targets, axis=1) / (size + 1e-4 * len(weights)))


class KernelAttack(AttackClassifier, _Kernel):
    """Kernel ridge regression on indicators of the classes, which are weighted equally."""


class KernelRegression(RegressorMixin, _Kernel):
    """Kernel ridge regression on a quantity."""
