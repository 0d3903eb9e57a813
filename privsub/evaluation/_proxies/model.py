"""A small additive model of the private label, with a term for each column.

To say what one column adds, a model must be fitted with and without it. A ridge regression on the
columns' levels can leave out any of its terms in closed form, so that is quick for hundreds of
columns. It is weaker than the audit's attackers, and only explains a verdict: it never decides one.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg, stats

from privsub._input.label import Label
from privsub._input.types import Array, Index
from privsub._measures import Estimate, IndependentDraws, leakage_measure
from privsub._utils.statistics import (
    crosstab,
    shares_of_class,
    size_ranks,
)

# --------------------------------------------------------------------------------------------------
# A column's numbers as a few levels, which a small model can learn from.

_MOST_CATEGORIES = 128
# Numbers with no more values than this may be codes, so each value gets a level.
_MOST_CODES = 64
_ROWS_A_LEVEL = 15
# Two variables are copies if either leaves only this share of the errors in guessing the other, or
# if they are correlated by more than the second.
_COPY_ERRORS, _COPY_CORRELATION = 0.2, 0.9


@dataclass(frozen=True, eq=False)
class Variable:
    """One thing that a column says of each row. Categories have no ``size``.

    ``exact`` has a code for each distinct value, where there are more of those than levels.
    """

    codes: Index
    n_levels: int
    size: Array | None
    exact: Index | None = None

    def terms(self) -> Array:
        """An indicator for each level."""
        indicators = np.eye(self.n_levels, dtype=np.float32)
        return indicators[:, int(self.n_levels == 2) :][self.codes]

    def coarse(self, most: int) -> Index:
        """Codes below ``most``: equal shares of a number, or the commonest categories."""
        if self.n_levels <= most or self.size is None:
            return np.minimum(self.codes, most - 1)
        counts = np.bincount(self.codes)
        middles = (np.cumsum(counts) - counts / 2) / len(self.codes)
        return np.minimum(middles * most, most - 1).astype(np.intp)[self.codes]


def variables_of(values: Array, n_train: int) -> list[Variable]:
    """The variables of one column's numbers. Indicators that exclude each other become one."""
    low, high = values.min(axis=0), values.max(axis=0)
    values, low, high = values[:, low < high], low[low < high], high[low < high]
    is_on = values == high
    flags = np.flatnonzero((is_on | (values == low)).all(axis=0))
    flags = flags[np.argsort(-is_on[:, flags].sum(axis=0), kind="stable")]
    codes = np.full(len(values), -1)
    members: list[int] = []
    for flag in flags:
        if (codes[is_on[:, flag]] < 0).all():
            codes[is_on[:, flag]] = len(members)
            members.append(int(flag))
    if len(members) < 2:
        return [_of_numbers(column, n_train) for column in values.T]
    others = [_of_numbers(column, n_train) for column in np.delete(values, members, axis=1).T]
    return [_of_categories(codes + 1), *others]


def _of_categories(codes: Index) -> Variable:
    ranks = size_ranks(np.bincount(codes))
    own = np.minimum(ranks, _MOST_CATEGORIES - 1)[codes]
    return Variable(own, int(own.max()) + 1, None, codes if len(ranks) > _MOST_CATEGORIES else None)


def _of_numbers(values: Array, n_train: int) -> Variable:
    distinct, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    exact = None
    if len(distinct) > np.clip(n_train // _ROWS_A_LEVEL, 8, _MOST_CODES):
        exact = codes if len(distinct) < 0.95 * len(values) else None
        n_bins = 2 ** int(np.clip(np.log2(n_train / 40), 2, 4))
        # The root keeps one common value, such as 0, from using up the bins of all the others.
        weights = np.sqrt(counts)
        bins = (np.cumsum(weights) - weights / 2) * n_bins // weights.sum()
        codes = np.unique(bins, return_inverse=True)[1][codes]
    size = (values - distinct[0]) / np.ptp(distinct)
    size = np.clip((size - size.mean()) / size.std(), -5, 5)
    return Variable(codes, int(codes.max()) + 1, size.astype(np.float32), exact)


def by_lookup(exact: Index, targets: Array) -> Variable:
    """The class of the other training rows that have a row's very value, as a pay scale shows it.

    ``targets`` has a line for each training row, and those come first.
    """
    n_train, width = targets.shape
    totals = np.zeros((exact.max() + 1, width), dtype=np.float32)
    np.add.at(totals, exact[:n_train], targets)
    votes, n_voters = totals[exact], np.bincount(exact[:n_train], minlength=len(totals))[exact]
    votes[:n_train] -= targets
    n_voters[:n_train] -= 1
    return _of_categories(np.where(n_voters > 0, 1 + votes.argmax(axis=1), 0))


def crossed(variables: list[Variable], n_train: int) -> Variable:
    """A level for each combination, on as fine a grid as the rows can fill."""
    side = (n_train / _ROWS_A_LEVEL) ** (1 / len(variables))
    codes = np.zeros(len(variables[0].codes), dtype=np.intp)
    for variable in variables:
        is_few = variable.size is None or variable.n_levels <= 6
        most = int(np.clip(side, 3, 11)) if is_few else 2 ** int(np.clip(np.log2(side), 1, 3))
        codes = codes * most + variable.coarse(most)
    return _of_categories(np.unique(codes, return_inverse=True)[1])


def are_copies(one: Variable, other: Variable) -> bool:
    """Whether each nearly gives the other, in other units or under other names."""
    table = crosstab(one.codes, other.codes, (one.n_levels, other.n_levels)) / len(one.codes)
    if all(
        1 - t.max(axis=0).sum() <= _COPY_ERRORS * (1 - t.sum(axis=1).max())
        for t in (table, table.T)
    ):
        return True
    if one.size is None or other.size is None:
        return False
    return bool(
        abs(one.size @ other.size)
        > _COPY_CORRELATION * np.sqrt(one.size @ one.size * (other.size @ other.size))
    )


# --------------------------------------------------------------------------------------------------
# A ridge regression of the label, which leaves out any of its terms without being refitted.

# In rows. Sizes are barely shrunk, since a small difference of two of them can be the leak.
_LEVEL_RIDGE = 10.0
_SIZE_RIDGE = 0.01


class Task:
    """The label as numbers to predict. The first ``n_train`` rows train, and the others test."""

    def __init__(self, label: Label, groups: Index | None, n_train: int) -> None:
        self.label = label
        self.n_train = n_train
        self.train, self.test = slice(n_train), slice(n_train, None)
        parts = [label.take(self.train), label.take(self.test)]
        self.weights, self._test_weights = map(_balanced, parts)
        self._units = IndependentDraws(
            self._test_weights, None if groups is None else groups[self.test]
        )
        if label.continuous:
            self._scale = label.values[self.train].std() or 1.0
            # A column may show how extreme a quantity is, and not on which side.
            extremity = np.abs(stats.rankdata(label.values) / len(label.values) - 0.5)
            targets = np.column_stack([label.values / self._scale, 2 * extremity])
        else:
            targets = label.values[:, None] == np.arange(label.n_classes)
        self._mean = np.average(targets[self.train], axis=0, weights=self.weights)
        self.targets = (targets - self._mean).astype(np.float32)
        self._truth = self._centred(self.targets[self.test])
        shares = self._test_weights / self._test_weights.sum()
        self._truth_spread = shares**2 @ self._truth**2

    def leakage(self, output: Array) -> Estimate:
        """The label's usual measure, of a model's output for the test rows."""
        if self.label.continuous:
            output = (output[:, 0] + self._mean[0]) * self._scale
        return leakage_measure(self.label).estimate(self.label.take(self.test), output)

    def threshold(self, risk: float) -> float:
        """The evidence that a useless model exceeds with probability ``risk``."""
        return float(stats.t.isf(risk, max(self._units.n_effective - 1, 1)))

    def evidence(self, output: Array) -> float:
        """By how many standard errors the output follows the label of the test rows."""
        output = self._centred(output)
        # The few rows of a rare class can agree by luck, and then show too little variance.
        by_chance = float(self._truth_spread @ output.var(axis=0))
        return self._standard_errors(np.einsum("ij,ij->i", output, self._truth), by_chance)

    def evidence_of_gain(self, output: Array, without: Array) -> float:
        """The same, for ``output`` being better than ``without``."""
        change = output - without
        gain = np.einsum("ij,ij->i", change, 2 * self.targets[self.test] - output - without)
        return min(self._standard_errors(gain, 0.0), self.evidence(change))

    def _centred(self, values: Array) -> Array:
        return values - self._test_weights @ values / len(values)

    def _standard_errors(self, values: Array, least_variance: float) -> float:
        shares = self._test_weights / len(values)
        mean = float(shares @ values)
        variance = max(self._units.variance(shares * (values - mean)), least_variance)
        return mean / np.sqrt(variance + 1e-12)


def _balanced(label: Label) -> Array:
    """Weights with a mean of 1, under which all classes count alike."""
    weights = label.row_weights
    if not label.continuous:
        weights = shares_of_class(label.values, weights)
    return (weights / weights.mean()).astype(np.float32)


class AdditiveRidge:
    """A sum of terms: the levels of some variables, and the sizes of these and of ``further``."""

    def __init__(
        self, task: Task, variables: Sequence[Variable], further: Sequence[Variable] = ()
    ) -> None:
        blocks = [(variable, variable.terms(), _LEVEL_RIDGE) for variable in variables]
        blocks += [
            (variable, variable.size[:, None], ridge)
            for some, ridge in ((variables, _SIZE_RIDGE), (further, _LEVEL_RIDGE))
            for variable in some
            if variable.size is not None
        ]
        widths = [terms.shape[1] for _, terms, _ in blocks]
        self._owners = np.repeat([id(variable) for variable, _, _ in blocks], widths)
        design = np.hstack([terms for _, terms, _ in blocks])
        design -= task.weights @ design[task.train] / task.n_train
        root = np.sqrt(task.weights)[:, None]
        train = (design[task.train] * root).astype(float)
        gram = train.T @ train + np.diag(np.repeat([ridge for _, _, ridge in blocks], widths))
        self._inverse = linalg.inv(gram, check_finite=False)
        self._coefficients = self._inverse @ (train.T @ (task.targets[task.train] * root))
        self._test = design[task.test]
        self.output = self._test @ self._coefficients.astype(np.float32)

    def output_without(self, variables: Sequence[Variable]) -> Array:
        """What a model that had never seen these variables would say of the test rows."""
        out = np.flatnonzero(np.isin(self._owners, [id(variable) for variable in variables]))
        pull = np.linalg.solve(self._inverse[np.ix_(out, out)], self._coefficients[out])
        return self._test @ (self._coefficients - self._inverse[:, out] @ pull).astype(np.float32)
