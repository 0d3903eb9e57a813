"""Three standard models as attacks: linear, nearest neighbours and trees.

They are not exported. Users ask for them by name, as in ``attack="trees"``.
"""

import copy
import warnings

import numpy as np
from scipy import sparse
from sklearn import ensemble
from sklearn.base import RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge, RidgeCV
from sklearn.neighbors import NearestNeighbors

from privsub._input.sampling import balanced_sample
from privsub._input.types import Array, Seed
from privsub.attacks._base import AttackClassifier, BaseAttack

# --------------------------------------------------------------------------------------------------
# The linear attack, which users reach by name.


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


# --------------------------------------------------------------------------------------------------
# The nearest-neighbour attack, which users reach by name.


class _Neighbours(BaseAttack):
    def __init__(self, *, random_state: Seed = None) -> None:
        self.random_state = random_state

    def _fit(self, X: Array, y: Array, weights: Array, seed: int) -> None:
        # With the rows shuffled, ties between equal rows do not all go to one class.
        order = np.random.default_rng(seed).permutation(len(y))
        self._search_ = NearestNeighbors(n_neighbors=min(5, len(y))).fit(X[order])
        self._y_ = y[order]
        self._weights_ = self._balanced(y, weights)[order]

    def _score_rows(self, X: Array) -> Array:
        near = self._search_.kneighbors(X, return_distance=False)
        if self._continuous:
            return np.average(self._y_[near], axis=1, weights=self._weights_[near])
        votes = np.zeros((len(X), len(self.classes_)))
        nearer_wins_ties = 1 - 1e-3 * np.arange(near.shape[1])
        weights = self._weights_[near] * nearer_wins_ties
        np.add.at(votes, (np.arange(len(X))[:, None], self._y_[near]), weights)
        return votes / votes.sum(axis=1, keepdims=True)


class NeighboursAttack(AttackClassifier, _Neighbours):
    """A vote of the five nearest rows."""


class NeighboursRegression(RegressorMixin, _Neighbours):
    """The mean of the five nearest rows."""


# --------------------------------------------------------------------------------------------------
# The tree attack, which users reach by name.

# Boosting grows a tree for each class over every column, and gets this many of those pairs.
_BOOSTED_COLUMNS = 600
_MOST_BOOSTED_CLASSES = 40
# A forest's cost grows faster than its rows, and boosting's does not.
_FOREST_ROWS = 8000


class _ForestAndBoosting(BaseAttack):
    """A random forest, and gradient boosting on the columns that the forest finds most telling."""

    def __init__(self, *, random_state: Seed = None) -> None:
        self.random_state = random_state

    def _fit(self, X: Array, y: Array, weights: Array, seed: int) -> None:
        # Ranks keep every order that a tree can use, whatever the scale, and spare boosting
        # its slow search for weighted quantiles.
        # Boosting's time goes with its columns times their bins, and few rows fill few bins.
        n_cuts = int(np.clip(len(y) / X.shape[1], 31, 254)) if X.shape[1] > 12 else 254
        self._edges_ = [_bin_edges(column, n_cuts) for column in np.sort(X, axis=0).T]
        X = self._binned(X)
        self._fit_forest(X, y, weights, seed)
        n_trees = 1 if self._continuous or len(self.classes_) == 2 else len(self.classes_)
        self._boosted_ = None
        if n_trees > _MOST_BOOSTED_CLASSES:
            return
        ranked = np.argsort(-self._forest_.feature_importances_, kind="stable")
        self._columns_ = np.sort(ranked[: _BOOSTED_COLUMNS // n_trees])
        # Many classes, few columns and few rows each get as far in fewer and longer steps.
        n_rounds = min(max(500 // n_trees, 15), 25 * X.shape[1], 60 if len(y) <= 2500 else 100)
        boosted = self._of_kind("HistGradientBoosting")(
            max_iter=n_rounds,
            learning_rate=float(np.clip(9 / n_rounds, 0.1, 0.2)),
            max_leaf_nodes=31 if n_trees <= 6 and len(y) > 2500 else 15,
            min_samples_leaf=int(np.clip(len(y) // 100, 2, 20)),
            l2_regularization=1.0,
            early_stopping=False,
            random_state=seed,
        )
        self._boosted_ = boosted.fit(
            X[:, self._columns_], y, sample_weight=self._balanced(y, weights)
        )

    def _fit_forest(self, X: Array, y: Array, weights: Array, seed: int) -> None:
        rng = np.random.default_rng(seed)
        strata = np.zeros(len(y), dtype=np.intp) if self._continuous else y
        rows = balanced_sample(strata, _FOREST_ROWS, rng)
        forest = self._of_kind("RandomForest")(
            min(40, 12 * X.shape[1]), max_features="sqrt", min_samples_leaf=2, random_state=seed
        )
        # The classes are balanced afterwards, by dividing by their shares.
        own = weights[rows] if np.ptp(weights) else None
        self._forest_ = forest.fit(X[rows], y[rows], sample_weight=own)
        self._prior_ = None if self._continuous else np.bincount(y[rows], weights[rows])

    def _of_kind(self, family: str) -> type:
        return getattr(ensemble, family + ("Regressor" if self._continuous else "Classifier"))

    def _binned(self, X: Array) -> Array:
        return np.array(list(map(np.searchsorted, self._edges_, X.T)), dtype=np.float32).T

    def _score_rows(self, X: Array) -> Array:
        X = self._binned(X)
        if self._continuous:
            assert self._boosted_ is not None
            return (self._forest_.predict(X) + 3 * self._boosted_.predict(X[:, self._columns_])) / 4
        scores = self._forest_.predict_proba(X) / self._prior_
        scores /= scores.sum(axis=1, keepdims=True)
        if self._boosted_ is None:
            return scores
        return (scores + self._boosted_.predict_proba(X[:, self._columns_])) / 2


def _bin_edges(ordered: Array, n_cuts: int) -> Array:
    """At most ``n_cuts`` cuts between the distinct values of a sorted column."""
    last = np.flatnonzero(np.diff(ordered))
    if len(last) > n_cuts:
        last = last[np.linspace(0, len(last) - 1, n_cuts).astype(int)]
    return (ordered[last] + ordered[last + 1]) / 2


class _Scout(BaseAttack):
    """A small forest, which shows at a tenth of the cost whether trees have anything to find."""

    def __init__(self, *, random_state: Seed = None) -> None:
        self.random_state = random_state

    def _fit(self, X: Array, y: Array, weights: Array, seed: int) -> None:
        forest = ensemble.ExtraTreesRegressor if self._continuous else ensemble.ExtraTreesClassifier
        n_columns = min(-(-X.shape[1] // 2), max(40, int(np.sqrt(X.shape[1]))))
        model = forest(10, max_features=n_columns, min_samples_leaf=4, random_state=seed)
        self._forest_ = model.fit(X, y, sample_weight=self._balanced(y, weights))

    def _score_rows(self, X: Array) -> Array:
        return self._forest_.predict(X) if self._continuous else self._forest_.predict_proba(X)


class ScoutAttack(AttackClassifier, _Scout):
    """A few trees that vote on a class."""


class ScoutRegression(RegressorMixin, _Scout):
    """A few trees that estimate a quantity."""


class TreesAttack(AttackClassifier, _ForestAndBoosting):
    """Trees that vote on a class."""


class TreesRegression(RegressorMixin, _ForestAndBoosting):
    """Trees that estimate a quantity."""
