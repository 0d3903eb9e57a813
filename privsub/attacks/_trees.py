"""The tree attack, which users reach by name."""

import numpy as np
from sklearn import ensemble
from sklearn.base import RegressorMixin

from privsub._input.sampling import balanced_sample
from privsub._input.types import Array, Seed
from privsub.attacks._base import AttackClassifier, BaseAttack

# Boosting grows a tree for each class over every column, and gets this many of those pairs.
_BOOSTED_COLUMNS = 600
_MOST_BOOSTED_CLASSES = 40
# A forest's cost grows faster than its rows, and boosting's does not.
_FOREST_ROWS = 8000


class _Trees(BaseAttack):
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


class TreesAttack(AttackClassifier, _Trees):
    """Trees that vote on a class."""


class TreesRegression(RegressorMixin, _Trees):
    """Trees that estimate a quantity."""
