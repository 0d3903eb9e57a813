"""The nearest-neighbour attack, which users reach by name."""

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.neighbors import NearestNeighbors

from privsub._input.types import Array, Seed
from privsub.attacks._base import AttackClassifier, BaseAttack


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
