"""A support vector machine that tunes itself.

It is the attacker of the RDCA paper. Each width's kernel matrix is computed once for all costs, and
equal rows are merged, since a release often has only a few distinct ones.
"""

import warnings
from collections.abc import Sequence
from typing import Literal

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.svm import SVC, SVR

from privsub._input.parameters import check_choice, check_count
from privsub._input.types import Array, Seed
from privsub._persistence.versions import public
from privsub._utils.memory import check_memory
from privsub.attacks._base import AttackClassifier, BaseAttack, Tuning

Kernel = Literal["linear", "rbf"]

# Widths are multiples of 1 / total variance, and None is the linear kernel.
_GRID: dict[str, dict[float | None, tuple[float, ...]]] = {
    "linear": {None: (1.0, 10.0, 100.0)},
    "rbf": {0.25: (10.0, 100.0), 1.0: (1.0, 10.0), 4.0: (1.0, 10.0), 16.0: (1.0,)},
}
_TUNING_ROWS = 1500
# Only this many settings go on from the first fold to the others.
_FINALISTS = 3
# An SVM is trained for each pair of classes. Beyond this many, one least-squares SVM does all.
_MOST_PAIRED_CLASSES = 40


class _SVM(BaseAttack):
    def __init__(
        self,
        kernel: Kernel | Sequence[Kernel] = ("linear", "rbf"),
        *,
        cv: int = 3,
        random_state: Seed = None,
    ) -> None:
        self.kernel = kernel
        self.cv = cv
        self.random_state = random_state

    def _fit(self, X: Array, y: Array, weights: Array, seed: int) -> None:
        several = isinstance(self.kernel, list | tuple) and len(self.kernel) > 0
        kernels = list(self.kernel) if several else [str(self.kernel)]
        for kernel in kernels:
            check_choice("kernel", kernel, _GRID)
        check_count("cv", self.cv, 2)
        check_memory(
            16 * len(X) ** 2,
            f"The kernel matrix of {len(X):,} rows",
            "Attack a sample of the rows, as PrivacyAttackScorer does, or use MLPAttack.",
        )
        if self._tuning_ is None:
            self._tuning_ = self._tune(X, y, weights, kernels, seed)
        width, cost = self._tuning_
        assert cost is not None
        self._width_ = width
        self._rows_, y, weights = _merge_equal_rows(X, y, self._balanced(y, weights))
        gram = _kernel(self._rows_, self._rows_, width)
        self._machine_ = self._machine(gram, y, weights, cost, sweeps=200)
        self.best_params_: dict[str, str | float] = {
            "kernel": "rbf" if width else "linear",
            "C": cost,
        }
        if width:
            self.best_params_["gamma"] = width / (X.shape[1] * self._scale_**2)

    def _tune(
        self, X: Array, y: Array, weights: Array, kernels: Sequence[str], seed: int
    ) -> Tuning:
        """Cross-validate the settings, dropping those that the first fold leaves far behind."""
        running = [
            (w, cost) for name in kernels for w, costs in _GRID[name].items() for cost in costs
        ]
        merits = dict.fromkeys(running, 0.0)
        for train, check in self._folds(y, self.cv, seed, _TUNING_ROWS):
            rows, known, own = _merge_equal_rows(
                X[train], y[train], self._balanced(y[train], weights[train])
            )
            for width in dict.fromkeys(width for width, _ in running):
                gram = _kernel(rows, rows, width)
                new = _kernel(X[check], rows, width)
                for cost in (cost for own_width, cost in running if own_width == width):
                    output = self._read(self._machine(gram, known, own, cost, sweeps=20), new)
                    merits[width, cost] += self._merit(y[check], weights[check], output)
            running = sorted(running, key=merits.__getitem__, reverse=True)[:_FINALISTS]
        return running[0]

    def _machine(
        self, gram: Array, y: Array, weights: Array, cost: float, *, sweeps: int
    ) -> BaseEstimator:
        if not self._continuous and len(self.classes_) > _MOST_PAIRED_CLASSES:
            machine = KernelRidge(kernel="precomputed", alpha=1 / cost)
            return machine.fit(gram, np.eye(len(self.classes_))[y], sample_weight=weights)
        # Unbounded, the solver can spend minutes on features that hold no signal.
        machine = (SVR if self._continuous else SVC)(
            kernel="precomputed", C=cost, max_iter=max(10_000, sweeps * len(y))
        )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            warnings.filterwarnings("ignore", "The number of unique classes")
            return machine.fit(gram, y, sample_weight=weights)

    def _score_rows(self, X: Array) -> Array:
        blocks = np.array_split(X, -(-len(X) // 2000))
        grams = (_kernel(block, self._rows_, self._width_) for block in blocks)
        return np.concatenate([self._read(self._machine_, gram) for gram in grams])

    def _read(self, machine: BaseEstimator, gram: Array) -> Array:
        if self._continuous:
            return machine.predict(gram)
        if isinstance(machine, KernelRidge):  # Its outputs aim at 0 and 1.
            return softmax(10 * machine.predict(gram), axis=1)
        margins = machine.set_params(decision_function_shape="ovo").decision_function(gram)
        # With two classes, scikit-learn turns the sign round.
        return _coupled(-margins[:, None] if margins.ndim == 1 else margins, len(self.classes_))


def _merge_equal_rows(X: Array, y: Array, weights: Array) -> tuple[Array, Array, Array]:
    """One row with their summed weight gives the same machine, and much sooner on discrete data."""
    # Rows are compared by one random projection, which is far quicker than sorting them whole.
    keys = np.einsum("ij,j->i", X, np.random.default_rng(0).normal(size=X.shape[1])) + 1j * y
    _, first, codes = np.unique(keys, return_index=True, return_inverse=True)
    if len(first) > 0.8 * len(X):
        return X, y, weights
    return X[first], y[first], np.bincount(codes, weights)


def _coupled(margins: Array, n_classes: int) -> Array:
    """A score for each class from the margin of each pair, in favour of the pair's first class."""
    first, second = (np.eye(n_classes)[side] for side in np.triu_indices(n_classes, 1))
    odds = np.exp(np.clip(2 * margins, -30, 30))
    scores = 1 / (1 + (1 / odds) @ first + odds @ second)
    # The SVM's own answer is the class that wins most pairs, so that class must score highest.
    winner = ((margins > 0) @ first + (margins <= 0) @ second).argmax(axis=1)
    scores[np.arange(len(scores)), winner] = scores.max(axis=1) * (1 + 1e-9)
    return scores / scores.sum(axis=1, keepdims=True)


def _kernel(X: Array, Y: Array, width: float | None) -> Array:
    """Through BLAS, which is many times faster than the solver's own kernels."""
    if width is None:
        return X @ Y.T / X.shape[1]
    gram = euclidean_distances(X, Y, squared=True)
    gram *= -width / X.shape[1]
    return np.exp(gram, out=gram)


@public("privsub.attacks")
class SVMAttack(AttackClassifier, _SVM):
    """A class-balanced SVM whose kernel, width and ``C`` are chosen by cross-validation.

    Tuning uses at most 1,500 of the rows, and the final fit all of them. With over 40 classes
    it is a least-squares SVM.

    Parameters
    ----------
    kernel : {"linear", "rbf"} or sequence of them, default=("linear", "rbf")
        The kernels to try.
    cv : int, default=3
        The number of folds for tuning.
    random_state : int, RandomState or None, default=None

    Attributes
    ----------
    best_params_ : dict
    classes_ : ndarray

    Examples
    --------
    >>> from sklearn.datasets import make_circles
    >>> from privsub.attacks import SVMAttack
    >>> X, private = make_circles(200, noise=0.02, random_state=0)
    >>> SVMAttack(random_state=0).fit(X, private).best_params_["kernel"]
    'rbf'
    """


class SVMRegression(RegressorMixin, _SVM):
    """The SVM attack on a continuous label."""
