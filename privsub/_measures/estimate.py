"""A measured value with its uncertainty."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from privsub._input.types import Array, Index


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


class Units:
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
