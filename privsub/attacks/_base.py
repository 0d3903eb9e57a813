"""What the attacks share. Each is written once, and is a classifier or a regressor by mixin."""

from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, is_regressor
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from privsub._input.sampling import balanced_sample
from privsub._input.types import Array, Column, Data, Seed
from privsub._state.fitting import fresh_fit
from privsub._state.versions import Versioned


class BaseAttack(Versioned, BaseEstimator):
    """Hands ``_fit`` centred rows of unit mean variance, with codes or a standardised label."""

    random_state: Seed

    def fit(self, X: Data, y: Column) -> Self:
        """Learn to read the private label ``y`` from ``X``."""
        with fresh_fit(self):
            X, y = validate_data(self, X, y, dtype=np.float64, ensure_min_samples=2)
            if self._continuous:
                self._y_mean_, self._y_scale_ = y.mean(), y.std() or 1.0
                target = (y - self._y_mean_) / self._y_scale_
            else:
                check_classification_targets(y)
                self.classes_, target = np.unique(y, return_inverse=True)
                if len(self.classes_) < 2:
                    raise ValueError("y holds one class; an attack needs at least two.")
            self._mean_ = X.mean(axis=0)
            self._scale_ = np.sqrt(X.var(axis=0).mean()) or 1.0
            seed = check_random_state(self.random_state).randint(2**31 - 1)
            self._fit((X - self._mean_) / self._scale_, target, seed)
        return self

    def predict(self, X: Data) -> Array:
        """Guess the private label of each row."""
        check_is_fitted(self)
        X = validate_data(self, X, dtype=np.float64, reset=False)
        guess = self._predict((X - self._mean_) / self._scale_)
        return guess * self._y_scale_ + self._y_mean_ if self._continuous else self.classes_[guess]

    @property
    def _continuous(self) -> bool:
        return bool(is_regressor(self))

    def _fit(self, X: Array, y: Array, seed: int) -> None:
        raise NotImplementedError

    def _predict(self, X: Array) -> Array:
        raise NotImplementedError

    def _weights(self, y: Array) -> Array:
        """Row weights of mean 1 that give each class the same total."""
        weights = np.ones(len(y)) if self._continuous else 1 / np.bincount(y)[y]
        return weights / weights.mean()

    def _merit(self, y: Array, guess: Array) -> float:
        """Balanced accuracy, or the negated squared error."""
        hits = -((y - guess) ** 2) if self._continuous else y == guess
        return float(np.average(hits, weights=self._weights(y)))

    def _folds(
        self, y: Array, n_folds: int, seed: int, most_rows: int
    ) -> list[tuple[Array, Array]]:
        """Stratified (train, check) splits for tuning. Every class stays in every train part."""
        rng = np.random.default_rng(seed)
        strata = np.zeros(len(y), dtype=np.intp) if self._continuous else y
        rows = rng.permutation(balanced_sample(strata, most_rows, rng))
        rows = rows[np.argsort(strata[rows], kind="stable")]
        fold = np.arange(len(rows)) % n_folds
        fold[np.bincount(strata[rows])[strata[rows]] < 2] = -1
        splits = [(rows[fold != k], rows[fold == k]) for k in range(n_folds) if k in fold]
        return splits or [(rows, rows)]
