"""The most useful cells under a budget of leakage, by the dual of a linear programme.

Let ``r[s]`` be the probability of private class ``s`` for a row, over its share of all rows. The
best attacker's balanced accuracy is ``sum_z max_s E[r[s] 1(row in z)] / L``. Under a cap on that,
the best cell for a row is the one with the largest ``gain[z] - price * mix[z] @ r / L``, where each
``mix[z]`` adds up to 1. A softmax stands in for the largest, which makes the dual smooth.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from privsub._input.types import Array

# In units of the usual lead of a row's best cell over its second.
TEMPERATURE = 0.01
_HIGHEST_PRICE = 1e4


class Prices(NamedTuple):
    """The price of each private column's leakage, and the columns' mixes side by side."""

    price: Array
    mix: Array


class Problem:
    """``ratios`` has a line for each class of each private column, and ``weights`` add up to 1."""

    def __init__(self, ratios: Array, n_classes: Sequence[int], weights: Array) -> None:
        self.column_of = np.repeat(np.arange(len(n_classes)), n_classes)
        self._starts = np.cumsum(n_classes) - n_classes
        self._n_classes = np.array(n_classes)
        self._ratios = ratios
        self._weights = weights

    def free(self, n_cells: int) -> Prices:
        """The prices at which nothing is hidden."""
        return Prices(np.zeros(len(self._starts)), np.ones((n_cells, len(self.column_of))))

    def charges(self, prices: Prices) -> Array:
        """What each cell charges a row for each of its ratios."""
        return self._normalised(prices.mix) * (prices.price / self._n_classes)[self.column_of]

    def leakage(self, recalls: Array) -> Array:
        """Of each private column, from the share of each class (last axis) in each cell."""
        return np.maximum.reduceat(recalls, self._starts, axis=-1).sum(axis=-2) / self._n_classes

    def shares(self, gains: Array, prices: Prices) -> tuple[Array, float]:
        """How much of each row's weight goes to each cell, and the mean of the best net gain."""
        odds = gains / TEMPERATURE - (self.charges(prices) / TEMPERATURE) @ self._ratios
        best = odds.max(axis=0)
        odds -= best
        np.exp(np.maximum(odds, -50, out=odds), out=odds)  # exp is slow where it underflows
        total = odds.sum(axis=0)
        odds *= self._weights / total
        return odds, TEMPERATURE * float(self._weights @ (best + np.log(total)))

    def solve(self, gains: Array, budgets: Array, start: Prices) -> Prices:
        """``gains`` has a line for each cell, and ``budgets`` a cap for each private column."""
        n_columns = len(budgets)
        # The mixes act through the price, so this keeps the two kinds of variable alike in scale.
        unit = np.maximum(start.price, 1.0)

        def unpacked(values: Array) -> Prices:
            return Prices(values[:n_columns] * unit, values[n_columns:].reshape(start.mix.shape))

        def dual(values: Array) -> tuple[float, Array]:
            prices = unpacked(values)
            shares, value = self.shares(gains, prices)
            hits = shares @ self._ratios.T / self._n_classes[self.column_of]
            mixed = self._by_column(hits * self._normalised(prices.mix))
            of_mix = (mixed[:, self.column_of] - hits) * prices.price[self.column_of]
            of_mix /= self._by_column(prices.mix)[:, self.column_of]
            slope = np.append((budgets - mixed.sum(axis=0)) * unit, of_mix)
            return value + prices.price @ budgets, slope

        # Where a price is zero its mixes have no slope, so they start from the attacker's choice.
        hits = self.shares(gains, start)[0] @ self._ratios.T
        named = hits == np.maximum.reduceat(hits, self._starts, axis=1)[:, self.column_of]
        mix = np.where(start.price[self.column_of] > 0, start.mix, named)
        first = np.append(start.price / unit, self._normalised(mix).clip(1e-6))
        bounds = [(0, _HIGHEST_PRICE / one) for one in unit] + [(1e-6, 1)] * mix.size
        options = {"maxfun": 60, "ftol": 1e-9, "gtol": 2e-4, "maxcor": 20}
        return unpacked(
            minimize(dual, first, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
        )

    def _by_column(self, values: Array) -> Array:
        return np.add.reduceat(values, self._starts, axis=1)

    def _normalised(self, mix: Array) -> Array:
        return mix / self._by_column(mix)[:, self.column_of]
