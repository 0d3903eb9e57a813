"""Leakage, privacy and their uncertainty, from an attacker's guesses."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import stats

from privsub._input.label import Label
from privsub._input.types import Array
from privsub.attacks._views import Trial


def privacy_of(leakage: float, chance: float) -> float:
    """1 at chance and 0 when the attacker is always right."""
    return float(np.clip(1 - (leakage - chance) / (1 - chance), 0, 1))


@dataclass(frozen=True)
class Score:
    """Balanced accuracy, or R squared, with its standard error."""

    value: float
    chance: float
    error: float
    n_units: int
    effective_rows: float = 0.0

    @property
    def far_below_chance(self) -> bool:
        return self.chance > 0 and self._interval(self.value, 0.9999)[1] < self.chance

    @property
    def leakage(self) -> float:
        """The score, unless it is so low that avoiding the attacker's guess does better."""
        return self._avoiding(self.value) if self.far_below_chance else self.value

    @property
    def clear_leak(self) -> bool:
        """Whether the score is far enough above chance for its exact size not to matter."""
        return self.interval(0.999999)[0] > self.chance + 0.1 * (1 - self.chance)

    def interval(self, confidence: float) -> tuple[float, float]:
        """A two-sided interval for ``leakage``."""
        low, high = self._interval(self.value, confidence)
        return (self._avoiding(high), self._avoiding(low)) if self.far_below_chance else (low, high)

    def _avoiding(self, value: float) -> float:
        return (1 - value) * self.chance / (1 - self.chance)

    def _interval(self, value: float, confidence: float) -> tuple[float, float]:
        z = float(stats.t.ppf((1 + confidence) / 2, max(self.n_units - 1, 1)))
        if self.chance == 0:
            return value - z * self.error, min(1.0, value + z * self.error)
        return wilson(value, self.effective_rows, z)


def wilson(share: float, n_rows: float, z: float) -> tuple[float, float]:
    """Wilson's interval for a proportion."""
    pull = z**2 / n_rows
    half = np.sqrt(pull * share * (1 - share) + pull**2 / 4)
    low, high = (share + pull / 2 - half) / (1 + pull), (share + pull / 2 + half) / (1 + pull)
    return max(0.0, float(low)), min(1.0, float(high))


def score_guesses(label: Label, guess: Array, groups: Array | None = None) -> Score:
    """Score guesses of ``label``. The rows of a group count as one draw in the error."""
    truth = label.values
    units = np.arange(len(truth)) if groups is None else np.unique(groups, return_inverse=True)[1]
    n_units = int(units.max()) + 1

    def variance(influence: Array) -> float:
        return float(np.sum(np.bincount(units, influence) ** 2) * n_units / max(n_units - 1, 1))

    if label.continuous:
        missed, spread = (truth - guess) ** 2, (truth - truth.mean()) ** 2
        total = spread.sum() or np.inf
        ratio = missed.sum() / total if spread.any() else 1.0
        error = np.sqrt(variance((missed - ratio * spread) / total))
        return Score(float(1 - ratio), 0.0, float(error), n_units)

    _, codes, counts = np.unique(truth, return_inverse=True, return_counts=True)
    hits, weights = truth == guess, 1 / (len(counts) * counts[codes])
    value = float(np.clip(weights @ hits, 0, 1))
    # Rows are worth as many independent ones as the weights, or the observed spread, allow.
    effective = 1 / float(np.sum(weights**2))
    if 0 < value < 1 - 1e-12:
        observed = variance(weights * (hits - (np.bincount(codes, hits) / counts)[codes]))
        effective = min(effective, value * (1 - value) / max(observed, 1e-300))
    else:
        effective = 1 / np.sum(np.bincount(units, weights) ** 2)
    error = np.sqrt(value * (1 - value) / effective)
    return Score(value, 1 / len(counts), float(error), n_units, float(effective))


def shortlist(scores: Mapping[Trial, Score]) -> list[Trial]:
    """The trials worth more rows: an attack's best if that is a clear leak, or else all of them."""
    best: dict[str, Trial] = {}
    for trial in sorted(scores, key=lambda trial: scores[trial].leakage):
        best[trial.attacker.name] = trial
    return [
        trial
        for trial in scores
        if trial is best[trial.attacker.name] or not scores[best[trial.attacker.name]].clear_leak
    ]


def attackable_rows(label: Label, groups: Array | None) -> tuple[Array, str | None]:
    """The rows of classes that can be both learnt and tested, and a note on any left out."""
    everything = np.arange(len(label.values))
    if label.classes is None:
        return everything, None
    if groups is None:
        counts = np.bincount(label.values, minlength=label.n_classes)
    else:
        pairs = np.unique(groups * label.n_classes + label.values)
        counts = np.bincount(pairs % label.n_classes, minlength=label.n_classes)
    if (counts >= 2).all():
        return everything, None
    unit, lonely = "row" if groups is None else "group", label.classes[counts < 2].tolist()
    cause = (
        f"{len(lonely)} of the {label.n_classes} classes of {label.name} have only one {unit} "
        f"here (such as {lonely[:3]}), too few to train an attacker on and then test it"
    )
    if (counts >= 2).sum() < 2:
        remedy = "Use more rows" if groups is None else "If the groups are the classes, omit groups"
        raise ValueError(f"{cause}. {remedy}; for a quantity, pass sensitive_type='continuous'.")
    return np.flatnonzero(counts[label.values] >= 2), f"{cause}, so they were not attacked."


def too_few_rows(truth: Label, score: Score) -> str | None:
    """Describe the test rows if they are too few for a score to mean much."""
    n_rows = len(truth.values)
    rarest = n_rows if truth.continuous else np.unique(truth.values, return_counts=True)[1].min()
    if n_rows >= 100 and score.n_units >= 20 and rarest >= 10:
        return None
    groups = f" in {score.n_units} groups" * (score.n_units < n_rows)
    return f"{n_rows} rows{groups}" + f", {rarest} of the rarest class" * (not truth.continuous)


def strata_of(label: Label) -> Array:
    """Codes to stratify by: the classes, or the fifths of a continuous label."""
    if not label.continuous:
        return label.values
    return np.searchsorted(np.quantile(label.values, [0.2, 0.4, 0.6, 0.8]), label.values)
