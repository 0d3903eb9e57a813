"""The candidate releases under a limit. Each is a rule that puts a row in a cell.

A rule weighs what a cell gains for the utility label against what it tells of the private label.
The price of leakage comes from a dual problem, and one rule is made for each of many budgets.
``search`` then chooses among them.
"""

import warnings
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple, TypedDict

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from privsub._input.types import Array, Index
from privsub.desensitizers._certified.rounding import LEAST_ROWS

# --------------------------------------------------------------------------------------------------
# What makes cells useful.
#
# Each goal has a target for each row: class probabilities, a predicted quantity or the row itself.
# Its gain from putting a row in a cell is linear in that target, so one search serves them all.

# A decision names a class. Grades rank two classes. Centres keep the variance of the target.
Goal = Literal["decision", "grades", "centres"]


class Gains(NamedTuple):
    """A row's gain in each cell is ``target @ weights + bias``."""

    weights: Array
    bias: Array


def first_gains(goal: Goal, targets: Array, weights: Array, n_cells: int, seed: int) -> Gains:
    """The best cells where leakage is free."""
    if goal == "decision":
        commonest = np.sort(np.argsort(-(weights @ targets), kind="stable")[:n_cells])
        return Gains(np.eye(targets.shape[1])[:, commonest], np.zeros(len(commonest)))
    rows = np.random.default_rng(seed).permutation(len(targets))[:5000]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # fewer distinct rows than cells
        kmeans = KMeans(min(n_cells, len(rows)), n_init=3, random_state=seed)
        centres = kmeans.fit(targets[rows], sample_weight=weights[rows]).cluster_centers_
    gains = _nearest(centres[np.argsort(centres[:, -1])])
    for _ in range(40 if goal == "grades" else 3):
        cells = (targets @ gains.weights + gains.bias).argmax(axis=1)
        shares = (cells == np.arange(len(gains.bias))[:, None]) * weights
        gains = refined(goal, gains, shares.sum(axis=1), shares @ targets)
    return gains


def refined(goal: Goal, gains: Gains, sizes: Array, sums: Array) -> Gains:
    """One step of Lloyd's algorithm, from each cell's weight and its sum of targets."""
    if goal == "decision":
        return gains
    if goal == "centres":
        filled = sizes[:, None] > 1e-9
        return _nearest(np.divide(sums, sizes[:, None], out=gains.weights.T.copy(), where=filled))
    # The slope of the AUC: a row beats the other class's rows below it, and loses to those above.
    below = sums.cumsum(axis=0) - sums / 2
    return Gains(np.array([sums[:, 1].sum() - below[:, 1], below[:, 0]]), np.zeros(len(sizes)))


def merit(goal: Goal, sizes: Array, sums: Array, means: Array) -> float:
    """How well cells serve some rows, if each answers with its row of ``means``.

    ``sizes`` add up to 1. The result is the accuracy, the AUC, or the fall in squared error from
    answering zero.
    """
    if goal == "decision":
        return float(sums[np.arange(len(sums)), means.argmax(axis=1)].sum())
    if goal == "centres":
        return float(2 * np.sum(sums * means) - sizes @ np.sum(means**2, axis=1))
    low, high = sums[np.argsort(means[:, 1])].T
    return float(high @ (low.cumsum() - low / 2) / max(low.sum() * high.sum(), 1e-300))


def _nearest(centres: Array) -> Gains:
    return Gains(centres.T, -np.sum(centres**2, axis=1) / 2)


# --------------------------------------------------------------------------------------------------
# The most useful cells under a budget of leakage, by the dual of a linear programme.
#
# Let ``r[s]`` be the probability of private class ``s`` for a row, over its share of all rows. The
# best attacker's balanced accuracy is ``sum_z max_s E[r[s] 1(row in z)] / L``. Under a cap on that,
# the best cell for a row is the one with the largest ``gain[z] - price * mix[z] @ r / L``, where
# each ``mix[z]`` adds up to 1. A softmax stands in for the largest, which makes the dual smooth.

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


# --------------------------------------------------------------------------------------------------
# Rules that put rows in cells, in order from the most private to the most useful.
#
# Nothing here sees a held-out row, so the order is fixed before any rule is tested.

# Budgets at which the dual is solved, and rules between each two. A failed test ends the search, so
# fine steps lose less.
_N_SOLVED = 10
_N_BETWEEN = 8
# The solver's time goes with rows times cells.
_MOST_ENTRIES = 160_000


class Rule(TypedDict):
    """A row's odds of each cell are ``exp(targets @ weights + private @ charges + bias)``.

    Nearly always one cell has all the odds. A rule without ``charges`` takes the likeliest.
    """

    weights: Array
    charges: Array | None
    bias: Array


class Rows(NamedTuple):
    """What a rule reads: each row's target, its private probabilities, and a number in [0, 1).

    That number settles near ties. Where many rows have the same scores, as when classes are far
    apart, a budget can be met only by sending some of them one way and some another.
    """

    targets: Array
    private: Array
    draws: Array

    def take(self, rows: Index | slice) -> "Rows":
        return Rows(self.targets[rows], self.private[rows], self.draws[rows])


class Budget(NamedTuple):
    """What one private column's certificate will rest on: held-out rows by class, and a margin."""

    class_sizes: Array
    margin: float


class Candidate(NamedTuple):
    """A rule, the mean target of each of its cells, and what is expected of it."""

    rule: Rule
    means: Array
    leakage: float
    bound: float
    merit: float


def assign(rule: Rule, rows: Rows) -> Index:
    """The number of each row's cell."""
    odds = rule["weights"].T @ rows.targets.T + rule["bias"][:, None]
    if rule["charges"] is None:
        return odds.argmax(axis=0)
    odds += rule["charges"].T @ rows.private.T
    reached = np.exp(np.maximum(odds - odds.max(axis=0), -50)).cumsum(axis=0)
    return np.sum(reached[:-1] < rows.draws * reached[-1], axis=0)


def cell_sums(cells: Index, weights: Array, values: Array, n_cells: int) -> Array:
    """The weighted sum of ``values`` in each cell."""
    places = np.arange(len(cells) + 1)
    return sparse.csc_array((weights, cells, places), (n_cells, len(cells))) @ values


def candidates(
    goal: Goal,
    counts: Sequence[int],
    rows: Rows,
    weights: Array,
    budgets: Sequence[Budget],
    seed: int,
) -> list[Candidate]:
    """The rules, with any of these ``counts`` of cells, that no other is expected to beat."""
    some = slice(max(2000, _MOST_ENTRIES // max(counts)))
    rows, weights = rows.take(some), weights[some] / weights[some].sum()
    search = _RulePath(goal, rows, weights, budgets, seed)
    found = [search.judged(rule) for count in counts for rule in search.rules(count)]
    # One cell hides everything and serves nothing, so it is no answer while there is another.
    found = [one for one in found if len(one.means) > 1] or found
    front: list[Candidate] = []
    for one in sorted(found, key=lambda one: (one.bound, -one.merit)):
        if not front or one.merit > front[-1].merit + 1e-9:
            front.append(one)
    return front


class _RulePath:
    """The rules for each budget of leakage, from none down to what the margin alone allows.

    The dual is solved at a few budgets, and the rules between those are interpolated. Nothing here
    has to be exact, since each rule is certified afterwards.
    """

    def __init__(
        self, goal: Goal, rows: Rows, weights: Array, budgets: Sequence[Budget], seed: int
    ) -> None:
        self._goal, self._rows, self._weights, self._seed = goal, rows, weights, seed
        self._class_shares = np.maximum(weights @ rows.private, 1e-12)
        self._class_sizes = np.concatenate([budget.class_sizes for budget in budgets])
        self._margins = np.array([budget.margin for budget in budgets])
        n_classes = [len(budget.class_sizes) for budget in budgets]
        self._chance = 1 / np.array(n_classes)
        ratios = rows.private / self._class_shares
        self._values = np.column_stack([np.ones(len(weights)), rows.targets, ratios])
        # The solver needs each distinct row only once.
        keys = self._values @ np.random.default_rng(seed).random(self._values.shape[1])
        _, first, copies = np.unique(keys, return_index=True, return_inverse=True)
        self._targets, self._merged = rows.targets[first], np.bincount(copies, weights)
        self._problem = Problem(ratios[first].T.copy(), n_classes, self._merged)

    def rules(self, n_cells: int) -> Iterator[Rule]:
        """The rule that hides nothing, and then ever stricter ones."""
        problem, targets = self._problem, self._targets
        gains = first_gains(self._goal, targets, self._merged, n_cells, self._seed)
        n_cells = len(gains.bias)
        ranked = np.sort(targets @ gains.weights + gains.bias, axis=1)[:, -2:]
        unit = max(float(self._merged @ (ranked[:, -1] - ranked[:, 0])), 1e-12)
        # Tied votes go to the first class, as in scikit-learn, whatever their rounding.
        nudge = 1e-9 * unit * np.arange(n_cells)
        free: Rule = {"weights": gains.weights, "charges": None, "bias": gains.bias - nudge}
        yield free
        recalls = self._sums(assign(free, self._rows), n_cells)[2]
        highest = np.max(problem.leakage(recalls) + self._margins)
        lowest = np.max(self._chance + 1.05 * self._margins)
        if highest <= lowest:
            return
        prices = problem.free(n_cells)
        last = [gains.weights / unit, 0 * problem.charges(prices).T, gains.bias / unit]
        for level in lowest + (highest - lowest) * np.linspace(1, 0, _N_SOLVED + 1)[1:] ** 1.5:
            for _ in range(1 if self._goal == "decision" else 2):
                used = gains
                table = (used.weights.T @ targets.T + used.bias[:, None]) / unit
                prices = problem.solve(table, level - self._margins, prices)
                shares, _ = problem.shares(table, prices)
                gains = refined(self._goal, used, shares.sum(axis=1), shares @ targets)
            charges = -(problem.charges(prices) / self._class_shares).T
            new = [used.weights / unit, charges, used.bias / unit]
            for part in np.arange(1, _N_BETWEEN + 1) / _N_BETWEEN:
                a, b, c = (
                    (old + part * (next_ - old)) / TEMPERATURE
                    for old, next_ in zip(last, new, strict=True)
                )
                yield {"weights": a, "charges": b, "bias": c}
            last = new

    def judged(self, rule: Rule) -> Candidate:
        """The rule without its cells of too few rows, and what is expected of it."""
        cells = assign(rule, self._rows)
        counts = np.bincount(cells, minlength=len(rule["bias"]))
        kept = counts >= min(LEAST_ROWS, counts.max())
        if not kept.all():
            charges = None if rule["charges"] is None else rule["charges"][:, kept]
            weights, bias = rule["weights"][:, kept], rule["bias"][kept]
            return self.judged({"weights": weights, "charges": charges, "bias": bias})
        sizes, sums, recalls = self._sums(cells, len(counts))
        # Noise alone makes some class lead in each cell, so more cells get a higher bound. Were
        # that ignored, the first rule might have many cells, and fail a limit that two could meet.
        noise = np.random.default_rng(self._seed).normal(size=(32, *recalls.shape))
        noise *= np.sqrt(np.abs(recalls * (1 - recalls)) / self._class_sizes)
        seen = self._problem.leakage(recalls + np.concatenate([noise, -noise])).mean(axis=0)
        means = sums / sizes[:, None]
        bound = float(np.max(seen + self._margins))
        leakage = float(self._problem.leakage(recalls).max())
        return Candidate(rule, means, leakage, bound, merit(self._goal, sizes, sums, means))

    def _sums(self, cells: Index, n_cells: int) -> tuple[Array, Array, Array]:
        """Each cell's weight, its sum of targets, and its share of each private class."""
        sums = cell_sums(cells, self._weights, self._values, n_cells)
        end = 1 + self._targets.shape[1]
        return sums[:, 0], sums[:, 1:end], sums[:, end:]
