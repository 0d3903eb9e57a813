"""The linear, nearest-neighbour and tree attacks, which users reach by name."""

import copy
import warnings

import numpy as np
from sklearn import ensemble
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.neighbors import NearestNeighbors

from privsub._input.types import Array, Seed
from privsub.attacks._base import BaseAttack

# Boosting grows a tree for each class over every column, and gets this many of those pairs.
_BOOSTED_COLUMNS = 600


class _Seeded(BaseAttack):
    def __init__(self, *, random_state: Seed = None) -> None:
        self.random_state = random_state


class _Linear(_Seeded):
    def _fit(self, X: Array, y: Array, seed: int) -> None:
        if self._continuous:
            self._model_ = RidgeCV(np.logspace(-4, 5, 10)).fit(X, y)
            return
        X = X.astype(np.float32)
        train, check = self._folds(y, 4, seed, len(y))[0]

        # Scaling the weights sets the penalty, whose parameter scikit-learn renames in 1.10.
        model = LogisticRegression(warm_start=True, max_iter=60)
        best = -1.0
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            for cost in (0.01, 1.0, 100.0):
                model.fit(X[train], y[train], sample_weight=cost * self._weights(y[train]))
                if (merit := self._merit(y[check], model.predict(X[check]))) > best:
                    best, best_cost, self._model_ = merit, cost, copy.deepcopy(model)
            self._model_.set_params(max_iter=100)
            self._model_.fit(X, y, sample_weight=best_cost * self._weights(y))

    def _predict(self, X: Array) -> Array:
        return self._model_.predict(X)


class _Neighbours(_Seeded):
    def _fit(self, X: Array, y: Array, seed: int) -> None:
        # With the rows shuffled, ties between equal rows do not all go to one class.
        order = np.random.default_rng(seed).permutation(len(y))
        self._search_ = NearestNeighbors(n_neighbors=min(5, len(y))).fit(X[order])
        self._y_, self._weights_ = y[order], self._weights(y)[order]

    def _predict(self, X: Array) -> Array:
        near = self._search_.kneighbors(X, return_distance=False)
        if self._continuous:
            return self._y_[near].mean(axis=1)
        votes = np.zeros((len(X), len(self.classes_)))
        nearer_wins_ties = 1 - 1e-3 * np.arange(near.shape[1])
        weights = self._weights_[near] * nearer_wins_ties
        np.add.at(votes, (np.arange(len(X))[:, None], self._y_[near]), weights)
        return votes.argmax(axis=1)


class _Trees(_Seeded):
    """A random forest, and gradient boosting on the columns that the forest finds most telling."""

    def _fit(self, X: Array, y: Array, seed: int) -> None:
        # Ranks keep every order that a tree can use, whatever the scale, and spare boosting
        # its slow search for weighted quantiles.
        self._edges_ = [_bin_edges(column) for column in np.sort(X, axis=0).T]
        X = self._binned(X)
        kind, weights = "Regressor" if self._continuous else "Classifier", self._weights(y)
        forest = getattr(ensemble, f"RandomForest{kind}")(
            50, max_features="sqrt", min_samples_leaf=2, random_state=seed
        )
        n_trees = 1 if self._continuous or len(self.classes_) == 2 else len(self.classes_)
        self._forest_, self._boosted_ = forest.fit(X, y), None
        self._prior_ = None if self._continuous else np.bincount(y) / len(y)
        if n_trees <= 40:
            ranked = np.argsort(-forest.feature_importances_, kind="stable")
            self._columns_ = np.sort(ranked[: _BOOSTED_COLUMNS // n_trees])
            boosted = getattr(ensemble, f"HistGradientBoosting{kind}")(
                max_iter=int(np.clip(500 // n_trees, 15, 100)),
                learning_rate=0.1 if n_trees <= 6 else 0.2,
                max_leaf_nodes=31 if n_trees <= 6 else 15,
                min_samples_leaf=int(np.clip(len(y) // 100, 2, 20)),
                l2_regularization=1.0,
                early_stopping=False,
                random_state=seed,
            )
            self._boosted_ = boosted.fit(X[:, self._columns_], y, sample_weight=weights)

    def _binned(self, X: Array) -> Array:
        return np.array(list(map(np.searchsorted, self._edges_, X.T)), dtype=np.float32).T

    def _predict(self, X: Array) -> Array:
        X = self._binned(X)
        if self._continuous:
            assert self._boosted_ is not None
            return (self._forest_.predict(X) + 3 * self._boosted_.predict(X[:, self._columns_])) / 4
        belief = self._forest_.predict_proba(X) / self._prior_
        belief /= belief.sum(axis=1, keepdims=True)
        if self._boosted_ is not None:
            belief += self._boosted_.predict_proba(X[:, self._columns_])
        return belief.argmax(axis=1)


def _bin_edges(ordered: Array) -> Array:
    """At most 254 cuts between the distinct values of a sorted column."""
    last = np.flatnonzero(np.diff(ordered))
    if len(last) > 254:
        last = last[np.linspace(0, len(last) - 1, 254).astype(int)]
    return (ordered[last] + ordered[last + 1]) / 2


class LinearAttack(ClassifierMixin, _Linear):
    """Logistic regression with a tuned penalty."""


class LinearRegression(RegressorMixin, _Linear):
    """Ridge regression with a tuned penalty."""


class NeighboursAttack(ClassifierMixin, _Neighbours):
    """A vote of the five nearest rows."""


class NeighboursRegression(RegressorMixin, _Neighbours):
    """The mean of the five nearest rows."""


class TreesAttack(ClassifierMixin, _Trees):
    """Trees that vote on a class."""


class TreesRegression(RegressorMixin, _Trees):
    """Trees that estimate a quantity."""
