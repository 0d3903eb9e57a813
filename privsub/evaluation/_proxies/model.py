"""A ridge regression of the label, which leaves out any of its terms without being refitted."""

from collections.abc import Sequence

import numpy as np
from scipy import linalg, stats

from privsub._input.label import Label
from privsub._input.types import Array, Index
from privsub._measures.estimate import Estimate, Units
from privsub._measures.measures import leakage_measure
from privsub.evaluation._proxies.variables import Variable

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
        self._units = Units(self._test_weights, None if groups is None else groups[self.test])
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
        weights = weights / np.bincount(label.values, weights)[label.values]
    return (weights / weights.mean()).astype(np.float32)


class Model:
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
