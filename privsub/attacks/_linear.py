"""The linear attack, which users reach by name."""

import copy
import warnings

import numpy as np
from scipy import sparse
from sklearn.base import RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge, RidgeCV

from privsub._input.types import Array, Seed
from privsub.attacks._base import AttackClassifier, BaseAttack


class _Linear(BaseAttack):
    def __init__(self, *, random_state: Seed = None) -> None:
        self.random_state = random_state

    def _fit(self, X: Array, y: Array, weights: Array, seed: int) -> None:
        if self._continuous and isinstance(X, np.ndarray):
            model = RidgeCV(np.logspace(-4, 5, 10))
            self._model_ = model.fit(X, y, sample_weight=self._balanced(y, weights))
            return
        X = X.astype(np.float32, copy=False)
        train, check = self._folds(y, 4, seed, len(y))[0]
        known, own = X[train], self._balanced(y[train], weights[train])
        # Scaling the weights sets the penalty, whose parameter scikit-learn renames in 1.10.
        model = Ridge() if self._continuous else LogisticRegression(warm_start=True, max_iter=60)
        found = []
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            for cost in (0.01, 1.0, 100.0):
                self._model_ = model.fit(known, y[train], sample_weight=cost * own)
                merit = self._merit(y[check], weights[check], self._score_rows(X[check]))
                found.append((merit, cost, copy.deepcopy(model)))
            _, cost, self._model_ = max(found, key=lambda candidate: candidate[0])
            self._model_.set_params(max_iter=100)
            self._model_.fit(X, y, sample_weight=cost * self._balanced(y, weights))

    def _score_rows(self, X: Array) -> Array:
        return self._model_.predict(X) if self._continuous else self._model_.predict_proba(X)


class _Unreduced(_Linear):
    """For tables too wide for the other attacks: sparse ones, and every pixel of images."""

    def _input_options(self) -> dict[str, object]:
        return {"dtype": [np.float64, np.float32], "accept_sparse": "csr"}

    def _learn_scaling(self, X: Array) -> None:
        if isinstance(X, np.ndarray):
            self._mean_ = X.mean(axis=0)
            # The small floor keeps a pixel that hardly ever varies from counting as much as others.
            spread = X.std(axis=0)
            self._scale_ = spread + (0.01 * spread.mean() or 1.0)
        else:  # By a column's typical entry, so that indicators stay indicators however rare.
            n_entries = np.bincount(X.indices, minlength=X.shape[1])
            sizes = np.bincount(X.indices, np.abs(X.data), X.shape[1])
            self._scale_ = np.where(sizes > 0, sizes / np.maximum(n_entries, 1), 1.0)

    def _scaled(self, X: Array) -> Array:
        if isinstance(X, np.ndarray):
            return super()._scaled(X)
        # Some solvers take only 32-bit positions.
        positions = (X.indices.astype(np.int32), X.indptr.astype(np.int32))
        return sparse.csr_array((X.data / self._scale_[X.indices], *positions), X.shape)


class LinearAttack(AttackClassifier, _Linear):
    """Logistic regression with a tuned penalty."""


class LinearRegression(RegressorMixin, _Linear):
    """Ridge regression with a tuned penalty."""


class UnreducedAttack(AttackClassifier, _Unreduced):
    """Logistic regression on a sparse table or on pixels."""


class UnreducedRegression(RegressorMixin, _Unreduced):
    """Ridge regression on a sparse table or on pixels."""
