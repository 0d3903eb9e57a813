"""What the attacks share. Each is written once, and is a classifier or a regressor by mixin.

An attack weighs the classes equally, and tunes itself on its training rows. A badly tuned attacker
makes features look private, so none has a setting that the user must get right.
"""

import warnings
from collections.abc import Callable
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, is_regressor
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from privsub._input.containers import off_device
from privsub._input.sampling import balanced_sample
from privsub._input.types import Array, Column, Data, Index, Seed
from privsub._persistence.fitting import fresh_fit
from privsub._persistence.versions import Versioned
from privsub._utils.statistics import (
    shares_of_class,
)

# What an attack chose by tuning, which a fit on a like sample of rows can take over.
Tuning = tuple[float | None, ...]


class BaseAttack(Versioned, BaseEstimator):
    """Hands ``_fit`` centred rows of unit mean variance, with codes or a standardised label."""

    random_state: Seed

    def fit(self, X: Data, y: Column) -> Self:
        """Learn to read the private label ``y`` from ``X``."""
        return self._train(X, y)

    def predict(self, X: Data) -> Array:
        """Guess the private label of each row."""
        output = self._output(X)
        return output if self._continuous else self.classes_[output.argmax(axis=1)]

    def _train(
        self,
        X: Data,
        y: Column,
        weights: Array | None = None,
        tuning: Tuning | None = None,
        groups: Index | None = None,
    ) -> Self:
        with fresh_fit(self):
            rows, target = self._prepare(X, y)
            weights = np.ones(len(target)) if weights is None else weights
            seed = check_random_state(self.random_state).randint(2**31 - 1)
            self._tuning_ = tuning or self._choose(rows, target, weights, groups, seed)
            self._fit(rows, target, weights, seed)
        return self

    def _prepare(self, X: Data, y: Column) -> tuple[Array, Array]:
        """Learn the scale of the rows and the coding of the label, and apply them."""
        rows, values = validate_data(
            self, off_device(X), off_device(y), ensure_min_samples=2, **self._input_options()
        )
        if self._continuous:
            self._y_mean_ = values.mean()
            self._y_scale_ = values.std() or 1.0
            target = (values - self._y_mean_) / self._y_scale_
        else:
            self.classes_, target = np.unique(values, return_inverse=True)
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "The number of unique classes")
                check_classification_targets(values)
            if len(self.classes_) < 2:
                raise ValueError("y holds one class; an attack needs at least two.")
        self._learn_scaling(rows)
        return self._scaled(rows), target

    def _output(self, X: Data) -> Array:
        """The probability of each class, or the predicted quantity."""
        check_is_fitted(self)
        rows = validate_data(self, off_device(X), reset=False, **self._input_options())
        return self._unscaled(self._score_rows(self._scaled(rows)))

    def _unscaled(self, output: Array) -> Array:
        return output * self._y_scale_ + self._y_mean_ if self._continuous else output

    def _input_options(self) -> dict[str, object]:
        return {"dtype": np.float64}

    def _learn_scaling(self, X: Array) -> None:
        self._mean_ = X.mean(axis=0)
        self._scale_ = np.sqrt(X.var(axis=0).mean()) or 1.0

    def _scaled(self, X: Array) -> Array:
        return (X - self._mean_) / self._scale_

    @property
    def _continuous(self) -> bool:
        return bool(is_regressor(self))

    def _choose(
        self, X: Array, y: Array, weights: Array, groups: Index | None, seed: int
    ) -> Tuning | None:
        """Tune, if the attack has anything that a later fit could take over."""
        return None

    def _fit(self, X: Array, y: Array, weights: Array, seed: int) -> None:
        raise NotImplementedError

    def _score_rows(self, X: Array) -> Array:
        raise NotImplementedError

    def _balanced(self, y: Array, weights: Array) -> Array:
        """The weights, scaled to a mean of 1 and so that each class has the same total."""
        if not self._continuous:
            weights = shares_of_class(y, weights)
        return weights / weights.mean()

    def _merit(self, y: Array, weights: Array, output: Array) -> float:
        """Balanced accuracy, or the negated squared error."""
        hits = -((y - output) ** 2) if self._continuous else y == output.argmax(axis=1)
        return float(np.average(hits, weights=self._balanced(y, weights)))

    def _folds(
        self, y: Array, n_folds: int, seed: int, most_rows: int
    ) -> list[tuple[Array, Array]]:
        """Stratified (train, check) splits for tuning. Every class stays in every train part."""
        rng = np.random.default_rng(seed)
        strata = np.zeros(len(y), dtype=np.intp) if self._continuous else y
        rows = rng.permutation(balanced_sample(strata, most_rows, rng))
        rows = rows[np.argsort(strata[rows], kind="stable")]
        fold = np.arange(len(rows)) % n_folds
        # A class of one row is never held out.
        fold[np.bincount(strata[rows])[strata[rows]] < 2] = -1
        splits = [(rows[fold != k], rows[fold == k]) for k in range(n_folds) if k in fold]
        return splits or [(rows, rows)]


class AttackClassifier(ClassifierMixin):
    """Makes an attack a classifier of the private label."""

    _output: Callable[[Data], Array]

    def predict_proba(self, X: Data) -> Array:
        """A score for each of ``classes_``, as if all were equally common.

        A row's scores add up to 1. They rank rows by the attack's confidence, and are not
        calibrated.
        """
        return self._output(X)

    def score(self, X: Data, y: Column, sample_weight: Column = None) -> float:
        """The accuracy of ``predict`` on these rows."""
        return super().score(X, off_device(y), sample_weight=off_device(sample_weight))
