"""The measures of leakage and utility. Each knows its chance level, its interval and its format.

Every score comes as an ``Estimate``, from which a caller takes an interval at any risk. Rows of one
group are right or wrong together, so a group counts as one draw in the error. That is what keeps a
few people with many rows from looking like strong evidence.
"""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from privsub._input.label import Label
from privsub._input.types import Array, Index
from privsub._utils.statistics import (
    shares_of_class,
)

# --------------------------------------------------------------------------------------------------
# A measured value with its uncertainty.


@dataclass(frozen=True)
class Estimate:
    """A score whose sampling error is about normal."""

    value: float
    chance: float
    error: float
    degrees: float  # of freedom: about the number of independent rows or groups

    @property
    def excess(self) -> float:
        """How far the value lies from chance towards a perfect score, from 0 to 1."""
        return (self.value - self.chance) / (1 - self.chance)

    def interval(self, risk: float) -> tuple[float, float]:
        """Limits, each of which the true value lies beyond with probability ``risk``."""
        reach = self._quantile(risk) * self.error
        return self.value - reach, min(1.0, self.value + reach)

    def _quantile(self, risk: float) -> float:
        return float(stats.t.isf(risk, max(self.degrees, 1)))


@dataclass(frozen=True)
class Share(Estimate):
    """A score between 0 and 1 that is as certain as a proportion of ``n_effective`` rows."""

    n_effective: float

    def interval(self, risk: float) -> tuple[float, float]:
        return wilson(self.value, self.n_effective, self._quantile(risk))


@dataclass(frozen=True)
class Count(Estimate):
    """A proportion of so few rows that only the exact binomial interval will do."""

    n_rows: int

    def interval(self, risk: float) -> tuple[float, float]:
        hits = round(self.value * self.n_rows)
        misses = self.n_rows - hits
        low = stats.beta.ppf(risk, hits, misses + 1) if hits else 0.0
        high = stats.beta.isf(risk, hits + 1, misses) if misses else 1.0
        return float(low), float(high)


def wilson(share: float, n_rows: float, z: float) -> tuple[float, float]:
    """Wilson's interval for a proportion."""
    pull = z**2 / n_rows
    half = np.sqrt(pull * share * (1 - share) + pull**2 / 4)
    low = (share + pull / 2 - half) / (1 + pull)
    high = (share + pull / 2 + half) / (1 + pull)
    return max(0.0, float(low)), min(1.0, float(high))


class IndependentDraws:
    """The independent draws among some weighted rows: the groups, or else the rows themselves."""

    def __init__(self, weights: Array, groups: Index | None) -> None:
        if groups is None:
            self.codes = np.arange(len(weights))
        else:
            self.codes = np.unique(groups, return_inverse=True)[1]
        shares = np.bincount(self.codes, weights) / weights.sum()
        # Kish's count, in which a few heavy units among many light ones count as few.
        self.n_effective = float(1 / np.sum(shares**2))
        self._inflation = 1 / np.maximum(1 - 2 * shares, 0.25) ** 2

    def variance(self, influence: Array) -> float:
        """The variance of a score to which each row adds its ``influence``."""
        # A heavy unit pulls the score towards itself, so its residual understates its effect.
        return float(np.sum(np.bincount(self.codes, influence) ** 2 * self._inflation))

    def share(self, value: float, chance: float, influence: Array, most_rows: float) -> Share:
        """``value`` as a proportion of as many rows as its variance allows, up to ``most_rows``."""
        value = float(np.clip(value, 0, 1))
        spread = value * (1 - value)
        if spread > 1e-12:
            n_rows = min(most_rows, spread / max(self.variance(influence), 1e-300))
        else:  # All right or all wrong, so the rows show no variance to go by.
            n_rows = min(most_rows, self.n_effective)
        return Share(value, chance, float(np.sqrt(spread / n_rows)), self.n_effective - 1, n_rows)


@dataclass(frozen=True)
class Avoidance(Estimate):
    """The balanced accuracy of naming any class but the one that an attack guessed.

    An attack that is far below chance knows the label too: it is enough to avoid its guesses.
    """

    attack: Estimate

    @classmethod
    def if_better(cls, attack: Estimate) -> Estimate:
        """``attack`` itself, unless it is clearly below chance."""
        if attack.interval(5e-5)[1] >= attack.chance:
            return attack
        value = (1 - attack.value) * attack.chance / (1 - attack.chance)
        return cls(value, attack.chance, attack.error, attack.degrees, attack)

    def interval(self, risk: float) -> tuple[float, float]:
        low, high = self.attack.interval(risk)
        odds = self.chance / (1 - self.chance)
        return (1 - high) * odds, (1 - low) * odds


# --------------------------------------------------------------------------------------------------
# Balanced accuracy, R squared, ROC AUC and precision.
#
# An attack's ``output`` is a probability for each class, as if all were equally common, or the
# predicted value of a quantity.


@dataclass(frozen=True)
class Measure:
    """A way to score an attack, on which 1 is perfect."""

    name: str
    success: str  # what an attacker does, with a place for the score

    def estimate(self, truth: Label, output: Array, groups: Index | None = None) -> Estimate:
        """Score an attack's output. The rows of a group count as one draw in the error."""
        raise NotImplementedError

    def terms(self, truth: Label, output: Array) -> Array:
        """What each row adds to the score, up to a constant that no attack can change."""
        raise NotImplementedError

    def gain(self, truth: Label, output: Array, other: Array, groups: Index | None) -> Estimate:
        """By how much one attack beats an ``other`` on the same rows. Shared luck cancels out."""
        own = self.estimate(truth, output, groups)
        terms = self.terms(truth, output) - self.terms(truth, other)
        variance = IndependentDraws(truth.row_weights, groups).variance(terms - terms.mean())
        # On few rows two attacks may agree everywhere, and yet differ on others.
        error = max(float(np.sqrt(variance)), own.error / 2)
        return Estimate(float(terms.sum()), 0.0, error, own.degrees)

    def phrase(self, value: float) -> str:
        """What an attacker with this score does, for a reader who knows no statistics."""
        return self.success.format(f"{value:.1%}")


class _BalancedAccuracy(Measure):
    def estimate(self, truth: Label, output: Array, groups: Index | None = None) -> Estimate:
        present, codes = np.unique(truth.values, return_inverse=True)
        weights = shares_of_class(codes, truth.row_weights) / len(present)
        hits = output.argmax(axis=1) == truth.values
        recalls = np.bincount(codes, weights * hits) * len(present)
        influence = weights * (hits - recalls[codes])
        most_rows = 1 / float(np.sum(weights**2))
        return IndependentDraws(weights, groups).share(
            weights @ hits, 1 / len(present), influence, most_rows
        )

    def terms(self, truth: Label, output: Array) -> Array:
        totals = np.bincount(truth.values, truth.row_weights)
        weights = truth.row_weights / totals[truth.values] / np.count_nonzero(totals)
        return weights * (output.argmax(axis=1) == truth.values)


class _RSquared(Measure):
    def terms(self, truth: Label, output: Array) -> Array:
        weights = truth.row_weights
        spread = weights @ (truth.values - np.average(truth.values, weights=weights)) ** 2
        return -weights * (truth.values - output) ** 2 / (spread or 1)

    def estimate(self, truth: Label, output: Array, groups: Index | None = None) -> Estimate:
        weights = truth.row_weights
        missed = weights * (truth.values - output) ** 2
        spread = weights * (truth.values - np.average(truth.values, weights=weights)) ** 2
        units = IndependentDraws(weights, groups)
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
        return IndependentDraws(importance, groups).share(
            float(np.mean(areas)), 0.5, influence, most_rows
        )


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


def percent_range(low: float, high: float) -> str:
    """A range of scores, written alike in a verdict and in the table below it."""
    lowest, highest = f"{100 * low:.1f}", f"{100 * high:.1f}"
    return f"{highest}%" if lowest == highest else f"{lowest} to {highest}%"
