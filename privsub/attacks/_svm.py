"""A support vector machine that tunes itself."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.svm import SVC, SVR

from privsub._input.parameters import check_choice, check_count
from privsub._input.types import Array, Seed
from privsub._state.naming import public
from privsub._system.memory import check_memory
from privsub.attacks._base import BaseAttack

# Widths are multiples of 1 / total variance, and None is the linear kernel.
_GRID: dict[str, dict[float | None, tuple[float, ...]]] = {
    "linear": {None: (1.0, 10.0, 100.0)},
    "rbf": {0.25: (10.0, 100.0), 1.0: (1.0, 10.0), 4.0: (1.0, 10.0), 16.0: (1.0,)},
}
_TUNING_ROWS = 1500
# An SVM is trained for each pair of classes. Beyond this many, one least-squares SVM does all.
_MOST_PAIRED_CLASSES = 40


class _SVM(BaseAttack):
    def __init__(
        self,
        kernel: str | Sequence[str] = ("linear", "rbf"),
        *,
        cv: int = 3,
        random_state: Seed = None,
    ) -> None:
        self.kernel = kernel
        self.cv = cv
        self.random_state = random_state

    def _fit(self, X: Array, y: Array, seed: int) -> None:
        several = isinstance(self.kernel, list | tuple) and len(self.kernel) > 0
        kernels: Any = self.kernel if several else [self.kernel]
        for kernel in kernels:
            check_choice("kernel", kernel, _GRID)
        check_count("cv", self.cv, 2)
        check_memory(
            16 * len(X) ** 2,
            f"The kernel matrix of {len(X):,} rows",
            "Attack a sample of the rows, as PrivacyAttackScorer does, or use MLPAttack.",
        )
        width, cost = self._tune(X, y, kernels, seed)
        self._width_, self._rows_ = width, X
        self._machine_ = self._train(_kernel(X, X, width), y, cost, 200)
        self.best_params_: dict[str, Any] = {"kernel": "rbf" if width else "linear", "C": cost}
        if width:
            self.best_params_["gamma"] = width / (X.shape[1] * self._scale_**2)

    def _tune(
        self, X: Array, y: Array, kernels: Sequence[str], seed: int
    ) -> tuple[float | None, float]:
        folds = self._folds(y, self.cv, seed, _TUNING_ROWS)
        rows = np.union1d(*folds[0])
        folds = [(np.searchsorted(rows, a), np.searchsorted(rows, b)) for a, b in folds]
        X, y, checked = X[rows], y[rows], np.concatenate([check for _, check in folds])
        merits = {}
        for width, costs in (item for kernel in kernels for item in _GRID[kernel].items()):
            gram = _kernel(X, X, width)
            parts = [(gram[a][:, a], y[a], gram[b][:, a]) for a, b in folds]
            for cost in costs:
                guesses = [
                    _guess(self._train(own, known, cost, 20), new) for own, known, new in parts
                ]
                merits[width, cost] = self._merit(y[checked], np.concatenate(guesses))
        return max(merits, key=merits.__getitem__)

    def _train(self, gram: Array, y: Array, cost: float, sweeps: int) -> Any:
        if not self._continuous and len(self.classes_) > _MOST_PAIRED_CLASSES:
            machine = KernelRidge(kernel="precomputed", alpha=1 / cost)
            return machine.fit(gram, np.eye(len(self.classes_))[y], sample_weight=self._weights(y))
        # Unbounded, the solver can spend minutes on features that hold no signal.
        machine = (SVR if self._continuous else SVC)(
            kernel="precomputed", C=cost, max_iter=max(10_000, sweeps * len(y))
        )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            warnings.filterwarnings("ignore", "The number of unique classes")
            return machine.fit(gram, y, sample_weight=self._weights(y))

    def _predict(self, X: Array) -> Array:
        blocks = np.array_split(X, -(-len(X) // 2000))
        grams = (_kernel(block, self._rows_, self._width_) for block in blocks)
        return np.concatenate([_guess(self._machine_, gram) for gram in grams])


def _guess(machine: Any, gram: Array) -> Array:
    guess = machine.predict(gram)
    return guess.argmax(axis=1) if guess.ndim == 2 else guess


def _kernel(X: Array, Y: Array, width: float | None) -> Array:
    """Through BLAS, which is many times faster than the solver's own kernels."""
    if width is None:
        return X @ Y.T / X.shape[1]
    gram = euclidean_distances(X, Y, squared=True)
    gram *= -width / X.shape[1]
    return np.exp(gram, out=gram)


@public("privsub.attacks")
class SVMAttack(ClassifierMixin, _SVM):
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
