"""Balanced accuracy, R squared, ROC AUC and precision.

An attack's ``output`` is a probability for each class, as if all were equally common, or the
predicted value of a quantity.
"""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from privsub._input.label import Label
from privsub._input.types import Array, Index
from privsub._measures.estimate import Count, Estimate, Units


@dataclass(frozen=True)
class Measure:
    """A way to score an attack, on which 1 is perfect."""

    name: str
    success: str  # what an attacker does, with a place for the score

    def estimate(self, truth: Label, output: Array, groups: Index | None = None) -> Estimate:
        """Score an attack's output. The rows of a group count as one draw in the error."""
        raise NotImplementedError

    def phrase(self, value: float) -> str:
        """What an attacker with this score does, for a reader who knows no statistics."""
        return self.success.format(f"{value:.1%}")


class _BalancedAccuracy(Measure):
    def estimate(self, truth: Label, output: Array, groups: Index | None = None) -> Estimate:
        present, codes = np.unique(truth.values, return_inverse=True)
        weights = truth.row_weights / np.bincount(codes, truth.row_weights)[codes] / len(present)
        hits = output.argmax(axis=1) == truth.values
        recalls = np.bincount(codes, weights * hits) * len(present)
        influence = weights * (hits - recalls[codes])
        most_rows = 1 / float(np.sum(weights**2))
        return Units(weights, groups).share(weights @ hits, 1 / len(present), influence, most_rows)


class _RSquared(Measure):
    def estimate(self, truth: Label, output: Array, groups: Index | None = None) -> Estimate:
        weights = truth.row_weights
        missed = weights * (truth.values - output) ** 2
        spread = weights * (truth.values - np.average(truth.values, weights=weights)) ** 2
        units = Units(weights, groups)
        if not spread.any():
            return Estimate(0.0, 0.0, 0.0, units.n_effective - 1)
        unexplained = missed.sum() / spread.sum()
        variance = units.variance((missed - unexplained * spread) / spread.sum())
        return Estimate(
            float(1 - unexplained), 0.0, float(np.sqrt(variance)), units.n_effective - 1
        )


class _RocAuc(Measure):
    def estimate(self, truth: Label, output: Array, groups: Index | None = None) -> Estimate:
        """The mean over classes of one against the rest, with DeLong's variance."""
        weights = truth.row_weights
        if groups is not None:
            # Groups count equally here, so that one huge group cannot drown what the others show.
            weights = weights / np.bincount(groups)[groups]
        present = np.unique(truth.values)
        areas = []
        influence = np.zeros(len(weights))
        importance = np.zeros(len(weights))
        for code in present[1:] if len(present) == 2 else present:
            own = truth.values == code
            shares = weights / np.where(own, weights[own].sum(), weights[~own].sum())
            placements = _placements(output[:, code], own, shares)
            areas.append(shares[own] @ placements[own])
            influence += shares * (placements - areas[-1])
            importance += shares
        influence /= len(areas)
        importance /= len(areas)
        # Under chance a placement is uniform, with a third of the variance of a coin.
        most_rows = 3 / float(np.sum(importance**2))
        return Units(importance, groups).share(float(np.mean(areas)), 0.5, influence, most_rows)


def _placements(scores: Array, own: Array, shares: Array) -> Array:
    """For each row, the share of the other side that it is rightly ordered against."""
    levels = stats.rankdata(scores, "dense").astype(np.intp) - 1
    ours, theirs = (np.bincount(levels, shares * side) for side in (own, ~own))
    below = np.cumsum(theirs) - theirs / 2
    above = 1 - np.cumsum(ours) + ours / 2
    return np.where(own, below[levels], above[levels])


class _Precision(Measure):
    def of_guesses(self, right: Array, odds: Array) -> Estimate:
        """The share of some guesses that is ``right``, where blind ones have those ``odds``."""
        value = float(right.mean())
        error = float(np.sqrt(value * (1 - value) / len(right)))
        return Count(value, float(odds.mean()), error, len(right) - 1, len(right))


BALANCED_ACCURACY = _BalancedAccuracy("balanced accuracy", "is right {} of the time")
R_SQUARED = _RSquared("R squared", "explains {} of its variation")
ROC_AUC = _RocAuc("ROC AUC", "gets {} of the comparisons right")
PRECISION = _Precision("precision", "is right in {} of them")
MEASURES = {measure.name: measure for measure in (BALANCED_ACCURACY, R_SQUARED, ROC_AUC, PRECISION)}


def leakage_measure(label: Label) -> Measure:
    """The measure that is called the leakage of this label."""
    return R_SQUARED if label.continuous else BALANCED_ACCURACY


def privacy_of(leakage: float, chance: float) -> float:
    """1 at chance and 0 when the attacker is always right."""
    return float(np.clip(1 - (leakage - chance) / (1 - chance), 0, 1))
