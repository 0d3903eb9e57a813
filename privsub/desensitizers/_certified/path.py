"""Rules that put rows in cells, in order from the most private to the most useful.

Nothing here sees a held-out row, so the order is fixed before any rule is tested.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypedDict

import numpy as np
from scipy import sparse

from privsub._input.types import Array, Index
from privsub.desensitizers._certified.cells import LEAST_ROWS
from privsub.desensitizers._certified.dual import TEMPERATURE, Problem
from privsub.desensitizers._certified.goals import Goal, first_gains, merit, refined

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
    """What the certificate of one private column will rest on."""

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
    search = _Search(goal, rows, weights, budgets, seed)
    found = [search.judged(rule) for count in counts for rule in search.rules(count)]
    # One cell hides everything and serves nothing, so it is no answer while there is another.
    found = [one for one in found if len(one.means) > 1] or found
    front: list[Candidate] = []
    for one in sorted(found, key=lambda one: (one.bound, -one.merit)):
        if not front or one.merit > front[-1].merit + 1e-9:
            front.append(one)
    return front


class _Search:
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
        # Noise alone makes some class lead in each cell, so more cells get a higher bound.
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
